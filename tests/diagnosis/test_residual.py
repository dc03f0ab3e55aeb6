"""The diagnoser meets units that are not among those it simulates."""

from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from benchmarks.residual import CASES, COLUMNS, probe, window
from fiberhil.core.telemetry import FEATURE_NAMES, Telemetry
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, Operation


@pytest.fixture
def diagnose():
    def call(faults, spoil=None, **operation):
        unit, rng = Amplifier(unit=3), np.random.default_rng(0)
        old, new = window(unit, Operation(), {}, rng), window(unit, Operation(**operation), faults, rng)
        if spoil:
            new[:, FEATURE_NAMES.index(spoil)] *= 0.5
        return (
            library.diagnose(Telemetry(np.arange(40.0), new), Telemetry(np.arange(40.0), old))
            .stages[-1]
            .assessment
        )

    return call


@pytest.mark.parametrize("operation", [{}, {"input_dbm": -16}, {"gain_db": 29}, {"temperature_c": 45}])
def test_another_operating_point_is_no_fault(diagnose, operation):
    assert diagnose({}, **operation).fault == "normal"


@pytest.mark.parametrize(
    ("faults", "names"),
    [
        ({"pump1": 0.7}, ["pump1"]),
        ({"passive4": 2.0}, ["pd4/passive4"]),
        ({"passive1": 2.0}, []),
        ({"pump2": 1.0, "passive2": 1.5}, ["pump2", "passive2"]),
    ],
)
def test_faults_are_named_with_an_interval_that_holds_their_severity(diagnose, faults, names):
    causes = diagnose(faults).causes
    assert [cause.fault for cause in causes] == names
    for cause, severity_db in zip(causes, faults.values(), strict=False):
        assert cause.low_db < severity_db < cause.high_db < cause.low_db + 1


def diagnosed(names, old, new, faults=None, **design):
    unit, rng, kept = (
        Amplifier(AmplifierDesign(**design), unit=3),
        np.random.default_rng(0),
        [*map(FEATURE_NAMES.index, names)],
    )
    windows = window(unit, Operation(**new), faults or {}, rng), window(unit, Operation(**old), {}, rng)
    return library.diagnose(
        *(Telemetry(np.arange(40.0), values[:, kept], tuple(names)) for values in windows)
    )


POWER = {"mode": "power", "output_dbm": 14}


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize(
    ("old", "new", "design"),
    [
        (POWER, POWER | {"input_dbm": -13}, {}),
        ({"input_dbm": -6}, {"input_dbm": -3}, {}),  # into the output limit
        ({"input_dbm": -3}, {"input_dbm": -6}, {}),
        ({}, {"dark_channels": [3, 4, 5, 6]}, {}),
        ({}, {"input_dbm": -7}, CASES["long-coils"]["design"]),
        ({}, {"input_dbm": -7}, CASES["one-loop"]["design"]),
    ],
)
def test_another_mode_load_or_design_is_no_fault(columns, old, new, design):
    assert diagnosed(COLUMNS[columns], old, new, **design).fault == "normal"


def test_few_columns_name_a_group_and_the_reading_that_would_narrow_it():
    result = diagnosed(COLUMNS["Lumentum"], POWER, POWER, {"pump2": 1})
    assert result.fault == "pump2/pd4/passive4"
    assert "pump2_backfacet_mw" in result.note
    assert diagnosed(FEATURE_NAMES, POWER, POWER, {"pump2": 1}).fault == "pump2"
    unseen = diagnosed(COLUMNS["Lumentum"], {}, {}, {"voa": 1})
    assert unseen.fault == "normal"
    assert "voa" in unseen.stages[-1].assessment.hidden
    assert "voa_drive_v" in unseen.note


def test_far_from_the_reference_no_fault_is_named():
    result = diagnosed(
        COLUMNS["OpenConfig"],
        {"input_dbm": -30, "gain_db": 19},
        {"input_dbm": 0, "gain_db": 19},
        {"pump1": 9},
    )
    assert (result.fault, [finding.code for finding in result.findings]) == ("unknown", ["outside-reference"])


def test_a_pattern_that_no_fault_makes_is_unknown(diagnose):
    assert diagnose({}, spoil="pump1_backfacet_mw").fault == "unknown"


def test_a_probe_through_the_bench_separates_all_but_one_pair():
    named = {fault: judgement.fault for fault, _, judgement in probe(1)}
    assert named == {fault: "voa/passive3" if fault in ("voa", "passive3") else fault for fault in named}


def test_the_time_left_to_a_pump_follows_its_wear(fiberhil):
    Path("a.toml").write_text(
        '[[fault]]\nkind = "pump1"\nseverity_db = 2\nonset_h = 0\nexponent = 1\n[timeline]\nduration_h = 10000'
    )
    (state,) = fiberhil("simulate a.toml -o now.csv --json").json
    fiberhil("simulate --fault normal -o ok.csv")
    Path("limits.toml").write_text("[amplifier]\npump_limit_ma = 1000")
    (result,) = fiberhil("diagnose now.csv --reference ok.csv --limits limits.toml --json -o out.csv").json
    spare_db = 10 * np.log10(1000 / state["faulty"]["pump1_current_ma"])
    assert result["hours_to_limit"] == {"pump1": pytest.approx(spare_db / 2 * 10_000, rel=0.25)}
    assert "needs --reference" in fiberhil("diagnose now.csv --model edfa-residual").err


@pytest.mark.parametrize(
    "operation", [{"gain_db": 19}, {"gain_db": 35, "tilt_db": 1}, {"voa_db": 3}, {"voa_db": 30}]
)
def test_no_setting_separates_the_voa_from_the_loss_beside_it(operation):
    worn_voa, lossy_filter = (
        Amplifier(unit=3).steady_state(Operation(**operation), {fault: 2.5}) for fault in ("voa", "passive3")
    )
    assert worn_voa.readings == pytest.approx(lossy_filter.readings, abs=0.01)
    assert worn_voa.channel_gain_db == pytest.approx(lossy_filter.channel_gain_db, abs=0.01)

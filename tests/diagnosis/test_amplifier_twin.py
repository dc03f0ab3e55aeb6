import csv
from pathlib import Path

import numpy as np
import pytest

from fiberhil.formats.toml import read_toml
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, ChannelPlan, Operation
from fiberhil.simulator.edfa.scenario import AmplifierScenario

PLAN = ChannelPlan(count=5, first_thz=192.6, last_thz=194.2)
HEADER = "record,target_gain_db,frequency_thz,input_dbm,output_dbm"


@pytest.fixture
def unit():
    """A unit with a weak second pump, a ripple and a gain error, none of which the fit is told."""
    calibration = {"gain_error_db": 0.4, "ripple_thz": [192.6, 193.4, 194.2], "ripple_db": [0, 0.6, 0]}
    return Amplifier(
        AmplifierDesign(filter_after_pd3=True, calibration=calibration, pump2={"slope_w_per_a": 0.5}), PLAN
    )


def measure(unit, path, spoilt=None):
    rng = np.random.default_rng(0)
    with Path(path).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*HEADER.split(","), "pump2_current_ma"])
        for record in range(24):
            lit = np.sort(rng.choice(5, rng.integers(1, 6), replace=False))
            gain_db, input_dbm = int(rng.choice([30, 32])), rng.uniform(-22, -13)
            dark = [n + 1 for n in range(5) if n not in lit]
            state = unit.steady_state(Operation(gain_db=gain_db, input_dbm=input_dbm, dark_channels=dark))
            each_dbm = input_dbm - 10 * np.log10(5)
            for n in lit:
                output_dbm = (
                    each_dbm + state.channel_gain_db[n] + rng.normal(0, 0.02) - 2 * (record == spoilt)
                )
                writer.writerow(
                    [
                        record,
                        gain_db,
                        state.frequency_thz[n],
                        each_dbm,
                        output_dbm,
                        state.readings["pump2_current_ma"],
                    ]
                )


def test_a_twin_recovers_its_unit_and_serves_as_a_scenario(fiberhil, unit):
    measure(unit, "m.csv", spoilt=7)
    measure(unit, "t.csv")
    (result,) = fiberhil("fit m.csv --test t.csv -o twin.toml --plot r.png --json").json
    assert result["outliers"] == ["7"]
    assert result["test_mae_db"] < 0.03
    assert "pump1.threshold_ma" in result["undetermined"]
    assert "pump1.threshold_ma" in Path("twin.toml").read_text().partition("format_version")[0]
    twin = AmplifierScenario(**read_toml(Path("twin.toml"))).build()
    real, copy = (amplifier.steady_state(Operation(gain_db=31, input_dbm=-15)) for amplifier in (unit, twin))
    assert copy.channel_gain_db == pytest.approx(real.channel_gain_db, abs=0.15)
    assert copy.readings["pump2_current_ma"] == pytest.approx(real.readings["pump2_current_ma"], rel=0.02)
    Path("own.toml").write_text('recipe = "edfa-itst"\nscenario = "twin.toml"')
    assert fiberhil("generate own.toml --count 36 --workers 1 -o own.h5").status == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,20,193,-20,0\n1,20,193,-20,0", "line 3: record 1 holds a frequency twice"),
        ("1,20,193,-20,0\n1,21,194,-20,0", "two values of target_gain_db"),
        ("1,20,1550,-20,0", "frequency_thz"),
        ("1,20,193,-20,0", "at least 5 records"),
    ],
)
def test_unusable_records_are_refused_by_cause(fiberhil, rows, message):
    Path("m.csv").write_text(f"{HEADER}\n{rows}")
    outcome = fiberhil("fit m.csv -o twin.toml")
    assert (outcome.status, message in outcome.err) == (2, True)


def test_a_real_unit_is_predicted_better_than_by_trees(fiberhil, reference):
    folder = reference / "edfa" / "twin"
    (result,) = fiberhil(
        "fit -o twin.toml --json", folder / "rdm1-co1_fit.csv", "--test", folder / "rdm1-co1_test.csv"
    ).json
    assert result["test_mae_db"] < 0.055


def test_a_real_units_detectors_are_followed_at_no_cost_to_its_gains(fiberhil, reference):
    folder = reference / "edfa"
    (result,) = fiberhil(
        "fit -o twin.toml --json",
        folder / "twin_more/rdm1-co1_with_monitors.csv",
        "--test",
        folder / "twin/rdm1-co1_test.csv",
    ).json
    assert (result["layout"], result["test_mae_db"] < 0.055) == ("one-loop", True)
    assert max(result["reading_mae_db"].values()) < 0.15


@pytest.mark.parametrize(
    ("gain_db", "message"),
    [
        (lambda rng: -12, "32.0 dB less than target_gain_db"),
        (lambda rng: rng.uniform(17, 23), "the best twin misses"),
    ],
    ids=["dead", "erratic"],
)
def test_a_unit_that_is_not_at_work_gets_no_twin(fiberhil, gain_db, message):
    rng = np.random.default_rng(0)
    rows = [f"{record},20,{thz},-20,{gain_db(rng) - 20}" for record in range(12) for thz in (193, 193.2)]
    Path("m.csv").write_text("\n".join([HEADER, *rows]))
    outcome = fiberhil("fit m.csv -o twin.toml")
    assert (outcome.status, message in outcome.err, Path("twin.toml").exists()) == (2, True, False)


def test_a_twin_covers_lower_gains_and_is_not_scored_outside_them(fiberhil):
    for name, gain_db in (("m.csv", 20), ("near.csv", 16), ("far.csv", 27)):
        rows = [f"{record},{gain_db},{thz},-15,{gain_db - 15}" for record in range(6) for thz in (193, 193.2)]
        Path(name).write_text("\n".join([HEADER, *rows]))
    assert "allowed: 5 to 25 dB" in fiberhil("fit m.csv --test far.csv -o twin.toml").err
    near = fiberhil("fit m.csv --test near.csv -o twin.toml --json")
    assert near.json[0]["test_mae_db"] < 0.1
    outside = "outside what it was fitted on: gains of 20 to 20 dB"
    assert outside in near.err
    assert outside in fiberhil("simulate twin.toml --gain-db 16").out
    assert "outside" not in fiberhil("simulate twin.toml").out


def test_real_units_that_are_dead_or_used_at_another_gain(fiberhil, reference):
    folder = reference / "edfa" / "twin_more"
    assert fiberhil("fit -o twin.toml", folder / "dead_preamp.csv").status == 2
    (result,) = fiberhil(
        "fit -o twin.toml --json", folder / "gain20_only.csv", "--test", folder / "rdm1-lg1_later.csv"
    ).json
    assert result["test_mae_db"] < 0.08

"""Amplifiers that report little, in tables as operators export them."""

import csv
import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from tests.diagnosis.amplifiers import in_constant_gain, polls

LINE_COLUMNS = {"unit": "ID", "pd1_dbm": "InputPower", "pd4_dbm": "OutputPower"}
UNITS = [
    f"{kind}_{site}"
    for kind in ("booster", "preamp")
    for site in ("rdm1-co1", "rdm1-lg1", "rdm3-co1", "rdm5-co1")
]


def episodes(result):
    return [(finding.code, finding.start_s, finding.end_s) for finding in result.findings]


INPUTS_DBM = np.linspace(-30, -10, 30)


def test_ase_is_no_missed_target_and_a_weak_output_is():
    assert library.diagnose(in_constant_gain(INPUTS_DBM)).findings == ()
    result = library.diagnose(in_constant_gain(INPUTS_DBM, less_db=2 * (INPUTS_DBM > -15)))
    assert (result.fault, episodes(result)) == ("target-missed", [("target-missed", 220, 290)])


@pytest.mark.parametrize(
    ("input_dbm", "fault", "code"), [(-5, "no-output", "no-output"), (-45, "normal", "low-input")]
)
def test_a_dark_output_is_the_units_fault_only_if_light_comes_in(input_dbm, fault, code):
    result = library.diagnose(polls(np.full(8, input_dbm), -50))
    assert (result.fault, result.verdict, episodes(result)) == (fault, "fail", [(code, 0, 70)])


@pytest.mark.parametrize(("less_db", "fault"), [(0, "normal"), (0.05, "normal"), (0.3, "target-missed")])
def test_a_reference_carries_over_to_other_inputs_in_either_mode(less_db, fault):
    later = INPUTS_DBM[5:-5] + 0.3
    assert (
        library.diagnose(in_constant_gain(later, less_db=less_db), in_constant_gain(INPUTS_DBM)).fault
        == fault
    )
    assert library.diagnose(polls(later, 3.01 - less_db), polls(INPUTS_DBM, 3.01)).fault == fault


def test_what_the_reference_does_not_cover_is_said_and_not_blamed():
    result = library.diagnose(
        in_constant_gain(np.full(9, -10.0), less_db=0.5), in_constant_gain(np.full(9, -28.0))
    )
    assert (result.fault, {finding.code for finding in result.findings}) == (
        "unknown",
        {"outside-reference"},
    )


@pytest.mark.parametrize(
    ("name", "factor", "fault"),
    [("pump1_current_ma", 1.5, "pump1"), ("voa_loss_db", 1.1, "mid-stage")],
)
def test_one_current_or_the_voa_shows_what_the_output_hides(name, factor, fault):
    healthy = {"pump1_current_ma": 100 + 3 * (INPUTS_DBM + 30), "voa_loss_db": 6.0}
    worn, reference = healthy | {name: factor * healthy[name]}, in_constant_gain(INPUTS_DBM, **healthy)
    assert library.diagnose(reference, reference).fault == "normal"
    assert fault in library.diagnose(in_constant_gain(INPUTS_DBM, **worn), reference).fault.split("/")


def write_line(name, span_db=0.0, dead=False):
    """Three amplifiers of 20 dB behind spans of 20 dB. From the tenth poll on, the second span or amplifier is at fault."""
    rows = ["timestamp;name;state/input-power-total/instant;state/output-power-total/instant;target-gain;BER"]
    for poll in range(20):
        input_dbm, time = -15.0, f"2027-01-01T00:{poll:02}:00+01:00"
        for unit in "ABC":
            input_dbm -= span_db * (unit == "B" and poll >= 10)
            output_dbm = -50 if input_dbm < -35 or (dead and unit == "B" and poll >= 10) else input_dbm + 20
            rows.append(
                f"{time};{unit};{input_dbm:.2f};{'' if poll == 3 else output_dbm};20;".replace(".", ",")
            )
            input_dbm = max(output_dbm - 20, -50)
        rows.append(f"{time};receiver;;;;0,001")
    Path(name).write_text("\n".join(rows))


@pytest.mark.parametrize(
    ("trouble", "faults", "causes"),
    [
        (
            {"span_db": 2},
            ["normal"] * 3,
            [
                [],
                [("low-input", "the span before B"), ("span-loss", None)],
                [("low-input", "the span before B")],
            ],
        ),
        (
            {"dead": True},
            ["normal", "no-output", "normal"],
            [[], [("no-output", None)], [("low-input", "B")]],
        ),
    ],
)
def test_a_line_says_where_trouble_begins(fiberhil, trouble, faults, causes):
    write_line("old.csv")
    write_line("new.csv", **trouble)
    results = fiberhil(
        "diagnose new.csv --reference old.csv --line A,B,C --json -o a.csv --report a.html"
    ).json
    assert [result["fault"] for result in results] == faults
    assert [
        [(finding["code"], finding["cause"]) for finding in result["findings"]] for result in results
    ] == causes
    assert [result["span_loss_db"] for result in results] == [None, 20, 20]
    assert results[2]["findings"][0]["start_s"] == 1_798_758_600  # 23:10 UTC the day before
    assert "1 of 20 polls lack a reading" in Path("a.html").read_text(encoding="utf-8")
    assert "telemetry of 3 amplifiers" in fiberhil("inspect new.csv --plot a.png").out


STEADY = np.full(20, -15.0)
LATER = np.arange(20) >= 12
HOLDS_POWER = polls(np.linspace(-15, -12, 20), 5)


@pytest.mark.parametrize(
    ("now", "reference", "fault"),
    [
        (polls(STEADY - 2, -7), HOLDS_POWER, "target-missed"),
        (polls(STEADY - 8, 2), HOLDS_POWER, "normal"),  # it has run out of gain
        (polls(STEADY - 3, -3), polls(STEADY, 5), "target-missed"),
        (polls(STEADY - 45, -40), polls(STEADY, 5), "normal"),  # its span is cut
        (polls(STEADY - 3, 2), polls(STEADY, 5), "normal"),
        (
            polls(STEADY + 5, 5, gain_set_db=20, gain_db=15),
            polls(STEADY, 5, gain_set_db=20, gain_db=20),
            "unknown",
        ),
        (polls(STEADY, 5 - 6 * LATER), None, "output-fell"),
        (polls(STEADY - 6 * LATER, 5 - 6 * LATER), None, "normal"),
        (polls(STEADY + 6 * LATER, 5), None, "normal"),
        (polls(STEADY, np.append(np.full(18, 5), [-50, -50])), None, "no-output"),
    ],
)
def test_neither_a_moved_input_nor_a_missing_target_excuses_a_weak_output(now, reference, fault):
    assert library.diagnose(now, reference).fault == fault


@pytest.mark.parametrize(
    ("mode", "fault"), [("CONSTANT_GAIN", "normal"), ("oc:CONSTANT_POWER", "target-missed")]
)
def test_a_stated_mode_chooses_the_target(tmp_path, mode, fault):
    rows = [f"2027013114{minute:02},-15,5,20,12,{mode}" for minute in range(9)]
    powers = "state/input-power-total/avg,state/output-power-total/avg"
    header = f"time,{powers},state/target-gain,state/target-output-power,state/amp-mode"
    (tmp_path / "a.csv").write_text("\n".join([header.replace("avg", "instant"), *rows]))
    result = library.diagnose(tmp_path / "a.csv")
    assert (result.fault, result.record.time_s[0]) == (fault, 1_801_404_000)  # 14:00 UTC on 31 January
    (tmp_path / "b.csv").write_text(f"time,{powers}\n0,-15,5")
    assert library.read(tmp_path / "b.csv").names == ("pd1_dbm", "pd4_dbm")


@pytest.mark.parametrize("lacks", ["its rows", "its output"])
def test_a_unit_that_stops_reporting_does_not_pass_and_its_span_is_not_blamed(fiberhil, lacks):
    write_line("old.csv")
    write_line("new.csv", dead=True)
    dead = r"(?m)^(.*;B;[^;]*);-50;20;$"
    Path("new.csv").write_text(
        re.sub(dead, "" if lacks == "its rows" else r"\1;;20;", Path("new.csv").read_text())
    )
    results = fiberhil("diagnose new.csv --reference old.csv --line A,B,C --json").json
    assert [result["verdict"] for result in results] == ["pass", "unfit", "pass"]
    assert [result["origins"] for result in results] == [[], ["B, which has stopped reporting"], []]
    assert "receiver" in results[0]["file_notes"][-1]


@pytest.mark.parametrize(
    ("text", "option", "message"),
    [
        ("time,In (mA),Out\n1,2,3", "--column pd1_dbm=in_ma", "pd1_dbm must be in dBm, and is in mA"),
        ("When,In,Out\n1,2,3", "", "--column"),
        ("time,In,Out\n1,2,3", "--column pd1_dbm=In --column pd4_dbm=Output", "no column Output"),
        ("time,pd1_dbm\n01/02/2027,3", "", "line 2: the time '01/02/2027'"),
        ("time,pd1_dbm\n46400.41736,3", "", "a spreadsheet's days"),
        ("time,pd1_dbm\n1,3", "--column pd1", "NAME=HEADER"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(fiberhil, text, option, message):
    Path("a.csv").write_text(text)
    assert message in fiberhil("diagnose a.csv", option).err


@pytest.mark.parametrize("unit", UNITS)
def test_real_units_are_normal_after_seven_months_and_not_once_lowered(reference, unit):
    old, new = (
        library.read(reference / f"edfa/telemetry/{unit}_{when}.csv") for when in ("baseline", "later")
    )
    lowered = dataclasses.replace(new, values=new.values - 0.3 * (np.array(new.names) == "pd4_dbm"))
    assert library.diagnose(new, old).findings == library.diagnose(new).findings == ()
    assert library.diagnose(lowered, old).fault == "target-missed"


def test_a_real_dead_unit_needs_no_reference(reference):
    assert library.diagnose(reference / "edfa/telemetry/preamp_dead.csv").fault == "no-output"


def test_a_real_lines_staged_losses_are_laid_to_the_line(reference):
    old, new = (reference / f"edfa/telemetry/line_{when}.csv" for when in ("baseline", "later"))
    results = library.diagnose(new, old, columns=LINE_COLUMNS).results
    assert [result.fault for result in results] == ["normal"] * 4
    assert {finding.code for result in results for finding in result.findings} == {"low-input"}
    with new.open() as file:
        rows = [row for row in csv.DictReader(file) if row["ID"] == results[0].unit]
    time_s, staged = np.array([(float(row["Timestamp"]), bool(row["Failure"])) for row in rows]).T
    low = np.any(
        [(finding.start_s <= time_s) & (time_s <= finding.end_s) for finding in results[0].findings], axis=0
    )
    assert low[staged > 0].mean() > 0.95
    assert low[staged == 0].mean() < 0.01

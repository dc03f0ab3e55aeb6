"""Amplifiers that are driven through a description alone."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fiberhil as library
from benchmarks.interruptions import finished, wait_for
from fiberhil.core.errors import InputError, LinkError, RefusedError
from fiberhil.core.examples import examples
from fiberhil.instruments.drivers import connect
from fiberhil.instruments.drivers.described import templates
from fiberhil.instruments.drivers.described.description import Line
from fiberhil.instruments.rig import opened
from tests.instruments import mocks
from tests.instruments.helpers import SWEEP, at_point, feature, lines, records, scripted, state
from tests.instruments.mocks import edit, sweep

LOG = 'campaign = "log"\nruns = 1\npolls = 4\nwindow = 2\npoll_s = 0\n'


@pytest.mark.parametrize("kind", mocks.DIALECTS)
def test_each_dialect_runs_a_campaign(mock, run, fiberhil, kind):
    unit = mock(kind).unit
    assert fiberhil("bench check bench.toml").status == 0
    before = unit.settings()
    outcome = run(sweep(kind))
    assert outcome.status == 0, outcome.err
    assert not unit.is_on, outcome.err
    assert records() == [], outcome.err
    # Where entering a mode switches the pumps on, a unit that is off shows no mode.
    shown = {mocks.Keopsys: slice(1, None), mocks.Locked: slice(2, None)}.get(kind, slice(None))
    assert unit.settings()[shown] == before[shown]
    with library.read("a.h5") as dataset:
        names = [dataset.description.class_names[label] for label in dataset.labels()]
        assert dataset.description.origin == "measured"
        assert names.count("normal") == names.count("passive1") == 2
        assert ("pump1" in names) == (kind in (mocks.Scpi, mocks.FiberLabs, mocks.Keopsys))
        for row, name in enumerate(names):
            input_dbm = -11 if name == "passive1" else -10
            output_dbm = 14 + 3 * dataset.read("group")[row]
            if name == "pump1" or (name == "passive1" and "gain" in kind.campaign):
                output_dbm -= 1
            assert feature(dataset, "pd1_dbm")[row] == pytest.approx(input_dbm, abs=0.01)
            assert feature(dataset, "pd4_dbm")[row] == pytest.approx(output_dbm, abs=0.06)
            current_ma = 10 ** (output_dbm / 10) / mocks.MW_PER_MA
            assert feature(dataset, "pump1_current_ma")[row] == pytest.approx(current_ma, abs=1.5)


def test_a_current_in_amperes_is_held_to_the_limit(mock, run):
    unit = mock(mocks.Scpi, max_current_ma=150).unit
    assert "pump1_current_ma is 200" in run(sweep(mocks.Scpi)).err
    assert not unit.is_on


def test_the_watchdog_needs_the_description_on_no_disk(mock):
    unit = mock(mocks.Shell).unit
    before = unit.settings()[1:]
    Path("c.toml").write_text(sweep(mocks.Shell).replace("poll_s = 0", "poll_s = 60\npolls = 9"))
    command = [sys.executable, "-m", "fiberhil", "bench", "run", "c.toml", "--bench", "bench.toml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            wait_for(lambda: unit.is_on)
            Path("unit.toml").unlink()
        finally:
            process.kill()
        assert "its watchdog has restored" in finished(process)[1]
    assert not unit.is_on
    assert unit.settings()[1:] == before
    assert records() == []


@pytest.mark.parametrize("missing", ['off = "OUTP 0", ', 'ask = "OUTP?", is_off = "0", is_on = "1", '])
def test_without_a_way_to_switch_off_and_read_that_back_it_can_only_log(mock, run, fiberhil, missing):
    dialect = mock(mocks.Scpi)
    dialect.unit.is_on = True
    edit("unit.toml", missing, "")
    refused = run(sweep(mocks.Scpi))
    assert refused.status == 2
    assert "switch its pumps off" in refused.err
    assert [run(LOG).status, fiberhil("bench restore bench.toml").status] == [0, 0]
    with opened(Path("bench.toml"), None, ["edfa"]) as rig, pytest.raises(RefusedError, match="only read"):
        rig.drivers["edfa"].set_output(10)
    assert all(command.endswith("?") for command in dialect.heard)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('send = "CURR', 'send = "CURRENT'),
        ('enter = "MODE current"', 'enter = "MOD current"'),
        ('send = "POW', 'send = "POWER'),
    ],
)
def test_a_wrong_command_is_found_before_the_pumps_are_on(mock, run, old, new):
    dialect = mock(mocks.Scpi)
    edit("unit.toml", old, new)
    outcome = run(sweep(mocks.Scpi))
    assert outcome.status == 1
    assert "before the pumps were switched on" in outcome.err
    assert "OUTP 1" not in dialect.heard
    assert records() == []


def test_pumps_that_stay_on_are_never_called_off(mock, run):
    unit = mock(mocks.Scpi).unit
    unit.is_on = True
    edit("unit.toml", 'off = "OUTP 0"', 'off = "OUTP 1"')
    assert "THE PUMPS MAY STILL BE ON" in run(sweep(mocks.Scpi)).err
    assert not unit.is_open


def test_a_description_that_takes_on_for_off_is_not_believed(mock, run):
    unit = mock(mocks.Scpi).unit
    edit("unit.toml", 'off = "OUTP 0", on = "OUTP 1"', 'off = "OUTP 1", on = "OUTP 0"')
    edit("unit.toml", 'is_off = "0", is_on = "1"', 'is_off = "1", is_on = "0"')
    message = run(sweep(mocks.Scpi)).err
    assert "but a current flows" in message
    assert "MAY STILL BE ON" in message
    assert not unit.is_open


def test_a_reply_to_a_setting_that_is_not_described_is_never_taken_for_a_reading(mock, run):
    def repeat_the_value_of_a_setting(command, reply):
        if reply == "":
            reply = command.split()[-1]
        return f"{reply}\n"

    mock(mocks.Scpi).frame = repeat_the_value_of_a_setting
    assert run(sweep(mocks.Scpi) + 'faults = "normal"').status == 0
    with library.read("a.h5") as dataset:
        assert feature(dataset, "pd4_dbm") == pytest.approx([14, 17], abs=0.01)


@pytest.mark.parametrize(("reply", "message"), [("DONE\n", "gets the reply 'DONE'"), ("", "gets no reply")])
def test_a_wrong_acknowledgement_is_named_and_leaves_the_bench_restored(mock, run, reply, message):
    dialect = mock(mocks.Scpi)
    dialect.frame = lambda _, answer: reply if answer == "" else f"{answer}\n"
    before = dialect.unit.settings()
    edit("unit.toml", 'errors = "-113"', 'errors = "-113", accepted = "OK", timeout_s = 0.2')
    outcome = run(sweep(mocks.Scpi))
    assert message in outcome.err, outcome.err
    assert "NOT RESTORED" not in outcome.err, outcome.err
    assert dialect.unit.settings() == before
    assert "OUTP 1" not in dialect.heard
    assert records() == []


def test_a_record_is_not_passed_over_when_its_description_has_been_cut_short(mock, run, fiberhil):
    mock(mocks.Scpi).unit.is_on = True
    edit("unit.toml", 'off = "OUTP 0"', 'off = "OUTP 1"')
    assert run(sweep(mocks.Scpi)).status == 1
    edit("unit.toml", 'off = "OUTP 1", ', "")
    assert "MAY STILL BE ON" in fiberhil("bench restore bench.toml --discard").err
    assert run(LOG).status == 0


def test_readings_of_a_unit_that_an_interlock_has_stopped_get_no_label(mock, run, monkeypatch):
    unit = mock(mocks.Shell).unit
    at_point(monkeypatch, 1, lambda: unit.change(is_on=False))
    assert "have gone off" in run(sweep(mocks.Shell)).err


def test_a_run_does_not_resume_on_another_scale(mock, run, monkeypatch):
    unit = mock(mocks.Scpi).unit
    at_point(monkeypatch, 2, lambda: unit.change(is_on=False))
    assert run(sweep(mocks.Scpi)).status == 1
    edit("unit.toml", '"MEAS:OUTP?", unit = "W"', '"MEAS:OUTP?", unit = "mW"')
    assert "pd4_dbm.unit was" in run(sweep(mocks.Scpi)).err


def test_a_password_is_in_no_log_and_no_message(mock, run, fiberhil, monkeypatch):
    dialect = mock(mocks.Locked)
    outcomes = [fiberhil("bench check bench.toml --json --log log.jsonl")]
    monkeypatch.setenv("FIBERHIL_PASSWORD", "wr0ng-sesame")
    outcomes.append(fiberhil("bench check bench.toml --log log.jsonl"))
    assert [outcome.status for outcome in outcomes] == [0, 1]
    assert dialect.heard.count("KEY wr0ng-sesame") == 1
    assert "refuses the login" in outcomes[1].out
    assert "sesame" not in Path("log.jsonl").read_text() + str(outcomes)


def test_the_example_drives_the_virtual_module_through_its_registers(serve, run):
    world = serve(edfa={"driver": "described-edfa", "description": "amplifier-description"}).world
    before = state(world)
    campaign = SWEEP.replace("[-20, -15, -10]", "-15") + "reference_every = 0\nreference_polls = 0"
    assert run(campaign).status == 0
    assert state(world) == before
    assert not world.pumps_enabled
    with library.read("a.h5") as dataset:
        assert sorted(dataset.labels()) == list(range(12))
        assert dataset.description.recipe["emulation"] == "registers"


def test_fiberlabs_transcript():
    script = [("*IDN?", "FiberLabs AMP")] * 2 + [("MONIN", "-10.0,N/A,N/A,N/A")]
    for query in ("MONLDC,2", "MONLDT,1", "MONLDT,2", "MONTEC,1", "MONTEC,2"):
        script += [(query, "??NODTCT"), ("*IDN?", "FiberLabs AMP"), (query, "??NODTCT")]
    script += [
        ("MONIN", "1.0,2.0,N/A,N/A"),
        ("MONOUT", "17.5,N/A,N/A,N/A"),
        ("MONLDC,1", "306.0"),
        ("MONCTMP", "31.2"),
    ]
    script += [("ALMSTAT", "ALMSTAT,0C")]
    script += [("SETMOD,1", "SETMOD,1,1"), ("MONLDC,1", "0.0"), ("SETMOD,1", "SETMOD,1,1")]
    script += [("SETALC,1,15.0", "SETALC,1,15.0"), ("SETALC,1", "SETALC,1,15.0")]
    script += [("SETMOD,1,0", "SETMOD,1,0"), ("SETMOD,1", "SETMOD,1,0")]
    script += [("ACTIVE,1", "ACTIVE,1"), ("MONLDC,1", "120.5"), ("ACTIVE,0", "ACTIVE,0"), ("MONLDC,1", "0.0")]
    with scripted("described-edfa", *lines("\r", "\r", *script), description="fiberlabs") as edfa:
        assert edfa.read() == {
            "pd1_dbm": 1,
            "pd4_dbm": 17.5,
            "pump1_current_ma": 306,
            "case_temperature_c": 31.2,
        }
        assert edfa.alarms() == {"los", "temperature"}
        edfa.set_output(15)
        edfa.set_on(True)
        edfa.set_on(False)


def test_keopsys_transcript():
    hello = [("SNU?", "SNU=1234567"), ("VER?", "VER=6.5/V2.41")]
    optional = [("PUE?", "PUE=1000"), ("ID2?", "ID2=6000"), ("TD1?", "TD1=2500"), ("TD2?", "TD2=2510")]
    script = [*hello * 2, *optional, ("PUE?", "PUE=-350"), ("PUS?", "PUS=3000"), ("TCR?", "TCR=2500")]
    script += [("ALA?", "ALA=A008")]
    set_point = [("ASS?", "ASS=0"), ("CPU=300", "CPU!"), ("CPU?", "CPU=300")]
    is_off = [("ASS?", "ASS=0"), ("ID1?", "ID1=0"), ("ID2?", "ID2=0")]
    script += [("ASS?", "ASS=0"), *is_off, *set_point]
    script += [*set_point, ("ASS=2", "ASS!"), ("ASS?", "ASS=2"), ("ASS?", "ASS=2")]
    script += [("ASS=0", "ASS!"), *is_off]
    script += [("ASS?", "ASS=0"), *is_off, ("ASS?", "ASS=0")]
    script += [("IC1=100", "IC1#"), *hello, ("IC1=100", "IC1#")]
    with scripted("described-edfa", *lines("\r", "\r", *script), description="keopsys") as edfa:
        assert edfa.identity == ("Keopsys", "CEFA/CYFA", "1234567", "6.5/V2.41")
        assert list(edfa.read(["pd1_dbm", "pd4_dbm", "case_temperature_c"]).values()) == [-3.5, 30, 25]
        assert edfa.alarms() == {"los", "disabled"}
        edfa.set_output(30)
        edfa.set_on(True)
        edfa.set_on(False)
        with pytest.raises(RefusedError, match="IC1#"):
            edfa.set_currents([100, 6000])


@pytest.mark.parametrize(
    ("query", "reply", "expected"),
    [
        ('unit = "mA"', "0.692 A", 692),
        ('reply = "I={value} A", unit = "mA"', "I=0.692 A", 692),
        ('reply = "{any}: {value}", unit = "mA"', "Pump (A): 0.692", 692),
        ('reply = "{value}{any}", unit = "mA"', "0.692A ok", 692),
        ('unit = "mA"', "69 %", "the unit '%'"),
        ('unit = "mA"', "0,692", "unexpected reply"),
        ('unit = "mA", scale = 0.1', "692 mA", "scale cannot apply"),
        ("scale = 1", "692", "must give one"),
        ('reply = "{any},{value},{any}", unit = "mA"', "1,?,3,4", "unexpected reply"),
        ('reply = "{any}={value}", unit = "mA"', "I1=5\rI2=7", "unexpected reply"),
    ],
)
def test_a_number_is_read_rightly_or_refused(mock, query, reply, expected):
    class OneReading(mocks.Dialect):
        command_end = b"\r\n"

        def commands(self):
            return {"ID": lambda: "X", "I": lambda: reply}

    Path("unit.toml").write_text(
        f'identity.model.ask = "ID"\nreadings.pump1_current_ma = {{ ask = "I", {query} }}'
    )
    with (
        mocks.listening(OneReading(None)) as address,
        connect("described-edfa", address, description="unit.toml") as edfa,
    ):
        if isinstance(expected, str):
            with pytest.raises((LinkError, RefusedError), match=expected):
                edfa.read()
        else:
            assert edfa.read() == {"pump1_current_ma": expected}


@pytest.mark.parametrize("spelling", ["CRLF", "cr lf", "CR+LF", "CRLF.", "\r\n", r"\r\n"])
def test_a_line_end_may_be_spelt_in_several_ways(spelling):
    assert Line(command_end=spelling).command_end == "\r\n"


@given(st.text(" !\"#$%&'()*+,./:;<=>?@[\\]^|~PIN", max_size=12), st.integers(-9999, 9999))
def test_a_template_takes_its_text_literally(label, count):
    found = templates.match([f"{label}={{value}}"], f"{label.lower()}= {count / 100}".strip())
    assert float(found["value"]) == count / 100


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"PIN: {value}"', '"PIN: {number}"', "cannot hold {number}; allowed here: {any} or {value}"),
        ('"PIN: {value}"', '"PIN: 5"', "must hold {value}"),
        ('off = "DIS ON"', 'off = "DIS ON\\r\\nRST"', "one command in plain ASCII"),
        ('"MT: {value}", unit = "C"', '"MT: {value}", unit = "mA"', "cannot be converted to °C"),
        ("pd4_dbm =", "pd4_db =", "did you mean 'pd4_dbm'"),
        ('"CRLF" ', '"ENTER" ', "is no line end"),
        ('is_on = "DIS: OFF"', "", "together"),
        ('power = { reply = "MODE: P {any}" }', "", "needs mode.power"),
        ("format_version = 1", "format_version = 2", "upgrade fiberhil"),
    ],
)
def test_a_bad_description_is_refused_with_its_key(fiberhil, old, new, message):
    Path("unit.toml").write_text(examples()["amplifier-description"])
    edit("unit.toml", old, new)
    with pytest.raises(InputError, match=r"unit\.toml") as refusal:
        connect("described-edfa", "TCPIP::127.0.0.1::1::SOCKET", description="unit.toml")
    assert message in str(refusal.value)

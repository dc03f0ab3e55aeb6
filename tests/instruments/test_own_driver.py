"""Drivers in a user's own file. Those of the manual are taken from its page."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import fiberhil as library
from benchmarks.interruptions import finished, wait_for
from tests.instruments import mocks
from tests.instruments.helpers import SWEEP, feature, leave_a_fault_written, records, reword, state
from tests.instruments.mocks import edit, sweep

PAGE = (Path(__file__).parents[2] / "docs/how-to/own-amplifier.md").read_text()


def from_the_manual(class_name):
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    (code,) = (block for block in blocks if f"class {class_name}(" in block)
    return code


@pytest.fixture
def acme(mock):
    """The manual's driver, in a folder beside the bench file, before a mock of its amplifier."""
    unit = mock(mocks.Scpi).unit
    Path("drivers").mkdir()
    Path("drivers/acme.py").write_text(from_the_manual("Acme"))
    edit("bench.toml", '"described-edfa"\ndescription = "unit.toml"', '"drivers/acme.py:Acme"')
    return unit


def test_the_manuals_driver_runs_a_campaign(acme, run):
    before = acme.settings()
    assert run(sweep(mocks.Scpi)).status == 0
    assert acme.was_lit
    assert not acme.is_on
    assert acme.settings() == before


def test_the_watchdog_loads_the_file_before_it_can_be_edited(acme):
    before = acme.settings()
    Path("c.toml").write_text(sweep(mocks.Scpi).replace("poll_s = 0", "poll_s = 60\npolls = 9"))
    command = [sys.executable, "-m", "fiberhil", "bench", "run", "../c.toml", "--bench", "../bench.toml"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd="drivers", text=True, **streams) as process:
        try:
            wait_for(lambda: acme.is_on)
            Path("drivers/acme.py").write_text("half saved (")
        finally:
            process.kill()
        assert "its watchdog has restored" in finished(process)[1]
    assert not acme.is_on
    assert acme.settings() == before
    assert records() == []


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("class Acme(", "class Acne(", 2, "did you mean 'Acne'"),
        ("class Acme(Edfa)", "class Acme", 2, "is no driver"),
        ("def is_on", "def is_lit", 2, "must define is_on"),
        ("def restore", "def reset", 2, "must define snapshot and restore"),
        ("class Acme(", "import missing\nclass Acme(", 2, "ModuleNotFoundError"),
        ("class Acme(", "import fiberhil\nfiberhil.open_bench().__enter__()\nclass Acme(", 2, "__main__"),
        (
            "identity_from(self",
            "identity_of(self",
            1,
            "NameError: name 'identity_of' is not defined (acme.py, line",
        ),
        ('"pump1_current_ma"', '"pump_current_ma"', 2, "unknown feature 'pump_current_ma'"),
        ("= self._ask(query, reading_in(unit, bare_unit))", '= float("nan")', 1, "gives no number"),
    ],
)
def test_a_bug_in_the_file_is_named_and_switches_nothing_on(acme, run, old, new, status, message):
    edit("drivers/acme.py", old, new)
    outcome = run(sweep(mocks.Scpi))
    assert outcome.status == status, outcome.err
    assert message in outcome.err, outcome.err
    assert not acme.was_lit, outcome.err


def test_a_driver_that_only_says_it_switched_off_is_not_believed(acme, run):
    acme.is_on = True
    edit("drivers/acme.py", "    def set_on(self, on):\n", "    def set_on(self, on):\n        return\n")
    assert "THE PUMPS MAY STILL BE ON" in run(sweep(mocks.Scpi)).err


def test_a_telecom_dialect_takes_three_lines_and_is_restored_by_command(serve, run, fiberhil, monkeypatch):
    Path("mine.py").write_text(from_the_manual("MyModule"))
    bench = serve(edfa={"driver": "mine.py:MyModule"})

    def in_dialect(command, reply):
        body = reply.removesuffix(">").strip() or "DONE"
        return f"{body if command.startswith('DUMP') else body.replace(':', '=')}\r\nEDFA> "

    reword(bench.wires["edfa"].device, in_dialect)
    before = state(bench.world)
    leave_a_fault_written(monkeypatch, run)
    assert state(bench.world) != before
    assert fiberhil("bench restore bench.toml").status == 0
    assert state(bench.world) == before


@pytest.mark.filterwarnings("ignore:It is not known whether this device")
@pytest.mark.parametrize("panel_unit", ["W", "DBM"])
def test_pymeasures_own_driver_serves_as_the_power_meter(serve, run, fiberhil, panel_unit):
    pytest.importorskip("pymeasure")
    Path("meter.py").write_text(from_the_manual("Meter"))
    bench = serve(power_meter={"driver": "meter.py:Meter"}, limits={"max_outage_s": 0})
    meter = bench.wires["power_meter"].device
    meter.respond(f"SENS:POW:UNIT {panel_unit}")
    meter.wavelength_nm = 1310
    bench.inject(link="garbage", role="power_meter", after=12)
    assert run(SWEEP + 'faults = "normal"', "--log log.jsonl").status == 0
    assert meter.wavelength_nm == 1310
    assert bench.wires["power_meter"].faults == []
    assert '"SENSE:CORR:WAV 1550.0\\n"' in Path("log.jsonl").read_text()  # PyMeasure's spelling, and not ours
    with library.read("a.h5") as dataset:
        assert dataset.read("meta/meter_dbm") == pytest.approx(feature(dataset, "pd4_dbm"), abs=0.05)

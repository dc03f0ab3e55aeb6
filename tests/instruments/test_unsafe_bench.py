"""Stated units, a watchdog that must reach the user's drivers, several logins, and records that cannot be restored."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fiberhil as library
from benchmarks.interruptions import finished, wait_for, watchdog_of
from fiberhil.core.errors import InstrumentError, LinkError, RefusedError
from fiberhil.instruments import locks
from fiberhil.instruments.drivers.hp8156a import Hp8156a
from fiberhil.instruments.drivers.quantities import convert, reading_in
from fiberhil.instruments.register_map import VIRTUAL_MAP
from fiberhil.instruments.rig import opened
from tests.instruments.helpers import SWEEP, fail, leave_a_fault_written, records, reword, state

TWIN = 'campaign = "twin"\ngain_db = 24\ninput_dbm = -15\nwindow = 1\n'


@pytest.mark.parametrize(
    ("reply", "unit", "expected"),
    [
        ("0.692 A", "mA", 692),
        ("692MA", "mA", 692),
        ("0.692 [A]", "mA", 692),
        ("0.0316 mW", "dBm", -15.003),
        ("31.6 Âµw", "dBm", -15.003),
        ("31.6 µW (low)", "dBm", -15.003),
        ("0 mW", "dBm", -99),
        ("-Inf dBm", "dBm", -99),
        ("-30 dBW", "dBm", 0),
        ("77 °F", "°C", 25),
        ("298.15 K", "°C", 25),
        ("25 deg C", "°C", 25),
        ("1.55 um", "nm", 1550),
    ],
)
def test_a_stated_unit_is_converted(reply, unit, expected):
    assert reading_in(unit)(reply) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "reply", ["69 %", "692 counts", "692 dBm", "0.692 A/W", "692 mA 5", "1e999", "-Inf mA"]
)
def test_a_unit_that_is_unknown_or_of_something_else_is_refused(reply):
    with pytest.raises((RefusedError, LinkError)):
        reading_in("mA")(reply)


@given(st.floats(-60, 40), st.sampled_from(["W", "mW", "uW", "nW", "dBW"]))
def test_a_power_comes_back_from_any_unit(power_dbm, unit):
    assert convert(convert(power_dbm, "dBm", unit), unit, "dBm") == pytest.approx(power_dbm, abs=1e-9)


def in_amperes_and_milliwatts(device, label=""):
    """Make the virtual module state, and take, other units. `label` moves the current's into its label."""
    respond = device.respond

    def responding(message):
        words = message.split()
        if words[-2:-1] == ["ISP"]:
            message = " ".join([*words[:-1], str(1e3 * float(words[-1]))])
        reply = respond(message).decode("latin-1")
        name, _, value = reply.partition(": ")
        if value.endswith(" mA\r\n>"):
            reply = f"{name}{label}: {float(value.split()[0]) / 1e3:.3f}{'' if label else ' A'}\r\n>"
        elif name in ("PIN", "POUT"):
            reply = f"{name}: {10 ** (float(value.split()[0]) / 10):.6f} mW\r\n>"
        return reply.encode("latin-1")

    device.respond = responding


@pytest.mark.parametrize("label", ["", " (A)"])
def test_a_module_that_answers_in_amperes_is_held_to_the_current_limit(serve, run, label):
    quick = 'campaign = "sweep"\ngain_db = 24\ninput_dbm = -10\nwindow = 1\nsettle_s = 0\npoll_s = 0\n'
    quick += 'faults = ["normal", "pump2"]\nreference_every = 0\nreference_polls = 0\n'
    for limit_ma, status in ((100, 1), (900, 0)):
        bench = serve(limits={"max_current_ma": limit_ma})
        bench.world.serial = "12345"  # as hardware, which has no register map
        in_amperes_and_milliwatts(bench.wires["edfa"].device, label)
        outcome = run(quick)
        assert outcome.status == status
        assert not bench.world.pumps_enabled
        assert ("over the bench's limit of 100" in outcome.err) == bool(status)
    with library.read("a.h5") as dataset:
        polls = dict(zip(dataset.description.feature_names, dataset.read("x")[:, 0].T, strict=True))
    assert polls["pd1_dbm"] == pytest.approx(-10, abs=0.1)
    weak_ma, healthy_ma = sorted(polls["pump2_current_ma"])
    assert weak_ma / healthy_ma == pytest.approx(10**-0.1, rel=0.02)


def test_an_unknown_unit_stops_a_campaign_before_the_pumps_are_on(serve, run):
    bench = serve()
    bench.world.serial = "12345"
    reword(bench.wires["edfa"].device, lambda _, reply: reply.replace(" mA", " %"))
    assert "the unit '%'" in run(SWEEP, "--log log.jsonl").err
    assert "DIS OFF" not in Path("log.jsonl").read_text()


def test_the_other_instruments_convert_a_stated_unit_too(serve, fiberhil):
    bench = serve(edfa={"driver": "amonics-aedfa"})
    stated = {":SENS:CUR:CH1?": "0.692 A\r\n", "MEAS:POW?": "2 mW\n", ":INP:WAV?": "1310 NM\n"}
    for wire in bench.wires.values():
        if wire is not bench.wires["otdr"]:
            reword(wire.device, lambda message, reply: stated.get(message, reply))
    with opened(Path("bench.toml"), None, ["edfa", "power_meter", "attenuator"]) as rig:
        assert rig.drivers["edfa"].read(["pump1_current_ma"]) == {"pump1_current_ma": 692}
        assert rig.drivers["power_meter"].power_dbm() == pytest.approx(3.0103)
        assert rig.drivers["attenuator"].wavelength_nm() == 1310


SCRIPT = """
import os, threading, fiberhil
from fiberhil.instruments.drivers.telecom import TelecomEdfa
PROCESS, LOCK = os.getpid(), threading.Lock()

class Mine(TelecomEdfa, name="mine"):
    def _discover(self):
        print("connected", flush=True)
        {statement}
        super()._discover()

with fiberhil.open_bench("bench.toml", roles=["edfa", "attenuator"]) as bench:
    bench.measure(gain_db=24, input_dbm=-15, fault="pump1", polls=100_000)
"""


@pytest.fixture
def script(fiberhil):
    """Start a script that defines its own driver, and has no guard against being imported."""
    processes = []

    def start(statement="pass"):
        Path("bench.toml").write_text(Path("bench.toml").read_text().replace("telecom-edfa", "mine"))
        Path("script.py").write_text(SCRIPT.format(statement=statement))
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen([sys.executable, "script.py"], text=True, **streams))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


def wait_for_the_fault(world):
    wait_for(lambda: world.registers["pump_drive_db"][0] and world.pumps_enabled)


def test_the_watchdog_restores_through_a_driver_that_a_script_defines(serve, script):
    world = serve().world
    before = state(world)
    process = script()
    wait_for_the_fault(world)
    process.kill()
    assert "its watchdog has restored" in finished(process)[1]
    assert state(world) == before
    assert not world.pumps_enabled
    assert records() == []


@pytest.mark.parametrize("statement", ["assert os.getpid() == PROCESS", "LOCK.locked()"])
def test_nothing_is_switched_on_if_the_watchdog_cannot_use_a_driver(serve, script, statement):
    world = serve().world
    world.pumps_enabled = False
    before = state(world)
    assert "so nothing was switched on" in script(statement).communicate(timeout=120)[0]
    assert state(world) == before
    assert not world.pumps_enabled
    assert records() == []


def test_a_run_stops_within_a_point_when_its_watchdog_dies(serve, script):
    world = serve().world
    before = state(world)
    process = script()
    wait_for_the_fault(world)
    os.kill(watchdog_of(process), signal.SIGKILL)
    assert "the watchdog has ended" in process.communicate(timeout=30)[0]
    assert state(world) == before
    assert not world.pumps_enabled


def test_settings_that_do_not_read_the_same_twice_are_no_originals(serve, run):
    bench = serve()
    before = state(bench.world)
    noise = ["+1.70000000E+01\n"]  # one changed digit, in the reply that would be recorded
    asked = []

    def noisy(message, reply):
        asked.append(message)
        # The campaign asks once while it plans, and then for its record.
        return noise.pop() if message == ":INP:ATT?" and asked.count(message) == 2 else reply

    reword(bench.wires["attenuator"].device, noisy)
    assert "do not read the same twice" in run(SWEEP).err
    assert state(bench.world) == before
    assert records() == []


def test_by_default_another_home_sees_the_same_locks_and_records(serve, run, fiberhil, monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "_SHARED_FOLDER", Path(os.environ["FIBERHIL_STATE_DIR"]))
    monkeypatch.delenv("FIBERHIL_STATE_DIR")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    # A real watchdog is another process, and would not see the patched folder.
    monkeypatch.setattr("fiberhil.instruments.guard.Watchdog", _NoWatchdog)
    world = serve().world
    before = state(world)
    monkeypatch.setenv("HOME", str(tmp_path / "first"))
    leave_a_fault_written(monkeypatch, run)
    with opened(Path("bench.toml"), None, ["edfa"]):
        monkeypatch.setenv("HOME", str(tmp_path / "second"))
        assert "is in use" in run(SWEEP).err
    assert "left altered" in run(SWEEP).err
    assert fiberhil("bench restore bench.toml").status == 0
    assert state(world) == before


class _NoWatchdog:
    is_alive = True

    def __init__(self, *_):
        pass

    def dismiss(self):
        pass


@contextmanager
def as_user(user_id):
    os.seteuid(user_id)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two other users")
def test_another_users_record_stops_a_campaign_and_is_used_only_on_request(serve, run, monkeypatch):
    first = 61_001
    second = 61_002
    world = serve().world
    before = state(world)
    with tempfile.TemporaryDirectory() as name:
        shared = Path(name)
        shared.chmod(0o1777)
        monkeypatch.setenv("FIBERHIL_STATE_DIR", name)
        monkeypatch.setenv("XDG_STATE_HOME", str(shared / "own"))
        leave_a_fault_written(monkeypatch, run)
        for path in shared.iterdir():  # each record is named as the second user's, and is the first's
            os.chown(path, first, first)
            path.rename(path.with_name(path.name.replace(".root.", f".{second}.")))
        bench_file = shared / "bench.toml"
        bench_file.write_text(Path("bench.toml").read_text())
        altered = state(world)

        with as_user(second), library.open_bench(bench_file, roles=["edfa", "attenuator"]) as bench:
            with pytest.raises(InstrumentError, match=f"left altered by {first}"):
                bench.measure(gain_db=24, input_dbm=-15)
            refused = bench.restore()
            assert not refused.ready
            assert state(world) == altered
            assert not world.pumps_enabled
            assert f"belongs to {first}" in refused.problems[0]
            assert bench.restore(trust=str(first)).ready
            assert state(world) == before
            assert set(bench.restore().restored.values()) == {None}


def test_a_record_that_anybody_may_have_written_is_not_used(serve, run, fiberhil, monkeypatch):
    world = serve().world
    leave_a_fault_written(monkeypatch, run)
    altered = state(world)
    for path in records():
        path.chmod(0o666)
    assert "anybody may have written it" in fiberhil("bench restore bench.toml").err
    assert state(world) == altered


def test_a_record_of_the_first_release_is_found_in_its_own_folder(
    serve, run, fiberhil, monkeypatch, tmp_path
):
    world = serve().world
    before = state(world)
    leave_a_fault_written(monkeypatch, run)
    (tmp_path / "fiberhil").mkdir()
    for path in records():
        path.rename(tmp_path / "fiberhil" / f"{path.name.removeprefix('fiberhil-').split('.')[0]}.json")
    monkeypatch.setattr(locks, "_SHARED_FOLDER", Path(os.environ["FIBERHIL_STATE_DIR"]))
    monkeypatch.delenv("FIBERHIL_STATE_DIR")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert fiberhil("bench restore bench.toml").status == 0
    assert state(world) == before


def test_a_register_off_its_healthy_value_is_no_original(serve, run, fiberhil):
    Path("map.toml").write_text(VIRTUAL_MAP.read_text())
    bench = serve(edfa={"register_map": Path("map.toml").absolute()})
    bench.wires["edfa"].device.poke("259", "-1000")
    message = "pd4_offset_db holds -1, and its healthy value is 0"
    assert message in run(SWEEP + 'faults = "pump1"').err
    assert message in fiberhil("bench check bench.toml").out
    Path("map.toml").write_text(VIRTUAL_MAP.read_text().replace("6, healthy = 0", "6, healthy = [-1, 0.5]"))
    assert run(SWEEP, "--dry-run").status == 0
    Path("map.toml").write_text(VIRTUAL_MAP.read_text().replace(", healthy = 0", ""))
    assert "pd4_offset_db = -1" in run(SWEEP, "--dry-run").out


def test_an_analyzer_with_a_fixed_trace_and_an_unnamed_sensitivity_is_restored(serve, run):
    analyzer = serve().wires["spectrum_analyzer"].device
    analyzer.trace_modes["A"] = 1
    analyzer.sensitivity = 20
    assert run(TWIN).status == 0
    assert analyzer.trace_modes["A"] == 1
    assert analyzer.sensitivity == 20
    assert records() == []


def test_an_error_beside_a_setting_that_reads_back_does_not_stop_a_restore(serve, run, fiberhil, monkeypatch):
    bench = serve()
    bench.world.shutter_open = False  # which is the last setting to be put back
    before = state(bench.world)
    leave_a_fault_written(monkeypatch, run)
    attenuator = bench.wires["attenuator"].device

    def complain(message, reply):
        if not reply:
            attenuator.fail(101, "Spurious", 16)
        return reply

    reword(attenuator, complain)
    assert fiberhil("bench restore bench.toml").status == 0
    assert state(bench.world) == before


@pytest.mark.parametrize("trouble", ["refused", "damaged"])
def test_there_is_a_way_out_of_a_record_that_cannot_be_restored(serve, run, fiberhil, monkeypatch, trouble):
    world = serve().world
    registers = state(world).registers
    leave_a_fault_written(monkeypatch, run)
    (path,) = (path for path in records() if "attenuator" in path.name)
    with monkeypatch.context() as patch:
        if trouble == "refused":
            patch.setattr(Hp8156a, "restore", fail)
        else:
            path.write_text(json.dumps({"format_version": 1}))
        stuck = fiberhil("bench restore bench.toml")
        assert stuck.status == 1
        assert "add --discard" in stuck.err
        given_up = fiberhil("bench restore bench.toml --discard")
    (kept,) = path.parent.glob("*.discarded*")
    assert given_up.status == 0
    assert str(kept) in given_up.out
    assert state(world).registers == registers
    assert not world.pumps_enabled
    assert run(SWEEP, "--dry-run").status == 0

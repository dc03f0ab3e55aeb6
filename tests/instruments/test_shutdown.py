"""However a campaign ends, the bench is left safe, or the user is told."""

import fcntl
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from benchmarks import interruptions
from benchmarks.interruptions import finished, wait_for, watchdog_of
from fiberhil.core import outbox
from fiberhil.core.errors import SafetyError
from fiberhil.datasets.store import Dataset
from fiberhil.instruments.campaigns.log_station import LogStation
from fiberhil.instruments.drivers.hp8156a import Hp8156a
from fiberhil.instruments.rig import opened
from tests.instruments.helpers import SWEEP, at_point, fail, records, state

LONG = SWEEP + "repeats = 200\n"


@pytest.fixture
def start(fiberhil):
    """Start a campaign in a process of its own, and return once the pumps are on with a register altered."""
    processes = []

    def call(world, text, *options, **popen):
        Path("c.toml").write_text(text)
        arguments = ["bench", "run", "c.toml", "--bench", "bench.toml", "-o", "a.h5"]
        command = [sys.executable, "-m", "fiberhil", *arguments]
        before = state(world).registers
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen([*command, *options], text=True, **streams | popen))
        wait_for(lambda: not world.pumps_enabled)
        wait_for(lambda: world.pumps_enabled and state(world).registers != before)
        return processes[-1]

    yield call
    for process in processes:
        process.kill()


@pytest.mark.parametrize(
    ("pty", "kinds"),
    [
        (False, ["kill -9", "garbled reply", "full disk", "outage", "SIGQUIT", "kill -9 in an outage"]),
        (True, ["late reply", "power cut", "dropped link", "SIGTERM", "Ctrl-C in an outage"]),
    ],
    ids=["tcp", "pty"],
)
def test_interruptions_lose_nothing(tmp_path, pty, kinds):
    interruptions.trial(tmp_path, 1, kinds, pty, outage_s=3)
    with Dataset(tmp_path / "a.h5") as dataset:
        reasons = [stop["stopped"] for stop in dataset.description.recipe["stops"]]
    assert "interrupted" in reasons
    assert any(reason.startswith("link lost") for reason in reasons)


@pytest.mark.parametrize("name", ["twin", "lumentum-roadm20"])
def test_spectra_and_logs_outlast_interruptions(tmp_path, name):
    interruptions.trial(tmp_path, 1, ["garbled reply", "outage", "kill -9"], outage_s=1, name=name)
    with Dataset(tmp_path / "a.h5") as dataset:
        assert dataset.description.recipe["points_taken"] == 72


def test_a_log_on_a_full_disk_costs_nothing_but_the_log(serve, start):
    world = serve().world
    before = state(world)

    Path("log.jsonl").write_bytes(bytes(2_900_000))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    status, text = finished(start(world, SWEEP, "--log", "log.jsonl", preexec_fn=limit))
    assert status == 0
    assert state(world) == before
    assert not world.pumps_enabled
    assert Path("a.h5").exists()
    assert "cannot write the log log.jsonl: File too large" in text


@pytest.mark.parametrize("log", ["/dev/full", "no/such/folder"])
def test_restore_needs_no_log(serve, run, fiberhil, monkeypatch, log):
    world = serve().world
    before = state(world)
    with monkeypatch.context() as patch:
        patch.setattr(Hp8156a, "restore", fail)
        assert "NOT RESTORED" in run(SWEEP + 'faults = "pd1"').err
    restored = fiberhil("bench restore bench.toml --log", log)
    assert restored.status == 0
    assert state(world) == before
    assert "cannot write the log" in restored.err


def test_stalled_pipes_do_not_hold_up_the_shutdown(serve, start):
    world = serve().world
    before = state(world)
    reading, writing = os.pipe()
    os.mkfifo("log")  # which nobody opens
    process = start(world, SWEEP + "repeats = 3", "--log", "log", stderr=writing)
    os.read(reading, 65_536)
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    journal = Path("a.h5.partial/journal.jsonl")
    wait_for(lambda: journal.read_text().count("\n") > 30)  # past two lines of progress
    process.terminate()
    wait_for(lambda: (state(world), world.pumps_enabled, records()) == (before, False, []))


def test_the_warning_outlives_a_closed_pipe(serve, start):
    bench = serve(timeout_s=0.1, limits={"max_outage_s": 0})
    process = start(bench.world, LONG, stderr=subprocess.PIPE)
    process.stderr.close()
    bench.inject(link="disconnect", seconds=3600)
    warning = process.stdout.read()
    assert "max_outage_s = 0; then NOT RESTORED" in warning
    assert "THE PUMPS MAY STILL BE ON" in warning
    assert not bench.world.shutter_open


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGUSR1], ids=["caught", "left to the watchdog"])
def test_other_signals_leave_the_bench_safe(serve, start, number):
    world = serve().world
    before = state(world)
    process = start(world, LONG, process_group=0)
    os.killpg(process.pid, number)
    finished(process)
    assert state(world) == before
    assert not world.pumps_enabled
    assert records() == []


def test_the_watchdog_goes_on_without_the_disk_and_beside_a_busy_meter(serve, start):
    bench = serve(timeout_s=0.1)
    before = state(bench.world)
    process = start(bench.world, LONG)
    for record in records():
        record.unlink()
    bench.inject(link="disconnect", seconds=3600)
    wait_for(lambda: not bench.world.shutter_open)
    process.terminate()
    assert "The watchdog goes on" in finished(process)[1]
    with opened(Path("bench.toml"), None, ["power_meter"]):
        bench.wires["edfa"].dead_until_s = 0
        wait_for(lambda: (state(bench.world), bench.world.pumps_enabled) == (before, False))


def test_ctrl_c_does_not_take_the_place_of_the_warning(fiberhil, monkeypatch):
    def end_badly(*_, **__):
        try:
            raise SafetyError("THE PUMPS MAY STILL BE ON")
        finally:
            raise KeyboardInterrupt

    monkeypatch.setattr("fiberhil.jobs.open_bench.OpenBench.run", end_badly)
    assert "THE PUMPS MAY STILL BE ON" in fiberhil("bench run").err


def test_an_outbox_never_holds_up_its_writer(monkeypatch):
    monkeypatch.setattr(outbox, "_MAX_BACKLOG", 3)
    stalled = threading.Event()
    reasons = []
    with outbox.Outbox(
        lambda _: stalled.wait(20), lambda why: reasons.append((why, stalled.wait(20)))
    ) as box:
        for line in range(10):
            box.write(line)
        stalled.set()
    assert reasons == [("nothing reads it", True)]


def test_restore_right_after_a_kill_waits_for_the_watchdog(serve, start, fiberhil):
    world = serve(True).world
    before = state(world)
    process = start(world, LONG)
    process.kill()
    process.wait()
    assert fiberhil("bench restore bench.toml").status == 0
    assert state(world) == before
    assert not world.pumps_enabled


def test_no_campaign_runs_without_its_watchdog(serve, start):
    world = serve().world
    before = state(world)
    process = start(world, LONG)
    os.kill(watchdog_of(process), signal.SIGKILL)
    assert "the watchdog has ended" in finished(process)[1]
    assert state(world) == before
    assert not world.pumps_enabled


def test_a_record_that_cannot_be_removed_stops_no_other_instrument(serve, run, monkeypatch):
    world = serve().world
    before = state(world)

    def turn_into_a_folder():
        (record,) = (path for path in records() if "edfa" in path.name)
        record.unlink()
        record.mkdir()

    at_point(monkeypatch, 2, turn_into_a_folder)
    assert "Is a directory" in run(SWEEP + 'faults = "pd1"').err
    assert state(world) == before
    assert not world.pumps_enabled


def test_a_log_sits_out_an_outage_and_no_window_spans_it(serve, run, monkeypatch):
    bench = serve(timeout_s=0.1)
    at_point(monkeypatch, 5, lambda: bench.inject(link="disconnect", seconds=2.5), LogStation)
    assert run('campaign = "log"\nruns = 1\npolls = 10\nwindow = 4\nstride = 1').status == 0
    assert bench.world.pumps_enabled and bench.world.shutter_open
    with Dataset("a.h5") as dataset:
        assert dataset.read("meta/point").tolist() == [3, 4, 8, 9]


@pytest.mark.parametrize("pty", [False, True], ids=["tcp", "pty"])
def test_an_instrument_serves_one_command_at_a_time(serve, run, fiberhil, monkeypatch, pty):
    bench = serve(pty)
    seen = []
    address = bench.addresses["edfa"]
    if pty:
        Path("by-id").symlink_to(address.removeprefix("ASRL").removesuffix("::INSTR"))
        alias = f"ASRL{Path('by-id').absolute()}::INSTR"
    else:
        alias = address.replace("127.0.0.1", "localhost")
    Path("other.toml").write_text(Path("bench.toml").read_text().replace(address, alias))
    commands = ["bench run --bench other.toml", "monitor other.toml --polls 1", "bench check other.toml"]

    def try_the_other_commands():
        for command in commands:
            seen.append(fiberhil(command, "--log log"))

    at_point(monkeypatch, 2, try_the_other_commands, LogStation)
    assert run('campaign = "log"\nruns = 1\npolls = 4\nwindow = 4').status == 0
    assert [outcome.status for outcome in seen] == [1, 1, 1]
    assert all("is in use" in outcome.out + outcome.err for outcome in seen)
    assert '"edfa"' not in Path("log").read_text()

"""A log stands in for the instruments."""

import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import h5py
import numpy as np
import pytest

import fiberhil as library
from tests.instruments import mocks
from tests.instruments.helpers import at_point, keep_only_the_amplifier, leave_a_fault_written, records
from tests.instruments.test_lightwave import FRAME

SWEEP = 'campaign = "sweep"\ngain_db = 24\ninput_dbm = [-20, -10]\nfaults = ["normal", "pd4", "pump1"]\nwindow = 2\n'
LOG = 'campaign = "log"\nruns = 2\npolls = 4\nwindow = 2\n'
REPLAY = "bench run c.toml --bench replay.toml -o b.h5"


def write_replay_bench():
    Path("replay.toml").write_text(
        re.sub(r'address = ".*"', 'address = "replay:log.jsonl"', Path("bench.toml").read_text())
    )


@pytest.fixture
def replay(fiberhil, monkeypatch):
    """Run a command on the log, with no way to open a connection."""

    def call(command=REPLAY):
        write_replay_bench()
        with monkeypatch.context() as patch:
            patch.setattr(socket, "socket", None)
            patch.setattr("pyvisa.ResourceManager", None)
            return fiberhil(command)

    return call


def contents(path):
    """Return every array, and every attribute but for the times and words of the stops."""
    arrays = {}

    def collect(name, node):
        if isinstance(node, h5py.Dataset):
            arrays[name] = node[()]

    with h5py.File(path) as file:
        file.visititems(collect)
        attributes = dict(file.attrs)
    recipe = json.loads(attributes.pop("recipe"))
    recipe["stops"] = [stop["before_point"] for stop in recipe["stops"]]
    return arrays | attributes | recipe


def assert_same_dataset():
    recorded = contents("a.h5")
    assert len(recorded["x"]) > 0
    np.testing.assert_equal(contents("b.h5"), recorded)


@pytest.mark.parametrize(
    ("campaign", "tables"),
    [
        (SWEEP + "settle_s = 30", {}),
        (SWEEP.replace("gain_db = 24", "output_dbm = 12"), {"edfa": {"driver": "amonics-aedfa"}}),
        ('campaign = "twin"\ngain_db = 24\ninput_dbm = [-20, -15]\nwindow = 1', FRAME),
        ('campaign = "otdr"\nports = [1, 2]\nreference_every = 0', {}),
        ('campaign = "otdr"\nreference_every = 0', {"otdr": {"driver": "anritsu-mt9083"}}),
        (LOG, {"edfa": {"driver": "lumentum-roadm20", "timeout_s": 5}}),
    ],
    ids=["sweep", "amonics", "twin", "viavi", "anritsu", "netconf"],
)
def test_a_replayed_campaign_gives_the_same_dataset(serve, run, fiberhil, replay, campaign, tables):
    serve(**tables)
    assert run(campaign, "--dry-run --log log.jsonl").status == 0
    assert run(campaign, "--log log.jsonl").status == 0
    assert run(campaign, "--dry-run --force --log log.jsonl").status == 0
    outcome = replay()
    assert outcome.status == 0, outcome.err
    assert_same_dataset()


def test_a_night_with_noise_an_outage_and_ctrl_c_is_replayed_by_one_command(serve, run, replay, monkeypatch):
    bench = serve(timeout_s=0.1)
    with monkeypatch.context() as patch:
        patch.setattr("fiberhil.instruments.drivers.base._FIRST_PAUSE_S", 0)
        at_point(patch, 1, lambda: bench.inject(link="garbage", after=3))
        at_point(patch, 2, lambda: bench.inject(link="disconnect", role="power_meter", seconds=1.5))
        at_point(patch, 5, lambda: os.kill(os.getpid(), signal.SIGINT))
        assert run(SWEEP, "--log log.jsonl").status == 130
    assert "was stopped at line" in replay().err
    shutil.rmtree("b.h5.partial")
    assert run(SWEEP, "--log log.jsonl").status == 0
    assert "Link lost" in replay().err
    assert_same_dataset()


def test_a_breach_is_reproduced(serve, run, replay, monkeypatch):
    bench = serve()
    with monkeypatch.context() as patch:
        at_point(patch, 2, lambda: bench.inject(temperature_c=60))
        recorded = run(SWEEP, "--log log.jsonl")
    replayed = replay()
    assert replayed.status == 1
    assert replayed.err.splitlines()[-1] == recorded.err.splitlines()[-1]


def test_a_replay_needs_no_password_and_repeats_a_failed_check(mock, run, fiberhil, replay, monkeypatch):
    mock(mocks.Locked)
    assert run(mocks.sweep(mocks.Locked), "--log log.jsonl").status == 0
    monkeypatch.delenv("FIBERHIL_PASSWORD")
    assert replay().status == 0
    assert_same_dataset()
    mock(mocks.Scpi)
    mocks.edit("unit.toml", '"MEAS:INP?", ', '"MEAS:INP?", reply = "IN {value}", ')
    (recorded, _) = fiberhil("bench check bench.toml --json --log log.jsonl").json
    (replayed, _) = replay("bench check replay.toml --json").json
    assert replayed["mismatch"] == recorded["mismatch"]
    assert replayed["error"] == recorded["error"]


def test_a_replay_that_departs_says_where(serve, run, replay):
    serve()
    assert run(SWEEP, "--log log.jsonl").status == 0
    log = Path("log.jsonl").read_text().splitlines()
    line = 1 + next(place for place, text in enumerate(log) if "MODE G 24.00" in text)
    Path("c.toml").write_text(SWEEP.replace("gain_db = 24", "gain_db = 23"))
    departed = replay()
    assert departed.status == 1
    assert f"log.jsonl at line {line}: now the edfa is sent 'MODE G 23.00" in departed.err
    assert "but in the log the edfa is sent 'MODE G 24.00" in departed.err
    assert "PUMPS" not in departed.err

    Path("c.toml").write_text(SWEEP)
    Path("log.jsonl").write_text("\n".join([*log[: line - 1], "noise", *log[line:]]))
    assert f"line {line} of" in replay().err
    Path("log.jsonl").write_text("\n".join([*log[: line - 1], log[line - 1][:30]]))
    assert "the recording ends at line" in replay().err
    Path("log.jsonl").write_text("a,b\n1,2\n")
    assert "holds nothing to replay" in replay().err


def test_a_replay_leaves_the_real_units_record_alone(serve, run, replay, monkeypatch):
    serve()
    assert run(SWEEP, "--log log.jsonl").status == 0
    Path("a.h5").unlink()
    leave_a_fault_written(monkeypatch, run)
    before = {path: path.read_text() for path in records()}
    Path("c.toml").write_text(SWEEP)
    assert replay().status == 0
    assert replay("bench restore replay.toml").status == 2
    assert {path: path.read_text() for path in records()} == before != {}
    assert "is being replayed" in replay(f"{REPLAY} --force --log log.jsonl").err


def test_calls_in_python_are_replayed_in_their_order(serve, fiberhil):
    serve()

    def work(bench_file, **options):
        with library.open_bench(bench_file, roles=["edfa", "attenuator"], **options) as bench:
            return [bench.measure(gain_db=24, input_dbm=-15, polls=2) for _ in range(2)]

    recorded = work("bench.toml", log="log.jsonl")
    write_replay_bench()
    assert work("replay.toml") == recorded
    assert recorded[0] != recorded[1]


def test_monitor_gives_the_same_alarms(serve, fiberhil, replay):
    bench = serve()
    keep_only_the_amplifier()
    bench.inject(temperature_c=80)
    options = "--polls 4 --interval-s 0"
    recorded = fiberhil("monitor bench.toml --log log.jsonl", options).json
    replayed = replay(f"monitor replay.toml {options}").json
    assert [alarm["message"] for alarm in replayed] == [alarm["message"] for alarm in recorded] != []

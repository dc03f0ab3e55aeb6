"""`monitor` on a network file, through the drivers and loopback sockets."""

import json
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import fiberhil as library
from fiberhil.formats.sor import read_sor
from fiberhil.monitoring.network import Network
from fiberhil.monitoring.state import State
from tests.monitoring.helpers import example_network, wait_for

QUICK = "monitor network.toml --interval-s 0 --state state"


@contextmanager
def running_monitor(*options):
    """Run the command in a process of its own, and kill it as `kill -9` does."""
    command = [sys.executable, "-m", "fiberhil", "monitor", "network.toml", "--state", "state", *options]
    with Path("monitor.log").open("a") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


def stored(read):
    if not Path("state/state.sqlite").exists():
        return []
    with State(Path("state")) as state:
        return read(state)


def test_no_alarm_is_lost_or_cleared_wrongly_although_the_monitor_is_killed(fiberhil, served, receiver):
    network = served(example_network())
    options = ("--interval-s", "1000", "--webhook", receiver.url)  # half a second, at this speed

    with running_monitor(*options):
        wait_for(lambda: len(stored(State.sources_with_baselines)) == 8)
        network.inject(role="F1", fault="tap", position_m=5000)
        wait_for(lambda: receiver.posts)
        receiver.status = 503
        network.inject(role="ILA1", fault="span-loss", severity_db=3)
        wait_for(lambda: "ILA1/span-loss" in [body["id"] for _, _, body in receiver.requests])
        refused = receiver.requests[-1][2]
        assert "in use by another monitor" in fiberhil(QUICK, "--polls 1").err

    network.inject(role="F3", fault="cut", position_m=7000)
    network.inject(role="ILA2", fault="pump2", severity_db=2)
    receiver.status = 200

    def raised():
        return {post["event_id"]: post for post in receiver.posts if post["state"] == "raised"}

    with running_monitor(*options):
        wait_for(lambda: len(raised()) >= 4)
        by_source = {post["source"]: post for post in raised().values()}
        assert sorted(by_source) == ["F1", "F3", "ILA1", "ILA2"]
        assert by_source["ILA1"] == refused
        assert not [post for post in receiver.posts if post["state"] == "cleared"]

        network.inject(role="ILA2", fault="normal")
        assert "running monitor" in fiberhil("monitor network.toml --state state --accept ila2").err
        network.inject(role="F3", fault="normal")
        wait_for(lambda: len([post for post in receiver.posts if post["state"] == "cleared"]) >= 2)

    assert len(raised()) == 4
    assert {post["source"] for post in receiver.posts if post["state"] == "cleared"} == {"ILA2", "F3"}
    assert sorted(alarm.source for alarm in stored(State.alarms)) == ["F1", "ILA1"]
    tap, cut, span, pump = (by_source[name] for name in ("F1", "F3", "ILA1", "ILA2"))
    assert "tap" in tap["evidence"]["possible"]
    assert (tap["place"]["position_m"], tap["size_db"]) == pytest.approx((5000, 0.3), rel=0.1)
    assert (cut["kind"], cut["place"]["port"]) == ("cut", 3)
    assert read_sor(Path(cut["evidence"]["trace"])).events[-1].position_m == pytest.approx(7000, abs=30)
    assert (span["place"]["span"], span["size_db"]) == (["booster", "ILA1"], pytest.approx(3, abs=0.1))
    assert ("pump2" in pump["kind"], pump["size_db"]) == (True, pytest.approx(2, abs=0.4))
    assert "Traceback" not in Path("monitor.log").read_text()


def test_an_instrument_that_hangs_delays_no_other(fiberhil, served):
    network = served(example_network(fibers=1, ILA1={"timeout_s": 600}, otdr1={"timeout_s": 600}))
    assert fiberhil(QUICK, "--polls 1").json == []
    released = threading.Event()
    for name in ("ILA1", "otdr1"):
        network.wires[name]._wait_while_held = released.wait  # no reply comes until the test ends
    network.inject(role="ILA2", fault="pump2", severity_db=2)
    try:
        with closing(library.monitor("network.toml", state="state", interval_s=0, progress=False)) as alarms:
            assert next(alarms)["id"] == "ILA2/pump2"
    finally:
        released.set()


def test_instruments_that_are_dead_at_the_start_are_alarms(fiberhil, served, monkeypatch):
    monkeypatch.setattr("fiberhil.instruments.drivers.base._FIRST_PAUSE_S", 0)
    network = served(example_network(fibers=2))
    network.wires["ILA2"].close()
    network.wires["switch1"].close()
    outcome = fiberhil(QUICK, "--polls 2")
    assert outcome.status == 0
    raised = [line["id"] for line in outcome.json if line["state"] == "raised"]
    assert sorted(raised) == ["ILA2/link", "switch1/link"]


def cascade():
    otdr = {"name": "otdr", "driver": "anritsu-mt9083", "address": "virtual"}
    first = {"name": "first", "driver": "dicon-gp600", "address": "virtual", "otdr": "otdr"}
    second = {
        "name": "second",
        "driver": "keysight-816x-switch",
        "address": "virtual",
        "switch": "first",
        "port": 2,
    }
    fibers = [
        {"name": "near", "switch": "first", "port": 1},
        {"name": "far", "switch": "second", "port": 3, "wavelength_nm": 1625, "pulse_width_ns": 500},
    ]
    return Network(otdr=[otdr], switch=[first, second], fiber=fibers)


def test_switches_behind_switches_and_each_fibers_own_settings(fiberhil, served):
    network = served(cascade())
    assert fiberhil(QUICK, "--polls 2").json == []
    assert fiberhil("bench inject network.toml --role far --fault bend --position-m 6000").status == 0
    (raised,) = fiberhil(QUICK, "--polls 2").json
    assert (raised["source"], raised["place"]["switch"], raised["place"]["port"]) == ("far", "second", 3)
    trace = read_sor(Path(raised["trace"]))
    assert (trace.wavelength_nm, trace.pulse_width_ns) == (1625, 500)
    assert network.world.instruments["first"].port in (1, 2)


def test_a_trace_is_not_used_if_the_switch_was_moved(fiberhil, served):
    network = served(example_network(fibers=2, amplifiers=False))
    otdr = network.wires["otdr1"].device.otdr
    start = otdr.start

    def start_on_another_port(identity):
        network.world.instruments["switch1"].port = 2
        start(identity)

    otdr.start = start_on_another_port
    lines = fiberhil(QUICK, "--polls 1").json
    assert (lines[0]["id"], "moved from port 1 to port 2" in lines[0]["message"]) == ("switch1/link", True)
    assert "F1" not in stored(State.sources_with_baselines)


def test_a_measurement_that_was_left_running_is_ended_before_the_switch_moves(fiberhil, served):
    network = served(example_network(fibers=2, amplifiers=False))
    device = network.wires["otdr1"].device
    device.otdr.start(device.identity)
    device.otdr.ends_s = float("inf")
    network.world.instruments["switch1"].port = 2
    switch = network.wires["switch1"].device
    respond = switch.respond
    busy_at_each_move = []

    def watching(message):
        if message.startswith("X1 CH 1 "):
            busy_at_each_move.append(device.otdr.busy)
        return respond(message)

    switch.respond = watching
    assert fiberhil(QUICK, "--polls 1").json == []
    assert busy_at_each_move == [False, False]


def test_a_port_that_the_switch_lacks_concerns_only_its_fiber(fiberhil, served):
    served(example_network(fibers=2, amplifiers=False))
    Path("network.toml").write_text(Path("network.toml").read_text().replace("port = 1\n", "port = 9\n"))
    (raised,) = fiberhil(QUICK, "--polls 2").json
    assert (raised["id"], "port = 9 is out of range" in raised["message"]) == ("F1/check-failed", True)


def test_two_amplifiers_of_one_module_take_turns(fiberhil, serve, monkeypatch):
    monkeypatch.setattr(
        "fiberhil.instruments.rig.Rig.register_map", lambda rig: None
    )  # it is for a single one
    address = serve().addresses["edfa"]
    table = '[[amplifier]]\nname = "{0}"\ndriver = "telecom-edfa"\naddress = "{1}"\nprefix = "{0}"\n'
    Path("network.toml").write_text(table.format("TX", address) + table.format("RX", address))
    assert fiberhil(QUICK, "--polls 2").json == []
    assert sorted(stored(State.sources_with_baselines)) == ["RX", "TX"]


def test_the_example_runs_by_itself_and_leaves_the_working_folder_alone(fiberhil):
    Path("network.toml").write_text(fiberhil("example network").out)
    outcome = fiberhil("monitor network.toml --polls 1")
    assert (outcome.status, outcome.out, "Baselines and alarms are kept in" in outcome.err) == (0, "", True)
    assert [path.name for path in Path().iterdir()] == ["network.toml"]


def test_a_speed_that_is_left_in_the_file_does_not_hurry_the_polls(fiberhil, served):
    served(example_network(fibers=0))
    lines = [line for line in Path("network.toml").read_text().splitlines() if "control_port" not in line]
    Path("network.toml").write_text("\n".join(lines))
    started_s = time.monotonic()
    assert fiberhil("monitor network.toml --polls 2 --interval-s 1.5").status == 0
    assert time.monotonic() - started_s >= 1.5


def test_serve_writes_a_network_file_with_its_addresses(fiberhil):
    from fiberhil.jobs.serve import serve

    Path("network.toml").write_text(fiberhil("example network").out)
    with serve(Path("network.toml"), Path("live.toml"), False, 1000, None, None, False) as instruments:
        assert len(json.dumps(instruments.addresses).split("127.0.0.1")) == 1 + 6
        assert "name the amplifier or fiber" in fiberhil("bench inject live.toml --fault cut").err
        assert fiberhil("bench inject live.toml --role ila1 --fault span-loss --severity 2").status == 0
        inputs_dbm = [world.reading("pd1_dbm") for world in instruments.world.amplifiers.values()]
    assert inputs_dbm == pytest.approx([-10, -12, -12, -12], abs=1)

"""The virtual bench, the monitor, and a controller in the loop."""

import runpy
import shutil
import socket
import threading
from pathlib import Path

import fiberhil
from benchmarks.command_cases.case import Case, Work
from fiberhil.core.examples import example_path

_CAMPAIGN = """
campaign = "sweep"
gain_db = 24
input_dbm = -15
window = {polls}
poll_s = 0
"""
_OTDR_BENCH = """
[otdr]
driver = "viavi-mts4000"
address = "virtual"
[virtual]
speed = 100000
"""
_CHANNEL_DROP = """
[operation]
input_dbm = -8
[transient]
drop = [1, 2, 4, 6, 7, 8]
edge_us = 20
duration_ms = {duration_ms}
[plant]
period_us = 10
"""


def bare_exchanges(count):
    """Send `count` lines over a socket to a thread that echoes them, and wait for each answer."""
    client, server = socket.socketpair()

    def echo():
        for _ in range(count):
            server.send(server.recv(99))

    threading.Thread(target=echo).start()
    with client, server:
        for _ in range(count):
            client.send(b"MODE?\n")
            client.recv(99)


def run_campaign(polls):
    Path("campaign.toml").write_text(_CAMPAIGN.format(polls=polls))
    roles = ["edfa", "attenuator", "power_meter"]

    def run(log=None):
        with fiberhil.open_bench(log=log, roles=roles, progress=False) as bench:
            bench.run("campaign.toml", "data.h5", overwrite=True).dataset.close()

    run(log="log.jsonl")
    exchanges = Path("log.jsonl").read_text().count('"sent"')
    return Case(
        size=f"{exchanges:,} exchanges",
        function=run,
        floor=lambda: bare_exchanges(exchanges),
        command="bench run campaign.toml -o data.h5 --force",
    )


def monitor_fiber(polls):
    Path("bench.toml").write_text(_OTDR_BENCH)
    reference = fiberhil.simulate({"otdr": {}}, seed=0).record
    trace = fiberhil.simulate({"otdr": {}}, seed=1).record

    def diagnose_as_often():
        for _ in range(polls):
            fiberhil.diagnose(trace, reference)

    return Case(
        size=f"{polls} polls",
        function=lambda: list(fiberhil.monitor("bench.toml", polls=polls, interval_s=0, progress=False)),
        floor=diagnose_as_often,
        command=f"monitor bench.toml --polls {polls} --interval-s 0",
    )


def close_loop(duration_ms):
    """The floor has no plant, and runs no second controller to compare with."""
    Path("drop.toml").write_text(_CHANNEL_DROP.format(duration_ms=duration_ms))
    shutil.copy(example_path("pi_controller.py"), "pi_controller.py")
    controller_class = runpy.run_path("pi_controller.py")["PI"]
    periods = len(fiberhil.close_loop(controller_class, "drop.toml").record.to_frame())
    readings = fiberhil.Plant("drop.toml").readings

    def call_the_controller_alone():
        controller = controller_class()
        for _ in range(periods):
            controller(readings)

    return Case(
        size=f"{periods:,} periods",
        function=lambda: fiberhil.close_loop(controller_class, "drop.toml"),
        floor=call_the_controller_alone,
        command="loop drop.toml --controller pi_controller.py:PI",
    )


WORKS = [
    Work(
        "bench run, virtual",
        run_campaign,
        5,
        300,
        floor="as many bare exchanges",
        floor_imports="pyvisa, numba",
    ),
    Work(
        "monitor, virtual",
        monitor_fiber,
        2,
        100,
        floor="diagnosing as many traces",
        floor_imports="pyvisa, numba, torch",
    ),
    Work("loop", close_loop, 3, 1000, floor="the Python controller alone", floor_imports="numba"),
]

"""What a driver adds to a bare pyvisa query of the same command, against a bench in another process."""

import io
import json
import subprocess
import sys

import pyvisa

from benchmarks.measure import best_of, report
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers import connect, driver_class

REPEATS = 200
SETTING_REPEATS = 10
CLOCK_SPEED = 1e9  # so fast that the pauses which a protocol demands take no time
# A typical call of each driver.
CALLS = {
    "viavi-mts4000": lambda driver: driver.stop(),
    "opwill-otc2100": lambda driver: driver.stop(),
    "anritsu-mt9083": lambda driver: driver._verified_file(),
    "telecom-edfa": lambda driver: (driver.read_register(0x100), driver.read(["pd1_dbm"]), driver.alarms()),
    "amonics-aedfa": lambda driver: driver.read(),
    "hp-8156a": lambda driver: driver.attenuation_db(),
    "dicon-gp600": lambda driver: driver.port(),
    "thorlabs-pm100": lambda driver: driver.power_dbm(),
}


def commands_of_call(name, address):
    """Return what one call of a driver sends."""
    log = io.StringIO()
    with connect(name, address, Clock(CLOCK_SPEED), log=log) as driver:
        connected_at = log.tell()
        CALLS[name](driver)
    entries = [json.loads(line) for line in log.getvalue()[connected_at:].splitlines()]
    return [entry["sent"] for entry in entries if "sent" in entry]


def compare_queries(name, driver, bare, commands):
    def with_driver():
        for _ in range(REPEATS):
            CALLS[name](driver)

    def with_bare_pyvisa():
        for command in commands * REPEATS:
            bare.query(command)

    ours_s, bare_s = best_of(15, with_driver, with_bare_pyvisa)
    each_us = 1e6 * bare_s / REPEATS / len(commands)
    report(
        f"{name}: an exchange, times a bare query",
        f"{ours_s / bare_s:.2f}",
        "at most 1.5",
        f"bare: {each_us:.0f} µs",
    )


def compare_settings(attenuator, bare):
    """A write followed by a query stalls for 40 ms, unless Nagle's algorithm is off."""

    def with_driver():
        for _ in range(SETTING_REPEATS):
            attenuator.set_open(True)

    def with_bare_pyvisa():
        for _ in range(SETTING_REPEATS):
            bare.write(":OUTP:STAT 1\n")
            bare.query(":SYST:ERR?\n")
            bare.query(":OUTP:STAT?\n")

    ours_s, bare_s = best_of(3, with_driver, with_bare_pyvisa)
    detail = f"{1e3 * ours_s / SETTING_REPEATS:.2f} ms against {1e3 * bare_s / SETTING_REPEATS:.1f} ms"
    report("a write, then two queries, times bare pyvisa", f"{ours_s / bare_s:.3f}", "no 40 ms stall", detail)


def compare(name, address):
    commands = commands_of_call(name, address)
    manager = pyvisa.ResourceManager("@py")
    with (
        connect(name, address, Clock(CLOCK_SPEED)) as driver,
        manager.open_resource(address, read_termination=driver.reply_end, write_termination="") as bare,
    ):
        compare_queries(name, driver, bare, commands)
        if name == "hp-8156a":
            compare_settings(driver, bare)


def main():
    for name in CALLS:
        role = driver_class(name).role
        choice = [f"--{role.replace('_', '-')}", name]
        command = [sys.executable, "-m", "fiberhil", "bench", "serve", *choice]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                addresses = json.loads(server.stdout.readline())
                compare(name, addresses[role])
            finally:
                server.terminate()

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
# A call of each driver. Waits that a protocol demands are left out, by a clock too fast to notice.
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


def compare(name, address):
    log = io.StringIO()
    with connect(name, address, Clock(1e9), log=log) as driver:
        start = log.tell()
        CALLS[name](driver)
    commands = [
        line["sent"] for line in map(json.loads, log.getvalue()[start:].splitlines()) if "sent" in line
    ]
    with connect(name, address, Clock(1e9)) as driver:
        bare = pyvisa.ResourceManager("@py").open_resource(
            address, read_termination=driver.reply_end, write_termination=""
        )
        ours_s, bare_s = best_of(
            15,
            lambda: [CALLS[name](driver) for _ in range(REPEATS)],
            lambda: [bare.query(command) for _ in range(REPEATS) for command in commands],
        )
        each_us = 1e6 * bare_s / REPEATS / len(commands)
        report(
            f"{name}: an exchange, times a bare query",
            f"{ours_s / bare_s:.2f}",
            "at most 1.5",
            f"bare: {each_us:.0f} µs",
        )
        if name == "hp-8156a":
            ours_s, bare_s = best_of(
                3,
                lambda: [driver.set_open(True) for _ in range(10)],
                lambda: [
                    (bare.write(":OUTP:STAT 1\n"), bare.query(":SYST:ERR?\n"), bare.query(":OUTP:STAT?\n"))
                    for _ in range(10)
                ],
            )
            detail = f"{100 * ours_s:.2f} ms against {100 * bare_s:.1f} ms"
            report(
                "a write, then two queries, times bare pyvisa",
                f"{ours_s / bare_s:.3f}",
                "no 40 ms stall",
                detail,
            )
        bare.close()


def main():
    for name in CALLS:
        role = driver_class(name).role
        choice = [f"--{role.replace('_', '-')}", name]
        command = [sys.executable, "-m", "fiberhil", "bench", "serve", *choice]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                compare(name, json.loads(server.stdout.readline())[role])
            finally:
                server.terminate()

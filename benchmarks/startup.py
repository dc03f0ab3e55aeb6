"""How long a short command takes, against only importing the libraries that it cannot do without. Caches are warm."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import best_of, command, report

FIBERHIL = Path(sys.executable).with_name("fiberhil")


def run(*words):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # a user's Python caches its bytecode
    subprocess.run(words, stdout=subprocess.DEVNULL, env=environment, check=True)


def report_start(name, arguments, libraries, target, rounds):
    ours = functools.partial(run, FIBERHIL, *arguments)
    floor = functools.partial(run, sys.executable, "-c", f"import {libraries}")
    ours_s, floor_s = best_of(rounds, ours, floor)
    times = f"{ours_s * 1e3:.0f} ms against {floor_s * 1e3:.0f} ms"
    report(f"{name} / import {libraries}", f"{ours_s / floor_s:.2f}", target, times)


def main(rounds=10):
    for words, libraries, target in (
        ("--help", "click", "at most 3"),
        ("example link", "click", ""),
        ("list faults", "click, numpy", ""),
        ("simulate --fault pump1", "numba, scipy.optimize", "at most 2"),
        ("bench check", "pyvisa, numba", ""),  # with no bench file, every instrument is virtual
    ):
        report_start(words, words.split(), libraries, target, rounds)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "tap.sor")
        command("simulate", "--fault", "tap", "-o", trace)
        report_start("diagnose of one trace", ["diagnose", trace], "torch", "at most 1.5", rounds)

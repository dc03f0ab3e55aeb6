"""How long a command takes, against only importing what it cannot do without. Caches are warm."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import best_of, command, report

FIBERHIL = Path(sys.executable).with_name("fiberhil")


def running(*words):
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return lambda: subprocess.run(words, stdout=subprocess.DEVNULL, env=settings, check=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        command("simulate", "--fault", "tap", "-o", trace := Path(folder, "tap.sor"))
        for name, words, libraries, target in (
            ("--help", ["--help"], "click", "at most 3"),
            (
                "simulate --fault pump1",
                ["simulate", "--fault", "pump1"],
                "numba, scipy.optimize",
                "at most 2",
            ),
            ("diagnose of one trace", ["diagnose", trace], "torch", "at most 1.5"),
        ):
            ours_s, floor_s = best_of(
                10, running(FIBERHIL, *words), running(sys.executable, "-c", f"import {libraries}")
            )
            times = f"{ours_s * 1e3:.0f} ms against {floor_s * 1e3:.0f} ms"
            report(f"{name} / import {libraries}", f"{ours_s / floor_s:.2f}", target, times)

"""`diagnose` on one table of a whole fleet: its time against reading the table, and how it scales. Needs Linux."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.measure import command, report
from benchmarks.simulated_fleet import simulate_fleet
from fiberhil.diagnosis.amplifiers.checks.population.cache import FOLDER_VARIABLE

UNITS = 10_000  # with two powers each
VARIED_UNITS = 200  # with pump currents, so that the simulated population is needed
SEED = 31
POLLS = 96  # a day, at a quarter of an hour each
_DEAD_EVERY = 100


def write_fleet(path, units, day):
    """Write a day's input and output powers. After the first day, one amplifier in a hundred dies at noon."""
    usual_dbm = np.random.default_rng(0).uniform(-20, -10, units)
    is_doomed = (np.arange(units) % _DEAD_EVERY == 0) & (day > 1)
    rng = np.random.default_rng(day)
    with path.open("w") as file:
        file.write("time,unit,pd1_dbm,pd4_dbm\n")
        for poll in range(POLLS):
            time = f"2026-03-{day:02} {poll // 4:02}:{15 * (poll % 4):02}:00"
            input_dbm = usual_dbm + rng.normal(0, 0.02, units)
            output_dbm = input_dbm + 20 + rng.normal(0, 0.01, units)
            if poll >= POLLS // 2:
                output_dbm[is_doomed] = -60
            for unit in range(units):
                file.write(f"{time},A{unit:04},{input_dbm[unit]:.2f},{output_dbm[unit]:.2f}\n")
    return path


def _children_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def diagnose(*words):
    """Return the command's processor time [s] and its peak memory [MB]."""
    start_s = _children_s()
    _, peak_mb = command("diagnose", "--force", *words)
    return _children_s() - start_s, peak_mb


def read_with_pandas(*tables):
    """Return the processor time [s] of a program that only reads these tables."""
    start_s = _children_s()
    program = "import sys, pandas; [pandas.read_csv(name) for name in sys.argv[1:]]"
    subprocess.run([sys.executable, "-c", program, *tables], check=True)
    return _children_s() - start_s


def varied_fleet(folder):
    """Time a fleet with references: with nothing simulated yet, on the next day, and on that day again."""
    reference = folder / "healthy.csv"
    table = folder / "later.csv"
    with mock.patch.dict(os.environ, {FOLDER_VARIABLE: str(folder)}):
        for what, day in (("the first run", 120), ("the next day", 121), ("that day again", 121)):
            healthy, later, _ = simulate_fleet(VARIED_UNITS, SEED, day)
            healthy.to_csv(reference, index=False)
            later.to_csv(table, index=False)
            seconds, peak_mb = diagnose(table, "--reference", reference)
            ratio = seconds / read_with_pandas(table, reference)
            what = f"{VARIED_UNITS} varied amplifiers, {what}, against pandas"
            report(what, f"{ratio:.1f}", detail=f"{seconds:.1f} s, {peak_mb:.0f} MB")


def large_fleet(folder, has_reference):
    """Measure the memory for very many amplifiers, and their time against that of a tenth of them."""
    seconds = {}
    for units in (UNITS // 10, UNITS):
        table = write_fleet(folder / "today.csv", units, day=2)
        words = [table, "-o", folder / "summary.csv"]
        if has_reference:
            words += ["--reference", write_fleet(folder / "before.csv", units, day=1)]
        seconds[units], peak_mb = diagnose(*words)

    what = f"{UNITS:,} amplifiers"
    if has_reference:
        what += ", with a reference"
    size_mb = table.stat().st_size / 1e6
    report(f"{what}: memory", f"{peak_mb:.0f} MB", "under 500 MB", f"the table has {size_mb:.0f} MB")
    few_s, many_s = seconds.values()
    detail = f"{many_s:.1f} s against {few_s:.1f} s"
    report(f"{what}: time against a tenth", f"{many_s / few_s:.1f}", "at most 12", detail)


def main():
    with tempfile.TemporaryDirectory() as name:
        varied_fleet(Path(name))
        large_fleet(Path(name), has_reference=False)
        large_fleet(Path(name), has_reference=True)

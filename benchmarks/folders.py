"""`diagnose` on folders: memory for ten times the files, and the gain from a second core. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fiberhil
from benchmarks.measure import report

FILES, FAULTS = 3000, ["normal"] * 9 + ["bad-splice"]


def make(folder, count, seed):
    """Fibers of 20 km, in 32,000 points. One in ten has a bad splice, unless they are references."""
    for number in range(count):
        scenario = {"otdr": {"spacing_m": 0.625}, "fiber_seed": number}
        shot = fiberhil.simulate(scenario, fault=FAULTS[number % 10] if seed else (), seed=seed)
        fiberhil.write(shot.record, folder / f"F{number:04}.sor")
    return folder


def memory_mb(pid):
    """Of a process and its workers together, with the pages that they share counted once."""
    try:
        own = next(
            line
            for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            if line.startswith("Pss:")
        )
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, StopIteration):
        return 0.0
    return int(own.split()[1]) / 1e3 + sum(map(memory_mb, children))


def diagnose(*words, cores=None):
    """Return the time [s] and the peak memory [MB]."""
    start_s, peak_mb = time.perf_counter(), 0.0
    process = subprocess.Popen(
        [sys.executable, "-m", "fiberhil", "diagnose", "--force", *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=cores and (lambda: os.sched_setaffinity(0, cores)),
    )
    while process.poll() is None:
        peak_mb = max(peak_mb, memory_mb(process.pid))
        time.sleep(0.2)
    assert process.returncode == 0, words
    return time.perf_counter() - start_s, peak_mb


def main():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        folders = {
            count: [make(root / f"{seed}-{count}", count, seed) for seed in (1, 0)]
            for count in (FILES // 10, FILES)
        }
        for with_references in (False, True):
            for more in ([], ["--report", root / "a.html"]):
                (_, few_mb), (seconds, many_mb) = (
                    diagnose(new, *(["--reference", old] if with_references else []), *more)
                    for new, old in folders.values()
                )
                what = f"ten times the files{', references' * with_references}{', a report' * bool(more)}: memory"
                report(
                    what,
                    f"{many_mb / few_mb:.2f}",
                    "at most 1.3",
                    f"{many_mb:.0f} MB and {seconds:.1f} s for {FILES:,}",
                )
        cores = sorted(os.sched_getaffinity(0))
        one_s, two_s = (diagnose(folders[FILES][0], cores=cores[:count])[0] for count in (1, 2))
        report(
            "two cores against one",
            f"{one_s / two_s:.2f}",
            "at least 1.6",
            f"{one_s:.1f} s against {two_s:.1f} s",
        )

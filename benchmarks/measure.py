"""How the benchmarks measure time and memory, and how they print a result."""

import math
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

_POLL_INTERVAL_S = 0.05


class Cost(NamedTuple):
    wall_s: float
    peak_mb: float


def best_of(rounds, *functions):
    """Return the shortest wall time [s] of each function.

    The functions take turns, so that other work on the machine slows them alike. They run once more than `rounds`
    says, because the first round compiles kernels and fills caches.
    """
    best_s = [math.inf] * len(functions)
    for _ in range(rounds + 1):
        for index, function in enumerate(functions):
            start_s = time.perf_counter()
            function()
            elapsed_s = time.perf_counter() - start_s
            best_s[index] = min(best_s[index], elapsed_s)
    return best_s


def peak_memory_mb(process):
    """Return the most memory [MB] that a running process has held, or 0 if it has just ended. Needs Linux.

    `resource.getrusage` would not do, because its figure for a child starts from the size of the parent.
    """
    for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
        if line.startswith("VmHWM"):
            _, kilobytes, _ = line.split()
            return int(kilobytes) / 1e3
    return 0.0


def command(*arguments):
    """Run fiberhil in a new process, and return its wall time and peak memory."""
    words = [str(argument) for argument in arguments]
    start_s = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "fiberhil", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    peak_mb = 0.0
    while process.poll() is None:
        peak_mb = max(peak_mb, peak_memory_mb(process))
        time.sleep(_POLL_INTERVAL_S)
    if process.returncode:
        raise SystemExit(f"fiberhil {' '.join(words)} ended with status {process.returncode}")
    return Cost(time.perf_counter() - start_s, peak_mb)


def report(what, value, target="", detail=""):
    """Print one result: what was measured, its value, the value that we aim for, and the figures behind it."""
    print(f"  {what:<62} {value:>10}  {target:<16} {detail}".rstrip())

"""Timing and memory helpers."""

import subprocess
import sys
import time
from pathlib import Path


def best_of(rounds, *functions):
    """Return each function's shortest time [s]. They take turns, so a busy spell slows them alike."""
    best = [float("inf")] * len(functions)
    for _ in range(rounds + 1):  # the first round compiles and warms
        for place, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[place] = min(best[place], time.perf_counter() - start)
    return best


def peak_memory_mb(process):
    """The kernel's own figure for a child starts from its parent's size, so this reads the child's status."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return max((int(line.split()[1]) / 1e3 for line in lines if line.startswith("VmHWM")), default=0.0)


def command(*arguments):
    """Run fiberhil in a new process, and return its wall time [s] and peak memory [MB]."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "fiberhil", *map(str, arguments)], **quiet)
    peak_mb = 0.0
    while process.poll() is None:
        peak_mb = max(peak_mb, peak_memory_mb(process))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"fiberhil {arguments} failed")
    return time.perf_counter() - start, peak_mb


def report(what, value, target="", detail=""):
    print(f"  {what:<62} {value:>10}  {target:<16} {detail}".rstrip())

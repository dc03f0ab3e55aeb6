"""Timing and memory helpers."""

import subprocess
import sys
import time


def best_of(rounds, *functions):
    """Return each function's shortest time [s]. They take turns, so a busy spell slows them alike."""
    best = [float("inf")] * len(functions)
    for _ in range(rounds + 1):  # the first round compiles and warms
        for place, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[place] = min(best[place], time.perf_counter() - start)
    return best


def command(*arguments):
    """Run fiberhil in a new process, and return its wall time [s] and peak memory [MB]."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "fiberhil", *map(str, arguments)], **quiet)
    peak_mb = 0.0
    # The kernel's own figure for a child starts from its parent's size, so read the child's status.
    while process.poll() is None:
        with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
            peak_mb = max(
                [peak_mb, *(int(line.split()[1]) / 1e3 for line in status if line.startswith("VmHWM"))]
            )
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"fiberhil {arguments} failed")
    return time.perf_counter() - start, peak_mb


def report(what, value, target="", detail=""):
    print(f"  {what:<62} {value:>10}  {target:<16} {detail}".rstrip())

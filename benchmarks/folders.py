"""`diagnose` on folders: its memory with ten times the files, and its gain from a second core. Needs Linux."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import fiberhil
from benchmarks.measure import Cost, report

FILES = 3000
FAULTS = ["normal"] * 9 + ["bad-splice"]


class Job(NamedTuple):
    traces: Path
    references: Path


def make_job(folder, count):
    """Shoot each fiber twice, in 32,000 points. In the later shots, one fiber in ten has a bad splice."""
    job = Job(folder / "traces", folder / "references")
    for number in range(count):
        scenario = {"otdr": {"spacing_m": 0.625}, "fiber_seed": number}
        name = f"F{number:04}.sor"
        reference = fiberhil.simulate(scenario, fault=(), seed=0)
        fiberhil.write(reference.record, job.references / name)
        later = fiberhil.simulate(scenario, fault=FAULTS[number % len(FAULTS)], seed=1)
        fiberhil.write(later.record, job.traces / name)
    return job


def memory_mb(pid):
    """Return the memory of a process and its workers together. Pages that they share are counted once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        pss_line = next(line for line in lines if line.startswith("Pss:"))
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, StopIteration):  # it has just ended
        return 0.0
    _, kilobytes, _ = pss_line.split()
    return int(kilobytes) / 1e3 + sum(memory_mb(child) for child in children)


def diagnose(*words, cores=None):
    """Run the command on these cores, or on all. Its cost includes the memory of its workers."""
    pin_to_cores = None
    if cores:
        pin_to_cores = functools.partial(os.sched_setaffinity, 0, cores)
    start_s = time.perf_counter()
    peak_mb = 0.0
    process = subprocess.Popen(
        [sys.executable, "-m", "fiberhil", "diagnose", "--force", *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=pin_to_cores,
    )
    while process.poll() is None:
        peak_mb = max(peak_mb, memory_mb(process.pid))
        time.sleep(0.2)
    assert process.returncode == 0, words
    return Cost(time.perf_counter() - start_s, peak_mb)


def report_memory(small_job, large_job, with_references, report_file):
    def run(job):
        words = [job.traces]
        if with_references:
            words += ["--reference", job.references]
        if report_file:
            words += ["--report", report_file]
        return diagnose(*words)

    small = run(small_job)
    large = run(large_job)
    what = "ten times the files"
    if with_references:
        what += ", references"
    if report_file:
        what += ", a report"
    details = f"{large.peak_mb:.0f} MB and {large.wall_s:.1f} s for {FILES:,}"
    report(f"{what}: memory", f"{large.peak_mb / small.peak_mb:.2f}", "at most 1.3", details)


def report_second_core(job):
    cores = sorted(os.sched_getaffinity(0))
    one_core_s = diagnose(job.traces, cores=cores[:1]).wall_s
    two_cores_s = diagnose(job.traces, cores=cores[:2]).wall_s
    times = f"{one_core_s:.1f} s against {two_cores_s:.1f} s"
    report("two cores against one", f"{one_core_s / two_cores_s:.2f}", "at least 1.6", times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        small_job = make_job(Path(folder, "small"), FILES // 10)
        large_job = make_job(Path(folder, "large"), FILES)
        for with_references in (False, True):
            for report_file in (None, Path(folder, "report.html")):
                report_memory(small_job, large_job, with_references, report_file)
        report_second_core(large_job)

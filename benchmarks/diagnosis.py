"""What reading and diagnosing a trace costs, against what pyotdr takes just to read it."""

import logging
import os
import tempfile
from pathlib import Path

from pyotdr.read import sorparse

import fiberhil
from benchmarks.measure import best_of, command, report

POINTS = 16_000


def shoot(folder, points):
    scenario = folder / "link.toml"
    path = folder / f"{points}.sor"
    # The pulse shrinks with the spacing, so that there is ten times as much to resolve.
    scenario.write_text(
        f"[otdr]\nrange_m = 20000\nspacing_m = {20_000 / (points - 1)}\n"
        f"pulse_width_ns = {100 * POINTS / points}\naveraging_s = 600\n"
    )
    command("simulate", scenario, "--fault", "bend", "-o", path)
    return path


def is_read_by_the_peer(path):
    try:
        return sorparse(str(path))[0] == "ok"
    except (Exception, SystemExit):
        return False


def time_simulated_files():
    with tempfile.TemporaryDirectory() as folder:
        short = shoot(Path(folder), POINTS)
        long = shoot(Path(folder), 10 * POINTS)
        peer_s, short_s, long_s = best_of(
            9,
            lambda: sorparse(str(short)),
            lambda: fiberhil.diagnose(short),
            lambda: fiberhil.diagnose(long),
        )
    times = f"{short_s * 1e3:.1f} ms against {peer_s * 1e3:.1f} ms"
    report("read and diagnose 16,000 points / pyotdr's read", f"{short_s / peer_s:.2f}", "at most 1", times)
    report("160,000 points / 16,000 points", f"{long_s / short_s:.2f}", "at most 10")


def time_real_files(folder):
    paths = [path for path in sorted(folder.glob("**/*.sor")) if is_read_by_the_peer(path)]
    peer_s, ours_s = best_of(
        3,
        lambda: [sorparse(str(path)) for path in paths],
        lambda: [fiberhil.diagnose(path) for path in paths],
    )
    times = f"{ours_s / len(paths) * 1e3:.1f} ms against {peer_s / len(paths) * 1e3:.1f} ms a file"
    report(f"the same for {len(paths)} real files", f"{ours_s / peer_s:.2f}", "at most 1", times)


def main():
    logging.disable()
    time_simulated_files()
    reference_folder = os.environ.get("FIBERHIL_REFERENCE")
    if reference_folder:
        time_real_files(Path(reference_folder, "otdr"))

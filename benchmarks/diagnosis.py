"""What diagnosing a trace costs, against what pyotdr takes only to read it."""

import logging
import tempfile
from pathlib import Path

from pyotdr.read import sorparse

from benchmarks.measure import best_of, command, report
from fiberhil.diagnosis.traces.reading import analyze
from fiberhil.diagnosis.traces.verdicts import Limits, judge
from fiberhil.formats.sor import read_sor

POINTS = 16_000


def shoot(folder, points):
    scenario, path = folder / "link.toml", folder / f"{points}.sor"
    # The pulse shrinks with the spacing, so that there is ten times as much to resolve.
    scenario.write_text(
        f"[otdr]\nrange_m = 20000\nspacing_m = {20_000 / (points - 1)}\n"
        f"pulse_width_ns = {100 * POINTS / points}\naveraging_s = 600\n"
    )
    command("simulate", scenario, "--fault", "bend", "-o", path)
    return path


def main():
    logging.disable()
    with tempfile.TemporaryDirectory() as name:
        short, long = (shoot(Path(name), points) for points in (POINTS, 10 * POINTS))

        def diagnose(path):
            return judge(analyze(read_sor(path)), Limits(), None)

        peer_s, short_s, long_s = best_of(
            9, lambda: sorparse(str(short)), lambda: diagnose(short), lambda: diagnose(long)
        )
    times = f"{short_s * 1e3:.1f} ms against {peer_s * 1e3:.1f} ms"
    report("read and diagnose 16,000 points / pyotdr's read", f"{short_s / peer_s:.2f}", "at most 5", times)
    report("160,000 points / 16,000 points", f"{long_s / short_s:.2f}", "at most 10")

"""Trace synthesis against the floor of drawing 16,384 float32 normals and taking their log10."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import best_of, command, report
from fiberhil.simulator.otdr import LinkScenario
from fiberhil.simulator.otdr.synthesis import synthesize

POINTS, REPEATS, TRACES = 16_384, 100, 10_000


def main():
    rng = np.random.default_rng(0)
    otdr = {"range_m": POINTS - 1, "spacing_m": 1}
    drops = {"type": "splitter", "ratio": 128, "drops_m": rng.uniform(100, 5000, 128).tolist()}
    plain = LinkScenario(otdr=otdr, fault=[{"kind": "tap"}])
    pon = LinkScenario(
        otdr=otdr, link=[{"type": "fiber", "length_m": 10_000}, drops], fault=[{"kind": "tap"}]
    )

    def floor():
        # log10 takes a slow path on negative numbers, which would flatter every ratio.
        normals = rng.standard_normal(POINTS, np.float32)
        np.log10(np.abs(normals, out=normals) + np.float32(1e-30))

    def repeated(function):
        return lambda: [function() for _ in range(REPEATS)]

    steps = (
        floor,
        lambda: synthesize(*plain.prepared(), 0, rng),
        lambda: synthesize(*pon.prepared(), 0, rng),
        plain.shoot,
        pon.shoot,
    )
    floor_s, plain_s, pon_s, plain_shot_s, pon_shot_s = np.array(best_of(20, *map(repeated, steps))) / REPEATS
    detail = f"{plain_s * 1e6:.0f} µs against {floor_s * 1e6:.0f} µs"
    report(
        "scenario to levels and label table, times the floor", f"{plain_s / floor_s:.2f}", "at most 6", detail
    )
    report("the same for a 1:128 PON, times the plain link", f"{pon_s / plain_s:.2f}", "at most 2")
    report(
        "shoot(), which also builds the records, times the floor",
        f"{plain_shot_s / floor_s:.2f}",
        "at most 6",
    )
    report("the same for a 1:128 PON, times the plain link", f"{pon_shot_s / plain_shot_s:.2f}", "at most 2")
    with tempfile.TemporaryDirectory() as folder:
        generate = (
            "generate",
            "otdr-traces",
            "--workers",
            1,
            "--force",
            "-o",
            Path(folder, "a.h5"),
            "--count",
        )
        command(*generate, 1)
        (_, small_mb), (seconds, large_mb) = command(*generate, TRACES // 10), command(*generate, TRACES)
    detail = f"{seconds / TRACES * 1e6:.0f} µs a trace, start-up and writing included"
    report("generate otdr-traces, times the floor", f"{seconds / TRACES / floor_s:.1f}", "at most 10", detail)
    report(
        "peak memory of generate: 1,000 and 10,000 traces", f"{small_mb:.0f}, {large_mb:.0f} MB", "under 1000"
    )

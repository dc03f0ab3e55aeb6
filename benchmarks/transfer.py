"""What the simulator is worth on real files: python -m benchmarks.transfer FOLDER...

Trains `trace-net` on more and more simulated traces, and with parts of the physics left out. Each is scored against the
event tables of the folders' .sor files, and on simulated traces that have all of the physics.
"""

import sys
import tempfile

import fiberhil
from benchmarks.shipped_traces import COUNTS, datasets

SHARES, LEFT_OUT_SHARE = (0.005, 0.025, 0.1), 0.1
PLAIN_RECEIVER = {
    "shot_noise": 0, "laser_noise_db": 0, "reflection_drift_db": 0, "pulse_stretch": 1, "sag_share": 0, "creep_share": 0,
    "echo_share": 0, "overshoot_share": 0, "overload_ringing_share": 0, "echo_plateau": False, "rectified": False,
    "white_noise_share": 0, "noise_smoothing_ns": 0, "noise_offset": 0,
}  # fmt: skip
LEFT_OUT = {
    "instruments' effects and field parts": {
        "receiver": PLAIN_RECEIVER,
        "field_parts": False,
        "no_fiber_share": 0,
    },
    "tails": {"receiver": {"tail_db": 100, "creep_share": 0}},
    "ripple": {"receiver": {"ripple_db": 0, "slow_ripple_db": 0}},
}


def trained(share, **changes):
    with tempfile.TemporaryDirectory() as folder:
        return fiberhil.train(
            "trace-net", datasets(folder, share, progress=False, **changes), epochs=1, progress=False
        )


def models():
    for share in SHARES:
        yield f"{share * sum(COUNTS.values()):,.0f} traces", trained(share)
    for name, changes in LEFT_OUT.items():
        yield f"without {name}", trained(LEFT_OUT_SHARE, **changes)
    yield "shipped", "trace-net"


def main(*folders):
    with tempfile.TemporaryDirectory() as folder:
        simulated = fiberhil.generate(
            "otdr-traces", f"{folder}/test.h5", count=1000, seed=7, points=4096, progress=False
        )
        for name, model in models():
            scores = (
                fiberhil.evaluate(model, folders, progress=False),
                fiberhil.evaluate(model, simulated, split="all"),
            )
            cells = (
                f"{value:.3f}" for one in scores for value in (one.recall, one.precision, one.fiber_ends)
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

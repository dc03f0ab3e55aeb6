"""How well a network that was trained on simulated traces reads real ones.

    python -m benchmarks.transfer FOLDER... [--ablate]

This scores the shipped `trace-net` against the event tables of the folders' .sor files, and on simulated traces that
have all of the physics. With --ablate, it also trains and scores networks on fewer traces, and on traces with parts of
the physics left out. That takes about half an hour.
"""

import argparse
import tempfile

import fiberhil
from benchmarks.shipped_traces import FIRST_STAGE, recipes

TRACE_COUNTS = (2_000, 10_000, 40_000)
TRACES_WITH_PARTS_LEFT_OUT = 40_000
# These keys of `[receiver]` switch off what sets a real receiver apart from an ideal one.
PLAIN_RECEIVER = {
    "shot_noise": 0,
    "laser_noise_db": 0,
    "reflection_drift_db": 0,
    "pulse_stretch": 1,
    "sag_share": 0,
    "creep_share": 0,
    "echo_share": 0,
    "overshoot_share": 0,
    "overload_ringing_share": 0,
    "echo_plateau": False,
    "rectified": False,
    "white_noise_share": 0,
    "noise_smoothing_ns": 0,
    "noise_offset": 0,
}
# These switch off the artifacts that only some instruments have.
NO_ARTIFACTS = {
    "padding_ns": 0,
    "soft_floor_db": 0,
    "late_echo_share": 0,
    "last_sample_db": 0,
    "long_tail_share": 0,
    "gain_seams_db": (),
    "smoothing_ns": 0,
    "step_smoothing_ns": 0,
}
# What is left out, and the keys of the recipe that do so.
LEFT_OUT = {
    "instruments' effects and field parts": {
        "receiver": PLAIN_RECEIVER | NO_ARTIFACTS,
        "field_parts": False,
        "no_fiber_share": 0,
    },
    "the habits of some instruments": {"receiver": NO_ARTIFACTS},
    "tails": {"receiver": {"tail_db": 100, "creep_share": 0, "long_tail_share": 0}},
    "ripple": {"receiver": {"ripple_db": 0, "slow_ripple_db": 0}},
}


def trained(traces, **changes):
    return fiberhil.train("trace-net", recipes(traces, **changes), epochs=1, progress=False)


def models(ablate):
    """Yield the name of each row of the table, and its model."""
    if ablate:
        for traces in TRACE_COUNTS:
            yield f"{traces:,} traces", trained(traces)
        for name, changes in LEFT_OUT.items():
            yield f"without {name}", trained(TRACES_WITH_PARTS_LEFT_OUT, **changes)
    yield "first stage", FIRST_STAGE
    yield "shipped", "trace-net"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", help="folders of .sor files that have event tables")
    parser.add_argument(
        "--ablate", action="store_true", help="also train and score networks on less data and less physics"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        simulated = fiberhil.generate(
            "otdr-traces", f"{folder}/test.h5", count=1000, seed=7, points=4096, progress=False
        )
        for name, model in models(arguments.ablate):
            on_real = fiberhil.evaluate(model, arguments.folders, progress=False)
            on_simulated = fiberhil.evaluate(model, simulated, split="all", progress=False)
            cells = [name]
            for score in (on_real, on_simulated):
                cells += [f"{score.recall:.3f}", f"{score.precision:.3f}", f"{score.fiber_ends:.3f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

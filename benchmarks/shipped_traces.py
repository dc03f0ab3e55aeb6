"""Rebuild the shipped `trace-net` from simulated traces alone: python -m benchmarks.shipped_traces [FOLDER]

The traces are simulated as they are needed, and none is written to disk. In a FOLDER of your own, a stopped run resumes.

Training has two stages. The result of the first is the network of the first release, which is kept in the repository.
By default only the second stage is run. With --from-nothing, the first is trained again too, on the current recipe.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import fiberhil
from fiberhil.diagnosis.learning.storage import SHIPPED

FIRST_STAGE = Path(__file__).parents[1] / "tests/stored/1/detector"
FIRST_STAGE_TRACES = 410_000
SECOND_STAGE_TRACES = 270_000
# Fine-tuning uses a fifth of the stated rate. That makes 0.003, which is half the rate of the first stage.
SECOND_STAGE_LEARNING_RATE = 0.015

# The weight of each length of trace, in points. Short traces teach most for their cost. The long ones teach the
# network that a fiber can go on for many cells.
LENGTH_WEIGHTS = {1024: 4, 4096: 30, 16_384: 7}
# The weight of each fault. As in the field, most faults are small, and a mirror in the line is rare.
FAULT_WEIGHTS = {
    "tap": 4,
    "bad-splice": 6,
    "bend": 6,
    "dirty-connector": 5,
    "pc-connector": 10,
    "cut": 2,
    "reflector": 1,
}
RECIPE = {
    "recipe": "otdr-traces",
    "fault_count": (0, 4),
    "fault_kinds": list(Counter(FAULT_WEIGHTS).elements()),  # each kind is listed as often as its weight says
    "faults": {"bend": {"loss_db": (0.1, 9.0)}},
}


def recipes(traces, seed=0, **changes):
    """Return a recipe for each length, with about `traces` traces in all. Keywords change keys of the recipes."""
    mixed = []
    for points, weight in LENGTH_WEIGHTS.items():
        count = round(traces * weight / sum(LENGTH_WEIGHTS.values()))
        mixed.append(RECIPE | changes | {"points": points, "count": count, "seed": points + seed})
    return mixed


def rebuild(folder, from_nothing):
    start = FIRST_STAGE
    if from_nothing:
        start = Path(folder, "first-stage")
        if not start.exists():
            fiberhil.train("trace-net", recipes(FIRST_STAGE_TRACES), start, workers=1)
    model = fiberhil.train(
        "trace-net",
        recipes(SECOND_STAGE_TRACES, seed=1),
        Path(folder, "second-stage"),
        start=start,
        learning_rate=SECOND_STAGE_LEARNING_RATE,
        workers=1,
        overwrite=True,
    )
    fiberhil.write(model, SHIPPED / "traces", overwrite=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="for the checkpoints; by default a temporary one")
    parser.add_argument("--from-nothing", action="store_true", help="train the first stage too")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rebuild(arguments.folder or scratch, arguments.from_nothing)


if __name__ == "__main__":
    main()

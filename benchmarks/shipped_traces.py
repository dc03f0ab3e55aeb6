"""Rebuild the shipped `trace-net` from simulated traces alone: python -m benchmarks.shipped_traces [FOLDER]

The datasets take 12 GB in FOLDER, by default a temporary one. In a folder of your own, a stopped run resumes.
"""

import sys
import tempfile
from pathlib import Path

import fiberhil
from fiberhil.diagnosis.learning.storage import SHIPPED

# Traces by their points. Short ones teach most for their cost, and long ones that a trace can run on for long.
COUNTS = {1024: 40_000, 4096: 300_000, 16_384: 70_000}
# As in the field, most faults are small, and a mirror in the line is rare.
FAULTS = {
    "tap": 4,
    "bad-splice": 6,
    "bend": 6,
    "dirty-connector": 5,
    "pc-connector": 10,
    "cut": 2,
    "reflector": 1,
}
RECIPE = {
    "fault_count": (0, 4),
    "fault_kinds": [kind for kind, weight in FAULTS.items() for _ in range(weight)],
    "faults": {"bend": {"loss_db": (0.1, 9.0)}},
    "splits": {"train": 98, "validation": 1, "test": 1},
}


def datasets(folder, share=1.0, **changes):
    """Return this share of the training traces. Keywords change keys of the recipe."""
    paths = {points: Path(folder, f"traces-{points}.h5") for points in COUNTS}
    for points, path in paths.items():
        if not path.exists():
            count = round(share * COUNTS[points])
            fiberhil.generate(
                "otdr-traces", path, count=count, seed=points, points=points, **RECIPE | changes
            )
    return list(paths.values())


def main(folder):
    data = datasets(folder)
    model = fiberhil.train("trace-net", data, Path(folder, "model"), epochs=1, overwrite=True)
    fiberhil.write(model, SHIPPED / "traces", overwrite=True)
    print(fiberhil.evaluate(model, data))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:] or [scratch])

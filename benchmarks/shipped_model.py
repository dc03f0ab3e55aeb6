"""Rebuild the model that `diagnose` uses on telemetry, and score it: python -m benchmarks.shipped_model"""

import tempfile
from pathlib import Path

import numpy as np

import fiberhil
from fiberhil.core.faults import COURSES
from fiberhil.diagnosis.amplifiers.checks.model import name_fault, with_prior
from fiberhil.diagnosis.learning.storage import SHIPPED
from fiberhil.diagnosis.models.samples import Samples

WINDOWS = 36_000
ROUNDS = 150
SEED = 101  # no example uses this seed, so no example's data is among the training data
HEALTHY_LABEL = 0


def is_named_rightly(model, samples):
    """Return, for each window, whether `diagnose` names its class, or a group of like faults that holds it."""
    classes = model.signature.classes
    probabilities = with_prior(model, model.score(samples))
    is_right = []
    for label, row in zip(samples.y, probabilities, strict=True):
        named, _ = name_fault(classes, row)
        is_right.append(classes[label] in named.split("/"))
    return np.array(is_right)


def accuracy_by_course(model, data):
    """Return a line of text with the accuracy on the test split: for each course of a fault, and when healthy."""
    test = Samples([data], model.signature, "test")
    is_right = is_named_rightly(model, test)
    is_healthy = test.y == HEALTHY_LABEL
    courses = test.texts("course")
    parts = []
    for course in COURSES:
        accuracy = is_right[~is_healthy & (courses == course)].mean()
        parts.append(f"{course} {accuracy:.1%}")
    parts.append(f"healthy {is_right[is_healthy].mean():.1%}")
    return f"{', '.join(parts)}; {len(test):,} windows"


def main():
    with tempfile.TemporaryDirectory() as folder:
        # `diagnose` uses this model only where it has no reference, so it is trained with none.
        data = fiberhil.generate(
            "edfa-itst", Path(folder, "edfa.h5"), count=WINDOWS, seed=SEED, reference_polls=0
        )
        model = fiberhil.train("boosting", data, rounds=ROUNDS)
        fiberhil.write(model, SHIPPED / "edfa", overwrite=True)
        print(accuracy_by_course(model, data))


if __name__ == "__main__":
    main()

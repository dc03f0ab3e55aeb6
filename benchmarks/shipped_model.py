"""Rebuild the model that `diagnose` uses on telemetry, and score it: python -m benchmarks.shipped_model"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from fiberhil.core.cores import usable_cores
from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import EdfaItst
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.windows import UNCERTAIN, name_fault, with_prior
from fiberhil.diagnosis.learning import storage, training
from fiberhil.diagnosis.models.samples import Samples

# Users poll lines that wander and benches that do not, and faults that grow quickly, slowly or not at all.
# Their seeds differ from every example's, and each unit is met only once.
MANY_UNITS = {"count": 12_000, "rounds_per_unit": 1}
STILL = {"input_drift_db": 0, "daily_swing_c": 0}
RECIPES = {
    "a wandering line": EdfaItst(seed=101, **MANY_UNITS),
    "a still line": EdfaItst(seed=102, fault_age_h=(280, 5000), **STILL, **MANY_UNITS),
    "a fault that no longer grows": EdfaItst(seed=103, fault_age_h=(1e6, 1e6), **STILL, **MANY_UNITS),
}


def main():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        datasets = []
        for number, recipe in enumerate(RECIPES.values()):
            generate(recipe, path := Path(folder, f"recipe-{number}.h5"), workers=usable_cores())
            datasets.append(stack.enter_context(Dataset(path)))
        model = training.train("boosting", training.TrainingData.of(datasets), rounds=150)
        storage.save_model(model, storage.SHIPPED / "edfa", force=True)
        classes = model.signature.classes
        for name, dataset in zip(RECIPES, datasets, strict=True):
            test = Samples([dataset], model.signature, "test")
            named = [name_fault(classes, row)[0] for row in with_prior(model, model.score(test))]
            right = np.array(
                [classes[label] in fault.split("/") for label, fault in zip(test.y, named, strict=True)]
            )
            unsure, healthy = np.array(named) == UNCERTAIN, test.y == 0
            print(
                f"{name}: faults {right[~healthy].mean():.1%} right, {unsure[~healthy].mean():.1%} uncertain; "
                f"healthy {right[healthy].mean():.1%} right, {unsure[healthy].mean():.1%} uncertain; {len(test)} windows"
            )


if __name__ == "__main__":
    main()

"""Rebuild the model that names a trace's events, from simulated traces alone: python -m benchmarks.shipped_events"""

import tempfile
from pathlib import Path

import numpy as np

from fiberhil.core.faults import EVENT_KINDS
from fiberhil.core.trace import Trace
from fiberhil.datasets.recipes import OtdrTraces
from fiberhil.datasets.store import Dataset, Description, joined, labels, write_dataset
from fiberhil.diagnosis.learning import storage, training
from fiberhil.diagnosis.learning.evaluation import evaluate
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import EVENTS
from fiberhil.diagnosis.traces import kinds
from fiberhil.diagnosis.traces.analysis import analyze

RECIPE = OtdrTraces(seed=201, count=3500, points=8192)
CLASSES = tuple(kind for kind in EVENT_KINDS if kind not in ("normal", "attenuator"))


def traces(recipe):
    """Yield each trace of a recipe, with its split and its true events."""
    for index in range(recipe.total):
        batch = recipe.make(index, index + 1)
        settings = {
            name: float(batch[f"meta/{name}"][0])
            for name in ("spacing_m", "wavelength_nm", "pulse_width_ns", "group_index")
        }
        truth = {
            name.removeprefix("events/"): values
            for name, values in batch.items()
            if name.startswith("events/")
        }
        yield Trace(batch["x"][0], **settings), batch["split"][0], truth


def examples():
    """Yield what the detector measured of each event, labelled with the largest true event at its place."""
    for link, (trace, split, truth) in enumerate(traces(RECIPE)):
        if (analysis := analyze(trace, classify=False)).unfit:
            continue
        rows = kinds.measures(analysis.events, trace, analysis.layout.cells.noise_db)
        for event, row in zip(analysis.events[1:], rows, strict=True):
            close = np.flatnonzero(
                np.abs(truth["position_m"] - event.position_m) < analysis.tolerance_m(event.position_m)
            )
            if len(close):
                true = close[np.nan_to_num(np.abs(truth["apparent_loss_db"][close]), nan=99).argmax()]
                yield {"x": row[None, None]} | labels(
                    [CLASSES.index(EVENT_KINDS[truth["kind"][true]])], link, split
                )


def main():
    with tempfile.TemporaryDirectory() as folder:
        description = Description(
            EVENTS, CLASSES, kinds.FEATURES, "simulated", RECIPE.resolved(), RECIPE.seed
        )
        write_dataset(path := Path(folder, "events.h5"), description, [joined(list(examples()))])
        with Dataset(path) as dataset:
            model = training.train("boosting", training.TrainingData.of([dataset]), rounds=80, leaves=12)
            storage.save_model(model, storage.SHIPPED / "events", force=True)
            figures = evaluate(model, Samples([dataset], model.signature, "test")).figures
    print(f"{figures['samples']} events of unseen links: {figures['accuracy']:.1%} right")
    print(", ".join(f"{name} {row['recall']:.0%}" for name, row in figures["per_class"].items()))


if __name__ == "__main__":
    main()

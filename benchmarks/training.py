"""Training fed from an HDF5 file, streamed as if it did not fit in memory, against tensors in memory."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import best_of, report
from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import EdfaItst, OtdrWindows
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning import training
from fiberhil.diagnosis.models import samples
from fiberhil.diagnosis.models.optimizing import batches, train_epoch

# The small CNN is the hardest case, since it leaves the least time for reading.
CASES = (
    ("cmc-bilstm", OtdrWindows(count=2400)),
    ("cnn", EdfaItst(count=3600)),
    ("itst", EdfaItst(count=600)),
)


def ratio(name, dataset):
    data = training.TrainingData.of([dataset])
    model = training.train(name, data, epochs=1)
    x, y, _ = (torch.from_numpy(array) for array in next(data.train.blocks()))
    optimizer, size, rng = (
        torch.optim.Adam(model.net.parameters()),
        model.settings.batch_size,
        np.random.default_rng(0),
    )
    whole, samples.BUFFER_BYTES = samples.BUFFER_BYTES, x.nbytes - 1
    streamed = training.TrainingData.of([dataset]).train
    memory_s, file_s = best_of(
        4,
        lambda: train_epoch(
            model.net, optimizer, ((x[rows], y[rows]) for rows in torch.randperm(len(y)).split(size))
        ),
        lambda: train_epoch(model.net, optimizer, batches(streamed.blocks(rng), size)),
    )
    samples.BUFFER_BYTES = whole
    report(
        f"{name}: speed from HDF5 over speed from memory",
        f"{memory_s / file_s:.0%}",
        "at least 90%",
        f"{len(y) / file_s:.0f} samples/s",
    )


def main():
    torch.set_num_threads(1)
    for name, recipe in CASES:
        with tempfile.TemporaryDirectory() as folder:
            generate(recipe, path := Path(folder, "a.h5"))
            with Dataset(path) as dataset:
                ratio(name, dataset)

"""Tasks that physics makes impossible, on which a model must score at chance: python -m benchmarks.leaks"""

import shutil
import tempfile
from pathlib import Path

import h5py
import numpy as np

from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import EdfaItst, OtdrWindows, PonAttacks
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning import training
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature

EQUAL_LOSS = {"tap": {"loss_db": [0.3, 3]}, "bend": {"loss_db": [0.3, 3]}}


def score(path, classes=()):
    """Return boosting's test accuracy, chance, and the standard error of a score at chance."""
    with Dataset(path) as dataset:
        signature = Signature.of([dataset], classes=classes)
        model = training.train("boosting", training.TrainingData.of([dataset], signature))
        test, chance = Samples([dataset], signature, "test"), 1 / len(signature.classes)
        return (
            np.mean(model.score(test).argmax(axis=1) == test.y),
            chance,
            np.sqrt(chance * (1 - chance) / len(test)),
        )


def shuffled(path):
    with h5py.File(path, "r+") as file:
        file["y"][:] = np.random.default_rng(0).permutation(file["y"][:])
    return path


def references_alone(path):
    """Return a copy in which each window is its own reference, repeated."""
    shutil.copy(path, copy := path.with_name("references.h5"))
    with h5py.File(copy, "r+") as file:
        polls = file["reference"][:]
        file["x"][:] = polls[:, np.arange(file["x"].shape[1]) % polls.shape[1]]
    return copy


def checks(folder, count):
    """Yield each task's name and score. A control, which must be learnt, comes with each impossible pair."""
    edfa, attacks, windows = (Path(folder, f"{name}.h5") for name in "eaw")
    generate(EdfaItst(count=count), edfa)
    generate(PonAttacks(count=count // 2, imbalance=1, faults=EQUAL_LOSS, split_ratio=1), attacks)
    generate(OtdrWindows(count=count // 4), windows)
    yield "control: pump2 against passive4", score(edfa, ["pump2", "passive4"])
    yield "pd4 against passive4", score(edfa, ["pd4", "passive4"])
    yield "voa against passive3", score(edfa, ["voa", "passive3"])
    yield "the reference alone", score(references_alone(edfa))
    yield "control: tap against cut", score(attacks, ["tap", "cut"])
    yield "tap against bend, equal loss, one wavelength", score(attacks, ["tap", "bend"])
    yield "shuffled labels, amplifier", score(shuffled(edfa))
    yield "shuffled labels, OTDR windows", score(shuffled(windows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, (accuracy, chance, error) in checks(folder, 18_000):
            print(f"{name}: {accuracy:.1%}; chance is {chance:.1%} ± {error:.1%}")

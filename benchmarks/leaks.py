"""Tasks that physics makes impossible, on which a model must score at chance: python -m benchmarks.leaks

A score above chance would mean that the data gives its labels away. Controls, which must be learnt, show that the
model could have found that.
"""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import EdfaItst, OtdrWindows, PonAttacks
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.suites.catalog import SUITES
from fiberhil.datasets.suites.definition import TRAIN, UNKNOWN
from fiberhil.diagnosis.learning import training
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature

EQUAL_LOSS = {"tap": {"loss_db": [0.3, 3]}, "bend": {"loss_db": [0.3, 3]}}
# The facts that are drawn without regard to the fault. A suite has some of them.
CONDITIONS = (
    "snr_db", "edge_sample", "position_m", "split_ratio", "profile",
    "wavelength_nm", "pulse_width_ns", "spacing_m", "start_m", "averaging_s", "noise_db", "length_m",
    "design", "gain_db", "input_dbm", "temperature_c", "course", "load_changed",
)  # fmt: skip
NEIGHBORS = 11  # the rows before each one, which would be the rest of its round if rounds stayed together
SAMPLES_BEFORE_ANY_EDGE = 2


class Score(NamedTuple):
    accuracy: float
    chance: float
    standard_error: float  # of a score at chance


def score(path, classes=()):
    """Return boosting's accuracy on a dataset's test split."""
    with Dataset(path) as dataset:
        signature = Signature.of([dataset], classes=classes)
        model = training.train("boosting", training.TrainingData.of([dataset], signature))
        test = Samples([dataset], signature, "test")
        accuracy = np.mean(model.score(test).argmax(axis=1) == test.y)
    chance = 1 / len(signature.classes)
    return Score(accuracy, chance, np.sqrt(chance * (1 - chance) / len(test)))


def shuffled(path):
    with h5py.File(path, "r+") as file:
        file["y"][:] = np.random.default_rng(0).permutation(file["y"][:])
    return path


def references_alone(path):
    """Return a copy in which each window is its own reference, repeated."""
    copy = shutil.copy(path, path.with_name("references.h5"))
    with h5py.File(copy, "r+") as file:
        polls = file["reference"][:]
        file["x"][:] = polls[:, np.arange(file["x"].shape[1]) % polls.shape[1]]
    return copy


def checks(folder, count):
    """Yield the name and the score of each task on the recipes."""
    edfa = Path(folder, "edfa.h5")
    attacks = Path(folder, "attacks.h5")
    windows = Path(folder, "windows.h5")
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


def cross_validated(features, y, group):
    """Return a forest's mean recall over the classes, on links or units that it was not fitted to."""
    forest = ExtraTreesClassifier(30, min_samples_leaf=2, class_weight="balanced", random_state=0)
    predicted = cross_val_predict(forest, features.reshape(len(y), -1), y, groups=group, cv=GroupKFold(3))
    class_sizes = np.unique(y, return_counts=True)[1]
    chance = 1 / len(class_sizes)
    error = np.sqrt(np.sum(chance * (1 - chance) / class_sizes)) / len(class_sizes)
    return Score(balanced_accuracy_score(y, predicted), chance, error)


def conditions(rows):
    """Return the conditions of each row, with each value as its rank so that names become numbers too."""
    columns = []
    for name in CONDITIONS:
        if f"meta/{name}" in rows:
            columns.append(np.unique(rows[f"meta/{name}"], return_inverse=True)[1])
    return np.column_stack(columns)


def order(rows):
    """Return each row's number, its remainders, and how often each class occurs just before it."""
    y = rows["y"]
    numbers = np.arange(len(y))
    is_class = np.eye(y.max() + 1)[y]
    earlier_counts = sum(np.roll(is_class, back, axis=0) for back in range(1, NEIGHBORS + 1))
    return np.column_stack([numbers, numbers % 5, numbers % 8, numbers % 12, np.roll(y, 1), earlier_counts])


def readings(rows):
    """Return what changed: a window's levels from its first, or telemetry's last poll from its reference."""
    if "reference" in rows:
        healthy = rows["reference"].mean(axis=1)
        return (rows["x"][:, -1] - healthy) / (np.abs(healthy) + 1)
    return rows["x_db"] - rows["x_db"][:, :1]


def pair_scores(rows, classes):
    """Yield the scores of the unknown kinds against the known faults that the look-alike among them resembles."""
    kinds = rows["meta/unknown_kind"].astype(str)
    names = np.array(classes)[rows["y"]]
    if "reference" in rows:
        is_known = np.isin(names, ["pd4", "passive4"])
    else:
        is_known = (names == "bend") & (rows["meta/true_loss_db"] >= 1)  # a crush loses at least that
    for kind in sorted(set(kinds) - {""}):
        is_kind = kinds == kind
        chosen = is_kind | is_known
        found = cross_validated(readings(rows)[chosen], is_kind[chosen], rows["group"][chosen])
        prefix = "control: " if rows["meta/distinguishable"][is_kind][0] else ""
        yield f"{prefix}{kind} against {' and '.join(sorted(set(names[is_known])))}", found


def suite_checks(name, training_share=1.0, test_share=1.0):
    """Yield the name and the score of each task on a suite, or on the first share of its sets."""
    suite = SUITES[name]
    rows = suite.make(TRAIN, training_share)
    yield "the class from the conditions", cross_validated(conditions(rows), rows["y"], rows["group"])
    yield "the class from the order of the rows", cross_validated(order(rows), rows["y"], rows["group"])
    if "reference" in rows:
        healthy = rows["reference"].mean(axis=1)
        yield "the class from the reference", cross_validated(healthy, rows["y"], rows["group"])
    if "x_db" in rows:
        before = rows["x_db"][:, :SAMPLES_BEFORE_ANY_EDGE]
        yield "the class from the samples before the fault", cross_validated(before, rows["y"], rows["group"])

    rows = suite.make("unknown-fault", test_share)
    classes = suite.class_names("unknown-fault")
    is_unknown = rows["y"] == classes.index(UNKNOWN)
    yield "known or unknown from the conditions", cross_validated(conditions(rows), is_unknown, rows["group"])
    if (
        "events/kind" not in rows
    ):  # a forest cannot find a fault in a whole trace, so it would prove nothing there
        yield from pair_scores(rows, classes)


def show(task, found):
    print(f"{task}: {found.accuracy:.1%}; chance is {found.chance:.1%} ± {found.standard_error:.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for task, found in checks(folder, 18_000):
            show(task, found)
    for name in SUITES:
        for task, found in suite_checks(name):
            show(f"{name}, {task}", found)

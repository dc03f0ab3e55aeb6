"""How soon each kind of network reaches boosting's accuracy, and what scoring costs beside scikit-learn's metrics."""

import math
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn import metrics

import fiberhil
from benchmarks.measure import report

# The samples and the networks for each recipe.
RACES = {"otdr-windows": (8000, ["cnn", "cmc-bilstm"]), "edfa-paper": (3600, ["cnn", "cblstm", "itst"])}
EPOCHS = (1, 2, 4, 8, 16)
SCORED_COUNTS = (1000, 50_000)


class Training(NamedTuple):
    accuracy: float  # on the validation split
    seconds: float  # of the processor


def trained(name, data, **settings):
    started_s = time.process_time()
    model = fiberhil.train(name, data, progress=False, **settings)
    seconds = time.process_time() - started_s
    return Training(fiberhil.evaluate(model, data, split="validation").accuracy, seconds)


def time_to_reach_boosting(folder):
    """A network has reached boosting when it is within one standard error of its accuracy."""
    for recipe, (count, names) in RACES.items():
        data = fiberhil.generate(recipe, folder / f"{recipe}.h5", count=count, progress=False)
        boosting = trained("boosting", data)
        variance = boosting.accuracy * (1 - boosting.accuracy) / len(data.indices("validation"))
        goal = boosting.accuracy - math.sqrt(variance)
        for name in names:
            ratio = "not reached"
            for epochs in EPOCHS:
                network = trained(name, data, epochs=epochs)
                if network.accuracy >= goal:
                    ratio = f"{network.seconds / boosting.seconds:.1f}"
                    break
            detail = (
                f"{network.accuracy:.1%} after {epochs} epochs and {network.seconds:.1f} s, "
                f"against {boosting.accuracy:.1%} in {boosting.seconds:.1f} s"
            )
            report(f"{name} on {recipe}: time to boosting's accuracy, over boosting's", ratio, "none", detail)


def least_processor_s(work):
    times_s = []
    for _ in range(3):
        started_s = time.process_time()
        work()
        times_s.append(time.process_time() - started_s)
    return min(times_s)


def cost_of_scoring(folder, count):
    """The peer gives no interval and no trivial guess, and reads no file."""
    data = fiberhil.generate("otdr-windows", folder / f"scored-{count}.h5", count=count, progress=False)
    y = data.read("y")
    probabilities = np.random.default_rng(0).dirichlet(np.ones(len(data.description.class_names)), count)

    def with_scikit_learn():
        metrics.classification_report(y, probabilities.argmax(axis=1))
        metrics.confusion_matrix(y, probabilities.argmax(axis=1))
        metrics.log_loss(y, probabilities)
        metrics.roc_auc_score(y, probabilities, multi_class="ovr")
        metrics.roc_auc_score(y, probabilities, multi_class="ovr", average="micro")

    ours_s = least_processor_s(lambda: fiberhil.evaluate(probabilities, data, split="all"))
    peer_s = least_processor_s(with_scikit_learn)
    detail = f"{ours_s:.2f} s against {peer_s:.2f} s"
    report(
        f"evaluate on {count:,} windows, over scikit-learn's metrics",
        f"{ours_s / peer_s:.1f}",
        "none",
        detail,
    )


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for count in SCORED_COUNTS:
            cost_of_scoring(Path(folder), count)
        time_to_reach_boosting(Path(folder))

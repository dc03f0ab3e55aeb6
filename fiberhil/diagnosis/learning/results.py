"""What a comparison keeps of each score: a flat row for its table, and what its other tables and its plot need."""

import math
from typing import Any, NamedTuple

import numpy as np

from fiberhil.diagnosis.learning import metrics
from fiberhil.diagnosis.learning.evaluation import Evaluation

# The `training` of a model that came trained, and was only scored.
PRETRAINED = "pretrained"
# A row has the F1 of each class under this prefix and the class's name.
CLASS_F1 = "f1_"
# Every ROC curve is kept at these false positive rates, so that the curves of several seeds can be averaged.
ROC_RATES = np.linspace(0, 1, 201)
_FIGURES = (
    "accuracy", "macro_f1", "cross_entropy", "micro_auc", "group_accuracy", "false_alarm_rate", "detection_f1",
    "calibration_error", "parameters", "training_s", "latency_ms", "unknown_auroc", "samples",
)  # fmt: skip


class Result(NamedTuple):
    """One model with one seed. JSON can hold it, as a list.

    Attributes
    ----------
    row : its `model` label, its `training` regime, its `seed`, and its figures.
    trivial : the trivial guess's figures on the same samples.
    roc : the true positive rate at each of `ROC_RATES`, over all classes together. A finder of events has none.
    """

    row: dict[str, Any]
    trivial: dict[str, float]
    roc: list[float]


def result_of(evaluation: Evaluation, label: str, training: str, seed: int) -> Result:
    """Return what a comparison keeps of a classifier's evaluation."""
    figures = evaluation.figures
    row = {"model": label, "training": training, "seed": seed} | _chosen_figures(figures)
    row["samples"] = figures["samples"]
    row["accuracy_low"], row["accuracy_high"] = figures["intervals"]["accuracy"]
    row["trivial_accuracy"] = figures["trivial"]["accuracy"]
    for name, scores in figures["per_class"].items():
        row[CLASS_F1 + name] = scores["f1"] if scores["samples"] else math.nan

    answers = evaluation.answers
    roc = metrics.roc_curve(answers.is_true_class.ravel(), answers.probabilities.ravel(), ROC_RATES)
    return Result(row, _chosen_figures(figures["trivial"]), roc.tolist())


def _chosen_figures(figures: dict[str, Any]) -> dict[str, float]:
    figures = figures | {"detection_f1": figures.get("detection", {}).get("f1")}
    chosen = {}
    for name in _FIGURES:
        value = figures.get(name)
        chosen[name] = math.nan if value is None else float(value)
    return chosen

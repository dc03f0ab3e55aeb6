"""The figures that follow from class probabilities and the true classes. docs/reference/scores.md defines them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fiberhil.core.faults import look_alike_groups
from fiberhil.core.units import Array
from fiberhil.diagnosis.learning import metrics
from fiberhil.diagnosis.learning.metrics import ClassScores, Interval, mean
from fiberhil.diagnosis.models.base import LEAST_PROBABILITY

# An alarm is raised where "normal" is less likely than this, as the first stage of a two-stage model does.
_ALARM_PROBABILITY = 0.5


@dataclass(frozen=True)
class Answers:
    """A model's answers for samples of known classes, with the truth.

    Attributes
    ----------
    probabilities : (samples, classes)
    y : the number of each sample's class.
    second_y : the number of a second class that also counts as right. For a sample with one fault it equals `y`.
    """

    classes: tuple[str, ...]
    probabilities: Array
    y: Array
    second_y: Array

    @cached_property
    def predicted(self) -> Array:
        return self.probabilities.argmax(axis=1)

    @cached_property
    def confidence(self) -> Array:
        return self.probabilities.max(axis=1)

    @cached_property
    def credited_y(self) -> Array:
        """The class under which each sample is counted: its second class if the model named that, else its first."""
        return np.where(self.predicted == self.second_y, self.second_y, self.y)

    @cached_property
    def is_right(self) -> Array:
        return self.predicted == self.credited_y

    @cached_property
    def is_true_class(self) -> Array:
        """(samples, classes): whether naming that class for that sample would be right."""
        numbers = np.arange(len(self.classes))
        return (self.y[:, None] == numbers) | (self.second_y[:, None] == numbers)

    @cached_property
    def confusion(self) -> Array:
        return metrics.confusion_matrix(self.credited_y, self.predicted, len(self.classes))

    @cached_property
    def class_aucs(self) -> Array:
        aucs = []
        for is_true, probability in zip(self.is_true_class.T, self.probabilities.T, strict=True):
            aucs.append(metrics.area_under_roc(is_true, probability))
        return np.array(aucs)

    def trivial_guess(self) -> "Answers":
        """Return the answers of a guess that never looks at a sample, and gives each class its share of them all."""
        counts = self.is_true_class.sum(axis=0)
        probabilities = np.tile(counts / max(counts.sum(), 1), (len(self.y), 1))
        return Answers(self.classes, probabilities, self.y, self.second_y)


def main_figures(answers: Answers) -> dict[str, float]:
    """Return the figures that are single numbers."""
    scores = ClassScores.of(answers.confusion)
    true_probability = np.sum(answers.probabilities, axis=1, where=answers.is_true_class)
    every_sample = np.ones(len(answers.y))
    return {
        "accuracy": mean(answers.is_right),
        "macro_precision": scores.macro(scores.precision),
        "macro_recall": scores.macro(scores.recall),
        "macro_f1": scores.macro(scores.f1),
        "cross_entropy": mean(-np.log(true_probability.clip(LEAST_PROBABILITY))),
        "macro_auc": scores.macro(answers.class_aucs),
        "micro_auc": metrics.area_under_roc(answers.is_true_class.ravel(), answers.probabilities.ravel()),
        "calibration_error": metrics.calibration_error(answers.confidence, answers.is_right, every_sample),
        "false_alarm_rate": _false_alarm_rate(answers),
        "group_accuracy": mean(_group_is_right(answers)),
    }


def intervals(answers: Answers, groups: Array) -> dict[str, Interval]:
    """Return the 95 % intervals of accuracy and macro F1. `groups` gives the link or unit of each sample."""

    def figures_of(weights: Array) -> dict[str, float]:
        classes = len(answers.classes)
        confusion = metrics.confusion_matrix(answers.credited_y, answers.predicted, classes, weights)
        scores = ClassScores.of(confusion)
        return {
            "accuracy": metrics.share(np.trace(confusion), confusion.sum()),
            "macro_f1": scores.macro(scores.f1),
        }

    return metrics.intervals(groups, figures_of)


def per_class(answers: Answers) -> dict[str, dict[str, Any]]:
    scores = ClassScores.of(answers.confusion)
    table = {}
    for number, name in enumerate(answers.classes):
        table[name] = {
            "precision": float(scores.precision[number]),
            "recall": float(scores.recall[number]),
            "f1": float(scores.f1[number]),
            "auc": float(answers.class_aucs[number]),
            "samples": int(scores.samples[number]),
        }
    return table


def per_group(answers: Answers) -> dict[str, dict[str, float]]:
    """Return the recall of each group of classes that physics makes look alike."""
    is_right = _group_is_right(answers)
    table = {}
    for name, members in look_alike_groups(answers.classes).items():
        in_group = np.isin(answers.credited_y, members)
        table[name] = {"recall": mean(is_right[in_group]), "samples": int(in_group.sum())}
    return table


def calibration(answers: Answers) -> list[dict[str, float]]:
    """Return the mean confidence and the accuracy in each bin of confidence that has samples."""
    bins = metrics.calibration_bins(answers.confidence)
    rows = []
    for number in np.unique(bins):
        in_bin = bins == number
        rows.append(
            {
                "confidence": mean(answers.confidence[in_bin]),
                "accuracy": mean(answers.is_right[in_bin]),
                "samples": int(in_bin.sum()),
            }
        )
    return rows


def detection(answers: Answers) -> dict[str, float]:
    """Score telling "normal", which must be among the classes, from all the faults together."""
    normal = answers.classes.index("normal")
    is_faulty = answers.y != normal
    is_alarm = answers.probabilities[:, normal] < _ALARM_PROBABILITY
    true_alarms = np.sum(is_faulty & is_alarm)
    return {
        "accuracy": mean(is_alarm == is_faulty),
        "precision": mean(is_faulty[is_alarm]),
        "recall": mean(is_alarm[is_faulty]),
        "f1": float(2 * true_alarms / max(is_faulty.sum() + is_alarm.sum(), 1)),
        "false_alarm_rate": mean(is_alarm[~is_faulty]),
        "auc": metrics.area_under_roc(is_faulty, -answers.probabilities[:, normal]),
    }


def _false_alarm_rate(answers: Answers) -> float:
    if "normal" not in answers.classes:
        return math.nan
    normal = answers.classes.index("normal")
    return mean(answers.predicted[answers.y == normal] != normal)


def _group_is_right(answers: Answers) -> Array:
    """Tell for each sample whether its likeliest look-alike group, by summed probability, holds a true class."""
    probabilities = []
    holds_true_class = []
    for members in look_alike_groups(answers.classes).values():
        probabilities.append(answers.probabilities[:, members].sum(axis=1))
        holds_true_class.append(answers.is_true_class[:, members].any(axis=1))
    likeliest = np.argmax(probabilities, axis=0)
    return np.array(holds_true_class)[likeliest, np.arange(len(likeliest))]

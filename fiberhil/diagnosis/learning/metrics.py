"""The arithmetic of scores. Each function takes plain arrays, and gives NaN for a figure that they cannot show."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array

CALIBRATION_BINS = 10
# With this many resamples, each end of an interval is known to about an eighth of a standard error.
_RESAMPLES = 500
_INTERVAL_QUANTILES = (0.025, 0.975)
# Resampling fewer links than this gives an interval that is far too narrow.
_FEWEST_GROUPS = 5


class Interval(NamedTuple):
    """The ends of a 95 % confidence interval."""

    low: float = math.nan
    high: float = math.nan


def mean(values: Array) -> float:
    """Return the mean, or NaN if there are no values."""
    if not len(values):
        return math.nan
    return float(values.mean())


def share(count: float, total: float) -> float:
    """Return `count / total`, or NaN if the total is 0."""
    if not total:
        return math.nan
    return float(count / total)


def area_under_roc(is_positive: Array, score: Array) -> float:
    """Return the chance that a positive sample scores higher than a negative one. A tie counts half.

    scikit-learn has this too, but importing it takes longer than a whole evaluation.
    """
    negatives = np.sort(score[~is_positive])
    positives = score[is_positive]
    lower = negatives.searchsorted(positives, "left")
    lower_or_equal = negatives.searchsorted(positives, "right")
    return share(mean((lower + lower_or_equal) / 2), len(negatives))


def roc_curve(is_positive: Array, score: Array, false_positive_rates: Array) -> Array:
    """Return the true positive rate at each of the given false positive rates."""
    order = np.argsort(-score, kind="stable")
    last_of_each_score = np.flatnonzero(np.diff(score[order], append=-np.inf))
    true_counts = np.append(0, np.cumsum(is_positive[order])[last_of_each_score])
    false_counts = np.append(0, np.cumsum(~is_positive[order])[last_of_each_score])
    if not (true_counts[-1] and false_counts[-1]):
        return np.full(len(false_positive_rates), np.nan)
    return np.interp(false_positive_rates, false_counts / false_counts[-1], true_counts / true_counts[-1])


def calibration_bins(confidence: Array) -> Array:
    """Return the number of the bin that each probability falls in. The bins are equally wide."""
    return np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)


def calibration_error(confidence: Array, is_right: Array, weights: Array) -> float:
    """Return the expected calibration error: the gap between confidence and accuracy, averaged over the bins."""
    gaps = np.bincount(calibration_bins(confidence), weights * (is_right - confidence))
    return share(np.abs(gaps).sum(), weights.sum())


def confusion_matrix(y: Array, predicted: Array, classes: int, weights: Array | None = None) -> Array:
    """Count the samples of each true class (a row) by their predicted class (a column)."""
    counts = np.bincount(y * classes + predicted, weights, minlength=classes**2)
    return counts.reshape(classes, classes)


class ClassScores(NamedTuple):
    """Each field has a value for each class."""

    precision: Array
    recall: Array
    f1: Array
    samples: Array

    @classmethod
    def of(cls, confusion: Array) -> "ClassScores":
        hits = np.diag(confusion)
        predicted = confusion.sum(axis=0)
        samples = confusion.sum(axis=1)
        return cls(
            precision=hits / predicted.clip(1),
            recall=hits / samples.clip(1),
            f1=2 * hits / (predicted + samples).clip(1),
            samples=samples,
        )

    def macro(self, values: Array) -> float:
        """Average one of the fields over the classes that have samples."""
        return mean(values[self.samples > 0])


def intervals(groups: Array, figures_of: Callable[[Array], dict[str, float]]) -> dict[str, Interval]:
    """Return a 95 % interval for each figure, by resampling whole links or units (a cluster bootstrap).

    The samples of one link are not independent, so resampling single samples would give too narrow an interval.

    Parameters
    ----------
    groups : array
        The link or unit of each sample.
    figures_of : function
        It is given how many times each sample was drawn, and returns the figures by name.
    """
    names, group_numbers = np.unique(groups, return_inverse=True)
    if len(names) < _FEWEST_GROUPS:
        return dict.fromkeys(figures_of(np.ones(len(groups))), Interval())

    rng = np.random.default_rng(0)
    resampled = []
    for _ in range(_RESAMPLES):
        drawn = rng.integers(len(names), size=len(names))
        times_drawn = np.bincount(drawn, minlength=len(names)).astype(float)
        resampled.append(figures_of(times_drawn[group_numbers]))

    found = {}
    for name in resampled[0]:
        values = np.array([figures[name] for figures in resampled])
        values = values[~np.isnan(values)]
        found[name] = (
            Interval(*np.quantile(values, _INTERVAL_QUANTILES).tolist()) if len(values) else Interval()
        )
    return found

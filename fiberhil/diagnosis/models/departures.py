"""Telemetry as its departure from a healthy unit's, in units of the scatter of healthy units.

A reading is mostly set by the operating point, and a fault moves it by a few thousandths of its range over a dataset.
Three steps bring the fault out. Readings are put in dB, where a fault adds the same at any level. A regression takes
out what the input power and the temperature explain. What is left is whitened.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.telemetry import FEATURES
from fiberhil.core.units import Array, to_db
from fiberhil.diagnosis.models.base import Weights
from fiberhil.diagnosis.models.samples import Block, Samples

# The causes are what moves a healthy unit's readings. Each has the size of a small change in it.
_CAUSES = {"pd1_dbm": 0.05, "case_temperature_c": 2.0}
# These say how the unit is run, and are no symptom of a fault.
_SETTINGS = ("gain_set_db", "tilt_set_db", "voa_set_db", "coil_temperature_c", "output_limited", "los_alarm")
# The firmware computes each of these from two other readings, so it adds no symptom where those are known.
_DERIVED = {
    "signal_output_dbm": ("pd1_dbm", "gain_db"),
    "stage1_gain_db": ("pd1_dbm", "pd2_dbm"),
    "stage2_gain_db": ("pd3_dbm", "pd4_dbm"),
}
# How strongly a cause moves the other readings depends on these.
_OPERATING_POINT = ("pd1_dbm", "gain_set_db", "voa_set_db", "pd4_dbm", "stage1_gain_db")
# Without a reference, only these may explain a reading's level. A fault moves the others.
_SET_FROM_OUTSIDE = ("pd1_dbm", "gain_set_db", "tilt_set_db", "voa_set_db", "case_temperature_c")

_RESOLUTION = {feature.name: feature.resolution for feature in FEATURES}
_RESOLUTION_DB = 0.01  # assumed for a reading that is turned into dB
_OTHER_RESOLUTION = 1e-3  # assumed for a reading that is not among the known features
# The VOA's loss is about 10 dB at 3 V, and grows as the fourth power of its drive.
_VOA_LOSS_DB = 10
_VOA_DRIVE_V = 3

# The regression is fitted on so many healthy windows, and on about so many polls of each.
_FITTED_WINDOWS = 4000
_FITTED_POLLS = 8
_LEAST_SPREAD = 1e-3  # a reading that varies less over the windows is constant
_MOST_DEVIATIONS = 4  # the regression is not carried further from the training data's operating points
_RIDGE = 1e-3
# A unit that loses its input is healthy too, and must not set the scale. So the fit is repeated, and a poll counts
# half if its squared distance is this many times the median.
_ROBUST_ROUNDS = 5
_OUTLIER_RATIO = 3.0


def _is_turned_into_db(name: str) -> bool:
    return name.startswith("pump") and name.endswith(("_current_ma", "_mw")) and "tec" not in name


def in_db(values: Array, names: Sequence[str]) -> Array:
    """Return readings in units in which a fault adds the same at any level.

    Parameters
    ----------
    values : array
        Its last axis has the features.
    names : list of str
        The features' names. Pump currents and powers, and the VOA's drive, are converted.
    """
    values = values.astype(np.float32)
    for place, name in enumerate(names):
        if _is_turned_into_db(name):
            values[..., place] = to_db(values[..., place].clip(_RESOLUTION.get(name, _RESOLUTION_DB)))
        elif name == "voa_drive_v":
            values[..., place] = _VOA_LOSS_DB * (values[..., place] / _VOA_DRIVE_V) ** 4
    return values


class Parts(NamedTuple):
    """The two parts of a window's departure.

    Attributes
    ----------
    course : (samples, steps, features). Each poll against the window's mean.
    level : (samples, 1, features). That mean against the reference, and 0 where the reference is missing.
        A model that takes no reference compares it with the healthy units that it was trained on.
    """

    course: Array
    level: Array


class _Regression(NamedTuple):
    """Both are (samples, steps or 1, columns)."""

    terms: Array
    symptoms: Array


class Departures:
    """Learns what healthy units read, and then gives any window's departure from that.

    Attributes
    ----------
    symptoms : a mask of the features that a fault may move.
    weights : all that `fit` has learnt.
    """

    def __init__(self, names: Sequence[str], against_reference: bool) -> None:
        self.names = names
        self.against_reference = against_reference
        self.weights: Weights = {}
        derived = [name for name, sources in _DERIVED.items() if set(sources) <= set(names)]
        self.symptoms = ~np.isin(names, [*_CAUSES, *_SETTINGS, *derived])
        self._is_cause = np.isin(names, list(_CAUSES))
        self._is_of_operating_point = np.isin(names, _OPERATING_POINT)
        self._small_changes = np.array([_CAUSES[name] for name in names if name in _CAUSES], np.float32)

    def fit(self, train: Samples) -> None:
        """Learn from the healthy windows, or from all of them where none is healthy."""
        blocks = list(_healthy(train).at_most(_FITTED_WINDOWS).blocks())
        x = in_db(np.concatenate([block.x for block in blocks]), self.names)
        reference = np.concatenate([block.reference for block in blocks])
        mean = x.mean(axis=1, keepdims=True)
        spread = mean.std(axis=(0, 1))
        self.weights = {
            "center": mean.mean(axis=(0, 1)),
            "spread": np.where(spread > _LEAST_SPREAD, spread, np.float32(1)),
        }

        least_scatter = np.array([_resolution(name) for name in self.names])[self.symptoms] / 2
        poll_step = max(x.shape[1] // _FITTED_POLLS, 1)
        course = x[:, ::poll_step] - mean
        for part, regression in self._regressions(course, mean, reference).items():
            is_known = np.isfinite(regression.symptoms).all(axis=(1, 2))
            terms = _row_for_each_poll(regression.terms[is_known])
            symptoms = _row_for_each_poll(regression.symptoms[is_known])
            slopes, whitening = _robust_fit(terms, symptoms, least_scatter)
            self.weights[f"{part}_slopes"] = slopes
            self.weights[f"{part}_whitening"] = whitening

    def parts(self, block: Block) -> Parts:
        """Return the departures of the symptoms. The other features are only scaled."""
        x = in_db(block.x, self.names)
        mean = x.mean(axis=1, keepdims=True)
        regressions = self._regressions(x - mean, mean, block.reference)

        course = np.zeros_like(x)
        course[..., self.symptoms] = self._unexplained("course", regressions["course"])
        course[..., self._is_cause] = (x - mean)[..., self._is_cause] / self._small_changes

        level = np.zeros_like(mean)
        level[..., self.symptoms] = self._unexplained("level", regressions["level"])
        level[..., ~self.symptoms] = self._standardized(mean)[..., ~self.symptoms]
        if self.against_reference:
            moved = self._against(block.reference, mean)
            level[..., self._is_cause] = moved[..., self._is_cause] / self._small_changes
        return Parts(course, np.nan_to_num(level))

    def _standardized(self, mean: Array) -> Array:
        return (mean - self.weights["center"]) / self.weights["spread"]

    def _against(self, reference: Array, mean: Array) -> Array:
        return mean - in_db(reference, self.names)[:, None]

    def _unexplained(self, part: str, regression: _Regression) -> Array:
        residuals = regression.symptoms - regression.terms @ self.weights[f"{part}_slopes"]
        return residuals @ self.weights[f"{part}_whitening"]

    def _regressions(self, course: Array, mean: Array, reference: Array) -> dict[str, _Regression]:
        standardized = np.clip(self._standardized(mean), -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        operating_point = _with_constant(standardized[..., self._is_of_operating_point])
        if self.against_reference:
            level = self._regression_on_causes(self._against(reference, mean), operating_point)
        else:
            settings = _with_constant(standardized[..., np.isin(self.names, _SET_FROM_OUTSIDE)])
            level = _Regression(_products(settings), mean[..., self.symptoms])
        return {"course": self._regression_on_causes(course, operating_point), "level": level}

    def _regression_on_causes(self, change: Array, operating_point: Array) -> _Regression:
        """A symptom is quadratic in the change of each cause, with coefficients that vary with the operating point."""
        causes = change[..., self._is_cause]
        linear_terms = causes[..., None] * _products(operating_point)[:, :, None]
        square_terms = (causes**2)[..., None] * operating_point[:, :, None]
        terms = np.concatenate([linear_terms, square_terms], axis=3)
        return _Regression(terms.reshape(*change.shape[:2], -1), change[..., self.symptoms])


def _healthy(train: Samples) -> Samples:
    classes = train.signature.classes
    if "normal" not in classes:
        return train
    is_healthy = train.y == classes.index("normal")
    return train.where(is_healthy) if is_healthy.any() else train


def _resolution(name: str) -> float:
    if _is_turned_into_db(name):
        return _RESOLUTION_DB
    return _RESOLUTION.get(name, _OTHER_RESOLUTION)


def _with_constant(values: Array) -> Array:
    ones = np.ones((*values.shape[:2], 1), values.dtype)
    return np.concatenate([ones, values], axis=2)


def _products(values: Array) -> Array:
    """Multiply each pair of columns. With a constant among them, these are all the terms of a quadratic."""
    first, second = np.triu_indices(values.shape[2])
    return values[..., first] * values[..., second]


def _row_for_each_poll(values: Array) -> Array:
    samples, steps, columns = values.shape
    return values.reshape(samples * steps, columns).astype(float)


def _robust_fit(terms: Array, symptoms: Array, least_scatter: Array) -> tuple[Array, Array]:
    """Return the slopes of a regression that gives outliers little weight, and the matrix that whitens its residuals."""
    polls, symptom_count = symptoms.shape
    slopes: Array = np.zeros((terms.shape[1], symptom_count))
    whitening: Array = np.eye(symptom_count)
    if not symptoms.size:
        return slopes.astype(np.float32), whitening.astype(np.float32)

    weights = np.ones(polls)
    for _ in range(_ROBUST_ROUNDS):
        slopes = _ridge_slopes(terms, symptoms, weights)
        residuals = symptoms - terms @ slopes
        whitening = _whitening(residuals, weights, least_scatter)
        squared_distances = ((residuals @ whitening) ** 2).sum(axis=1)
        weights = 1 / (1 + squared_distances / (_OUTLIER_RATIO * np.median(squared_distances) + 1e-9))
    return slopes.astype(np.float32), whitening.astype(np.float32)


def _ridge_slopes(terms: Array, symptoms: Array, weights: Array) -> Array:
    gram = terms.T @ (terms * weights[:, None])
    # The fewer polls there are for each term, the more the slopes are held back.
    ridge = (_RIDGE * len(gram) / len(symptoms)) * np.diag(gram) + 1e-9
    return np.linalg.solve(gram + np.diag(ridge), terms.T @ (symptoms * weights[:, None]))


def _whitening(residuals: Array, weights: Array, least_scatter: Array) -> Array:
    """Return the symmetric (ZCA) whitening of the correlations, in which each column stays nearest to its reading."""
    polls, symptom_count = residuals.shape
    covariance = residuals.T @ (residuals * weights[:, None]) / weights.sum()
    shrinkage = (symptom_count / polls) ** 2
    covariance += np.diag(least_scatter**2 + np.diag(covariance) * shrinkage)
    scale = np.diag(covariance) ** -0.5
    variances, axes = np.linalg.eigh(covariance * np.outer(scale, scale))
    return scale[:, None] * (axes / np.sqrt(variances)) @ axes.T

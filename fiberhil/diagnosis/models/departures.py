"""Telemetry as its departure from a healthy unit's, in units of what healthy units scatter by.

A reading is mostly its operating point, and a fault is a few thousandths of its spread over a dataset. So readings are
put in dB, where a fault adds up; what input and temperature explain is taken out; and the rest is whitened.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.telemetry import FEATURES
from fiberhil.core.units import Array, to_db
from fiberhil.diagnosis.models.base import Weights
from fiberhil.diagnosis.models.samples import Block, Samples

# What moves a healthy unit's readings, each with a change that is small.
_CAUSES = {"pd1_dbm": 0.05, "case_temperature_c": 2.0}
_SETTINGS = ("gain_set_db", "tilt_set_db", "voa_set_db", "coil_temperature_c", "output_limited", "los_alarm")
# The firmware's arithmetic on two detectors adds no symptom, but its level tells the design and the operating point.
_DERIVED = {
    "signal_output_dbm": ("pd1_dbm", "gain_db"),
    "stage1_gain_db": ("pd1_dbm", "pd2_dbm"),
    "stage2_gain_db": ("pd3_dbm", "pd4_dbm"),
}
_OPERATING_POINT = ("pd1_dbm", "gain_set_db", "voa_set_db", "pd4_dbm", "stage1_gain_db")
_RESOLUTION = {feature.name: feature.resolution for feature in FEATURES}
_FINEST_DB = 0.01
_FITTED_WINDOWS, _RIDGE = 4000, 1e-3
_ROBUST_ROUNDS, _OUTLIER = 5, 3.0  # a unit that loses its input is healthy too, and must not set the scale


def _is_in_db(name: str) -> bool:
    return name.startswith("pump") and name.endswith(("_current_ma", "_mw")) and "tec" not in name


def in_db(values: Array, names: Sequence[str]) -> Array:
    """Return readings, which have the features last, in units in which a fault adds the same at any level."""
    values = values.astype(np.float32)
    for place, name in enumerate(names):
        if _is_in_db(name):
            values[..., place] = to_db(values[..., place].clip(_RESOLUTION.get(name, _FINEST_DB)))
        elif name == "voa_drive_v":
            values[..., place] = 10 * (values[..., place] / 3) ** 4  # about the loss that it asks for
    return values


class Parts(NamedTuple):
    """Each is (samples, steps or 1, features). A level is 0 where its reference is missing."""

    course: Array  # within the window, about its mean
    level: Array  # of that mean: against the reference, or else against the healthy units that trained it


class Departures:
    def __init__(self, names: Sequence[str], against_reference: bool) -> None:
        self.names, self.against_reference = names, against_reference
        self.weights: Weights = {}
        derived = [name for name, sources in _DERIVED.items() if set(sources) <= set(names)]
        self._causes = np.isin(names, list(_CAUSES))
        self.symptoms = ~np.isin(names, [*_CAUSES, *_SETTINGS, *derived])
        self._point = np.isin(names, _OPERATING_POINT)
        self._small = np.array([_CAUSES[name] for name in names if name in _CAUSES], np.float32)

    def fit(self, train: Samples) -> None:
        """Learn from the healthy windows, or from all where there are none."""
        classes = train.signature.classes
        is_healthy = train.y == (classes.index("normal") if "normal" in classes else -1)
        blocks = list(
            (train.where(is_healthy) if is_healthy.any() else train).at_most(_FITTED_WINDOWS).blocks()
        )
        x = in_db(np.concatenate([block.x for block in blocks]), self.names)
        reference, mean = np.concatenate([block.reference for block in blocks]), x.mean(axis=1, keepdims=True)
        spread = mean.std(axis=(0, 1))
        self.weights = {
            "center": mean.mean(axis=(0, 1)),
            "spread": np.where(spread > 1e-3, spread, np.float32(1)),
        }
        finest = np.array(
            [_FINEST_DB if _is_in_db(name) else _RESOLUTION.get(name, 1e-3) for name in self.names]
        )
        some = x[:, :: max(x.shape[1] // 8, 1)] - mean
        for part, (terms, changes) in zip(Parts._fields, self._problems(some, mean, reference), strict=True):
            is_known = np.isfinite(changes).all(axis=(1, 2))
            known = _flat(terms[is_known]), _flat(changes[is_known])
            slopes, whitening = _fitted(*known, finest[self.symptoms] / 2)
            self.weights |= {f"{part}_slopes": slopes, f"{part}_whitening": whitening}

    def _problems(self, course: Array, mean: Array, reference: Array) -> list[tuple[Array, Array]]:
        """Return, for the course and for the level, what may explain it and what is to be explained."""
        usual = np.clip((mean - self.weights["center"]) / self.weights["spread"], -4, 4)
        point = np.concatenate([np.ones_like(usual[..., :1]), usual[..., self._point]], axis=2)
        first, second = np.triu_indices(point.shape[2])
        curved = point[..., first] * point[..., second]

        def problem(change: Array) -> tuple[Array, Array]:
            causes = change[..., self._causes]
            terms = [causes[..., None] * curved[:, :, None], (causes**2)[..., None] * point[:, :, None]]
            return np.concatenate(terms, axis=3).reshape(*change.shape[:2], -1), change[..., self.symptoms]

        if self.against_reference:
            return [problem(course), problem(mean - in_db(reference, self.names)[:, None])]
        # Only what is set from outside may explain a level: a fault moves the rest.
        setting = np.isin(
            self.names, ["pd1_dbm", "gain_set_db", "tilt_set_db", "voa_set_db", "case_temperature_c"]
        )
        terms = np.concatenate([point[..., :1], usual[..., setting]], axis=2)
        first, second = np.triu_indices(terms.shape[2])
        return [problem(course), (terms[..., first] * terms[..., second], mean[..., self.symptoms])]

    def parts(self, block: Block) -> Parts:
        x = in_db(block.x, self.names)
        mean = x.mean(axis=1, keepdims=True)
        parts = Parts(np.zeros_like(x), np.zeros_like(mean))
        problems = self._problems(x - mean, mean, block.reference)
        for name, part, (terms, changes) in zip(Parts._fields, parts, problems, strict=True):
            unexplained = changes - terms @ self.weights[f"{name}_slopes"]
            part[..., self.symptoms] = unexplained @ self.weights[f"{name}_whitening"]
        usual = (mean - self.weights["center"]) / self.weights["spread"]
        parts.course[..., self._causes] = (x - mean)[..., self._causes] / self._small
        parts.level[..., ~self.symptoms] = usual[..., ~self.symptoms]
        if self.against_reference:
            moved = mean - in_db(block.reference, self.names)[:, None]
            parts.level[..., self._causes] = moved[..., self._causes] / self._small
        return Parts(parts.course, np.nan_to_num(parts.level))


def _flat(values: Array) -> Array:
    return values.reshape(values.shape[0] * values.shape[1], values.shape[2]).astype(float)


def _fitted(terms: Array, changes: Array, finest: Array) -> tuple[Array, Array]:
    """Return the slopes of a regression that gives outliers little weight, and the matrix that whitens what it leaves."""
    count, weights = changes.shape[1], np.ones(len(changes))
    slopes: Array = np.zeros((terms.shape[1], count))
    whitening: Array = np.eye(count)
    for _ in range(_ROBUST_ROUNDS if len(changes) and count else 0):
        gram = terms.T @ (terms * weights[:, None])
        # With few windows for so many terms, the slopes are held back more.
        ridge = (_RIDGE * len(gram) / len(changes)) * np.diag(gram) + 1e-9
        slopes = np.linalg.solve(gram + np.diag(ridge), terms.T @ (changes * weights[:, None]))
        left = changes - terms @ slopes
        covariance = left.T @ (left * weights[:, None]) / weights.sum()
        covariance += np.diag(finest**2 + np.diag(covariance) * (count / len(changes)) ** 2)
        scale = np.diag(covariance) ** -0.5
        sizes, axes = np.linalg.eigh(covariance * np.outer(scale, scale))
        whitening = (
            scale[:, None] * (axes / np.sqrt(sizes)) @ axes.T
        )  # each column stays nearest to its own reading
        distances = ((left @ whitening) ** 2).sum(axis=1)
        weights = 1 / (1 + distances / (_OUTLIER * np.median(distances) + 1e-9))
    return slopes.astype(np.float32), whitening.astype(np.float32)

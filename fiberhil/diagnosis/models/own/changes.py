"""Measure in three ways how the readings in a window of telemetry have changed.

A fault may have settled before the window, grow through it, or appear within it. So the window is compared
with its reference, its trend is taken, and so is its largest step. Those are the three *measures*.

A *symptom* is a reading that a fault can move. A *cause* is the input power or the case's temperature, which
move the symptoms of a healthy amplifier too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fiberhil.core.units import Array
from fiberhil.diagnosis.models.departures import Departures, in_db
from fiberhil.diagnosis.models.own.ensemble import PIECE_SAMPLES
from fiberhil.diagnosis.models.samples import Block

MEASURES = 3  # against the reference, the trend, and the step
# The readings that move the others in a healthy unit, each with the size of a usual change.
_USUAL_CHANGES = {"pd1_dbm": 1.0, "case_temperature_c": 4.0}
_FARTHEST_POINT = 4.0  # standard deviations; an operating point beyond this is taken to lie here
_MAGNIFICATION = 10.0  # the causes are also given magnified, so that an input that wanders by 0.1 dB shows


class Changes(NamedTuple):
    """Each tensor starts with the axes (windows, measures)."""

    symptoms: Tensor  # the readings' changes, divided by their spread among healthy amplifiers
    causes: Tensor  # the changes of input and temperature over the same polls
    conditions: Tensor  # the operating point, the causes, and how noisy the measure is
    is_measured: Tensor  # 0 for the change against a reference that is missing, and otherwise 1

    @classmethod
    def joined(cls, pieces: Sequence["Changes"]) -> "Changes":
        """Return the windows of all the pieces, in order."""
        return cls(
            symptoms=torch.cat([piece.symptoms for piece in pieces]),
            causes=torch.cat([piece.causes for piece in pieces]),
            conditions=torch.cat([piece.conditions for piece in pieces]),
            is_measured=torch.cat([piece.is_measured for piece in pieces]),
        )

    def rows(self, chosen: Tensor | slice) -> "Changes":
        return Changes(*(values[chosen] for values in self))

    def pieces(self) -> list["Changes"]:
        """Split the windows into pieces, so that fitting every class to a piece takes little memory."""
        starts = range(0, len(self.symptoms), PIECE_SAMPLES)
        return [self.rows(slice(start, start + PIECE_SAMPLES)) for start in starts]


def cause_columns(features: Sequence[str]) -> list[int]:
    """Return the columns of `features` that hold the input power and the case's temperature."""
    return [column for column, name in enumerate(features) if name in _USUAL_CHANGES]


def condition_count(features: Sequence[str]) -> int:
    """Return the size of the last axis of `Changes.conditions`."""
    return len(features) + 2 * len(cause_columns(features)) + 1


def changes_of(block: Block, departures: Departures) -> Changes:
    """Measure each window's changes. `departures` has been fitted on the training data."""
    features = departures.names
    # `course` is each poll minus the window's mean, and `level` is that mean minus the reference.
    course, level = departures.parts(block)
    course = course[..., departures.symptoms]
    level = level[..., departures.symptoms]
    poll_weights = np.stack([_trend_weights(course), _step_weights(course)], axis=1)
    symptoms = np.concatenate([level, poll_weights @ course], axis=1)

    readings = in_db(block.x, features)
    mean = readings.mean(axis=1)
    has_reference = np.isfinite(block.reference.sum(axis=1))
    before = np.where(has_reference[:, None], in_db(block.reference, features), mean)
    columns = cause_columns(features)
    since_reference = (mean - before)[:, None, columns]
    causes = np.concatenate([since_reference, poll_weights @ readings[..., columns]], axis=1)
    causes /= [_USUAL_CHANGES[features[column]] for column in columns]

    point = (before - departures.weights["center"]) / departures.weights["spread"]
    point = np.repeat(point[:, None].clip(-_FARTHEST_POINT, _FARTHEST_POINT), MEASURES, axis=1)
    # A weighted sum of polls has the noise of one poll, times the norm of the weights.
    noise_gains = np.zeros((len(mean), MEASURES, 1))
    noise_gains[:, 1:] = np.linalg.norm(poll_weights, axis=2, keepdims=True)
    magnified = np.arcsinh(_MAGNIFICATION * causes) / 2
    conditions = np.concatenate([point, causes, magnified, noise_gains], axis=2)

    is_measured = np.ones((len(mean), MEASURES))
    if departures.against_reference:
        is_measured[:, 0] = has_reference
    arrays = (symptoms, causes, conditions, is_measured)
    return Changes(*(torch.tensor(values, dtype=torch.float32) for values in arrays))


def _trend_weights(course: Array) -> Array:
    """Return the weights of the polls that give a straight line's rise from the first poll to the last."""
    windows, polls, _ = course.shape
    time = np.linspace(-1, 1, polls)
    return np.tile(2 * time / (time @ time), (windows, 1))


def _step_weights(course: Array) -> Array:
    """Return the weights of the polls that give the height of each window's most significant step."""
    polls = course.shape[1]
    polls_before = np.arange(1, polls)
    sums_before = np.cumsum(course, axis=1)[:, :-1]  # the course has a mean of 0
    significance = (sums_before**2).sum(axis=2) / (polls_before * (polls - polls_before))
    first_after = 1 + significance.argmax(axis=1, keepdims=True)
    is_after = np.arange(polls) >= first_after
    return np.where(is_after, 1 / (polls - first_after), -1 / first_after)

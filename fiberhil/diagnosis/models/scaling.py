"""What a network is shown of a sample. Each scaling keeps the sample's shape, so the papers' networks stay as they are."""

from typing import Annotated

import numpy as np

from fiberhil.core.config import named
from fiberhil.core.units import Array
from fiberhil.datasets.contents import TELEMETRY
from fiberhil.diagnosis.models.base import Weights
from fiberhil.diagnosis.models.departures import Departures
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.signature import Signature

Inputs = Annotated[str, named("inputs", ["physical", "plain"])]
# A feature whose standard deviation is under this share of its mean never changes, and is not scaled.
_CONSTANT_SHARE = 1e-6
# Levels are compressed by asinh, which is linear up to this size. Steps are mostly smaller, and peaks larger.
_LINEAR_DB = 0.5
# A window with a known span starts near 0, so this offset tells the network that the span is missing.
_MISSING_SPAN_OFFSET = np.float32(2)
# These two were chosen on validation data.
_SMOOTHED_POLLS = 5
_LINEAR_SIGMAS = 3.0
# Smoothing about halves the noise of a window's course, and this brings it back to that of the level.
_COURSE_GAIN = 2
_OUTPUT_GAIN = 0.75


class Plain:
    """The papers' scaler: each feature minus its mean, divided by its standard deviation."""

    def __init__(self) -> None:
        self.weights: Weights = {}

    def fit(self, train: Samples) -> None:
        features = len(train.signature.features)
        sums = np.zeros(features)
        sums_of_squares = np.zeros(features)
        count = 0
        for block in train.blocks():
            values = block.x.reshape(-1, features)
            sums += values.sum(axis=0, dtype=float)
            sums_of_squares += np.einsum("ij,ij->j", values, values, dtype=float)
            count += len(values)

        mean = sums / count
        deviation = np.sqrt((sums_of_squares / count - mean**2).clip(0))
        varies = deviation > _CONSTANT_SHARE * (1 + np.abs(mean))
        scale = np.where(varies, deviation, 1)
        self.weights = {"mean": mean.astype(np.float32), "scale": scale.astype(np.float32)}

    def __call__(self, block: Block) -> Array:
        return (block.x - self.weights["mean"]) / self.weights["scale"]


class Sized:
    """A trace window in dB from its first two samples. This gives back the size that scaling from 0 to 1 lost."""

    def __init__(self) -> None:
        self.weights: Weights = {}

    def fit(self, train: Samples) -> None:
        """There is nothing to learn."""

    def __call__(self, block: Block) -> Array:
        is_missing = np.isnan(block.span_db)[:, None]
        span_db = np.nan_to_num(block.span_db, nan=1)[:, None]
        start = block.x[:, :2].mean(axis=1, keepdims=True)
        level_db = (block.x - start) * span_db
        return np.arcsinh(level_db / _LINEAR_DB) - _MISSING_SPAN_OFFSET * is_missing


class Whitened(Departures):
    """A window's departures from health, compressed by asinh.

    A fault is a direction among the readings, and may have any size. Compressing a poll as a whole keeps that
    direction, and compressing each reading by itself keeps the small ones in view. The network gets the sum of both.
    """

    def __call__(self, block: Block) -> Array:
        course, level = self.parts(block)
        course = _smoothed(course)
        departure = level + _COURSE_GAIN * course

        shares = (self.symptoms / np.float32(max(self.symptoms.sum(), 1))).astype(np.float32)
        rms = np.sqrt(departure**2 @ shares + np.float32(1e-9))[..., None]
        as_a_whole = departure * (np.arcsinh(rms / _LINEAR_SIGMAS) / rms)
        by_itself = np.arcsinh(departure / _LINEAR_SIGMAS)
        compressed = _OUTPUT_GAIN * (as_a_whole + by_itself)

        others = ~self.symptoms
        compressed[..., others] = np.arcsinh(course[..., others]) + np.arcsinh(level[..., others]) / 2
        return compressed


def _smoothed(course: Array) -> Array:
    """Return the moving average along the polls. Near the window's ends it is of fewer polls."""
    polls = np.arange(course.shape[1])
    is_near = (np.abs(polls[:, None] - polls) <= _SMOOTHED_POLLS // 2).astype(np.float32)
    return is_near / is_near.sum(axis=1, keepdims=True) @ course


def scaling_for(inputs: str, signature: Signature) -> Plain | Sized | Whitened:
    """Return the unfitted scaling that a model's `inputs` setting, "physical" or "plain", gives for its data."""
    if inputs == "physical" and signature.kind == TELEMETRY:
        return Whitened(signature.features, signature.takes_reference)
    if signature.takes_span:
        return Sized()
    return Plain()

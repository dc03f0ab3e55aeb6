"""What a network is shown of a sample. It has the sample's own shape, so the papers' networks stay as they are."""

from typing import Annotated

import numpy as np

from fiberhil.core.config import named
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Weights
from fiberhil.diagnosis.models.departures import Departures
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.signature import TELEMETRY, Signature

Inputs = Annotated[str, named("inputs", ["physical", "plain"])]
_SMOOTHED_POLLS, _LINEAR_SIGMAS = 5, 3.0  # chosen on validation data
_LINEAR_DB = 0.5  # steps are mostly smaller than this, and peaks larger


class Plain:
    """The papers' scaler: each feature less its mean, over its standard deviation."""

    def __init__(self) -> None:
        self.weights: Weights = {}

    def fit(self, train: Samples) -> None:
        sums, count = np.zeros((2, len(train.signature.features))), 0
        for block in train.blocks():
            values = block.x.reshape(-1, block.x.shape[2])
            sums += [values.sum(axis=0, dtype=float), np.einsum("ij,ij->j", values, values, dtype=float)]
            count += len(values)
        mean = sums[0] / count
        deviation = np.sqrt((sums[1] / count - mean**2).clip(0))
        scale = np.where(deviation > 1e-6 * (1 + np.abs(mean)), deviation, 1)  # 1 for what never changes
        self.weights = {"mean": mean.astype(np.float32), "scale": scale.astype(np.float32)}

    def __call__(self, block: Block) -> Array:
        return (block.x - self.weights["mean"]) / self.weights["scale"]


class Sized:
    """A trace window in dB from its first samples, which gives back the size that its scaling to 0 to 1 lost."""

    def __init__(self) -> None:
        self.weights: Weights = {}

    def fit(self, train: Samples) -> None:
        """It learns nothing."""

    def __call__(self, block: Block) -> Array:
        is_unknown = np.isnan(block.span_db)[:, None]
        level_db = (block.x - block.x[:, :2].mean(axis=1, keepdims=True)) * np.nan_to_num(
            block.span_db, nan=1
        )[:, None]
        # No window with a span starts away from 0.
        return np.arcsinh(level_db / _LINEAR_DB) - np.float32(2) * is_unknown


class Whitened(Departures):
    """A fault is a direction among the readings, of any size, so asinh shortens it.

    Shortening a poll as a whole keeps its direction, and shortening each reading keeps the small ones in view.
    """

    def __call__(self, block: Block) -> Array:
        course, level = self.parts(block)
        polls = np.arange(course.shape[1])
        near = (np.abs(polls[:, None] - polls) <= _SMOOTHED_POLLS // 2).astype(np.float32)
        course = near / near.sum(axis=1, keepdims=True) @ course
        departure = level + 2 * course  # smoothing has halved the course's noise
        shares = self.symptoms / np.float32(max(self.symptoms.sum(), 1))
        size = np.sqrt(departure**2 @ shares.astype(np.float32) + np.float32(1e-9))[..., None]
        whole, each = (
            departure * (np.arcsinh(size / _LINEAR_SIGMAS) / size),
            np.arcsinh(departure / _LINEAR_SIGMAS),
        )
        shortened, others = 0.75 * (whole + each), ~self.symptoms
        shortened[..., others] = np.arcsinh(course[..., others]) + np.arcsinh(level[..., others]) / 2
        return shortened


def scaling_for(inputs: str, signature: Signature) -> Plain | Sized | Whitened:
    if inputs == "physical" and signature.kind == TELEMETRY:
        return Whitened(signature.features, signature.takes_reference)
    return Sized() if signature.takes_span else Plain()

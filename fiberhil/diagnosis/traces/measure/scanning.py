"""Apply a model of 30-sample windows along a whole trace, as the multiscale paper proposes."""

import itertools
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets import windows
from fiberhil.datasets.contents import WINDOWS
from fiberhil.diagnosis.models.base import Classifier
from fiberhil.diagnosis.traces.measure.analysis import Analysis

# This bounds the time and memory of a scan. On a longer trace, the windows lie more than a pulse apart.
_MAX_WINDOWS = 200_000


class Segment(NamedTuple):
    """A run of windows that the model puts in one class other than normal, with their highest probability."""

    start_m: float
    end_m: float
    kind: str
    probability: float


def scan(analysis: Analysis, model: Classifier) -> list[Segment]:
    """Classify windows from the end of the first dead zone to the fiber's end, and return the runs that are not normal.

    Parameters
    ----------
    analysis : Analysis
        The trace. An unfit trace gives no segments.
    model : Classifier
        A model that was trained on windows at one wavelength.
    """
    _check_takes_windows(model)
    if analysis.unfit:
        return []
    starts_m = _window_starts_m(analysis)
    if not len(starts_m):
        return []

    sample_m = analysis.pulse_m / windows.SAMPLES_A_PULSE
    positions_m = starts_m[:, None] + sample_m * np.arange(windows.SAMPLES)  # (windows, samples)
    level_db = np.interp(positions_m, analysis.trace.distance_m, analysis.trace.level_db)
    snr_db = level_db[:, 0] - analysis.fiber.cells.noise_db
    inputs = windows.window_arrays(level_db)["x"]
    probabilities = model.predict(inputs, snr_db, span_db=np.ptp(level_db, axis=1))

    # The model has seen edges only in the first part of a window, so a segment ends where that part does.
    _, latest_edge = windows.EDGE_SAMPLES
    ends_m = starts_m + sample_m * latest_edge
    labels = probabilities.argmax(axis=1)
    segments = []
    for label, group in itertools.groupby(range(len(labels)), key=lambda window: labels[window]):
        kind = model.signature.classes[label]
        if kind != "normal":
            run = list(group)
            probability = float(probabilities[run, label].max())
            segments.append(Segment(float(starts_m[run[0]]), float(ends_m[run[-1]]), kind, probability))
    return segments


def _check_takes_windows(model: Classifier) -> None:
    signature = model.signature
    if signature.kind != WINDOWS or signature.steps != windows.SAMPLES or len(signature.features) != 1:
        raise InputError(
            f"a trace needs a model of {WINDOWS} at one wavelength, and this one takes {signature.kind}"
        )


def _window_starts_m(analysis: Analysis) -> Array:
    """Start the windows a pulse apart, so that every edge falls where the model has seen edges in some window."""
    first_m = analysis.events[0].clear_m
    last_m = analysis.events[-1].position_m
    stride_m = max(analysis.pulse_m, (last_m - first_m) / _MAX_WINDOWS)
    return np.arange(first_m, last_m, stride_m)

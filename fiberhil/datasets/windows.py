"""The OTDR papers' windows: 30 samples, a tenth of a pulse apart, each window scaled by itself."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.noise import trace_noise_db
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch

SAMPLES = 30
SAMPLES_A_PULSE = 10
# The event's leading edge falls evenly between these samples, so that its place says nothing of its class.
EDGE_SAMPLES = (2.0, 14.0)
# A window's SNR is that of the fiber over so many pulse lengths before its event.
_SNR_PULSES = 3


class Window(NamedTuple):
    level_db: Array
    snr_db: float


def window_arrays(level_db: Array) -> Batch:
    """Return windows scaled from 0 to 1 as `x`, as in the papers, and their levels as `x_db`.

    `level_db` is (windows, samples), or (windows, samples, wavelengths).
    """
    lowest_db = level_db.min(axis=1, keepdims=True)
    span_db = np.ptp(level_db, axis=1, keepdims=True)
    scaled = (level_db - lowest_db) / np.where(span_db > 0, span_db, 1)
    return {"x": scaled.astype(np.float32), "x_db": level_db.astype(np.float32)}


def cut_window(trace: Trace, position_m: float, edge_sample: float) -> Window | None:
    """Resample a trace so that `position_m` falls on `edge_sample`. Return None if that reaches off the trace."""
    step_m = trace.pulse_m / SAMPLES_A_PULSE
    places_m = position_m + step_m * (np.arange(SAMPLES) - edge_sample)
    distance_m = trace.distance_m
    if places_m[0] < distance_m[0] or places_m[-1] > distance_m[-1]:
        return None
    places_before_m = position_m - step_m * np.arange(1, _SNR_PULSES * SAMPLES_A_PULSE)
    level_before_db = float(np.median(np.interp(places_before_m, distance_m, trace.level_db)))
    snr_db = level_before_db - trace_noise_db(trace.level_db)
    return Window(np.interp(places_m, distance_m, trace.level_db), snr_db)

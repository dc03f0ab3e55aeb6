"""The OTDR papers' windows: 30 samples, a tenth of a pulse apart, each window scaled by itself."""

import numpy as np

from fiberhil.core.noise import trace_noise_db
from fiberhil.core.trace import Trace, pulse_length_m
from fiberhil.core.units import Array
from fiberhil.datasets.store import Batch

SAMPLES = 30
SAMPLES_A_PULSE = 10
# The event's leading edge falls evenly between these samples, so that its place says nothing of its class.
EDGE_SAMPLES = (2.0, 14.0)


def window_arrays(level_db: Array) -> Batch:
    """Return `x`, scaled to 0 to 1 along axis 1 as in the papers, and the levels themselves as `x_db`."""
    lowest = level_db.min(axis=1, keepdims=True)
    span = np.ptp(level_db, axis=1, keepdims=True)
    return {
        "x": ((level_db - lowest) / np.where(span, span, 1)).astype(np.float32),
        "x_db": level_db.astype(np.float32),
    }


def cut_window(trace: Trace, position_m: float, edge_sample: float) -> tuple[Array, float] | None:
    """Resample a measured trace around a position. Returns the levels and the SNR [dB], or None off the trace."""
    assert trace.pulse_width_ns
    step_m = pulse_length_m(trace.pulse_width_ns, trace.group_index) / SAMPLES_A_PULSE
    places_m, distance_m = position_m + step_m * (np.arange(SAMPLES) - edge_sample), trace.distance_m
    if places_m[0] < distance_m[0] or places_m[-1] > distance_m[-1]:
        return None
    before_m = position_m - step_m * np.arange(1, 3 * SAMPLES_A_PULSE)
    level_db = np.median(np.interp(before_m, distance_m, trace.level_db))
    return np.interp(places_m, distance_m, trace.level_db), float(level_db) - trace_noise_db(trace.level_db)

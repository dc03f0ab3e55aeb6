"""A trace in cells of about a quarter of its pulse, with its noise. All later steps count in these."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fiberhil.core.noise import trace_noise_db
from fiberhil.core.trace import Trace, pulse_length_m
from fiberhil.core.units import Array

DB_PER_RELATIVE = 5 / np.log(10)
_CELLS_A_PULSE = 4
_QUIETEST_DB = 0.0015


@dataclass(frozen=True)
class Cells:
    """`pulse` is the pulse's length in cells, and at least 1."""

    level_db: Array
    start_m: float
    size_m: float
    pulse: int
    noise_db: float

    @classmethod
    def of(cls, trace: Trace) -> "Cells":
        assert trace.pulse_width_ns
        pulse_m = pulse_length_m(trace.pulse_width_ns, trace.group_index)
        merged = max(min(int(pulse_m / _CELLS_A_PULSE / trace.spacing_m), len(trace.level_db) // 16), 1)
        level_db = trace.level_db.astype(float)
        if merged > 1:
            power = 10 ** (level_db[: len(level_db) // merged * merged] / 5)
            level_db = 5 * np.log10(power.reshape(-1, merged).mean(axis=1))
        size_m = merged * trace.spacing_m
        start_m = trace.start_m + (merged - 1) / 2 * trace.spacing_m
        return cls(level_db, start_m, size_m, max(round(pulse_m / size_m), 1), trace_noise_db(trace.level_db))

    def position_m(self, cell: float) -> float:
        return self.start_m + cell * self.size_m

    def cell(self, position_m: float) -> int:
        return round((position_m - self.start_m) / self.size_m)


def running_median(values: Array, size: int) -> Array:
    return ndimage.median_filter(values, min(size, len(values) - 1) | 1, mode="reflect")


def local_scatter_db(level_db: Array, pulse: int) -> Array:
    """Return one cell's standard deviation along a trace without slope. Medians keep events out of it."""
    lag = min(pulse + pulse // 2 + 1, len(level_db) - 1)
    jumps = np.pad(level_db[lag:] - level_db[:-lag], (lag // 2, lag - lag // 2), "edge")
    jumps = np.abs(jumps - running_median(jumps, 16 * max(pulse, 3)))  # sections differ in slope
    # One window is a noisy estimate, and too low a one would raise false alarms.
    near, far = (running_median(jumps, pulses * max(pulse, 3)) for pulses in (30, 120))
    # Where events lie so close that half the jumps hold one, the lowest quarter is still noise.
    lowest = ndimage.percentile_filter(jumps, 25, min(40 * max(pulse, 3), len(jumps) - 1) | 1, mode="reflect")
    return np.maximum(
        np.minimum(1.1 * np.maximum(near, np.minimum(far, 1.5 * near)), 2.8 * lowest), _QUIETEST_DB
    )


def runs(true: Array) -> list[tuple[int, int]]:
    """Return the (start, stop) of each stretch of true cells."""
    edges = np.flatnonzero(np.diff(true, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))

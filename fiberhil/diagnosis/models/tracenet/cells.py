"""A trace averaged into cells of about a quarter of its pulse, so that events look alike at any setting."""

import math
from dataclasses import dataclass

import numpy as np

from fiberhil.core.noise import trace_noise_db
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array, from_trace_db, to_trace_db

_MOST_CELLS_A_PULSE = 4.5  # finer ones cost time and show no more
_FEWEST_CELLS = 16


@dataclass(frozen=True)
class Cells:
    """`start_m` is the middle of the first cell, and `noise_db` the level of one sample's noise."""

    level_db: Array
    start_m: float
    size_m: float
    samples: int  # in each cell
    pulse_m: float
    noise_db: float

    @classmethod
    def of(cls, trace: Trace, samples: int | None = None) -> "Cells":
        """Average a trace that states its pulse width."""
        if samples is None:
            samples = math.ceil(trace.pulse_m / _MOST_CELLS_A_PULSE / trace.spacing_m)
            samples = max(min(samples, len(trace.level_db) // _FEWEST_CELLS), 1)
        level_db = trace.level_db.astype(float)
        if samples > 1:
            power = from_trace_db(level_db[: len(level_db) // samples * samples])
            level_db = to_trace_db(power.reshape(-1, samples) @ np.full(samples, 1 / samples))
        start_m = trace.start_m + (samples - 1) / 2 * trace.spacing_m
        size_m = samples * trace.spacing_m
        return cls(level_db, start_m, size_m, samples, trace.pulse_m, trace_noise_db(trace.level_db))

    def __len__(self) -> int:
        return len(self.level_db)

    @property
    def pulse(self) -> int:
        """The pulse's length in whole cells."""
        return max(round(self.pulse_m / self.size_m), 1)

    def position_m(self, cell: float) -> float:
        return self.start_m + cell * self.size_m

    def cell(self, position_m: float) -> int:
        return round((position_m - self.start_m) / self.size_m)

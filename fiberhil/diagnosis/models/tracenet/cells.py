"""A trace averaged into cells of about a quarter of an event's length, so that events look alike at any setting."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fiberhil.core.noise import trace_noise_db
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array, from_trace_db, to_trace_db
from fiberhil.diagnosis.models.tracenet.resolution import resolution_m

_MOST_CELLS_PER_PULSE = 4.5  # finer cells cost time and show no more
_FEWEST_CELLS = 16


@dataclass(frozen=True)
class Cells:
    """The levels of a trace, in cells of equal length.

    Attributes
    ----------
    level_db : array
        [dB] The mean power of each cell.
    start_m, size_m : float
        [m] The middle of the first cell, and the length of each.
    samples : int
        How many samples each cell holds.
    pulse_m : float
        [m] The length of the pulse that the trace states.
    resolution_m : float
        [m] The length of the pulse as the trace shows it, which is greater if the instrument smooths heavily.
    noise_db : float
        [dB] The level of one sample's noise.
    """

    level_db: Array
    start_m: float
    size_m: float
    samples: int
    pulse_m: float
    resolution_m: float
    noise_db: float

    @classmethod
    def of(cls, trace: Trace) -> Self:
        """Average a trace that states its pulse width."""
        noise_db = trace_noise_db(trace.level_db)
        shown_m = resolution_m(trace, noise_db)
        samples = math.ceil(shown_m / _MOST_CELLS_PER_PULSE / trace.spacing_m)
        samples = max(min(samples, len(trace.level_db) // _FEWEST_CELLS), 1)
        return cls(
            level_db=_averaged_db(trace.level_db, samples),
            start_m=trace.start_m + (samples - 1) / 2 * trace.spacing_m,
            size_m=samples * trace.spacing_m,
            samples=samples,
            pulse_m=trace.pulse_m,
            resolution_m=shown_m,
            noise_db=noise_db,
        )

    def filled_with(self, samples_db: Array, noise_db: float) -> Self:
        """Return the same cells for other samples [dB], which lie where those of this trace do."""
        return replace(self, level_db=_averaged_db(samples_db, self.samples), noise_db=noise_db)

    def __len__(self) -> int:
        return len(self.level_db)

    @property
    def pulse_cells(self) -> int:
        """The length of the pulse as the trace shows it, in whole cells."""
        return max(round(self.resolution_m / self.size_m), 1)

    def position_m(self, cell: float) -> float:
        """Return the position [m] of a cell's middle. The cell's index may be fractional."""
        return self.start_m + cell * self.size_m

    def cell(self, position_m: float) -> int:
        """Return the index of the cell that holds a position [m]. It may lie outside the trace."""
        return round((position_m - self.start_m) / self.size_m)


def _averaged_db(samples_db: Array, samples: int) -> Array:
    """Average the power of `samples` samples at a time. Any that are left over at the end are dropped."""
    level_db = samples_db.astype(float)
    if samples == 1:
        return level_db
    cell_count = len(level_db) // samples
    power = from_trace_db(level_db[: cell_count * samples])
    return to_trace_db(power.reshape(-1, samples) @ np.full(samples, 1 / samples))

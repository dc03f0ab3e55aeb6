"""What the network sees of each cell.

The numbers here are scalings, and not thresholds: training sets what they mean. They bring each channel to a size of
about 1. A trained network relies on every one of them, and on the order of the channels.
"""

import math

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.models.tracenet.cells import Cells

CHANNELS = 16
_SMALL_DB = 0.02  # a difference is shown linearly under this size, and logarithmically over it
_CLIP_UNDER_NOISE_DB = 2.0
_GAP_CELLS = 3  # this many cells are left out on each side of a step, where the pulse blurs it
_STEP_MEAN_CELLS = (4, 16, 64)
_NEAR_CELLS = 16
_PADDING_CELLS = max(_STEP_MEAN_CELLS) + _GAP_CELLS + 1
_BRIGHT_OVER_NOISE_DB = 5


class _Neighborhoods:
    """Looks up the neighbors of all cells at once. Past each end of the trace, the value at that end is repeated."""

    def __init__(self, values: Array) -> None:
        self._count = len(values)
        before = np.full(_PADDING_CELLS, values[0])
        after = np.full(_PADDING_CELLS, values[-1])
        self._values = np.concatenate([before, values, after])
        self._sums = np.concatenate([[0], np.cumsum(self._values)])

    def at(self, offset: int) -> Array:
        """Return the value that lies `offset` cells after each cell."""
        return self._shifted(self._values, offset)

    def mean(self, offset: int, length: int) -> Array:
        """Return the mean of `length` values, of which the first lies `offset` cells after each cell."""
        return (self._shifted(self._sums, offset + length) - self._shifted(self._sums, offset)) / length

    def _shifted(self, padded: Array, offset: int) -> Array:
        first = _PADDING_CELLS + offset
        return padded[first : first + self._count]


def channels(cells: Cells) -> Array:
    """Return the network's inputs, as (cells, `CHANNELS`). No channel depends on the trace's absolute level."""
    floor_db = min(cells.noise_db, float(np.median(cells.level_db))) - _CLIP_UNDER_NOISE_DB
    level_db = np.maximum(cells.level_db, floor_db)
    under_top_db = level_db - level_db.max()
    fall_db = _usual_fall_db(level_db, cells.noise_db)
    # The levels with the fiber's slope removed.
    flat_db = _Neighborhoods(level_db + fall_db * np.arange(len(cells)))

    steps_db = []
    for length in _STEP_MEAN_CELLS:
        after_db = flat_db.mean(2 * _GAP_CELLS - 1, length - _GAP_CELLS + 1)
        before_db = flat_db.mean(-length, length)
        steps_db.append(after_db - before_db)
    across_pulse = _compressed(flat_db.at(4) - flat_db.at(-1))
    over_earlier = _compressed(flat_db.at(0) - flat_db.mean(-_NEAR_CELLS - _GAP_CELLS, _NEAR_CELLS))
    over_later = _compressed(flat_db.at(0) - flat_db.mean(_GAP_CELLS, _NEAR_CELLS))
    roughness = _Neighborhoods(np.abs(across_pulse)).mean(1 - _NEAR_CELLS, 2 * _NEAR_CELLS)
    pulse_cells = min(cells.resolution_m / cells.size_m, 8)

    rows = [
        _compressed(flat_db.at(1) - flat_db.at(0)),  # the change to the next cell
        across_pulse,
        *map(_compressed, steps_db),
        over_earlier,
        over_later,
        _compressed(under_top_db),
        _compressed(np.full(len(cells), fall_db * _NEAR_CELLS)),  # the fiber's slope
        roughness,
        _possible_ghosts(over_earlier, cells),
        np.minimum(level_db - cells.noise_db, 40) / 10,  # the SNR
        under_top_db / 15,
        math.log(cells.size_m / 5) / 3,
        math.log(cells.samples) / 2,
        0.5 + pulse_cells / 4,  # the last channel is never 0, which tells a trace from its padding
    ]
    stacked = np.empty((CHANNELS, len(cells)), np.float32)
    for number, row in enumerate(rows):
        stacked[number] = row
    return stacked.T


def _compressed(difference_db: Array) -> Array:
    """Put differences on a scale that shows both a faint splice and a strong peak."""
    return np.arcsinh(difference_db.astype(np.float32) / np.float32(_SMALL_DB)) / 3


def _possible_ghosts(peak_heights: Array, cells: Cells) -> Array:
    """Give each cell the height of the peak at half its distance from the OTDR, whose ghost it may show."""
    first_changed = int(np.argmax(cells.level_db != cells.level_db[0]))
    front = max(first_changed - 1, 0)  # the OTDR lies after any padding that the trace begins with
    heights = np.zeros(len(cells), np.float32)
    heights[front:] = np.repeat(np.maximum(peak_heights[front:], 0), 2)[: len(cells) - front]
    return heights


def _usual_fall_db(level_db: Array, noise_db: float) -> float:
    """Return the median fall from cell to cell where the trace is bright. Small steps stand out once it is removed."""
    # Each fall is taken over about a hundredth of the trace, within 4 to 64 cells, in four strides.
    strides = 4
    stride_cells = min(max(len(level_db) // 100, 4), 64) // strides
    coarse_db = level_db[::stride_cells]
    is_bright = coarse_db[strides:] > noise_db + _BRIGHT_OVER_NOISE_DB
    falls_db = (coarse_db[:-strides] - coarse_db[strides:])[is_bright] / (strides * stride_cells)
    if not len(falls_db):
        return 0.0
    return max(float(np.sort(falls_db)[len(falls_db) // 2]), 0.0)

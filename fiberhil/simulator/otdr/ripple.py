"""The fiber's own ripple: how much more or less than usual each stretch of glass scatters.

Ripple belongs to a place on the fiber. So it is the same at any pulse width and spacing, and from the far end it is
partly mirrored. To get that, its random numbers are hashed from the place, and not drawn in sequence.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.jit import inner, kernel
from fiberhil.simulator.otdr.backscatter import Grid

# The slow part of the ripple is a straight line over each block. The fine part is drawn by halving the blocks.
_BLOCK_M = 512.0
# The correlation between the ripples seen from the two ends, as measured on a real cable.
# The rest is interference, which differs from laser to laser.
_BOTH_ENDS_CORRELATION = 0.4
# Any large odd numbers would do as these keys. Changing one changes every seeded trace.
_FIBER_FACTOR = 0x9E3779B97F4A7C15
_WAVELENGTH_FACTOR = 0xC2B2AE3D27D4EB4F
_FAR_LASER_KEY = 0x5DEECE66D
_HALVING_KEY = 0x632BE59BD9B4E019


class Ripple(NamedTuple):
    key: int  # chooses one pattern; see `ripple_key`
    grain_sqrt_m: float  # the relative ripple over 1 m. It averages out as 1 / √length.
    slow: float  # the relative ripple at the end of each block
    far_end_m: float  # where on the fiber the OTDR stands if it looks back; NaN at the near end


def ripple_key(fiber_key: int, wavelength_nm: float) -> int:
    """Return the key of the pattern that a fiber shows at a wavelength."""
    return (fiber_key * _FIBER_FACTOR + round(wavelength_nm) * _WAVELENGTH_FACTOR) % 2**63


def ripple_of_cells(ripple: Ripple, grid: Grid) -> Array:
    """Return the relative ripple of each cell. Cell i lies between samples i − 1 and i."""
    cells = _pattern(ripple, grid)
    if not math.isnan(ripple.far_end_m):
        far_laser = ripple._replace(key=ripple.key ^ _FAR_LASER_KEY)
        _blend(cells, _pattern(far_laser, grid))
    return cells


def _pattern(ripple: Ripple, grid: Grid) -> Array:
    # A piece is more than half a cell long, and the pieces reach a little past the cells at both ends.
    pieces_per_cell = max(2, math.ceil(grid.spacing_m / _BLOCK_M))
    most_pieces = pieces_per_cell * (grid.points + 8)
    cells = np.empty(grid.points)
    _fill(ripple, grid.start_m, grid.spacing_m, np.empty(most_pieces), np.empty(most_pieces), cells)
    return cells


@kernel
def _blend(shared: Array, own: Array) -> None:
    for i in range(len(shared)):
        shared[i] = _BOTH_ENDS_CORRELATION * shared[i] + math.sqrt(1 - _BOTH_ENDS_CORRELATION**2) * own[i]


@kernel
def _fill(ripple: Ripple, start_m: float, spacing_m: float, room: Array, spare: Array, out: Array) -> None:
    """Write each cell's mean ripple to `out`. `room` and `spare` are for the pieces, which are no longer than a cell."""
    count = len(out)
    is_mirrored = not math.isnan(ripple.far_end_m)
    low_m = start_m - spacing_m
    if is_mirrored:
        low_m = ripple.far_end_m - start_m - (count - 1) * spacing_m
    high_m = low_m + (count + 1) * spacing_m

    # Start with the mean of each block. `first` is the number of the first piece, counted from the fiber's start.
    key = ripple.key
    piece_m = _BLOCK_M
    first = math.floor(low_m / piece_m)
    means = room[: math.floor(high_m / piece_m) - first + 1]
    for i in range(len(means)):
        means[i] = ripple.grain_sqrt_m / math.sqrt(piece_m) * _hashed(first + i, key)

    # Halving a piece keeps its mean, and draws how its halves differ. This is Lévy's construction of a random walk.
    while piece_m > spacing_m:
        key += _HALVING_KEY
        room, spare = spare, room
        spread = ripple.grain_sqrt_m / math.sqrt(piece_m)
        for i in range(len(means)):
            difference = spread * _hashed(first + i, key)
            mean = means[i]
            room[2 * i] = mean + difference
            room[2 * i + 1] = mean - difference
        piece_m /= 2
        first_needed = math.floor(low_m / piece_m)
        last_needed = math.floor(high_m / piece_m)
        means = room[first_needed - 2 * first : last_needed - 2 * first + 1]
        first = first_needed

    # Add the slow part, and sum the pieces from the first on.
    sums = spare
    total = 0.0
    pieces_per_block = round(_BLOCK_M / piece_m)
    for block in range(first // pieces_per_block, (first + len(means)) // pieces_per_block + 1):
        at_start = ripple.slow * _hashed(block, ~ripple.key)
        at_end = ripple.slow * _hashed(block + 1, ~ripple.key)
        slope = (at_end - at_start) / pieces_per_block
        offset = block * pieces_per_block - first
        for i in range(max(offset, 0), min(offset + pieces_per_block, len(means))):
            sums[i] = total
            means[i] += at_start + slope * (i - offset + 0.5)
            total += means[i]

    # A cell's mean is the difference between the sums at its two edges. Edges are counted in pieces.
    cells = out[::-1] if is_mirrored else out
    first_edge = low_m / piece_m - first
    pieces_per_cell = spacing_m / piece_m
    sum_before = means[0] * first_edge
    for i in range(count):
        edge = first_edge + pieces_per_cell * (i + 1)
        piece = np.uint64(edge)
        total = sums[piece] + means[piece] * (edge - piece)
        cells[i] = (total - sum_before) / pieces_per_cell
        sum_before = total


@inner
def _hashed(index: int, key: int) -> float:
    """Hash an index to a uniform number of mean 0 and variance 1, so that a place always gets the same one."""
    # numba widens every result to 64 bits. Cutting each back to 32 lets the hash vectorize.
    bits = np.uint32(np.uint32(index) * np.uint32(0x9E3779B1))
    bits = np.uint32(bits + np.uint32(key))
    bits = np.uint32(bits ^ (bits >> np.uint32(16)))
    bits = np.uint32(bits * np.uint32(0x7FEB352D))
    bits = np.uint32(bits ^ np.uint32(key >> 32))
    bits = np.uint32(bits ^ (bits >> np.uint32(15)))
    bits = np.uint32(bits * np.uint32(0x846CA68B))
    return float(np.int32(bits)) * (math.sqrt(3) / 2**31)

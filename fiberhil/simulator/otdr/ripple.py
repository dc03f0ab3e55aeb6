"""The fiber's own ripple: how much more or less than usual each stretch of glass scatters.

It belongs to a place on the fiber, so it is the same at any pulse and spacing, and in part mirrored from the far end.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.jit import inner, kernel

_BLOCK_M = 512.0  # the slow part is straight over this length, and the grains are drawn by halving it

# The correlation of the two ends' ripples, as on a real cable. The rest is interference, which each laser has its own of.
_BOTH_ENDS, _FAR_KEY = 0.4, 0x5DEECE66D


class Ripple(NamedTuple):
    key: int
    grain_sqrt_m: float  # relative ripple, which averages out as 1 / √length
    slow: float  # relative ripple at the end of each block
    far_end_m: float  # where on the fiber the OTDR stands when it looks back; NaN at the near end


@inner
def _uniform(index: int, key: int) -> float:
    """Hash an index to a number of mean 0 and variance 1, so that a place always has the same one."""
    bits = np.uint32(np.uint32(np.uint32(index) * np.uint32(0x9E3779B1)) + np.uint32(key))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    bits = np.uint32(bits ^ np.uint32(key >> 32))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
    return float(np.int32(bits)) * (math.sqrt(3) / 2**31)


@kernel
def _pieces(ripple: Ripple, low_m: float, high_m: float, longest_m: float) -> tuple[Array, int, float]:
    """Return the mean ripple of equal pieces that cover a stretch, the first one's number, and their length.

    Halving a piece keeps its mean, and draws how its halves differ: Lévy's construction of a random walk.
    """
    length_m, key = _BLOCK_M, ripple.key
    first = math.floor(low_m / length_m)
    means = np.empty(math.floor(high_m / length_m) - first + 1)
    for i in range(len(means)):
        means[i] = ripple.grain_sqrt_m / math.sqrt(length_m) * _uniform(first + i, key)
    while length_m > longest_m:
        key += 0x632BE59BD9B4E019
        halves, spread = np.empty(2 * len(means)), ripple.grain_sqrt_m / math.sqrt(length_m)
        for i in range(len(means)):
            half = spread * _uniform(first + i, key)
            halves[2 * i], halves[2 * i + 1] = means[i] + half, means[i] - half
        length_m /= 2
        start = math.floor(low_m / length_m)
        means = halves[start - 2 * first : math.floor(high_m / length_m) - 2 * first + 1]
        first = start
    return means, first, length_m


@kernel
def fill(ripple: Ripple, start_m: float, spacing_m: float, out: Array) -> None:
    """Fill in the relative ripple of each cell. Cell i lies between samples i − 1 and i."""
    _fill(ripple, start_m, spacing_m, out)
    if not math.isnan(ripple.far_end_m):
        own = np.empty(len(out))
        _fill(
            Ripple(ripple.key ^ _FAR_KEY, ripple.grain_sqrt_m, ripple.slow, ripple.far_end_m),
            start_m,
            spacing_m,
            own,
        )
        for i in range(len(out)):
            out[i] = _BOTH_ENDS * out[i] + math.sqrt(1 - _BOTH_ENDS**2) * own[i]


@kernel
def _fill(ripple: Ripple, start_m: float, spacing_m: float, out: Array) -> None:
    count, mirrored = len(out), not math.isnan(ripple.far_end_m)
    low_m = ripple.far_end_m - start_m - (count - 1) * spacing_m if mirrored else start_m - spacing_m
    means, first, length_m = _pieces(ripple, low_m, low_m + (count + 1) * spacing_m, spacing_m)
    sums, total = np.empty(len(means)), 0.0
    pieces = round(_BLOCK_M / length_m)
    for block in range(first // pieces, (first + len(means)) // pieces + 1):
        here, there = (
            ripple.slow * _uniform(block, ~ripple.key),
            ripple.slow * _uniform(block + 1, ~ripple.key),
        )
        offset, slope = block * pieces - first, (there - here) / pieces
        for i in range(max(offset, 0), min(offset + pieces, len(means))):
            sums[i] = total
            means[i] += here + slope * (i - offset + 0.5)
            total += means[i]
    cells = out[::-1] if mirrored else out
    place, step = low_m / length_m - first, spacing_m / length_m
    before = means[0] * place
    for i in range(count):
        edge = place + step * (i + 1)
        piece = np.uint64(edge)
        total = sums[piece] + means[piece] * (edge - piece)
        cells[i], before = (total - before) / step, total

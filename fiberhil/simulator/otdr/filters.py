"""The running means and poles that stand for the pulse's width and for an instrument's filters."""

import math

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.jit import inner, kernel


def running_mean(values: Array, width: float) -> None:
    """Replace each value by the mean of the last `width` of them, which need not be a whole number.

    Before its first value, the signal is taken to be constant.
    """
    if width > 1:
        _running_mean(values, width, np.empty(len(values) + 1))


def smooth(values: Array, width: float) -> None:
    """Apply an instrument's digital filter in place: two running means of `width` samples."""
    if width > 1:
        running_mean(values, width)
        running_mean(values, width)


@kernel
def _running_mean(values: Array, width: float, sums: Array) -> None:
    count = len(values)
    whole = math.floor(width)
    fraction = width - whole

    # Sum from the far end, so that the sums and their rounding errors are small where the signal is.
    beyond = 0.0
    sums[count] = 0.0
    for i in range(count - 1, -1, -1):
        beyond += values[i]
        sums[i] = beyond

    first = values[0]
    for i in range(min(whole, count)):
        values[i] = (sums[0] - sums[i + 1] + first * (width - i - 1)) / width
    if whole < count:
        # These views give every array the same index, which lets the loop vectorize.
        later = values[whole:]
        from_oldest = sums[:-1]
        from_second_oldest = sums[1:]
        after_newest = sums[whole + 1 :]
        for i in range(len(later)):
            from_start = fraction * from_oldest[i] + (1 - fraction) * from_second_oldest[i]
            later[i] = (from_start - after_newest[i]) / width


@inner
def pole(length_m: float, spacing_m: float) -> float:
    """Return the share that is kept from one sample to the next, of what falls by a factor of e over `length_m`."""
    if length_m > 0:
        return math.exp(-spacing_m / length_m)
    return 0.0


@inner
def delaying_pole(length_m: float, spacing_m: float) -> float:
    """Return the pole that delays a signal by `length_m` on average, even where that is less than a sample."""
    if length_m < spacing_m:
        return length_m / (length_m + spacing_m)
    return pole(length_m + spacing_m / 2, spacing_m)

"""The one noise model behind every standard error: of a trace's backscatter, and of the difference of two traces.

Noise is estimated from second differences, which remove any slope, and from their medians, which ignore the few steps.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from fiberhil.core.units import TRACE_DB_PER_NEPER, Array

# The standard deviation of rounding to a SOR file's 0.001 dB.
RESOLUTION_DB = 0.0003
# Assumed where too little fiber shows to measure the ripple. Real traces have 0.003 to 0.05 dB.
_USUAL_RIPPLE_DB = 0.02
# Real ripple falls as this power of the averaged length, from 0.009 dB at 100 ns to 0.003 dB at 3 µs.
_RIPPLE_EXPONENT = -0.3
# The standard deviation of a normal distribution, divided by the median of its absolute values.
SIGMA_PER_MEDIAN = 1.4826
# A second difference, a - 2b + c, has 1 + 4 + 1 times the variance of one value.
_SECOND_DIFFERENCE_GAIN = np.sqrt(6)
# A median of fewer independent values is too rough to use.
_FEWEST_VALUES = 12
# More values than this cost time and hardly improve an estimate.
_MOST_VALUES = 4000
# A slow receiver's noise shows in full only between cells that lie many pulses apart.
_LONG_LAG_PULSES = 8
# A short or crowded link has no room for that, and gets this lag.
_SHORT_LAG_PULSES = 2
# Means are studied at this many lengths. The first is a pulse, and each is three times the one before.
_LENGTHS = 6


@dataclass(frozen=True)
class Noise:
    """The scatter of single cells, and of means of many cells.

    Noise is correlated from cell to cell, and ripple varies slowly, so a mean scatters more than it would with white noise.

    Attributes
    ----------
    sigma_db : array
        [dB] The standard deviation of each cell that the noise was measured on.
    lengths : array
        [cells] The lengths of the means that were studied, starting with 1.
    relative_sigma : array
        The standard deviation of a mean of each length, divided by that of a single cell.
    """

    sigma_db: Array
    lengths: Array
    relative_sigma: Array

    @classmethod
    def measured(
        cls, values_db: Array, cells: Array, noise_to_signal: Array, pulse: int, has_ripple: bool
    ) -> "Noise":
        """Measure the noise on cells of plain fiber.

        Parameters
        ----------
        values_db : array
            [dB] The level of each cell, or the difference between two traces there.
        cells : array
            The index of each cell, in rising order. There may be gaps.
        noise_to_signal : array
            The receiver's noise divided by the light, at each cell.
        pulse : int
            [cells] The pulse's length.
        has_ripple : bool
            Whether the values hold the fiber's ripple. It cancels in the difference of two traces.
        """
        lag = _lag(cells, pulse)
        sigma_db = _sigma_of_cells_db(values_db, cells, noise_to_signal, lag, has_ripple)
        lengths, relative_sigma = _sigma_of_means(values_db, cells, sigma_db, pulse, lag)
        return cls(sigma_db, lengths, relative_sigma)

    def variance_inflation(self, count: Array) -> Array:
        """Return the variance of a mean of `count` cells, divided by what it would be for white noise."""
        log_sigma = np.interp(np.log(count), np.log(self.lengths), np.log(self.relative_sigma))
        return np.exp(log_sigma) ** 2 * count


def _lag(cells: Array, pulse: int) -> int:
    """Return how many cells apart the three values of a second difference are taken."""
    long_lag = _LONG_LAG_PULSES * pulse
    usable = len(_unbroken_starts(cells, 2 * long_lag, stride=1))
    needed = max(len(cells) / 3, _FEWEST_VALUES * long_lag)
    if usable < needed:
        return _SHORT_LAG_PULSES * pulse
    return long_lag


def _unbroken_starts(cells: Array, span: int, stride: int) -> Array:
    """Return the indices into `cells`, `stride` apart, from which `span` more cells follow without a gap."""
    starts = np.arange(0, len(cells) - span, stride)
    return starts[cells[starts + span] - cells[starts] == span]


def _robust_sigma(values: Array) -> float:
    """Return the standard deviation of values about zero, from the median of their sizes."""
    middle = len(values) // 2
    median = np.partition(np.abs(values), middle)[middle]
    return SIGMA_PER_MEDIAN * float(median)


def _sigma_of_cells_db(
    values_db: Array, cells: Array, noise_to_signal: Array, lag: int, has_ripple: bool
) -> Array:
    """Return each cell's standard deviation. It is measured in groups of like brightness, and interpolated."""
    stride = len(cells) // _MOST_VALUES + 1
    starts = _unbroken_starts(cells, 2 * lag, stride)
    receiver_db = TRACE_DB_PER_NEPER * noise_to_signal
    if len(starts) < _FEWEST_VALUES:
        return np.hypot(_USUAL_RIPPLE_DB, receiver_db)

    starts = starts[np.argsort(noise_to_signal[starts + lag])]  # from the brightest to the dimmest
    sorted_ratios = noise_to_signal[starts + lag]
    differences_db = values_db[starts] - 2 * values_db[starts + lag] + values_db[starts + 2 * lag]
    scaled = differences_db / (_SECOND_DIFFERENCE_GAIN * sorted_ratios)

    group_ratios = []
    group_sigmas_db = []
    smallest_group = 2 * _FEWEST_VALUES * max(lag // stride, 1)
    for first, stop in itertools.pairwise(_group_bounds(sorted_ratios, smallest_group)):
        ratio = sorted_ratios[(first + stop) // 2]
        group_ratios.append(ratio)
        group_sigmas_db.append(max(ratio * _robust_sigma(scaled[first:stop]), RESOLUTION_DB))
    sigma_db = np.exp(np.interp(np.log(noise_to_signal), np.log(group_ratios), np.log(group_sigmas_db)))

    # Past the dimmest group the scatter grows with the receiver's noise, but the part that is ripple does not.
    extrapolated_db = sigma_db * np.maximum(noise_to_signal / group_ratios[-1], 1)
    if has_ripple:
        return np.minimum(extrapolated_db, np.hypot(sigma_db, receiver_db))
    return extrapolated_db


def _group_bounds(sorted_ratios: Array, smallest_group: int) -> list[int]:
    """Divide the values into groups that each span a factor of two in the light, or more if they would be too small."""
    bounds = [0]
    while True:
        first = bounds[-1]
        half_as_bright = int(np.searchsorted(sorted_ratios, 2 * sorted_ratios[first]))
        stop = max(half_as_bright, first + smallest_group)
        if stop > len(sorted_ratios) - smallest_group:
            return [*bounds, len(sorted_ratios)]
        bounds.append(stop)


def _sigma_of_means(
    values_db: Array, cells: Array, sigma_db: Array, pulse: int, lag: int
) -> tuple[Array, Array]:
    """Return some lengths, and the standard deviation of a mean of each length relative to that of a single cell."""
    running_sum_db = np.concatenate([[0], np.cumsum(values_db)])
    lengths = [1]
    relative_sigmas = [1.0]
    for power in range(_LENGTHS):
        length = max(pulse, 2) * 3**power
        measured = _relative_sigma(running_sum_db, cells, sigma_db, length, lag)
        if measured is not None:
            # No noise averages out faster than white noise does.
            white_noise_sigma = relative_sigmas[-1] * np.sqrt(lengths[-1] / length)
            relative_sigma = max(measured, white_noise_sigma)
        elif power > 1:
            relative_sigma = relative_sigmas[-1] * (length / lengths[-1]) ** _RIPPLE_EXPONENT
        else:
            relative_sigma = relative_sigmas[-1]  # over a few pulses, averaging may gain nothing
        lengths.append(length)
        relative_sigmas.append(relative_sigma)
    # A short mean scatters at least as much as any longer one.
    never_rising = np.maximum.accumulate(relative_sigmas[::-1])[::-1]
    return np.array(lengths), never_rising


def _relative_sigma(
    running_sum_db: Array, cells: Array, sigma_db: Array, length: int, lag: int
) -> float | None:
    """Measure the scatter of means of `length` cells, relative to a single cell's. Return None if too few fit."""
    spacing = max(length, lag)
    stride = max(length // 3, len(cells) // _MOST_VALUES, 1)
    starts = _unbroken_starts(cells, 2 * spacing + length - 1, stride)
    # Skip the cells where rounding dominates. Its errors are independent, and hide how correlated the other noise is.
    starts = starts[sigma_db[starts + spacing] > 2 * RESOLUTION_DB]
    independent = len(starts) * stride / spacing
    if independent < _FEWEST_VALUES:
        return None

    def sums_db(first: Array) -> Array:
        return running_sum_db[first + length] - running_sum_db[first]

    differences_db = sums_db(starts) - 2 * sums_db(starts + spacing) + sums_db(starts + 2 * spacing)
    sigma = _robust_sigma(differences_db / (length * _SECOND_DIFFERENCE_GAIN * sigma_db[starts + spacing]))
    # A median of few values is often too low, so it is raised by its own standard error.
    return sigma * (1 + independent**-0.5)

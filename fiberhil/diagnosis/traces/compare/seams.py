"""Find where a trace is stitched together from two gain ranges, by the change in its noise.

Along a fiber the noise in dB only grows, as the light weakens. So there is a seam where the noise falls, or where it
rises by more than the weaker light explains.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.measure.noise import SIGMA_PER_MEDIAN

# The noise on the two sides of a seam must differ by at least this factor. On a real OTDR it was 3.
SEAM_NOISE_RATIO = 1.8
# It must also differ by this many standard errors, since many places are tried.
_SEAM_SIGMAS = 4.0
# The noise is measured in blocks of this many pulses, so that a step spoils only one or two blocks.
_BLOCK_PULSES = 2
# A pulse counts as at least this many values, so that a block has enough for a standard deviation.
_FEWEST_PULSE_VALUES = 3
# Each side of a place is judged by at least this many blocks, and on a long trace by this share of all blocks.
_FEWEST_BLOCKS = 7
_SIDE_SHARE = 1 / 30
# Noise cannot be measured below the resolution of a SOR file.
_LEAST_NOISE_DB = 0.001
# The standard error of a median, divided by that of a mean.
_MEDIAN_INEFFICIENCY = 1.25


def find_seams(level_change_db: Array, noise_to_signal: Array, pulse: int) -> list[int]:
    """Return the index of the first value after each seam.

    Parameters
    ----------
    level_change_db : array
        [dB] The difference of two shots, in which the fiber's ripple cancels.
    noise_to_signal : array
        The receiver's noise divided by the light, at each value.
    pulse : int
        The pulse's length, in values.
    """
    block = _BLOCK_PULSES * max(pulse, _FEWEST_PULSE_VALUES)
    blocks = len(level_change_db) // block
    side = max(_FEWEST_BLOCKS, round(_SIDE_SHARE * blocks))
    if blocks < 2 * side:
        return []
    scatter_db = level_change_db[: blocks * block].reshape(blocks, block).std(axis=1)
    log_noise = np.log(np.hypot(scatter_db, _LEAST_NOISE_DB))
    at_block_middles = noise_to_signal[block // 2 :: block]
    log_expected_noise = np.log(at_block_middles[:blocks])

    change = _change_of_the_median(log_noise, side)
    # At a large loss, the light and the noise change at slightly different places. So allow for any change nearby.
    explained = np.ptp(sliding_window_view(log_expected_noise, 2 * side), axis=1)
    contrast = np.maximum(-change, change - explained)
    block_sigma = SIGMA_PER_MEDIAN * np.median(np.abs(np.diff(log_noise))) / np.sqrt(2)
    change_sigma = _MEDIAN_INEFFICIENCY * block_sigma * np.sqrt(2 / side)
    least_contrast = max(np.log(SEAM_NOISE_RATIO), _SEAM_SIGMAS * change_sigma)

    seams = []
    while contrast.max() > least_contrast:
        best = int(contrast.argmax())
        first_after = best + _best_split(log_noise[best : best + 2 * side])
        seams.append(first_after * block)
        contrast[max(best - side, 0) : best + side + 1] = 0
    return sorted(set(seams))


def _change_of_the_median(values: Array, side: int) -> Array:
    """Return, for each i, the median of the `side` values from i + side on, minus that of the `side` values from i on."""
    medians = np.median(sliding_window_view(values, side), axis=1)
    return medians[side:] - medians[:-side]


def _best_split(values: Array) -> int:
    """Return where one step best fits the values, by least squares."""
    counts_before = np.arange(1, len(values))
    counts_after = len(values) - counts_before
    sums_before = np.cumsum(values - values.mean())[:-1]
    explained = sums_before**2 / (counts_before * counts_after)
    return int(counts_before[np.argmax(explained)])

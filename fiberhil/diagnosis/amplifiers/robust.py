"""Statistics of a series of readings that a gap or a wild poll does not upset. NaN is a reading that is lacking."""

import numpy as np

from fiberhil.core.units import Array

_TRIMMED_SHARE = 0.05  # of the values at each end, which a range leaves out
_DIGITS = (1.0, 0.1)  # to which coarse readings are rounded
FINEST_DIGIT = 0.01
_LEAST_READING = -45.0  # a lower one is a monitor's floor or a placeholder, and is often a whole number
# The standard deviation of normal noise, over the median size of its second differences.
_MEDIAN_BEND_TO_SIGMA = 0.6


def filled(values: Array) -> Array:
    """Return the values with each NaN replaced by the last known value before it, or else by the first."""
    is_known = ~np.isnan(values)
    if is_known.all() or not is_known.any():
        return values
    places = np.where(is_known, np.arange(len(values)), is_known.argmax())
    return values[np.maximum.accumulate(places)]


def median_of(values: Array, where: Array | bool = True) -> float:
    """Return the median of the known values at these polls, or NaN if there is none."""
    known = np.sort(values[where & ~np.isnan(values)])  # several times as quick as np.median, for a short log
    if not len(known):
        return np.nan
    return float(known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2


def trimmed_range(values: Array, share: float = _TRIMMED_SHARE) -> tuple[float, float]:
    """Return the lowest and the highest value, after leaving out this share at each end, and at least one value."""
    ordered = np.sort(values)
    left_out = max(int(share * len(ordered)), 1)
    left_out = min(left_out, (len(ordered) - 1) // 2)
    return float(ordered[left_out]), float(ordered[-1 - left_out])


def spread(values: Array) -> float:
    """Return the width of the range in which nearly all of the values lie."""
    if not len(values):
        return 0.0
    lowest, highest = trimmed_range(values)
    return highest - lowest


def without_spikes(values: Array) -> Array:
    """Return the median of each value and its two neighbors. At each end, it is the median of the nearest three."""
    if len(values) < 3:
        return values
    before = values[:-2]
    middle = values[1:-1]
    after = values[2:]
    lower = np.minimum(before, middle)
    upper = np.maximum(before, middle)
    medians = np.maximum(lower, np.minimum(upper, after))
    return np.concatenate([medians[:1], medians, medians[-1:]])


def noise_of(values: Array) -> float:
    """Return the standard deviation of the noise from poll to poll. A slow drift or a step does not count."""
    return _MEDIAN_BEND_TO_SIGMA * median_of(np.abs(np.diff(values, 2)))


def last_digit(values: Array) -> float:
    """Return the step to which these readings are rounded: 1, 0.1 or 0.01."""
    known = values[np.isfinite(values) & (values > _LEAST_READING)]
    for digit in _DIGITS:
        counts = known / digit
        if np.abs(counts - np.rint(counts)).max(initial=0) < 1e-3:
            return digit
    return FINEST_DIGIT

"""Measure the noise of a trace from its samples."""

import numpy as np

from fiberhil.core.units import Array

# One and two standard deviations above the mean: both lie above any instrument's floor.
_QUANTILES = (0.8413, 0.97725)


def noise_level_db(level_db: Array) -> float:
    """Return the level of the noise's standard deviation, from a stretch that holds no event.

    The stretch may lie past the fiber's end, where half of the samples are clipped, or on the fiber,
    where the result includes the ripple and so is an upper bound.
    """
    power = 10 ** (np.asarray(level_db, float) / 5)
    if power.min() > power.max() / 10:  # on the fiber: take out its slope
        place = np.linspace(-1, 1, len(power))
        power = power - np.polyval(np.polyfit(place, power, min(2, len(power) - 1)), place)
    one, two = np.quantile(power, _QUANTILES)
    return 5 * float(np.log10(max(two - one, 1e-30)))


def trace_noise_db(level_db: Array) -> float:
    """Return the noise level of a whole trace, from its quietest stretches, wherever its events and its end lie."""
    stretches = np.array_split(level_db, max(min(len(level_db) // 100, 24), 1))
    # A stretch that is mostly clipped, at the floor or at the ceiling, shows no noise.
    open_ = [
        part for part in stretches if np.mean(part > part.min()) > 0.2 and np.mean(part == part.max()) < 0.03
    ]
    levels_db = np.array([noise_level_db(part) for part in open_] or [level_db.min()])
    return float(np.median(levels_db[levels_db < levels_db.min() + 2]))

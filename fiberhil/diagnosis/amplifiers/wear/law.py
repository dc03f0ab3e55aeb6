"""Carry a pump's wear on to its limit.

The current is taken to grow, in dB, as a power of the time since the wear began. Neither that power nor that time is
known. Each pair of them is weighed by how well it suits the log, and futures are drawn in proportion to those weights.
So the interval is narrow where the log shows how the growth bends, and wide where it shows only a slope.
"""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array, from_db
from fiberhil.diagnosis.amplifiers.wear.history import HOURS_A_DAY
from fiberhil.diagnosis.amplifiers.wear.trend import WALKS_DB, Trend, fit

# What is expected before the log is seen. All of it is assumed, since no real pump's wear has been measured.
_EXPONENTS = 2.0 ** (
    np.arange(-16, 15) / 10
)  # 0.33 to 2.6; under 1 the wear slows down, and over 1 it speeds up
_USUAL_EXPONENT = 0.85
_EXPONENT_SPREAD = 0.35  # the standard deviation of its logarithm, so that 95 % lie between 0.43 and 1.7
_USUAL_WEAR_DB = 1.5  # the mean of the wear so far, which is more often slight than large
_CURRENT_EXPONENT = 2.0  # a pump wears as the square of its current
# No pump follows a law exactly. These are the standard deviations of the logarithms of its rate and its time left.
_RATE_SPREAD = 0.07
_FUTURE_SPREAD = 0.1
_LEVEL_SPREAD_DB = 0.02  # by which the current at the heaviest load will differ from that of the last day
_LEAST_WALK_SHARE = 0.01  # of the growth within the log, by which it departs from any law

# The times since the wear began that are tried, in lengths of the log: within the log, and then before it.
_AGES = np.concatenate([np.linspace(0.05, 1, 39), 1 + np.geomspace(0.01, 2000, 40)])
_DRAWS = 4000
_SEED = 0  # the same log always gives the same forecast
_LAST_POLLS = 3  # stand for the last day, where polls are rarer than that


class Futures(NamedTuple):
    """Draws of what a pump's wear may be. Each array has a value for each draw.

    Attributes
    ----------
    rates_db_per_h : [dB/h] how fast its current grows now.
    ages_h : [h] how long it has been wearing, at its present load.
    exponents : the power of time that the wear follows.
    peaks_db : [dB over 1 mA] the current that it would draw now, at the heaviest load of the last day.
    paces : by what factor the time left is longer than the law says.
    """

    rates_db_per_h: Array
    ages_h: Array
    exponents: Array
    peaks_db: Array
    paces: Array

    def hours_to(self, limit_db: float) -> Array:
        """Return when the current reaches a limit [h] in each draw. It is infinite where the current does not grow."""
        is_growing = self.rates_db_per_h > 0
        worn_db = np.where(is_growing, self.rates_db_per_h * self.ages_h / self.exponents, np.nan)
        spare_db = np.maximum(limit_db - self.peaks_db, 0)
        hours = self.ages_h * ((1 + spare_db / worn_db) ** (1 / self.exponents) - 1)
        return np.where(is_growing, self.paces * hours, np.inf)


def draw_futures(trend: Trend) -> Futures:
    """Return draws of a growing current's law, in proportion to their probability."""
    before_the_end = _wearing_time_before_the_end(trend)
    length = before_the_end[0]
    exponents, ages = (grid.ravel() for grid in np.meshgrid(_EXPONENTS, length * _AGES, indexing="ij"))
    # Each curve is the wear at each block less that of now, for a present slope of 1.
    curves = ages / exponents * (np.maximum(1 - before_the_end[:, None] / ages, 0) ** exponents - 1)

    is_allowed = min(_LEAST_WALK_SHARE * trend.growth.rise_db, WALKS_DB[-1]) <= WALKS_DB
    fits = fit(curves, trend.current_db, trend.growth.covariances[is_allowed])
    slopes_db = np.maximum(fits.scales_db, fits.errors_db)
    log_weights = fits.log_likelihoods + np.log(fits.errors_db / slopes_db)  # any order of size is as likely
    log_weights += _log_prior(exponents, worn_db=slopes_db * ages / exponents)
    weights = np.exp(log_weights - log_weights.max()).ravel()

    rng = np.random.default_rng(_SEED)
    drawn = rng.choice(len(weights), _DRAWS, p=weights / weights.sum())
    curve = drawn % len(ages)
    rises = -curves[0, curve]  # within the log, for a slope of 1
    errors_db = np.hypot(fits.errors_db.ravel()[drawn], trend.drift_db / rises)
    rates_db_per_h = rng.normal(fits.scales_db.ravel()[drawn], errors_db) / trend.duration_h
    rates_db_per_h *= rng.lognormal(0, _RATE_SPREAD, _DRAWS)
    return Futures(
        rates_db_per_h=rates_db_per_h,
        ages_h=ages[curve] * trend.duration_h,
        exponents=exponents[curve],
        peaks_db=rng.normal(_peak_db(trend, float(np.median(rates_db_per_h))), _LEVEL_SPREAD_DB, _DRAWS),
        paces=rng.lognormal(0, _FUTURE_SPREAD, _DRAWS),
    )


def _wearing_time_before_the_end(trend: Trend) -> Array:
    """Return the time from each block to the last poll, in lengths of the log at the load of the last day.

    An hour under a heavier load counts as more.
    """
    demand_db = trend.growth.demand_db
    is_recent = trend.progress >= min(1 - HOURS_A_DAY / trend.duration_h, trend.progress[-1])
    paces = from_db(_CURRENT_EXPONENT * (demand_db - demand_db[-1]))
    paces /= paces[is_recent].mean()
    paces_to_the_next = (paces + np.append(paces[1:], paces[-1])) / 2
    times_to_the_next = paces_to_the_next * np.diff(trend.progress, append=1)
    return np.cumsum(times_to_the_next[::-1])[::-1]


def _log_prior(exponents: Array, worn_db: Array) -> Array:
    """Return how likely each pair of an exponent and an age is, before the log is seen."""
    by_exponent = -((np.log(exponents / _USUAL_EXPONENT) / _EXPONENT_SPREAD) ** 2) / 2
    # The wear so far has a gamma distribution of shape 1/2. This is the density of its logarithm.
    by_wear = np.log(worn_db) / 2 - worn_db / (2 * _USUAL_WEAR_DB)
    widths = np.gradient(np.log(_AGES))  # the ages are not evenly spaced
    return by_exponent + by_wear + np.tile(np.log(widths), len(_EXPONENTS))


def _peak_db(trend: Trend, rate_db_per_h: float) -> float:
    """Return the highest current of the last day, as it would be with the wear of now."""
    history = trend.history
    hours_ago = history.time_h[-1] - history.time_h
    is_recent = hours_ago <= HOURS_A_DAY
    # The newest poll was smoothed with the two before it, and so shows the wear of the poll before.
    hours_ago[-1] = hours_ago[-2]
    is_recent[-_LAST_POLLS:] = True
    brought_up_to_date_db = history.current_db + rate_db_per_h * hours_ago
    return float(brought_up_to_date_db[is_recent].max())

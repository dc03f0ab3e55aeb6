"""Tell the growth of a pump's current from all else that moves it, by generalized least squares.

The current is a curve of wear, plus a smooth law of load and temperature, plus a daily cycle, plus an offset after each
step, plus a random walk, plus noise. The random walk stands for whatever is not reported, such as the weather. Its size
is estimated from the log, so a current that wanders needs more growth before it is said to wear.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.wear.history import HOURS_A_DAY, History

_MAX_BLOCKS = 40  # polls are averaged in blocks, so that a long log costs no more than a short one
_UNKNOWN_LEVEL_DB = 10.0  # the standard deviation that stands for "anything"
_DAILY_CYCLE_DB = 0.05  # the assumed size of a daily cycle that no reading explains
_LEFT_BY_THE_TEMPERATURE = 0.1  # the share of that which is assumed where the temperature is reported
# The sizes that are tried: of the random walk over the whole log, and of the offset that a step brings.
WALKS_DB = np.geomspace(0.002, 1, 9)
_STEP_OFFSETS_DB = (0.02, 0.3)
# Growth is looked for from each of these shares of the log on, since wear may have begun within it.
_ONSETS = np.array([0, 1 / 2, 5 / 6])
_STANDARD_ERRORS = 3.5  # growth of so many is sure; this allows for the three onsets that are tried
_MONITOR_DRIFT_DB = 0.003  # assumed, in a week; it grows as the square root of the time
# The seasons move a current steadily, as wear does. The size of its unexplained daily cycle shows by how much.
# A room is assumed to drift by a twentieth of its daily swing in a day, and by five times that swing at the most.
_SEASON_PER_DAY = 0.05
_WHOLE_SEASON = 5.0


class Fits(NamedTuple):
    """Curves that were fitted to a current. Each field is an array of (noise models, curves).

    Attributes
    ----------
    scales_db : [dB] what each curve is multiplied by.
    errors_db : [dB] the standard error of that.
    log_likelihoods : how well each fits at its best scale.
    """

    scales_db: Array
    errors_db: Array
    log_likelihoods: Array


def fit(curves: Array, current_db: Array, covariances: Array) -> Fits:
    """Fit each column of `curves` by itself to a current, under each of the covariances of all else that moves it."""
    columns = np.column_stack([current_db, curves])
    weighted = np.linalg.solve(covariances, columns[None])
    with_the_current = current_db @ weighted
    with_themselves = (curves * weighted[:, :, 1:]).sum(axis=1)
    scales_db = with_the_current[:, 1:] / with_themselves
    chi_squares = with_the_current[:, :1] - scales_db**2 * with_themselves
    log_determinants = np.linalg.slogdet(covariances).logabsdet
    return Fits(scales_db, with_themselves**-0.5, -(chi_squares + log_determinants[:, None]) / 2)


class Growth(NamedTuple):
    """A straight growth from some onset on, as fitted to a pump's history.

    Attributes
    ----------
    rise_db : [dB] by how much the current has grown within the log.
    rate_db_per_h, error_db_per_h : [dB/h] how fast it grows, and the standard error of that.
    demand_db : [dB] by how much the load and the temperature raise the current in each block, about any level.
    covariances : [dB²] of all that is no wear, between the blocks, for each of `WALKS_DB`.
    log_likelihood : how well it fits.
    """

    rise_db: float
    rate_db_per_h: float
    error_db_per_h: float
    demand_db: Array
    covariances: Array
    log_likelihood: float

    @property
    def least_rate_db_per_h(self) -> float:
        """The rate from which such growth is sure."""
        return _STANDARD_ERRORS * self.error_db_per_h

    @property
    def is_sure(self) -> bool:
        return self.rate_db_per_h > self.least_rate_db_per_h


class Trend:
    """The straight growth that suits a pump's history best.

    Attributes
    ----------
    history : History
    duration_h : [h] from its first poll to its last.
    progress : the time of each block of polls, from 0 at the first poll to 1 at the last.
    current_db : [dB] the mean current of each block, less that of all.
    drift_db : [dB] the standard deviation of a steady drift over the log that is no wear, and that looks like it.
    growth : the likeliest growth that is sure or, if none is, that over the whole log.
    """

    def __init__(self, history: History) -> None:
        self.history = history
        self.duration_h = float(history.time_h[-1] - history.time_h[0])
        blocks = min(len(history), _MAX_BLOCKS)
        self._block_of_poll = np.arange(len(history)) * blocks // len(history)
        self._polls_in_block = np.bincount(self._block_of_poll)
        self.progress = _means((history.time_h - history.time_h[0]) / self.duration_h, self._block_of_poll)
        self.current_db = _means(history.current_db - history.current_db.mean(), self._block_of_poll)

        phase = 2 * np.pi * history.time_h / HOURS_A_DAY
        self._daily_terms = _DAILY_CYCLE_DB * np.column_stack([np.sin(phase), np.cos(phase)])
        self._variance = history.noise_db**2 + history.rounding_db**2 + _MONITOR_DRIFT_DB**2  # of one poll
        self.drift_db = self._drift_db()
        self.growth = self._best_growth()

    def _best_growth(self) -> Growth:
        of_the_load = self._load_covariances()
        others = self._other_covariances()
        covariances = np.concatenate([load + others for load in of_the_load])
        ramps = np.maximum(self.progress[:, None] - _ONSETS, 0)
        ramps = ramps[
            :, ramps[-1] > 0
        ]  # polls that are spread very unevenly leave no block after a late onset
        fits = fit(ramps, self.current_db, covariances)

        growths = []
        for ramp, model in enumerate(fits.log_likelihoods.argmax(axis=0)):
            slope_db = float(fits.scales_db[model, ramp])
            growing_share = float(1 - _ONSETS[ramp])
            error_db = math.hypot(fits.errors_db[model, ramp], self.drift_db / growing_share)
            residuals_db = self.current_db - slope_db * ramps[:, ramp]
            load_covariance = of_the_load[model // len(others)]
            growth = Growth(
                rise_db=slope_db * growing_share,
                rate_db_per_h=slope_db / self.duration_h,
                error_db_per_h=error_db / self.duration_h,
                demand_db=load_covariance @ np.linalg.solve(covariances[model], residuals_db),
                covariances=load_covariance + others,
                log_likelihood=float(fits.log_likelihoods[model, ramp]),
            )
            growths.append(growth)
        sure = [growth for growth in growths if growth.is_sure]
        return max(sure, key=lambda growth: growth.log_likelihood, default=growths[0])

    def _drift_db(self) -> float:
        days = self.duration_h / HOURS_A_DAY
        by_the_monitors_db = _MONITOR_DRIFT_DB * math.sqrt(max(days / 7, 1))
        by_the_season_db = self._daily_cycle_db() * min(_SEASON_PER_DAY * days, _WHOLE_SEASON)
        return math.hypot(self.history.rounding_db, by_the_monitors_db, by_the_season_db)

    def _daily_cycle_db(self) -> float:
        """Return the amplitude of the daily cycle that no reading explains [dB].

        The blocks of a long log average that cycle away, so it is fitted to how the polls vary within them.
        """
        history = self.history
        is_first = np.diff(self._block_of_poll + history.segments, prepend=-1) > 0
        stretch_of_poll = np.cumsum(is_first) - 1

        def varying(values: Array) -> Array:
            return values - _means(values, stretch_of_poll)[stretch_of_poll]

        current_db = varying(history.current_db)
        terms = varying(history.terms)
        unexplained_db = current_db - terms @ _slopes(terms, current_db, self._variance)
        return _DAILY_CYCLE_DB * math.hypot(
            *_slopes(varying(self._daily_terms), unexplained_db, self._variance)
        )

    def _load_covariances(self) -> list[Array]:
        """Return the covariance that load and temperature give the blocks, for each size of a step's offset.

        A step may light other channels, which moves the current by more than the total powers tell.
        """
        terms = _means(self.history.terms, self._block_of_poll)
        by_the_law = terms @ terms.T
        segments = self.history.segments - self.history.segments[0]
        if not segments[-1]:
            return [by_the_law]
        shares = np.zeros((len(terms), segments[-1] + 1))  # of each block's polls, in each segment
        np.add.at(shares, (self._block_of_poll, segments), 1 / self._polls_in_block[self._block_of_poll])
        shared = shares @ shares.T
        return [by_the_law + offset_db**2 * shared for offset_db in _STEP_OFFSETS_DB]

    def _other_covariances(self) -> Array:
        """Return the covariance of the level, the daily cycle, the noise and the random walk, for each of `WALKS_DB`."""
        variances = self._variance / self._polls_in_block + (self.history.rounding_db / 2) ** 2
        daily_terms = _means(self._daily_terms, self._block_of_poll)
        if self.history.has_temperature:  # then the daily cycle shows how the current follows that
            daily_terms *= _LEFT_BY_THE_TEMPERATURE
        steady = _UNKNOWN_LEVEL_DB**2 + daily_terms @ daily_terms.T + np.diag(variances)
        walk = np.minimum.outer(self.progress, self.progress)
        return steady + WALKS_DB[:, None, None] ** 2 * walk


def _means(values: Array, group_of_poll: Array) -> Array:
    """Return the mean of each group of polls, along the first axis. Groups are numbered in order, from 0."""
    counts = np.bincount(group_of_poll)
    sums = np.add.reduceat(values, np.cumsum(counts) - counts)
    return (sums.T / counts).T


def _slopes(terms: Array, values_db: Array, variance: float) -> Array:
    """Fit terms whose slopes each have a standard deviation of 1 before the log is seen."""
    return np.linalg.solve(terms.T @ terms + variance * np.eye(terms.shape[1]), values_db @ terms)

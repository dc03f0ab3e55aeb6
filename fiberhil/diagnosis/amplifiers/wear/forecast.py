"""For each pump of an amplifier: whether it wears, how fast, and how long it has left."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.faults import PUMP_FAULTS
from fiberhil.core.units import Array, to_db
from fiberhil.diagnosis.amplifiers.checks.alarms import current_limit_ma
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.amplifiers.wear.history import History, history_of
from fiberhil.diagnosis.amplifiers.wear.law import Futures, draw_futures
from fiberhil.diagnosis.amplifiers.wear.trend import Growth, Trend

LEAST_POLLS = 20  # with fewer, a log cannot show how much its current wanders
_QUANTILES = (0.5, 0.025, 0.975)  # the median, and an interval that holds 95 %
_INTERVAL_SIGMAS = 1.96  # the same interval, of a normal distribution
_RECENT_SHARE = 1 / 4  # of the log, which is also looked at by itself
# Wear that has just begun is lost among the blocks of a long log, so a recent part of so many polls is searched too.
_POLLS_FOR_A_SECOND_LOOK = 100
_RECENT_SIGMAS = 3.0  # standard errors of the recent rate, by which it is sure
_CHANGED_RATIO = 2.0  # the law no longer holds if the recent rate is surely so many times higher or lower


class Estimate(NamedTuple):
    """A value with its 95 % interval."""

    value: float
    low: float
    high: float


class Wear(NamedTuple):
    """What a log shows of one pump's wear.

    Attributes
    ----------
    is_wearing : whether its current grows by more than load, temperature and noise can explain.
    rate_db_per_h : [dB/h] how fast the current grows at the end of the log.
    least_rate_db_per_h : [dB/h] the rate from which this log would show wear.
    hours_to_limit : [h] from the last poll until the current reaches its limit, at the heaviest load of the last day.
        It is None unless the pump is wearing and its limit is known. Its `high` may be infinite.
    """

    is_wearing: bool
    rate_db_per_h: Estimate
    least_rate_db_per_h: float
    hours_to_limit: Estimate | None = None


def forecast(polls: Polls, limits: AmplifierLimits) -> dict[str, Wear]:
    """Return the wear of each pump that has `LEAST_POLLS` polls at work, with its current and a power."""
    wear = {}
    for pump in PUMP_FAULTS:
        if f"{pump}_current_ma" not in polls or len(polls) < LEAST_POLLS:
            continue
        limit_ma = current_limit_ma(polls, pump, limits)
        history = history_of(polls, pump, limit_ma, LEAST_POLLS)
        if history is not None:
            # The pump may have reached its limit, or have been dark, since the last poll of its history.
            hours_since = polls.time_s[-1] / 3600 - history.time_h[-1]
            wear[pump] = _wear_of(Trend(history), limit_ma, float(hours_since))
    return wear


def _wear_of(trend: Trend, limit_ma: float | None, hours_since: float) -> Wear:
    growth = trend.growth
    recent = _recent_part(trend.history)
    if not growth.is_sure:
        if recent is not None and len(recent) >= _POLLS_FOR_A_SECOND_LOOK:
            recent_wear = _wear_of(Trend(recent), limit_ma, hours_since)
            if recent_wear.is_wearing:
                return recent_wear
        margin = _INTERVAL_SIGMAS * growth.error_db_per_h
        rate = Estimate(growth.rate_db_per_h, growth.rate_db_per_h - margin, growth.rate_db_per_h + margin)
        return Wear(False, rate, growth.least_rate_db_per_h)

    futures = draw_futures(trend)
    if recent is not None:
        recent_trend = Trend(recent)
        if _contradicts(recent_trend.growth, futures):  # the wear has stopped, or has entered a new phase
            return _wear_of(recent_trend, limit_ma, hours_since)
    hours_to_limit = None
    if limit_ma is not None:
        hours = futures.hours_to(float(to_db(limit_ma))) - hours_since
        hours_to_limit = _estimate(np.maximum(hours, 0))
    return Wear(True, _estimate(futures.rates_db_per_h), growth.least_rate_db_per_h, hours_to_limit)


def _recent_part(history: History) -> History | None:
    """Return the last part of a history, or None if it is too short to have one."""
    start_h = history.time_h[-1] - _RECENT_SHARE * (history.time_h[-1] - history.time_h[0])
    recent = history.since(min(start_h, history.time_h[-LEAST_POLLS]))
    if len(recent) == len(history) or recent.time_h[0] == recent.time_h[-1]:
        return None
    return recent


def _contradicts(recent: Growth, futures: Futures) -> bool:
    by_the_law = float(np.median(futures.rates_db_per_h))
    margin = _RECENT_SIGMAS * recent.error_db_per_h
    has_slowed = recent.rate_db_per_h + margin < by_the_law / _CHANGED_RATIO
    has_sped_up = recent.rate_db_per_h - margin > by_the_law * _CHANGED_RATIO
    return has_slowed or has_sped_up


def _estimate(draws: Array) -> Estimate:
    return Estimate(*np.quantile(draws, _QUANTILES, method="nearest").tolist())

"""Find the amplifiers whose readings stop before their table ends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array

_SILENT_POLLS = 2.5  # an amplifier is silent if it misses more polls than this at the end of the table
_PERIOD_QUANTILE = 0.9  # a log's period is this quantile of its steps, which allows for irregular polling
_LONGEST_ROUND_S = 26 * 3600  # in a table of one poll for each amplifier; no two time zones are further apart


class _Logs(NamedTuple):
    """When each amplifier of a table was logged. Each field is an array with one value for each amplifier."""

    poll_count: Array
    period_s: Array
    start_s: Array
    last_poll_s: Array
    end_s: Array  # of its last row, which may hold no reading

    @property
    def usual_end_s(self) -> float:
        return _lower_median(self.end_s)


def with_silences(units: Sequence[Telemetry]) -> list[Telemetry]:
    """Set `silent_until_s` on each amplifier of a table that stops early, and clear it on the others."""
    logs = _Logs(
        poll_count=np.array([len(unit.time_s) for unit in units]),
        period_s=_periods_s(units),
        start_s=np.array([unit.time_s[0] for unit in units]),
        last_poll_s=np.array([unit.time_s[-1] for unit in units]),
        end_s=np.array([unit.silent_until_s or unit.time_s[-1] for unit in units]),
    )
    expected_end_s = _expected_ends_s(logs)
    stops_early = expected_end_s - logs.last_poll_s > _SILENT_POLLS * logs.period_s
    is_stale = _is_stale(logs)

    marked = []
    for index, unit in enumerate(units):
        silent_until_s = None
        if stops_early[index]:
            silent_until_s = float(expected_end_s[index])
        elif is_stale[index]:
            silent_until_s = logs.usual_end_s
        marked.append(replace(unit, silent_until_s=silent_until_s))
    return marked


def _lower_median(values: Array) -> float:
    return float(np.quantile(values, 0.5, method="lower"))


def _periods_s(units: Sequence[Telemetry]) -> Array:
    """Return each amplifier's polling period. One with a single poll gets the median of the others'."""
    periods_s = np.array([_period_s(unit.time_s) for unit in units])
    if np.isnan(periods_s).all():
        if len(units) == 1:
            return np.zeros(1)
        return np.full(len(units), np.inf)  # the table is one round of polls, which takes an unknown time
    periods_s[np.isnan(periods_s)] = np.nanmedian(periods_s)
    return periods_s


def _period_s(time_s: Array) -> float:
    steps_s = np.sort(np.diff(time_s))
    steps_s = steps_s[steps_s > 0]
    if not len(steps_s):
        return np.nan
    return steps_s[int(_PERIOD_QUANTILE * (len(steps_s) - 1))]


def _expected_ends_s(logs: _Logs) -> Array:
    """Return the time until which each amplifier should have reported: the latest end among the logs beside it."""
    # A log may extend the table past its usual end only by as much time as its polls fill. Otherwise a stray row,
    # or a clock that jumps, would make all the other amplifiers seem silent.
    filled_until_s = logs.start_s + logs.period_s * np.maximum(logs.poll_count - 1, 1)
    credible_end_s = np.minimum(logs.end_s, np.maximum(filled_until_s, logs.usual_end_s))
    has_shifted_clock = _has_shifted_clock(logs)
    credible_end_s[has_shifted_clock] = -np.inf

    # A log that begins after this amplifier's last poll belongs to another recording, and does not count.
    by_start = np.argsort(logs.start_s)
    latest_end_so_far_s = np.maximum.accumulate(credible_end_s[by_start])
    begun_count = np.searchsorted(logs.start_s[by_start], logs.last_poll_s, side="right")
    table_end_s = np.maximum(latest_end_so_far_s[begun_count - 1], logs.end_s)
    return np.where(has_shifted_clock, logs.end_s, table_end_s)


def _has_shifted_clock(logs: _Logs) -> Array:
    """Return whether each log starts and ends equally far from the others, as it does in a wrong time zone."""
    start_shift_s = logs.start_s - _lower_median(logs.start_s)
    end_shift_s = logs.end_s - logs.usual_end_s
    margin_s = _SILENT_POLLS * logs.period_s
    return (np.abs(start_shift_s) > margin_s) & (np.abs(end_shift_s - start_shift_s) < margin_s)


def _is_stale(logs: _Logs) -> Array:
    """Return whether each amplifier has only a few old polls, from before the others' logs.

    A manager exports the last polls that it has of an amplifier that it can no longer reach.
    """
    is_one_round = (logs.poll_count == 1).all()
    margin_s = _LONGEST_ROUND_S if is_one_round else _SILENT_POLLS * logs.period_s
    early_by_s = logs.usual_end_s - logs.end_s
    is_current = np.abs(early_by_s) <= margin_s
    if is_current.mean() <= 0.5:  # the logs share no end, so they are separate recordings
        return np.zeros(len(is_current), bool)
    has_few_polls = 2 * logs.poll_count < np.median(logs.poll_count[is_current])
    return np.asarray((early_by_s > margin_s) & (has_few_polls | is_one_round))

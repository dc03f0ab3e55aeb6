"""A pump's current over a log, beside everything else that moves it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, Array, to_db
from fiberhil.diagnosis.amplifiers.checks.alarms import LEAST_CURRENT_MA
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.amplifiers.robust import filled, last_digit, median_of, noise_of, without_spikes

HOURS_A_DAY = 24
_SATURATED_SHARE = 0.995  # of its limit; a current that is held there shows no more growth
_STEP_DB = 0.15  # a reading that moves by more in one poll has stepped; a coarse one moves by 0.1
_STEP_RATIO = 4  # a step is also so many times the usual change from poll to poll
_DIGIT_TO_SIGMA = 0.3  # the standard deviation of a rounding error, over the last digit

# How far each condition may move a current, before the log is seen. Each is a standard deviation, and is assumed.
_PER_DB_OF_POWER = 1.0  # [dB/dB] well over its threshold, a current is in proportion to the power
_CURVED_WITHIN_DB = 10.0  # that slope changes by about itself in so many dB
_PER_DB_OF_TILT = 0.3  # [dB/dB]
_PER_C = 0.02  # [dB/°C] as for a pump with no cooler; a cooled one has far less
_CURVED_WITHIN_C = 50.0
_TEMPERATURES = ("case_temperature_c", "coil_temperature_c")


@dataclass(frozen=True)
class History:
    """The polls at which a pump is at work. Each array has a value or a row for each of them.

    Attributes
    ----------
    time_h : [h] by the file's own clock.
    current_db : [dB over 1 mA] wear adds the same to this at any load.
    terms : functions of the powers, the tilt and the temperatures. Each is scaled by how far it may move the current.
    segments : a number that goes up at each step of the load, the settings or the current.
    noise_db : [dB] the standard deviation of one poll.
    rounding_db : [dB] how far the current may seem to drift, because it and the powers are rounded.
    has_temperature : whether the temperature of the case is among the terms.
    """

    time_h: Array
    current_db: Array
    terms: Array
    segments: Array
    noise_db: float
    rounding_db: float
    has_temperature: bool

    def __len__(self) -> int:
        return len(self.time_h)

    def since(self, start_h: float) -> Self:
        """Return the polls from this time on."""
        polls = slice(np.searchsorted(self.time_h, start_h), None)
        return replace(
            self,
            time_h=self.time_h[polls],
            current_db=self.current_db[polls],
            terms=self.terms[polls],
            segments=self.segments[polls],
        )


def history_of(polls: Polls, pump: str, limit_ma: float | None, least_polls: int) -> History | None:
    """Return the history of "pump1" or "pump2", or None if too few polls have its current and a power."""
    current_ma = polls.reading(f"{pump}_current_ma")
    is_used = polls.is_in_service & ~polls.is_restarting & (current_ma > LEAST_CURRENT_MA)
    if limit_ma is not None:
        is_used &= current_ma < _SATURATED_SHARE * limit_ma
    if is_used.sum() < least_polls or np.ptp(polls.time_s[is_used]) == 0:
        return None
    powers_dbm = _known(is_used, polls.input_dbm, _output_dbm(polls))
    if not powers_dbm:
        return None

    current_ma = current_ma[is_used]
    current_db = to_db(current_ma)
    tilts_db = _known(is_used, polls.reading("tilt_set_db"))
    temperature_names = (*_TEMPERATURES, f"{pump}_temperature_c")
    temperatures_c = _known(is_used, *map(polls.reading, temperature_names))

    has_stepped = np.zeros(len(current_db) - 1, bool)
    for values_db in (current_db, *powers_dbm, *tilts_db):
        has_stepped |= _steps(values_db)
    segments = np.cumsum(np.append(False, has_stepped))
    is_in_longest = segments == np.bincount(segments).argmax()
    current_error_db = _rounding_error(current_ma[is_in_longest]) / current_ma[-1] / NEPER_PER_DB
    power_error_db = min(_rounding_error(power_dbm[is_in_longest]) for power_dbm in powers_dbm)
    return History(
        time_h=polls.time_s[is_used] / 3600,
        current_db=without_spikes(current_db),
        terms=_terms(powers_dbm, tilts_db, temperatures_c),
        segments=segments,
        has_temperature=bool(np.isfinite(polls.reading("case_temperature_c")).any()),
        noise_db=math.hypot(noise_of(current_db), min(map(noise_of, powers_dbm))),
        rounding_db=math.hypot(current_error_db, power_error_db),
    )


def _output_dbm(polls: Polls) -> Array:
    """Return the output, or the one that the gain setting asks for if the unit does not report it."""
    if "pd4_dbm" in polls:
        return polls.output_dbm
    return polls.input_dbm + polls.gain_set_db


def _known(is_used: Array, *readings: Array) -> list[Array]:
    """Return those of the readings that the unit gives, at the polls that are used. A gap takes the value before it."""
    known = []
    for values in readings:
        values = filled(values)[is_used]
        if not np.isnan(values[0]):
            known.append(values)
    return known


def _steps(values_db: Array) -> Array:
    """Tell, for each poll but the first, whether a reading has stepped since the one before."""
    changes_db = np.abs(np.diff(without_spikes(values_db)))
    return changes_db > max(_STEP_DB, _STEP_RATIO * median_of(changes_db))


def _rounding_error(values: Array) -> float:
    """Return how far rounding can move a reading's mean. It evens out where the reading passes through many counts."""
    digit = last_digit(values)
    counts = np.ptp(without_spikes(values)) / digit
    return _DIGIT_TO_SIGMA * digit / max(float(counts), 1)


def _terms(powers_dbm: list[Array], tilts_db: list[Array], temperatures_c: list[Array]) -> Array:
    """Return the terms of a smooth law for the current, as (polls, terms). It is cubic in each power."""
    terms = []
    for power_dbm in powers_dbm:
        change_db = _about_its_mean(power_dbm)
        straight = _PER_DB_OF_POWER * change_db
        curved = straight * change_db / _CURVED_WITHIN_DB
        terms += [straight, curved, curved * change_db / _CURVED_WITHIN_DB]
    load_change_db = _about_its_mean(powers_dbm[-1])
    for tilt_db in tilts_db:
        terms.append(_PER_DB_OF_TILT * _about_its_mean(tilt_db))
    for temperature_c in temperatures_c:
        change_c = _about_its_mean(temperature_c)
        straight = _PER_C * change_c
        terms += [
            straight,
            straight * change_c / _CURVED_WITHIN_C,
            straight * load_change_db / _CURVED_WITHIN_DB,
        ]
    return np.column_stack(terms)


def _about_its_mean(values: Array) -> Array:
    values = without_spikes(values)
    return values - values.mean()

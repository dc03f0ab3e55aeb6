"""A pump's wear, in words."""

from fiberhil.core.arguments import argument
from fiberhil.diagnosis.amplifiers.wear.forecast import Estimate, Wear

_DAY_H = 24
_YEAR_H = 8766
_LONGEST_YEARS = 25  # a usual design life; no forecast means anything beyond it
_GROSS_DB_PER_1000_H = 5.0  # a pump that wears so fast is spent within weeks


def per_1000_h(rate_db_per_h: Estimate) -> Estimate:
    """Return a rate of wear in dB per 1,000 hours."""
    return Estimate(*(1000 * value for value in rate_db_per_h))


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def worded_time(hours: float) -> str:
    """Word a time with two digits, in a unit that suits it.

    >>> worded_time(30.4), worded_time(1000), worded_time(20_000), worded_time(1e6)
    ('30 h', '42 days', '2.3 years', 'over 25 years')
    """
    if hours > _LONGEST_YEARS * _YEAR_H:
        return f"over {_LONGEST_YEARS} years"
    if hours >= 2 * _YEAR_H:
        return f"{_two_digits(hours / _YEAR_H)} years"
    if hours >= 2 * _DAY_H:
        return f"{_two_digits(hours / _DAY_H)} days"
    return f"{_two_digits(hours)} h"


def _time_interval(hours: Estimate) -> str:
    low = worded_time(hours.low)
    high = worded_time(hours.high)
    number, _, unit = low.partition(" ")
    if unit == high.partition(" ")[2]:
        return f"{number} to {high}"
    return f"{low} to {high}"


def worded_time_left(hours: Estimate) -> str:
    """Word a time to the limit with its interval, such as "42 days (30 to 71 days)"."""
    if hours.high == 0:
        return "at its limit"
    if worded_time(hours.low) == worded_time(hours.high):
        return worded_time(hours.value)
    return f"{worded_time(hours.value)} ({_time_interval(hours)})"


def worded_rate(rate_db_per_h: Estimate) -> str:
    """Word a rate in dB per 1,000 hours with its interval, such as "0.4 (0.35 to 0.46)"."""
    value, low, high = map(_two_digits, per_1000_h(rate_db_per_h))
    return f"{value} ({low} to {high})"


def about_wear(pump: str, wear: Wear) -> list[str]:
    """Return the sentences that tell of one pump's wear. Each interval holds 95 %."""
    if not wear.is_wearing and 1000 * wear.least_rate_db_per_h > _GROSS_DB_PER_1000_H:
        return [f"This log is too short to show whether {pump} wears"]
    if not wear.is_wearing:
        least_db = _two_digits(1000 * wear.least_rate_db_per_h)
        return [f"The current of {pump} shows no growth; this log would show {least_db} dB in 1,000 h"]
    growth = f"The current of {pump} grows by {worded_rate(wear.rate_db_per_h)} dB in 1,000 h"
    if wear.hours_to_limit is None:
        return [growth, f"For the time that it has left, give pump_limit_ma in {argument('limits')}"]
    if wear.hours_to_limit.high == 0:
        return [growth, "It has reached its current limit"]
    return [
        growth,
        f"At the last day's load, it reaches its current limit in {worded_time_left(wear.hours_to_limit)}",
    ]

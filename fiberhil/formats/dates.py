"""Dates and times as people write them, read as Unix time."""

import datetime
import functools
import itertools
import math
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array

EXAMPLE = "2027-01-31 14:05:00"
DAY_S = 86_400
_EPOCH = datetime.date(1970, 1, 1)
_SHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2100, as a spreadsheet counts them
_LATEST_UNIX_S = 1e10  # a larger time counts milliseconds, microseconds or nanoseconds
_YEARLY_DAYS = 360  # nobody polls an amplifier once a year
_EARLIEST_LIKELY_YEAR = 2018  # decides only between two readings of a year of two digits

# Hours ahead of UTC.
ZONES = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2},
    **{"eet": 2, "eest": 3, "msk": 3, "sast": 2, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "brt": -3},
    **{"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8},
}
_SHARED_ZONES = {"cst": "America's or China's", "ist": "India's, Ireland's or Israel's"}
_CENTRAL_STANDARD_H = -6
_ODD_ZONES_SHARE = 0.05  # so few times in such a zone are blemishes, and count as unreadable

_CLOCK = re.compile(
    r"(?P<before>.*?)(?:(?<=\d)[t_])?(?<![\d+:])"
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?(?P<after>.*)"
)
# As a count of milliseconds or microseconds, 202701311405 or 20270131140500 would lie in the 1970s.
_COMPACT = re.compile(
    r"(?P<before>20\d\d[01]\d[0-3]\d)[t _-]?(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)(?P<second>[0-5]\d)?(?P<after>\D.*|)"
)
_AFTER_THE_CLOCK = re.compile(
    r"\s*(?P<half>[ap]\.?m\b\.?)?\s*\(?"
    rf"(?P<zone>(?:{'|'.join([*ZONES, *_SHARED_ZONES])})(?![a-z]))?\s*"
    r"(?:(?P<sign>[-+−])(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?)?\)?"
    r"(?P<rest>.*)"
)
_THREE_NUMBERS = re.compile(r"(?:[a-z]+[.,]* )?(\d{1,4})([/.-]) ?(\d{1,2})\2 ?(\d{1,4})")
_ORDERS = ("dmy", "mdy", "ymd")


class TimeError(InputError):
    """A column of times is ambiguous. `index` is the place of a text that shows it."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


class _Suffix(NamedTuple):
    """What follows a clock time."""

    half: str  # "a", "p" or empty
    zone: str
    offset_s: float | None
    rest: str


def unix_times_s(texts: Sequence[str], zone: str = "") -> Array:
    """Read dates, with or without a time of day.

    Parameters
    ----------
    texts : list of str
        The different cells of a column. Together they show the order of day, month and year.
    zone : str
        One of `ZONES`, for the times that state none. By default they are in UTC.

    Returns
    -------
    array
        [s] Unix time, and NaN for a text that is no date.
    """
    numbers: dict[str, int] = {}
    date_of_text = np.empty(len(texts), np.int32)
    clock_s = np.empty(len(texts))
    zones = dict(ZONES)
    if any("cdt" in text.lower() for text in texts):
        zones["cst"] = _CENTRAL_STANDARD_H
    zone_errors = []
    for index, text in enumerate(texts):
        try:
            date, clock_s[index] = _date_and_clock(text.lower(), zone, zones)
        except InputError as error:
            zone_errors.append(TimeError(f"the time {text[:40]!r} {error}", index))
            if len(zone_errors) > _ODD_ZONES_SHARE * len(texts):
                raise zone_errors[0] from None
            date = ""
            clock_s[index] = math.nan
        date_of_text[index] = numbers.setdefault(date, len(numbers))

    dates = list(numbers)
    days = {order: np.array([_day_number(date, order) for date in dates]) for order in _ORDERS}
    readings = {order: DAY_S * days[order][date_of_text] + clock_s for order in _ORDERS}
    first, *others = _likely_orders(dates, days, readings)
    for other in others:
        differs = np.abs(readings[first] - readings[other]) > 0
        if differs.any():
            index = int(differs.argmax())
            doubt = "its day or its year" if "ymd" in (first, other) else "its day or its month"
            raise TimeError(
                f"the time {texts[index][:40]!r} may have {doubt} first; write it as in {EXAMPLE}", index
            )
    return readings[first]


def is_a_count(text: str) -> bool:
    """Tell a number of seconds from a date."""
    return bool(re.fullmatch(r"-?[\d,eE+]*\.?[\deE+]*", text)) and not _COMPACT.fullmatch(text)


def counted_times_s(counts: Array) -> Array:
    """Read Unix times that are counted in seconds, milliseconds, microseconds or nanoseconds."""
    known = counts[np.isfinite(counts)]
    if not known.size:
        return counts
    if _SHEET_DAYS[0] < known.min() <= known.max() < _SHEET_DAYS[1] and (known % 1).any():
        raise InputError(
            f"the time {known[0]:.10g} may be a spreadsheet's days; save the dates as in {EXAMPLE} or, "
            "if they are seconds, name the column time_s"
        )
    thousands = math.ceil(math.log(max(np.median(known) / _LATEST_UNIX_S, 1), 1000))
    return counts / 1000**thousands


def _date_and_clock(text: str, usual_zone: str, zones: dict[str, float]) -> tuple[str, float]:
    """Return the date as it is written, and the seconds from that day's midnight in UTC."""
    found = _CLOCK.fullmatch(text) if ":" in text else _COMPACT.fullmatch(text)
    if not found:
        return text, -3600 * zones.get(usual_zone, 0)
    suffix = _suffix(found["after"])
    date = f"{found['before']} {suffix.rest}".strip(" ,")
    hour = int(found["hour"])
    minute = int(found["minute"])
    if suffix.half and hour <= 12:
        hour = hour % 12 + 12 * (suffix.half == "p")
    if hour > 24 or minute > 59:
        return date, math.nan
    clock_s = 3600 * hour + 60 * minute + float((found["second"] or "0").replace(",", "."))
    if suffix.offset_s is not None:
        return date, clock_s - suffix.offset_s
    zone = suffix.zone or usual_zone or "utc"
    if zone not in zones:
        raise InputError(f"may be {_SHARED_ZONES[zone]} time; write the zone as an offset, such as +08:00")
    return date, clock_s - 3600 * zones[zone]


@functools.lru_cache(maxsize=256)
def _suffix(text: str) -> _Suffix:
    """UTC+02:00 is two hours ahead of UTC, as everybody but POSIX means it."""
    found = _AFTER_THE_CLOCK.fullmatch(text)
    assert found
    offset_s = None
    rest = found["rest"]
    if found["sign"]:
        offset_s = 3600 * int(found["hours"]) + 60 * int(found["minutes"] or 0)
        if found["sign"] != "+":
            offset_s = -offset_s
        rest = re.sub(r"[a-z]+|[\[(].*", "", rest)  # the zone's name may follow its offset
    return _Suffix((found["half"] or "")[:1], found["zone"] or "", offset_s, rest)


def _day_number(date: str, order: str) -> float:
    """Return the days since 1970, or NaN if the text is no date with its numbers in this order."""
    found = _THREE_NUMBERS.fullmatch(date)
    if not found:
        return _day_number_of_words(date)
    first, _, second, third = found.groups()
    if len(first) == 4:  # a table may mix these with dates that a spreadsheet has rewritten
        order = "ymd"
    parts = dict(zip(order, (first, second, third), strict=True))
    if len(parts["y"]) not in (2, 4):
        return math.nan
    year = int(parts["y"].rjust(3, "0").rjust(4, "2"))
    try:
        return (datetime.date(year, int(parts["m"]), int(parts["d"])) - _EPOCH).days
    except ValueError:
        return math.nan


@functools.lru_cache(maxsize=4096)
def _day_number_of_words(date: str) -> float:
    """Read a date that names its month, such as 13-Jan-2027, or one written as 20270113."""
    from dateutil import parser

    if not re.search(r"[a-z]{3}|^\d{8}$", date):
        return math.nan
    try:
        # What a text leaves out is taken from the default, so a whole date gives the same with any.
        days = {
            parser.parse(date, default=default, ignoretz=True).date()
            for default in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3))
        }
    except (ValueError, OverflowError):
        return math.nan
    return (days.pop() - _EPOCH).days if len(days) == 1 else math.nan


def _likely_orders(dates: list[str], days: dict[str, Array], readings: dict[str, Array]) -> list[str]:
    """Return the orders of day, month and year that the dates leave open. Each test counts only if an order meets it."""
    most_read = max(np.isfinite(times_s).sum() for times_s in readings.values())
    orders = [order for order in _ORDERS if np.isfinite(readings[order]).sum() == most_read]
    # Nobody writes the month first with full stops.
    has_full_stops = any(re.search(r"\d\. ?\d", date) for date in dates)
    tests = (
        lambda order: not _is_yearly(days[order]),
        lambda order: _has_likely_years(days[order]),
        lambda order: _runs_through_midnight(readings[order]),
        lambda order: has_full_stops and order == "dmy",
    )
    for test in tests:
        orders = list(filter(test, orders)) or orders
    return orders


def _is_yearly(days: Array) -> bool:
    known = np.unique(days[np.isfinite(days)]).tolist()
    steps = [later - earlier for earlier, later in itertools.pairwise(known)]
    return bool(steps) and statistics.median(steps) >= _YEARLY_DAYS


def _has_likely_years(days: Array) -> bool:
    earliest = (datetime.date(_EARLIEST_LIKELY_YEAR, 1, 1) - _EPOCH).days
    latest = (datetime.date.today() - _EPOCH).days + 366  # a clock may be set wrongly
    return not ((days < earliest) | (days > latest)).any()


def _runs_through_midnight(times_s: Array) -> bool:
    """With day and month swapped, a log that goes on into the next day jumps by a month."""
    steps_s = np.diff(np.sort(times_s[np.isfinite(times_s)]))
    return bool((steps_s < DAY_S).all())

"""Read dates and times, as people write them, into Unix time."""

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
# A spreadsheet stores a date as a count of days. These are its counts for the years 2000 and 2100.
_FIRST_SPREADSHEET_DAY = 36_526
_LAST_SPREADSHEET_DAY = 73_051
_LATEST_UNIX_S = 1e10  # a larger time counts milliseconds, microseconds or nanoseconds
_YEARLY_DAYS = 360  # nobody polls an amplifier once a year, so such steps show that day and year are swapped
_EARLIEST_LIKELY_YEAR = 2018  # this only decides between two readings of a date whose year has two digits

# Hours ahead of UTC.
ZONES = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2},
    **{"eet": 2, "eest": 3, "msk": 3, "sast": 2, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "brt": -3},
    **{"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8},
}
_AMBIGUOUS_ZONES = {"cst": "America's or China's", "ist": "India's, Ireland's or Israel's"}
_CENTRAL_STANDARD_H = -6  # CST is America's in a file that also has CDT
# Up to this share of a column's times may be in an ambiguous zone, and count as unreadable. More refuse the column.
_MAX_AMBIGUOUS_SHARE = 0.05


_CLOCK = re.compile(
    r"(?P<before>.*?)(?:(?<=\d)[t_])?(?<![\d+:])"
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?(?P<after>.*)"
)
# A date and time such as 202701311405. It cannot be a count of milliseconds, which would lie in the 1970s.
_COMPACT = re.compile(
    r"(?P<before>20\d\d[01]\d[0-3]\d)[t _-]?(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)(?P<second>[0-5]\d)?(?P<after>\D.*|)"
)
_AFTER_THE_CLOCK = re.compile(
    r"\s*(?P<half>[ap]\.?m\b\.?)?\s*\(?"
    rf"(?P<zone>(?:{'|'.join([*ZONES, *_AMBIGUOUS_ZONES])})(?![a-z]))?\s*"
    r"(?:(?P<sign>[-+−])(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?)?\)?"
    r"(?P<rest>.*)"
)
_THREE_NUMBERS = re.compile(r"(?:[a-z]+[.,]* )?(\d{1,4})([/.-]) ?(\d{1,2})\2 ?(\d{1,4})")
_ORDERS = ("dmy", "mdy", "ymd")  # of day, month and year


class TimeError(InputError):
    """A column of times is ambiguous. `index` is that of a text which shows it."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


class _Suffix(NamedTuple):
    """What follows a time of day, as in `2:05 pm UTC+2`."""

    half_of_day: str  # "a", "p" or empty
    zone: str
    offset_s: float | None  # ahead of UTC
    rest: str  # which may be a part of the date, such as its year


class _SplitTimes(NamedTuple):
    """Texts split into a date and a time of day. Text `i` has the date `dates[date_codes[i]]`."""

    dates: list[str]  # as they are written, each once
    date_codes: Array
    clock_s: Array  # from that date's midnight in UTC


class _Interpretation(NamedTuple):
    """A column of times, read with one order of day, month and year. NaN is a text that does not fit that order."""

    order: str
    days: Array  # since 1970, for each different date
    time_s: Array  # for each text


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
        [s] Unix time, and NaN for a text that is no date. If the order stays ambiguous, `TimeError` is raised.
    """
    split = _split_times(texts, zone)
    interpretations = []
    for order in _ORDERS:
        days = np.array([_day_number(date, order) for date in split.dates])
        interpretations.append(_Interpretation(order, days, DAY_S * days[split.date_codes] + split.clock_s))

    best, *rivals = _likeliest(interpretations, split.dates)
    for rival in rivals:
        differs = np.abs(best.time_s - rival.time_s) > 0  # false for NaN, unlike !=
        if not differs.any():
            continue
        index = int(differs.argmax())
        if "ymd" in (best.order, rival.order):
            choices = "its day or its year"
        else:
            choices = "its day or its month"
        raise TimeError(
            f"the time {texts[index][:40]!r} may have {choices} first; write it as in {EXAMPLE}", index
        )
    return best.time_s


def is_a_count(text: str) -> bool:
    """Return whether a text is a plain number, such as Unix time, and not a date."""
    return bool(re.fullmatch(r"-?[\d,eE+]*\.?[\deE+]*", text)) and not _COMPACT.fullmatch(text)


def counted_times_s(counts: Array) -> Array:
    """Convert Unix times to seconds. Their size shows whether they count s, ms, µs or ns."""
    known = counts[np.isfinite(counts)]
    if not known.size:
        return counts
    is_in_spreadsheet_range = known.min() > _FIRST_SPREADSHEET_DAY and known.max() < _LAST_SPREADSHEET_DAY
    if is_in_spreadsheet_range and (known % 1).any():
        raise InputError(
            f"the time {known[0]:.10g} may be a spreadsheet's days; save the dates as in {EXAMPLE} or, "
            "if they are seconds, name the column time_s"
        )
    typical_count = np.median(known)
    counts_per_second = 1
    while typical_count / counts_per_second > _LATEST_UNIX_S:
        counts_per_second *= 1000
    return counts / counts_per_second


def _split_times(texts: Sequence[str], default_zone: str) -> _SplitTimes:
    zones = dict(ZONES)
    if any("cdt" in text.lower() for text in texts):
        zones["cst"] = _CENTRAL_STANDARD_H
    code_of_date: dict[str, int] = {}
    date_codes = np.empty(len(texts), np.int32)
    clock_s = np.empty(len(texts))
    zone_errors = []
    for index, text in enumerate(texts):
        try:
            date, clock_s[index] = _date_and_clock(text.lower(), default_zone, zones)
        except InputError as error:
            zone_errors.append(TimeError(f"the time {text[:40]!r} {error}", index))
            if len(zone_errors) > _MAX_AMBIGUOUS_SHARE * len(texts):
                raise zone_errors[0] from None
            date = ""
            clock_s[index] = math.nan
        date_codes[index] = code_of_date.setdefault(date, len(code_of_date))
    return _SplitTimes(list(code_of_date), date_codes, clock_s)


def _date_and_clock(text: str, default_zone: str, zones: dict[str, float]) -> tuple[str, float]:
    """Return the date as it is written, and the seconds from that day's midnight in UTC."""
    pattern = _CLOCK if ":" in text else _COMPACT
    found = pattern.fullmatch(text)
    if not found:
        return text, -3600 * zones.get(default_zone, 0)
    suffix = _suffix(found["after"])
    date = f"{found['before']} {suffix.rest}".strip(" ,")
    hour = int(found["hour"])
    minute = int(found["minute"])
    second = float((found["second"] or "0").replace(",", "."))
    if suffix.half_of_day and hour <= 12:
        hour %= 12
        if suffix.half_of_day == "p":
            hour += 12
    if hour > 24 or minute > 59:
        return date, math.nan

    local_s = 3600 * hour + 60 * minute + second
    if suffix.offset_s is not None:
        return date, local_s - suffix.offset_s
    zone = suffix.zone or default_zone or "utc"
    if zone not in zones:
        raise InputError(f"may be {_AMBIGUOUS_ZONES[zone]} time; write the zone as an offset, such as +08:00")
    return date, local_s - 3600 * zones[zone]


@functools.lru_cache(maxsize=256)
def _suffix(text: str) -> _Suffix:
    """Read what follows a time of day. UTC+02:00 is two hours ahead of UTC, although POSIX means the opposite."""
    found = _AFTER_THE_CLOCK.fullmatch(text)
    assert found
    offset_s = None
    rest = found["rest"]
    if found["sign"]:
        offset_s = 3600 * int(found["hours"]) + 60 * int(found["minutes"] or 0)
        if found["sign"] != "+":
            offset_s = -offset_s
        rest = re.sub(r"[a-z]+|[\[(].*", "", rest)  # the zone's name may follow its offset
    half_of_day = (found["half"] or "")[:1]
    return _Suffix(half_of_day, found["zone"] or "", offset_s, rest)


def _day_number(date: str, order: str) -> float:
    """Return the days since 1970, or NaN if the text is no date with its numbers in this order."""
    found = _THREE_NUMBERS.fullmatch(date)
    if not found:
        return _day_number_of_words(date)
    first, _, second, third = found.groups()
    if len(first) == 4:  # a table may mix ISO dates with dates that a spreadsheet has rewritten
        order = "ymd"
    parts = dict(zip(order, (first, second, third), strict=True))
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000
    elif len(parts["y"]) != 4:
        return math.nan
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
    # dateutil fills a missing part from `default`. So a date is complete if two different defaults give the same.
    try:
        day = parser.parse(date, default=datetime.datetime(2000, 1, 1), ignoretz=True).date()
        check_day = parser.parse(date, default=datetime.datetime(2004, 3, 3), ignoretz=True).date()
    except (ValueError, OverflowError):
        return math.nan
    if day != check_day:
        return math.nan
    return (day - _EPOCH).days


def _likeliest(interpretations: list[_Interpretation], dates: list[str]) -> list[_Interpretation]:
    """Narrow the interpretations by one test after another. A test that none of them passes is skipped."""
    most_read = max(np.isfinite(candidate.time_s).sum() for candidate in interpretations)
    has_full_stops = any(re.search(r"\d\. ?\d", date) for date in dates)
    tests = (
        lambda candidate: np.isfinite(candidate.time_s).sum() == most_read,
        lambda candidate: not _is_yearly(candidate.days),
        lambda candidate: _has_likely_years(candidate.days),
        lambda candidate: _runs_through_midnight(candidate.time_s),
        lambda candidate: has_full_stops and candidate.order == "dmy",  # nobody writes 01.31.2027
    )
    for test in tests:
        passing = list(filter(test, interpretations))
        if passing:
            interpretations = passing
    return interpretations


def _is_yearly(days: Array) -> bool:
    known = np.unique(days[np.isfinite(days)]).tolist()
    steps = [later - earlier for earlier, later in itertools.pairwise(known)]
    return bool(steps) and statistics.median(steps) >= _YEARLY_DAYS


def _has_likely_years(days: Array) -> bool:
    earliest = (datetime.date(_EARLIEST_LIKELY_YEAR, 1, 1) - _EPOCH).days
    latest = (datetime.date.today() - _EPOCH).days + 366  # a clock may be set wrongly
    return not ((days < earliest) | (days > latest)).any()


def _runs_through_midnight(times_s: Array) -> bool:
    """Return whether the log has no gap of a day. With day and month swapped, it would jump a month at midnight."""
    steps_s = np.diff(np.sort(times_s[np.isfinite(times_s)]))
    return bool((steps_s < DAY_S).all())

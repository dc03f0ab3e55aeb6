"""A table's column of times, as Unix time."""

import math
import re

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.formats.table import Table

_SHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2100
_LATEST_UNIX_S = 1e10  # a larger time counts milliseconds, microseconds or nanoseconds
_DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?\d{2,4}\b")
_HAS_A_DAY = re.compile(r"\d[/.-] ?\w+[/.-] ?\d|(?<![.,\d])\d{4}")
# As a count of milliseconds or microseconds, 202701311405 or 20270131140500 would lie in the 1970s.
_COMPACT = re.compile(r"20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d([0-5]\d)?")
_PLAIN = "2027-01-31 14:05:00"


def unix_times_s(table: Table) -> Array:
    """Read the column `time`, with any column `date` before it. A date is in UTC unless it says otherwise."""
    names = [name for name in ("date", "time") if name in table.columns]
    texts = [" ".join(cells) for cells in zip(*map(table.text, names), strict=True)]
    if not texts or (re.fullmatch(r"[\d,eE+]*\.?[\deE+]*", texts[0]) and not _COMPACT.fullmatch(texts[0])):
        return _counted_s(table, names[-1])
    import pandas as pd

    moments = pd.to_datetime(
        texts, format="mixed", dayfirst=_is_day_first(table, texts), utc=True, errors="coerce"
    )
    for row in np.flatnonzero(moments.isna() | [not _HAS_A_DAY.search(text) for text in texts])[:1]:
        raise InputError(
            f"{table.path}, line {table.line_of(row)}: the time {texts[row][:40]!r} is neither Unix time nor a date; "
            f"write it as in {_PLAIN}"
        )
    return np.asarray((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(1, "s"))


def _counted_s(table: Table, name: str) -> Array:
    times = table.numbers([name])[:, 0]
    if _SHEET_DAYS[0] < times.min() <= times.max() < _SHEET_DAYS[1] and (times % 1).any():
        raise InputError(
            f"{table.path}: the time {times[0]:.10g} may be a spreadsheet's days; save the dates as in "
            f"{_PLAIN} or, if they are seconds, name the column time_s"
        )
    return times / 1000 ** math.ceil(math.log(max(times.max() / _LATEST_UNIX_S, 1), 1000))


def _is_day_first(table: Table, texts: list[str]) -> bool:
    """Nobody writes the month first with full stops. Otherwise only a day past the twelfth shows the order."""
    dates = {row: found for row, text in enumerate(texts) if (found := _DAY_AND_MONTH.search(text))}
    day_first = any(int(found[1]) > 12 or found[2] == "." for found in dates.values())
    month_first = any(int(found[3]) > 12 for found in dates.values())
    open_rows = [row for row, found in dates.items() if int(found[1]) != int(found[3])]
    if open_rows and day_first == month_first:
        raise InputError(
            f"{table.path}, line {table.line_of(open_rows[0])}: the time {texts[open_rows[0]][:40]!r} may have its day or "
            f"its month first; write it as in {_PLAIN}"
        )
    return day_first

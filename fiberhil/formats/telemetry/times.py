"""Read the time of each row of a table."""

import re
from typing import NamedTuple

import numpy as np

from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError, about
from fiberhil.core.telemetry import MAX_TIME_S
from fiberhil.core.units import Array
from fiberhil.formats import dates
from fiberhil.formats.table import Table, column_option
from fiberhil.formats.table.rows import QUOTED_CHARS
from fiberhil.formats.telemetry.columns import Rows, TextColumn, joined
from fiberhil.formats.telemetry.headers import SECONDS_PER_UNIT
from fiberhil.formats.telemetry.readings import read_cells

_SAMPLE_TEXTS = 101  # these are enough to show whether a column holds dates or counts
# A few rows that lie very far from all others come from a clock that was reset, or from a mistyped year.
# To count as such an outlier, a time must be further from the bulk of the log than both of these.
_OUTLIER_S = 300 * dates.DAY_S
_OUTLIER_LOG_LENGTHS = 10
_OUTLIER_SHARE = 0.05  # at most this share of the rows at each end of the log can be outliers


class Clock(NamedTuple):
    """A table's column of times. `name` is "time_s", "time_h" or "time"."""

    name: str
    column: TextColumn


def clock_of(table: Table, rows: Rows) -> Clock:
    """Return the table's column of times. Separate columns for the date and the time of day are joined."""
    for name in SECONDS_PER_UNIT:
        if name in table.columns:
            return Clock(name, rows.texts[table.columns[name]])
    parts = [rows.texts[table.columns[name]] for name in ("date", "time") if name in table.columns]
    if not parts:
        raise InputError(
            f"{table.path}: no column time_s or time; name it with {column_option(time='HEADER')}"
        )
    return Clock("time", joined(parts, " "))


def times_s(table: Table, rows: Rows) -> Array:
    """Return each row's time [s], or NaN where it cannot be read. The table is refused if most times cannot."""
    clock = clock_of(table, rows)
    time_s = _time_of_each_text_s(table, rows, clock)[clock.column.codes]
    if clock.name == "time" and {"date", "time"} <= table.columns.keys():
        has_time_of_day = rows.texts[table.columns["time"]].is_filled
        if has_time_of_day.any():
            time_s[~has_time_of_day] = np.nan  # the date alone would put such a row at midnight
    _refuse_if_mostly_unread(table, rows, clock, time_s)
    return _without_outliers(time_s)


def _time_of_each_text_s(table: Table, rows: Rows, clock: Clock) -> Array:
    texts = clock.column.texts
    sample = [text for text in texts if text][:_SAMPLE_TEXTS]
    is_mostly_counts = 2 * sum(map(dates.is_a_count, sample)) > len(sample)
    if clock.name in SECONDS_PER_UNIT:
        time_s = SECONDS_PER_UNIT[clock.name] * read_cells(texts, clock.name, "").values
    elif is_mostly_counts:
        with about(table.path):
            time_s = dates.counted_times_s(read_cells(texts, clock.name, "").values)
    else:
        time_s = _dates_s(table, rows, clock.column)
    time_s[np.abs(time_s) > MAX_TIME_S] = np.nan
    return time_s


def _dates_s(table: Table, rows: Rows, column: TextColumn) -> Array:
    try:
        return dates.unix_times_s(column.texts, _zone_in_header(table))
    except dates.TimeError as error:
        line_number = rows.line_numbers[np.argmax(column.codes == error.index)]
        raise InputError(f"{table.path}, line {line_number}: {error}") from None


def _zone_in_header(table: Table) -> str:
    """Return the zone that a header such as `Time (CET)` ends in, or an empty string."""
    name = "time" if "time" in table.columns else "date"
    last_word = re.sub(r".*(time|stamp|_)", "", fold(table.heading(name)))
    if last_word in dates.ZONES:
        return last_word
    return ""


def _refuse_if_mostly_unread(table: Table, rows: Rows, clock: Clock, time_s: Array) -> None:
    is_read = ~np.isnan(time_s)
    has_values = ~np.isnan(rows.values).all(axis=1)
    is_unread = clock.column.is_filled & ~is_read & has_values
    if is_read.any() and is_unread.sum() <= is_read.sum():
        return
    row = int(is_unread.argmax())
    text = clock.column.texts[clock.column.codes[row]][:QUOTED_CHARS]
    if clock.name in SECONDS_PER_UNIT:
        problem = "no number"
    else:
        problem = f"neither Unix time nor a date; write it as in {dates.EXAMPLE}"
    raise InputError(f"{table.path}, line {rows.line_numbers[row]}: the time {text!r} is {problem}")


def _without_outliers(time_s: Array) -> Array:
    early_s, late_s = np.nanquantile(time_s, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE], method="nearest")
    margin_s = max(_OUTLIER_S, _OUTLIER_LOG_LENGTHS * (late_s - early_s))
    is_outlier = (time_s < early_s - margin_s) | (time_s > late_s + margin_s)
    return np.where(is_outlier, np.nan, time_s)


def with_gaps_filled(time_s: Array) -> Array:
    """Give each row without a time that of the row before it. Rows before the first time get that time."""
    is_timed = ~np.isnan(time_s)
    timed_rows = np.where(is_timed, np.arange(len(time_s)), is_timed.argmax())
    last_timed_row = np.maximum.accumulate(timed_rows)
    return time_s[last_timed_row]

"""A trace as CSV: the columns `distance_m` and `level_db`."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.trace import MAX_POINTS, Trace
from fiberhil.core.units import Array
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.table import TORN, Table, column_option
from fiberhil.formats.table.cells import number_in

_METERS = {"distance_m": 1.0, "distance_km": 1000.0, "distance_ft": 0.3048}
COLUMNS = (*_METERS, "level_db", "loss_db")
_LENGTH_UNITS = {"m": "m", "meters": "m", "metres": "m", "km": "km", "ft": "ft", "feet": "ft"}
_DISTANCE = re.compile(
    rf"(?:(?:distance|dist|position|length|range|x)(?:_in)?_?)?({'|'.join(_LENGTH_UNITS)})|distance|position|length"
)
_LEVEL = re.compile(
    r"(?:(?:level|power|amplitude|trace|signal|backscatter|value|y)_?)?dbm?|level|power|amplitude|trace|signal"
)
_LOSS = re.compile(r"(?:loss|attenuation)(?:_?db)?")
_RISE_DB = 0.3  # from a trace's first quarter to its last; more is no fiber and no noise
_MAX_FOOTER_LINES = 1000
_WORDS = re.compile(r"[\W_]*[^\W\d_]{2}|[\W_]*[^\W\d_]\W+[^\W\d_]")  # two letters before any digit
_MOST_MISSING_STEPS = 3  # a row of numbers that is no farther from the last sample goes on with the samples
_UNEVEN_SHARE = 0.65  # of a step: rounding gives less, and a missing or repeated row gives a whole one


class _Setting(NamedTuple):
    """How a line above the table names a setting, its units with their scales, and its allowed range."""

    label: str
    scales: dict[str, float]
    lowest: float
    highest: float


_SETTINGS = {
    "pulse_width_ns": _Setting(
        r"pulse(?:[ _]?(?:width|length|duration))?", {"ns": 1.0, "us": 1e3, "µs": 1e3, "μs": 1e3}, 1, 65_535
    ),
    "wavelength_nm": _Setting(r"wavelength|lambda", {"nm": 1.0, "um": 1e3, "µm": 1e3, "μm": 1e3}, 600, 2000),
    "group_index": _Setting(r"(?:group|refractive)[ _]?index|index of refraction|ior", {}, 1, 2),
    "backscatter_db": _Setting(r"backscatter(?:[ _]?coefficient)?|rbs|bsc", {"db": 1.0}, -100, -50),
}


def recognize(cell: str) -> str | None:
    if found := _DISTANCE.fullmatch(cell):
        return f"distance_{_LENGTH_UNITS[found[1]]}" if found[1] else "distance"
    return "level_db" if _LEVEL.fullmatch(cell) else None


def recognize_with_loss(cell: str) -> str | None:
    """A table of events has a distance and a loss too, so this is for a file that has no levels."""
    return "loss_db" if _LOSS.fullmatch(cell) else recognize(cell)


def write_trace_csv(path: Path, trace: Trace) -> None:
    distance_m = trace.distance_m.round(6) + 0.0  # adding zero clears -0.0
    level_db = trace.level_db.astype(float).round(5) + 0.0
    write_table(path, ["distance_m", "level_db"], zip(distance_m.tolist(), level_db.tolist(), strict=True))


def trace_from(table: Table) -> Trace:
    """Return the trace in a table. Its distances may be rounded, but must be evenly spaced."""
    distance_column = _distance_column(table)
    level_column = "level_db" if "level_db" in table.columns else "loss_db"
    table.limit_rows(MAX_POINTS)
    table = table.without_a_torn_line()
    notes = [TORN] if table.is_torn else []
    if footer := _start_of_footer(table, distance_column):
        table = dataclasses.replace(table, lines=table.lines[:footer])
        notes.append(f"What follows the samples, from line {footer + 1} on, is not read")

    rows = table.numbers([distance_column, level_column])
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    distance_m = rows[:, 0] * _METERS[distance_column]
    level_db = _falling_levels_db(table, level_column, rows[:, 1].copy())
    with about(table.path):
        in_range("the number of points", len(rows), 2, MAX_POINTS)
        in_range("level_db", level_db, -200, 200)
        in_range("distance_m", distance_m, -1e6, 1e7)
        spacing_m = float(in_range("spacing_m", np.ptp(distance_m) / (len(rows) - 1), 1e-4, 1000))
        trace = Trace(level_db, spacing_m, float(distance_m[0]), notes=tuple(notes), **_settings(table))

    unevenness = np.abs(np.diff(distance_m) / spacing_m - 1)
    if unevenness.max() > _UNEVEN_SHARE or np.abs(distance_m - trace.distance_m).max() > spacing_m:
        raise InputError(
            f"{table.path}: the distances are not evenly spaced near {distance_m[unevenness.argmax()]:g} m; "
            "a row is missing or repeated, or they are rounded too coarsely"
        )
    return trace


def _distance_column(table: Table) -> str:
    for name in _METERS:
        if name in table.columns:
            return name
    header = table.heading("distance") if "distance" in table.columns else "HEADER"
    raise InputError(
        f"{table.path}: the distance has no unit; add {column_option(distance_m=header)}, or distance_km or distance_ft"
    )


def _falling_levels_db(table: Table, column: str, values_db: Array) -> Array:
    """A column of loss rises along the fiber, and one of levels must not."""
    quarter = max(len(values_db) // 4, 1)
    rise_db = np.median(values_db[-quarter:]) - np.median(values_db[:quarter])
    if column == "loss_db" and rise_db > 0:
        return -values_db
    if rise_db > _RISE_DB:
        raise InputError(
            f"{table.path}: the level rises by {rise_db:.1f} dB along the fiber, so it seems to be saved as positive loss; "
            f"if it is, add {column_option(loss_db=table.heading(column))}"
        )
    return values_db


def _start_of_footer(table: Table, distance_column: str) -> int | None:
    """Return the number of a line of words, such as the heading of an event table, unless more samples follow it."""
    earliest = max(table.first_row_index + 2, len(table.lines) - _MAX_FOOTER_LINES)
    for footer in range(earliest, len(table.lines)):
        if _WORDS.match(table.lines[footer]) and not table.lines[footer].startswith("# "):
            break
    else:
        return None
    distances = dataclasses.replace(table, lines=table.lines[:footer]).numbers([distance_column])[:, 0]
    if len(distances) < 2 or distances[-1] == distances[-2]:
        return None
    step = distances[-1] - distances[-2]
    for number in range(footer + 1, len(table.lines)):
        cells = table.cells(number)
        if len(cells) != table.width:
            continue
        steps_on = (number_in(cells[table.columns[distance_column]]) - distances[-1]) / step
        if 0 < steps_on < _MOST_MISSING_STEPS:
            return None
    return footer


def _settings(table: Table) -> dict[str, Any]:
    """Read lines such as `Pulse width (ns),100` and `Wavelength: 1550 nm` above the table."""
    settings = {}
    title_end = table.header_index
    if title_end is None:
        title_end = table.first_row_index
    for line in table.lines[:title_end]:
        for name, setting in _SETTINGS.items():
            value = _stated_value(line.lower(), setting)
            if value is not None:
                settings[name] = float(in_range(name, value, setting.lowest, setting.highest))
    return settings


def _stated_value(line: str, setting: _Setting) -> float | None:
    """The unit may stand before the number or after it. With none, the number is in ours."""
    units = "|".join(setting.scales)
    stated = re.search(
        rf"(?<![a-z])(?:{setting.label})[ _]?[\[(]?(?P<unit_before>{units})?[\])]?"
        r"[\s\",;:=|]+(?P<number>[-+]?\d+(?:[.,]\d+)?)"
        rf"[\s\",;|]*(?P<unit_after>{units})?",
        line,
    )
    if not stated:
        return None
    unit = stated["unit_before"] or stated["unit_after"]
    return number_in(stated["number"]) * setting.scales.get(unit, 1.0)

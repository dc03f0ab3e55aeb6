"""Read and write a trace as a table with the columns `distance_m` and `level_db`."""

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

_METERS_PER_UNIT = {"distance_m": 1.0, "distance_km": 1000.0, "distance_ft": 0.3048}
COLUMNS = (*_METERS_PER_UNIT, "level_db", "loss_db")
_LENGTH_UNITS = {"m": "m", "meters": "m", "metres": "m", "km": "km", "ft": "ft", "feet": "ft"}
_DISTANCE = re.compile(
    rf"(?:(?:distance|dist|position|length|range|x)(?:_in)?_?)?({'|'.join(_LENGTH_UNITS)})|distance|position|length"
)
_LEVEL = re.compile(
    r"(?:(?:level|power|amplitude|trace|signal|backscatter|value|y)_?)?dbm?|level|power|amplitude|trace|signal"
)
_LOSS = re.compile(r"(?:loss|attenuation)(?:_?db)?")
_MAX_RISE_DB = 0.3  # from a trace's first quarter to its last; neither fiber nor noise rises by more
_MAX_FOOTER_LINES = 1000
_STARTS_WITH_WORDS = re.compile(
    r"[\W_]*[^\W\d_]{2}|[\W_]*[^\W\d_]\W+[^\W\d_]"
)  # two letters before any digit
_MAX_SKIPPED_STEPS = 3  # a row that lies this few steps past the last sample continues the samples
_MAX_STEP_ERROR = (
    0.65  # as a share of a step; rounding gives less, and a missing or repeated row gives a whole step
)


class _Setting(NamedTuple):
    """A setting that a line above the table may state.

    Attributes
    ----------
    label : a pattern for its name in lower case.
    scales : for each unit that it may be given in, the factor that converts it to ours.
    lowest, highest : its allowed range, in our unit.
    """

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
    """Return our name for a folded header, or None. A distance with no unit is named "distance"."""
    distance = _DISTANCE.fullmatch(cell)
    if distance and distance[1]:
        return f"distance_{_LENGTH_UNITS[distance[1]]}"
    if distance:
        return "distance"
    if _LEVEL.fullmatch(cell):
        return "level_db"
    return None


def recognize_with_loss(cell: str) -> str | None:
    """Do as `recognize` does, and accept a column of loss too.

    This is only for a file that has no levels, because a table of events also has a distance and a loss.
    """
    if _LOSS.fullmatch(cell):
        return "loss_db"
    return recognize(cell)


def write_trace_csv(path: Path, trace: Trace) -> None:
    """Write a trace's samples, and none of its settings or events."""
    distance_m = trace.distance_m.round(6) + 0.0  # adding zero turns -0.0 into 0.0
    level_db = trace.level_db.astype(float).round(5) + 0.0
    write_table(path, ["distance_m", "level_db"], zip(distance_m.tolist(), level_db.tolist(), strict=True))


def trace_from(table: Table) -> Trace:
    """Return the trace in a table. Its distances may be rounded, but must be evenly spaced."""
    distance_column = _distance_column(table)
    level_column = "level_db" if "level_db" in table.columns else "loss_db"
    table.limit_rows(MAX_POINTS)
    notes = []
    table = table.without_a_torn_line()
    if table.is_torn:
        notes.append(TORN)
    footer_index = _start_of_footer(table, distance_column)
    if footer_index is not None:
        table = dataclasses.replace(table, lines=table.lines[:footer_index])
        notes.append(f"What follows the samples, from line {footer_index + 1} on, is not read")

    distances, values_db = table.numbers([distance_column, level_column]).T
    by_distance = np.argsort(distances, kind="stable")
    distance_m = distances[by_distance] * _METERS_PER_UNIT[distance_column]
    level_db = _falling_levels_db(table, level_column, values_db[by_distance])
    with about(table.path):
        in_range("the number of points", len(level_db), 2, MAX_POINTS)
        in_range("level_db", level_db, -200, 200)
        in_range("distance_m", distance_m, -1e6, 1e7)
        spacing_m = float(np.ptp(distance_m) / (len(distance_m) - 1))
        in_range("spacing_m", spacing_m, 1e-4, 1000)
        trace = Trace(level_db, spacing_m, float(distance_m[0]), notes=tuple(notes), **_settings(table))
        _refuse_uneven_distances(distance_m, trace)
    return trace


def _refuse_uneven_distances(distance_m: Array, trace: Trace) -> None:
    step_errors = np.abs(np.diff(distance_m) / trace.spacing_m - 1)
    largest_offset_m = np.abs(distance_m - trace.distance_m).max()
    if step_errors.max() > _MAX_STEP_ERROR or largest_offset_m > trace.spacing_m:
        raise InputError(
            f"the distances are not evenly spaced near {distance_m[step_errors.argmax()]:g} m; "
            "a row is missing or repeated, or they are rounded too coarsely"
        )


def _distance_column(table: Table) -> str:
    for name in _METERS_PER_UNIT:
        if name in table.columns:
            return name
    header = table.heading("distance") if "distance" in table.columns else "HEADER"
    raise InputError(
        f"{table.path}: the distance has no unit; add {column_option(distance_m=header)}, or distance_km or distance_ft"
    )


def _falling_levels_db(table: Table, column: str, values_db: Array) -> Array:
    """Return levels that fall along the fiber. A column of loss that rises is negated, and levels that rise are refused."""
    quarter = max(len(values_db) // 4, 1)
    rise_db = np.median(values_db[-quarter:]) - np.median(values_db[:quarter])
    if column == "loss_db" and rise_db > 0:
        return -values_db
    if rise_db > _MAX_RISE_DB:
        raise InputError(
            f"{table.path}: the level rises by {rise_db:.1f} dB along the fiber, so it seems to be saved as positive loss; "
            f"if it is, add {column_option(loss_db=table.heading(column))}"
        )
    return values_db


def _start_of_footer(table: Table, distance_column: str) -> int | None:
    """Return the index of the line of words that ends the samples, such as the heading of an event table, or None."""
    earliest_index = max(table.first_row_index + 2, len(table.lines) - _MAX_FOOTER_LINES)
    for line_index in range(earliest_index, len(table.lines)):
        line = table.lines[line_index]
        if _STARTS_WITH_WORDS.match(line) and not line.startswith("# "):
            if _samples_end_at(table, distance_column, line_index):
                return line_index
            return None
    return None


def _samples_end_at(table: Table, distance_column: str, line_index: int) -> bool:
    """Return whether no row after this line continues the distances before it."""
    rows_before = dataclasses.replace(table, lines=table.lines[:line_index])
    distances = rows_before.numbers([distance_column]).ravel()
    if len(distances) < 2 or distances[-1] == distances[-2]:
        return False
    step = distances[-1] - distances[-2]
    for later_index in range(line_index + 1, len(table.lines)):
        cells = table.cells(later_index)
        if len(cells) != table.width:
            continue
        distance = number_in(cells[table.columns[distance_column]])
        if 0 < (distance - distances[-1]) / step < _MAX_SKIPPED_STEPS:
            return False
    return True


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
    """Return the setting's value if this line states it. The unit may stand before or after the number, or be left out."""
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

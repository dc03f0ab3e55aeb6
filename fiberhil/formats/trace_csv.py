"""A trace as CSV: the columns `distance_m` and `level_db`."""

import contextlib
import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.trace import MAX_POINTS, Trace
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.table import TORN, Table, column_option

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
# By field, how a line above the table names it, and the units that it may have. One without a unit is in the first.
_SETTINGS = {
    "pulse_width_ns": (
        r"pulse(?:[ _]?(?:width|length|duration))?",
        {"ns": 1.0, "us": 1e3, "µs": 1e3, "μs": 1e3},
    ),
    "wavelength_nm": (r"wavelength|lambda", {"nm": 1.0, "um": 1e3, "µm": 1e3, "μm": 1e3}),
    "group_index": (r"(?:group|refractive)[ _]?index|index of refraction|ior", {}),
    "backscatter_db": (r"backscatter(?:[ _]?coefficient)?|rbs|bsc", {"db": 1.0}),
}
_RANGES = {
    "pulse_width_ns": (1, 65_535),
    "wavelength_nm": (600, 2000),
    "group_index": (1, 2),
    "backscatter_db": (-100, -50),
}


def recognize(cell: str) -> str | None:
    if found := _DISTANCE.fullmatch(cell):
        return f"distance_{_LENGTH_UNITS[found[1]]}" if found[1] else "distance"
    return "level_db" if _LEVEL.fullmatch(cell) else None


def recognize_with_loss(cell: str) -> str | None:
    """A table of events has a distance and a loss too, so this is for a file that has no levels."""
    return "loss_db" if _LOSS.fullmatch(cell) else recognize(cell)


def write_trace_csv(path: Path, trace: Trace) -> None:
    columns = (trace.distance_m.round(6) + 0.0, trace.level_db.astype(float).round(5) + 0.0)
    write_table(path, ["distance_m", "level_db"], zip(*(column.tolist() for column in columns), strict=True))


def trace_from(table: Table) -> Trace:
    """Return the trace in a table. Its distances may be rounded, but must be evenly spaced."""
    axis, height = (
        next((name for name in _METERS if name in table.columns), None),
        "level_db" if "level_db" in table.columns else "loss_db",
    )
    if axis is None:
        header = table.heading("distance") if "distance" in table.columns else "HEADER"
        raise InputError(
            f"{table.path}: the distance has no unit; add {column_option(distance_m=header)}, or distance_km or distance_ft"
        )
    table.limit_rows(MAX_POINTS)
    table, notes = _without_footer(table.without_a_torn_line(), axis)
    rows = table.numbers([axis, height])
    distance_m, level_db = (rows[np.argsort(rows[:, 0], kind="stable")] * [_METERS[axis], 1]).T
    quarter = max(len(rows) // 4, 1)
    rise_db = np.median(level_db[-quarter:]) - np.median(level_db[:quarter])
    if height == "loss_db" and rise_db > 0:
        level_db = -level_db
    elif rise_db > _RISE_DB:
        raise InputError(
            f"{table.path}: the level rises by {rise_db:.1f} dB along the fiber, so it seems to be saved as positive loss; "
            f"if it is, add {column_option(loss_db=table.heading(height))}"
        )
    with about(table.path):
        in_range("the number of points", len(rows), 2, MAX_POINTS)
        in_range("level_db", level_db, -200, 200)
        in_range("distance_m", distance_m, -1e6, 1e7)
        spacing_m = float(in_range("spacing_m", np.ptp(distance_m) / (len(rows) - 1), 1e-4, 1000))
        trace = Trace(level_db, spacing_m, float(distance_m[0]), notes=notes, **_settings(table))
    uneven = np.abs(np.diff(distance_m) / spacing_m - 1)
    if uneven.max() > 0.65 or np.abs(distance_m - trace.distance_m).max() > spacing_m:
        raise InputError(
            f"{table.path}: the distances are not evenly spaced near {distance_m[uneven.argmax()]:g} m; "
            "a row is missing or repeated, or they are rounded too coarsely"
        )
    return trace


def _without_footer(table: Table, axis: str) -> tuple[Table, tuple[str, ...]]:
    """End the samples at a line of words, such as the heading of an event table, unless more samples follow it."""
    notes = (TORN,) if table.is_torn else ()
    start = max(table.first + 2, len(table.lines) - _MAX_FOOTER_LINES)
    is_words = (
        number
        for number in range(start, len(table.lines))
        if re.match(r"[\W_]*[^\W\d_]{2}|[\W_]*[^\W\d_]\W+[^\W\d_]", table.lines[number])
    )
    if (
        end := next((number for number in is_words if not table.lines[number].startswith("# ")), None)
    ) is None:
        return table, notes
    samples = dataclasses.replace(table, lines=table.lines[:end])
    last, before = samples.numbers([axis])[[-1, -2], 0]
    for number in range(end + 1, len(table.lines)):
        cells = table.cells(number)
        with contextlib.suppress(ValueError, IndexError):
            if (
                len(cells) == table.width
                and 0 < (float(cells[table.columns[axis]].replace(",", ".")) - last) / (last - before) < 3
            ):
                return table, notes
    return samples, (*notes, f"What follows the samples, from line {end + 1} on, is not read")


def _settings(table: Table) -> dict[str, Any]:
    """Read lines such as `Pulse width (ns),100` and `Wavelength: 1550 nm` above the table."""
    found = {}
    for line in table.lines[: table.first if table.header is None else table.header]:
        for name, (label, units) in _SETTINGS.items():
            unit = "|".join(units) or "()"
            head, tail = rf"(?<![a-z])(?:{label})[ _]?[\[(]?({unit})?[\])]?", rf"[\s\",;|]*({unit})?"
            pattern = head + r"[\s\",;:=|]+([-+]?\d+(?:[.,]\d+)?)" + tail
            if stated := re.search(pattern, line.lower()):
                groups = [group for group in stated.groups() if group]
                scale = next((units[group] for group in groups if group in units), 1.0)
                value = next(float(group.replace(",", ".")) for group in groups if group not in units)
                found[name] = float(in_range(name, scale * value, *_RANGES[name]))
    return found

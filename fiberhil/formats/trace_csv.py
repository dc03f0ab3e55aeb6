"""A trace as CSV: the columns `distance_m` and `level_db`."""

import re
from pathlib import Path

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.trace import MAX_POINTS, Trace
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.table import Table

_METERS = {"distance_m": 1.0, "distance_km": 1000.0, "distance_ft": 0.3048}


def recognize(cell: str) -> str | None:
    if found := re.fullmatch(r"(?:distance|position|length)(_m|_km|_ft)?", cell):
        return f"distance{found[1] or ''}"
    return "level_db" if re.fullmatch(r"(level|power|amplitude|trace|signal)(_db)?|db", cell) else None


def write_trace_csv(path: Path, trace: Trace) -> None:
    columns = (trace.distance_m.round(6) + 0.0, trace.level_db.astype(float).round(5) + 0.0)
    write_table(path, ["distance_m", "level_db"], zip(*(column.tolist() for column in columns), strict=True))


def trace_from(table: Table) -> Trace:
    """Return the trace in a table. Its distances may be rounded, but must be evenly spaced."""
    axis = next((name for name in _METERS if name in table.columns), None)
    if axis is None:
        raise InputError(f"{table.path}: the distance has no unit; name its column {' or '.join(_METERS)}")
    table.limit_rows(MAX_POINTS)
    rows = table.numbers([axis, "level_db"])
    distance_m, level_db = (rows[np.argsort(rows[:, 0], kind="stable")] * [_METERS[axis], 1]).T
    with about(table.path):
        in_range("the number of points", len(rows), 2, MAX_POINTS)
        in_range("level_db", level_db, -200, 200)
        in_range("distance_m", distance_m, -1e6, 1e7)
        spacing_m = float(in_range("spacing_m", np.ptp(distance_m) / (len(rows) - 1), 1e-4, 1000))
    trace = Trace(level_db, spacing_m, float(distance_m[0]))
    uneven = np.abs(np.diff(distance_m) / spacing_m - 1)
    if uneven.max() > 0.65 or np.abs(distance_m - trace.distance_m).max() > spacing_m:
        raise InputError(
            f"{table.path}: the distances are not evenly spaced near {distance_m[uneven.argmax()]:g} m; "
            "a row is missing or repeated, or they are rounded too coarsely"
        )
    return trace

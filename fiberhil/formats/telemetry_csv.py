"""Amplifier telemetry as CSV: a time column, then one column a feature."""

import difflib
from pathlib import Path

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.telemetry import FEATURE_NAMES, MAX_TIME_S, Telemetry
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.table import Table

_SECONDS = {"time_s": 1.0, "time_h": 3600.0}
recognize = {name: name for name in (*_SECONDS, *FEATURE_NAMES)}.get


def write_telemetry_csv(path: Path, telemetry: Telemetry) -> None:
    """Write the readings, and nothing that a real module could not report."""
    rows = np.column_stack([telemetry.time_s, telemetry.values]).round(9) + 0.0  # + 0.0 clears -0.0
    write_table(path, ["time_s", *telemetry.names], (row.tolist() for row in rows))


def telemetry_from(table: Table) -> Telemetry:
    """Return the known features of a table. Other columns are left out."""
    for other in table.other_columns():  # these are welcome, but a misspelt feature would be lost unnoticed
        if near := difflib.get_close_matches(
            other, set(FEATURE_NAMES) - set(table.columns), n=1, cutoff=0.88
        ):
            raise InputError(f"{table.path}: unknown column {other}; did you mean {near[0]}, in that unit?")
    clock = next((name for name in _SECONDS if name in table.columns), "time_s")
    names = tuple(name for name in FEATURE_NAMES if name in table.columns)
    if not names:
        raise InputError(f"{table.path}: no feature column, such as pd1_dbm")
    rows = table.numbers([clock, *names])
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    if len(repeated := rows[1:, 0][np.diff(rows[:, 0]) == 0]):
        raise InputError(
            f"{table.path}: {clock} = {repeated[0]:g} occurs twice; keep each run in a file of its own"
        )
    with about(table.path):
        time_s = in_range(clock, rows[:, 0], -MAX_TIME_S, MAX_TIME_S) * _SECONDS[clock]
        return Telemetry(time_s, rows[:, 1:], names).checked()

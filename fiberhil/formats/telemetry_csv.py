"""Amplifier telemetry as CSV: a time column, then one column a feature."""

from pathlib import Path

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import FEATURE_NAMES, Telemetry
from fiberhil.formats.table import Table, write_table

_SECONDS = {"time_s": 1.0, "time_h": 3600.0}
recognize = {name: name for name in (*_SECONDS, *FEATURE_NAMES)}.get


def write_telemetry_csv(path: Path, telemetry: Telemetry) -> None:
    """Write the readings, and nothing that a real module could not report."""
    rows = np.column_stack([telemetry.time_s, telemetry.values]).round(9) + 0.0  # + 0.0 clears -0.0
    write_table(path, ["time_s", *telemetry.names], (row.tolist() for row in rows))


def telemetry_from(table: Table) -> Telemetry:
    """Return the known features of a table. Other columns are left out."""
    clock = next((name for name in _SECONDS if name in table.columns), "time_s")
    names = tuple(name for name in FEATURE_NAMES if name in table.columns)
    if not names:
        raise InputError(f"{table.path}: no feature column, such as pd1_dbm")
    rows = table.numbers([clock, *names])
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    return Telemetry(rows[:, 0] * _SECONDS[clock], rows[:, 1:], names)

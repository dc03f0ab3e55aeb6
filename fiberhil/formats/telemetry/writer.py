"""Write amplifier telemetry as CSV."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fiberhil.core.telemetry import Amplifiers, Telemetry, units_of
from fiberhil.formats.csv_writer import write_table

_DECIMALS = 9  # this drops the noise of floating-point sums, and nothing that was measured


def write_telemetry_csv(path: Path, record: Telemetry | Amplifiers) -> None:
    """Write the readings, and nothing that a real module could not report. A gap is an empty cell."""
    units = units_of(record)
    names: list[str] = []
    for telemetry in units:
        names += [name for name in telemetry.names if name not in names]
    has_names = any(telemetry.unit for telemetry in units)
    has_modes = any(telemetry.mode for telemetry in units)
    header = ["time_s", *names]
    if has_names:
        header.insert(0, "unit")
    if has_modes:
        header.append("mode")

    def rows() -> Iterator[list[object]]:
        for telemetry in units:
            for cells in _times_and_readings(telemetry, names):
                if has_names:
                    cells.insert(0, telemetry.unit)
                if has_modes:
                    cells.append(telemetry.mode)
                yield cells

    write_table(path, header, rows())


def _times_and_readings(telemetry: Telemetry, names: list[str]) -> Iterator[list[object]]:
    readings = [telemetry.reading(name) for name in names]
    polls = np.column_stack([telemetry.time_s, *readings])
    polls = polls.round(_DECIMALS) + 0.0  # adding zero turns -0.0 into 0.0
    for poll in polls.tolist():
        yield ["" if math.isnan(value) else value for value in poll]
    if telemetry.silent_until_s is not None:  # a last row with no readings records the silence
        empty_cells = [""] * len(names)
        yield [telemetry.silent_until_s, *empty_cells]

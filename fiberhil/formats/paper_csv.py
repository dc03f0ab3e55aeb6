"""The layout of `OTDR_data.csv`, the public dataset of the two OTDR papers (doi 10.21227/pdpn-1b78)."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.units import Array
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.table import Table

SAMPLES = 30
_SAMPLE_COLUMNS = [f"P{number}" for number in range(1, SAMPLES + 1)]
# Position, Reflectance and loss give the class away, so they are not even read.
_READ = {name.lower(): name for name in ("SNR", *_SAMPLE_COLUMNS, "Class")}
recognize = _READ.get


class PaperRows(NamedTuple):
    snr_db: Array
    samples: Array  # (rows, 30)
    y: Array  # in the order of FIBER_CLASSES


def rows_from(table: Table) -> PaperRows:
    rows = table.numbers(list(_READ.values()))
    if (bad := ~np.isin(rows[:, -1], range(len(FIBER_CLASSES)))).any():
        line = table.line_of(int(bad.argmax()))
        raise InputError(
            f"{table.path}, line {line}: Class is {rows[bad][0, -1]:g}; allowed: 0 to {len(FIBER_CLASSES) - 1}"
        )
    with about(table.path):
        in_range("SNR and P1 to P30", rows[:, :-1], -1e9, 1e9)
    return PaperRows(rows[:, 0], rows[:, 1:-1], rows[:, -1].astype(np.int64))


def write_paper_csv(path: Path, blocks: Iterable[Array]) -> None:
    """Write blocks of rows: SNR, 30 samples, class, position, reflectance and loss. NaN is left empty."""
    rows = (row for block in blocks for row in block.astype(float).round(6).tolist())
    cells = ([index, *("" if value != value else value for value in row)] for index, row in enumerate(rows))
    write_table(path, ["", "SNR", *_SAMPLE_COLUMNS, "Class", "Position", "Reflectance", "loss"], cells)

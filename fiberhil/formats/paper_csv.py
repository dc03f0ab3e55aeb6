"""The layout of `OTDR_data.csv`, the public dataset of the two OTDR papers (doi 10.21227/pdpn-1b78)."""

from collections.abc import Iterable, Iterator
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
_LARGEST_VALUE = 1e9  # well within single precision
_DECIMALS = 6


class PaperRows(NamedTuple):
    snr_db: Array
    samples: Array  # (rows, 30)
    y: Array  # in the order of FIBER_CLASSES


def rows_from(table: Table) -> PaperRows:
    """Return the windows of a table whose headers `recognize` has named."""
    rows = table.numbers(list(_READ.values()))
    measured = rows[:, :-1]
    classes = rows[:, -1]
    is_no_class = ~np.isin(classes, range(len(FIBER_CLASSES)))
    if is_no_class.any():
        row = int(is_no_class.argmax())
        raise InputError(
            f"{table.path}, line {table.line_of(row)}: Class is {classes[row]:g}; allowed: 0 to {len(FIBER_CLASSES) - 1}"
        )
    with about(table.path):
        in_range("SNR and P1 to P30", measured, -_LARGEST_VALUE, _LARGEST_VALUE)
    return PaperRows(snr_db=measured[:, 0], samples=measured[:, 1:], y=classes.astype(np.int64))


def write_paper_csv(path: Path, blocks: Iterable[Array]) -> None:
    """Write blocks of rows: SNR, 30 samples, class, position, reflectance and loss. NaN is left empty."""
    header = ["", "SNR", *_SAMPLE_COLUMNS, "Class", "Position", "Reflectance", "loss"]
    write_table(path, header, _numbered_rows(blocks))


def _numbered_rows(blocks: Iterable[Array]) -> Iterator[list[object]]:
    row_number = 0
    for block in blocks:
        cells = block.astype(float).round(_DECIMALS).astype(object)
        cells[np.isnan(block)] = ""
        for row in cells.tolist():
            yield [row_number, *row]
            row_number += 1

"""A user's labels for their own traces or telemetry, one a row."""

import math
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.formats.table import Table, read_table

MAX_MB = 20
MAX_ROWS = 100_000
# For each quantity, the columns that can give it, each with its factor to meters or seconds.
_NUMBER_COLUMNS = {
    "position": {"position_m": 1.0, "position_km": 1e3},
    "start": {"start_s": 1.0, "start_h": 3600.0},
    "end": {"end_s": 1.0, "end_h": 3600.0},
}
# For each column of text, the headers that it may have.
_TEXT_COLUMNS = {
    "file": ("file", "filename", "file_name", "path"),
    "class": ("class", "label", "fault", "kind"),
    "group": ("group", "link", "unit"),
    "split": ("split",),
}


class Label(NamedTuple):
    """One row. `name` is its class as it was typed. A stretch with no start or no end has an infinite one."""

    line: int
    file: str
    name: str
    group: str
    split: str
    position_m: float | None
    start_s: float
    end_s: float

    @property
    def group_key(self) -> str:
        """The group's name, in the form in which two spellings of it are equal."""
        return self.group.casefold()


def read_labels(path: Path) -> list[Label]:
    """Read a table with the columns file, class and group. docs/how-to/own-data.md lists the optional ones."""
    table = read_table(path, _column_of_header, "file, class and group", MAX_MB)
    table.limit_rows(MAX_ROWS)
    for quantity, columns in _NUMBER_COLUMNS.items():
        if any(header.startswith(quantity) for header in table.other_columns()):
            raise InputError(f"{path}: name the {quantity} column {' or '.join(columns)}")
    if "group" not in table.columns:
        raise InputError(
            f"{path}: no column group; name the link or unit of each row, so that none ends up in two splits"
        )
    lines = [line for line, _ in table.rows()]
    if not lines:
        raise InputError(f"{path}: no rows under the header")

    files = _filled_cells(table, "file", lines)
    classes = _filled_cells(table, "class", lines)
    groups = _filled_cells(table, "group", lines)
    splits = table.text("split") if "split" in table.columns else [""] * len(lines)
    positions_m = _numbers(table, "position")
    starts_s = _numbers(table, "start")
    ends_s = _numbers(table, "end")
    labels = []
    for row, line in enumerate(lines):
        label = Label(
            line=line,
            file=files[row],
            name=" ".join(classes[row].split()),
            group=" ".join(groups[row].split()),
            split=splits[row],
            position_m=positions_m.get(row),
            start_s=starts_s.get(row, -math.inf),
            end_s=ends_s.get(row, math.inf),
        )
        labels.append(label)
    return labels


def _column_of_header(header: str) -> str | None:
    for column, headers in _TEXT_COLUMNS.items():
        if header in headers:
            return column
    if any(header in columns for columns in _NUMBER_COLUMNS.values()):
        return header
    return None


def _filled_cells(table: Table, column: str, lines: list[int]) -> list[str]:
    cells = table.text(column)
    if "" in cells:
        raise InputError(f"{table.path}, line {lines[cells.index('')]}: {column} is empty")
    return cells


def _numbers(table: Table, quantity: str) -> dict[int, float]:
    """Return a quantity [m or s] by row, for the rows that give it."""
    for column, factor in _NUMBER_COLUMNS[quantity].items():
        if column in table.columns:
            values = table.numbers([column], blank_ok=True)[:, 0] * factor
            return {row: value for row, value in enumerate(values.tolist()) if not math.isnan(value)}
    return {}

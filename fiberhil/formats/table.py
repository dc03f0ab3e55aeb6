"""Read and write tables as people and spreadsheets save them.

Every CSV reader goes through `read_table`, which copes with any common separator, decimal commas,
letter case, a title above the header, comments, and empty rows and columns.
"""

import csv
import itertools
import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.files import read_text
from fiberhil.core.units import Array

MAX_TITLE_ROWS = 200
MAX_LINE_CHARS = 100_000
_SEPARATORS = "\t;|, "

# Maps a folded header cell to the column's name, or to None for a column that is not wanted.
Recognizer = Callable[[str], str | None]


@dataclass(frozen=True)
class Table:
    """The rows under a header. Cells are parsed when a column is asked for."""

    path: Path
    columns: dict[str, int]
    width: int
    lines: list[str]
    first: int
    separator: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row that holds anything."""
        header = self.lines[self.first - 1] if self.first else None
        for number in range(self.first, len(self.lines)):
            line = self.lines[number]
            cells = _split(line, self.separator)
            if not any(cells) or line == header:
                continue
            if any(cells[self.width :]) and len(filled := [cell for cell in cells if cell]) == self.width:
                cells = filled  # a separator typed twice, to line the columns up
            if any(cells[self.width :]):
                raise InputError(
                    f"{self.path}, line {number + 1}: {len(cells)} cells where the table has {self.width}; "
                    "decimal commas need another separator, such as a semicolon"
                )
            yield number + 1, cells + [""] * (self.width - len(cells))

    def line_of(self, row: int) -> int:
        return next(itertools.islice(self.rows(), row, None))[0]

    def require(self, names: Iterable[str]) -> None:
        """Refuse the table unless it has all these columns."""
        if missing := [name for name in names if name not in self.columns]:
            raise InputError(f"{self.path}: no column {', '.join(missing)}")

    def text(self, name: str) -> list[str]:
        """Return one column as text."""
        self.require([name])
        return [cells[self.columns[name]] for _, cells in self.rows()]

    def numbers(self, names: Sequence[str], blank_ok: bool = False) -> Array:
        """Return columns as finite numbers, (rows, columns). With `blank_ok`, an empty cell is NaN."""
        self.require(names)
        places = [self.columns[name] for name in names]
        values = array("d")
        comma_line = point_line = 0
        for line, cells in self.rows():
            wanted = [cells[place] for place in places]
            joined = "".join(wanted)
            comma_line = comma_line or ("," in joined) * line
            point_line = point_line or ("." in joined) * line
            if comma_line and point_line:
                raise InputError(
                    f"{self.path}: numbers have a comma on line {comma_line} and a point on line "
                    f"{point_line}; use one decimal mark and no thousands separator"
                )
            for name, cell in zip(names, wanted, strict=True):
                value = _number(cell)
                if not math.isfinite(value) and (cell or not blank_ok):
                    raise InputError(
                        f"{self.path}, line {line}: {name} is {cell[:40]!r}, not a finite number"
                    )
                values.append(value)
        if not values:
            raise InputError(f"{self.path}: no rows under the header")
        return np.array(values).reshape(-1, len(names))


def read_table(
    path: Path, recognize: Recognizer, expected: str, limit_mb: float, unnamed: Sequence[str] = ()
) -> Table:
    """Find the table in a text file.

    The header is the first row that names two known columns. `unnamed` gives the columns, in order,
    of a file that may lack a header. `expected` describes the columns, for the error message.
    """
    lines = re.split(r"\r\n|\n|\r", read_text(path, limit_mb))
    if max(map(len, lines)) > MAX_LINE_CHARS:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE_CHARS} characters")
    found = None
    for number, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for separator in _SEPARATORS:
            cells = _split(line.lstrip("#% "), separator)
            names = [recognize(fold(cell)) for cell in cells]
            columns = {name: place for place, name in enumerate(names) if name}
            # A title may name the columns in a sentence, so a header split at spaces holds nothing else.
            if len(columns) >= max(2, len(unnamed)) and (separator != " " or all(names)):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise InputError(f"{path}, line {number + 1}: two columns hold {twice[0]}")
                found = Table(path, columns, len(cells), lines, number + 1, separator)
                break
            filled = [place for place, cell in enumerate(cells) if cell]
            is_data = len(filled) >= 2 and all(math.isfinite(_number(cells[place])) for place in filled)
            if is_data and found:
                return found
            if is_data and len(filled) == len(unnamed) and _split(line, separator):
                return Table(
                    path, dict(zip(unnamed, filled, strict=True)), len(cells), lines, number, separator
                )
        if found and not unnamed:
            return found
    if found:
        return found
    raise InputError(f"{path}: no table found; expected the columns {expected}")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file in which text stays text when a spreadsheet opens it."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def _split(line: str, separator: str) -> list[str]:
    if line.lstrip().startswith("#"):
        return []
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    if '"' in line:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return [cell.strip() for cell in line.split(separator)]


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan

"""Read tables as people and spreadsheets save them.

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
MAX_LINES, MAX_COLUMNS = 5_000_000, 1000
MAX_LINE_CHARS, MAX_TEXT_CHARS = 100_000, 255
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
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
        header, needed = self.lines[self.first - 1] if self.first else None, max(self.columns.values()) + 1
        for number in range(self.first, len(self.lines)):
            line = self.lines[number]
            cells = _split(line, self.separator)
            # A full row that starts with #DIV/0! or a name such as #1.sor is no comment.
            comment = (
                cells
                and cells[0].startswith("#")
                and (len(cells) < self.width or not cells[0].strip("#") or cells[0][1] in "# ")
            )
            if not any(cells) or line == header or comment:
                continue
            filled = [cell for cell in cells if cell] if len(cells) > self.width else cells
            if len(filled) == len(self.columns) == needed:
                cells = filled  # a separator typed twice, to line the columns up
            if any(cells[self.width :]):
                raise InputError(
                    f"{self.path}, line {number + 1}: {len(cells)} cells where the table has {self.width}; "
                    "decimal commas need another separator, such as a semicolon"
                )
            yield number + 1, cells + [""] * (needed - len(cells))

    def other_columns(self) -> list[str]:
        """Return the folded names of the columns that were not recognized."""
        cells = _split(self.lines[self.first - 1], self.separator)
        return [
            fold(cell)[:80] for place, cell in enumerate(cells) if cell and place not in self.columns.values()
        ]

    def line_of(self, row: int) -> int:
        return next(itertools.islice(self.rows(), row, None))[0]

    def limit_rows(self, most: int) -> None:
        """Refuse a table that is too long before any of it is parsed."""
        filled = (line for line in itertools.islice(self.lines, self.first, None) if line.strip(_SEPARATORS))
        if len(self.lines) > most and next(itertools.islice(filled, most, None), None):
            raise InputError(f"{self.path}: more than the limit of {most:,} rows")

    def require(self, names: Iterable[str]) -> None:
        """Refuse the table unless it has all these columns."""
        if missing := [name for name in names if name not in self.columns]:
            raise InputError(f"{self.path}: no column {', '.join(missing)}")

    def text(self, name: str) -> list[str]:
        """Return one column as text."""
        self.require([name])
        texts = [cells[self.columns[name]] for _, cells in self.rows()]
        if long := [row for row, text in enumerate(texts) if len(text) > MAX_TEXT_CHARS]:
            raise InputError(
                f"{self.path}, line {self.line_of(long[0])}: {name} is over the limit of {MAX_TEXT_CHARS} characters"
            )
        return texts

    def numbers(self, names: Sequence[str], blank_ok: bool = False) -> Array:
        """Return columns as finite numbers, (rows, columns). With `blank_ok`, an empty cell is NaN."""
        self.require(names)
        places = [self.columns[name] for name in names]
        values = array("d")
        comma_line = point_line = 0
        # The mark that this separator's users group thousands with, and a number that may do so.
        grouping, doubtful, proven = {",": ",", ";": "."}.get(self.separator), "", False
        for line, cells in self.rows():
            wanted = [cells[place] for place in places]
            joined = "\0".join(wanted)
            comma_line = comma_line or ("," in joined) * line
            point_line = point_line or ("." in joined) * line
            if comma_line and point_line:
                raise InputError(
                    f"{self.path}: numbers have a comma on line {comma_line} and a point on line "
                    f"{point_line}; use one decimal mark and no thousands separator"
                )
            if grouping and not proven and grouping in joined:
                marked = [pair for pair in zip(names, wanted, strict=True) if grouping in pair[1]]
                proven = not all(_GROUPED.fullmatch(cell) for _, cell in marked)
                doubtful = doubtful or "line {}: {} is {!r}".format(line, *marked[0])
            try:  # a whole row at once is several times faster
                row = list(map(float, joined.replace(",", ".").split("\0")))
            except ValueError:
                row = list(map(_number, wanted))
            if not math.isfinite(sum(row)):
                for name, cell, value in zip(names, wanted, row, strict=True):
                    if not math.isfinite(value) and (cell or not blank_ok):
                        raise InputError(
                            f"{self.path}, line {line}: {name} is {cell[:40]!r}, not a finite number"
                        )
            values.extend(row)
        if doubtful and not proven:
            raise InputError(
                f"{self.path}, {doubtful}, which may be thousands or a decimal; "
                "write it without grouping, or with fewer decimals"
            )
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
    lines = _lines(path, limit_mb)
    found, too_wide = None, False
    for number, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for separator in _SEPARATORS:
            cells = _split(line.lstrip("#% "), separator)
            if any(cells[MAX_COLUMNS:]):
                too_wide |= separator != " "
                continue
            names = [recognize(fold(cell)) if cell else None for cell in cells[:MAX_COLUMNS]]
            columns = {name: place for place, name in enumerate(names) if name}
            # A title may name the columns in a sentence, so a header split at spaces holds nothing else.
            if len(columns) >= max(2, len(unnamed)) and (separator != " " or all(names)):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise InputError(f"{path}, line {number + 1}: two columns hold {twice[0]}")
                found = Table(path, columns, len(cells), lines, number + 1, separator)
                break
            filled = [place for place, cell in enumerate(cells) if cell]
            numbers = sum(math.isfinite(_number(cells[place])) for place in filled)
            # One bad cell must not turn the first row into a title. Titles split at spaces have more words.
            is_data = numbers >= max(2, len(filled) - (separator != " " or "nan" in line.lower()))
            if is_data and found:
                return found
            if is_data and len(filled) == len(unnamed) and not line.lstrip().startswith(("# ", "%")):
                return Table(
                    path, dict(zip(unnamed, filled, strict=True)), len(cells), lines, number, separator
                )
        if found and not unnamed:
            return found
    if found:
        return found
    if too_wide:
        raise InputError(f"{path}: more than the limit of {MAX_COLUMNS} columns")
    raise InputError(f"{path}: no table found; expected the columns {expected}")


def _lines(path: Path, limit_mb: float) -> list[str]:
    text = read_text(path, limit_mb)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path}: more than the limit of {MAX_LINES:,} lines")
    lines = text.split("\n")
    if '"' in text:
        _join_quoted(lines)
    if max(map(len, lines)) > MAX_LINE_CHARS:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE_CHARS} characters")
    return lines


def _join_quoted(lines: list[str]) -> None:
    """Put a quoted cell that holds line breaks on one line. The others become empty, so numbers stay."""
    for number, line in enumerate(lines):
        if line.count('"') % 2 and re.search(r'(?:^|[\t;|,])"[^"]*$', line):
            rest = lines[number + 1 : number + 50]
            if (last := next((n for n, more in enumerate(rest) if more.count('"') % 2), None)) is not None:
                lines[number : number + last + 2] = [" ".join([line, *rest[: last + 1]])] + [""] * (last + 1)


def _split(line: str, separator: str) -> list[str]:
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

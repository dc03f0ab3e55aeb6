"""Read tables as people and spreadsheets save them.

Every CSV reader goes through `read_table`, which copes with any common separator, decimal commas,
letter case, a title above the header, a row of units under it, comments, and empty rows and columns.
"""

import csv
import functools
import itertools
import math
import re
import shlex
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.arguments import argument, either
from fiberhil.core.checks import fold, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array, unit_of
from fiberhil.formats.lines import MAX_COLUMNS, pages

MAX_TITLE_ROWS = 200
MAX_TEXT_CHARS = 255
TORN = "The last line is cut short, and is left out"
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SEPARATORS = "\t;|, "

# Maps a folded header cell to the column's name, or to None for a column that is not wanted.
Recognizer = Callable[[str], str | None]
Columns = Mapping[str, str]  # for each of our names, a table's own header, or the column's number from 1
# How loggers and spreadsheets write a reading that they lack.
_GAPS = {"", "-", "--", "---", "nan", "na", "n/a", "#n/a", "null", "none"}
_UNIT = re.compile(
    r"[\[(]?(k?m|nm|ft|dbm?|db/k?m|[mµu]?[awvs]|h|min|[°º]?c|degc|[tg]hz|utc|%|-)[\])]?", re.IGNORECASE
)


class NoTableError(InputError):
    """The file has no header that is known. `first_row` is None if it has no row of numbers either."""

    def __init__(self, message: str, first_row: "FirstRow | None" = None) -> None:
        super().__init__(message)
        self.first_row = first_row


class Renamed:
    """The user's own names for columns, which go before those that are recognized."""

    def __init__(self, columns: Columns | None = None, valid: Iterable[str] = ()) -> None:
        self.headers = {
            one_of("column", name, valid): str(header) for name, header in (columns or {}).items()
        }
        self._names = {fold(header): name for name, header in self.headers.items()}

    @property
    def places(self) -> dict[str, int]:
        """The columns by their places, if all are given by number."""
        is_numbered = all(
            header.isdecimal() and 0 < int(header) <= MAX_COLUMNS for header in self.headers.values()
        )
        return {name: int(header) - 1 for name, header in self.headers.items() if is_numbered}

    def name(self, cell: str, unit: str, recognize: Recognizer) -> str | None:
        header, both = fold(cell), fold(f"{cell} {unit}")
        if given := self._names.get(header) or self._names.get(both):
            return given
        own = (recognize(both) or recognize(header)) if cell else None
        return None if own in self.headers else own


def column_option(**headers: str) -> str:
    """Return how to name these columns."""
    return either(
        f"columns={headers!r}",
        " ".join(f"--column {shlex.quote(f'{name}={header}')}" for name, header in headers.items()),
    )


@dataclass(frozen=True)
class Table:
    """The rows under a header. Cells are parsed when a column is asked for."""

    path: Path
    columns: dict[str, int]
    width: int
    lines: list[str]
    first: int
    separator: str
    header: int | None = None  # the line's number, from 0
    is_torn: bool = False  # whether a last line that was cut short has been left out

    def cells(self, number: int) -> list[str]:
        return _split(self.lines[number], self.separator)

    def heading(self, name: str) -> str:
        """Return a column's own header, or else its number."""
        return (
            str(self.columns[name] + 1)
            if self.header is None
            else self.cells(self.header)[self.columns[name]]
        )

    def without_a_torn_line(self) -> "Table":
        """A logger that is stopped, or a file that is copied while it grows, leaves its last line unfinished."""
        cells = self.cells(-1)
        if len(self.lines) - 1 <= self.first or not any(cells):
            return self
        is_short = len(cells) < len(self.cells(-2)) or bool(
            re.fullmatch(r"[-+]|[-+]?[\d.,]+[eE][-+]?", cells[-1])
        )
        return replace(self, lines=self.lines[:-1], is_torn=True) if is_short else self

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row that holds anything."""
        header, needed = (
            None if self.header is None else self.lines[self.header],
            max(self.columns.values()) + 1,
        )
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
        cells = [] if self.header is None else self.cells(self.header)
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

    @functools.cached_property
    def _plain_numbers(self) -> Array | None:
        """Most files hold only numbers with decimal points, which NumPy reads ten times as fast. None for any other."""
        if self.separator not in ",\t" or not any(self.lines[self.first :]):
            return None
        try:
            rows = np.loadtxt(self.lines[self.first :], delimiter=self.separator, comments=None, ndmin=2)
        except ValueError:
            return None
        return rows if rows.shape[1] == self.width and np.isfinite(rows).all() else None

    def numbers(self, names: Sequence[str], blank_ok: bool = False) -> Array:
        """Return columns as finite numbers, (rows, columns). With `blank_ok`, a gap is NaN, and −∞ stays."""
        self.require(names)
        places = [self.columns[name] for name in names]
        if self._plain_numbers is not None:
            return self._plain_numbers[:, places]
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
                    if not math.isfinite(value) and not (
                        blank_ok and (cell.lower() in _GAPS or value == -math.inf)
                    ):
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
    path: Path,
    recognize: Recognizer,
    expected: str,
    limit_mb: float,
    unnamed: Sequence[str] = (),
    renamed: Renamed | None = None,
) -> Table:
    """Find the table in a text file, or in the one sheet of a workbook that has it.

    The header is the first row that names two known columns. `unnamed` gives the columns, in order,
    of a file that may lack a header. `expected` describes the columns, for the error message.
    """
    renamed, first_row, tables = renamed or Renamed(), None, []
    for lines in pages(path, limit_mb):
        if table := _found(path, lines, recognize, unnamed, renamed):
            tables.append(table)
        else:
            first_row = first_row or _first_row(lines)
    if not tables:
        raise NoTableError(f"{path}: no table found; expected the columns {expected}", first_row)
    if len(tables) > 1:
        raise InputError(f"{path}: {len(tables)} sheets hold such a table; join them, or save each by itself")
    for name in renamed.headers.keys() - tables[0].columns.keys():
        raise InputError(
            f"{path}: no column {renamed.headers[name]}, which {argument('columns')} gives for {name}"
        )
    return tables[0]


class FirstRow(NamedTuple):
    """The first row of numbers in a file whose header is not known, and the cells above it, if they are as many."""

    cells: list[str]
    headers: list[str]


def _is_data(line: str, cells: list[str], separator: str) -> bool:
    """One bad cell must not turn the first row into a title. Titles split at spaces have more words."""
    filled = [cell for cell in cells if cell]
    numbers = sum(math.isfinite(_number(cell)) for cell in filled)
    return numbers >= max(2, len(filled) - (separator != " " or "nan" in line.lower()))


def _first_row(lines: list[str]) -> FirstRow | None:
    for number, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for separator in _SEPARATORS:
            if _is_data(line, cells := _split(line, separator), separator):
                above = _split(lines[number - 1], separator) if number else []
                return FirstRow(cells, above if len(above) == len(cells) else [])
    return None


def _units_under(lines: list[str], number: int, separator: str) -> list[str]:
    cells = _split(lines[number + 1], separator) if number + 1 < len(lines) else []
    filled = [cell for cell in cells if cell]
    units = [cell for cell in filled if _UNIT.fullmatch(cell)]
    has_numbers = any(math.isfinite(_number(cell)) for cell in filled)
    return cells if units and 2 * len(units) >= len(filled) and not has_numbers else []


def _found(
    path: Path, lines: list[str], recognize: Recognizer, unnamed: Sequence[str], renamed: Renamed
) -> Table | None:
    found, too_wide = None, False
    for number, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for separator in _SEPARATORS:
            cells = _split(line.lstrip("#% "), separator)
            if any(cells[MAX_COLUMNS:]):
                too_wide |= separator != " "
                continue
            is_data = _is_data(line, cells, separator) and not line.lstrip().startswith(("# ", "%"))
            if is_data and found:
                return found
            filled = [place for place, cell in enumerate(cells) if cell]
            if is_data and len(renamed.places) > 1 and max(renamed.places.values()) < len(cells):
                return Table(path, renamed.places, len(cells), lines, number, separator)
            if is_data and len(filled) == len(unnamed):
                return Table(
                    path, dict(zip(unnamed, filled, strict=True)), len(cells), lines, number, separator
                )
            units = _units_under(lines, number, separator)
            pairs = itertools.zip_longest(
                cells[:MAX_COLUMNS], units[: min(len(cells), MAX_COLUMNS)], fillvalue=""
            )
            names = [renamed.name(cell, unit, recognize) for cell, unit in pairs]
            columns = {name: place for place, name in enumerate(names) if name}
            # A title may name the columns in a sentence, so a header split at spaces holds nothing else.
            if not is_data and len(columns) >= max(2, len(unnamed)) and (separator != " " or all(names)):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise InputError(
                        f"{path}, line {number + 1}: two columns hold {twice[0]}; say which with {argument('columns')}"
                    )
                if not (any(map(unit_of, columns)) or "time" in columns):
                    units = []  # it is a row of names
                _check_units(path, number + 2, columns, units)
                _check_units(path, number + 1, columns, [_unit_in(cell) for cell in cells])
                found = Table(path, columns, len(cells), lines, number + 1 + bool(units), separator, number)
                break
        if found and not unnamed:
            return found
    if too_wide and not found:
        raise InputError(f"{path}: more than the limit of {MAX_COLUMNS} columns")
    return found


def _unit_in(header: str) -> str:
    """Return the unit in brackets that a header ends in, if any."""
    found = re.search(r"[\[(][^\[(]*$", header)
    return found[0] if found and _UNIT.fullmatch(found[0]) else ""


def _check_units(path: Path, line: int, columns: dict[str, int], units: list[str]) -> None:
    for name, place in columns.items():
        stated = fold(units[place]).removeprefix("deg") if place < len(units) else ""
        ours = fold(unit_of(name))
        if stated and ours and stated != ours and {stated, ours} != {"db", "dbm"}:
            raise InputError(
                f"{path}, line {line}: {name} must be in {unit_of(name)}, and is in {units[place][:20]}"
            )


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

"""The rows of a table whose header has been found, as text or as numbers."""

import functools
import itertools
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array, unit_of
from fiberhil.formats.table.cells import (
    GAPS,
    SEPARATORS,
    is_number,
    number_in,
    quantity_in,
    split,
)
from fiberhil.formats.table.decimal_marks import DecimalMarkCheck
from fiberhil.formats.table.naming import Naming
from fiberhil.formats.table.stated_units import converted

MAX_TEXT_CHARS = 255
QUOTED_CHARS = 40  # a message quotes at most this much of a cell or a header
COMMENT_MARKS = "#% "  # may stand before a header
TORN = "The last line is cut short, and is left out"
_CELLS_PER_BLOCK = 100_000  # as Python strings, these take about 6 MB
_UNFINISHED_NUMBER = re.compile(r"[-+]|[-+]?[\d.,]+[eE][-+]?")


class Block(NamedTuple):
    """Some rows of a table, by column. Cells may still have spaces around them."""

    line_numbers: Array  # from 1
    columns: list[Sequence[str]]
    is_overfull: Array  # whether each row had more cells than the table has columns


@dataclass(frozen=True)
class Table:
    """The rows under a header. Cells are parsed only when a column is asked for.

    An *index* counts lines or columns from 0. A *line number* counts from 1, as messages do.

    Attributes
    ----------
    path : the file.
    naming : how the columns got their names.
    columns : the index of each column that has one of our names.
    width : the number of columns, recognized or not.
    lines : all lines of the file.
    first_row_index : the index of the first line of data.
    separator : the character between cells.
    header_index : the index of the header's line, or None if the table has no header.
    is_torn : whether an unfinished last line has been left out.
    units : by column index, the unit that the file or the user states.
    """

    path: Path
    naming: Naming
    columns: dict[str, int]
    width: int
    lines: list[str]
    first_row_index: int
    separator: str
    header_index: int | None = None
    is_torn: bool = False
    units: dict[int, str] = field(default_factory=dict)

    def cells(self, line_index: int) -> list[str]:
        """Return the cells of one line."""
        return split(self.lines[line_index], self.separator)

    @functools.cached_property
    def headers(self) -> list[str]:
        """Each column's header. In a table without a header, each column's number from 1."""
        if self.header_index is None:
            return [str(index + 1) for index in range(self.width)]
        header_line = self.lines[self.header_index].lstrip(COMMENT_MARKS)
        return split(header_line, self.separator)[: self.width]

    def heading(self, name: str) -> str:
        """Return the file's header for the column that has this name."""
        return self.headers[self.columns[name]]

    def unrecognized_indices(self) -> list[int]:
        """Return the indices of the columns that have a header which was not recognized."""
        if self.header_index is None:
            return []
        known = set(self.columns.values())
        return [index for index, header in enumerate(self.headers) if header and index not in known]

    def other_columns(self) -> list[str]:
        """Return the folded headers of the columns that were not recognized."""
        return [fold(self.headers[index])[:80] for index in self.unrecognized_indices()]

    def without_a_torn_line(self) -> "Table":
        """Return the table without its last line, if that line is unfinished.

        A logger that is stopped leaves such a line, and so does a file that is copied while it grows.
        """
        last_cells = self.cells(-1)
        has_one_row = len(self.lines) - 1 <= self.first_row_index
        if has_one_row or not any(last_cells):
            return self
        lacks_cells = len(last_cells) < len(self.cells(-2))
        if lacks_cells or _UNFINISHED_NUMBER.fullmatch(last_cells[-1]):
            return replace(self, lines=self.lines[:-1], is_torn=True)
        return self

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row that holds anything."""
        for line_number, cells in self._rows_between(self.first_row_index, len(self.lines)):
            if any(cells[self.width :]):
                raise self.overfull_error(line_number)
            yield line_number, cells

    def overfull_error(self, line_number: int) -> InputError:
        """Return the error for a row that has more cells than the table has columns."""
        cell_count = len(self.cells(line_number - 1))
        return InputError(
            f"{self.path}, line {line_number}: {cell_count} cells where the table has {self.width}; "
            "decimal commas need another separator, such as a semicolon"
        )

    @property
    def _header_line(self) -> str | None:
        if self.header_index is None:
            return None
        return self.lines[self.header_index]

    def _rows_between(self, start: int, stop: int) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and cells of each row among these line indices. Short rows are padded."""
        header_line = self._header_line
        has_only_known_columns = len(self.columns) == max(self.columns.values()) + 1
        for line_index in range(start, stop):
            line = self.lines[line_index]
            cells = split(line, self.separator)
            if not any(cells) or line == header_line or self._is_comment(cells):
                continue
            if len(cells) > self.width and has_only_known_columns:
                filled = [cell for cell in cells if cell]
                if len(filled) == len(self.columns):
                    cells = filled  # a separator was typed twice, to line the columns up
            padding = [""] * (self.width - len(cells))
            yield line_index + 1, cells + padding

    def _is_comment(self, cells: list[str]) -> bool:
        """Return whether a row is a comment. A full row that starts with #DIV/0! or #1.sor is data."""
        first_cell = cells[0]
        if first_cell.startswith("```"):  # around a table that was pasted from a chat or a wiki
            return True
        if not first_cell.startswith("#"):
            return False
        is_short = len(cells) < self.width
        return is_short or first_cell == "#" or first_cell.startswith(("##", "# "))

    def blocks(self) -> Iterator[Block]:
        """Yield all rows, a block at a time, so that a large table is never split into cells all at once."""
        rows_per_block = max(_CELLS_PER_BLOCK // self.width, 1)
        for start in range(self.first_row_index, len(self.lines), rows_per_block):
            stop = min(start + rows_per_block, len(self.lines))
            block = self._regular_block(start, stop) or self._irregular_block(start, stop)
            if block:
                yield block

    def _regular_block(self, start: int, stop: int) -> Block | None:
        """Split all lines in one call, which is several times as fast as splitting each.

        Returns None unless every row is full, and has no quote or comment.
        """
        lines = self.lines[start:stop]
        text = self.separator.join(lines)
        if self.separator == " " or '"' in text or "#" in text:
            return None
        separator_counts = set(map(str.count, lines, itertools.repeat(self.separator)))
        if separator_counts != {self.width - 1}:
            return None
        if self._header_line in lines:
            return None
        cells = text.split(self.separator)
        columns: list[Sequence[str]] = [cells[index :: self.width] for index in range(self.width)]
        line_numbers = np.arange(start, stop) + 1
        return Block(line_numbers, columns, is_overfull=np.zeros(len(lines), bool))

    def _irregular_block(self, start: int, stop: int) -> Block | None:
        cells_by_line = dict(self._rows_between(start, stop))
        if not cells_by_line:
            return None
        line_numbers = np.array(list(cells_by_line))
        columns: list[Sequence[str]] = list(zip(*cells_by_line.values(), strict=False))
        is_overfull = [any(cells[self.width :]) for cells in cells_by_line.values()]
        return Block(line_numbers, columns[: self.width], np.array(is_overfull))

    def line_of(self, row: int) -> int:
        """Return the line number of a row of data. Rows count from 0."""
        line_number, _ = next(itertools.islice(self.rows(), row, None))
        return line_number

    def limit_rows(self, most: int) -> None:
        """Refuse a table of more than `most` rows, before any of it is parsed."""
        if len(self.lines) <= most:
            return
        data_lines = itertools.islice(self.lines, self.first_row_index, None)
        filled_lines = (line for line in data_lines if line.strip(SEPARATORS))
        lines_past_limit = itertools.islice(filled_lines, most, None)
        if any(lines_past_limit):
            raise InputError(f"{self.path}: more than the limit of {most:,} rows")

    def require(self, names: Iterable[str]) -> None:
        """Refuse the table unless it has all of these columns."""
        missing = [name for name in names if name not in self.columns]
        if missing:
            raise InputError(f"{self.path}: no column {', '.join(missing)}")

    def text(self, name: str) -> list[str]:
        """Return one column as text."""
        self.require([name])
        texts = []
        for line_number, cells in self.rows():
            text = cells[self.columns[name]]
            if len(text) > MAX_TEXT_CHARS:
                raise InputError(
                    f"{self.path}, line {line_number}: {name} is over the limit of {MAX_TEXT_CHARS} characters"
                )
            texts.append(text)
        return texts

    def numbers(self, names: Sequence[str], blank_ok: bool = False) -> Array:
        """Return some columns as numbers.

        Parameters
        ----------
        names : list of str
            Our names for the columns.
        blank_ok : bool
            Read a gap, such as an empty cell or `n/a`, as NaN. Otherwise a gap is refused.

        Returns
        -------
        array, (rows, names)
            Each column is in the unit that its name ends in.
        """
        self.require(names)
        indices = [self.columns[name] for name in names]
        if self._plain_numbers is None:
            rows = self._parsed_numbers(names, blank_ok)
        else:
            rows = self._plain_numbers[:, indices]
        for position, name in enumerate(names):
            stated_unit = self.units.get(self.columns[name], "")
            rows[:, position] = converted(rows[:, position], stated_unit, name)
        return rows

    @functools.cached_property
    def _plain_numbers(self) -> Array | None:
        """All cells as NumPy reads them, which is ten times as fast. None unless they are all plain numbers."""
        data_lines = self.lines[self.first_row_index :]
        if self.separator not in ",\t" or not any(data_lines):
            return None
        try:
            rows = np.loadtxt(data_lines, delimiter=self.separator, comments=None, ndmin=2)
        except ValueError:
            return None
        if rows.shape[1] != self.width or not np.isfinite(rows).all():
            return None
        return rows

    def _parsed_numbers(self, names: Sequence[str], blank_ok: bool) -> Array:
        indices = [self.columns[name] for name in names]
        values = array("d")
        decimal_marks = DecimalMarkCheck(self.path, self.separator)
        for line_number, row_cells in self.rows():
            cells = [row_cells[index] for index in indices]
            row = list(map(number_in, cells))
            if not math.isfinite(sum(row)):
                for position, name in enumerate(names):
                    cells[position] = self._bare_number(line_number, name, cells[position], blank_ok)
                row = list(map(number_in, cells))
            decimal_marks.see(line_number, names, cells)
            values.extend(row)
        decimal_marks.finish()
        if not values:
            raise InputError(f"{self.path}: no rows under the header")
        return np.array(values).reshape(-1, len(names))

    def _bare_number(self, line_number: int, name: str, cell: str, blank_ok: bool) -> str:
        """Return a cell without its grouping and its unit. That unit must be the column's."""
        if blank_ok and cell.lower() in GAPS:
            return ""
        quantity = quantity_in(cell)
        where = f"{self.path}, line {line_number}: {name} is {cell[:QUOTED_CHARS]!r}"
        if not is_number(quantity.number):
            raise InputError(f"{where}, not a finite number")
        unit = self.units.get(self.columns[name]) or unit_of(name)
        if quantity.unit and fold(quantity.unit) != fold(unit):
            raise InputError(f"{where}, and its column is in {unit or 'no unit'}")
        return quantity.number

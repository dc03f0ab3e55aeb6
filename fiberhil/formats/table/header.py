"""Find the table in a file: its separator, its header, and the units of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.units import unit_of
from fiberhil.formats.lines import MAX_COLUMNS, pages
from fiberhil.formats.table.cells import SEPARATORS, is_number, split
from fiberhil.formats.table.naming import Naming, Recognizer, Renamed
from fiberhil.formats.table.rows import COMMENT_MARKS, QUOTED_CHARS, Table
from fiberhil.formats.table.stated_units import converted, split_header, unit_alone

MAX_TITLE_ROWS = 200
_MIN_COLUMNS = 2  # a single known word, or a single number, may appear in any title


class FirstRow(NamedTuple):
    """The first row of numbers in a file whose header is not recognized.

    Attributes
    ----------
    cells : the cells of that row.
    headers : the cells of the row above it. It is empty unless that row has as many cells.
    """

    cells: list[str]
    headers: list[str]


class NoTableError(InputError):
    """The file has no header that we recognize. `first_row` is None if it has no row of numbers either."""

    def __init__(self, message: str, first_row: FirstRow | None = None) -> None:
        super().__init__(message)
        self.first_row = first_row


def read_table(
    path: Path,
    recognize: Recognizer,
    expected: str,
    limit_mb: float,
    unnamed: Sequence[str] = (),
    renamed: Renamed | None = None,
) -> Table:
    """Find the table in a text file, or in the one sheet of a workbook that holds it.

    Parameters
    ----------
    path : Path
    recognize : function
        Gives our name for a folded header, or None. The table's header is the first row with two such names.
    expected : str
        Describes the columns, for the error message.
    limit_mb : float
        [MB] A larger file is refused.
    unnamed : list of str
        The names of the columns in order, for a kind of file that may lack a header.
    renamed : Renamed, optional
        The columns that the user has named.

    Returns
    -------
    Table
        Its cells are not parsed yet.
    """
    naming = Naming(recognize, renamed or Renamed(), tuple(unnamed))
    first_row = None
    tables = []
    for lines in pages(path, limit_mb):
        table = _Search(path, lines, naming).table()
        if table:
            tables.append(table)
        elif first_row is None:
            first_row = _first_row_of_numbers(lines)
    if not tables:
        raise NoTableError(f"{path}: no table found; expected the columns {expected}", first_row)
    if len(tables) > 1:
        raise InputError(f"{path}: {len(tables)} sheets hold such a table; join them, or save each by itself")

    table = tables[0]
    for name, header in naming.renamed.headers.items():
        if name not in table.columns:
            raise InputError(f"{path}: no column {header}, which {argument('columns')} gives for {name}")
    return table


def table_under(line_index: int, earlier: Table) -> Table | None:
    """Return the table whose header is this later line of an `earlier` table's file, or None if it is no header."""
    search = _Search(earlier.path, earlier.lines, earlier.naming)
    line = earlier.lines[line_index].lstrip(COMMENT_MARKS)
    for separator in SEPARATORS:
        table = search.under_header(line_index, split(line, separator)[:MAX_COLUMNS], separator)
        if table:
            return table
    return None


def _is_data(line: str, cells: list[str], separator: str) -> bool:
    """Return whether a line is a row of numbers, and not a title.

    One bad cell is allowed, so that it does not turn the first row into a title. A line that is split at spaces
    gets no such allowance, because a title is split into words there.
    """
    filled = [cell for cell in cells if cell]
    needed = len(filled)
    if separator != " " or "nan" in line.lower():
        needed -= 1
    return sum(map(is_number, filled)) >= max(_MIN_COLUMNS, needed)


def _first_row_of_numbers(lines: list[str]) -> FirstRow | None:
    for line_index, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for separator in SEPARATORS:
            cells = split(line, separator)
            if not _is_data(line, cells, separator):
                continue
            if line_index > 0:
                cells_above = split(lines[line_index - 1], separator)
                if len(cells_above) == len(cells):
                    return FirstRow(cells, cells_above)
            return FirstRow(cells, [])
    return None


@dataclass
class _Search:
    """The search for a header in one text or sheet. It tries each line with each separator."""

    path: Path
    lines: list[str]
    naming: Naming

    def table(self) -> Table | None:
        found = None
        is_too_wide = False
        for line_index, line in enumerate(self.lines[:MAX_TITLE_ROWS]):
            is_comment = line.lstrip().startswith(("# ", "%"))
            for separator in SEPARATORS:
                cells = split(line.lstrip(COMMENT_MARKS), separator)
                if any(cells[MAX_COLUMNS:]):
                    is_too_wide |= separator != " "
                    continue
                if _is_data(line, cells, separator) and not is_comment:
                    table = found or self._without_header(line_index, cells, separator)
                    if table:
                        return table
                    continue
                table = self.under_header(line_index, cells[:MAX_COLUMNS], separator)
                if table:
                    found = table
                    break
            # Where the header is optional, comments may name the columns too. The last one above the data counts.
            if found and not self.naming.unnamed:
                return found
        if is_too_wide and not found:
            raise InputError(f"{self.path}: more than the limit of {MAX_COLUMNS} columns")
        return found

    def _without_header(self, line_index: int, cells: list[str], separator: str) -> Table | None:
        """Return the table that starts at this row of numbers, if its columns can be named by their order."""
        renamed = self.naming.renamed
        columns = renamed.indices
        if len(columns) < _MIN_COLUMNS or max(columns.values()) >= len(cells):
            filled = [index for index, cell in enumerate(cells) if cell]
            if len(filled) != len(self.naming.unnamed):
                return None
            columns = dict(zip(self.naming.unnamed, filled, strict=True))
        units = {}
        for name, index in columns.items():
            units[index] = renamed.units.get(name, unit_of(name))
        return Table(
            path=self.path,
            naming=self.naming,
            columns=columns,
            width=len(cells),
            lines=self.lines,
            first_row_index=line_index,
            separator=separator,
            units=units,
        )

    def under_header(self, line_index: int, headers: list[str], separator: str) -> Table | None:
        """Return the table under this line, if enough of the line's cells are headers that we recognize."""
        renamed = self.naming.renamed
        units_below = self._row_of_units(line_index + 1, separator, len(headers))
        names = []
        for index, header in enumerate(headers):
            names.append(renamed.name(header, units_below.get(index, ""), self.naming.recognize))
        known = {name for name in names if name}
        if len(known) < max(_MIN_COLUMNS, len(self.naming.unnamed)):
            return None
        # A title may mention the columns in a sentence. So a header that is split at spaces must hold nothing else.
        if separator == " " and not all(names):
            return None
        has_quantities = any(map(unit_of, known)) or "time" in known
        if not has_quantities:
            units_below = {}  # in a table of names, "A" or "m" is a name and not a unit

        units = {}
        for index, header in enumerate(headers):
            _, unit_in_header = split_header(header)
            units[index] = units_below.get(index) or unit_in_header
        columns = self._column_indices(line_index, headers, names, units)
        for name in renamed.headers.keys() & columns.keys():
            index = columns[name]
            units[index] = renamed.units.get(name) or units[index] or unit_of(name)
        self._check_units(line_index, columns, units)

        first_row_index = line_index + 1
        if units_below:
            first_row_index += 1
        return Table(
            path=self.path,
            naming=self.naming,
            columns=columns,
            width=len(headers),
            lines=self.lines,
            first_row_index=first_row_index,
            separator=separator,
            header_index=line_index,
            units=units,
        )

    def _row_of_units(self, line_index: int, separator: str, width: int) -> dict[int, str]:
        """Return the unit of each column if this line is a row of units. Otherwise return an empty dict."""
        if line_index >= len(self.lines):
            return {}
        cells = split(self.lines[line_index], separator)[:width]
        filled = [cell for cell in cells if cell]
        units = {index: unit_alone(cell) for index, cell in enumerate(cells) if unit_alone(cell)}
        is_mostly_units = 2 * len(units) >= len(filled)
        is_row_of_gaps = set(units.values()) == {"-"} and len(units) < len(filled)
        if is_mostly_units and not is_row_of_gaps and not any(map(is_number, filled)):
            return units
        return {}

    def _column_indices(
        self, line_index: int, headers: list[str], names: list[str | None], units: dict[int, str]
    ) -> dict[str, int]:
        """Return the index of each named column. If a power is given in both dBm and mW, take the one in our unit."""
        columns = {}
        for name in dict.fromkeys(filter(None, names)):
            indices = [index for index, other in enumerate(names) if other == name]
            if len(indices) > 1 and all(units[index] for index in indices):
                in_our_unit = [index for index in indices if fold(units[index]) == fold(unit_of(name))]
                indices = in_our_unit or indices
            if len(indices) > 1:
                first_header = headers[indices[0]][:QUOTED_CHARS]
                second_header = headers[indices[1]][:QUOTED_CHARS]
                raise InputError(
                    f"{self.path}, line {line_index + 1}: two columns hold {name}, {first_header} and "
                    f"{second_header}; say which with {argument('columns')}"
                )
            columns[name] = indices[0]
        return columns

    def _check_units(self, line_index: int, columns: dict[str, int], units: dict[int, str]) -> None:
        for name, index in columns.items():
            if converted(np.ones(1), units[index], name) is None:
                raise InputError(
                    f"{self.path}, line {line_index + 1}: {name} must be in {unit_of(name)}, and is in {units[index]}"
                )

"""Split a table of joined exports wherever a header with other columns begins."""

import itertools
import re
from dataclasses import replace

from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.formats.table import Table
from fiberhil.formats.table.header import table_under
from fiberhil.formats.telemetry.headers import TIME_COLUMNS, with_time_column

MAX_HEADERS = 20  # different ones; each needs its own list of all the file's lines
_MIN_SHARED_HEADERS = 2  # with the first header, for a line without a time column to count as a header
# A row of data has a cell that starts with a digit, or a time of day. A header has neither, except in "(0,1 dBm)".
_ROW_OF_DATA = re.compile(r'[-+]?\d|.*[\t;|,](?<!\(0,)[ "]*[-+−]?\d|.*\d:\d\d')


def sections_of(table: Table) -> list[Table]:
    """Return one table for each different header in the file, with all the rows that stand under that header.

    The other lines are left empty in each table, so that line numbers stay those of the file.
    """
    starts = [table, *_later_headers(table)]
    first_with_header: dict[tuple[str, ...], Table] = {}
    for start in starts:
        first_with_header.setdefault(folded_headers(start), start)
    if len(first_with_header) == 1:
        return [table]
    if len(first_with_header) > MAX_HEADERS:
        raise InputError(f"{table.path}: more than the limit of {MAX_HEADERS} different headers")

    sections = {}
    for headers, start in first_with_header.items():
        assert start.header_index is not None
        lines = [""] * len(table.lines)
        lines[start.header_index] = table.lines[start.header_index]
        sections[headers] = replace(start, lines=lines)
    ends = [start.header_index for start in starts[1:]] + [len(table.lines)]
    for start, end in zip(starts, ends, strict=True):
        rows = slice(start.first_row_index, end)
        sections[folded_headers(start)].lines[rows] = table.lines[rows]
    return list(sections.values())


def folded_headers(table: Table) -> tuple[str, ...]:
    """Return the headers in a form that compares equal if the columns are the same."""
    return tuple(fold(header) for header in table.headers if fold(header))


def _later_headers(table: Table) -> list[Table]:
    """Return the table under each header after the first, in the file's order."""
    if table.header_index is None:
        return []
    data_lines = itertools.islice(table.lines, table.first_row_index, None)
    lines_of_words = set(itertools.filterfalse(_ROW_OF_DATA.match, data_lines))
    lines_of_words.discard("")
    if not lines_of_words:
        return []

    later_tables = []
    for line_index in range(table.first_row_index, len(table.lines)):
        line = table.lines[line_index]
        if line not in lines_of_words:
            continue
        later = table_under(line_index, table)
        if later is not None and _starts_an_export(later, table):
            later_tables.append(later)
        else:
            lines_of_words.remove(line)
    return later_tables


def _starts_an_export(later: Table, first: Table) -> bool:
    """Tell a header from a comment or a row of totals that happens to hold two known words."""
    assert later.header_index is not None
    if later.lines[later.header_index].lstrip().startswith("# "):
        return False
    if with_time_column(later).columns.keys() & TIME_COLUMNS:
        return True
    shared = set(folded_headers(later)) & set(folded_headers(first))
    return len(shared) >= _MIN_SHARED_HEADERS

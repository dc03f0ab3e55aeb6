"""Format lines and tables for a terminal or a notebook. In both, text from a file is shown as text and nothing else."""

import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fiberhil.core.text import plain

_HEADING_WORDS = {"db": "dB", "a": "A", "b": "B"}
_HEADING_UNITS = ("m", "ft", "dB")
_CSS_ALIGNMENTS = {"<": "left", ">": "right"}


class Table(NamedTuple):
    """A table to print.

    Attributes
    ----------
    header : the name of each column.
    rows : the cells of each row. None is an empty cell.
    align : one character for each column: < aligns it left, and > aligns it right.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    align: str

    def cells(self) -> list[list[str]]:
        """Return the header and then each row, as text without control characters."""
        return [list(map(_cell_text, row)) for row in (self.header, *self.rows)]

    def lines(self) -> list[str]:
        """Return the table as lines. Columns keep their full width, however narrow the terminal is."""
        rows = self.cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            padded = []
            for cell, side, width in zip(row, self.align, widths, strict=True):
                padded.append(f"{cell:{side}{width}}")
            line = "  ".join(padded).rstrip()
            if line:
                lines.append(line)
        return lines

    def without_empty_columns(self) -> "Table":
        """Return the table without the columns in which no row has anything."""
        kept = []
        for column in range(len(self.header)):
            if any(row[column] for row in self.rows):
                kept.append(column)
        header = [_cell_text(self.header[column]) for column in kept]
        rows = []
        for row in self.rows:
            rows.append([_cell_text(row[column]) for column in kept])
        align = "".join(self.align[column] for column in kept)
        return Table(header, rows, align)


Part = str | Table  # a printed result is a list of these


def _cell_text(cell: object) -> str:
    return "" if cell is None else plain(cell)


def as_text(parts: Iterable[Part]) -> str:
    """Return lines and tables as they appear in a terminal."""
    texts = []
    for part in parts:
        if isinstance(part, Table):
            texts.append("\n".join(part.lines()))
        else:
            texts.append(plain(part))
    return "\n".join(texts)


def as_html(parts: Iterable[Part]) -> str:
    """Return lines and tables as HTML, with all their text escaped."""
    pieces = []
    for part in parts:
        if isinstance(part, Table):
            pieces.append(_html_table(part))
        elif part:
            pieces.append(f"<p>{html.escape(plain(part))}</p>")
    return "".join(pieces)


def _html_table(table: Table) -> str:
    header, *rows = table.cells()
    html_rows = [_html_row("th", header, table.align)]
    for row in rows:
        html_rows.append(_html_row("td", row, table.align))
    return f"<table>{''.join(html_rows)}</table>"


def _html_row(tag: str, cells: list[str], align: str) -> str:
    html_cells = []
    for cell, side in zip(cells, align, strict=True):
        html_cells.append(f'<{tag} style="text-align:{_CSS_ALIGNMENTS[side]}">{html.escape(cell)}</{tag}>')
    return f"<tr>{''.join(html_cells)}</tr>"


def number(value: float | None, digits: int) -> str:
    """Format a number with this many decimals, and never as -0. None gives an empty string."""
    if value is None:
        return ""
    return f"{value:z.{digits}f}"


def rounded(value: float | None, digits: int) -> float | None:
    """Round a number to this many decimals, and never to -0. None stays None."""
    if value is None:
        return None
    return round(value, digits) + 0.0  # adding zero turns -0.0 into 0.0


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 fiber" or "1,200 fibers"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def heading(name: str) -> str:
    """Turn a column's name into a heading for people.

    >>> heading("position_ft"), heading("from_a_db"), heading("why")
    ('Position, ft', 'From A, dB', 'Why')
    """
    words = [_HEADING_WORDS.get(word, word) for word in name.split("_")]
    if len(words) > 1 and words[-1] in _HEADING_UNITS:
        words[-2] += ","
    text = " ".join(words)
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours, whichever gives at least 2."""
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"

"""Read the lines of a text file, or of each sheet of a workbook."""

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.core.files import read_bytes, read_text

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_LINES = 5_000_000
MAX_COLUMNS = 1000
MAX_LINE_CHARS = 100_000
_XML_BYTES_PER_CSV_BYTE = 10  # a sheet's XML is about this many times as large as the same table in CSV
_OPEN_QUOTE = re.compile(r'(?:^|[\t;|,])"[^"]*$')
_MAX_LINES_PER_CELL = 50  # a quote that stays open for longer is a stray one


def pages(path: Path, limit_mb: float, most_rows: int = MAX_LINES) -> Iterator[list[str]]:
    """Yield the lines of a text file, or the lines of each sheet of a workbook.

    Parameters
    ----------
    path : Path
    limit_mb : float
        [MB] A larger file is refused.
    most_rows : int
        Only this many rows of each sheet are read.

    Yields
    ------
    list of str
        A sheet's cells are joined by tabs. The last line is empty, unless the file ends in the middle of a line.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from _sheets(path, limit_mb, most_rows)
    else:
        yield _text_lines(path, limit_mb)


def _sheets(path: Path, limit_mb: float, most_rows: int) -> Iterator[list[str]]:
    import openpyxl

    data = io.BytesIO(read_bytes(path, limit_mb))
    unpacked_limit_mb = _XML_BYTES_PER_CSV_BYTE * limit_mb
    try:
        unpacked_bytes = sum(part.file_size for part in zipfile.ZipFile(data).infolist())
        if unpacked_bytes > unpacked_limit_mb * 1e6:
            raise InputError(f"{path}: unpacked, it is over the limit of {unpacked_limit_mb:g} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            sheets = openpyxl.load_workbook(data, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            lines = []
            for row in itertools.islice(sheet.iter_rows(values_only=True), most_rows):
                cells = row[: MAX_COLUMNS + 1]  # one more than the limit is enough to have the table refused
                lines.append("\t".join(map(_as_text, cells)))
            yield [*lines, ""]
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, TypeError, ValueError):
        raise InputError(f"{path}: damaged, or no .xlsx workbook; save the sheet as CSV") from None


def _as_text(cell: object) -> str:
    """Return a cell's value as text without tabs, line breaks or double quotes."""
    if cell is None:
        return ""
    words = str(cell).replace('"', "'").split()
    return " ".join(words)


def _text_lines(path: Path, limit_mb: float) -> list[str]:
    text = read_text(path, limit_mb, may_have_holes=True)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path}: more than the limit of {MAX_LINES:,} lines")
    lines = text.split("\n")
    if '"' in text:
        _join_quoted(lines)
    if max(map(len, lines)) > MAX_LINE_CHARS:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE_CHARS} characters")
    return lines


def _join_quoted(lines: list[str]) -> None:
    """Move each quoted cell that holds line breaks onto one line, in place.

    The lines that it came from are left empty, so that line numbers stay those of the file.
    """
    for first, line in enumerate(lines):
        if line.count('"') % 2 == 0 or not _OPEN_QUOTE.search(line):
            continue
        for last in range(first + 1, min(first + _MAX_LINES_PER_CELL, len(lines))):
            if lines[last].count('"') % 2:
                lines[first] = " ".join(lines[first : last + 1])
                lines[first + 1 : last + 1] = [""] * (last - first)
                break

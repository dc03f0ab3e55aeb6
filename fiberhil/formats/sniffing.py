"""Take a quick look at a file in a folder, to decide whether it is a measurement."""

import re
from contextlib import suppress
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.core.text import decoded
from fiberhil.formats.lines import WORKBOOK_SUFFIXES, pages
from fiberhil.formats.records import MAX_CSV_MB, find_table
from fiberhil.formats.table import NoTableError

_GLANCE_BYTES = 16_384
_GLANCE_LINES = 5
_SOR_START = b"Map\0"
# The header of each table of results that we write, also once a spreadsheet has saved it again.
_RESULTS_HEADER = re.compile(
    r'"?(file|fiber|position_m|rank)"?[,;\t](.*[,;\t])?"?verdict"?([,;\t]|$)', re.IGNORECASE
)
# A cable's workbook opens on its cover, which gives the result under the logo and the title.
_COVER_RESULT = re.compile(r'"?Result"?[,;\t]"?(PASS|FAIL|UNFIT)\b')


def _first_bytes(path: Path) -> bytes:
    """Return the start of a regular file, and nothing for any other. Opening a pipe would wait for its writer."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_GLANCE_BYTES)
    return b""


def starts_as_sor(path: Path) -> bool:
    """Return whether a file starts as a SOR file of version 2 does. Instruments use other endings too, such as .001."""
    return _first_bytes(path).startswith(_SOR_START)


def holds_our_results(path: Path) -> bool:
    """Return whether `diagnose` or `cable` wrote this table. Users keep such results beside their traces."""
    lines: list[str] = []
    if path.suffix.lower() == ".csv":
        lines = decoded(_first_bytes(path)).splitlines()[:_GLANCE_LINES]
    elif path.suffix.lower() in WORKBOOK_SUFFIXES:
        with suppress(InputError):
            lines = next(pages(path, MAX_CSV_MB, most_rows=_GLANCE_LINES), [])
    return any(_RESULTS_HEADER.match(line) or _COVER_RESULT.match(line) for line in lines)


def holds_only_notes(path: Path) -> bool:
    """Return whether a text file or workbook holds no table at all, as a README or a job sheet does.

    A table that we cannot read does not count as notes. Nor does an empty file, which may be an export that failed.
    """
    if path.suffix.lower() not in (".txt", *WORKBOOK_SUFFIXES) or not _first_bytes(path):
        return False
    try:
        find_table(path)
    except NoTableError as error:
        return error.first_row is None
    except InputError:
        return False
    return False

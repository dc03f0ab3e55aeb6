"""Write CSV in which text stays text, in a spreadsheet and in a terminal."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fiberhil.core.text import plain

# This matches where a formula would begin. That is also after any semicolon, because a spreadsheet that is set to
# semicolons starts a new cell there, whatever our quotes say.
_FORMULA_START = re.compile(r'(^|;)(?=[\s"]*[-=+@])')


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file in UTF-8.

    Parameters
    ----------
    path : Path
        It is written directly. Get it from `atomic_output`, so that the file is written whole or not at all.
    header : list of str
    rows : iterable
        The cells of each row. Text loses its control characters, and gets a `'` before anything like a formula.
    """
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_escaped, header))
        writer.writerows(map(_escaped, row) for row in rows)


def _escaped(cell: object) -> object:
    if isinstance(cell, str):
        return _FORMULA_START.sub(r"\1'", plain(cell))
    return cell

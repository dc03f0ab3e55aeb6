"""Write CSV in which text stays text, in a spreadsheet and in a terminal."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fiberhil.core.text import plain

# A spreadsheet set to semicolons starts a new cell at each, whatever our quotes say.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@])')


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    return _FORMULA.sub(r"\1'", plain(cell)) if isinstance(cell, str) else cell

"""A user's labels for their own traces or telemetry, one a row."""

import math
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.formats.table import read_table

MAX_MB = 20
_NUMBERS = ("position_m", "start_s", "end_s")
_COLUMNS = {
    **dict.fromkeys(("file", "filename", "file_name", "path"), "file"),
    **dict.fromkeys(("class", "label", "fault", "kind"), "class"),
    **dict.fromkeys(("group", "link", "unit"), "group"),
    **{name: name for name in ("split", *_NUMBERS)},
}


class Label(NamedTuple):
    line: int
    file: str
    name: str
    group: str
    split: str
    position_m: float | None
    start_s: float | None
    end_s: float | None


def read_labels(path: Path) -> list[Label]:
    table = read_table(path, _COLUMNS.get, "file, class and group", MAX_MB)
    if "group" not in table.columns:
        raise InputError(
            f"{path}: no column group; name the link or unit of each row, so that none ends up in two splits"
        )
    lines = [line for line, _ in table.rows()]
    if not lines:
        raise InputError(f"{path}: no rows under the header")
    texts = {name: table.text(name) for name in ("file", "class", "group")}
    for name, cells in texts.items():
        if "" in cells:
            raise InputError(f"{path}, line {lines[cells.index('')]}: {name} is empty")
    splits = table.text("split") if "split" in table.columns else [""] * len(lines)
    present = [name for name in _NUMBERS if name in table.columns]
    numbers = (
        dict(zip(present, table.numbers(present, blank_ok=True).T.tolist(), strict=True)) if present else {}
    )
    known = [
        [None if math.isnan(n) else n for n in numbers.get(name, [math.nan] * len(lines))]
        for name in _NUMBERS
    ]
    return [Label(*row) for row in zip(lines, *texts.values(), splits, *known, strict=True)]

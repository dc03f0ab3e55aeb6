"""A user's labels for their own traces or telemetry, one a row."""

import math
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.formats.table import read_table

MAX_MB, MAX_ROWS = 20, 100_000
# Each numeric field, with the columns that can give it and their scales.
_FIELDS = (
    {"position_m": 1.0, "position_km": 1e3},
    {"start_s": 1.0, "start_h": 3600.0},
    {"end_s": 1.0, "end_h": 3600.0},
)
_NUMBERS = [name for field in _FIELDS for name in field]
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
    table.limit_rows(MAX_ROWS)
    for cell in ("position", "start", "end"):
        if any(name.startswith(cell) for name in table.other_columns()):
            raise InputError(
                f"{path}: name the {cell} column {' or '.join(name for name in _NUMBERS if name.startswith(cell))}"
            )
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
    texts["group"] = [" ".join(cell.split()) for cell in texts["group"]]
    known = []
    for field in _FIELDS:
        given = next((name for name in field if name in table.columns), None)
        values = (
            (table.numbers([given], blank_ok=True)[:, 0] * field[given]).tolist()
            if given
            else [math.nan] * len(lines)
        )
        known.append([None if math.isnan(value) else value for value in values])
    return [Label(*row) for row in zip(lines, *texts.values(), splits, *known, strict=True)]

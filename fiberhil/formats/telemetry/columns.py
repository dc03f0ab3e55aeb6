"""Gather all rows of a table into arrays, a block at a time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import READING_NAMES
from fiberhil.core.units import Array, unit_of
from fiberhil.formats.table import Table
from fiberhil.formats.table.cells import GROUPING_MARKS, MAYBE_GROUPED
from fiberhil.formats.table.decimal_marks import ambiguous_number_message
from fiberhil.formats.table.rows import MAX_TEXT_CHARS, Block
from fiberhil.formats.telemetry.headers import Layout
from fiberhil.formats.telemetry.readings import read_cells, says_failed, says_no_light

_DECIMAL_NUMBER = re.compile(r"\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*")


class TextColumn(NamedTuple):
    """A column as its different `texts`, and for each row the place of its own among them."""

    texts: list[str]
    codes: Array

    @property
    def is_filled(self) -> Array:
        """Whether each row has a text."""
        return np.array([bool(text) for text in self.texts])[self.codes]

    def at(self, rows: Array) -> "TextColumn":
        return TextColumn(self.texts, self.codes[rows])


def joined(columns: Sequence[TextColumn], separator: str) -> TextColumn:
    """Return each row's texts from several columns as one. Empty texts are left out."""
    column = columns[0]
    for following in columns[1:]:
        pairs = column.codes.astype(np.int64) * len(following.texts) + following.codes
        different, codes = np.unique(pairs, return_inverse=True)
        texts = []
        for pair in different.tolist():
            first, second = divmod(pair, len(following.texts))
            texts.append(separator.join(filter(None, [column.texts[first], following.texts[second]])))
        column = TextColumn(texts, codes)
    return column


@dataclass(frozen=True)
class Rows:
    """All rows of a table of telemetry, in the file's order.

    Attributes
    ----------
    line_numbers : array, (rows,)
    names : the readings that the table has.
    values : array, (rows, readings)
    is_junk : array, (rows,)
        Whether a reading's cell could not be read.
    texts : by place, the columns of times, modes and names, and any unknown one that may hold names.
    """

    line_numbers: Array
    names: tuple[str, ...]
    values: Array
    is_junk: Array
    texts: dict[int, TextColumn]


class _TextGatherer:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._codes: list[Array] = []

    def add(self, cells: Sequence[str]) -> None:
        numbers = self._numbers
        self._codes.append(np.array([numbers.setdefault(cell, len(numbers)) for cell in cells], np.int32))

    def column(self) -> TextColumn:
        """Return what was gathered, and forget it. Any kind and number of spaces is one space."""
        texts = list(self._numbers)
        self._numbers.clear()  # where each row has a time of its own, the texts are most of the memory
        for place, text in enumerate(texts):
            texts[place] = " ".join(text[:MAX_TEXT_CHARS].split())
        return TextColumn(texts, np.concatenate(self._codes))


def gather(table: Table, layout: Layout) -> Rows:
    """Read every row. A cell that cannot be read becomes NaN, and so do the readings of a row with too many cells."""
    names = _reading_names(layout)
    text_places = {*table.columns.values(), *layout.names, *layout.places, *layout.unknown} - set(
        layout.readings
    )
    gatherers = {place: _TextGatherer() for place in text_places}
    thousands = _Thousands(table, layout)
    line_numbers = []
    values = []
    is_junk = []
    overfull_lines: list[int] = []
    for block in table.blocks():
        for place in layout.unknown:
            # Measurements name no amplifier, and would take much memory as text.
            if place in gatherers and any(map(_DECIMAL_NUMBER.fullmatch, block.columns[place][:100])):
                del gatherers[place]
        for place, gatherer in gatherers.items():
            gatherer.add(block.columns[place])
        thousands.see(block)
        block_values, block_is_junk = _readings_of(block, table, layout, names)
        line_numbers.append(block.line_numbers)
        values.append(block_values)
        is_junk.append(block_is_junk)
        overfull_lines += block.line_numbers[block.is_overfull].tolist()

    if not line_numbers:
        raise InputError(f"{table.path}: no rows under the header")
    if 2 * len(overfull_lines) > sum(map(len, line_numbers)):
        raise table.overfull_error(overfull_lines[0])
    thousands.refuse_if_in_doubt()
    texts = {place: gatherer.column() for place, gatherer in gatherers.items()}
    return Rows(np.concatenate(line_numbers), names, np.concatenate(values), np.concatenate(is_junk), texts)


def _reading_names(layout: Layout) -> tuple[str, ...]:
    present = set(layout.readings.values())
    if "disabled" in present:
        present.add("enabled")
    if "other_alarm" in present:
        present.add("los_alarm")
    if "enabled" in present:
        present.add("other_alarm")
    return tuple(name for name in READING_NAMES if name in present)


def _readings_of(block: Block, table: Table, layout: Layout, names: tuple[str, ...]) -> tuple[Array, Array]:
    """Return a block's readings, and whether each row has a cell that cannot be read."""
    values = np.full((len(block.line_numbers), len(names)), np.nan)
    is_junk = block.is_overfull.copy()

    def merge(name: str, column: Array) -> None:
        """An alarm is raised if any of its columns says so, and a unit is off if any says so."""
        combine = np.fmin if name == "enabled" else np.fmax
        values[:, names.index(name)] = combine(values[:, names.index(name)], column)

    for place, name in layout.readings.items():
        cells = block.columns[place]
        column, is_junk_here = read_cells(cells, name, table.units.get(place, ""))
        is_junk |= is_junk_here
        if name == "disabled":
            merge("enabled", 1 - column)
        elif name == "enabled":
            failures = set(filter(says_failed, set(cells)))
            merge("other_alarm", np.where([cell in failures for cell in cells], 1, np.nan))
            merge(name, column)
        elif name == "other_alarm":
            no_light = set(filter(says_no_light, set(cells)))
            is_lost = np.array([cell in no_light for cell in cells])
            merge("los_alarm", np.where(is_lost, 1, np.nan))
            merge(name, np.where(is_lost, 0, column))
        else:
            merge(name, column)
    values[block.is_overfull] = np.nan
    return values, is_junk


class _Thousands:
    """Watches for a number such as 1,050 in a table that does not show that mark to be its decimal mark."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._table = table
        self._mark = GROUPING_MARKS.get(table.separator)
        self._names = dict(layout.readings)
        self._names |= {place: name for name, place in table.columns.items() if name.startswith("time")}
        self._doubt: InputError | None = None

    def see(self, block: Block) -> None:
        for place, name in self._names.items():
            cells = block.columns[place]
            if self._mark is None or self._mark not in "".join(cells):
                continue
            can_be_thousands = unit_of(name) in ("mA", "s", "h") or name == "time"
            for line_number, cell in zip(block.line_numbers.tolist(), cells, strict=True):
                if self._mark not in cell or not _DECIMAL_NUMBER.fullmatch(cell):
                    continue
                if not (can_be_thousands and MAYBE_GROUPED.fullmatch(cell.strip())):
                    self._mark = self._doubt = None
                    return
                self._doubt = self._doubt or InputError(
                    f"{self._table.path}, {ambiguous_number_message(line_number, name, cell)}"
                )

    def refuse_if_in_doubt(self) -> None:
        if self._doubt:
            raise self._doubt

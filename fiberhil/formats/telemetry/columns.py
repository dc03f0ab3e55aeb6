"""Gather all rows of a table into arrays, a block at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import POWERS, READING_NAMES
from fiberhil.core.units import Array
from fiberhil.formats.table import Table
from fiberhil.formats.table.cells import DECIMAL_NUMBER
from fiberhil.formats.table.rows import MAX_TEXT_CHARS, Block
from fiberhil.formats.telemetry.headers import TIME_COLUMNS
from fiberhil.formats.telemetry.layout import Layout
from fiberhil.formats.telemetry.readings import read_cells, says_no_light
from fiberhil.formats.telemetry.status import Status, says_failed, status_in
from fiberhil.formats.telemetry.thousands import ThousandsResolver

_SAMPLE_CELLS = 100  # at the top of each block; they show whether an unknown column holds measurements


class TextColumn(NamedTuple):
    """A column of text, stored as a categorical: row `i` holds `texts[codes[i]]`."""

    texts: list[str]
    codes: Array

    @property
    def is_filled(self) -> Array:
        """Whether each row has a text."""
        return np.array([bool(text) for text in self.texts])[self.codes]

    @property
    def used_texts(self) -> list[str]:
        """The different texts that some row holds."""
        return [self.texts[code] for code in np.unique(self.codes).tolist()]

    def at(self, rows: Array) -> "TextColumn":
        """Return the column at these rows."""
        return TextColumn(self.texts, self.codes[rows])


def joined(columns: Sequence[TextColumn], separator: str) -> TextColumn:
    """Join several columns row by row into one. Empty texts are left out."""
    column = columns[0]
    for following in columns[1:]:
        pair_codes = column.codes.astype(np.int64) * len(following.texts) + following.codes
        different_pairs, codes = np.unique(pair_codes, return_inverse=True)
        texts = []
        for pair_code in different_pairs.tolist():
            first_code, second_code = divmod(pair_code, len(following.texts))
            parts = [column.texts[first_code], following.texts[second_code]]
            texts.append(separator.join(filter(None, parts)))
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
        Whether the row has a reading that could not be read.
    texts : by column index, the times, modes, statuses and names, and any unknown column that may hold names.
    ambiguous : for each line number with a number that can be read in two ways, a message that says so.
    """

    line_numbers: Array
    names: tuple[str, ...]
    values: Array
    is_junk: Array
    texts: dict[int, TextColumn]
    ambiguous: dict[int, str]


class _TextGatherer:
    """Builds a `TextColumn` from the cells of one block after another."""

    def __init__(self) -> None:
        self._code_of_text: dict[str, int] = {}
        self._codes: list[Array] = []

    def add(self, cells: Sequence[str]) -> None:
        for text in dict.fromkeys(cells):
            self._code_of_text.setdefault(text, len(self._code_of_text))
        codes = map(self._code_of_text.__getitem__, cells)
        self._codes.append(np.fromiter(codes, np.int32, len(cells)))

    def column(self) -> TextColumn:
        """Return what was gathered, and forget it. Each run of white space becomes one space."""
        texts = list(self._code_of_text)
        self._code_of_text.clear()  # if each row has its own time, these texts take most of the memory
        for code, text in enumerate(texts):
            texts[code] = " ".join(text[:MAX_TEXT_CHARS].split())
        return TextColumn(texts, np.concatenate(self._codes))


def gather(table: Table, layout: Layout) -> Rows:
    """Read every row. A cell that cannot be read becomes NaN, and so do the readings of a row with too many cells."""
    names = _reading_names(layout)
    text_indices = {
        *table.columns.values(),
        *layout.names,
        *layout.locations,
        *layout.statuses,
        *layout.unknown,
    }
    gatherers = {index: _TextGatherer() for index in text_indices - layout.readings.keys()}
    time_columns = {index: name for name, index in table.columns.items() if name in TIME_COLUMNS}
    thousands = ThousandsResolver(table.separator, layout.readings | time_columns)
    line_numbers = []
    values = []
    is_junk = []
    overfull_lines: list[int] = []
    for block in table.blocks():
        thousands.resolve(block)
        for index in layout.unknown:
            # A column of measurements names no amplifier, and would take much memory as text.
            if index in gatherers and _holds_measurements(block.columns[index]):
                del gatherers[index]
        for index, gatherer in gatherers.items():
            gatherer.add(block.columns[index])
        readings = _BlockReadings(block, names)
        readings.read(table, layout)
        line_numbers.append(block.line_numbers)
        values.append(readings.values)
        is_junk.append(readings.is_junk)
        overfull_lines += block.line_numbers[block.is_overfull].tolist()

    if not line_numbers:
        raise InputError(f"{table.path}: no rows under the header")
    row_count = sum(map(len, line_numbers))
    if 2 * len(overfull_lines) > row_count:
        raise table.overfull_error(overfull_lines[0])
    return Rows(
        line_numbers=np.concatenate(line_numbers),
        names=names,
        values=np.concatenate(values),
        is_junk=np.concatenate(is_junk),
        texts={index: gatherer.column() for index, gatherer in gatherers.items()},
        ambiguous=thousands.ambiguous,
    )


def _holds_measurements(cells: Sequence[str]) -> bool:
    return any(map(DECIMAL_NUMBER.fullmatch, cells[:_SAMPLE_CELLS]))


def _reading_names(layout: Layout) -> tuple[str, ...]:
    """Return the readings that the table's columns can give, in our standard order."""
    present = set(layout.readings.values())
    if "disabled" in present:
        present.add("enabled")
    if "other_alarm" in present or layout.statuses:
        present.update(["other_alarm", "los_alarm"])  # such a column may say LOS
    if "enabled" in present:
        present.add("other_alarm")  # a column such as `Pump status` may say FAIL
    return tuple(name for name in READING_NAMES if name in present)


class _BlockReadings:
    """The readings of one block of rows.

    Attributes
    ----------
    values : array, (rows, readings)
    is_junk : array, (rows,)
        Whether the row has a reading that could not be read.
    """

    def __init__(self, block: Block, names: tuple[str, ...]) -> None:
        self._block = block
        self._names = names
        self.values = np.full((len(block.line_numbers), len(names)), np.nan)
        self.is_junk = block.is_overfull.copy()

    def read(self, table: Table, layout: Layout) -> None:
        for index, name in layout.readings.items():
            self._read_column(self._block.columns[index], name, table.units.get(index, ""))
        for index in layout.statuses:
            self._read_status(self._block.columns[index])
        self.values[self._block.is_overfull] = np.nan

    def _read_column(self, cells: Sequence[str], name: str, unit: str) -> None:
        column = read_cells(cells, name, unit)
        self.is_junk |= column.is_junk
        if name == "disabled":
            self._merge("enabled", 1 - column.values)
        elif name == "enabled":
            self._merge("enabled", column.values)
            # A column such as `Pump status` says ON or OFF, or else names a failure.
            failures = set(filter(says_failed, set(cells)))
            self._raise("other_alarm", np.array([cell in failures for cell in cells]))
        elif name == "other_alarm":
            no_light_texts = set(filter(says_no_light, set(cells)))
            is_input_lost = np.array([cell in no_light_texts for cell in cells])
            self._raise("los_alarm", is_input_lost)
            self._merge("other_alarm", np.where(is_input_lost, 0, column.values))
        else:
            self._merge(name, column.values)

    def _read_status(self, cells: Sequence[str]) -> None:
        """Raise the alarms that a status column states. This needs the other readings to be in place."""
        statuses = _statuses(cells)
        self._merge("other_alarm", np.where(statuses == Status.HEALTHY, 0, np.nan))
        self._raise("los_alarm", statuses == Status.NO_INPUT)
        self._raise("other_alarm", statuses == Status.ALARM)
        # "Down" or "Error" is about the amplifier only if it answered the poll, and is not switched off.
        is_running = self._has_power()
        if "enabled" in self._names:
            is_running &= self.values[:, self._names.index("enabled")] != 0
        self._raise("other_alarm", (statuses == Status.TROUBLE) & is_running)

    def _has_power(self) -> Array:
        """Return whether each row has a reading of the input or the output."""
        powers_dbm = self.values[:, np.isin(self._names, POWERS)]
        return np.asarray((~np.isnan(powers_dbm)).any(axis=1))

    def _raise(self, alarm: str, is_raised: Array) -> None:
        self._merge(alarm, np.where(is_raised, 1, np.nan))

    def _merge(self, name: str, values: Array) -> None:
        """Combine a column with earlier ones for the same reading. Any one of them can raise an alarm, or say off."""
        column = self._names.index(name)
        if name == "enabled":
            self.values[:, column] = np.fmin(self.values[:, column], values)
        else:
            self.values[:, column] = np.fmax(self.values[:, column], values)


def _statuses(cells: Sequence[str]) -> Array:
    status_of_text = {cell: status_in(cell).value for cell in set(cells)}
    return np.array([status_of_text[cell] for cell in cells])

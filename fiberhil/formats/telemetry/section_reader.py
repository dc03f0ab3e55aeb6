"""Read the rows under one header, and hand them out by amplifier."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import NO_POWER_DBM, POWERS, Telemetry
from fiberhil.core.units import Array
from fiberhil.formats.table import TORN, Table, column_option
from fiberhil.formats.table.cells import GAPS, is_number
from fiberhil.formats.table.rows import QUOTED_CHARS
from fiberhil.formats.telemetry import name_hints, plausibility, times
from fiberhil.formats.telemetry.columns import gather
from fiberhil.formats.telemetry.headers import with_time_column
from fiberhil.formats.telemetry.layout import layout_of
from fiberhil.formats.telemetry.name_hints import KeyRole
from fiberhil.formats.telemetry.polls import holds_a_reading
from fiberhil.formats.telemetry.readings import mode_in
from fiberhil.formats.telemetry.sections import folded_headers
from fiberhil.formats.telemetry.status import Status, status_in
from fiberhil.formats.telemetry.unit_names import PART_SEPARATOR, UnitRows, rows_by_unit

_SAMPLE_ROWS = 50  # these are enough to show what kind of equipment some rows come from


class UnitLog(NamedTuple):
    """One amplifier's rows in the file's order, before they are sorted into polls.

    Attributes
    ----------
    rows : its readings.
    modes : array, (rows,)
        The control mode that each row states, or an empty string. None if the table has no such column.
    """

    rows: Telemetry
    modes: Array | None


class SectionReader:
    """The rows under one header, with the time and the amplifier of each.

    Parameters
    ----------
    table : Table
    is_name_given : whether the user has said which columns name the amplifier.

    Attributes
    ----------
    units : the rows of each amplifier, or other equipment, that the table holds.
    """

    def __init__(self, table: Table, is_name_given: bool) -> None:
        self._table = with_time_column(table.without_a_torn_line())
        self._is_name_given = is_name_given
        self._layout = layout_of(self._table, is_name_given)
        self._rows = gather(self._table, self._layout)
        self._has_reading = holds_a_reading(self._rows.names, self._rows.values)
        self._time_s = times.times_s(self._table, self._rows)
        self._filled_time_s = times.with_gaps_filled(self._time_s)
        self._powers_dbm = self._rows.values[:, np.isin(self._rows.names, POWERS)]
        self._is_surely_dbm = self._shows_powers_in_dbm()
        self._amplifier_columns = self._unknown_columns_with_numbers(np.flatnonzero(self._has_reading))
        self._modes = self._read_modes()
        self._table_notes = self._notes_for_every_unit()
        self.units = self._group_by_unit(self._rows_of_polls())

    def is_other_equipment(self, unit: UnitRows) -> bool:
        """Return whether these rows are not an amplifier's at all.

        A receiver's rows have numbers in columns that the amplifiers leave empty. The rows of an amplifier that
        cannot be reached have no numbers anywhere.
        """
        if self._has_reading[unit.rows].any() or not self._has_reading.any():
            return False
        if not unit.name:
            return True
        return bool(self._unknown_columns_with_numbers(unit.rows) - self._amplifier_columns)

    def log_of(self, unit: UnitRows, must_be_named: bool) -> UnitLog:
        """Return an amplifier's rows, or raise an `InputError` that says why they cannot be used."""
        line_numbers = self._rows.line_numbers[unit.rows]
        if must_be_named and not unit.name:
            raise InputError(_counted("Rows that name no amplifier", line_numbers))
        self._refuse_ambiguous_numbers(line_numbers)
        notes = []

        time_s = self._time_s[unit.rows]
        is_untimed = np.isnan(time_s)
        if is_untimed.any():
            notes.append(
                _counted("Rows with no usable time, which take their neighbor's", line_numbers[is_untimed])
            )
        if is_untimed.all():
            time_s = self._filled_time_s[unit.rows]
        elif is_untimed.any():
            time_s = times.with_gaps_filled(time_s)
        self._refuse_several_amplifiers(unit, time_s)

        values = self._rows.values[unit.rows]
        telemetry = Telemetry(time_s, values, self._rows.names, unit=unit.name, full_name=unit.full_name)
        is_unusable = plausibility.impossible_values(telemetry) | plausibility.filler_values(telemetry)
        telemetry.values[is_unusable] = np.nan
        has_bad_cell = self._rows.is_junk[unit.rows] | is_unusable.any(axis=1)
        if has_bad_cell.any():
            notes.append(_counted("Rows with a cell that is no possible reading", line_numbers[has_bad_cell]))
        if set(POWERS) <= self._table.columns.keys():
            headers = {name: self._table.heading(name)[:QUOTED_CHARS] for name in POWERS}
            plausibility.refuse_other_power_units(telemetry, headers, self._is_surely_dbm)

        notes += self._alarm_notes(telemetry)
        notes += self._status_notes(unit)
        telemetry = replace(telemetry, notes=(*notes, *self._table_notes))
        if self._modes is None:
            return UnitLog(telemetry, None)
        return UnitLog(telemetry, self._modes[unit.rows])

    def first_line_of(self, unit: UnitRows) -> int:
        """Return the line number of an amplifier's first row."""
        return int(self._rows.line_numbers[unit.rows[0]])

    def _header(self, index: int) -> str:
        return self._table.headers[index][:QUOTED_CHARS]

    def _shows_powers_in_dbm(self) -> bool:
        """Return whether the powers cannot be in mW: a header states its unit, or a value is negative."""
        for name in POWERS:
            if name not in self._table.columns or self._table.units.get(self._table.columns[name]):
                return True
        return bool(((self._powers_dbm < 0) & (self._powers_dbm != NO_POWER_DBM)).any())

    def _unknown_columns_with_numbers(self, rows: Array) -> set[int]:
        """Return the unknown columns in which a sample of these rows has a number."""
        indices = set()
        stride = len(rows) // _SAMPLE_ROWS + 1
        for row in rows[::stride]:
            cells = self._table.cells(self._rows.line_numbers[row] - 1)
            for index in self._layout.unknown:
                if index < len(cells) and is_number(cells[index]):
                    indices.add(index)
        return indices

    def _read_modes(self) -> Array | None:
        if "mode" not in self._table.columns:
            return None
        column = self._rows.texts[self._table.columns["mode"]]
        return np.array([mode_in(text) for text in column.texts], object)[column.codes]

    def _rows_of_polls(self) -> Array:
        """Return the indices of the rows that are polls. Titles, repeated headers and totals are not."""
        is_timed = ~np.isnan(self._time_s)
        is_poll = is_timed | self._has_reading
        clock = times.clock_of(self._table, self._rows).column
        text_is_word = [text.rstrip(":.").replace(" ", "").isalpha() for text in clock.texts]
        has_word_for_time = np.array(text_is_word)[clock.codes]
        for row in np.flatnonzero(has_word_for_time & ~is_timed).tolist():
            if self._repeats_the_header(row):
                is_poll[row] = False
        is_footer = np.arange(len(is_timed)) > np.flatnonzero(is_timed)[-1]
        is_total = has_word_for_time & is_footer
        return np.flatnonzero(is_poll & ~is_total)

    def _repeats_the_header(self, row: int) -> bool:
        cells = self._table.cells(int(self._rows.line_numbers[row]) - 1)
        return tuple(filter(None, map(fold, cells))) == folded_headers(self._table)

    def _group_by_unit(self, rows: Array) -> list[UnitRows]:
        names = [self._rows.texts[index].at(rows) for index in self._layout.names]
        row_keys = self._keys_new_in_each_row(rows)
        locations = []
        for index in self._layout.locations:
            if index not in row_keys:
                locations.append(self._rows.texts[index].at(rows))
        if row_keys and not (names or locations) and self._key_names_amplifiers(row_keys[0], rows):
            names = [self._rows.texts[row_keys[0]].at(rows)]

        units = []
        for unit in rows_by_unit(names, locations, len(rows)):
            units += self._split_by_key(unit._replace(rows=rows[unit.rows]), row_keys)
        return units

    def _keys_new_in_each_row(self, rows: Array) -> list[int]:
        indices = []
        for index in self._layout.keys:
            if index in self._rows.texts and name_hints.is_new_in_each_row(self._rows.texts[index].at(rows)):
                indices.append(index)
        return indices

    def _key_names_amplifiers(self, index: int, rows: Array) -> bool:
        """Return whether a key numbers amplifiers that were each polled once, and not the rows of one log."""
        power_dbm = np.full(len(rows), np.nan)
        if self._powers_dbm.size:
            power_dbm = self._powers_dbm[rows, 0]
        role = name_hints.role_of_key(self._rows.texts[index].at(rows), self._filled_time_s[rows], power_dbm)
        if role == KeyRole.UNCLEAR:
            header = self._header(index)
            raise InputError(
                f"{self._table.path}: the column {header} may number either the amplifiers or the rows of one "
                f"amplifier; for amplifiers, add {column_option(unit=header)}, and for rows, remove that column"
            )
        return role == KeyRole.AMPLIFIERS

    def _split_by_key(self, unit: UnitRows, row_keys: list[int]) -> list[UnitRows]:
        """Split rows that share a name and a time, but not their powers. They are different amplifiers."""
        if not row_keys or len(unit.rows) < 2 or np.ptp(self._filled_time_s[unit.rows]) > 0:
            return [unit]
        powers_dbm = self._powers_dbm[unit.rows]
        if not (np.abs(powers_dbm - powers_dbm[0]) > 0).any():
            return [unit]
        keys = self._rows.texts[row_keys[0]].at(unit.rows)
        parts = rows_by_unit([keys], [], len(unit.rows))
        if len(parts) == 1:
            return [unit]
        units = []
        for part in parts:
            name = PART_SEPARATOR.join(filter(None, [unit.name, part.name]))
            units.append(UnitRows(name, "", unit.rows[part.rows]))
        return units

    def _refuse_ambiguous_numbers(self, line_numbers: Array) -> None:
        if not self._rows.ambiguous:
            return
        for line_number in line_numbers.tolist():
            if line_number in self._rows.ambiguous:
                raise InputError(self._rows.ambiguous[line_number])

    def _refuse_several_amplifiers(self, unit: UnitRows, time_s: Array) -> None:
        """Refuse rows that an unknown column shows to come from several amplifiers."""
        if self._is_name_given:
            return
        for index in self._layout.unknown:
            if index not in self._rows.texts or not self._may_name_amplifiers(index, unit, time_s):
                continue
            known_indices = self._layout.names or self._layout.locations
            name_parts = [self._table.headers[known] for known in known_indices]
            header = self._header(index)
            option = column_option(unit="+".join([*name_parts, header]))
            raise InputError(
                f"the column {header} seems to tell several amplifiers apart; if so, add {option}, "
                "and if not, remove that column"
            )

    def _may_name_amplifiers(self, index: int, unit: UnitRows, time_s: Array) -> bool:
        header = self._header(index)
        column = self._rows.texts[index].at(unit.rows)
        if name_hints.takes_turns(header, column, time_s):
            return True
        if (
            unit.name
        ):  # for a named amplifier, a text that changes once more likely marks a repair or an upgrade
            return False
        return name_hints.labels_blocks(header, column, time_s, self._powers_dbm[unit.rows])

    def _notes_for_every_unit(self) -> list[str]:
        notes = list(self._layout.notes)
        if self._table.is_torn:
            notes.append(TORN)
        if "mode" in self._table.columns:
            for text in self._rows.texts[self._table.columns["mode"]].texts:
                if text.lower() not in GAPS and not mode_in(text):
                    notes.append(f"The mode {text[:QUOTED_CHARS]!r} is not known, and counts as none")
                    break
        return notes

    def _alarm_notes(self, telemetry: Telemetry) -> list[str]:
        """If `other_alarm` is raised, say which of the file's columns it comes from."""
        if not (telemetry.reading("other_alarm") == 1).any():
            return []
        indices = [index for index, name in self._layout.readings.items() if name == "other_alarm"]
        headers = [self._table.headers[index] for index in indices + self._layout.statuses]
        if headers in ([], ["other_alarm"]):
            return []
        return [f"other_alarm stands for {', '.join(headers)[:200]}"]

    def _status_notes(self, unit: UnitRows) -> list[str]:
        """Name the first word of each status column that we cannot interpret."""
        notes = []
        for index in self._layout.statuses:
            for text in self._rows.texts[index].at(unit.rows).used_texts:
                if status_in(text) == Status.UNKNOWN:
                    header = self._header(index)
                    notes.append(
                        f"{header} {text[:QUOTED_CHARS]!r} is not known, and raises no alarm; "
                        f"if it should, add {column_option(other_alarm=header)}"
                    )
                    break
        return notes


def _counted(what: str, line_numbers: Array) -> str:
    return f"{what}: {len(line_numbers):,}, the first on line {line_numbers[0]}"

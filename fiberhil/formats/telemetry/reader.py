"""Read a table of telemetry. An odd cell, row or amplifier changes nothing but itself."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import READING_NAMES, Amplifiers, Telemetry, UnreadableUnit
from fiberhil.core.units import Array
from fiberhil.formats.table import Table
from fiberhil.formats.telemetry.polls import holds_a_reading, polls_of
from fiberhil.formats.telemetry.section_reader import SectionReader, UnitLog
from fiberhil.formats.telemetry.sections import sections_of
from fiberhil.formats.telemetry.silence import with_silences
from fiberhil.formats.telemetry.unit_names import UnitRows


class _Part(NamedTuple):
    """The rows that one amplifier has under one header."""

    section: SectionReader
    unit: UnitRows


def telemetry_from(table: Table, is_name_given: bool = False) -> Telemetry | Amplifiers:
    """Return the readings of each amplifier. Unknown columns, and the rows of other equipment, are left out.

    Parameters
    ----------
    table : Table
    is_name_given : bool
        Whether the user has said which columns name the amplifier. No other column is then taken for a name.

    Returns
    -------
    Telemetry or Amplifiers
        `Telemetry` if the table holds one amplifier and nothing unreadable. A table with no readable amplifier
        raises `InputError`.
    """
    sections, unreadable = _read_sections(table, is_name_given)
    parts = []
    other_equipment = []
    for section in sections:
        for unit in section.units:
            if section.is_other_equipment(unit):
                other_equipment.append(unit.name)
            else:
                parts.append(_Part(section, unit))

    amplifiers = _by_amplifier(parts)
    must_be_named = len(amplifiers) + len(other_equipment) > 1
    units = []
    for name, own_parts in amplifiers.items():
        try:
            units.append(_telemetry_of(name, own_parts, must_be_named))
        except InputError as error:
            unreadable.append(UnreadableUnit(name, str(error)))
    if not units:
        message_parts = [str(table.path), unreadable[0].unit, unreadable[0].reason]
        raise InputError(": ".join(filter(None, message_parts)))

    units = with_silences(units)
    other_names = ", ".join(filter(None, other_equipment))
    if other_names:
        note = f"Left out, since their rows hold no amplifier's reading: {other_names[:200]}"
        units[0] = replace(units[0], notes=(*units[0].notes, note))
    if len(units) == 1 and not unreadable:
        return units[0]
    return Amplifiers(tuple(units), tuple(unreadable))


def _read_sections(table: Table, is_name_given: bool) -> tuple[list[SectionReader], list[UnreadableUnit]]:
    """Read the rows under each header. Rows that cannot be read are listed like an amplifier, so they do not pass."""
    readers = []
    unreadable = []
    errors = []
    for section in sections_of(table):
        try:
            readers.append(SectionReader(section, is_name_given))
        except InputError as error:
            errors.append(error)
            if section.header_index is not None and any(section.lines[section.first_row_index :]):
                reason = str(error).removeprefix(str(table.path)).lstrip(":, ")
                unreadable.append(UnreadableUnit(f"rows under line {section.header_index + 1}", reason))
    if not readers:
        raise errors[0]
    return readers, unreadable


def _by_amplifier(parts: list[_Part]) -> dict[str, list[_Part]]:
    """Match amplifiers across headers, and return them in the order of their names.

    They are matched by their full names if every header gives locations, and otherwise by their names.
    """
    has_full_names = all(part.unit.full_name for part in parts)
    groups: dict[str, list[_Part]] = {}
    for part in parts:
        if has_full_names:
            key = part.unit.full_name
        else:
            key = part.unit.name
        groups.setdefault(key.casefold(), []).append(part)

    # A name that is unique under its own header may be shared with an amplifier under another.
    name_counts = Counter(group[0].unit.name for group in groups.values())
    amplifiers = {}
    for group in groups.values():
        name = max((part.unit.name for part in group), key=len)
        if name_counts[name] > 1:
            name = group[0].unit.full_name
        amplifiers[name] = group
    return dict(sorted(amplifiers.items()))


def _telemetry_of(name: str, parts: list[_Part], must_be_named: bool) -> Telemetry:
    log = _joined([part.section.log_of(part.unit, must_be_named) for part in parts])
    rows = replace(log.rows, unit=name)
    if not holds_a_reading(rows.names, rows.values).any():
        first_line = parts[0].section.first_line_of(parts[0].unit)
        raise InputError(f"no row holds a reading; the first is on line {first_line}")
    if log.modes is not None:
        rows = _with_modes(rows, log.modes)
    return polls_of(rows)


def _joined(logs: list[UnitLog]) -> UnitLog:
    """Join one amplifier's rows from under several headers. A reading that a header lacks is NaN in its rows."""
    if len(logs) == 1:
        return logs[0]
    present = {name for log in logs for name in log.rows.names}
    names = tuple(name for name in READING_NAMES if name in present)
    values = []
    modes = []
    notes: list[str] = []
    for log in logs:
        values.append(np.column_stack([log.rows.reading(name) for name in names]))
        notes += log.rows.notes
        if log.modes is None:
            modes.append(np.full(len(log.rows.time_s), "", object))
        else:
            modes.append(log.modes)
    rows = replace(
        logs[0].rows,
        time_s=np.concatenate([log.rows.time_s for log in logs]),
        values=np.concatenate(values),
        names=names,
        notes=tuple(dict.fromkeys(notes)),
    )
    return UnitLog(rows, np.concatenate(modes))


def _with_modes(rows: Telemetry, modes: Array) -> Telemetry:
    """Set the control mode, if all rows that state one agree.

    A mode that changes becomes the reading `holds_power`, and the mode "off" becomes the reading `enabled`.
    """
    stated = set(modes.tolist()) - {""}
    columns = {name: rows[name] for name in rows.names}
    if "off" in stated:
        is_on = np.where(modes == "", np.nan, modes != "off")
        columns["enabled"] = np.fmin(rows.reading("enabled"), is_on)
        stated.remove("off")
    mode = ""
    if len(stated) == 1:
        mode = stated.pop()
    elif stated:
        columns["holds_power"] = np.select([modes == "power", modes == "gain"], [1.0, 0.0], np.nan)
    names = tuple(name for name in READING_NAMES if name in columns)
    values = np.column_stack([columns[name] for name in names])
    return replace(rows, values=values, names=names, mode=mode)

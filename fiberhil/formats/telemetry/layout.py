"""Decide what each column of a telemetry table holds: a reading, the amplifier's name, its location, or nothing."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import FEATURE_NAMES, POWERS, READING_NAMES
from fiberhil.formats.table import Table, column_option
from fiberhil.formats.table.rows import QUOTED_CHARS
from fiberhil.formats.table.stated_units import converted, split_header
from fiberhil.formats.telemetry import headers

# These patterns match a header's leaf, which `headers` defines.
# The columns that name the amplifier, from the best to the worst.
_NAMES = ("unit", "amplifier", "(amplifier|amp|edfa|unit)(name|id)|amp|edfa", "name", "device")
_LOCATIONS = re.compile(
    r"(ne|networkelement|node|site|station|location|host|device|equipment|shelf|chassis|subrack|slot|card|board"
    r"|module|port|interface|direction|degree|component|resource|entity|(monitored|managed)?object)"
    r"(name|id|no|number|label)?|aid|tid"
)
# These may count the rows, or change with a repair. So they name the amplifier only if nothing else does.
_IDENTIFIERS = re.compile(r"id|ip(address)?|serial(no|number)?")
# These may be a database's key, with a new value in each row.
_KEYS = re.compile(r"(resource|entity|.*object)?(id|no|number)|serial.*")
_POWER_UNIT = re.compile(r"dbm?|[mµμu]w", re.IGNORECASE)
_MISSPELLING_SIMILARITY = (
    0.88  # a header this similar to a feature's name, by difflib's ratio, is a misspelling
)


@dataclass
class Layout:
    """What each column of a table holds. Columns are given by their index, from 0.

    Attributes
    ----------
    readings : the name of the reading in each column. Several columns may hold one alarm. A column may also be
        `disabled`, which is the opposite of `enabled`.
    statuses : the columns such as `Status` and `Severity`, whose words may raise an alarm.
    names : the columns that name the amplifier.
    locations : the columns that give its site, shelf or port.
    unknown : the remaining columns, other than the time and the mode.
    keys : those of the locations and unknown columns, such as `ID`, that may number either rows or amplifiers.
    notes : for the user, what was left out.
    """

    readings: dict[int, str]
    statuses: list[int] = field(default_factory=list)
    names: list[int] = field(default_factory=list)
    locations: list[int] = field(default_factory=list)
    unknown: list[int] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def layout_of(table: Table, is_name_given: bool) -> Layout:
    """Return what each column holds. `is_name_given` says that the user has chosen the amplifier's name column."""
    readings = {index: name for name, index in table.columns.items() if name in READING_NAMES}
    leaves = {}
    for index in table.unrecognized_indices():
        label, _ = split_header(table.headers[index])
        leaves[index] = headers.leaf_of(fold(label))
    layout = Layout(readings, names=_name_columns(table, leaves, is_name_given))

    for index, leaf in leaves.items():
        if index in layout.names:
            continue
        if not _may_locate_an_amplifier(leaf):
            _add_reading_or_unknown(layout, table, index, leaf)
        elif is_name_given:
            layout.unknown.append(index)
        else:
            layout.locations.append(index)

    identifiers = [index for index in layout.unknown if _IDENTIFIERS.fullmatch(leaves[index])]
    if identifiers and not (layout.names or layout.locations):
        layout.locations.append(identifiers[0])
        layout.unknown.remove(identifiers[0])
    if not is_name_given:
        layout.keys = [index for index in layout.locations + layout.unknown if _KEYS.fullmatch(leaves[index])]
    if not layout.readings:
        raise InputError(
            f"{table.path}: no feature column, such as pd1_dbm; {argument('columns')} can name one"
        )
    return layout


def _name_columns(table: Table, leaves: Mapping[int, str], is_name_given: bool) -> list[int]:
    """Return the columns that name the amplifier. There may be none."""
    if "unit" in table.columns and (is_name_given or not _holds_a_unit_of_measure(table)):
        return [table.columns[part] for part in headers.NAME_PARTS if part in table.columns]
    for pattern in _NAMES:
        for index, leaf in leaves.items():
            if re.fullmatch(pattern, leaf):
                return [index]
    return []


def _holds_a_unit_of_measure(table: Table) -> bool:
    """Return whether the column `Unit` holds texts such as "dBm", in place of amplifiers' names.

    If it says mW, the table is refused unless the headers of the powers state their unit too.
    """
    first_block = next(table.blocks(), None)
    if first_block is None:
        return False
    texts = {cell.strip() for cell in first_block.columns[table.columns["unit"]]} - {""}
    if not texts or not all(map(_POWER_UNIT.fullmatch, texts)):
        return False

    linear_units = [text for text in texts if text.lower().endswith("w")]
    for name in POWERS:
        if linear_units and name in table.columns and not table.units.get(table.columns[name]):
            unit = linear_units[0]
            raise InputError(
                f"{table.path}: the column {table.heading('unit')} says {unit}; end the header of each power in its "
                f"unit, as in {table.heading(name)[:QUOTED_CHARS]} ({unit})"
            )
    return True


def _may_locate_an_amplifier(leaf: str) -> bool:
    """A second column of names, such as `Device` beside `Name`, serves as a location too."""
    return bool(_LOCATIONS.fullmatch(leaf)) or any(re.fullmatch(pattern, leaf) for pattern in _NAMES)


def _add_reading_or_unknown(layout: Layout, table: Table, index: int, leaf: str) -> None:
    has_unit = table.units.get(index, "") not in ("", "-")
    name = None
    if not has_unit:
        name = headers.alarm_in(leaf)
    if name is None:
        name = _further_reading(layout, table, index, leaf)

    if name:
        layout.readings[index] = name
    elif headers.is_status(leaf) and not has_unit:
        layout.statuses.append(index)
    else:
        _refuse_a_misspelt_feature(layout, table, index)
        layout.unknown.append(index)


def _further_reading(layout: Layout, table: Table, index: int, leaf: str) -> str | None:
    """Return the reading in this column, unless another column has it already, or its unit does not fit."""
    name = headers.further_reading_in(leaf)
    if name is None or name in layout.readings.values():
        return None
    unit = table.units.get(index, "")
    if converted(np.ones(1), unit, name) is None:
        return None
    # Currents are given in A as often as in mA, so their unit is never assumed.
    if name.endswith("_ma") and not unit:
        header = table.headers[index][:QUOTED_CHARS]
        layout.notes.append(
            f"{header} is left out, since it states no unit; if that is mA, add {column_option(**{name: header})}"
        )
        return None
    return name


def _refuse_a_misspelt_feature(layout: Layout, table: Table, index: int) -> None:
    """Unknown columns are ignored, so a misspelt feature would otherwise be lost without notice."""
    header = fold(table.headers[index])[:80]
    if header.endswith(("_min", "_max")):  # a statistic of a feature
        return
    absent = set(FEATURE_NAMES) - set(layout.readings.values())
    similar = difflib.get_close_matches(header, absent, n=1, cutoff=_MISSPELLING_SIMILARITY)
    if similar:
        raise InputError(f"{table.path}: unknown column {header}; did you mean {similar[0]}, in that unit?")

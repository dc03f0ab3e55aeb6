"""Group the rows of a table by amplifier."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.formats.telemetry.columns import TextColumn, joined

PART_SEPARATOR = "/"  # as in Oslo/BA


class UnitRows(NamedTuple):
    """The rows of one amplifier.

    Attributes
    ----------
    name : its name. It is empty if the table gives none.
    full_name : its name with all its locations. It is empty unless the table has both names and locations.
    rows : the indices of its rows, in the file's order.
    """

    name: str
    full_name: str
    rows: Array


def rows_by_unit(names: list[TextColumn], locations: list[TextColumn], row_count: int) -> list[UnitRows]:
    """Group the rows of a table, and return the groups in the order of their names.

    Parameters
    ----------
    names : the columns that name the amplifier. If there are none, the `locations` together make its name.
    locations : columns such as its site, shelf or port. They are added to a name that several amplifiers share.
    row_count : the number of rows.
    """
    all_rows = np.arange(row_count)
    if not names:
        names = locations
        locations = []
    if not names:
        return [UnitRows("", "", all_rows)]

    name_column = joined([_with_merged_cells_filled(column) for column in names], PART_SEPARATOR)
    units = []
    for name, rows in _groups(name_column, all_rows):
        if locations and name:
            units += _split_by_location(name, rows, locations)
        else:
            units.append(UnitRows(name, "", rows))
    return sorted(units, key=lambda unit: unit.name)


def _groups(column: TextColumn, rows: Array) -> list[tuple[str, Array]]:
    """Return each text with its rows. Texts that differ only in letter case form one group, under the first spelling."""
    group_of_spelling: dict[str, int] = {}
    group_of_code = []
    for text in column.texts:
        group_of_code.append(group_of_spelling.setdefault(text.casefold(), len(group_of_spelling)))
    group_of_row = np.array(group_of_code)[column.codes]
    order = np.argsort(group_of_row, kind="stable")
    group_starts = np.flatnonzero(np.diff(group_of_row[order])) + 1

    groups = []
    for members in np.split(order, group_starts):
        first_spelling = column.texts[column.codes[members[0]]]
        groups.append((first_spelling, rows[members]))
    return groups


def _split_by_location(name: str, rows: Array, locations: list[TextColumn]) -> list[UnitRows]:
    """Split the rows of one name into an amplifier for each location."""
    parts = [_locations_at(column, rows) for column in locations]
    groups = _groups(joined(parts, PART_SEPARATOR), rows)
    units = []
    for location, own_rows in groups:
        full_name = PART_SEPARATOR.join(filter(None, [location, name]))
        if len(groups) > 1:
            units.append(UnitRows(full_name, full_name, own_rows))
        else:
            units.append(UnitRows(name, full_name, own_rows))
    return units


def _locations_at(column: TextColumn, rows: Array) -> TextColumn:
    """Return a column at these rows. If they state only one location, their empty cells are filled with it."""
    used_codes, codes = np.unique(column.codes[rows], return_inverse=True)
    texts = [column.texts[code] for code in used_codes.tolist()]
    stated = set(texts) - {""}
    if len(stated) == 1:
        texts = [stated.pop()] * len(texts)
    return TextColumn(texts, codes)


def _with_merged_cells_filled(column: TextColumn) -> TextColumn:
    """Fill names downwards, if each amplifier is named only in its first row. Merged cells are exported so."""
    is_named = column.is_filled
    if is_named.all() or not is_named[0]:
        return column
    name_count = len(np.unique(column.codes[is_named]))
    is_each_named_once = name_count == is_named.sum()
    if not (is_each_named_once or name_count == 1):
        return column
    named_rows = np.where(is_named, np.arange(len(is_named)), 0)
    last_named_row = np.maximum.accumulate(named_rows)
    return column.at(last_named_row)

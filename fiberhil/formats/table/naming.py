"""Name a table's columns, from what the user says or else from their headers."""

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from fiberhil.core.arguments import either
from fiberhil.core.checks import fold, one_of
from fiberhil.formats.lines import MAX_COLUMNS
from fiberhil.formats.table.stated_units import split_header

# Maps a folded header to our name for the column, or to None for a column that is not wanted.
Recognizer = Callable[[str], str | None]
# What the user gives as `columns`: for each of our names, the table's header or the column's number from 1.
Columns = Mapping[str, str]


def exactly(names: Collection[str]) -> Recognizer:
    """Return a recognizer that accepts only these names, and no other spelling of them."""
    return lambda header: header if header in names else None


class Renamed:
    """The columns that the user has named. They take priority over the headers that we recognize.

    Parameters
    ----------
    columns : dict, optional
        For each of our names, the table's header or the column's number from 1.
    valid : list of str
        The names that `columns` may use.
    units : dict, optional
        For each of our names, the unit that the user says its column is in.
    """

    def __init__(
        self,
        columns: Columns | None = None,
        valid: Iterable[str] = (),
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.headers: dict[str, str] = {}
        for name, header in (columns or {}).items():
            self.headers[one_of("column", name, valid)] = str(header)
        self.units = dict(units or {})
        self._name_of_header = {fold(header): name for name, header in self.headers.items()}

    @property
    def indices(self) -> dict[str, int]:
        """The index of each named column, from 0. It is empty unless the user gave them all by number."""
        for header in self.headers.values():
            if not (header.isdecimal() and 0 < int(header) <= MAX_COLUMNS):
                return {}
        return {name: int(header) - 1 for name, header in self.headers.items()}

    def name(self, header: str, unit_below: str, recognize: Recognizer) -> str | None:
        """Return our name for the column under this header, or None if it has none."""
        if not header:
            return None
        label, _ = split_header(header)
        spellings = dict.fromkeys([fold(f"{header} {unit_below}"), fold(header), fold(label)])
        for spelling in spellings:
            if spelling in self._name_of_header:
                return self._name_of_header[spelling]
        for spelling in spellings:
            name = recognize(spelling)
            if name in self.headers:  # the user has given this name to another column
                return None
            if name:
                return name
        return None


class Naming(NamedTuple):
    """How one kind of table names its columns. `read_table` describes the fields."""

    recognize: Recognizer
    renamed: Renamed
    unnamed: tuple[str, ...]


def column_option(**headers: str) -> str:
    """Return the option or argument that names these columns, for use in a message."""
    options = []
    for name, header in headers.items():
        assignment = shlex.quote(f"{name}={header}")
        options.append(f"--column {assignment}")
    return either(f"columns={headers!r}", " ".join(options))

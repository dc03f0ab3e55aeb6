"""Refuse a table of numbers whose commas and points cannot be told from thousands separators."""

from collections.abc import Sequence
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.formats.table.cells import GROUPING_MARKS, MAYBE_GROUPED


def ambiguous_number_message(line_number: int, name: str, cell: str) -> str:
    """Explain that a cell such as 1,050 can be read in two ways."""
    return (
        f"line {line_number}: {name} is {cell!r}, which may be thousands or a decimal; "
        "write it without grouping, or with fewer decimals"
    )


class DecimalMarkCheck:
    """Is shown each row of a table by `see`. `finish` then refuses a number that is still ambiguous."""

    def __init__(self, path: Path, separator: str) -> None:
        self._path = path
        self._grouping_mark = GROUPING_MARKS.get(separator)
        self._first_comma_line = 0
        self._first_point_line = 0
        self._is_decimal_mark = (
            False  # whether a number such as 1,5 has shown that the mark groups no thousands
        )
        self._ambiguity = ""

    def see(self, line_number: int, names: Sequence[str], cells: list[str]) -> None:
        """Take note of one row. A table that has both decimal marks is refused at once."""
        text = "".join(cells)
        if "," in text and not self._first_comma_line:
            self._first_comma_line = line_number
        if "." in text and not self._first_point_line:
            self._first_point_line = line_number
        if self._first_comma_line and self._first_point_line:
            raise InputError(
                f"{self._path}: numbers have a comma on line {self._first_comma_line} and a point on line "
                f"{self._first_point_line}; use one decimal mark and no thousands separator"
            )
        if self._is_decimal_mark or not self._grouping_mark:
            return
        for name, cell in zip(names, cells, strict=True):
            if self._grouping_mark not in cell:
                continue
            if not MAYBE_GROUPED.fullmatch(cell):
                self._is_decimal_mark = True
            elif not self._ambiguity:
                self._ambiguity = ambiguous_number_message(line_number, name, cell)

    def finish(self) -> None:
        if self._ambiguity and not self._is_decimal_mark:
            raise InputError(f"{self._path}, {self._ambiguity}")

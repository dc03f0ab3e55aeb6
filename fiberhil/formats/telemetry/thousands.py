"""Decide whether a cell such as 1,050 means 1050 or 1.05, from the table's other numbers."""

import re
from collections import Counter
from collections.abc import Mapping

from fiberhil.core.units import unit_of
from fiberhil.formats.table.cells import DECIMAL_NUMBER, GROUPING_MARKS, MAYBE_GROUPED
from fiberhil.formats.table.decimal_marks import ambiguous_number_message
from fiberhil.formats.table.rows import Block

# Only these quantities reach 1,000 in real telemetry. In any other column, the mark can only be a decimal mark.
_UNITS_THAT_REACH_THOUSANDS = ("mA", "s", "h")
_AMBIGUOUS = re.compile(rf"\s*{MAYBE_GROUPED.pattern}\s*(mA)?\s*")


class ThousandsResolver:
    """Is given each block of a table in turn, and removes the thousands separators from it.

    The decimal mark that most of the table's numbers use decides. If there are none, the cell stays ambiguous.

    Parameters
    ----------
    separator : the table's separator. It says which mark may group thousands.
    names : our name for each column of numbers, by its index.

    Attributes
    ----------
    ambiguous : for each line number with an ambiguous cell, a message that says so.
    """

    def __init__(self, separator: str, names: Mapping[int, str]) -> None:
        self._mark = GROUPING_MARKS.get(separator, "")
        self._names = names
        self._is_decimal_mark: bool | None = None  # None until the table has shown it
        self.ambiguous: dict[int, str] = {}

    def resolve(self, block: Block) -> None:
        """Rewrite the block's grouped numbers in place, or list them in `ambiguous`."""
        if not self._mark or self._is_decimal_mark:
            return
        suspects = self._suspect_cells(block)
        if not suspects:
            return
        if self._is_decimal_mark is None:
            self._is_decimal_mark = self._is_used_for_decimals(block)
        if self._is_decimal_mark:
            return

        for index, texts in suspects.items():
            cells = list(block.columns[index])
            for row, cell in enumerate(cells):
                if cell not in texts:
                    continue
                cells[row] = cell.replace(self._mark, "")
                if self._is_decimal_mark is None:
                    line_number = int(block.line_numbers[row])
                    self.ambiguous[line_number] = ambiguous_number_message(
                        line_number, self._names[index], cell
                    )
            block.columns[index] = cells

    def _suspect_cells(self, block: Block) -> dict[int, set[str]]:
        """Return, for each column that has any, the texts that may be grouped in thousands."""
        suspects = {}
        for index, name in self._names.items():
            cells = block.columns[index]
            if not _reaches_thousands(name) or self._mark not in "".join(cells):
                continue
            texts = {cell for cell in cells if self._mark in cell and _AMBIGUOUS.fullmatch(cell)}
            if texts:
                suspects[index] = texts
        return suspects

    def _is_used_for_decimals(self, block: Block) -> bool | None:
        """Return whether most plain decimals use our mark, and not the other one. None if neither is the commoner."""
        uses_our_mark: Counter[bool] = Counter()
        for index, name in self._names.items():
            may_be_grouped = _reaches_thousands(name)
            for cell in filter(DECIMAL_NUMBER.fullmatch, block.columns[index]):
                if not (may_be_grouped and _AMBIGUOUS.fullmatch(cell)):
                    uses_our_mark[self._mark in cell] += 1
        if uses_our_mark[True] == uses_our_mark[False]:
            return None
        return uses_our_mark[True] > uses_our_mark[False]


def _reaches_thousands(name: str) -> bool:
    return name == "time" or unit_of(name) in _UNITS_THAT_REACH_THOUSANDS

"""Split a line into cells, and read a cell as a number."""

import csv
import math
import re
import unicodedata
from typing import NamedTuple

SEPARATORS = "\t;|, "
# How loggers and spreadsheets write a reading that they lack.
GAPS = {"", "-", "--", "---", "–", "—", "nan", "na", "n/a", "#n/a", "null", "none"}
# For each separator, the mark with which its users group thousands.
GROUPING_MARKS = {",": ",", ";": "."}
# A number such as 1,050, which is either 1050 or 1.05.
MAYBE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
DECIMAL_NUMBER = re.compile(r"\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*")

_TYPED_NUMBER = re.compile(
    r"[<>≤≥=~']* *"  # a monitor gives its floor as a bound, such as "<-40"
    r"(?P<sign>[-+−–(]?) *"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '](?=\d{3}(?!\d)))*(?:[eE][-+]?\d+)?)"
    r"(?P<closing>[-)]?) *"
    r"(?P<unit>(?:[°%]|[^\W\d_])*)"
)
# A number such as 1,200.5 or 1.200,5. The group captures the thousands separator.
_GROUPED_WITH_DECIMALS = re.compile(r"\d{1,3}([.,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")


class Quantity(NamedTuple):
    """A cell's number and its unit, which may be empty. The number keeps its decimal mark, but no grouping."""

    number: str
    unit: str


def split(line: str, separator: str) -> list[str]:
    """Return the cells of a line, without their quotes and outer spaces."""
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def number_in(cell: str) -> float:
    """Return the number that a cell holds, with either decimal mark, or else NaN."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


def quantity_in(cell: str) -> Quantity:
    """Read a number as people and spreadsheets write it: "-15 dBm", "1 200,5", "1,200.5", "(3.2)" or "3.2-".

    A cell that holds no such number is returned unchanged, with no unit.
    """
    found = _TYPED_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))
    if not found:
        return Quantity(cell, "")
    opens_bracket = found["sign"] == "("
    closes_bracket = found["closing"] == ")"
    if opens_bracket != closes_bracket:
        return Quantity(cell, "")

    digits = found["digits"].replace(" ", "").replace("'", "")
    grouped = _GROUPED_WITH_DECIMALS.fullmatch(digits)
    if grouped:
        digits = digits.replace(grouped[1], "")
    is_negative = found["sign"] not in ("", "+") or found["closing"] == "-"
    if is_negative:
        digits = f"-{digits}"
    return Quantity(digits, found["unit"])


def is_number(cell: str) -> bool:
    """Return whether a cell holds a finite number and nothing else."""
    return math.isfinite(number_in(cell))

"""Read the cells of a column as readings: numbers, flags and words such as LOS."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.checks import fold
from fiberhil.core.telemetry import NO_POWER_DBM
from fiberhil.core.units import Array, unit_of
from fiberhil.formats.table.cells import GAPS, number_in, quantity_in
from fiberhil.formats.table.stated_units import converted

ALARMS = ("los_alarm", "gain_alarm", "pump_alarm", "other_alarm")
FLAGS = (*ALARMS, "enabled", "disabled", "output_limited", "holds_power")

# These patterns match a whole cell, folded and without underscores.
_NO_LIGHT = re.compile(
    r"(rx|input)?los|lol|lop|no(light|signal|input|output|power)|lossof(signal|light|input|power)"
    r"|dark|lo|(too)?low|under(range|flow)?|off"
)
NO_ALARM = re.compile(
    r"false|no|n|off|none|ok|normal|good|nominal|clear|cleared|inactive|absent|noalarms?|notalarmed|0x0+"
    r"|not(active|raised|present|set|asserted)|deasserted|no(active)?(alarm|fault|error|failure)s?|healthy|green|nil"
)
_SNMP_NUMBER = re.compile(r"(?<=[A-Za-z])\(\d+\)$")  # as in false(2)
_NO_ANSWER = re.compile(
    r"err|error|timeout|timedout|unknown|unreachable|invalid|nodata|noresponse|div0|value|ref"
)
_YES = re.compile(r"true|yes|y|on|enabled?|up|active|is|isnr|inservice|unlocked")
_NO = re.compile(r"false|no|n|off|disabled?|down|inactive|oos\w*|outofservice|locked|shutdown")
# SNMP agents answer with one of these counts for a reading that they lack: the ends of 16 and 32 bits, or all nines.
_PLACEHOLDER_COUNTS = (65_535, 32_767, -32_767, -32_768, 2**31 - 1, -(2**31), 2**32 - 1, 99_999, -99_999)
_PLACEHOLDERS = [
    *_PLACEHOLDER_COUNTS,
    *[round(count / 10, 2) for count in _PLACEHOLDER_COUNTS],  # where a count is a tenth
    *[round(count / 100, 2) for count in _PLACEHOLDER_COUNTS],  # where it is a hundredth
    *(9999, -9999, -999, -999.9),
]

_MODES = {
    "gain": "gain|agc|gc",
    "power": "power|apc|pc|alc",
    "current": "current|acc",
    "off": "off|disabled?",
}


class ColumnValues(NamedTuple):
    """The cells of a column as numbers.

    Attributes
    ----------
    values : array, (cells,)
        In our unit. NaN where a cell holds no reading.
    is_junk : array, (cells,)
        Whether a cell holds text that could not be read. A gap, such as an empty cell or `n/a`, is not junk.
    """

    values: Array
    is_junk: Array


def read_cells(cells: Sequence[str], name: str, unit: str) -> ColumnValues:
    """Read cells of the column that holds the reading `name`. `unit` is the one that its header states, or empty."""
    try:
        values = _in_our_unit(np.array(cells, float), unit, name)
        is_junk = np.zeros(len(cells), bool)
    except ValueError:  # some cell is not a plain number
        values, is_junk = _read_each_text(cells, name, unit)
    if unit_of(name) == "dBm":
        values[np.isneginf(values)] = NO_POWER_DBM
    values[np.isinf(values)] = np.nan
    return ColumnValues(values, is_junk)


def _read_each_text(cells: Sequence[str], name: str, unit: str) -> ColumnValues:
    """Read each different text once. Numbers without a unit of their own are converted together, which is fast."""
    number_of_text = {}
    value_of_text = {}
    for text in set(cells):
        number = number_in(text)
        if math.isfinite(number):
            number_of_text[text] = number
        else:
            value_of_text[text] = _reading(text.strip(), name, unit)
    numbers = np.array(list(number_of_text.values()))
    value_of_text.update(zip(number_of_text, _in_our_unit(numbers, unit, name).tolist(), strict=True))

    values = np.fromiter(map(value_of_text.__getitem__, cells), float, len(cells))
    is_junk = np.zeros(len(cells), bool)
    for row in np.flatnonzero(np.isnan(values)).tolist():
        is_junk[row] = cells[row].strip().lower() not in GAPS
    return ColumnValues(values, is_junk)


def _in_our_unit(numbers: Array, unit: str, name: str) -> Array:
    """Convert numbers from `unit`. Placeholders become NaN, and so does everything if the unit does not fit."""
    if name in FLAGS:
        return np.where(np.isnan(numbers), np.nan, numbers != 0)
    if not name.startswith("time"):
        numbers = np.where(np.isin(numbers, _PLACEHOLDERS), np.nan, numbers)
    values = converted(numbers, unit, name)
    if values is None:
        return np.full(len(numbers), np.nan)
    return values


def _reading(cell: str, name: str, header_unit: str) -> float:
    """Read one cell, which may hold a number with its own unit, or a word."""
    quantity = quantity_in(cell)
    number = number_in(quantity.number)
    is_flag_with_text = name in FLAGS and quantity.unit  # such as "2 alarms"
    if not math.isnan(number) and not is_flag_with_text:
        unit = quantity.unit or header_unit
        return float(_in_our_unit(np.array([number]), unit, name)[0])

    word = words_in(cell).replace("_", "")
    if name in ALARMS:
        return _alarm(cell, word)
    if name in FLAGS:
        return _switch(word)
    if unit_of(name) == "dBm" and (_NO_LIGHT.fullmatch(word) or cell in ("-∞", "−∞")):
        return NO_POWER_DBM
    return math.nan


def words_in(cell: str) -> str:
    """Return a cell's words, folded. Full-width letters become plain ones, and SNMP's `(2)` is dropped."""
    text = unicodedata.normalize("NFKC", cell)
    return fold(_SNMP_NUMBER.sub("", text))


def _alarm(cell: str, word: str) -> float:
    """Return 1 for a raised alarm, 0 for none, and NaN for no answer.

    Makers have many words for a raised alarm and few for none, so an unknown word counts as raised.
    """
    if NO_ALARM.fullmatch(word):
        return 0.0
    if not word or cell.lower() in GAPS or _NO_ANSWER.fullmatch(word):
        return math.nan
    return 1.0


def _switch(word: str) -> float:
    """Return 1 for on, 0 for off, and NaN for any other word."""
    if _YES.fullmatch(word):
        return 1.0
    if _NO.fullmatch(word):
        return 0.0
    return math.nan


def says_no_light(cell: str) -> bool:
    """Return whether a cell of an alarm or status column says that the input is lost, and nothing else."""
    word = words_in(cell).replace("_", "")
    return bool(re.fullmatch(r"(rx|input)?los|lossof(signal|light|input)", word))


def mode_in(cell: str) -> str:
    """Return the control mode that a cell names: "gain", "power", "current" or "off". Otherwise an empty string."""
    for mode, pattern in _MODES.items():
        if re.fullmatch(f"(.*_|const|constant|auto)?({pattern})(_?(mode|control|lock|locking))?", fold(cell)):
            return mode
    return ""

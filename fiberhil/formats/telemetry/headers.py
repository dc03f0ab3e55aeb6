"""Recognize the header of a telemetry column, by our names, OpenConfig's and makers'.

All patterns here match a header's *leaf*: the header in lower case, without underscores, its unit or its
OpenConfig path. The leaf of `state/input-power/instant` is `inputpower`.
"""

import re
from dataclasses import replace
from typing import NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import OUTPUT_TARGET, READING_NAMES
from fiberhil.core.units import unit_of
from fiberhil.formats.dates import ZONES
from fiberhil.formats.table import Columns, Table

SECONDS_PER_UNIT = {"time_s": 1.0, "time_h": 3600.0}  # the columns that give the time as a number
TIME_COLUMNS = {"time", *SECONDS_PER_UNIT}
# With `--column unit=NE+Port`, the amplifier's name spans several columns. These are our names for them.
NAME_PARTS = ("unit", "unit_2", "unit_3", "unit_4")
COLUMNS = ("time", "date", "mode", *NAME_PARTS, *SECONDS_PER_UNIT, *READING_NAMES)

# The columns that make a table one of telemetry. Two columns for one of these are an error.
_MAIN_COLUMNS = {
    "pd1_dbm": "pd1|pin|(total)?(optical)?(input|in|rx)(optical)?(power|pwr)(total)?|powerin|input",
    "pd4_dbm": "pd4|pout|(total)?(optical)?(output|out|tx)(optical)?(power|pwr)(total)?|powerout|output",
    "pd2_dbm": "pd2|voainputpower",
    "pd3_dbm": "pd3|voaoutputpower",
    "gain_set_db": "(target|set|configured|nominal)gain|gain(target|set|setpoint|setting)",
    "gain_db": "(actual|measured)?gain",
    "tilt_set_db": "target(gain)?tilt|tilt(set|setpoint)",
    OUTPUT_TARGET: "(target|set)(output)?power|(output)?power(target|setpoint)",
    "voa_loss_db": "(actual)?voa(attenuation|attentuation|loss)",
    "pump1_current_ma": "laserbiascurrent",
    "case_temperature_c": "(case|module)temp(erature)?",
    "time": f"(date)?time(stamp)?({'|'.join(ZONES)})?|unixtime|epoch",
    "mode": "(amp|amplifier|control|operating|working|work)mode",
}
_TEMPERATURE = "temp(erature)?"
_PUMP = "(pump|laser|ld)(laser|diode)?"
_LIMIT = "(limit|max|maximum|eol)"
# These columns are used only if no other column holds the reading. "#" stands for the pump's number.
_FURTHER_COLUMNS = {
    "output_voa_db": "(output|out)(voa|att|attenuation|attenuator)(attenuation|loss)?|voa(out|output)",
    "case_temperature_c": f"(card|board|amp|amplifier|unit|housing|internal)?{_TEMPERATURE}",
    "coil_temperature_c": f"(coil|edf|erbium|fiber|fibre){_TEMPERATURE}",
    "supply_voltage_v": "(power)?supply(voltage)?|vcc|vsupply|psuvoltage",
    "supply_current_ma": "(power)?supplycurrent",
    "return_loss_db": "(output)?(optical)?returnloss|orl|rl",
    "pump#_temperature_c": f"{_PUMP}#(chip)?{_TEMPERATURE}|{_PUMP}(chip)?{_TEMPERATURE}#|chip#{_TEMPERATURE}",
    "pump#_tec_current_ma": f"({_PUMP})?#(tec|cooler)current|({_PUMP})?(tec|cooler)(#current|current#)",
    "pump#_backfacet_mw": f"({_PUMP})?#backfacet(power)?|({_PUMP})?backfacet(power)?#",
    "pump#_limit_ma": f"{_PUMP}#((current)?{_LIMIT}|{_LIMIT}current)|{_LIMIT}{_PUMP}#current",
    "enabled": f"(is|amp|amplifier|output|{_PUMP})?(enabled?|on|onoff)|(admin|administrative|{_PUMP})(state|status)",
    "disabled": f"(is|amp|amplifier|output|{_PUMP})?(disabled?|off|muted?|shutdown|switchedoff)",
}
_PUMP_NUMBER_PATTERNS = {"1": "1?", "2": "2"}  # a header with no number is about the first pump
_PUMP_CURRENT = re.compile(rf"{_PUMP}(?P<before>[12]?)(bias|drive)?current(?P<after>[12]?)(?P<unit>ma)?")

_ALARM = re.compile(
    r".*(alarm|alm).*|(input|rx)?los|lop|loo|lossof(signal|input|light|power|output)"
    rf"|({_PUMP}|tec|hardware|hw|equipment|card|module)[12]?(fail|failed|failure|fault)"
)
# Such a header is about an alarm's settings or history, and does not say whether it is raised.
_ABOUT_AN_ALARM = re.compile(
    r"thr|limit|level|setpoint|mask|hyster|enable|inhibit|config|time|date|count|history|last|id$|dbm?$"
    r"|(alarm|alm)s?(ack|reporting|profile|suppress|monitoring)"
)
# The first pattern that is found in the header names the alarm. If none is, it is an `other_alarm`.
_ALARM_KINDS = {
    "other_alarm": "temp|tec|output|reflect|return|^(pump|laser|ld).*(fail|failed|failure|fault)$",
    "los_alarm": "los(?!s)|lossof(signal|input|light)|input|rx",
    "gain_alarm": "gain",
    "pump_alarm": "pump|bias|eol",
}
# A column that sums up the health of the unit, or of one of its parts, in a word.
_STATUS = re.compile(
    r"(unit|amp|amplifier|edfa|device|card|board|module|equipment|hardware|hw|system|ne"
    rf"|{_PUMP}[12]?|tec[12]?|{_TEMPERATURE}|supply|psu|output|gain)?"
    r"(oper|operational|operating|overall|current|highest|max|worst|perceived|health|fault|service|primary)?"
    r"(status|state|severity|health|condition)"
)

_OTHER_TIME = re.compile(
    r"(collection|sample|sampling|poll|polling|log|record|measurement|start|begin|end)(date)?time"
)
_OPENCONFIG_PATH = re.compile(r"(?:.*_state_|state_)?(?P<leaf>.*?)(?:_instant)?")


def leaf_of(folded_header: str) -> str:
    """Return a folded header without its OpenConfig path and its underscores."""
    found = _OPENCONFIG_PATH.fullmatch(folded_header)
    assert found
    return found["leaf"].replace("_", "")


def recognize(cell: str) -> str | None:
    """Return our name for a folded header, if it is that of a main column."""
    if cell in COLUMNS and cell not in NAME_PARTS[1:]:
        return cell
    leaf = leaf_of(cell)
    pump_current = _PUMP_CURRENT.fullmatch(leaf)
    if pump_current and pump_current["unit"]:
        return _name_of_pump_current(pump_current)
    for name, pattern in _MAIN_COLUMNS.items():
        if _matches_with_unit(leaf, pattern, name):
            return name
    return None


def recognize_with_means(cell: str) -> str | None:
    """Do as `recognize` does, and accept OpenConfig's means too. This is for a file with no instant readings."""
    return recognize(cell.removesuffix("_avg"))


def further_reading_in(leaf: str) -> str | None:
    """Return our name for a reading that is no main column, such as a temperature, or None."""
    pump_current = _PUMP_CURRENT.fullmatch(leaf)
    if pump_current:
        return _name_of_pump_current(pump_current)
    for name, pattern in _FURTHER_COLUMNS.items():
        for number, number_pattern in _PUMP_NUMBER_PATTERNS.items():
            if _matches_with_unit(leaf, pattern.replace("#", number_pattern), name):
                return name.replace("#", number)
    return None


def alarm_in(leaf: str) -> str | None:
    """Return our name for the alarm that a column holds, or None."""
    if not _ALARM.fullmatch(leaf) or _ABOUT_AN_ALARM.search(leaf):
        return None
    for name, pattern in _ALARM_KINDS.items():
        if re.search(pattern, leaf):
            return name
    return "other_alarm"


def is_status(leaf: str) -> bool:
    """Return whether a column is one such as `Status` or `Severity`."""
    return bool(_STATUS.fullmatch(leaf))


def _matches_with_unit(leaf: str, pattern: str, name: str) -> bool:
    """Return whether a leaf matches the pattern, with or without the unit of the reading `name` at its end."""
    unit = fold(unit_of(name))
    return bool(re.fullmatch(f"(?:{pattern})(?:{unit})?", leaf))


def _name_of_pump_current(found: re.Match[str]) -> str:
    number = found["before"] or found["after"] or "1"
    return f"pump{number}_current_ma"


def with_time_column(table: Table) -> Table:
    """If no column is plainly the time, use the first with a header such as `Collection Time`."""
    if table.columns.keys() & TIME_COLUMNS:
        return table
    for index in table.unrecognized_indices():
        if _OTHER_TIME.fullmatch(leaf_of(fold(table.headers[index]))):
            return replace(table, columns=table.columns | {"time": index})
    return table


class UserColumns(NamedTuple):
    """For each of our names, the header that the user gave, and the unit where it is not ours."""

    headers: dict[str, str]
    units: dict[str, str]


def expand_user_columns(columns: Columns) -> UserColumns:
    """Turn the shorthands `unit=NE+Port` and `pd1_mw=Input` into names from `COLUMNS`."""
    headers: dict[str, str] = {}
    units = {}
    for name, header in columns.items():
        name_in_dbm = fold(name).removesuffix("_mw") + "_dbm"
        if fold(name) == "unit":
            parts = str(header).split("+")
            if len(parts) > len(NAME_PARTS):
                raise InputError(f"{argument('columns')} joins at most {len(NAME_PARTS)} columns into a name")
            headers.update(zip(NAME_PARTS, parts, strict=False))
        elif fold(name).endswith("_mw") and name_in_dbm in READING_NAMES:
            headers[name_in_dbm] = header
            units[name_in_dbm] = "mW"
        else:
            headers[name] = header
    return UserColumns(headers, units)

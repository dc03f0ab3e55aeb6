"""Which reading each column holds, by our names, OpenConfig's and makers'."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import FEATURE_NAMES, OUTPUT_TARGET, POWERS, READING_NAMES
from fiberhil.core.units import unit_of
from fiberhil.formats.dates import ZONES
from fiberhil.formats.table import Columns, Table, column_option
from fiberhil.formats.table.stated_units import converted, split_header

SECONDS = {"time_s": 1.0, "time_h": 3600.0}
NAME_PARTS = ("unit", "unit_2", "unit_3", "unit_4")  # of a name that the user says spans several columns
COLUMNS = ("time", "date", "mode", *NAME_PARTS, *SECONDS, *READING_NAMES)

# All patterns are for a header in lower case, without its underscores, its path or its unit.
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
# Taken only where no other column holds the reading. "#" stands for the pump's number.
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
_PUMP_CURRENT = re.compile(rf"{_PUMP}(?P<before>[12]?)(bias|drive)?current(?P<after>[12]?)(?P<unit>ma)?")

_ALARM = re.compile(
    r".*(alarm|alm).*|(input|rx)?los|lop|loo|lossof(signal|input|light|power|output)"
    rf"|({_PUMP}|tec|hardware|hw|equipment|card|module)[12]?(fail|failed|failure|fault)"
)
_NO_ALARM = re.compile(
    r"thr|limit|level|setpoint|mask|hyster|enable|inhibit|config|time|date|count|history|last|id$|dbm?$"
    r"|(alarm|alm)s?(ack|reporting|profile|suppress|monitoring)"
)
# The first that fits names the alarm. Any other is an `other_alarm`.
_ALARM_KINDS = {
    "other_alarm": "temp|tec|output|reflect|return|^(pump|laser|ld).*(fail|failed|failure|fault)$",
    "los_alarm": "los(?!s)|lossof(signal|input|light)|input|rx",
    "gain_alarm": "gain",
    "pump_alarm": "pump|bias|eol",
}

# Columns that name the amplifier, the best first; and those that say where it is.
_NAMES = ("unit", "amplifier", "(amplifier|amp|edfa|unit)(name|id)|amp|edfa", "name", "device")
_PLACES = re.compile(
    r"(ne|networkelement|node|site|station|location|host|device|equipment|shelf|chassis|subrack|slot|card|board"
    r"|module|port|interface|direction|degree|component|resource|entity|(monitored|managed)?object)"
    r"(name|id|no|number|label)?|aid|tid"
)
# These may also count rows or polls, or change with a repair, so they name an amplifier only if nothing else does.
_IDENTIFIERS = re.compile(r"id|ip(address)?|serial(no|number)?")
_KEYS = re.compile(r"(resource|entity|.*object)?(id|no|number)|serial.*")  # a database's, for each row
_POWER_UNIT = re.compile(r"dbm?|[mµμu]w", re.IGNORECASE)
_OTHER_TIME = re.compile(
    r"(collection|sample|sampling|poll|polling|log|record|measurement|start|begin|end)(date)?time"
)
_PATH = re.compile(r"(?:.*_state_|state_)?(.*?)(?:_instant)?")
_MISSPELT = 0.88  # how like a feature's name a header must be, as difflib measures it


def _leaf(folded_header: str) -> str:
    """Return the last part of an OpenConfig path, without underscores."""
    found = _PATH.fullmatch(folded_header)
    assert found
    return found[1].replace("_", "")


def _pump_number(current: re.Match[str]) -> str:
    return current["before"] or current["after"] or "1"


def recognize(cell: str) -> str | None:
    """Return our name for a folded header, if it is that of a main column."""
    if cell in COLUMNS and cell not in NAME_PARTS[1:]:
        return cell
    leaf = _leaf(cell)
    current = _PUMP_CURRENT.fullmatch(leaf)
    if current and current["unit"]:
        return f"pump{_pump_number(current)}_current_ma"
    for name, pattern in _MAIN_COLUMNS.items():
        if re.fullmatch(f"(?:{pattern})(?:{fold(unit_of(name))})?", leaf):
            return name
    return None


def recognize_with_means(cell: str) -> str | None:
    """OpenConfig gives a mean beside each instant reading, so this is for a file that has only those."""
    return recognize(cell.removesuffix("_avg"))


def spelt_out(columns: Columns) -> tuple[dict[str, str], dict[str, str]]:
    """Turn `unit=NE+Port` and `pd1_mw=Input` into names of `COLUMNS`. Returns the headers, and the units."""
    headers: dict[str, str] = {}
    units = {}
    for name, header in columns.items():
        in_dbm = fold(name).removesuffix("_mw") + "_dbm"
        if fold(name) == "unit":
            parts = str(header).split("+")
            if len(parts) > len(NAME_PARTS):
                raise InputError(f"{argument('columns')} joins at most {len(NAME_PARTS)} columns into a name")
            headers |= dict(zip(NAME_PARTS, parts, strict=False))
        elif fold(name).endswith("_mw") and in_dbm in READING_NAMES:
            headers[in_dbm] = header
            units[in_dbm] = "mW"
        else:
            headers[name] = header
    return headers, units


@dataclass
class Layout:
    """What each column of a table holds. Columns are given by their places, from 0.

    Attributes
    ----------
    readings : the name of the reading in each column. Several may hold one alarm, and one may be `disabled`.
    names : the columns that name the amplifier.
    places : those that give its site, shelf or port.
    keys : those of the places, such as `ID`, that may count the rows instead.
    unknown : the others, but for the time and the mode.
    notes : what was left out, for the user.
    """

    readings: dict[int, str]
    names: list[int] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    unknown: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def layout_of(table: Table, is_name_given: bool) -> Layout:
    """Return what each column holds. With `is_name_given`, the user has said which columns name the amplifier."""
    layout = Layout({place: name for name, place in table.columns.items() if name in READING_NAMES})
    leaves = {}
    for place in table.unrecognized_indices():
        without_unit, _ = split_header(table.headers[place])
        leaves[place] = _leaf(fold(without_unit))
    layout.names = [table.columns[part] for part in NAME_PARTS if part in table.columns]
    if not is_name_given and "unit" in table.columns and _holds_a_unit_of_measure(table):
        layout.names = []
    if not layout.names:
        layout.names = _best_name(leaves)

    for place, leaf in leaves.items():
        if place in layout.names:
            continue
        if _PLACES.fullmatch(leaf) or any(re.fullmatch(pattern, leaf) for pattern in _NAMES):
            (layout.unknown if is_name_given else layout.places).append(place)
        elif name := _alarm_in(leaf, table.units.get(place, "")) or _further_reading(
            table, place, leaf, layout
        ):
            layout.readings[place] = name
        else:
            _refuse_a_misspelt_feature(table, place, layout)
            layout.unknown.append(place)
    if not (layout.names or layout.places):
        layout.places = [place for place in layout.unknown if _IDENTIFIERS.fullmatch(leaves[place])][:1]
        layout.unknown = [place for place in layout.unknown if place not in layout.places]
    layout.keys = [place for place in layout.places if _KEYS.fullmatch(leaves[place])]
    if not layout.readings:
        raise InputError(
            f"{table.path}: no feature column, such as pd1_dbm; {argument('columns')} can name one"
        )
    return layout


def with_a_clock(table: Table) -> Table:
    """Where no column is plainly the time, take the first such as `Collection Time`."""
    if table.columns.keys() & {"time", *SECONDS}:
        return table
    for place in table.unrecognized_indices():
        if _OTHER_TIME.fullmatch(_leaf(fold(table.headers[place]))):
            return replace(table, columns=table.columns | {"time": place})
    return table


def _holds_a_unit_of_measure(table: Table) -> bool:
    """A column `Unit` may say "dBm", and not which amplifier. Any other unit must be in the powers' headers."""
    cells = next((block.columns[table.columns["unit"]] for block in table.blocks()), [])
    texts = {cell.strip() for cell in cells} - {""}
    if not texts or not all(map(_POWER_UNIT.fullmatch, texts)):
        return False
    unstated = [name for name in POWERS if name in table.columns and not table.units.get(table.columns[name])]
    linear = [text for text in texts if text.lower().endswith("w")]
    if unstated and linear:
        raise InputError(
            f"{table.path}: the column {table.heading('unit')} says {linear[0]}; end the header of each power in its "
            f"unit, as in {table.heading(unstated[0])[:40]} ({linear[0]})"
        )
    return True


def _best_name(leaves: Mapping[int, str]) -> list[int]:
    for pattern in _NAMES:
        for place, leaf in leaves.items():
            if re.fullmatch(pattern, leaf):
                return [place]
    return []


def _alarm_in(leaf: str, unit: str) -> str | None:
    if unit not in ("", "-") or not _ALARM.fullmatch(leaf) or _NO_ALARM.search(leaf):
        return None
    for name, pattern in _ALARM_KINDS.items():
        if re.search(pattern, leaf):
            return name
    return "other_alarm"


def _further_reading(table: Table, place: int, leaf: str, layout: Layout) -> str | None:
    name = _further_name(leaf)
    unit = table.units.get(place, "")
    if name is None or name in layout.readings.values() or converted(np.ones(1), unit, name) is None:
        return None
    # Currents are given in A as often as in mA.
    if name.endswith("_ma") and not unit:
        header = table.headers[place][:40]
        layout.notes.append(
            f"{header} is left out, since it states no unit; if that is mA, add {column_option(**{name: header})}"
        )
        return None
    return name


def _further_name(leaf: str) -> str | None:
    if current := _PUMP_CURRENT.fullmatch(leaf):
        return f"pump{_pump_number(current)}_current_ma"
    for name, pattern in _FURTHER_COLUMNS.items():
        for number, spelling in (("1", "1?"), ("2", "2")):
            if re.fullmatch(f"(?:{pattern.replace('#', spelling)})(?:{fold(unit_of(name))})?", leaf):
                return name.replace("#", number)
    return None


def _refuse_a_misspelt_feature(table: Table, place: int, layout: Layout) -> None:
    """Other columns are welcome, but a misspelt feature would be lost unnoticed."""
    header = fold(table.headers[place])[:80]
    if header.endswith(("_min", "_max")):  # a statistic of a feature
        return
    absent = set(FEATURE_NAMES) - set(layout.readings.values())
    if near := difflib.get_close_matches(header, absent, n=1, cutoff=_MISSPELT):
        raise InputError(f"{table.path}: unknown column {header}; did you mean {near[0]}, in that unit?")

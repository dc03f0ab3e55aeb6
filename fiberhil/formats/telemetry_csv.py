"""Amplifier telemetry as CSV: a time column, then one column a feature."""

import difflib
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.telemetry import FEATURE_NAMES, MAX_TIME_S, OUTPUT_TARGET, Amplifiers, Telemetry
from fiberhil.core.units import Array
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.table import Table

_SECONDS = {"time_s": 1.0, "time_h": 3600.0}
_READINGS = (*FEATURE_NAMES, OUTPUT_TARGET)
COLUMNS = ("time", "unit", *_SECONDS, *_READINGS)
_OPENCONFIG = {
    "input_power_total": "pd1_dbm",
    "input_power": "pd1_dbm",
    "output_power_total": "pd4_dbm",
    "output_power": "pd4_dbm",
    "target_gain": "gain_set_db",
    "actual_gain": "gain_db",
    "target_gain_tilt": "tilt_set_db",
    "target_output_power": OUTPUT_TARGET,
    "actual_voa_attenuation": "voa_loss_db",
    "laser_bias_current": "pump1_current_ma",
    "timestamp": "time",
    "name": "unit",
}
_OPENCONFIG_LEAF = re.compile(r"(?:.*_state_|state_)?(.*?)(?:_instant)?")
_SHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2100
_LATEST_UNIX_S = 1e10  # a larger time counts milliseconds, microseconds or nanoseconds


def recognize(cell: str) -> str | None:
    """Take our names, and OpenConfig's with or without their paths."""
    leaf = _OPENCONFIG_LEAF.fullmatch(cell)
    return cell if cell in COLUMNS else _OPENCONFIG.get(leaf[1] if leaf else "")


def write_telemetry_csv(path: Path, record: Telemetry | Amplifiers) -> None:
    """Write the readings, and nothing that a real module could not report."""
    units = record.units if isinstance(record, Amplifiers) else (record,)
    names, is_named = (
        list(dict.fromkeys(name for one in units for name in one.names)),
        any(one.unit for one in units),
    )

    def rows() -> Iterator[list[object]]:
        for one in units:
            values = np.column_stack([one.time_s, one.values]).round(9) + 0.0  # + 0.0 clears -0.0
            places = [1 + one.names.index(name) if name in one.names else None for name in names]
            for row in values.tolist():
                cells = [row[0], *("" if place is None else row[place] for place in places)]
                yield [one.unit, *cells] if is_named else cells

    write_table(path, ["unit", "time_s", *names] if is_named else ["time_s", *names], rows())


def telemetry_from(table: Table) -> Telemetry | Amplifiers:
    """Return the known readings of each amplifier. Other columns, and the rows of other equipment, are left out."""
    for other in table.other_columns():  # these are welcome, but a misspelt feature would be lost unnoticed
        if near := difflib.get_close_matches(
            other, set(FEATURE_NAMES) - set(table.columns), n=1, cutoff=0.88
        ):
            raise InputError(f"{table.path}: unknown column {other}; did you mean {near[0]}, in that unit?")
    names = tuple(name for name in _READINGS if name in table.columns)
    if not names:
        raise InputError(
            f"{table.path}: no feature column, such as pd1_dbm; {argument('columns')} can name one"
        )
    values, time_s = table.numbers(names, blank_ok=True), _times_s(table)
    labels = np.array(table.text("unit") if "unit" in table.columns else ["" for _ in time_s])
    has_readings = np.isfinite(values).any(axis=1)
    with about(table.path):
        units = [
            _of_one_unit(label, time_s[labels == label], values[labels == label], names)
            for label in sorted(set(labels[has_readings].tolist()))
        ]
        if not units:
            raise InputError("no row holds a reading")
    return units[0] if len(units) == 1 else Amplifiers(tuple(units))


def _times_s(table: Table) -> Array:
    """A date is ISO 8601, and in UTC unless it says otherwise. Any other order of day and month would be a guess."""
    clock = next((name for name in (*_SECONDS, "time") if name in table.columns), "time_s")
    if clock != "time":
        times = table.numbers([clock])[:, 0]
        with about(table.path):
            return in_range(clock, times, -MAX_TIME_S, MAX_TIME_S) * _SECONDS[clock]
    texts = table.text("time")
    if re.fullmatch(r"[\d.,eE+]+", texts[0]):
        times = table.numbers(["time"])[:, 0]
        if _SHEET_DAYS[0] < times.min() <= times.max() < _SHEET_DAYS[1] and (times % 1).any():
            raise InputError(
                f"{table.path}: the time {texts[0][:40]} may be a spreadsheet's days; save the dates as in "
                "2027-01-31 14:05:00 or, if they are seconds, name the column time_s"
            )
        return times / 1000 ** math.ceil(math.log(max(times.max() / _LATEST_UNIX_S, 1), 1000))
    times = np.empty(len(texts))
    for row, text in enumerate(texts):
        try:
            moment = datetime.fromisoformat(text.upper())
        except ValueError:
            raise InputError(
                f"{table.path}, line {table.line_of(row)}: the time {text[:40]!r} is neither Unix time nor as in "
                "2027-01-31 14:05:00"
            ) from None
        times[row] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return times


def _of_one_unit(unit: str, time_s: Array, values: Array, names: tuple[str, ...]) -> Telemetry:
    """A reading that most of its polls lack is not one of this unit's. A poll that lacks another is a gap."""
    is_known = np.isfinite(values)
    is_reported = 2 * is_known.sum(axis=0) > is_known.any(axis=1).sum()
    if not is_reported.any():
        raise InputError(
            f"{unit or 'the amplifier'} has its readings on different rows; put each poll on one"
        )
    is_whole = is_known[:, is_reported].all(axis=1)
    notes = [
        f"{name} is left out, since most polls lack it"
        for name in np.array(names)[is_known.any(axis=0) & ~is_reported]
    ]
    if gaps := np.count_nonzero(~is_whole):
        notes.append(f"{gaps:,} of {len(values):,} polls lack a reading, and are left out")
    order = np.flatnonzero(is_whole)[np.argsort(time_s[is_whole], kind="stable")]
    if len(repeated := time_s[order][1:][np.diff(time_s[order]) == 0]):
        raise InputError(
            f"the time {repeated[0]:.10g} s occurs twice; keep each run in a file of its own, "
            f"or name the column of the amplifiers as unit in {argument('columns')}"
        )
    kept = tuple(np.array(names)[is_reported].tolist())
    return Telemetry(
        time_s[order], values[order][:, is_reported], kept, unit=unit, notes=tuple(notes)
    ).checked()

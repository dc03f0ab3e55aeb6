"""Amplifier telemetry as CSV: a time column, then one column a feature."""

import dataclasses
import difflib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold, in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.telemetry import (
    FEATURE_NAMES,
    MAX_TIME_S,
    NO_POWER_DBM,
    OUTPUT_TARGET,
    POWERS,
    Amplifiers,
    Telemetry,
)
from fiberhil.core.units import Array, unit_of
from fiberhil.formats.csv_writer import write_table
from fiberhil.formats.dates import unix_times_s
from fiberhil.formats.table import TORN, Table, column_option

_SECONDS = {"time_s": 1.0, "time_h": 3600.0}
_READINGS = (*FEATURE_NAMES, OUTPUT_TARGET)
COLUMNS = ("time", "date", "unit", "mode", *_SECONDS, *_READINGS)
# OpenConfig's names and vendors', without their underscores and any unit that is ours.
_OTHER_NAMES = {
    "pd1_dbm": "pd1|pin|(total)?(optical)?(input|in|rx)(optical)?(power|pwr)(total)?|powerin|input",
    "pd4_dbm": "pd4|pout|(total)?(optical)?(output|out|tx)(optical)?(power|pwr)(total)?|powerout|output",
    "pd2_dbm": "pd2|voainputpower",
    "pd3_dbm": "pd3|voaoutputpower",
    "gain_set_db": "(target|set)gain|gain(target|set|setpoint|setting)",
    "gain_db": "(actual|measured)?gain",
    "tilt_set_db": "target(gain)?tilt|tilt(set|setpoint)",
    OUTPUT_TARGET: "target(output)?power",
    "voa_loss_db": "(actual)?voa(attenuation|attentuation|loss)",
    "pump1_current_ma": "laserbiascurrent",
    "case_temperature_c": "(case|module)temp(erature)?",
    "time": "(date)?time(stamp)?(utc)?|unixtime|epoch",
    "unit": "name|amplifier|device",
    "mode": "(amp|control)mode",
}
# A current counts only where its header gives the unit.
_CURRENT = re.compile(r"(?:pump|laser|ld)([12]?)(?:bias)?current([12]?)ma")
_PATH = re.compile(r"(?:.*_state_|state_)?(.*?)(?:_instant)?")
_PAUSE_POLLS = 5  # a logger that is busy may be late by a few
_SILENT_POLLS = 2.5  # by which a unit's last reading may precede the end of its file
_MODES = {"gain": "(.*_)?(gain|agc)", "power": "(.*_)?(power|apc)"}


def recognize(cell: str) -> str | None:
    if cell in COLUMNS:
        return cell
    leaf = (found[1] if (found := _PATH.fullmatch(cell)) else "").replace("_", "")
    if current := _CURRENT.fullmatch(leaf):
        return f"pump{current[1] or current[2] or 1}_current_ma"
    for name, pattern in _OTHER_NAMES.items():
        if re.fullmatch(f"(?:{pattern})(?:{fold(unit_of(name))})?", leaf):
            return name
    return next((name for name in _READINGS if fold(f"{name} {unit_of(name)}") == cell), None)


def recognize_with_means(cell: str) -> str | None:
    """OpenConfig gives a mean beside each instant reading, so this is for a file that has only those."""
    return recognize(cell.removesuffix("_avg"))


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
    table = table.without_a_torn_line()
    values, time_s = table.numbers(names, blank_ok=True), _times_s(table)
    values = np.where(
        np.isneginf(values), [NO_POWER_DBM if unit_of(name) == "dBm" else np.nan for name in names], values
    )
    labels = np.full(len(time_s), "")
    if "unit" in table.columns:
        labels = np.array([" ".join(cell.split()) for cell in table.text("unit")])
    modes = np.array(table.text("mode")) if "mode" in table.columns else np.full(len(time_s), "")
    if not (amplifiers := sorted(set(labels[np.isfinite(values).any(axis=1)].tolist()))):
        raise InputError(f"{table.path}: no row holds a reading")
    rows = [labels == label for label in amplifiers]
    spans_s = np.array([(time_s[own].min(), time_s[own].max()) for own in rows])
    with about(table.path):
        units = [
            dataclasses.replace(_of_one_unit(label, time_s[own], values[own], names), mode=_mode(modes[own]))
            for label, own in zip(amplifiers, rows, strict=True)
        ]
    units = [_with_its_silence(one, spans_s) for one in units]
    if others := sorted(set(labels.tolist()) - set(amplifiers)):
        note = f"Left out, since their rows hold no amplifier's reading: {', '.join(others)[:200]}"
        units[0] = dataclasses.replace(units[0], notes=(*units[0].notes, note))
    if table.is_torn:
        units = [dataclasses.replace(one, notes=(*one.notes, TORN)) for one in units]
    return units[0] if len(units) == 1 else Amplifiers(tuple(units))


def _mode(cells: Array) -> str:
    """Return it if every poll that states one has the same."""
    stated = {fold(cell) for cell in set(cells.tolist())} - {""}
    same = (mode for mode, pattern in _MODES.items() if all(re.fullmatch(pattern, one) for one in stated))
    return next(same, "") if stated else ""


def _with_its_silence(unit: Telemetry, spans_s: Array) -> Telemetry:
    """`spans_s` holds the first and the last row of each unit. Those that begin later are of another recording."""
    last_s = unit.time_s[-1]
    end_s = float(spans_s[spans_s[:, 0] <= last_s, 1].max())
    if len(unit.time_s) < 2 or end_s - last_s < _SILENT_POLLS * np.quantile(np.diff(unit.time_s), 0.9):
        return unit
    return dataclasses.replace(unit, silent_until_s=end_s)


def _times_s(table: Table) -> Array:
    if clock := next((name for name in _SECONDS if name in table.columns), None):
        times = table.numbers([clock])[:, 0]
        with about(table.path):
            return in_range(clock, times, -MAX_TIME_S, MAX_TIME_S) * _SECONDS[clock]
    if not table.columns.keys() & {"time", "date"}:
        raise InputError(
            f"{table.path}: no column time_s or time; name it with {column_option(time='HEADER')}"
        )
    return unix_times_s(table)


def _of_one_unit(unit: str, time_s: Array, values: Array, names: tuple[str, ...]) -> Telemetry:
    """A reading that most polls lack is not this unit's, unless it is a power. A poll that lacks another is a gap."""
    is_known = np.isfinite(values)
    is_reported = 2 * is_known.sum(axis=0) > is_known.any(axis=1).sum()
    is_reported |= np.isin(names, POWERS) & is_known.any(axis=0)
    is_whole = is_known[:, is_reported].all(axis=1)
    if not (is_reported.any() and is_whole.any()):
        raise InputError(
            f"{unit or 'the amplifier'} has its readings on different rows; put each poll on one"
        )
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
            f"give local times their offset, or name the column of the amplifiers with {column_option(unit='HEADER')}"
        )
    steps_s = np.diff(time_s[order])
    if len(steps_s) and (pauses := np.count_nonzero(steps_s > _PAUSE_POLLS * np.median(steps_s))):
        notes.append(f"Pauses of over {_PAUSE_POLLS} polls: {pauses:,}, the longest {steps_s.max():,.0f} s")
    kept = tuple(np.array(names)[is_reported].tolist())
    return Telemetry(
        time_s[order], values[order][:, is_reported], kept, unit=unit, notes=tuple(notes)
    ).checked()

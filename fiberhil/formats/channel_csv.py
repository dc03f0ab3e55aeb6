"""Read an amplifier's measured channel powers from a table.

A *record* is one measurement of the amplifier at one setting. The table has a row for each lit channel of each
record.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fiberhil.core.checks import fold, in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.units import Array
from fiberhil.formats import trace_csv
from fiberhil.formats.table import Columns, NoTableError, Renamed, Table, read_table
from fiberhil.formats.table.naming import exactly

MAX_MB = 20
MAX_RECORDS = 5000
MAX_CHANNELS = 400
_FREQUENCY_DECIMALS = 4  # in THz, so frequencies within about 0.1 GHz are one channel

# The allowed range of each column, in the unit that its name ends in.
_REQUIRED = {
    "target_gain_db": (5, 40),
    "frequency_thz": (190.5, 197),
    "input_dbm": (-55, 15),
    "output_dbm": (-50, 30),
}
READINGS = {  # the module's own monitors, which are optional
    "pd1_dbm": (-60, 35),
    "pd2_dbm": (-60, 35),
    "pd3_dbm": (-60, 35),
    "pd4_dbm": (-60, 35),
    "pump1_current_ma": (1, 3000),
    "pump2_current_ma": (1, 3000),
}
_RANGES = _REQUIRED | {"target_tilt_db": (-3, 3)} | READINGS
_COLUMNS = ("record", *_RANGES)


@dataclass(frozen=True)
class ChannelRecords:
    """Measurements of one amplifier's channel powers at several settings.

    Attributes
    ----------
    names : the name of each record.
    frequency_thz : array, (channels,)
    gain_db, tilt_db : array, (records,)
        [dB] The set points.
    input_dbm, output_dbm : array, (records, channels)
        [dBm] NaN where a channel is dark.
    readings : the module's own readings by name, each with the shape (records,).
    noise_figure_db : array, optional
        [dB] It is present if a spectrum analyzer measured the powers. They then hold no ASE.
    temperature_c : [°C] The case temperature. Room temperature is assumed if it was not measured.
    notes : what could not be measured.
    """

    names: list[str]
    frequency_thz: Array
    gain_db: Array
    tilt_db: Array
    input_dbm: Array
    output_dbm: Array
    readings: dict[str, Array]
    noise_figure_db: Array | None = None
    temperature_c: float = 25.0
    notes: tuple[str, ...] = ()


def channel_table(path: Path, columns: Columns | None = None) -> Table | None:
    """Return the file's table if it holds channel powers, or None if it may be a trace.

    `columns` gives the file's own header for any of our column names.
    """
    if any(fold(name) in trace_csv.COLUMNS for name in columns or {}):
        return None
    expected = f"record, {', '.join(_REQUIRED)}"
    try:
        return read_table(path, exactly(_COLUMNS), expected, MAX_MB, renamed=Renamed(columns, _COLUMNS))
    except NoTableError:
        return None


def records_from(table: Table) -> ChannelRecords:
    """Read and check a table from `channel_table`."""
    table.require(["record", *_REQUIRED])
    name_of_row = table.text("record")
    names = list(dict.fromkeys(name_of_row))
    if len(names) > MAX_RECORDS:
        raise InputError(f"{table.path}: {len(names):,} records are over the limit of {MAX_RECORDS:,}")
    record_of_name = {name: record for record, name in enumerate(names)}
    record_of_row = np.array([record_of_name[name] for name in name_of_row])
    _, first_rows = np.unique(record_of_row, return_index=True)

    columns = _checked_columns(table)
    rounded_thz = columns["frequency_thz"].round(_FREQUENCY_DECIMALS)
    frequency_thz, channel_of_row = np.unique(rounded_thz, return_inverse=True)
    with about(table.path):
        in_range("the number of frequencies", len(frequency_thz), 1, MAX_CHANNELS)

    def refuse(is_wrong: Array, problem: str) -> None:
        if is_wrong.any():
            row = int(is_wrong.argmax())
            raise InputError(f"{table.path}, line {table.line_of(row)}: record {name_of_row[row]} {problem}")

    refuse(_is_repeat(record_of_row * len(frequency_thz) + channel_of_row), "holds a frequency twice")
    for setting in ("target_gain_db", "target_tilt_db"):
        first_values = columns[setting][first_rows]
        refuse(columns[setting] != first_values[record_of_row], f"has two values of {setting}")

    def by_record_and_channel(name: str) -> Array:
        powers_dbm = np.full((len(names), len(frequency_thz)), np.nan)
        powers_dbm[record_of_row, channel_of_row] = columns[name]
        return powers_dbm

    return ChannelRecords(
        names=names,
        frequency_thz=frequency_thz,
        gain_db=columns["target_gain_db"][first_rows],
        tilt_db=columns["target_tilt_db"][first_rows],
        input_dbm=by_record_and_channel("input_dbm"),
        output_dbm=by_record_and_channel("output_dbm"),
        readings={name: columns[name][first_rows] for name in READINGS if name in columns},
    )


def _checked_columns(table: Table) -> dict[str, Array]:
    """Return each column of numbers. A table without a tilt has a tilt of 0."""
    names = [name for name in _RANGES if name in table.columns]
    rows = table.numbers(names)
    columns = dict(zip(names, rows.T, strict=True))
    columns.setdefault("target_tilt_db", np.zeros(len(rows)))
    with about(table.path):
        for name, values in columns.items():
            in_range(name, values, *_RANGES[name])
    return columns


def _is_repeat(values: Array) -> Array:
    """Return whether each value has occurred before."""
    _, first_occurrences = np.unique(values, return_index=True)
    is_repeat = np.ones(len(values), bool)
    is_repeat[first_occurrences] = False
    return is_repeat

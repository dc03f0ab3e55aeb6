"""Turn the rows of one amplifier into its polls."""

from dataclasses import replace

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import OUTPUT_TARGET, Telemetry
from fiberhil.core.units import Array
from fiberhil.formats.table import column_option
from fiberhil.formats.telemetry.readings import ALARMS, FLAGS

PAUSE_POLLS = 5  # a longer gap counts as a pause; a busy logger may be late by a few polls
# Two rows clash if they have the same time and different readings. Some do when local time repeats an hour in
# autumn. If more than this share do, the rows come from several amplifiers or several runs.
_MAX_CLASHING_SHARE = 0.25
_SETTINGS = ("gain_set_db", "tilt_set_db", OUTPUT_TARGET, "pump1_limit_ma", "pump2_limit_ma")


def holds_a_reading(names: tuple[str, ...], values: Array) -> Array:
    """Return whether each row shows that the amplifier answered.

    Settings do not show that, because a manager goes on writing them for a unit that it cannot reach. Nor does an
    alarm that is quiet. A raised alarm does, and so does a unit that says it is switched off.
    """
    is_known = ~np.isnan(values)
    for column, name in enumerate(names):
        if name in ALARMS:
            is_known[:, column] = values[:, column] == 1
        elif name == "enabled":
            is_known[:, column] = values[:, column] == 0
        elif name in FLAGS or name in _SETTINGS:
            is_known[:, column] = False
    return np.asarray(is_known.any(axis=1))


def polls_of(rows: Telemetry) -> Telemetry:
    """Sort an amplifier's rows, join those of one poll, and drop empty rows and columns. Notes say what was odd."""
    is_newest_first = rows.time_s[0] > rows.time_s[-1]
    if is_newest_first:
        rows = rows.at(slice(None, None, -1))
    rows = rows.at(np.argsort(rows.time_s, kind="stable"))
    if (np.diff(rows.time_s) == 0).any():
        rows = _with_rows_of_one_time_joined(rows)

    polls = rows.at(holds_a_reading(rows.names, rows.values))
    if polls.time_s[-1] < rows.time_s[-1]:
        polls = replace(polls, silent_until_s=float(rows.time_s[-1]))
    notes = (*rows.notes, *_gap_notes(rows), *_pause_notes(polls.time_s))
    filled_columns = np.flatnonzero(~np.isnan(polls.values).all(axis=0))
    names = tuple(polls.names[column] for column in filled_columns)
    return replace(polls, values=polls.values[:, filled_columns], names=names, notes=notes)


def _gap_notes(rows: Telemetry) -> list[str]:
    """Count the rows that lack a measurement which other rows have."""
    is_known = ~np.isnan(rows.values)
    is_measurement = np.array([name not in FLAGS for name in rows.names])
    is_expected = is_known.any(axis=0) & is_measurement
    gap_count = np.count_nonzero(~is_known[:, is_expected].all(axis=1))
    if not gap_count:
        return []
    return [f"{gap_count:,} of {len(rows.time_s):,} polls lack a reading"]


def _pause_notes(time_s: Array) -> list[str]:
    steps_s = np.diff(time_s)
    steps_s = steps_s[steps_s > 0]
    if not len(steps_s):
        return []
    pause_count = np.count_nonzero(steps_s > PAUSE_POLLS * np.median(steps_s))
    if not pause_count:
        return []
    return [f"Pauses of over {PAUSE_POLLS} polls: {pause_count:,}, the longest {steps_s.max():,.0f} s"]


def _with_rows_of_one_time_joined(rows: Telemetry) -> Telemetry:
    """Join rows of one time into one poll if they agree wherever both have a reading. Otherwise keep both."""
    values = rows.values.copy()
    is_kept = np.ones(len(values), bool)
    clashing_rows = []
    repeat_count = 0
    for row in np.flatnonzero(np.diff(rows.time_s) == 0) + 1:
        earlier = values[row - 1]
        if (np.abs(values[row] - earlier) > 0).any():  # false for NaN, unlike !=
            clashing_rows.append(row)
            continue
        if np.array_equal(values[row], earlier, equal_nan=True):
            repeat_count += 1
        values[row] = np.fmax(values[row], earlier)
        is_kept[row - 1] = False

    if len(clashing_rows) > max(_MAX_CLASHING_SHARE * len(values), 1):
        first_clash_s = rows.time_s[clashing_rows[0]]
        raise InputError(
            f"the time {first_clash_s:.10g} s occurs twice, and so do {len(clashing_rows) - 1:,} more; keep each "
            "run in a file of its own, give the times their seconds, or name the column of the amplifiers with "
            f"{column_option(unit='HEADER')}"
        )
    notes = list(rows.notes)
    if repeat_count:
        notes.append(f"Repeated rows, which count once: {repeat_count:,}")
    if clashing_rows:
        notes.append(f"Polls with the time of the one before: {len(clashing_rows):,}")
    return replace(rows, values=values, notes=tuple(notes)).at(is_kept)

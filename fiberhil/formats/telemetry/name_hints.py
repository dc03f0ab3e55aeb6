"""Tell from a column's cells whether it names amplifiers, where its header does not say.

If the rows of several amplifiers were taken for one log, a faulty amplifier could pass among the healthy ones.
"""

import enum
import re

import numpy as np

from fiberhil.core.checks import fold
from fiberhil.core.units import Array
from fiberhil.formats.table.cells import is_number
from fiberhil.formats.telemetry.columns import TextColumn

# An amplifier that is polled in rounds nearly always comes back after about the same time. Random texts do so only
# about half of the time.
_ROUND_TOLERANCE = 0.3  # as a share of the median round
_MIN_REGULAR_SHARE = 0.75
_MIN_RETURNS = 4

_POWER_JUMP_DB = 1.0  # one amplifier's powers seldom move this far from one poll to the next
_STEADY_INPUT_DB = (
    0.2  # one amplifier's input usually moves less; two amplifiers' inputs seldom agree so well
)
_ROUND_STEP_S = 10.0  # within a round, a manager usually moves on to the next amplifier sooner than this
_MIN_FAST_LOG_ROWS = 10  # so many rows with a steady input are one amplifier's, even if they come that fast
_MIN_ORDERED_SHARE = 0.75  # of a row counter's steps follow the time; a clock may be set back now and then

_SERIAL_NUMBER = re.compile(r"\d+|[-\da-f]{24,}", re.IGNORECASE)  # or a database's hexadecimal key
_STATE = re.compile(
    r"ok|up|down|on|off|true|false|yes|no|normal|alarm|fail(ed|ure)?|los|good|bad|major|minor|critical|none"
)
_WORD = re.compile(r"(?!.*\d:\d\d).*[^\W\d_].*")  # it has a letter, and no time of day
_MEASUREMENT_HEADER = re.compile(r"power|temp|current|voltage|(^|_)(min|max|avg)($|_)")
_CALENDAR_HEADER = re.compile(r"hour|minute|day|quarter|interval|period|shift|(^|_)bin")


class KeyRole(enum.Enum):
    """What a column such as `ID` numbers, when nearly every row has its own value."""

    AMPLIFIERS = enum.auto()  # each was polled once
    ROWS = enum.auto()  # of one amplifier's log
    UNCLEAR = enum.auto()


def is_new_in_each_row(column: TextColumn) -> bool:
    """Return whether most rows hold a serial number that no other row has."""
    unique_count = np.count_nonzero(np.bincount(column.codes) == 1)
    serial_count = sum(bool(_SERIAL_NUMBER.fullmatch(text)) for text in column.texts)
    return bool(2 * unique_count > len(column.codes)) and 2 * serial_count > len(column.texts)


def role_of_key(column: TextColumn, time_s: Array, power_dbm: Array) -> KeyRole:
    """Decide what a column that `is_new_in_each_row` numbers, in a table that names its amplifiers in no other way.

    Parameters
    ----------
    column : the keys.
    time_s : array, (rows,)
        [s] The time of each row.
    power_dbm : array, (rows,)
        [dBm] The input in each row, or the output if the table has no input. It may hold NaN.
    """
    if len(time_s) < 2:
        return KeyRole.ROWS
    if np.ptp(time_s) == 0:
        return KeyRole.AMPLIFIERS

    order = np.argsort(time_s, kind="stable")
    is_fast = np.median(np.diff(time_s[order])) < _ROUND_STEP_S
    known_dbm = power_dbm[order][~np.isnan(power_dbm[order])]
    power_step_db = 0.0
    if len(known_dbm) > 1:
        power_step_db = np.median(np.abs(np.diff(known_dbm)))
    follows_time = _follows_time(column, time_s)

    if power_step_db <= _STEADY_INPUT_DB:
        if follows_time and (not is_fast or len(time_s) >= _MIN_FAST_LOG_ROWS):
            return KeyRole.ROWS
        return KeyRole.UNCLEAR
    if is_fast or not follows_time:
        return KeyRole.AMPLIFIERS
    return KeyRole.UNCLEAR


def _follows_time(column: TextColumn, time_s: Array) -> bool:
    """Return whether the keys rise or fall with time, as a row counter does. Hexadecimal keys have no order to check."""
    numbers = np.array([float(text) if text.isdecimal() else np.nan for text in column.texts])[column.codes]
    is_numbered = ~np.isnan(numbers)
    if is_numbered.sum() < 2:
        return True
    order = np.argsort(numbers[is_numbered], kind="stable")
    steps_s = np.diff(time_s[is_numbered][order])
    return bool(max(np.mean(steps_s >= 0), np.mean(steps_s <= 0)) >= _MIN_ORDERED_SHARE)


def takes_turns(header: str, column: TextColumn, time_s: Array) -> bool:
    """Return whether a column's texts come back regularly, as the names of amplifiers that are polled in rounds do."""
    order = np.argsort(time_s, kind="stable")
    codes = column.codes[order]
    commonest_code = np.bincount(codes).argmax()
    if not column.texts[commonest_code] or not _can_be_names(header, column.used_texts):
        return False

    # The commonest text is left out, because it may go on alone after the other amplifiers have fallen silent.
    rows = np.flatnonzero(codes != commonest_code)
    rows = rows[np.argsort(codes[rows], kind="stable")]  # by text, and then by time
    is_return = np.diff(codes[rows]) == 0
    if is_return.sum() < _MIN_RETURNS:
        return False
    rounds_s = np.diff(time_s[order][rows])[is_return]
    usual_round_s = np.median(rounds_s)
    is_regular = np.abs(rounds_s - usual_round_s) < _ROUND_TOLERANCE * usual_round_s
    has_others_between = np.diff(rows)[is_return] > 1
    return bool((is_regular & has_others_between).mean() > _MIN_REGULAR_SHARE)


def labels_blocks(header: str, column: TextColumn, time_s: Array, powers_dbm: Array) -> bool:
    """Return whether each of a column's texts has one block of rows, and the blocks seem to be different amplifiers.

    They seem so if, between blocks, the clock starts again or the powers jump. A block may be a single row.
    The rows are in the file's order, and `powers_dbm` has the shape (rows, powers).
    """
    texts = column.used_texts
    block_starts = np.flatnonzero(np.diff(column.codes)) + 1
    has_one_block_each = len(block_starts) + 1 == len(texts)
    if not has_one_block_each or not all(map(_WORD.fullmatch, texts)):
        return False
    if not _can_be_names(header, texts):
        return False
    steps_s = np.diff(time_s)
    clock_restarts = steps_s[block_starts - 1] * np.median(steps_s) < 0
    power_steps_db = powers_dbm[block_starts] - powers_dbm[block_starts - 1]
    power_jumps = (np.abs(power_steps_db) > _POWER_JUMP_DB).any(axis=1)
    return bool((clock_restarts | power_jumps).mean() >= 0.5)


def _can_be_names(header: str, texts: list[str]) -> bool:
    """Rule out calendar fields, measurements, flags and states."""
    if len(texts) < 2 or _CALENDAR_HEADER.search(fold(header)):
        return False
    if _MEASUREMENT_HEADER.search(fold(header)) and all(map(is_number, filter(None, texts))):
        return False
    if set(texts) <= {"0", "1", ""}:
        return False
    return not any(_STATE.fullmatch(fold(text)) for text in texts)

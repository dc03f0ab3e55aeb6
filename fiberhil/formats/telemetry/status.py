"""Read the words in a column such as `Status` or `Severity`.

In a column of alarms, any unknown word counts as a raised alarm. A status column also holds many harmless words,
so here only known words raise one, and an unknown word is reported in a note.
"""

import enum
import re

from fiberhil.formats.table.cells import GAPS
from fiberhil.formats.telemetry.readings import NO_ALARM, says_no_light, words_in


class Status(enum.IntEnum):
    """What a word says of the amplifier."""

    BLANK = enum.auto()  # nothing: the cell is empty, or says that the poll got no answer
    UNKNOWN = enum.auto()
    HEALTHY = enum.auto()
    NO_INPUT = enum.auto()
    ALARM = enum.auto()
    # Words such as "down" and "error". They are also used for a poll that failed, and for a unit that is switched off.
    TROUBLE = enum.auto()


# These match a whole cell, folded and without underscores.
_HEALTHY = re.compile(
    r"up|on|active|running|working|operational|online|enabled?|is|isnr|inservice|unlocked|ready|success|pass"
    r"|info|informational|notreported|disabled?|standby|maintenance|.*cleared|(all|status)ok|okay"
)
_NO_ANSWER = re.compile(r"timeout|timedout|unknown|unreachable|invalid|nodata|noresponse")
# These are searched for among the words of a folded cell. The severities are those of ITU-T X.733 and of TL1.
_ALARM_WORD = re.compile(
    r"(^|_)(critical|crit|cr|major|maj|mj|minor|mn|warning|warn|emergency|alert|(in)?alarm(ed|ing|s)?|alm"
    r"|fault|faulty|failure|degraded?|abnormal|anr|bad|not_?ok|nok|unhealthy|red|amber|orange|yellow)(_|$)"
)
_TROUBLE_WORD = re.compile(r"(^|_)(fail|failed|err|error|down|offline|oos|out_?of_?service)(_|$)")


def status_in(cell: str) -> Status:
    """Return what a cell of a status column says."""
    cell = cell.strip()
    words = words_in(cell)
    word = words.replace("_", "")
    if not word or cell.lower() in GAPS - {"none"} or _NO_ANSWER.fullmatch(word):
        return Status.BLANK
    if NO_ALARM.fullmatch(word) or _HEALTHY.fullmatch(word):
        return Status.HEALTHY
    if says_no_light(cell):
        return Status.NO_INPUT
    if _ALARM_WORD.search(words):
        return Status.ALARM
    if _TROUBLE_WORD.search(words):
        return Status.TROUBLE
    return Status.UNKNOWN


def says_failed(cell: str) -> bool:
    """Return whether a cell of an on/off column, such as `Pump status`, names a failure or an alarm instead."""
    return words_in(cell) in ("fail", "failed") or status_in(cell) == Status.ALARM

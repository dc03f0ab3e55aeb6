"""Whether a poll proves that an amplifier's alarm has ended.

It is not enough that the finding is gone. The poll must be one that would have shown it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from fiberhil.diagnosis.amplifiers.checks.population.assessment import UNKNOWN
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.monitoring.alarms import Alarm
from fiberhil.monitoring.amplifiers.polls import SAME_INPUT_DB, is_same_point
from fiberhil.monitoring.amplifiers.symptoms import (
    INTERMITTENT,
    OTHER_UNIT,
    is_from_the_module,
    may_be_the_load,
    worn_parts,
)

_CLEARING_SHARE = 0.5  # of a loss, which must be gone before its alarm clears, so that it does not flicker
_RECOVERED_INPUT_DB = 0.3  # by which a low input must have risen, for the same reason
# With less to do, a weak unit meets its targets again. So these clear only where the unit is asked as much as before.
_OF_A_WEAK_UNIT = ("target-missed", "low-gain", "output-fell", "mid-stage", "pump-limit", "gain", "pump")
_SEEN_WITHOUT_LIGHT = ("los", "disabled", "temperature", "other", OTHER_UNIT)


class Present(NamedTuple):
    """What is known of an amplifier at its newest poll.

    Attributes
    ----------
    is_in_service : whether it has light at its input and at its output.
    is_unfit : whether the judge has doubts about these readings.
    is_window_full : whether enough polls have come since the start to show a fault that comes and goes.
    added_span_loss_db : [dB] of the span before it, against the baseline. It is NaN if that cannot be measured.
    judge_newest : a function that judges only the newest few polls, or gives None if there are too few.
    """

    values: dict[str, float]
    usual_values: dict[str, float]
    is_in_service: bool
    is_unfit: bool
    is_window_full: bool
    added_span_loss_db: float
    judge_newest: Callable[[], Judgement | None]


def has_ended(alarm: Alarm, is_still_seen: bool, present: Present) -> bool:
    """`is_still_seen` tells whether the judge or the module gives the alarm's finding at the newest poll."""
    if worn_parts(alarm):
        # The judge remembers wear for as long as any poll of its window shows it, so the newest are asked alone.
        return present.is_in_service and _is_repaired(alarm, present)
    if is_still_seen:
        return False
    if is_from_the_module(alarm) and alarm.kind in _SEEN_WITHOUT_LIGHT:
        return True
    if alarm.effect == "fail" and present.is_unfit:
        return False
    if alarm.kind == "span-loss":
        return present.added_span_loss_db < _CLEARING_SHARE * (alarm.size_db or 0)
    then = alarm.evidence["readings"]
    if alarm.kind == "low-input":
        return present.values.get("pd1_dbm", math.inf) > then.get("pd1_dbm", -math.inf) + _RECOVERED_INPUT_DB
    if not present.is_in_service:
        return False
    if alarm.kind == INTERMITTENT:
        return present.is_window_full
    if alarm.kind == "output-fell" and not _has_output_risen(alarm, present):
        return False
    if alarm.kind in _OF_A_WEAK_UNIT:
        return is_same_point(present.values, then)
    return True


def _has_output_risen(alarm: Alarm, present: Present) -> bool:
    """A fall shows only while the window holds a poll from before it."""
    risen_db = present.values["pd4_dbm"] - alarm.evidence["readings"]["pd4_dbm"]
    return bool(risen_db > _CLEARING_SHARE * (alarm.size_db or 0))


def _is_repaired(alarm: Alarm, present: Present) -> bool:
    """Away from the operating points that are known, a small fault may hide in the error of the prediction."""
    reach_db = max(SAME_INPUT_DB, abs(alarm.size_db or 0))
    known_points = (alarm.evidence["readings"], present.usual_values)
    if not any(is_same_point(present.values, point, reach_db) for point in known_points):
        return False
    judgement = present.judge_newest()
    if judgement is None or not judgement.stages:
        return False
    assessment = judgement.stages[-1].assessment
    if assessment.fault == UNKNOWN or worn_parts(alarm) & {*assessment.named_parts, *assessment.hidden}:
        return False
    return all(may_be_the_load(cause) for cause in assessment.causes)

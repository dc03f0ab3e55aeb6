"""What stands at the end of a log. A window shows a fault only while it grows, and it does not heal by settling."""

from typing import NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.diagnosis.amplifiers.windows import UNCERTAIN, Window

_SETTLED_FAULTS = "No fault is growing. A settled one, older than the log, needs a reference to show: give {}"
_LIKE_THE_LINE = "A weaker input reads the same; the probe can tell"
_UNMOVED_DB = 0.05  # a few counts of a detector
_WEAKER_INPUT_DB = 1.0  # more than a line wanders


class Standing(NamedTuple):
    fault: str
    probability: float
    note: str
    hidden: tuple[str, ...] = ()


def standing(telemetry: Telemetry, windows: list[Window]) -> Standing:
    """`windows` are the windows of the last unbroken stretch of `telemetry`."""
    last = windows[-1]
    if last.has_reference or last.fault not in ("normal", UNCERTAIN):
        return Standing(last.fault, last.probability, _LIKE_THE_LINE if last.fault == "passive1" else "")
    since_start = _since_the_start(telemetry, windows[0], last) if len(windows) > 1 else None
    named = [finding for finding in windows if finding.fault not in ("normal", UNCERTAIN)]
    if since_start and since_start.fault != "normal":
        return since_start
    if since_start:  # it clears every fault that it could have shown
        unseen = set(since_start.hidden) - {"pd1", "passive1"}  # a window takes a fall of the input for these
        named = [finding for finding in named if unseen & set(finding.fault.split("/"))]
    if named:
        note = "It began in the log, and these readings cannot show that it has gone"
        return Standing(named[-1].fault, named[-1].probability, note)
    notes = [_SETTLED_FAULTS.format(argument("reference"))] if last.fault == "normal" else []
    if since_start:
        notes.append(since_start.note)
    return Standing(last.fault, last.probability, ". ".join(filter(None, notes)))


def _since_the_start(telemetry: Telemetry, first: Window, last: Window) -> Standing | None:
    """Judge the log's end with its beginning as the baseline. None where `edfa-residual` cannot be used."""
    from fiberhil.diagnosis.amplifiers.points import columns_of, points_of, with_modes

    try:
        columns = columns_of(telemetry)
    except InputError:
        return None
    # Half a window each, so that two windows that overlap share no poll.
    start, end = (
        telemetry.time_s.searchsorted([window.start_s, (window.start_s + window.end_s) / 2, window.end_s])
        for window in (first, last)
    )
    rows = slice(start[0], start[1] + 1), slice(end[1], end[2] + 1)
    old, new = ({name: values[part] for name, values in columns.items()} for part in rows)
    baseline, now = map(points_of, with_modes(old, new))
    if not (baseline and now):
        return None
    if all(
        abs(mean - baseline[0].symptoms[name][0]) < _UNMOVED_DB for name, (mean, _) in now[0].symptoms.items()
    ):
        return Standing("normal", 1.0, "")

    # The simulator takes longer to load than all the rest, so it is loaded only when something has moved.
    from fiberhil.diagnosis.amplifiers.expectation import Population
    from fiberhil.diagnosis.amplifiers.inference import UNKNOWN, judge

    judgement = judge(Population(), baseline, now)
    if judgement.fault == UNKNOWN:
        return None
    began = "It began in the log, and the last readings still show it" if judgement.causes else ""
    notes = [began, judgement.note, _weaker_input(baseline[0].pd1_dbm - now[0].pd1_dbm)]
    return Standing(judgement.fault, judgement.probability, ". ".join(filter(None, notes)), judgement.hidden)


def _weaker_input(fall_db: float) -> str:
    if fall_db < _WEAKER_INPUT_DB:
        return ""
    return (
        f"The input has fallen by {fall_db:.1f} dB, which is the line's doing or passive1; the probe can tell"
    )

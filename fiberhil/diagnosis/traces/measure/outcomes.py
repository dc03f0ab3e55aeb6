"""Match the events that are reported on a trace with its true events, for scoring."""

import math
from typing import Literal, NamedTuple

from fiberhil.core.trace import Trace, tolerance_m

# Nothing is scored in the OTDR's own dead zone, which is taken to be these two lengths together.
_FRONT_PULSES = 3
_FRONT_M = 20.0
# Instruments leave small steps out of their tables. So against a table, a reported step up to this size that matches
# nothing is not counted as false. This is 1.5 times the size from which a true step must be found.
UNWANTED_DB = 0.15
# At most this many are excused on one trace. Otherwise a detector could report small steps everywhere at no cost.
# With a splice every 4 km, this is every splice of an 80 km span.
_MOST_EXCUSED = 20


class KnownEvent(NamedTuple):
    """A true event. A detector must find it only if `is_wanted`.

    Any other is too small to demand, but finding it is no error.
    `length_m` is the length of fiber over which its loss is spread, from `position_m` on.
    """

    position_m: float
    loss_db: float
    is_wanted: bool
    kind: str
    snr_db: float = math.nan
    length_m: float = 0.0


class Truth(NamedTuple):
    """A trace and its true events.

    `end_m` is None where the trace shows no end. A simulation `lists_every_event`, and an instrument's table does not.
    """

    name: str
    trace: Trace
    events: list[KnownEvent]
    end_m: float | None
    lists_every_event: bool = True


class ReportedEvent(NamedTuple):
    """An event as a detector reports it. NaN means that it gave no such value."""

    position_m: float
    loss_db: float
    reflects: bool = False
    kind: str = ""
    snr_db: float = math.nan


class Reading(NamedTuple):
    """What a detector reports of one trace: the events between its two ends, and the fiber's end if it saw one.

    A user's function need not mark ends at all, so it is known to look for them only once it has marked one.
    """

    events: list[ReportedEvent]
    end_m: float | None
    looks_for_ends: bool = True


class Outcome(NamedTuple):
    """How the detector did on one thing: a "wanted" true event, an "extra" false one, or the fiber's "end".

    `name` is that of the trace. `error_db` and `error_m` are the errors in loss and position of a true event that
    was found.
    """

    what: Literal["wanted", "extra", "end"]
    is_right: bool
    name: str
    pulse_width_ns: float
    position_m: float
    kind: str
    snr_db: float = math.nan
    error_db: float = math.nan
    error_m: float = math.nan


def outcomes_of(reading: Reading, truth: Truth) -> list[Outcome]:
    """Return the outcome of the fiber's end, of each wanted event, and of each false one."""
    trace = truth.trace
    assert trace.pulse_width_ns
    outcomes = [_outcome_of_the_end(reading, truth, trace.pulse_width_ns)]

    first_m = _FRONT_PULSES * trace.pulse_m + _FRONT_M
    last_m = math.inf if truth.end_m is None else truth.end_m - trace.pulse_m
    unmatched = [event for event in reading.events if event.position_m > first_m]

    # Each reported event is matched once, and the wanted events choose first.
    for known in sorted(truth.events, key=lambda known: not known.is_wanted):
        match = _nearest_match(unmatched, known, trace)
        if match is not None:
            unmatched.remove(match)
        if known.is_wanted and first_m < known.position_m < last_m:
            outcomes.append(_outcome_of_true_event(known, match, truth.name, trace.pulse_width_ns))

    if not truth.lists_every_event:
        unmatched = _without_excused(unmatched)
    for event in unmatched:
        outcomes.append(
            Outcome(
                "extra", False, truth.name, trace.pulse_width_ns, event.position_m, event.kind, event.snr_db
            )
        )
    return outcomes


def _without_excused(unmatched: list[ReportedEvent]) -> list[ReportedEvent]:
    false_events = []
    excused = 0
    for event in unmatched:
        is_large = event.reflects or abs(event.loss_db) > UNWANTED_DB
        if is_large or excused == _MOST_EXCUSED:
            false_events.append(event)
        else:
            excused += 1
    return false_events


def _nearest_match(reported: list[ReportedEvent], known: KnownEvent, trace: Trace) -> ReportedEvent | None:
    margin_m = tolerance_m(trace.pulse_m, trace.spacing_m, known.position_m)
    near = []
    for event in reported:
        if -margin_m <= event.position_m - known.position_m <= known.length_m + margin_m:
            near.append(event)
    return min(near, key=lambda event: abs(event.position_m - known.position_m), default=None)


def _outcome_of_the_end(reading: Reading, truth: Truth, pulse_width_ns: float) -> Outcome:
    if truth.end_m is None:
        return Outcome("end", reading.end_m is None, truth.name, pulse_width_ns, math.nan, kind="no end")
    margin_m = tolerance_m(truth.trace.pulse_m, truth.trace.spacing_m, truth.end_m)
    is_right = reading.end_m is not None and abs(reading.end_m - truth.end_m) <= margin_m
    return Outcome("end", is_right, truth.name, pulse_width_ns, truth.end_m, kind="end")


def _outcome_of_true_event(
    known: KnownEvent, match: ReportedEvent | None, name: str, pulse_width_ns: float
) -> Outcome:
    missed = Outcome("wanted", False, name, pulse_width_ns, known.position_m, known.kind, known.snr_db)
    if match is None:
        return missed
    return missed._replace(
        is_right=True,
        error_db=abs(match.loss_db - known.loss_db),
        error_m=abs(match.position_m - known.position_m),
    )

"""Anything that finds the events of a whole trace, in the form that scoring takes: `trace-net`, or a user's function."""

import math
from collections.abc import Callable
from typing import Any

from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.diagnosis.learning.functions import running
from fiberhil.diagnosis.models.base import Detector
from fiberhil.diagnosis.traces.measure.outcomes import Reading, ReportedEvent
from fiberhil.diagnosis.traces.measure.reading import analyze


def read_with_detector(detector: Detector, trace: Trace) -> Reading:
    """Return the events that a diagnosis with this network would list. Those that it calls ghosts are left out."""
    analysis = analyze(trace, detector=detector)
    events = []
    for event in analysis.events[1:-1]:
        if event.kind != "ghost":
            reported = ReportedEvent(
                position_m=event.position_m,
                loss_db=math.nan if event.loss_db is None else event.loss_db,
                reflects=event.reflectance_db is not None,
                kind=event.kind,
                snr_db=event.level_db - analysis.fiber.cells.noise_db,
            )
            events.append(reported)
    end_m = analysis.events[-1].position_m if analysis.end_seen else None
    return Reading(events, end_m)


def read_with_function(function: Callable[[Trace], Any], name: str, trace: Trace) -> Reading:
    """Call a user's function, which returns a (position_m, loss_db) for each event. An infinite loss marks the end."""
    with running(name, function):
        answer = function(trace)
        pairs = list(answer) if hasattr(answer, "__iter__") else [answer]

    events = []
    for pair in pairs:
        events.append(_checked_event(pair, name))
    ends = [event for event in events if event.loss_db == math.inf]
    if not ends:
        return Reading(events, end_m=None, looks_for_ends=False)
    end = max(ends)
    events.remove(end)
    # A PON has an end on each branch. The nearer ones are events, whose step was not measured.
    for place, event in enumerate(events):
        if event.loss_db == math.inf:
            events[place] = event._replace(loss_db=math.nan)
    return Reading(events, end.position_m)


def _checked_event(pair: Any, name: str) -> ReportedEvent:
    try:
        position_m, loss_db = pair
        event = ReportedEvent(float(position_m), math.nan if loss_db is None else float(loss_db))
    except (TypeError, ValueError):
        event = None
    if event is None or not math.isfinite(event.position_m):
        raise InputError(
            f"{name} must return a list of (position_m, loss_db) with finite positions, and it gave {pair!r:.60}"
        )
    return event

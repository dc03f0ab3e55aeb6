"""The event table of one trace of a cable: the trace's own events, merged with the fiber's joints."""

from dataclasses import replace

from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.cables.shots import END_NAMES
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.fibers.joints import Joint
from fiberhil.diagnosis.traces.measure.events import REMOVED, Event
from fiberhil.viewer.content import EventLocation, EventRow


def event_rows(fiber: Fiber, measurement: Measurement, span: Span) -> list[EventRow]:
    """Return a row for each event of the trace `span`, and for each joint at which that trace lists no event."""
    analysis = span.shot.analysis
    unmatched = [event for event in (*analysis.events, *analysis.beyond) if REMOVED not in event.flags]
    rows = []
    for joint in measurement.joints:
        position_m = span.on_trace(joint.position_m)
        event = _event_at(position_m, span.tolerance_m, unmatched)
        if event is not None:
            unmatched.remove(event)
            position_m = event.position_m
        elif joint.kind != "mid-span" or joint.measured:
            position_m += (
                analysis.fiber.cells.pulse_m / 2
            )  # an unlisted step is measured at the middle of its pulse
        else:
            continue
        rows.append(_with_joint(_row(fiber, span, position_m, event), joint, span.shot.end))

    for event in unmatched:
        row = _row(fiber, span, event.position_m, event)
        is_in_the_cable = span.first_m <= event.position_m <= span.last_m  # and not in a reel
        if is_in_the_cable:
            row = replace(row, cable_m=span.on_cable(event.position_m))
        rows.append(row)
    return sorted(rows, key=lambda row: row.position_m)


def _event_at(position_m: float, tolerance_m: float, events: list[Event]) -> Event | None:
    """Return the nearest event within the tolerance. Of merged events only the first has a loss, so it is preferred."""
    near = [event for event in events if abs(event.position_m - position_m) <= tolerance_m]
    with_loss = [event for event in near if event.loss_db is not None]
    return min(with_loss or near, key=lambda event: abs(event.position_m - position_m), default=None)


def _row(fiber: Fiber, span: Span, position_m: float, event: Event | None) -> EventRow:
    cable_m = span.on_cable(position_m)
    loss_db = None
    attenuation_db_per_km = None
    if event is not None:
        loss_db = event.loss_db
        attenuation_db_per_km = span.shot.analysis.attenuation_before(event)
    return EventRow(
        position_m=position_m,
        event=event,
        fails=_fails_at(fiber, cable_m, span.tolerance_m),
        loss_db=loss_db,
        attenuation_db_per_km=attenuation_db_per_km,
        elsewhere=_in_other_traces(fiber, span, cable_m),
    )


def _with_joint(row: EventRow, joint: Joint, end: int) -> EventRow:
    """Add a joint's name and position to a row, and its readings from this `end` and from the other."""
    from_this_end = joint.readings[end]
    from_other_end = joint.readings[1 - end]
    return replace(
        row,
        loss_db=from_this_end.loss_db if from_this_end else row.loss_db,
        other_db=from_other_end.loss_db if from_other_end else None,
        mean_db=joint.loss_db if joint.is_two_way else None,
        name=_name_of(joint),
        cable_m=joint.position_m,
    )


def _name_of(joint: Joint) -> str:
    if joint.kind == "closure":
        return joint.name
    if joint.kind == "connector":
        end = 1 if joint.position_m > 0 else 0
        return f"end {END_NAMES[end]}"
    return ""


def _fails_at(fiber: Fiber, cable_m: float, tolerance_m: float) -> bool:
    for finding in fiber.findings:
        is_about_a_stretch = finding.end_m is not None
        if finding.effect != "fail" or finding.position_m is None or is_about_a_stretch:
            continue
        if abs(finding.position_m - cable_m) <= tolerance_m:
            return True
    return False


def _in_other_traces(fiber: Fiber, span: Span, cable_m: float) -> tuple[EventLocation, ...]:
    """Return the events that the fiber's other traces list at this position on the cable."""
    locations = []
    for measurement in fiber.measurements:
        for other in measurement.spans:
            if other is span:
                continue
            event = other.shot.analysis.near(other.on_trace(cable_m))
            if event and event in other.shot.inner_events and not event.is_dismissed:
                locations.append(EventLocation(other.shot.path, event.position_m))
    return tuple(locations)

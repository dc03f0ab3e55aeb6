"""The launch and receive leads, which are not part of the link."""

import math
from dataclasses import replace

from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import Event

# No OTDR takes a smaller step for the fiber's end. So if a file's end lies at a smaller one, its user has set it.
END_THRESHOLD_DB = 3.0


def declared_span_end(analysis: Analysis) -> Event | None:
    """Return the event at which the file declares that the span ends, if fiber follows it.

    An instrument also writes an end where it stopped looking, at a splitter or a fault. That is no declaration.
    """
    stored_ends = [event for event in analysis.trace.events if event.source == "end"]
    if not stored_ends or not analysis.end_seen:
        return None
    joint = analysis.near(stored_ends[0].position_m)
    if joint is None or joint not in analysis.events[1:-1]:
        return None
    has_small_loss = joint.loss_db is not None and joint.loss_db < END_THRESHOLD_DB
    is_connector = joint.reflectance_db is not None and has_small_loss
    if is_connector or stored_ends[0].is_moved_end:
        return joint
    return None


def with_declared_span(analysis: Analysis) -> Analysis:
    """If a file declares where its span ends, treat the fiber after that as a receive lead."""
    joint = declared_span_end(analysis)
    if joint is None:
        return analysis
    lead_m = analysis.events[-1].position_m - joint.position_m
    analysis = replace(analysis, receive_lead_m=lead_m)
    return analysis.noting(Finding("declared-span", joint.position_m, lead_m))


def with_leads(analysis: Analysis) -> Analysis:
    """Flag the events that lie in the leads, so that they are not judged.

    A lead is left out only if its connector shows. That connector belongs to the link, and is judged.
    """
    first_m = -math.inf
    launch_m = analysis.trace.launch_lead_m
    launch_joints = _events_at_a_lead(analysis, 0, launch_m)
    if launch_joints:
        first_m = -analysis.lead_slack_m(0, launch_m)
    elif launch_m > analysis.tolerance_m(0):
        analysis = analysis.noting(Finding("no-launch-connector", 0.0))

    end_m = analysis.events[-1].position_m
    last_m = end_m
    receive_m = analysis.receive_lead_m
    if receive_m and analysis.end_seen:
        stated_m = end_m - receive_m
        receive_joints = _events_at_a_lead(analysis, stated_m, receive_m)
        connectors = [joint for joint in receive_joints if joint.reflectance_db is not None]
        if not receive_joints:
            analysis = analysis.noting(Finding("no-receive-connector", stated_m))
        elif connectors:
            last_m = stated_m + analysis.lead_slack_m(stated_m, receive_m)
            analysis = _with_a_connector_for_each_lead(analysis, launch_joints, connectors)

    events = [analysis.events[0].flagged("lead")]
    for event in analysis.events[1:]:
        is_in_the_link = first_m <= event.position_m <= last_m
        events.append(event if is_in_the_link else event.flagged("lead"))
    return analysis.with_events(events)


def _with_a_connector_for_each_lead(
    analysis: Analysis, launch_joints: list[Event], receive_connectors: list[Event]
) -> Analysis:
    """Record it if each lead has its own connector. That proves a link between them, however short it is."""
    launch_places_m = [joint.position_m for joint in launch_joints if joint.reflectance_db is not None]
    last_connector = receive_connectors[-1]
    if not launch_places_m or last_connector is analysis.events[-1]:
        return analysis
    if last_connector.position_m <= launch_places_m[0]:
        return analysis
    return replace(analysis, has_both_lead_connectors=True)


def _events_at_a_lead(analysis: Analysis, joint_m: float, lead_m: float) -> list[Event]:
    """Return the events that could be the joint of a lead of this length, which is expected at `joint_m`."""
    slack_m = analysis.lead_slack_m(joint_m, lead_m)
    return [event for event in analysis.events if abs(event.position_m - joint_m) <= slack_m]

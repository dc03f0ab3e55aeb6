"""Hold a PON's trace to its scenario. Alone, a trace often cannot tell a splitter or a branch's end from a fault."""

from dataclasses import replace

from fiberhil.core.trace import TrueEvent
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.change import CUT_BADNESS_DB
from fiberhil.diagnosis.traces.events import PON_KINDS, Event
from fiberhil.diagnosis.traces.findings import Finding
from fiberhil.diagnosis.traces.limits import Limits
from fiberhil.diagnosis.traces.splitters import as_plain_loss
from fiberhil.simulator.otdr import LinkScenario

# An end whose step is this large, on a stretch this quiet, cannot be overlooked.
_PLAIN_STEP_DB, _QUIET_DB = 0.3, 0.1
_EXCESS_SIGMAS = 3


def held_to_plan(analysis: Analysis, scenario: LinkScenario, limits: Limits) -> Analysis:
    """Name the planned splitters and branch ends, and find where the trace departs from them."""
    planned = scenario.updated(fault=()).shoot(ideal=True, wavelength_nm=analysis.trace.wavelength_nm).events
    if analysis.unfit or not any(part.kind == "splitter" for part in planned):
        return analysis

    events, findings = list(analysis.events), []
    parts_of: list[list[TrueEvent]] = [[] for _ in events]
    for part in planned:
        distance_m, place = min((abs(one.position_m - part.position_m), n) for n, one in enumerate(events))
        if distance_m <= limits.slack_m(analysis, part.position_m):
            parts_of[place].append(part)
        elif part.kind in PON_KINDS and _is_missing(analysis, part):
            findings.append(
                Finding("planned-part-missing", part.position_m, subject=part.kind, excess_db=CUT_BADNESS_DB)
            )
    for place in range(1, len(events) - 1):
        event, kinds = events[place], {part.kind for part in parts_of[place]}
        if kinds & set(PON_KINDS):
            events[place] = replace(
                event.known_as("splitter" if "splitter" in kinds else "branch-end"), excused=True
            )
            findings += _excess_loss(events[place], parts_of[place], limits)
        elif event.kind == "branch-end" and not kinds:
            findings.append(Finding("unplanned-end", event.position_m, excess_db=CUT_BADNESS_DB))
        elif event.kind in PON_KINDS:
            events[place] = as_plain_loss(event)
    return replace(analysis, is_planned=True).with_events(events).noting(*findings)


def _is_missing(analysis: Analysis, part: TrueEvent) -> bool:
    assert analysis.layout
    at_m, step_db, cells = part.position_m, part.apparent_loss_db, analysis.layout.cells
    if (
        step_db is None
        or step_db <= _PLAIN_STEP_DB
        or not analysis.events[0].clear_m < at_m < analysis.events[-1].position_m
        or analysis.layout.scatter_db[cells.cell(at_m)] >= _QUIET_DB
        or any(event.position_m < at_m < event.clear_m for event in analysis.events)
    ):
        return False
    shown_db = analysis.loss_at(at_m)
    return shown_db is None or shown_db < step_db / 3


def _excess_loss(event: Event, parts: list[TrueEvent], limits: Limits) -> list[Finding]:
    if event.loss_db is None or event.loss_sigma_db is None or "merged" in event.flags:
        return []
    planned_db = sum(part.apparent_loss_db for part in parts if part.apparent_loss_db is not None)
    excess_db = event.loss_db - planned_db - limits.connector_db
    if excess_db <= _EXCESS_SIGMAS * event.loss_sigma_db:
        return []
    return [
        Finding("planned-loss", event.position_m, event.loss_db, planned_db, event.kind, excess_db=excess_db)
    ]

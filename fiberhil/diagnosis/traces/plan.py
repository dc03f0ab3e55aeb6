"""Hold a PON's trace to its scenario. Alone, a trace often cannot tell a splitter or a branch's end from a fault."""

from fiberhil.core.trace import TrueEvent
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.change import CUT_BADNESS_DB
from fiberhil.diagnosis.traces.kinds import settle
from fiberhil.diagnosis.traces.limits import Limits
from fiberhil.diagnosis.traces.measuring import Event
from fiberhil.diagnosis.traces.splitters import PON_KINDS, name_as_loss
from fiberhil.simulator.otdr import LinkScenario

# An end whose step is this large, on a stretch this quiet, cannot be overlooked.
_PLAIN_STEP_DB, _QUIET_DB = 0.3, 0.1


def hold_to_plan(analysis: Analysis, scenario: LinkScenario, limits: Limits) -> None:
    """Name the planned splitters and branch ends, and note in `misfits` where the trace departs from them."""
    planned = scenario.updated(fault=()).shoot(ideal=True, wavelength_nm=analysis.trace.wavelength_nm).events
    if analysis.unfit or not any(part.kind == "splitter" for part in planned):
        return

    analysis.is_planned = True
    found: list[list[TrueEvent]] = [[] for _ in analysis.events]
    for part in planned:
        distance_m, place = min(
            (abs(one.position_m - part.position_m), n) for n, one in enumerate(analysis.events)
        )
        if distance_m <= limits.slack_m(analysis, part.position_m):
            found[place].append(part)
        elif part.kind in PON_KINDS:
            _missing(analysis, part)
    for event, parts in list(zip(analysis.events, found, strict=True))[1:-1]:
        if any(part.kind in PON_KINDS for part in parts):
            _planned(analysis, event, parts, limits)
        elif event.kind in PON_KINDS:
            _unplanned(analysis, event, parts)


def _missing(analysis: Analysis, part: TrueEvent) -> None:
    assert analysis.layout
    at_m, step_db, cells = part.position_m, part.apparent_loss_db or 0, analysis.layout.cells
    if (
        analysis.events[0].clear_m < at_m < analysis.events[-1].position_m
        and step_db > _PLAIN_STEP_DB
        and analysis.layout.scatter_db[cells.cell(at_m)] < _QUIET_DB
        and not any(event.position_m < at_m < event.clear_m for event in analysis.events)
        and (analysis.loss_at(at_m) or 0) < step_db / 3
    ):
        analysis.misfits.append(
            (at_m, CUT_BADNESS_DB, f"the scenario's {part.kind} at {at_m:.0f} m is missing")
        )


def _planned(analysis: Analysis, event: Event, parts: list[TrueEvent], limits: Limits) -> None:
    settle(event, {"splitter" if any(part.kind == "splitter" for part in parts) else "branch-end": 1.0})
    event.excused = True
    planned_db = sum(part.apparent_loss_db or 0 for part in parts)
    excess_db = (event.loss_db or 0) - planned_db - limits.connector_db
    if excess_db > 3 * (event.loss_sigma_db or 0) and "merged" not in event.flags:
        wording = f"loss {event.loss_db:.2f} dB, where the scenario gives {planned_db:.2f}"
        analysis.misfits.append(
            (event.position_m, excess_db, f"{event.kind} at {event.position_m:.0f} m: {wording}")
        )


def _unplanned(analysis: Analysis, event: Event, parts: list[TrueEvent]) -> None:
    """It is judged as any other loss. One that looks like a branch's end, where nothing is planned, is a break."""
    if event.kind == "branch-end" and not parts:
        wording = f"a branch seems to end at {event.position_m:.0f} m, where the scenario has no end"
        analysis.misfits.append((event.position_m, CUT_BADNESS_DB, wording))
    else:
        name_as_loss(event)

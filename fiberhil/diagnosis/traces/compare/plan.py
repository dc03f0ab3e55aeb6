"""Check a PON's trace against its scenario. A trace alone often cannot tell a splitter or a branch's end from a fault."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fiberhil.core.trace import TrueEvent
from fiberhil.core.units import Array
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.compare.change import CUT_BADNESS_DB
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import PON_KINDS, Event
from fiberhil.diagnosis.traces.measure.naming import named_by_odds
from fiberhil.simulator.otdr import LinkScenario

# A planned step larger than this cannot be overlooked, provided that the trace is quiet there.
_CLEAR_STEP_DB = 0.3
# It is quiet where a cell's standard deviation is under this, a third of that step.
_QUIET_DB = 0.1
# A loss must exceed its limit by this many standard errors, which noise alone seldom gives.
_EXCESS_SIGMAS = 3
# At most this many scale factors are tried on each side of 1, which bounds the time for a short pulse.
_MOST_SCALES = 200


def checked_against_plan(analysis: Analysis, scenario: LinkScenario, limits: Limits) -> Analysis:
    """Name the planned splitters and branch ends of a trace, and note where it departs from the plan.

    A splitter or branch end fails if its loss exceeds the plan by `limits.connector_db`. A missing or unplanned end also
    fails.

    Parameters
    ----------
    analysis : Analysis
        The trace. It is returned as it is if it is unfit, or if the scenario has no splitter.
    scenario : LinkScenario
        The plan. Its faults are ignored.
    limits : Limits
        They also say how far from its planned place a part may lie.
    """
    healthy = scenario.updated(fault=())
    planned = healthy.shoot(ideal=True, wavelength_nm=analysis.trace.wavelength_nm).events
    if analysis.unfit or not any(part.kind == "splitter" for part in planned):
        return analysis

    parts_of_events, unmatched = _matched_parts(analysis, planned, limits)
    findings = []
    for part in unmatched:
        if part.kind in PON_KINDS and _is_surely_missing(analysis, part):
            findings.append(
                Finding("planned-part-missing", part.position_m, subject=part.kind, excess_db=CUT_BADNESS_DB)
            )

    events = list(analysis.events)
    for index in range(1, len(events) - 1):
        event = events[index]
        parts = parts_of_events[index]
        planned_kind = _pon_kind(parts)
        if planned_kind:
            events[index] = replace(event.known_as(planned_kind), excused=True)
            findings += _excess_loss(events[index], parts, limits)
        elif event.kind == "branch-end" and not parts:
            findings.append(Finding("unplanned-end", event.position_m, excess_db=CUT_BADNESS_DB))
        elif event.kind in PON_KINDS:
            events[index] = named_by_odds(event)
    return replace(analysis, is_planned=True).with_events(events).noting(*findings)


def fitted_length_scale(analysis: Analysis, planned_m: Array, limits: Limits) -> float:
    """Return the factor by which planned positions [m] best match the trace's events, within the length's tolerance.

    A group index that is a little off moves a far branch's end by more than the distance to the next one.
    """
    farthest_m = planned_m.max()
    reach_m = limits.slack_m(analysis, farthest_m)
    resolution_m = analysis.pulse_m + analysis.trace.spacing_m
    tries_a_side = min(round(2 * reach_m / resolution_m), _MOST_SCALES)
    shifts_m = np.linspace(-reach_m, reach_m, 2 * tries_a_side + 1)
    shifts_m = shifts_m[np.argsort(np.abs(shifts_m), kind="stable")]  # so that the smallest wins a tie
    factors = 1 + shifts_m / farthest_m

    found_m = np.array([event.position_m for event in analysis.events])
    moved_m = np.multiply.outer(factors, planned_m)  # (factors, parts)
    next_event = np.searchsorted(found_m, moved_m).clip(1, len(found_m) - 1)
    to_next_m = np.abs(found_m[next_event] - moved_m)
    to_previous_m = np.abs(moved_m - found_m[next_event - 1])
    gaps_m = np.minimum(to_next_m, to_previous_m)
    # A part scores 1 if it falls on an event, and next to nothing if it lies two pulses from any.
    scores = np.exp(-((gaps_m / resolution_m) ** 2)).sum(axis=1)
    return float(factors[scores.argmax()])


def _matched_parts(
    analysis: Analysis, planned: Sequence[TrueEvent], limits: Limits
) -> tuple[list[list[TrueEvent]], list[TrueEvent]]:
    """Give each planned part to the nearest event. Return the parts of each event, and the parts that have none near."""
    found_m = np.array([event.position_m for event in analysis.events])
    scale = fitted_length_scale(analysis, np.array([part.position_m for part in planned]), limits)
    parts_of_events: list[list[TrueEvent]] = [[] for _ in analysis.events]
    unmatched = []
    for part in planned:
        gaps_m = np.abs(part.position_m * scale - found_m)
        nearest = gaps_m.argmin()
        if gaps_m[nearest] <= limits.slack_m(analysis, part.position_m):
            parts_of_events[nearest].append(part)
        else:
            unmatched.append(part)
    return parts_of_events, unmatched


def _pon_kind(parts: list[TrueEvent]) -> str | None:
    """Return what an event with these planned parts is called, if they hold a splitter or a branch's end."""
    kinds = {part.kind for part in parts}
    if "splitter" in kinds:
        return "splitter"
    if "branch-end" in kinds:
        return "branch-end"
    return None


def _is_surely_missing(analysis: Analysis, part: TrueEvent) -> bool:
    """Return whether the trace would have had to show a planned part's step, and shows under a third of it."""
    position_m = part.position_m
    step_db = part.apparent_loss_db
    if step_db is None or step_db <= _CLEAR_STEP_DB:
        return False
    is_on_fiber = analysis.events[0].clear_m < position_m < analysis.events[-1].position_m
    is_in_dead_zone = any(event.position_m < position_m < event.clear_m for event in analysis.events)
    if not is_on_fiber or is_in_dead_zone or analysis.fiber.sigma_db(position_m) >= _QUIET_DB:
        return False
    shown_db = analysis.loss_at(position_m)
    return shown_db is None or shown_db < step_db / 3


def _excess_loss(event: Event, parts: list[TrueEvent], limits: Limits) -> list[Finding]:
    """Return a finding if an event surely loses more than its planned parts and one connector together."""
    if event.loss_db is None or event.loss_sigma_db is None or "merged" in event.flags:
        return []
    planned_db = sum(part.apparent_loss_db for part in parts if part.apparent_loss_db is not None)
    excess_db = event.loss_db - planned_db - limits.connector_db
    if excess_db <= _EXCESS_SIGMAS * event.loss_sigma_db:
        return []
    return [
        Finding("planned-loss", event.position_m, event.loss_db, planned_db, event.kind, excess_db=excess_db)
    ]

"""Which large steps are splitters. A fault of the same loss looks the same, so the user must say that there are any."""

import math
from dataclasses import replace

import numpy as np

from fiberhil.core.units import from_trace_db, to_trace_db
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import PON_KINDS, Event
from fiberhil.diagnosis.traces.measure.naming import named_by_odds

# A step looks like a splitter only if this many branches end behind it. Fewer could be ordinary faults.
_FEWEST_BRANCHES = 4
# If the user says that the link has splitters, this many branches are enough.
_FEWEST_DECLARED = 2
# Behind a larger splitter, the end of a single branch is too small to show.
_MOST_BRANCHES = 64
# These give a splitter's excess loss as data sheets allow it: 1.8 dB for 1:4, and 3 dB for 1:32.
_EXCESS_DB = 1.0
_EXCESS_DB_PER_DOUBLING = 0.4
# A splitter's step may be measured this much too small.
_MEASURING_ERROR_DB = 0.3
# A branch's backscatter lies within these multiples of an even share. Ports differ by about 1 dB, which counts twice.
_LEAST_SHARE = 0.55
_MOST_SHARE = 1.7
# With this many branches or more, two of them may end at the same place.
_ENDS_TOGETHER_FROM = 8
# At least this share of the branches must each show a step.
_SEEN_SHARE = 0.65
# Those steps must explain at least this share of the backscatter behind the splitter.
_EXPLAINED_SHARE = 0.75


def with_splitters_excused(analysis: Analysis, declared: bool | None) -> Analysis:
    """Exempt splitters and branch ends from the loss limits, and rename the events that only look like one.

    Parameters
    ----------
    analysis : Analysis
        A trace that is not unfit. It is returned as it is if a scenario has already named its parts.
    declared : bool or None
        Whether the user says that the link has splitters. With None, a step that its branch ends account for makes
        the trace unfit.
    """
    if analysis.is_planned:
        return analysis
    events = _inner_events(analysis)
    findings: list[Finding] = []
    if declared:
        events, findings = _with_declared_splitter(events)
    elif declared is None:
        events, findings = _with_guessed_splitter(events)

    renamed = [named_by_odds(event) for event in events if event.kind in PON_KINDS and not event.excused]
    events = _replaced(events, renamed)
    return analysis.noting(*findings).with_events(_replaced(list(analysis.events), events))


def with_splitters_named(analysis: Analysis) -> Analysis:
    """Name a splitter and its branch ends, if the ends account for its loss. They are not exempted from the limits."""
    tree = _splitter_and_its_ends(_inner_events(analysis), _FEWEST_BRANCHES)
    named = [replace(event, excused=False) for event in tree]
    return analysis.with_events(_replaced(list(analysis.events), named))


def _inner_events(analysis: Analysis) -> list[Event]:
    return [event for event in analysis.events[1:-1] if "lead" not in event.flags]


def _replaced(events: list[Event], changed: list[Event]) -> list[Event]:
    """Return the events, with each changed one in place of the one at its position."""
    by_position = {event.position_m: event for event in changed}
    return [by_position.get(event.position_m, event) for event in events]


def _largest_splitter(events: list[Event]) -> Event | None:
    """Return the splitter with the largest loss. One whose loss cannot be measured counts as the largest."""
    splitters = [event for event in events if event.kind == "splitter"]
    return max(splitters, key=lambda event: event.loss_db or math.inf, default=None)


def _excused_from(events: list[Event], splitter: Event) -> list[Event]:
    """Exempt a splitter from the loss limits, with every splitter and branch end behind it."""
    excused = []
    for event in events:
        if event.position_m >= splitter.position_m and event.kind in PON_KINDS:
            excused.append(replace(event, excused=True))
    return _replaced(events, excused)


def _with_declared_splitter(events: list[Event]) -> tuple[list[Event], list[Finding]]:
    """Find the splitter of a link that is known to have one. Return the events, and a note on how it was found."""
    code = "splitter-by-ends"
    tree = _splitter_and_its_ends(events, _FEWEST_BRANCHES)
    if not tree:
        code = "splitter-declared"
        tree = _splitter_and_its_ends(events, _FEWEST_DECLARED)
    events = _replaced(events, tree)
    splitter = tree[0] if tree else _largest_splitter(events)
    if splitter is None:
        return events, []
    return _excused_from(events, splitter), [Finding(code, splitter.position_m)]


def _with_guessed_splitter(events: list[Event]) -> tuple[list[Event], list[Finding]]:
    """Look for a splitter on a link that may have none. Return the events, and the findings about it."""
    tree = _splitter_and_its_ends(events, _FEWEST_BRANCHES)
    if tree:
        position_m = tree[0].position_m
        findings = [Finding("splitter-by-ends", position_m), Finding("splitter-guessed", position_m)]
        return _replaced(events, tree), findings
    for index, event in enumerate(events):
        if event.kind in PON_KINDS or _branch_ends(event, events[index + 1 :], _FEWEST_DECLARED):
            return events, [Finding("maybe-splitter", event.position_m)]
    return events, []


def _splitter_and_its_ends(events: list[Event], fewest_branches: int) -> list[Event]:
    """Return the first step that the ends behind it account for, followed by those ends. All are named and exempted."""
    for index, step in enumerate(events):
        ends = _branch_ends(step, events[index + 1 :], fewest_branches)
        if ends:
            tree = [step.known_as("splitter")]
            tree += [end.known_as("branch-end") for end in ends]
            return [replace(event, excused=True) for event in tree]
    return []


def _branch_ends(step: Event, later_events: list[Event], fewest_branches: int) -> list[Event]:
    """Return the later events that are the ends of a splitter's branches, or nothing if the step is no splitter.

    Together, n even branches return 1/n of the backscatter, which is a step of 5 log10(n) dB. Each branch's end then
    takes away one n-th of what was left behind the splitter.
    """
    if step.loss_db is None or step.loss_db < to_trace_db(fewest_branches) - _MEASURING_ERROR_DB:
        return []
    # The share of the backscatter that each later event takes away. The last share is that of the fiber's end.
    # An event whose loss its neighbor carries has None, which becomes NaN and adds nothing.
    losses_db = np.array([0, *(event.loss_db for event in later_events)], float)
    backscatter_left = from_trace_db(-np.nancumsum(losses_db))
    shares = -np.diff(backscatter_left, append=0)

    for branches in range(fewest_branches, _MOST_BRANCHES + 1):
        excess_db = step.loss_db - to_trace_db(branches)
        allowed_excess_db = _EXCESS_DB + _EXCESS_DB_PER_DOUBLING * math.log2(branches)
        if not -_MEASURING_ERROR_DB <= excess_db <= allowed_excess_db:
            continue
        most_share = _MOST_SHARE
        if branches >= _ENDS_TOGETHER_FROM:
            most_share += 1  # the share of a second branch
        is_end = (shares * branches >= _LEAST_SHARE) & (shares * branches <= most_share)
        are_enough_seen = is_end.sum() >= max(_SEEN_SHARE * branches, fewest_branches)
        if are_enough_seen and shares[is_end].sum() >= _EXPLAINED_SHARE:
            # An event without a loss is an end too: it is merged with another, or follows the last backscatter.
            ends = []
            for index, event in enumerate(later_events):
                if is_end[index] or event.loss_db is None:
                    ends.append(event)
            return ends
    return []

"""Whether the events of two traces line up, whatever reels lie before and behind the link."""

import itertools
from typing import NamedTuple

import numpy as np

from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.events import Event

Match = tuple[Event, Event]
_PLAIN_LOSS_DB, _PLAIN_HEIGHT_DB = 0.15, 1.0  # an event this large can hardly be overlooked
_TRIED_EVENTS = 12  # of each trace, whose pairs propose an alignment
# The two readings of a splice lie either side of its loss, by the fibers' difference in backscatter. Between
# the most unlike kinds of single-mode fiber that are spliced in practice, they are about 1 dB apart.
_LARGEST_DISAGREEMENT_DB = 1.2
_LONGEST_REEL_M = 2500.0  # by which one trace may begin or end before the other
_INDEX_ERROR = 0.002  # of a distance, between two wavelengths that were both given one group index


class _Alignment(NamedTuple):
    mirror_m: float  # the sum of an event's two positions
    matches: list[Match]
    score: float


def _is_plain(event: Event) -> bool:
    is_large = event.steps_over(_PLAIN_LOSS_DB) or event.height_db > _PLAIN_HEIGHT_DB
    return is_large and event.kind != "ghost"


def _inner(analysis: Analysis) -> list[Event]:
    return [event for event in analysis.events[1:-1] if event.kind != "ghost"]


def _alike(one: Event, other: Event) -> bool:
    """A plain reflection shows from both sides, and the two losses differ by no more than fibers do."""
    if any(
        a.height_db > _PLAIN_HEIGHT_DB and b.reflectance_db is None for a, b in ((one, other), (other, one))
    ):
        return False
    return (
        one.loss_db is None
        or other.loss_db is None
        or abs(one.loss_db - other.loss_db) < _LARGEST_DISAGREEMENT_DB
    )


def facing_events(first: Analysis, second: Analysis) -> list[Match]:
    """Return the events that both directions measure alone, if one alignment stands out."""
    slack_m = max(one.tolerance_m(one.events[-1].position_m) for one in (first, second))
    stretch = second.trace.group_index / first.trace.group_index
    largest = (
        sorted(_inner(one), key=lambda event: -abs(event.loss_db or 0) - event.height_db)[:_TRIED_EVENTS]
        for one in (first, second)
    )
    tried = [
        _aligned(first, second, one.position_m + stretch * other.position_m, stretch, slack_m)
        for one, other in itertools.product(*largest)
    ]
    sound = sorted(filter(None, tried), key=lambda alignment: -alignment.score)
    if not sound:
        return []
    best = sound[0]
    if any(
        other.score == best.score and abs(other.mirror_m - best.mirror_m) > 2 * slack_m for other in sound
    ):
        return []
    return [match for match in best.matches if not any("merged" in event.flags for event in match)]


def _aligned(
    first: Analysis, second: Analysis, mirror_m: float, stretch: float, slack_m: float
) -> _Alignment | None:
    """Two events must agree, or one and both ends; and more of the plain ones must have a partner than not."""
    ours_m = np.array([event.position_m for event in first.events])
    theirs_m = mirror_m - stretch * np.array([event.position_m for event in second.events])
    if max(abs(ours_m[0] - theirs_m[-1]), abs(ours_m[-1] - theirs_m[0])) > _LONGEST_REEL_M + slack_m:
        return None
    gaps_m = np.abs(np.subtract.outer(ours_m, theirs_m))
    pairs = [
        (row, column)
        for row, column in enumerate(gaps_m.argmin(axis=1).tolist())
        if gaps_m[row, column] <= slack_m
        and gaps_m[:, column].argmin() == row
        and 0 < row < len(ours_m) - 1
        and 0 < column < len(theirs_m) - 1
        and _alike(first.events[row], second.events[column])
    ]
    # An end lies on the other trace's own connector, or on that of its launch reel.
    ends = int(gaps_m[-1].min() <= slack_m) + int(gaps_m[:, -1].min() <= slack_m)
    low_m, high_m = max(ours_m[0], theirs_m[-1]) + slack_m, min(ours_m[-1], theirs_m[0]) - slack_m
    strays = 0
    for side, (analysis, places_m) in enumerate(((first, ours_m), (second, theirs_m))):
        matched = {pair[side] for pair in pairs}
        strays += sum(
            _is_plain(event) and place not in matched and low_m < places_m[place] < high_m
            for place, event in enumerate(analysis.events)
        )
    if not (len(pairs) >= 2 or (pairs and ends == 2)) or strays >= len(pairs):
        return None
    matches = [(first.events[row], second.events[column]) for row, column in pairs]
    return _Alignment(mirror_m, matches, len(pairs) + ends / 2 - strays)


def line_up(first: Analysis, second: Analysis) -> bool:
    """For two wavelengths from one end: their ends and their plain reflections must lie at the same places."""
    if not (first.end_seen and second.end_seen):
        return False
    for this, that in ((first, second), (second, first)):
        places_m = np.array([event.position_m for event in that.events])
        marks = [this.events[-1], *(event for event in _inner(this) if event.height_db > _PLAIN_HEIGHT_DB)]
        for mark in marks:
            slack_m = 2 * max(one.tolerance_m(mark.position_m) for one in (first, second))
            if np.abs(places_m - mark.position_m).min() > slack_m + _INDEX_ERROR * abs(mark.position_m):
                return False
    return True

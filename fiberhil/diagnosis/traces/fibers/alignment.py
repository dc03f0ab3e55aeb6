"""Whether the events of two traces line up. That is the only evidence where their ripple cannot tell."""

import itertools
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.compare.difference import USABLE_SNR_DB
from fiberhil.diagnosis.traces.fibers.ripple import LONGEST_REEL_M
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import Event

# A step or a peak of this size can hardly be overlooked. An event that has either is called clear.
_CLEAR_STEP_DB = 0.15
_CLEAR_PEAK_DB = 1.0
# Each pair of the largest events of two traces proposes an alignment. More of them cost time and propose the same.
_TRIED_EVENTS = 12
# The two readings of a splice lie either side of its loss, by the fibers' difference in backscatter. Between
# the most unlike kinds of single-mode fiber that are spliced in practice, they are about 1 dB apart.
LARGEST_DIFFERENCE_DB = 1.2
# A step of this many standard errors shows in every shot.
_LANDMARK_SIGMAS = 8
# A new loss larger than this may hide the landmarks behind it.
_HIDING_LOSS_DB = 1
# Two wavelengths that were given the same group index disagree by this share of a distance.
INDEX_ERROR = 0.002


class _Alignment(NamedTuple):
    """`mirror_m` is the sum of an event's positions in the two directions."""

    mirror_m: float
    score: float


class _Pair(NamedTuple):
    """The indices of one event among the events of the first trace, and among those of the second."""

    first: int
    second: int


def _has_clear_peak(event: Event) -> bool:
    return event.height_db > _CLEAR_PEAK_DB


def _is_clear(event: Event) -> bool:
    return event.kind != "ghost" and (event.steps_over(_CLEAR_STEP_DB) or _has_clear_peak(event))


def _inner_events(analysis: Analysis) -> list[Event]:
    return [event for event in analysis.events[1:-1] if event.kind != "ghost"]


def _positions_m(analysis: Analysis) -> Array:
    return np.array([event.position_m for event in analysis.events])


def mirror_by_events(first: Analysis, second: Analysis) -> float | None:
    """Align the traces from the two ends of a fiber by their events.

    Returns
    -------
    float or None
        [m] The sum of an event's positions on the two traces, or None unless one alignment stands out.
    """
    slack_m = max(
        first.tolerance_m(first.events[-1].position_m),
        second.tolerance_m(second.events[-1].position_m),
    )
    stretch = second.trace.group_index / first.trace.group_index
    alignments = []
    for first_event, second_event in itertools.product(_largest_events(first), _largest_events(second)):
        mirror_m = first_event.position_m + stretch * second_event.position_m
        second_m = mirror_m - stretch * _positions_m(second)
        alignment = _tried_alignment(first, second, second_m, mirror_m, slack_m)
        if alignment is not None:
            alignments.append(alignment)
    if not alignments:
        return None

    best = max(alignments, key=lambda alignment: alignment.score)
    for rival in alignments:
        if rival.score == best.score and abs(rival.mirror_m - best.mirror_m) > 2 * slack_m:
            return None
    return best.mirror_m


def _largest_events(analysis: Analysis) -> list[Event]:
    def size_db(event: Event) -> float:
        return abs(event.loss_db or 0) + event.height_db

    return sorted(_inner_events(analysis), key=size_db, reverse=True)[:_TRIED_EVENTS]


def _tried_alignment(
    first: Analysis, second: Analysis, second_m: Array, mirror_m: float, slack_m: float
) -> _Alignment | None:
    """Score an alignment, which lays the second trace's events at `second_m` on the first. Return None if it fails.

    Two events must pair up, or one event and both ends. There must also be more pairs than clear events without a
    partner.
    """
    first_m = _positions_m(first)
    # Each trace ends where the other begins, give or take a reel.
    overhang_m = max(abs(first_m[0] - second_m[-1]), abs(first_m[-1] - second_m[0]))
    if overhang_m > LONGEST_REEL_M + slack_m:
        return None

    gaps_m = np.abs(np.subtract.outer(first_m, second_m))
    pairs = _paired_events(first, second, gaps_m, slack_m)
    # A trace's end lies on the other trace's own connector, or on that of its launch reel.
    first_end_matches = gaps_m[-1].min() <= slack_m
    second_end_matches = gaps_m[:, -1].min() <= slack_m
    matched_ends = int(first_end_matches) + int(second_end_matches)
    fewest_pairs = 1 if matched_ends == 2 else 2
    if len(pairs) < fewest_pairs:
        return None

    # Only where both traces show the fiber does an event need a partner.
    low_m = max(first_m[0], second_m[-1]) + slack_m
    high_m = min(first_m[-1], second_m[0]) - slack_m
    unpaired = _count_unpaired(first, first_m, {pair.first for pair in pairs}, low_m, high_m)
    unpaired += _count_unpaired(second, second_m, {pair.second for pair in pairs}, low_m, high_m)
    if unpaired >= len(pairs):
        return None

    offsets_m = [first_m[pair.first] - second_m[pair.second] for pair in pairs]
    return _Alignment(mirror_m + float(np.median(offsets_m)), score=len(pairs) + matched_ends / 2 - unpaired)


def _paired_events(first: Analysis, second: Analysis, gaps_m: Array, slack_m: float) -> list[_Pair]:
    """Pair the inner events that are each other's nearest, and alike. `gaps_m` has a row for each of the first's."""
    nearest_columns = gaps_m.argmin(axis=1).tolist()
    pairs = []
    for row in range(1, len(first.events) - 1):
        column = nearest_columns[row]
        is_inner = 0 < column < len(second.events) - 1
        if not is_inner or gaps_m[row, column] > slack_m:
            continue
        is_mutual = gaps_m[:, column].argmin() == row
        if is_mutual and _could_be_one_joint(first.events[row], second.events[column]):
            pairs.append(_Pair(row, column))
    return pairs


def _could_be_one_joint(first: Event, second: Event) -> bool:
    """A clear peak must show from both sides, and the two losses may differ only as much as fibers make them."""
    if _has_clear_peak(first) and second.reflectance_db is None:
        return False
    if _has_clear_peak(second) and first.reflectance_db is None:
        return False
    if first.loss_db is None or second.loss_db is None:
        return True
    return abs(first.loss_db - second.loss_db) < LARGEST_DIFFERENCE_DB


def _count_unpaired(
    analysis: Analysis, positions_m: Array, paired: set[int], low_m: float, high_m: float
) -> int:
    """Count the clear events between `low_m` and `high_m` whose indices are not among the `paired`."""
    count = 0
    for index, event in enumerate(analysis.events):
        if index not in paired and _is_clear(event) and low_m < positions_m[index] < high_m:
            count += 1
    return count


def line_up(first: Analysis, second: Analysis) -> bool:
    """Return whether two wavelengths from the same end show the fiber's end and its clear peaks at the same places."""
    if not (first.end_seen and second.end_seen):
        return False
    return _peaks_and_end_show_on(first, second) and _peaks_and_end_show_on(second, first)


def _peaks_and_end_show_on(analysis: Analysis, other: Analysis) -> bool:
    others_m = _positions_m(other)
    peaks = [event for event in _inner_events(analysis) if _has_clear_peak(event)]
    for event in [*peaks, analysis.events[-1]]:
        position_m = event.position_m
        tolerance_m = max(analysis.tolerance_m(position_m), other.tolerance_m(position_m))
        slack_m = 2 * tolerance_m + INDEX_ERROR * abs(position_m)
        if np.abs(others_m - position_m).min() > slack_m:
            return False
    return True


def run_the_same_way(first: Analysis, second: Analysis) -> bool:
    """Return whether each clear event of either trace lies at the same place on the other."""
    return _clear_events_show_on(first, second) and _clear_events_show_on(second, first)


def _clear_events_show_on(analysis: Analysis, other: Analysis) -> bool:
    return all(other.near(event.position_m) for event in _inner_events(analysis) if _is_clear(event))


def lacks_landmarks(now: Analysis, reference: Analysis) -> bool:
    """Return whether a trace lacks most of the landmarks of an earlier trace from the same end.

    A landmark is an event that every shot of the link would show. Faults add events, and may hide those behind them,
    but they do not take away those before them.
    """
    end_m = now.events[-1].position_m
    visible_to_m = end_m
    for event in _landmarks(now, end_m):
        if event.loses_over(_HIDING_LOSS_DB) and not reference.near(event.position_m):
            visible_to_m = min(visible_to_m, event.position_m)

    expected = _landmarks(reference, visible_to_m - now.tolerance_m(end_m))
    missing = [event for event in expected if not _shows_or_hides(now, event.position_m)]
    if len(missing) <= len(expected) / 2:
        return False
    ends_differ = abs(end_m - reference.events[-1].position_m) > now.tolerance_m(end_m)
    return len(missing) > 1 or ends_differ


def _shows_or_hides(analysis: Analysis, position_m: float) -> bool:
    """Return whether a trace has an event or a dead zone here. A longer pulse joins events that a shorter tells apart."""
    if analysis.near(position_m):
        return True
    return any(event.position_m < position_m < event.clear_m for event in analysis.events)


def _landmarks(analysis: Analysis, before_m: float) -> list[Event]:
    """Return the events before a position that every shot would show."""
    # Near the noise, a peak shows in one shot and not in the next.
    lowest_db = analysis.fiber.cells.noise_db + USABLE_SNR_DB
    # Behind a splitter, small ends run together differently from shot to shot.
    for event in analysis.events:
        if event.kind == "splitter":
            before_m = min(before_m, event.position_m + analysis.pulse_m)
            break

    landmarks = []
    for event in analysis.events[1:]:
        is_candidate = event.position_m < before_m and event.kind != "ghost" and event.level_db > lowest_db
        if is_candidate and (_has_clear_peak(event) or _has_sure_step(event)):
            landmarks.append(event)
    return landmarks


def _has_sure_step(event: Event) -> bool:
    if not event.loss_sigma_db:
        return False
    return event.steps_over(max(_CLEAR_STEP_DB, _LANDMARK_SIGMAS * event.loss_sigma_db))

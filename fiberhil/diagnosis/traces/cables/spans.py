"""Where each shot shows the cable. Every shot has its own reels and its own scale, so an odd one moves no other."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from fiberhil.diagnosis.traces.cables.extent import LENGTH_SPREAD, Extent, Reels
from fiberhil.diagnosis.traces.cables.places import count_near
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.fibers.alignment import INDEX_ERROR
from fiberhil.diagnosis.traces.fibers.joints import Stretch
from fiberhil.diagnosis.traces.fibers.ripple import LONGEST_REEL_M
from fiberhil.diagnosis.traces.measure.events import Event

# What a shot shows at the cable's far end:
#   reel     a connector, and light beyond it
#   end      the light ends there
#   short    the light ends a little early: the fiber is either a shorter one or broken
#   broken   the light ends early
#   unseen   the trace ends, or fades, before it
Ending = Literal["reel", "end", "short", "broken", "unseen"]

# The costs by which the ways to lay a shot on the cable are ranked. The usual reels at the usual length cost nothing.
_HIDDEN_CONNECTOR_COST = 1.0  # it is where the other shots have it, but does not show
_OTHER_REEL_COST = 1.5  # another reel, or none
_OTHER_LENGTH_COST = 1.0  # and as much again at the largest difference that ribbons have
_CLOSURE_REWARD = 0.75  # for each event that then lies at a closure
_FEWEST_FOR_A_SCALE = 2  # more events at closures; one alone could be a bend that is stretched onto a closure


@dataclass(frozen=True, eq=False)
class Span:
    """The cable on one shot, from `first_m` to `last_m` on the trace. For a broken fiber, that is where it should end."""

    shot: Shot
    first_m: float
    last_m: float
    cable_m: float
    ending: Ending
    has_usual_reels: bool = False

    @property
    def length_m(self) -> float:
        return self.last_m - self.first_m

    @property
    def is_whole(self) -> bool:
        return self.ending in ("reel", "end")

    @property
    def receive_m(self) -> float:
        return self.shot.light_end_m - self.last_m if self.ending == "reel" else 0.0

    @property
    def tolerance_m(self) -> float:
        """How far one of its events may lie from the place that the other shots give it."""
        return self.shot.analysis.tolerance_m(self.cable_m)

    @property
    def scale(self) -> float:
        """Meters of cable for each meter of the trace, which is negative from end B."""
        direction = -1 if self.shot.end else 1
        return direction * self.cable_m / self.length_m

    @property
    def origin_m(self) -> float:
        start_m = self.cable_m if self.shot.end else 0.0
        return start_m - self.scale * self.first_m

    @property
    def stretch(self) -> Stretch:
        analysis = self.shot.analysis
        return Stretch(analysis, self.first_m, self.last_m, self.origin_m, self.scale, self.shot.name)

    def on_cable(self, trace_m: float) -> float:
        return self.origin_m + self.scale * trace_m

    def on_trace(self, cable_m: float) -> float:
        return (cable_m - self.origin_m) / self.scale

    def is_lit_at(self, cable_m: float) -> bool:
        return self.shot.analysis.events[0].position_m < self.on_trace(cable_m) < self.shot.light_end_m

    def events_between(self, start_m: float, end_m: float) -> list[Event]:
        """Return the events between two places on the trace, without those at the places themselves."""
        start_m += self.tolerance_m
        end_m -= self.tolerance_m
        return [event for event in self.shot.inner_events if start_m < event.position_m < end_m]

    @property
    def cable_events(self) -> list[Event]:
        """The events between the connectors at the cable's ends."""
        return self.events_between(self.first_m, self.last_m)

    @property
    def launch_events(self) -> list[Event]:
        return self.events_between(0.0, self.first_m)

    @property
    def receive_events(self) -> list[Event]:
        return self.events_between(self.last_m, self.shot.light_end_m)

    @property
    def events_on_cable_m(self) -> list[float]:
        """[m] Where each of its `cable_events` lies along the cable."""
        return [self.on_cable(event.position_m) for event in self.cable_events]

    def includes(self, trace_m: float) -> bool:
        """Return whether a place on the trace [m] lies in the cable, or at one of its two connectors."""
        return self.first_m - self.tolerance_m <= trace_m <= self.last_m + self.tolerance_m

    def events_at(self, closures_m: Sequence[float]) -> int:
        """Return how many of its events lie at these closures [m]."""
        return count_near(self.events_on_cable_m, closures_m, self.tolerance_m)

    def with_length(self, length_m: float, ending: Ending) -> "Span":
        return replace(self, last_m=self.first_m + length_m, ending=ending)


class _Bound(NamedTuple):
    """A place on the trace at which the cable may begin or end."""

    position_m: float
    cost: float
    ending: Ending = "reel"


def lay_on_cable(shot: Shot, extent: Extent, closures_m: Sequence[float] = ()) -> Span | None:
    """Return where a shot shows the cable, or None if it is of another cable."""
    reels = extent.reels[shot.end]
    starts = _possible_starts(shot, reels)
    if reels.launch.length_m and (extent.is_cut or _shows_a_known_launch_reel(shot, reels)):
        # Else a fiber that is broken a reel's length before its end would fit as a whole one without a reel.
        starts = [start for start in starts if start.position_m]
    best_span = None
    best_cost = math.inf
    for start, end in itertools.product(starts, _possible_ends(shot, reels)):
        span = Span(shot, start.position_m, end.position_m, extent.length_m, end.ending)
        cost = start.cost + end.cost + _cost_of_its_length(span, end)
        if cost == math.inf:
            continue
        has_usual_reels = start.cost + end.cost == 0
        cost -= _CLOSURE_REWARD * span.events_at(closures_m)
        if cost < best_cost:
            best_cost = cost
            # Only the usual receive reel shows, by itself, that a short fiber is whole.
            is_short = span.length_m < extent.length_m - 2 * span.tolerance_m
            is_sure = end.cost == 0 and end.ending == "reel"
            ending = "short" if is_short and not is_sure else end.ending
            best_span = replace(span, ending=ending, has_usual_reels=has_usual_reels)
    return best_span or _without_its_far_end(shot, extent, starts, closures_m)


def _shows_a_known_launch_reel(shot: Shot, reels: Reels) -> bool:
    joint = shot.analysis.near(reels.launch.length_m)
    return reels.launch.is_known and joint is not None and joint.position_m in shot.connectors_m


def _possible_starts(shot: Shot, reels: Reels) -> list[_Bound]:
    usual_m = reels.launch.length_m
    if not usual_m:
        starts = [_Bound(0.0, 0)]
    elif event := shot.analysis.near(usual_m):
        starts = [_Bound(event.position_m, 0), _Bound(0.0, _OTHER_REEL_COST)]
    else:
        starts = [_Bound(usual_m, _HIDDEN_CONNECTOR_COST), _Bound(0.0, _OTHER_REEL_COST)]
    for connector_m in shot.connectors_m:
        if connector_m < LONGEST_REEL_M + shot.analysis.tolerance_m(connector_m):
            starts.append(_Bound(connector_m, _OTHER_REEL_COST))
    if shot.declared_launch_m:
        starts.append(_Bound(shot.declared_launch_m, _OTHER_REEL_COST + _HIDDEN_CONNECTOR_COST))
    return starts


def _possible_ends(shot: Shot, reels: Reels) -> Iterator[_Bound]:
    for connector_m in shot.connectors_m:
        yield _Bound(connector_m, _OTHER_REEL_COST)
    if not shot.analysis.end_seen:
        return
    usual_m = reels.receive.length_m
    yield _Bound(shot.light_end_m, _OTHER_REEL_COST if usual_m else 0, "end")
    if usual_m:
        event = shot.analysis.near(shot.light_end_m - usual_m)
        if event and event.reflectance_db is not None:
            yield _Bound(event.position_m, 0)
        else:
            yield _Bound(event.position_m if event else shot.light_end_m - usual_m, _HIDDEN_CONNECTOR_COST)


def _cost_of_its_length(span: Span, end: _Bound) -> float:
    difference_m = abs(span.length_m - span.cable_m)
    if span.length_m <= 0:
        return math.inf
    if difference_m <= 2 * span.tolerance_m:
        return 0.0
    # A connector that does not show is believed only at the usual length. Any break would otherwise give one.
    spread = INDEX_ERROR if end.cost == _HIDDEN_CONNECTOR_COST else LENGTH_SPREAD + INDEX_ERROR
    allowed_m = spread * span.cable_m + span.tolerance_m
    if difference_m > allowed_m:
        return math.inf
    return _OTHER_LENGTH_COST * (1 + difference_m / allowed_m)


def _without_its_far_end(
    shot: Shot, extent: Extent, starts: list[_Bound], closures_m: Sequence[float]
) -> Span | None:
    """Lay a shot that does not reach the cable's far end."""
    reels = extent.reels[shot.end]
    ending: Ending = "broken" if shot.analysis.end_seen else "unseen"

    def span_from(start: _Bound) -> Span:
        return Span(shot, start.position_m, start.position_m + extent.length_m, extent.length_m, ending)

    start = min(
        starts, key=lambda start: start.cost - _CLOSURE_REWARD * span_from(start).events_at(closures_m)
    )
    span = span_from(start)
    # A trace may stop inside the receive reel, at a connector that does not show.
    reach_m = 0.0 if shot.analysis.end_seen else reels.receive.length_m + LENGTH_SPREAD * extent.length_m
    if shot.light_end_m > span.last_m + reach_m + span.tolerance_m:
        return None
    has_a_receive_reel = any(end.cost == 0 and end.ending == "reel" for end in _possible_ends(shot, reels))
    is_whole = has_a_receive_reel and span.events_between(span.first_m, shot.light_end_m)
    if is_whole and closures_m and not span.events_at(closures_m):
        return None  # it is of a shorter cable
    return span


def confirmed_by_the_other_end(spans: Sequence[Span]) -> list[Span]:
    """A break leaves each end its own part. So a short fiber that is as long from its other end is whole."""
    by_fiber = spans_by_fiber(spans)
    result = []
    for span in spans:
        if span.ending == "short" and _is_as_long_from_the_other_end(span, by_fiber[span.shot.number]):
            span = replace(span, ending=_whole_ending(span))
        result.append(span)
    return result


def scaled_by_closures(spans: Sequence[Span], closures_m: Sequence[float]) -> list[Span]:
    """Settle each shot whose far end does not give its length. A longer fiber has every closure further out."""
    by_fiber = spans_by_fiber(spans)
    result = []
    for span in spans:
        same_fiber = by_fiber[span.shot.number]
        if span.ending in ("broken", "unseen"):
            lengths_m = [other.length_m for other in same_fiber if other.is_whole]
            length_m = lengths_m[0] if lengths_m else _length_by_closures_m(span, closures_m)
            span = span.with_length(length_m, span.ending)
        elif span.ending != "reel" and not _is_as_long_from_the_other_end(span, same_fiber):
            span = _whole_or_broken(span, same_fiber, closures_m)
        result.append(span)
    return result


def _whole_or_broken(span: Span, same_fiber: list[Span], closures_m: Sequence[float]) -> Span:
    needed_m = _length_by_closures_m(span, closures_m)
    if needed_m > span.length_m + 2 * span.tolerance_m:
        return _broken(span, needed_m)
    if span.ending == "end":
        return span
    as_whole = span.events_at(closures_m)
    as_broken = span.with_length(span.cable_m, "broken").events_at(closures_m)
    if as_broken > as_whole or any(other.ending == "broken" for other in same_fiber):
        return _broken(span, span.cable_m)
    is_nearly_usual = span.cable_m - span.length_m <= INDEX_ERROR * span.cable_m + span.tolerance_m
    if as_whole > as_broken or is_nearly_usual:
        return replace(span, ending=_whole_ending(span))
    return span


def _broken(span: Span, length_m: float) -> Span:
    """Light that goes on past the cable's end is no break, whatever the connector before it was."""
    if span.shot.light_end_m > span.first_m + length_m:
        return span
    return span.with_length(length_m, "broken")


def _length_by_closures_m(span: Span, closures_m: Sequence[float]) -> float:
    """Return the fiber's length that puts most of its events at closures, or the span's own if none does better."""
    best_m = span.length_m
    best_count = span.events_at(closures_m) + _FEWEST_FOR_A_SCALE - 1
    if best_count >= len(span.cable_events):
        return best_m
    for event, closure_m in itertools.product(span.cable_events, closures_m):
        from_the_start_m = span.cable_m - closure_m if span.shot.end else closure_m
        length_m = span.cable_m * (event.position_m - span.first_m) / from_the_start_m
        if abs(length_m - span.cable_m) > LENGTH_SPREAD * span.cable_m:
            continue
        count = span.with_length(length_m, span.ending).events_at(closures_m)
        if count > best_count:
            best_m = length_m
            best_count = count
    return best_m


def _whole_ending(span: Span) -> Ending:
    return "reel" if span.last_m < span.shot.light_end_m else "end"


def _is_as_long_from_the_other_end(span: Span, same_fiber: list[Span]) -> bool:
    for other in same_fiber:
        allowed_m = INDEX_ERROR * span.cable_m + max(span.tolerance_m, other.tolerance_m)
        reaches_the_end = other.ending not in ("broken", "unseen")
        if (
            other.shot.end != span.shot.end
            and reaches_the_end
            and abs(other.length_m - span.length_m) <= allowed_m
        ):
            return True
    return False


def spans_by_fiber(spans: Sequence[Span]) -> dict[int, list[Span]]:
    """Group spans by the number of their fiber."""
    by_fiber = defaultdict(list)
    for span in spans:
        by_fiber[span.shot.number].append(span)
    return by_fiber

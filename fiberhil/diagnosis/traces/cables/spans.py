"""Where each shot shows the cable. Every shot has its own reels and scale, so an unusual shot affects no other."""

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

# A shot is laid on the cable in the way that costs least. The usual reels with the usual length cost nothing.
# The cost of a connector that does not show where the other shots have it:
_HIDDEN_CONNECTOR_COST = 1.0
# The cost of another reel, or of none:
_OTHER_REEL_COST = 1.5
# The cost of another length. It rises to twice this at the largest difference that ribbons can have.
_OTHER_LENGTH_COST = 1.0
# This is taken off the cost for each event that then lies at a closure.
_CLOSURE_REWARD = 0.75
# Another length must put this many more events at closures. A single one could be a bend that falls there by chance.
_FEWEST_FOR_A_SCALE = 2


@dataclass(frozen=True, eq=False)
class Span:
    """The part of one shot that shows the cable.

    Attributes
    ----------
    shot : Shot
        The trace.
    first_m, last_m : float
        [m] Where the cable begins and ends on the trace. For a broken fiber, `last_m` is where it should end.
    cable_m : float
        [m] The cable's usual length. The span is stretched to it, so that all fibers have their closures together.
    ending : Ending
        What the shot shows at the cable's far end.
    has_usual_reels : bool
        Whether it was shot through the same reels as most shots from its end.
    """

    shot: Shot
    first_m: float
    last_m: float
    cable_m: float
    ending: Ending
    has_usual_reels: bool = False

    @property
    def length_m(self) -> float:
        """[m] This fiber's own length."""
        return self.last_m - self.first_m

    @property
    def is_whole(self) -> bool:
        return self.ending in ("reel", "end")

    @property
    def receive_m(self) -> float:
        """[m] The length of its receive reel, or 0."""
        return self.shot.light_end_m - self.last_m if self.ending == "reel" else 0.0

    @property
    def tolerance_m(self) -> float:
        """[m] How far one of its events may lie from the place that the other shots give it."""
        return self.shot.analysis.tolerance_m(self.cable_m)

    @property
    def scale(self) -> float:
        """Meters of cable for each meter of the trace, which is negative from end B."""
        direction = -1 if self.shot.end else 1
        return direction * self.cable_m / self.length_m

    @property
    def origin_m(self) -> float:
        """[m] Where the trace's zero lies along the cable."""
        start_m = self.cable_m if self.shot.end else 0.0
        return start_m - self.scale * self.first_m

    @property
    def stretch(self) -> Stretch:
        analysis = self.shot.analysis
        return Stretch(analysis, self.first_m, self.last_m, self.origin_m, self.scale, self.shot.name)

    def on_cable(self, trace_m: float) -> float:
        """Return where a place on the trace lies along the cable, from end A [m]."""
        return self.origin_m + self.scale * trace_m

    def on_trace(self, cable_m: float) -> float:
        """Return where a place along the cable lies on the trace [m]."""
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
    """A place on the trace at which the cable may begin or end, and the cost of assuming so."""

    position_m: float
    cost: float
    ending: Ending = "reel"

    @property
    def is_usual_receive_reel(self) -> bool:
        return self.cost == 0 and self.ending == "reel"


def lay_on_cable(shot: Shot, extent: Extent, closures_m: Sequence[float] = ()) -> Span | None:
    """Find where a shot shows the cable.

    Parameters
    ----------
    shot : Shot
        A shot that is not unfit.
    extent : Extent
        The cable's length, and the usual reels.
    closures_m : sequence of float, optional
        [m] Known closures, which help to place a shot that has other reels.

    Returns
    -------
    Span or None
        None if the shot is of another cable.
    """
    reels = extent.reels[shot.end]
    starts = _possible_starts(shot, reels)
    if reels.launch.length_m and (extent.is_cut or _shows_a_known_launch_reel(shot, reels)):
        # Otherwise, a fiber that is broken one reel short of its end would pass for a whole one without a reel.
        starts = [start for start in starts if start.position_m]

    best_span = None
    best_cost = math.inf
    for start, end in itertools.product(starts, _possible_ends(shot, reels)):
        span = Span(shot, start.position_m, end.position_m, extent.length_m, end.ending)
        cost = start.cost + end.cost + _cost_of_its_length(span, end)
        if cost == math.inf:
            continue
        cost -= _CLOSURE_REWARD * span.events_at(closures_m)
        if cost < best_cost:
            best_cost = cost
            has_usual_reels = start.cost + end.cost == 0
            best_span = replace(span, ending=_ending_of(span, end), has_usual_reels=has_usual_reels)
    if best_span:
        return best_span
    return _without_its_far_end(shot, extent, starts, closures_m)


def _ending_of(span: Span, end: _Bound) -> Ending:
    """A short fiber may be broken. Only the usual receive reel shows, by itself, that it is whole."""
    is_short = span.length_m < span.cable_m - 2 * span.tolerance_m
    if is_short and not end.is_usual_receive_reel:
        return "short"
    return end.ending


def _shows_a_known_launch_reel(shot: Shot, reels: Reels) -> bool:
    joint = shot.analysis.near(reels.launch.length_m)
    return reels.launch.is_known and joint is not None and joint.position_m in shot.connectors_m


def _possible_starts(shot: Shot, reels: Reels) -> list[_Bound]:
    usual_m = reels.launch.length_m
    usual_joint = shot.analysis.near(usual_m)
    if not usual_m:
        starts = [_Bound(0.0, 0)]
    elif usual_joint:
        starts = [_Bound(usual_joint.position_m, 0), _Bound(0.0, _OTHER_REEL_COST)]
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
    if not reels.receive.length_m:
        yield _Bound(shot.light_end_m, 0, "end")
        return

    yield _Bound(shot.light_end_m, _OTHER_REEL_COST, "end")
    usual_m = shot.light_end_m - reels.receive.length_m
    joint = shot.analysis.near(usual_m)
    if joint is None:
        yield _Bound(usual_m, _HIDDEN_CONNECTOR_COST)
    elif joint.reflectance_db is None:
        yield _Bound(joint.position_m, _HIDDEN_CONNECTOR_COST)
    else:
        yield _Bound(joint.position_m, 0)


def _cost_of_its_length(span: Span, end: _Bound) -> float:
    difference_m = abs(span.length_m - span.cable_m)
    if span.length_m <= 0:
        return math.inf
    if difference_m <= 2 * span.tolerance_m:
        return 0.0
    # A hidden connector is accepted only at the usual length. Otherwise any break could be explained by one.
    spread = INDEX_ERROR if end.cost == _HIDDEN_CONNECTOR_COST else LENGTH_SPREAD + INDEX_ERROR
    allowed_m = spread * span.cable_m + span.tolerance_m
    if difference_m > allowed_m:
        return math.inf
    return _OTHER_LENGTH_COST * (1 + difference_m / allowed_m)


def _without_its_far_end(
    shot: Shot, extent: Extent, starts: list[_Bound], closures_m: Sequence[float]
) -> Span | None:
    """Lay a shot that does not show the cable's far end. Return None if it is of another cable."""
    reels = extent.reels[shot.end]
    ending: Ending = "broken" if shot.analysis.end_seen else "unseen"

    def span_from(start: _Bound) -> Span:
        return Span(shot, start.position_m, start.position_m + extent.length_m, extent.length_m, ending)

    def cost_of(start: _Bound) -> float:
        return start.cost - _CLOSURE_REWARD * span_from(start).events_at(closures_m)

    span = span_from(min(starts, key=cost_of))
    overhang_m = 0.0
    if not shot.analysis.end_seen:
        # The trace may stop inside the receive reel, behind a connector that does not show.
        overhang_m = reels.receive.length_m + LENGTH_SPREAD * extent.length_m
    is_of_a_longer_cable = shot.light_end_m > span.last_m + overhang_m + span.tolerance_m
    if is_of_a_longer_cable:
        return None

    has_a_receive_reel = any(end.is_usual_receive_reel for end in _possible_ends(shot, reels))
    looks_whole = has_a_receive_reel and span.events_between(span.first_m, shot.light_end_m)
    is_of_a_shorter_cable = looks_whole and closures_m and not span.events_at(closures_m)
    if is_of_a_shorter_cable:
        return None
    return span


def confirmed_by_the_other_end(spans: Sequence[Span]) -> list[Span]:
    """Mark a short fiber as whole if it is just as long from its other end. A break would leave each end its own part."""
    by_fiber = spans_by_fiber(spans)
    result = []
    for span in spans:
        if span.ending == "short" and _is_as_long_from_the_other_end(span, by_fiber[span.shot.number]):
            span = replace(span, ending=_whole_ending(span))
        result.append(span)
    return result


def scaled_by_closures(spans: Sequence[Span], closures_m: Sequence[float]) -> list[Span]:
    """Decide the length of each fiber whose far end does not show it.

    A fiber that is longer than the rest has every closure further out, so its closures give its length.

    Parameters
    ----------
    spans : sequence of Span
        The shots of one fiber, or of many.
    closures_m : sequence of float
        [m] The closures along the cable.
    """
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
    """Decide by its closures whether a fiber without a receive reel is whole. If they cannot tell, it stays "short"."""
    needed_m = _length_by_closures_m(span, closures_m)
    if needed_m > span.length_m + 2 * span.tolerance_m:
        return _broken(span, needed_m)
    if span.ending == "end":
        return span

    matches_if_whole = span.events_at(closures_m)
    matches_if_broken = span.with_length(span.cable_m, "broken").events_at(closures_m)
    is_broken_in_another_shot = any(other.ending == "broken" for other in same_fiber)
    if matches_if_broken > matches_if_whole or is_broken_in_another_shot:
        return _broken(span, span.cable_m)
    is_nearly_usual = span.cable_m - span.length_m <= INDEX_ERROR * span.cable_m + span.tolerance_m
    if matches_if_whole > matches_if_broken or is_nearly_usual:
        return replace(span, ending=_whole_ending(span))
    return span


def _broken(span: Span, length_m: float) -> Span:
    """Return the span as that of a broken fiber of this length, unless its light goes on past that length."""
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
        if other.shot.end == span.shot.end or other.ending in ("broken", "unseen"):
            continue
        allowed_m = INDEX_ERROR * span.cable_m + max(span.tolerance_m, other.tolerance_m)
        if abs(other.length_m - span.length_m) <= allowed_m:
            return True
    return False


def spans_by_fiber(spans: Sequence[Span]) -> dict[int, list[Span]]:
    """Group spans by the number of their fiber."""
    by_fiber = defaultdict(list)
    for span in spans:
        by_fiber[span.shot.number].append(span)
    return by_fiber

"""Which places along a cable are closures, and which are bends.

The splice limit applies at a closure, and a tighter limit anywhere else. A closure has a splice on every fiber,
although many are too good to be listed. A bend loses more at a longer wavelength, and a splice does not.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.places import CommonPlace, Sighting, common_places
from fiberhil.diagnosis.traces.cables.spans import Span, spans_by_fiber
from fiberhil.diagnosis.traces.fibers.combining import BEND_EXCESS_DB
from fiberhil.diagnosis.traces.measure.analysis import Step

# With fewer fibers, any step could be at a closure whose other splices do not show.
FEWEST_FOR_BENDS = 4
# At least this share of the fibers list a closure's splice. The others' splices are too good to be found.
_CLOSURE_SHARE = 1 / 3
# Where few fibers list an event, this many of the others are measured at its place.
_OTHER_FIBERS = 8

# The one-way loss [dB] of a sound splice. The first is between ordinary fibers, as on a real cable. The second is
# assumed for fibers of one batch that were spliced as well as can be.
_ORDINARY_SPLICE = NormalDist(0.03, 0.06)
_BEST_SPLICE = NormalDist(0.012, 0.01)
# The standard deviation of a step that is measured on real plain fiber, beyond that of the noise.
_PLAIN_FIBER_DB = 0.003
# One measurement counts for no more than this, since an unlisted event nearby can spoil it.
_MOST_LOG_ODDS = 4.0
# It is assumed that a fiber has this many splices for each bend.
SPLICES_PER_BEND = 100.0

_SpansByFiber = dict[int, list[Span]]


class Closures(NamedTuple):
    """Places along the cable [m]. Those before its start or past its end lie in the reels.

    `crushes_m` are where many fibers are bent, which may be at a closure too.
    """

    closures_m: tuple[float, ...]
    crushes_m: tuple[float, ...]


class _Place(NamedTuple):
    """A place at which some fibers list an event.

    Attributes
    ----------
    fibers : set of int
        The fibers that list an event there.
    bent : set of int
        Those of them whose loss grows with wavelength.
    lit : int
        How many fibers carry light there. The count stops once more of them would change nothing.
    largest_db : float
        [dB] The largest loss that any shot lists there.
    """

    position_m: float
    fibers: set[int]
    bent: set[int]
    lit: int
    largest_db: float

    @property
    def many_fibers(self) -> float:
        return max(_CLOSURE_SHARE * self.lit, 2)

    @property
    def is_crush(self) -> bool:
        return len(self.bent) >= self.many_fibers

    @property
    def is_listed_closure(self) -> bool:
        needed = 1 if self.lit < FEWEST_FOR_BENDS else self.many_fibers
        return len(self.fibers - self.bent) >= needed


def listed_closures_m(spans: Sequence[Span]) -> list[float]:
    """Return the closures [m] at which many of these shots list an event."""
    return [place.position_m for place in _places(spans, spans_by_fiber(spans)) if place.is_listed_closure]


def find_closures(spans: Sequence[Span], limits: Limits) -> Closures:
    """Find every closure, also where few fibers list an event.

    Parameters
    ----------
    spans : sequence of Span
        The shots of all fibers, from both ends and at every wavelength.
    limits : Limits
        A place is examined only if its loss would fail as a bend.
    """
    by_fiber = spans_by_fiber(spans)
    closures_m = []
    crushes_m = []
    undecided = []
    for place in _places(spans, by_fiber):
        if place.is_crush:
            crushes_m.append(place.position_m)
        if place.is_listed_closure:
            closures_m.append(place.position_m)
        elif place.largest_db > limits.mid_span_db:
            undecided.append(place)

    # At a closure, the fibers that list no event still show a small step. On plain fiber they show none.
    all_places_m = closures_m + [place.position_m for place in undecided]
    for place in undecided:
        other_places_m = [position_m for position_m in all_places_m if position_m != place.position_m]
        steps = _steps_of_other_fibers(by_fiber, place, other_places_m)
        if _prior_log_odds(place) + _log_odds_of_splices(steps) > 0:
            closures_m.append(place.position_m)
    return Closures(tuple(sorted(closures_m)), tuple(crushes_m))


def _places(spans: Sequence[Span], by_fiber: _SpansByFiber) -> list[_Place]:
    """Gather the events of all shots into places, in order of position."""
    sightings = []
    losses_db = []
    for span in spans:
        for event in [*span.cable_events, *span.launch_events, *span.receive_events]:
            sightings.append(Sighting(span.on_cable(event.position_m), span.tolerance_m, span.shot.number))
            losses_db.append(event.loss_db or 0.0)

    places = []
    for common in common_places(sightings):
        lossy = {sightings[member].owner for member in common.members if losses_db[member] > BEND_EXCESS_DB}
        bent = {
            number for number in lossy if _growth_db(by_fiber[number], common.position_m) > BEND_EXCESS_DB
        }
        largest_db = max(losses_db[member] for member in common.members)
        places.append(
            _Place(common.position_m, common.owners, bent, _count_lit(by_fiber, common), largest_db)
        )
    return places


def _count_lit(by_fiber: _SpansByFiber, place: CommonPlace) -> int:
    lit = 0
    for spans in by_fiber.values():
        if any(span.is_lit_at(place.position_m) for span in spans):
            lit += 1
        # Stop once too few of them list the event. That saves time, since a large cable has many lone events.
        if lit >= FEWEST_FOR_BENDS and _CLOSURE_SHARE * lit > len(place.owners):
            break
    return lit


def _step_at(span: Span, cable_m: float, other_places_m: Sequence[float] = ()) -> Step | None:
    """Measure a shot at a place on the cable, between lines that stop at its own events and at the other places."""
    stops_m = [span.on_trace(place_m) for place_m in other_places_m]
    return span.shot.analysis.step_at(span.on_trace(cable_m), stops_m)


def _growth_db(spans: list[Span], cable_m: float) -> float:
    """Return how much more a fiber loses at its longest wavelength than at its shortest, or 0 if it has only one."""
    by_end = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.shot.wavelength_nm):
        by_end[span.shot.end].append(span)
    growths_db = []
    for from_one_end in by_end.values():
        if len(from_one_end) < 2:
            continue
        short = _step_at(from_one_end[0], cable_m)
        long = _step_at(from_one_end[-1], cable_m)
        if short and long:
            growths_db.append(long.loss_db - short.loss_db)
    if not growths_db:
        return 0.0
    return float(np.mean(growths_db))


def _steps_of_other_fibers(by_fiber: _SpansByFiber, place: _Place, other_places_m: list[float]) -> list[Step]:
    """Measure some fibers that list no event at a place, each from the ends that it has.

    The lines stop at `other_places_m`, since a closure nearby would otherwise add its own step.
    """
    # Fibers of about the same length come first, since the fibers of a ribbon have their closures at the same places.
    own_length_m = by_fiber[min(place.fibers)][0].length_m
    other_fibers = [spans for number, spans in by_fiber.items() if number not in place.fibers]
    other_fibers.sort(key=lambda spans: abs(spans[0].length_m - own_length_m))

    steps = []
    measured_fibers = set()
    for spans in other_fibers:
        shortest_nm = min(span.shot.wavelength_nm for span in spans)  # a bend shows least there
        for span in spans:
            if span.shot.wavelength_nm != shortest_nm:
                continue
            step = _step_at(span, place.position_m, other_places_m)
            if step:
                steps.append(step)
                measured_fibers.add(span.shot.number)
        if len(measured_fibers) == _OTHER_FIBERS:
            break
    return steps


def _prior_log_odds(place: _Place) -> float:
    """Return the log odds of a splice against a bend, by the size of the listed step alone.

    A step that is too large for a sound splice, or that grows with wavelength, is as likely to be either.
    """
    if place.fibers == place.bent:
        return 0.0
    log_odds = math.log(SPLICES_PER_BEND) - _ORDINARY_SPLICE.zscore(place.largest_db) ** 2 / 2
    return max(log_odds, 0.0)


def _log_odds_of_splices(steps: list[Step]) -> float:
    """Return the log likelihood ratio of these steps: at a closure, against on plain fiber."""
    log_odds_by_kind = []
    for splice in (_ORDINARY_SPLICE, _BEST_SPLICE):
        total = 0.0
        for step in steps:
            noise = NormalDist(0, math.hypot(step.sigma_db, _PLAIN_FIBER_DB))
            log_odds = _log_density(splice + noise, step.loss_db) - _log_density(noise, step.loss_db)
            total += min(max(log_odds, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)
        log_odds_by_kind.append(total)
    return max(log_odds_by_kind)


def _log_density(distribution: NormalDist, value: float) -> float:
    """Return the logarithm of a normal density, without the constant that all of them share."""
    return -math.log(distribution.stdev) - distribution.zscore(value) ** 2 / 2

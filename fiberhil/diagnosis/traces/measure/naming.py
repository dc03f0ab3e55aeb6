"""Name each event by its loss and reflectance. The prior odds are those of links in service, where faults are rare."""

import math
from dataclasses import replace

from fiberhil.core.faults import FIBER_FAULTS
from fiberhil.diagnosis.models.tracenet.detections import Edge
from fiberhil.diagnosis.traces.measure.events import SMOOTH, Event

# The assumed share of each kind among the steps, and among the peaks, of links in service.
_STEP_PRIORS = {"splice": 0.97, "bad-splice": 0.02, "bend": 0.008, "tap": 0.002}
_PEAK_PRIORS = {"connector": 0.95, "dirty-connector": 0.04, "reflector": 0.01}
# The ranges of healthy splices and connectors. Those of the faults are in `FIBER_FAULTS`.
_HEALTHY_LOSS_RANGES_DB = {"splice": (0.0, 0.2), "connector": (0.0, 0.6)}
_HEALTHY_REFLECTANCE_RANGE_DB = (-75.0, -40.0)
# About the accuracy that OTDRs' data sheets give for a reflectance.
_REFLECTANCE_SIGMA_DB = 2.0
# The standard deviation that unlike fibers add to a one-way loss.
_MISMATCH_SIGMA_DB = 0.08
# The share of each kind that lies outside its range, so that no measurement rules a kind out altogether.
_OUTLIER_SHARE = 0.003
# An echo takes no light from the fiber, so a peak that loses more than this is not a ghost.
GHOST_LOSS_DB = 0.1


def named(events: list[Event], edges: list[Edge]) -> list[Event]:
    """Name every event of a trace.

    Parameters
    ----------
    events : list of Event
        The measured events. The first is the OTDR's own connector, and the last is the fiber's end.
    edges : list of Edge
        The edge of each, with the network's probabilities that it is a ghost, a splitter or a branch's end.
    """
    named_events = [events[0].known_as("connector")]
    is_behind_splitter = False
    for event, edge in zip(events[1:-1], edges[1:-1], strict=True):
        event = named_by_odds(event, _odds_of_all_kinds(event, edge, is_behind_splitter))
        named_events.append(event)
        if event.kind == "splitter":
            is_behind_splitter = True
    named_events.append(events[-1].known_as("end"))
    return named_events


def named_by_odds(event: Event, odds: dict[str, float] | None = None) -> Event:
    """Name an event by the odds of each kind. With no odds given, it cannot be a splitter, a branch's end or a ghost."""
    event = event.with_odds(odds or _odds_of_plain_kinds(event))
    # One wavelength cannot tell a bend or a tap from a bad splice.
    if event.kind in SMOOTH and event.kind != "splice":
        return replace(event, kind="bad-splice")
    return event


def _odds_of_all_kinds(event: Event, edge: Edge, is_behind_splitter: bool) -> dict[str, float]:
    """Take the odds of a splitter, a branch's end and a ghost from the network. The plain kinds share the rest."""
    odds = {"splitter": edge.splitter}
    if is_behind_splitter:
        odds["branch-end"] = edge.branch_end
    if event.reflectance_db is not None and not event.loses_over(GHOST_LOSS_DB):
        odds["ghost"] = edge.ghost
    rest = max(1 - sum(odds.values()), _OUTLIER_SHARE)
    for kind, probability in _odds_of_plain_kinds(event).items():
        odds[kind] = rest * probability
    return odds


def _odds_of_plain_kinds(event: Event) -> dict[str, float]:
    """Return the probability of each kind of joint or fault, by Bayes' rule from the loss and the reflectance."""
    priors = _STEP_PRIORS if event.reflectance_db is None else _PEAK_PRIORS
    odds = {}
    for kind, prior in priors.items():
        odds[kind] = prior * _loss_likelihood(event, kind) * _reflectance_likelihood(event, kind)
    total = sum(odds.values())
    return {kind: value / total for kind, value in odds.items()}


def _loss_likelihood(event: Event, kind: str) -> float:
    if event.loss_db is None or event.loss_sigma_db is None:
        return 1.0
    range_db = _HEALTHY_LOSS_RANGES_DB.get(kind) or FIBER_FAULTS[kind].loss_range_db
    loss_db = max(event.loss_db, 0)
    if kind == "reflector":
        loss_db = sum(range_db) / 2  # it also loses what it reflects, so its loss says nothing more
    return _density(loss_db, range_db, math.hypot(_MISMATCH_SIGMA_DB, event.loss_sigma_db))


def _reflectance_likelihood(event: Event, kind: str) -> float:
    if event.reflectance_db is None:
        return 1.0
    range_db = _HEALTHY_REFLECTANCE_RANGE_DB
    if kind in FIBER_FAULTS:
        range_db = FIBER_FAULTS[kind].reflectance_range_db
    return _density(event.reflectance_db, range_db, _REFLECTANCE_SIGMA_DB)


def _density(value: float, bounds: tuple[float, float], sigma: float) -> float:
    """Return the density of a uniform distribution that is measured with an error of `sigma`, and has outliers."""
    low, high = bounds
    width = high - low
    to_high = math.erf((high - value) / sigma / math.sqrt(2))
    to_low = math.erf((low - value) / sigma / math.sqrt(2))
    inside = (to_high - to_low) / 2
    widths_outside = max(low - value, value - high, 0) / width
    outliers = _OUTLIER_SHARE / (1 + widths_outside**4)
    return (inside + outliers) / width

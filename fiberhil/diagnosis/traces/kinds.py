"""Say what each measured event is, with a model learnt from simulated traces."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from fiberhil.core.trace import Trace, pulse_length_m
from fiberhil.core.units import Array
from fiberhil.diagnosis.learning.storage import SHIPPED, load_model
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.traces.events import Event

FEATURES = (
    "loss_db", "reflectance_db", "height_db", "is_last", "snr_db", "merged", "saturated", "earlier_events",
    "later_events", "later_reflective", "largest_earlier_db", "later_loss_db", "largest_later_db", "loss_less_later_db",
    "later_losses_grow", "split_misfit_db", "branch_misfit_db", "ghost_distance_pulses", "pulse_decades",
)  # fmt: skip
_NO_REFLECTION_DB = -100.0
_GHOST_LOSS_DB = 0.1


@functools.cache
def shipped_model() -> Model:
    return load_model(SHIPPED / "events")


def ghost_distance_m(position_m: float, events: Sequence[Event]) -> float:
    """Return how far a position lies from the nearest place where the strongest earlier peaks would echo."""
    peaks = sorted(
        (event for event in events if event.reflectance_db and event.position_m < position_m),
        key=lambda event: -(event.reflectance_db or 0),
    )[:4]
    mirrors = {events[0].position_m, *(event.position_m for event in peaks)}
    places = (
        one.position_m + other.position_m - mirror
        for one in peaks
        for other in peaks
        for mirror in mirrors
        if mirror < min(one.position_m, other.position_m)
        and (one.reflectance_db or 0) + (other.reflectance_db or 0) > -90
    )
    return min((abs(place - position_m) for place in places), default=math.inf)


def measures(events: Sequence[Event], trace: Trace, noise_db: float) -> Array:
    """Return a row of `FEATURES` for each event but the first, which is the OTDR's own connector.

    A splitter is known by what follows it: n branches end in steps that add up to 5 log n, about its own.
    """
    pulse_m = pulse_length_m(trace.pulse_width_ns or 1, trace.group_index)
    losses = np.array([event.loss_db or 0 for event in events])
    rows = []
    for place, event in list(enumerate(events))[1:]:
        later, earlier = losses[place + 1 : -1], losses[1:place]
        large = later[later > 0.15]
        source = 1 + int(earlier.argmax()) if len(earlier) else place
        branches = 10 ** (min(losses[place:-1].sum(), 20) / 5)
        rows.append(
            [
                losses[place],
                event.reflectance_db or _NO_REFLECTION_DB,
                event.height_db,
                place == len(events) - 1,
                event.level_db - noise_db,
                "merged" in event.flags,
                "saturated" in event.flags,
                len(earlier),
                len(later),
                sum(other.reflectance_db is not None for other in events[place + 1 :]),
                earlier.max(initial=0),
                later.sum(),
                later.max(initial=0),
                losses[place] - later.sum(),
                np.mean(np.diff(large) > 0) if len(large) > 1 else -1,
                losses[source] - losses[source + 1 : -1].sum(),
                losses[place] + 5 * math.log10(max(1 - 1 / max(branches, 1), 1e-3)),
                min(ghost_distance_m(event.position_m, events[:place]) / max(pulse_m, trace.spacing_m), 50),
                math.log10(trace.pulse_width_ns or 1),
            ]
        )
    return np.array(rows, np.float32).reshape(-1, len(FEATURES))


def classify(events: Sequence[Event], trace: Trace, noise_db: float) -> list[Event]:
    """Return the events with their kinds. The last is the end, and only a splitter has branch ends."""
    model = shipped_model()
    named = [events[0].known_as("connector")]
    split = False
    for event, row in zip(events[1:], model.predict(measures(events, trace, noise_db)[:, None]), strict=True):
        ends = ("end", "cut")
        # An echo is a peak, and takes no light from the fiber.
        lossy = (event.loss_db or 0) > max(_GHOST_LOSS_DB, 3 * (event.loss_sigma_db or 0))
        barred = {*ends, *["branch-end"] * (not split), *["ghost"] * (event.reflectance_db is None or lossy)}
        odds = dict(zip(model.signature.classes, row + 1e-9, strict=True))
        allowed = [kind for kind in odds if (kind in ends if event is events[-1] else kind not in barred)]
        named.append(event.with_odds({kind: odds[kind] for kind in allowed}))
        split |= named[-1].kind == "splitter"
    # A trace alone cannot show that its end is a break.
    return [*named[:-1], dataclasses.replace(named[-1], kind="end")]

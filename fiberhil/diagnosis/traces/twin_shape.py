"""Fit what a twin's receiver does to edges and peaks: its filters and tails, and the effects that some have."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.twin_link import Draft

_TRIALS_A_KEY = 22
_BETTER = 0.93  # an effect is kept if it leaves less than this share of the misfit


class Key(NamedTuple):
    """A key of the receiver, which is searched in its logarithm. A time is tried in multiples of the pulse."""

    name: str
    tried: tuple[float, ...]
    low: float
    high: float


_FILTERS = (
    Key("rise_ns", (), 0.01, 20_000),
    Key("decay_ns", (), 0.01, 20_000),
    Key("recovery_ns", (), 0.01, 20_000),
    Key("tail_db", (), 10, 100),
    Key("tail_db_per_decade", (), 2, 20),
    Key("pulse_stretch", (), 0.5, 3),
)
_EFFECTS = (
    (Key("creep_share", (0.01, 0.1), 1e-4, 0.5), Key("creep_ns", (2, 6), 1, 1e6)),
    (Key("sag_share", (3e-5, 3e-4, 3e-3), 1e-7, 0.1), Key("sag_ns", (5, 40), 1, 1e6)),
    (Key("echo_share", (3e-5, 3e-4), 1e-7, 0.1), Key("echo_ns", (1.5, 2.5, 4, 6, 9), 1, 20_000)),
    (
        Key("overload_ringing_share", (0.01, 0.08, 0.5), 1e-4, 1),
        Key("ringing_period_ns", (0.5, 0.8, 1.2, 1.8, 2.7, 4), 1, 1e5),
        Key("ringing_decay_periods", (0.3,), 0.05, 5),
    ),
    (Key("overshoot_share", (0.02, 0.1), 1e-4, 1), Key("ringing_period_ns", (0.7, 1.5, 3), 1, 1e5)),
)


def fit_filters(draft: Draft, misfit: Callable[[], float]) -> None:
    """Fit the keys that every receiver has, and the true strength of saturated peaks, which their tails show."""
    clipped = [place for place, event in enumerate(draft.events) if "saturated" in event.flags]
    # The OTDR's own connector and the end are those most often saturated, and they differ.
    groups = [group for group in (clipped[:1], clipped[1:]) if group]
    start = [math.log(max(draft.receiver[key.name], key.low)) for key in _FILTERS]
    start += [draft.reflectances_db[group[-1]] / 10 for group in groups]

    def cost(values: Array) -> float:
        _set(draft, _FILTERS, values)
        for group, value in zip(groups, values[len(_FILTERS) :], strict=True):
            for place in group:
                draft.reflectances_db[place] = float(np.clip(10 * value, -80, -0.5))
        return misfit()

    _minimize(cost, start, [0.7, 0.7, 0.7, -0.15, 0.3, 0.1, *(0.8 for _ in groups)])


def fit_effects(draft: Draft, misfit: Callable[[], float], is_plausible: Callable[[], bool]) -> None:
    """Try each effect that only some receivers have, and keep those that the trace bears out."""
    pulse_ns = draft.receiver["reference_pulse_ns"]
    for effect in _EFFECTS:
        keys = [key for key in effect if key.name not in draft.receiver]
        before, without = dict(draft.receiver), misfit()
        tried = [
            [math.log(value * (pulse_ns if key.name.endswith("_ns") else 1)) for value in key.tried]
            for key in keys
        ]

        def cost(values: Array, keys: list[Key] = keys) -> float:
            _set(draft, keys, values)
            return misfit()

        start = min(map(np.array, itertools.product(*tried)), key=cost)
        helps = (
            cost(start) < without and _minimize(cost, list(start), [0.5 for _ in keys]) < _BETTER * without
        )
        if not (helps and is_plausible()):
            draft.receiver.clear()
            draft.receiver.update(before)


def _set(draft: Draft, keys: Sequence[Key], values: Array) -> None:
    for key, value in zip(keys, values, strict=False):
        draft.receiver[key.name] = float(np.clip(math.exp(min(value, 20)), key.low, key.high))


def _minimize(cost: Callable[[Array], float], start: list[float], steps: list[float]) -> float:
    """Leave the draft at the best values found, and return their cost."""
    options = {
        "initial_simplex": np.vstack([start, start + np.diag(steps)]),
        "maxfev": _TRIALS_A_KEY * len(start),
    }
    return cost(optimize.minimize(cost, start, method="Nelder-Mead", options=options).x)

"""Fit what a twin's receiver does to edges and peaks: its filters and tails, and the effects that some have."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy import optimize

from fiberhil.core.units import Array
from fiberhil.diagnosis.twins.link.draft import MAX_REFLECTANCE_DB, Draft
from fiberhil.diagnosis.twins.link.receiver import RANGES, Range, Receiver, usual_filters
from fiberhil.diagnosis.twins.link.residuals import Residuals
from fiberhil.diagnosis.twins.link.target import Target

# The step of the finite differences. It must be wider than the rounding of a scenario's values.
_PROBE = 0.02
# A search ends when a step lowers the cost by less than this share, or after this many steps.
_SETTLED = 0.003
_MAX_STEPS = 15
# The last search goes further. On a noisy trace, most of the cost is noise that no step can lower.
_FINELY_SETTLED = 1e-4
# Each start of a search gets this many steps, and only the one that then leads goes on.
_TRIAL_STEPS = 10
# A logarithm is held under this, far past every range, so that a wild step of the search cannot overflow.
_LARGEST_LOGARITHM = 20
# The network may misplace an edge by this share of a pulse.
_SHIFT_RANGE_PULSES = Range(-0.25, 0.25)
# An effect is kept if it leaves less than this share of the cost.
_BETTER = 0.9

# The keys of each effect, with the values from which its fit may start. Times are in multiples of the pulse.
_Effect = dict[str, tuple[float, ...]]
_EFFECTS: tuple[_Effect, ...] = (
    {"creep_share": (0.01, 0.1), "creep_ns": (2, 6)},
    {"sag_share": (3e-5, 3e-4, 3e-3), "sag_ns": (5, 40)},
    {"echo_share": (3e-5, 3e-4), "echo_ns": (1.5, 2.5, 4, 6, 9)},
    {
        "overload_ringing_share": (0.01, 0.08, 0.5),
        "ringing_period_ns": (0.5, 0.8, 1.2, 1.8, 2.7, 4),
        "ringing_decay_periods": (0.3,),
    },
    {"overshoot_share": (0.02, 0.1), "ringing_period_ns": (0.7, 1.5, 3)},
)


def shape_cost(draft: Draft, target: Target) -> float:
    """Return the sum of squares that the fits of this module minimize."""
    return float(np.sum(target.shape_residuals(draft) ** 2))


def fit_filters(draft: Draft, target: Target) -> None:
    """Fit the keys that every receiver has, and those of the effects that the draft has so far."""
    _fit(draft, target, guesses=[{}])


def refine_filters(draft: Draft, target: Target) -> None:
    """Fit the same keys as `fit_filters`, but more finely, and only from where they are now."""
    search = _Search(draft, target, _shape_keys(draft.receiver))
    search.apply(search.minimized(search.vector_of(draft.receiver), _MAX_STEPS, _FINELY_SETTLED))


def fit_effects(draft: Draft, target: Target, is_plausible: Callable[[], bool]) -> None:
    """Try each effect that only some receivers have, and keep those that the trace cannot be matched without.

    `is_plausible` is asked after each effect that fits better, and can reject the draft as it then is.
    """
    added = []
    least_cost = target.least_shape_cost(draft)
    for effect in _EFFECTS:
        new_keys = {key: starts for key, starts in effect.items() if key not in draft.receiver}
        before = draft.state()
        cost_without = shape_cost(draft, target)
        if least_cost > _BETTER * cost_without:  # what is left is noise and ripple, which no effect can fit
            break
        cost_with = _fit(draft, target, _guesses(new_keys, draft.receiver["reference_pulse_ns"]))
        if cost_with < _BETTER * cost_without and is_plausible():
            added.append(new_keys)
        else:
            draft.restore(before)

    # An effect may only have helped the search to escape a local minimum, or have stood in for a later effect.
    for new_keys in reversed(added):
        before = draft.state()
        cost_with = shape_cost(draft, target)
        for key in new_keys:
            del draft.receiver[key]
        cost_without = _fit(draft, target, guesses=[{}])
        if cost_with < _BETTER * cost_without:
            draft.restore(before)


def _guesses(effect: _Effect, pulse_ns: float) -> list[Receiver]:
    """Return every combination of an effect's starting values."""
    guesses = []
    for values in itertools.product(*effect.values()):
        guess = dict(zip(effect, values, strict=True))
        for key in guess:
            if key.endswith("_ns"):
                guess[key] *= pulse_ns
        guesses.append(guess)
    return guesses


def _fit(draft: Draft, target: Target, guesses: list[Receiver]) -> float:
    """Fit the draft's filters and effects, and the keys of the guesses. Leave it at the best fit, and return its cost.

    The search is local, so it is tried from three sets of filters, each with the guess that suits it best.
    """
    receiver = dict(draft.receiver)
    usual = usual_filters(receiver["reference_pulse_ns"])
    sharp = usual | {"rise_ns": usual["rise_ns"] / 10, "decay_ns": usual["decay_ns"] / 10}
    search = _Search(draft, target, _shape_keys(receiver | guesses[0]))

    trials = []
    for filters in ({}, usual, sharp):
        starts = [search.vector_of(receiver | filters | guess) for guess in guesses]
        trials.append(search.minimized(min(starts, key=search.cost), _TRIAL_STEPS))
    best = search.minimized(min(trials, key=search.cost), _MAX_STEPS)
    return search.cost(best)


def _shape_keys(receiver: Receiver) -> list[str]:
    """Return the keys of the filters, and then those of the effects that a receiver has."""
    keys = list(usual_filters(receiver["reference_pulse_ns"]))
    for key in itertools.chain(*_EFFECTS):
        if key in receiver and key not in keys:
            keys.append(key)
    return keys


class _Search:
    """Least squares over some keys of a draft's receiver, and over what must move when they do.

    A slower receiver delays every edge and lowers every peak, and the strength of a saturated peak shows only in its
    tail. So the vector holds the logarithm of each key, then a shift of all edges in pulses, and then a rise of the
    reflectances in bels for each group of events.
    """

    def __init__(self, draft: Draft, target: Target, keys: list[str]) -> None:
        self._draft = draft
        self._target = target
        self._keys = keys
        self._initial = draft.state()
        clipped = [index for index, event in enumerate(draft.events) if "saturated" in event.flags]
        unclipped = [index for index in range(len(draft.events)) if index not in clipped]
        # The OTDR's own connector and the end are most often saturated, and by different amounts.
        self._groups = [group for group in (clipped[:1], clipped[1:], unclipped) if group]

    def vector_of(self, receiver: Receiver) -> Array:
        """Return the vector of a receiver, with the edges and the reflectances where they were at first."""
        logarithms = [math.log(RANGES[key].clip(receiver[key])) for key in self._keys]
        return np.concatenate([logarithms, np.zeros(1 + len(self._groups))])

    def cost(self, vector: Array) -> float:
        """Set the draft to a vector, and return its cost."""
        self.apply(vector)
        return shape_cost(self._draft, self._target)

    def minimized(self, start: Array, max_steps: int, settled: float = _SETTLED) -> Array:
        """Return the vector that at most so many steps from `start` lead to, towards a local minimum of the cost."""
        # The solver sizes its first step by its starting point, so it is given the move away from `start`.
        residuals = Residuals(lambda move: self._residuals(start + move), np.full(len(start), _PROBE))
        no_move = np.zeros(len(start))
        solution = optimize.least_squares(
            residuals, no_move, residuals.jacobian, ftol=settled, max_nfev=max_steps
        )
        return start + solution.x

    def _residuals(self, vector: Array) -> Array:
        self.apply(vector)
        return self._target.shape_residuals(self._draft)

    def apply(self, vector: Array) -> None:
        """Set the draft to a vector."""
        draft = self._draft
        logarithms = vector[: len(self._keys)]
        shift_pulses, *rises_bels = vector[len(self._keys) :].tolist()
        for key, logarithm in zip(self._keys, logarithms, strict=True):
            draft.receiver[key] = RANGES[key].clip(math.exp(min(logarithm, _LARGEST_LOGARITHM)))

        pulse_m = draft.trace.pulse_m
        draft.shift_m = pulse_m * _SHIFT_RANGE_PULSES.clip(self._initial.shift_m / pulse_m + shift_pulses)

        for group, rise_bels in zip(self._groups, rises_bels, strict=True):
            for index in group:
                reflectance_db = self._initial.reflectances_db[index] + 10 * rise_bels
                draft.reflectances_db[index] = min(reflectance_db, MAX_REFLECTANCE_DB)

"""Turn a real trace into a scenario, by simulating it, comparing, and correcting what differs."""

import copy
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.twins.link.draft import Draft
from fiberhil.diagnosis.twins.link.levels import correct_levels
from fiberhil.diagnosis.twins.link.noise_floor import correct_noise
from fiberhil.diagnosis.twins.link.scatter import fitted_scatter
from fiberhil.diagnosis.twins.link.shape import fit_effects, fit_filters, refine_filters, shape_cost
from fiberhil.diagnosis.twins.link.target import Figures, Target

# A twin is close to its trace if each of these figures is within its tolerance.
_TOLERANCES_DB = {"excess_rms_db": 0.04, "noise_error_db": 1.0, "peak_error_db": 1.0}
# Each correction of the levels is only approximate, and this many let them settle.
_SETTLING_ROUNDS = 4
# Filters that fit the ripple's spectrum are rejected if they multiply the cost of the shape by this much.
_SPOILED_SHAPE = 3.0


class FittedLink(NamedTuple):
    """The twin of a trace.

    Attributes
    ----------
    tables : dict
        The scenario, as a TOML file holds it.
    figures : dict
        How near the twin comes to the trace. docs/how-to/twins.md defines each figure.
    level_db : array
        [dB] The twin's trace, at the real samples.
    """

    tables: dict[str, Any]
    figures: Figures
    level_db: Array

    @property
    def is_close(self) -> bool:
        for name, tolerance_db in _TOLERANCES_DB.items():
            value_db = self.figures[name]
            if value_db is not None and not abs(value_db) <= tolerance_db:  # NaN is not close
                return False
        return True


def fit_twin(analysis: Analysis) -> FittedLink:
    """Fit a scenario of the link and of the instrument to a trace.

    Parameters
    ----------
    analysis : Analysis
        The trace and its events.

    Raises
    ------
    InputError
        If the trace is unfit, or the simulator does not cover its wavelength.
    """
    if analysis.unfit:
        raise InputError(f"the trace is unfit. {analysis.unfit}")
    draft = Draft(analysis)
    target = Target(analysis, draft.events)

    # Levels and filters depend on each other, so they are fitted in turn.
    correct_levels(draft, target)
    fit_filters(draft, target)
    correct_levels(draft, target)
    correct_noise(draft, target)
    fit_filters(draft, target)

    draft = _with_effects_if_better(draft, target)
    fit_filters(draft, target)  # now that the levels have settled, another start may lead
    target.stride = 1  # so far the shapes may have been simulated on a coarser grid than the trace's
    refine_filters(draft, target)
    _settle(draft, target)
    _correct_scatter(draft, target)
    correct_levels(draft, target)  # because the fit of the scatter may have changed the filters
    _recover_noise_level(draft, target)
    return FittedLink(draft.tables(), target.figures(draft), target.simulated_db(draft))


def _with_effects_if_better(plain: Draft, target: Target) -> Draft:
    """Fit the receiver's rarer effects. They can fit the peaks at the cost of the fiber or the noise, which matter more."""
    with_effects = copy.deepcopy(plain)

    def keeps_the_noise() -> bool:
        # A baseline that sinks too far hides the noise past the end, and the cost of the shape does not show that.
        return abs(target.noise_error_db(with_effects)) < _TOLERANCES_DB["noise_error_db"]

    fit_effects(with_effects, target, keeps_the_noise)
    _settle(with_effects, target)
    miss = _worst_miss(with_effects, target)
    if miss <= 1:
        return with_effects
    _settle(plain, target)
    if _worst_miss(plain, target) < miss:
        return plain
    return with_effects


def _settle(draft: Draft, target: Target) -> None:
    for _ in range(_SETTLING_ROUNDS):
        correct_levels(draft, target)
    correct_noise(draft, target)


def _worst_miss(draft: Draft, target: Target) -> float:
    """Return the largest of the figures, each divided by its tolerance. One that cannot be measured counts as 0."""
    figures = target.figures(draft)
    misses = []
    for name, tolerance_db in _TOLERANCES_DB.items():
        value_db = np.nan_to_num(figures[name] or 0)
        misses.append(abs(value_db) / tolerance_db)
    return max(misses)


def _recover_noise_level(draft: Draft, target: Target) -> None:
    """Correct the noise's level once more if the fit of the scatter has moved it out of tolerance."""
    error_db = abs(target.noise_error_db(draft))
    if error_db <= _TOLERANCES_DB["noise_error_db"]:
        return
    before = draft.state()
    correct_noise(draft, target)
    if not abs(target.noise_error_db(draft)) < error_db:
        draft.restore(before)


def _correct_scatter(draft: Draft, target: Target) -> None:
    """Fit the ripple and the noise. Their spectrum may adjust the filters too, unless that spoils the peaks."""
    receiver_before = draft.receiver
    cost_before = shape_cost(draft, target)
    draft.receiver = receiver_before | fitted_scatter(draft, target, with_filters=True)
    if shape_cost(draft, target) < _SPOILED_SHAPE * cost_before:
        return
    draft.receiver = receiver_before
    draft.receiver = receiver_before | fitted_scatter(draft, target, with_filters=False)

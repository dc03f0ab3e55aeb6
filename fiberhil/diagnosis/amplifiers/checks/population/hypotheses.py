"""What a unit should read now if it were healthy, under each hypothesis about its design.

How the simulated units vary together carries a baseline over to other operating points. This is a Gaussian process
whose mean and covariance are those of a family of simulated units.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.population import coolers, designs, grid, loads
from fiberhil.diagnosis.amplifiers.checks.population.family import Family
from fiberhil.diagnosis.amplifiers.checks.population.points import (
    LAUNCH,
    METER,
    PUMP_READINGS,
    SYMPTOMS,
    Point,
)
from fiberhil.simulator.edfa import AmplifierDesign, ChannelPlan
from fiberhil.simulator.edfa.design import LAYOUTS

_KEPT_FAMILIES = 48  # of about 2 MB each, which is all that there are for units of unknown design
_GAIN_STEP_DB = 2  # gains so near each other share their families
_LEAST_GAIN_DB = 10
# What a change of load does varies only slowly with the gain and the powers.
_LOAD_GAIN_STEP_DB = 2
_LOAD_POWER_STEP_DB = 3
_LOAD_ERROR = (
    0.15  # as a share of what a load adds to each symptom, since the unit is not quite a simulated one
)
_FEW_CHANNELS_RATIO = 0.2  # a change of a few channels moves the readings so far, against a wholly new load
_LOAD_SHARES = {"blocks": 0.65, "scattered": 0.2, "few": 0.15}  # of all changes of load; assumed
_UNCOOLED_ODDS = 1.0  # where the telemetry shows no cooler, a pump is taken to be as likely to have none
_LEAST_ERROR_DB = 0.012  # about one count of a detector
_PATCH_CORDS_DB = 5.0  # the losses of a bench's patch cords are unknown, but the same each time
_PUMP_ERROR_RATIO = 2.0  # the simulation may err twice as far for a pump, since no real one has been measured
_CURVED_WITHIN_DB = 10  # a slope changes by about itself in so many dB of input
_LEAST_LOG_ODDS = -12.0  # against the best hypothesis; a less likely one is not worth weighing


class _ModelError(NamedTuple):
    """How far a real unit's readings may lie from any simulated one's, and the prior odds of that.

    Attributes
    ----------
    offset_db : [dB] the standard deviation of an error that is the same at every operating point.
    per_db : [dB/dB] that of an error in the slope against gain, tilt or input.
    per_c : [dB/°C] that of an error in the slope against temperature.
    """

    odds: float
    offset_db: float
    per_db: float
    per_c: float


# A unit may be of the design that is simulated, or only like it, or so unlike that its baseline overrules the simulation.
_UNLIKE = _ModelError(odds=0.05, offset_db=3.0, per_db=0.08, per_c=0.003)
_OF_ONE_DESIGN = (
    _ModelError(odds=0.2, offset_db=0.1, per_db=0.002, per_c=0.0005),
    _ModelError(odds=0.01, offset_db=0.1, per_db=0.04, per_c=0.003),
    _UNLIKE,
)
_OF_ANY_DESIGN = (
    _ModelError(odds=1.0, offset_db=0.1, per_db=0.025, per_c=0.002),
    _ModelError(odds=0.5, offset_db=0.3, per_db=0.1, per_c=0.005),
    _UNLIKE,
)


class Observation(NamedTuple):
    """The symptoms of some operating points in one row [dB], and the variance of each [dB²]."""

    values_db: Array
    variances: Array


class Comparison:
    """The operating points of a baseline and of the present, with the symptoms that all of them have."""

    def __init__(self, baseline: Sequence[Point], present: Sequence[Point]) -> None:
        self.baseline = baseline
        self.present = present
        self.points = [*baseline, *present]
        self.names = [name for name in SYMPTOMS if all(name in point.means_db for point in self.points)]
        self.knows_output = "pd4_dbm" in self.names
        self._columns = [SYMPTOMS.index(name) for name in self.names]

    def flattened(self, table: Array) -> Array:
        """Keep these symptoms of a table whose last axes are (points, `SYMPTOMS`), and join those two axes."""
        return table[..., self._columns].reshape(*table.shape[:-2], -1)

    def observed(self, points: Sequence[Point]) -> Observation:
        """Return the points' symptoms in the order of `flattened`."""
        means_db = [point.means_db[name] for point in points for name in self.names]
        errors_db = [point.errors_db[name] for point in points for name in self.names]
        return Observation(np.array(means_db), np.square(errors_db) + _LEAST_ERROR_DB**2)


class SimulatedUnit(NamedTuple):
    """One unit of a family."""

    family: Family
    number: int


class Hypotheses(NamedTuple):
    """The accounts that can be given of a baseline. Each field has a row for each.

    Attributes
    ----------
    log_odds : given the baseline, against the best hypothesis.
    units : the simulated unit that is most like the baseline, in the hypothesis' family.
    healthy_db : [dB] the symptoms that a healthy unit would have at the present points.
    covariances : [dB²] of those.
    has_other_load : whether the points differ in which channels are lit.
    """

    log_odds: Array
    units: list[SimulatedUnit]
    healthy_db: Array
    covariances: Array
    has_other_load: Array

    def selected(self, is_kept: Array) -> Self:
        """Return only these hypotheses."""
        return self._replace(
            log_odds=self.log_odds[is_kept],
            units=[unit for unit, keep in zip(self.units, is_kept, strict=True) if keep],
            healthy_db=self.healthy_db[is_kept],
            covariances=self.covariances[is_kept],
            has_other_load=self.has_other_load[is_kept],
        )


class _Prior(NamedTuple):
    """One hypothesis before the baseline is seen: the mean and covariance of the symptoms at all points."""

    odds: float
    unit: SimulatedUnit
    mean_db: Array
    covariance: Array
    has_other_load: bool


_shared_family = functools.lru_cache(_KEPT_FAMILIES)(Family)


class Population:
    """Simulated units of a design or, with none given, of any layout that has the gains in use.

    All instances share what has been simulated, and any number of threads may use one.
    """

    def __init__(self, design: AmplifierDesign | None = None, channels: ChannelPlan | None = None) -> None:
        self.design = design
        self.channels = channels or ChannelPlan()
        self.channel_count = len(self.channels.shares())
        # A fiber's table is a file, which may have been edited since another population read it.
        make_family = Family if design and design.fiber.table else _shared_family
        self._own_family = make_family(self.channels, designs.with_other_coils, design)

    def hypotheses(self, comparison: Comparison, load_odds: float) -> Hypotheses:
        """Return those that are worth weighing. `load_odds` are the odds that other channels are lit."""
        hypotheses = _given_the_baseline(self._priors(comparison, load_odds), comparison)
        return hypotheses.selected(hypotheses.log_odds > _LEAST_LOG_ODDS)

    def _families(self, comparison: Comparison) -> dict[Family, Sequence[_ModelError]]:
        """Return each family that the unit may belong to, with the ways in which it may differ from that."""
        families: dict[Family, Sequence[_ModelError]] = {self._own_family: _OF_ONE_DESIGN}
        if self.design:
            return families
        families[_shared_family(self.channels, designs.with_another_fiber)] = _OF_ONE_DESIGN

        highest_db = max(point.conditions.gain_db for point in comparison.points)
        gain_db = _GAIN_STEP_DB * math.ceil(highest_db / _GAIN_STEP_DB)
        gain_db = min(max(gain_db, _LEAST_GAIN_DB), designs.HIGHEST_GAIN_DB)
        may_have_one_stage = set(comparison.names) <= _symptoms_of_one_stage()
        for layout in LAYOUTS:
            if layout != "single-stage" or may_have_one_stage:
                families[_shared_family(self.channels, designs.any_design, layout, gain_db)] = _OF_ANY_DESIGN
        return families

    def _priors(self, comparison: Comparison, load_odds: float) -> list[_Prior]:
        """Return a hypothesis for each family, model error, kind of load and kind of pump."""
        conditions = [point.conditions for point in comparison.points]
        # A design that is given has only one family, and its unit should match that closely.
        spacing = grid.FINE if self.design else grid.COARSE
        interpolation = grid.interpolation(conditions, comparison.knows_output, spacing)
        error_covariances = _error_covariances(comparison)
        baseline = comparison.observed(comparison.baseline)
        uncooled = coolers.without_coolers(comparison.points, comparison.names, self.design)

        priors = []
        for family, model_errors in self._families(comparison).items():
            healthy_db = comparison.flattened(family.healthy(interpolation))
            mean_db = healthy_db.mean(axis=0)
            deviations_db = healthy_db - mean_db
            spread = deviations_db.T @ deviations_db / (len(healthy_db) - 1)
            unit = SimulatedUnit(family, _likest_unit(healthy_db, spread, baseline, comparison))

            load_covariances = _load_covariances(family, comparison) if load_odds else {}
            for error in model_errors:
                covariance = spread + error_covariances[error]
                priors.append(_Prior(error.odds, unit, mean_db, covariance, has_other_load=False))
                for kind, load_covariance in load_covariances.items():
                    odds = error.odds * load_odds * _LOAD_SHARES[kind]
                    priors.append(_Prior(odds, unit, mean_db, covariance + load_covariance, True))
        if uncooled is not None:
            priors += [_with_no_cooler(prior, uncooled) for prior in priors]
        return priors


def _load_covariances(family: Family, comparison: Comparison) -> dict[str, Array]:
    """Return the covariance of what other lit channels add to the symptoms, for each kind of load."""
    nodes = []
    for point in comparison.points:
        nodes.append(
            grid.nearest_node(
                point.conditions, comparison.knows_output, _LOAD_GAIN_STEP_DB, _LOAD_POWER_STEP_DB
            )
        )
    point_of_symptom = np.repeat(np.arange(len(nodes)), len(comparison.names))
    is_same_point = point_of_symptom[:, None] == point_of_symptom  # each point may have a load of its own

    covariances = {}
    for kind, shifts_db in zip(loads.KINDS, comparison.flattened(family.load_shifts(nodes)), strict=True):
        covariance = is_same_point * (shifts_db.T @ shifts_db) / len(shifts_db)
        covariances[kind] = covariance + np.diag(_LOAD_ERROR**2 * covariance.diagonal())
    covariances["few"] = _FEW_CHANNELS_RATIO**2 * covariances["scattered"]
    return covariances


def _with_no_cooler(prior: _Prior, uncooled: coolers.Uncooled) -> _Prior:
    return prior._replace(
        odds=prior.odds * _UNCOOLED_ODDS,
        mean_db=prior.mean_db + uncooled.mean_db,
        covariance=prior.covariance + uncooled.covariance,
    )


@functools.cache
def _symptoms_of_one_stage() -> set[str]:
    return {LAUNCH, METER, *AmplifierDesign(layout="single-stage").features}


def _likest_unit(healthy_db: Array, spread: Array, baseline: Observation, comparison: Comparison) -> int:
    """Return the number of the unit whose own readings are nearest to the baseline's."""
    count = len(baseline.values_db)
    variances = spread.diagonal()[:count] + baseline.variances
    misfits = (healthy_db[:, :count] - baseline.values_db) ** 2 / variances
    is_own_reading = [name not in (LAUNCH, METER) for name in comparison.names] * len(comparison.baseline)
    return int((misfits @ is_own_reading).argmin())


def _given_the_baseline(priors: Sequence[_Prior], comparison: Comparison) -> Hypotheses:
    """Condition each hypothesis on the baseline. All are solved together, which is far quicker than one by one."""
    baseline = comparison.observed(comparison.baseline)
    then = slice(len(baseline.values_db))
    now = slice(len(baseline.values_db), None)
    means_db = np.array([prior.mean_db for prior in priors])
    covariances = np.array([prior.covariance for prior in priors])

    baseline_covariances = covariances[:, then, then] + np.diag(baseline.variances)
    inverses = np.linalg.inv(baseline_covariances)
    departures_db = (baseline.values_db - means_db[:, then])[:, :, None]
    chi_squares = (departures_db * (inverses @ departures_db)).sum(axis=(1, 2))
    log_likelihoods = -(chi_squares + np.linalg.slogdet(baseline_covariances).logabsdet) / 2
    log_odds = np.log([prior.odds for prior in priors]) + log_likelihoods

    weights = covariances[:, now, then] @ inverses
    return Hypotheses(
        log_odds=log_odds - log_odds.max(),
        units=[prior.unit for prior in priors],
        healthy_db=means_db[:, now] + (weights @ departures_db)[:, :, 0],
        covariances=covariances[:, now, now] - weights @ covariances[:, then, now],
        has_other_load=np.array([prior.has_other_load for prior in priors]),
    )


def _error_covariances(comparison: Comparison) -> dict[_ModelError, Array]:
    """Return the covariance of what the simulation gets wrong, for each model error.

    Each symptom has errors of its own, which its operating points share.
    """
    conditions = [point.conditions for point in comparison.points]
    settings_db = np.array([(at.gain_db, at.tilt_db, at.input_dbm) for at in conditions])
    changes_db = settings_db - settings_db.mean(axis=0)
    case_c = np.array([at.case_c for at in conditions])
    changes_c = case_c - case_c.mean()
    bends_db = changes_db[:, -1] ** 2 / _CURVED_WITHIN_DB  # of the input
    # Between each two points, for an error of 1 in each slope:
    by_settings = changes_db @ changes_db.T + np.outer(bends_db, bends_db)
    by_temperature = np.outer(changes_c, changes_c)

    is_pump_reading = np.array([name in PUMP_READINGS for name in comparison.names])
    is_of_the_bench = np.array([name in (LAUNCH, METER) for name in comparison.names])
    scales = np.diag(np.where(is_pump_reading, _PUMP_ERROR_RATIO**2, 1.0))
    patch_cords = np.diag(is_of_the_bench * _PATCH_CORDS_DB**2)

    size = len(conditions) * len(comparison.names)
    covariances = {}
    for error in {*_OF_ONE_DESIGN, *_OF_ANY_DESIGN}:
        between_points = error.offset_db**2 + error.per_db**2 * by_settings + error.per_c**2 * by_temperature
        # The axes are (point, symptom, point, symptom).
        covariance = between_points[:, None, :, None] * scales[:, None, :] + patch_cords[:, None, :]
        covariances[error] = covariance.reshape(size, size)
    return covariances

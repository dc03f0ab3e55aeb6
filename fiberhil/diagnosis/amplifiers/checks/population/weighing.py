"""The odds of no fault, of each fault at each severity, and of each pair of faults."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.faults import AMPLIFIER_FAULTS, COMPONENTS
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.population import grid
from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Comparison, Hypotheses, SimulatedUnit
from fiberhil.diagnosis.amplifiers.checks.population.points import LAUNCH
from fiberhil.diagnosis.amplifiers.checks.population.solving import SOLVED_SEVERITIES_DB

SEVERITIES_DB = np.concatenate(
    [np.arange(-3, -0.09, 0.05), np.arange(0.1, 3, 0.05), np.arange(3, 10.01, 0.1)]
)
_PAIR_STRIDE = 2  # pairs of faults are weighed at every second severity, and only at positive ones
_IS_FOR_PAIRS = (SEVERITIES_DB > 0) & (np.arange(len(SEVERITIES_DB)) % _PAIR_STRIDE == 0)
PAIR_SEVERITIES_DB = SEVERITIES_DB[_IS_FOR_PAIRS]
# The weight of each solved severity in each of `SEVERITIES_DB`, as (solved severities, severities).
_INTERPOLATION = np.array(
    [np.interp(SEVERITIES_DB, SOLVED_SEVERITIES_DB, row) for row in np.eye(len(SOLVED_SEVERITIES_DB))]
)
PLAIN_DB = 1.0  # a fault that does not show at this severity counts as hidden
PLAIN_PLACE = int(SOLVED_SEVERITIES_DB.searchsorted(PLAIN_DB))
SIGNATURE_ERROR = 0.08  # as a share of each symptom, since the unit is not quite the simulated one

_FAULT_ODDS = 0.2  # of each fault, against none
_SECOND_FAULT_ODDS = 0.0015
_NEGATIVE_ODDS = 0.2  # a detector or the VOA can drift either way, but wear mostly takes light away
# An input mostly wanders with its span's loss, and at times changes with the load. These are assumed.
_INPUT_WANDER_DB = 0.5
_INPUT_CHANGE_DB = 3.0
_INPUT_CHANGE_ODDS = 0.4
_SHOWS_SIGMAS = 4  # a fault shows if it moves the readings by so many standard errors
_MISFIT_SIGMAS = 6  # a chi-square that lies so far over its mean explains nothing
_HOPELESS_LOG_ODDS = 12.0  # under the best account; no sum over severities makes up for so much
_NEGLIGIBLE_LOG_ODDS = 6.0  # under the best healthy account, which is a quarter of a percent
_IMPOSSIBLE = -1e9  # log odds that stand for minus infinity in a product of matrices
_LEAST_EXPONENT = -690  # `exp` is slow for results so small that they lose their precision

# The numbers of the look-alike groups that are at fault: none, one or two.
Groups = tuple[int, ...]


class Weighing(NamedTuple):
    """The odds of no fault and of each single fault. Each array has a row for each hypothesis.

    Attributes
    ----------
    hypotheses : those that were weighed.
    signatures_db : for each of their units, what each fault adds, as (faults, solved severities, points, symptoms).
    healthy : the log odds of no fault.
    single : the log odds of each fault at each severity.
    log_priors : of each severity of each fault. They are minus infinity for what cannot happen.
    is_hidden : for each fault, whether these readings would not show it.
    misfits : the chi-square that the best single fault, or none, leaves.
    residuals : the readings less the healthy ones, whitened: their errors are independent, with variance 1.
    signatures : what each fault adds at each solved severity, whitened likewise.
    """

    hypotheses: Hypotheses
    signatures_db: dict[SimulatedUnit, Array]
    healthy: Array
    single: Array
    log_priors: Array
    is_hidden: Array
    misfits: Array
    residuals: Array
    signatures: Array


class Odds(NamedTuple):
    """The odds of each account, summed over the hypotheses.

    Attributes
    ----------
    tables : for each `Groups`, the log odds of each member at each severity.
    is_explained : whether any account explains the readings at all.
    """

    tables: dict[Groups, Array]
    is_explained: bool


def weigh(hypotheses: Hypotheses, comparison: Comparison, faults: tuple[str, ...]) -> Weighing:
    """Weigh no fault, and each of these faults alone, against the present readings."""
    present = comparison.observed(comparison.present)
    departures_db = present.values_db - hypotheses.healthy_db
    variances = present.variances + (SIGNATURE_ERROR * departures_db) ** 2
    roots = np.linalg.cholesky(hypotheses.covariances + variances[:, None] * np.eye(len(present.variances)))
    whitenings = np.linalg.inv(roots)
    residuals = (whitenings @ departures_db[:, :, None])[:, :, 0]
    chi_squares = np.square(residuals).sum(axis=1)
    perfect_fit = hypotheses.log_odds - np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
    healthy = perfect_fit - chi_squares / 2

    # No fault can do better than a perfect fit. Where even that loses to a healthy unit, faults are not simulated.
    may_matter = perfect_fit > healthy.max() - _NEGLIGIBLE_LOG_ODDS
    hypotheses = hypotheses.selected(may_matter)
    whitenings = whitenings[may_matter]
    residuals = residuals[may_matter]
    chi_squares = chi_squares[may_matter]
    healthy = healthy[may_matter]

    signatures_db = _signatures_db(hypotheses.units, comparison, faults)
    flat_signatures_db = {unit: comparison.flattened(table) for unit, table in signatures_db.items()}
    stacked_db = np.array([flat_signatures_db[unit] for unit in hypotheses.units])
    signatures = stacked_db.reshape(len(residuals), -1, residuals.shape[1]) @ whitenings.swapaxes(1, 2)
    signatures = signatures.reshape(stacked_db.shape)

    log_priors = np.array([_log_prior(faults, unit.family.components) for unit in hypotheses.units])
    if LAUNCH not in comparison.names:  # a probe measures the true input
        log_priors[:, faults.index("pd1")] += _log_odds_of_the_true_input(comparison)
    is_possible = log_priors > -np.inf
    log_ratios = _log_likelihood_ratios(signatures, residuals)
    best_log_ratios = log_ratios.max(axis=(1, 2), where=is_possible, initial=0)
    is_faint = np.linalg.norm(signatures[:, :, PLAIN_PLACE], axis=2) < _SHOWS_SIGMAS
    return Weighing(
        hypotheses=hypotheses,
        signatures_db=signatures_db,
        healthy=healthy,
        single=log_ratios + log_priors + (healthy + np.log(_FAULT_ODDS))[:, None, None],
        log_priors=log_priors,
        is_hidden=is_faint & is_possible.any(axis=2),
        misfits=chi_squares - 2 * best_log_ratios,
        residuals=residuals,
        signatures=signatures,
    )


def _signatures_db(
    units: Sequence[SimulatedUnit], comparison: Comparison, faults: tuple[str, ...]
) -> dict[SimulatedUnit, Array]:
    nodes = [grid.nearest_node(point.conditions, comparison.knows_output) for point in comparison.present]
    rows = [COMPONENTS.index(fault) for fault in faults]
    return {unit: unit.family.signatures(unit.number, nodes)[rows] for unit in dict.fromkeys(units)}


def _log_odds_of_the_true_input(comparison: Comparison) -> Array:
    """Return how likely the true input is that each severity of `pd1` implies, against the one that is read.

    A detector that has drifted reads the same as before only if the light has changed by just as much, which is rare.
    But a changed reading is no sign of a drift, since most such changes are real. So the odds are never over 1.
    """
    baseline_dbm = np.array([point.conditions.input_dbm for point in comparison.baseline])
    steps_db = comparison.present[0].conditions.input_dbm - baseline_dbm
    if_drifted = _density_of_input_steps(steps_db[:, None] + SEVERITIES_DB).max(axis=0)
    if_sound = _density_of_input_steps(steps_db).max()
    return np.log(np.minimum(if_drifted / if_sound, 1))


def _density_of_input_steps(steps_db: Array) -> Array:
    """Return a value in proportion to how often a true input changes by so much."""
    wander = np.exp(-((steps_db / _INPUT_WANDER_DB) ** 2) / 2) / _INPUT_WANDER_DB
    change = 1 / (1 + (steps_db / _INPUT_CHANGE_DB) ** 2) / _INPUT_CHANGE_DB
    return wander + _INPUT_CHANGE_ODDS * change


@functools.cache
def _log_prior(faults: tuple[str, ...], components: tuple[str, ...]) -> Array:
    """Return the log probability of each severity of each fault, in a unit that has these components."""
    prior = np.zeros((len(faults), len(SEVERITIES_DB)))
    for place, fault in enumerate(faults):
        if fault in components:
            prior[place, SEVERITIES_DB > 0] = 1
            if AMPLIFIER_FAULTS[fault].lowest_severity_db < 0:
                prior[place, SEVERITIES_DB < 0] = _NEGATIVE_ODDS
    prior /= np.count_nonzero(SEVERITIES_DB > 0)
    return np.log(prior, where=prior > 0, out=np.full(prior.shape, -np.inf))


def _log_likelihood_ratios(signatures: Array, residuals: Array) -> Array:
    """Return how much likelier each fault makes the readings than no fault, as (hypotheses, faults, severities).

    For a signature s and a residual r, the logarithm of that ratio is s·r − s·s / 2. Each s lies between those of two
    solved severities, so the products of the solved ones are enough, and there are far fewer of those.
    """
    with_residual = np.einsum("hfsi,hi->hfs", signatures, residuals)
    with_itself = np.einsum("hfsi,hfsi->hfs", signatures, signatures)
    with_the_next = np.einsum("hfsi,hfsi->hfs", signatures[:, :, :-1], signatures[:, :, 1:])
    products = np.concatenate([with_residual, with_itself, with_the_next], axis=2)
    log_ratios = products.reshape(-1, products.shape[2]) @ _weights_of_the_products()
    return log_ratios.reshape(*products.shape[:2], -1)


@functools.cache
def _weights_of_the_products() -> Array:
    return np.vstack([_INTERPOLATION, -(_INTERPOLATION**2) / 2, -_INTERPOLATION[:-1] * _INTERPOLATION[1:]])


def _pair_log_ratios(signatures: Array, residual: Array, log_weights: Array | float = 0) -> Array:
    """Return the same ratio for every two faults under one hypothesis, as (faults × severities) squared.

    For signatures s and t, that is the ratio of s, plus that of t, less s·t. `log_weights` is added to the ratio of
    each. The table has a million entries, so all of this is done by one product of matrices.
    """
    interpolated = (_INTERPOLATION[:, _IS_FOR_PAIRS].T @ signatures).reshape(-1, len(residual))
    alone = interpolated @ residual - np.square(interpolated).sum(axis=1) / 2 + log_weights
    ones = np.ones(len(alone))
    return np.column_stack([alone, ones, -interpolated]) @ np.column_stack([ones, alone, interpolated]).T


def _is_a_fit(chi_square: float, readings: int) -> bool:
    return bool(chi_square <= readings + _MISFIT_SIGMAS * np.sqrt(2 * readings))


def relative_odds(log_odds: Array) -> Array:
    """Return odds against the best. Those that are as good as zero are raised a little, which keeps `exp` quick."""
    return np.exp(np.maximum(log_odds - log_odds.max(), _LEAST_EXPONENT))


def _log_sum(log_odds: Array) -> Array:
    """Add up odds that are given as logarithms, along the first axis."""
    return log_odds.max() + np.log(relative_odds(log_odds).sum(axis=0))


def odds_of(weighing: Weighing, groups: Sequence[list[int]]) -> Odds:
    """Sum over the hypotheses, and weigh the pairs of faults wherever one of them could win.

    `groups` has the numbers of the faults in each look-alike group.
    """
    healthy = _log_sum(weighing.healthy[:, None])
    single = _log_sum(weighing.single)
    tables: dict[Groups, Array] = {(): healthy}
    for place, members in enumerate(groups):
        tables[(place,)] = single[members]

    least_log_odds = max(single.max(), healthy[0]) - _HOPELESS_LOG_ODDS
    pair_tables, is_explained = _weigh_pairs(weighing, least_log_odds)
    if pair_tables:
        pairs = _log_sum(np.array(pair_tables)).reshape(len(single), len(PAIR_SEVERITIES_DB), len(single), -1)
        for first, second in itertools.combinations(range(len(groups)), 2):
            tables[(first, second)] = pairs[groups[first]][:, :, groups[second]]
    return Odds(tables, is_explained)


def _weigh_pairs(weighing: Weighing, least_log_odds: float) -> tuple[list[Array], bool]:
    """Return the log odds of all pairs under each hypothesis where one exceeds these, and whether anything fits."""
    readings = weighing.residuals.shape[1]
    is_explained = _is_a_fit(weighing.misfits.min(), readings)
    log_pair_odds = np.log(_FAULT_ODDS * _SECOND_FAULT_ODDS)
    # With little left to explain, a second fault cannot win.
    leaves_much = weighing.misfits / 2 >= -np.log(_SECOND_FAULT_ODDS)

    tables = []
    for place in np.flatnonzero(leaves_much):
        residual = weighing.residuals[place]
        chi_square = residual @ residual
        log_prior = weighing.log_priors[place][:, _IS_FOR_PAIRS].ravel() + np.log(_PAIR_STRIDE)
        at_best = weighing.healthy[place] + chi_square / 2 + 2 * log_prior.max() + log_pair_odds
        if is_explained and at_best < least_log_odds:
            continue
        signatures = weighing.signatures[place]
        if not is_explained:
            is_explained = _is_a_fit(chi_square - 2 * _pair_log_ratios(signatures, residual).max(), readings)
        # Each fault of a pair brings its own prior, and half of what is common to all pairs.
        log_weights = log_prior.clip(_IMPOSSIBLE) + (weighing.healthy[place] + log_pair_odds) / 2
        table = _pair_log_ratios(signatures, residual, log_weights)
        if table.max() > least_log_odds:
            tables.append(table)
    return tables, is_explained

"""Weigh every fault, and every pair of faults, against how a unit departs from its baseline."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import interpolate, linalg, special

from fiberhil.core.faults import AMPLIFIER_FAULTS, COMPONENTS, look_alike_groups
from fiberhil.core.units import Array, to_db
from fiberhil.diagnosis.amplifiers.expectation import Population, load_covariance, observed, simulate
from fiberhil.diagnosis.amplifiers.points import LAUNCH, SYMPTOMS, Point
from fiberhil.simulator.edfa import Amplifier

UNKNOWN = "unknown"
_MAX_POINTS = 12
_SOLVED_DB = np.array([-3, -1.5, -0.5, 0, 0.5, 1, 2, 3, 4.5, 6, 10])
_SEVERITIES_DB = np.concatenate(
    [np.arange(-3, -0.09, 0.05), np.arange(0.1, 3, 0.05), np.arange(3, 10.01, 0.1)]
)
_PAIR_STRIDE = 2
_FOR_PAIRS = (_SEVERITIES_DB > 0) & (np.arange(len(_SEVERITIES_DB)) % _PAIR_STRIDE == 0)
_NEGATIVE_ODDS = 0.2  # a detector or the VOA can drift either way, but wear mostly takes light away
_FAULT_ODDS, _SECOND_FAULT_ODDS = 0.1, 0.003
# The odds that other channels are lit. That is likely where the input has stepped by whole channels of the plan,
# and unlikely where it has stayed as it was.
_LOAD_ODDS_BY_CHANNELS, _LOAD_ODDS_AT_OTHER_INPUT, _LOAD_ODDS_AT_SAME_INPUT = 5.0, 0.2, 0.02
_CHANNEL_STEP_DB, _SAME_INPUT_DB = 0.05, 0.2
# The flattening filter lies in the mid-stage, so which channels are lit changes the loss there.
_MID_STAGE = ("pd3", "voa", "passive3")
_LIKE_A_LOAD = "A healthy unit with other channels lit would read much the same; the probe can tell"
_WORTH_SAYING, _ALIKE_ODDS = 0.05, 0.5
_PLAIN_DB, _SHOWS_SIGMAS = 2.0, 3  # a fault that does not show at this severity is hidden
_SIGNATURE_DOUBT = 0.08  # of each symptom: the unit is not quite the simulated one
_MISFIT_SIGMAS, _COVERED = 6, 0.95


class Cause(NamedTuple):
    """`fault` joins the faults that the readings cannot tell apart. The interval holds 95 % of the probability."""

    fault: str
    severity_db: float
    low_db: float
    high_db: float


class Judgement(NamedTuple):
    """`fault` is "normal", "unknown", or the causes' names joined by " + "."""

    fault: str
    probability: float
    causes: list[Cause]
    probabilities: dict[str, float]
    note: str = ""
    hidden: tuple[str, ...] = ()  # the faults that "normal" does not rule out


def _signatures(
    unit: Amplifier, points: Sequence[Point], names: Sequence[str], faults: Sequence[str]
) -> Array:
    """Return what each fault adds to the symptoms, (faults, severities, symptoms)."""
    rows = [
        np.eye(len(COMPONENTS))[COMPONENTS.index(fault)]
        * _SOLVED_DB[:, None].clip(AMPLIFIER_FAULTS[fault].lowest_severity_db)
        for fault in faults
    ]
    table = simulate(unit, points, names, np.concatenate(rows)).reshape(len(faults), len(_SOLVED_DB), -1)
    return interpolate.make_interp_spline(_SOLVED_DB, table - table[:, _SOLVED_DB == 0], k=1, axis=1)(
        _SEVERITIES_DB
    )


def _cause(faults: Sequence[str], weights: Array) -> Cause:
    """`weights` is the probability of each fault of a group at each severity."""
    shares = weights.sum(axis=1) / weights.sum()
    named = [fault for fault, share in zip(faults, shares, strict=True) if share > (1 - _COVERED) / 2]
    total = np.cumsum(weights.sum(axis=0)) / weights.sum()
    grid_db = _SEVERITIES_DB if len(total) == len(_SEVERITIES_DB) else _SEVERITIES_DB[_FOR_PAIRS]
    low, middle, high = grid_db[np.searchsorted(total, [(1 - _COVERED) / 2, 0.5, (1 + _COVERED) / 2])]
    # The grid has a step, and an error in the signature's size is one in the severity.
    slack_db = 0.05 + _SIGNATURE_DOUBT * abs(middle)
    return Cause(
        "/".join(named), *(round(float(value), 2) for value in (middle, low - slack_db, high + slack_db))
    )


class _Weighing(NamedTuple):
    """`odds` has the log odds of no fault, each look-alike group and each two, by member and severity."""

    odds: dict[tuple[int, ...], Array]
    hidden: list[str]  # the faults that these readings would not show
    fits: bool  # whether the best of them explains the readings at all


def _weigh(departure: Array, covariance: Array, signatures: Array, faults: Sequence[str]) -> _Weighing:
    root = linalg.cholesky(covariance, lower=True)
    residual = linalg.solve_triangular(root, departure, lower=True)
    signatures = linalg.solve_triangular(root, signatures.T, lower=True).T

    # Log odds against a healthy unit, of each fault at each severity, and of each two together.
    prior = np.array(
        [
            np.where(_SEVERITIES_DB > 0, 1, _NEGATIVE_ODDS * (AMPLIFIER_FAULTS[fault].lowest_severity_db < 0))
            for fault in faults
        ]
    ).ravel()
    log_prior = np.log(prior / np.sum(_SEVERITIES_DB > 0), where=prior > 0, out=np.full(len(prior), -np.inf))
    fit = signatures @ residual - (signatures**2).sum(axis=1) / 2
    single = (fit + log_prior + np.log(_FAULT_ODDS)).reshape(len(faults), -1)
    coarse = np.tile(_FOR_PAIRS, len(faults))
    both = fit[coarse, None] + fit[coarse] - signatures[coarse] @ signatures[coarse].T
    pair_prior = log_prior[coarse] + np.log(_PAIR_STRIDE)
    double = both + pair_prior[:, None] + pair_prior + np.log(_FAULT_ODDS * _SECOND_FAULT_ODDS)
    double = double.reshape(len(faults), _FOR_PAIRS.sum(), len(faults), -1)

    groups = list(look_alike_groups(tuple(faults)).values())
    odds: dict[tuple[int, ...], Array] = {(): np.zeros(1)}
    odds |= {(one,): single[members] for one, members in enumerate(groups)}
    odds |= {
        (a, b): double[groups[a]][:, :, groups[b]] for a, b in itertools.combinations(range(len(groups)), 2)
    }
    misfit = residual @ residual - 2 * max(0, fit[prior > 0].max(), both.max())
    plain = signatures.reshape(len(faults), len(_SEVERITIES_DB), -1)[
        :, _SEVERITIES_DB.searchsorted(_PLAIN_DB)
    ]
    plain_sigmas = np.linalg.norm(plain, axis=1)
    healthy = -(residual @ residual) / 2 - np.log(np.diag(root)).sum()
    return _Weighing(
        {key: table + healthy for key, table in odds.items()},
        [fault for fault, sigmas in zip(faults, plain_sigmas, strict=True) if sigmas < _SHOWS_SIGMAS],
        bool(misfit <= len(residual) + _MISFIT_SIGMAS * np.sqrt(2 * len(residual))),
    )


def _load_odds(unit: Amplifier, step_db: float) -> float:
    count = len(unit.channels.shares())
    if step_db < _SAME_INPUT_DB:
        return _LOAD_ODDS_AT_SAME_INPUT
    if (np.abs(step_db - to_db(count / np.arange(1, count))) < _CHANNEL_STEP_DB).any():
        return _LOAD_ODDS_BY_CHANNELS
    return _LOAD_ODDS_AT_OTHER_INPUT


def judge(population: Population, baseline: Sequence[Point], points: Sequence[Point]) -> Judgement:
    if not points:
        return Judgement(UNKNOWN, 1.0, [], {})
    points = points[:_MAX_POINTS]
    baseline = sorted(
        baseline, key=lambda old: min(np.abs(np.subtract(old[:3], new[:3])).sum() for new in points)
    )[:_MAX_POINTS]
    names = [name for name in SYMPTOMS if name in baseline[0].symptoms and name in points[0].symptoms]
    # With no launch power known, a loss before the first detector is just a weaker input.
    faults = [fault for fault in COMPONENTS if fault != "passive1" or LAUNCH in names]
    healthy, covariance, unit = population.expect(baseline, points, names)
    seen, variance = observed(points, names)
    covariance = covariance + np.diag(variance + (_SIGNATURE_DOUBT * (seen - healthy)) ** 2)
    signatures = _signatures(unit, points, names, faults).reshape(-1, len(seen))
    odds, hidden, fits = _weigh(seen - healthy, covariance, signatures, faults)
    by_load = -np.inf  # the log odds of a healthy unit under another load
    hidden_by_load = hidden
    if LAUNCH not in names:  # a probe has its own source, but a line's channels may have changed
        loaded = _weigh(seen - healthy, covariance + load_covariance(unit, points, names), signatures, faults)
        log_odds = np.log(_load_odds(unit, abs(baseline[0].pd1_dbm - points[0].pd1_dbm)))
        by_load = loaded.odds[()][0] + log_odds
        odds = {key: np.logaddexp(table, loaded.odds[key] + log_odds) for key, table in odds.items()}
        fits, hidden_by_load = fits or loaded.fits, loaded.hidden
    if not fits:
        return Judgement(UNKNOWN, 1.0, [], {})

    group_names, groups = zip(*look_alike_groups(tuple(faults)).items(), strict=True)
    chances = dict(
        zip(
            odds, special.softmax([special.logsumexp(table) for table in odds.values()]).tolist(), strict=True
        )
    )
    best = max(chances, key=lambda key: chances[key])

    by_name = {
        " + ".join(group_names[one] for one in key) or "normal": round(chance, 4)
        for key, chance in chances.items()
        if chance >= 0.005
    }

    def causes_of(key: tuple[int, ...]) -> list[Cause]:
        weights = np.exp(odds[key] - odds[key].max())
        margins = [weights] if len(key) < 2 else [weights.sum(axis=(2, 3)), weights.sum(axis=(0, 1))]
        return [
            _cause([faults[place] for place in groups[one]], margin)
            for one, margin in zip(key, margins, strict=False)
        ]

    causes, chance = causes_of(best), chances[best]
    if len(best) == 1:  # with few readings, other faults may look just the same
        alike = [key for key in chances if len(key) == 1 and chances[key] > _ALIKE_ODDS * chance]
        causes = [causes[0]._replace(fault="/".join(causes_of(key)[0].fault for key in alike))]
        chance = sum(chances[key] for key in alike)
    load_share = np.exp(by_load - odds[()][0])  # of the chance that the unit is healthy
    if causes:
        note = _LIKE_A_LOAD if load_share * chances[()] > _WORTH_SAYING else ""
        return Judgement(" + ".join(cause.fault for cause in causes), chance, causes, by_name, note)
    note = f"These readings cannot show a fault of {', '.join(hidden)}" if hidden else ""
    if load_share > 0.5:
        hidden = [fault for fault in faults if fault in (*_MID_STAGE, *hidden_by_load)]
        note = (
            f"Other channels seem to be lit than in the reference, which can hide a fault of {', '.join(hidden)}; "
            "a reference at this load, or the probe, would show one"
        )
    return Judgement("normal", chance, [], by_name, note, tuple(hidden))

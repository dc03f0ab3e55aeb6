"""Weigh every fault, and every pair of faults, against how a unit departs from its baseline."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import interpolate, linalg, special

from fiberhil.core.faults import AMPLIFIER_FAULTS, COMPONENTS, look_alike_groups
from fiberhil.core.units import Array, to_db
from fiberhil.diagnosis.amplifiers.expectation import Hypothesis, Population, observed, of_names, simulate
from fiberhil.diagnosis.amplifiers.points import LAUNCH, METER, SYMPTOMS, Point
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
_FAULT_ODDS, _SECOND_FAULT_ODDS = 0.2, 0.0015
# The odds that other channels are lit. That is likely where the input has stepped by whole channels of the plan,
# and unlikely where it has stayed as it was.
_LOAD_ODDS_BY_CHANNELS, _LOAD_ODDS_AT_OTHER_INPUT, _LOAD_ODDS_AT_SAME_INPUT = 40.0, 0.4, 0.04
_LOAD_ODDS_AFTER_TROUBLE = 1e4
_CHANNEL_STEP_DB, _SAME_INPUT_DB = 0.05, 0.2
# The flattening filter lies in the mid-stage, so which channels are lit changes the loss there.
_MID_STAGE = ("pd3", "voa", "passive3")
_OTHER_LOAD = "Other channels seem to be lit than in the reference"
_LIKE_A_LOAD = "A healthy unit with other channels lit would read much the same; the probe can tell"
_OUTSIDE = "The reference does not cover this setting or input, so no fault is named; take one nearer to it"
_WORTH_SAYING, _ALIKE_ODDS = (
    0.05,
    0.04,
)  # a fault is named beside the likeliest down to these odds
_PLAIN_DB, _SHOWS_SIGMAS = 1.0, 4  # a fault that does not show at this severity is hidden
_HIDING_SHARE = 0.25  # of the probability, which the hypotheses that hide it must have
_TELLING_DB = (
    0.3  # a further reading must move by so much, for a fault of that severity, to be worth asking for
)
_COVERED_DB = 10.0  # of gain, tilt and input together; with no design given, a reference reaches no further
_SIGNATURE_DOUBT = 0.08  # of each symptom: the unit is not quite the simulated one
_HOPELESS = 12.0  # log odds under the best, which no sum over severities makes up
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
    hidden: tuple[str, ...] = ()  # the faults that these readings would not show
    covered: bool = True  # whether the reference reaches to this operating point


def _signatures(unit: Amplifier, points: Sequence[Point], faults: Sequence[str]) -> Array:
    """Return what each fault adds to every symptom, (faults, severities, points, symptoms)."""
    rows = [
        np.eye(len(COMPONENTS))[COMPONENTS.index(fault)]
        * _SOLVED_DB[:, None].clip(AMPLIFIER_FAULTS[fault].lowest_severity_db)
        * (fault in unit.design.components)
        for fault in faults
    ]
    table = simulate(unit, points, np.concatenate(rows)).reshape(
        len(faults), len(_SOLVED_DB), len(points), -1
    )
    return interpolate.make_interp_spline(_SOLVED_DB, table - table[:, _SOLVED_DB == 0], k=1, axis=1)(
        _SEVERITIES_DB
    )


def _cause(faults: Sequence[str], weights: Array) -> Cause:
    """`weights` is the probability of each fault of a group at each severity."""
    shares = weights.sum(axis=1) / weights.sum()
    named = [fault for fault, share in zip(faults, shares, strict=True) if share > _ALIKE_ODDS * shares.max()]
    total = np.cumsum(weights.sum(axis=0)) / weights.sum()
    grid_db = _SEVERITIES_DB if len(total) == len(_SEVERITIES_DB) else _SEVERITIES_DB[_FOR_PAIRS]
    low, middle, high = grid_db[np.searchsorted(total, [(1 - _COVERED) / 2, 0.5, (1 + _COVERED) / 2])]
    # The grid has a step, and an error in the signature's size is one in the severity.
    slack_db = 0.05 + _SIGNATURE_DOUBT * abs(middle)
    return Cause(
        "/".join(named), *(round(float(value), 2) for value in (middle, low - slack_db, high + slack_db))
    )


class _Weighing(NamedTuple):
    """The log odds of no fault, of each by severity, and of each two, under one hypothesis."""

    healthy: float
    single: Array  # (faults, severities)
    double: (
        Array | None
    )  # (faults, severities, faults, severities); None where one fault or none explains all
    hidden: list[str]  # the faults that these readings would not show
    fits: bool  # whether the best of them explains the readings at all


def _log_prior(unit: Amplifier, faults: Sequence[str]) -> Array:
    prior = np.array(
        [
            np.where(_SEVERITIES_DB > 0, 1, _NEGATIVE_ODDS * (AMPLIFIER_FAULTS[fault].lowest_severity_db < 0))
            * (fault in unit.design.components)
            for fault in faults
        ]
    ).ravel()
    return np.log(prior / np.sum(_SEVERITIES_DB > 0), where=prior > 0, out=np.full(len(prior), -np.inf))


def _weigh(
    hypothesis: Hypothesis, seen: Array, variance: Array, signatures: Array, faults: Sequence[str]
) -> _Weighing:
    departure = seen - hypothesis.healthy
    covariance = hypothesis.covariance + np.diag(variance + (_SIGNATURE_DOUBT * departure) ** 2)
    root = linalg.cholesky(covariance, lower=True)
    residual = linalg.solve_triangular(root, departure, lower=True)
    signatures = linalg.solve_triangular(root, signatures.reshape(-1, len(seen)).T, lower=True).T
    healthy = hypothesis.log_odds - residual @ residual / 2 - np.log(np.diag(root)).sum()

    log_prior = _log_prior(hypothesis.unit, faults)
    fit = signatures @ residual - (signatures**2).sum(axis=1) / 2  # against a healthy unit
    single = (healthy + fit + log_prior + np.log(_FAULT_ODDS)).reshape(len(faults), -1)
    misfit, double = residual @ residual - 2 * max(0, fit[np.isfinite(log_prior)].max()), None
    if misfit / 2 > -np.log(_SECOND_FAULT_ODDS):  # with less left to explain, a second fault cannot win
        coarse = np.tile(_FOR_PAIRS, len(faults))
        both = fit[coarse, None] + fit[coarse] - signatures[coarse] @ signatures[coarse].T
        pair_prior = log_prior[coarse] + np.log(_PAIR_STRIDE)
        double = healthy + both + pair_prior[:, None] + pair_prior + np.log(_FAULT_ODDS * _SECOND_FAULT_ODDS)
        double = double.reshape(len(faults), _FOR_PAIRS.sum(), len(faults), -1)
        misfit = min(misfit, residual @ residual - 2 * both.max())
    plain = signatures.reshape(len(faults), len(_SEVERITIES_DB), -1)[
        :, _SEVERITIES_DB.searchsorted(_PLAIN_DB)
    ]
    return _Weighing(
        float(healthy),
        single,
        double,
        [
            fault
            for fault, shown in zip(faults, plain, strict=True)
            if np.linalg.norm(shown) < _SHOWS_SIGMAS and fault in hypothesis.unit.design.components
        ],
        bool(misfit <= len(residual) + _MISFIT_SIGMAS * np.sqrt(2 * len(residual))),
    )


def _summed(tables: Sequence[Array]) -> Array:
    """Add up log odds."""
    top = max(table.max() for table in tables)
    return top + np.log(sum(np.exp(table - top) for table in tables) + 1e-300)


def _odds(weighings: Sequence[_Weighing], groups: Sequence[list[int]]) -> dict[tuple[int, ...], Array]:
    """Return the log odds of no fault, of each group and of each two, by member and severity."""
    single = _summed([one.single for one in weighings])
    odds: dict[tuple[int, ...], Array] = {
        (): np.array([special.logsumexp([one.healthy for one in weighings])])
    }
    odds |= {(place,): single[members] for place, members in enumerate(groups)}
    rival = max(single.max(), odds[()][0]) - _HOPELESS
    if doubles := [one.double for one in weighings if one.double is not None and one.double.max() > rival]:
        double = _summed(doubles)
        pairs = itertools.combinations(range(len(groups)), 2)
        odds |= {(a, b): double[groups[a]][:, :, groups[b]] for a, b in pairs}
    return odds


def _load_odds(count: int, step_db: float) -> float:
    if step_db < _SAME_INPUT_DB:
        return _LOAD_ODDS_AT_SAME_INPUT
    if (np.abs(step_db - to_db(count / np.arange(1, count))) < _CHANNEL_STEP_DB).any():
        return _LOAD_ODDS_BY_CHANNELS
    return _LOAD_ODDS_AT_OTHER_INPUT


def _further_readings(
    plain: Array, names: Sequence[str], faults: Sequence[str], named: Sequence[str], hidden: Sequence[str]
) -> list[str]:
    """Say which readings would show more. `plain` is what each fault adds to each symptom at one severity."""
    lacking = [name for name in SYMPTOMS if name not in names]
    moves_db = {
        fault: dict(zip(SYMPTOMS, row, strict=True)) for fault, row in zip(faults, plain, strict=True)
    }

    def asked(readings: set[str]) -> str:
        words = ("the probe" if name in (LAUNCH, METER) else name for name in lacking if name in readings)
        return " and ".join(dict.fromkeys(words))

    def best(sizes_db: dict[str, float]) -> set[str]:
        """The module's own readings come first, since a probe disturbs traffic."""
        return set([name for name in lacking if sizes_db[name] > _TELLING_DB][:1])

    notes, shown_by = [], set[str]()
    if len(named) > 1:
        pairs = itertools.combinations([moves_db[fault] for fault in named], 2)
        telling = set().union(*(best({name: abs(a[name] - b[name]) for name in lacking}) for a, b in pairs))
        notes.append(
            f"{', '.join(named)} read alike" + (f"; {asked(telling)} would narrow it" if telling else "")
        )
    for fault in hidden:
        shown_by |= best({name: abs(moves_db[fault][name]) for name in lacking})
    if hidden:
        notes.append(
            f"These readings cannot show {_PLAIN_DB:g} dB of {', '.join(hidden)}"
            + (f"; {asked(shown_by)} would show more" if shown_by else "")
        )
    return notes


def _likeliest(
    odds: dict[tuple[int, ...], Array],
    chances: dict[tuple[int, ...], float],
    faults: Sequence[str],
    groups: Sequence[list[int]],
) -> tuple[list[Cause], float]:
    """Return the causes, and their probability. With few readings, several groups explain them equally well."""
    singles = {key: chance for key, chance in chances.items() if len(key) == 1}
    # A fault that these readings do not show keeps its prior odds, and so stays under no fault at all.
    least = max(_ALIKE_ODDS * max(singles.values()), chances[()])
    alike = [key for key, chance in singles.items() if chance > least]
    best, chance = max(chances, key=lambda key: chances[key]), sum(chances[key] for key in alike)
    if chance > chances[best] or len(best) == 1:
        members = sorted(place for (group,) in alike for place in groups[group])
        table = np.concatenate([odds[key] for key in alike])[
            np.argsort([place for (group,) in alike for place in groups[group]])
        ]
        return [_cause([faults[place] for place in members], np.exp(table - table.max()))], chance
    if not best:
        return [], chances[()]
    # Each of two faults has its look-alikes too: those that do as well beside the other.
    causes = []
    for other in best[::-1]:
        rivals = [
            (group, key) for group in range(len(groups)) if (key := tuple(sorted((group, other)))) in chances
        ]
        rivals = [(group, key) for group, key in rivals if chances[key] > _ALIKE_ODDS * chances[best]]
        margins = [
            np.exp(odds[key] - odds[best].max()).sum(axis=(2, 3) if key[0] == group else (0, 1))
            for group, key in rivals
        ]
        causes.append(
            _cause([faults[place] for group, _ in rivals for place in groups[group]], np.concatenate(margins))
        )
    return causes, chances[best]


def judge(
    population: Population, baseline: Sequence[Point], points: Sequence[Point], after_trouble: bool = False
) -> Judgement:
    """`after_trouble` says that something upstream is at fault, which reshapes the spectrum as a change of load does."""
    if not points:
        return Judgement(UNKNOWN, 1.0, [], {})
    points = points[:_MAX_POINTS]
    distances = np.abs(np.array([old[:3] for old in baseline])[:, None] - [new[:3] for new in points]).sum(
        axis=2
    )
    baseline = [baseline[place] for place in distances.min(axis=1).argsort(kind="stable")[:_MAX_POINTS]]
    names = [name for name in SYMPTOMS if name in baseline[0].symptoms and name in points[0].symptoms]
    # With no launch power known, a loss before the first detector is just a weaker input.
    faults = [fault for fault in COMPONENTS if fault != "passive1" or LAUNCH in names]
    # A probe has its own source, but a line's channels may have changed.
    step_db = abs(baseline[0].pd1_dbm - points[0].pd1_dbm)
    load_odds = 0.0 if LAUNCH in names else _load_odds(len(population.channels.shares()), step_db)
    load_odds = _LOAD_ODDS_AFTER_TROUBLE if after_trouble else load_odds
    hypotheses = population.hypotheses(baseline, points, names, load_odds)
    seen, variance = observed(points, names)
    signatures = {
        unit: _signatures(unit, points, faults) for unit in dict.fromkeys(one.unit for one in hypotheses)
    }
    weighings = [
        _weigh(one, seen, variance, of_names(signatures[one.unit], names), faults) for one in hypotheses
    ]

    group_names, groups = zip(*look_alike_groups(tuple(faults)).items(), strict=True)
    odds = _odds(weighings, groups)
    top = max(table.max() for table in odds.values())
    totals = np.array([np.exp(table - top).sum() for table in odds.values()])
    chances = dict(zip(odds, (totals / totals.sum()).tolist(), strict=True))
    causes, chance = _likeliest(odds, chances, faults, groups)

    is_covered = population.design is not None or np.median(distances.min(axis=0)) <= _COVERED_DB
    is_explained = any(one.fits for one in weighings)
    if not is_covered and (causes or not is_explained):
        return Judgement(UNKNOWN, 1.0, [], {}, _OUTSIDE, covered=False)
    if not is_explained:
        return Judgement(UNKNOWN, 1.0, [], {})

    shares = special.softmax([one.healthy for one in weighings])  # of the chance that the unit is healthy
    load_share = shares @ [one.other_load for one in hypotheses]
    weights = special.softmax([special.logsumexp(one.single) for one in weighings]) if causes else shares
    named = [fault for cause in causes for fault in cause.fault.split("/")]
    hidden = [
        fault
        for fault in faults
        if fault not in named and weights @ [fault in one.hidden for one in weighings] > _HIDING_SHARE
    ]
    notes = []
    if causes and load_share * chances[()] > _WORTH_SAYING:
        notes.append(_LIKE_A_LOAD)
    if not causes and load_share > 0.5:
        hidden = [fault for fault in faults if fault in (*_MID_STAGE, *hidden)]
        change = "The trouble upstream may have reshaped the spectrum" if after_trouble else _OTHER_LOAD
        notes.append(
            f"{change}, which can hide a fault of {', '.join(hidden)}; "
            "a reference at this load, or the probe, would show one"
        )
    else:
        plain = signatures[hypotheses[int(weights.argmax())].unit][
            :, _SEVERITIES_DB.searchsorted(_PLAIN_DB), 0
        ]
        notes += _further_readings(plain, names, faults, named if len(causes) == 1 else [], hidden)
    by_name = {
        " + ".join(group_names[one] for one in key) or "normal": round(share, 4)
        for key, share in chances.items()
        if share >= 0.005
    }
    fault = " + ".join(cause.fault for cause in causes) or "normal"
    return Judgement(fault, chance, causes, by_name, ". ".join(notes), tuple(hidden))

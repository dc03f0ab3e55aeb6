"""Name the fault, or the pair of faults, that best explains how a unit departs from its baseline."""

import itertools
from collections.abc import Sequence

import numpy as np

from fiberhil.core.faults import COMPONENTS
from fiberhil.core.units import Array, to_db
from fiberhil.diagnosis.amplifiers.checks.population import weighing
from fiberhil.diagnosis.amplifiers.checks.population.assessment import (
    MID_STAGE,
    NORMAL,
    UNKNOWN,
    Assessment,
)
from fiberhil.diagnosis.amplifiers.checks.population.hypotheses import Comparison, Population
from fiberhil.diagnosis.amplifiers.checks.population.points import CURRENTS, LAUNCH, METER, SYMPTOMS, Point
from fiberhil.diagnosis.amplifiers.checks.population.posterior import Posterior
from fiberhil.diagnosis.findings import Finding

_MAX_POINTS = 12  # of the baseline, and of the present
_COVERED_DB = 10.0  # of gain, tilt and input together; with no design given, a baseline reaches no further
# The odds that other channels are lit. That is likely where the input has stepped by whole channels of the plan,
# and unlikely where it has stayed as it was. Trouble upstream reshapes the spectrum as a change of load does.
_LOAD_ODDS_BY_CHANNELS = 40.0
_LOAD_ODDS_AT_OTHER_INPUT = 0.8
_LOAD_ODDS_AT_SAME_INPUT = 0.12
# Within one log, channels that were swapped would mostly have shown in the input at some poll.
_LOAD_ODDS_AT_SAME_INPUT_IN_ONE_LOG = 0.06
_LOAD_ODDS_BEHIND_A_FAULT = 1e4
_CHANNEL_STEP_DB = 0.05  # how near a step of the input must be to that of whole channels
_SAME_INPUT_DB = 0.2  # an input that has moved less has the same channels lit
_WORTH_SAYING = 0.05  # the probability from which another account is mentioned
_HIDING_SHARE = 0.25  # a fault is hidden if the hypotheses that hide it have so much of the probability
_TELLING_DB = 0.3  # a further reading is worth asking for if a fault of 1 dB moves it by so much
# With no launch power known, a loss before the first detector is just a weaker input.
_FAULTS_SEEN_IN_SERVICE = tuple(fault for fault in COMPONENTS if fault != "passive1")


def assess(
    population: Population,
    baseline: Sequence[Point],
    present: Sequence[Point],
    has_fault_upstream: bool = False,
    is_one_log: bool = False,
) -> Assessment:
    """Weigh every fault, and every pair of faults, against the readings.

    Parameters
    ----------
    population : Population
    baseline, present : lists of Point
        The unit when it was healthy, and now. Neither may be empty.
    has_fault_upstream : bool
        Whether something upstream is at fault.
    is_one_log : bool
        Whether the baseline is the beginning of the same log, and not a reference from another time.
    """
    present = present[:_MAX_POINTS]
    # The axes are (baseline, present).
    distances_db = np.array(
        [[old.conditions.distance_db(new.conditions) for new in present] for old in baseline]
    )
    distance_db = float(np.median(distances_db.min(axis=0)))
    nearest = distances_db.min(axis=1).argsort(kind="stable")[:_MAX_POINTS]
    comparison = Comparison([baseline[place] for place in nearest], present)
    is_covered = population.design is not None or distance_db <= _COVERED_DB

    load_odds = _load_odds(population, comparison, has_fault_upstream, is_one_log)
    assessment = _assess(population, comparison, load_odds, is_covered, has_fault_upstream)
    excess_db = _excess_current_db(baseline[int(distances_db[:, 0].argmin())], present[0])
    if excess_db >= weighing.PLAIN_DB and not (assessment.causes and assessment.is_sure):
        # Another load is no excuse for so much current. It would need a few very strong channels at the band's edge.
        assessment = _assess(population, comparison, 0.0, is_covered, has_fault_upstream)
    return assessment._replace(distance_db=distance_db, excess_current_db=excess_db)


def _excess_current_db(old: Point, new: Point) -> float:
    """Return by how much more a pump's current has risen than the operating point has moved."""
    currents = set(CURRENTS) & set(new.means_db) & set(old.means_db)
    rise_db = max((new.means_db[name] - old.means_db[name] for name in currents), default=0.0)
    return rise_db - old.conditions.distance_db(new.conditions)


def _load_odds(
    population: Population, comparison: Comparison, has_fault_upstream: bool, is_one_log: bool
) -> float:
    """Return the odds that other channels are lit now than in the baseline."""
    if has_fault_upstream:
        return _LOAD_ODDS_BEHIND_A_FAULT
    if LAUNCH in comparison.names:  # a probe has its own source
        return 0.0
    step_db = abs(comparison.baseline[0].conditions.input_dbm - comparison.present[0].conditions.input_dbm)
    if step_db < _SAME_INPUT_DB:
        return _LOAD_ODDS_AT_SAME_INPUT_IN_ONE_LOG if is_one_log else _LOAD_ODDS_AT_SAME_INPUT
    channel_steps_db = to_db(population.channel_count / np.arange(1, population.channel_count))
    if (np.abs(step_db - channel_steps_db) < _CHANNEL_STEP_DB).any():
        return _LOAD_ODDS_BY_CHANNELS
    return _LOAD_ODDS_AT_OTHER_INPUT


def _assess(
    population: Population,
    comparison: Comparison,
    load_odds: float,
    is_covered: bool,
    has_fault_upstream: bool,
) -> Assessment:
    faults = COMPONENTS if LAUNCH in comparison.names else _FAULTS_SEEN_IN_SERVICE
    weighed = weighing.weigh(population.hypotheses(comparison, load_odds), comparison, faults)
    posterior = Posterior(weighed, faults)
    causes, probability = posterior.likeliest()
    if not is_covered and (causes or not posterior.is_explained):
        return Assessment(UNKNOWN, 1.0, (), {}, notes=(Finding("far-from-reference"),), covered=False)
    if not posterior.is_explained:
        return Assessment(UNKNOWN, 1.0, (), {})

    # How the probability is shared among the hypotheses, if the unit is healthy and if it is as it was just named.
    healthy_shares = _shares(weighed.healthy)
    shares = _shares(weighed.single) if causes else healthy_shares
    named = [fault for cause in causes for fault in cause.fault.split("/")]
    hidden = []
    for fault, hiding_share in zip(faults, shares @ weighed.is_hidden, strict=True):
        if fault not in named and hiding_share > _HIDING_SHARE:
            hidden.append(fault)

    other_load_share = healthy_shares @ weighed.hypotheses.has_other_load
    notes = []
    if causes and other_load_share * posterior.healthy_probability > _WORTH_SAYING:
        notes.append(Finding("like-another-load"))
    if not causes and other_load_share > 0.5:
        hidden = [fault for fault in faults if fault in (*MID_STAGE, *hidden)]
        code = "reshaped-spectrum" if has_fault_upstream else "other-load"
        notes.append(Finding(code, subject=", ".join(hidden)))
    else:
        likest_unit = weighed.hypotheses.units[shares.argmax()]
        plain_db = weighed.signatures_db[likest_unit][:, weighing.PLAIN_PLACE, 0]
        alike = named if len(causes) == 1 else []
        notes += _further_readings(dict(zip(faults, plain_db, strict=True)), comparison.names, alike, hidden)

    return Assessment(
        fault=" + ".join(cause.fault for cause in causes) or NORMAL,
        probability=probability,
        causes=tuple(causes),
        probabilities=posterior.by_name(),
        notes=tuple(notes),
        hidden=tuple(hidden),
    )


def _shares(log_odds: Array) -> Array:
    """Return the probability of each row of a table of log odds."""
    totals = weighing.relative_odds(log_odds).reshape(len(log_odds), -1).sum(axis=1)
    return totals / totals.sum()


def _further_readings(
    plain_db: dict[str, Array], names: Sequence[str], alike: Sequence[str], hidden: Sequence[str]
) -> list[Finding]:
    """Say which readings would show more. `plain_db` is what each fault adds to each symptom at one severity."""
    notes = []
    if len(alike) > 1:
        differences_db = []
        for first, second in itertools.combinations(alike, 2):
            differences_db.append(plain_db[first] - plain_db[second])
        advice = _advice(differences_db, names, "would narrow it")
        notes.append(Finding("read-alike", subject=f"{', '.join(alike)} read alike{advice}"))
    if hidden:
        advice = _advice([plain_db[fault] for fault in hidden], names, "would show more")
        notes.append(Finding("hidden-faults", value=weighing.PLAIN_DB, subject=", ".join(hidden) + advice))
    return notes


def _advice(moves_db: Sequence[Array], names: Sequence[str], effect: str) -> str:
    """Ask for the first lacking reading that shows each move. The probe comes last, since it disturbs traffic."""
    wanted = set()
    for move_db in moves_db:
        for name, size_db in zip(SYMPTOMS, move_db, strict=True):
            if name not in names and abs(size_db) > _TELLING_DB:
                wanted.add(name)
                break
    words = [name for name in SYMPTOMS if name in wanted - {LAUNCH, METER}]
    if wanted & {LAUNCH, METER}:
        words.append("the probe")
    if not words:
        return ""
    *others, last = words
    if not others:
        return f"; {last} {effect}"
    return f"; {', '.join(others)} and {last} {effect}"

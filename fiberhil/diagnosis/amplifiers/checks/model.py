"""What a trained model says of each window of a log."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import WEARING, look_alike_groups
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array
from fiberhil.datasets.contents import TELEMETRY
from fiberhil.datasets.references import nearest_polls
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.checks.population.assessment import NORMAL, Assessment
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls, first_level
from fiberhil.diagnosis.amplifiers.robust import without_spikes
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.models.base import Classifier

UNCERTAIN = "uncertain"
# The odds of a healthy window, for a model that takes a reference. They were chosen on validation data, for 2 % of
# false alarms. A model with no reference misses too much already, and is given even odds.
_HEALTHY_ODDS = 3
_LEAST_PROBABILITY = 0.5  # with less, the likeliest class is not named
_WINDOWS_AT_ONCE = 1024  # so that a long log takes little memory
_LIKE_A_WEAKER_INPUT = {"pd1", "passive1"}
_STEP_SHARE = 0.5  # if more than this share of a fall comes in one poll, channels were dropped


class Window(NamedTuple):
    """What one window shows. `fault` is a class, a look-alike group such as "pd4/passive4", or "uncertain"."""

    start_s: float
    end_s: float
    fault: str
    probability: float
    probabilities: dict[str, float]
    has_reference: bool = False

    @property
    def names_a_fault(self) -> bool:
        return self.fault not in (NORMAL, UNCERTAIN)


def name_fault(classes: tuple[str, ...], probabilities: Array) -> tuple[str, float]:
    """Return the likeliest look-alike group, or "uncertain", and its probability.

    Telemetry cannot tell the members of a group apart, whatever a model believes, so their probabilities are added.

    Parameters
    ----------
    classes : the names of a model's classes.
    probabilities : one for each class.
    """
    totals = {}
    for name, members in look_alike_groups(classes).items():
        totals[name] = float(probabilities[members].sum())
    name = max(totals, key=lambda name: totals[name])
    if totals[name] < _LEAST_PROBABILITY:
        return UNCERTAIN, totals[name]
    return name, totals[name]


def with_prior(model: Classifier, probabilities: Array) -> Array:
    """Return a model's probabilities, (windows, classes), for a field in which most windows are healthy.

    In training data, each fault is as common as no fault.
    """
    classes = model.signature.classes
    counts = model.provenance.get("class_counts")
    if NORMAL not in classes or not counts:
        return probabilities
    normal = classes.index(NORMAL)
    faulty_count = sum(counts) - counts[normal]
    if not (counts[normal] and faulty_count):
        return probabilities
    weighted = probabilities.copy()
    weighted[:, normal] *= faulty_count / counts[normal]
    if model.signature.takes_reference:
        weighted[:, normal] *= _HEALTHY_ODDS
    return weighted / weighted.sum(axis=1, keepdims=True)


def apply(
    model: Classifier, telemetry: Telemetry, source: Path, stretches: Array | None, healthy: Telemetry | None
) -> list[Window]:
    """Apply a model to windows that overlap by half, the last of which ends at the last poll.

    Parameters
    ----------
    model : Classifier
    telemetry : Telemetry
        Polls that lack one of the model's features are left out.
    source : path
        The file, for messages.
    stretches : array, optional
        For each poll, the number of a stretch that no window may straddle, such as a point of a sweep.
    healthy : Telemetry, optional
        Polls from when the unit was sound, for a model that takes a reference.

    Raises
    ------
    InputError
        If the telemetry lacks a feature, or has too few polls.
    """
    signature = model.signature
    if signature.kind != TELEMETRY:
        raise InputError(f"{source} holds telemetry, and the model takes {signature.kind}")
    values = telemetry.values[:, signature.columns(source, telemetry.names, model.name)]
    is_whole = ~np.isnan(values).any(axis=1)
    values = values[is_whole]
    time_s = telemetry.time_s[is_whole]
    if stretches is None:
        stretches = np.zeros(len(telemetry.time_s))
    last_polls = _last_polls(stretches[is_whole], signature.steps, source)

    healthy_values = values[:0]
    if healthy is not None and signature.takes_reference:
        healthy = healthy.having(*(name for name in signature.features if name in healthy))
        healthy_columns = signature.columns(Path("the reference"), healthy.names, model.name)
        healthy_values = healthy.values[:, healthy_columns]

    windows = []
    for piece in np.array_split(last_polls, len(last_polls) // _WINDOWS_AT_ONCE + 1):
        polls_of_windows = piece[:, None] + np.arange(1 - signature.steps, 1)
        samples = values[polls_of_windows]
        references = nearest_polls(samples, healthy_values, signature.features)
        probabilities = with_prior(model, model.predict(samples, reference=references))
        for last, row, reference in zip(piece, probabilities, references, strict=True):
            fault, probability = name_fault(signature.classes, row)
            by_class = dict(zip(signature.classes, row.round(4).tolist(), strict=True))
            start_s = float(time_s[last + 1 - signature.steps])
            has_reference = bool(np.isfinite(reference).all())
            windows.append(Window(start_s, float(time_s[last]), fault, probability, by_class, has_reference))
    return windows


def _last_polls(stretches: Array, steps: int, source: Path) -> Array:
    """Return the last poll of each window."""
    edges = [0, *(np.flatnonzero(np.diff(stretches)) + 1), len(stretches)]
    stride = max(steps // 2, 1)
    last_polls: list[int] = []
    for start, stop in itertools.pairwise(edges):
        earliest = start + steps - 1
        last_polls += reversed(range(stop - 1, earliest - 1, -stride))
    if not last_polls:
        longest = np.diff(edges).max()
        raise InputError(
            f"{source} has no {steps} polls in a row, which the model needs; its longest stretch has {longest}"
        )
    return np.array(last_polls)


def suspects(windows: Sequence[Window]) -> set[str]:
    """Return the parts that any window names."""
    return {part for window in windows if window.names_a_fault for part in window.fault.split("/")}


def as_evidence(windows: Sequence[Window], since_s: float, since_the_start: Assessment | None) -> Outcome:
    """Return the findings of a trusted model: the user's own, or the shipped one where nothing can check it.

    With no reference, a window shows a fault only while it grows. A fault that has stopped growing has not healed, so
    an earlier window's fault goes on standing unless something clears it.

    Parameters
    ----------
    windows : list of Window
    since_s : float
        [s] When the last unbroken stretch began. Earlier windows are of other runs or operating points.
    since_the_start : Assessment, optional
        The log's end against its beginning. It clears each earlier fault that it could have shown.
    """
    outcome = Outcome()
    newest = windows[-1]
    for _, grouped in itertools.groupby(windows, lambda window: window.fault):
        run = list(grouped)
        last = run[-1]
        if last.fault == NORMAL:
            continue
        stands = last is newest
        newest_could_miss_it = not (newest.names_a_fault or newest.has_reference)
        if last.names_a_fault and newest_could_miss_it and last.start_s >= since_s:
            stands = since_the_start is None or bool(_unseen(since_the_start) & set(last.fault.split("/")))
            if stands:
                outcome.notes.append(Finding("not-cleared", subject=last.fault))
        outcome.findings.append(_finding(run, stands))
    if newest.fault == "passive1":
        outcome.notes.append(Finding("like-a-weaker-input"))
    return outcome


def _unseen(assessment: Assessment) -> set[str]:
    """Return the faults that an assessment cannot clear. A model takes any fall of the input for the two left out."""
    return set(assessment.hidden) - _LIKE_A_WEAKER_INPUT


def narrowed(windows: Sequence[Window], named: Assessment) -> Outcome:
    """Return the newest window's fault as a finding, if it is a part of the group that `edfa-residual` names."""
    if windows and len(named.causes) == 1 and set(windows[-1].fault.split("/")) < named.named_parts:
        return Outcome(findings=[_finding(_newest_run(windows), stands=True)])
    return Outcome()


def _newest_run(windows: Sequence[Window]) -> list[Window]:
    """Return the last windows that all have the same fault."""
    backwards = itertools.takewhile(lambda window: window.fault == windows[-1].fault, windows[::-1])
    return list(backwards)[::-1]


def as_suspicion(windows: Sequence[Window], polls: Polls, limits: AmplifierLimits) -> Outcome:
    """Return what the shipped model adds to `edfa-residual`, where that has found no fault.

    The model calls one healthy window in twenty faulty, and more where the input wanders. So its word alone is only a
    note. The exception is a loss just inside the input, which the population takes for a weaker input. That stands
    once the input has sunk far and steadily.
    """
    newest = windows[-1]
    if not newest.names_a_fault:
        return Outcome()
    input_dbm = without_spikes(polls.input_dbm[polls.is_working])
    if set(newest.fault.split("/")) <= _LIKE_A_WEAKER_INPUT and len(input_dbm) > 1:
        fall_db = first_level(polls.input_dbm, polls.is_working) - input_dbm[-1]
        has_come_back = (input_dbm - np.minimum.accumulate(input_dbm)).max() > limits.input_drop_db
        is_gradual = -np.diff(input_dbm).min() < _STEP_SHARE * fall_db
        if fall_db > limits.fall_db and is_gradual and not has_come_back:
            run = _newest_run(windows)
            return Outcome(findings=[_finding(run, stands=True)], notes=[Finding("like-a-weaker-input")])
    return Outcome(notes=[Finding("suspected", subject=newest.fault, value=newest.probability)])


def _finding(run: Sequence[Window], stands: bool) -> Finding:
    """Return the finding of a run of windows. A class that is no part, such as a user's own label, is "other-class"."""
    last = run[-1]
    finding = Finding(
        last.fault, value=last.probability, start_s=run[0].start_s, end_s=last.end_s, stands=stands
    )
    if last.fault == UNCERTAIN or set(last.fault.split("/")) <= set(WEARING):
        return finding
    return finding._replace(code="other-class", subject=last.fault)

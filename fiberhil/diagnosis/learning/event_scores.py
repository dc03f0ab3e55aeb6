"""Score the events that are found on traces against their truth. docs/reference/scores.md defines the figures."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.parallel import in_order
from fiberhil.core.text import bin_name
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.diagnosis.learning import metrics
from fiberhil.diagnosis.learning.metrics import Interval, share
from fiberhil.diagnosis.traces.measure.outcomes import Outcome, Reading, ReportedEvent, Truth, outcomes_of

# The bins by which the figures are broken down.
_SNR_EDGES_DB = (-math.inf, 5, 10, 15, 20, math.inf)
_PULSE_EDGES_NS = (0, 30, 300, 3000, math.inf)
# The trivial guess reports this many events on every trace, which is about as many as a link has.
_GUESSED_EVENTS = 10

Figures = dict[str, float]
Reader = Callable[[Trace], Reading]


class _ScoredTrace(NamedTuple):
    outcomes: list[Outcome]
    trivial_outcomes: list[Outcome]
    looks_for_ends: bool


def score(read: Reader, truths: Iterable[Truth], links: Array, workers: int = 1) -> dict[str, Any]:
    """Score a detector on traces whose events are known.

    Parameters
    ----------
    read : function
        The detector, from `event_finders`.
    truths : iterable of Truth
        At least one trace.
    links : array
        A number for each trace that tells which link it shows.
    workers : int
        Processes that read the traces.

    Returns
    -------
    dict
        The figures of all traces, their `intervals`, those of a `trivial` guess, the figures `by` SNR, pulse width
        and kind, and a list of `errors`. A figure that the traces cannot give is NaN.
    """
    traces = list(_scored_traces(read, iter(truths), workers))
    errors = []
    outcomes = []
    trivial_outcomes = []
    looks_for_ends = any(trace.looks_for_ends for trace in traces)
    for trace in traces:
        trivial_outcomes += trace.trivial_outcomes
        for outcome in trace.outcomes:
            if looks_for_ends or outcome.what != "end":
                outcomes.append(outcome)
    for outcome in outcomes:
        if not outcome.is_right:
            errors.append({"file": outcome.name, "what": outcome.what, "position_m": outcome.position_m})

    trivial = _figures(trivial_outcomes)
    del trivial["events"]
    return {
        "samples": len(traces),
        **_figures(outcomes),
        "intervals": _intervals(traces, links),
        "trivial": trivial,
        "by": _breakdowns(outcomes),
        "errors": errors,
    }


def _scored_traces(read: Reader, truths: Iterator[Truth], workers: int) -> Iterator[_ScoredTrace]:
    """The first trace is read in this process. A faulty detector then fails here, and workers start with it loaded."""
    score_one = functools.partial(_scored_trace, read)
    yield score_one(next(truths))
    yield from in_order(score_one, truths, workers)


def _scored_trace(read: Reader, truth: Truth) -> _ScoredTrace:
    guess = _trivial_guess(truth.trace)
    reading = read(truth.trace)
    return _ScoredTrace(outcomes_of(reading, truth), outcomes_of(guess, truth), reading.looks_for_ends)


def _trivial_guess(trace: Trace) -> Reading:
    """Report evenly spaced reflections of 0 dB, and no end, without looking at the levels."""
    positions_m = np.linspace(0, trace.distance_m[-1], _GUESSED_EVENTS + 2)[1:-1]
    events = [ReportedEvent(position_m, loss_db=0.0, reflects=True) for position_m in positions_m.tolist()]
    return Reading(events, end_m=None)


class _Counts(NamedTuple):
    wanted: float
    matched: float
    false: float

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> "_Counts":
        wanted = [outcome for outcome in outcomes if outcome.what == "wanted"]
        matched = sum(outcome.is_right for outcome in wanted)
        false = sum(outcome.what == "extra" for outcome in outcomes)
        return cls(len(wanted), matched, false)

    def figures(self) -> Figures:
        return {
            "recall": share(self.matched, self.wanted),
            "precision": share(self.matched, self.matched + self.false),
            "f1": share(2 * self.matched, self.wanted + self.matched + self.false),
        }


def _figures(outcomes: list[Outcome]) -> Figures:
    counts = _Counts.of(outcomes)
    ends = [outcome for outcome in outcomes if outcome.what == "end"]
    return {
        **counts.figures(),
        "fiber_ends": share(sum(outcome.is_right for outcome in ends), len(ends)),
        "median_position_error_m": _median([outcome.error_m for outcome in outcomes]),
        "median_loss_error_db": _median([outcome.error_db for outcome in outcomes]),
        "events": counts.wanted,
    }


def _median(errors: list[float]) -> float:
    measured = [error for error in errors if not math.isnan(error)]
    if not measured:
        return math.nan
    return float(np.median(measured))


def _intervals(traces: list[_ScoredTrace], links: Array) -> dict[str, Interval]:
    counts = np.array([_Counts.of(trace.outcomes) for trace in traces], float)
    return metrics.intervals(links, lambda weights: _Counts(*(weights @ counts)).figures())


def _breakdowns(outcomes: list[Outcome]) -> dict[str, dict[str, Figures]]:
    """Return a table of figures by SNR, by pulse width and by kind. A table that would be empty is left out."""
    tables = {
        "snr_db": _binned(outcomes, "snr_db", _SNR_EDGES_DB),
        "pulse_width_ns": _binned(outcomes, "pulse_width_ns", _PULSE_EDGES_NS),
        "kind": _by_kind(outcomes),
    }
    if not any(
        figures["events"] for figures in tables["snr_db"].values()
    ):  # an instrument's table gives no SNR
        del tables["snr_db"]

    # A user's function gives no SNR or kind, so its false events are in no row of those tables.
    has_unplaced_events = any(outcome.what == "extra" and not outcome.kind for outcome in outcomes)
    if has_unplaced_events:
        for condition in ("snr_db", "kind"):
            for figures in tables.get(condition, {}).values():
                figures.update(precision=math.nan, f1=math.nan)
    return {condition: table for condition, table in tables.items() if table}


def _binned(outcomes: list[Outcome], field: str, edges: tuple[float, ...]) -> dict[str, Figures]:
    table = {}
    for low, high in itertools.pairwise(edges):
        inside = [outcome for outcome in outcomes if low <= getattr(outcome, field) < high]
        if inside:
            table[bin_name(low, high)] = _figures(inside)
    return table


def _by_kind(outcomes: list[Outcome]) -> dict[str, Figures]:
    true_kinds = {outcome.kind for outcome in outcomes if outcome.what == "wanted"}
    table = {}
    for kind in sorted(true_kinds):
        of_this_kind = [outcome for outcome in outcomes if outcome.kind == kind]
        table[kind] = _figures(of_this_kind)
    return table

"""Combine two directions or two wavelengths of one fiber, if the traces confirm that they belong together."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.fibers import pairing
from fiberhil.diagnosis.traces.fibers.sameness import Match, from_both_ends, from_one_end, same_wavelength
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import BENT, SMOOTH, Event

# A bend loses at least this much more at the longer wavelength. Two readings of one splice differ by less.
BEND_EXCESS_DB = 0.1
# A large bend must also grow by this share of its loss. Its loss at least doubles between the usual wavelengths.
_BEND_GROWTH_SHARE = 0.25
# A large loss that grows by less than this share is a splice, whose loss stays the same or falls.
_SPLICE_GROWTH_SHARE = 0.1
# A fitted line needs at least this many pulses of fiber, so it does not stop at anything nearer to its event.
_LEAST_LINE_PULSES = 3
# This is added to each kind's odds, so that the second wavelength can revive a kind that one trace ruled out.
_LEAST_ODDS = 0.01

# Two files that may show the same fiber.
Pair = tuple[Path, Path]


def combined(analyses: Mapping[Path, Analysis], unnamed: Collection[Path] = ()) -> dict[Path, Analysis]:
    """Return the analyses, each with what the other shots of its fiber add to it.

    Names and IDs only propose the pairs. If a pair is turned down, both of its files get a note that says why.

    Parameters
    ----------
    analyses : dict
        Each trace's analysis, by its file.
    unnamed : collection of Path, optional
        The files that share a cable ID with other files, and have no fiber ID.
    """
    results = dict(analyses)
    usable = {path: analysis.trace for path, analysis in analyses.items() if analysis.events}
    pairs = pairing.proposed_pairs(usable)
    two_directions = {}
    for pair in pairs:
        first_path, second_path = pair
        first = analyses[first_path]
        second = analyses[second_path]
        # A proposed pair has either two directions at one wavelength, or two wavelengths from one end.
        is_facing = same_wavelength(first.trace, second.trace)
        match = from_both_ends(first, second) if is_facing else from_one_end(first, second)
        objection = _objection(match, (first_path, first.trace), (second_path, second.trace))
        if objection:
            _note(results, objection, pair)
        elif is_facing:
            two_directions[pair] = match
        else:
            _combine_wavelengths(results, pair)

    partners = Counter(itertools.chain.from_iterable(two_directions))
    for pair, match in two_directions.items():
        if any(partners[path] > 1 for path in pair):
            _note(results, "pair-ambiguous", pair)
        else:
            _combine_directions(results, analyses, pair, match)

    paired = set(itertools.chain.from_iterable(pairs))
    for path in results:
        if path in unnamed and path not in paired:
            results[path] = results[path].noting(Finding("pair-unknown"))
    return results


def _note(results: dict[Path, Analysis], code: str, pair: Pair) -> None:
    """Give each file of a pair a note that names the other."""
    for this, other in itertools.permutations(pair):
        results[this] = results[this].noting(Finding(code, subject=other.name))


def _objection(match: Match, first: pairing.File, second: pairing.File) -> str | None:
    """Return the code of the reason not to combine two files, or None.

    The ripple overrules the files' names and IDs. The events do not, since all fibers of a cable have the same events.
    """
    if match.by == "ripple":
        return None if match.answer == "same" else "pair-other-fiber"
    _, first_trace = first
    _, second_trace = second
    if pairing.ids_differ(first_trace, second_trace):
        return "pair-ids-differ"
    if pairing.names_differ(first, second):
        return "pair-names-differ"
    if match.answer != "same":
        return "pair-misaligned"
    return None


def _combine_directions(
    results: dict[Path, Analysis], analyses: Mapping[Path, Analysis], pair: Pair, match: Match
) -> None:
    first, second = pair
    assert match.mirror_m is not None
    stretch = analyses[second].trace.group_index / analyses[first].trace.group_index
    results[first] = _with_means(results[first], analyses[second], match.mirror_m, stretch)
    results[second] = _with_means(results[second], analyses[first], match.mirror_m / stretch, 1 / stretch)
    _note(results, "two-way", pair)
    if match.by == "events":
        _note(results, "pair-unproven", pair)


def _with_means(this: Analysis, other: Analysis, mirror_m: float, stretch: float) -> Analysis:
    """Give each event its two-way loss. The other direction is measured at each event, even if it lists none there.

    A position x on the other trace lies at `mirror_m - stretch * x` on this one. The lines of each direction also stop at
    the other's events, since an unlisted splice would tilt them.
    """
    others_here_m = [mirror_m - stretch * event.position_m for event in other.events[1:-1]]
    ours_there_m = [(mirror_m - event.position_m) / stretch for event in this.events[1:-1]]
    events = []
    for event in this.events:
        other_m = (mirror_m - event.position_m) / stretch
        other_event = other.near(other_m)
        is_merged = "merged" in event.flags or (other_event is not None and "merged" in other_event.flags)
        if event.loss_db is not None and not is_merged:
            own_db = _loss_between(this, event.position_m, others_here_m)
            other_db = _loss_between(other, other_m, ours_there_m)
            if own_db is not None and other_db is not None:
                event = replace(event, true_loss_db=(own_db + other_db) / 2)
        events.append(event)
    return this.with_events(events)


def _loss_between(analysis: Analysis, position_m: float, stops_m: list[float]) -> float | None:
    """Return the loss at a position, between lines that stop at the trace's own events and at `stops_m`."""
    clear_m = _LEAST_LINE_PULSES * analysis.pulse_m + analysis.tolerance_m(position_m)
    unlisted_m = [at_m for at_m in stops_m if abs(at_m - position_m) > clear_m and not analysis.near(at_m)]
    event = analysis.near(position_m)
    if event is None:
        step = analysis.step_at(position_m, unlisted_m)
    elif event.loss_db is None or event.reflectance_db is not None:
        return event.loss_db  # a line that is cut short would lie in the peak's tail
    else:
        step = analysis.step_between(event.position_m, unlisted_m, is_listed=True)
    return None if step is None else step.loss_db


def _combine_wavelengths(results: dict[Path, Analysis], pair: Pair) -> None:
    for path, other_path in itertools.permutations(pair):
        this = results[path]
        events = [_named_by_wavelength(event, this, results[other_path]) for event in this.events]
        results[path] = this.with_events(events)
    _note(results, "two-wavelengths", pair)


def _named_by_wavelength(event: Event, this: Analysis, other: Analysis) -> Event:
    """Rename a step by its loss at the other wavelength. A bend or a tap loses more at the longer one, and a splice not."""
    if event.kind not in SMOOTH or event.loss_db is None or event.stated_kind:
        return event
    other_db = other.loss_at(event.position_m)
    if other_db is None:
        return event
    assert this.trace.wavelength_nm and other.trace.wavelength_nm
    growth_db = event.loss_db - other_db
    if this.trace.wavelength_nm < other.trace.wavelength_nm:
        growth_db = -growth_db
    larger_db = max(event.loss_db, other_db)

    if growth_db > max(BEND_EXCESS_DB, _BEND_GROWTH_SHARE * larger_db):
        event = event.flagged(BENT)
        kinds = ("tap", "bend")
    elif larger_db > 2 * BEND_EXCESS_DB and growth_db < _SPLICE_GROWTH_SHARE * larger_db:
        kinds = ("splice", "bad-splice")
    else:
        return event
    return event.with_odds({kind: event.probabilities.get(kind, 0) + _LEAST_ODDS for kind in kinds})

"""Combine two directions or two wavelengths of one fiber, where the traces themselves bear the pairing out."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from fiberhil.diagnosis.traces import pairing
from fiberhil.diagnosis.traces.alignment import Match, facing_events, line_up
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.events import BENT, SMOOTH, Event
from fiberhil.diagnosis.traces.findings import Finding

_BEND_EXCESS_DB = 0.1  # at the longer wavelength; two readings of one splice differ by less
Pair = tuple[Path, Path]


def combined(analyses: Mapping[Path, Analysis], unnamed: Collection[Path] = ()) -> dict[Path, Analysis]:
    """Names and IDs only propose pairs. Each file of a pair that is turned down says why.

    `unnamed` are the files that name a cable with other files, and no fiber.
    """
    results = dict(analyses)

    def note(code: str, pair: Pair) -> None:
        for this, that in (pair, pair[::-1]):
            results[this] = results[this].noting(Finding(code, subject=that.name))

    facing, alongside = [], []
    for pair in pairing.proposed_pairs({path: one.trace for path, one in analyses.items() if one.events}):
        first, second = ((path, analyses[path].trace) for path in pair)
        if pairing.ids_differ(first[1], second[1]):
            note("pair-ids-differ", pair)
        elif pairing.names_differ(first, second):
            note("pair-names-differ", pair)
        elif pairing.opposite(first, second):
            facing.append(pair)
        else:
            alongside.append(pair)

    partners = Counter(itertools.chain.from_iterable(facing))
    for one, other in facing:
        if max(partners[one], partners[other]) > 1:
            note("pair-ambiguous", (one, other))
        elif matches := facing_events(results[one], results[other]):
            results[one] = _two_way(results[one], matches)
            results[other] = _two_way(results[other], [match[::-1] for match in matches])
            note("two-way", (one, other))
        else:
            note("pair-misaligned", (one, other))
    for one, other in alongside:
        if not line_up(results[one], results[other]):
            note("pair-misaligned", (one, other))
            continue
        for this, that in ((one, other), (other, one)):
            analysis = results[this]
            events = (_by_wavelength(event, analysis, results[that]) for event in analysis.events)
            results[this] = analysis.with_events(events)
        note("two-wavelengths", (one, other))
    for path in results.keys() & set(unnamed) - set(itertools.chain(*facing, *alongside)):
        results[path] = results[path].noting(Finding("pair-unknown"))
    return results


def _two_way(analysis: Analysis, matches: list[Match]) -> Analysis:
    means_db = {
        event.position_m: (event.loss_db + mirrored.loss_db) / 2
        for event, mirrored in matches
        if event.loss_db is not None and mirrored.loss_db is not None
    }
    return analysis.with_events(
        replace(event, true_loss_db=means_db.get(event.position_m)) for event in analysis.events
    )


def _by_wavelength(event: Event, this: Analysis, that: Analysis) -> Event:
    """A bend, and so a clip-on tap, loses more at the longer wavelength. A splice does not."""
    if (
        event.kind not in SMOOTH
        or event.loss_db is None
        or (other_db := that.loss_at(event.position_m)) is None
    ):
        return event
    assert this.trace.wavelength_nm and that.trace.wavelength_nm
    sign = 1 if this.trace.wavelength_nm > that.trace.wavelength_nm else -1
    excess_db, larger_db = sign * (event.loss_db - other_db), max(event.loss_db, other_db)
    if excess_db > max(_BEND_EXCESS_DB, 0.25 * larger_db):
        event, allowed = event.flagged(BENT), ("tap", "bend")
    elif larger_db > 2 * _BEND_EXCESS_DB and excess_db < 0.1 * larger_db:
        allowed = ("splice", "bad-splice")
    else:
        return event
    return event.with_odds({kind: event.probabilities.get(kind, 0) + 0.01 for kind in allowed})

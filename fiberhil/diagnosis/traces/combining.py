"""Combine two directions or two wavelengths of one fiber, where the traces themselves bear the pairing out."""

import itertools
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from fiberhil.diagnosis.traces import kinds, pairing
from fiberhil.diagnosis.traces.alignment import facing_events, line_up
from fiberhil.diagnosis.traces.analysis import Analysis

BENT = "grows with wavelength"  # an event's flag
_BEND_EXCESS_DB = 0.1
_MOST_FILES = 8  # more than four wavelengths from two ends share a default ID, and not a fiber


def combine(analyses: Mapping[Path, Analysis]) -> None:
    """Names and IDs only propose pairs. Each file of a pair that is turned down says why."""
    facing, alongside = _proposed(analyses)
    partners = Counter(itertools.chain.from_iterable(facing))
    for one, other in facing:
        first, second = analyses[one], analyses[other]
        if max(partners[one], partners[other]) > 1:
            _decline(analyses, one, other, "more than one file could be the other direction")
        elif not (matches := facing_events(first, second)):
            _decline(analyses, one, other, "their events do not line up")
        else:
            for event, mirrored in matches:
                if event.loss_db is not None and mirrored.loss_db is not None:
                    event.true_loss_db = mirrored.true_loss_db = (event.loss_db + mirrored.loss_db) / 2
            for this, that in ((one, other), (other, one)):
                analyses[this].notes.append(
                    f"True losses are the means with {that.name}, from the other end; other events are judged one way"
                )
    for one, other in alongside:
        if not line_up(analyses[one], analyses[other]):
            _decline(analyses, one, other, "their events do not line up")
            continue
        for this, that in ((one, other), (other, one)):
            _two_wavelengths(analyses[this], analyses[that])
            analyses[this].notes.append(f"Bends and splices are told apart with {that.name}")
    _note_missing_ids(analyses, set(itertools.chain(*facing, *alongside)))


def _proposed(analyses: Mapping[Path, Analysis]) -> tuple[list[tuple[Path, Path]], list[tuple[Path, Path]]]:
    """Return the pairs that may be two directions of one fiber, and those that may be two wavelengths."""
    groups: dict[tuple[object, ...], list[Path]] = {}
    for path, analysis in analyses.items():
        for key in pairing.fiber_keys(path, analysis.trace) if analysis.events else []:
            groups.setdefault((path.parent, *key), []).append(path)
    small = (paths for paths in groups.values() if len(paths) <= _MOST_FILES)
    facing, alongside = [], []
    for one, other in dict.fromkeys(pair for paths in small for pair in itertools.combinations(paths, 2)):
        first, second = (one, analyses[one].trace), (other, analyses[other].trace)
        is_facing = pairing.opposite(first, second)
        if is_facing != pairing.same_wavelength(first[1], second[1]):
            continue
        if pairing.ids_differ(first[1], second[1]):
            _decline(analyses, one, other, "their IDs differ")
        elif pairing.names_differ(first, second):
            _decline(analyses, one, other, "they share an ID, but are named as two fibers")
        elif is_facing:
            facing.append((one, other))
        else:
            alongside.append((one, other))
    return facing, alongside


def _decline(analyses: Mapping[Path, Analysis], one: Path, other: Path, reason: str) -> None:
    for this, that in ((one, other), (other, one)):
        analyses[this].notes.append(f"Not combined with {that.name}: {reason}")


def _note_missing_ids(analyses: Mapping[Path, Analysis], proposed: set[Path]) -> None:
    cables = {
        path: (path.parent, analysis.trace.info["cable_id"])
        for path, analysis in analyses.items()
        if "cable_id" in analysis.trace.info and not pairing.fiber_id(analysis.trace)
    }
    sizes = Counter(cables.values())
    for path in (path for path, cable in cables.items() if sizes[cable] > 1 and path not in proposed):
        analyses[path].notes.append(
            "Not combined with the other files of its cable: no fiber ID or name shows which is of this fiber"
        )


def _two_wavelengths(this: Analysis, that: Analysis) -> None:
    """A bend, and so a clip-on tap, loses more at the longer wavelength. A splice does not."""
    sign = 1 if (this.trace.wavelength_nm or 0) > (that.trace.wavelength_nm or 0) else -1
    for event in this.events:
        if event.kind not in kinds.SMOOTH or event.loss_db is None:
            continue
        if (other_db := that.loss_at(event.position_m)) is None:
            continue
        excess_db, larger_db = sign * (event.loss_db - other_db), max(event.loss_db, other_db)
        if excess_db > max(_BEND_EXCESS_DB, 0.25 * larger_db):
            allowed = ("tap", "bend")
            event.flags += [BENT] * (BENT not in event.flags)
        elif larger_db > 2 * _BEND_EXCESS_DB and excess_db < 0.1 * larger_db:
            allowed = ("splice", "bad-splice")
        else:
            continue
        kinds.settle(event, {kind: event.probabilities.get(kind, 0) + 0.01 for kind in allowed})

"""Find which files show the same fiber, and combine two wavelengths or two directions."""

import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from fiberhil.core.trace import Trace
from fiberhil.diagnosis.traces import kinds
from fiberhil.diagnosis.traces.analysis import Analysis

_WAVELENGTH = r"(?<!\d)(?:850|1300|1310|1383|1490|1550|1625|1650)(?:nm)?(?!\d)"
_DIRECTIONS = {"ab": 1, "a2b": 1, "fwd": 1, "oe": 1, "ba": -1, "b2a": -1, "rev": -1, "eo": -1}
_VERSION_WORDS = {"ref", "reference", "baseline"}
_BEND_EXCESS_DB = 0.1
BENT = "grows with wavelength"  # an event's flag


def _words(path: Path) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(_WAVELENGTH, " ", path.stem.casefold()))


def keys(path: Path, trace: Trace) -> list[tuple[str, ...]]:
    """Return what a file says of its fiber: first by its name, then by its IDs, if it has any."""
    found = [
        ("name", *(word for word in _words(path) if word not in _DIRECTIONS and word not in _VERSION_WORDS))
    ]
    ids = [trace.info.get(name, "").casefold() for name in ("cable_id", "fiber_id")]
    return found + [("ids", *ids)] * any(ids)


def opposite(one: tuple[Path, Trace], other: tuple[Path, Trace]) -> bool:
    """Return whether two files were taken from opposite ends, by their names or their locations."""
    signs = [
        next((_DIRECTIONS[word] for word in _words(path) if word in _DIRECTIONS), 0)
        for path, _ in (one, other)
    ]
    ends = [[trace.info.get(name, "") for name in ("location_a", "location_b")] for _, trace in (one, other)]
    return signs[0] * signs[1] < 0 or (ends[0] == ends[1][::-1] and ends[0][0] != ends[0][1])


def _same_wavelength(one: Trace, other: Trace) -> bool:
    return (
        not (one.wavelength_nm and other.wavelength_nm) or abs(one.wavelength_nm - other.wavelength_nm) < 20
    )


class References:
    """A folder of reference traces, in which each new trace finds its own."""

    def __init__(self, traces: Mapping[Path, Trace]) -> None:
        self.traces, self._by_key = traces, dict[tuple[str, ...], list[Path]]()
        for path, trace in traces.items():
            for key in keys(path, trace):
                self._by_key.setdefault(key, []).append(path)

    def match(self, path: Path, trace: Trace) -> Path | None:
        """Return the one reference of this fiber, wavelength and direction. Instruments repeat IDs, so several are none."""
        for key in keys(path, trace):
            fitting = [
                other
                for other in self._by_key.get(key, [])
                if _same_wavelength(trace, self.traces[other])
                and not opposite((path, trace), (other, self.traces[other]))
            ]
            for narrowed in (fitting, [other for other in fitting if other.parent.name == path.parent.name]):
                if len(narrowed) == 1:
                    return narrowed[0]
        return None


def combine(analyses: Mapping[Path, Analysis]) -> None:
    """Use each pair of traces of one fiber. A pair must also agree on its length."""
    groups: dict[tuple[object, ...], list[Path]] = {}
    for path, analysis in analyses.items():
        for key in keys(path, analysis.trace) if analysis.end_seen else []:
            groups.setdefault((path.parent, *key), []).append(path)
    # More files than four wavelengths from two ends share a default ID, and not a fiber.
    pairs = dict.fromkeys(
        pair for paths in groups.values() if len(paths) <= 8 for pair in itertools.combinations(paths, 2)
    )
    for one, other in pairs:
        first, second = analyses[one], analyses[other]
        end_m = first.events[-1].position_m
        if abs(end_m - second.events[-1].position_m) > 2 * first.tolerance_m(end_m) + 0.002 * end_m:
            continue
        facing, alike = (
            opposite((one, first.trace), (other, second.trace)),
            _same_wavelength(first.trace, second.trace),
        )
        for this, that, path in ((first, second, other), (second, first, one)):
            if facing and alike:
                _both_directions(this, that)
                this.notes.append(f"True losses are the means with {path.name}, from the other end")
            elif not facing and not alike:
                _two_wavelengths(this, that)
                this.notes.append(f"Bends and splices are told apart with {path.name}")


def _losses(analysis: Analysis) -> Iterable[tuple[int, float]]:
    return (
        (place, event.loss_db) for place, event in enumerate(analysis.events) if event.loss_db is not None
    )


def _both_directions(this: Analysis, that: Analysis) -> None:
    for place, loss_db in _losses(this):
        event = this.events[place]
        event.true_loss_db = (loss_db + that.loss_at(that.events[-1].position_m - event.position_m)) / 2


def _two_wavelengths(this: Analysis, that: Analysis) -> None:
    """A bend, and so a clip-on tap, loses more at the longer wavelength. A splice does not."""
    sign = 1 if (this.trace.wavelength_nm or 0) > (that.trace.wavelength_nm or 0) else -1
    for place, loss_db in _losses(this):
        if (event := this.events[place]).kind in kinds.SMOOTH:
            other_db = that.loss_at(event.position_m)
            excess_db, larger_db = sign * (loss_db - other_db), max(loss_db, other_db)
            if excess_db > max(_BEND_EXCESS_DB, 0.25 * larger_db):
                allowed = ("tap", "bend")
                event.flags += [BENT] * (BENT not in event.flags)
            elif larger_db > 2 * _BEND_EXCESS_DB and excess_db < 0.1 * larger_db:
                allowed = ("splice", "bad-splice")
            else:
                continue
            kinds.settle(event, {kind: event.probabilities.get(kind, 0) + 0.01 for kind in allowed})

"""Reflections that have grown or weakened since a reference trace."""

from dataclasses import replace

import numpy as np

from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.change import Change

_LEAST_REFLECTANCE_CHANGE_DB, _LEAST_HEIGHT_CHANGE_DB = 2.0, 0.4


def with_changed_reflections(now: Analysis, reference: Analysis, changes: list[Change]) -> list[Change]:
    """Compare the height of each peak above the backscatter before it, which drift and earlier loss leave alone."""
    assert now.layout and reference.layout
    changes = list(changes)
    end_m, seen = now.events[-1].position_m, list[float]()
    for event in (*reference.events[1:], *now.events[1:]):
        position_m = event.position_m
        if (
            event.reflectance_db is None
            or event.kind == "ghost"
            or event.height_db <= 0
            or "saturated" in event.flags
            or position_m > end_m + now.tolerance_m(end_m)
        ):
            continue
        if any(
            abs(position_m - other) < 0.7 * reference.pulse_m + reference.trace.spacing_m for other in seen
        ):
            continue
        seen.append(position_m)
        (new_db, one), (old_db, other) = (_height_db(analysis, position_m) for analysis in (now, reference))
        powers = [max(10 ** (height_db / 5) - 1, 0.02) for height_db in (new_db, old_db)]
        shift_db = float(10 * np.log10(powers[0] / powers[1]))
        if abs(shift_db) < _LEAST_REFLECTANCE_CHANGE_DB or abs(new_db - old_db) < max(
            _LEAST_HEIGHT_CHANGE_DB, 8 * np.hypot(one, other)
        ):
            continue
        if change := next(
            (
                change
                for change in changes
                if abs(change.position_m - position_m) <= now.tolerance_m(position_m)
            ),
            None,
        ):
            changes[changes.index(change)] = replace(change, reflectance_change_db=shift_db)
        else:
            changes.append(Change(position_m, event.kind, 0.0, shift_db))
    return changes


def _height_db(analysis: Analysis, position_m: float) -> tuple[float, float]:
    """Return a peak's height and its doubt, from the same cells whether or not an event was found there."""
    layout = analysis.layout
    assert layout
    at, pulse = int(np.clip(layout.cells.cell(position_m), 2, len(layout.flat_db) - 1)), layout.cells.pulse
    before_db = np.median(layout.flat_db[max(at - 6 * pulse - 2, 0) : at - 1])
    before_db = max(before_db, layout.cells.noise_db + layout.slope_db * at)
    return float(layout.flat_db[at : at + 2 * pulse + 2].max() - before_db), float(
        layout.scatter_db[max(at - pulse, 0)]
    )

"""Reflections that have grown or weakened since a reference trace."""

from dataclasses import replace

import numpy as np

from fiberhil.core.units import from_trace_db, to_db
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.traces.compare.change import Change
from fiberhil.diagnosis.traces.compare.difference import Difference
from fiberhil.diagnosis.traces.measure.events import Event

# A reflectance must change by this much, which is what OTDRs' data sheets give as its accuracy.
REFLECTANCE_CHANGE_DB = 2.0
# Noise alone changes the reflectance of a low peak by more, so the peak's height must also change by this much.
HEIGHT_CHANGE_DB = 0.4
# On a noisy trace, the height must change by this many standard deviations of a cell.
_HEIGHT_SIGMAS = 8
# A peak that is absent is taken to return this share of the backscatter, so that its change is finite.
_NO_PEAK = 0.02
# A peak's top is sought within this many pulses after its edge, and the backscatter within this many before it.
_TOP_PULSES = 2
_BACKSCATTER_PULSES = 6
# The OTDR's own connector has no fiber before it. This many pulses after it are mostly backscatter.
_FRONT_BACKSCATTER_PULSES = 30


def with_changed_reflections(
    difference: Difference, changes: list[Change], compared_m: list[float]
) -> list[Change]:
    """Return the changes, with those of the reflections added.

    A peak is compared by its height over the backscatter before it, which neither drift nor an earlier loss alters.

    Parameters
    ----------
    difference : Difference
        The two traces.
    changes : list of Change
        The changes of loss. A reflection's change is joined to the one at its place.
    compared_m : list of float
        [m] The peaks to skip, because `reflectors` has compared them more exactly.
    """
    changes = list(changes)
    for event in _comparable_peaks(difference, compared_m):
        change_db = _reflectance_change_db(difference, event.position_m)
        if change_db is None:
            continue
        slack_m = difference.tolerance_m(event.position_m)
        for index, change in enumerate(changes):
            if abs(change.position_m - event.position_m) <= slack_m:
                changes[index] = replace(change, reflectance_change_db=change_db)
                break
        else:
            changes.append(Change(event.position_m, event.kind, 0.0, change_db))
    return changes


def _comparable_peaks(difference: Difference, compared_m: list[float]) -> list[Event]:
    """Return each peak of either trace once, leaving out those whose height says nothing."""
    now = difference.now
    reference = difference.reference
    end_m = now.events[-1].position_m
    clipped_m = [event.position_m for event in (*now.events, *reference.events) if "saturated" in event.flags]
    same_peak_m = difference.old_cells.pulse_m + reference.trace.spacing_m

    peaks = []
    listed_m = list(compared_m)
    for event in (*reference.events[1:], *now.events[1:]):
        position_m = event.position_m
        slack_m = difference.tolerance_m(position_m)
        is_peak = event.reflectance_db is not None and event.kind != "ghost" and event.height_db > 0
        if not is_peak or "saturated" in event.flags or position_m > end_m + slack_m:
            continue
        # Where only one trace has a launch lead, its connector meets the other's front panel.
        if _has_any_within([now.events[0].position_m, reference.events[0].position_m], position_m, slack_m):
            continue
        # An open end returns so much that receivers compress it, each pulse by another amount.
        if difference.pulses_differ and abs(position_m - end_m) < slack_m:
            continue
        # If the other trace clips this peak, its height cannot be converted to another pulse width.
        if difference.pulses_differ and _has_any_within(clipped_m, position_m, slack_m):
            continue
        if not _has_any_within(listed_m, position_m, same_peak_m):
            listed_m.append(position_m)
            peaks.append(event)
    return peaks


def _has_any_within(positions_m: list[float], position_m: float, reach_m: float) -> bool:
    return any(abs(position_m - other_m) < reach_m for other_m in positions_m)


def _reflectance_change_db(difference: Difference, position_m: float) -> float | None:
    """Return how much the reflectance at a position has grown, or None if it has not surely changed."""
    new_height_db = height_db(difference.new_cells, position_m)
    old_height_db = height_db(difference.old_cells, position_m)
    change_db = _reflected_db(new_height_db) - _reflected_db(old_height_db)
    if abs(change_db) < REFLECTANCE_CHANGE_DB:
        return None
    new_sigma_db = difference.now.fiber.sigma_db(position_m)
    old_sigma_db = difference.reference.fiber.sigma_db(position_m)
    sigma_db = np.hypot(new_sigma_db, old_sigma_db)
    if abs(new_height_db - old_height_db) < max(HEIGHT_CHANGE_DB, _HEIGHT_SIGMAS * sigma_db):
        return None
    return change_db


def _reflected_db(peak_height_db: float) -> float:
    """Return the power that a peak of this height reflects, in dB over the backscatter that it stands on."""
    return float(to_db(np.maximum(from_trace_db(peak_height_db) - 1, _NO_PEAK)))


def height_db(cells: Cells, position_m: float) -> float:
    """Return the height [dB] of a peak at a position [m]. The same cells are used whether or not a peak is there."""
    edge = int(np.clip(cells.cell(position_m), 0, len(cells) - 1))
    top_db = cells.level_db[edge : edge + _TOP_PULSES * cells.pulse_cells + 2].max()
    if edge > 2 * cells.pulse_cells:
        first = max(edge - _BACKSCATTER_PULSES * cells.pulse_cells - 2, 0)
        beside_db = cells.level_db[first : edge - 1]
    else:
        beside_db = cells.level_db[: _FRONT_BACKSCATTER_PULSES * cells.pulse_cells]
    backscatter_db = max(np.median(beside_db), cells.noise_db)
    return float(top_db - backscatter_db)

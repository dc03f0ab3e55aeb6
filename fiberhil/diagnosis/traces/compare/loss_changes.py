"""Losses that have changed since a reference trace."""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import TRACE_DB_PER_NEPER, from_trace_db
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.compare.change import Change
from fiberhil.diagnosis.traces.compare.difference import Difference
from fiberhil.diagnosis.traces.compare.drift import DriftModel
from fiberhil.diagnosis.traces.compare.reflection_changes import height_db
from fiberhil.diagnosis.traces.compare.step_search import LEAST_CHANGE_DB, Step, StepSearch
from fiberhil.diagnosis.traces.measure.events import PON_KINDS, Event
from fiberhil.diagnosis.traces.measure.reflections import CLIPPED_FROM_DB

# A step must be this many standard errors high, once it is measured between its neighbors. This was set together with
# `step_search.SPARE_SIGMAS`.
LOSS_SIGMAS = 5.0
# Within twice a strong peak's dead zone, real shots differ by up to 0.04 dB.
RECOVERY_DB = 0.05
# The strongest tail among six real instruments lies this far under its peak.
WORST_TAIL_DB = 18.0
# That holds for a peak of this width, at this distance behind it.
_TAIL_PEAK_M = 10.0
_TAIL_AT_M = 50.0
# The tail falls as this power of the distance.
_TAIL_EXPONENT = 1.3
# Twice the share by which real peaks differ between shots.
_PEAK_DRIFT = 0.02
# A receiver has other tails at another pulse, so then the whole tail is uncertain.
_PEAK_DRIFT_BETWEEN_PULSES = 1.0
# A clip-on coupler takes no more than this, so a larger loss is more likely a bend.
_LIKELY_TAP_DB = 1.0


class _LossChange(NamedTuple):
    """A step in the difference that is real, before it is given a cause. More loss is positive.

    `drift_db` is the largest step that the instrument could have made there.
    """

    position_m: float
    size_db: float
    sigma_db: float
    drift_db: float


def changed_losses(difference: Difference) -> tuple[list[Change], list[Finding]]:
    """Return the places that lose more or less than in the reference, and a note for each loss that may be drift."""
    reference = difference.reference
    splitters_m = [event.position_m for event in reference.events if event.kind == "splitter"]
    first_splitter_m = min(splitters_m, default=math.inf)

    changes = []
    notes = []
    a_branch_is_dimmed = False
    for step in _significant_steps(difference):
        if abs(step.size_db) <= step.drift_db:
            if step.size_db > 0:
                notes.append(Finding("maybe-drift", step.position_m, step.size_db, step.drift_db))
            continue
        old = reference.near(step.position_m)
        if step.size_db > 0:
            # With one branch dimmed, the end of each other takes a larger share of what is left. That is no new fault.
            is_at_a_branch_end = old is not None and old.kind == "branch-end"
            is_reported = not (a_branch_is_dimmed and is_at_a_branch_end)
            if step.position_m >= first_splitter_m:
                a_branch_is_dimmed = True
        else:
            is_reported = old is not None  # a loss can lessen only where there was one
        if is_reported:
            causes = _causes(step.size_db, difference.now.near(step.position_m), old)
            changes.append(
                Change(step.position_m, causes[0], step.size_db, possible=causes, sigma_db=step.sigma_db)
            )
    return changes, notes


def _significant_steps(difference: Difference) -> list[_LossChange]:
    """Return the steps that noise, a receiver's offset and the tails of peaks cannot explain."""
    if difference.noise is None:
        return []
    found: list[_LossChange] = []
    drift_model = DriftModel(difference)
    for step in StepSearch(
        difference.level_change_db, difference.noise, difference.old_cells.pulse_cells
    ).steps():
        if abs(step.size_db) < _least_significant_db(difference, step):
            continue
        drift = drift_model.at(step)
        step = step._replace(size_db=step.size_db - drift.usual_db)
        position_m = _position_m(difference, step)
        if found and position_m - found[-1].position_m < 2 * difference.tolerance_m(position_m):
            # The search has found one slow edge as two steps.
            found[-1] = found[-1]._replace(size_db=found[-1].size_db + step.size_db)
        elif abs(step.size_db) > _changed_tails_db(difference, position_m):
            found.append(_LossChange(position_m, step.size_db, step.sigma_db, drift.largest_db))
    # Two steps that were joined may have canceled.
    return [step for step in found if abs(step.size_db) >= LEAST_CHANGE_DB]


def _least_significant_db(difference: Difference, step: Step) -> float:
    """Return the size that this step needs in order to stand out from the noise and from a receiver's offset."""
    offset_db = np.ptp(difference.offset_db[step.first : step.last + 1]) / 2
    return max(LEAST_CHANGE_DB, LOSS_SIGMAS * step.sigma_db + offset_db)


def _position_m(difference: Difference, step: Step) -> float:
    """Return where a step lies. One that spans a dead zone is put at the event there whose loss has changed most."""
    cells = difference.old_cells
    around = difference.compared[max(step.start - 2 * cells.pulse_cells, 0) : step.stop + 1]
    from_m = cells.position_m(around[0])
    to_m = cells.position_m(around[-1])
    events = (*difference.reference.events, *difference.now.events)
    events_m = [event.position_m for event in events if from_m <= event.position_m <= to_m]
    has_gap = around[-1] - around[0] >= len(around)
    if not (has_gap and events_m):
        return cells.position_m(difference.compared[step.start] + 0.5)

    def change_like_the_step_db(position_m: float) -> float:
        """Return how much an event's loss has changed, counted as positive in the direction of the step."""
        new_db = difference.now.loss_at(position_m)
        old_db = difference.reference.loss_at(position_m)
        growth_db = np.nan_to_num(new_db or 0.0) - np.nan_to_num(old_db or 0.0)
        return float(np.sign(step.size_db) * growth_db)

    return max(events_m, key=change_like_the_step_db)


def _changed_tails_db(difference: Difference, position_m: float) -> float:
    """Return the most that the tail of an earlier peak can have moved the level here."""
    largest_db = 0.0
    for event in (*difference.now.events, *difference.reference.events):
        behind_m = position_m - event.position_m
        if event.reflectance_db is None or behind_m <= difference.tolerance_m(position_m):
            continue
        dead_zone_m = event.clear_m - event.position_m
        if event.height_db > CLIPPED_FROM_DB and behind_m < 2 * dead_zone_m:
            largest_db = max(largest_db, RECOVERY_DB)
        largest_db = max(largest_db, _changed_tail_db(difference, event.position_m, position_m))
    return largest_db


def _changed_tail_db(difference: Difference, peak_m: float, position_m: float) -> float:
    """Return how far the change of one peak would move the level at a later position, in the worst receiver."""
    cells = difference.old_cells
    # These powers are multiples of the backscatter before the peak.
    new_peak = from_trace_db(height_db(difference.new_cells, peak_m))
    old_peak = from_trace_db(height_db(cells, peak_m))
    drift = _PEAK_DRIFT_BETWEEN_PULSES if difference.pulses_differ else _PEAK_DRIFT
    peak_change = abs(new_peak - old_peak) + drift * old_peak

    # The tail weighs more where the backscatter under it has fallen.
    before_peak_db = cells.level_db[max(cells.cell(peak_m) - 2, 0)]
    fallen_by = from_trace_db(before_peak_db - cells.level_db[cells.cell(position_m)])

    decay = (_TAIL_AT_M / (position_m - peak_m)) ** _TAIL_EXPONENT
    tail_share = from_trace_db(-WORST_TAIL_DB) * decay * cells.pulse_m / _TAIL_PEAK_M
    return float(TRACE_DB_PER_NEPER * peak_change * fallen_by * tail_share)


def _causes(size_db: float, new: Event | None, old: Event | None) -> tuple[str, ...]:
    """Return the kinds that could make this change of loss, likeliest first, given each trace's event at the place."""
    if old and size_db <= 0:
        return (old.kind,)
    if old and old.kind in PON_KINDS:
        return ("bend", "tap", old.kind)
    if new and new.reflectance_db is not None:
        if old:
            return ("dirty-connector", "bend", "tap")
        if new.kind == "branch-end":
            return ("cut",)  # a branch ends where none did before
        return (new.kind,)
    if size_db <= _LIKELY_TAP_DB:
        return ("tap", "bend", "bad-splice")
    return ("bend", "tap", "bad-splice")

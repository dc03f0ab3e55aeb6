"""Losses that have changed since a reference trace, and the rules that tell them from noise."""

from dataclasses import replace

import numpy as np

from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.cells import runs
from fiberhil.diagnosis.traces.change import Change
from fiberhil.diagnosis.traces.difference import FLOOR_DB, difference
from fiberhil.diagnosis.traces.events import Event
from fiberhil.diagnosis.traces.steps import StepFinder

LEAST_CHANGE_DB = 0.005
_SPARE_SIGMAS, _SLOPE_SIGMA_DB_PER_M = 2.2, 1.5e-6
_BRANCH_SIGMAS = _EVENT_SIGMAS = 8
UNSEEN_TAIL_DB, _PLAIN_DB, _SETTLING_PULSES = 0.05, 0.5, 50


def changed_losses(now: Analysis, reference: Analysis, end_m: float) -> list[Change]:
    found = _lasting(_steps(now, reference, end_m), reference)
    found += [
        change
        for change in _event_changes(now, reference, end_m)
        if all(
            abs(change.position_m - other.position_m) > 10 * now.tolerance_m(change.position_m)
            for other in found
        )
    ]
    changes: list[Change] = []
    split_m, lossy_branch = _split_m(reference), False
    for change in sorted(found, key=lambda change: change.position_m):
        old, grew = reference.near(change.position_m), (change.loss_change_db or 0) > 0
        # With one branch dimmed, each other's end takes a larger share of what is left. That is no new fault.
        if not (lossy_branch and grew and old and old.kind == "branch-end"):
            possible = tuple(_causes(change, now.near(change.position_m), old))
            changes.append(replace(change, kind=possible[0], possible=possible))
        lossy_branch |= grew and change.position_m >= split_m
    return changes


def _steps(now: Analysis, reference: Analysis, end_m: float) -> list[Change]:
    assert reference.layout
    cells = reference.layout.cells
    kept, difference_db, scatter_db = difference(now, reference, end_m)
    if not len(kept):
        return []
    seams = [0, *(np.flatnonzero(np.diff(kept) > 1) + 1).tolist(), len(kept)]
    finder = StepFinder(
        difference_db,
        scatter_db,
        cells.pulse,
        # Where the noise is under the file's resolution, it says nothing of its own color.
        runs(scatter_db > 2 * FLOOR_DB),
        _SLOPE_SIGMA_DB_PER_M * cells.size_m,
        FLOOR_DB,
        sparse=True,
    )
    steps = finder.search(0, len(kept), _SPARE_SIGMAS, LEAST_CHANGE_DB)
    bounds = [(0, 0), *((step.start, step.stop) for step in steps), (len(kept), len(kept))]
    changes: list[Change] = []
    split_m = _split_m(reference)
    for (_, first), step, (final, _) in zip(bounds, steps, bounds[2:], strict=False):
        reach = finder.lengths[-1]
        edges = (
            max(first, step.start - reach),
            step.start + 1,
            min(step.stop, final - 1),
            min(final, step.stop + reach),
        )
        size_db, sigma_db = (
            float(value[0]) for value in finder.across(*(np.array([edge]) for edge in edges))
        )
        position_m = cells.position_m(kept[step.start] + 0.5)
        # A step beside a stretch that was left out is that of the event there.
        seam = min(seams[1:-1], key=lambda seam: abs(seam - step.start), default=-(10**9))
        if step.start - 3 * cells.pulse <= seam <= step.stop + cells.pulse:
            from_m, to_m = (cells.position_m(kept[seam - side]) for side in (1, 0))
            hidden = [
                event
                for event in (*reference.events, *now.events)
                if from_m - 3 * reference.pulse_m <= event.position_m <= to_m
            ]
            position_m = max(
                (event.position_m for event in hidden),
                key=lambda at_m: (
                    np.sign(size_db) * ((now.loss_at(at_m) or 0) - (reference.loss_at(at_m) or 0))
                ),
                default=position_m,
            )
        # Between the ends of branches, stretches are too short to show how slow their noise is.
        sigmas = _BRANCH_SIGMAS if position_m > split_m or size_db < 0 else 4
        if abs(size_db) < max(LEAST_CHANGE_DB, sigmas * sigma_db) or _in_a_changed_tail(
            now, reference, position_m, size_db
        ):
            continue
        last = changes[-1] if changes else None
        gap_m = position_m - last.position_m if last else np.inf
        # A receiver overshoots at a new step, and settles back.
        settling = (
            last
            and gap_m < _SETTLING_PULSES * reference.pulse_m
            and 0 < -size_db < (last.loss_change_db or 0) / 5
        )
        if last and (settling or gap_m < 2 * reference.tolerance_m(position_m)):
            changes[-1] = replace(last, loss_change_db=(last.loss_change_db or 0) + size_db)
        else:
            changes.append(Change(position_m, "", size_db, sigma_db=sigma_db))
    return changes


def _event_changes(now: Analysis, reference: Analysis, end_m: float) -> list[Change]:
    """Where the difference is too short or too crowded to search, an event's own loss can still have grown."""
    changes, margin_m, split_m = [], 4 * reference.pulse_m, _split_m(reference)
    for event in now.events[1:-1]:
        old = reference.near(event.position_m)
        if (
            event.loss_db is None
            or not event.loss_sigma_db
            or "merged" in event.flags
            or event.position_m >= end_m
        ):
            continue
        if old and (old.loss_db is None or "merged" in old.flags or old.kind in ("splitter", "branch-end")):
            continue
        # Where the reference cannot be measured, all of the loss counts as new.
        size_db, sigma_db = event.loss_db - (reference.loss_at(event.position_m) or 0), event.loss_sigma_db
        crowded = any(
            other is not old and other.position_m - margin_m < event.position_m < other.clear_m + margin_m
            for other in reference.events
        )
        least_db = max(UNSEEN_TAIL_DB, _EVENT_SIGMAS * sigma_db) * (2 if old else 1)
        if (size_db > least_db and not crowded) or (
            size_db > max(_PLAIN_DB, least_db / 2) and not old and not split_m < event.position_m
        ):
            changes.append(Change(event.position_m, "", size_db, sigma_db=sigma_db))
    return changes


def _split_m(reference: Analysis) -> float:
    return next((event.position_m for event in reference.events if event.kind == "splitter"), np.inf)


def _lasting(changes: list[Change], reference: Analysis) -> list[Change]:
    """A loss stays for the rest of its fiber. A step taken back anywhere but at a branch's end was noise."""
    kept: list[Change] = []
    for change in changes:
        size_db, before_db = change.loss_change_db or 0, (kept[-1].loss_change_db or 0) if kept else 0
        doubt_db = max(change.sigma_db or 0, (kept[-1].sigma_db or 0) if kept else 0)
        ends = size_db < 0 and change.position_m > _split_m(reference) and reference.near(change.position_m)
        if size_db * before_db < 0 and not ends and max(abs(size_db), abs(before_db)) < 10 * doubt_db:
            kept.pop()
        elif abs(size_db) >= max(
            LEAST_CHANGE_DB, (10 if size_db < 0 and not kept else 4) * (change.sigma_db or 0)
        ):
            kept.append(change)
    return kept


def _in_a_changed_tail(now: Analysis, reference: Analysis, position_m: float, size_db: float) -> bool:
    """A peak that has grown or shrunk takes its tail with it, and that is no new step."""
    for event in (*now.events, *reference.events):
        if (after_m := position_m - event.position_m) > reference.tolerance_m(
            position_m
        ) and event.height_db > 3:
            heights_db = [
                twin.height_db if (twin := one.near(event.position_m)) else 0 for one in (now, reference)
            ]
            # One trace loses sight of a tail long before the difference of two does.
            if after_m < 2 * (event.clear_m - event.position_m) and abs(size_db) < UNSEEN_TAIL_DB:
                return True
            tail = abs(10 ** (heights_db[0] / 5) - 10 ** (heights_db[1] / 5)) + 0.02 * 10 ** (
                event.height_db / 5
            )
            if abs(size_db) < 2.17 * tail * 10 ** (-18 / 5) * (50 / after_m) ** 1.3 * max(
                reference.pulse_m / 10, 1
            ):
                return True
    return False


def _causes(change: Change, new: Event | None, old: Event | None) -> list[str]:
    if (change.loss_change_db or 0) < 0:
        return [old.kind if old else "splice"]
    if old and old.kind in ("splitter", "branch-end"):
        return ["bend", "tap", old.kind]
    if new and new.reflectance_db is not None:
        return ["dirty-connector", "bend", "tap"] if old else [new.kind.replace("branch-end", "cut")]
    smooth = ["tap", "bend"] if (change.loss_change_db or 0) <= 1 else ["bend", "tap"]
    return [*smooth, "bad-splice"]

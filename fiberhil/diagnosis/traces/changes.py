"""What has changed since a reference trace. The fiber's ripple is in both, so their difference shows far more."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.cells import runs
from fiberhil.diagnosis.traces.difference import FLOOR_DB, difference
from fiberhil.diagnosis.traces.measuring import Event
from fiberhil.diagnosis.traces.sameness import check_comparable, gone_dark
from fiberhil.diagnosis.traces.steps import StepFinder

LEAST_CHANGE_DB = 0.005
_SPARE_SIGMAS, _SLOPE_SIGMA_DB_PER_M = 2.2, 1.5e-6
_BRANCH_SIGMAS = _EVENT_SIGMAS = 8
_UNSEEN_TAIL_DB, _PLAIN_DB, _SETTLING_PULSES = 0.05, 0.5, 50
_LEAST_REFLECTANCE_CHANGE_DB, _LEAST_HEIGHT_CHANGE_DB = 2.0, 0.4


@dataclass
class Change:
    """`kind` is the likeliest cause, and `possible` all that would look the same. `branches` comes from a scenario."""

    position_m: float
    kind: str
    loss_change_db: float | None
    reflectance_change_db: float | None = None
    possible: list[str] = field(default_factory=list)
    sigma_db: float | None = None
    branches: list[dict[str, Any]] | None = None

    @property
    def badness_db(self) -> float:
        return (
            100.0
            if self.kind == "cut"
            else max(self.loss_change_db or 0, abs(self.reflectance_change_db or 0) / 10)
        )

    def fails(self, allowed_db: float) -> bool:
        """Less loss is no failure. A weaker branch reflection is: it is how a branch's fault shows."""
        reflection_db = self.reflectance_change_db or 0
        return (
            self.kind == "cut"
            or (self.loss_change_db or 0) > allowed_db
            or reflection_db > 0
            or (reflection_db < 0 and self.kind in ("branch-end", "end"))
        )

    @property
    def wording(self) -> str:
        parts = [f"loss {self.loss_change_db:+.3f} dB"] if self.loss_change_db else []
        parts += [f"reflectance {self.reflectance_change_db:+.1f} dB"] if self.reflectance_change_db else []
        return f"change at {self.position_m:.0f} m, {' or '.join(self.possible or [self.kind])}" + "".join(
            f", {part}" for part in parts
        )


def find_changes(now: Analysis, reference: Analysis) -> list[Change]:
    """Launch drift moves the whole trace, so only steps in the difference count. Another link is refused."""
    check_comparable(now, reference)
    if now.unfit:
        return [Change(0.0, "cut", None, possible=["cut", "no fiber connected"])]
    end_m, old_end_m = now.events[-1].position_m, reference.events[-1].position_m
    changes = _losses(now, reference, min(end_m, old_end_m))
    _reflections(now, reference, changes)
    if now.end_seen and end_m < old_end_m - reference.tolerance_m(old_end_m) and gone_dark(now, reference):
        changes = [change for change in changes if change.position_m < end_m - now.tolerance_m(end_m)] + [
            Change(end_m, "cut", None)
        ]
    return sorted(changes, key=lambda change: change.position_m)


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
                key=lambda at_m: np.sign(size_db) * (now.loss_at(at_m) - reference.loss_at(at_m)),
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
            last.loss_change_db = (last.loss_change_db or 0) + size_db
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
        size_db, sigma_db = event.loss_db - reference.loss_at(event.position_m), event.loss_sigma_db
        crowded = any(
            other is not old and other.position_m - margin_m < event.position_m < other.clear_m + margin_m
            for other in reference.events
        )
        least_db = max(_UNSEEN_TAIL_DB, _EVENT_SIGMAS * sigma_db) * (2 if old else 1)
        if (size_db > least_db and not crowded) or (
            size_db > max(_PLAIN_DB, least_db / 2) and not old and not split_m < event.position_m
        ):
            changes.append(Change(event.position_m, "", size_db, sigma_db=sigma_db))
    return changes


def doubts(now: Analysis, reference: Analysis, changes: list[Change]) -> list[str]:
    """Word what a comparison could not settle, so that "no change" is not taken for more than it is."""
    if now.unfit:
        return []
    notes = [
        f"The reference has no event at {event.position_m:.0f} m, but {event.loss_db:.2f} dB there may be noise; "
        "average longer to be sure"
        for event in now.events[1:-1]
        if (event.loss_db or 0) > _UNSEEN_TAIL_DB
        and not reference.near(event.position_m)
        and reference.loss_at(event.position_m) < (event.loss_db or 0) / 3
        and all(
            abs(event.position_m - change.position_m) > 3 * now.tolerance_m(event.position_m)
            for change in changes
        )
    ]
    if not len(difference(now, reference, now.events[-1].position_m)[0]):
        notes.append("No stretch of fiber is long enough to show a small change; use a shorter pulse")
    return notes


def _losses(now: Analysis, reference: Analysis, end_m: float) -> list[Change]:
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
            change.possible = _causes(change, now.near(change.position_m), old)
            change.kind = change.possible[0]
            changes.append(change)
        lossy_branch |= grew and change.position_m >= split_m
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
            if after_m < 2 * (event.clear_m - event.position_m) and abs(size_db) < _UNSEEN_TAIL_DB:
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


def _reflections(now: Analysis, reference: Analysis, changes: list[Change]) -> None:
    """Compare the height of each peak above the backscatter before it, which drift and earlier loss leave alone."""
    assert now.layout and reference.layout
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
            change.reflectance_change_db = shift_db
        else:
            changes.append(Change(position_m, event.kind, 0.0, shift_db))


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

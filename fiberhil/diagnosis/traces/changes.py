"""What has changed since a reference trace. The fiber's ripple is in both, so their difference shows far more."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.cells import Cells
from fiberhil.diagnosis.traces.measuring import Event
from fiberhil.diagnosis.traces.steps import StepFinder

LEAST_CHANGE_DB = 0.005
_SPARE_SIGMAS, _FLOOR_DB, _SLOPE_SIGMA_DB_PER_M = 2.2, 0.0006, 1.5e-6
_USABLE_ABOVE_NOISE_DB, _NOISE_LAG_PULSES = 4.0, 12
_DARK_SHARE, _BRANCH_SIGMAS = 0.7, 8
_UNSEEN_TAIL_DB, _SETTLING_PULSES = 0.05, 50
_LEAST_REFLECTANCE_CHANGE_DB, _LEAST_HEIGHT_CHANGE_DB = 2.0, 0.4
_LANDMARK_DB, _LANDMARK_HEIGHT_DB = 0.15, 1.0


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
    _check_comparable(now, reference)
    if now.unfit:
        return [Change(0.0, "cut", None, possible=["cut", "no fiber connected"])]
    end_m, old_end_m = now.events[-1].position_m, reference.events[-1].position_m
    changes = _steps(now, reference, min(end_m, old_end_m))
    _reflections(now, reference, changes)
    if now.end_seen and end_m < old_end_m - reference.tolerance_m(old_end_m) and _gone_dark(now, reference):
        changes = [change for change in changes if change.position_m < end_m - now.tolerance_m(end_m)] + [
            Change(end_m, "cut", None)
        ]
    return sorted(changes, key=lambda change: change.position_m)


def _gone_dark(now: Analysis, reference: Analysis) -> bool:
    """Near the noise an end is hard to place, so a cut must also show as light that the reference had and this lacks."""
    end, old_end = now.events[-1], reference.events[-1]
    start_m = min(end.position_m + 2 * now.tolerance_m(end.position_m), old_end.position_m)
    stop_m = old_end.position_m + 2 * now.pulse_m
    powers, doubts = [], []
    for analysis in (now, reference):
        assert analysis.layout
        level_db, distance_m = analysis.trace.level_db, analysis.trace.distance_m
        lost = (distance_m >= start_m) & (distance_m <= stop_m)
        kept = (distance_m > now.events[0].clear_m) & (distance_m < end.position_m)
        if not (lost.any() and kept.any()):
            return True
        launch_db = np.median(level_db[kept])
        powers.append(np.mean(10 ** ((level_db[lost] - launch_db) / 5)))
        doubts.append(10 ** ((analysis.layout.cells.noise_db - launch_db) / 5))
    doubt = np.hypot(*doubts) / np.sqrt(max((stop_m - start_m) / (_NOISE_LAG_PULSES * now.pulse_m), 1))
    return bool(powers[0] < _DARK_SHARE * powers[1] - 3 * doubt)


def _landmarks(analysis: Analysis, before_m: float) -> list[Event]:
    inner = (event for event in analysis.events[1:] if event.position_m < before_m and event.kind != "ghost")
    return [
        event
        for event in inner
        if abs(event.loss_db or 0) > max(_LANDMARK_DB, 8 * (event.loss_sigma_db or 0))
        or event.height_db > _LANDMARK_HEIGHT_DB
    ]


def _check_comparable(now: Analysis, reference: Analysis) -> None:
    if reference.unfit:
        raise InputError(f"the reference is unfit: {reference.unfit}")
    for name, slack in (("wavelength_nm", 0.015), ("pulse_width_ns", 0.05)):
        new, old = getattr(now.trace, name), getattr(reference.trace, name)
        if new and old and abs(new / old - 1) > slack:
            raise InputError(f"{name} is {new:g}, and that of the reference {old:g}; measure both alike")
    if now.unfit:
        return
    end_m, old_end_m = now.events[-1].position_m, reference.events[-1].position_m
    has_branches = any(event.kind == "splitter" for event in reference.events)
    if (
        reference.end_seen
        and not has_branches
        and end_m > 1.003 * old_end_m + 3 * reference.tolerance_m(old_end_m)
        and _gone_dark(reference, now)
    ):
        raise InputError(
            f"this is not the reference's link: its light goes on to {end_m:.0f} m, past {old_end_m:.0f} m"
        )
    # Faults add events, but do not take away those before them.
    new = [
        event
        for event in _landmarks(now, end_m)
        if not reference.near(event.position_m) and (event.loss_db or 0) > 1
    ]
    known = _landmarks(reference, min([end_m, *(event.position_m for event in new)]) - now.tolerance_m(end_m))
    missing = [event for event in known if not now.near(event.position_m)]
    if len(missing) > len(known) / 2 and (
        len(missing) > 1 or abs(end_m - old_end_m) > now.tolerance_m(end_m)
    ):
        places = ", ".join(f"{event.position_m:.0f}" for event in missing[:5])
        raise InputError(f"this is not the reference's link: it lacks the events at {places} m")


def _difference(now: Analysis, reference: Analysis, end_m: float) -> tuple[Array, Array, Array]:
    """Return the cells in which both traces show plain backscatter, their difference, and its scatter."""
    assert reference.layout and now.layout
    cells, grid = reference.layout.cells, reference.trace
    level_db = np.interp(grid.distance_m, now.trace.distance_m, now.trace.level_db)
    new_db = Cells.of(dataclasses.replace(grid, level_db=level_db)).level_db
    usable = np.zeros(len(new_db), bool)
    usable[: max(cells.cell(end_m) - 1, 0)] = True
    for analysis in (now, reference):
        for event in analysis.events:
            if (
                event is analysis.events[0]
                or event.reflectance_db is not None
                or abs(event.loss_db or 0) > 0.5
            ):
                usable[max(cells.cell(event.position_m) - 2, 0) : cells.cell(event.clear_m) + cells.pulse] = (
                    False
                )
    usable[: cells.cell(max(analysis.events[0].clear_m for analysis in (now, reference))) + 1] = False
    difference_db = new_db - cells.level_db
    for start, stop in np.flatnonzero(np.diff(usable, prepend=False, append=False)).reshape(-1, 2).tolist():
        lowest_db = np.minimum(
            new_db[start:stop] - now.layout.cells.noise_db, cells.level_db[start:stop] - cells.noise_db
        )
        if len(dim := np.flatnonzero(lowest_db < _USABLE_ABOVE_NOISE_DB)):
            usable[start + dim[0] : stop] = False
            stop = start + dim[0]
        if stop - start < 12 * cells.pulse:
            usable[start:stop] = False
    kept = np.flatnonzero(usable)
    dimness = np.hypot(
        *(10 ** ((cells.noise_db - level_db[kept]) / 5) for level_db in (new_db, cells.level_db))
    )
    return kept, difference_db[kept], _scatter_db(difference_db[kept], dimness, cells.pulse)


def _scatter_db(difference_db: Array, dimness: Array, pulse: int) -> Array:
    """Return each cell's standard deviation: the receiver's noise, which grows as the light dims, and a fixed part."""
    lag = min(_NOISE_LAG_PULSES * pulse, len(dimness) // 3)
    if not lag:
        return dimness
    jumps_db, middle = (
        np.abs(difference_db[lag:] - difference_db[:-lag]),
        np.hypot(dimness[lag:], dimness[:-lag]),
    )
    parts = np.array_split(np.argsort(middle), int(np.clip(len(middle) // (60 * pulse), 1, 12)))
    sigmas_db, dims = np.array(
        [(1.48 * np.median(jumps_db[part]), np.median(middle[part])) for part in parts]
    ).T
    # Each part's noise to dimness carries over to the cells beside it, and past the dimmest.
    ratios = np.interp(
        np.log(dimness), np.log(dims / np.sqrt(2)), np.log(np.maximum(sigmas_db, _FLOOR_DB) / dims)
    )
    return np.maximum(np.exp(ratios) * dimness, np.maximum(sigmas_db[0] / 2, _FLOOR_DB / 2))


def _steps(now: Analysis, reference: Analysis, end_m: float) -> list[Change]:
    assert reference.layout
    cells = reference.layout.cells
    kept, difference_db, scatter_db = _difference(now, reference, end_m)
    if not len(kept):
        return []
    seams = [0, *(np.flatnonzero(np.diff(kept) > 1) + 1).tolist(), len(kept)]
    finder = StepFinder(
        difference_db,
        scatter_db,
        cells.pulse,
        # Where the noise is under the file's resolution, it says nothing of its own color.
        np.flatnonzero(np.diff(scatter_db > 2 * _FLOOR_DB, prepend=False, append=False))
        .reshape(-1, 2)
        .tolist(),
        _SLOPE_SIGMA_DB_PER_M * cells.size_m,
        _FLOOR_DB,
        sparse=True,
    )
    steps = finder.search(0, len(kept), _SPARE_SIGMAS, LEAST_CHANGE_DB)
    bounds = [(0, 0), *((step.start, step.stop) for step in steps), (len(kept), len(kept))]
    changes: list[Change] = []
    split_m = next((event.position_m for event in reference.events if event.kind == "splitter"), np.inf)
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
            gap_m = [cells.position_m(kept[seam - side]) for side in (1, 0)]
            hidden = [
                event
                for event in (*reference.events, *now.events)
                if gap_m[0] - cells.size_m <= event.position_m <= gap_m[1]
            ]
            position_m = hidden[0].position_m if hidden else position_m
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
    changes = _lasting(changes)
    for change in changes:
        change.possible = _causes(change, now.near(change.position_m), reference.near(change.position_m))
        change.kind = change.possible[0]
    return changes


def _lasting(changes: list[Change]) -> list[Change]:
    """A loss stays for the rest of the fiber. A step that the next one takes back was noise."""
    kept: list[Change] = []
    for change in changes:
        size_db, before_db = change.loss_change_db or 0, (kept[-1].loss_change_db or 0) if kept else 0
        doubt_db = max(change.sigma_db or 0, (kept[-1].sigma_db or 0) if kept else 0)
        if size_db * before_db < 0 and max(abs(size_db), abs(before_db)) < 10 * doubt_db:
            kept.pop()
        elif abs(size_db) >= max(LEAST_CHANGE_DB, 4 * (change.sigma_db or 0)):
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
        return ["dirty-connector", "bend", "tap"] if old else [new.kind]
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

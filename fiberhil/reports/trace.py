"""An OTDR trace with its events marked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.text import plain
from fiberhil.core.trace import Trace, TrueEvent, pulse_length_m
from fiberhil.reports.figures import FAULTY, HEALTHY

_MAX_LABELS, _MAX_CLOSE_UPS = 14, 4
_LABEL_ROWS = 5


class Mark(NamedTuple):
    position_m: float
    text: str
    important: bool  # it gets a close-up, and its label is kept when there are too many


def true_marks(events: Sequence[TrueEvent]) -> list[Mark]:
    """Mark every fault, and the other events that can be seen."""
    marks = []
    for event in events:
        fault = event.kind in FIBER_CLASSES
        if fault or event.visible:
            loss = f", {event.apparent_loss_db:.2f} dB" if event.apparent_loss_db else ""
            branch = f" on {event.branch}" if event.branch else ""
            marks.append(
                Mark(
                    event.position_m,
                    f"{event.kind}{branch}{loss}{'' if event.visible else ' (hidden)'}",
                    fault,
                )
            )
    return marks


def stored_marks(trace: Trace) -> list[Mark]:
    return [
        Mark(event.position_m, "end" if event.source == "end" else f"{event.loss_db:.2f} dB", False)
        for event in trace.events
    ]


def close_ups(marks: Sequence[Mark]) -> list[Mark]:
    return [mark for mark in marks if mark.important][:_MAX_CLOSE_UPS]


def _on_trace(trace: Trace, marks: Sequence[Mark]) -> list[Mark]:
    last_m = trace.distance_m[-1]
    return [mark for mark in marks if trace.start_m <= mark.position_m <= last_m]


def draw_whole(axes: Axes, trace: Trace, marks: Sequence[Mark], reference: Trace | None = None) -> None:
    if reference:
        axes.plot(
            reference.distance_m / 1e3, reference.level_db, color="0.7", linewidth=0.6, label="reference"
        )
        axes.legend(loc="lower left")
    axes.plot(trace.distance_m / 1e3, trace.level_db, color=HEALTHY, linewidth=0.6)
    low_db, high_db = axes.get_ylim()
    axes.set(xlabel="Distance (km)", ylabel="Level (dB)", ylim=(low_db, high_db + 0.28 * (high_db - low_db)))
    axes.margins(x=0.01)
    _annotate(axes, _on_trace(trace, marks))


def draw_trace(figure: Figure, trace: Trace, marks: Sequence[Mark], reference: Trace | None = None) -> None:
    """Draw the whole trace, and under it a close-up of each important mark."""
    near = close_ups(_on_trace(trace, marks))
    grid = figure.add_gridspec(1 + bool(near), max(len(near), 1), height_ratios=[2, 1][: 1 + bool(near)])
    draw_whole(figure.add_subplot(grid[0, :]), trace, marks, reference)

    reach_m = max(15 * pulse_length_m(trace.pulse_width_ns or 0, trace.group_index), 40 * trace.spacing_m)
    for place, mark in enumerate(near):
        axes = figure.add_subplot(grid[1, place])
        shown = np.abs(trace.distance_m - mark.position_m) <= reach_m
        if reference:  # drawn at this trace's level, so that launch drift does not hide the change
            old_db = np.interp(trace.distance_m[shown], reference.distance_m, reference.level_db)
            drift_db = np.median((trace.level_db[shown] - old_db)[: shown.sum() // 3 + 1])
            axes.plot(trace.distance_m[shown], old_db + drift_db, color="0.7", linewidth=0.9)
        axes.plot(trace.distance_m[shown], trace.level_db[shown], color=HEALTHY, linewidth=0.9)
        axes.axvline(mark.position_m, color=FAULTY, linewidth=0.8, linestyle="--")
        axes.set(title=mark.text, xlabel="Distance (m)", ylabel="" if place else "Level (dB)")
        axes.locator_params(axis="x", nbins=4)


def draw_overlay(axes: Axes, traces: dict[str, Trace]) -> None:
    for name, trace in traces.items():
        axes.plot(trace.distance_m / 1e3, trace.level_db, linewidth=0.6, alpha=0.8, label=plain(name))
    axes.set(xlabel="Distance (km)", ylabel="Level (dB)")
    if len(traces) <= _MAX_LABELS:
        axes.legend(loc="upper right")


def _annotate(axes: Axes, marks: Sequence[Mark]) -> None:
    """Give each label the first row in which it fits, important ones first; the rest get only a tick."""
    left_km, right_km = axes.get_xlim()
    rows: list[list[tuple[float, float]]] = [[] for _ in range(_LABEL_ROWS)]
    for mark in sorted(marks, key=lambda mark: not mark.important):
        at, width = (mark.position_m / 1e3 - left_km) / (right_km - left_km), 0.0058 * len(mark.text) + 0.008
        color, flipped = FAULTY if mark.important else "0.35", at + width > 1
        span = (at - width, at) if flipped else (at, at + width)
        free = [
            row
            for row, taken in enumerate(rows)
            if all(span[1] < low or span[0] > high for low, high in taken)
        ]
        if not free or sum(map(len, rows)) >= _MAX_LABELS:
            axes.axvline(mark.position_m / 1e3, ymax=0.02, color=color, linewidth=0.6)
            continue
        rows[free[0]].append(span)
        height = 0.99 - 0.045 * free[0]
        axes.axvline(mark.position_m / 1e3, ymax=height, color=color, linewidth=0.6, linestyle=":", zorder=1)
        axes.text(
            at,
            height,
            f" {mark.text} ",
            transform=axes.transAxes,
            color=color,
            fontsize=8.5,
            va="top",
            ha="right" if flipped else "left",
        )

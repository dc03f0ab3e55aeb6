"""Plot an OTDR trace with its events marked."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiberhil.core.text import plain
from fiberhil.core.trace import Trace
from fiberhil.reports.figures import FAULTY, HEALTHY
from fiberhil.reports.marks import (
    LABEL_ROOM,
    MAX_LABELS,
    Frame,
    Mark,
    close_up_at,
    close_ups,
    labels,
    on_trace,
)

_REFERENCE_COLOR = "0.7"
_MINOR_MARK_COLOR = "0.35"
# These are shares of the plot's height.
_TICK_HEIGHT = 0.02
_TOP_LABEL_HEIGHT = 0.99
_LABEL_ROW_HEIGHT = 0.045


def draw_whole(
    axes: Axes,
    trace: Trace,
    marks: Sequence[Mark],
    reference: Trace | None = None,
    frame: Frame | None = None,
) -> None:
    """Draw a trace and its marks on one plot.

    Parameters
    ----------
    axes : Axes
    trace : Trace
    marks : list of Mark
    reference : Trace, optional
        It is drawn in gray behind the trace.
    frame : Frame, optional
        The part to show, and the unit of distance. By default the whole trace is shown, in km.
    """
    frame = frame or Frame()
    meters_per_unit = frame.meters_per_long_unit
    if reference:
        reference = frame.cropped(reference)
        distances = reference.distance_m / meters_per_unit
        axes.plot(distances, reference.level_db, color=_REFERENCE_COLOR, linewidth=0.6, label="reference")
        axes.legend(loc="lower left")
    trace = frame.cropped(trace)
    axes.plot(trace.distance_m / meters_per_unit, trace.level_db, color=HEALTHY, linewidth=0.6)

    low_db, high_db = axes.get_ylim()
    axes.set(xlabel=f"Distance ({frame.long_unit})", ylabel="Level (dB)")
    axes.set_ylim(max(low_db, frame.lowest_db), high_db + LABEL_ROOM * (high_db - low_db))
    axes.margins(x=0.01)
    _draw_labels(axes, on_trace(trace, marks), meters_per_unit)


def draw_trace(figure: Figure, trace: Trace, marks: Sequence[Mark], reference: Trace | None = None) -> None:
    """Draw the whole trace, and under it a close-up of each important mark."""
    close_up_marks = close_ups(on_trace(trace, marks))
    if close_up_marks:
        grid = figure.add_gridspec(2, len(close_up_marks), height_ratios=[2, 1])
    else:
        grid = figure.add_gridspec(1, 1)
    draw_whole(figure.add_subplot(grid[0, :]), trace, marks, reference)

    for column, mark in enumerate(close_up_marks):
        axes = figure.add_subplot(grid[1, column])
        _draw_close_up(axes, trace, mark, reference)
        if column == 0:
            axes.set_ylabel("Level (dB)")


def draw_overlay(axes: Axes, traces: dict[str, Trace]) -> None:
    """Draw several traces on one plot, with their names in a legend if that fits."""
    for name, trace in traces.items():
        axes.plot(trace.distance_m / 1e3, trace.level_db, linewidth=0.6, alpha=0.8, label=plain(name))
    axes.set(xlabel="Distance (km)", ylabel="Level (dB)")
    if len(traces) <= MAX_LABELS:
        axes.legend(loc="upper right")


def _draw_close_up(axes: Axes, trace: Trace, mark: Mark, reference: Trace | None) -> None:
    close_up = close_up_at(mark, trace, reference)
    if close_up.reference_db is not None:
        axes.plot(close_up.distance_m, close_up.reference_db, color=_REFERENCE_COLOR, linewidth=0.9)
    axes.plot(close_up.distance_m, close_up.level_db, color=HEALTHY, linewidth=0.9)
    axes.axvline(mark.position_m, color=FAULTY, linewidth=0.8, linestyle="--")
    axes.set(title=mark.text, xlabel="Distance (m)")
    axes.locator_params(axis="x", nbins=4)


def _draw_labels(axes: Axes, marks: Sequence[Mark], meters_per_unit: float) -> None:
    left, right = axes.get_xlim()
    for label in labels(marks, meters_per_unit * left, meters_per_unit * right):
        distance = label.mark.position_m / meters_per_unit
        color = FAULTY if label.mark.important else _MINOR_MARK_COLOR
        if label.row is None:
            axes.axvline(distance, ymax=_TICK_HEIGHT, color=color, linewidth=0.6)
            continue
        height = _TOP_LABEL_HEIGHT - _LABEL_ROW_HEIGHT * label.row
        axes.axvline(distance, ymax=height, color=color, linewidth=0.6, linestyle=":", zorder=1)
        axes.text(
            label.x_share,
            height,
            f" {label.mark.text} ",
            transform=axes.transAxes,
            color=color,
            fontsize=8.5,
            verticalalignment="top",
            horizontalalignment="right" if label.is_flipped else "left",
        )

"""Reduce a trace to the SVG paths that a page shows.

templates/sketch.html draws them. That is about fifty times as fast as a plotting library.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.reports.marks import LABEL_ROOM, Frame, Label, Mark, close_up_at, close_ups, labels, on_trace

_TRACE_COLOR = "#2b6cb0"
_REFERENCE_COLOR = "#b3b3b3"
_MARGIN = 0.04  # above and below the curves, as a share of the levels' span
_MIN_SPAN_DB = 0.01  # keeps a flat curve from dividing by zero
_MIN_X_TICK_PIXELS = 60
_MIN_Y_TICK_PIXELS = 25
_MIN_STROKE_PIXELS = 0.3  # a shorter vertical stroke would not show


class Size(NamedTuple):
    """A picture's size in pixels."""

    width: int
    height: int


_WHOLE_SIZE = Size(900, 300)
_CLOSE_UP_SIZE = Size(180, 120)


class Curve(NamedTuple):
    """Levels [dB] against ascending distances, which are in the unit of the picture's axis."""

    distances: Array
    levels_db: Array
    color: str


class Tick(NamedTuple):
    pixel: int
    text: str


class Stroke(NamedTuple):
    """A curve as an SVG path."""

    path: str
    color: str


class Panel(NamedTuple):
    """One picture, ready for the template. Positions are in pixels from its top left corner."""

    width: int
    height: int
    title: str
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    strokes: list[Stroke]
    labels: list[Label]


def sketch(trace: Trace, marks: Sequence[Mark], reference: Trace | None, frame: Frame) -> list[Panel]:
    """Return a panel with the trace within its frame, and then a close-up of each important mark."""
    marks = on_trace(frame.cropped(trace), marks)
    panels = [_whole_panel(trace, marks, reference, frame)]
    for mark in close_ups(marks):
        panels.append(_close_up_panel(trace, mark, reference, frame))
    return panels


def _whole_panel(trace: Trace, marks: Sequence[Mark], reference: Trace | None, frame: Frame) -> Panel:
    meters_per_unit = frame.meters_per_long_unit

    def curve_of(whole: Trace, color: str) -> Curve:
        cropped = frame.cropped(whole)
        return Curve(cropped.distance_m / meters_per_unit, cropped.level_db, color)

    curves = [curve_of(trace, _TRACE_COLOR)]
    x_label = f"Distance ({frame.long_unit})"
    if reference:
        curves.insert(0, curve_of(reference, _REFERENCE_COLOR))  # first, so that the trace covers it
        x_label += ", with the reference in gray"
    left, right = extent_of(curves)
    placed = list(labels(marks, meters_per_unit * left, meters_per_unit * right))
    return panel(curves, _WHOLE_SIZE, "", x_label, placed, room_above=LABEL_ROOM, room_below=0)


def _close_up_panel(trace: Trace, mark: Mark, reference: Trace | None, frame: Frame) -> Panel:
    close_up = close_up_at(mark, trace, reference)
    distances = close_up.distance_m / frame.meters_per_unit
    curves = [Curve(distances, close_up.level_db, _TRACE_COLOR)]
    if close_up.reference_db is not None:
        curves.insert(0, Curve(distances, close_up.reference_db, _REFERENCE_COLOR))
    x_share = (mark.position_m - close_up.distance_m[0]) / np.ptp(close_up.distance_m)
    bare_line = Label(mark._replace(text=""), x_share)
    return panel(curves, _CLOSE_UP_SIZE, mark.text, f"Distance ({frame.distance_unit})", [bare_line])


def panel(
    curves: list[Curve],
    size: Size,
    title: str,
    x_label: str,
    placed_labels: list[Label],
    room_above: float = _MARGIN,
    room_below: float = _MARGIN,
) -> Panel:
    """Fit curves into a picture. `room_above` and `room_below` are left free, as shares of the levels' span."""
    left, right = extent_of(curves)
    lowest_db = float(min(curve.levels_db.min() for curve in curves))
    highest_db = float(max(curve.levels_db.max() for curve in curves))
    span_db = max(highest_db - lowest_db, _MIN_SPAN_DB)
    top_db = highest_db + room_above * span_db
    bottom_db = lowest_db - room_below * span_db

    strokes = []
    for curve in curves:
        x_pixels = (curve.distances - left) / (right - left) * size.width
        y_pixels = (top_db - curve.levels_db) / (top_db - bottom_db) * size.height
        strokes.append(Stroke(_svg_path(x_pixels, y_pixels), curve.color))
    return Panel(
        width=size.width,
        height=size.height,
        title=title,
        x_label=x_label,
        x_ticks=_ticks(left, right, size.width, _MIN_X_TICK_PIXELS),
        y_ticks=_ticks(top_db, bottom_db, size.height, _MIN_Y_TICK_PIXELS),
        strokes=strokes,
        labels=placed_labels,
    )


def extent_of(curves: Sequence[Curve]) -> tuple[float, float]:
    """Return the first and the last distance of any of the curves."""
    left = min(curve.distances[0] for curve in curves)
    right = max(curve.distances[-1] for curve in curves)
    return left, right


def _svg_path(x_pixels: Array, y_pixels: Array) -> str:
    """Return a path with one vertical stroke for each column of pixels, from its highest sample to its lowest."""
    columns, column_starts = np.unique(x_pixels.round().astype(int), return_index=True)
    tops = np.minimum.reduceat(y_pixels, column_starts).round(1)
    bottoms = np.maximum.reduceat(y_pixels, column_starts).round(1)
    points = []
    for column, top, bottom in zip(columns.tolist(), tops.tolist(), bottoms.tolist(), strict=True):
        if bottom - top > _MIN_STROKE_PIXELS:
            points.append(f"{column} {top:g}V{bottom:g}")
        else:
            points.append(f"{column} {top:g}")
    return "M" + "L".join(points)


def _ticks(first: float, last: float, axis_pixels: int, min_gap_pixels: int) -> list[Tick]:
    """Return ticks at round values, for an axis that shows `first` at pixel 0 and `last` at its other end."""
    step = _round_step(abs(last - first) * min_gap_pixels / axis_pixels)
    lowest_multiple = math.ceil(min(first, last) / step)
    highest_multiple = math.floor(max(first, last) / step)
    ticks = []
    for multiple in range(lowest_multiple, highest_multiple + 1):
        value = multiple * step
        pixel = round((value - first) / (last - first) * axis_pixels)
        ticks.append(Tick(pixel, f"{value:z.8g}"))
    return ticks


def _round_step(min_step: float) -> float:
    """Return the smallest step of 1, 2 or 5 times a power of ten that is at least `min_step`."""
    decade = 10.0 ** math.floor(math.log10(min_step))
    for factor in (1, 2, 5):
        if decade * factor >= min_step:
            return decade * factor
    return decade * 10

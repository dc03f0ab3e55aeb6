"""A trace reduced to what a page can show. templates/sketch.html draws it, fifty times as fast as a plotting library."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.reports.marks import Label, Mark, around, close_ups, labels, on_trace

_LABEL_ROOM = 0.28  # of the levels' span, above them
_MARGIN = 0.04


class Panel(NamedTuple):
    """Places are in pixels from the top left. Each curve is an SVG path, the reference's first."""

    width: int
    height: int
    title: str
    x_ticks: list[tuple[int, str]]
    y_ticks: list[tuple[int, str]]
    curves: list[str]
    labels: list[Label]


def sketch(trace: Trace, marks: Sequence[Mark], reference: Trace | None) -> list[Panel]:
    """Return the whole trace, in km, and a close-up of each important mark, in m."""
    marks = on_trace(trace, marks)
    curves = [(one.distance_m / 1e3, one.level_db) for one in (reference, trace) if one]
    left_km, right_km = min(x[0] for x, _ in curves), max(x[-1] for x, _ in curves)
    panels = [_panel(curves, (900, 300), "", list(labels(marks, 1e3 * left_km, 1e3 * right_km)), _LABEL_ROOM)]
    for mark in close_ups(marks):
        distance_m, level_db, old_db = around(trace, mark, reference)
        line = Label(mark._replace(text=""), (mark.position_m - distance_m[0]) / np.ptp(distance_m), 0, False)
        near = [(distance_m, one) for one in (old_db, level_db) if one is not None]
        panels.append(_panel(near, (180, 120), mark.text, [line], _MARGIN))
    return panels


def _panel(
    curves: list[tuple[Array, Array]], size: tuple[int, int], title: str, marked: list[Label], room: float
) -> Panel:
    (width, height), (left, right) = size, (min(x[0] for x, _ in curves), max(x[-1] for x, _ in curves))
    low, high = float(min(y.min() for _, y in curves)), float(max(y.max() for _, y in curves))
    span = max(high - low, 0.01)
    top, bottom = high + room * span, low - _MARGIN * span
    paths = [
        _path((x - left) / (right - left) * width, (top - y) / (top - bottom) * height) for x, y in curves
    ]
    return Panel(
        width, height, title, _ticks(left, right, width, 70), _ticks(top, bottom, height, 35), paths, marked
    )


def _path(x: Array, y: Array) -> str:
    """Of the samples in one column of pixels, only the highest and the lowest show."""
    columns, starts = np.unique(x.round().astype(int), return_index=True)
    tops, bottoms = (extreme.reduceat(y, starts) for extreme in (np.minimum, np.maximum))
    points = zip(columns.tolist(), tops.round(1).tolist(), bottoms.round(1).tolist(), strict=True)
    return "M" + "L".join(f"{column} {a:g}" + (f"V{b:g}" if b - a > 0.3 else "") for column, a, b in points)


def _ticks(first: float, last: float, pixels: int, least_pixels: int) -> list[tuple[int, str]]:
    least = abs(last - first) * least_pixels / pixels
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
    counts = range(math.ceil(min(first, last) / step), math.floor(max(first, last) / step) + 1)
    return [
        (round((count * step - first) / (last - first) * pixels), f"{count * step:z.8g}") for count in counts
    ]

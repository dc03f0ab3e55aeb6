"""The plot of the open trace, with its overlays, events and markers."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from bokeh.models import (
    BoxZoomTool,
    ColumnDataSource,
    Label,
    Node,
    NumeralTickFormatter,
    PanTool,
    Range1d,
    Span,
    WheelZoomTool,
)
from bokeh.plotting import figure

from fiberhil.core.text import plain
from fiberhil.core.trace import Trace
from fiberhil.core.units import METERS_PER_UNIT, Array
from fiberhil.reports.marks import frame_of
from fiberhil.viewer.content import EventRow, OpenTrace
from fiberhil.viewer.envelope import drawn_samples
from fiberhil.viewer.markers import EVENT, NAMES, Line, Markers

OVERLAY_COLORS = ("#d98200", "#00926b", "#b0589a", "#6b7280", "#56b4e9", "#8a6d00", "#4b3f9e", "#000000")
_TRACE_COLOR = "#0b5cad"
_FAIL_COLOR = "#c62f12"
_EVENT_COLOR = "#46505c"
_MARKER_COLOR = "#7a3fc4"
_MAX_DOTS = 400  # with up to this many samples in view, each is drawn as a dot
_MIN_SAMPLES_IN_VIEW = 4
_MAX_VIEW_LENGTHS = 1.1  # the widest view, as a multiple of the trace's length
_START_MARGIN_SHARE = 0.01  # of the whole view lies before the first sample
_CLOSE_UP_PULSES = 25  # a close-up reaches this many pulse lengths to each side
_MIN_CLOSE_UP_SAMPLES = 40  # and at least this many samples
_LONG_VIEW_PULSES = 10 * _CLOSE_UP_PULSES
_ALIGNMENT_SHARE = 1 / 8  # of the view, at its left, is where an overlay is made to meet the trace
_MIN_HEIGHT_DB = 0.2  # of the levels in view, so that noise does not fill the plot
_LEVEL_MARGIN_SHARE = 0.08  # of the levels' span is left free above and below them
_CHARACTER_PIXELS = 9  # the width of one character of a label
_DEFAULT_WIDTH_PIXELS = 1200  # until the browser reports the plot's width


@dataclass
class _Curve:
    """A trace as it is drawn. Its position x [m] appears at `origin_m + scale * x`, and is raised by `shift_db`."""

    trace: Trace
    origin_m: float = 0.0
    scale: float = 1.0
    shift_db: float = 0.0

    @property
    def is_mirrored(self) -> bool:
        return self.scale < 0

    def index_range(self, left_m: float, right_m: float) -> tuple[int, int]:
        """Return the start and stop of the samples in this view, including one more sample on each side."""
        ends_m = (np.array([left_m, right_m]) - self.origin_m) / self.scale
        first, last = np.sort((ends_m - self.trace.start_m) / self.trace.spacing_m)
        count = len(self.trace.level_db)
        start = np.clip(math.floor(first), 0, count)
        stop = np.clip(math.ceil(last) + 1, 0, count)
        return int(start), int(stop)

    def levels_db(self, left_m: float, right_m: float) -> Array:
        first, stop = self.index_range(left_m, right_m)
        return self.trace.level_db[first:stop] + self.shift_db

    def points(self, left_m: float, right_m: float) -> tuple[Array, Array]:
        """Return the distances [m] and levels [dB] to draw for this view."""
        indexes = drawn_samples(self.trace.level_db, *self.index_range(left_m, right_m))
        distances_m = self.origin_m + self.scale * (self.trace.start_m + self.trace.spacing_m * indexes)
        return distances_m, self.trace.level_db[indexes] + self.shift_db


class TracePlot:
    """The Bokeh figure of the open trace. Its methods take and return meters, but its axis is in the job's unit."""

    def __init__(self) -> None:
        self._shown: OpenTrace | None = None
        self._meters_per_unit = 1.0
        self._width_pixels = _DEFAULT_WIDTH_PIXELS
        self._main = _Curve(Trace(np.zeros(2), 1.0))
        self._overlays: dict[
            int, _Curve
        ] = {}  # those that are switched on, by their index in `OpenTrace.overlays`
        self._x_range = Range1d(0, 1)
        self._y_range = Range1d(0, 1)
        wheel = WheelZoomTool(maintain_focus=False)
        self.figure = figure(
            name="trace",
            x_range=self._x_range,
            y_range=self._y_range,
            tools=[PanTool(), BoxZoomTool(), wheel],
            active_scroll=wheel,
            sizing_mode="stretch_both",
            y_axis_label="Level (dB)",
            min_border_left=64,
        )
        self.figure.toolbar.logo = None
        self.figure.xaxis.formatter = NumeralTickFormatter(format="0,0.[000]")
        self.figure.axis.axis_label_text_font_style = "normal"
        self.figure.grid.grid_line_color = "#eceef1"
        self._add_glyphs()
        self._add_markers()

    def _add_glyphs(self) -> None:
        plot = self.figure
        self._leads = ColumnDataSource({"x0": [], "x1": []})
        plot.vstrip(source=self._leads, fill_color="#8894a3", fill_alpha=0.14, line_color=None)
        self._ticks = ColumnDataSource({"x": [], "color": [], "label": []}, name="events")
        plot.vspan(x="x", line_color="color", line_alpha=0.45, line_dash="dotted", source=self._ticks)
        # This subplot keeps the labels at the foot of the plot, whatever levels are in view.
        foot = plot.subplot(
            x_source=self._x_range, y_source=Range1d(0, 1), x_target=self._x_range, y_target=self._y_range
        )
        foot.text(
            x="x",
            y=0,
            text="label",
            text_color="color",
            x_offset=3,
            y_offset=-3,
            text_font_size="12px",
            source=self._ticks,
        )
        self._others = ColumnDataSource({"xs": [], "ys": [], "color": []}, name="overlays")
        plot.multi_line(line_color="color", line_width=1.3, source=self._others)
        self._samples = ColumnDataSource({"x": [], "y": []}, name="samples")
        plot.line(line_color=_TRACE_COLOR, line_width=1.3, source=self._samples)
        self._dots = plot.scatter(color=_TRACE_COLOR, size=4, source=self._samples, name="dots")
        self._lines = ColumnDataSource({"xs": [], "ys": []})
        plot.multi_line(line_color="#111111", line_dash="dashed", source=self._lines)

    def _add_markers(self) -> None:
        self.spans: dict[str, Span] = {}
        self._labels: dict[str, Label] = {}
        # The event's marker is added last. So where markers lie on top of each other, a drag picks that one.
        names = [name for name in (*NAMES["loss"], *NAMES["slope"]) if name != EVENT]
        for name in [*names, EVENT]:
            self.spans[name] = Span(
                location=0, dimension="height", editable=True, line_color=_MARKER_COLOR, name=f"marker {name}"
            )
            self._labels[name] = _marker_label(name)
            self.figure.add_layout(self.spans[name])
            self.figure.add_layout(self._labels[name])

    @property
    def view_m(self) -> tuple[float, float]:
        """The positions [m] at the left and right edges of the plot."""
        return self._x_range.start * self._meters_per_unit, self._x_range.end * self._meters_per_unit

    @property
    def pixel_m(self) -> float:
        """The distance [m] that one pixel covers."""
        left_m, right_m = self.view_m
        return (right_m - left_m) / self._width_pixels

    def resize(self, width_pixels: int) -> None:
        if width_pixels > 0:  # a plot that is hidden has none
            self._width_pixels = width_pixels
            self.draw_samples()

    def as_meters(self, distance: float) -> float:
        return distance * self._meters_per_unit

    def show(self, shown: OpenTrace, switched_on: Collection[str], distance_unit: str) -> None:
        """Switch to a trace, with those of its overlays that are `switched_on`. The view stays where it is."""
        left_m, right_m = self.view_m
        self._shown = shown
        self._main = _Curve(shown.trace)
        self._meters_per_unit = METERS_PER_UNIT[distance_unit]
        self.figure.xaxis.axis_label = f"Distance on this trace ({distance_unit})"
        self._overlays = {}
        for index, overlay in enumerate(shown.overlays):
            if overlay.switch in switched_on:
                self._overlays[index] = _Curve(overlay.trace, overlay.origin_m, overlay.scale)
        self._leads.data = {
            "x0": [start_m / self._meters_per_unit for start_m, _ in shown.leads_m],
            "x1": [end_m / self._meters_per_unit for _, end_m in shown.leads_m],
        }
        self._set_distances(left_m, right_m)
        self._align_overlays()

    def show_whole(self) -> None:
        """Show the whole fiber, but not the noise after it."""
        assert self._shown
        trace = self._shown.trace
        frame = frame_of([self._shown.analysis], "m")
        right_m = min(frame.last_m, trace.start_m + trace.spacing_m * len(trace.level_db))
        for curve in self._overlays.values():
            if curve.is_mirrored:  # the other direction shows what lies past a break
                right_m = max(right_m, curve.origin_m)
        left_m = trace.start_m - _START_MARGIN_SHARE * (right_m - trace.start_m)
        self.look_at(left_m, right_m)

    def close_up(self, position_m: float) -> None:
        assert self._shown
        by_pulse_m = _CLOSE_UP_PULSES * self._shown.analysis.pulse_m
        by_sampling_m = _MIN_CLOSE_UP_SAMPLES * self._shown.trace.spacing_m
        reach_m = max(by_pulse_m, by_sampling_m)
        self.look_at(position_m - reach_m, position_m + reach_m)

    def look_at(self, left_m: float, right_m: float) -> None:
        self._set_distances(left_m, right_m)
        self._align_overlays()
        self.fit_levels()

    def zoom(self, factor: float, center_m: float | None) -> None:
        """Widen the view by a factor. `center_m` stays in place if it is in view, and otherwise the middle does."""
        left_m, right_m = self.view_m
        if center_m is None or not left_m <= center_m <= right_m:
            center_m = (left_m + right_m) / 2
        trace = self._main.trace
        min_width_m = _MIN_SAMPLES_IN_VIEW * trace.spacing_m
        max_width_m = _MAX_VIEW_LENGTHS * len(trace.level_db) * trace.spacing_m
        width_m = float(np.clip(factor * (right_m - left_m), min_width_m, max_width_m))
        factor = width_m / (right_m - left_m)
        self.look_at(center_m - factor * (center_m - left_m), center_m + factor * (right_m - center_m))

    def pan(self, share: float) -> None:
        """Move the view right by a share of its width, unless that would leave the trace."""
        left_m, right_m = self.view_m
        step_m = share * (right_m - left_m)
        if len(self._main.levels_db(left_m + step_m, right_m + step_m)):
            self.look_at(left_m + step_m, right_m + step_m)

    def scale_levels(self, factor: float, center_m: float | None) -> None:
        """Widen the range of levels by a factor, around the level of the fiber before `center_m`, such as a peak's foot."""
        left_m, right_m = self.view_m
        if center_m is None or not left_m < center_m <= right_m:
            center_m = right_m
        levels_db = self._main.levels_db(left_m, center_m)
        if len(levels_db):
            center_db = float(np.median(levels_db))
            reach_db = factor * (self._y_range.end - self._y_range.start) / 2
            self._y_range.update(start=center_db - reach_db, end=center_db + reach_db)

    def fit_levels(self) -> None:
        """Fit the vertical axis to the levels in view."""
        assert self._shown
        left_m, right_m = self.view_m
        curves = [self._main, *self._overlays.values()]
        levels_db = np.concatenate([curve.levels_db(left_m, right_m) for curve in curves])
        if len(levels_db):
            high_db = float(levels_db.max())
            low_db = float(levels_db.min())
            # While fiber is in view, the deep noise after its end is cut off. It would make the fiber look flat.
            frame = frame_of([self._shown.analysis], "m")
            if left_m < frame.last_m and high_db > frame.lowest_db:
                low_db = max(low_db, frame.lowest_db)
            span_db = high_db - low_db
            margin_db = max(_LEVEL_MARGIN_SHARE * span_db, (_MIN_HEIGHT_DB - span_db) / 2)
            self._y_range.update(start=low_db - margin_db, end=high_db + margin_db)
        self.draw_samples()

    def _set_distances(self, left_m: float, right_m: float) -> None:
        self._x_range.update(start=left_m / self._meters_per_unit, end=right_m / self._meters_per_unit)

    def _fiber_in_view_m(self) -> tuple[float, float]:
        """Return the part of the view that lies on the fiber, or the whole view if none does."""
        assert self._shown
        events = self._shown.analysis.events
        left_m, right_m = self.view_m
        if not events:
            return left_m, right_m
        fiber_start_m = events[0].clear_m
        fiber_end_m = events[-1].position_m
        if left_m < fiber_end_m and right_m > fiber_start_m:
            return max(left_m, fiber_start_m), min(right_m, fiber_end_m)
        return left_m, right_m

    def _align_overlays(self) -> None:
        """Shift each overlay up or down to meet the trace at the left of the view, so that the rest can be compared.

        The other direction rises from there. In a long view it would rise off the plot, so there it is made to cross
        the trace in the middle instead.
        """
        assert self._shown
        left_m, right_m = self._fiber_in_view_m()
        is_long = right_m - left_m > _LONG_VIEW_PULSES * self._shown.analysis.pulse_m
        for curve in self._overlays.values():
            if is_long and curve.is_mirrored:
                trace_db = self._main.levels_db(left_m, right_m)
                overlay_db = curve.levels_db(*self.view_m)
            else:
                until_m = left_m + _ALIGNMENT_SHARE * (right_m - left_m)
                trace_db = self._main.levels_db(left_m, until_m)
                overlay_db = curve.levels_db(left_m, until_m)
                if not len(overlay_db):  # shots from the two sides of a break have no stretch in common
                    overlay_db = curve.levels_db(*self.view_m)
            if len(trace_db) and len(overlay_db):
                curve.shift_db += float(np.median(trace_db) - np.median(overlay_db))

    def draw_samples(self) -> None:
        """Send the browser the samples and labels for what is now in view."""
        if self._shown is None:
            return
        left_m, right_m = self.view_m
        distances_m, levels_db = self._main.points(left_m, right_m)
        self._samples.data = {"x": distances_m / self._meters_per_unit, "y": levels_db}
        self._dots.visible = right_m - left_m <= _MAX_DOTS * self._main.trace.spacing_m

        overlays: dict[str, list[object]] = {"xs": [], "ys": [], "color": []}
        for index, curve in self._overlays.items():
            distances_m, levels_db = curve.points(left_m, right_m)
            overlays["xs"].append(distances_m / self._meters_per_unit)
            overlays["ys"].append(levels_db)
            overlays["color"].append(OVERLAY_COLORS[index % len(OVERLAY_COLORS)])
        self._others.data = overlays

        rows = self._shown.rows
        self._ticks.data = {
            "x": [row.position_m / self._meters_per_unit for row in rows],
            "color": [_FAIL_COLOR if row.fails else _EVENT_COLOR for row in rows],
            "label": _event_labels(rows, _CHARACTER_PIXELS * self.pixel_m),
        }

    def draw_markers(self, markers: Markers, lines: Sequence[Line]) -> None:
        shown_m = markers.shown_m
        for name, span in self.spans.items():
            label = self._labels[name]
            span.visible = name in shown_m
            label.visible = name in shown_m
            if name not in shown_m:
                continue
            location = shown_m[name] / self._meters_per_unit
            if not math.isclose(span.location, location):  # a marker that is being dragged is there already
                span.location = location
            if name == markers.active:
                span.update(line_width=2, line_alpha=0.9)
                label.update(x=location, text_font_style="bold")
            else:
                span.update(line_width=1, line_alpha=0.55)
                label.update(x=location, text_font_style="normal")
        self._lines.data = {
            "xs": [np.array(line.distances_m) / self._meters_per_unit for line in lines],
            "ys": [np.array(line.levels_db) for line in lines],
        }


def _marker_label(name: str) -> Label:
    """Return a marker's label. Its side and its row are chosen so that neighboring labels do not collide."""
    label = Label(
        x=0, y=Node.frame.top, text=name, text_color=_MARKER_COLOR, text_font_size="13px", text_baseline="top"
    )
    if name.startswith("L"):
        label.update(text_align="right", x_offset=-3)
    else:
        label.update(text_align="left", x_offset=4)
    is_in_top_row = name in (EVENT, *NAMES["slope"])
    label.y_offset = -2 if is_in_top_row else -18
    return label


def _event_labels(rows: Sequence[EventRow], character_m: float) -> list[str]:
    """Label each event with its number in the table and its name, or with as much as fits before the next event."""
    next_positions_m = [row.position_m for row in rows[1:]] + [math.inf]
    labels = []
    for index, row in enumerate(rows):
        room_chars = (next_positions_m[index] - row.position_m) / character_m
        short_label = f"#{index + 1}"
        full_label = f"{short_label} {plain(row.name)}".strip()
        if room_chars > len(full_label):
            labels.append(full_label)
        elif row.fails or room_chars > len(short_label):
            labels.append(short_label)
        else:
            labels.append("")
    return labels

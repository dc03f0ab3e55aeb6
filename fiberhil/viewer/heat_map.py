"""The map of a cable: a column for each fiber, and a row for each closure."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from bokeh.models import (
    ColumnDataSource,
    FixedTicker,
    HoverTool,
    NoOverlap,
    PanTool,
    PlainText,
    Range1d,
    WheelZoomTool,
)
from bokeh.plotting import figure

from fiberhil.core.text import plain
from fiberhil.core.units import worded_distance
from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.diagnosis.traces.cables.numbering import RIBBON_FIBERS
from fiberhil.reports.cable_tables import Cell
from fiberhil.reports.results.cable import CableReport

Number = TypeVar("Number", int, float)


class Shade(NamedTuple):
    meaning: str
    color: str
    text_color: str = "#14202e"


# Blue and red can be told apart with any kind of color vision.
_WITHIN_LIMIT = (
    Shade("under ⅓ of the limit", "#e8f0f9"),
    Shade("under ⅔", "#b3cfec"),
    Shade("near the limit", "#6fa5db"),
)
_FAILS = Shade("fails", "#c62f12", "#ffffff")
_NOT_MEASURED = Shade("not measured", "#c9ccd1")
_EDITED = Shade("passes with edits", "#dccbf3")
SHADES = (*_WITHIN_LIMIT, _FAILS, _NOT_MEASURED, _EDITED)  # for the legend
_PASSES = Shade("pass", "#cfe9d6")
_UNDECIDED = Shade("unfit or missing", "#f6d27a")

_VERDICT_ROW = -1  # above the joints, whose rows count from 0
_VERDICT_CHARS = 5  # as many as fit in a cell
_MIN_TEXT_PIXELS = 34  # a cell must be this wide to show its loss, or its fiber's number
_MIN_BORDER_PIXELS = 8  # and this wide to get a border
_DEFAULT_WIDTH_PIXELS = 900  # until the browser reports the plot's width
_MAX_ROWS_WITH_TEXT = 32
_MIN_FIBERS_IN_VIEW = 4
_MARK_REACH_ROWS = 0.25  # a click this close to a diamond is on it
_MAX_NAME_CHARS = 24  # of a closure's name on the axis


class MapLocation(NamedTuple):
    """A fiber's number, and a position [m] on it from end A. The position is None in the row of verdicts."""

    fiber: int
    cable_m: float | None


class _Tile(NamedTuple):
    """A cell of the map. Its fields are the columns of a Bokeh data source, and the last three its tooltip."""

    x: int
    y: int
    color: str
    fiber: int
    place: str
    value: str


class _TileText(NamedTuple):
    """What is written in a cell, if there is room."""

    x: int
    y: int
    text: str
    color: str


class _Diamond(NamedTuple):
    """A failure that lies between closures. Its `y` lies between their rows."""

    x: int
    y: float
    cable_m: float
    fiber: int
    place: str
    value: str


class HeatMap:
    """The map's Bokeh figure, and its cursor, which is the cell that the keys move.

    Fibers are drawn in adjacent columns, even if their numbers have gaps.
    """

    def __init__(self) -> None:
        self.wavelength_nm: int | None = None
        self._fiber_numbers: list[int] = []  # by column
        self._positions_m: list[float] = []  # by row
        self._tile_texts: list[_TileText] = []
        self._diamonds: list[_Diamond] = []
        self._width_pixels = _DEFAULT_WIDTH_PIXELS
        self._cursor_column = 0
        self._cursor_row = _VERDICT_ROW
        self._x_range = Range1d(0, 1, min_interval=1)
        self._y_range = Range1d(1, 0)
        self.figure = self._new_figure()
        self._add_glyphs()

    def _new_figure(self) -> figure:
        wheel = WheelZoomTool(dimensions="width", maintain_focus=False)
        plot = figure(
            name="map",
            x_range=self._x_range,
            y_range=self._y_range,
            tools=[PanTool(dimensions="width"), wheel],
            active_scroll=wheel,
            toolbar_location=None,
            sizing_mode="stretch_both",
            x_axis_location="above",
            x_axis_label="Fiber",
            min_border_right=16,
        )
        plot.grid.visible = False
        plot.axis.axis_line_color = None
        plot.axis.major_label_text_font_size = "12px"
        plot.axis.axis_label_text_font_style = "normal"
        plot.axis.major_tick_line_color = None
        plot.yaxis.major_label_policy = NoOverlap(min_distance=0)
        return plot

    def _add_glyphs(self) -> None:
        plot = self.figure
        self._tile_source = ColumnDataSource(_as_columns([], _Tile._fields), name="cells")
        self._text_source = ColumnDataSource(_as_columns([], _TileText._fields))
        self._diamond_source = ColumnDataSource(_as_columns([], _Diamond._fields))
        self._cursor_source = ColumnDataSource({"x": [], "y": []})

        self._tiles = plot.rect(
            width=1, height=1, fill_color="color", line_color="white", source=self._tile_source
        )
        plot.text(text_color="color", anchor="center", text_font_size="12px", source=self._text_source)
        diamonds = plot.scatter(
            marker="diamond", size=17, color=_FAILS.color, line_color="white", source=self._diamond_source
        )
        plot.rect(
            width=1, height=1, fill_color=None, line_color="#14202e", line_width=2, source=self._cursor_source
        )
        tooltips = [("Fiber", "@fiber"), ("Place", "@place"), ("Result", "@value")]
        plot.add_tools(HoverTool(renderers=[self._tiles, diamonds], tooltips=tooltips))

    def show(self, report: CableReport, distance_unit: str) -> None:
        """Draw a cable at `wavelength_nm`. The zoom is kept, unless the cable has other fibers than before."""
        if self.wavelength_nm not in report.wavelengths_nm:
            self.wavelength_nm = report.fibers[0].main.wavelength_nm
        fiber_numbers = [fiber.number for fiber in report.fibers]
        has_other_fibers = fiber_numbers != self._fiber_numbers
        self._fiber_numbers = fiber_numbers
        self._positions_m = [joint.position_m for joint in report.columns]
        row_labels = []
        for joint in report.columns:
            name = plain(joint.title)[:_MAX_NAME_CHARS]
            row_labels.append(f"{name} · {worded_distance(joint.position_m, distance_unit)}")

        self._draw_tiles(report, row_labels)
        self._draw_diamonds(report, distance_unit)
        self._label_rows(row_labels)
        if has_other_fibers:
            self.show_whole()
        self.move_cursor(0, 0)  # brings it back onto the map, if that has shrunk

    def _label_rows(self, row_labels: list[str]) -> None:
        label_of_row = dict(enumerate(["Verdict", *row_labels], _VERDICT_ROW))
        self.figure.yaxis.ticker = FixedTicker(ticks=list(label_of_row))
        # Without PlainText, Bokeh would take a name between dollar signs for a formula.
        self.figure.yaxis.major_label_overrides = {
            row: PlainText(label) for row, label in label_of_row.items()
        }
        self._y_range.update(start=len(row_labels) - 0.5, end=_VERDICT_ROW - 0.5)

    def _draw_tiles(self, report: CableReport, row_labels: list[str]) -> None:
        tiles = []
        texts = []
        for column, fiber in enumerate(report.fibers):
            shade = _shade_of_fiber(fiber)
            verdict = report.verdict_label(fiber)
            tiles.append(_Tile(column, _VERDICT_ROW, shade.color, fiber.number, "the whole fiber", verdict))
            texts.append(_TileText(column, _VERDICT_ROW, fiber.verdict[:_VERDICT_CHARS], shade.text_color))
            for measurement in fiber.measurements:
                if measurement.wavelength_nm != self.wavelength_nm:
                    continue
                for row, cell in enumerate(report.cells(fiber, measurement)):
                    shade = _shade_of_cell(cell)
                    tiles.append(
                        _Tile(column, row, shade.color, fiber.number, row_labels[row], _tooltip_of(cell))
                    )
                    texts.append(_TileText(column, row, _text_of(cell), shade.text_color))
        self._tile_texts = texts
        self._tile_source.data = _as_columns(tiles, _Tile._fields)

    def _draw_diamonds(self, report: CableReport, distance_unit: str) -> None:
        """Mark each failure that lies between the closures, such as a bend or a break."""
        rows = range(len(self._positions_m))
        self._diamonds = []
        for column, fiber in enumerate(report.fibers):
            for finding in fiber.findings:
                position_m = finding.position_m
                if finding.effect != "fail" or position_m is None or position_m in self._positions_m:
                    continue
                diamond = _Diamond(
                    x=column,
                    y=float(np.interp(position_m, self._positions_m, rows)),
                    cable_m=position_m,
                    fiber=fiber.number,
                    place=worded_distance(position_m, distance_unit),
                    value=plain(finding),
                )
                self._diamonds.append(diamond)
        self._diamond_source.data = _as_columns(self._diamonds, _Diamond._fields)

    def resize(self, width_pixels: int) -> None:
        if width_pixels > 0 and self._fiber_numbers:  # a hidden plot has no width
            self._width_pixels = width_pixels
            self.draw_in_view()

    @property
    def _view_width(self) -> float:
        """The number of columns in view."""
        return self._x_range.end - self._x_range.start

    def draw_in_view(self) -> None:
        """Number the fibers in view, and write the losses into their cells if they fit."""
        cell_pixels = self._width_pixels / self._view_width
        columns = self._columns_near_the_view()
        self._number_fibers(columns, cell_pixels)
        self._tiles.glyph.line_alpha = 1.0 if cell_pixels >= _MIN_BORDER_PIXELS else 0.0
        texts = []
        if cell_pixels >= _MIN_TEXT_PIXELS and len(self._positions_m) <= _MAX_ROWS_WITH_TEXT:
            texts = [text for text in self._tile_texts if text.x in columns]
        self._text_source.data = _as_columns(texts, _TileText._fields)

    def _columns_near_the_view(self) -> range:
        """Return the columns in view and as many again on each side, which show while the map is being dragged."""
        column_count = len(self._fiber_numbers)
        first = max(math.ceil(self._x_range.start), 0)
        stop = min(math.floor(self._x_range.end) + 1, column_count)
        width = stop - first
        return range(max(first - width, 0), min(stop + width, column_count))

    def _number_fibers(self, columns: range, cell_pixels: float) -> None:
        step = math.ceil(_MIN_TEXT_PIXELS / cell_pixels)
        if step > RIBBON_FIBERS // 3:  # with so few labels, put them on the first fibers of ribbons
            step = RIBBON_FIBERS * math.ceil(step / RIBBON_FIBERS)
        labels = {column: str(self._fiber_numbers[column]) for column in columns if column % step == 0}
        self.figure.xaxis[0].update(ticker=FixedTicker(ticks=list(labels)), major_label_overrides=labels)

    def show_whole(self) -> None:
        left = -0.5
        right = len(self._fiber_numbers) - 0.5
        self._x_range.update(start=left, end=right, bounds=(left, right))
        self.draw_in_view()

    def zoom(self, factor: float) -> None:
        """Widen the view by a factor, around the cursor."""
        width = _clamped(factor * self._view_width, _MIN_FIBERS_IN_VIEW, len(self._fiber_numbers))
        self._center_on_the_cursor(round(width))
        self.draw_in_view()

    def _center_on_the_cursor(self, width: float) -> None:
        first = _clamped(self._cursor_column - width // 2, 0, len(self._fiber_numbers) - width)
        self._x_range.update(start=first - 0.5, end=first + width - 0.5)

    def move_cursor(self, columns: int, rows: int) -> None:
        """Move the cursor by this many columns and rows, and keep it in view."""
        self._cursor_column = _clamped(self._cursor_column + columns, 0, len(self._fiber_numbers) - 1)
        self._cursor_row = _clamped(self._cursor_row + rows, _VERDICT_ROW, len(self._positions_m) - 1)
        self._cursor_source.data = {"x": [self._cursor_column], "y": [self._cursor_row]}
        if not self._x_range.start <= self._cursor_column <= self._x_range.end:
            self._center_on_the_cursor(self._view_width)
        self.draw_in_view()

    def follow_the_view(self) -> None:
        """Bring the cursor into view, after the mouse has moved the map."""
        column = _clamped(self._cursor_column, math.ceil(self._x_range.start), math.floor(self._x_range.end))
        self.move_cursor(column - self._cursor_column, 0)

    @property
    def at_cursor(self) -> MapLocation:
        fiber = self._fiber_numbers[self._cursor_column]
        if self._cursor_row == _VERDICT_ROW:
            return MapLocation(fiber, None)
        return MapLocation(fiber, self._positions_m[self._cursor_row])

    def click(self, x: float, y: float) -> MapLocation:
        """Move the cursor to a click, and return what was clicked."""
        self.move_cursor(round(x) - self._cursor_column, round(y) - self._cursor_row)
        for diamond in self._diamonds:
            if diamond.x == self._cursor_column and abs(diamond.y - y) <= _MARK_REACH_ROWS:
                return MapLocation(diamond.fiber, diamond.cable_m)
        return self.at_cursor


def _clamped(value: Number, lowest: Number, highest: Number) -> Number:
    """Limit a value to a range. If the range is empty, `highest` wins."""
    return min(max(value, lowest), highest)


def _as_columns(rows: Sequence[tuple[object, ...]], names: Sequence[str]) -> dict[str, list[object]]:
    """Turn rows into the named columns that a Bokeh data source takes."""
    columns = {}
    for index, name in enumerate(names):
        columns[name] = [row[index] for row in rows]
    return columns


def _shade_of_fiber(fiber: Fiber) -> Shade:
    if fiber.verdict == "fail":
        return _FAILS
    if fiber.verdict != "pass":
        return _UNDECIDED
    return _EDITED if fiber.edits else _PASSES


def _shade_of_cell(cell: Cell) -> Shade:
    if cell.fails:
        return _FAILS
    if cell.loss_db is None:
        return _NOT_MEASURED
    band = int(cell.share_of_limit * len(_WITHIN_LIMIT))
    return _WITHIN_LIMIT[_clamped(band, 0, len(_WITHIN_LIMIT) - 1)]


def _text_of(cell: Cell) -> str:
    if cell.loss_db is None:
        return ""
    if cell.is_two_way:
        return f"{cell.loss_db:z.2f}"
    return f"{cell.loss_db:z.2f}*"


def _tooltip_of(cell: Cell) -> str:
    if cell.loss_db is None:
        return "not measured"
    if cell.is_two_way:
        return f"{cell.loss_db:z.3f} dB, the mean of both ends"
    return f"{cell.loss_db:z.3f} dB, from one end"

"""The map of a cable: a column for each fiber, and a row for each closure."""

import math
from typing import NamedTuple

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
from fiberhil.diagnosis.traces.cables.numbering import RIBBON_FIBERS
from fiberhil.reports.cable_tables import Cell
from fiberhil.reports.results.cable import CableReport


class Shade(NamedTuple):
    meaning: str
    color: str
    text_color: str = "#14202e"


# Blue against red can be told apart with any kind of color vision.
_WITHIN_LIMIT = (
    Shade("under ⅓ of the limit", "#e8f0f9"),
    Shade("under ⅔", "#b3cfec"),
    Shade("near the limit", "#6fa5db"),
)
_FAILS = Shade("fails", "#c62f12", "#ffffff")
_NOT_MEASURED = Shade("not measured", "#c9ccd1")
_EDITED = Shade("passes with edits", "#dccbf3")
SHADES = (*_WITHIN_LIMIT, _FAILS, _NOT_MEASURED, _EDITED)
_VERDICT_SHADES = {"pass": Shade("pass", "#cfe9d6"), "fail": _FAILS._replace(meaning="fail")}
_DOUBT_COLOR = "#f6d27a"
_VERDICT_ROW = -1
_TEXT_PIXELS = 34  # that a cell needs for its loss, and a fiber for its number
_RULED_PIXELS = 8  # that a cell needs for a line around it
_USUAL_WIDTH_PIXELS = 900  # until the browser has told
_MOST_ROWS_WITH_TEXT = 32
_FEWEST_FIBERS = 4  # in view
_MARK_REACH = 0.25  # of a row's height, within which a click is on a mark
_LONGEST_NAME = 24  # characters of a closure's name on the axis


class Spot(NamedTuple):
    """A place on the map. `cable_m` [m] is None in the row of verdicts."""

    fiber: int
    cable_m: float | None


class HeatMap:
    """The cursor is the cell that the keys move. Fibers are drawn side by side, whatever numbers are skipped."""

    def __init__(self) -> None:
        self.wavelength_nm: int | None = None
        self._numbers: list[int] = []
        self._places_m: list[float] = []
        self._cell_texts: dict[str, list[object]] = {}
        self._width_pixels = _USUAL_WIDTH_PIXELS
        self._cursor_column = 0
        self._cursor_row = _VERDICT_ROW
        self._x_range = Range1d(0, 1, min_interval=1)
        self._y_range = Range1d(1, 0)
        wheel = WheelZoomTool(dimensions="width", maintain_focus=False)
        self.figure = figure(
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
        plot = self.figure
        plot.grid.visible = False
        plot.axis.axis_line_color = None
        plot.axis.major_label_text_font_size = "12px"
        plot.axis.axis_label_text_font_style = "normal"
        plot.axis.major_tick_line_color = None
        plot.yaxis.major_label_policy = NoOverlap(min_distance=0)
        self._cells = ColumnDataSource(
            dict.fromkeys(("x", "y", "color", "fiber", "place", "value"), ()), name="cells"
        )
        self._tiles = plot.rect(width=1, height=1, fill_color="color", line_color="white", source=self._cells)
        self._texts = ColumnDataSource(dict.fromkeys(("x", "y", "text", "color"), ()))
        plot.text(text_color="color", anchor="center", text_font_size="12px", source=self._texts)
        self._marks = ColumnDataSource(dict.fromkeys(("x", "y", "cable_m", "fiber", "place", "value"), ()))
        marks = plot.scatter(
            marker="diamond", size=17, color=_FAILS.color, line_color="white", source=self._marks
        )
        self._cursor = ColumnDataSource({"x": [], "y": []})
        plot.rect(width=1, height=1, fill_color=None, line_color="#14202e", line_width=2, source=self._cursor)
        tooltips = [("Fiber", "@fiber"), ("Place", "@place"), ("Result", "@value")]
        plot.add_tools(HoverTool(renderers=[self._tiles, marks], tooltips=tooltips))

    def show(self, report: CableReport, distance_unit: str) -> None:
        if self.wavelength_nm not in report.wavelengths_nm:
            self.wavelength_nm = report.fibers[0].main.wavelength_nm
        numbers = [fiber.number for fiber in report.fibers]
        is_new = numbers != self._numbers
        self._numbers = numbers
        self._places_m = [column.position_m for column in report.columns]
        places = []
        for _, title, position_m in report.columns:
            places.append(f"{plain(title)[:_LONGEST_NAME]} · {worded_distance(position_m, distance_unit)}")
        self._draw_cells(report, places)
        self._draw_marks(report, distance_unit)

        row_names = dict(enumerate(["Verdict", *places], _VERDICT_ROW))
        self.figure.yaxis.ticker = FixedTicker(ticks=list(row_names))
        # Bokeh would take a name between dollar signs for a formula.
        self.figure.yaxis.major_label_overrides = {row: PlainText(name) for row, name in row_names.items()}
        self._y_range.update(start=len(places) - 0.5, end=_VERDICT_ROW - 0.5)
        if is_new:
            self.show_whole()
        self.move_cursor(0, 0)

    def _draw_cells(self, report: CableReport, places: list[str]) -> None:
        data: dict[str, list[object]] = {name: [] for name in (*self._cells.data, "text", "text_color")}

        def add(column: int, row: int, shade: Shade, place: str, text: str, value: str) -> None:
            data["x"].append(column)
            data["y"].append(row)
            data["color"].append(shade.color)
            data["fiber"].append(self._numbers[column])
            data["place"].append(place)
            data["value"].append(value)
            data["text"].append(text)
            data["text_color"].append(shade.text_color)

        for column, fiber in enumerate(report.fibers):
            verdict = fiber.verdict
            shade = _VERDICT_SHADES.get(verdict, Shade(verdict, _DOUBT_COLOR))
            if verdict == "pass" and fiber.edits:
                shade = _EDITED
            add(column, _VERDICT_ROW, shade, "the whole fiber", verdict[:5], report.verdict_label(fiber))
            for measurement in fiber.measurements:
                if measurement.wavelength_nm == self.wavelength_nm:
                    for row, cell in enumerate(report.cells(fiber, measurement)):
                        add(column, row, _shade_of(cell), places[row], *_worded(cell))
        self._cell_texts = {
            "x": data["x"],
            "y": data["y"],
            "text": data.pop("text"),
            "color": data.pop("text_color"),
        }
        self._cells.data = dict(data)

    def _draw_marks(self, report: CableReport, distance_unit: str) -> None:
        """Mark each failure that lies between the closures, such as a bend or a break."""
        data: dict[str, list[object]] = {name: [] for name in self._marks.data}
        for column, fiber in enumerate(report.fibers):
            for finding in fiber.findings:
                position_m = finding.position_m
                if finding.effect != "fail" or position_m is None or position_m in self._places_m:
                    continue
                data["x"].append(column)
                data["y"].append(float(np.interp(position_m, self._places_m, range(len(self._places_m)))))
                data["cable_m"].append(position_m)
                data["fiber"].append(fiber.number)
                data["place"].append(worded_distance(position_m, distance_unit))
                data["value"].append(plain(finding))
        self._marks.data = dict(data)

    def resize(self, width_pixels: int) -> None:
        if width_pixels > 0 and self._numbers:  # a plot that is hidden has no width
            self._width_pixels = width_pixels
            self.draw_in_view()

    def draw_in_view(self) -> None:
        """Number the fibers in view, and write the losses into their cells if they fit."""
        first = max(math.ceil(self._x_range.start), 0)
        stop = min(math.floor(self._x_range.end) + 1, len(self._numbers))
        cell_pixels = self._width_pixels / (self._x_range.end - self._x_range.start)
        has_room = cell_pixels >= _TEXT_PIXELS
        step = math.ceil(_TEXT_PIXELS / cell_pixels)
        if step > RIBBON_FIBERS // 3:  # the first fibers of ribbons are numbered
            step = RIBBON_FIBERS * math.ceil(step / RIBBON_FIBERS)
        near = range(max(2 * first - stop, 0), min(2 * stop - first, len(self._numbers)))
        labels = {column: str(self._numbers[column]) for column in near if column % step == 0}
        self.figure.xaxis[0].update(ticker=FixedTicker(ticks=list(labels)), major_label_overrides=labels)
        self._tiles.glyph.line_alpha = float(cell_pixels >= _RULED_PIXELS)

        written = []
        if has_room and len(self._places_m) <= _MOST_ROWS_WITH_TEXT:
            written = [index for index, column in enumerate(self._cell_texts["x"]) if column in near]
        self._texts.data = {
            name: [values[index] for index in written] for name, values in self._cell_texts.items()
        }

    def show_whole(self) -> None:
        whole = (-0.5, len(self._numbers) - 0.5)
        self._x_range.update(start=whole[0], end=whole[1], bounds=whole)
        self.draw_in_view()

    def zoom(self, factor: float) -> None:
        width = factor * (self._x_range.end - self._x_range.start)
        self._center_on_the_cursor(round(min(max(width, _FEWEST_FIBERS), len(self._numbers))))
        self.draw_in_view()

    def _center_on_the_cursor(self, width: float) -> None:
        first = min(max(self._cursor_column - width // 2, 0), len(self._numbers) - width)
        self._x_range.update(start=first - 0.5, end=first + width - 0.5)

    def move_cursor(self, columns: int, rows: int) -> None:
        self._cursor_column = min(max(self._cursor_column + columns, 0), len(self._numbers) - 1)
        self._cursor_row = min(max(self._cursor_row + rows, _VERDICT_ROW), len(self._places_m) - 1)
        self._cursor.data = {"x": [self._cursor_column], "y": [self._cursor_row]}
        if not self._x_range.start <= self._cursor_column <= self._x_range.end:
            self._center_on_the_cursor(self._x_range.end - self._x_range.start)
        self.draw_in_view()

    def follow_the_view(self) -> None:
        """Take the cursor along, after the mouse has moved the map."""
        column = min(max(self._cursor_column, math.ceil(self._x_range.start)), math.floor(self._x_range.end))
        self.move_cursor(column - self._cursor_column, 0)

    @property
    def at_cursor(self) -> Spot:
        cable_m = None if self._cursor_row == _VERDICT_ROW else self._places_m[self._cursor_row]
        return Spot(self._numbers[self._cursor_column], cable_m)

    def click(self, x: float, y: float) -> Spot:
        """Move the cursor to a click, and return what was clicked."""
        self.move_cursor(round(x) - self._cursor_column, round(y) - self._cursor_row)
        marks = self._marks.data
        for column, row, cable_m in zip(marks["x"], marks["y"], marks["cable_m"], strict=True):
            if column == self._cursor_column and abs(row - y) <= _MARK_REACH:
                return Spot(self._numbers[column], cable_m)
        return self.at_cursor


def _shade_of(cell: Cell) -> Shade:
    if cell.fails:
        return _FAILS
    if cell.loss_db is None:
        return _NOT_MEASURED
    return _WITHIN_LIMIT[min(max(int(cell.share_of_limit * len(_WITHIN_LIMIT)), 0), len(_WITHIN_LIMIT) - 1)]


def _worded(cell: Cell) -> tuple[str, str]:
    """Return a cell's text, and its tooltip."""
    if cell.loss_db is None:
        return "", "not measured"
    if cell.is_two_way:
        return f"{cell.loss_db:z.2f}", f"{cell.loss_db:z.3f} dB, the mean of both ends"
    return f"{cell.loss_db:z.2f}*", f"{cell.loss_db:z.3f} dB, from one end"

"""The sheet of a cable's workbook that shows its traces, as the spreadsheet's own charts."""

import math
from typing import Any

import numpy as np

from fiberhil.core.text import plain
from fiberhil.diagnosis.traces.cables.shots import END_NAMES
from fiberhil.reports import cable_pictures
from fiberhil.reports.cable_pictures import Picture
from fiberhil.reports.cable_tables import CableTables
from fiberhil.reports.sketch import Curve, extent_of
from fiberhil.reports.worksheets import ROW_PIXELS, Book, Sheet

_ROWS_PER_CHART = 15
_CHARTS_PER_PAGE = 3
_CHART_WIDTH_PIXELS = 680
_CHART_GAP_PIXELS = 12
_COLUMN_SLACK = 1.1  # the charts' column is wider than they are, because it prints narrower with some fonts
_MAX_CURVE_POINTS = 400  # more would not show
_MAX_TITLE_CHARS = 250
_LAST_ROW = 1_048_575  # of any sheet


def add_traces_sheet(book: Book, report: CableTables) -> None:
    """Add a chart of each failure and, if the report asks for all traces, of each whole fiber."""
    pictures = _pictures(report)
    if not pictures:
        return
    worksheet = Sheet(book, "Traces", is_landscape=False).worksheet
    worksheet.hide_gridlines(2)  # both on screen and in print
    worksheet.set_column_pixels(0, 0, round(_CHART_WIDTH_PIXELS * _COLUMN_SLACK))
    points = _PointsSheet(book.workbook)
    for index, picture in enumerate(pictures):
        chart = _chart(book.workbook, picture, points)
        worksheet.insert_chart(index * _ROWS_PER_CHART, 0, chart, {"y_offset": _CHART_GAP_PIXELS // 2})

    row_count = len(pictures) * _ROWS_PER_CHART
    rows_per_page = _CHARTS_PER_PAGE * _ROWS_PER_CHART
    worksheet.print_area(0, 0, row_count - 1, 0)
    worksheet.set_h_pagebreaks(list(range(rows_per_page, row_count, rows_per_page)))


def _pictures(report: CableTables) -> list[Picture]:
    distance_unit = report.job.distance_unit
    pictures = []
    for fiber in report.pictured_fibers:
        if report.has_all_traces:
            pictures += cable_pictures.whole_fibers(fiber, distance_unit)
        for close_up in cable_pictures.close_ups(fiber, distance_unit):
            pictures.append(close_up._replace(title=f"Fiber {fiber.number}, {close_up.title}"))
    return pictures


class _PointsSheet:
    """The hidden sheet that holds the charts' points.

    Curves lie one under another in two columns, distance and level. When those are full, the next two are used.
    """

    _NAME = "Points"

    def __init__(self, workbook: Any) -> None:
        self._worksheet = workbook.add_worksheet(self._NAME)
        self._worksheet.hide()
        self._next_row = 0
        self._column = 0

    def add(self, curve: Curve) -> dict[str, Any]:
        """Write a curve, and return the ranges from which a chart's series reads it.

        A long curve is thinned. Each group of points is replaced by its highest, so that no peak is lost.
        """
        group_size = math.ceil(len(curve.distances) / _MAX_CURVE_POINTS)
        group_starts = np.arange(0, len(curve.distances), group_size)
        distances = curve.distances[group_starts].round(4)
        levels_db = np.maximum.reduceat(curve.levels_db, group_starts).round(3)

        if self._next_row + len(distances) > _LAST_ROW:
            self._next_row = 0
            self._column += 2
        first_row = self._next_row
        last_row = first_row + len(distances) - 1
        self._next_row = last_row + 1
        distance_column = self._column
        level_column = self._column + 1
        self._worksheet.write_column(first_row, distance_column, distances)
        self._worksheet.write_column(first_row, level_column, levels_db)
        return {
            "categories": [self._NAME, first_row, distance_column, last_row, distance_column],
            "values": [self._NAME, first_row, level_column, last_row, level_column],
        }


def _chart(workbook: Any, picture: Picture, points: _PointsSheet) -> Any:
    chart = workbook.add_chart({"type": "scatter", "subtype": "straight"})
    for curve, end in zip(picture.curves, picture.ends, strict=True):
        series = points.add(curve)
        series["name"] = f"from end {END_NAMES[end]}"
        series["line"] = {"color": curve.color, "width": 1}
        chart.add_series(series)

    # XlsxWriter takes a title that ends like Sheet!A1 for a reference to a cell. The added space prevents that.
    title = plain(picture.title)[:_MAX_TITLE_CHARS] + " "
    chart.set_title({"name": title, "name_font": {"size": 10}})
    both_axes = {"name_font": {"size": 9, "bold": False}, "crossing": "min"}
    left, right = extent_of(picture.curves)
    chart.set_x_axis({"name": picture.x_label, "min": math.floor(left), "max": math.ceil(right), **both_axes})
    gridlines = {"visible": True, "line": {"color": "#E6E9EC"}}
    chart.set_y_axis({"name": "Level (dB)", "major_gridlines": gridlines, **both_axes})
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": _CHART_WIDTH_PIXELS, "height": _ROWS_PER_CHART * ROW_PIXELS - _CHART_GAP_PIXELS})
    return chart

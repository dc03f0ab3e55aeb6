"""A cable's heat map, and its HTML report."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.reports import cable_pictures
from fiberhil.reports.cable_pictures import END_COLORS, Picture
from fiberhil.reports.cable_tables import CableTables, Cell
from fiberhil.reports.cover import logo_of
from fiberhil.reports.figures import inline_figure
from fiberhil.reports.marks import Label, Mark
from fiberhil.reports.pages import write_page
from fiberhil.reports.sketch import Panel, Size, extent_of, panel

_JOINTS_PER_PAGE = 9  # this many fit across a page, with both of their directions
_WHOLE_SIZE = Size(900, 170)
_CLOSE_UP_SIZE = Size(380, 130)

# The heat map.
_MAX_JOINT_LABELS = 30
_MAX_FIBER_LABELS = 12
_MAX_LABEL_CHARS = 16
_MAX_UPRIGHT_LABEL_CHARS = 3  # longer labels are slanted
_MAP_WIDTH_IN = 9
_MAP_BASE_HEIGHT_IN = 2
_MAP_HEIGHT_PER_FIBER_IN = 0.06
_MAX_MAP_HEIGHT_IN = 8


class _LossRow(NamedTuple):
    """A fiber's row in the table of losses."""

    fiber: Fiber
    cells: list[Cell]


class _CloseUp(NamedTuple):
    caption: str
    panel: Panel


class _FiberPictures(NamedTuple):
    """A fiber with a panel of its whole length for each wavelength, and a close-up of each failure."""

    fiber: Fiber
    wholes: list[Panel]
    close_ups: list[_CloseUp]


def draw_heat_map(axes: Axes, report: CableTables, wavelength_nm: int) -> None:
    """Draw each fiber's loss at each joint as a share of its limit, at one wavelength [nm]. Failures get a cross."""
    _draw_heat_map(axes, report, _loss_rows(report, wavelength_nm), wavelength_nm)


def write_report(path: Path, report: CableTables, force: bool) -> None:
    """Write a cable's HTML report. `force` replaces an existing file."""
    rows_by_wavelength = {}
    heat_maps: dict[str, str] = {}
    for wavelength_nm in report.wavelengths_nm:
        rows = _loss_rows(report, wavelength_nm)
        rows_by_wavelength[wavelength_nm] = rows
        height_in = min(_MAP_BASE_HEIGHT_IN + _MAP_HEIGHT_PER_FIBER_IN * len(rows), _MAX_MAP_HEIGHT_IN)
        with inline_figure((_MAP_WIDTH_IN, height_in), heat_maps, str(wavelength_nm)) as figure:
            _draw_heat_map(figure.subplots(), report, rows, wavelength_nm)
    write_page(
        path,
        "cable.html",
        force,
        title=report.title,
        logo=logo_of(report.job),
        report=report,
        heat_maps=heat_maps,
        rows_by_wavelength=rows_by_wavelength,
        column_pages=_column_pages(len(report.columns)),
        pictured=[_pictures_of(fiber, report.job.distance_unit) for fiber in report.pictured_fibers],
        end_colors=END_COLORS,
    )


def _loss_rows(report: CableTables, wavelength_nm: int) -> list[_LossRow]:
    return [
        _LossRow(fiber, report.cells(fiber, measurement)) for fiber, measurement in report.at(wavelength_nm)
    ]


def _column_pages(column_count: int) -> list[slice]:
    """Split the columns of the table of losses evenly over as few pages as will hold them."""
    page_count = math.ceil(column_count / _JOINTS_PER_PAGE)
    pages = np.array_split(np.arange(column_count), page_count)
    return [slice(columns[0], columns[-1] + 1) for columns in pages]


def _draw_heat_map(axes: Axes, report: CableTables, rows: list[_LossRow], wavelength_nm: int) -> None:
    joint_names = [column.name for column in report.columns]
    shares = np.full((len(rows), len(joint_names)), np.nan)
    fails = np.zeros(shares.shape, bool)
    for index, row in enumerate(rows):
        shares[index] = [np.nan if cell.loss_db is None else cell.share_of_limit for cell in row.cells]
        fails[index] = [cell.fails for cell in row.cells]

    axes.set_facecolor("0.8")  # this gray shows through where nothing was measured
    image = axes.imshow(100 * shares, "YlOrBr", vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    failed_rows, failed_columns = np.nonzero(fails)
    axes.plot(failed_columns, failed_rows, "x", color="#00b7ff", markersize=7, markeredgewidth=2)
    _label_joints(axes, joint_names)
    _label_fibers(axes, [row.fiber.number for row in rows])
    axes.set_title(f"{wavelength_nm} nm. × fails; gray is not measured")
    axes.grid(False)
    axes.figure.colorbar(image, ax=axes, label="Loss, % of its limit", extend="max")


def _label_joints(axes: Axes, names: list[str]) -> None:
    stride = len(names) // _MAX_JOINT_LABELS + 1
    labels = [name[:_MAX_LABEL_CHARS] for name in names[::stride]]
    axes.set_xticks(range(0, len(names), stride), labels)
    if max(map(len, labels)) > _MAX_UPRIGHT_LABEL_CHARS:
        axes.tick_params(axis="x", labelrotation=45)
    axes.set_xlabel("Connector or closure")


def _label_fibers(axes: Axes, fiber_numbers: list[int]) -> None:
    def label_of(row: float, _position: object) -> str:
        if 0 <= row < len(fiber_numbers):
            return str(fiber_numbers[int(row)])
        return ""

    axes.yaxis.set_major_locator(MaxNLocator(_MAX_FIBER_LABELS, integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(label_of))
    axes.set_ylabel("Fiber")


def _pictures_of(fiber: Fiber, distance_unit: str) -> _FiberPictures:
    wholes = []
    for picture in cable_pictures.whole_fibers(fiber, distance_unit):
        wholes.append(_panel(picture, picture.title, _WHOLE_SIZE))
    close_ups = []
    for picture in cable_pictures.close_ups(fiber, distance_unit):
        close_ups.append(_CloseUp(picture.title, _panel(picture, "", _CLOSE_UP_SIZE)))
    return _FiberPictures(fiber, wholes, close_ups)


def _panel(picture: Picture, title: str, size: Size) -> Panel:
    """Return a picture as a panel, with a line at each failure that is in view."""
    left, right = extent_of(picture.curves)
    failure_lines = []
    for distance in picture.failure_distances:
        x_share = (distance - left) / (right - left)
        if 0 <= x_share <= 1:
            failure_lines.append(Label(Mark(distance, text="", important=True), x_share))
    return panel(picture.curves, size, title, picture.x_label, failure_lines)

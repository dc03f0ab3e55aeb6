"""A fiber's traces from both ends, and a close-up of each failure, as curves that a page or a workbook can draw."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import METERS_PER_UNIT
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.reports.cable_tables import origins_of
from fiberhil.reports.marks import CLOSE_UP_PULSES, FALL_SHOWN_DB, Frame
from fiberhil.reports.sketch import Curve

END_COLORS = ("#2b6cb0", "#e08214")  # of shots from end A, and from end B
_END_MARGIN_SHARE = 0.02  # of the cable's length is shown past each end, so that its connectors show


class Picture(NamedTuple):
    """Shots of one fiber, drawn along the cable from end A.

    Attributes
    ----------
    title : what it shows.
    x_label : the label of the distance axis, which states its unit.
    curves : one for each shot that has light there.
    ends : for each curve, the end that it was shot from: 0 for A and 1 for B.
    failure_distances : where to mark failures, in the axis's unit.
    """

    title: str
    x_label: str
    curves: list[Curve]
    ends: list[int]
    failure_distances: list[float]


class _View(NamedTuple):
    """The stretch of cable [m] that a picture shows, and the unit of its axis."""

    first_m: float
    last_m: float
    unit: str
    meters_per_unit: float


def whole_fibers(fiber: Fiber, distance_unit: str) -> list[Picture]:
    """Return a picture of the whole fiber for each wavelength at which it has a trace to show."""
    frame = Frame(distance_unit=distance_unit)
    failures_m = [failure.position_m for failure in _failures(fiber) if failure.position_m is not None]
    pictures = []
    for measurement in fiber.measurements:
        if not measurement.spans:
            continue
        cable_m = measurement.spans[0].cable_m
        first_m = -_END_MARGIN_SHARE * cable_m
        last_m = (1 + _END_MARGIN_SHARE) * cable_m
        view = _View(first_m, last_m, frame.long_unit, frame.meters_per_long_unit)
        title = f"Fiber {fiber.number}"
        if measurement.wavelength_nm:
            title += f" at {measurement.wavelength_nm} nm"
        pictures.append(_picture(title, measurement, view, failures_m))
    return [picture for picture in pictures if picture.curves]


def close_ups(fiber: Fiber, distance_unit: str) -> list[Picture]:
    """Return a picture of each failure that has a position, at the wavelength that shows it."""
    pictures = []
    for failure in _failures(fiber):
        measurement = _measurement_of(fiber, failure)
        if failure.position_m is None or not measurement.spans:
            continue
        positions_m = [failure.position_m]
        if failure.end_m is not None:
            positions_m.append(failure.end_m)
        reach_m = CLOSE_UP_PULSES * max(map(_pulse_m, measurement.spans))
        first_m = min(positions_m) - reach_m
        last_m = max(positions_m) + reach_m
        view = _View(first_m, last_m, distance_unit, METERS_PER_UNIT[distance_unit])
        pictures.append(_picture(str(failure), measurement, view, positions_m))
    return [picture for picture in pictures if picture.curves]


def _pulse_m(span: Span) -> float:
    """Return the pulse's length [m] as the analysis uses it, which is a number of cells."""
    cells = span.shot.analysis.fiber.cells
    return cells.pulse_cells * cells.size_m


def _failures(fiber: Fiber) -> list[Finding]:
    return [finding for finding in fiber.findings if finding.effect == "fail"]


def _measurement_of(fiber: Fiber, finding: Finding) -> Measurement:
    for measurement in fiber.measurements:
        if finding.origin in origins_of(measurement):
            return measurement
    return fiber.main


def _picture(title: str, measurement: Measurement, view: _View, failures_m: list[float]) -> Picture:
    curves = []
    ends = []
    for span in measurement.spans:
        curve = _curve(span, view)
        if curve is not None:
            curves.append(curve)
            ends.append(span.shot.end)
    failure_distances = [position_m / view.meters_per_unit for position_m in failures_m]
    return Picture(title, f"From end A ({view.unit})", curves, ends, failure_distances)


def _curve(span: Span, view: _View) -> Curve | None:
    """Return the part of a shot that is in view, starting from 0 dB. None if the shot has no backscatter there."""
    backscatter = span.shot.analysis.fiber
    cells = backscatter.cells
    trace_m = cells.start_m + cells.size_m * np.arange(len(cells))
    cable_m = span.origin_m + span.scale * trace_m
    is_lit = trace_m <= span.shot.light_end_m + CLOSE_UP_PULSES * cells.pulse_m
    is_shown = is_lit & (view.first_m <= cable_m) & (cable_m <= view.last_m)

    plain_fiber_cells = backscatter.plain_cells[is_shown[backscatter.plain_cells]]
    plain_fiber_db = cells.level_db[plain_fiber_cells]
    if len(plain_fiber_db) < 2:
        return None
    floor_db = plain_fiber_db.min() - FALL_SHOWN_DB
    levels_db = np.maximum(cells.level_db[is_shown], floor_db) - plain_fiber_db[0]
    distances = cable_m[is_shown] / view.meters_per_unit
    if span.shot.end == 1:  # a shot from end B runs backwards along the cable
        distances = distances[::-1]
        levels_db = levels_db[::-1]
    return Curve(distances, levels_db, END_COLORS[span.shot.end])

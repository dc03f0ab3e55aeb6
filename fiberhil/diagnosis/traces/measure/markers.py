"""Measure a trace at an engineer's markers, with the same code that measures its events.

Every function takes the analysis of a trace that is not unfit and still has its samples. Positions are in the meters of
that analysis.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.measure.analysis import Analysis, Step
from fiberhil.diagnosis.traces.measure.backscatter import OWN_SLOPE_SPREAD_DB_PER_KM
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.traces.measure.measuring import fit_reach, steps
from fiberhil.diagnosis.traces.measure.reflections import peak_db, reflectance_db

# A peak must stand this far over the backscatter before it. The ripple of real fibers stays under a tenth of a dB.
_LEAST_PEAK_DB = 0.15
# It must also rise by this many standard deviations, which noise alone seldom gives among a dozen cells.
_PEAK_SIGMAS = 5
# A peak reaches its top within this many pulses.
_PEAK_PULSES = 3


class LossMarkers(NamedTuple):
    """The five markers of a four-point loss [m]: its position, and the stretches before and after it that get a line."""

    before_start_m: float
    before_end_m: float
    position_m: float
    after_start_m: float
    after_end_m: float


class Slope(NamedTuple):
    """A least-squares line through the fiber between two markers, with its level at each."""

    attenuation_db_per_km: float
    sigma_db_per_km: float
    start_level_db: float
    end_level_db: float


class Peak(NamedTuple):
    """A reflection. `height_db` is the height of its top over the backscatter before it."""

    reflectance_db: float
    height_db: float


def loss_markers(analysis: Analysis, position_m: float) -> LossMarkers | None:
    """Return the markers with which an event would be measured, or None if either side has no plain fiber.

    With the markers of a listed event, `loss_between` gives the loss in its table.

    Parameters
    ----------
    analysis : Analysis
        The trace.
    position_m : float
        [m] The event's position. One need not be listed there.
    """
    cells = analysis.fiber.cells
    plain_cells = analysis.fiber.plain_cells
    edges, index = _edges_with(analysis, position_m)
    # For each edge, how many cells of plain fiber lie before it.
    fiber_before = np.searchsorted(plain_cells, edges)
    if not 0 < index < len(edges) - 1 or fiber_before[index] == fiber_before[index - 1]:
        return None
    # If other events follow with no fiber between them, the second line lies after them all.
    after_some_fiber = np.flatnonzero(fiber_before[index + 1 :] > fiber_before[index])
    if not len(after_some_fiber):
        return None
    next_edge = edges[index + 1 + after_some_fiber[0]]

    last_before = plain_cells[fiber_before[index] - 1]
    first_after = plain_cells[fiber_before[index]]
    if _event_at(analysis, position_m) is None:
        # Even a step that is too small to be listed is as long as the pulse.
        past_the_pulse = int(np.searchsorted(plain_cells, edges[index] + cells.pulse_cells, "right"))
        first_after = plain_cells[min(past_the_pulse, len(plain_cells) - 1)]
    start = max(edges[index - 1], last_before - fit_reach(cells))
    stop = min(next_edge, first_after + fit_reach(cells))
    first_before = plain_cells[np.searchsorted(plain_cells, start)]
    last_after = plain_cells[np.searchsorted(plain_cells, stop) - 1]
    # Each marker lies half a cell outside the cells that it takes in, so that rounding cannot move it past one.
    return LossMarkers(
        before_start_m=cells.position_m(first_before - 0.5),
        before_end_m=cells.position_m(last_before + 0.5),
        position_m=cells.position_m(edges[index]),
        after_start_m=cells.position_m(first_after - 0.5),
        after_end_m=cells.position_m(last_after + 0.5),
    )


def loss_between(analysis: Analysis, markers: LossMarkers) -> Step | None:
    """Return the four-point loss, or None if either stretch holds no plain fiber.

    Parameters
    ----------
    analysis : Analysis
        The trace.
    markers : LossMarkers
        A line is fitted to each of its stretches. The loss is their gap at its `position_m`.
    """
    before_start, before_end, edge, after_start, after_end = analysis.as_cells(markers)
    lines = analysis.fiber.lines(np.array([before_start, after_start]), np.array([before_end, after_end]))
    before_db, after_db = lines.level_db_at(edge)
    if math.isnan(before_db - after_db):
        return None
    return Step(float(before_db - after_db), float(np.sqrt(lines.variance_at(edge).sum())))


def slope_between(analysis: Analysis, start_m: float, end_m: float) -> Slope | None:
    """Measure the attenuation between two markers, as a section's is measured. Return None if no plain fiber lies there.

    Parameters
    ----------
    analysis : Analysis
        The trace.
    start_m, end_m : float
        [m] The markers, in either order.
    """
    ends = np.sort(analysis.as_cells([start_m, end_m]))
    line = analysis.fiber.lines(ends[:1], ends[1:], OWN_SLOPE_SPREAD_DB_PER_KM)
    if math.isnan(line.slope_db[0]):
        return None
    cells_per_km = 1e3 / analysis.fiber.cells.size_m
    start_level_db, end_level_db = line.level_db_at(ends)
    return Slope(
        attenuation_db_per_km=-float(line.slope_db[0]) * cells_per_km,
        sigma_db_per_km=math.sqrt(line.slope_variance[0]) * cells_per_km,
        start_level_db=float(start_level_db),
        end_level_db=float(end_level_db),
    )


def peak_at(analysis: Analysis, position_m: float) -> Peak | None:
    """Return the peak that begins at a marker, or None if none stands out of the noise.

    Parameters
    ----------
    analysis : Analysis
        The trace.
    position_m : float
        [m] The marker, at the peak's leading edge.
    """
    event = _event_at(analysis, position_m)
    if event is not None and event.reflectance_db is not None:
        return Peak(event.reflectance_db, event.height_db)
    edges, index = _edges_with(analysis, position_m)
    if not 0 < index < len(edges) - 1:
        return None
    cells = analysis.fiber.cells
    level_db = float(steps(analysis.fiber, edges).level_db[index])
    stop = min(edges[index] + _PEAK_PULSES * cells.pulse_cells, edges[index + 1])
    height_db = peak_db(cells, edges[index], stop) - level_db
    # A gainer rises too, but stays up.
    first_after = math.floor(stop)
    after_db = float(np.median(cells.level_db[first_after : first_after + _PEAK_PULSES * cells.pulse_cells]))
    lasting_rise_db = max(after_db - level_db, 0)
    least_db = max(_LEAST_PEAK_DB, _PEAK_SIGMAS * analysis.fiber.sigma_db(position_m))
    if height_db - lasting_rise_db > least_db:
        return Peak(reflectance_db(analysis.trace, height_db), height_db)
    return None


def _event_at(analysis: Analysis, position_m: float) -> Event | None:
    """Return the event that lies within a pulse of a marker, or None."""
    event = analysis.near(position_m)
    if event is None or abs(event.position_m - position_m) >= analysis.pulse_m:
        return None
    return event


def _edges_with(analysis: Analysis, position_m: float) -> tuple[Array, int]:
    """Return the edges of all events and of the marker, in cells, and the index of the marker's edge."""
    event = _event_at(analysis, position_m)
    marked_m = event.position_m if event else position_m
    places_m = sorted({marked_m, *(event.position_m for event in analysis.events)})
    return analysis.as_cells(places_m), places_m.index(marked_m)

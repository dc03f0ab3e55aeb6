"""Measure the events at the network's edges as an OTDR does: between lines fitted to the fiber on each side."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.core.units import Array, from_trace_db
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.detections import LIKELY, Detection, Edge
from fiberhil.diagnosis.traces.measure.backscatter import OWN_SLOPE_SPREAD_DB_PER_KM, Backscatter
from fiberhil.diagnosis.traces.measure.edges import (
    edge_positions,
    fiber_clear_of,
    lit_fiber,
    measurable_edges,
)
from fiberhil.diagnosis.traces.measure.events import Event, Section
from fiberhil.diagnosis.traces.measure.faint_steps import faint_steps
from fiberhil.diagnosis.traces.measure.reflections import is_clipped, peak_db, reflectance_db

# A smaller step is not listed. OTDRs list steps from 0.02 to 0.05 dB.
LEAST_LOSS_DB = 0.03
# A step is a gainer if it rises by this many standard errors. A smaller rise may be noise.
GAINER_SIGMAS = 2.0
# Real slopes wander, so a line reaches only this far from its event.
_FIT_M = 1500.0
# With a long pulse it reaches this far, so that it still averages the ripple.
_FIT_PULSES = 60
# The dead zone of an event that has no fiber after it cannot be measured, and is taken to be this long.
_LAST_DEAD_ZONE_PULSES = 3
# A peak past the end must rise by this many standard deviations of the noise. The network finds those of 5 and more.
PEAK_RISE_SIGMAS = 3.0


class Measured(NamedTuple):
    """The measurements of one trace.

    Attributes
    ----------
    backscatter : Backscatter
        The plain fiber that the lines were fitted to.
    edges, events : list
        The events from the OTDR's connector to the end, and the edge of each.
    beyond : list of Event
        The peaks past the end.
    sections : list of Section
        The fiber between each event and the next.
    """

    backscatter: Backscatter
    edges: list[Edge]
    events: list[Event]
    beyond: list[Event]
    sections: list[Section]


class Steps(NamedTuple):
    """The step in the backscatter at each edge.

    Attributes
    ----------
    loss_db, sigma_db : array
        [dB] The loss and its standard error. The first and last edge have NaN. Where no fiber shows between two
        edges, the first carries the loss of both, and the loss of the second is NaN.
    is_merged : array
        Whether the edge lacks fiber on either side.
    level_db : array
        [dB] The backscatter just before the edge.
    """

    loss_db: Array
    sigma_db: Array
    is_merged: Array
    level_db: Array


def measure(detection: Detection, trace: Trace) -> Measured | None:
    """Measure the events that the network found on a trace. Return None if no fiber shows."""
    cells = detection.cells
    plain_cells = lit_fiber(detection)
    if not len(plain_cells):
        return None
    edges = measurable_edges(detection, plain_cells)
    plain_cells = fiber_clear_of(edges, plain_cells, cells)
    if not len(plain_cells):
        return None

    backscatter = Backscatter(cells, plain_cells, edge_positions(edges), trace.multimode_nm)
    edges = _worth_listing(backscatter, edges)
    events = _events(backscatter, edges, trace)
    beyond = []
    for edge in detection.edges:
        is_past_the_end = edge.cell > edges[-1].cell
        if is_past_the_end and edge.reflects > LIKELY and _rises_out_of_the_noise(edge, cells):
            beyond.append(_peak_past_the_end(edge, events[-1], cells, trace))
    return Measured(backscatter, edges, events, beyond, _sections(backscatter, edges, events))


def steps(backscatter: Backscatter, edges: Array) -> Steps:
    """Measure the step at each edge, between lines that stop at the neighboring edges.

    Parameters
    ----------
    backscatter : Backscatter
        The trace's plain fiber.
    edges : array
        [cells] In rising order. The first and the last only bound the lines, and get no loss.
    """
    cells = backscatter.cells
    plain_cells = backscatter.plain_cells

    # A stretch runs from one edge to the next. A line is fitted to its head, and another to its tail.
    starts = edges[:-1]
    stops = edges[1:]
    bounds = np.searchsorted(plain_cells, edges)
    has_fiber = np.diff(bounds) > 0
    first_fiber = plain_cells[bounds[:-1].clip(max=len(plain_cells) - 1)]
    last_fiber = plain_cells[bounds[1:] - 1]
    reach = fit_reach(cells)
    heads = backscatter.lines(starts, np.minimum(stops, first_fiber + reach))
    tails = backscatter.lines(np.maximum(starts, last_fiber - reach), stops)

    # A stretch without fiber takes the head of the next stretch that has some, and the tail of the previous one.
    stretches = np.arange(len(starts))
    own_or_last = np.where(has_fiber, stretches, stretches[-1])
    next_with_fiber = np.flip(np.minimum.accumulate(np.flip(own_or_last)))
    latest_with_fiber = np.maximum.accumulate(np.where(has_fiber, stretches, 0))
    heads = heads.at_indices(next_with_fiber)
    tails = tails.at_indices(latest_with_fiber)

    # Each inner edge lies between the tail of one stretch and the head of the next.
    before_db = tails.level_db_at(stops)
    after_db = heads.level_db_at(starts)
    loss_db = np.where(has_fiber[:-1], before_db[:-1] - after_db[1:], np.nan)
    variance = tails.variance_at(stops)[:-1] + heads.variance_at(starts)[1:]
    is_merged = ~(has_fiber[:-1] & has_fiber[1:])

    # Peaks at the very start have no backscatter before them, so the first line is extended back to them.
    level_db = np.concatenate([[np.nan], before_db])
    extended_db = heads.at_indices(np.array(0)).level_db_at(edges)
    return Steps(
        loss_db=_with_outer_edges(loss_db, np.nan),
        sigma_db=_with_outer_edges(np.sqrt(variance), np.nan),
        is_merged=_with_outer_edges(is_merged, False),
        level_db=np.where(np.isnan(level_db), extended_db, level_db),
    )


def fit_reach(cells: Cells) -> float:
    """Return how many cells a line reaches from its event."""
    return max(_FIT_PULSES * cells.pulse_cells, _FIT_M / cells.size_m)


def _steps_between_short_lines(backscatter: Backscatter, edges: Array) -> Steps:
    """Measure the step at each edge, between lines that also stop at the steps that are too faint to be listed."""
    all_edges = np.concatenate([edges, faint_steps(backscatter, edges)])
    order = np.argsort(all_edges, kind="stable")
    is_listed = order < len(edges)
    measured = steps(backscatter, all_edges[order])
    return Steps(*(values[is_listed] for values in measured))


def _with_outer_edges(inner: Array, filler: float | bool) -> Array:
    """Add a filler for the first and the last edge, at which no step is measured."""
    return np.concatenate([[filler], inner, [filler]])


def _worth_listing(backscatter: Backscatter, edges: list[Edge]) -> list[Edge]:
    """Leave out each edge that does not reflect and whose step is measured to be very small."""
    losses_db = steps(backscatter, edge_positions(edges)).loss_db
    listed = []
    for edge, loss_db in zip(edges, losses_db.tolist(), strict=True):
        may_be_large = math.isnan(loss_db) or abs(loss_db) >= LEAST_LOSS_DB
        if edge.is_stated or edge.reflects > LIKELY or may_be_large:
            listed.append(edge)
    return listed


def _dead_zone_ends(backscatter: Backscatter, edges: Array) -> Array:
    """Return the cell at which each edge's dead zone ends: the next fiber or the next edge, whichever is first."""
    past_the_end = edges[-1] + _LAST_DEAD_ZONE_PULSES * backscatter.cells.pulse_cells
    candidates = np.append(backscatter.plain_cells, past_the_end)
    next_fiber = candidates[np.searchsorted(backscatter.plain_cells, edges)]
    next_edge = np.append(edges[1:], np.inf)
    return np.minimum(next_fiber, next_edge)


def _events(backscatter: Backscatter, edges: list[Edge], trace: Trace) -> list[Event]:
    cells = backscatter.cells
    edge_cells = edge_positions(edges)
    measured = _steps_between_short_lines(backscatter, edge_cells)
    clear_cells = _dead_zone_ends(backscatter, edge_cells).tolist()

    events: list[Event] = []
    for index, edge in enumerate(edges):
        event = Event(
            position_m=cells.position_m(edge.cell),
            level_db=float(measured.level_db[index]),
            clear_m=cells.position_m(clear_cells[index]),
        )
        if measured.is_merged[index]:
            event = event.flagged("merged")
        event = _with_loss(event, float(measured.loss_db[index]), float(measured.sigma_db[index]))
        if edge.reflects > LIKELY:
            height_db = peak_db(cells, edge.cell, clear_cells[index]) - event.level_db
            # After a large loss with no fiber behind it, a true peak may stay under the last backscatter.
            is_in_dead_zone = index > 0 and events[-1].clear_m >= event.position_m
            if height_db > 0 or is_in_dead_zone:
                event = _with_peak(event, height_db, trace)
        events.append(event)
    return events


def _with_loss(event: Event, loss_db: float, sigma_db: float) -> Event:
    if math.isnan(loss_db):
        return event
    event = replace(event, loss_db=loss_db, loss_sigma_db=sigma_db)
    if loss_db < -GAINER_SIGMAS * sigma_db:
        return event.flagged("gainer")
    return event


def _with_peak(event: Event, height_db: float, trace: Trace) -> Event:
    strength_db = reflectance_db(trace, height_db, on_backscatter=height_db > 0)
    event = replace(event, height_db=height_db, reflectance_db=strength_db)
    if is_clipped(trace, event):
        return event.flagged("saturated")
    return event


def _rises_out_of_the_noise(edge: Edge, cells: Cells) -> bool:
    """Return whether the samples confirm a peak that the network sees where there is no fiber."""
    top_db = peak_db(cells, edge.cell, edge.cell + _LAST_DEAD_ZONE_PULSES * cells.pulse_cells)
    first = math.floor(edge.cell)
    base_db = cells.level_db[max(first - cells.pulse_cells, 0) : first + 1].min()
    rise_sigmas = from_trace_db(top_db - cells.noise_db) - from_trace_db(base_db - cells.noise_db)
    return bool(rise_sigmas > PEAK_RISE_SIGMAS)


def _peak_past_the_end(edge: Edge, end: Event, cells: Cells, trace: Trace) -> Event:
    """Measure a peak that has no backscatter beside it against the backscatter before the end."""
    clear_cell = edge.cell + _LAST_DEAD_ZONE_PULSES * cells.pulse_cells
    height_db = peak_db(cells, edge.cell, clear_cell) - end.level_db
    return Event(
        position_m=cells.position_m(edge.cell),
        reflectance_db=reflectance_db(trace, height_db, on_backscatter=False),
        height_db=height_db,
        level_db=end.level_db,
        clear_m=cells.position_m(clear_cell),
    )


def _sections(backscatter: Backscatter, edges: list[Edge], events: list[Event]) -> list[Section]:
    """Measure the attenuation between each event and the next. A section without fiber gets the common slope."""
    edge_cells = edge_positions(edges)
    # What is left of a peak's tail would steepen the section after it, so the first third of that is skipped.
    follows_peak = np.array([event.reflectance_db is not None for event in events[:-1]])
    skipped = np.where(follows_peak, np.diff(edge_cells) / 3, 0)
    lines = backscatter.lines(edge_cells[:-1] + skipped, edge_cells[1:], OWN_SLOPE_SPREAD_DB_PER_KM)

    cells_per_km = 1e3 / backscatter.cells.size_m
    slopes_db = np.where(np.isnan(lines.slope_db), backscatter.slope_db, lines.slope_db)
    sigmas_db_per_km = np.sqrt(lines.slope_variance) * cells_per_km
    sigmas_db_per_km = np.nan_to_num(sigmas_db_per_km, nan=OWN_SLOPE_SPREAD_DB_PER_KM)
    sections = []
    for index in range(len(events) - 1):
        section = Section(
            start_m=events[index].position_m,
            end_m=events[index + 1].position_m,
            attenuation_db_per_km=-float(slopes_db[index]) * cells_per_km,
            sigma_db_per_km=float(sigmas_db_per_km[index]),
        )
        sections.append(section)
    return sections

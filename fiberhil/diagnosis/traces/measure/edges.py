"""Choose which of the network's edges can be measured, and which cells of fiber lie clear of them.

An edge is the place where an event begins. Positions here are in cells, counted from the start of the trace.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fiberhil.core.trace import tolerance_m
from fiberhil.core.units import Array, to_trace_db
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.detections import LIKELY, Detection, Edge

# The first fiber must lie this far over the noise. Noise alone, cut off at its floor, averages up to 1 dB.
LIT_DB = 2.0
# Its level is the median of this many cells. Over so few, the fiber loses little light.
_FIRST_CELLS = 100
# The light is taken to begin where the trace reaches this share of the first backscatter.
_FRONT_SHARE = 0.06
# An edge this soon after the light begins is still the OTDR's own connector.
_PANEL_PULSES = 1.5
# An instrument's filters run out of data at the end of a trace, so this many samples there are not trusted.
LAST_SAMPLES = 6
# A step just before a peak is dropped if the samples between them fall by less than this.
LEAD_IN_DB = 0.1


def edge_positions(edges: Sequence[Edge]) -> Array:
    """Return where each edge lies [cells]."""
    return np.array([edge.cell for edge in edges])


def without_trace_margins(detection: Detection) -> Detection:
    """Leave out whatever was found before the first light, or in the very last samples of the trace."""
    cells = detection.cells
    first_light = int(np.argmax(cells.level_db > cells.noise_db + LIT_DB))
    last_cell = len(cells) - math.ceil(LAST_SAMPLES / cells.samples)
    is_fiber = detection.is_fiber.copy()
    is_fiber[:first_light] = False
    is_fiber[last_cell:] = False
    # An edge begins up to a cell before the first sample that shows it.
    edges = tuple(edge for edge in detection.edges if edge.cell < last_cell - 1)
    if detection.end is not None and detection.end not in edges:
        return replace(detection, edges=edges, is_fiber=is_fiber, ending="unseen", end=None)
    return replace(detection, edges=edges, is_fiber=is_fiber)


def lit_fiber(detection: Detection) -> Array:
    """Return the indices of the cells of plain fiber before the end. There are none if the first of them are dark."""
    is_fiber = detection.is_fiber
    if detection.end:
        is_fiber = is_fiber[: math.floor(detection.end.cell)]
    plain_cells = np.flatnonzero(is_fiber)
    if detection.ending == "no-fiber" or not len(plain_cells):
        return np.empty(0, int)
    first_level_db = np.median(detection.cells.level_db[plain_cells[:_FIRST_CELLS]])
    if first_level_db < detection.cells.noise_db + LIT_DB:
        return np.empty(0, int)
    return plain_cells


def measurable_edges(detection: Detection, plain_cells: Array) -> list[Edge]:
    """Return the edges from the OTDR's connector to the end. If no end is seen, the last fiber stands in for it."""
    cells = detection.cells
    front = _front_edge(cells, plain_cells)
    end = detection.end or Edge(float(plain_cells[-1] + 1), reflects=0, ghost=0, splitter=0, branch_end=0)

    kept = [front]
    for edge in detection.edges:
        if not front.cell < edge.cell < end.cell:
            continue
        previous = kept[-1]
        follows_fiber = _has_fiber_between(plain_cells, previous.cell + cells.pulse_cells, edge.cell)
        if len(kept) == 1 and not follows_fiber and _is_at_the_panel(edge, previous, cells):
            # This is the OTDR's own connector, which the network may place better than the first light does.
            if cells.position_m(edge.cell) < cells.resolution_m / 2:
                kept[0] = edge._replace(reflects=1)
            continue
        if not follows_fiber and _is_only_a_lead_in(previous, edge, cells):
            kept[-1] = edge
            continue
        # A step in the dead zone of a peak cannot be measured apart from that peak.
        if follows_fiber or edge.is_stated or edge.reflects > LIKELY or previous.reflects < LIKELY:
            kept.append(edge)
    return [*kept, end]


def fiber_clear_of(edges: list[Edge], plain_cells: Array, cells: Cells) -> Array:
    """Return the cells of fiber that lie outside every event. Even the smallest event is as long as the pulse."""
    edge_cells = edge_positions(edges)
    next_edge = np.searchsorted(edge_cells, plain_cells).clip(1, len(edges) - 1)
    is_past_previous = plain_cells > edge_cells[next_edge - 1] + cells.pulse_cells
    is_before_next = plain_cells < edge_cells[next_edge] - 0.5
    return plain_cells[is_past_previous & is_before_next]


def _front_edge(cells: Cells, plain_cells: Array) -> Edge:
    """Return the edge of the OTDR's own connector, which the network does not report."""
    threshold_db = cells.level_db[plain_cells[0]] + to_trace_db(_FRONT_SHARE)
    first_lit = float(np.argmax(cells.level_db > threshold_db))
    return Edge(max(first_lit - 0.5, 0.0), reflects=1, ghost=0, splitter=0, branch_end=0)


def _has_fiber_between(plain_cells: Array, first: float, last: float) -> bool:
    return bool(np.searchsorted(plain_cells, last) > np.searchsorted(plain_cells, first))


def _is_only_a_lead_in(step: Edge, peak: Edge, cells: Cells) -> bool:
    """Return whether a step just before a peak loses nothing, as where a pigtail is spliced on.

    Of two merged events the first carries the loss of both, so it would be blamed for the loss of the connector.
    """
    if step.is_stated or step.reflects > LIKELY or peak.reflects < LIKELY:
        return False
    first = math.floor(step.cell)
    before_db = cells.level_db[max(first - cells.pulse_cells, 0) : first + 1].mean()
    between_db = cells.level_db[first : math.floor(peak.cell) + 1].min()
    return bool(before_db - between_db < LEAD_IN_DB)


def _is_at_the_panel(edge: Edge, front: Edge, cells: Cells) -> bool:
    is_at_zero = abs(cells.position_m(edge.cell)) < tolerance_m(cells.resolution_m, cells.size_m, 0)
    return is_at_zero or edge.cell - front.cell < _PANEL_PULSES * cells.pulse_cells

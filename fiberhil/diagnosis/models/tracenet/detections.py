"""Read the network's outputs as a list of edges, and an end."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.models.tracenet import outputs
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.outputs import EDGE_SIGMA_CELLS

LIKELY = 0.5  # an event, or its kind, is accepted if it is more likely than not
# A cell is plain fiber from this probability on. In a dead zone the network gives nearly 0, and it gives values in
# between only for the last 0.02 dB of a tail.
SETTLED = 0.25
_BELL_AREA = EDGE_SIGMA_CELLS * math.sqrt(2 * math.pi)
# The network marks an edge with a Gaussian bell. Around a sharp edge, the bell reaches this many cells to each side.
_BELL_CELLS = 2
# Around an edge that the network cannot place well, it reaches up to this many.
_BLURRED_CELLS = 10
# Even at its widest, a lower bell has too little area to be an event.
_LOWEST_BELL = LIKELY * _BELL_AREA / (2 * _BLURRED_CELLS + 1)


class Edge(NamedTuple):
    """Where an event begins, in cells, and the probabilities of what it is."""

    cell: float
    reflects: float
    ghost: float
    splitter: float
    branch_end: float
    is_stated: bool = False  # an engineer vouches for it, so it is listed however small it is


@dataclass(frozen=True)
class Detection:
    """What the network finds on one trace.

    Attributes
    ----------
    cells : Cells
        The trace, as the network saw it.
    edges : tuple of Edge
        Where each event begins, in order. Ghosts and the end are among them, and the OTDR's own connector is not.
    ending : {"end", "unseen", "no-fiber"}
        It is "end" if the trace shows where the light ends, "unseen" if the fiber runs off the trace or fades into
        the noise, and "no-fiber" if the trace shows no fiber.
    end : Edge or None
        The edge at which the light ends, if that is seen.
    is_fiber : array
        For each cell, whether it shows plain backscatter, outside every dead zone.
    """

    cells: Cells
    edges: tuple[Edge, ...]
    ending: Literal["end", "unseen", "no-fiber"]
    end: Edge | None
    is_fiber: Array


def detection(cells: Cells, cell_logits: Array, trace_logits: Array) -> Detection:
    """Read the network's outputs for one trace.

    Parameters
    ----------
    cells : Cells
        The trace.
    cell_logits : array
        (cells, `outputs.OUTPUTS`) The outputs for each cell.
    trace_logits : array
        (`outputs.WHOLE_OUTPUTS`,) The outputs for the whole trace.
    """
    edge_cells = _edge_cells(_probability(cell_logits[:, outputs.EDGE]))
    is_fiber = _probability(cell_logits[:, outputs.FIBER]) > SETTLED

    # Every cell's end and the two outputs of the whole trace compete in one softmax.
    highest_logit = max(cell_logits[:, outputs.END].max(), trace_logits.max())
    end_odds = np.exp(cell_logits[:, outputs.END] - highest_logit)
    no_end_odds = np.exp(trace_logits - highest_logit)
    if no_end_odds.max() > end_odds.sum():
        edges = tuple(_edge_at(cell, cell_logits) for cell in edge_cells)
        if trace_logits.argmax() == outputs.END_UNSEEN:
            return Detection(cells, edges, "unseen", None, is_fiber)
        return Detection(cells, edges, "no-fiber", None, is_fiber)

    odds_nearby = np.convolve(end_odds, np.ones(2 * _BELL_CELLS + 1), "same")
    end_cell = _centroid(end_odds, int(odds_nearby.argmax()), _BELL_CELLS)
    end = _edge_at(end_cell, cell_logits)
    same_event_cells = max(_BELL_CELLS, cells.pulse_cells)
    others = [_edge_at(cell, cell_logits) for cell in edge_cells if abs(cell - end.cell) > same_event_cells]
    return Detection(cells, tuple(sorted([*others, end])), "end", end, is_fiber)


def _edge_at(cell: float, cell_logits: Array) -> Edge:
    kinds = [outputs.REFLECTS, outputs.GHOST, outputs.SPLITTER, outputs.BRANCH_END]
    reflects, ghost, splitter, branch_end = _probability(cell_logits[round(cell), kinds]).tolist()
    return Edge(cell, reflects, ghost, splitter, branch_end)


def _probability(logits: Array) -> Array:
    """The logistic function, in a form that cannot overflow."""
    return (1 + np.tanh(logits / 2)) / 2


def _centroid(heights: Array, middle: int, reach: int) -> float:
    """Return the weighted mean position [cells] of the heights within `reach` cells of `middle`."""
    first = max(middle - reach, 0)
    weights = heights[first : middle + reach + 1]
    return first + float(weights @ np.arange(len(weights)) / weights.sum())


def _edge_cells(edge_probabilities: Array) -> list[float]:
    """Find the bells that stand for events, the highest first. A bell's area is the probability that it is an event."""
    remaining = edge_probabilities.copy()
    inner = remaining[1:-1]
    is_top = (inner >= remaining[:-2]) & (inner > remaining[2:])
    tops = np.flatnonzero(is_top & (inner > _LOWEST_BELL)) + 1

    found = []
    for top in tops[np.argsort(-remaining[tops])].tolist():
        if not remaining[top]:  # it was part of a higher bell
            continue
        # The lower a bell is, the wider it must be to hold a whole event.
        reach = int(np.clip(round(_BELL_CELLS / remaining[top]), _BELL_CELLS, _BLURRED_CELLS))
        bell = slice(max(top - reach, 0), top + reach + 1)
        if remaining[bell].sum() > LIKELY * _BELL_AREA:
            found.append(_centroid(remaining, top, (reach + _BELL_CELLS) // 2))
            remaining[bell] = 0
    return sorted(found)

"""What the network should give for each cell of a simulated trace, and how much each answer counts."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.models.tracenet import outputs
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.outputs import EDGE_SIGMA_CELLS
from fiberhil.diagnosis.models.tracenet.truth import TrueTrace

_BELL_OFFSETS = np.arange(-3, 4)  # the cells around an edge over which its bell is drawn
_FIBER_SNR_DB = 1.0  # backscatter under this is of no use, even when it is averaged
_DARK_SNR_DB = -100  # stands for no light at all
# A step of this size, at this SNR, can be seen by averaging the fiber on both of its sides.
_FAINT_STEP_DB = 0.05
_FAINT_SNR_DB = 6.0
_FIBER_WEIGHT = 6.0  # for `FIBER`, all of a trace's cells together count as much as a few events
_FEWEST_WEIGHED_CELLS = 32
_NAMING_WEIGHT = 0.15  # naming an edge counts this much, where finding it counts 1
_REFLECTS_FACTOR = 2  # whether an event reflects decides how it is measured, so that counts more


class Target(NamedTuple):
    """What the network should give for one trace.

    Attributes
    ----------
    wanted, weight : array
        (cells, outputs) The target of each cell's outputs, and how much each counts in the loss.
    whole : array
        The target of the outputs for the whole trace. With every cell's `END`, they form one distribution.
    """

    wanted: Array
    weight: Array
    whole: Array


class _Bells:
    """A Gaussian bell around the edge of each event. `centers` holds the edges, in cells."""

    def __init__(self, positions_m: Array, cells: Cells) -> None:
        self._cell_count = len(cells)
        self.centers = (positions_m - cells.start_m) / cells.size_m
        near_cells = np.rint(self.centers).astype(int)[:, None] + _BELL_OFFSETS
        is_on_trace = (near_cells >= 0) & (near_cells < len(cells))
        sigmas = (near_cells - self.centers[:, None]) / EDGE_SIGMA_CELLS
        self.heights = np.exp(-0.5 * sigmas**2) * is_on_trace
        self._near_cells = near_cells.clip(0, len(cells) - 1)

    def summed(self, events: Array) -> Array:
        """Return the sum of some events' bells at each cell."""
        return np.bincount(self._near_cells[events].ravel(), self.heights[events].ravel(), self._cell_count)


def target(truth: TrueTrace, cells: Cells) -> Target:
    """Return the training target of a simulated trace, on its cells."""
    wanted = np.zeros((outputs.OUTPUTS, len(cells)), np.float32)
    weight = np.zeros_like(wanted)
    bells = _Bells(truth.events["position_m"], cells)
    is_shown = _shown_events(truth)

    edges = bells.summed(is_shown)
    wanted[outputs.EDGE] = np.minimum(edges, 1)
    # An event that is lost in the noise gets no weight, so the network may find it or not.
    is_lost_in_noise = ~is_shown & (truth.events["snr_db"] > 0)
    weight[outputs.EDGE] = (edges > 0) | (bells.summed(is_lost_in_noise) == 0)

    events_by_output = {
        outputs.GHOST: truth.is_of_kind("ghost"),
        outputs.SPLITTER: truth.is_of_kind("splitter"),
        outputs.BRANCH_END: truth.is_of_kind("branch-end"),
        outputs.REFLECTS: truth.events["peak_visible"],
    }
    for output, is_of_this_kind in events_by_output.items():
        wanted[output] = bells.summed(is_shown & is_of_this_kind) / np.maximum(edges, 1e-9)
        weight[output] = _NAMING_WEIGHT * wanted[outputs.EDGE]
    weight[outputs.REFLECTS] *= _REFLECTS_FACTOR

    end = truth.end()
    wanted[outputs.FIBER] = _plain_fiber(truth, cells, is_shown)
    weight[outputs.FIBER] = _FIBER_WEIGHT / len(cells)
    if end is not None:
        # A short link on a long range has few cells of fiber, and the noise must not outweigh them.
        near_cells = int(np.clip(2 * bells.centers[end], _FEWEST_WEIGHED_CELLS, len(cells)))
        weight[outputs.FIBER, :near_cells] = _FIBER_WEIGHT / near_cells

    whole = np.zeros(outputs.WHOLE_OUTPUTS, np.float32)
    if end is not None and bells.heights[end].any():
        wanted[outputs.END] = bells.summed(np.array([end])) / bells.heights[end].sum()
    elif wanted[outputs.FIBER].sum() > cells.pulse_cells:
        whole[outputs.END_UNSEEN] = 1
    else:
        whole[outputs.NO_FIBER] = 1
    return Target(wanted.T, weight.T, whole)


def _shown_events(truth: TrueTrace) -> Array:
    """Mark the events to be found: the visible ones, and faint steps on plain fiber. The OTDR's connector is not one."""
    events = truth.events
    dead_zone_ends_m = np.where(events["visible"], events["clear_m"], events["clear_m"][0])
    is_on_plain_fiber = events["position_m"] > np.maximum.accumulate(dead_zone_ends_m)
    is_faint_step = (np.abs(events["apparent_loss_db"]) > _FAINT_STEP_DB) & (events["snr_db"] > _FAINT_SNR_DB)
    is_shown = events["visible"] | (is_faint_step & is_on_plain_fiber)
    is_shown[0] = False
    return is_shown


def _plain_fiber(truth: TrueTrace, cells: Cells, is_shown: Array) -> Array:
    """Mark the cells whose backscatter stands above the noise, outside every dead zone."""
    is_lit = ~np.isnan(truth.events["snr_db"])
    if not is_lit.any():
        return np.zeros(len(cells), bool)
    is_above_noise = _backscatter_snr_db(truth, cells, is_lit) > _FIBER_SNR_DB
    is_above_floor = cells.level_db > truth.trace.level_db.min()
    return is_above_noise & is_above_floor & ~_in_dead_zone(truth, cells, is_shown)


def _backscatter_snr_db(truth: TrueTrace, cells: Cells, is_lit: Array) -> Array:
    """Return the SNR at each cell, on straight lines from just after each event to just before the next."""
    positions_m = truth.events["position_m"][is_lit]
    before_db = truth.events["snr_db"][is_lit]
    steps_db = truth.events["apparent_loss_db"][is_lit]
    after_db = np.where(np.isnan(steps_db), _DARK_SNR_DB, before_db - steps_db)
    after_db[0] = before_db[0]
    cell_positions_m = cells.position_m(0) + cells.size_m * np.arange(len(cells))
    corners_db = np.column_stack([before_db, after_db]).ravel()
    return np.interp(cell_positions_m, np.repeat(positions_m, 2), corners_db, left=_DARK_SNR_DB)


def _in_dead_zone(truth: TrueTrace, cells: Cells, is_shown: Array) -> Array:
    has_dead_zone = is_shown.copy()
    has_dead_zone[0] = True
    starts = (truth.events["position_m"][has_dead_zone] - cells.start_m) / cells.size_m
    ends = (truth.events["clear_m"][has_dead_zone] - cells.start_m) / cells.size_m

    def count_at_each_cell(places: Array) -> Array:
        return np.bincount(np.ceil(places).astype(int).clip(0, len(cells)), minlength=len(cells) + 1)

    # At each cell, count the dead zones that have begun and not yet ended.
    open_zones = np.cumsum(count_at_each_cell(starts - 0.5) - count_at_each_cell(ends))
    return open_zones[: len(cells)] > 0

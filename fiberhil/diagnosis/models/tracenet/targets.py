"""What the network should give for each cell of a simulated trace, and how much each answer counts."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.models.tracenet import outputs
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.outputs import EDGE_SIGMA_CELLS
from fiberhil.diagnosis.models.tracenet.truth import TrueTrace

_AROUND = np.arange(-3, 4)
_FIBER_SNR_DB = 1.0  # backscatter under this is no use, even averaged
_FAINT_STEP_DB, _FAINT_SNR_DB = 0.05, 6.0
_FIBER_WEIGHT = 6.0  # all of a trace's cells together count as much as a few events
_NAMING_WEIGHT = 0.15


class Target(NamedTuple):
    """`wanted` and `weight` are (cells, outputs). `END` and `whole` together are one distribution."""

    wanted: Array
    weight: Array
    whole: Array


def target(truth: TrueTrace, cells: Cells) -> Target:
    events, count = truth.events, len(cells)
    wanted, weight = np.zeros((2, outputs.OUTPUTS, count), np.float32)
    at = (events["position_m"] - cells.start_m) / cells.size_m
    near = np.rint(at).astype(int)[:, None] + _AROUND
    bells = np.exp(-0.5 * ((near - at[:, None]) / EDGE_SIGMA_CELLS) ** 2) * ((near >= 0) & (near < count))
    near = near.clip(0, count - 1)

    def heat(rows: Array) -> Array:
        return np.bincount(near[rows].ravel(), bells[rows].ravel(), count)

    # A faint step on plain fiber shows too, to whoever averages long enough.
    clear_m = np.maximum.accumulate(np.where(events["visible"], events["clear_m"], events["clear_m"][0]))
    is_worth_it = (np.abs(events["apparent_loss_db"]) > _FAINT_STEP_DB) & (events["snr_db"] > _FAINT_SNR_DB)
    shown = events["visible"] | (is_worth_it & (events["position_m"] > clear_m))
    shown[0] = False
    edges = heat(shown)
    wanted[outputs.EDGE] = np.minimum(edges, 1)
    # Whether an event that is lost in the noise is found or not, the network is not wrong.
    faint = ~shown & (events["snr_db"] > 0)
    weight[outputs.EDGE] = (edges > 0) | (heat(faint) == 0)
    kinds = {outputs.GHOST: ("ghost",), outputs.SPLITTER: ("splitter",), outputs.BRANCH_END: ("branch-end",)}
    names = {output: truth.are(*kind) for output, kind in kinds.items()} | {
        outputs.REFLECTS: events["peak_visible"]
    }
    for output, rows in names.items():
        wanted[output] = heat(shown & rows) / np.maximum(edges, 1e-9)
        weight[output] = _NAMING_WEIGHT * wanted[outputs.EDGE]
    weight[outputs.REFLECTS] *= 2

    wanted[outputs.FIBER] = _plain_fiber(truth, cells, shown)
    whole, end = np.zeros(2, np.float32), truth.end()
    # A short link on a long range has few cells of fiber, and they must not be outweighed by the noise.
    last = count if end is None else int(np.clip(2 * at[end], 32, count))
    weight[outputs.FIBER] = _FIBER_WEIGHT / count
    weight[outputs.FIBER, :last] = _FIBER_WEIGHT / last
    if end is not None and bells[end].any():
        wanted[outputs.END] = heat(np.array([end])) / bells[end].sum()
    else:
        whole[outputs.END_UNSEEN if wanted[outputs.FIBER].sum() > cells.pulse else outputs.NO_FIBER] = 1
    return Target(wanted.T, weight.T, whole)


def _plain_fiber(truth: TrueTrace, cells: Cells, shown: Array) -> Array:
    """Mark the cells whose backscatter stands above the noise, outside every dead zone."""
    events, count = truth.events, len(cells)
    lit = ~np.isnan(events["snr_db"])
    position_m, before_db, step_db = (
        events[name][lit] for name in ("position_m", "snr_db", "apparent_loss_db")
    )
    if not len(position_m):
        return np.zeros(count, bool)
    after_db = np.where(np.isnan(step_db), -100, before_db - step_db)
    after_db[0] = before_db[0]
    snr_db = np.interp(
        cells.position_m(0) + cells.size_m * np.arange(count),
        np.repeat(position_m, 2),
        np.column_stack([before_db, after_db]).ravel(),
        left=-100,
    )
    dead = shown.copy()
    dead[0] = True
    first, last = (
        np.ceil((events[name][dead] - cells.start_m) / cells.size_m + shift).astype(int).clip(0, count)
        for name, shift in (("position_m", -0.5), ("clear_m", 0.0))
    )
    inside = np.cumsum(np.bincount(first, minlength=count + 1) - np.bincount(last, minlength=count + 1))[
        :count
    ]
    return (snr_db > _FIBER_SNR_DB) & (inside <= 0) & (cells.level_db > truth.trace.level_db.min())

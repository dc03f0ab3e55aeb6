"""The Rayleigh backscatter of all branches together, before the pulse's width and the receiver act on it.

Powers are linear, as shares of the launched power. Cell i holds what is scattered between samples i − 1 and i.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import TRACE_DB_PER_NEPER, Array
from fiberhil.simulator.jit import inner, kernel
from fiberhil.simulator.otdr import network as net

# Fibers of equal attenuation decay alike. So their sum is a single exponential, however many branches they are on.
_FIBER_GROUP = np.dtype(
    [
        ("decay_per_m", float),
        ("lit_fibers", np.int64),
        ("power", float),  # the sum of their backscatter
        ("squares", float),  # the sum of its squares, which sets the depth of their ripple
    ]
)
# These keep an apparent loss finite: it is at most 60 dB.
_LEAST_SHARE_LEFT = 1e-12
_LEAST_POWER = 1e-300


class Grid(NamedTuple):
    """Where a trace is sampled: at `points` distances, from `start_m` on, `spacing_m` apart."""

    start_m: float
    spacing_m: float
    points: int


def add_backscatter(rows: Array, light: Array, grid: Grid, ripple: Array, cells: Array) -> None:
    """Add every branch's backscatter to `cells`, and note each row's total level and apparent loss in `light`.

    Parameters
    ----------
    rows, light : array
        A network's rows, and what `follow_light` found for them.
    ripple : array
        The relative ripple of each cell.
    """
    by_position = rows[:, net.POSITION_M].argsort(kind="stable")
    groups = np.zeros(len(rows), _FIBER_GROUP)
    _sum_branches(rows, light, by_position, groups, grid, ripple, cells)
    _find_apparent_losses(rows, light, by_position)


@kernel
def _sum_branches(
    rows: Array, light: Array, by_position: Array, groups: Array, grid: Grid, ripple: Array, cells: Array
) -> None:
    """Go outward from row to row. At each, its fiber leaves one group and the next fiber joins another."""
    group_count = 0
    at_m = rows[0, net.POSITION_M]
    total = 0.0
    for row in by_position:
        position_m = rows[row, net.POSITION_M]
        if position_m > at_m:
            total = 0.0
            for number in range(group_count):
                group = groups[number]
                if not group.lit_fibers:
                    continue
                depth = 0.0
                if group.power > 0:  # independent ripples add in quadrature
                    depth = min(math.sqrt(max(group.squares, 0.0)) / group.power, 1.0)
                _deposit(cells, grid, at_m, position_m, group.power, group.decay_per_m, ripple, depth)
                kept = math.exp(-group.decay_per_m * (position_m - at_m))
                group.power *= kept
                group.squares *= kept * kept
                total += group.power
            at_m = position_m

        here = light[row]
        here.total = total
        if here.before > 0:
            group = groups[light[here.upstream].fiber_group]
            group.lit_fibers -= 1
            if group.lit_fibers:
                group.power = max(group.power - here.before, 0.0)
                group.squares -= here.before**2
            else:  # leave no rounding error behind
                group.power = 0.0
                group.squares = 0.0
        if here.after > 0:
            number = 0
            while number < group_count and groups[number].decay_per_m != here.decay_per_m:
                number += 1
            if number == group_count:
                group_count += 1
            here.fiber_group = number
            group = groups[number]
            group.decay_per_m = here.decay_per_m
            group.lit_fibers += 1
            group.power += here.after
            group.squares += here.after**2


@inner
def _deposit(
    cells: Array,
    grid: Grid,
    from_m: float,
    to_m: float,
    power: float,
    decay_per_m: float,
    ripple: Array,
    depth: float,
) -> None:
    """Add backscatter that starts at `power` and decays from `from_m` to `to_m`. The ripple is scaled by `depth`."""
    # Both ends in samples, within the trace.
    low = max((from_m - grid.start_m) / grid.spacing_m, -1.0)
    high = min((to_m - grid.start_m) / grid.spacing_m, grid.points - 1.0)
    if high <= low:
        return
    per_cell = decay_per_m * grid.spacing_m
    power *= math.exp(-decay_per_m * (grid.start_m + low * grid.spacing_m - from_m))
    first = math.floor(low) + 1
    last = math.ceil(high)

    # The first and the last cell are covered only in part. Short series give the exponential's mean over each cell.
    covered = min(first, high) - low
    cells[first] += power * covered * (1 - per_cell * covered / 2) * (1 + depth * ripple[first])
    if last == first:
        return
    power *= math.exp(-per_cell * covered)

    cell_power = power * (1 - per_cell / 2 + per_cell**2 / 6)
    kept = math.exp(-per_cell)
    middle = cells[first + 1 : last]
    middle_ripple = ripple[first + 1 : last]
    for i in range(len(middle)):
        middle[i] += cell_power * (1 + depth * middle_ripple[i])
        cell_power *= kept

    covered = high - (last - 1)
    cells[last] += cell_power * covered * (1 + per_cell * (1 - covered) / 2) * (1 + depth * ripple[last])


@kernel
def _find_apparent_losses(rows: Array, light: Array, by_position: Array) -> None:
    """Find the step that each row makes in the sum. Rows at one distance act in turn, so their steps add up."""
    for row in range(len(rows)):
        light[row].step = light[row].after - light[row].before
    for row in range(1, len(rows)):
        if rows[row, net.KIND] == net.PORT:  # a trace shows the ports as part of their splitter
            light[light[row].upstream].step += light[row].step
            light[row].step = 0.0

    at_m = -math.inf
    level_after = 0.0
    lit_fibers = 0
    for row in by_position:
        here = light[row]
        lit_fibers += here.after > 0
        lit_fibers -= here.before > 0
        level_before = here.total
        if rows[row, net.POSITION_M] == at_m:
            level_before = level_after
        level_after = level_before + here.step
        at_m = rows[row, net.POSITION_M]

        here.apparent_loss_db = math.nan
        if here.before <= 0:
            if here.total > 0 and row > 0:  # a dark row makes no step in the light of other branches
                here.apparent_loss_db = 0.0
        elif lit_fibers or rows[row, net.KIND] == net.SPLITTER:
            least_after = max(_LEAST_SHARE_LEFT * level_before, _LEAST_POWER)
            ratio = max(level_before, _LEAST_POWER) / max(level_after, least_after)
            here.apparent_loss_db = TRACE_DB_PER_NEPER * math.log(ratio)


@kernel
def add_plateaus(rows: Array, light: Array, grid: Grid, weakest: float, ripple: Array, cells: Array) -> None:
    """Add the backscatter of each echo on its way back, which the same reflector then sends to the OTDR.

    Behind an open flat end this plateau lies 14.7 dB under the fiber's own backscatter, and stops at twice the
    distance. Power under `weakest` is left out.
    """
    for mirror in range(1, len(rows)):
        if light[mirror].echo <= 0:
            continue
        reflected_twice = light[mirror].echo ** 2
        twice_m = 2 * rows[mirror, net.POSITION_M]
        row = mirror
        while row > 0:  # go back to the OTDR, one fiber at a time
            here = light[row]
            upstream = here.upstream
            if here.before > 0:
                power = reflected_twice * here.before / here.arriving**2
                if not power > weakest:
                    break
                from_m = twice_m - rows[row, net.POSITION_M]
                to_m = twice_m - rows[upstream, net.POSITION_M]
                _deposit(cells, grid, from_m, to_m, power, light[upstream].decay_per_m, ripple, 0.0)
            row = upstream

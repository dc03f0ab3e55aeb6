"""Light through the tree and back, before any receiver: Rayleigh backscatter, reflections and ghosts.

Powers are linear, as parts of the launched power. Cell i holds what is scattered between samples i − 1 and i.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, TRACE_DB_PER_NEPER, Array
from fiberhil.simulator.jit import inner, kernel
from fiberhil.simulator.otdr.network import (
    ATTENUATION,
    BACKSCATTER,
    BRANCH,
    KIND,
    LOSS_DB,
    PORT,
    POSITION_M,
    REFLECTANCE_DB,
    SPLITTER,
)

_GHOST_SOURCES = 6

# What the walk finds for each row.
BEFORE, AFTER, RATE, ECHO, PASSED, UPSTREAM, TOTAL, APPARENT_DB, ARRIVING = range(9)


class Grid(NamedTuple):
    start_m: float
    spacing_m: float
    points: int


@kernel
def walk(rows: Array, parents: Array, pulse_ns: float) -> Array:
    """Follow every branch. For each row, find its own backscatter on both sides, its echo, and the row before."""
    light = np.zeros((len(rows), ARRIVING + 1))
    last_row = np.empty(len(parents), np.int64)
    scatter = np.empty(len(rows))
    for r in range(len(rows)):
        branch = int(rows[r, BRANCH])
        up = r - 1 if r == 0 or rows[r - 1, BRANCH] == branch else last_row[parents[branch]]
        last_row[branch] = r
        arriving = 1.0
        if up >= 0:
            arriving = light[up, PASSED] * math.exp(
                -light[up, RATE] * (rows[r, POSITION_M] - rows[up, POSITION_M])
            )
            light[r, RATE], scatter[r] = light[up, RATE], scatter[up]
            if rows[r, KIND] != PORT:
                light[r, BEFORE] = arriving * scatter[up]
        if not math.isnan(rows[r, ATTENUATION]):
            light[r, RATE] = 2e-3 * NEPER_PER_DB * rows[r, ATTENUATION]
            scatter[r] = pulse_ns * math.exp(NEPER_PER_DB * rows[r, BACKSCATTER])
        if rows[r, REFLECTANCE_DB] > -math.inf:
            light[r, ECHO] = arriving * math.exp(NEPER_PER_DB * rows[r, REFLECTANCE_DB])
        light[r, UPSTREAM], light[r, ARRIVING] = up, arriving
        if rows[r, KIND] == SPLITTER and r + 1 < len(rows) and rows[r + 1, BRANCH] != branch:
            light[r, PASSED] = arriving  # each port takes its own loss
        elif rows[r, LOSS_DB] < math.inf:
            light[r, PASSED] = arriving * math.exp(-2 * NEPER_PER_DB * rows[r, LOSS_DB])
            light[r, AFTER] = light[r, PASSED] * scatter[r]
    return light


@inner
def _deposit(
    cells: Array,
    grid: Grid,
    from_m: float,
    to_m: float,
    power: float,
    rate: float,
    grains: Array,
    depth: float,
) -> None:
    """Add `power`, decaying from `from_m` to `to_m`, to the cells. Ripple enters with `depth`."""
    low = max((from_m - grid.start_m) / grid.spacing_m, -1.0)
    high = min((to_m - grid.start_m) / grid.spacing_m, grid.points - 1.0)
    if high <= low:
        return
    per_cell = rate * grid.spacing_m
    power *= math.exp(-rate * (grid.start_m + low * grid.spacing_m - from_m))
    first, last = math.floor(low) + 1, math.ceil(high)
    part = min(first, high) - low
    cells[first] += power * part * (1 - per_cell * part / 2) * (1 + depth * grains[first])
    if last == first:
        return
    power *= math.exp(-per_cell * part)
    whole, kept = power * (1 - per_cell / 2 + per_cell**2 / 6), math.exp(-per_cell)
    middle, middle_grains = cells[first + 1 : last], grains[first + 1 : last]
    for i in range(len(middle)):
        middle[i] += whole * (1 + depth * middle_grains[i])
        whole *= kept
    part = high - (last - 1)
    cells[last] += whole * part * (1 + per_cell * (1 - part) / 2) * (1 + depth * grains[last])


@kernel
def sum_branches(rows: Array, light: Array, grid: Grid, grains: Array, cells: Array) -> None:
    """Add all branches' backscatter to `cells`, and note each row's total level and apparent loss.

    Fibers of one attenuation decay alike, so each such set is one exponential between one row and
    the next, however many branches it holds.
    """
    rates, power, squares = np.empty(len(rows)), np.zeros(len(rows)), np.zeros(len(rows))
    lit, set_of = np.zeros(len(rows), np.int64), np.empty(len(rows), np.int64)
    sets = 0
    at_m, total = rows[0, POSITION_M], 0.0
    order = np.argsort(rows[:, POSITION_M], kind="mergesort")
    for r in order:
        if rows[r, POSITION_M] > at_m:
            total = 0.0
            for s in range(sets):
                if lit[s]:
                    # Independent ripples add in quadrature.
                    depth = min(math.sqrt(max(squares[s], 0.0)) / power[s], 1.0) if power[s] > 0 else 0.0
                    _deposit(cells, grid, at_m, rows[r, POSITION_M], power[s], rates[s], grains, depth)
                    kept = math.exp(-rates[s] * (rows[r, POSITION_M] - at_m))
                    power[s] *= kept
                    squares[s] *= kept * kept
                    total += power[s]
            at_m = rows[r, POSITION_M]
        light[r, TOTAL] = total
        if light[r, BEFORE] > 0:
            s = set_of[int(light[r, UPSTREAM])]
            lit[s] -= 1
            power[s] = max(power[s] - light[r, BEFORE], 0.0) if lit[s] else 0.0
            squares[s] = squares[s] - light[r, BEFORE] ** 2 if lit[s] else 0.0
        if light[r, AFTER] > 0:
            s = 0
            while s < sets and rates[s] != light[r, RATE]:
                s += 1
            sets = max(sets, s + 1)
            rates[s], set_of[r] = light[r, RATE], s
            lit[s] += 1
            power[s] += light[r, AFTER]
            squares[s] += light[r, AFTER] ** 2
    _apparent_losses(rows, light, order)


@kernel
def _apparent_losses(rows: Array, light: Array, order: Array) -> None:
    """Find the step that each row makes in the sum. Rows at one distance act in turn, so their steps add up."""
    change = light[:, AFTER] - light[:, BEFORE]
    for r in range(1, len(rows)):
        if rows[r, KIND] == PORT:
            change[int(light[r, UPSTREAM])] += change[r]
            change[r] = 0.0
    at_m, left, lit = -math.inf, 0.0, 0
    for r in order:
        lit += int(light[r, AFTER] > 0) - int(light[r, BEFORE] > 0)
        total = left if rows[r, POSITION_M] == at_m else light[r, TOTAL]
        at_m, left = rows[r, POSITION_M], total + change[r]
        if light[r, BEFORE] <= 0:
            light[r, APPARENT_DB] = 0.0 if light[r, TOTAL] > 0 and r else math.nan
        elif lit or rows[r, KIND] == SPLITTER:
            light[r, APPARENT_DB] = TRACE_DB_PER_NEPER * math.log(
                max(total, 1e-300) / max(left, 1e-12 * total, 1e-300)
            )
        else:
            light[r, APPARENT_DB] = math.nan


@inner
def add_plateaus(rows: Array, light: Array, grid: Grid, weakest: float, grains: Array, cells: Array) -> None:
    """Add the backscatter of each echo on its way back, which the same reflector sends to the OTDR.

    Behind an open flat end it lies 14.7 dB under the fiber's own, and stops at twice the distance.
    """
    for mirror in range(1, len(rows)):
        if light[mirror, ECHO] <= 0:
            continue
        twice = light[mirror, ECHO] ** 2
        twice_m, row = 2 * rows[mirror, POSITION_M], mirror
        while row:
            up = int(light[row, UPSTREAM])
            if light[row, BEFORE] > 0:
                power = twice * light[row, BEFORE] / light[row, ARRIVING] ** 2
                if not power > weakest:
                    break
                from_m, to_m = twice_m - rows[row, POSITION_M], twice_m - rows[up, POSITION_M]
                _deposit(cells, grid, from_m, to_m, power, light[up, RATE], grains, 0.0)
            row = up


@kernel
def ghosts(rows: Array, light: Array, weakest: float) -> Array:
    """Return the position and power of each echo that has bounced three times, (ghosts, 2).

    Light returns from one reflector, turns round at an earlier one, and returns from a third, or the same.
    """
    strongest = np.full(_GHOST_SOURCES + 1, -1)
    for r in range(len(rows)):
        place = _GHOST_SOURCES
        while place and light[r, ECHO] > (
            light[strongest[place - 1], ECHO] if strongest[place - 1] >= 0 else 0.0
        ):
            strongest[place] = strongest[place - 1]
            place -= 1
        strongest[place] = r
    strongest = strongest[:-1][strongest[:-1] >= 0]
    found = np.empty((len(strongest) ** 3, 2))
    count = 0
    # The OTDR's own connector turns light round even when its echo is not among the strongest.
    for mirror in range(len(rows)):
        if light[mirror, ECHO] <= 0 or not (mirror == 0 or mirror in strongest):
            continue
        behind = [r for r in strongest if _lies_behind(light, r, mirror)]
        for i in behind:
            for j in behind:
                reflectance = math.exp(NEPER_PER_DB * rows[mirror, REFLECTANCE_DB])
                power = (1 + (i != j)) * light[i, ECHO] * light[j, ECHO] * reflectance / light[mirror, PASSED]
                if i <= j and power > weakest:
                    found[count, 0] = rows[i, POSITION_M] + rows[j, POSITION_M] - rows[mirror, POSITION_M]
                    found[count, 1] = power
                    count += 1
    return found[:count]


@inner
def _lies_behind(light: Array, row: int, other: int) -> bool:
    while row > other:
        row = int(light[row, UPSTREAM])
        if row == other:
            return True
    return False

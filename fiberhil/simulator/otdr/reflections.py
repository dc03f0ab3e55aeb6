"""The peaks of a trace: each row's reflection, its echoes inside the instrument, and ghosts."""

import math

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, Array
from fiberhil.simulator.jit import inner, kernel
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.filters import running_mean
from fiberhil.simulator.otdr.receiver import Response

# Ghosts are made among this many of the strongest reflections. Those of weaker ones are lost in the noise.
_GHOST_SOURCES = 6
# The columns of a table of ghosts.
GHOST_POSITION_M, GHOST_POWER = range(2)
# An edge that lies this many samples past a sample is taken to lie on it.
_ROUNDING = 1e-9


@kernel
def add_reflections(
    signal: Array,
    grid: Grid,
    pulse_m: float,
    rows: Array,
    light: Array,
    ghosts: Array,
    drift: float,
    normals: Array,
    echo_share: float,
    echo_m: float,
) -> None:
    """Add a pulse to `signal` for each row that reflects, and for each ghost.

    Parameters
    ----------
    drift, normals : float, array
        The relative standard deviation of a reflection between shots, and a normal number for each row.
        With no normal numbers the shot is ideal: nothing drifts, and the instrument makes no echoes.
    echo_share, echo_m : float
        The strength and the delay [m] of the echo that the instrument adds to each reflection.
    """
    ideal = len(normals) == 0
    for row in range(len(rows)):
        if not light[row].echo > 0:
            continue
        position_m = rows[row, net.POSITION_M]
        power = light[row].echo
        if not ideal:
            power *= math.exp(drift * normals[row])
        _add_pulse(signal, grid, position_m, power, pulse_m, ideal)
        if echo_share and not ideal:
            _add_pulse(signal, grid, position_m + echo_m, echo_share * power, pulse_m, ideal)
    for ghost in range(len(ghosts)):
        _add_pulse(signal, grid, ghosts[ghost, GHOST_POSITION_M], ghosts[ghost, GHOST_POWER], pulse_m, ideal)


@inner
def _add_pulse(
    signal: Array, grid: Grid, position_m: float, power: float, pulse_m: float, ideal: bool
) -> None:
    """Add one reflected pulse. A real sampler averages over its interval. The ideal one never misses a peak."""
    low = (position_m - grid.start_m) / grid.spacing_m
    high = low + pulse_m / grid.spacing_m
    if ideal:
        first = math.ceil(low - _ROUNDING)
        stop = max(math.ceil(high - _ROUNDING), first + 1)
    else:
        first = math.floor(low) + 1
        stop = math.ceil(high) + 1
    for i in range(max(first, 0), min(stop, grid.points)):
        if ideal:
            signal[i] += power
        else:
            covered = min(i, high) - max(i - 1, low)
            signal[i] += power * covered


def add_late_echoes(
    signal: Array, grid: Grid, pulse_m: float, rows: Array, light: Array, response: Response
) -> None:
    """Add the shelf that follows each reflection in some instruments: a weak copy, delayed and spread out."""
    shelves = np.zeros(grid.points)
    _add_delayed(shelves, grid, pulse_m, rows, light, response.late_echo_share, response.late_echo_pulses)
    running_mean(shelves, response.late_echo_spread_pulses * pulse_m / grid.spacing_m)
    signal += shelves


@kernel
def _add_delayed(
    signal: Array, grid: Grid, pulse_m: float, rows: Array, light: Array, share: float, delay_pulses: float
) -> None:
    delay_m = delay_pulses * pulse_m
    for row in range(len(rows)):
        if light[row].echo > 0:
            position_m = rows[row, net.POSITION_M] + delay_m
            _add_pulse(signal, grid, position_m, share * light[row].echo, pulse_m, False)


def find_ghosts(rows: Array, light: Array, weakest: float) -> Array:
    """Return the position [m] and the power of each ghost that is stronger than `weakest`, as (ghosts, 2).

    A ghost has bounced three times. Light returns from one reflector, turns round at an earlier one, and returns
    from a third, which may be the first again.
    """
    strongest = (-light["echo"]).argsort(kind="stable")[:_GHOST_SOURCES]
    ghosts = np.empty((_GHOST_SOURCES**3, 2))
    count = _list_ghosts(rows, light, strongest, weakest, ghosts)
    return ghosts[:count]


@kernel
def _list_ghosts(rows: Array, light: Array, strongest: Array, weakest: float, ghosts: Array) -> int:
    """Fill in the first rows of `ghosts`, and return their number."""
    count = 0
    for mirror in range(len(rows)):
        # The OTDR's own connector turns light round even when its reflection is not among the strongest.
        is_source = mirror == 0
        for row in strongest:
            is_source |= row == mirror
        if not is_source or light[mirror].echo <= 0:
            continue
        for first in strongest:
            for third in strongest:
                if first > third or not _lies_behind(light, first, mirror):
                    continue
                if not _lies_behind(light, third, mirror):
                    continue
                reflectance = math.exp(NEPER_PER_DB * rows[mirror, net.REFLECTANCE_DB])
                paths = 1 + (first != third)  # two reflectors can be met in either order
                power = paths * light[first].echo * light[third].echo * reflectance / light[mirror].passed
                if power > weakest:
                    both_m = rows[first, net.POSITION_M] + rows[third, net.POSITION_M]
                    ghosts[count, GHOST_POSITION_M] = both_m - rows[mirror, net.POSITION_M]
                    ghosts[count, GHOST_POWER] = power
                    count += 1
    return count


@inner
def _lies_behind(light: Array, row: int, other: int) -> bool:
    """Return whether light passes `other` on its way to `row`."""
    while row > other:
        row = light[row].upstream
        if row == other:
            return True
    return False

"""The grid of operating points on which the simulated units are solved.

Amplifiers and polls that run near each other need the same nodes, and so share the work.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.population.points import Conditions

_ON_A_NODE = 0.02  # [dB or °C] a value that is so near a node needs no second one
_ROOM_C = 25.0


class _Axis(NamedTuple):
    """The step between the nodes along one axis, and how many of them a value is interpolated from."""

    step: float
    nodes: int = 2


class Spacing(NamedTuple):
    """The axes of a grid, in the order of `Conditions`."""

    gain_db: _Axis
    tilt_db: _Axis
    input_dbm: _Axis
    case_c: _Axis
    held_dbm: _Axis


# Between these steps, a straight line is right within about one count of a detector.
FINE = Spacing(_Axis(1.0), _Axis(0.5), _Axis(1.0), _Axis(25.0), _Axis(1.0))
# Over the powers, a parabola through wider steps is as good, except where a unit meets one of its limits.
COARSE = FINE._replace(input_dbm=_Axis(3.0, nodes=3), held_dbm=_Axis(3.0, nodes=3))
# A thermostat keeps the effect of the temperature small, so a coarse grid takes it from nodes that are so far apart.
_WARMING_GAIN_STEP_DB = 4
_WARMING_POWER_STEP_DB = 6


class Node(NamedTuple):
    """A point of the grid.

    Where the real unit's output is known, the simulated units are given no output limit of their own.
    """

    conditions: Conditions
    knows_output: bool


class Interpolation(NamedTuple):
    """The nodes around some operating points, and each node's weight at each point, as (points, nodes)."""

    nodes: list[Node]
    weights: Array


class _Neighbor(NamedTuple):
    """A value of the grid along one axis, and its weight in an interpolation."""

    value: float | None
    weight: float


def nearest_node(
    conditions: Conditions, knows_output: bool, gain_step_db: int = 1, power_step_db: int = 1
) -> Node:
    """Return the one node that serves for something that changes only slowly with the operating point."""
    gain_db = 0.0
    held_dbm = None
    if conditions.held_dbm is None:
        gain_db = _rounded(conditions.gain_db, gain_step_db)
    else:
        held_dbm = _rounded(conditions.held_dbm, power_step_db)
    input_dbm = _rounded(conditions.input_dbm, power_step_db)
    return Node(
        Conditions(gain_db, _rounded(conditions.tilt_db, 1), input_dbm, _ROOM_C, held_dbm), knows_output
    )


def _rounded(value: float, step: float) -> float:
    return float(step * round(value / step))


def interpolation(points: Sequence[Conditions], knows_output: bool, spacing: Spacing) -> Interpolation:
    """Return the interpolation that gives the readings at these operating points."""
    if spacing == FINE:
        corners_of_points = [_corners(conditions, knows_output, spacing) for conditions in points]
    else:
        corners_of_points = [_coarse_corners(conditions, knows_output, spacing) for conditions in points]
    nodes = list(dict.fromkeys(itertools.chain(*corners_of_points)))
    columns = {node: column for column, node in enumerate(nodes)}
    weights = np.zeros((len(points), len(nodes)))
    for row, corners in enumerate(corners_of_points):
        for node, weight in corners.items():
            weights[row, columns[node]] = weight
    return Interpolation(nodes, weights)


def _corners(conditions: Conditions, knows_output: bool, spacing: Spacing) -> dict[Node, float]:
    """Return the nodes around an operating point, each with its weight."""
    if conditions.held_dbm is not None:
        conditions = conditions._replace(gain_db=0.0)  # the gain then follows from the input and the output
    axes = [_neighbors(value, axis) for value, axis in zip(conditions, spacing, strict=True)]
    corners = {}
    for corner in itertools.product(*axes):
        values, weights = zip(*corner, strict=True)
        corners[Node(Conditions(*values), knows_output)] = math.prod(weights)
    return corners


def _coarse_corners(conditions: Conditions, knows_output: bool, spacing: Spacing) -> dict[Node, float]:
    """Return the nodes around a point at room temperature, and those whose difference is its temperature's effect."""
    corners = _corners(conditions._replace(case_c=_ROOM_C), knows_output, spacing)
    in_a_room = nearest_node(conditions, knows_output, _WARMING_GAIN_STEP_DB, _WARMING_POWER_STEP_DB)
    for case_c, weight in _neighbors(conditions.case_c, spacing.case_c):
        if case_c is not None and case_c != _ROOM_C:
            corners[Node(in_a_room.conditions._replace(case_c=case_c), knows_output)] = weight
            corners[in_a_room] = corners.get(in_a_room, 0.0) - weight
    return corners


def _neighbors(value: float | None, axis: _Axis) -> list[_Neighbor]:
    """Return the values of the grid that lie nearest to a value, with their weights in Lagrange's formula."""
    if value is None:
        return [_Neighbor(None, 1.0)]
    steps = value / axis.step
    if abs(steps - round(steps)) < _ON_A_NODE / max(axis.step, 1):
        return [_Neighbor(_rounded(value, axis.step), 1.0)]
    first = math.floor(steps - axis.nodes / 2) + 1
    places = range(first, first + axis.nodes)
    neighbors = []
    for place in places:
        weight = math.prod((steps - other) / (place - other) for other in places if other != place)
        neighbors.append(_Neighbor(axis.step * place, weight))
    return neighbors

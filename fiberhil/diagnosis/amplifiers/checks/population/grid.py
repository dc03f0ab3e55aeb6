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

# Between these steps, a straight line is right within about one count of a detector.
_STEPS = Conditions(gain_db=1.0, tilt_db=0.5, input_dbm=1.0, case_c=25.0, held_dbm=1.0)
_ON_A_NODE = 0.02  # [dB or °C] a value that is so near a node needs no second one
_ROOM_C = 25.0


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
    """A value of the grid along one axis, and its weight in a linear interpolation."""

    value: float | None
    weight: float


def nearest_node(conditions: Conditions, knows_output: bool, power_step_db: int = 1) -> Node:
    """Return the one node that serves for something that changes only slowly with the operating point."""
    gain_db = 0
    held_dbm = None
    if conditions.held_dbm is None:
        gain_db = round(conditions.gain_db)
    else:
        held_dbm = power_step_db * round(conditions.held_dbm / power_step_db)
    input_dbm = power_step_db * round(conditions.input_dbm / power_step_db)
    return Node(Conditions(gain_db, round(conditions.tilt_db), input_dbm, _ROOM_C, held_dbm), knows_output)


def interpolation(points: Sequence[Conditions], knows_output: bool) -> Interpolation:
    """Return the linear interpolation that gives the readings at these operating points."""
    corners_of_points = [_corners(conditions, knows_output) for conditions in points]
    nodes = list(dict.fromkeys(itertools.chain(*corners_of_points)))
    columns = {node: column for column, node in enumerate(nodes)}
    weights = np.zeros((len(points), len(nodes)))
    for row, corners in enumerate(corners_of_points):
        for node, weight in corners.items():
            weights[row, columns[node]] = weight
    return Interpolation(nodes, weights)


def _corners(conditions: Conditions, knows_output: bool) -> dict[Node, float]:
    """Return the nodes around an operating point, each with its weight."""
    if conditions.held_dbm is not None:
        conditions = conditions._replace(gain_db=0.0)  # the gain then follows from the input and the output
    axes = [_neighbors(value, step) for value, step in zip(conditions, _STEPS, strict=True)]
    corners = {}
    for corner in itertools.product(*axes):
        values, weights = zip(*corner, strict=True)
        corners[Node(Conditions(*values), knows_output)] = math.prod(weights)
    return corners


def _neighbors(value: float | None, step: float | None) -> list[_Neighbor]:
    """Return the one or two values of the grid that lie around a value."""
    if value is None or step is None:
        return [_Neighbor(None, 1.0)]
    steps = value / step
    if abs(steps - round(steps)) < _ON_A_NODE / max(step, 1):
        return [_Neighbor(step * round(steps), 1.0)]
    below = math.floor(steps)
    share_above = steps - below
    return [_Neighbor(step * below, 1 - share_above), _Neighbor(step * (below + 1), share_above)]

"""A family of simulated units of one layout, and what they read at any operating point.

Readings come from the cache wherever it has them. A unit is built only when something has to be solved.
"""

import functools
import hashlib
import uuid
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from fiberhil.core.faults import COMPONENTS
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.population.cache import CACHE
from fiberhil.diagnosis.amplifiers.checks.population.grid import Interpolation, Node
from fiberhil.diagnosis.amplifiers.checks.population.loads import KINDS, LOADED_UNITS
from fiberhil.diagnosis.amplifiers.checks.population.points import SYMPTOMS
from fiberhil.diagnosis.amplifiers.checks.population.solving import SEED, SOLVED_SEVERITIES_DB, Solver
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, ChannelPlan

UNITS = 40  # of each family


class Family:
    """Units that vary as the units of one layout do.

    Parameters
    ----------
    channels : ChannelPlan
    draw_design : function
        Draws the design of one unit, from a random generator and the `arguments`.

    Attributes
    ----------
    components : the parts that its units have, of `COMPONENTS`.
    """

    def __init__(
        self, channels: ChannelPlan, draw_design: Callable[..., AmplifierDesign], *arguments: object
    ) -> None:
        self._channels = channels
        rng = np.random.default_rng(SEED)
        self._draw_design = functools.partial(draw_design, rng, *arguments)
        self._designs = [self._draw_design()]
        self._amplifiers: dict[int, Amplifier] = {}
        self._solvers: dict[range, Solver] = {}
        self.components = self._designs[0].components

        recipe = repr((channels, draw_design.__name__, arguments))
        self._name = hashlib.sha256(recipe.encode()).hexdigest()
        # A fiber's table is a file, which may be edited. So such a family shares nothing with any other.
        self._is_shared = self._designs[0].fiber.table is None
        if not self._is_shared:
            self._name = uuid.uuid4().hex

    def healthy(self, interpolation: Interpolation) -> Array:
        """Return what each healthy unit reads at each operating point, as (units, points, symptoms) [dB]."""

        def solve(nodes: list[Node]) -> list[Array]:
            return list(self._solver(range(UNITS)).healthy(nodes))

        at_nodes_db = self._tables("healthy", interpolation.nodes, solve)
        at_points_db = interpolation.weights @ at_nodes_db
        return at_points_db.reshape(-1, UNITS, len(SYMPTOMS)).swapaxes(0, 1)

    def load_shifts(self, nodes: Sequence[Node]) -> Array:
        """Return how the readings move with which channels are lit, as (kinds, loads, nodes, symptoms) [dB].

        The total input stays the same, so no reading tells which channels those are.
        """

        def solve(nodes: list[Node]) -> list[Array]:
            solver = self._solver(range(LOADED_UNITS))
            return [solver.load_shifts(node) for node in nodes]

        shifts_db = self._tables("loads", nodes, solve)
        return shifts_db.reshape(len(nodes), len(KINDS), -1, len(SYMPTOMS)).transpose(1, 2, 0, 3)

    def signatures(self, unit: int, nodes: Sequence[Node]) -> Array:
        """Return what each fault adds to one unit's readings, as (faults, solved severities, nodes, symptoms) [dB]."""

        def solve(nodes: list[Node]) -> list[Array]:
            solver = self._solver(range(unit, unit + 1))
            return [solver.signatures(node) for node in nodes]

        signatures_db = self._tables(("signatures", unit), nodes, solve)
        shape = (len(nodes), len(COMPONENTS), len(SOLVED_SEVERITIES_DB), len(SYMPTOMS))
        return signatures_db.reshape(shape).transpose(1, 2, 0, 3)

    def _tables(
        self, kind: Hashable, nodes: Sequence[Node], solve: Callable[[list[Node]], list[Array]]
    ) -> Array:
        """Return a flat table for each node, as rows."""
        tables = CACHE.tables((self._name, kind), nodes, solve, use_file=self._is_shared)
        return np.array([tables[node] for node in nodes])

    def _solver(self, units: range) -> Solver:
        if units not in self._solvers:
            self._solvers[units] = Solver([self._amplifier(unit) for unit in units])
        return self._solvers[units]

    def _amplifier(self, unit: int) -> Amplifier:
        while len(self._designs) <= unit:  # they come from one random stream, and so in order
            self._designs.append(self._draw_design())
        if unit not in self._amplifiers:
            self._amplifiers[unit] = Amplifier(self._designs[unit], self._channels, [SEED, unit])
        return self._amplifiers[unit]

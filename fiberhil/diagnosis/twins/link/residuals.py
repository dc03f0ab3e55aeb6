"""Residuals for least squares, each of which costs a simulation, and their Jacobian by finite differences."""

from collections.abc import Callable

import numpy as np

from fiberhil.core.units import Array


class Residuals:
    """Call it with a vector for that vector's residuals. `probes` is the step of each entry's finite difference.

    The solver asks for the Jacobian where it has just asked for the residuals, so those are kept.
    """

    def __init__(self, function: Callable[[Array], Array], probes: Array) -> None:
        self._function = function
        self._probes = probes
        self._last_vector = np.empty(0)
        self._last_residuals = np.empty(0)

    def __call__(self, vector: Array) -> Array:
        if not np.array_equal(vector, self._last_vector):
            self._last_residuals = self._function(vector)
            self._last_vector = vector.copy()
        return self._last_residuals.copy()  # a robust loss scales them in place

    def jacobian(self, vector: Array) -> Array:
        here = self(vector)
        columns = []
        for index, probe in enumerate(self._probes):
            moved = vector.copy()
            moved[index] += probe
            columns.append((self._function(moved) - here) / probe)
        return np.column_stack(columns)

"""The grid of the simulated population gives, between its nodes, what solving right there would give."""

import numpy as np
import pytest

from fiberhil.diagnosis.amplifiers.checks.population import grid
from fiberhil.diagnosis.amplifiers.checks.population.points import SYMPTOMS, Conditions
from fiberhil.diagnosis.amplifiers.checks.population.solving import Solver
from fiberhil.simulator.edfa import Amplifier

READINGS = [SYMPTOMS.index(name) for name in ("pd2_dbm", "pd4_dbm", "pump1_current_ma", "pump2_current_ma")]


@pytest.mark.parametrize("spacing", [grid.FINE, grid.COARSE])
@pytest.mark.parametrize("holds_power", [False, True])
def test_an_interpolated_reading_is_within_a_few_counts_of_the_solved_one(spacing, holds_power):
    rng = np.random.default_rng(0)
    points = []
    for _ in range(30):
        gain_db = rng.uniform(23, 30)
        output_dbm = rng.uniform(0, 16)
        held_dbm = output_dbm if holds_power else None
        points.append(Conditions(gain_db, 0.0, output_dbm - gain_db, rng.uniform(5, 55), held_dbm))
    solver = Solver([Amplifier(unit=3)])
    solved_db = solver.healthy([grid.Node(point, True) for point in points])[:, 0]
    nodes, weights = grid.interpolation(points, True, spacing)
    interpolated_db = weights @ solver.healthy(nodes)[:, 0]
    np.testing.assert_allclose(interpolated_db[:, READINGS], solved_db[:, READINGS], atol=0.03)

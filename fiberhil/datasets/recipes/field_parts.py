"""What links in the field have beside their cable: reels, panels, repairs, attenuators and unlike fibers."""

import random
from dataclasses import replace

from fiberhil.core.faults import NO_REFLECTION
from fiberhil.datasets.recipes.random_links import log_uniform
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.network import CODE, Network, Row, point

_REEL_M = (30.0, 2200.0)
_MULTIMODE_M = 6000.0  # no link of such lossy fiber is longer


def with_field_parts(network: Network, draws: random.Random, pulse_m: float) -> Network:
    """Return the link with more on its trunk. Like the link's own parts, these are no faults."""
    trunk_m, fiber = network.span_m(0)[1], network.rows[0, net.ATTENUATION :].tolist()
    mismatch_db = log_uniform(draws, 0.05, 0.5)
    rows: list[Row] = []

    def add(position_m: float, kind: str, loss_db: float, reflectance_db: float = NO_REFLECTION) -> None:
        if 0 < position_m < trunk_m:
            row = point(0, position_m, CODE[kind], loss_db, reflectance_db)[: net.ATTENUATION]
            slope, backscatter_db = fiber[0] + draws.gauss(0, 0.008), fiber[1] + draws.gauss(0, mismatch_db)
            rows.append([*row, slope, backscatter_db, fiber[2]])

    def connectors(position_m: float, direction: int) -> None:
        """One connector or, at a panel, another a patch cord away."""
        for _ in range(draws.choices([1, 2, 3], [0.65, 0.3, 0.05])[0]):
            add(position_m, "connector", draws.uniform(0.02, 0.6), draws.uniform(-72, -42))
            position_m += direction * pulse_m * log_uniform(draws, 0.5, 60)

    if draws.random() < 0.4:
        connectors(min(log_uniform(draws, *_REEL_M), trunk_m * draws.uniform(0.1, 0.5)), 1)
    if draws.random() < 0.2:
        connectors(trunk_m - min(log_uniform(draws, *_REEL_M), trunk_m * draws.uniform(0.1, 0.5)), -1)
    if draws.random() < 0.2:
        connectors(trunk_m * draws.random(), 1)
    if draws.random() < 0.5:  # closures, no nearer together on average than a few pulses
        for _ in range(draws.randint(0, min(20, int(trunk_m / pulse_m / 5)))):
            add(trunk_m * draws.random(), "splice", log_uniform(draws, 0.01, 0.3))
    if draws.random() < 0.15:
        reflectance_db = draws.choice([NO_REFLECTION, draws.uniform(-60, -40)])
        add(trunk_m * draws.random() ** 2, "attenuator", log_uniform(draws, 2, 25), reflectance_db)
    dressed = network.with_rows(rows)
    if network.length_m < _MULTIMODE_M and draws.random() < 0.08:
        lossy = dressed.rows.copy()
        lossy[:, net.ATTENUATION] *= log_uniform(draws, 2, 12)
        return replace(dressed, rows=lossy)
    return dressed

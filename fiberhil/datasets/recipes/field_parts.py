"""What links in the field have besides their cable: reels, panels, repairs, attenuators and unlike fibers.

Every share and range here is assumed.
"""

import random
from dataclasses import replace

from fiberhil.core.faults import NO_REFLECTION
from fiberhil.datasets.recipes.random_links import log_uniform
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.network import CODE, Network, Row, point

# The share of links that have each of these.
_LAUNCH_REEL_SHARE = 0.4
_RECEIVE_REEL_SHARE = 0.2
_PANEL_SHARE = 0.2
_CLOSURES_SHARE = 0.5
_ATTENUATOR_SHARE = 0.15
_MULTIMODE_SHARE = 0.08

_REEL_M = (30.0, 2200.0)
_LONGEST_MULTIMODE_M = 6000.0
_MULTIMODE_LOSS_FACTORS = (2, 12)  # over the attenuation of single-mode fiber
_MOST_CLOSURES = 20
_PULSES_A_CLOSURE = 5  # on average, closures lie at least so many pulse lengths apart
# How many connectors follow each other, a patch cord apart, and how often.
_CONNECTOR_COUNTS = {1: 0.65, 2: 0.3, 3: 0.05}


class _TrunkParts:
    """Collects parts to add to a trunk. After each, the fiber differs a little from the trunk's own."""

    def __init__(self, network: Network, draws: random.Random, pulse_m: float) -> None:
        self.rows: list[Row] = []
        self.trunk_m = network.span_m(0)[1]
        self._draws = draws
        self._pulse_m = pulse_m
        self._first_row = network.rows[0].tolist()
        self._backscatter_spread_db = log_uniform(draws, 0.05, 0.5)

    def add(
        self, position_m: float, kind: str, loss_db: float, reflectance_db: float = NO_REFLECTION
    ) -> None:
        if not 0 < position_m < self.trunk_m:
            return
        row = point(0, position_m, CODE[kind], loss_db, reflectance_db)
        row[net.ATTENUATION] = self._first_row[net.ATTENUATION] + self._draws.gauss(0, 0.008)
        row[net.BACKSCATTER] = self._first_row[net.BACKSCATTER] + self._draws.gauss(
            0, self._backscatter_spread_db
        )
        row[net.FIBER_TYPE] = self._first_row[net.FIBER_TYPE]
        self.rows.append(row)

    def add_connectors(self, position_m: float, direction: int) -> None:
        """Add one connector or, at a panel, more of them. They follow outward for a `direction` of 1."""
        (count,) = self._draws.choices(list(_CONNECTOR_COUNTS), list(_CONNECTOR_COUNTS.values()))
        for _ in range(count):
            loss_db = self._draws.uniform(0.02, 0.6)
            reflectance_db = self._draws.uniform(-72, -42)
            self.add(position_m, "connector", loss_db, reflectance_db)
            position_m += direction * self._pulse_m * log_uniform(self._draws, 0.5, 60)

    def reel_m(self) -> float:
        """Draw the length of a launch or receive reel, which takes at most half of the trunk."""
        return min(log_uniform(self._draws, *_REEL_M), self.trunk_m * self._draws.uniform(0.1, 0.5))


def with_field_parts(network: Network, draws: random.Random, pulse_m: float) -> Network:
    """Return the link with more parts on its trunk. Like the link's own parts, these are no faults."""
    parts = _TrunkParts(network, draws, pulse_m)
    trunk_m = parts.trunk_m
    if draws.random() < _LAUNCH_REEL_SHARE:
        parts.add_connectors(parts.reel_m(), 1)
    if draws.random() < _RECEIVE_REEL_SHARE:
        parts.add_connectors(trunk_m - parts.reel_m(), -1)
    if draws.random() < _PANEL_SHARE:
        parts.add_connectors(trunk_m * draws.random(), 1)
    if draws.random() < _CLOSURES_SHARE:
        most_closures = min(_MOST_CLOSURES, int(trunk_m / pulse_m / _PULSES_A_CLOSURE))
        for _ in range(draws.randint(0, most_closures)):
            parts.add(trunk_m * draws.random(), "splice", log_uniform(draws, 0.01, 0.3))
    if draws.random() < _ATTENUATOR_SHARE:
        reflectance_db = draws.choice([NO_REFLECTION, draws.uniform(-60, -40)])
        position_m = trunk_m * draws.random() ** 2  # most lie near the start
        parts.add(position_m, "attenuator", log_uniform(draws, 2, 25), reflectance_db)

    with_parts = network.with_rows(parts.rows)
    if network.length_m < _LONGEST_MULTIMODE_M and draws.random() < _MULTIMODE_SHARE:
        rows = with_parts.rows.copy()
        rows[:, net.ATTENUATION] *= log_uniform(draws, *_MULTIMODE_LOSS_FACTORS)
        return replace(with_parts, rows=rows)
    return with_parts

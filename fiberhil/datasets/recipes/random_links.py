"""Healthy links and PONs drawn at random. The same draws give the same link at any wavelength.

Every share and range here is assumed.
"""

import math
import random
from typing import NamedTuple

import numpy as np

from fiberhil.core.faults import NO_REFLECTION
from fiberhil.core.units import Array
from fiberhil.simulator.glass import glass
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.network import CODE, Builder, Network, Row
from fiberhil.simulator.otdr.parts import end_reflectance_db, splitter_loss_db

PLACES = ("anywhere", "trunk", "behind-splitter")
_PLACE_SHARES = (0.01, 0.995)  # of the way along, so that no fault lies right on an end

# Two of the simulator's `FIBER_TYPES`, by their numbers, and the mode field of each.
_STANDARD_FIBER = 0
_BEND_TOLERANT_FIBER = 1
_MODE_FIELD_UM = {_STANDARD_FIBER: 9.2, _BEND_TOLERANT_FIBER: 8.9}
_BEND_TOLERANT_SHARE = 0.08  # of a cable's sections
# This makes about a quarter of all splices gainers.
_BACKSCATTER_SPREAD_DB = 0.12
_CONNECTOR_SHARE = 0.25  # of a cable's joints; the others are splices
_SHORTEST_MEAN_SECTION_M = 1500
_MOST_SECTIONS = 20

_FEEDER_SHARES = (0.4, 0.85)  # of a PON's length
_FIRST_STAGE_RATIOS = (2, 4, 8)
_LEAST_SECOND_STAGE_RATIO = 4
_GREATEST_SINGLE_RATIO = 64  # a larger PON has two stages, if its ratio can be divided so
_PORT_SPREAD_DB_A_DOUBLING = (
    0.17  # a port's loss lies within so much of the mean, for each doubling of the ratio
)


class Place(NamedTuple):
    branch: int
    position_m: float


def log_uniform(draws: random.Random, low: float, high: float) -> float:
    """Draw a number between `low` and `high`, evenly in its logarithm."""
    return math.exp(draws.uniform(math.log(low), math.log(high)))


def random_link(
    seed: int, wavelength_nm: float, length_m: float, ratio: int, ends: str | None = None
) -> Network:
    """Return a link about `length_m` long: point to point for a `ratio` of 1, and else a PON.

    `ends` is what terminates a PON's drops, such as "reflector". Left out, it is drawn.
    """
    draws = random.Random(seed)  # far quicker than NumPy for single numbers
    builder = Builder(_random_fiber(draws, wavelength_nm, _STANDARD_FIBER))
    if ratio == 1:
        _lay_cable(builder, draws, wavelength_nm, length_m)
        builder.end(_random_end_reflectance_db(draws))
        return builder.finish()

    feeder_m = length_m * draws.uniform(*_FEEDER_SHARES)
    _lay_cable(builder, draws, wavelength_nm, feeder_m)
    tree = _Tree(builder, draws, np.random.default_rng(seed), wavelength_nm, length_m, ends)
    first_ratio = _random_first_ratio(draws, ratio)
    if first_ratio == ratio:
        tree.lay_drops(ratio, reaches_full_length=True)
        return builder.finish()

    splitter, port_losses_db = tree.lay_splitter(first_ratio)
    for port, loss_db in enumerate(port_losses_db, start=1):
        builder.start(splitter, port, loss_db)
        builder.fiber((length_m - feeder_m) * draws.uniform(0.1, 0.7), tree.drop_fiber)
        tree.lay_drops(ratio // first_ratio, reaches_full_length=port == 1)
    return builder.finish()


def random_place(network: Network, rng: np.random.Generator, where: str = "anywhere") -> Place:
    """Draw a place for a fault, evenly along the path to one of the link's ends.

    `where` is one of `PLACES`. "behind-splitter" keeps to the last branch of that path, which is the trunk itself
    on a link with no splitter.
    """
    ends = np.flatnonzero(network.rows[:, net.KIND] > net.SPLITTER)
    end = network.rows[ends[rng.integers(len(ends))]]
    last_branch = int(end[net.BRANCH])
    share = rng.uniform(*_PLACE_SHARES)
    if where != "anywhere":
        branch = 0 if where == "trunk" else last_branch
        start_m, end_m = network.span_m(branch)
        start_m = max(start_m, 0.0)  # a launch lead is not a part of the link
        return Place(branch, start_m + share * (end_m - start_m))

    position_m = float(end[net.POSITION_M]) * share
    for branch in network.path(last_branch):
        if position_m <= network.span_m(branch)[1]:
            break
    return Place(branch, position_m)


class _Tree:
    """Lays the splitters and drops of a PON, all with one type of fiber and one type of end."""

    def __init__(
        self,
        builder: Builder,
        draws: random.Random,
        rng: np.random.Generator,
        wavelength_nm: float,
        length_m: float,
        ends: str | None,
    ) -> None:
        self._builder = builder
        self._draws = draws
        self._rng = rng
        self._length_m = length_m
        fiber_type = draws.choice([_STANDARD_FIBER, _BEND_TOLERANT_FIBER])
        self.drop_fiber = _random_fiber(draws, wavelength_nm, fiber_type)
        ends = ends or draws.choice(["apc", "apc", "pc", "reflector"])
        self._end_reflectance_db = end_reflectance_db(ends, wavelength_nm)

    def lay_splitter(self, ratio: int) -> tuple[tuple[int, float], Array]:
        """End the present branch in a splitter. Return that, and the loss of each port [dB]."""
        spread_db = _PORT_SPREAD_DB_A_DOUBLING * math.log2(ratio)
        port_losses_db = splitter_loss_db(ratio) + self._rng.uniform(-spread_db, spread_db, ratio)
        reflectance_db = self._draws.uniform(-70, -52)
        return self._builder.split(float(port_losses_db.mean()), reflectance_db), port_losses_db

    def lay_drops(self, ratio: int, reaches_full_length: bool) -> None:
        """End the present branch in a splitter with a drop on each port."""
        room_m = self._length_m - self._builder.position_m
        splitter, port_losses_db = self.lay_splitter(ratio)
        lengths_m = room_m * self._rng.uniform(0.03, 1, ratio)
        if reaches_full_length:
            lengths_m *= room_m / lengths_m.max()
        weakening_db = self._rng.uniform(0, min(-self._end_reflectance_db, 10), ratio)
        reflectances_db = self._end_reflectance_db - weakening_db
        self._builder.drops(splitter, port_losses_db, lengths_m, self.drop_fiber, reflectances_db)


def _random_first_ratio(draws: random.Random, ratio: int) -> int:
    """Draw the ratio of a PON's first splitter. If it is the whole ratio, there is no second stage."""
    choices = []
    for first_ratio in _FIRST_STAGE_RATIOS:
        if ratio % first_ratio == 0 and ratio // first_ratio >= _LEAST_SECOND_STAGE_RATIO:
            choices.append(first_ratio)
    if ratio <= _GREATEST_SINGLE_RATIO or not choices:
        choices.append(ratio)
    return draws.choice(choices)


def _random_end_reflectance_db(draws: random.Random) -> float:
    open_flat_db = draws.uniform(-18, -14.7)
    open_angled_db = draws.uniform(-60, -40)
    equipment_db = draws.uniform(-45, -25)
    ends_db = [open_flat_db, open_angled_db, equipment_db, NO_REFLECTION]
    return draws.choices(ends_db, weights=[4, 2, 2, 2])[0]


def _random_fiber(draws: random.Random, wavelength_nm: float, fiber_type: int) -> Row:
    typical = glass(wavelength_nm, _MODE_FIELD_UM[fiber_type])
    attenuation_db_per_km = typical.attenuation_db_per_km + draws.triangular(-0.015, 0.04, 0)
    backscatter_db = typical.backscatter_db + draws.gauss(0, _BACKSCATTER_SPREAD_DB)
    return attenuation_db_per_km, backscatter_db, fiber_type


def _lay_cable(builder: Builder, draws: random.Random, wavelength_nm: float, length_m: float) -> None:
    """Lay sections that are joined by splices and, now and then, by a clean connector."""
    most_sections = min(2 + length_m / _SHORTEST_MEAN_SECTION_M, _MOST_SECTIONS)
    joint_count = int(draws.random() * most_sections)
    joints_m = sorted(length_m * draws.random() for _ in range(joint_count))
    for start_m, end_m in zip([0.0, *joints_m], [*joints_m, length_m], strict=True):
        if start_m > 0:
            _lay_joint(builder, draws)
        fiber_type = _BEND_TOLERANT_FIBER if draws.random() < _BEND_TOLERANT_SHARE else _STANDARD_FIBER
        builder.fiber(end_m - start_m, _random_fiber(draws, wavelength_nm, fiber_type))


def _lay_joint(builder: Builder, draws: random.Random) -> None:
    if draws.random() < _CONNECTOR_SHARE:
        loss_db = draws.uniform(0.05, 0.5)
        builder.event(CODE["connector"], loss_db, reflectance_db=draws.uniform(-65, -45))
    else:
        builder.event(CODE["splice"], log_uniform(draws, 0.01, 0.2))

"""Healthy links and PONs drawn at random. The same draws give the same link at any wavelength."""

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


class Place(NamedTuple):
    branch: int
    position_m: float


def log_uniform(draws: random.Random, low: float, high: float) -> float:
    return math.exp(draws.uniform(math.log(low), math.log(high)))


def random_link(
    seed: int, wavelength_nm: float, length_m: float, ratio: int, ends: str | None = None
) -> Network:
    """Return a link about `length_m` long: point to point for a `ratio` of 1, else a PON.

    `ends` is what terminates a PON's drops; left out, it is drawn.
    """
    draws = random.Random(seed)  # far quicker than NumPy for single numbers
    builder = Builder(_fiber(draws, wavelength_nm))
    if ratio == 1:
        _cable(builder, draws, wavelength_nm, length_m)
        # An open flat end, an angled one, equipment, or a break that reflects nothing.
        kinds = [
            draws.uniform(-18, -14.7),
            draws.uniform(-60, -40),
            draws.uniform(-45, -25),
            NO_REFLECTION,
        ]
        builder.end(draws.choices(kinds, [4, 2, 2, 2])[0])
        return builder.finish()

    feeder_m = length_m * draws.uniform(0.4, 0.85)
    _cable(builder, draws, wavelength_nm, feeder_m)
    rng, drop = np.random.default_rng(seed), _fiber(draws, wavelength_nm, fiber_type=draws.choice([0, 1]))
    end_db = end_reflectance_db(ends or draws.choice(["apc", "apc", "pc", "reflector"]), wavelength_nm)

    def split(ways: int) -> tuple[tuple[int, float], Array]:
        spread_db = 0.17 * math.log2(ways)
        loss_db = splitter_loss_db(ways) + rng.uniform(-spread_db, spread_db, ways)
        return builder.split(float(loss_db.mean()), draws.uniform(-70, -52)), loss_db

    def add_drops(ways: int) -> None:
        splitter, loss_db = split(ways)
        lengths_m = (length_m - splitter[1]) * rng.uniform(0.03, 1, ways)
        lengths_m *= (
            (length_m - splitter[1]) / lengths_m.max() if splitter[0] <= 1 else 1
        )  # one path is the full length
        builder.drops(splitter, loss_db, lengths_m, drop, end_db - rng.uniform(0, min(-end_db, 10), ways))

    stages = [ways for ways in (2, 4, 8) if ratio % ways == 0 and ratio >= 4 * ways]
    if ratio <= 64 or not stages:  # one splitter alone
        stages.append(ratio)
    first = draws.choice(stages)
    if first == ratio:
        add_drops(ratio)
    else:
        splitter, loss_db = split(first)
        for port in range(first):
            builder.start(splitter, port + 1, loss_db[port])
            builder.fiber((length_m - feeder_m) * draws.uniform(0.1, 0.7), drop)
            add_drops(ratio // first)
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


def _fiber(draws: random.Random, wavelength_nm: float, fiber_type: int = 0) -> Row:
    """Backscatter differs between fibers enough to make about a quarter of all splices gainers."""
    typical = glass(wavelength_nm, 8.9 if fiber_type else 9.2)
    attenuation = typical.attenuation_db_per_km + draws.triangular(-0.015, 0.04, 0)
    return attenuation, typical.backscatter_db + draws.gauss(0, 0.12), fiber_type


def _cable(builder: Builder, draws: random.Random, wavelength_nm: float, length_m: float) -> None:
    """Lay sections joined by splices and, now and then, by a clean connector."""
    sections = 1 + int(draws.random() * min(2 + length_m / 1500, 20))
    joints_m = sorted(length_m * draws.random() for _ in range(sections - 1))
    for start_m, end_m in zip([0.0, *joints_m], [*joints_m, length_m], strict=True):
        if start_m and draws.random() < 0.25:
            builder.event(CODE["connector"], draws.uniform(0.05, 0.5), draws.uniform(-65, -45))
        elif start_m:
            builder.event(CODE["splice"], log_uniform(draws, 0.01, 0.2))
        builder.fiber(end_m - start_m, _fiber(draws, wavelength_nm, fiber_type=int(draws.random() < 0.08)))

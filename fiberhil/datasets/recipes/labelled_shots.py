"""Shoot a link that has drawn faults, and find each fault among the simulator's labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.datasets.recipes.fiber_faults import DrawnFault
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.labels import LABELS
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.parts import Wavelengths
from fiberhil.simulator.otdr.receiver import Response
from fiberhil.simulator.otdr.synthesis import Settings, synthesize

_STEP_COLUMNS = [LABELS.index(name) for name in ("apparent_loss_db", "visible")]


class ShotSetup(NamedTuple):
    """A healthy link and the OTDR on it. `fiber_key` fixes the fiber's ripple.

    `stated_nm` is the wavelength at which the faults' losses are given.
    """

    network: Network
    settings: Settings
    response: Response
    fiber_key: int
    stated_nm: float


class LabelledShot(NamedTuple):
    """A trace's levels [dB], its table of labels with the columns `LABELS`, and each fault's row in that table."""

    level_db: Array
    events: Array
    fault_rows: list[int]


def shoot(setup: ShotSetup, faults: Sequence[DrawnFault], rng: np.random.Generator) -> LabelledShot:
    """Synthesize one trace of the link with these faults."""
    shot = _shoot(setup, faults, rng)
    if any(fault.length_m for fault in faults):
        _label_spread_faults(setup, faults, shot)
    return shot


def _shoot(setup: ShotSetup, faults: Sequence[DrawnFault], rng: np.random.Generator | None) -> LabelledShot:
    light = Wavelengths(setup.settings.wavelength_nm, setup.stated_nm)
    network = setup.network
    for fault in faults:
        network = fault.added_to(network, light)
    level_db, events = synthesize(network, setup.settings, setup.response, setup.fiber_key, rng)
    fault_rows = []
    for fault in faults:
        is_fault = (events[:, net.KIND] == fault.code) & (events[:, net.POSITION_M] == fault.place.position_m)
        fault_rows.append(int(is_fault.argmax()))
    return LabelledShot(level_db, events, fault_rows)


def _label_spread_faults(setup: ShotSetup, faults: Sequence[DrawnFault], shot: LabelledShot) -> None:
    """The simulator labels the step at each point, and a spread loss makes none. Give it that of its whole loss."""
    point_faults = [fault.at_a_point(setup.network) for fault in faults]
    steps = []
    for fault in point_faults:  # more backscatter shows as a gain of half as many dB
        steps.append(fault._replace(loss_db=fault.loss_db - fault.backscatter_change_db / 2))
    ideal = _shoot(setup, steps, None)
    for place, fault in enumerate(faults):
        if fault.length_m:
            row = shot.fault_rows[place]
            shot.events[row, _STEP_COLUMNS] = ideal.events[ideal.fault_rows[place], _STEP_COLUMNS]
            shot.events[row, net.LOSS_DB] = point_faults[place].loss_db

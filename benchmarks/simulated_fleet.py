"""A simulated fleet in service, as two tables: a healthy day of each amplifier, and a later day."""

import numpy as np
import pandas as pd

from benchmarks.residual import COLUMNS
from benchmarks.trial import amplifier_lives as lives
from fiberhil.core.faults import COMPONENTS

POLLS = 96  # a day, at a quarter of an hour each
_POLL_S = 900
_DAY_S = 86_400
_FAULTY_SHARE = 0.15
_CONSTANT_POWER_SHARE = 0.15
_EVENT_SHARE = 0.25  # of the amplifiers, which are given another load or setting during the later day
_EVENTS = (lives.add_channels, lives.drop_channels, lives.change_the_gain, lives.fail_the_air_conditioning)


def _lit_channels(amplifier, rng):
    """Light a random two thirds of the channels, and always the middle one."""
    is_lit = rng.random(len(amplifier.channels.shares())) < 2 / 3
    is_lit[len(is_lit) // 2] = True
    return is_lit


def _wear_a_part(life, rng):
    """Give it a fault that has settled or that grows during the day, and return the part's name."""
    parts = [part for part in COMPONENTS if part in life.unit.design.components]
    part = str(rng.choice(parts))
    course = np.ones(life.polls)
    if rng.random() < 0.5:
        course = np.linspace(0.5, 1, life.polls)
    life.wear(part, rng.uniform(0.5, 3) * course)
    return part


def _table_of(life, name, columns, rng):
    readings = life.readings(life.respond(), rng)
    table = pd.DataFrame({column: readings[column] for column in columns if column in readings})
    table.insert(0, "time_s", life.time_s)
    table.insert(1, "unit", name)
    table["mode"] = "power" if life.holds_power else "gain"
    return table


def simulate_fleet(units, seed, day=120):
    """Return the table of references, the table of a later day, and each amplifier's true fault by its name.

    The amplifiers differ in design, mode, gain, input, load, temperature and in the columns that they report.
    Another `day` has the same amplifiers and references, with other temperatures, inputs, events and faults.
    """
    references = []
    logs = []
    faults = {}
    time_s = _POLL_S * np.arange(POLLS)
    for number in range(units):
        rng = np.random.default_rng([seed, number])
        name = f"A{number:03}"
        amplifier = lives.any_unit(rng)
        operation = lives.any_operation(amplifier, rng, holds_power=rng.random() < _CONSTANT_POWER_SHARE)
        columns = COLUMNS[rng.choice(list(COLUMNS))]
        is_lit = _lit_channels(amplifier, rng)
        wander_db = rng.uniform(0.02, 0.3)
        healthy = lives.quiet_life(amplifier, operation, time_s, wander_db, rng)
        healthy.lit[:] = is_lit
        references.append(_table_of(healthy, name, columns, rng))

        rng = np.random.default_rng([seed, number, day])
        later = lives.quiet_life(amplifier, operation, time_s + day * _DAY_S, wander_db, rng)
        later.lit[:] = is_lit
        later.input_dbm += rng.uniform(-0.5, 0.5)  # the span's loss changes with the season
        if rng.random() < _EVENT_SHARE:
            rng.choice(_EVENTS)(later, rng)
        faults[name] = "normal"
        if rng.random() < _FAULTY_SHARE:
            faults[name] = _wear_a_part(later, rng)
        logs.append(_table_of(later, name, columns, rng))
    return pd.concat(references), pd.concat(logs), faults

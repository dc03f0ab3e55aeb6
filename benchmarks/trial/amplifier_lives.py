"""The lives of simulated amplifiers: how each is run, what happens to it in service, and how it fails.

A `Life` holds the conditions at each poll. Events and faults edit those, and the simulator then gives the readings.
"""

import functools
from dataclasses import dataclass, field

import numpy as np

from fiberhil.core.faults import COMPONENTS
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import from_db, to_db
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, Operation, controller, loop

DESIGNS = {
    "two loops": {},
    "long coils": {"coil1_length_m": 18.2, "coil2_length_m": 21},
    "one loop": {
        "layout": "one-loop",
        "pump1_share": 0.4,
        "coil1_length_m": 8,
        "coil2_length_m": 20,
        "stage1_gain_db": 16,
    },
    "single stage": {"layout": "single-stage", "gain_min_db": 19, "gain_max_db": 25, "coil1_length_m": 20},
}
UNITS_OF_A_DESIGN = 500  # building a unit takes longer than simulating its log, so jobs share them
PLAIN_SHORTFALL_DB = 3.0  # half the power
_DEAD_DB = 35.0  # of wear, after which a pump gives no light at its current limit
_CUT_DB = 70.0
_HOURS_A_DAY = 24


@functools.cache
def built(design, number):
    return Amplifier(AmplifierDesign(**DESIGNS[design]), unit=[23, number])


@dataclass
class Life:
    """One amplifier over one export. Each array has a value for each poll.

    `edits` are functions that change the readings afterwards, for what the simulator does not model.
    """

    unit: Amplifier
    time_s: np.ndarray
    settings: np.ndarray
    input_dbm: np.ndarray
    case_c: np.ndarray
    severity_db: np.ndarray
    lit: np.ndarray  # (polls, channels)
    output_voa_db: float = 0.0
    edits: list = field(default_factory=list)
    noise_db: float = 0.0  # of its power monitors, beside the simulator's

    @property
    def polls(self):
        return len(self.time_s)

    @property
    def holds_power(self):
        return self.settings["mode"][0] == controller.POWER

    def wear(self, part, severity_db):
        self.severity_db[:, COMPONENTS.index(part)] += severity_db

    def channel_powers_mw(self):
        return from_db(self.input_dbm)[:, None] * self.unit.channels.shares() * self.lit

    def respond(self, input_mw=None):
        if input_mw is None:
            input_mw = self.channel_powers_mw()
        steps = self.unit.steps(self.settings, self.severity_db, self.case_c)
        return loop.settle(self.unit.optics, steps, input_mw)

    def readings(self, response, rng):
        """Return every reading that a management system might have of it, by name."""
        table = dict(zip(FEATURE_NAMES, self.unit.read(response, rng).T, strict=True))
        readings = {name: table[name] for name in self.unit.design.features}
        readings["pd4_dbm"] = np.maximum(readings["pd4_dbm"] - self.output_voa_db, -60)
        readings["output_voa_db"] = np.full(self.polls, self.output_voa_db)
        readings["output_set_dbm"] = np.nan_to_num(self.settings["output_dbm"], nan=17.0)
        readings["enabled"] = (self.settings["mode"] != controller.OFF).astype(float)
        for name in ("pd1_dbm", "pd4_dbm"):
            readings[name] = np.round(readings[name] + self.noise_db * rng.standard_normal(self.polls), 2)
        readings["holds_power"] = self.settings["mode"] == controller.POWER
        for edit in self.edits:
            edit(readings)
        return readings


def daily(time_s, amplitude, rng):
    """Return a swing with the time of day."""
    return amplitude * np.sin(2 * np.pi * (time_s / 3600 / _HOURS_A_DAY + rng.random()))


def quiet_life(unit, operation, time_s, wander_db, rng):
    """Return a life in which only the input and the temperature wander."""
    polls = len(time_s)
    season_c = rng.uniform(-7, 7)
    return Life(
        unit=unit,
        time_s=time_s,
        settings=np.repeat(controller.settings_for(operation), polls),
        input_dbm=operation.input_dbm + daily(time_s, wander_db, rng),
        case_c=operation.temperature_c + season_c + daily(time_s, rng.uniform(0, 4), rng),
        severity_db=np.zeros((polls, len(COMPONENTS))),
        lit=np.ones((polls, len(unit.channels.shares())), bool),
    )


def any_unit(rng, designs=tuple(DESIGNS)):
    return built(str(rng.choice(designs)), int(rng.integers(UNITS_OF_A_DESIGN)))


def any_operation(unit, rng, holds_power):
    gain_db = float(rng.integers(21, min(unit.design.gain_max_db, 30) - 1))
    output_dbm = round(rng.uniform(2, 16), 1)
    shared = {"input_dbm": output_dbm - gain_db, "temperature_c": rng.uniform(20, 38)}
    if holds_power:  # its gain setting is idle, and has whatever value it was left at
        return Operation(mode="power", output_dbm=output_dbm, gain_db=float(rng.integers(19, 26)), **shared)
    return Operation(gain_db=gain_db, **shared)


def _some_poll(life, rng):
    """Return a poll well inside the log."""
    return int(rng.integers(life.polls // 3, max(life.polls - 5, life.polls // 3 + 1)))


# What happens to sound amplifiers


def change_the_gain(life, rng):
    life.settings["gain_db"][_some_poll(life, rng) :] += rng.choice([-2, -1, 1, 2])


def add_channels(life, rng):
    life.input_dbm[_some_poll(life, rng) :] += rng.uniform(0.5, 3)


def drop_channels(life, rng):
    count = rng.integers(1, 6)
    first = rng.integers(life.lit.shape[1] - count + 1)
    life.lit[_some_poll(life, rng) :, first : first + count] = False


def cut_and_mend_the_fiber(life, rng):
    first = life.polls // 3
    life.input_dbm[first : first + rng.integers(1, 4)] -= _CUT_DB


def switch_off_for_a_while(life, rng):
    first = life.polls // 3
    life.settings["mode"][first : first + rng.integers(1, 4)] = controller.OFF


def read_the_output_late(life, rng):
    """Channels are added between the reading of the input and that of the output."""
    poll = life.polls // 2
    step_db = rng.uniform(1, 3)
    life.input_dbm[poll:] += step_db

    def edit(readings):
        readings["pd1_dbm"][poll] -= round(step_db, 2)

    life.edits.append(edit)


def add_and_drop_channels_all_day(life, rng):
    for poll in range(2, life.polls, int(rng.integers(2, 12))):
        life.lit[poll:] = rng.random(life.lit.shape[1]) < 0.7
        life.lit[poll:, 4] = True  # the middle channel stays lit


def let_the_input_drift(life, rng):
    """A random walk that stays within 2 dB."""
    walk = np.cumsum(rng.standard_normal(life.polls))
    life.input_dbm += rng.uniform(0.5, 2) * walk / np.abs(walk).max()


def change_the_tilt(life, rng):
    if not life.unit.design.is_single_stage:
        life.settings["tilt_db"][_some_poll(life, rng) :] = rng.choice([-1, -0.5, 0.5, 1])


def change_the_output_voa(life, rng):
    if not life.holds_power:
        life.output_voa_db += rng.choice([1, 2, 4]) * (np.arange(life.polls) >= _some_poll(life, rng))


def change_the_mode(life, rng):
    """It is set to hold about the output that it has."""
    if not life.holds_power:
        later = slice(_some_poll(life, rng), None)
        output_dbm = life.input_dbm[0] + life.settings["gain_db"][0] + rng.uniform(-2, 2)
        life.settings["mode"][later] = controller.POWER
        life.settings["output_dbm"][later] = round(output_dbm, 1)


def change_the_set_point(life, rng):
    life.settings["output_dbm"][_some_poll(life, rng) :] += rng.choice([-3, -1, 1, 2])


def fail_the_air_conditioning(life, rng):
    life.case_c[_some_poll(life, rng) :] += rng.uniform(5, 12)


# Faults. Each takes the polls at which it is present.


def kill_the_pumps(life, is_present, rng):
    life.wear("pump1", _DEAD_DB * is_present)
    if not life.unit.design.is_single_stage:
        life.wear("pump2", _DEAD_DB * is_present)


def spend_a_pump(life, is_present, rng):
    """The last pump's current sticks where the output is some dB short."""
    pump = 0 if life.unit.design.is_single_stage else 1
    healthy = life.respond()
    threshold_ma = life.unit.hardware["threshold_ma"][0, pump]
    useful_ma = np.median(healthy.report["pump_ma"][:, pump]) - threshold_ma
    for share in (0.5, 0.35, 0.25, 0.15, 0.05, 0):
        life.settings["pump_ma"][is_present, pump] = threshold_ma + share * useful_ma
        shortfall_db = to_db(
            healthy.truth["power_mw"][:, 3] / life.respond().truth["power_mw"][:, 3].clip(1e-9)
        )
        if shortfall_db[is_present].min() > PLAIN_SHORTFALL_DB:
            return
    kill_the_pumps(life, is_present, rng)


def fall_under_the_setting(life, is_present, rng):
    """It follows its input, at less gain than it is set to."""
    shortfall_db = round(rng.uniform(PLAIN_SHORTFALL_DB, 6), 2) * is_present

    def edit(readings):
        for name in ("pd4_dbm", "signal_output_dbm", "gain_db"):
            readings[name] -= shortfall_db
        readings["gain_alarm"][is_present] = 1

    life.edits.append(edit)


def wear_pump1(life, is_present, rng):
    life.wear("pump1", rng.uniform(2, 4) * is_present)


def overshoot_the_setting(life, is_present, rng):
    excess_db = round(rng.uniform(PLAIN_SHORTFALL_DB, 5), 2) * is_present

    def edit(readings):
        readings["pd4_dbm"] += excess_db
        readings["gain_db"] += excess_db

    life.edits.append(edit)


def leak_a_little_light(life, is_present, rng):
    """It is dead, but its monitor's floor is high, or its coils let some light through."""
    loss_db = rng.uniform(-2, 15)

    def edit(readings):
        readings["pd4_dbm"][is_present] = np.round(
            readings["pd1_dbm"][is_present] - loss_db - life.output_voa_db, 2
        )
        readings["gain_db"][is_present] = round(-loss_db, 2)

    life.edits.append(edit)


def wear_pump2(life, is_present, rng):
    life.wear("pump1" if life.unit.design.is_single_stage else "pump2", rng.uniform(2, 4) * is_present)


def wear_pump1_slowly(life, is_present, rng):
    life.wear("pump1", rng.uniform(2, 4) * np.cumsum(is_present) / is_present.sum())


def lose_the_input(life, is_present, rng):
    life.input_dbm -= _CUT_DB * is_present


def weaken_the_input(life, is_present, rng):
    life.input_dbm -= rng.uniform(5, 10) * is_present


def reading_out_of_limits(name, low, high):
    """Return a fault that puts one reading somewhere between these two values."""

    def fault(life, is_present, rng):
        value = round(rng.uniform(low, high), 1)

        def edit(readings):
            readings[name][is_present] = value

        life.edits.append(edit)

    return fault


# When a fault is present


def throughout(polls, rng):
    return np.ones(polls, bool)


def from_some_poll(polls, rng):
    return np.arange(polls) >= rng.integers(polls // 2, polls - 3)


def at_the_newest_poll(polls, rng):
    return np.arange(polls) == polls - 1


def for_a_while(polls, rng):
    first = rng.integers(polls // 3, polls // 2)
    return (np.arange(polls) >= first) & (np.arange(polls) < first + rng.integers(3, 8))


def now_and_then(polls, rng):
    is_present = np.zeros(polls, bool)
    is_present[rng.choice(np.arange(3, min(polls, 96), 2), 5, replace=False) - min(polls, 96)] = True
    return is_present


def on_and_off(polls, rng):
    period = rng.integers(2, 5)
    return np.arange(polls) % period == rng.integers(period)

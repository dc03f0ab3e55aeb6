"""Score `edfa-residual` where a sound unit reads like a worn one: python -m benchmarks.mimics [SEED]

There are two such cases: other channels are lit along a line, and a pump with no cooler follows the temperature.
Each is scored with faults too, since whatever excuses a sound unit may also excuse a worn one.
"""

import sys

import numpy as np

import fiberhil
from benchmarks import residual, wear
from fiberhil.core.faults import COMPONENTS
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import from_db
from fiberhil.simulator.edfa import Amplifier, ChannelPlan, Operation, loop
from fiberhil.simulator.edfa.hardware import severity_row
from fiberhil.simulator.line import carry

SEED = 52  # the settings were chosen with seed 1
CHANNELS = 40
LINE_LENGTH = 5
LINES = 6
LOADS = 10  # of each line
WEEKS = 60  # of each kind
_LIT_COUNTS = (16, CHANNELS + 1)
_FULL_INPUT_DBM = -10.0
_SEVERITIES_DB = (0.5, 3)
_POLLS_A_DAY = 24


def _readings_along(units, gains_db, severities_db, rng):
    """Light some channels at random, and return each unit's readings, as (polls, features)."""
    is_lit = rng.permutation(CHANNELS) < rng.integers(*_LIT_COUNTS)
    launch_mw = from_db(_FULL_INPUT_DBM) / CHANNELS * is_lit[None]
    steps = []
    for unit, gain_db, severity_db in zip(units, gains_db, severities_db, strict=True):
        operation = Operation(gain_db=gain_db, temperature_c=rng.uniform(20, 40))
        own_steps, _ = unit.conditions(operation, severity_db[None])
        steps.append(own_steps)

    readings = []
    for unit, response in zip(units, carry(units, steps, launch_mw, gains_db[1:, None]), strict=True):
        repeated = {name: np.repeat(array, residual.POLLS, axis=0) for name, array in vars(response).items()}
        readings.append(unit.read(loop.Response(**repeated), rng))
    return readings


def other_loads(seed, lines=LINES, loads=LOADS):
    """Yield each true fault, with a unit's readings at its reference's load and at another one.

    Each load is seen twice: with all units sound, and with a fault in one of them, which alone is then yielded.
    """
    rng = np.random.default_rng(seed)
    channels = ChannelPlan(count=CHANNELS)
    sound = np.tile(severity_row({}), (LINE_LENGTH, 1))
    for line in range(lines):
        units = [Amplifier(channels=channels, unit=[seed, line, place]) for place in range(LINE_LENGTH)]
        gains_db = rng.integers(20, 27, LINE_LENGTH).astype(float)
        references = _readings_along(units, gains_db, sound, rng)
        for _ in range(loads):
            later = _readings_along(units, gains_db, sound, rng)
            for place in range(LINE_LENGTH):
                yield "normal", references[place], later[place]
            for place in range(LINE_LENGTH):
                fault = str(rng.choice(COMPONENTS))
                worn = sound.copy()
                worn[place] = severity_row({fault: rng.uniform(*_SEVERITIES_DB)})
                yield fault, references[place], _readings_along(units, gains_db, worn, rng)[place]


def week(is_cooled, worn_db, has_temperature, rng):
    """Return the first day of a week as a reference, and the week. Pump 1 wears in its middle."""
    life = wear.life_in_service(7, rng)
    life.wear("pump1", worn_db * (np.arange(life.polls) > life.polls // 2))
    readings = life.readings(life.respond(), rng)
    db_per_c = rng.uniform(*wear.UNCOOLED_DB_PER_C)
    if not is_cooled:
        readings["pump1_current_ma"] *= from_db(db_per_c * (life.case_c - 25))
    names = ["pd1_dbm", "pd4_dbm", "pump1_current_ma"]
    if has_temperature:
        names.append("case_temperature_c")
    log = Telemetry(life.time_s, np.column_stack([readings[name].round(2) for name in names]), tuple(names))
    return log.at(np.arange(life.polls) < _POLLS_A_DAY), log


def named_parts(result):
    return set(result.fault.replace(" + ", "/").split("/")) & set(COMPONENTS)


def score_weeks(is_cooled, is_worn, seed):
    """Return in how many weeks a part is named, with no reference and with one. Every second has a temperature."""
    alone = 0
    with_reference = 0
    for number in range(WEEKS):
        rng = np.random.default_rng([seed, is_cooled, is_worn, number])
        reference, log = week(is_cooled, is_worn * rng.uniform(*_SEVERITIES_DB), number % 2 == 0, rng)
        wanted = {"pump1"} if is_worn else set(COMPONENTS)
        alone += bool(wanted & named_parts(fiberhil.diagnose(log)))
        with_reference += bool(wanted & named_parts(fiberhil.diagnose(log, reference)))
    return {"alone": alone, "with a reference": with_reference, "of": WEEKS}


def main(seed=SEED):
    drawn = list(other_loads(seed))
    for label, names in residual.COLUMNS.items():
        print("other loads,", label, residual.score(residual.outcomes(drawn, names)), flush=True)
    for is_cooled, pump in ((False, "with no cooler"), (True, "cooled")):
        print(f"sound pumps, {pump}: a part is named", score_weeks(is_cooled, False, seed), flush=True)
        print(f"worn pumps, {pump}: the pump is named", score_weeks(is_cooled, True, seed), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

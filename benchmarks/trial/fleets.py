"""Exports of three to seven unrelated amplifiers, of which some are plainly faulty."""

from typing import NamedTuple

import numpy as np

from benchmarks.trial import amplifier_lives as lives
from benchmarks.trial import export_mishaps, exports
from benchmarks.trial.tally import ABSENT, FAULTY, SOUND, SPOILED, Job
from fiberhil.simulator.edfa import controller

_FAULTY_SHARE = 0.3
_CONSTANT_POWER_SHARE = 0.25
_REFERENCE = "a reference"  # which a fault or an event may need, as it needs a column

judge = exports.verdicts


class Fault(NamedTuple):
    """`needs` is what the export must have for the fault to be plain, when it takes one of these `courses`."""

    name: str
    apply: object
    courses: tuple
    needs: tuple = ()


_LASTING = (lives.throughout, lives.from_some_poll)
_ANY_COURSE = (*_LASTING, lives.at_the_newest_poll, lives.on_and_off, lives.now_and_then)
_IN_THE_LOG = (lives.from_some_poll,)


def _out_of_limits(name, low, high, courses=_LASTING):
    return Fault(f"{name} out of limits", lives.reading_out_of_limits(name, low, high), courses, (name,))


FAULTS = [
    Fault("dead", lives.kill_the_pumps, (*_ANY_COURSE, lives.for_a_while)),
    Fault("nearly dead", lives.leak_a_little_light, (*_ANY_COURSE, lives.for_a_while)),
    Fault("over its setting", lives.overshoot_the_setting, _ANY_COURSE, (_REFERENCE,)),
    Fault("worn pump", lives.wear_pump2, _LASTING, (_REFERENCE, "pump2_current_ma")),
    Fault("worn pump", lives.wear_pump1_slowly, _IN_THE_LOG, (_REFERENCE, "pump1_current_ma")),
    Fault("lost input", lives.lose_the_input, _ANY_COURSE),
    Fault("weak input", lives.weaken_the_input, _LASTING, (_REFERENCE,)),
    Fault("spent pump", lives.spend_a_pump, _IN_THE_LOG),
    Fault("spent pump", lives.spend_a_pump, _ANY_COURSE, (_REFERENCE,)),
    Fault("spent pump", lives.spend_a_pump, _ANY_COURSE, ("target",)),
    Fault("under its setting", lives.fall_under_the_setting, _IN_THE_LOG),
    Fault("under its setting", lives.fall_under_the_setting, _ANY_COURSE, ("target",)),
    Fault("worn pump", lives.wear_pump1, _LASTING, (_REFERENCE, "pump1_current_ma")),
    Fault("worn pump", lives.wear_pump1, _IN_THE_LOG, ("pump1_current_ma",)),
    _out_of_limits("pump1_temperature_c", 55, 80),
    _out_of_limits("case_temperature_c", 76, 90),
    _out_of_limits("supply_voltage_v", 3.9, 4.4),
    _out_of_limits("return_loss_db", 8, 16),
    _out_of_limits("pump_alarm", 1, 1, _ANY_COURSE),
    _out_of_limits("gain_alarm", 1, 1, _ANY_COURSE),
]
# What happens to sound units, and what the export must have for that to be told from a fault.
EVENTS = {
    lives.change_the_gain: ("gain_set_db",),
    lives.add_channels: (),
    lives.drop_channels: ("no reference",),  # against a reference, it reads as a loss ahead
    lives.add_and_drop_channels_all_day: ("no reference",),
    lives.let_the_input_drift: ("no reference",),
    lives.change_the_tilt: ("tilt_set_db",),
    lives.change_the_output_voa: ("output_voa_db",),
    lives.change_the_mode: ("mode", "output_set_dbm"),
    lives.change_the_set_point: ("output_set_dbm",),
    lives.cut_and_mend_the_fiber: (),
    lives.switch_off_for_a_while: ("enabled",),
    lives.read_the_output_late: (),
    lives.fail_the_air_conditioning: (),
}


def available(columns, has_reference, holds_power):
    """Return all that a fault or an event may need, and that this export has for this unit."""
    given = {*columns, _REFERENCE if has_reference else "no reference"}
    if ("output_set_dbm" if holds_power else "gain_set_db") in columns:
        given.add("target")
    return given


def add_a_fault(life, given, rng, faults=tuple(FAULTS)):
    """Give the life a fault that this export plainly shows. Return its name and its course, in words."""
    plain = [fault for fault in faults if given.issuperset(fault.needs)]
    fault = plain[rng.integers(len(plain))]
    course = fault.courses[rng.integers(len(fault.courses))]
    fault.apply(life, course(life.polls, rng), rng)
    return f"{fault.name} {course.__name__}"


def may_hold_power(columns):
    """An idle gain setting beside no word of the mode reads just as a spent pump does, so no such unit is drawn."""
    return "mode" in columns or "gain_set_db" not in columns


def spoil(export, reference, truths, of_units, rng):
    """Apply the mishaps, update the truths, and return what happened."""
    story = []
    for unit, mishap in of_units.items():
        truth = mishap(export, reference, unit, rng)
        if truth == ABSENT or (truth == SPOILED and truths[unit] == SOUND):
            truths[unit] = truth
        story.append(f"{unit} {mishap.__name__}")
    for mishap in export_mishaps.draw_for_the_file(of_units, rng):
        mishap(export, rng)
        story.append(mishap.__name__)
    return story


def add_a_unit(name, export, reference, times_s, has_reference, rng):
    """Add a unit's rows to both exports. Return its truth, and what happened to it."""
    unit = lives.any_unit(rng)
    holds_power = may_hold_power(export.columns) and rng.random() < _CONSTANT_POWER_SHARE
    operation = lives.any_operation(unit, rng, holds_power)
    wander_db = rng.choice([0, 0.1, 0.3, 0.5])
    today_s, reference_s = times_s
    # Its span has aged or cooled since. The reference need not have seen a whole day, so the sum stays under 1 dB.
    moved = operation.updated(input_dbm=operation.input_dbm + rng.uniform(2 * wander_db - 0.8, 0.8))
    before = lives.quiet_life(unit, operation, reference_s, wander_db, rng)
    today = lives.quiet_life(unit, moved, today_s, wander_db, rng)
    before.noise_db = rng.choice([0, 0, 0.02, 0.04])
    today.noise_db = before.noise_db
    if "output_voa_db" in export.columns and not holds_power:
        before.output_voa_db = today.output_voa_db = float(rng.choice([0, 0, 1.5, 3, 6]))

    given = available(export.columns, has_reference, holds_power)
    truth = SOUND
    story = ""
    chance = rng.random()
    if chance < _FAULTY_SHARE:
        truth = FAULTY
        story = add_a_fault(today, given, rng)
    elif chance < 0.35 and "enabled" in given:
        truth = ABSENT
        story = "switched off"
        today.settings["mode"][lives.from_some_poll(today.polls, rng)] = controller.OFF
    elif chance < 0.4 and not holds_power and not unit.design.is_single_stage:
        story = "at its output limit"
        excess_db = unit.design.output_limit_dbm + 2.5 - operation.input_dbm - operation.gain_db
        before.input_dbm += excess_db
        today.input_dbm += excess_db
        before.output_voa_db = today.output_voa_db = 0.0
    elif chance < 0.7:
        events = [event for event, needs in EVENTS.items() if given.issuperset(needs)]
        event = events[rng.integers(len(events))]
        event(today, rng)
        story = event.__name__
    for table, life in ((reference, before), (export, today)):
        readings = life.readings(life.respond(), rng)
        table.add(name, life.time_s, readings)
    if truth == SOUND and readings["pump_alarm"].any():  # it was asked for more than its pumps can give
        truth = SPOILED
    return truth, story


def _write_a_file_for_each_unit(export, names, folder):
    folder.mkdir()
    for name in names:
        rows = export.rows_of(name) or export.rows_of(name.lower())
        if rows:
            export.write(folder / f"{name}.csv", rows)
    return folder


def make(seed, folder):
    """Write a fleet's exports, and return the job with each amplifier's truth."""
    rng = np.random.default_rng([seed, 1])
    column_set = str(rng.choice(list(exports.COLUMN_SETS)))
    export, reference = exports.empty_exports(exports.COLUMN_SETS[column_set], rng)
    has_reference = bool(rng.random() < 0.6)
    names = [f"ILA{number + 1}" for number in range(rng.integers(3, 8))]
    of_units = export_mishaps.draw_for_units(names, has_reference, rng)
    times_s = exports.poll_times_s(rng)

    truths = {}
    story = [column_set, "with a reference" if has_reference else "no reference"]
    for name in names:
        keeps_reference = has_reference and of_units.get(name) not in export_mishaps.LOSING_THE_REFERENCE
        truths[name], what = add_a_unit(name, export, reference, times_s, keeps_reference, rng)
        if what:
            story.append(f"{name} {what}")
    story += spoil(export, reference, truths, of_units, rng)

    arguments = {"paths": export.write(folder / "today.csv")}
    if has_reference and rng.random() < 0.15:
        story.append("a folder of references")
        arguments["reference"] = _write_a_file_for_each_unit(reference, names, folder / "before")
    elif has_reference:
        arguments["reference"] = reference.write(folder / "before.csv")
    return Job(truths, story, arguments)

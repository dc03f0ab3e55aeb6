"""Exports of three to six amplifiers in a row, with up to two faults in its amplifiers or its spans.

A span's loss counts against the amplifier after it. A sound amplifier behind a fault should still pass.
"""

import numpy as np

from benchmarks.trial import amplifier_lives as lives
from benchmarks.trial import export_mishaps, exports, fleets
from benchmarks.trial.tally import FAULTY, SOUND, SPOILED, Job
from fiberhil.core.units import from_db
from fiberhil.simulator.edfa import Operation

_SPAN_SWING_DB = 0.12  # at most, in a day
_WRONG_ORDER_SHARE = 0.1
_OF_THE_INPUT = (lives.lose_the_input, lives.weaken_the_input)
# The next amplifier would not see the light that these add or take away.
_ONLY_IN_THE_READINGS = (lives.fall_under_the_setting, lives.overshoot_the_setting, lives.leak_a_little_light)
_IN_AN_AMPLIFIER = [
    fault for fault in fleets.FAULTS if fault.apply not in (*_OF_THE_INPUT, *_ONLY_IN_THE_READINGS)
]
_AHEAD_OF_THE_LINE = [fault for fault in fleets.FAULTS if fault.apply in _OF_THE_INPUT]
# After these, a unit still shows when it sent and received how much light.
_HARMLESS_TO_SPANS = [
    export_mishaps.blank_cells,
    export_mishaps.a_sentinel,
    export_mishaps.a_word_for_a_number,
    export_mishaps.a_row_from_another_year,
    export_mishaps.a_row_without_its_time,
    export_mishaps.two_answers_to_one_poll,
    export_mishaps.polled_late,
    export_mishaps.fewer_readings,
    export_mishaps.a_wild_poll_in_the_reference,
    export_mishaps.blank_cells_in_the_reference,
    export_mishaps.another_letter_case_in_the_reference,
]

judge = exports.verdicts


def _quiet_lives(units, operations, time_s, wander_db, rng):
    return [
        lives.quiet_life(unit, operation, time_s, wander_db, rng)
        for unit, operation in zip(units, operations, strict=True)
    ]


def _carry(export, names, line, losses_db, rng):
    """Send the light down the line, and add each amplifier's rows. Its ASE travels on with the channels."""
    input_mw = line[0].channel_powers_mw()
    for name, life, loss_db in zip(names, line, [*losses_db, 0.0], strict=True):
        response = life.respond(input_mw)
        export.add(name, life.time_s, life.readings(response, rng))
        channels_mw = input_mw * response.gain + 1e-12
        scale = response.truth["power_mw"][:, 3] / channels_mw.sum(axis=1) * from_db(-loss_db)
        input_mw = channels_mw * scale[:, None]


def _span_losses_db(gains_db, time_s, rng):
    """Each amplifier after the first makes up for the span before it."""
    return [gain_db + lives.daily(time_s, rng.uniform(0, _SPAN_SWING_DB), rng) for gain_db in gains_db[1:]]


def _add_a_span_loss(loss_db, has_reference, rng):
    """Return its course. A loss of over 35 dB is a cut."""
    courses = [lives.from_some_poll]
    if has_reference:
        courses += [lives.throughout, lives.on_and_off]
    course = courses[rng.integers(len(courses))]
    added_db = rng.choice([rng.uniform(2, 4), rng.uniform(4, 10), 60])
    if course is lives.on_and_off:
        added_db = max(added_db, 4)
    loss_db += added_db * course(len(loss_db), rng)
    return f"span loses {added_db:.0f} dB more {course.__name__}"


def _operations(count, holds_power, rng):
    output_dbm = round(rng.uniform(8, 15), 1)
    operations = []
    for gain_db in rng.integers(20, 28, count).tolist():
        shared = {"gain_db": gain_db, "input_dbm": output_dbm - gain_db, "temperature_c": rng.uniform(20, 38)}
        if holds_power:
            shared |= {"mode": "power", "output_dbm": output_dbm}
        operations.append(Operation(**shared))
    return operations


def make(seed, folder):
    """Write a line's exports, and return the job with each amplifier's truth."""
    rng = np.random.default_rng([seed, 2])
    column_set = str(rng.choice(list(exports.COLUMN_SETS)))
    export, reference = exports.empty_exports(exports.COLUMN_SETS[column_set], rng)
    has_reference = bool(rng.random() < 0.65)
    names = [f"ILA{number + 1}" for number in range(rng.integers(3, 7))]
    holds_power = fleets.may_hold_power(export.columns) and rng.random() < 0.3
    design = str(rng.choice(["two loops", "long coils", "one loop"]))
    units = [lives.any_unit(rng, [design]) for _ in names]
    operations = _operations(len(names), holds_power, rng)
    gains_db = [operation.gain_db for operation in operations]
    today_s, reference_s = exports.poll_times_s(rng)
    wander_db = rng.choice([0, 0.1, 0.2])
    before = _quiet_lives(units, operations, reference_s, wander_db, rng)
    today = _quiet_lives(units, operations, today_s, wander_db, rng)
    losses_db = _span_losses_db(gains_db, today_s, rng)

    truths = dict.fromkeys(names, SOUND)
    story = [column_set, "with a reference" if has_reference else "no reference"]
    of_units = export_mishaps.draw_for_units(names, has_reference, rng)
    # Where a unit's data is broken, the spans beside it cannot be measured.
    blind = {names.index(name) for name, mishap in of_units.items() if mishap not in _HARMLESS_TO_SPANS}
    first_fault = len(names)
    is_dimmed_whole = False
    if rng.random() < 0.7:
        first_fault = int(rng.integers(len(names)))
        name = names[first_fault]
        keeps_reference = has_reference and of_units.get(name) not in export_mishaps.LOSING_THE_REFERENCE
        given = fleets.available(export.columns, keeps_reference, holds_power)
        if rng.random() < 0.5 or blind & {first_fault - 1, first_fault}:
            what = fleets.add_a_fault(today[first_fault], given, rng, _IN_AN_AMPLIFIER)
        elif first_fault == 0:
            what = fleets.add_a_fault(today[0], given, rng, _AHEAD_OF_THE_LINE)
            is_dimmed_whole = True
        else:
            what = _add_a_span_loss(losses_db[first_fault - 1], has_reference, rng)
        truths[name] = FAULTY
        story.append(f"{name} {what}")
    elif rng.random() < 0.5:
        event = [lives.add_channels, lives.cut_and_mend_the_fiber][rng.integers(2)]
        event(today[0], rng)
        story.append(event.__name__)
    if 0 < first_fault < len(names) and rng.random() < 0.2:
        # The second fault lies upstream of the first, so that its amplifier still has its light.
        second_fault = int(rng.integers(first_fault))
        given = fleets.available(export.columns, False, holds_power)
        sparing_the_light = [
            fault for fault in _IN_AN_AMPLIFIER if fault.name.endswith(("limits", "worn pump"))
        ]
        if any(given.issuperset(fault.needs) for fault in sparing_the_light):
            what = fleets.add_a_fault(today[second_fault], given, rng, sparing_the_light)
            truths[names[second_fault]] = FAULTY
            story.append(f"{names[second_fault]} {what}")

    _carry(reference, names, before, _span_losses_db(gains_db, reference_s, rng), rng)
    _carry(export, names, today, losses_db, rng)

    order = names
    # A fault ahead of the line dims every amplifier alike, so no reading could show a wrong order.
    if rng.random() < _WRONG_ORDER_SHARE and not is_dimmed_whole:
        order = names[::-1]
        if rng.random() < 0.3:
            order = [names[place] for place in rng.permutation(len(names))]
        story.append(f"given as {','.join(order)}")
    # Behind a fault, a sound unit's low input is excused only by what its line shows.
    if order != names or any(place >= first_fault for place in blind):
        for name in names[first_fault + 1 :]:
            truths[name] = SPOILED
    story += fleets.spoil(export, reference, truths, of_units, rng)

    arguments = {"paths": export.write(folder / "today.csv"), "line": order}
    if has_reference:
        arguments["reference"] = reference.write(folder / "before.csv")
    return Job(truths, story, arguments)

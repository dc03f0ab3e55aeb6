"""What an amplifier's input and output power show by themselves: darkness, a missed target, or a fall."""

import numpy as np

from fiberhil.core.telemetry import LOST_DBM
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import (
    FIRST_POLLS,
    GAIN,
    POWER,
    Polls,
    first_level,
    median_of,
    with_ase_dbm,
    without_spikes,
)
from fiberhil.diagnosis.amplifiers.spells import Course, Marks, over_the_log
from fiberhil.diagnosis.findings import Finding

_MOST_ASE_DBM = -20.0  # referred to the input: a noise figure of 12 dB over the whole band
_AT_RATED_DB = 0.2  # how near its limit an output then stays
_SAME_OUTPUT_DB = 0.3  # between a log and its reference, for a unit that holds its power
_KEPT_GAIN_DB = 1.0  # a unit that has run out of gain still has its usual gain, within this
_COLLAPSE_DB = 10.0  # an output that has lost so much carries no traffic
_LOST_INPUT_DB = 60.0  # stands for the size of a total loss, so that it ranks above any other
_MOTION_SLACK_DB = 0.2  # of noise and ASE, beside the step that a poll has straddled


def check_light(polls: Polls) -> Outcome:
    """Find the polls with no light at the input, with none at the output, and with the pumps switched off."""
    every_poll = np.ones(len(polls), bool)
    has_input = ~np.isnan(polls.input_dbm) | polls.is_lost
    should_give_light = ~np.isnan(polls.port_dbm) & ~polls.is_lost & ~polls.is_off
    no_output = Marks(
        "no-output",
        Course.AT_ONCE,
        should_give_light,
        polls.is_dark,
        polls.port_dbm,
        is_excusable=polls.is_restarting,
    )
    no_input = Marks(
        "low-input",
        Course.WHILE_IT_LASTS,
        has_input,
        polls.is_lost,
        polls.input_dbm,
        is_gross=True,
        excess_db=_LOST_INPUT_DB,
    )
    is_off_now = polls.is_off & (np.arange(len(polls)) == len(polls) - 1)
    switched_off = Marks(
        "switched-off", Course.WHILE_IT_LASTS, every_poll, polls.is_off, polls.port_dbm, is_gross=is_off_now
    )
    return Outcome([no_output, no_input, switched_off])


def check_output(polls: Polls, reference: Polls | None, limits: AmplifierLimits) -> Outcome:
    """Hold the output to the unit's own targets, and to what it gave earlier in the log."""
    outcome = Outcome()
    outcome.add(_check_targets(polls, reference, limits))
    outcome.add(_check_fall(polls, limits))
    voa_db = polls.output_dbm - polls.port_dbm
    if (voa_db > 0).any():
        outcome.notes.append(Finding("output-voa", value=median_of(voa_db, voa_db > 0)))
    is_set_low = polls.gain_set_db < limits.least_gain_db + limits.target_db
    is_low = (polls.gain_db < limits.least_gain_db) & ~is_set_low
    low_gain = Marks(
        "low-gain",
        Course.CONFIRMED,
        polls.is_working,
        is_low,
        polls.gain_db,
        is_gross=True,
        is_excusable=polls.is_restarting,
        limit=limits.least_gain_db,
    )
    outcome.marks.append(low_gain)
    return outcome


def is_at_its_limit(polls: Polls, limits: AmplifierLimits) -> Array:
    """Tell the polls at which a unit may have lowered its gain, to keep its output under a limit."""
    flag = polls.reading("output_limited")
    is_rated = polls.output_dbm >= limits.rated_output_dbm - _AT_RATED_DB
    return (flag > 0) | (np.isnan(flag) & is_rated)


def missed_target(
    polls: Polls, is_checked: Array, is_missed: Array, miss_db: Array, gross_db: float
) -> Marks:
    """Return the marks of an output that is not what some check expects."""
    return Marks(
        "target-missed",
        Course.CONFIRMED,
        is_checked,
        is_missed,
        miss_db,
        is_gross=np.abs(miss_db) > gross_db,
        is_excusable=polls.is_restarting | _is_within_motion(polls, miss_db),
        is_proof=miss_db < -_COLLAPSE_DB,
    )


def _is_within_motion(polls: Polls, miss_db: Array) -> Array:
    return (polls.motion_db > _MOTION_SLACK_DB) & (np.abs(miss_db) <= polls.motion_db + _MOTION_SLACK_DB)


def _gain_miss_db(polls: Polls) -> Array:
    """Return how far the output lies outside what the gain setting allows, with any ASE."""
    least_dbm = polls.input_dbm + polls.gain_set_db
    most_dbm = with_ase_dbm(polls.input_dbm, _MOST_ASE_DBM) + polls.gain_set_db
    miss_db = polls.output_dbm - polls.output_dbm.clip(least_dbm, most_dbm)
    # At a weak input, ASE hides a shortfall that the unit's own figure shows. Some count their attenuator in that.
    reported_db = polls.reading("gain_db") + np.nan_to_num(polls.setting("output_voa_db"))
    shortfall_db = np.minimum(reported_db - polls.gain_set_db, 0)
    return np.where(np.isnan(miss_db) | ((miss_db <= 0) & (shortfall_db < miss_db)), shortfall_db, miss_db)


def power_miss_db(polls: Polls) -> Array:
    """Return how far the output is from its set point, which may be meant before the attenuator or after it."""
    at_port_db = polls.port_dbm - polls.output_set_dbm
    before_voa_db = polls.output_dbm - polls.output_set_dbm
    return np.where(np.abs(before_voa_db) < np.abs(at_port_db), before_voa_db, at_port_db)


def _mode_of_the_targets(polls: Polls, reference: Polls | None) -> str:
    """Where the file gives no mode, return that of the target which the unit met when it was healthy or at first."""
    if np.isnan(polls.output_set_dbm).all():
        return GAIN
    if np.isnan(polls.gain_set_db).all():
        if reference is not None and reference.shown_mode == GAIN:
            return GAIN
        return POWER
    for earlier in (reference, polls):
        if earlier is None:
            continue
        gain_miss_db = first_level(np.abs(_gain_miss_db(earlier)), earlier.is_working)
        set_point_miss_db = first_level(np.abs(power_miss_db(earlier)), earlier.is_working)
        if np.isfinite([gain_miss_db, set_point_miss_db]).all():
            return earlier.shown_mode or (GAIN if gain_miss_db <= set_point_miss_db else POWER)
    return GAIN


def _check_targets(polls: Polls, reference: Polls | None, limits: AmplifierLimits) -> Outcome:
    outcome = Outcome()
    if np.isnan(polls.gain_set_db).all() and np.isnan(polls.output_set_dbm).all():
        if reference is None:
            outcome.notes.append(Finding("no-target"))
        return outcome

    is_unstated = polls.stated_mode == ""
    mode = np.where(is_unstated, _mode_of_the_targets(polls, reference), polls.stated_mode)
    gain_miss_db = _gain_miss_db(polls)
    miss_db = np.select([mode == GAIN, mode == POWER], [gain_miss_db, power_miss_db(polls)], np.nan)
    is_checked = polls.is_in_service & ~np.isnan(miss_db)
    is_missed = is_checked & (np.abs(miss_db) > limits.target_db)
    is_short = is_missed & (miss_db < 0)
    if reference is None and polls.is_in_service.any() and not is_checked.any():
        outcome.notes.append(Finding("no-target"))

    is_limited = is_short & (mode == GAIN) & is_at_its_limit(polls, limits)
    if is_limited.any():
        outcome.notes.append(Finding("at-output-limit", value=median_of(polls.output_dbm, is_limited)))
    is_starved = is_short & (mode == POWER) & _has_run_out_of_gain(polls, reference, limits)
    outcome.marks.append(
        Marks(
            "low-input",
            Course.WHILE_IT_LASTS,
            is_starved,
            is_starved,
            polls.input_dbm,
            is_gross=True,
            excess_db=_COLLAPSE_DB,
        )
    )
    is_missed &= ~(is_limited | is_starved)

    is_idle = polls.is_working & (mode != GAIN) & (np.abs(gain_miss_db) > limits.target_db)
    is_in_question = is_missed & is_unstated & (mode == GAIN)
    if is_in_question.any():
        likely_mode = _mode_off_the_setting(polls, reference, is_in_question, limits)
        if likely_mode != GAIN:
            is_missed &= ~is_in_question
        if likely_mode == POWER:
            is_idle |= is_in_question
        if not likely_mode:
            usual_miss_db = median_of(miss_db, is_in_question)
            outcome.findings.append(
                over_the_log("guessed-mode", polls.time_s[is_in_question], value=usual_miss_db)
            )
    if is_idle.any():
        outcome.notes.append(Finding("idle-setting", value=median_of(gain_miss_db, is_idle)))
    outcome.marks.append(missed_target(polls, is_checked, is_missed, miss_db, limits.target_db))
    return outcome


def _has_run_out_of_gain(polls: Polls, reference: Polls | None, limits: AmplifierLimits) -> Array:
    """With too little input, a sound unit cannot reach its output. It still has the gain that it had before."""
    earlier = polls if reference is None else reference
    usual_input_dbm = first_level(earlier.input_dbm, earlier.is_working)
    usual_gain_db = first_level(earlier.gain_db, earlier.is_working)
    has_less_input = polls.input_dbm < usual_input_dbm - limits.input_drop_db
    return has_less_input & (polls.gain_db > usual_gain_db - _KEPT_GAIN_DB)


def _mode_off_the_setting(
    polls: Polls, reference: Polls | None, is_missed: Array, limits: AmplifierLimits
) -> str:
    """Return the mode of a unit that misses its gain setting and states no mode, or "" if that would be a guess.

    In constant power, the setting is idle. A unit in constant gain whose pump is spent holds its output too.
    """
    has_no_alarm = bool((polls.reading("gain_alarm")[is_missed] == 0).all())
    is_held = polls.shown_mode == POWER
    if reference is None:
        if is_held and has_no_alarm:
            return POWER
        if is_held or (has_no_alarm and polls.shown_mode != GAIN):
            return ""
        return GAIN

    earlier_output_dbm = median_of(reference.output_dbm, reference.is_working)
    has_that_output = abs(median_of(polls.output_dbm, is_missed) - earlier_output_dbm) < _SAME_OUTPUT_DB
    if reference.shown_mode == POWER or (reference.stated_mode == POWER).all():
        return POWER  # the reference then checks the output
    if reference.shown_mode == GAIN or (reference.stated_mode == GAIN).all() or not has_that_output:
        return GAIN
    missed_it_then = median_of(np.abs(_gain_miss_db(reference)), reference.is_working) > limits.target_db
    is_held = is_held or polls.holds_the_output_of(reference)
    if missed_it_then + is_held + has_no_alarm >= 2:  # any one of these signs is too little
        return POWER
    return ""


def _check_fall(polls: Polls, limits: AmplifierLimits) -> Outcome:
    """A unit holds either its gain or its output. If both are lower than at an earlier poll, it has weakened."""
    # A preamplifier may always have had an input that would count as lost for another unit.
    usual_input_dbm = first_level(polls.input_dbm, polls.is_working)
    least_input_dbm = np.fmin(LOST_DBM, usual_input_dbm - limits.input_drop_db)
    is_checked = polls.is_working & (polls.input_dbm > least_input_dbm)
    if is_checked.sum() < 2:
        return Outcome()
    output_dbm = polls.output_dbm[is_checked]
    gain_db = polls.gain_db[is_checked]
    fall_db = np.full(len(polls), np.nan)
    unasked_db = np.full(len(polls), np.nan)
    if min(np.ptp(output_dbm), np.ptp(gain_db)) <= limits.fall_db:
        return Outcome()

    for earlier in _established_polls(output_dbm + gain_db):
        lost_db = np.minimum(output_dbm[earlier] - output_dbm, gain_db[earlier] - gain_db)
        asked_db = np.zeros(len(lost_db))
        for setting in (polls.gain_set_db[is_checked], polls.output_set_dbm[is_checked]):
            asked_db = np.fmax(asked_db, setting[earlier] - setting)
        mode = polls.stated_mode[is_checked]
        asked_db[mode[earlier] != mode] = np.inf
        fall_db[is_checked] = np.fmax(fall_db[is_checked], lost_db)
        unasked_db[is_checked] = np.fmax(unasked_db[is_checked], lost_db - asked_db)

    has_fallen = unasked_db > limits.fall_db
    is_excusable = polls.is_restarting | _is_within_motion(polls, fall_db)
    marks = Marks(
        "output-fell",
        Course.CONFIRMED,
        is_checked,
        has_fallen,
        fall_db,
        is_gross=True,
        is_excusable=is_excusable,
        is_proof=unasked_db > _COLLAPSE_DB,
    )
    outcome = Outcome([marks])
    was_asked_for = (fall_db > limits.fall_db) & ~has_fallen
    if was_asked_for.any():
        outcome.notes.append(Finding("setting-lowered", value=median_of(fall_db, was_asked_for)))
    return outcome


def _established_polls(strength_db: Array) -> list[Array]:
    """Return two earlier polls to compare each poll with: a typical one of the first, and the strongest so far."""
    places = np.arange(len(strength_db))
    first = np.argsort(strength_db[:FIRST_POLLS])[min(len(places), FIRST_POLLS) // 2]
    # A poll that is stronger than both of its neighbors may be a wrong reading.
    credible_db = np.where(strength_db <= without_spikes(strength_db), strength_db, -np.inf)
    is_record = credible_db >= np.maximum.accumulate(credible_db)
    strongest = np.maximum.accumulate(np.where(is_record & np.isfinite(credible_db), places, -1))
    return [np.where(places >= first, first, places), np.where(strongest >= 0, strongest, places)]

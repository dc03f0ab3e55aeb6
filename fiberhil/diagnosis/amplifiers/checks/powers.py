"""What an amplifier's input and output power show at each poll: darkness, too little gain, or a missed target."""

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.episodes import Flags, Latching, over_the_log
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import GAIN, POWER, Polls, first_level, with_ase_dbm
from fiberhil.diagnosis.amplifiers.robust import median_of
from fiberhil.diagnosis.findings import Finding

COLLAPSE_DB = 10.0  # an output that has lost so much carries no traffic
KEPT_GAIN_DB = 1.0  # a sound unit that has run out of gain is still so near its usual gain
_MOST_ASE_DBM = -20.0  # referred to the input; this is a noise figure of 12 dB over the whole band
_AT_RATED_DB = 0.2  # a unit that is held at its output limit stays so near it
_SAME_OUTPUT_DB = 0.3  # a unit in constant power stays so near the output of its reference
_LOST_INPUT_DB = 60.0  # stands for the size of a total loss, so that it ranks above any other
_MOTION_MARGIN_DB = 0.2  # for noise and ASE, beside the step during which a poll was taken
_SIGNS_OF_CONSTANT_POWER = 2  # are needed to believe it, since any one of them is too little


def check_light(polls: Polls) -> Outcome:
    """Flag the polls with no light at the input, with none at the output, and with the pumps switched off."""
    no_output = Flags(
        "no-output",
        Latching.AT_ONCE,
        is_checked=~np.isnan(polls.port_dbm) & ~polls.is_lost & ~polls.is_off,
        is_found=polls.is_dark,
        values=polls.port_dbm,
        is_excusable=polls.is_restarting,
    )
    no_input = Flags(
        "low-input",
        Latching.NEVER,
        is_checked=~np.isnan(polls.input_dbm) | polls.is_lost,
        is_found=polls.is_lost,
        values=polls.input_dbm,
        is_gross=True,
        excess_db=_LOST_INPUT_DB,
    )
    is_newest = np.arange(len(polls)) == len(polls) - 1
    switched_off = Flags(
        "switched-off",
        Latching.NEVER,
        is_checked=np.ones(len(polls), bool),
        is_found=polls.is_off,
        values=polls.port_dbm,
        is_gross=polls.is_off & is_newest,
    )
    return Outcome([no_output, no_input, switched_off])


def check_gain(polls: Polls, limits: AmplifierLimits) -> Outcome:
    """Flag the polls with less gain than any amplifier in a line gives, unless the unit is set so low."""
    is_set_low = polls.gain_set_db < limits.least_gain_db + limits.target_db
    low_gain = Flags(
        "low-gain",
        Latching.IF_CONFIRMED,
        is_checked=polls.is_working,
        is_found=(polls.gain_db < limits.least_gain_db) & ~is_set_low,
        values=polls.gain_db,
        is_gross=True,
        is_excusable=polls.is_restarting,
        limit=limits.least_gain_db,
    )
    outcome = Outcome([low_gain])
    voa_db = polls.output_dbm - polls.port_dbm
    if (voa_db > 0).any():
        outcome.notes.append(Finding("output-voa", value=median_of(voa_db, voa_db > 0)))
    return outcome


def check_targets(polls: Polls, reference: Polls | None, limits: AmplifierLimits) -> Outcome:
    """Hold the output to the unit's own gain setting or output set point."""
    outcome = Outcome()
    if np.isnan(polls.gain_set_db).all() and np.isnan(polls.output_set_dbm).all():
        if reference is None:
            outcome.notes.append(Finding("no-target"))
        return outcome

    is_unstated = polls.stated_mode == ""
    mode = np.where(is_unstated, _mode_of_the_targets(polls, reference), polls.stated_mode)
    setting_miss_db = gain_miss_db(polls)
    miss_db = np.select([mode == GAIN, mode == POWER], [setting_miss_db, power_miss_db(polls)], np.nan)
    is_checked = polls.is_in_service & ~np.isnan(miss_db)
    if reference is None and polls.is_in_service.any() and not is_checked.any():
        outcome.notes.append(Finding("no-target"))
    is_missed = is_checked & (np.abs(miss_db) > limits.target_db)

    # A sound unit falls short of its gain at its output limit, and short of its power with too little input.
    is_short = is_missed & (miss_db < 0)
    is_limited = is_short & (mode == GAIN) & is_at_its_limit(polls, limits)
    if is_limited.any():
        outcome.notes.append(Finding("at-output-limit", value=median_of(polls.output_dbm, is_limited)))
    is_starved = is_short & (mode == POWER) & _has_run_out_of_gain(polls, reference, limits)
    low_input = Flags(
        "low-input",
        Latching.NEVER,
        is_checked=is_starved,
        is_found=is_starved,
        values=polls.input_dbm,
        is_gross=True,
        excess_db=COLLAPSE_DB,
    )
    outcome.flags.append(low_input)
    is_missed &= ~(is_limited | is_starved)

    # A unit in constant power may report a gain setting that it does not use.
    is_setting_idle = polls.is_working & (mode != GAIN) & (np.abs(setting_miss_db) > limits.target_db)
    is_in_question = is_missed & is_unstated & (mode == GAIN)
    if is_in_question.any():
        likely_mode = _mode_off_the_setting(polls, reference, is_in_question, limits)
        if likely_mode != GAIN:
            is_missed &= ~is_in_question
        if likely_mode == POWER:
            is_setting_idle |= is_in_question
        if not likely_mode:
            usual_miss_db = median_of(miss_db, is_in_question)
            outcome.findings.append(
                over_the_log("guessed-mode", polls.time_s[is_in_question], value=usual_miss_db)
            )
    if is_setting_idle.any():
        outcome.notes.append(Finding("idle-setting", value=median_of(setting_miss_db, is_setting_idle)))
    outcome.flags.append(missed_target(polls, is_checked, is_missed, miss_db, limits.target_db))
    return outcome


def is_at_its_limit(polls: Polls, limits: AmplifierLimits) -> Array:
    """Tell the polls at which a unit may have lowered its gain, to keep its output under a limit."""
    says_so = polls.reading("output_limited")
    is_at_its_rating = polls.output_dbm >= limits.rated_output_dbm - _AT_RATED_DB
    return (says_so > 0) | (np.isnan(says_so) & is_at_its_rating)


def missed_target(
    polls: Polls, is_checked: Array, is_missed: Array, miss_db: Array, gross_db: float
) -> Flags:
    """Return the flags of an output that is `miss_db` from what some check expects."""
    return Flags(
        "target-missed",
        Latching.IF_CONFIRMED,
        is_checked,
        is_found=is_missed,
        values=miss_db,
        is_gross=np.abs(miss_db) > gross_db,
        is_excusable=polls.is_restarting | is_within_motion(polls, miss_db),
        is_proof=miss_db < -COLLAPSE_DB,
    )


def is_within_motion(polls: Polls, miss_db: Array | float) -> Array:
    """Tell the polls that were taken while the input or a setting moved by enough to explain this miss."""
    has_moved = polls.motion_db > _MOTION_MARGIN_DB
    return has_moved & (np.abs(miss_db) <= polls.motion_db + _MOTION_MARGIN_DB)


def gain_miss_db(polls: Polls) -> Array:
    """Return how far the output lies outside what the gain setting allows, with any likely ASE [dB]."""
    least_dbm = polls.input_dbm + polls.gain_set_db
    most_dbm = with_ase_dbm(polls.input_dbm, _MOST_ASE_DBM) + polls.gain_set_db
    miss_db = polls.output_dbm - polls.output_dbm.clip(least_dbm, most_dbm)
    # At a weak input, ASE hides a shortfall that the unit's own figure for its gain shows.
    # Some units count their output attenuator in that figure.
    reported_db = polls.reading("gain_db") + np.nan_to_num(polls.setting("output_voa_db"))
    shortfall_db = np.minimum(reported_db - polls.gain_set_db, 0)
    shows_more = (miss_db <= 0) & (shortfall_db < miss_db)
    return np.where(np.isnan(miss_db) | shows_more, shortfall_db, miss_db)


def power_miss_db(polls: Polls) -> Array:
    """Return how far the output is from its set point [dB], which may be meant before the attenuator or after it."""
    at_port_db = polls.port_dbm - polls.output_set_dbm
    before_voa_db = polls.output_dbm - polls.output_set_dbm
    return np.where(np.abs(before_voa_db) < np.abs(at_port_db), before_voa_db, at_port_db)


def _mode_of_the_targets(polls: Polls, reference: Polls | None) -> str:
    """Return the mode of a unit that states none, by the target that it met in its reference or its first polls."""
    if np.isnan(polls.output_set_dbm).all():
        return GAIN
    if np.isnan(polls.gain_set_db).all():
        if reference is not None and reference.shown_mode == GAIN:
            return GAIN
        return POWER
    for earlier in (reference, polls):
        if earlier is None:
            continue
        from_setting_db = first_level(np.abs(gain_miss_db(earlier)), earlier.is_working)
        from_set_point_db = first_level(np.abs(power_miss_db(earlier)), earlier.is_working)
        if not np.isfinite([from_setting_db, from_set_point_db]).all():
            continue
        if earlier.shown_mode:
            return earlier.shown_mode
        return GAIN if from_setting_db <= from_set_point_db else POWER
    return GAIN


def _has_run_out_of_gain(polls: Polls, reference: Polls | None, limits: AmplifierLimits) -> Array:
    """With too little input, a sound unit cannot reach its output. It still has the gain that it had before."""
    earlier = polls if reference is None else reference
    usual_input_dbm = first_level(earlier.input_dbm, earlier.is_working)
    usual_gain_db = first_level(earlier.gain_db, earlier.is_working)
    has_less_input = polls.input_dbm < usual_input_dbm - limits.input_drop_db
    return has_less_input & (polls.gain_db > usual_gain_db - KEPT_GAIN_DB)


def _mode_off_the_setting(
    polls: Polls, reference: Polls | None, is_missed: Array, limits: AmplifierLimits
) -> str:
    """Return the mode of a unit that misses its gain setting and states no mode, or "" if that would be a guess.

    A unit in constant power holds its output and ignores the setting. So does one in constant gain whose pump is spent.
    """
    has_no_alarm = bool((polls.reading("gain_alarm")[is_missed] == 0).all())
    holds_its_output = polls.shown_mode == POWER
    if reference is None:
        if holds_its_output and has_no_alarm:
            return POWER
        if holds_its_output or (has_no_alarm and polls.shown_mode != GAIN):
            return ""
        return GAIN

    if reference.shown_mode == POWER or (reference.stated_mode == POWER).all():
        return POWER  # the reference then checks the output
    if reference.shown_mode == GAIN or (reference.stated_mode == GAIN).all():
        return GAIN
    earlier_output_dbm = median_of(reference.output_dbm, reference.is_working)
    has_that_output = abs(median_of(polls.output_dbm, is_missed) - earlier_output_dbm) < _SAME_OUTPUT_DB
    earlier_miss_db = median_of(gain_miss_db(reference), reference.is_working)
    is_over_it = median_of(gain_miss_db(polls), is_missed) > 0  # which a spent pump cannot explain
    if not has_that_output:
        # A unit that was over its setting when healthy does not use it. It may have been out of gain then.
        if is_over_it and earlier_miss_db > limits.target_db:
            return ""
        return GAIN

    signs = [
        abs(earlier_miss_db) > limits.target_db or (is_over_it and not reference.is_on_setting.any()),
        holds_its_output or polls.holds_the_output_of(reference),
        has_no_alarm,
    ]
    if sum(signs) >= _SIGNS_OF_CONSTANT_POWER:
        return POWER
    return ""

"""Whether an amplifier has weakened within its log. This needs nothing but its two powers.

A unit holds either its gain or its output. If both are lower at one poll than at another, and no setting asked for
that, then it is weaker there.
"""

from typing import NamedTuple

import numpy as np

from fiberhil.core.telemetry import LOST_DBM
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.checks.powers import (
    COLLAPSE_DB,
    gain_miss_db,
    is_within_motion,
    power_miss_db,
)
from fiberhil.diagnosis.amplifiers.episodes import Flags, Latching, over_the_log
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import FIRST_POLLS, Polls, beside, first_level
from fiberhil.diagnosis.amplifiers.robust import median_of, without_spikes
from fiberhil.diagnosis.findings import Finding


class _Shortfall(NamedTuple):
    """By how much each poll is weaker than another [dB]: in all, and beyond what its settings asked for.

    Both are NaN at the polls that are not checked.
    """

    total_db: Array
    unasked_db: Array


def check(polls: Polls, reference: Polls | None, limits: AmplifierLimits) -> Outcome:
    """Flag the polls at which the unit is weaker than it was earlier in the log, and look at how the log begins."""
    # A preamplifier may always have had an input that would count as lost for another unit.
    usual_input_dbm = first_level(polls.input_dbm, polls.is_working)
    least_input_dbm = np.fmin(LOST_DBM, usual_input_dbm - limits.input_drop_db)
    is_checked = polls.is_working & (polls.input_dbm > least_input_dbm)
    checked = np.flatnonzero(is_checked)
    if len(checked) < 2:
        return Outcome()
    if min(np.ptp(polls.output_dbm[checked]), np.ptp(polls.gain_db[checked])) <= limits.fall_db:
        return Outcome()

    strength_db = (polls.output_dbm + polls.gain_db)[checked]
    since_the_first = _shortfall(polls, checked, _typical_first(strength_db))
    since_the_strongest = _shortfall(polls, checked, _strongest_so_far(strength_db))
    fall_db = np.fmax(since_the_first.total_db, since_the_strongest.total_db)
    unasked_db = np.fmax(since_the_first.unasked_db, since_the_strongest.unasked_db)

    has_fallen = unasked_db > limits.fall_db
    flags = Flags(
        "output-fell",
        Latching.IF_CONFIRMED,
        is_checked,
        is_found=has_fallen,
        values=fall_db,
        is_gross=True,
        is_excusable=polls.is_restarting | is_within_motion(polls, fall_db),
        is_proof=unasked_db > COLLAPSE_DB,
    )
    outcome = Outcome([flags])
    was_asked_for = (fall_db > limits.fall_db) & ~has_fallen
    if was_asked_for.any():
        outcome.notes.append(Finding("setting-lowered", value=median_of(fall_db, was_asked_for)))

    # A target tells which of two levels is the right one, and so does a reference. Their own checks then judge it.
    meets_a_target = np.fmin(np.abs(gain_miss_db(polls)), np.abs(power_miss_db(polls))) <= limits.target_db
    if reference is None or not reference.is_working.any():
        is_in_question = ~(has_fallen | meets_a_target | flags.is_excusable)
        outcome.findings += _weak_start(polls, checked, strength_db, is_in_question, limits)
        outcome.findings += _strong_first_poll(polls, checked, is_in_question, limits)
    return outcome


def _weak_start(
    polls: Polls, checked: Array, strength_db: Array, is_in_question: Array, limits: AmplifierLimits
) -> list[Finding]:
    """Find a unit that is weaker at first than later. It was faulty then, or its setting has been raised since."""
    last_place = len(checked) - 1
    strongest_from_here_on = last_place - _strongest_so_far(strength_db[::-1])[::-1]
    shortfall = _shortfall(polls, checked, strongest_from_here_on)
    is_weak = is_in_question & (shortfall.unasked_db > limits.fall_db)
    if not (is_weak & beside(is_weak)).any():  # a single poll may be a wrong reading, or the unit starting up
        return []
    return [over_the_log("output-rose", polls.time_s[is_weak], value=median_of(shortfall.total_db, is_weak))]


def _strong_first_poll(
    polls: Polls, checked: Array, is_in_question: Array, limits: AmplifierLimits
) -> list[Finding]:
    """Find a unit that is weaker ever since its first poll. That reading is wrong, or the unit has weakened."""
    first = checked[0]
    later = checked[1:]
    shortfall = _shortfall(polls, checked, np.zeros(len(checked), int))
    is_weak = is_in_question & (shortfall.unasked_db > limits.fall_db)
    was_changing = polls.is_restarting[first] or is_within_motion(polls, shortfall.total_db[later[0]])[first]
    stays_weak = is_weak[later].mean() > 0.5
    if was_changing or not stays_weak:
        return []
    return [
        over_the_log("odd-first-poll", polls.time_s[[first]], value=median_of(shortfall.total_db, is_weak))
    ]


def _shortfall(polls: Polls, checked: Array, places: Array) -> _Shortfall:
    """Compare each of the `checked` polls with another. `places` gives the place of that one among them."""
    others = checked[places]
    lost_output_db = polls.output_dbm[others] - polls.output_dbm[checked]
    lost_gain_db = polls.gain_db[others] - polls.gain_db[checked]
    asked_db = np.zeros(len(checked))
    for setting in (polls.gain_set_db, polls.output_set_dbm):
        asked_db = np.fmax(asked_db, setting[others] - setting[checked])
    asked_db[polls.stated_mode[others] != polls.stated_mode[checked]] = np.inf

    shortfall = _Shortfall(np.full(len(polls), np.nan), np.full(len(polls), np.nan))
    shortfall.total_db[checked] = np.minimum(lost_output_db, lost_gain_db)
    shortfall.unasked_db[checked] = shortfall.total_db[checked] - asked_db
    return shortfall


def _typical_first(strength_db: Array) -> Array:
    """Return, for each poll, the place of the median one of the first polls. A poll before that has its own place."""
    first_polls = np.argsort(strength_db[:FIRST_POLLS])
    typical = first_polls[len(first_polls) // 2]
    return np.minimum(np.arange(len(strength_db)), typical)


def _strongest_so_far(strength_db: Array) -> Array:
    """Return, for each poll, the place of the strongest one up to it."""
    places = np.arange(len(strength_db))
    # A poll that is stronger than both of its neighbors may be a wrong reading.
    is_credible = strength_db <= without_spikes(strength_db)
    credible_db = np.where(is_credible, strength_db, -np.inf)
    is_record = is_credible & (credible_db >= np.maximum.accumulate(credible_db))
    strongest = np.maximum.accumulate(np.where(is_record, places, -1))
    return np.where(strongest >= 0, strongest, places)

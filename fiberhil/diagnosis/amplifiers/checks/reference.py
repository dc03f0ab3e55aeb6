"""Where a unit departs from its own healthy reference: in its input, its output and its VOA."""

from typing import NamedTuple, Self

import numpy as np

from fiberhil.core.telemetry import LOST_DBM, Telemetry
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks import laws
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.checks.powers import is_at_its_limit, missed_target, power_miss_db
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import GAIN, POWER, Polls, last_digit, trimmed_range, without_spikes
from fiberhil.diagnosis.amplifiers.spells import Course, Marks
from fiberhil.diagnosis.findings import Finding

_SPIKE_DB = 1.0  # a lone poll whose gain is so far from its neighbors' is a wrong reading
_EXTREME_SHARE = 0.01  # of the reference's polls at each end, which set no threshold
_GROSS_DROP_DB = 3.0  # half the input
_SCATTERS = 4.0  # of the reference about its own law, which no noise reaches
_STANDARD_ERRORS = 3.0
_COVERED_DB = 0.6  # a law with a larger standard error would let half the power pass
_COARSEST_DB = 0.1  # steady whole numbers are more often typed than rounded
_SHORT_DB = 0.05  # a few counts of a detector
_LEAST_LIMIT_DBM = 16.0  # no line amplifier's output is limited lower
_KEPT_GAIN_DB = 1.0  # a unit that has run out of gain still has its usual gain, within this


class _Departure(NamedTuple):
    """How far each poll lies from a law, how far it may, and whether the reference is near enough to tell."""

    miss_db: Array
    tolerance_db: Array
    is_covered: Array

    @property
    def is_over(self) -> Array:
        return np.abs(self.miss_db) > self.tolerance_db

    def waived(self, where: Array, is_covered: Array | bool) -> Self:
        """Return it without a verdict on these polls."""
        return self._replace(
            tolerance_db=np.where(where, np.inf, self.tolerance_db),
            is_covered=np.where(where, is_covered, self.is_covered),
        )


def healthy_polls(telemetry: Telemetry) -> Polls | None:
    """Return the polls of a reference with the unit at work, and none that is a lone spike. None if there is none."""
    polls = Polls(telemetry)
    kept = np.flatnonzero(polls.is_working if np.isfinite(polls.gain_db).any() else polls.is_in_service)
    if not len(kept):
        return None
    excess_db = polls.gain_db[kept] - np.nan_to_num(polls.gain_set_db[kept])
    is_spike = np.abs(excess_db - without_spikes(excess_db)) > _SPIKE_DB
    # A setting that is given only when it changes must outlive the poll that gave it.
    values = telemetry.values.astype(float)
    for name in {"gain_set_db", "tilt_set_db", "output_set_dbm", "output_voa_db"} & set(telemetry.names):
        values[:, telemetry.names.index(name)] = polls.setting(name)
    whole = Telemetry(telemetry.time_s, values, telemetry.names, unit=telemetry.unit, mode=telemetry.mode)
    return Polls(whole.at(kept[~is_spike]))


def check(polls: Polls, reference: Polls, limits: AmplifierLimits) -> Outcome:
    """Compare a unit's powers with those of its reference, as `healthy_polls` gives it."""
    if not reference.is_working.any():
        return Outcome(notes=[Finding("reference-unused", subject="it lacks pd1_dbm or pd4_dbm")])
    lowest_dbm, _ = trimmed_range(reference.input_dbm[reference.is_working], _EXTREME_SHARE)
    drop_db = lowest_dbm - polls.input_dbm
    is_low = drop_db > limits.input_drop_db
    low_input = Marks(
        "low-input",
        Course.WHILE_IT_LASTS,
        ~np.isnan(drop_db),
        is_low,
        polls.input_dbm,
        drop_db > _GROSS_DROP_DB,
        excess_db=drop_db,
    )
    outcome = Outcome([low_input])

    # With no signal, it has no target.
    is_checked = polls.is_working & ~(is_low & (polls.input_dbm < LOST_DBM))
    output = _output_departure(polls, reference, is_low, limits)
    outcome.marks.append(missed_target(polls, is_checked, output.is_over, output.miss_db, limits.target_db))

    is_beyond = is_checked & ~output.is_covered & ~output.is_over
    meets_its_target = polls.is_on_setting | (np.abs(power_miss_db(polls)) < limits.target_db)
    is_unjudged = is_beyond & ~meets_its_target & ~is_low
    outcome.marks.append(
        Marks("outside-reference", Course.WHILE_IT_LASTS, is_checked, is_unjudged, polls.input_dbm)
    )
    if is_beyond[-1] and not is_unjudged[-1]:
        outcome.notes.append(Finding("beyond-reference"))

    for now_db, then_db in (
        (polls.gain_set_db, reference.gain_set_db),
        (polls.output_set_dbm, reference.output_set_dbm),
    ):
        if abs(now_db[-1] - then_db[-1]) > limits.change_db:
            outcome.notes.append(Finding("other-setting", value=float(now_db[-1] - then_db[-1])))

    if "voa_loss_db" in polls and "voa_loss_db" in reference:
        outcome.add(_check_voa(polls, reference, is_checked, limits))
    return outcome


def _departure(
    values_db: Array, prediction: laws.Prediction, limits: AmplifierLimits, digit_db: float
) -> _Departure:
    """Tolerances widen where the reference has little data, and with the readings' last digit."""
    tolerance_db = max(limits.change_db, _SCATTERS * prediction.scatter_db) + min(digit_db, _COARSEST_DB)
    return _Departure(
        values_db - prediction.expected,
        tolerance_db + _STANDARD_ERRORS * prediction.standard_error,
        prediction.standard_error < _COVERED_DB,
    )


def _is_held_down(reference: Polls, limits: AmplifierLimits) -> Array:
    """Tell the polls that are at an output limit for sure. They show what output it holds, and nothing of its gain."""
    is_short = reference.gain_set_db - reference.gain_db > _SHORT_DB
    return is_at_its_limit(reference, limits) & (is_short | ("output_limited" in reference))


def _mode_of(reference: Polls) -> str:
    return str(reference.stated_mode[-1]) or reference.shown_mode


def _output_departure(polls: Polls, reference: Polls, is_low: Array, limits: AmplifierLimits) -> _Departure:
    """Where nothing shows the mode, an output that suits either is sound."""
    used = reference.is_working & (reference.stated_mode == reference.stated_mode[-1])
    if not used.any():
        used = reference.is_working
    is_free = used & ~_is_held_down(reference, limits)
    was_held_down = 2 * is_free.sum() < used.sum()
    digit_db = max(last_digit(polls.port_dbm), last_digit(reference.port_dbm))
    mode_then = _mode_of(reference)

    by_power = _departure(
        polls.port_dbm, laws.output_in_constant_power(reference, used, polls), limits, digit_db
    )
    lowest_gain_db, highest_gain_db = trimmed_range(reference.gain_db[used])
    is_short = by_power.miss_db < 0
    # With too little input, a sound unit runs out of gain, or leaves its limit. It still has the gain that it had.
    has_run_out = is_short & is_low & (polls.gain_db > highest_gain_db - _KEPT_GAIN_DB)
    by_power = by_power.waived(has_run_out, is_covered=False)
    if was_held_down:
        has_left_its_limit = is_short & by_power.is_over & (polls.gain_db > lowest_gain_db)
        is_turned_down = polls.is_on_setting & by_power.is_over
        return by_power.waived(has_left_its_limit | is_turned_down, is_covered=False)

    by_gain = _departure(
        polls.output_dbm, laws.output_in_constant_gain(reference, is_free, polls), limits, digit_db
    )
    _, highest_dbm = trimmed_range(reference.output_dbm[used], _EXTREME_SHARE)
    # From the reference's highest output up, a lower gain may be the unit's limit.
    may_be_limited = (
        (by_gain.miss_db < 0) & by_gain.is_over & (polls.output_dbm > highest_dbm - limits.change_db)
    )
    is_limited = is_at_its_limit(polls, limits)
    is_high = polls.output_dbm > max(_LEAST_LIMIT_DBM, highest_dbm + limits.change_db)
    by_gain = by_gain.waived(may_be_limited & (is_limited | is_high), is_covered=is_limited)

    mode = np.where(polls.stated_mode == "", mode_then, polls.stated_mode)
    is_nearer_to_power = np.abs(by_power.miss_db) < np.abs(by_gain.miss_db)
    suits_power = (by_power.is_covered & ~by_power.is_over) | (
        by_gain.is_over & (is_nearer_to_power | has_run_out)
    )
    uses_power = (mode == POWER) | ((mode != GAIN) & suits_power)
    chosen = _Departure(
        np.where(uses_power, by_power.miss_db, by_gain.miss_db),
        np.where(uses_power, by_power.tolerance_db, by_gain.tolerance_db),
        np.where(uses_power, by_power.is_covered, by_gain.is_covered),
    )
    # In constant current, the output follows a part of the input's move.
    lies_between = ~np.isin(mode, ["", GAIN, POWER]) & (by_power.miss_db * by_gain.miss_db < 0)
    has_another_mode = (mode != mode_then) & bool(mode_then) & chosen.is_over
    return chosen.waived(lies_between, is_covered=True).waived(has_another_mode, is_covered=False)


def _check_voa(polls: Polls, reference: Polls, is_checked: Array, limits: AmplifierLimits) -> Outcome:
    """The VOA follows the gain that is made, which is the set one only in constant gain."""
    used = (
        reference.is_working
        & ~is_at_its_limit(reference, limits)
        & ~np.isnan(reference.reading("voa_loss_db"))
    )
    mode_then = _mode_of(reference)
    kept_its_setting = "gain_db" in polls and reference.is_on_setting.mean() > 0.5
    if not used.any() or mode_then == POWER or not (mode_then == GAIN or kept_its_setting):
        return Outcome()
    loss_db = polls.reading("voa_loss_db")
    voa = _departure(loss_db, laws.voa_loss(reference, used, polls), limits, last_digit(loss_db))
    is_in_gain = (polls.is_on_setting | ("gain_db" not in polls)) & (polls.stated_mode != POWER)
    is_checked = is_checked & is_in_gain & ~is_at_its_limit(polls, limits) & ~np.isnan(loss_db)
    is_excusable = polls.is_restarting | (polls.motion_db > np.abs(voa.miss_db) / 2)
    return Outcome(
        [Marks("mid-stage", Course.CONFIRMED, is_checked, voa.is_over, voa.miss_db, False, is_excusable)]
    )

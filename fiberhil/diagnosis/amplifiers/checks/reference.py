"""Where a unit departs from its own healthy reference: in its input, its output and its VOA."""

from typing import NamedTuple, Self

import numpy as np

from fiberhil.core.telemetry import LOST_DBM, Telemetry
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks import laws
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.checks.powers import (
    KEPT_GAIN_DB,
    gain_miss_db,
    is_at_its_limit,
    missed_target,
    power_miss_db,
)
from fiberhil.diagnosis.amplifiers.episodes import Flags, Latching
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import GAIN, POWER, Polls
from fiberhil.diagnosis.amplifiers.robust import last_digit, median_of, trimmed_range, without_spikes
from fiberhil.diagnosis.findings import Finding

_SETTINGS = ("gain_set_db", "tilt_set_db", "output_set_dbm", "output_voa_db")
_SPIKE_DB = 1.0  # a lone poll whose gain is so far from its neighbors' is a wrong reading
_EXTREME_SHARE = 0.01  # of the reference's polls at each end, which set no threshold
_GROSS_DROP_DB = 3.0  # half the input
_SCATTERS = 4.0  # no noise reaches so many times the reference's scatter about its own law
_STANDARD_ERRORS = 3.0  # of the law, by which a tolerance widens
_COVERED_DB = 0.6  # a law with a larger standard error would let half the power pass
# A last digit adds at most this to a tolerance, since steady whole numbers are more often typed than rounded.
_COARSEST_DB = 0.1
_SHORT_DB = 0.05  # a few counts of a detector
_LEAST_LIMIT_DBM = 16.0  # no line amplifier's output is limited lower


class _Departure(NamedTuple):
    """How far each poll lies from a law, how far it may, and whether the reference is near enough to tell."""

    miss_db: Array
    tolerance_db: Array
    is_covered: Array

    @property
    def is_over(self) -> Array:
        return np.abs(self.miss_db) > self.tolerance_db

    def waived(self, where: Array, is_covered: Array | bool) -> Self:
        """Return it with no tolerance exceeded at these polls. `is_covered` tells whether they then count as checked."""
        return self._replace(
            tolerance_db=np.where(where, np.inf, self.tolerance_db),
            is_covered=np.where(where, is_covered, self.is_covered),
        )

    def replaced(self, where: Array, other: Self) -> Self:
        """Return it with the other's values at these polls."""
        return self._replace(
            miss_db=np.where(where, other.miss_db, self.miss_db),
            tolerance_db=np.where(where, other.tolerance_db, self.tolerance_db),
            is_covered=np.where(where, other.is_covered, self.is_covered),
        )


def healthy_polls(telemetry: Telemetry) -> Polls | None:
    """Return the polls of a reference at which the unit was at work, without lone spikes. None if there is none."""
    polls = Polls(telemetry)
    has_powers = np.isfinite(polls.gain_db).any()
    kept = np.flatnonzero(polls.is_working if has_powers else polls.is_in_service)
    if not len(kept):
        return None
    excess_db = polls.gain_db[kept] - np.nan_to_num(polls.gain_set_db[kept])
    is_spike = np.abs(excess_db - without_spikes(excess_db)) > _SPIKE_DB
    # A setting that is given only when it changes must outlive the poll that gave it.
    values = telemetry.values.astype(float)
    for name in _SETTINGS:
        if name in telemetry:
            values[:, telemetry.names.index(name)] = polls.setting(name)
    whole = Telemetry(telemetry.time_s, values, telemetry.names, unit=telemetry.unit, mode=telemetry.mode)
    return Polls(whole.at(kept[~is_spike]))


def check(polls: Polls, reference: Polls, limits: AmplifierLimits) -> Outcome:
    """Compare a unit's powers with those of its reference, as `healthy_polls` gives it."""
    if not reference.is_working.any():
        return Outcome(notes=[Finding("reference-unused", subject="it lacks pd1_dbm or pd4_dbm")])
    low_input = _check_input(polls, reference, limits)
    outcome = Outcome([low_input])

    has_no_signal = low_input.is_found & (polls.input_dbm < LOST_DBM)  # and so no target either
    is_checked = polls.is_working & ~has_no_signal
    outcome.add(_check_output(polls, reference, is_checked, low_input.is_found, limits))

    gain_change_db = polls.gain_set_db[-1] - reference.gain_set_db[-1]
    set_point_change_db = polls.output_set_dbm[-1] - reference.output_set_dbm[-1]
    for change_db in (gain_change_db, set_point_change_db):
        if abs(change_db) > limits.change_db:
            outcome.notes.append(Finding("other-setting", value=float(change_db)))

    if "voa_loss_db" in polls and "voa_loss_db" in reference:
        outcome.add(_check_voa(polls, reference, is_checked, limits))
    return outcome


def _check_input(polls: Polls, reference: Polls, limits: AmplifierLimits) -> Flags:
    lowest_dbm, _ = trimmed_range(reference.input_dbm[reference.is_working], _EXTREME_SHARE)
    drop_db = lowest_dbm - polls.input_dbm
    return Flags(
        "low-input",
        Latching.NEVER,
        is_checked=~np.isnan(drop_db),
        is_found=drop_db > limits.input_drop_db,
        values=polls.input_dbm,
        is_gross=drop_db > _GROSS_DROP_DB,
        excess_db=drop_db,
    )


def _check_output(
    polls: Polls, reference: Polls, is_checked: Array, has_low_input: Array, limits: AmplifierLimits
) -> Outcome:
    """Flag an output that departs from the reference's, and one that neither the reference nor a target can judge."""
    output = _output_departure(polls, reference, has_low_input, limits)
    is_uncovered = is_checked & ~output.is_covered & ~output.is_over
    meets_its_target = polls.is_on_setting | (np.abs(power_miss_db(polls)) < limits.target_db)
    is_unjudged = is_uncovered & ~meets_its_target & ~has_low_input

    outcome = Outcome()
    outcome.flags.append(missed_target(polls, is_checked, output.is_over, output.miss_db, limits.target_db))
    outcome.flags.append(Flags("outside-reference", Latching.NEVER, is_checked, is_unjudged, polls.input_dbm))
    if is_uncovered[-1] and not is_unjudged[-1]:
        outcome.notes.append(Finding("beyond-reference"))
    return outcome


def _departure(
    values_db: Array, prediction: laws.Prediction, limits: AmplifierLimits, digit_db: float
) -> _Departure:
    """Tolerances widen with the reference's noise, with the readings' last digit, and where it has little data."""
    tolerance_db = max(limits.change_db, _SCATTERS * prediction.scatter_db) + min(digit_db, _COARSEST_DB)
    return _Departure(
        miss_db=values_db - prediction.expected,
        tolerance_db=tolerance_db + _STANDARD_ERRORS * prediction.standard_error,
        is_covered=prediction.standard_error < _COVERED_DB,
    )


def _is_held_down(reference: Polls, limits: AmplifierLimits) -> Array:
    """Tell the polls that are surely at an output limit. They show that limit, and nothing of the unit's gain."""
    is_short = reference.gain_set_db - reference.gain_db > _SHORT_DB
    return is_at_its_limit(reference, limits) & (is_short | ("output_limited" in reference))


def _may_have_been_out_of_gain(reference: Polls, limits: AmplifierLimits) -> bool:
    """Tell a unit in constant power whose reference does not show that it had enough gain to reach its set point."""
    is_over_its_setting = median_of(gain_miss_db(reference), reference.is_working) > limits.target_db
    mode = str(reference.stated_mode[-1])
    is_in_constant_power = mode == POWER or (not mode and is_over_its_setting)
    met_its_set_point = median_of(np.abs(power_miss_db(reference)), reference.is_working) < limits.change_db
    return is_in_constant_power and reference.shown_mode != POWER and not met_its_set_point


def _mode_of(reference: Polls) -> str:
    return str(reference.stated_mode[-1]) or reference.shown_mode


def _output_departure(
    polls: Polls, reference: Polls, has_low_input: Array, limits: AmplifierLimits
) -> _Departure:
    """Compare the output with the law of its control mode. Where nothing shows the mode, either law will do."""
    is_used = reference.is_working & (reference.stated_mode == reference.stated_mode[-1])
    if not is_used.any():
        is_used = reference.is_working
    is_free = is_used & ~_is_held_down(reference, limits)
    digit_db = max(last_digit(polls.port_dbm), last_digit(reference.port_dbm))

    in_constant_power = laws.output_in_constant_power(reference, is_used, polls)
    by_power = _departure(polls.port_dbm, in_constant_power, limits, digit_db)
    lowest_gain_db, highest_gain_db = trimmed_range(reference.gain_db[is_used])
    is_short = by_power.miss_db < 0
    # With too little input, a sound unit runs out of gain. It still has the gain that it had.
    has_run_out = is_short & has_low_input & (polls.gain_db > highest_gain_db - KEPT_GAIN_DB)
    by_power = by_power.waived(has_run_out, is_covered=False)
    if _may_have_been_out_of_gain(reference, limits):
        # With more input, it then comes nearer to its set point, and its gain does not rise.
        has_recovered = by_power.is_over & ~is_short & (polls.gain_db < highest_gain_db + limits.change_db)
        by_power = by_power.waived(has_recovered, is_covered=False)

    was_held_down = 2 * is_free.sum() < is_used.sum()
    if was_held_down:  # so the reference says nothing of a unit that is no longer at that limit
        has_left_its_limit = is_short & by_power.is_over & (polls.gain_db > lowest_gain_db)
        is_turned_down = polls.is_on_setting & by_power.is_over
        return by_power.waived(has_left_its_limit | is_turned_down, is_covered=False)

    in_constant_gain = laws.output_in_constant_gain(reference, is_free, polls)
    by_gain = _departure(polls.output_dbm, in_constant_gain, limits, digit_db)
    _, highest_dbm = trimmed_range(reference.output_dbm[is_used], _EXTREME_SHARE)
    by_gain = _allowing_for_a_limit(by_gain, polls, highest_dbm, limits)

    mode_then = _mode_of(reference)
    mode = np.where(polls.stated_mode == "", mode_then, polls.stated_mode)
    is_nearer_to_power = np.abs(by_power.miss_db) < np.abs(by_gain.miss_db)
    meets_power = by_power.is_covered & ~by_power.is_over
    suits_power = meets_power | (by_gain.is_over & (is_nearer_to_power | has_run_out))
    chosen = by_gain.replaced((mode == POWER) | ((mode != GAIN) & suits_power), by_power)

    # In constant current, the output follows a part of the input's move.
    lies_between = ~np.isin(mode, ["", GAIN, POWER]) & (by_power.miss_db * by_gain.miss_db < 0)
    has_another_mode = (mode != mode_then) & bool(mode_then) & chosen.is_over
    return chosen.waived(lies_between, is_covered=True).waived(has_another_mode, is_covered=False)


def _allowing_for_a_limit(
    by_gain: _Departure, polls: Polls, highest_dbm: float, limits: AmplifierLimits
) -> _Departure:
    """From the reference's highest output up, a lower gain may be the work of the unit's output limit."""
    is_short = (by_gain.miss_db < 0) & by_gain.is_over
    may_be_limited = is_short & (polls.output_dbm > highest_dbm - limits.change_db)
    is_limited = is_at_its_limit(polls, limits)
    is_high = polls.output_dbm > max(_LEAST_LIMIT_DBM, highest_dbm + limits.change_db)
    return by_gain.waived(may_be_limited & (is_limited | is_high), is_covered=is_limited)


def _check_voa(polls: Polls, reference: Polls, is_checked: Array, limits: AmplifierLimits) -> Outcome:
    """The VOA follows the gain that the unit makes. That is its setting only in constant gain."""
    has_a_loss = ~np.isnan(reference.reading("voa_loss_db"))
    is_used = reference.is_working & has_a_loss & ~is_at_its_limit(reference, limits)
    mode_then = _mode_of(reference)
    kept_its_setting = "gain_db" in polls and reference.is_on_setting.mean() > 0.5
    was_in_constant_gain = mode_then == GAIN or (mode_then != POWER and kept_its_setting)
    if not (is_used.any() and was_in_constant_gain):
        return Outcome()

    loss_db = polls.reading("voa_loss_db")
    voa = _departure(loss_db, laws.voa_loss(reference, is_used, polls), limits, last_digit(loss_db))
    is_in_constant_gain = (polls.is_on_setting | ("gain_db" not in polls)) & (polls.stated_mode != POWER)
    flags = Flags(
        "mid-stage",
        Latching.IF_CONFIRMED,
        is_checked=is_checked & is_in_constant_gain & ~is_at_its_limit(polls, limits) & ~np.isnan(loss_db),
        is_found=voa.is_over,
        values=voa.miss_db,
        is_excusable=polls.is_restarting | (polls.motion_db > np.abs(voa.miss_db) / 2),
    )
    return Outcome([flags])

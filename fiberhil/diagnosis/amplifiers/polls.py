"""An amplifier's telemetry as the checks use it: its powers and settings, and its state at each poll."""

from functools import cached_property
from typing import Self

import numpy as np

from fiberhil.core.telemetry import LOST_DBM, OUTPUT_TARGET, Telemetry
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.diagnosis.amplifiers.robust import filled, median_of, spread

# The control modes.
GAIN = "gain"
POWER = "power"
FLOOR_DBM = -45.0  # from here down, monitors read their own noise
USUAL_ASE_DBM = -27.0  # referred to the input
FIRST_POLLS = 3  # show how a log began; they are the fewest that outvote one wild poll
MOVED_DB = 0.3  # an input must move by so much to show whether the output follows it
_MOST_LIKELY_ASE_DBM = -24.0  # referred to the input; the real units that we have seen have less
_ON_SETTING_DB = 0.1  # a unit in constant gain keeps so near to its setting
_SHUTDOWN_DB = 10.0  # a unit may shut its pumps off when its input falls by so much
_USUAL_INPUT_DB = 1.0  # an input so near its usual level is not lost, whatever an alarm says
_SAME_INPUT_DB = 0.1  # a few counts of a detector
_HELD_SHARE = 0.3  # the output is held if it moves by less than this share of the input's move
_FOLLOWING_SHARE = 0.5  # the gain is held if it moves by less than this share of the input's move
# No module can read outside these ranges. Such a value is a placeholder, a broken sensor or another unit of measure.
POSSIBLE_RANGES = {
    "pd1_dbm": (-np.inf, 30),
    "pd2_dbm": (-np.inf, 40),
    "pd3_dbm": (-np.inf, 40),
    "pd4_dbm": (-np.inf, 40),
    "gain_set_db": (-np.inf, 60),
    "tilt_set_db": (-10, 10),
    "output_voa_db": (0, 60),
    "pump1_current_ma": (-10, 5000),
    "pump2_current_ma": (-10, 5000),
    "pump1_temperature_c": (-60, 150),
    "pump2_temperature_c": (-60, 150),
    "case_temperature_c": (-60, 130),
    "coil_temperature_c": (-60, 150),
}


class Polls:
    """One amplifier's polls. Every array has a value for each poll, which is NaN or False where that is not known.

    Parameters
    ----------
    telemetry : Telemetry
    reference : Polls, optional
        The same unit when it was healthy. It tells what input is usual, and where the output monitor lies.

    Attributes
    ----------
    time_s : [s]
    input_dbm : [dBm]
    port_dbm : [dBm] what leaves the unit.
    output_dbm : [dBm] what its gain gives, before any output attenuator.
    gain_db : [dB] that output less the input.
    gain_set_db, output_set_dbm : its settings.
    is_dark : whether it gives no light, or less than comes in.
    is_off : whether it is switched off.
    is_lost : whether it has no signal at its input.
    is_in_service : whether none of those three holds.
    is_working : whether it is in service, and gives both powers.
    """

    def __init__(self, telemetry: Telemetry, reference: Self | None = None) -> None:
        self.telemetry = telemetry
        self.time_s = telemetry.time_s
        self.input_dbm = self.reading("pd1_dbm")
        self.port_dbm = self.reading("pd4_dbm")
        self.gain_set_db = self.setting("gain_set_db", unset_up_to=0)
        self.output_set_dbm = self.setting(OUTPUT_TARGET, unset_up_to=FLOOR_DBM)

        self.output_dbm = self.port_dbm
        self.reads_after_voa: bool = self._reads_after_voa(reference)
        if self.reads_after_voa:
            self.output_dbm = self.port_dbm + np.nan_to_num(self.setting("output_voa_db"))
        self.gain_db = self.output_dbm - self.input_dbm

        latest_input_dbm = filled(self.input_dbm)
        self.is_dark = (self.port_dbm < FLOOR_DBM) | (self.output_dbm <= latest_input_dbm)
        self.is_dark |= np.isnan(latest_input_dbm) & (self.port_dbm < LOST_DBM)
        self.is_off = (self.setting("enabled") == 0) & (self.is_dark | np.isnan(self.port_dbm))
        self.is_lost = self._is_lost(latest_input_dbm, reference)
        self.is_in_service = ~(self.is_dark | self.is_off | self.is_lost)
        self.is_working = self.is_in_service & np.isfinite(self.gain_db)

    def __len__(self) -> int:
        return len(self.time_s)

    def __contains__(self, name: str) -> bool:
        return name in self.telemetry

    def reading(self, name: str) -> Array:
        """Return a reading at each poll, without the values that no module can give."""
        values = self.telemetry.reading(name).astype(float)
        if name in self and name in POSSIBLE_RANGES:
            lowest, highest = POSSIBLE_RANGES[name]
            values[(values < lowest) | (values > highest)] = np.nan
        return values

    def setting(self, name: str, unset_up_to: float = -np.inf) -> Array:
        """Return a setting at each poll. Some systems give it only when it changes.

        Some give one that is not set as 0, so values up to `unset_up_to` count as unknown.
        """
        values = filled(self.reading(name))
        values[values <= unset_up_to] = np.nan
        return values

    def _reads_after_voa(self, reference: Self | None) -> bool:
        """Tell whether the output monitor lies after the output attenuator, as it does in most units.

        It lies before it if the gain setting is met better without allowing for the attenuator.
        """
        if "output_voa_db" not in self:
            return False
        if reference is not None and (reference.setting("output_voa_db") > 0).any():
            return reference.reads_after_voa
        voa_db = self.setting("output_voa_db")
        miss_db = self.port_dbm - with_ase_dbm(self.input_dbm) - self.gain_set_db
        is_telling = (voa_db > 0) & np.isfinite(miss_db) & (self.port_dbm > FLOOR_DBM)
        if not is_telling.any():
            return True
        return first_level(np.abs(miss_db + voa_db), is_telling) <= first_level(np.abs(miss_db), is_telling)

    def _is_lost(self, input_dbm: Array, reference: Self | None) -> Array:
        """Tell the polls with no signal at the input, at which a sound unit gives nothing."""
        usual_dbm = first_level(input_dbm, ~self.is_dark)
        if reference is not None:
            usual_dbm = np.fmax(usual_dbm, median_of(reference.input_dbm, reference.is_working))
        alarm = self.reading("los_alarm")
        is_weak = (input_dbm < LOST_DBM) | (input_dbm < usual_dbm - _SHUTDOWN_DB)
        has_shut_down = self.is_dark & is_weak & (alarm != 0)
        has_shut_down &= ~self._has_worked_at_such_input(input_dbm, is_weak)

        # An alarm is wrong if the input reads as usual. That takes two polls, since within a single one
        # the light may have gone between the reading of the input and that of the alarm.
        is_false_alarm = (alarm > 0) & self.is_dark & (self.input_dbm > usual_dbm - _USUAL_INPUT_DB)
        is_false_alarm &= beside(is_false_alarm)
        return ((alarm > 0) & ~is_false_alarm) | (input_dbm < FLOOR_DBM) | has_shut_down

    def _has_worked_at_such_input(self, input_dbm: Array, is_weak: Array) -> Array:
        """Tell the polls whose weak input is no reason to be dark, since the unit has amplified an input as weak."""
        is_weak_signal = is_weak & (input_dbm >= LOST_DBM)
        is_lit = is_weak_signal & ~self.is_dark & np.isfinite(self.gain_db)
        if is_lit.sum() < FIRST_POLLS:
            return np.zeros(len(self), bool)
        dark_input_dbm = median_of(input_dbm, is_weak_signal & self.is_dark)
        return is_weak_signal & (dark_input_dbm > median_of(input_dbm, is_lit) - _SAME_INPUT_DB)

    @cached_property
    def stated_mode(self) -> Array:
        """The control mode at each poll as the file gives it: `GAIN`, `POWER`, another, or ""."""
        if "holds_power" in self:
            return np.where(self.setting("holds_power") > 0, POWER, GAIN)
        return np.full(len(self), self.telemetry.mode)

    @cached_property
    def shown_mode(self) -> str:
        """The control mode that the readings show: `GAIN` if the output follows the input, `POWER` if it stays, or ""."""
        working = self.is_working
        input_dbm = with_ase_dbm(self.input_dbm[working])
        moved_db = spread(input_dbm)
        if moved_db < MOVED_DB:
            return ""
        if spread(self.output_dbm[working]) < _HELD_SHARE * moved_db:
            return POWER
        excess_db = self.output_dbm[working] - input_dbm - np.nan_to_num(self.gain_set_db[working])
        if spread(excess_db) < _FOLLOWING_SHARE * moved_db:
            return GAIN
        return ""

    def holds_the_output_of(self, reference: Self) -> bool:
        """Tell whether the input has moved since the reference, and the output has not."""
        inputs_dbm = [median_of(polls.input_dbm, polls.is_working) for polls in (self, reference)]
        outputs_dbm = [median_of(polls.output_dbm, polls.is_working) for polls in (self, reference)]
        moved_db = np.ptp(with_ase_dbm(np.array(inputs_dbm)))
        return bool(moved_db >= MOVED_DB and np.ptp(outputs_dbm) < _HELD_SHARE * moved_db)

    @cached_property
    def is_on_setting(self) -> Array:
        """The polls whose gain is the set one, as closely as a unit in constant gain keeps it."""
        referred_dbm = self.output_dbm - self.gain_set_db
        allowed_dbm = referred_dbm.clip(self.input_dbm, with_ase_dbm(self.input_dbm, _MOST_LIKELY_ASE_DBM))
        miss_db = referred_dbm - allowed_dbm
        reported_miss_db = self.reading("gain_db") - self.gain_set_db
        miss_db = np.where(np.isnan(reported_miss_db), miss_db, reported_miss_db)
        return np.abs(miss_db) < _ON_SETTING_DB

    @cached_property
    def is_restarting(self) -> Array:
        """The polls next to one with no input or with the pumps off, which may have caught the unit starting or stopping."""
        return beside(self.is_lost | self.is_off)

    @cached_property
    def motion_db(self) -> Array:
        """How far the input and the settings differ from a neighboring poll's.

        A unit's readings are not all taken at once, so one poll may seem to miss its target by as much.
        """
        output_voa_db = self.output_dbm - self.port_dbm
        steps_db = np.zeros(len(self) + 1)  # between the polls, and at the two ends
        for values in (self.input_dbm, self.gain_set_db, self.output_set_dbm, output_voa_db):
            steps_db[1:-1] += np.nan_to_num(np.abs(np.diff(values)))
        return np.maximum(steps_db[:-1], steps_db[1:])

    @cached_property
    def interval_s(self) -> float:
        """The usual time from one poll to the next. It is NaN for a single poll."""
        steps_s = np.diff(self.time_s)
        return median_of(steps_s, steps_s > 0)


def with_ase_dbm(input_dbm: Array, ase_dbm: float = USUAL_ASE_DBM) -> Array:
    """Return the input with the amplifier's own noise, which comes out with the same gain."""
    return to_db(from_db(input_dbm) + from_db(ase_dbm))


def beside(is_flagged: Array) -> Array:
    """Tell the polls that have a flagged neighbor."""
    is_beside = np.zeros(len(is_flagged), bool)
    is_beside[1:] |= is_flagged[:-1]
    is_beside[:-1] |= is_flagged[1:]
    return is_beside


def first_level(values: Array, where: Array) -> float:
    """Return what a reading was when the log began: its median over the first of these polls."""
    is_usable = where & ~np.isnan(values)
    return median_of(values, is_usable & (np.cumsum(is_usable) <= FIRST_POLLS))

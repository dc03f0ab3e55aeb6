"""Telemetry as operating points, each with its mean symptoms.

A symptom is a reading that a worn part moves, on a scale on which the effects of faults add up.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, Array, to_db
from fiberhil.diagnosis.amplifiers.checks.alarms import LEAST_CURRENT_MA
from fiberhil.diagnosis.amplifiers.polls import POWER, Polls, with_ase_dbm
from fiberhil.diagnosis.amplifiers.robust import (
    FINEST_DIGIT,
    filled,
    last_digit,
    noise_of,
    spread,
    without_spikes,
)

# What a probe adds to the module's own readings.
LAUNCH = "launch_dbm"
METER = "meter_dbm"
CURRENTS = ("pump1_current_ma", "pump2_current_ma")
PUMP_READINGS = (*CURRENTS, "pump1_backfacet_mw", "pump2_backfacet_mw")
SYMPTOMS = ("pd2_dbm", "pd3_dbm", "pd4_dbm", *PUMP_READINGS, "voa_drive_v", LAUNCH, METER)
_COOLER_CURRENTS = ("pump1_tec_current_ma", "pump2_tec_current_ma")
_NEAREST_TEMPERATURES = ("pump1_temperature_c", "pump2_temperature_c", "case_temperature_c")  # to a chip

# Polls are of one operating point if their inputs and their settings are so near each other.
_INPUT_STEP_DB = 0.5
_SETTING_STEP_DB = 0.05
_POLL_NOISE_DB = 0.03  # is assumed for a single poll, which cannot show its own noise
_ROOM_C = 25.0  # is assumed where no temperature is reported
_LEAST_PUMP_READING = 1e-4  # keeps the logarithm of an idle pump's reading finite
# A unit holds its output if that stays within a few counts while its input moves.
_UNMOVED_OUTPUT_DB = 0.05
_MOVED_INPUT_DB = 0.2
# Two windows read alike if most polls of one have a match in the other, and no symptom differs between those.
_MATCHED_SHARE = 0.8
_MATCHED_INPUT_DB = 0.06  # no symptom moves by more than the input does
_UNCHANGED_DB = 0.04  # half the smallest severity that is ever named, less a count
_WANDER_DB = 1.2  # over so wide a range of input, each symptom follows it in a straight line
# A symptom stays within this of that line. It is a third of the least wear that counts within a log.
_FOLLOWING_DB = 0.1
_LEAST_POLLS_FOR_NOISE = 8
_GOOD_MONITOR_DB = 0.014  # the noise of a good monitor, which the least error of a symptom allows for already
_WORST_MONITOR_DB = 0.15  # more is no noise, but an input that changes at every poll
_COARSE_ROUNDING_DB = 0.05  # half the last digit of a coarse power
# The simulated units can be solved within these ranges.
_SIMULATED_INPUTS_DBM = (-50, 25)
_SIMULATED_GAINS_DB = (3, 50)


class Conditions(NamedTuple):
    """What sets a healthy unit's readings. `held_dbm` is its output, where it holds that and not its gain."""

    gain_db: float
    tilt_db: float
    input_dbm: float
    case_c: float
    held_dbm: float | None

    def distance_db(self, other: Self) -> float:
        """Return how far apart two operating points are, in gain, tilt and input together."""
        gain_db = abs(self.gain_db - other.gain_db)
        return gain_db + abs(self.tilt_db - other.tilt_db) + abs(self.input_dbm - other.input_dbm)


class Point(NamedTuple):
    """The polls at one operating point: each symptom's mean [dB], and that mean's standard error.

    `uncooled_c` is as in a `Series`.
    """

    conditions: Conditions
    means_db: dict[str, float]
    errors_db: dict[str, float]
    polls: int
    uncooled_c: float | None = None


def in_db(name: str, values: Array) -> Array:
    """Return a symptom on the scale on which a fault adds the same at any level."""
    if name == "voa_drive_v":
        return 10 * (values / 3) ** 4  # about the loss that the drive asks for, which is 10 dB at 3 V
    if name in PUMP_READINGS:
        return to_db(values.clip(_LEAST_PUMP_READING))
    return values


@dataclass(frozen=True)
class Series:
    """The polls of a log that can show wear. Every array has a value for each of them.

    Attributes
    ----------
    gain_db : the set gain, or the signal's own where the unit holds its output.
    is_held : whether it holds its output: in constant power, at an output limit, or for lack of pump light.
    symptoms_db : by name; NaN where a poll lacks one.
    least_errors_db : by name, the error of coarse or noisy readings, which averaging does not reduce.
    uncooled_c : the temperature that the pumps follow if they have no cooler. It is NaN if none is reported, and
        None if they are known to have one.
    """

    time_s: Array
    gain_db: Array
    tilt_db: Array
    input_dbm: Array
    case_c: Array
    is_held: Array
    symptoms_db: dict[str, Array]
    least_errors_db: dict[str, float]
    uncooled_c: Array | None

    def __len__(self) -> int:
        return len(self.time_s)

    def points(self, rows: slice = slice(None), most: int | None = None) -> list[Point]:
        """Return the operating points among these polls, the longest held first.

        With `most`, the search stops after so many, counted from the last poll.
        """
        left = np.arange(len(self))[rows]
        points: list[Point] = []
        while len(left) and len(points) != most:
            is_here = self._is_alike(left, left[-1], _INPUT_STEP_DB)
            points.append(self._point(left[is_here]))
            left = left[~is_here]
        points.sort(key=lambda point: -point.polls)
        # Beside a point that was held for a while, a single poll was most likely taken during a change.
        if points and points[0].polls > 2:
            return [point for point in points if point.polls > 1]
        return points

    def _is_alike(self, polls: Array, others: Array, input_db: float) -> Array:
        """Tell whether polls are at the operating points of others, with inputs that are so near each other."""
        gain_db = np.where(self.is_held[others], input_db + _SETTING_STEP_DB, _SETTING_STEP_DB)
        return (
            (self.is_held[polls] == self.is_held[others])
            & (np.abs(self.gain_db[polls] - self.gain_db[others]) <= gain_db)
            & (np.abs(self.tilt_db[polls] - self.tilt_db[others]) <= _SETTING_STEP_DB)
            & (np.abs(self.input_dbm[polls] - self.input_dbm[others]) <= input_db)
        )

    def _point(self, polls: Array) -> Point:
        """Return the means of these polls."""
        means_db = {}
        errors_db = {}
        for name, series_db in self.symptoms_db.items():
            values_db = series_db[polls]
            values_db = values_db[~np.isnan(values_db)]
            if not len(values_db):
                continue
            noise_db = _POLL_NOISE_DB
            if len(values_db) > 1:  # from poll to poll, so that a slow drift does not count as noise
                steps_db = np.sort(np.abs(np.diff(values_db)))
                noise_db = steps_db[len(steps_db) // 2]
            means_db[name] = _robust_mean(values_db)
            errors_db[name] = float(np.hypot(noise_db / np.sqrt(len(values_db)), self.least_errors_db[name]))
        conditions = Conditions(
            gain_db=_robust_mean(self.gain_db[polls]),
            tilt_db=float(self.tilt_db[polls].mean()),
            input_dbm=_robust_mean(self.input_dbm[polls]),
            case_c=_robust_mean(self.case_c[polls]),
            held_dbm=means_db["pd4_dbm"] if self.is_held[polls[0]] else None,
        )
        uncooled_c = None
        if self.uncooled_c is not None:
            uncooled_c = _robust_mean(self.uncooled_c[polls])
        return Point(conditions, means_db, errors_db, len(polls), uncooled_c)

    def reads_alike(self, rows: slice, other_rows: slice) -> bool:
        """Tell whether these polls read as the others do at the same operating points. They then need no assessment."""
        polls = np.arange(len(self))[rows]
        others = np.arange(len(self))[other_rows]
        is_matched = self._is_alike(polls[:, None], others, _MATCHED_INPUT_DB)
        has_a_match = is_matched.sum(axis=1) > 0
        if has_a_match.mean() < _MATCHED_SHARE or not has_a_match[-1]:
            return False
        matches = is_matched[has_a_match]
        weights = matches / matches.sum(axis=1, keepdims=True)
        for series_db in self.symptoms_db.values():
            expected_db = weights @ without_spikes(filled(series_db[others]))
            seen_db = without_spikes(filled(series_db[polls]))[has_a_match]
            if abs((seen_db - expected_db).mean()) > _UNCHANGED_DB:
                return False
        return True

    def only_follows_its_input(self) -> bool:
        """Tell whether the input has wandered a little, and each symptom has followed it as a healthy unit's may."""
        input_dbm = without_spikes(self.input_dbm)
        if np.ptp(input_dbm) > _WANDER_DB:
            return False
        moves_db = input_dbm - input_dbm.mean()
        for series_db in self.symptoms_db.values():
            seen_db = without_spikes(filled(series_db))
            slope = (moves_db @ seen_db) / (moves_db @ moves_db + len(self) * FINEST_DIGIT**2)
            unexplained_db = seen_db - np.clip(slope, 0, 1) * moves_db
            if not np.ptp(unexplained_db) < _FOLLOWING_DB:  # also if it is NaN
                return False
        return True


def _robust_mean(values: Array) -> float:
    return float(without_spikes(values).mean())


def shows_wear(polls: Polls) -> bool:
    """Tell whether a log can show a worn part. The controller holds the output, so wear shows only in the current."""
    has_a_target = "gain_set_db" in polls or "pd4_dbm" in polls
    return "pd1_dbm" in polls and has_a_target and bool(running_pumps(polls))


def running_pumps(polls: Polls) -> list[str]:
    """Return the names of the currents that a unit reports. One with a single pump may give 0 for the second."""
    return [name for name in CURRENTS if name in polls and (polls.reading(name) > LEAST_CURRENT_MA).any()]


def series_of(polls: Polls, other: Polls) -> Series:
    """Return what can show wear in a log that is to be compared with another log of the same unit, or with itself."""
    currents = [name for name in running_pumps(polls) if name in running_pumps(other)]
    is_held = _holds_its_output(polls, other)
    signal_gain_db = polls.output_dbm - with_ase_dbm(polls.input_dbm)
    gain_db = np.where(is_held, signal_gain_db, polls.gain_set_db)

    is_used = polls.is_in_service & ~polls.is_restarting
    is_used &= _is_within(polls.input_dbm, _SIMULATED_INPUTS_DBM) & _is_within(gain_db, _SIMULATED_GAINS_DB)
    for name in currents:
        is_used &= polls.reading(name) > LEAST_CURRENT_MA

    # An error in the input's reading is an error in every symptom, since polls are sorted into points by that reading.
    input_dbm = polls.input_dbm[is_used]
    input_error_db = max(_rounding_db("pd1_dbm", input_dbm), _monitor_noise_db(input_dbm))
    symptoms_db = {}
    least_errors_db = {}
    for name in _symptoms_of(polls, currents):
        values = polls.output_dbm if name == "pd4_dbm" else polls.reading(name)
        symptoms_db[name] = in_db(name, values[is_used])
        least_errors_db[name] = max(_rounding_db(name, values[is_used]), input_error_db)

    case_c = polls.reading("case_temperature_c")
    return Series(
        time_s=polls.time_s[is_used],
        gain_db=gain_db[is_used],
        tilt_db=np.nan_to_num(polls.setting("tilt_set_db"))[is_used],
        input_dbm=input_dbm,
        case_c=np.nan_to_num(filled(case_c), nan=_ROOM_C)[is_used],
        is_held=is_held[is_used],
        symptoms_db=symptoms_db,
        least_errors_db=least_errors_db,
        uncooled_c=_uncooled_c(polls, other, is_used),
    )


def _uncooled_c(polls: Polls, other: Polls, is_used: Array) -> Array | None:
    """Return the temperature that pumps with no cooler would follow, from a reading that both logs have."""
    for name in _COOLER_CURRENTS:
        if (np.abs(polls.reading(name)) > 0).any():  # a unit with no cooler may give 0
            return None
    for name in _NEAREST_TEMPERATURES:
        if np.isfinite(polls.reading(name)).any() and np.isfinite(other.reading(name)).any():
            return filled(polls.reading(name))[is_used]
    return np.full(np.count_nonzero(is_used), np.nan)


def _is_within(values: Array, allowed: tuple[float, float]) -> Array:
    lowest, highest = allowed
    return (values >= lowest) & (values <= highest)


def _symptoms_of(polls: Polls, currents: list[str]) -> list[str]:
    """Return the symptoms that a log has, without those of a pump whose current is not among `currents`.

    Such a pump's back facet is kept if it shows light.
    """
    names = []
    for name in SYMPTOMS:
        if name not in polls:
            continue
        pump, _, _ = name.partition("_")
        is_of_an_idle_pump = name in PUMP_READINGS and f"{pump}_current_ma" not in currents
        if is_of_an_idle_pump and (name in CURRENTS or not (polls.reading(name) > 0).any()):
            continue
        names.append(name)
    return names


def _monitor_noise_db(values_db: Array) -> float:
    """Return the noise of a monitor, where that is more than a good one has. A wander or a step does not count."""
    if len(values_db) < _LEAST_POLLS_FOR_NOISE:
        return 0.0
    noise_db = noise_of(values_db)
    if not _GOOD_MONITOR_DB < noise_db < _WORST_MONITOR_DB:
        return 0.0
    return noise_db


def _rounding_db(name: str, values: Array) -> float:
    """Return half the last digit of coarse readings, in dB."""
    if not np.isfinite(values).any():
        return 0.0
    digit = last_digit(values)
    if name in CURRENTS:
        return digit / 2 / float(np.nanmedian(values)) / NEPER_PER_DB
    if name.endswith("_dbm") and digit > FINEST_DIGIT:
        return _COARSE_ROUNDING_DB
    return 0.0


def _holds_its_output(polls: Polls, other: Polls) -> Array:
    """Tell the polls at which the unit holds its output and not its gain, going by both of its logs."""
    if "pd4_dbm" not in polls or "pd4_dbm" not in other:
        return np.isnan(polls.gain_set_db)
    holds_gain = polls.is_on_setting.copy()
    if other.is_on_setting.mean() > 0.5:
        holds_gain |= polls.reading("gain_alarm") > 0  # it tries for its gain, and cannot

    # In constant power, the gain may pass its idle setting by chance.
    inputs_dbm = np.append(polls.input_dbm[polls.is_working], other.input_dbm[other.is_working])
    outputs_dbm = np.append(polls.output_dbm[polls.is_working], other.output_dbm[other.is_working])
    output_stays = spread(outputs_dbm) < _UNMOVED_OUTPUT_DB and spread(inputs_dbm) > _MOVED_INPUT_DB
    reports_its_gain = "gain_db" in polls and polls.is_on_setting.all() and other.is_on_setting.all()
    if output_stays and not reports_its_gain:
        holds_gain[:] = False
    return ~holds_gain | (polls.stated_mode == POWER) | np.isnan(polls.gain_set_db)

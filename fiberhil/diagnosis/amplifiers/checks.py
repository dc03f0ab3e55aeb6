"""What an amplifier's input and output power show by themselves, with no reference."""

from collections.abc import Mapping

import numpy as np

from fiberhil.core.telemetry import LOST_DBM, OUTPUT_TARGET, POWERS, Telemetry
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.diagnosis.amplifiers.spells import Marks, marked

_NO_SIGNAL_DBM = -45.0  # whatever comes out then is ASE
FIRST_POLLS = 10  # of a log, which stand for a reference where there is none
_FALL_DB = 3.0  # half the power; a setting that no column gives is seldom changed by so much
_TARGET_DB = 1.0  # as a module's own alarm allows
_MOST_ASE_DBM = -20.0  # referred to the input: a noise figure of 12 dB over the whole band
_LEAST_LIMIT_DBM = 16.0  # no line amplifier's output is limited lower
_AT_LIMIT_DB = 0.3  # how near its limit an output then stays
_ON_SETTING_DB = 0.1  # how near a unit in constant gain keeps to it
_LIKELY_ASE_DBM = -24.0  # referred to the input; the real units that we have seen have less
_SHORT_DB = 0.05  # a few counts of a detector
_MOVED_DB, _HELD_SHARE = 0.5, 0.15  # an output that follows so little of such a move of the input is held


def has_powers(record: object) -> bool:
    return isinstance(record, Telemetry) and set(POWERS) <= set(record.names)


def spread(values: Array) -> float:
    return float(np.ptp(np.quantile(values, [0.05, 0.95])))


def is_working(telemetry: Telemetry) -> Array:
    return telemetry["pd4_dbm"] > telemetry["pd1_dbm"]


def holds_power(telemetry: Telemetry) -> bool | None:
    """Tell constant power from constant gain. None where the input has not moved, or ASE would hide that it has."""
    if telemetry.mode:
        return telemetry.mode == "power"
    if "gain_set_db" not in telemetry.names and OUTPUT_TARGET in telemetry.names:
        return True
    working = is_working(telemetry)
    input_dbm, output_dbm = (telemetry[name][working] for name in POWERS)
    if not working.any() or spread(to_db(from_db(input_dbm) + from_db(_MOST_ASE_DBM - 10))) < _MOVED_DB:
        return None
    return spread(output_dbm) < _HELD_SHARE * spread(input_dbm)


def follows_its_setting(columns: Telemetry | Mapping[str, Array]) -> Array:
    if "gain_set_db" not in columns:
        return np.zeros(len(columns["pd1_dbm"]), bool)
    if "gain_db" in columns:
        return np.abs(columns["gain_db"] - columns["gain_set_db"]) < _ON_SETTING_DB
    referred_dbm = columns["pd4_dbm"] - columns["gain_set_db"]
    most_dbm = to_db(from_db(columns["pd1_dbm"]) + from_db(_LIKELY_ASE_DBM))
    return np.abs(referred_dbm - referred_dbm.clip(columns["pd1_dbm"], most_dbm)) < _ON_SETTING_DB


def at_its_limit(telemetry: Telemetry) -> Array:
    """A unit lowers its gain to keep its output under a limit."""
    if "output_limited" in telemetry.names:
        return telemetry["output_limited"] > 0
    output_dbm = telemetry["pd4_dbm"]
    return output_dbm > max(output_dbm.max() - _AT_LIMIT_DB, _LEAST_LIMIT_DBM)


def is_held_down(telemetry: Telemetry) -> Array:
    """Tell the polls that are at the limit for sure: their gain is short of its setting."""
    if "output_limited" in telemetry.names or "gain_set_db" not in telemetry.names:
        return at_its_limit(telemetry) & ("output_limited" in telemetry.names)
    short_db = telemetry["pd1_dbm"] + telemetry["gain_set_db"] - telemetry["pd4_dbm"]
    return at_its_limit(telemetry) & (short_db > _SHORT_DB)


def dark(telemetry: Telemetry) -> Marks:
    input_dbm, output_dbm = (telemetry[name] for name in POWERS)
    is_lost = telemetry["los_alarm"] > 0 if "los_alarm" in telemetry.names else input_dbm < LOST_DBM
    is_dark = ~is_working(telemetry)
    return {
        "no-output": marked(is_dark & ~is_lost, output_dbm),
        "low-input": marked((is_dark & is_lost) | (input_dbm < _NO_SIGNAL_DBM), input_dbm),
    }


def plain_marks(telemetry: Telemetry) -> Marks:
    miss_db = _miss_db(telemetry)
    is_missed = is_working(telemetry) & (np.abs(miss_db) > _TARGET_DB)
    if "gain_alarm" in telemetry.names:  # the unit knows its own mode
        is_missed &= telemetry["gain_alarm"] > 0
    marks = {**dark(telemetry), "target-missed": marked(is_missed, miss_db)}
    if "pump_alarm" in telemetry.names:
        marks["pump-limit"] = marked(telemetry["pump_alarm"] > 0, telemetry["pump_alarm"])
    return marks


def falls(telemetry: Telemetry) -> Marks:
    """Where no column gives a target, the log's beginning does. A unit holds either its gain or its output."""
    if {"gain_set_db", OUTPUT_TARGET} & set(telemetry.names):
        return {}
    held_db = np.array([telemetry["pd4_dbm"], telemetry["pd4_dbm"] - telemetry["pd1_dbm"]])
    fall_db = (np.median(held_db[:, :FIRST_POLLS], axis=1, keepdims=True) - held_db).min(axis=0)
    has_fallen = (fall_db > _FALL_DB) & is_working(telemetry) & (telemetry["pd1_dbm"] > LOST_DBM)
    return {"output-fell": marked(has_fallen, fall_db)}


def has_a_guessed_mode(telemetry: Telemetry) -> bool:
    """It holds an output that no column asks for, and not the gain that one does."""
    is_stated = bool(telemetry.mode) or OUTPUT_TARGET in telemetry.names
    return not is_stated and "gain_set_db" in telemetry.names and bool(holds_power(telemetry))


def _miss_db(telemetry: Telemetry) -> Array:
    """Return how far the output lies outside what its target allows. With both targets, either may be the one in use."""
    (input_dbm, output_dbm), is_held = (telemetry[name] for name in POWERS), holds_power(telemetry)
    misses_db = []
    if OUTPUT_TARGET in telemetry.names and is_held is not False:
        misses_db.append(output_dbm - telemetry[OUTPUT_TARGET])
    elif is_held:
        misses_db.append(output_dbm - np.median(output_dbm))
    if "gain_set_db" in telemetry.names and not is_held:
        least_dbm = np.where(at_its_limit(telemetry), -np.inf, input_dbm + telemetry["gain_set_db"])
        most_dbm = to_db(from_db(input_dbm) + from_db(_MOST_ASE_DBM)) + telemetry["gain_set_db"]
        misses_db.append(output_dbm - output_dbm.clip(least_dbm, most_dbm))
    return min(misses_db, key=lambda miss_db: np.median(np.abs(miss_db)), default=np.zeros(len(output_dbm)))

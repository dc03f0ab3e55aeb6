"""Find readings that no amplifier gives, and work out which unit of measure they are probably in.

The limits here are assumed from general knowledge of amplifiers. They are wide on purpose: a faulty amplifier must
stay within them.
"""

import functools

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import MAX_READING, NO_POWER_DBM, POWERS, Telemetry
from fiberhil.core.units import Array, to_db, unit_of
from fiberhil.formats.table import column_option
from fiberhil.formats.telemetry.readings import FLAGS

# For each unit of measure, the range that a module can report, however faulty it is. No line amplifier gives 10 W.
# Monitors have floors down to -128 dBm, and a gain that is computed from such a floor is as low.
_RANGES = {"dBm": (-130, 40), "dB": (-150, 110), "mA": (-5000, 20_000), "°C": (-80, 180), "V": (-100, 100)}
_MAX_GAIN_DB = 60
_GAIN_RANGE_DB = (-150, _MAX_GAIN_DB)
_DARK_INPUT_DBM = -70
_MAX_ASE_DBM = 10  # the most that an amplifier gives with a dark input
_LOW_FLOORS_DBM = (-100, -120, -127, -128)  # what some monitors read in the dark
_MIN_WORKING_GAIN_DB = 5
_GAIN_TOLERANCE_DB = 1.5  # ASE makes a module's own gain differ by up to this from the ratio of its powers
_GAIN_SHORTFALL_DB = 3  # at its output limit, a healthy amplifier may fall this far short of its setting
_MAX_USUAL_OUTPUT_DBM = 26
_MAX_USUAL_INPUT_MW = 1.0
_FILLERS = (0, -1)  # what managers write in every column of a poll that got no answer
_STEP_NAMES = {0.1: "tenths", 0.01: "hundredths"}


@functools.cache
def _limits(names: tuple[str, ...]) -> Array:
    """Return the lowest and the highest value of each reading, with the shape (2, readings)."""
    widest_range = (-int(MAX_READING), int(MAX_READING))
    ranges = []
    for name in names:
        if name in ("gain_db", "gain_set_db"):
            ranges.append(_GAIN_RANGE_DB)
        else:
            ranges.append(_RANGES.get(unit_of(name), widest_range))
    return np.array(ranges).T


def impossible_values(telemetry: Telemetry) -> Array:
    """Return a mask of the values that no module can have measured.

    If most values of a power or a gain are impossible, the column is in another unit, and `InputError` is raised.
    """
    lowest, highest = _limits(telemetry.names)
    is_impossible = (telemetry.values < lowest) | (telemetry.values > highest)
    for column in np.flatnonzero(is_impossible.any(axis=0)):
        name = telemetry.names[column]
        unit = unit_of(name)
        known = telemetry[name][~np.isnan(telemetry[name])]
        impossible = telemetry[name][is_impossible[:, column]]
        if unit in ("dBm", "dB") and 2 * len(impossible) > len(known):
            hint = _unit_hint(telemetry, unit, known, lowest[column], highest[column])
            raise InputError(
                f"{name} = {impossible[0]:.10g} is out of range; allowed: {lowest[column]} to {highest[column]} "
                f"{unit}.{hint}"
            )
    return is_impossible


def _unit_hint(telemetry: Telemetry, unit: str, values: Array, lowest: float, highest: float) -> str:
    """Return a sentence that names the unit which these out-of-range values are probably in. It may be empty."""
    has_fractions = (values % 1).any()
    if unit == "dBm" and has_fractions and (values >= 0).all():
        return " It seems to be in mW; if so, end the header in (mW)"
    for step, step_name in _STEP_NAMES.items():
        if lowest <= step * np.median(values) <= highest:
            hint = f" It seems to be in {step_name} of a {unit}; if so, end the header in ({step:g} {unit})"
            if unit == "dBm" and (telemetry.reading("pd1_dbm") > 0).all():
                hint += ", or in (µW) if it is that"
            return hint
    return ""


def filler_values(telemetry: Telemetry) -> Array:
    """Return a mask of the values that only fill a poll which got no answer.

    Such a poll has both powers at exactly 0, or both at -1. Its measurements with that same value are fillers.
    """
    input_dbm = telemetry.reading("pd1_dbm")
    is_unanswered = np.isin(input_dbm, _FILLERS) & (telemetry.reading("pd4_dbm") == input_dbm)
    is_measurement = np.array([name not in FLAGS for name in telemetry.names])
    equals_the_filler = telemetry.values == input_dbm[:, None]
    return is_unanswered[:, None] & is_measurement & equals_the_filler


def refuse_other_power_units(telemetry: Telemetry, headers: dict[str, str], is_surely_dbm: bool) -> None:
    """Refuse powers that are within range, and yet seem to be in mW or in tenths of a dBm.

    Parameters
    ----------
    telemetry : one amplifier's readings.
    headers : the table's own header for each of `POWERS`.
    is_surely_dbm : whether the headers say so, or some power in the table is negative.
    """
    polls = telemetry.having(*POWERS)
    if len(polls.time_s):
        _refuse_tenths(polls["pd1_dbm"], polls["pd4_dbm"])
        _refuse_milliwatts(polls, headers, is_surely_dbm)


def _refuse_tenths(input_dbm: Array, output_dbm: Array) -> None:
    """Refuse powers that are mostly whole numbers, and that no amplifier gives if they are dBm."""
    has_light = (input_dbm != NO_POWER_DBM) & (output_dbm != NO_POWER_DBM)
    is_whole = (input_dbm % 1 == 0) & (output_dbm % 1 == 0)
    has_too_much_ase = (input_dbm < _DARK_INPUT_DBM) & (output_dbm > _MAX_ASE_DBM)
    has_too_much_gain = (output_dbm - input_dbm > _MAX_GAIN_DB) & (output_dbm > _MAX_USUAL_OUTPUT_DBM)
    is_under_any_floor = (input_dbm < NO_POWER_DBM) & ~np.isin(input_dbm, _LOW_FLOORS_DBM)
    is_implausible = has_too_much_ase | has_too_much_gain | is_under_any_floor
    if (has_light & is_whole & is_implausible).mean() > 0.5:
        raise InputError(
            f"an input of {input_dbm[0]:g} and an output of {output_dbm[0]:g} seem to be in tenths of a dBm; "
            "if so, end their headers in (0.1 dBm)"
        )


def _refuse_milliwatts(polls: Telemetry, headers: dict[str, str], is_surely_dbm: bool) -> None:
    powers = polls.values[:, [unit_of(name) == "dBm" for name in polls.names]]
    if ((powers < 0) & (powers != NO_POWER_DBM)).any():  # no power in mW is negative
        return
    positive = polls.at((polls["pd1_dbm"] > 0) & (polls["pd4_dbm"] > 0))
    if not len(positive.time_s):
        return
    inputs = positive["pd1_dbm"]
    outputs = positive["pd4_dbm"]
    example = f"an input of {inputs[0]:g} and an output of {outputs[0]:g}"
    milliwatts_option = column_option(pd1_mw=headers["pd1_dbm"], pd4_mw=headers["pd4_dbm"])
    fitting_unit = _unit_that_fits_the_gain(positive)
    if fitting_unit == "mW":
        raise InputError(f"{example} seem to be in mW; if so, add {milliwatts_option}")
    may_be_milliwatts = inputs.max() < _MAX_USUAL_INPUT_MW or outputs.max() > _MAX_USUAL_OUTPUT_DBM
    if may_be_milliwatts and fitting_unit != "dBm" and not is_surely_dbm:
        raise InputError(
            f"{example} may be in mW or in dBm; add {milliwatts_option}, or else {column_option(**headers)}"
        )


def _unit_that_fits_the_gain(polls: Telemetry) -> str | None:
    """Return "dBm" or "mW", whichever makes the powers agree with the gain. None if that does not decide.

    The gain is the one that the module reports or is set to. Without either, it is that of any working amplifier.
    """
    gain_if_dbm_db = polls["pd4_dbm"] - polls["pd1_dbm"]
    gain_if_milliwatts_db = to_db(polls["pd4_dbm"] / polls["pd1_dbm"])
    for name in ("gain_db", "gain_set_db"):
        stated_gain_db = polls.reading(name)
        dbm_share = np.mean(np.abs(gain_if_dbm_db - stated_gain_db) < _GAIN_SHORTFALL_DB)
        milliwatts_share = np.mean(np.abs(gain_if_milliwatts_db - stated_gain_db) < _GAIN_TOLERANCE_DB)
        if dbm_share > milliwatts_share:
            return "dBm"
        if milliwatts_share > dbm_share:
            return "mW"
    if gain_if_dbm_db.max() < _MIN_WORKING_GAIN_DB < np.median(gain_if_milliwatts_db):
        return "mW"
    return None

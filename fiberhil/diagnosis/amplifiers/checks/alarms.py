"""The unit's own alarms, and the limits on its temperatures, supply, return loss and pump currents."""

import numpy as np

from fiberhil.core.faults import PUMP_FAULTS
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.episodes import Flags, Latching
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls, first_level
from fiberhil.diagnosis.amplifiers.robust import median_of
from fiberhil.diagnosis.findings import Finding

LEAST_CURRENT_MA = 1.0  # a pump that draws less is off, or is not fitted
_NEAR_LIMIT_SHARE = 0.95  # a module raises its own pump alarm from this share of the current limit
_COOLED_WITHIN_C = 3.0  # a working cooler holds its chip far closer than this
# The usual supplies of modules and of shelves, each with the range that equipment is specified for [V].
_RAILS_V = {3.3: (3.0, 3.6), 5: (4.6, 5.4), 12: (10.8, 13.2), 24: (20.0, 30.0), 48: (40.5, 60.0)}
_CODES_OF_ALARMS = {"gain_alarm": "gain-alarm", "pump_alarm": "pump-limit", "other_alarm": "alarm"}
# The readings that each group of limits needs.
_WHAT_LIMITS_NEED = {
    "temperatures": (
        "pump1_temperature_c",
        "pump2_temperature_c",
        "case_temperature_c",
        "coil_temperature_c",
    ),
    "supply": ("supply_voltage_v",),
    "return loss": ("return_loss_db",),
    "alarms": ("los_alarm", "gain_alarm", "pump_alarm", "other_alarm"),
}


def check(polls: Polls, reference: Polls | None, limits: AmplifierLimits) -> Outcome:
    """Pass on each alarm that the unit raises, and hold each reading that it has to its limits."""
    outcome = Outcome(_own_alarms(polls))
    for pump in PUMP_FAULTS:
        if f"{pump}_current_ma" in polls:
            outcome.add(_check_current(polls, reference, pump, limits))
        if f"{pump}_temperature_c" in polls:
            outcome.flags.append(_check_chip(polls, reference, f"{pump}_temperature_c", limits))
    for name, allowed_c in (
        ("case_temperature_c", limits.case_temperature_c),
        ("coil_temperature_c", limits.coil_temperature_c),
    ):
        if name in polls:
            values = polls.reading(name)
            outcome.flags.append(_flags("temperature", name, values, _is_outside(values, allowed_c)))
    if "supply_voltage_v" in polls:
        outcome.flags.append(_check_supply(polls, reference, limits))
    if "return_loss_db" in polls:
        outcome.flags.append(_check_return_loss(polls, limits))

    lacking = []
    for group, names in _WHAT_LIMITS_NEED.items():
        if not any(name in polls for name in names):
            lacking.append(group)
    if lacking:
        outcome.notes.append(Finding("not-reported", subject=", ".join(lacking)))
    return outcome


def current_limit_ma(polls: Polls, pump: str, limits: AmplifierLimits) -> float | None:
    """Return a pump's current limit [mA]: the lower of the user's and the one that the unit reports, or None."""
    stated_ma = limits.pump_limit_ma
    if pump == "pump2":
        stated_ma = limits.pump2_limit_ma or stated_ma
    reported_ma = polls.setting(f"{pump}_limit_ma", unset_up_to=0)[-1]
    limit_ma = float(np.fmin(stated_ma or np.nan, reported_ma))
    if np.isnan(limit_ma):
        return None
    return limit_ma


def _own_alarms(polls: Polls) -> list[Flags]:
    is_idle = polls.is_lost | polls.is_off
    flags = []
    for name, code in _CODES_OF_ALARMS.items():
        if name not in polls:
            continue
        alarm = polls.reading(name)
        is_checked = ~np.isnan(alarm)
        # With no input, a sound unit raises these too. But if it never had an input, its alarm may be the only clue.
        if name == "gain_alarm" or (name == "other_alarm" and not is_idle.all()):
            is_checked &= ~is_idle
        flags.append(
            Flags(code, Latching.AT_ONCE, is_checked, alarm > 0, alarm, is_excusable=polls.is_restarting)
        )
    return flags


def _is_outside(values: Array, allowed: tuple[float, float]) -> Array:
    lowest, highest = allowed
    return (values < lowest) | (values > highest)


def _flags(code: str, subject: str, values: Array, is_found: Array, limit: float | None = None) -> Flags:
    """Return the flags of a reading that is outside its limits."""
    is_checked = ~np.isnan(values)
    return Flags(
        code, Latching.IF_CONFIRMED, is_checked, is_found, values, is_gross=True, subject=subject, limit=limit
    )


def _earlier_levels(polls: Polls, reference: Polls | None, name: str) -> list[float]:
    """Return what a reading was when the log began, and in the reference."""
    levels = [first_level(polls.reading(name), polls.is_in_service)]
    if reference is not None:
        levels.append(median_of(reference.reading(name), reference.is_in_service))
    return levels


def _check_current(polls: Polls, reference: Polls | None, pump: str, limits: AmplifierLimits) -> Outcome:
    name = f"{pump}_current_ma"
    current_ma = polls.reading(name)
    outcome = Outcome()
    limit_ma = current_limit_ma(polls, pump, limits)
    if limit_ma is not None:
        is_near = current_ma > _NEAR_LIMIT_SHARE * limit_ma
        outcome.flags.append(_flags("pump-limit", "", current_ma, is_near))
    elif "pump_alarm" not in polls:
        outcome.notes.append(Finding("no-pump-limit"))
    if any(level_ma > LEAST_CURRENT_MA for level_ma in _earlier_levels(polls, reference, name)):
        at_work_ma = np.where(polls.is_working, current_ma, np.nan)
        outcome.flags.append(_flags("pump-stopped", pump, at_work_ma, at_work_ma <= LEAST_CURRENT_MA))
    return outcome


def _check_chip(polls: Polls, reference: Polls | None, name: str, limits: AmplifierLimits) -> Flags:
    """Flag a pump's chip that is outside its limits, or that has left the temperature at which it was held.

    The second shows a dead cooler long before the first. A chip with no cooler follows its case, and is not flagged.
    """
    chip_c = polls.reading(name)
    if not np.nan_to_num(chip_c).any():  # a unit with one pump gives 0 for the second
        chip_c[:] = np.nan
    chip_c[polls.is_off] = np.nan  # its cooler may be off too
    case_c = polls.reading("case_temperature_c")
    is_found = _is_outside(chip_c, limits.pump_temperature_c)
    chip_levels_c = _earlier_levels(polls, reference, name)
    case_levels_c = _earlier_levels(polls, reference, "case_temperature_c")
    for usual_chip_c, usual_case_c in zip(chip_levels_c, case_levels_c, strict=True):
        moved_c = chip_c - usual_chip_c
        follows_the_case = np.abs(moved_c - (case_c - usual_case_c)) < _COOLED_WITHIN_C
        is_found |= polls.is_in_service & (np.abs(moved_c) > _COOLED_WITHIN_C) & ~follows_the_case
    return _flags("temperature", name, chip_c, is_found)


def _check_supply(polls: Polls, reference: Polls | None, limits: AmplifierLimits) -> Flags:
    """Flag a supply outside its limits. By default those are of the usual supply that is nearest to its earlier level."""
    supply_v = np.abs(polls.reading("supply_voltage_v"))  # a shelf's is negative
    if limits.supply_voltage_v is not None:
        return _flags("supply", "", supply_v, _is_outside(supply_v, limits.supply_voltage_v))
    earlier_v = _earlier_levels(polls, reference, "supply_voltage_v")
    levels_v = [abs(level_v) for level_v in earlier_v if np.isfinite(level_v)]
    if not levels_v:
        levels_v = [median_of(supply_v, supply_v >= 0)]
    is_found = np.zeros(len(polls), bool)
    for level_v in levels_v:
        rail_v = min(_RAILS_V, key=lambda rail_v: abs(level_v / rail_v - 1))
        is_found |= _is_outside(supply_v, _RAILS_V[rail_v])
    return _flags("supply", "", supply_v, is_found)


def _check_return_loss(polls: Polls, limits: AmplifierLimits) -> Flags:
    """The return loss is measured with the unit's own light. Some units give it as a reflectance, which is negative."""
    loss_db = np.where(polls.is_in_service, np.abs(polls.reading("return_loss_db")), np.nan)
    return _flags("return-loss", "", loss_db, loss_db < limits.return_loss_db, limits.return_loss_db)

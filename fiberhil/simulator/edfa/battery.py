"""The cases on which a controller is tried: a scenario's own event, or a battery of drops and adds."""

from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError, about
from fiberhil.core.units import to_db
from fiberhil.simulator.edfa.design import AmplifierDesign
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.edfa.transient_settings import Battery, Transient

# The output lies this far under its limit, so that the set gain is the gain to hold.
_HEADROOM_DB = 3.0
# By default, half of the channels survive a drop, and then a tenth.
_SURVIVING_SHARES = (0.5, 0.1)
# A single channel cannot be dropped, so its power steps by the same amounts.
_SINGLE_CHANNEL_STEPS_DB = (3.0, 10.0)


class Case(NamedTuple):
    """An event, and the operating point at which the amplifier rests before it."""

    name: str
    operation: Operation
    event: Transient


def own_case(scenario: AmplifierScenario, event: Transient) -> Case:
    """Return the case in which this event happens at the scenario's own operating point."""
    return Case(_name(event, len(scenario.channels.frequencies_thz())), scenario.operation, event)


def _name(event: Transient, channels: int) -> str:
    parts = []
    if event.drop:
        parts.append(f"drop {len(set(event.drop))} of {channels}")
    if event.add:
        parts.append(f"add {len(set(event.add))} of {channels}")
    if event.input_step_db:
        parts.append(f"input {event.input_step_db:+g} dB")
    if event.fault:
        parts.append(f"{event.fault} {event.severity_db:g} dB")
    return ", ".join(parts)


def battery_cases(scenario: AmplifierScenario) -> list[Case]:
    """Return a drop and an add for each gain and each set of survivors, in constant gain."""
    battery = scenario.battery or Battery()
    design = scenario.amplifier
    gains_db = battery.gain_db or _usual_gains_db(design)
    cases = []
    with about("battery"):
        in_range("gain_db", gains_db, design.gain_min_db, design.gain_max_db)
        output_dbm = design.output_limit_dbm - _HEADROOM_DB
        if battery.output_dbm is not None:
            output_dbm = float(in_range("output_dbm", battery.output_dbm, -10, design.output_limit_dbm))
        for gain_db in gains_db:
            full_load = Operation(
                gain_db=gain_db,
                input_dbm=min(round(output_dbm - gain_db, 2), design.input_max_dbm),
                tilt_db=scenario.operation.tilt_db,
                temperature_c=scenario.operation.temperature_c,
            )
            cases += _cases_at(scenario, battery, full_load)
    return cases


def _usual_gains_db(design: AmplifierDesign) -> list[float]:
    """Return the lowest, the middle and the highest gain. For a twin, those are among the gains it was fitted on."""
    lowest_db, highest_db = design.calibration.fitted_gain_db or (design.gain_min_db, design.gain_max_db)
    middle_db = round((lowest_db + highest_db) / 2)
    return sorted({lowest_db, min(max(middle_db, lowest_db), highest_db), highest_db})


def _cases_at(scenario: AmplifierScenario, battery: Battery, full_load: Operation) -> list[Case]:
    """Return the drops and adds at one gain. `full_load` is the operating point with every channel lit."""
    channels = len(scenario.channels.frequencies_thz())
    timing = battery.model_dump(include={"at_us", "edge_us", "duration_ms"})

    def case(start: Operation, **change: Any) -> Case:
        event = Transient(**change, **timing)
        return Case(_name(event, channels), start, event)

    cases = []
    if channels == 1 and battery.survivors is None:
        for step_db in _SINGLE_CHANNEL_STEPS_DB:
            light_load = full_load.updated(input_dbm=full_load.input_dbm - step_db)
            _check_still_lit(scenario, full_load, light_load.input_dbm)
            cases.append(case(full_load, input_step_db=-step_db))
            cases.append(case(light_load, input_step_db=step_db))
        return cases

    for survivors in battery.survivors or _usual_survivors(channels):
        in_range("survivors", survivors, 1, channels)
        switched = tuple(channel for channel in range(1, channels + 1) if channel not in survivors)
        if not switched:
            raise InputError("survivors names every channel, so none is left to drop")
        left_db = float(to_db(scenario.channels.shares(dark=switched).sum()))
        _check_still_lit(scenario, full_load, full_load.input_dbm + left_db)
        cases.append(case(full_load, drop=switched))
        cases.append(case(full_load, add=switched))
    return cases


def _usual_survivors(channels: int) -> list[tuple[int, ...]]:
    """Return the default sets of surviving channels, counted from 1. Each is spread evenly over the band."""
    sets: list[tuple[int, ...]] = []
    for share in _SURVIVING_SHARES:
        count = max(round(share * channels), 1)
        middles = (np.arange(count) + 0.5) * channels // count
        survivors = tuple(int(middle) + 1 for middle in middles)
        if survivors not in sets:
            sets.append(survivors)
    return sets


def _check_still_lit(scenario: AmplifierScenario, full_load: Operation, left_dbm: float) -> None:
    lost_dbm = scenario.amplifier.los_threshold_dbm
    if left_dbm <= lost_dbm:
        raise InputError(
            f"at a gain of {full_load.gain_db:g} dB a drop leaves {left_dbm:.1f} dBm, and the signal is lost at "
            f"{lost_dbm:g} dBm; raise output_dbm, name more survivors, or leave that gain_db out"
        )

"""The work of `bench check`: ask an instrument all that a campaign would ask, and change nothing."""

from typing import Any, NamedTuple

from fiberhil.core.errors import FiberhilError, InstrumentError
from fiberhil.core.units import unit_of
from fiberhil.instruments import mismatch, records, safety
from fiberhil.instruments.drivers.base import Driver
from fiberhil.instruments.drivers.roles import Edfa, PowerMeter
from fiberhil.instruments.register_map import RegisterMap
from fiberhil.instruments.rig import Rig, TelemetryReader, blamed_on_driver, register_values

# Assumed bounds on any erbium amplifier: 100 W, 30 A, and the temperatures that its parts survive.
# A reading beyond them has a wrong unit or scale.
_POSSIBLE = {"dBm": (-99.0, 50.0), "mA": (-30_000.0, 30_000.0), "°C": (-60.0, 150.0)}


class Survey(NamedTuple):
    state: dict[str, Any]  # the instrument's identity, settings and readings, as far as it gave them
    error: str | None  # what ended the survey early, if anything


def survey(rig: Rig, role: str) -> Survey:
    """Identify and read the instrument of a role. If it fails, find the likeliest cause."""
    state: dict[str, Any] = {}
    try:
        if role in rig.failures:
            raise rig.failures[role]
        _read(rig, rig.drivers[role], state)
    except FiberhilError as error:
        connection = rig.connections.get(role)
        if connection and connection.gave_up is error:  # an exchange failed, and not one of our own checks
            explanation = mismatch.explain(connection)
            if explanation:
                state["mismatch"] = explanation._asdict()
        return Survey(state, str(error))
    except Exception as error:
        return Survey(state, str(blamed_on_driver(error, type(rig.drivers[role]))))
    return Survey(state, error=None)


def _read(rig: Rig, driver: Driver, state: dict[str, Any]) -> None:
    """Fill `state` step by step, so that it keeps what came before an error."""
    state |= driver.identity._asdict() | {"virtual": driver.identity.virtual}
    state["settings"] = records.record_of(driver)["settings"]
    notes = list(driver.notes)
    if isinstance(driver, Edfa) and driver.read_only:
        notes.append(f"It {driver.read_only}")
    if notes:
        state["notes"] = notes
    driver.check_settings()
    if isinstance(driver, PowerMeter):
        state["power_dbm"] = round(driver.power_dbm(), 2)
    register_map = None
    if isinstance(driver, Edfa):
        register_map = rig.register_map()
        state |= _amplifier_state(driver, register_map)
    if reason := safety.why_altered(rig, driver):
        raise InstrumentError(f"it {reason}")
    _check_readings(state.get("readings", {}))
    if register_map:
        _check_registers(register_map, state["registers"])


def _amplifier_state(edfa: Edfa, register_map: RegisterMap | None) -> dict[str, Any]:
    readings = TelemetryReader(edfa, register_map).read()
    state: dict[str, Any] = {"pumps_on": edfa.is_on(), "alarms": sorted(edfa.alarms()), "readings": readings}
    # A campaign asks these too, so their failure should show here.
    edfa.gain_set_db()
    edfa.los_threshold_dbm()
    edfa.output_set_dbm()
    if register_map:
        state["registers"] = register_values(edfa, register_map)
    return state


def _check_readings(readings: dict[str, float]) -> None:
    for name, value in readings.items():
        unit = unit_of(name)
        if unit not in _POSSIBLE:
            continue
        lowest, highest = _POSSIBLE[unit]
        if not lowest <= value <= highest:
            raise InstrumentError(
                f"{name} reads {value:g}, which no amplifier does: check its unit and scale"
            )


def _check_registers(register_map: RegisterMap, values: dict[str, float]) -> None:
    for name, value in values.items():
        register = register_map.registers[name]
        if not register.min <= value <= register.max:
            raise InstrumentError(
                f"register {name} holds {value:g}, outside its safe range: the map may not fit this unit"
            )
    if reason := register_map.why_unhealthy(values):
        raise InstrumentError(reason)

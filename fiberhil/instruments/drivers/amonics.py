"""The driver of the Amonics AEDFA benchtop amplifier."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fiberhil.core.checks import in_range
from fiberhil.core.errors import LinkError, RefusedError
from fiberhil.core.units import from_db, unit_of
from fiberhil.instruments.drivers.base import Identity, matching, number, wrong_instrument
from fiberhil.instruments.drivers.quantities import convert, reading_in
from fiberhil.instruments.drivers.roles import Edfa, mw_to_dbm

_PACE_S = 0.05  # the shortest time between two commands
_SWITCHING_S = 10.0  # the longest that a switch may stay busy
_SWITCHING_POLL_S = 0.2
_RELATIVE_TOLERANCE = 1e-5  # a set point is sent with six significant digits
_MODEL_QUERY = ":CAL:SYS:MODEL?"

# The states that a switch reads back.
_OFF = 0
_ON = 1
_BUSY = 2
_LOCKED = 4

# The unit's control modes, and the unit of measure in which we handle each one's set point.
_CURRENT_MODE = "ACC"
_POWER_MODE = "APC"
_OUR_UNITS = {_CURRENT_MODE: "mA", _POWER_MODE: "mW"}
_ABILITIES = {_CURRENT_MODE: "current", _POWER_MODE: "power"}

# For each kind of sensor, the feature and the query of its first channel, and of any second.
_SENSORS = {
    "POW:IN": {"pd1_dbm": "POW:IN:CH1"},
    "POW:OUT": {"pd4_dbm": "POW:OUT:CH1"},
    "CUR": {"pump1_current_ma": "CUR:CH1", "pump2_current_ma": "CUR:CH2"},
    "TEMP:TEC": {"pump1_temperature_c": "TEMP:TEC:CH1", "pump2_temperature_c": "TEMP:TEC:CH2"},
    "TEMP:BOX": {"case_temperature_c": "TEMP:BOX"},
    "TEMP:FC": {"coil_temperature_c": "TEMP:FC"},
    "VOLT:PS": {"supply_voltage_v": "VOLT:PS"},
}


class _Alarm(NamedTuple):
    sensor: str
    query: str
    meaning: str  # our name for it


_ALARMS = (
    _Alarm("POW:IN", "POW:IN:LOS:CH1", "los"),
    _Alarm("CUR", "CUR:OVER", "pump"),
    _Alarm("TEMP:BOX", "TEMP:BOX", "temperature"),
    _Alarm("TEMP:TEC", "TEMP:TEC:OVER", "temperature"),
    _Alarm("VOLT:PS", "VOLT:PS", "other"),
)


class _Range(NamedTuple):
    """The limits of a set point in mA or mW, and the unit of measure in which the amplifier takes it."""

    lowest: float
    highest: float
    native_unit: str


@functools.cache
def _parser_of(feature: str) -> Callable[[str], float]:
    """A power that states no unit is in mW."""
    unit = unit_of(feature)
    bare_unit = "mW" if unit == "dBm" else unit
    return reading_in(unit, assumed=bare_unit)


class AmonicsAedfa(Edfa, name="amonics-aedfa"):
    """Amonics AEDFA, in constant current or constant power. It reports no errors, so everything is read back."""

    baud_rate = 19200
    command_end = "\r\n"
    _next_command_s = 0.0

    def _write(self, command: str) -> None:
        # The wait is capped, since the driver changes to the bench's clock after its first commands.
        self.clock.sleep_until(min(self._next_command_s, self.clock.now_s() + _PACE_S))
        super()._write(command)
        self._next_command_s = self.clock.now_s() + _PACE_S

    def _identify(self) -> Identity:
        model = self._query(_MODEL_QUERY)
        if not (model.isascii() and model.upper().startswith("AE")):
            raise wrong_instrument(model)
        serial = matching(r"[\w-]+", self._query(":CAL:SYS:SERIAL?"))[0]
        return Identity("Amonics", model, serial)

    def _ask_if_supported(self, query: str) -> str | None:
        """Return the reply to a query, or None if this unit lacks it.

        An unsupported query gets no reply at all. To avoid a time-out, the query for the model is sent after it.
        """

        def exchange() -> str | None:
            self._write(query)
            first_reply = self._query(_MODEL_QUERY)
            if first_reply == self.identity.model:
                return None
            if self.connection.read_line() != self.identity.model:
                raise LinkError("the replies are out of step")
            return matching(r"[\w.+ -]+", first_reply)[0]

        # A lost reply looks the same as an unsupported query, so silence must happen twice.
        return self._do(exchange) or self._do(exchange)

    def _discover(self) -> None:
        self._modes = self._ask(":READ:MODE:NAMES?", lambda reply: matching("[A-Z ]+", reply)[0].split())
        self.abilities = frozenset(_ABILITIES[mode] for mode in self._modes if mode in _ABILITIES)
        self._channel_counts = {
            mode: int(self._ask(f":READ:CH:DRIV:{mode}?", number)) for mode in self._modes
        }
        sensor_counts = {sensor: self._sensor_count(sensor) for sensor in _SENSORS}

        self._queries: dict[str, str] = {}  # by feature
        for sensor, queries in _SENSORS.items():
            for feature in list(queries)[: sensor_counts[sensor]]:
                self._queries[feature] = f":SENS:{queries[feature]}?"
        self.features = tuple(self._queries)
        self.pumps = min(
            self._channel_counts.get(_CURRENT_MODE, 0), sensor_counts["CUR"], len(_SENSORS["CUR"])
        )

        self._alarms: dict[str, str] = {}  # their meanings, by query
        for alarm in _ALARMS:
            query = f":SENS:THRES:ALARM:{alarm.query}?"
            if sensor_counts[alarm.sensor] and self._ask_if_supported(query):
                self._alarms[query] = alarm.meaning

    def _sensor_count(self, sensor: str) -> int:
        reply = self._ask_if_supported(f":READ:CH:{sensor}?")
        return int(number(reply)) if reply else 0

    def read(self, features: Sequence[str] | None = None) -> dict[str, float]:
        if features is None:
            features = self.features
        return {feature: self._ask(self._queries[feature], _parser_of(feature)) for feature in features}

    def alarms(self) -> set[str]:
        return {meaning for query, meaning in self._alarms.items() if self._ask(query, number)}

    def _mode(self) -> str:
        if len(self._modes) == 1:  # one such unit was seen not to answer the query
            return self._modes[0]
        any_mode = "|".join(self._modes)
        return self._ask(":MODE:SW:CH1?", lambda reply: matching(any_mode, reply)[0].upper())

    def _switch(self, command: str, state: int) -> None:
        """Set a switch, and wait until it reads back."""
        for _ in range(2):  # a setting gets no reply, so only the read-back shows that it was lost
            self._do(functools.partial(self._write, f"{command} {state}"))
            found = self._settled_state(command)
            if found == state or (state == _OFF and found == _LOCKED):
                return
        message = f"{self.identity}: {command} reads back {found:g}, not {state}"
        if self._ask(":DRIV:INTERLOCK?", number):
            message += "; the interlock is open"
        raise RefusedError(message)

    def _settled_state(self, command: str) -> float:
        """Read a switch, waiting for as long as it may be busy."""
        deadline_s = self.clock.now_s() + _SWITCHING_S
        while True:
            state = self._ask(f"{command}?", number)
            if state != _BUSY or self._is_past(deadline_s):
                return state
            self.clock.sleep(_SWITCHING_POLL_S)

    def is_on(self) -> bool:
        return self._ask(":DRIV:MCTRL?", number) != _OFF

    def set_on(self, on: bool) -> None:
        """The master switch goes off first, and on last."""
        if not on:
            self._switch(":DRIV:MCTRL", _OFF)
        mode = self._mode()
        for channel in range(1, self._channel_counts[mode] + 1):
            self._switch(f":DRIV:{mode}:STAT:CH{channel}", int(on))
        if on:
            self._switch(":DRIV:MCTRL", _ON)

    def _send_set_point(self, mode: str, channel: int, value: float) -> None:
        """Send a set point in the amplifier's native unit of measure, and read it back."""
        command = f":DRIV:{mode}:CUR:CH{channel}"
        step = self._ask(f":READ:DRIV:STEP:{mode}:CH{channel}?", number)
        tolerance = max(step, _RELATIVE_TOLERANCE * abs(value))

        def exchange() -> None:
            self._write(f"{command} {value:.6g}")
            self._confirm(command, value, number(self._query(f"{command}?")), tolerance)

        self._do(exchange)

    def _enter(self, mode: str) -> None:
        def exchange() -> None:
            self._write(f":MODE:SW:CH1 {mode}")
            found = self._query(":MODE:SW:CH1?")
            if found != mode:
                raise RefusedError(f"the mode reads back {found}, not {mode}")

        if mode not in self._modes:
            raise self._cannot(f"run in {mode}")
        if self._mode() != mode:
            self._do(exchange)

    def _drive(self, mode: str, name: str, values: Sequence[float]) -> None:
        """Go to a mode, with a set point in mA or mW for each channel. `name` is what an error calls them.

        The pumps are switched off for a change of mode.
        """
        needs_restart = mode in self._modes and self._mode() != mode and self.is_on()
        if needs_restart:
            self.set_on(False)
        self._enter(mode)
        for channel, value in enumerate(values, 1):
            allowed = self._range(mode, channel)
            in_range(name, value, allowed.lowest, allowed.highest)
            self._send_set_point(mode, channel, convert(value, _OUR_UNITS[mode], allowed.native_unit))
        if needs_restart:
            self.set_on(True)

    def _range(self, mode: str, channel: int) -> _Range:
        native_unit = self._ask(
            f":READ:DRIV:UNIT:{mode}:CH{channel}?", lambda reply: matching("[a-z]+", reply)[0]
        )
        parse = reading_in(_OUR_UNITS[mode], assumed=native_unit)
        lowest = self._ask(f":READ:DRIV:MIN:{mode}:CH{channel}?", parse)
        highest = self._ask(f":READ:DRIV:MAX:{mode}:CH{channel}?", parse)
        return _Range(lowest, highest, native_unit)

    def output_range_dbm(self) -> tuple[float, float] | None:
        range_mw = self._range(_POWER_MODE, channel=1)
        return mw_to_dbm(range_mw.lowest), mw_to_dbm(range_mw.highest)

    def trial_currents_ma(self) -> list[float]:
        return [self._range(_CURRENT_MODE, channel).lowest for channel in range(1, self.pumps + 1)]

    def set_output(self, output_dbm: float) -> None:
        self._drive(_POWER_MODE, "output_mw", [float(from_db(output_dbm))])

    def set_currents(self, currents_ma: Sequence[float]) -> None:
        self._drive(_CURRENT_MODE, "current_ma", currents_ma)

    def snapshot(self) -> dict[str, Any]:
        set_points = {}
        for mode, channel_count in self._channel_counts.items():
            channels = range(1, channel_count + 1)
            set_points[mode] = [self._ask(f":DRIV:{mode}:CUR:CH{channel}?", number) for channel in channels]
        return {"mode": self._mode(), "set_points": set_points}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.set_on(False)
        for mode, values in snapshot["set_points"].items():
            for channel, value in enumerate(values, 1):
                self._send_set_point(mode, channel, value)
        self._enter(snapshot["mode"])

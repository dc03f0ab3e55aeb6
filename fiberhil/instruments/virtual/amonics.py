"""The virtual Amonics amplifier: the same two stages, with fewer sensors and no gain mode."""

import math

from fiberhil.core.units import from_db, to_db
from fiberhil.instruments.virtual.device import BadValueError, Device, UnknownCommandError, handles, value_of
from fiberhil.simulator.edfa import controller

_SWITCHING_S = 2.0
_BUSY = 2  # what the master switch reads while the pumps start
_DARK_DBM = -55  # our choice: a lower power reads as 0 mW
# How many channels it has of each kind.
_CHANNELS = {
    "DRIV:ACC": 2,
    "DRIV:APC": 1,
    "CUR": 2,
    "POW:IN": 1,
    "POW:OUT": 1,
    "POW:PD": 0,
    "TEMP:BOX": 1,
    "TEMP:FC": 1,
    "TEMP:TEC": 2,
    "VOLT:PS": 1,
}
_SENSORS = {
    "POW:IN:CH1": "pd1_dbm",
    "POW:OUT:CH1": "pd4_dbm",
    "CUR:CH1": "pump1_current_ma",
    "CUR:CH2": "pump2_current_ma",
    "TEMP:TEC:CH1": "pump1_temperature_c",
    "TEMP:TEC:CH2": "pump2_temperature_c",
    "TEMP:BOX": "case_temperature_c",
    "TEMP:FC": "coil_temperature_c",
    "VOLT:PS": "supply_voltage_v",
}
_ALARMS = {"POW:IN:LOS:CH1": "los_alarm", "CUR:OVER": "pump_alarm", "TEMP:BOX": "temperature_alarm"}
_QUIET_ALARMS = ("POW:IN:OVER:CH1", "TEMP:TEC:WARN", "TEMP:TEC:OVER", "VOLT:PS")
_DRIVE = "(ACC|APC)"


class AmonicsAedfa(Device, name="amonics-aedfa"):
    maker = "Amonics"
    model = "AEDFA-VIRTUAL-20-B"
    firmware = ""

    def power_on(self) -> None:
        self.mode = "ACC"  # constant current; "APC" is constant power
        self.master = False  # the switch that lets the pumps run
        self.ready_s = 0.0
        self.set_points = {"ACC": [120.0, 160.0], "APC": [30.0]}
        self.channels_on = {"ACC": [False, False], "APC": [False]}
        self._apply()

    def respond(self, message: str) -> bytes:
        try:
            reply = self.run(message.upper())
        except (UnknownCommandError, BadValueError):
            return b""  # it reports no errors
        self._apply()
        if reply is None:
            return b""
        if isinstance(reply, float):
            return f"{reply:.6e}\r\n".encode()
        return f"{reply}\r\n".encode()

    def _apply(self) -> None:
        """Pass its settings on to the simulated controller."""
        settings = self.world.settings
        self.world.pumps_enabled = self.master
        if self.mode == "ACC":
            channels = zip(self.channels_on["ACC"], self.set_points["ACC"], strict=True)
            settings["mode"] = controller.MANUAL
            settings["pump_ma"] = [is_on * current_ma for is_on, current_ma in channels]
            settings["output_dbm"] = math.nan
        else:
            settings["mode"] = controller.POWER
            settings["pump_ma"] = math.nan
            settings["output_dbm"] = float(to_db(self.set_points["APC"][0]))

    def _index(self, mode: str, channel: str) -> int:
        if int(channel) > len(self.set_points[mode]):
            raise BadValueError(f"{mode} has no channel {channel}")
        return int(channel) - 1

    def _limits(self, mode: str, channel: str) -> dict[str, float]:
        """Return the range of a set point, in mA for a current and in mW for a power."""
        design = self.world.amplifier.design
        index = self._index(mode, channel)
        if mode == "ACC":
            pump = (design.pump1, design.pump2)[index]
            return {"MIN": 0.0, "MAX": pump.limit_ma, "STEP": 1.0, "LO_MARGIN": 0.0}
        return {"MIN": 0.1, "MAX": float(from_db(design.output_limit_dbm)), "STEP": 0.01, "LO_MARGIN": 0.1}

    @handles(r":CAL:SYS:(MODEL|SERIAL)\?")
    def identify(self, what: str) -> str:
        return self.model if what == "MODEL" else self.world.serial

    @handles(r":READ:MODE:NAMES\?")
    def modes(self) -> str:
        return "ACC APC"

    @handles(rf":READ:CH:({'|'.join(_CHANNELS)})\?")
    def count(self, word: str) -> int:
        return _CHANNELS[word]

    @handles(rf":MODE:SW:CH1(?:\?| {_DRIVE})")
    def switch_mode(self, mode: str | None) -> str | None:
        """Our choice: a new mode switches the pumps off."""
        if not mode:
            return self.mode
        if mode != self.mode:
            self.mode = mode
            self.master = False
        return None

    @handles(rf":DRIV:{_DRIVE}:CUR:CH([12])(?:\?| (\S+))")
    def set_point(self, mode: str, channel: str, text: str | None) -> float | None:
        index = self._index(mode, channel)
        if not text:
            return self.set_points[mode][index]
        limits = self._limits(mode, channel)
        self.set_points[mode][index] = value_of(text, limits["MIN"], limits["MAX"])
        return None

    @handles(rf":READ:DRIV:(MIN|MAX|STEP|LO_MARGIN|UNIT):{_DRIVE}:CH([12])\?")
    def limit(self, what: str, mode: str, channel: str) -> float | str:
        if what == "UNIT":
            return "mA" if mode == "ACC" else "mW"
        return self._limits(mode, channel)[what]

    @handles(rf":DRIV:{_DRIVE}:STAT:CH([12])(?:\?| ([01]))")
    def channel(self, mode: str, channel: str, state: str | None) -> int | None:
        index = self._index(mode, channel)
        if not state:
            return int(self.channels_on[mode][index])
        self.channels_on[mode][index] = state == "1"
        if state == "0" and mode == self.mode:
            self.master = False
        return None

    @handles(r":DRIV:MCTRL(?:\?| ([01]))")
    def master_switch(self, state: str | None) -> int | None:
        if state:
            self.master = state == "1" and any(self.channels_on[self.mode])
            self.ready_s = self.world.clock.now_s() + _SWITCHING_S
            return None
        if self.master and self.world.clock.now_s() < self.ready_s:
            return _BUSY
        return int(self.master)

    @handles(r":READ:MODE:CH\?")
    def channels_with_modes(self) -> int:
        return 1

    @handles(r":DRIV:(?:INTERLOCK|SEED_ST)\?")
    @handles(rf":SENS:THRES:ALARM:(?:{'|'.join(_QUIET_ALARMS)})(?::LATCH)?\?")
    def never_raised(self) -> int:
        return 0

    @handles(rf":SENS:({'|'.join(_SENSORS)})\?")
    def sense(self, sensor: str) -> float:
        value = self.world.reading(_SENSORS[sensor])
        if not sensor.startswith("POW"):
            return value
        return float(from_db(value)) if value > _DARK_DBM else 0.0

    @handles(rf":SENS:THRES:ALARM:({'|'.join(_ALARMS)})(?::LATCH)?\?")
    def alarm(self, name: str) -> int:
        return int(self.world.flag(_ALARMS[name]))

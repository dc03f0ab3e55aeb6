"""The virtual Amonics amplifier: the same two stages, with fewer sensors and no gain mode."""

import math

from fiberhil.core.units import from_db, to_db
from fiberhil.instruments.virtual.device import BadValueError, Device, UnknownCommandError, handles, value_of
from fiberhil.simulator.edfa import controller

_SWITCHING_S = 2.0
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
    maker, model, firmware = "Amonics", "AEDFA-VIRTUAL-20-B", ""

    def power_on(self) -> None:
        self.mode, self.master, self.ready_s = "ACC", False, 0.0
        self.set_points = {"ACC": [120.0, 160.0], "APC": [30.0]}
        self.channels_on = {"ACC": [False, False], "APC": [False]}
        self._apply()

    def respond(self, message: str) -> bytes:
        try:
            reply = self.run(message.upper())
        except (UnknownCommandError, BadValueError, IndexError):
            return b""  # it reports no errors
        self._apply()
        return (
            b""
            if reply is None
            else (f"{reply:.6e}\r\n" if isinstance(reply, float) else f"{reply}\r\n").encode()
        )

    def _apply(self) -> None:
        settings, on = self.world.settings, self.channels_on[self.mode]
        self.world.pumps_enabled = self.master
        if self.mode == "ACC":
            currents_ma = [lit * value for lit, value in zip(on, self.set_points["ACC"], strict=True)]
            settings["mode"], settings["pump_ma"] = controller.MANUAL, currents_ma
            settings["output_dbm"] = math.nan
        else:
            settings["mode"], settings["pump_ma"] = controller.POWER, math.nan
            settings["output_dbm"] = float(to_db(self.set_points["APC"][0]))

    def _limits(self, mode: str, channel: str) -> dict[str, float]:
        design = self.world.amplifier.design
        if mode == "ACC":
            return {
                "MIN": 0.0,
                "MAX": (design.pump1, design.pump2)[int(channel) - 1].limit_ma,
                "STEP": 1.0,
                "LO_MARGIN": 0.0,
            }
        return [{"MIN": 0.1, "MAX": float(from_db(design.output_limit_dbm)), "STEP": 0.01, "LO_MARGIN": 0.1}][
            int(channel) - 1
        ]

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
        if mode and mode != self.mode:
            self.mode, self.master = mode, False  # our choice
        return None if mode else self.mode

    @handles(rf":DRIV:{_DRIVE}:CUR:CH([12])(?:\?| (\S+))")
    def set_point(self, mode: str, channel: str, text: str | None) -> float | None:
        limits = self._limits(mode, channel)
        if text:
            self.set_points[mode][int(channel) - 1] = value_of(text, limits["MIN"], limits["MAX"])
        return None if text else self.set_points[mode][int(channel) - 1]

    @handles(rf":READ:DRIV:(MIN|MAX|STEP|LO_MARGIN|UNIT):{_DRIVE}:CH([12])\?")
    def limit(self, what: str, mode: str, channel: str) -> float | str:
        return ("mA" if mode == "ACC" else "mW") if what == "UNIT" else self._limits(mode, channel)[what]

    @handles(rf":DRIV:{_DRIVE}:STAT:CH([12])(?:\?| ([01]))")
    def channel(self, mode: str, channel: str, state: str | None) -> int | None:
        if state:
            self.channels_on[mode][int(channel) - 1] = state == "1"
            self.master &= state == "1" or mode != self.mode
        return None if state else int(self.channels_on[mode][int(channel) - 1])

    @handles(r":DRIV:MCTRL(?:\?| ([01]))")
    def master_switch(self, state: str | None) -> int | None:
        if state:
            self.master = state == "1" and any(self.channels_on[self.mode])
            self.ready_s = self.world.clock.now_s() + _SWITCHING_S
            return None
        return 2 if self.master and self.world.clock.now_s() < self.ready_s else int(self.master)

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
        return (float(from_db(value)) if value > -55 else 0.0) if sensor.startswith("POW") else value

    @handles(rf":SENS:THRES:ALARM:({'|'.join(_ALARMS)})(?::LATCH)?\?")
    def alarm(self, name: str) -> int:
        return int(self.world.flag(_ALARMS[name]))

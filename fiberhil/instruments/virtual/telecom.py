"""The virtual telecom amplifier module. Its registers lie where the shipped register map says."""

import math
from typing import NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.instruments.register_map import VIRTUAL_MAP, RegisterMap
from fiberhil.instruments.virtual.device import BadValueError, Device, UnknownCommandError, handles, value_of
from fiberhil.simulator.edfa import controller
from fiberhil.simulator.edfa.operation import MAX_TILT_DB, MAX_VOA_DB

_MODES = "GPMD"  # gain, power, manual and disabled, in the controller's order
_READINGS = {
    "PIN": ("pd1_dbm", "dBm"),
    "POUT": ("pd4_dbm", "dBm"),
    "PSIG": ("signal_output_dbm", "dBm"),
    "GAIN": ("gain_db", "dB"),
    "MT": ("case_temperature_c", "C"),
}
_PUMP_READINGS = {
    "ILD": ("current_ma", "mA"),
    "TMP": ("temperature_c", "C"),
    "ITC": ("tec_current_ma", "mA"),
    "VTC": ("tec_voltage_v", "V"),
}
_ALARMS = ("LOS", "LOP", "ILD", "TMP", "MTH", "MTL")
# The controller's flag behind each alarm. The two for the case share one, and no pump's chip ever gets too hot.
_ALARM_FLAGS = {"LOS": "los_alarm", "LOP": "gain_alarm", "ILD": "pump_alarm"}
_ROOM_C = 25  # a case that raises its alarm is too hot above this, and too cold below it
_LEAST_OUTPUT_DBM = -10


class _Field(NamedTuple):
    """Where a register's value lies in the controller. `place` is its index in a field that has several values."""

    name: str
    place: int | None = None


_FIELDS = {
    "pd1_offset_db": _Field("detector_offset_db", 0),
    "pd2_offset_db": _Field("detector_offset_db", 1),
    "pd3_offset_db": _Field("detector_offset_db", 2),
    "pd4_offset_db": _Field("detector_offset_db", 3),
    "pump1_drive_db": _Field("pump_drive_db", 0),
    "pump2_drive_db": _Field("pump_drive_db", 1),
    "voa_offset_db": _Field("voa_offset_db"),
}


def _on_or_off(is_on: bool) -> str:
    return "ON" if is_on else "OFF"


class TelecomEdfa(Device, name="telecom-edfa"):
    maker = "fiberhil"
    model = "VIRTUAL-2S"
    firmware = "1.0"

    def power_on(self) -> None:
        self.echo = False
        self.baud_rate = 9600
        layout = RegisterMap.read(VIRTUAL_MAP)
        self._registers = {register.address: (name, register) for name, register in layout.registers.items()}
        self._telemetry = {word.address: (name, word) for name, word in layout.telemetry.items()}
        self._ranges = {word.address: (name, word) for name, word in layout.ranges.items()}
        # Our choice: a register holds a correction to the factory's calibration, so it is 0 in a sound unit.
        self._factory = {name: self._controller_value(name) for name in layout.registers}

    def respond(self, message: str) -> bytes:
        """Our choice: both prefixes of a module with two amplifiers lead to the same one."""
        prefix = message[:3].upper()
        if prefix not in ("TX ", "RX "):
            prefix = ""
        command = " ".join(message[len(prefix) :].split())
        try:
            reply = self.run(command) or []
        except UnknownCommandError:
            reply = "?Unknown command"
        except BadValueError:
            reply = "?Argument out of range"
        if isinstance(reply, str):
            reply = [reply]
        lines = [prefix + line for line in reply]
        if self.echo:
            lines.insert(0, message)
        return ("\r\n".join(lines) + "\r\n>").encode("latin-1")

    @handles("VER(?: FULL)?")
    def version(self) -> list[str]:
        """Our choice: the labels, except the last."""
        labels = ("Vendor", "Configuration", "Serial Number", "Firmware Vers")
        return [f"{label}: {value}" for label, value in zip(labels, self.identity, strict=True)]

    @handles("PRIVINFO")
    def private_info(self) -> list[str]:
        return [*self.version()[1:], f"Part Number: {self.model}", "HW version: A"]

    @handles("ECHO(?: (ON|OFF))?")
    def set_echo(self, state: str | None) -> str | None:
        if not state:
            return f"ECHO: {_on_or_off(self.echo)}"
        self.echo = state.upper() == "ON"
        return None

    @handles("BAUD(?: (9600|19200|38400|57600|115200))?")
    def baud(self, rate: str | None) -> str | None:
        if not rate:
            return f"BAUD: {self.baud_rate}"
        self.baud_rate = int(rate)
        return None

    @handles(r"MODE (?:([GP]) (\S+)|([MD]))")
    def set_mode(self, regulated: str | None, text: str, plain: str) -> None:
        """Our choice: a new mode ends any manual current or VOA loss. Manual mode starts from the present currents."""
        settings = self.world.settings
        registers = self.world.registers
        letter = (regulated or plain).upper()
        currents_ma = [math.nan, math.nan]
        if letter == "M":
            currents_ma = [self.world.reading("pump1_current_ma"), self.world.reading("pump2_current_ma")]
        elif letter == "G":
            settings["gain_db"] = value_of(text, registers["gain_min_db"], registers["gain_max_db"])
        elif letter == "P":
            settings["output_dbm"] = self._output_dbm(text)
        settings["mode"] = _MODES.index(letter)
        settings["pump_ma"] = currents_ma
        settings["voa_db"] = math.nan

    def _output_dbm(self, text: str) -> float:
        return value_of(text, _LEAST_OUTPUT_DBM, self.world.amplifier.design.output_limit_dbm)

    @handles("MODE")
    def mode(self) -> str:
        settings = self.world.settings
        letter = _MODES[settings["mode"]]
        if letter == "G":
            return f"MODE: G {settings['gain_db']:.2f} dB"
        if letter == "P":
            return f"MODE: P {settings['output_dbm']:.2f} dBm"
        return f"MODE: {letter}"

    @handles("(PIN|POUT|PSIG|GAIN|MT)")
    def reading(self, name: str) -> str:
        feature, unit = _READINGS[name.upper()]
        return f"{name.upper()}: {self.world.reading(feature):.2f} {unit}"

    @handles("SP(IN|OUT)")
    def stage_powers(self, side: str) -> list[str]:
        detectors = (1, 3) if side.upper() == "IN" else (2, 4)
        lines = []
        for stage, detector in enumerate(detectors, 1):
            power_dbm = self.world.reading(f"pd{detector}_dbm")
            lines.append(f"SP{side.upper()} {stage}: {power_dbm:.2f} dBm")
        return lines

    @handles("PUMP(?: ([12]))?(?: (ILD|TMP|ITC|VTC|EOL|ISP))?")
    def pump(self, number: str | None, quantity: str | None) -> list[str]:
        pumps = [int(number)] if number else [1, 2]
        names = [quantity.upper()] if quantity else [*_PUMP_READINGS, "EOL", "ISP"]
        lines = []
        for pump in pumps:
            for name in names:
                lines.append(f"PUMP {pump} {name}: {self._pump_value(pump, name)}")
        return lines

    def _pump_value(self, pump: int, name: str) -> str:
        """EOL is the pump's current limit, and ISP is the current that it has been set to."""
        if name in _PUMP_READINGS:
            feature, unit = _PUMP_READINGS[name]
            return f"{self.world.reading(f'pump{pump}_{feature}'):g} {unit}"
        if name == "EOL":
            current_ma = self.world.registers["pump_limit_ma"][pump - 1]
        else:
            current_ma = self.world.settings["pump_ma"][pump - 1]
        return "AUTO" if math.isnan(current_ma) else f"{current_ma:.1f} mA"

    @handles(r"PUMP ([12]) (?:ISP (\S+)|AUTO)")
    def set_current(self, number: str, text: str | None) -> None:
        pump = int(number) - 1
        if text is None and self.world.settings["mode"] == controller.MANUAL:
            raise BadValueError
        limit_ma = self.world.registers["pump_limit_ma"][pump]
        self.world.settings["pump_ma"][pump] = math.nan if text is None else value_of(text, 0, limit_ma)

    @handles(r"TILT(?: (\S+))?")
    def tilt(self, text: str | None) -> str | None:
        if not text:
            return f"TILT: {self.world.settings['tilt_db']:.2f} dB"
        self.world.settings["tilt_db"] = value_of(text, -MAX_TILT_DB, MAX_TILT_DB)
        return None

    @handles(r"VOA 1 SET (\S+)")
    def set_voa(self, text: str) -> None:
        self.world.settings["voa_db"] = value_of(text, 0, MAX_VOA_DB)

    @handles("(VOA(?: 1)?)")
    def voa(self, name: str) -> str:
        return f"{name.upper()} SET: {self.world.reading('voa_set_db'):.2f} dB"

    @handles("DIS(?: (ON|OFF))?")
    def disable(self, state: str | None) -> str | None:
        if not state:
            return f"DIS: {_on_or_off(not self.world.pumps_enabled)}"
        self.world.pumps_enabled = state.upper() == "OFF"
        return None

    @handles(r"SPLIM 1(?: (\S+))?")
    def output_limit(self, text: str | None) -> str | None:
        if not text:
            return f"SPLIM 1: {self.world.registers['output_limit_dbm']:.2f} dBm"
        self.world.registers["output_limit_dbm"] = self._output_dbm(text)
        return None

    @handles("LOS(?: (A))?")
    def on_loss_of_signal(self, action: str | None) -> str | None:
        return None if action else "LOS: A"  # the only action that the controller has

    @handles("MST")
    def status(self) -> str:
        words = []
        if self.world.held_off or self._raised("LOS") or not self.world.pumps_enabled:
            words.append("RDIS")
        if self.world.flag("output_limited"):
            words.append("LIM")
        return f"MST: {' '.join(words) or 'OK'}"

    def _raised(self, alarm: str) -> bool:
        if alarm in ("MTH", "MTL"):
            is_hot = self.world.case_c > _ROOM_C
            return self.world.flag("temperature_alarm") and is_hot == (alarm == "MTH")
        return alarm in _ALARM_FLAGS and self.world.flag(_ALARM_FLAGS[alarm])

    @handles("AST")
    def active_alarms(self) -> str:
        return f"AST: {' '.join(filter(self._raised, _ALARMS)) or 'OK'}"

    @handles(f"ALRM ({'|'.join(_ALARMS)})(1?) (STA|SST)")
    def alarm(self, name: str, stage: str, kind: str) -> str:
        """Nothing latches, so the sticky state SST is the present one."""
        return f"ALRM {name}{stage} {kind}: {_on_or_off(self._raised(name.upper()))}".upper()

    @handles(r"ALRM (LOS1?) THR(?: (\S+))?")
    def threshold(self, name: str, text: str | None) -> str | None:
        if not text:
            return f"ALRM {name.upper()} THR: {self.world.registers['los_threshold_dbm']:.2f} dBm"
        self.world.registers["los_threshold_dbm"] = value_of(text, -55, 0)
        return None

    @handles(r"ALRM(?: \w+)? CLR")
    def clear_latches(self) -> None:
        """Nothing latches."""

    def _word(self, address: int) -> int:
        if address in self._ranges:
            name, word = self._ranges[address]
            return word.encode(getattr(self.world.amplifier.design, name))
        if address not in self._registers:
            raise BadValueError
        name, register = self._registers[address]
        return register.encode(self._controller_value(name) - self._factory[name])

    def _controller_value(self, name: str) -> float:
        field, place = _FIELDS[name]
        value = self.world.registers[field]
        return float(value if place is None else value[place])

    @handles(r"DUMP (\d{1,10}) ([1-9]\d?)")
    def dump(self, address: str, count: str) -> str:
        """Our choice: several words come on one line."""
        addresses = range(int(address), int(address) + int(count))
        words = self._telemetry_words(addresses)
        for other in addresses:
            if other not in words:
                words[other] = self._word(other)
        listed = " ".join(f"{words[place]:04X}" for place in addresses)
        return f"{addresses.start:04X}: {listed}"

    def _telemetry_words(self, addresses: range) -> dict[int, int]:
        """Return the words at those of these addresses that hold readings. They come from one conversion."""
        measured = [address for address in addresses if address in self._telemetry]
        values = self.world.readings([self._telemetry[address][0] for address in measured])
        words = {}
        for address, value in zip(measured, values, strict=True):
            _, word = self._telemetry[address]
            try:
                words[address] = word.encode(value)
            except InputError:
                raise BadValueError from None
        return words

    @handles(r"POKE (\d{1,10}) (-?\d{1,10})")
    def poke(self, address: str, word: str) -> None:
        """Like a real module, it takes any word: safe ranges are the host's business."""
        if int(address) not in self._registers or not -(2**15) <= int(word) < 2**16:
            raise BadValueError
        name, register = self._registers[int(address)]
        field, place = _FIELDS[name]
        value = self._factory[name] + register.decode(int(word))
        if place is None:
            self.world.registers[field] = value
        else:
            self.world.registers[field][place] = value

"""The virtual Keysight 8164B mainframe, with an attenuator, a dual power sensor and a switch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fiberhil.core.units import from_db
from fiberhil.instruments.drivers.roles import mw_to_dbm
from fiberhil.instruments.virtual.accessories import FLAG, HpAttenuator, flag_of
from fiberhil.instruments.virtual.device import DEVICES, BadValueError, UnknownCommandError, scpi, value_of
from fiberhil.instruments.virtual.world import SOURCE_NM

DEFAULT_SLOTS = {"attenuator": 1, "power_meter": 2, "switch": 3}
_MODELS = {"attenuator": "81577A", "power_meter": "81635A", "switch": "81595B"}
# The module that a command is for, by the first three letters of its header.
_ROLES = {
    "INP": "attenuator",
    "OUT": "attenuator",
    "SEN": "power_meter",
    "REA": "power_meter",
    "FET": "power_meter",
    "ROU": "switch",
}
_ADDRESSED = re.compile(
    r":?(INP(?:ut)?|OUTP(?:ut)?|SENS(?:e)?|READ|FETC(?:h)?|ROUT(?:e)?)(\d{0,2})(?::CHAN(?:nel)?(\d?))?(.*)",
    re.IGNORECASE,
)


@dataclass
class Sensor:
    """One channel of the power sensor. Its `flags` are for watts as the unit, auto range, and relative readings."""

    wavelength_m: float = SOURCE_NM / 1e9
    offset_db: float = 0.0
    last_w: float = 0.0
    flags: dict[str, int] = field(default_factory=lambda: {"UNI": 0, "RAN": 1, "REF": 0})


class Keysight816x(HpAttenuator):
    """One device serves all three roles, with one error queue. `slots` gives each module's place."""

    maker = "Agilent Technologies"
    model = "8164B"
    firmware = "V5.25(72637)"
    slots: Mapping[str, int] = DEFAULT_SLOTS
    lit_channel = 1  # of the sensor; the other is dark

    def power_on(self) -> None:
        super().power_on()
        self.sensors = {1: Sensor(), 2: Sensor()}
        self._channel = 1  # of the command that is being run
        self.held_attenuation_db: float | None = None  # while power control is on

    @property
    def _sensor(self) -> Sensor:
        return self.sensors[self._channel]

    def run(self, command: str) -> Any:
        """Take the slot and the channel out of the header, once they are seen to be the module's."""
        found = _ADDRESSED.fullmatch(command)
        if found:
            word, slot, channel, rest = found.groups()
            role = _ROLES[word[:3].upper()]
            self._channel = int(channel or 1)
            channels = self.sensors if role == "power_meter" else [1]
            if int(slot or 0) != self.slots[role] or self._channel not in channels:
                raise UnknownCommandError(command)
            command = word + rest
        reply = super().run(command)
        if self.held_attenuation_db is not None:
            # The source is steady, so power control brings the filter back to where it was.
            self.world.attenuation_db = self.held_attenuation_db
        return reply

    @scpi("OUTPut:POWer:CONTRol", FLAG)
    def set_power_control(self, state: str) -> None:
        self.held_attenuation_db = self.world.attenuation_db if flag_of(state) else None

    @scpi("OUTPut:POWer:CONTRol?")
    def power_control(self) -> int:
        return int(self.held_attenuation_db is not None)

    def _role_in(self, slot: str) -> str | None:
        for role, its_slot in self.slots.items():
            if its_slot == int(slot):
                return role
        return None

    @scpi(r"SLOT(\d+):EMPTy?")
    def is_empty(self, slot: str) -> str:
        return "+0" if self._role_in(slot) else "+1"

    @scpi(r"SLOT(\d+):IDN?")
    def module(self, slot: str) -> str:
        role = self._role_in(slot)
        if role is None:
            raise BadValueError("Module slot empty")
        return f"{self.maker},{_MODELS[role]},{self.world.serial},{self.firmware}"

    @scpi("SENSe:POWer:(UNIT|RANGe:AUTO|REFerence:STATe)", FLAG)
    def set_meter_flag(self, name: str, state: str) -> None:
        self._sensor.flags[name[:3].upper()] = flag_of(state)

    @scpi("SENSe:POWer:(UNIT|RANGe:AUTO|REFerence:STATe)?")
    def meter_flag(self, name: str) -> str:
        return f"{self._sensor.flags[name[:3].upper()]:+d}"

    @scpi("SENSe:POWer:WAVelength", "(.+)")
    def set_meter_wavelength(self, text: str) -> None:
        self._sensor.wavelength_m = value_of(text, 800e-9, 1700e-9)

    @scpi("SENSe:POWer:WAVelength?")
    def meter_wavelength(self) -> str:
        return f"{self._sensor.wavelength_m:+.8E}"

    @scpi("SENSe:CORRection", "(.+)")
    def set_calibration_offset(self, text: str) -> None:
        self._sensor.offset_db = value_of(text, -200, 200)

    @scpi("SENSe:CORRection?")
    def calibration_offset(self) -> str:
        return f"{self._sensor.offset_db:+.8E}"

    def _require_first_channel(self) -> None:
        if self._channel != 1:
            raise BadValueError("only the first channel of a dual sensor takes this")

    @scpi("SENSe:POWer:ATIMe?")
    def averaging(self) -> str:
        self._require_first_channel()
        return "+1.00000000E-001"

    @scpi("READ:POWer?")
    def read(self) -> str:
        self._require_first_channel()
        lit = self.sensors[self.lit_channel]
        lit.last_w = self.world.meter_w() * SOURCE_NM / (1e9 * lit.wavelength_m)
        return self.fetch()

    @scpi("FETCh:POWer?")
    def fetch(self) -> str:
        """Our choice: the reference of a relative reading is the present power, so that reading is 0."""
        sensor = self._sensor
        power_w = sensor.last_w / float(from_db(sensor.offset_db))
        if sensor.flags["REF"]:
            reading = 0.0
        elif sensor.flags["UNI"]:
            reading = power_w
        else:
            reading = mw_to_dbm(1e3 * power_w)
        return f"{reading:+.8E}"

    @scpi("ROUTe:CONFig?")
    def ports(self) -> str:
        return f"A,A;1,{len(self.world.links)}"

    @scpi("ROUTe", r"A, ?(\d{1,4})")
    def select(self, port: str) -> None:
        self.world.port = int(value_of(port, 1, len(self.world.links)))

    @scpi("ROUTe?")
    def selected(self) -> str:
        return f"A,{self.world.port}"


DEVICES.update({f"keysight-816x-{module}": Keysight816x for module in ("attenuator", "meter", "switch")})

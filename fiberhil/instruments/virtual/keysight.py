"""The virtual Keysight 8164B mainframe, with an attenuator, a power sensor and a switch."""

import re
from collections.abc import Mapping
from typing import Any

from fiberhil.instruments.drivers.roles import mw_to_dbm
from fiberhil.instruments.virtual.accessories import FLAG, HpAttenuator, flag_of
from fiberhil.instruments.virtual.device import DEVICES, BadValueError, UnknownCommandError, scpi, value_of
from fiberhil.instruments.virtual.world import SOURCE_NM

DEFAULT_SLOTS = {"attenuator": 1, "power_meter": 2, "switch": 3}
_MODELS = {"attenuator": "81571A", "power_meter": "81634B", "switch": "81595B"}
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


class Keysight816x(HpAttenuator):
    """One device serves all three roles, with one error queue. `slots` gives each module's place."""

    maker, model, firmware = "Agilent Technologies", "8164B", "V5.25(72637)"
    slots: Mapping[str, int] = DEFAULT_SLOTS

    def power_on(self) -> None:
        super().power_on()
        self.meter_m, self.last_w = SOURCE_NM / 1e9, 0.0
        self.meter_flags = {"UNI": 0, "RAN": 1, "REF": 0}

    def run(self, command: str) -> Any:
        """Take the slot and the channel out of the header, once they are seen to be the module's."""
        if found := _ADDRESSED.fullmatch(command):
            word, slot, channel, rest = found.groups()
            if int(slot or 0) != self.slots[_ROLES[word[:3].upper()]] or int(channel or 1) != 1:
                raise UnknownCommandError(command)
            command = word + rest
        return super().run(command)

    def _role_in(self, slot: str) -> str | None:
        return next((role for role, place in self.slots.items() if place == int(slot)), None)

    @scpi(r"SLOT(\d+):EMPTy?")
    def is_empty(self, slot: str) -> str:
        return "+0" if self._role_in(slot) else "+1"

    @scpi(r"SLOT(\d+):IDN?")
    def module(self, slot: str) -> str:
        if not (role := self._role_in(slot)):
            raise BadValueError("Module slot empty")
        return f"{self.maker},{_MODELS[role]},{self.world.serial},{self.firmware}"

    @scpi("SENSe:POWer:(UNIT|RANGe:AUTO|REFerence:STATe)", FLAG)
    def set_meter_flag(self, name: str, state: str) -> None:
        self.meter_flags[name[:3].upper()] = flag_of(state)

    @scpi("SENSe:POWer:(UNIT|RANGe:AUTO|REFerence:STATe)?")
    def meter_flag(self, name: str) -> str:
        return f"{self.meter_flags[name[:3].upper()]:+d}"

    @scpi("SENSe:POWer:WAVelength", "(.+)")
    def set_meter_wavelength(self, text: str) -> None:
        self.meter_m = value_of(text, 800e-9, 1700e-9)

    @scpi("SENSe:POWer:WAVelength?")
    def meter_wavelength(self) -> str:
        return f"{self.meter_m:+.8E}"

    @scpi("SENSe:POWer:ATIMe?")
    def averaging(self) -> str:
        return "+1.00000000E-001"

    @scpi("READ:POWer?")
    def read(self) -> str:
        self.last_w = self.world.meter_w() * SOURCE_NM / (1e9 * self.meter_m)
        return self.fetch()

    @scpi("FETCh:POWer?")
    def fetch(self) -> str:
        """Our choice: a reference is the present power."""
        reading = self.last_w if self.meter_flags["UNI"] else mw_to_dbm(1e3 * self.last_w)
        return f"{0.0 if self.meter_flags['REF'] else reading:+.8E}"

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

"""The virtual OPWILL OTC2100."""

from typing import Any, NamedTuple

import numpy as np

from fiberhil.instruments.drivers.opwill import PULSES_NS
from fiberhil.instruments.virtual.device import BadValueError, Device, UnknownCommandError, handles, value_of
from fiberhil.instruments.virtual.otdr import WAVELENGTHS_NM, Reflectometer

# Its error codes.
_NO_TRACE = 2
_OUT_OF_RANGE = 21
_UNKNOWN = 22
_BAD_WAVELENGTH = 64
_AUTOMATIC_AVERAGING = 2  # the mode in which it chooses the time itself
_AUTOMATIC_AVERAGING_S = 15  # our choice
_DARKEST_LEVEL = 65535  # in steps of 0.001 dB


class _Setting(NamedTuple):
    default: float
    lowest: float
    highest: float


# Settings that are stored and read back, but change no trace.
_KEPT = {
    "AVG": _Setting(1, 0, 1),
    "BSL2": _Setting(-81.9, -90, -40),
    "THS": _Setting(0.05, 0.01, 9.99),
    "THR2": _Setting(-55, -65, -14),
    "THF": _Setting(3, 1, 99),
    "CONNTM": _Setting(30, 1, 7200),
}


class OpwillOtc2100(Device, name="opwill-otc2100"):
    """A handler returns text for a query, bytes for a binary reply, a code for a failure, or None for success."""

    maker = "OPWILL"
    model = "OTC2100S-c"
    firmware = "1.0.0.8"

    @handles("INI")
    def power_on(self) -> None:
        self.otdr = Reflectometer(self.world, "monitor")
        self.kept = {name: setting.default for name, setting in _KEPT.items()}
        self.auto_range = 0
        self.auto_pulse = 0
        self.precise = 1
        self.averaging_mode = 1
        self.averaging_amount = 5
        self.code = 0  # of the last command

    def respond(self, message: str) -> bytes:
        reply: Any
        try:
            reply = self.run(message.upper())
        except UnknownCommandError:
            reply = _UNKNOWN
        except BadValueError:
            reply = _OUT_OF_RANGE
        self.code = reply if isinstance(reply, int) else 0
        if isinstance(reply, bytes):
            return reply
        if isinstance(reply, str):
            name = message.upper().partition("?")[0]
            return f"{name} {reply}\r\n".encode()
        return f"ANS{self.code}\r\n".encode()

    @handles(r"MINF\?")
    def identify(self) -> str:
        return f"{self.maker},{self.model},A0,20191105,{self.firmware},210426,210426,{self.world.serial}"

    @handles(rf"({'|'.join(_KEPT)})(?:\?| (\S+))")
    def keep(self, name: str, text: str | None) -> str | None:
        if not text:
            return f"{self.kept[name]:g}"
        self.kept[name] = value_of(text, _KEPT[name].lowest, _KEPT[name].highest)
        return None

    @handles(r"WLS (\d{1,5})")
    def set_wavelength(self, text: str) -> int | None:
        if int(text) not in WAVELENGTHS_NM:
            return _BAD_WAVELENGTH
        self.otdr.wavelength_nm = int(text)
        return None

    @handles(r"STP ([01]),(\d+),([01]),(\d+),([01])")
    def set_steps(self, auto_range: str, range_m: str, auto_pulse: str, pulse: str, precise: str) -> None:
        pulse_ns = value_of(pulse, 0, 1e5)
        self.otdr.range_m = value_of(range_m, 500, 200_000)
        self.otdr.pulse_width_ns = min(PULSES_NS, key=lambda ns: abs(ns - pulse_ns))
        self.auto_range = int(auto_range)
        self.auto_pulse = int(auto_pulse)
        self.precise = int(precise)

    @handles(r"ALA ([012]),(\d+)")
    def set_averaging(self, mode: str, text: str) -> None:
        """Our choice: where the amount is a count, each one lasts a second."""
        self.averaging_amount = int(value_of(text, 1, 9999))
        self.averaging_mode = int(mode)
        self.otdr.averaging_s = self.averaging_amount
        if self.averaging_mode == _AUTOMATIC_AVERAGING:
            self.otdr.averaging_s = _AUTOMATIC_AVERAGING_S

    @handles(r"IOR (\S+)")
    def set_index(self, text: str) -> None:
        self.otdr.group_index = value_of(text, 1.3, 1.8)

    @handles("LD ([01])")
    def laser(self, state: str) -> None:
        if state == "1":
            self.otdr.start(self.identity)
        else:
            self.otdr.stop()

    @handles(r"(WLS|STP|ALA|IOR|LD|STATUS|WAV|ERR|DLMODE)\?")
    def setting(self, name: str) -> str:
        otdr = self.otdr
        values = {
            "WLS": otdr.wavelength_nm,
            "STP": f"{self.auto_range},{otdr.range_m:.0f},{self.auto_pulse},{otdr.pulse_width_ns},{self.precise}",
            "ALA": f"{self.averaging_mode},{self.averaging_amount}",
            "IOR": f"{otdr.group_index:.6f}",
            "WAV": int(otdr.result is not None),
            "ERR": self.code,
            "DLMODE": 0,
            "LD": int(otdr.busy),
            "STATUS": int(otdr.busy),
        }
        return str(values[name])

    @handles(r"(GETFILE|DAT|SMPINF)\?")
    def data(self, name: str) -> bytes | str | int:
        result = self.otdr.result
        if result is None:
            return _NO_TRACE
        level_db = result.trace.level_db
        if name == "SMPINF":
            return f"{len(level_db)},{result.trace.spacing_m:.3f}"
        if name == "GETFILE":
            return len(result.sor).to_bytes(4, "big") + result.sor
        # Our choice: a larger number is darker, as in a SOR file.
        depth = np.rint(-1e3 * level_db).clip(0, _DARKEST_LEVEL)
        return len(depth).to_bytes(4, "big") + depth.astype(">u2").tobytes()

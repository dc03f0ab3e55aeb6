"""The virtual OPWILL OTC2100."""

from typing import Any

import numpy as np

from fiberhil.instruments.drivers.opwill import PULSES_NS
from fiberhil.instruments.virtual.device import BadValueError, Device, UnknownCommandError, handles, value_of
from fiberhil.instruments.virtual.otdr import WAVELENGTHS_NM, Reflectometer

_NO_TRACE, _OUT_OF_RANGE, _UNKNOWN, _BAD_WAVELENGTH = 2, 21, 22, 64
# Settings that are stored and read back, but change no trace: default, lowest and highest.
_KEPT = {
    "AVG": (1, 0, 1),
    "BSL2": (-81.9, -90, -40),
    "THS": (0.05, 0.01, 9.99),
    "THR2": (-55, -65, -14),
    "THF": (3, 1, 99),
    "CONNTM": (30, 1, 7200),
}


class OpwillOtc2100(Device, name="opwill-otc2100"):
    """A handler returns text for a query, bytes for a binary reply, a code for a failure, or None for success."""

    maker, model, firmware = "OPWILL", "OTC2100S-c", "1.0.0.8"

    @handles("INI")
    def power_on(self) -> None:
        self.otdr = Reflectometer(self.world, "monitor")
        self.kept: dict[str, float] = {name: values[0] for name, values in _KEPT.items()}
        self.steps, self.averaging, self.code = [0, 0, 1], [1, 5], 0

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
        return (
            f"{message.upper().partition('?')[0]} {reply}\r\n"
            if isinstance(reply, str)
            else f"ANS{self.code}\r\n"
        ).encode()

    @handles(r"MINF\?")
    def identify(self) -> str:
        return f"{self.maker},{self.model},A0,20191105,{self.firmware},210426,210426,{self.world.serial}"

    @handles(rf"({'|'.join(_KEPT)})(?:\?| (\S+))")
    def keep(self, name: str, text: str | None) -> str | None:
        if text:
            self.kept[name] = value_of(text, *_KEPT[name][1:])
        return None if text else f"{self.kept[name]:g}"

    @handles(r"WLS (\d{1,5})")
    def set_wavelength(self, text: str) -> int | None:
        if int(text) not in WAVELENGTHS_NM:
            return _BAD_WAVELENGTH
        self.otdr.wavelength_nm = int(text)
        return None

    @handles(r"STP ([01]),(\d+),([01]),(\d+),([01])")
    def set_steps(self, auto_range: str, range_m: str, auto_pulse: str, pulse: str, precise: str) -> None:
        pulse_ns, self.otdr.range_m = value_of(pulse, 0, 1e5), value_of(range_m, 500, 200_000)
        self.otdr.pulse_width_ns = min(PULSES_NS, key=lambda ns: abs(ns - pulse_ns))
        self.steps = [int(auto_range), int(auto_pulse), int(precise)]

    @handles(r"ALA ([012]),(\d+)")
    def set_averaging(self, mode: str, text: str) -> None:
        self.averaging = [int(mode), int(value_of(text, 1, 9999))]
        self.otdr.averaging_s = (
            15 if mode == "2" else self.averaging[1]
        )  # our choice: a count lasts a second each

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
        otdr, (auto_range, auto_pulse, precise) = self.otdr, self.steps
        values = {
            "WLS": otdr.wavelength_nm,
            "STP": f"{auto_range},{otdr.range_m:.0f},{auto_pulse},{otdr.pulse_width_ns},{precise}",
            "ALA": "{},{}".format(*self.averaging),
            "IOR": f"{otdr.group_index:.6f}",
            "WAV": int(otdr.result is not None),
            "ERR": self.code,
            "DLMODE": 0,
        }
        return str(values.get(name, int(otdr.busy)))

    @handles(r"(GETFILE|DAT|SMPINF)\?")
    def data(self, name: str) -> bytes | str | int:
        if (result := self.otdr.result) is None:
            return _NO_TRACE
        level_db = result.trace.level_db
        if name == "SMPINF":
            return f"{len(level_db)},{result.trace.spacing_m:.3f}"
        if name == "GETFILE":
            return len(result.sor).to_bytes(4, "big") + result.sor
        depth = np.rint(-1e3 * level_db).clip(0, 65535)  # our choice: larger is darker, as in a SOR file
        return len(depth).to_bytes(4, "big") + depth.astype(">u2").tobytes()

"""The virtual spectrum analyzer."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from fiberhil.core.units import Array, from_db, nm_to_thz, thz_to_nm, to_db
from fiberhil.instruments.drivers.yokogawa import YokogawaAq6370 as Driver
from fiberhil.instruments.virtual.device import (
    EXECUTION_ERROR_BIT,
    BadValueError,
    ScpiDevice,
    block,
    handles,
    scpi,
    value_of,
)

_RANGE_M = (600e-9, 1700e-9)
_SENSITIVITIES = ("NHLD", "NAUT", "MID", "HIGH1", "HIGH2", "HIGH3", "NORM")
_UNNAMED_SENSITIVITIES = (20, 21)  # an AQ6370E can report these. Our choice: their noise is that of MID.
_SWEEP_MODES = ("SING", "REP", "AUTO", "SEGM")
_TRACE_MODES = ("WRIT", "FIX", "MAX", "MIN", "RAVG", "CALC")
_TRACE = "TR([A-G])"
_WRITING = _TRACE_MODES.index("WRIT")
_FIXED = _TRACE_MODES.index("FIX")
_LEAST_POINTS = 101
_POINTS_A_RESOLUTION = 5  # when it chooses their number itself
# The next four are our choices.
_NOISE_DBM = (-60, -65, -80, -85, -90, -95, -70)  # for each sensitivity
_RELATIVE_NOISE = 0.002
_SWEEP_S = 2.0
_LOWEST_DBM = -210.0
# The displayed resolution is the filter's 3 dB width. Our choice: it is Gaussian, so its noise bandwidth is 6 % more.
_SIGMAS_A_RESOLUTION = 2 * math.sqrt(2 * math.log(2))
_AIR_INDEX = 1.000273  # at 1550 nm and 15 °C


class _Trace(NamedTuple):
    wavelength_m: Array
    level_dbm: Array


_NO_TRACE = _Trace(np.empty(0), np.empty(0))


def _chosen(text: str, names: tuple[str, ...], first: int = 0) -> int:
    """Return the number of a choice that is given by its name or its number. The numbers start at `first`."""
    for number, name in enumerate(names, first):
        if text.upper().startswith(name) or text == str(number):
            return number
    raise BadValueError(f"{text} is no choice")


class YokogawaAq6370(ScpiDevice, name="yokogawa-aq6370"):
    maker = "YOKOGAWA"
    model = "AQ6370E"
    firmware = "02.08"
    reply_end = b"\r\n"

    def power_on(self) -> None:
        self.start_m = 1520e-9
        self.stop_m = 1580e-9
        self.resolution_m = 0.2e-9
        self.points = 1001
        self.auto_points = 0
        self.sensitivity = _SENSITIVITIES.index("NAUT")
        self.sweep_mode = 1  # single
        self.shift_db = 0.0
        self.level_unit = 0  # dBm
        self.data_format = "ASCII"
        self.active = "A"
        self.trace_modes = dict.fromkeys("ABCDEFG", _FIXED) | {"A": _WRITING}
        self.medium = 1  # vacuum
        self.wavelength_shift_m = 0.0
        self.traces: dict[str, _Trace] = {}
        self.done_s = 0.0
        self.is_event_due = False
        self._wants_password = False

    def respond(self, message: str) -> bytes:
        """Our choice: a client that does not log in is served too, as on GPIB."""
        if self._wants_password:
            self._wants_password = False
            return b"READY" + self.reply_end
        return super().respond(message)

    def takes_empty_lines(self) -> bool:
        return self._wants_password

    @handles(r'OPEN "[^"]*"')
    def log_in(self) -> str:
        self._wants_password = True
        return "AUTHENTICATE CRAM-MD5."

    @handles("CLOSE|CFORM1")
    def ignore(self) -> None:
        """It has only the native command set, and any number of sessions."""

    @scpi("SYSTem:ERRor?")
    def next_error(self) -> str:
        code = self.errors.pop().code if self.errors else 0
        self.errors.clear()
        return str(code)

    @scpi("SENSe:WAVelength:(STARt|STOP|CENTer|SPAN)", "(.+)")
    def set_wavelength(self, name: str, text: str) -> None:
        name = name[:4].upper()
        center_m = (self.start_m + self.stop_m) / 2
        span_m = self.stop_m - self.start_m
        if name == "STAR":
            self.start_m = value_of(text, *_RANGE_M)
            self.stop_m = max(self.stop_m, self.start_m)
        elif name == "STOP":
            self.stop_m = value_of(text, *_RANGE_M)
            self.start_m = min(self.start_m, self.stop_m)
        elif name == "CENT":
            self._center_on(value_of(text, *_RANGE_M), span_m)
        else:
            self._center_on(center_m, value_of(text, 0, 1100e-9))

    def _center_on(self, center_m: float, span_m: float) -> None:
        self.start_m = center_m - span_m / 2
        self.stop_m = center_m + span_m / 2

    @scpi("SENSe:WAVelength:(STARt|STOP|CENTer|SPAN)?")
    def wavelength(self, name: str) -> str:
        values_m = {
            "STAR": self.start_m,
            "STOP": self.stop_m,
            "CENT": (self.start_m + self.stop_m) / 2,
            "SPAN": self.stop_m - self.start_m,
        }
        return f"{values_m[name[:4].upper()]:+.8E}"

    @scpi("SENSe:BANDwidth[:RESolution]", "(.+)")
    @scpi("SENSe:BWIDth[:RESolution]", "(.+)")
    def set_resolution(self, text: str) -> None:
        wanted_nm = 1e9 * value_of(text, 0.02e-9, 2e-9)
        nearest_nm = min(Driver.resolutions_nm, key=lambda offered_nm: abs(offered_nm - wanted_nm))
        self.resolution_m = nearest_nm / 1e9

    @scpi("SENSe:BANDwidth[:RESolution]?")
    @scpi("SENSe:BWIDth[:RESolution]?")
    def resolution(self) -> str:
        return f"{self.resolution_m:+.8E}"

    @scpi("SENSe:SENSe", r"(\w+)")
    def set_sensitivity(self, text: str) -> None:
        is_unnamed = text in map(str, _UNNAMED_SENSITIVITIES)
        self.sensitivity = int(text) if is_unnamed else _chosen(text, _SENSITIVITIES)

    @scpi("SENSe:SENSe?")
    def read_sensitivity(self) -> int:
        return self.sensitivity

    @scpi("SENSe:SWEep:POINts", "(.+)")
    def set_points(self, text: str) -> None:
        self.points = int(value_of(text, _LEAST_POINTS, Driver.max_points))
        self.auto_points = 0

    @scpi("SENSe:SWEep:POINts?")
    def read_points(self) -> int:
        if not self.auto_points:
            return self.points
        points = round(_POINTS_A_RESOLUTION * (self.stop_m - self.start_m) / self.resolution_m) + 1
        return min(max(points, _LEAST_POINTS), Driver.max_points)

    @scpi("SENSe:SWEep:POINts:AUTO", r"(\w+)")
    def set_auto_points(self, text: str) -> None:
        self.auto_points = _chosen(text, ("OFF", "ON"))

    @scpi("SENSe:SWEep:POINts:AUTO?")
    def read_auto_points(self) -> int:
        return self.auto_points

    @scpi("SENSe:CORRection:LEVel:SHIFt", "(.+)")
    def set_shift(self, text: str) -> None:
        self.shift_db = value_of(text, -60, 60)

    @scpi("SENSe:CORRection:LEVel:SHIFt?")
    def shift(self) -> str:
        return f"{self.shift_db:+.8E}"

    @scpi("DISPlay[:WINDow]:TRACe:Y1[:SCALe]:UNIT", r"(\w+)")
    def set_level_unit(self, text: str) -> None:
        self.level_unit = _chosen(text, ("DBM", "W"))

    @scpi("DISPlay[:WINDow]:TRACe:Y1[:SCALe]:UNIT?")
    def read_level_unit(self) -> int:
        return self.level_unit

    @scpi("INITiate:SMODe", r"(\w+)")
    def set_sweep_mode(self, text: str) -> None:
        self.sweep_mode = _chosen(text, _SWEEP_MODES, 1)

    @scpi("INITiate:SMODe?")
    def read_sweep_mode(self) -> int:
        return self.sweep_mode

    @scpi("INITiate[:IMMediate]")
    @scpi("*TRG")
    def sweep(self) -> None:
        """Our choice: the trace is of the light at this moment, and every mode sweeps once."""
        wavelength_nm = 1e9 * np.linspace(self.start_m, self.stop_m, self.read_points())
        true_nm = (wavelength_nm - 1e9 * self.wavelength_shift_m) * (1.0 if self.medium else _AIR_INDEX)
        level_mw = self._filtered_mw(true_nm)
        rng = self.world.rng
        is_named = self.sensitivity < len(_SENSITIVITIES)
        noise_dbm = _NOISE_DBM[self.sensitivity if is_named else _SENSITIVITIES.index("MID")]
        level_mw = rng.normal(level_mw, np.hypot(_RELATIVE_NOISE * level_mw, from_db(noise_dbm)))
        level_dbm = to_db(level_mw.clip(from_db(_LOWEST_DBM))) + self.shift_db
        for name, mode in self.trace_modes.items():
            if mode == _WRITING:
                self.traces[name] = _Trace(wavelength_nm / 1e9, level_dbm)
        self.done_s = self.world.clock.now_s() + _SWEEP_S
        self.is_event_due = True

    def _filtered_mw(self, wavelength_nm: Array) -> Array:
        """Return the power that the filter passes at each wavelength. A modulated channel is flat over its width."""
        light = self.world.light()
        sigma_nm = 1e9 * self.resolution_m / _SIGMAS_A_RESOLUTION
        noise_bandwidth_nm = sigma_nm * math.sqrt(2 * math.pi)
        channel_nm = thz_to_nm(light.channel_thz)
        sigmas_apart = (wavelength_nm[:, None] - channel_nm) / sigma_nm
        if self.world.channel_width_ghz:
            width_nm = channel_nm * self.world.channel_width_ghz / (1e3 * light.channel_thz)
            half_width = width_nm / sigma_nm / 2
            overlap = special.ndtr(sigmas_apart + half_width) - special.ndtr(sigmas_apart - half_width)
            passed = overlap * noise_bandwidth_nm / width_nm
        else:
            passed = np.exp(-(sigmas_apart.clip(-20, 20) ** 2) / 2)
        frequency_thz = nm_to_thz(wavelength_nm)
        ase_mw_per_thz = np.interp(frequency_thz, light.ase_thz, light.ase_mw_per_thz, 0, 0)
        return passed @ light.channel_mw + ase_mw_per_thz * frequency_thz * noise_bandwidth_nm / wavelength_nm

    @scpi("SENSe:CORRection:RVELocity:MEDium", r"(\w+)")
    def set_medium(self, text: str) -> None:
        self.medium = _chosen(text, ("AIR", "VAC"))

    @scpi("SENSe:CORRection:RVELocity:MEDium?")
    def read_medium(self) -> int:
        return self.medium

    @scpi("SENSe:CORRection:WAVelength:SHIFt", "(.+)")
    def set_wavelength_shift(self, text: str) -> None:
        self.wavelength_shift_m = value_of(text, -5e-9, 5e-9)

    @scpi("SENSe:CORRection:WAVelength:SHIFt?")
    def wavelength_shift(self) -> str:
        return f"{self.wavelength_shift_m:+.8E}"

    @scpi("ABORt")
    def abort(self) -> None:
        self.done_s = 0.0

    @scpi("STATus:OPERation:CONDition?")
    def condition(self) -> int:
        return int(self.world.clock.now_s() >= self.done_s)

    @scpi("STATus:OPERation[:EVENt]?")
    def event(self) -> int:
        has_ended = self.is_event_due and bool(self.condition())
        if has_ended:
            self.is_event_due = False
        return int(has_ended)

    @scpi("*CLS")
    def clear_status(self) -> None:
        super().clear_status()
        self.event()

    @scpi("TRACe:ACTive", _TRACE)
    def set_active(self, name: str) -> None:
        self.active = name.upper()

    @scpi("TRACe:ACTive?")
    def read_active(self) -> str:
        return f"TR{self.active}"

    @scpi("TRACe:ATTRibute:TR(A|B|C|D|E|F|G)", r"(\w+)")
    def set_trace_mode(self, name: str, text: str) -> None:
        mode = _chosen(text, _TRACE_MODES)
        self.trace_modes[name.upper()] = mode
        if name.upper() == "A" and mode == _FIXED:
            self.fail(101, "as on an AQ6370E, although the setting is made", EXECUTION_ERROR_BIT)

    @scpi("TRACe:ATTRibute:TR(A|B|C|D|E|F|G)?")
    def trace_mode(self, name: str) -> int:
        return self.trace_modes[name.upper()]

    @scpi("FORMat[:DATA]", r"(ASC(?:II)?|REAL, ?(?:32|64))")
    def set_format(self, text: str) -> None:
        self.data_format = "ASCII" if text.upper().startswith("ASC") else text.upper().replace(" ", "")

    @scpi("FORMat[:DATA]?")
    def read_format(self) -> str:
        return self.data_format

    @scpi("TRACe[:DATA]:SNUMber?", _TRACE)
    def samples(self, name: str) -> int:
        return len(self.traces.get(name.upper(), _NO_TRACE).level_dbm)

    @scpi("TRACe[:DATA]:(X|Y)?", _TRACE + r"(?:, ?(\d{1,5}), ?(\d{1,5}))?")
    def axis(self, which: str, name: str, first: str | None, last: str | None) -> str | bytes:
        """`first` and `last` count the points from 1."""
        wavelength_m, level_dbm = self.traces.get(name.upper(), _NO_TRACE)
        if which.upper() == "X":
            values = wavelength_m
        elif self.level_unit:
            values = from_db(level_dbm) / 1e3
        else:
            values = level_dbm
        if first and last:
            start = max(int(first), 1) - 1
            values = values[start : int(last) or None]
        if self.data_format == "ASCII":
            return ",".join(f"{value:+.8E}" for value in values.tolist())
        number_type = "<f4" if self.data_format.endswith("32") else "<f8"
        return block(values.astype(number_type).tobytes())

"""The virtual VIAVI MTS-4000. Our choice: one port serves both the platform and the OTDR function."""

import time

import numpy as np

from fiberhil.instruments.drivers import viavi
from fiberhil.instruments.virtual.device import (
    DATA_OUT_OF_RANGE,
    EXECUTION_ERROR_BIT,
    BadValueError,
    ScpiDevice,
    block,
    scpi,
    value_of,
)
from fiberhil.instruments.virtual.otdr import WAVELENGTHS_NM, Reflectometer, Result

_PULSE_NAMES = {ns: viavi.pulse_name(ns) for ns in viavi.PULSES_NS}
_PULSES_NS = {name: ns for ns, name in _PULSE_NAMES.items()}
_LASERS = {f"L{nm}": nm for nm in WAVELENGTHS_NM}
_SLOT = r"(\w+),\s*(\w+)"
_OTDR_TAB = "SM_Otdr"
_STATUS_LAG_S = 0.2  # for so long after a start, it still says that it is stopped
_METERS_A_NS = 2  # the range must have so many meters for each ns of the pulse, which is 20 pulse lengths
_SPECIAL_TIMES_S = {"-1": 1.0, "-2": 15.0}  # our choices for its two codes that are no times
_LEVEL_STEP_DB = 0.002
# Settings that are stored and read back, but change no trace.
_KEPT = {
    "ACQ": "MAN",
    "SACQ": "NO",
    "RAU": "NO",
    "UNIT": "KM",
    "PSC": "USER",
    "DSPL": "5",
    "DREF": "-65",
    "DFE": "6",
}


def _choice(text: str, choices: dict[str, int]) -> int:
    if text.upper() not in choices:
        raise BadValueError(f"{text} is not available")
    return choices[text.upper()]


class ViaviMts4000(ScpiDevice, name="viavi-mts4000"):
    maker = "VIAVI Solutions"
    model = "MTS 4000 V2"
    firmware = "23.62"

    @scpi("OTDSetup:DEFault")
    def power_on(self) -> None:
        self.otdr = Reflectometer(self.world, "compact")
        self.kept = dict(_KEPT)
        self.resolution = "AUTO"
        self.tab = _OTDR_TAB
        self.backscatter_db = -81.9

    @scpi("*IDN?")
    def identify(self) -> str:
        return f"{self.maker},{self.model},{self.world.serial},ISU,{self.firmware}"

    @scpi("*REM")
    @scpi("MODule:FUNCtion:SELect", r'\w+,\s*\w+,\s*"OTDR",\s*ON')
    def accept(self) -> None:
        """Remote control and the OTDR function are always on."""

    @scpi("MODule:FUNCtion:LIST?", _SLOT)
    def functions(self, side: str, slot: str) -> str:
        return '"OTDR"' if (side.lower(), slot.lower()) == ("pwrside", "slic1") else ""

    @scpi("MODule:FUNCtion:(SELECT|PORT)?", r'\w+,\s*\w+,\s*"OTDR"')
    def function(self, what: str) -> str | int:
        return self.tcp_port if what.upper() == "PORT" else "ON"

    @scpi("STATus:ERRor?")
    def last_error(self) -> str:
        return self.errors.pop().text if self.errors else "No error"

    @scpi("STATus:TABCurrent", r"(\w+)")
    def set_tab(self, tab: str) -> None:
        self.tab = _OTDR_TAB if tab.lower() == _OTDR_TAB.lower() else tab

    @scpi("STATus:TABCurrent?")
    def current_tab(self) -> str:
        return self.tab

    @scpi("OTDSetup:LSET:NB?")
    def lasers(self) -> int:
        return len(_LASERS)

    @scpi("OTDSetup:LSET:(NAME|LAMbda)?", r"(\d+)")
    def laser(self, what: str, number: str) -> str:
        wavelength_nm = WAVELENGTHS_NM[int(value_of(number, 1, len(_LASERS))) - 1]
        return f"L{wavelength_nm}" if what.upper() == "NAME" else f"{wavelength_nm:.1f}"

    def _kept_key(self, header: str) -> str:
        return next(key for key in _KEPT if header.upper().startswith(key))

    @scpi("OTDSetup:(ACQuisition|SACQuisition|RAUto|UNITs|PSC|DSPLice|DREFlectance|DFEnd)", r"([\w+-]+)")
    def keep(self, header: str, text: str) -> None:
        self.kept[self._kept_key(header)] = text.upper().removesuffix("UAL")

    @scpi("OTDSetup:(ACQuisition|SACQuisition|RAUto|UNITs|PSC|DSPLice|DREFlectance|DFEnd)?")
    def kept_value(self, header: str) -> str:
        return self.kept[self._kept_key(header)]

    @scpi("OTDSetup:LASer", r"(\w+)")
    def set_laser(self, name: str) -> None:
        self.otdr.wavelength_nm = _choice(name, _LASERS)

    @scpi("OTDSetup:PULSe", r"(\w+)")
    @scpi("OTDSetup:LPULse", r"\w+,\s*(\w+)")
    def set_pulse(self, name: str) -> None:
        """As on the instrument, one setting can alter another: a long pulse brings a longer range with it."""
        self.otdr.pulse_width_ns = _choice(name, _PULSES_NS)
        least_m = max(self.otdr.range_m, _METERS_A_NS * self.otdr.pulse_width_ns)
        self.otdr.range_m = next(1e3 * km for km in viavi.ViaviMts4000.ranges_km if 1e3 * km >= least_m)

    @scpi("OTDSetup:KMRange", r"(\S+)")
    def set_range(self, text: str) -> None:
        range_km = value_of(text, 0.1, 260)
        if range_km not in viavi.ViaviMts4000.ranges_km:
            raise BadValueError(f"{text} is not available")
        self.otdr.range_m = 1e3 * range_km
        fitting_ns = max(ns for ns in _PULSE_NAMES if ns <= self.otdr.range_m / _METERS_A_NS)
        self.otdr.pulse_width_ns = min(self.otdr.pulse_width_ns, fitting_ns)

    @scpi("OTDSetup:RESolution", r"(AUTO|HRES|HDYN|MANU),\s*(\S+)")
    def set_resolution(self, mode: str, text: str) -> None:
        self.otdr.spacing_m = value_of(text, 0.04, 80) if mode.upper() == "MANU" else None
        self.resolution = mode.upper()

    @scpi("OTDSetup:MAXTime", r"(\S+)")
    def set_time(self, text: str) -> None:
        self.otdr.averaging_s = _SPECIAL_TIMES_S.get(text) or value_of(text, 1, 600)

    @scpi("OTDSetup:UIOR", r"U1,\s*(\w+),\s*(\S+)")
    def set_own_index(self, laser: str, text: str) -> None:
        self.set_fiber("N", laser, text)

    @scpi("OTDSetup:(N|K)", r"(\w+),\s*(\S+)")
    def set_fiber(self, what: str, laser: str, text: str) -> None:
        _choice(laser, _LASERS)
        if what.upper() == "N":
            self.otdr.group_index = value_of(text, 1.3, 1.7)
        else:
            self.backscatter_db = value_of(text, -99, -50)

    @scpi("OTDSetup:(LASer|PULSe|KMRange|RESolution|MAXTime|N|K)?", r"\w*")
    def setting(self, header: str) -> str:
        otdr = self.otdr
        return {
            "LAS": f"L{otdr.wavelength_nm}",
            "PUL": _PULSE_NAMES[otdr.pulse_width_ns],
            "KMR": f"{otdr.range_m / 1e3:g}",
            "RES": f"{self.resolution},{otdr.resolution_m():.2f}",
            "MAX": f"{otdr.averaging_s:g}",
            "N": f"{otdr.group_index:.5f}",
            "K": f"{self.backscatter_db:g}",
        }[header[:3].upper()]

    @scpi("KEY", "(?:BEG(?:inacq)?|START?)")
    def begin(self) -> None:
        if self.tab != _OTDR_TAB:
            raise BadValueError("Stop other Fiber functions first")
        self.otdr.start(self.identity)

    @scpi("KEY", "HALT(?:acq)?")
    def halt(self) -> None:
        self.otdr.stop()

    @scpi("STATus:ACQ?")
    def status(self) -> str:
        if self.tab != _OTDR_TAB:
            return "READ ONLY"
        if self.otdr.busy and self.world.clock.now_s() > self.otdr.started_s + _STATUS_LAG_S:
            return "IN_PROGRESS"
        return "STOPPED"

    def _result(self) -> Result:
        result = self.otdr.result
        if result is None:
            raise BadValueError("No result")
        return result

    @scpi("OTDResult:SSOR?")
    def sor(self) -> bytes:
        return block(self._result().sor)

    @scpi("OTDResult:(DATE|PULSe|RANGe|LASer|RESO|ATIMe|N|K|MODUle)?")
    def condition(self, header: str) -> str:
        if self.otdr.result is None:
            self.fail(DATA_OUT_OF_RANGE, "No result", EXECUTION_ERROR_BIT)
            return ""  # our choice: an empty line, rather than no reply
        trace = self.otdr.result.trace
        return {
            "DAT": time.strftime("%d/%m/%Y %H:%M:%S", time.gmtime(trace.unix_time_s)),
            "PUL": f"{trace.pulse_width_ns:g}",
            "RAN": f"{trace.distance_m[-1] / 1e3:.3f}",
            "LAS": f"{trace.wavelength_nm:g}",
            "RES": f"{trace.spacing_m:.3f}",
            "ATI": f"{self.otdr.result.averaging_s:g}",
            "N": f"{trace.group_index:.5f}",
            "K": f"{trace.backscatter_db}",
            "MOD": "VIRTUAL",
        }[header[:3].upper()]

    @scpi("CURve:(SIZE|XOFFset|XSCale|XUNit|YOFFset|YSCale|YUNit|BUFfer)?")
    def curve(self, header: str) -> object:
        trace = self._result().trace
        middle_db = round(float(trace.level_db.max() + trace.level_db.min()) / 2)
        if header.upper().startswith("BUF"):
            steps = np.rint((trace.level_db - middle_db) / _LEVEL_STEP_DB).astype(">i2")
            return block(steps.tobytes().hex().upper().encode())
        axes = {
            "SIZ": len(trace.level_db),
            "XOF": trace.start_m,
            "XSC": trace.spacing_m,
            "XUN": "m",
            "YOF": middle_db,
            "YSC": _LEVEL_STEP_DB,
            "YUN": "dB",
        }
        return axes[header[:3].upper()]

    @scpi("TABle:SIZe?")
    def events(self) -> int:
        return len(self._result().trace.events)

    @scpi("TABle:LINe?", r"(\d+)")
    def event(self, number: str) -> str:
        events = self._result().trace.events[: int(value_of(number, 1, self.events()))]
        sections_km = np.diff([0, *(event.position_m for event in events)]) / 1e3
        losses_db = sections_km * [event.slope_db_per_km for event in events]
        total_db = losses_db.sum() + sum(event.loss_db for event in events[:-1])
        last = events[-1]
        if last.source == "end":
            name = "End"
        elif last.reflective:
            name = "Reflection"
        else:
            name = "Splice"
        values = (
            last.position_m / 1e3,
            last.loss_db,
            last.reflectance_db,
            last.slope_db_per_km,
            losses_db[-1],
            sections_km[-1],
            total_db,
        )
        cells = ["" if value is None else f"{value:.3f}" for value in values]
        return ",".join([number, name, *cells])

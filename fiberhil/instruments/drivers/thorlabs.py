"""The driver of Thorlabs power meters."""

from typing import NamedTuple

from fiberhil.core.errors import RefusedError
from fiberhil.instruments.drivers.base import Identity, ScpiDriver, identity_from, matching, number
from fiberhil.instruments.drivers.quantities import NUMBER, reading_in
from fiberhil.instruments.drivers.roles import PowerMeter

_MEASURES_POWER = 1  # the bit of a sensor's flags that says so
_SAMPLE_S = 0.003  # the time of each sample that the meter averages
_WAVELENGTH_TOLERANCE_NM = 0.5  # the meter may round to whole nanometers


class _PanelSetting(NamedTuple):
    """A setting that would alter the reading, unless it has its `neutral` value."""

    query: str
    neutral: int
    problem: str


_PANEL_SETTINGS = (
    _PanelSetting("SENS:POW:REF:STAT?", 0, "is in relative mode; switch that off"),
    _PanelSetting(
        "SENS:CORR:LOSS:INP:MAGN?",
        0,
        "adds an offset; set its attenuation to 0 dB, and use light.meter_loss_db",
    ),
    _PanelSetting("SENS:POW:RANG:AUTO?", 1, "is held to one range; switch its automatic range on"),
)
# One exchange asks for all of those, and then for the unit.
_PANEL_QUERY = ";:".join(setting.query for setting in _PANEL_SETTINGS) + ";:SENS:POW:UNIT?"
_PANEL_REPLY = f"({NUMBER});" * len(_PANEL_SETTINGS) + "(W|DBM)"


class ThorlabsPm100(ScpiDriver, PowerMeter, name="thorlabs-pm100"):
    """Thorlabs PM100D, PM100USB or PM400 power meter."""

    def _identify(self) -> Identity:
        # The old PM100, with no letter after its number, has other commands.
        return identity_from(self._query("*IDN?"), "PM100[A-Z]|PM400")

    def _discover(self) -> None:
        sensor = self._ask(
            "SYST:SENSOR:IDN?", lambda reply: matching(r"(?P<name>[^,]*),.*,\s*(?P<flags>\d+)", reply)
        )
        if not int(sensor["flags"]) & _MEASURES_POWER:
            raise RefusedError(f"{self.identity} has no power sensor; it reports {sensor['name']!r}")
        self.wavelength_range_nm = (
            self._ask("SENS:CORR:WAV? MIN", reading_in("nm")),
            self._ask("SENS:CORR:WAV? MAX", reading_in("nm")),
        )
        self._averaging_s = _SAMPLE_S * self._ask("SENS:AVER:COUN?", number)

    def power_dbm(self) -> float:
        """The settings are asked for each time, since anybody can turn a knob during the night."""
        panel = self._ask(_PANEL_QUERY, lambda reply: matching(_PANEL_REPLY, reply))
        *values, unit = panel.groups()
        for setting, value in zip(_PANEL_SETTINGS, values, strict=True):
            if float(value) != setting.neutral:
                raise RefusedError(f"{self.identity} {setting.problem}")
        return self._read_power_dbm(self._measure, unit)

    def _measure(self) -> str:
        self._write("MEAS:POW?")
        return self.connection.read_slow_line(self._averaging_s, lambda: None)

    def wavelength_nm(self) -> float:
        return self._ask("SENS:CORR:WAV?", reading_in("nm"))

    def set_wavelength(self, wavelength_nm: float) -> None:
        self._set("SENS:CORR:WAV", wavelength_nm, _WAVELENGTH_TOLERANCE_NM, "nm")

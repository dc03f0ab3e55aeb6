from fiberhil.core.errors import InstrumentError, RefusedError
from fiberhil.instruments.drivers.base import Identity, ScpiDriver, identity_from, matching, number
from fiberhil.instruments.drivers.roles import NO_POWER_DBM, PowerMeter, mw_to_dbm

_MEASURES_POWER = 1
_NO_NUMBER = 1e30  # SCPI's infinities are ±9.9e37, and its NaN is 9.91e37
_LOWEST_W = -1e-6  # in the dark, a sensor's noise and zero error are far smaller
_SAMPLE_S = 0.003
# By its query, each setting that alters the reading: the value that leaves it alone, and what to do otherwise.
_PLAIN = {
    "SENS:POW:REF:STAT?": (0, "is in relative mode; switch that off"),
    "SENS:CORR:LOSS:INP:MAGN?": (
        0,
        "adds an offset; set its attenuation to 0 dB, and use light.meter_loss_db",
    ),
    "SENS:POW:RANG:AUTO?": (1, "is held to one range; switch its automatic range on"),
}


class ThorlabsPm100(ScpiDriver, PowerMeter, name="thorlabs-pm100"):
    """Thorlabs PM100D, PM100USB or PM400 power meter."""

    def _identify(self) -> Identity:
        # The old PM100, with no letter after its number, has other commands.
        return identity_from(self._query("*IDN?"), "PM100[A-Z]|PM400")

    def _discover(self) -> None:
        sensor, flags = self._ask(
            "SYST:SENSOR:IDN?", lambda reply: matching(r"([^,]*),.*,\s*(\d+)", reply).groups()
        )
        if not int(flags) & _MEASURES_POWER:
            raise RefusedError(f"{self.identity} has no power sensor; it reports {sensor!r}")
        self.wavelength_range_nm = (
            self._ask("SENS:CORR:WAV? MIN", number),
            self._ask("SENS:CORR:WAV? MAX", number),
        )
        self._averaging_s = _SAMPLE_S * self._ask("SENS:AVER:COUN?", number)

    def power_dbm(self) -> float:
        """The settings are asked for each time, since anybody can turn a knob during the night."""
        for query, (plain, problem) in _PLAIN.items():
            if self._ask(query, number) != plain:
                raise RefusedError(f"{self.identity} {problem}")
        in_dbm = self._ask("SENS:POW:UNIT?", lambda reply: matching("W|DBM", reply)[0].upper()) == "DBM"
        reading = self._do(self._measure)
        if reading > _NO_NUMBER:
            raise InstrumentError(f"{self.identity} is over its range")
        if reading < (-_NO_NUMBER if in_dbm else _LOWEST_W):
            raise InstrumentError(
                f"{self.identity} answers {reading:g}, which is no power; set it to W, and zero it in the dark"
            )
        return max(reading, NO_POWER_DBM) if in_dbm else mw_to_dbm(1e3 * reading)

    def _measure(self) -> float:
        self._write("MEAS:POW?")
        return number(self.connection.read_slow_line(self._averaging_s, lambda: None))

    def wavelength_nm(self) -> float:
        return self._ask("SENS:CORR:WAV?", number)

    def set_wavelength(self, wavelength_nm: float) -> None:
        self._set("SENS:CORR:WAV", wavelength_nm, 0.5)

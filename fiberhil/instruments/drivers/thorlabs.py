from fiberhil.core.errors import InstrumentError, RefusedError
from fiberhil.instruments.drivers.base import Identity, ScpiDriver, identity_from, matching, number
from fiberhil.instruments.drivers.roles import PowerMeter, mw_to_dbm

_MEASURES_POWER = 1
_OVER_RANGE_W = 1e30  # SCPI's infinity is 9.9e37


class ThorlabsPm100(ScpiDriver, PowerMeter, name="thorlabs-pm100"):
    """Thorlabs PM100D or PM100USB power meter."""

    def _identify(self) -> Identity:
        return identity_from(self._query("*IDN?"), "PM100")

    def _discover(self) -> None:
        sensor, flags = self._ask(
            "SYST:SENSOR:IDN?", lambda reply: matching(r"([^,]*),.*,\s*(\d+)", reply).groups()
        )
        if not int(flags) & _MEASURES_POWER:
            raise RefusedError(f"{self.identity} has no power sensor; it reports {sensor!r}")

    def power_dbm(self) -> float:
        if (power_w := self._ask("MEAS:POW?", number)) > _OVER_RANGE_W:
            raise InstrumentError(f"{self.identity} is over its range")
        return mw_to_dbm(1e3 * power_w)

    def wavelength_nm(self) -> float:
        return self._ask("SENS:CORR:WAV?", number)

    def set_wavelength(self, wavelength_nm: float) -> None:
        self._set("SENS:CORR:WAV", wavelength_nm, 0.5)

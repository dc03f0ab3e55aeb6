"""The driver of the HP 8156A attenuator, and the commands that Keysight's attenuator modules share with it."""

from typing import Any

from fiberhil.core.checks import in_range
from fiberhil.core.errors import RefusedError
from fiberhil.instruments.drivers.base import Identity, ScpiDriver, identity_from, number
from fiberhil.instruments.drivers.quantities import reading_in
from fiberhil.instruments.drivers.roles import Attenuator

# In either mode, the attenuation that is read or set is not simply the filter's.
_MODES = {":OUTP:APM": "through-power mode", ":INP:LCM": "wavelength calibration mode"}
WAVELENGTH_TOLERANCE_M = 0.5e-9  # the instrument may round to whole nanometers
_ATTENUATION_TOLERANCE_DB = 0.005  # it may round to hundredths of a dB


class HpAttenuator(ScpiDriver, Attenuator):
    """The commands of the 8156A and its maker's later modules, which add a slot number to the first word."""

    error_query = ":SYST:ERR?"
    _input = ":INP"
    _output = ":OUTP"

    def attenuation_db(self) -> float:
        return self._ask(f"{self._input}:ATT?", reading_in("dB")) - self._offset_db()

    def _offset_db(self) -> float:
        return self._ask(f"{self._input}:OFFS?", reading_in("dB"))

    def wavelength_nm(self) -> float:
        return round(self._ask(f"{self._input}:WAV?", reading_in("nm", assumed="m")), 3)

    def set_wavelength(self, wavelength_nm: float) -> None:
        in_range("wavelength_nm", wavelength_nm, *self.wavelength_range_nm)
        self._set(f"{self._input}:WAV", wavelength_nm / 1e9, WAVELENGTH_TOLERANCE_M, "m")

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"wavelength_nm": self.wavelength_nm()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        if "wavelength_nm" in snapshot:  # release 0.1.0 neither changed nor recorded it
            self.set_wavelength(snapshot["wavelength_nm"])
        super().restore(snapshot)

    def set_attenuation(self, attenuation_db: float) -> None:
        in_range("attenuation_db", attenuation_db, 0, self.max_attenuation_db)
        # The instrument subtracts its display offset, which someone may have left set.
        displayed_db = round(attenuation_db + self._offset_db(), 3)
        self._set(f"{self._input}:ATT", displayed_db, _ATTENUATION_TOLERANCE_DB, "dB")

    def is_open(self) -> bool:
        return bool(self._ask(f"{self._output}:STAT?", number))

    def set_open(self, passes_light: bool) -> None:
        self._set(f"{self._output}:STAT", int(passes_light), tolerance=0)


class Hp8156a(HpAttenuator, name="hp-8156a"):
    """HP, Agilent or Keysight 8156A optical attenuator."""

    wavelength_range_nm = (1200.0, 1650.0)

    def _identify(self) -> Identity:
        return identity_from(self._query("*IDN?"), "8156A")

    def attenuation_db(self) -> float:
        for command, mode in _MODES.items():
            if self._ask(f"{command}?", number):
                raise RefusedError(f"{self.identity} is in {mode}; switch that off ({command} OFF)")
        return super().attenuation_db()

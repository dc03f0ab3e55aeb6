from fiberhil.core.checks import in_range
from fiberhil.instruments.drivers.base import Identity, ScpiDriver, identity_from, number
from fiberhil.instruments.drivers.roles import Attenuator


class Hp8156a(ScpiDriver, Attenuator, name="hp-8156a"):
    """HP, Agilent or Keysight 8156A optical attenuator."""

    error_query = ":SYST:ERR?"

    def _identify(self) -> Identity:
        return identity_from(self._query("*IDN?"), "8156A")

    def attenuation_db(self) -> float:
        return self._ask(":INP:ATT?", number) - self._ask(":INP:OFFS?", number)

    def set_attenuation(self, attenuation_db: float) -> None:
        in_range("attenuation_db", attenuation_db, 0, self.max_attenuation_db)
        # The filter takes the value less the offset, which someone may have left set.
        self._set(":INP:ATT", round(attenuation_db + self._ask(":INP:OFFS?", number), 3), 0.005)

    def is_open(self) -> bool:
        return bool(self._ask(":OUTP:STAT?", number))

    def set_open(self, passes_light: bool) -> None:
        self._set(":OUTP:STAT", int(passes_light), 0)

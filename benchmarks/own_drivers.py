"""Drivers as a user would write them, which `interruptions` names as FILE.py:Class."""

from fiberhil.instruments.drivers.base import ScpiDriver, identity_from
from fiberhil.instruments.drivers.quantities import reading_in
from fiberhil.instruments.drivers.roles import PowerMeter
from fiberhil.instruments.drivers.telecom import TelecomEdfa


class Module(TelecomEdfa):
    """A dialect of a built-in driver."""

    command_end = "\r"


class Meter(ScpiDriver, PowerMeter):
    """A driver written from its role."""

    def _identify(self):
        return identity_from(self._query("*IDN?"), "PM100")

    def power_dbm(self):
        return self._ask("READ?", reading_in("dBm", assumed="W"))

    def wavelength_nm(self):
        return self._ask("CORR:WAV?", reading_in("nm"))

    def set_wavelength(self, wavelength_nm):
        self._set("CORR:WAV", wavelength_nm, tolerance=0.5)

"""What a spectrum analyzer shows."""

from typing import NamedTuple

from fiberhil.core.units import Array, from_db, to_db


class Spectrum(NamedTuple):
    """One sweep of an optical spectrum analyzer.

    Attributes
    ----------
    wavelength_nm : array
        [nm] Evenly spaced wavelengths, in vacuum.
    level_dbm : array
        [dBm] The power within one resolution bandwidth at each wavelength.
    resolution_nm : float
        [nm] The resolution bandwidth.
    """

    wavelength_nm: Array
    level_dbm: Array
    resolution_nm: float

    @property
    def step_nm(self) -> float:
        return float(self.wavelength_nm[-1] - self.wavelength_nm[0]) / (len(self.wavelength_nm) - 1)

    @property
    def total_dbm(self) -> float:
        """The power in the whole sweep [dBm]."""
        total_mw = from_db(self.level_dbm).sum() * self.step_nm / self.resolution_nm
        return float(to_db(total_mw))

"""What a spectrum analyzer shows."""

from typing import NamedTuple

from fiberhil.core.units import Array, from_db, to_db


class Spectrum(NamedTuple):
    """`level_dbm` is the power within one resolution width, at evenly spaced wavelengths in vacuum."""

    wavelength_nm: Array
    level_dbm: Array
    resolution_nm: float

    @property
    def step_nm(self) -> float:
        return float(self.wavelength_nm[-1] - self.wavelength_nm[0]) / (len(self.wavelength_nm) - 1)

    @property
    def total_dbm(self) -> float:
        return float(to_db(from_db(self.level_dbm).sum() * self.step_nm / self.resolution_nm))

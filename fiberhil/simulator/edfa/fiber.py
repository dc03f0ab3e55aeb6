"""Erbium-doped fiber, described by its Giles parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.errors import InputError, about
from fiberhil.core.units import (
    BOLTZMANN_J_PER_K,
    NEPER_PER_DB,
    PLANCK_J_S,
    ZERO_CELSIUS_K,
    Array,
    nm_to_thz,
    thz_to_nm,
)
from fiberhil.formats.giles import read_giles_table

REFERENCE_K = 25 + ZERO_CELSIUS_K  # the temperature at which spectra are taken to hold
# These three are assumed, as typical of erbium in silica.
LIFETIME_S = 10e-3  # of the upper level
SATURATION_PER_M_S = 7.3e15  # Giles' ζ: the ions in a meter of fiber, divided by their lifetime
CROSSOVER_NM = 1533.0  # where absorption and gain are equal
_CROSSOVER_RANGE_NM = (1510, 1550)  # where a fiber's own crossover is looked for
# Shorter wavelengths pump the third level, which empties too fast to emit.
_MAIN_BAND_START_NM = 1400.0
# A table is not interpolated over a wider gap than this, such as the one between the pump's band and the signal's.
_MAX_GAP_NM = 30.0
_ROUNDING_NM = 1e-6
# The analytic spectra are tabulated from here, in these steps.
_TABLE_START_NM = 940
_TABLE_STEP_NM = 0.25

# Center [nm], height and width at half height [nm] of the absorption lines of an alumino-germanosilicate
# fiber: Desurvire, Erbium-Doped Fiber Amplifiers (1994), type III, as quoted by others.
_ABSORPTION_LINES = (
    (1440, 0.03, 40),
    (1482, 0.31, 50),
    (1492, 0.17, 29),
    (1515, 0.37, 29),
    (1530, 0.74, 16.5),
    (1544, 0.28, 17),
    (1555, 0.30, 25),
    (1570, 0.07, 35),
)
# The same for the wideband fiber. These lines are our least-squares fit, from 1465 to 1620 nm, to the measured
# spectra of an MP980 fiber that OptiCommPy publishes. They follow its absorption within 2 %.
_WIDEBAND_LINES = (
    (1497.0, 0.4081, 77.8),
    (1518.0, 0.1261, 16.0),
    (1529.4, 0.5793, 13.7),
    (1530.4, 0.1183, 116.0),
    (1543.1, 0.1139, 10.3),
    (1553.2, 0.1998, 26.4),
)
# Excited ions absorb beyond about 1590 nm. Toward shorter wavelengths that falls by a factor of e over this distance.
_EXCITED_ABSORPTION_NM = 11.6
_PUMP_LINE = (980, 1.0, 18)


class _Spectrum(NamedTuple):
    """An analytic spectrum, which is tabulated up to `end_nm`.

    `excited_share` is what excited ions absorb at `end_nm`, as a share of the peak absorption.
    """

    lines: Sequence[tuple[float, float, float]]
    crossover_nm: float
    end_nm: float
    excited_share: float


SPECTRA = {
    "c-band": _Spectrum(_ABSORPTION_LINES, CROSSOVER_NM, end_nm=1581.0, excited_share=0.0),
    # These values come from the same fit as the lines.
    "wideband": _Spectrum(_WIDEBAND_LINES, crossover_nm=1532.4, end_nm=1620.0, excited_share=0.0525),
}


@dataclass(frozen=True, eq=False)
class ErbiumFiber:
    """Absorption and gain spectra at 25 °C, with the saturation parameter and background loss.

    Make one with `ErbiumFiber.analytic` or `ErbiumFiber.from_giles_table`.
    """

    wavelength_nm: Array
    absorption_db_per_m: Array
    gain_db_per_m: Array
    saturation_per_m_s: float = SATURATION_PER_M_S
    loss_db_per_m: float = 0.0

    def __post_init__(self) -> None:
        in_range("wavelength_nm", self.wavelength_nm, 400, 2000)
        in_range("peak absorption_db_per_m", np.max(self.absorption_db_per_m), 0.1, 200)
        in_range("peak gain_db_per_m", np.max(self.gain_db_per_m), 0.1, 200)
        in_range("saturation_per_m_s", self.saturation_per_m_s, 1e13, 1e18)
        in_range("loss_db_per_m", self.loss_db_per_m, 0, 5)
        if len(self.wavelength_nm) < 2 or np.any(np.diff(self.wavelength_nm) < 0):
            raise InputError("wavelength_nm must hold at least two values, in rising order")

    @classmethod
    def analytic(
        cls,
        peak_absorption_db_per_m: float = 6.5,
        pump_absorption_db_per_m: float = 4.3,
        saturation_per_m_s: float = SATURATION_PER_M_S,
        loss_db_per_m: float = 0.005,
        spectrum: str = "c-band",
    ) -> "ErbiumFiber":
        """Return a typical fiber. Its gain follows from absorption by McCumber's relation.

        Parameters
        ----------
        peak_absorption_db_per_m, pump_absorption_db_per_m : float
            [dB/m] The absorption near 1530 nm, and at 980 nm. The defaults are assumed, as typical of C-band fiber.
        saturation_per_m_s : float
            [1/(m s)] Giles' saturation parameter ζ.
        loss_db_per_m : float
            [dB/m] The background loss.
        spectrum : str
            "c-band" can be trusted up to 1575 nm. "wideband" holds up to 1620 nm, and so across the L band.
        """
        chosen = SPECTRA[one_of("spectrum", spectrum, SPECTRA)]
        wavelength_nm = np.arange(_TABLE_START_NM, chosen.end_nm + 0.1, _TABLE_STEP_NM)
        shape = _sum_of_lines(wavelength_nm, chosen.lines)
        absorption = peak_absorption_db_per_m * shape / shape.max()
        excess_k = _excess_k(nm_to_thz(wavelength_nm), chosen.crossover_nm)
        emission = absorption * np.exp(-excess_k / REFERENCE_K)

        excited_shape = np.exp((wavelength_nm - chosen.end_nm) / _EXCITED_ABSORPTION_NM)
        excited_absorption = peak_absorption_db_per_m * (chosen.excited_share * excited_shape)
        gain = (emission - excited_absorption).clip(0)
        absorption += pump_absorption_db_per_m * _sum_of_lines(wavelength_nm, [_PUMP_LINE])
        return cls(wavelength_nm, absorption, gain, saturation_per_m_s, loss_db_per_m)

    @classmethod
    def from_giles_table(
        cls,
        path: str | PathLike[str],
        saturation_per_m_s: float = SATURATION_PER_M_S,
        loss_db_per_m: float = 0.0,
    ) -> "ErbiumFiber":
        """Read wavelength [nm], absorption and gain [dB/m] from a text table.

        Negative coefficients, which are the noise of the measurement, count as zero.

        Parameters
        ----------
        path : str or Path
            The table. docs/reference/formats.md describes it.
        saturation_per_m_s : float
            [1/(m s)] Giles' saturation parameter ζ.
        loss_db_per_m : float
            [dB/m] The background loss.
        """
        wavelength_nm, absorption, gain = read_giles_table(Path(path)).T
        with about(path):
            return cls(wavelength_nm, absorption.clip(0), gain.clip(0), saturation_per_m_s, loss_db_per_m)

    def coefficients_per_m(self, frequency_thz: ArrayLike) -> tuple[Array, Array]:
        """Return absorption and gain [1/m] at 25 °C. Frequencies that the table lacks are refused."""
        wanted_nm = np.atleast_1d(thz_to_nm(frequency_thz))
        table_nm = self.wavelength_nm
        above = np.searchsorted(table_nm, wanted_nm).clip(1, len(table_nm) - 1)
        past_lower_nm = wanted_nm - table_nm[above - 1]
        short_of_upper_nm = table_nm[above] - wanted_nm
        to_nearest_nm = np.minimum(past_lower_nm, short_of_upper_nm)
        is_outside = to_nearest_nm < -_ROUNDING_NM
        is_in_gap = (to_nearest_nm > _ROUNDING_NM) & (past_lower_nm + short_of_upper_nm > _MAX_GAP_NM)
        missing = is_outside | is_in_gap
        if missing.any():
            raise InputError(
                f"the fiber has no data at {wanted_nm[missing][0]:.2f} nm; its table spans {table_nm[0]:g} to "
                f"{table_nm[-1]:g} nm, and gaps over {_MAX_GAP_NM:g} nm are not interpolated"
            )
        return (
            NEPER_PER_DB * np.interp(wanted_nm, table_nm, self.absorption_db_per_m),
            NEPER_PER_DB * np.interp(wanted_nm, table_nm, self.gain_db_per_m),
        )

    def main_band_thz(self) -> tuple[float, float]:
        """Return the lowest and highest frequency of the 1550 nm band that the table covers."""
        band_nm = self.wavelength_nm[self.wavelength_nm >= _MAIN_BAND_START_NM]
        if len(band_nm) < 2:
            raise InputError(f"the fiber's table has no data above {_MAIN_BAND_START_NM:g} nm")
        return float(nm_to_thz(band_nm[-1])), float(nm_to_thz(band_nm[0]))

    def activation_k(self, frequency_thz: Array) -> Array:
        """Return (hν − ε) / k [K], which sets how each frequency depends on temperature. It is 0 in the 980 nm band.

        ε is the photon energy at which this fiber's absorption and gain are equal.
        """
        low_nm, high_nm = _CROSSOVER_RANGE_NM
        is_near = (self.wavelength_nm > low_nm) & (self.wavelength_nm < high_nm)
        has_crossed = is_near & (self.gain_db_per_m >= self.absorption_db_per_m)
        crossover_nm = self.wavelength_nm[has_crossed][0] if has_crossed.any() else CROSSOVER_NM
        is_in_main_band = thz_to_nm(frequency_thz) > _MAIN_BAND_START_NM
        return _excess_k(frequency_thz, crossover_nm) * is_in_main_band


def _sum_of_lines(wavelength_nm: Array, lines: Sequence[tuple[float, float, float]]) -> Array:
    total = np.zeros_like(wavelength_nm)
    for center_nm, height, width_nm in lines:
        total += height * np.exp(-4 * np.log(2) * ((wavelength_nm - center_nm) / width_nm) ** 2)
    return total


def _excess_k(frequency_thz: Array, crossover_nm: float) -> Array:
    """Return how much more energy a photon has than one at the crossover, as a temperature [K]."""
    return PLANCK_J_S * 1e12 * (frequency_thz - nm_to_thz(crossover_nm)) / BOLTZMANN_J_PER_K

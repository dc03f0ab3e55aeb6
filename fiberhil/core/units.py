"""Physical constants and unit conversions. docs/reference/formats.md lists the unit suffixes."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]

# These are exact, by the definition of the SI units.
LIGHT_M_PER_S = 299_792_458.0
PLANCK_J_S = 6.626_070_15e-34
BOLTZMANN_J_PER_K = 1.380_649e-23
ELECTRON_VOLT_J = 1.602_176_634e-19
ZERO_CELSIUS_K = 273.15
METERS_PER_UNIT = {"m": 1.0, "ft": 0.3048}  # the units in which a job may show distances
NEPER_PER_DB = math.log(10) / 10
# A small relative change of power, times this, is the change of level on a trace.
TRACE_DB_PER_NEPER = 5 / math.log(10)

# The first suffix that fits counts, so longer ones come first.
_SUFFIX_UNITS = {
    "_db_per_km": "dB/km",
    "_db_per_m": "dB/m",
    "_per_m_s": "1/(m s)",
    "_w_per_a": "W/A",
    "_dbm": "dBm",
    "_db": "dB",
    "_thz": "THz",
    "_mhz": "MHz",
    "_nm": "nm",
    "_mm": "mm",
    "_km": "km",
    "_m": "m",
    "_ns": "ns",
    "_us": "µs",
    "_ms": "ms",
    "_s": "s",
    "_h": "h",
    "_mw": "mW",
    "_ma": "mA",
    "_v": "V",
    "_c": "°C",
    "_ev": "eV",
}


def unit_of(name: str) -> str:
    """Return the unit that a quantity's name ends in, or an empty string."""
    for suffix, unit in _SUFFIX_UNITS.items():
        if name.endswith(suffix):
            return unit
    return ""


def worded_distance(distance_m: float, unit: str) -> str:
    """Format a distance [m] in whole meters or feet. `unit` is "m" or "ft".

    >>> worded_distance(1000, "m"), worded_distance(1000, "ft")
    ('1,000 m', '3,281 ft')
    """
    return f"{distance_m / METERS_PER_UNIT[unit]:z,.0f} {unit}"


def from_db(value_db: ArrayLike) -> Array:
    """Convert dB to a ratio, or dBm to mW."""
    return np.exp(np.multiply(value_db, NEPER_PER_DB))


def to_db(ratio: ArrayLike) -> Array:
    """Convert a ratio to dB, or mW to dBm. Zero gives minus infinity."""
    with np.errstate(divide="ignore"):
        return 10 * np.log10(ratio)


def from_trace_db(level_db: ArrayLike) -> Array:
    """Convert an OTDR's level to power. The light has gone out and back, so its dB are 5 log10.

    >>> round(float(from_trace_db(-10)), 6)
    0.01
    """
    return np.exp(np.multiply(level_db, 1 / TRACE_DB_PER_NEPER))


def to_trace_db(power: ArrayLike) -> Array:
    """Convert power to an OTDR's level.

    >>> float(to_trace_db(0.01))
    -10.0
    """
    return 5 * np.log10(power)


def nm_to_thz(wavelength_nm: ArrayLike) -> Array:
    """Convert a vacuum wavelength to a frequency."""
    return np.divide(LIGHT_M_PER_S * 1e-3, wavelength_nm)


def thz_to_nm(frequency_thz: ArrayLike) -> Array:
    """Convert a frequency to a vacuum wavelength."""
    return nm_to_thz(frequency_thz)  # c / x is its own inverse


def photon_mj(frequency_thz: ArrayLike) -> Array:
    """Return the energy of one photon [mJ], which turns a flux [1/s] into mW."""
    return np.multiply(frequency_thz, PLANCK_J_S * 1e15)

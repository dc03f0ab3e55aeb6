"""Single-mode fiber against wavelength: loss, backscatter, group index and bend loss."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import NEPER_PER_DB

FIBER_TYPES = ("G.652", "G.657.A1", "G.657.A2", "G.657.B3")
# Assumed typical mode field diameters at 1310 nm.
_STANDARD_MODE_FIELD_UM = 9.2
MODE_FIELD_UM = {"G.652": _STANDARD_MODE_FIELD_UM, "G.657.A1": 8.9, "G.657.A2": 8.6, "G.657.B3": 8.6}
# The wavelengths that the tables below cover.
MIN_NM = 1260.0
MAX_NM = 1675.0
MAX_LOSS_DB = 100.0

# The loss is typical of G.652.D. The group index and the backscatter follow the settings that EXFO instruments store.
_WAVELENGTH_NM = (1260, 1310, 1490, 1550, 1625, 1650, 1675)
_ATTENUATION_DB_PER_KM = (0.38, 0.33, 0.22, 0.19, 0.21, 0.25, 0.33)
_BACKSCATTER_DB = (-78.8, -79.4, -81.3, -81.9, -82.6, -82.8, -83.0)
_GROUP_INDEX = (1.4676, 1.4677, 1.4681, 1.4682, 1.4687, 1.4689, 1.4691)

# An assumed step-index fiber that stands in for G.652.
_CORE_RADIUS_M = 4.1e-6
_CLADDING_INDEX = 1.444
_INDEX_STEP = 0.0036  # relative
# Stress makes a bend act as if its radius were larger. This factor puts the loss among published values.
_STRESS_FACTOR = 1.1


class _BendLimit(NamedTuple):
    """The most that ITU-T G.657 lets one turn lose, as an exponential in the radius."""

    at_10_mm_db: float
    fall_per_mm: float

    def at(self, radius_mm: float) -> float:
        return self.at_10_mm_db * math.exp(-self.fall_per_mm * (radius_mm - 10))


# At 1550 nm, and at 1625 nm.
_G657_LIMITS = {
    "G.657.A1": (_BendLimit(0.75, 0.68), _BendLimit(1.5, 0.54)),
    "G.657.A2": (_BendLimit(0.1, 0.68), _BendLimit(0.2, 0.61)),
    "G.657.B3": (_BendLimit(0.03, 0.32), _BendLimit(0.1, 0.30)),
}
# A real fiber is assumed to lose this many times less than its limit.
_BETTER_THAN_LIMIT = 3.0


class Glass(NamedTuple):
    """A fiber's typical values at one wavelength. `backscatter_db` is the coefficient for a pulse of 1 ns."""

    attenuation_db_per_km: float
    backscatter_db: float
    group_index: float


@functools.lru_cache(maxsize=256)
def glass(wavelength_nm: float, mode_field_um: float = _STANDARD_MODE_FIELD_UM) -> Glass:
    """Return the typical values of single-mode fiber.

    Parameters
    ----------
    wavelength_nm : float
        [nm] From 1260 to 1675. Outside that range, the values at its nearer end are returned.
    mode_field_um : float
        [µm] The mode field's diameter. A smaller one catches more of the scattered light.
    """

    def interpolated(table: tuple[float, ...]) -> float:
        return float(np.interp(wavelength_nm, _WAVELENGTH_NM, table))

    extra_capture_db = 20 * math.log10(_STANDARD_MODE_FIELD_UM / mode_field_um)
    return Glass(
        attenuation_db_per_km=interpolated(_ATTENUATION_DB_PER_KM),
        backscatter_db=interpolated(_BACKSCATTER_DB) + extra_capture_db,
        group_index=interpolated(_GROUP_INDEX),
    )


def marcuse_db_per_turn(radius_mm: float, wavelength_nm: float) -> float:
    """Return the pure bend loss [dB] of one turn of step-index fiber: Marcuse, J. Opt. Soc. Am. 66, 216 (1976)."""
    from scipy.special import k1  # slow to import, and most links have no bend

    # The symbols are the paper's: V is the normalized frequency, and γ and κ are the mode's transverse wavenumbers.
    wavenumber = 2 * math.pi / (wavelength_nm * 1e-9)
    v = wavenumber * _CORE_RADIUS_M * _CLADDING_INDEX * math.sqrt(2 * _INDEX_STEP)
    w = 1.1428 * v - 0.996  # Rudolph and Neumann's fit to the fundamental mode
    gamma = w / _CORE_RADIUS_M
    kappa_squared = (v**2 - w**2) / _CORE_RADIUS_M**2

    radius_m = radius_mm / 1e3
    leak = math.exp(-2 * gamma**3 * radius_m / (3 * (wavenumber * _CLADDING_INDEX) ** 2))
    normalization = 2 * gamma**1.5 * v**2 * float(k1(w)) ** 2
    loss_per_m = math.sqrt(math.pi / radius_m) * kappa_squared * leak / normalization
    return loss_per_m * 2 * math.pi * radius_m / NEPER_PER_DB


def bend_db_per_turn(fiber_type: str, radius_mm: float, wavelength_nm: float) -> float:
    """Return the typical loss [dB] of one turn in a fiber of `FIBER_TYPES`. It is good to a factor of about three."""
    standard_db = marcuse_db_per_turn(_STRESS_FACTOR * radius_mm, wavelength_nm) / _STRESS_FACTOR
    if fiber_type not in _G657_LIMITS:
        return standard_db
    limit_1550, limit_1625 = _G657_LIMITS[fiber_type]
    at_1550_db = limit_1550.at(radius_mm)
    growth = limit_1625.at(radius_mm) / at_1550_db
    limit_db = at_1550_db * growth ** ((wavelength_nm - 1550) / (1625 - 1550))
    return min(limit_db / _BETTER_THAN_LIMIT, standard_db)


def bend_loss_at(
    wavelength_nm: float, loss_db: float, stated_nm: float, fiber_type: str, radius_mm: float
) -> float:
    """Return a bend's loss [dB] at another wavelength.

    Parameters
    ----------
    wavelength_nm : float
        [nm] Where the loss is wanted.
    loss_db, stated_nm : float
        [dB, nm] The loss that is known, and the wavelength at which it holds.
    fiber_type : str
        One of `FIBER_TYPES`.
    radius_mm : float
        [mm] The bend's radius, which sets how fast its loss grows with the wavelength.
    """
    if wavelength_nm == stated_nm:
        return loss_db
    turn_db = bend_db_per_turn(fiber_type, radius_mm, wavelength_nm)
    stated_turn_db = bend_db_per_turn(fiber_type, radius_mm, stated_nm)
    return min(loss_db * turn_db / stated_turn_db, MAX_LOSS_DB)

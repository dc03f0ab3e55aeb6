"""Single-mode fiber against wavelength: loss, backscatter, group index and bend loss."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import NEPER_PER_DB

FIBER_TYPES = ("G.652", "G.657.A1", "G.657.A2", "G.657.B3")
MODE_FIELD_UM = dict(zip(FIBER_TYPES, (9.2, 8.9, 8.6, 8.6), strict=True))
MIN_NM, MAX_NM = 1260.0, 1675.0
MAX_LOSS_DB = 100.0
# Relative ripple: grains that average out as 1 / √length, to 0.009 dB over a 100 ns pulse.
GRAIN_SQRT_M = 0.0135

# Typical G.652.D loss, and the index and backscatter settings that EXFO instruments store.
_WAVELENGTH_NM = (1260, 1310, 1490, 1550, 1625, 1650, 1675)
_ATTENUATION_DB_PER_KM = (0.38, 0.33, 0.22, 0.19, 0.21, 0.25, 0.33)
_BACKSCATTER_DB = (-78.8, -79.4, -81.3, -81.9, -82.6, -82.8, -83.0)
_GROUP_INDEX = (1.4676, 1.4677, 1.4681, 1.4682, 1.4687, 1.4689, 1.4691)

# A step-index stand-in for G.652. Stress makes a bend act as if it were wider; 1.1 times puts the
# result among measured values.
_CORE_RADIUS_M, _CLADDING_INDEX, _INDEX_STEP, _STRESS = 4.1e-6, 1.444, 0.0036, 1.1
# ITU-T G.657 limits at 1550 and 1625 nm: dB a turn at 10 mm, and how fast that falls, per mm of radius.
_G657_LIMITS = {
    "G.657.A1": ((0.75, 0.68), (1.5, 0.54)),
    "G.657.A2": ((0.1, 0.68), (0.2, 0.61)),
    "G.657.B3": ((0.03, 0.32), (0.1, 0.30)),
}
_BETTER_THAN_LIMIT = 3.0


class Glass(NamedTuple):
    attenuation_db_per_km: float
    backscatter_db: float  # for a pulse of 1 ns
    group_index: float


@functools.lru_cache(maxsize=256)
def glass(wavelength_nm: float, mode_field_um: float = 9.2) -> Glass:
    """Return typical values. A smaller mode field catches more of the scattered light."""
    tables = (_ATTENUATION_DB_PER_KM, _BACKSCATTER_DB, _GROUP_INDEX)
    attenuation, backscatter, index = (
        float(np.interp(wavelength_nm, _WAVELENGTH_NM, table)) for table in tables
    )
    return Glass(attenuation, backscatter + 20 * math.log10(9.2 / mode_field_um), index)


def marcuse_db_per_turn(radius_mm: float, wavelength_nm: float) -> float:
    """Return the pure bend loss of step-index fiber: Marcuse, J. Opt. Soc. Am. 66, 216 (1976)."""
    from scipy.special import k1  # slow to import, and most links have no bend

    wavenumber = 2 * math.pi / (wavelength_nm * 1e-9)
    v = wavenumber * _CORE_RADIUS_M * _CLADDING_INDEX * math.sqrt(2 * _INDEX_STEP)
    w = 1.1428 * v - 0.996  # Rudolph and Neumann's fit to the fundamental mode
    gamma, kappa_squared = w / _CORE_RADIUS_M, (v**2 - w**2) / _CORE_RADIUS_M**2
    radius_m = radius_mm / 1e3
    leak = math.exp(-2 * gamma**3 * radius_m / (3 * (wavenumber * _CLADDING_INDEX) ** 2))
    per_m = math.sqrt(math.pi / radius_m) * kappa_squared * leak / (2 * gamma**1.5 * v**2 * float(k1(w)) ** 2)
    return per_m * 2 * math.pi * radius_m / NEPER_PER_DB


def bend_db_per_turn(fiber_type: str, radius_mm: float, wavelength_nm: float) -> float:
    """Return a typical bend loss, good to a factor of about three."""
    standard_db = marcuse_db_per_turn(_STRESS * radius_mm, wavelength_nm) / _STRESS
    if fiber_type not in _G657_LIMITS:
        return standard_db
    at_1550, at_1625 = (db * math.exp(-fall * (radius_mm - 10)) for db, fall in _G657_LIMITS[fiber_type])
    limit_db = at_1550 * (at_1625 / at_1550) ** ((wavelength_nm - 1550) / 75)
    return min(limit_db / _BETTER_THAN_LIMIT, standard_db)


def bend_loss_at(
    wavelength_nm: float, loss_db: float, stated_nm: float, fiber_type: str, radius_mm: float
) -> float:
    """Return the loss at `wavelength_nm` of a bend that loses `loss_db` at `stated_nm`."""
    if wavelength_nm == stated_nm:
        return loss_db
    there, stated = (bend_db_per_turn(fiber_type, radius_mm, nm) for nm in (wavelength_nm, stated_nm))
    return min(loss_db * there / stated, MAX_LOSS_DB)

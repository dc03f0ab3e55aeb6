"""A pump laser on its cooler: its light, its voltage and its chip's temperature."""

import math
from typing import NamedTuple

from fiberhil.simulator.jit import Record, inner

LEAK_W_PER_K = 0.035  # between the chip and the case, through the cooler; assumed
# A cooler is sized to hold the chip at the current limit in the hottest case, with a tenth to spare.
_HOTTEST_CASE_C = 80.0
_COOLER_MARGIN = 1.1
_HOTTEST_CHIP_C = 150.0  # the solder is near melting, and the laws below mean nothing beyond it
# A hot chip needs more current, which heats it further. These bound the search for where that ends.
_MAX_HEATING_ROUNDS = 50
_CHIP_TOLERANCE_K = 1e-3


class Material(NamedTuple):
    """What follows from a diode's semiconductor. The values are assumed, as typical of such lasers.

    Attributes
    ----------
    threshold_ma, slope_w_per_a, limit_ma : float
        [mA, W/A, mA] The defaults of a design.
    knee_v, series_ohm : float
        [V, Ω] The forward voltage is `knee_v` plus `series_ohm` times the current.
    threshold_k, slope_k : float
        [K] The warming over which the threshold rises, and the slope falls, by a factor of e.
    """

    threshold_ma: float
    slope_w_per_a: float
    limit_ma: float
    knee_v: float
    series_ohm: float
    threshold_k: float
    slope_k: float


GALLIUM_ARSENIDE = Material(
    threshold_ma=55.0,
    slope_w_per_a=0.675,
    limit_ma=1000.0,
    knee_v=1.35,
    series_ohm=0.6,
    threshold_k=130.0,
    slope_k=400.0,
)
INDIUM_PHOSPHIDE = Material(
    threshold_ma=35.0,
    slope_w_per_a=0.24,
    limit_ma=1600.0,
    knee_v=0.92,
    series_ohm=0.8,
    threshold_k=60.0,
    slope_k=150.0,
)
_LONGEST_GALLIUM_ARSENIDE_NM = 1200.0


def material_for(wavelength_nm: float) -> Material:
    """Return the material of a pump near 980 nm, or near 1480 nm."""
    if wavelength_nm < _LONGEST_GALLIUM_ARSENIDE_NM:
        return GALLIUM_ARSENIDE
    return INDIUM_PHOSPHIDE


class Diode(NamedTuple):
    """What no fault changes in one unit's pump. Threshold, slope and the cooler's health are in the hardware."""

    number: int  # 0 or 1
    knee_v: float
    series_ohm: float
    threshold_k: float
    slope_k: float
    chip_set_c: float
    cooler_w: float  # the most heat that the cooler moves when it is new


def make_diode(number: int, wavelength_nm: float, limit_ma: float, traits: Record) -> Diode:
    """Return a unit's pump, with a cooler that is large enough for it."""
    material = material_for(wavelength_nm)
    knee_v = float(material.knee_v * traits["knee_ratio"][number])
    series_ohm = float(material.series_ohm * traits["series_ratio"][number])
    chip_set_c = float(traits["chip_c"][number])
    limit_a = limit_ma / 1e3
    leak_w = LEAK_W_PER_K * (_HOTTEST_CASE_C - chip_set_c)
    greatest_heat_w = (knee_v + series_ohm * limit_a) * limit_a + leak_w
    return Diode(
        number=number,
        knee_v=knee_v,
        series_ohm=series_ohm,
        threshold_k=material.threshold_k,
        slope_k=material.slope_k,
        chip_set_c=chip_set_c,
        cooler_w=_COOLER_MARGIN * greatest_heat_w,
    )


@inner
def voltage_v(diode: Diode, current_ma: float) -> float:
    if current_ma <= 0:
        return 0.0
    return diode.knee_v + diode.series_ohm * current_ma / 1e3


@inner
def _heat_load_w(diode: Diode, step: Record, current_ma: float, light_mw: float) -> float:
    """Return the heat that the cooler must move to hold the chip at its set point."""
    wasted_w = (voltage_v(diode, current_ma) * current_ma - light_mw) / 1e3
    return wasted_w + LEAK_W_PER_K * (step.case_c - diode.chip_set_c)


@inner
def cooling_w(diode: Diode, step: Record, current_ma: float, light_mw: float) -> float:
    """Return the heat that the cooler does move. It is negative where the chip must be warmed."""
    most_w = diode.cooler_w * step.hardware.cooler_health[diode.number]
    return min(max(_heat_load_w(diode, step, current_ma, light_mw), -most_w), most_w)


@inner
def _chip_c(diode: Diode, step: Record, current_ma: float, light_mw: float) -> float:
    """Return the chip's temperature. Heat that the cooler cannot move warms the chip until it leaks away."""
    left_w = _heat_load_w(diode, step, current_ma, light_mw) - cooling_w(diode, step, current_ma, light_mw)
    return min(diode.chip_set_c + left_w / LEAK_W_PER_K, _HOTTEST_CHIP_C)


@inner
def _threshold_ma(diode: Diode, step: Record, chip_c: float) -> float:
    warming_k = chip_c - diode.chip_set_c
    return step.hardware.threshold_ma[diode.number] * math.exp(warming_k / diode.threshold_k)


@inner
def _slope_w_per_a(diode: Diode, step: Record, chip_c: float) -> float:
    return step.hardware.slope_w_per_a[diode.number] * math.exp((diode.chip_set_c - chip_c) / diode.slope_k)


@inner
def light_mw(diode: Diode, step: Record, current_ma: float, chip_c: float) -> float:
    """Return the light at this true current and chip temperature."""
    above_threshold_ma = max(current_ma - _threshold_ma(diode, step, chip_c), 0.0)
    return _slope_w_per_a(diode, step, chip_c) * above_threshold_ma


@inner
def resting_chip_c(diode: Diode, step: Record, current_ma: float) -> float:
    """Return the temperature at which the chip comes to rest under this true current."""
    chip_c = diode.chip_set_c
    for _ in range(_MAX_HEATING_ROUNDS):
        last_c = chip_c
        chip_c = _chip_c(diode, step, current_ma, light_mw(diode, step, current_ma, chip_c))
        if abs(chip_c - last_c) < _CHIP_TOLERANCE_K:
            break
    return chip_c


@inner
def current_for_ma(diode: Diode, step: Record, wanted_mw: float) -> float:
    """Return the least true current that gives this light at rest, whatever the driver's limit."""
    chip_c = diode.chip_set_c
    current_ma = 0.0
    for _ in range(_MAX_HEATING_ROUNDS):
        last_c = chip_c
        current_ma = _threshold_ma(diode, step, chip_c) + wanted_mw / _slope_w_per_a(diode, step, chip_c)
        chip_c = _chip_c(diode, step, current_ma, wanted_mw)
        if abs(chip_c - last_c) < _CHIP_TOLERANCE_K:
            break
    return current_ma

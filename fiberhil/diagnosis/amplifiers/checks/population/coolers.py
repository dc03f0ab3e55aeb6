"""What the simulated units would read if their pumps had no coolers.

Such a chip follows its case. The controller still gets the light that it asks for, so only the currents differ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, Array
from fiberhil.diagnosis.amplifiers.checks.population.points import CURRENTS, Point
from fiberhil.simulator.edfa.design import AmplifierDesign, PumpDesign
from fiberhil.simulator.edfa.pump import material_for

# The standard deviation of a temperature that is not reported, over the days and seasons of a site. It is assumed.
_UNKNOWN_SWING_C = 6.0


class Uncooled(NamedTuple):
    """What the lack of coolers adds to the symptoms of some points, in one row: its mean [dB] and covariance [dB²]."""

    mean_db: Array
    covariance: Array


def without_coolers(
    points: Sequence[Point], names: Sequence[str], design: AmplifierDesign | None
) -> Uncooled | None:
    """Return what the lack of coolers adds to the symptoms `names`, or None if the pumps are known to have them."""
    temperatures_c = [point.uncooled_c for point in points if point.uncooled_c is not None]
    if len(temperatures_c) < len(points):
        return None

    design = design or AmplifierDesign()
    slopes = np.zeros(len(names))
    slope_errors = np.zeros(len(names))
    for name, pump in zip(CURRENTS, (design.pump1, design.pump2), strict=True):
        if name in names:
            least, most = _slopes_db_per_c(pump)
            slopes[names.index(name)] = (least + most) / 2
            slope_errors[names.index(name)] = (most - least) / 2 / np.sqrt(3)  # of an even spread
    slope_covariance = np.diag(slope_errors**2)

    changes_c = np.array(temperatures_c) - np.mean(temperatures_c)
    if np.isfinite(changes_c).all():
        return Uncooled(np.kron(changes_c, slopes), np.kron(np.outer(changes_c, changes_c), slope_covariance))
    # Each point then has an unknown temperature of its own, which both pumps share.
    at_a_point = _UNKNOWN_SWING_C**2 * (np.outer(slopes, slopes) + slope_covariance)
    return Uncooled(np.zeros(len(points) * len(names)), np.kron(np.eye(len(points)), at_a_point))


def _slopes_db_per_c(pump: PumpDesign) -> tuple[float, float]:
    """Return how fast a pump's current rises with its chip's temperature: far over its threshold, and just at it."""
    material = material_for(pump.wavelength_nm)
    return 1 / (material.slope_k * NEPER_PER_DB), 1 / (material.threshold_k * NEPER_PER_DB)

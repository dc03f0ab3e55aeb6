"""The designs of the simulated units. Each function draws one. The ranges are assumed, unless a comment says more."""

import numpy as np

from fiberhil.simulator.edfa import AmplifierDesign
from fiberhil.simulator.edfa.design import MAX_GAIN_RANGE_DB, FiberDesign, scaled_coils

HIGHEST_GAIN_DB = 38
_LEAST_GAIN_DB = 5  # that a design allows
_FOOTROOM_DB = 3  # a unit can be set at least so far under the gain in use
_HEADROOM_DB = 16  # a unit's highest gain lies up to so far over the gain in use
_SINGLE_STAGE_HEADROOM_DB = 2  # such a unit is flat at one gain alone
_OWN_COIL_RATIOS = (0.95, 1.2)  # of the lengths; users seldom know their coils, even with a design
_COIL_RATIOS = (0.85, 1.5)
# These three reach from real boosters to a little over our design.
_STAGE1_SHARES = (0.35, 0.62)
_PUMP1_SHARES = (0.3, 1.3)
_PUMP1_FLOORS_MW = (0.0, 30.0)
_SATURATIONS_PER_M_S = (2.5e15, 9e15)  # around the two measured fibers that we know


def with_other_coils(
    rng: np.random.Generator, design: AmplifierDesign | None, ratios: tuple[float, float] = _OWN_COIL_RATIOS
) -> AmplifierDesign:
    """Return this design, or the default one, with coils of other lengths."""
    design = design or AmplifierDesign()
    first_ratio, second_ratio = rng.uniform(*ratios, 2).tolist()
    lengths_m = {
        "coil1_length_m": first_ratio * design.coil1_length_m,
        "coil2_length_m": second_ratio * design.coil2_length_m,
    }
    return design.model_copy(update=lengths_m)


def with_another_fiber(rng: np.random.Generator) -> AmplifierDesign:
    """Return the default design with any erbium fiber."""
    return with_other_coils(rng, None, _COIL_RATIOS).model_copy(update={"fiber": _any_fiber(rng)})


def any_design(rng: np.random.Generator, layout: str, least_gain_db: int) -> AmplifierDesign:
    """Return a design of this layout that can be set to this gain."""
    headroom_db = min(_HEADROOM_DB, HIGHEST_GAIN_DB - least_gain_db)
    if layout == "single-stage":
        headroom_db = _SINGLE_STAGE_HEADROOM_DB
    gain_max_db = least_gain_db + rng.uniform(0, headroom_db)
    lowest_needed_db = min(least_gain_db - _FOOTROOM_DB, gain_max_db - _HEADROOM_DB)
    first_ratio, second_ratio = rng.uniform(*_COIL_RATIOS, 2).tolist()

    usual = AmplifierDesign()
    stage1_share = rng.uniform(*_STAGE1_SHARES)
    coils = scaled_coils(layout, gain_max_db, usual.voa_margin_db, stage1_share, (first_ratio, second_ratio))
    changes = {
        "layout": layout,
        "fiber": _any_fiber(rng),
        "gain_max_db": gain_max_db,
        "gain_min_db": max(gain_max_db - MAX_GAIN_RANGE_DB, lowest_needed_db, _LEAST_GAIN_DB),
        "pump1_share": rng.uniform(*_PUMP1_SHARES),
        "filter_after_pd3": bool(rng.integers(2)),
        "pump1_min_mw": rng.uniform(*_PUMP1_FLOORS_MW),
    }
    return usual.model_copy(update=coils | changes)


def _any_fiber(rng: np.random.Generator) -> FiberDesign:
    return FiberDesign(saturation_per_m_s=rng.uniform(*_SATURATIONS_PER_M_S))

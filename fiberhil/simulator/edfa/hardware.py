"""The true condition of a unit's components: manufacturing spread, and degradation by a fault."""

from collections.abc import Mapping

import numpy as np

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.faults import AMPLIFIER_FAULTS, AMPLIFIER_PARTS, COMPONENTS, WEARING
from fiberhil.core.units import Array, from_db
from fiberhil.simulator.edfa.design import AmplifierDesign

MAX_SEVERITY_DB = 40.0
# (faults, parts): the dB of each part for a dB of each fault.
_WEAR_OF_EACH_FAULT = np.array(
    [[AMPLIFIER_FAULTS[name].wears.get(part, 0.0) for part in AMPLIFIER_PARTS] for name in WEARING]
)
WEAR = _WEAR_OF_EACH_FAULT[: len(COMPONENTS)]

# What the optical loop depends on. The controller never sees it.
HARDWARE = np.dtype(
    [
        ("threshold_ma", float, (2,)),
        ("slope_w_per_a", float, (2,)),
        ("detector_error_db", float, (4,)),
        ("passive_db", float, (4,)),
        ("voa_excess_db", float),
        ("cooler_health", float, (2,)),  # the heat moved for each ampere, over that when new
    ]
)
# What only shows in the telemetry, or is fixed before the loop runs.
TRAITS = np.dtype(
    [
        ("erbium_ratio", float),
        ("ripple_db", float, (3,)),
        ("ripple_phase", float, (3,)),
        ("backfacet_ratio", float, (2,)),
        ("knee_ratio", float, (2,)),
        ("series_ratio", float, (2,)),
        ("chip_c", float, (2,)),
        ("tec_ma_per_w", float, (2,)),
        ("tec_ohm", float, (2,)),
        ("voa_v_at_10_db", float),
        ("coil_above_case_c", float),
        ("supply_v", float),
        ("idle_ma", float),
        ("return_loss_db", float),
    ]
)

# Nominal value and half the width of the uniform spread. All are assumptions; see docs/physics/amplifier.md.
_TRAIT_LAWS = {
    "erbium_ratio": (1.0, 0.02),
    "ripple_db": (0.0, 0.25),
    "ripple_phase": (0.0, np.pi),
    "backfacet_ratio": (0.01, 0.001),
    "knee_ratio": (1.0, 0.04 / 1.35),
    "series_ratio": (1.0, 0.08 / 0.6),
    "chip_c": (25.0, 0.3),
    "tec_ma_per_w": (330.0, 35.0),
    "tec_ohm": (1.8, 0.2),
    "voa_v_at_10_db": (3.0, 0.15),
    "coil_above_case_c": (1.5, 1.0),
    "supply_v": (5.0, 0.1),
    "idle_ma": (220.0, 15.0),
    "return_loss_db": (36.0, 4.0),
}


def manufacture(design: AmplifierDesign, rng: np.random.Generator | None) -> tuple[Array, Array]:
    """Return a unit's hardware and traits, one record each. Without `rng` they are nominal."""

    def spread(shape: tuple[int, ...]) -> Array:
        return np.zeros(shape) if rng is None else rng.uniform(-1, 1, shape)

    pumps = (design.pump1, design.pump2)
    hardware = np.zeros(1, HARDWARE)
    hardware["threshold_ma"] = [pump.threshold_ma for pump in pumps] * (1 + 0.45 * spread((2,)))
    hardware["slope_w_per_a"] = [pump.slope_w_per_a for pump in pumps] * (1 + 0.185 * spread((2,)))
    hardware["passive_db"] = design.passives_db * (1 + 0.4 * spread((4,)))
    hardware["detector_error_db"] = 0.25 * spread((4,))
    hardware["voa_excess_db"] = 0.3 * spread(())
    hardware["cooler_health"] = 1.0
    traits = np.zeros(1, TRAITS)
    for name, (nominal, half_width) in _TRAIT_LAWS.items():
        traits[name] = nominal + half_width * spread(TRAITS[name].shape)
    return hardware, traits


def severity_row(faults: Mapping[str, float]) -> Array:
    """Turn severities by fault name into one value for each of `WEARING`."""
    row = np.zeros(len(WEARING))
    for name, severity_db in faults.items():
        if (component := one_of("fault", name, AMPLIFIER_FAULTS)) != "normal":
            low = AMPLIFIER_FAULTS[component].lowest_severity_db
            row[WEARING.index(component)] += in_range("severity_db", severity_db, low, MAX_SEVERITY_DB)
    return row


def degrade(hardware: Array, severity_db: Array) -> Array:
    """Return the hardware at each row of `severity_db`, whose columns are `WEARING`, or `COMPONENTS` alone."""
    worn_db = severity_db @ _WEAR_OF_EACH_FAULT[: severity_db.shape[1]]
    thresholds, slopes, detectors, voa, passives, coolers = np.split(worn_db, [2, 4, 8, 9, 13], axis=1)
    aged = np.repeat(hardware, len(severity_db))
    aged["threshold_ma"] *= from_db(thresholds)
    aged["slope_w_per_a"] /= from_db(slopes)
    aged["detector_error_db"] -= detectors
    aged["voa_excess_db"] += voa[:, 0]
    aged["passive_db"] += passives
    aged["cooler_health"] /= from_db(coolers)
    return aged

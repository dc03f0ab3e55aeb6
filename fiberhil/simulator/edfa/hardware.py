"""The true condition of a unit's components: manufacturing spread, and degradation by a fault."""

from collections.abc import Mapping

import numpy as np

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.faults import AMPLIFIER_FAULTS, AMPLIFIER_PARTS, COMPONENTS, WEARING
from fiberhil.core.units import Array, from_db
from fiberhil.simulator.edfa.design import AmplifierDesign

MAX_SEVERITY_DB = 40.0


def _wear_table() -> Array:
    """Return the dB by which each part wears for one dB of each fault, as (`WEARING`, `AMPLIFIER_PARTS`)."""
    table = np.zeros((len(WEARING), len(AMPLIFIER_PARTS)))
    for row, name in enumerate(WEARING):
        for column, part in enumerate(AMPLIFIER_PARTS):
            table[row, column] = AMPLIFIER_FAULTS[name].wears.get(part, 0.0)
    return table


_WEAR_OF_EACH_FAULT = _wear_table()
WEAR = _WEAR_OF_EACH_FAULT[: len(COMPONENTS)]
# Where each kind of part lies in `AMPLIFIER_PARTS`.
_THRESHOLDS = slice(0, 2)
_SLOPES = slice(2, 4)
_DETECTORS = slice(4, 8)
_VOA = 8
_PASSIVES = slice(9, 13)
_COOLERS = slice(13, 15)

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
        ("erbium_ratio", float),  # the concentration, divided by the nominal one
        ("ripple_db", float, (3,)),  # the amplitudes of the filter's three sine waves
        ("ripple_phase", float, (3,)),
        ("backfacet_ratio", float, (2,)),  # the share of each pump's light that its monitor sees
        ("knee_ratio", float, (2,)),  # each diode's knee voltage, divided by the nominal one
        ("series_ratio", float, (2,)),  # the same for its series resistance
        ("chip_c", float, (2,)),  # each cooler's set point
        ("tec_ma_per_w", float, (2,)),
        ("tec_ohm", float, (2,)),
        ("voa_v_at_10_db", float),
        ("coil_above_case_c", float),
        ("supply_v", float),
        ("idle_ma", float),
        ("return_loss_db", float),
    ]
)

# Every value is drawn uniformly. These are the half widths of the hardware's spreads, which are all assumed.
_THRESHOLD_SPREAD = 0.45  # relative, as are the next two
_SLOPE_SPREAD = 0.185
_PASSIVE_SPREAD = 0.4
_DETECTOR_ERROR_DB = 0.25
_VOA_ERROR_DB = 0.3
# Each trait's nominal value, and the half width of its spread. These are assumed too.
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
    hardware["threshold_ma"] = [pump.threshold_ma for pump in pumps] * (1 + _THRESHOLD_SPREAD * spread((2,)))
    hardware["slope_w_per_a"] = [pump.slope_w_per_a for pump in pumps] * (1 + _SLOPE_SPREAD * spread((2,)))
    hardware["passive_db"] = design.passives_db * (1 + _PASSIVE_SPREAD * spread((4,)))
    hardware["detector_error_db"] = _DETECTOR_ERROR_DB * spread((4,))
    hardware["voa_excess_db"] = _VOA_ERROR_DB * spread(())
    hardware["cooler_health"] = 1.0
    traits = np.zeros(1, TRAITS)
    for name, (nominal, half_width) in _TRAIT_LAWS.items():
        traits[name] = nominal + half_width * spread(TRAITS[name].shape)
    return hardware, traits


def severity_row(faults: Mapping[str, float]) -> Array:
    """Turn severities [dB] by fault name, such as `{"pump1": 1.0}`, into one value for each fault in `WEARING`."""
    row = np.zeros(len(WEARING))
    for given_name, severity_db in faults.items():
        name = one_of("fault", given_name, AMPLIFIER_FAULTS)
        if name != "normal":
            lowest_db = AMPLIFIER_FAULTS[name].lowest_severity_db
            row[WEARING.index(name)] += in_range("severity_db", severity_db, lowest_db, MAX_SEVERITY_DB)
    return row


def degrade(hardware: Array, severity_db: Array) -> Array:
    """Return the hardware at each row of `severity_db`, whose columns are `WEARING`, or `COMPONENTS` alone."""
    worn_db = severity_db @ _WEAR_OF_EACH_FAULT[: severity_db.shape[1]]
    aged = np.repeat(hardware, len(severity_db))
    aged["threshold_ma"] *= from_db(worn_db[:, _THRESHOLDS])
    aged["slope_w_per_a"] /= from_db(worn_db[:, _SLOPES])
    aged["detector_error_db"] -= worn_db[:, _DETECTORS]
    aged["voa_excess_db"] += worn_db[:, _VOA]
    aged["passive_db"] += worn_db[:, _PASSIVES]
    aged["cooler_health"] /= from_db(worn_db[:, _COOLERS])
    return aged

"""Turn the amplifier's state into the 34 readings of a module, with their noise and rounding."""

import numpy as np

from fiberhil.core.telemetry import FEATURE_NAMES, FEATURES
from fiberhil.core.units import Array, to_db
from fiberhil.simulator.edfa.controller import DARK_MW, PD1
from fiberhil.simulator.edfa.loop import Response
from fiberhil.simulator.jit import Record

# The standard deviation of one reading. The detectors' figure is from measured units, and the others are assumed.
_DETECTOR_NOISE = 0.0015  # relative, which is 0.0065 dB
_DARK_NOISE_MW = 3e-7
_PUMP_NOISE = {
    "current_ma": 0.15,
    "backfacet_mw": 0.001,
    "voltage_v": 0.002,
    "temperature_c": 0.02,
    "tec_current_ma": 2.0,
    "tec_voltage_v": 0.004,
}
_NOISE = {
    **{f"pump1_{name}": sigma for name, sigma in _PUMP_NOISE.items()},
    **{f"pump2_{name}": sigma for name, sigma in _PUMP_NOISE.items()},
    "voa_drive_v": 0.001,
    "case_temperature_c": 0.05,
    "coil_temperature_c": 0.05,
    "supply_voltage_v": 0.005,
    "supply_current_ma": 2.0,
    "return_loss_db": 0.05,
}
_SIGMA = np.array([_NOISE.get(name, 0.0) for name in FEATURE_NAMES])
_STEPS_PER_UNIT = np.array([round(1 / feature.resolution) for feature in FEATURES])
_NEVER_NEGATIVE_NAMES = (
    "voa_drive_v",
    "pump1_current_ma",
    "pump1_backfacet_mw",
    "pump1_voltage_v",
    "pump2_current_ma",
    "pump2_backfacet_mw",
    "pump2_voltage_v",
)
_NEVER_NEGATIVE = [FEATURE_NAMES.index(name) for name in _NEVER_NEGATIVE_NAMES]

# The module's electrical constants, which are assumed.
_SEEBECK_V_PER_K = 0.011  # of a cooler
_THERMOSTAT_W_PER_K = 0.04  # for each kelvin by which the thermostat holds the coil away from the case
_SUPPLY_OHM = 0.03
_CONVERTER_EFFICIENCY = 0.8


def read_sensors(response: Response, traits: Record, rng: np.random.Generator | None) -> Array:
    """Return the features at each step, as (steps, `FEATURE_NAMES`). Without `rng` they have no noise or rounding."""
    detector_mw = response.report["detector_mw"]
    if rng is None:
        return _features(response, detector_mw, traits)

    # The detectors' noise comes first, because the gains and losses are computed from the noisy readings.
    normals = rng.standard_normal((len(response.steps), len(FEATURES)))
    detector_sigma_mw = np.hypot(_DETECTOR_NOISE * detector_mw, _DARK_NOISE_MW)
    values = _features(response, detector_mw + detector_sigma_mw * normals[:, :4], traits)
    values += _SIGMA * normals
    values[:, _NEVER_NEGATIVE] = values[:, _NEVER_NEGATIVE].clip(0)
    return np.rint(values * _STEPS_PER_UNIT) / _STEPS_PER_UNIT


def _features(response: Response, detector_mw: Array, traits: Record) -> Array:
    readings = _optical(response, detector_mw.clip(DARK_MW), traits) | _electrical(response, traits)
    return np.column_stack([readings[name] for name in FEATURE_NAMES])


def _optical(response: Response, detector_mw: Array, traits: Record) -> dict[str, Array]:
    """Return the optical readings. The gains and losses are computed from the detectors, and add no knowledge."""
    report = response.report
    settings = response.steps["settings"]
    pd1, pd2, pd3, pd4 = to_db(detector_mw).T
    gain_db = pd4 - to_db(detector_mw[:, PD1] + report["ase_mw"])
    is_pumping = report["pumping"]
    return {
        "pd1_dbm": pd1,
        "pd2_dbm": pd2,
        "pd3_dbm": pd3,
        "pd4_dbm": pd4,
        "signal_output_dbm": np.where(is_pumping, pd1 + gain_db, pd4),
        "gain_set_db": settings["gain_db"],
        "gain_db": np.where(is_pumping, gain_db, 0),
        "stage1_gain_db": pd2 - pd1,
        "stage2_gain_db": pd4 - pd3,
        "tilt_set_db": settings["tilt_db"],
        "voa_set_db": report["voa_set_db"],
        "voa_loss_db": np.where(is_pumping, pd2 - pd3 + to_db(report["filter"]), report["voa_set_db"]),
        # A tilting mirror's loss in dB grows as the square of its angle, and the angle as the voltage squared.
        "voa_drive_v": traits["voa_v_at_10_db"] * (report["voa_command_db"] / 10) ** 0.25,
        # The reflection detector is assumed to share PD4's tap and converter. So no fault moves their ratio.
        "return_loss_db": np.where(is_pumping, traits["return_loss_db"], 0),
        **{flag: report[flag] for flag in ("output_limited", "los_alarm", "gain_alarm", "pump_alarm")},
    }


def _electrical(response: Response, traits: Record) -> dict[str, Array]:
    """Return the readings of the pumps, their coolers, the thermometers and the supply."""
    case_c = response.steps["case_c"]
    coil_c = response.steps["coil_c"]
    chip_c = response.truth["chip_c"]
    voltage_v = response.truth["pump_v"]

    cooler_health = response.steps["hardware"]["cooler_health"]
    tec_ma = traits["tec_ma_per_w"] * response.truth["cooling_w"] / cooler_health
    tec_v = traits["tec_ohm"] * tec_ma / 1e3 + _SEEBECK_V_PER_K * (case_c[:, None] - chip_c)

    # The supply feeds both pumps, both coolers and the coil's thermostat.
    pump_w = voltage_v * (response.truth["pump_ma"] / 1e3)
    tec_w = np.abs(tec_v * tec_ma) / 1e3
    unheld_coil_c = case_c + traits["coil_above_case_c"]
    load_w = (pump_w + tec_w).sum(axis=1) + _THERMOSTAT_W_PER_K * np.abs(coil_c - unheld_coil_c)
    supply_ma = traits["idle_ma"] + 1e3 * load_w / (_CONVERTER_EFFICIENCY * traits["supply_v"])

    pumps = {
        "current_ma": response.report["pump_ma"],
        "backfacet_mw": traits["backfacet_ratio"] * response.truth["pump_mw"],
        "voltage_v": voltage_v,
        "temperature_c": chip_c,
        "tec_current_ma": tec_ma,
        "tec_voltage_v": tec_v,
    }
    return {
        **{f"pump1_{name}": values[:, 0] for name, values in pumps.items()},
        **{f"pump2_{name}": values[:, 1] for name, values in pumps.items()},
        "case_temperature_c": case_c,
        "coil_temperature_c": coil_c,
        "supply_voltage_v": traits["supply_v"] - _SUPPLY_OHM * supply_ma / 1e3,
        "supply_current_ma": supply_ma,
    }

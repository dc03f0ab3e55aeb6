"""Describe an amplifier as GNPy's "advanced model" does.

That model has a polynomial for the noise figure against the gain, one ripple of the gain, one ripple of the noise
figure, and the shape of the dynamic gain tilt.
"""

from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.units import Array, from_db, to_db
from fiberhil.simulator.edfa.amplifier import Amplifier
from fiberhil.simulator.edfa.design import AmplifierDesign
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.scenario import AmplifierScenario

# Spectra are written at evenly spaced points: as many as in GNPy's own files, or more for a dense channel plan.
_FEWEST_POINTS = 96
_POINTS_PER_CHANNEL = 4
_DECIMALS = 6
# The band reaches this far past the outer channels, since GNPy drops a channel whose slot does not fit in it.
_MARGIN_THZ = 0.05
# The unit is solved at gains this far apart, up to 30 dB either side of the scenario's.
_GAIN_STEP_DB = 0.5
_GAIN_STEPS = 60
# GNPy is to agree with the simulator within this. Its own amplifier models are no more accurate.
_TOLERANCE_DB = 0.2
# The ripples may use this share of the tolerance. The rest is for the noise figure's polynomial.
_RIPPLE_SHARE = 0.75
_POLYNOMIAL_DEGREE = 3  # fixed by GNPy


class Exported(NamedTuple):
    """What goes into GNPy's equipment library, what goes into the configuration file that it names, and notes."""

    equipment: dict[str, Any]
    config: dict[str, Any]
    notes: list[str]


class _Model(NamedTuple):
    """The advanced model's values. The ripples [dB] have a value for each channel."""

    lowest_gain_db: float
    highest_gain_db: float
    noise_figure_polynomial: Array
    gain_ripple_db: Array
    noise_figure_ripple_db: Array
    gain_offset_db: float  # the true mean gain less the set gain, which the model cannot hold


def gnpy_amplifier(scenario: AmplifierScenario, name: str, config_name: str) -> Exported:
    """Describe a scenario's amplifier with all its channels lit, at the scenario's input power.

    GNPy has one ripple for all gains. So the exported range of gains is the widest, around the scenario's own gain,
    that one ripple can describe.

    Parameters
    ----------
    scenario : AmplifierScenario
        The unit and its operating point. Faults are left out.
    name : str
        The amplifier's `type_variety` in GNPy's library.
    config_name : str
        The name of the file to which the configuration will be written.
    """
    model = _fitted_model(scenario)
    entry = {
        "type_variety": name,
        "type_def": "advanced_model",
        "gain_flatmax": model.highest_gain_db,
        "gain_min": model.lowest_gain_db,
        "p_max": scenario.amplifier.output_limit_dbm,
        "advanced_config_from_json": config_name,
        "out_voa_auto": False,
        "allowed_for_design": True,
    }
    return Exported({"Edfa": [entry]}, _config(scenario, model), _notes(scenario, model))


def _fitted_model(scenario: AmplifierScenario) -> _Model:
    unit = scenario.build()
    set_gains_db = _gains_to_try_db(scenario)
    spectra = [_spectra_db(unit, scenario.operation, set_gain_db) for set_gain_db in set_gains_db]
    gain_db, noise_figure_db = np.array(spectra).swapaxes(0, 1)  # each is (gains, channels)
    gain_ripples_db = gain_db - set_gains_db[:, None]
    noise_ripples_db = noise_figure_db - noise_figure_db.mean(axis=1, keepdims=True)

    own_row = int(np.abs(set_gains_db - scenario.operation.gain_db).argmin())
    kept = _widest_alike(np.hstack([gain_ripples_db, noise_ripples_db]), own_row)
    kept_gains_db = set_gains_db[kept]
    highest_gain_db = float(kept_gains_db[-1])

    degree = min(_POLYNOMIAL_DEGREE, len(kept) - 1)
    polynomial = np.polyfit(kept_gains_db - highest_gain_db, noise_figure_db[kept].mean(axis=1), degree)
    ripple_db = _midrange(gain_ripples_db[kept])
    offset_db = float(to_db(np.mean(from_db(ripple_db))))
    return _Model(
        lowest_gain_db=float(kept_gains_db[0]),
        highest_gain_db=highest_gain_db,
        noise_figure_polynomial=np.pad(polynomial, (_POLYNOMIAL_DEGREE - degree, 0)),
        gain_ripple_db=ripple_db - offset_db,
        noise_figure_ripple_db=_midrange(noise_ripples_db[kept]),
        gain_offset_db=offset_db,
    )


def _gains_to_try_db(scenario: AmplifierScenario) -> Array:
    """Return the scenario's gain, and those around it that the design allows and that stay under the output limit."""
    design = scenario.amplifier
    own_db = scenario.operation.gain_db
    unlimited_db = design.output_limit_dbm - scenario.operation.input_dbm - _GAIN_STEP_DB
    highest_db = max(min(design.gain_max_db, unlimited_db), own_db)
    gains_db = own_db + _GAIN_STEP_DB * np.arange(-_GAIN_STEPS, _GAIN_STEPS + 1)
    return gains_db[(gains_db >= design.gain_min_db) & (gains_db <= highest_db)]


def _spectra_db(unit: Amplifier, stated: Operation, gain_db: float) -> tuple[Array, Array]:
    """Return each channel's gain without tilt, and its noise figure with the stated tilt.

    GNPy tilts the gain by itself, but leaves the noise figure as it is given.
    """
    untilted = Operation(gain_db=gain_db, input_dbm=stated.input_dbm, temperature_c=stated.temperature_c)
    channel_gain_db = unit.steady_state(untilted).channel_gain_db
    tilted = unit.steady_state(untilted.updated(tilt_db=stated.tilt_db))
    return channel_gain_db, tilted.channel_noise_figure_db


def _widest_alike(ripples_db: Array, own_row: int) -> range:
    """Return the longest run of rows that holds `own_row`, and in which every row lies near a single ripple."""
    widest = range(own_row, own_row + 1)
    for first in range(own_row + 1):
        for stop in range(own_row + 1, len(ripples_db) + 1):
            worst_error_db = np.ptp(ripples_db[first:stop], axis=0).max() / 2
            if stop - first > len(widest) and worst_error_db <= _RIPPLE_SHARE * _TOLERANCE_DB:
                widest = range(first, stop)
    return widest


def _midrange(rows: Array) -> Array:
    """Return the row that has the least worst error to all of these."""
    return (rows.max(axis=0) + rows.min(axis=0)) / 2


def _config(scenario: AmplifierScenario, model: _Model) -> dict[str, Any]:
    channel_thz = scenario.channels.frequencies_thz()
    order = np.argsort(channel_thz)
    points = max(_FEWEST_POINTS, _POINTS_PER_CHANNEL * len(channel_thz))
    grid_thz = np.linspace(channel_thz.min() - _MARGIN_THZ, channel_thz.max() + _MARGIN_THZ, points)

    def on_grid(values: Array) -> list[float]:
        return np.interp(grid_thz, channel_thz[order], values[order]).round(_DECIMALS).tolist()

    return {
        "nf_fit_coeff": model.noise_figure_polynomial.round(9).tolist(),
        "f_min": round(grid_thz[0], 4) * 1e12,
        "f_max": round(grid_thz[-1], 4) * 1e12,
        "nf_ripple": on_grid(model.noise_figure_ripple_db),
        "gain_ripple": on_grid(model.gain_ripple_db),
        "dgt": on_grid(_dynamic_gain_tilt(scenario.amplifier, channel_thz)),
    }


def _dynamic_gain_tilt(design: AmplifierDesign, channel_thz: Array) -> Array:
    """Return how far a change of inversion moves each channel's gain, relative to the band's lowest frequency."""
    lowest_thz, _ = design.spectral_band.flat_thz
    absorption, gain = design.fiber.spectra.coefficients_per_m(np.append(channel_thz, lowest_thz))
    sensitivity = absorption + gain
    return sensitivity[:-1] / sensitivity[-1]


def _notes(scenario: AmplifierScenario, model: _Model) -> list[str]:
    gains_db = [model.lowest_gain_db, model.highest_gain_db]
    notes = [
        f"It covers gains of {model.lowest_gain_db:g} to {model.highest_gain_db:g} dB, "
        "where one ripple describes the unit",
        f"Its noise figures hold at tilt_db = {scenario.operation.tilt_db:g}, since GNPy's do not follow the tilt; "
        "export it again for another",
    ]
    if abs(model.gain_offset_db) > _TOLERANCE_DB / 2:
        notes.append(
            f"GNPy takes the true gain, which is {model.gain_offset_db:+.2f} dB from this unit's setting"
        )
    outside = scenario.amplifier.calibration.outside(gains_db, None, scenario.operation.input_dbm)
    if outside:
        notes.append(outside)
    return notes

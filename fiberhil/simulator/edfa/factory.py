"""What the factory does to each unit: wind its coils, cut the flattening filter, and fill the calibration registers."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import NEPER_PER_DB, Array, from_db, nm_to_thz, to_db
from fiberhil.simulator.edfa import controller, giles, loop, pump
from fiberhil.simulator.edfa.controller import PD1, PD2, PD3, PD4
from fiberhil.simulator.edfa.design import LAYOUTS, AmplifierDesign, Calibration, ChannelPlan
from fiberhil.simulator.edfa.optics import STEP, Optics, Stage
from fiberhil.simulator.jit import Record

CALIBRATION_C = 25.0
# The share of a change in the case's temperature that gets past the coil's thermostat. It is assumed.
_THERMOSTAT_LEAK = 0.1
# A design that needs a higher mean inversion than this is refused, since no pump could reach it under load.
_MAX_INVERSION = 0.92
# A single stage is simulated with a second coil of this length, which loses under 0.0001 dB.
_NO_COIL_M = 1e-5
# A filter's ripple is three sine waves of these assumed periods.
_RIPPLE_PERIODS_THZ = np.array([3.1, 1.7, 0.9])
_FLAT_BAND_POINTS = 81

# The ASE is measured in two steps, at these two gains.
_AT_HIGHEST_GAIN, _AT_LOWEST_GAIN = range(2)
# Its calibration starts from these guesses, and takes this many rounds.
_FIRST_ALLOWANCE_MW = 1e-3
_FIRST_FILTER_TRANSMISSION = 0.5
_ROUNDS_WITH_TWO_LOOPS = 3
_ROUNDS_WITH_ONE_LOOP = 5


class _FlatGain(NamedTuple):
    """Each coil's inverted length while the gain is flat, and the frequencies over which it is flat.

    The inverted length is the integral of the inversion along a coil. A coil's gain depends on nothing else.
    """

    coil1_inverted_m: float
    coil2_inverted_m: float
    band_thz: Array


def build(
    design: AmplifierDesign, channels: ChannelPlan, hardware: Array, traits: Record
) -> tuple[Optics, Array]:
    """Return a unit's optics, and its registers as calibrated for this channel plan."""
    flat = _flat_gain(design, channels.frequencies_thz())
    path = _optics(design, channels.frequencies_thz(), flat, traits)
    registers = _design_registers(design, flat)
    _calibrate_pumps(design, hardware, registers)
    _calibrate_gains(design, channels, flat, hardware, traits, registers)
    _calibrate_ase(path, design, channels, hardware, traits, registers)
    _miscalibrate(design.calibration, registers)
    return path, registers


def coil_temperature_c(design: AmplifierDesign, traits: Record, case_c: Array | float) -> Array | float:
    """Return the coils' temperature [°C]. A thermostat holds it near the one at which the unit was calibrated."""
    followed_share = _THERMOSTAT_LEAK if design.coil_thermostat else 1.0
    return CALIBRATION_C + traits["coil_above_case_c"] + followed_share * (case_c - CALIBRATION_C)


def _gain_db(design: AmplifierDesign, frequency_thz: Array, inverted_m: float, length_m: float) -> Array:
    """Return the gain of a length of the design's fiber, given its inverted length. It is linear in both."""
    absorption, gain = design.fiber.spectra.coefficients_per_m(frequency_thz)
    net_nepers = (absorption + gain) * inverted_m - absorption * length_m
    return net_nepers / NEPER_PER_DB - design.fiber.loss_db_per_m * length_m


def _tilt_db(band_thz: Array, gain_db: Array) -> float:
    """Return the rise of the best straight line from the band's shortest wavelength to its longest."""
    slope_db_per_thz, _ = np.polyfit(band_thz, gain_db, 1)
    return float(-slope_db_per_thz * np.ptp(band_thz))


def _flat_total_db(design: AmplifierDesign) -> float:
    """Return the gain that both coils and the filter together must give at every frequency."""
    margin_db = 0.0 if design.is_single_stage else design.voa_margin_db
    return design.gain_max_db + margin_db + float(design.passives_db.sum())


def _lengths_m(design: AmplifierDesign) -> tuple[float, float]:
    if design.is_single_stage:
        return design.coil1_length_m, _NO_COIL_M
    return design.coil1_length_m, design.coil2_length_m


def _unit_lengths_m(design: AmplifierDesign, traits: Record) -> Array:
    """Return the lengths of nominal fiber that hold as much erbium as this unit's two coils."""
    return traits["erbium_ratio"] * np.array(_lengths_m(design))


def _flat_gain(design: AmplifierDesign, channel_thz: Array) -> _FlatGain:
    """Find how far each coil must be inverted for the design's gain, over its band and all the channels."""
    edges_thz = [*design.spectral_band.flat_thz, *channel_thz]
    band_thz = np.linspace(min(edges_thz), max(edges_thz), _FLAT_BAND_POINTS)
    db_per_inverted_m = _gain_db(design, band_thz, inverted_m=1, length_m=0)
    if db_per_inverted_m.min() <= 0:
        raise InputError("the fiber has neither gain nor absorption in part of the signal band")
    unpumped_db_per_m = _gain_db(design, band_thz, inverted_m=0, length_m=1)

    # The frequency with the least gain sets the total. The filter takes the others down to it.
    length1_m, length2_m = _lengths_m(design)
    needed_db = _flat_total_db(design) - unpumped_db_per_m * (length1_m + length2_m)
    both_inverted_m = np.max(needed_db / db_per_inverted_m)
    coil1_inverted_m = both_inverted_m
    if not design.is_single_stage:
        coil1_db = design.stage1_gain_db + design.passive1_db + design.passive2_db
        coil1_inverted_m = (coil1_db - unpumped_db_per_m.mean() * length1_m) / db_per_inverted_m.mean()
    coil2_inverted_m = both_inverted_m - coil1_inverted_m

    inversions = {
        "coil1_length_m": coil1_inverted_m / length1_m,
        "coil2_length_m": coil2_inverted_m / length2_m,
    }
    for key, inversion in inversions.items():
        if inversion > _MAX_INVERSION:
            raise InputError(
                f"{key} is too short for this fiber and gain: it would need an inversion of "
                f"{inversion:.2f}, and {_MAX_INVERSION} is the most allowed"
            )
    return _FlatGain(coil1_inverted_m, coil2_inverted_m, band_thz)


def _optics(design: AmplifierDesign, channel_thz: Array, flat: _FlatGain, traits: Record) -> Optics:
    fiber = design.fiber.spectra
    ase_thz, bin_thz = giles.ase_bins(fiber, channel_thz, design.spectral_band.ase_thz)
    light_thz = np.concatenate([channel_thz, ase_thz])
    bandwidth_thz = np.zeros(len(light_thz) + 1)  # the pump is the last beam
    bandwidth_thz[len(channel_thz) : -1] = bin_thz

    lengths_m = _unit_lengths_m(design, traits)
    stages = []
    for number, laser in enumerate((design.pump1, design.pump2)):
        beam_thz = np.append(light_thz, nm_to_thz(laser.wavelength_nm))
        stage = Stage(
            coil=giles.make_coil(fiber, lengths_m[number], beam_thz, bandwidth_thz),
            diode=pump.make_diode(number, laser.wavelength_nm, laser.limit_ma, traits),
            backward=laser.direction == "backward",
            channels=len(channel_thz),
            number=number,
        )
        stages.append(stage)

    hole_depths_db = np.empty((0, 0))
    if design.hole_burning.depth_db:
        hole_depths_db = design.hole_burning.depths_db(light_thz, channel_thz)
    return Optics(
        first=stages[0],
        second=stages[1],
        filter=from_db(-_filter_loss_db(design, light_thz, flat, traits)),
        filter_after_pd3=design.filter_after_pd3,
        hole_depths_db=hole_depths_db,
        hole_knee_mw=float(from_db(design.hole_burning.knee_dbm)),
        holes=np.ones(len(light_thz)),
    )


def _filter_loss_db(design: AmplifierDesign, light_thz: Array, flat: _FlatGain, traits: Record) -> Array:
    """Return the loss of the design's flattening filter, with this unit's own ripple."""
    inverted_m = flat.coil1_inverted_m + flat.coil2_inverted_m
    excess_db = _gain_db(design, light_thz, inverted_m, sum(_lengths_m(design))) - _flat_total_db(design)
    phase = 2 * np.pi * light_thz[:, None] / _RIPPLE_PERIODS_THZ + traits["ripple_phase"]
    ripple_db = np.sin(phase) @ traits["ripple_db"]
    return excess_db.clip(0) + ripple_db + design.calibration.ripple_at_db(light_thz)


def _design_registers(design: AmplifierDesign, flat: _FlatGain) -> Array:
    """Return the registers with the values that all units of a design share."""
    registers = np.zeros(1, controller.REGISTERS)
    for name in ("gain_min_db", "gain_max_db", "output_limit_dbm", "los_threshold_dbm"):
        registers[name] = getattr(design, name)
    registers["layout"] = LAYOUTS.index(design.layout)
    registers["pump1_min_mw"] = design.least_pump1_mw
    registers["pump_limit_ma"] = [design.pump1.limit_ma, design.pump2.limit_ma]
    # More loss in the VOA needs more inversion, which tilts the gain towards short wavelengths.
    db_per_inverted_m = _gain_db(design, flat.band_thz, inverted_m=1, length_m=0)
    registers["voa_per_tilt"] = db_per_inverted_m.mean() / -_tilt_db(flat.band_thz, db_per_inverted_m)
    return registers


def _calibrate_pumps(design: AmplifierDesign, hardware: Array, registers: Array) -> None:
    slope1_w_per_a, slope2_w_per_a = hardware["slope_w_per_a"][0]
    registers["pump_threshold_ma"] = hardware["threshold_ma"]
    registers["pump_slope_w_per_a"] = hardware["slope_w_per_a"]
    registers["pump1_light_share"] = design.pump1_share * slope1_w_per_a / slope2_w_per_a


def _calibrate_gains(
    design: AmplifierDesign,
    channels: ChannelPlan,
    flat: _FlatGain,
    hardware: Array,
    traits: Record,
    registers: Array,
) -> None:
    """Set the gain of stage 1 and the loss of the VOA at which this unit's spectrum is flat."""
    passive_db = hardware["passive_db"][0]
    registers["detector_offset_db"][0, PD1] = passive_db[0]  # so that PD1 reads the power at the port

    coil1_db = _gain_db(design, channels.frequencies_thz(), flat.coil1_inverted_m, design.coil1_length_m)
    mean_coil1_db = to_db(from_db(coil1_db) @ channels.shares())
    registers["stage1_gain_db"] = mean_coil1_db - passive_db[:2].sum()

    # The VOA takes up what this unit's passives and erbium differ by from the design's.
    extra_length_m = _unit_lengths_m(design, traits).sum() - sum(_lengths_m(design))
    erbium_db = _gain_db(design, flat.band_thz, inverted_m=0, length_m=extra_length_m)
    levelled_db = erbium_db.mean() + registers["voa_per_tilt"] * _tilt_db(flat.band_thz, erbium_db)
    open_gain_db = _flat_total_db(design) + levelled_db - passive_db.sum()
    registers["voa_at_max_gain_db"] = open_gain_db - design.gain_max_db


def _calibrate_ase(
    path: Optics,
    design: AmplifierDesign,
    channels: ChannelPlan,
    hardware: Array,
    traits: Record,
    registers: Array,
) -> None:
    """Measure the ASE allowances and the filter's loss. That is done at the weakest input, where ASE matters most.

    The ASE depends on the allowance that the controller makes for it, so the measurement is repeated.
    """
    steps = _calibration_steps(design, hardware, traits)
    total_input_mw = from_db(design.input_min_dbm)
    input_mw = np.tile(total_input_mw * channels.shares(), (len(steps), 1))
    registers["stage1_ase_mw"] = _FIRST_ALLOWANCE_MW
    registers["ase_mw"] = _FIRST_ALLOWANCE_MW
    registers["filter_signal"] = _FIRST_FILTER_TRANSMISSION
    registers["filter_ase"] = _FIRST_FILTER_TRANSMISSION
    search = _AllowanceSearch()

    for _ in range(_ROUNDS_WITH_TWO_LOOPS if design.layout == "two-loops" else _ROUNDS_WITH_ONE_LOOP):
        steps["registers"] = registers
        steps["registers"]["los_threshold_dbm"] = -np.inf
        response = loop.settle(path, steps, input_mw)
        signal_mw = response.truth["signal_mw"]  # (steps, detectors)
        ase_mw = response.truth["power_mw"] - signal_mw
        measured_allowance_mw = ase_mw / signal_mw * total_input_mw

        # What PD3 sees less than PD2, apart from the VOA, is the loss of passive3 and the filter.
        step = _AT_LOWEST_GAIN
        commanded_loss = from_db(response.report["voa_command_db"][step])
        registers["filter_signal"] = signal_mw[step, PD3] / signal_mw[step, PD2] * commanded_loss
        registers["filter_ase"] = ase_mw[step, PD3] / ase_mw[step, PD2] * commanded_loss
        registers["stage1_ase_mw"] = measured_allowance_mw[step, PD2]

        # The allowance at the output is a straight line in the VOA's loss, through both steps.
        allowance_mw = search.next_mw(measured_allowance_mw[:, PD4])
        voa_loss = from_db(response.report["voa_set_db"])
        rise_mw = max(allowance_mw[_AT_LOWEST_GAIN] - allowance_mw[_AT_HIGHEST_GAIN], 0)
        per_voa_mw = rise_mw / max(np.ptp(voa_loss), 1e-9)
        registers["ase_per_voa_mw"] = per_voa_mw
        registers["ase_mw"] = allowance_mw[_AT_HIGHEST_GAIN] - per_voa_mw * voa_loss[_AT_HIGHEST_GAIN]


def _calibration_steps(design: AmplifierDesign, hardware: Array, traits: Record) -> Array:
    """Return a step at the highest gain and one at the lowest, without their registers.

    The factory's own meters are exact. So the errors of the detectors and of the VOA are left out here.
    """
    steps = np.zeros(2, STEP)
    steps["hardware"] = hardware
    steps["hardware"]["detector_error_db"] = 0
    steps["hardware"]["voa_excess_db"] = 0
    steps["case_c"] = CALIBRATION_C
    steps["coil_c"] = coil_temperature_c(design, traits, CALIBRATION_C)
    steps["settings"]["gain_db"] = [design.gain_max_db, design.gain_min_db]
    steps["settings"]["pump_ma"] = np.nan
    steps["settings"]["voa_db"] = np.nan
    return steps


class _AllowanceSearch:
    """Finds, for both steps, the ASE allowance that equals the ASE which it leads to.

    Where stage 1's gain is not held, a larger allowance pumps that stage harder and so lowers the ASE. Taking each
    measurement as the next allowance would then swing. This takes secant steps in the logarithm instead.
    """

    def __init__(self) -> None:
        self._allowance_mw = np.full(2, _FIRST_ALLOWANCE_MW)
        self._last: tuple[Array, Array] | None = None

    def next_mw(self, measured_mw: Array) -> Array:
        """Return the allowances to try next, given those that were measured with the last."""
        log_allowance = np.log(self._allowance_mw)
        error = np.log(self._allowance_mw / measured_mw)
        slope = np.ones(2)
        if self._last is not None:
            last_log_allowance, last_error = self._last
            slope = ((error - last_error) / (log_allowance - last_log_allowance + 1e-12)).clip(1, 3)
        self._last = (log_allowance, error)
        self._allowance_mw = np.exp(log_allowance - error / slope)
        return self._allowance_mw


def _miscalibrate(errors: Calibration, registers: Array) -> None:
    """Give the registers the errors that a fit has found in a real unit."""
    pd4_error_db = errors.input_error_db - errors.gain_error_db
    registers["detector_offset_db"] += [
        errors.input_error_db,
        errors.pd2_error_db,
        errors.pd3_error_db,
        pd4_error_db,
    ]
    # The controller allows for the errors of PD2 and PD3, so they change only what is reported.
    registers["stage1_gain_db"] += errors.stage1_error_db + errors.pd2_error_db - errors.input_error_db
    for name in ("filter_signal", "filter_ase"):
        registers[name] *= from_db(errors.pd3_error_db - errors.pd2_error_db)
    registers["voa_at_max_gain_db"] += errors.midstage_error_db
    registers["voa_per_tilt"] *= errors.tilt_ratio
    registers["ase_mw"] *= from_db(errors.ase_error_db)
    registers["ase_per_voa_mw"] *= from_db(errors.ase_error_db + errors.ase_per_voa_error_db)

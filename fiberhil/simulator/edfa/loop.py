"""Close the loop between the controller and the optics, and find where it comes to rest at each time step.

Each large function here is called from one place only. numba compiles a copy of it for each call.
"""

import math
from dataclasses import dataclass

import numpy as np

from fiberhil.core.errors import ConvergenceError
from fiberhil.core.units import Array
from fiberhil.simulator.edfa import controller, giles, optics, pump
from fiberhil.simulator.edfa.optics import Optics, Stage
from fiberhil.simulator.jit import Record, inlined, inner, kernel

# Both are far below the detectors' resolution of 0.01 dB. The second is in nepers.
_COIL_TOLERANCE_DB = 5e-4
_LOOP_TOLERANCE = 2e-4
# The VOA is linear in dB, so only an end stop takes a second correction.
_MAX_VOA_CORRECTIONS = 3
_VOA_TOLERANCE_DB = 1e-9

# The search for a pump's light runs in its natural logarithm, where the detector's reading responds smoothly.
_MAX_TRIALS = 100
_SECANT_TRIALS = 10  # a smooth response needs under half as many
_LONGEST_STRIDE = 1.5
_SHORTEST_SECANT = 3e-4  # over a shorter step, the coil's tolerance would spoil the slope
_LEAST_SLOPE = 0.05
_LEAST_LIGHT_MW = 1e-4
# The first guess is about twice the wanted output, plus what it takes to invert a coil.
_FIRST_LIGHT_MW = 20
_FIRST_SLOPE = 1.5
# Where a pump's last search ended, so that the next can start near its answer. A slope of 0 means that there is none.
_LAST_SEARCH = np.dtype([("log_light", float), ("log_target", float), ("slope", float)])


@dataclass(frozen=True)
class Response:
    """The amplifier at rest, at each step.

    Attributes
    ----------
    steps, report, truth : array
        Records of `optics.STEP`, `controller.REPORT` and `optics.TRUTH`.
    gain : array
        (steps, channels), linear, from port to port.
    ase_photons : array
        (steps, channels), the ASE density beside each channel at the output, in units of hν.
    """

    steps: Array
    report: Array
    truth: Array
    gain: Array
    ase_photons: Array


def settle(path: Optics, steps: Array, input_mw: Array, input_lost: bool = False) -> Response:
    """Return the steady state of each step.

    Parameters
    ----------
    path : Optics
        An amplifier's `optics`. Its coils are left as they are at the last step.
    steps : array
        What `Amplifier.steps` returns.
    input_mw : array
        [mW] (steps, channels), at the input port.
    input_lost : bool
        Whether the loss-of-signal alarm is raised before the first step. The alarm has hysteresis.

    Raises
    ------
    ConvergenceError
    """
    report = np.zeros(len(steps), controller.REPORT)
    report["los_alarm"][:1] = input_lost
    truth = np.zeros(len(steps), optics.TRUTH)
    gain = np.empty(input_mw.shape)
    ase_photons = np.empty(input_mw.shape)
    input_mw = np.require(input_mw, float, ["C", "W"])  # any other kind of array would be compiled for anew
    failed_step = _settle(path, steps, input_mw, report, truth, gain, ase_photons, np.zeros(2, _LAST_SEARCH))
    if failed_step >= 0:
        raise ConvergenceError(
            f"the amplifier's control loop has no converged steady state at step {failed_step}"
        )
    return Response(steps, report, truth, gain, ase_photons)


@kernel
def _settle(
    path: Optics,
    steps: Array,
    input_mw: Array,
    reports: Array,
    truths: Array,
    gain: Array,
    ase_photons: Array,
    last_searches: Array,
) -> int:
    """Fill in the outputs. Return the first step that does not converge, or −1."""
    for i in range(len(steps)):
        step = steps[i]
        report = reports[i]
        truth = truths[i]
        starts_afresh = i == 0 or step.restart
        if not starts_afresh:
            report.los_alarm = reports[i - 1].los_alarm
        for stage in (path.first, path.second):
            if starts_afresh:
                giles.reset(stage.coil)
                last_searches[stage.number].slope = 0.0
            giles.set_temperature(stage.coil, step.coil_c)

        optics.launch(path, step, input_mw[i], report, truth)
        controller.plan(step.registers, step.settings, report)
        optics.burn_holes(path, input_mw[i], report)
        for stage in (path.first, path.second):
            if not controller.has_own_loop(step.registers, stage.number):
                continue
            if not _settle_pump(path, stage, step, report, truth, last_searches[stage.number]):
                return i
        controller.supervise(step.registers, step.settings, report, step.case_c, truth.chip_c)
        optics.channel_response(path, step, report, gain[i], ase_photons[i])
    return -1


@inlined
def _settle_pump(
    path: Optics, stage: Stage, step: Record, report: Record, truth: Record, last: Record
) -> bool:
    """Find the current at which a pump's detector reads its target, or the limit that stops it.

    The search is only a quick way to the current at which the controller's integrator would come to rest.
    Return whether it has converged.
    """
    fixed_ma = controller.fixed_current_ma(step.registers, step.settings, report, stage.number)
    is_fixed = not math.isnan(fixed_ma)
    if is_fixed:
        last.slope = 0.0
        optics.drive_pump(stage, step, fixed_ma, report, truth)

    log_target = math.log(controller.stage_target_mw(step.registers, report, stage.number))
    lowest = math.log(_LEAST_LIGHT_MW)
    highest = math.log(_most_light_mw(stage.diode, step))
    if last.slope:
        slope = last.slope
        log_light = last.log_light + min(max((log_target - last.log_target) / slope, -1.0), 1.0)
    else:
        slope = _FIRST_SLOPE
        log_light = math.log(_FIRST_LIGHT_MW + 2 * math.exp(log_target))

    too_little = -math.inf
    too_much = math.inf
    last_log_light = math.nan
    last_error = math.nan
    for trial in range(_MAX_TRIALS):
        log_light = min(max(log_light, lowest), highest)
        light_mw = truth.pump_mw[stage.number] if is_fixed else math.exp(log_light)
        error = math.log(_try_light(path, stage.number, step, light_mw, report, truth)) - log_target
        if math.isnan(error):
            return False
        if is_fixed:  # there is nothing to search for
            return True

        if abs(log_light - last_log_light) > _SHORTEST_SECANT:
            slope = max((error - last_error) / (log_light - last_log_light), _LEAST_SLOPE)
        if error < 0:
            too_little = log_light
        else:
            too_much = log_light
        is_at_a_limit = (log_light == highest and error < 0) or (log_light == lowest and error > 0)
        if abs(error) < _LOOP_TOLERANCE or too_much - too_little < _LOOP_TOLERANCE or is_at_a_limit:
            last.log_light = log_light
            last.log_target = log_target
            last.slope = slope
            return True

        last_log_light = log_light
        last_error = error
        if trial < _SECANT_TRIALS:
            log_light -= min(max(error / slope, -_LONGEST_STRIDE), _LONGEST_STRIDE)
        else:
            # The reading hardly follows the pump, as when it is nearly dark, and the secant would only creep.
            # So stride until the target is bracketed, and then bisect.
            log_light -= math.copysign(_LONGEST_STRIDE, error)
        if not too_little < log_light < too_much:
            log_light = (too_little + too_much) / 2
    return False


@inner
def _try_light(
    path: Optics, number: int, step: Record, wanted_mw: float, report: Record, truth: Record
) -> float:
    """Ask the pump with this number for so much light. Return the reading that steers it, or NaN if a coil fails.

    With two loops, that is the reading after the pump's own coil. Otherwise it is the reading at the output.
    """
    registers = step.registers
    reading_mw = math.nan
    for stage in (path.first, path.second):
        if registers.layout == controller.TWO_LOOPS and stage.number != number:
            continue
        light_mw = wanted_mw
        if registers.layout == controller.ONE_LOOP and stage.number == 0:
            light_mw = controller.following_light_mw(registers, wanted_mw)
        if stage.number == 1:
            _settle_voa(path, step, report, truth)
        optics.drive_pump(stage, step, _current_ma(stage.diode, step, report, light_mw), report, truth)
        if not giles.relax(stage.coil, _COIL_TOLERANCE_DB):
            return math.nan
        reading_mw = optics.detect_output(stage, step, report, truth)
    return reading_mw


@inlined
def _settle_voa(path: Optics, step: Record, report: Record, truth: Record) -> None:
    """Correct the VOA's command until PD2 and PD3 show the loss that is wanted."""
    report.voa_command_db = report.voa_set_db
    for corrections in range(_MAX_VOA_CORRECTIONS + 1):
        optics.cross_midstage(path, step, report, truth)
        command_db = controller.corrected_voa_db(report, 1.0)
        if abs(command_db - report.voa_command_db) < _VOA_TOLERANCE_DB or corrections == _MAX_VOA_CORRECTIONS:
            return
        report.voa_command_db = command_db


@inner
def _current_ma(diode: pump.Diode, step: Record, report: Record, wanted_mw: float) -> float:
    """Return the commanded current at which a pump gives this light, unless it is fixed or at its limit."""
    fixed_ma = controller.fixed_current_ma(step.registers, step.settings, report, diode.number)
    if not math.isnan(fixed_ma):
        return fixed_ma
    drive = controller.ratio(step.registers.pump_drive_db[diode.number])
    needed_ma = pump.current_for_ma(diode, step, wanted_mw) / drive
    return min(needed_ma, step.registers.pump_limit_ma[diode.number])


@inner
def _most_light_mw(diode: pump.Diode, step: Record) -> float:
    """Return the light beyond which asking a pump for more changes nothing."""
    registers = step.registers
    number = diode.number
    limit_ma = registers.pump_limit_ma[number]
    true_limit_ma = limit_ma * controller.ratio(registers.pump_drive_db[number])
    coolest_c = min(diode.chip_set_c, pump.resting_chip_c(diode, step, true_limit_ma))
    most_mw = pump.light_mw(diode, step, true_limit_ma, coolest_c)
    if registers.layout == controller.ONE_LOOP:  # pump 1 still follows when a worn pump 2 is at its limit
        when_new_mw = registers.pump_slope_w_per_a[number] * (limit_ma - registers.pump_threshold_ma[number])
        most_mw = max(most_mw, when_new_mw)
    return max(most_mw, 2 * _LEAST_LIGHT_MW)

"""The light's path through the amplifier, and what the detectors make of it."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.edfa import giles, pump
from fiberhil.simulator.edfa.controller import DARK_MW, PD1, PD3, REGISTERS, SETTINGS, SINGLE_STAGE, ratio
from fiberhil.simulator.edfa.hardware import HARDWARE
from fiberhil.simulator.jit import Record, inner

# Everything that holds during one time step.
STEP = np.dtype(
    [
        ("settings", SETTINGS),
        ("registers", REGISTERS),
        ("hardware", HARDWARE),
        ("case_c", float),
        ("coil_c", float),
        ("restart", np.int64),  # 1 where the step does not follow from the one before
    ]
)
# What only the simulation knows.
TRUTH = np.dtype(
    [
        ("power_mw", float, (4,)),  # at each detector
        ("signal_mw", float, (4,)),  # the channels' part of it
        ("pump_mw", float, (2,)),
        ("pump_ma", float, (2,)),
        ("pump_v", float, (2,)),
        ("chip_c", float, (2,)),
        ("cooling_w", float, (2,)),
    ]
)


class Stage(NamedTuple):
    """A coil and its pump. The beams are the channels, then the ASE bins, then the pump."""

    coil: giles.Coil
    diode: pump.Diode
    backward: bool  # whether the pump runs against the signal
    channels: int  # how many of the beams are channels
    number: int  # 0 or 1


class Optics(NamedTuple):
    """Both stages of one unit, and what lies between them."""

    first: Stage
    second: Stage
    filter: Array  # transmission of each beam but the pump
    filter_after_pd3: bool
    hole_depths_db: Array  # (beams but the pump, channels), or empty
    hole_knee_mw: float
    holes: Array  # transmission of each beam but the pump, under the present load


# The boundaries of a coil's slices at which light is detected.
_COIL_INPUT = 0
_COIL_OUTPUT = -1


@inner
def _detect(
    step: Record, report: Record, truth: Record, detector: int, stage: Stage, node: int, transmission: float
) -> None:
    """Let a detector see the channels and the ASE at one end of a coil, through a loss. It does not see the pump."""
    flux = stage.coil.forward
    photon_mj = stage.coil.photon_mj
    signal_mw = 0.0
    for k in range(stage.channels):
        signal_mw += flux[node, k] * photon_mj[k]
    ase_mw = 0.0
    for k in range(stage.channels, len(photon_mj) - 1):
        ase_mw += flux[node, k] * photon_mj[k]
    truth.signal_mw[detector] = signal_mw * transmission
    _measure(step, report, truth, detector, (signal_mw + ase_mw) * transmission)


@inner
def _measure(step: Record, report: Record, truth: Record, detector: int, power_mw: float) -> None:
    truth.power_mw[detector] = power_mw
    response = ratio(step.hardware.detector_error_db[detector] + step.registers.detector_offset_db[detector])
    report.detector_mw[detector] = max(power_mw * response, DARK_MW)


@inner
def launch(optics: Optics, step: Record, input_mw: Array, report: Record, truth: Record) -> None:
    """Pass the channels through passive1 to PD1 and coil 1."""
    coil = optics.first.coil
    transmission = ratio(-step.hardware.passive_db[0])
    for k in range(len(input_mw)):
        coil.forward[0, k] = input_mw[k] * transmission / coil.photon_mj[k]
    _detect(step, report, truth, PD1, optics.first, _COIL_INPUT, 1.0)


@inner
def burn_holes(optics: Optics, input_mw: Array, report: Record) -> None:
    """Set the spectral holes, which act as a loss ahead of coil 2. Each follows its channel's share of the output."""
    if not optics.hole_depths_db.size:
        return
    gain = report.output_target_mw / (report.detector_mw[0] + report.ase_mw)
    total_mw = 0.0
    for power_mw in input_mw:
        total_mw += power_mw
    per_input_mw = gain / (gain * total_mw + optics.hole_knee_mw)
    for k in range(len(optics.holes)):
        depth_db = 0.0
        for channel in range(len(input_mw)):
            depth_db += optics.hole_depths_db[k, channel] * input_mw[channel]
        optics.holes[k] = ratio(-depth_db * per_input_mw)


@inner
def drive_pump(stage: Stage, step: Record, current_ma: float, report: Record, truth: Record) -> None:
    """Turn a commanded current into pump light at the coil, once the chip's temperature has come to rest."""
    number = stage.number
    true_ma = current_ma * ratio(step.registers.pump_drive_db[number])
    report.pump_ma[number] = current_ma
    truth.chip_c[number] = pump.resting_chip_c(stage.diode, step, true_ma)
    shine(stage, step, true_ma, truth)
    truth.pump_v[number] = pump.voltage_v(stage.diode, true_ma)
    truth.cooling_w[number] = pump.cooling_w(stage.diode, step, true_ma, truth.pump_mw[number])


@inner
def shine(stage: Stage, step: Record, true_ma: float, truth: Record) -> None:
    """Turn a true current into pump light at the coil, at the chip's present temperature."""
    number = stage.number
    truth.pump_ma[number] = true_ma
    truth.pump_mw[number] = pump.light_mw(stage.diode, step, true_ma, truth.chip_c[number])
    flux = truth.pump_mw[number] / stage.coil.photon_mj[-1]
    if stage.backward:
        stage.coil.backward[-1, -1] = flux
    else:
        stage.coil.forward[0, -1] = flux


@inner
def detect_output(stage: Stage, step: Record, report: Record, truth: Record) -> float:
    """Pass a coil's output through its passive group to PD2 or PD4, and return the reading."""
    detector = 2 * stage.number + 1
    transmission = ratio(-step.hardware.passive_db[detector])  # passive2 leads to PD2, and passive4 to PD4
    _detect(step, report, truth, detector, stage, _COIL_OUTPUT, transmission)
    return report.detector_mw[detector]


@inner
def _between_coils(step: Record, report: Record) -> float:
    """Return the transmission from coil 1 to coil 2, apart from the filter's shape."""
    if step.registers.layout == SINGLE_STAGE:
        return 1.0
    hardware = step.hardware
    voa_db = report.voa_command_db + step.registers.voa_offset_db + hardware.voa_excess_db
    return ratio(-hardware.passive_db[1] - max(voa_db, 0.0) - hardware.passive_db[2])


@inner
def cross_midstage(optics: Optics, step: Record, report: Record, truth: Record) -> None:
    """Pass coil 1's output through the VOA and the filter to PD3 and coil 2. Isolators stop the way back."""
    transmission = _between_coils(step, report)
    leaving = optics.first.coil.forward
    entering = optics.second.coil.forward
    for k in range(len(optics.filter)):
        at_filter = leaving[-1, k] * transmission
        entering[0, k] = at_filter * (1.0 if optics.filter_after_pd3 else optics.filter[k])
    _detect(step, report, truth, PD3, optics.second, _COIL_INPUT, 1.0)
    for k in range(len(optics.filter)):
        entering[0, k] *= optics.holes[k] * (optics.filter[k] if optics.filter_after_pd3 else 1.0)


@inner
def channel_response(optics: Optics, step: Record, report: Record, gain: Array, ase_photons: Array) -> None:
    """Fill each channel's gain from input to output port, and the ASE density beside it in units of hν."""
    gain[:] = ratio(-step.hardware.passive_db[0])
    ase_photons[:] = 0.0
    giles.amplify(optics.first.coil, gain, ase_photons)
    between = _between_coils(step, report)
    for k in range(len(gain)):
        gain[k] *= between * optics.filter[k] * optics.holes[k]
        ase_photons[k] *= between * optics.filter[k] * optics.holes[k]
    giles.amplify(optics.second.coil, gain, ase_photons)
    last = ratio(-step.hardware.passive_db[3])
    for k in range(len(gain)):
        gain[k] *= last
        ase_photons[k] *= last

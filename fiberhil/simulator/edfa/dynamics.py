"""The compiled core of the plant: one control period of the drivers, the erbium and the detectors.

The inversion follows the implicit midpoint rule, with each input at its exact mean over the step. So the energy
that a pump delivers does not depend on the step. Times are in µs.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, Array
from fiberhil.simulator.edfa import controller, giles, optics
from fiberhil.simulator.edfa.fiber import LIFETIME_S
from fiberhil.simulator.edfa.optics import Optics, Stage
from fiberhil.simulator.jit import Record, inner, kernel

_LIFETIME_US = 1e6 * LIFETIME_S
_PROBE_MW = 1e-15  # a dark channel gets this much light, so that its gain can be computed too
_SAME_TIME_US = 1e-6
_LONG_STEP = 16  # in short steps
# Short steps are taken while either of these is exceeded. A long step could then miss a peak of the gain by 0.005 dB.
_FAST_CURRENT_MA = 5.0  # between a driver and its command
_FAST_GAIN_DB_PER_US = 0.01

# The columns of a period's row: what the controller is given, then the truth, which ends in each channel's gain.
TIME, DETECTORS, CURRENTS, VOA, BACK_FACETS, TRUE_INPUT, TRUE_GAINS = 0, 1, 5, 7, 8, 10, 11
NOISE_COLUMNS = 6  # the four detectors, and the two back facets
_BACK_FACET_NOISE = 4
# The rows of `Core.channels`.
INPUT_BEFORE, INPUT_AFTER, INITIAL_GAIN, HIGHEST_GAIN, LOWEST_GAIN, _INPUT, _GAIN = range(7)
CHANNEL_ROWS = 7

# The drives are pump 1 [mA], pump 2 [mA] and the VOA [dB], in this order.
STATE = np.dtype(
    [
        ("period_us", float),
        ("short_step_us", float),
        ("arrival_us", float),  # into each period, when the next command reaches the drivers
        ("event_us", float),
        ("edge_us", float),
        ("drive_lag_us", float, (3,)),
        ("drive_step", float, (3,)),  # the resolution of each converter
        ("detector_lag_us", float),
        ("detector_noise", float),  # relative
        ("dark_noise_mw", float),
        ("detector_step_db", float),
        ("back_facet_ratio", float, (2,)),
        ("periods", np.int64),  # that have passed
        ("has_begun", np.int64),  # 1 once the event has begun; it is also the index into `Core.steps`
        ("moves_fast", np.int64),
        ("drive", float, (3,)),  # where each drive is now
        ("drive_target", float, (3,)),
        ("mean_drive", float, (3,)),  # over the last step
        ("lagging_mw", float, (4,)),  # the output of each detector's amplifier
        ("photocurrent_mw", float, (4,)),  # and its input at the end of the last step
    ]
)


class Core(NamedTuple):
    """Everything that the kernels work on. `steps` holds the hardware before the event, and after it."""

    path: Optics
    state: Array
    steps: Array
    report: Array
    truth: Array
    channels: Array
    last_inversion: Array  # room for the longer coil's inversion before a step


@kernel
def start(core: Core, noise: Array, rows: Array) -> None:
    """Take up the steady state that the coils, `report` and `truth` hold, and write the first row."""
    state = core.state[0]
    report = core.report[0]
    for number in range(2):
        state.drive[number] = report.pump_ma[number]
    state.drive[2] = report.voa_command_db
    for drive in range(3):
        state.drive_target[drive] = state.drive[drive]
    for detector in range(4):
        state.lagging_mw[detector] = report.detector_mw[detector]
        state.photocurrent_mw[detector] = report.detector_mw[detector]
    _set_input(core, 0.0)
    _apply_inputs(core, core.steps[0], state.drive)
    _observe(core, core.steps[0])
    _restart_extremes(core)
    _write_row(core, noise[0], rows[0], state.drive[0], state.drive[1], state.drive[2])


@kernel
def advance(
    core: Core,
    noise: Array,
    rows: Array,
    row: int,
    command: tuple[float, float, float],
    arriving: tuple[float, float, float],
) -> None:
    """Let one period pass, and write its row. `arriving` is the command that the loop's delay now lets through."""
    state = core.state[0]
    now_us = state.periods * state.period_us
    end_us = (state.periods + 1) * state.period_us
    arrival_us = now_us + state.arrival_us
    has_arrived = False
    while now_us < end_us - _SAME_TIME_US:
        if not has_arrived and now_us >= arrival_us - _SAME_TIME_US:
            has_arrived = True
            for drive in range(3):
                state.drive_target[drive] = _rounded(arriving[drive], state.drive_step[drive])
        if not state.has_begun and now_us >= state.event_us - _SAME_TIME_US:
            _begin_event(core)
        # A step never straddles a kink of the inputs.
        stop_us = end_us
        for kink_us in (arrival_us, state.event_us, state.event_us + state.edge_us):
            if now_us + _SAME_TIME_US < kink_us < stop_us:
                stop_us = kink_us
        steps_left = math.ceil((stop_us - now_us) / _longest_step_us(state, now_us) - _SAME_TIME_US)
        step_us = (stop_us - now_us) / max(steps_left, 1)
        _take_step(core, now_us, step_us)
        now_us += step_us
    state.periods += 1
    _write_row(core, noise[row], rows[row], command[0], command[1], command[2])


@inner
def _begin_event(core: Core) -> None:
    """Switch to the hardware and the light after the event. A broken part, or an edge of no length, acts at once."""
    state = core.state[0]
    _restart_extremes(core)
    state.has_begun = 1
    state.moves_fast = 1
    _set_input(core, state.event_us)
    _apply_inputs(core, core.steps[1], state.drive)
    _observe(core, core.steps[1])
    _follow_extremes(core.channels)
    for detector in range(4):
        state.photocurrent_mw[detector] = core.report[0].detector_mw[detector]


@inner
def _rounded(value: float, step: float) -> float:
    """Round to a converter's step. With a step of 0, the converter is ideal."""
    if step == 0:
        return value
    return step * math.floor(value / step + 0.5)


@inner
def _longest_step_us(state: Record, now_us: float) -> float:
    is_on_edge = state.has_begun and now_us < state.event_us + state.edge_us - _SAME_TIME_US
    is_fast = state.moves_fast or is_on_edge
    for number in range(2):
        if abs(state.drive_target[number] - state.drive[number]) > _FAST_CURRENT_MA:
            is_fast = True
    if is_fast:
        return state.short_step_us
    return _LONG_STEP * state.short_step_us


@inner
def _take_step(core: Core, now_us: float, step_us: float) -> None:
    """Advance the drivers, then the erbium under the inputs at mid-step, and then observe the end of the step."""
    state = core.state[0]
    step = core.steps[state.has_begun]
    for drive in range(3):
        gap = state.drive[drive] - state.drive_target[drive]
        left, mean_left = _first_order_lag(step_us, state.drive_lag_us[drive])
        state.mean_drive[drive] = state.drive_target[drive] + mean_left * gap
        state.drive[drive] = state.drive_target[drive] + left * gap

    _set_input(core, now_us + step_us / 2)
    _apply_inputs(core, step, state.mean_drive)
    _advance_inversion(core, core.path.first, step_us)
    optics.cross_midstage(core.path, step, core.report[0], core.truth[0])
    _advance_inversion(core, core.path.second, step_us)

    _set_input(core, now_us + step_us)
    _apply_inputs(core, step, state.drive)
    gain_before = core.channels[_GAIN, 0]
    _observe(core, step)
    change_db = abs(core.channels[_GAIN, 0] / gain_before - 1) / NEPER_PER_DB
    state.moves_fast = change_db > _FAST_GAIN_DB_PER_US * step_us
    _follow_detectors(state, core.report[0], step_us)
    _follow_extremes(core.channels)


@inner
def _first_order_lag(step_us: float, lag_us: float) -> tuple[float, float]:
    """Return the share of a gap that is left at the end of a step, and its mean over the step."""
    if lag_us == 0:
        return 0.0, 0.0
    left = math.exp(-step_us / lag_us)
    return left, (1 - left) * lag_us / step_us


@inner
def _set_input(core: Core, time_us: float) -> None:
    """Set each channel's input for this time. Over the event's edge it changes linearly."""
    state = core.state[0]
    progress = float(state.has_begun)
    if state.has_begun and state.edge_us > 0:
        progress = min(max((time_us - state.event_us) / state.edge_us, 0.0), 1.0)
    channels = core.channels
    for k in range(channels.shape[1]):
        input_mw = (1 - progress) * channels[INPUT_BEFORE, k] + progress * channels[INPUT_AFTER, k]
        channels[_INPUT, k] = max(input_mw, _PROBE_MW)


@inner
def _apply_inputs(core: Core, step: Record, drive: Array) -> None:
    path = core.path
    report = core.report[0]
    truth = core.truth[0]
    optics.launch(path, step, core.channels[_INPUT], report, truth)
    if path.hole_depths_db.size:  # the holes follow the output that the settings ask for
        controller.plan(step.registers, step.settings, report)
        optics.burn_holes(path, core.channels[_INPUT], report)
    optics.shine(path.first, step, drive[0], truth)
    optics.shine(path.second, step, drive[1], truth)
    report.voa_command_db = drive[2]


@inner
def _advance_inversion(core: Core, stage: Stage, step_us: float) -> None:
    """Apply the implicit midpoint rule: take half a step by backward Euler, and then extrapolate as far again."""
    inversion = stage.coil.inversion
    before = core.last_inversion
    for i in range(len(inversion)):
        before[i] = inversion[i]
    inertia = 2 * _LIFETIME_US / step_us
    giles.sweep(stage.coil, giles.BACKWARD, before, inertia)
    giles.sweep(stage.coil, giles.FORWARD, before, inertia)
    for i in range(len(inversion)):
        inversion[i] = min(max(2 * inversion[i] - before[i], 0.0), 1.0)


@inner
def _observe(core: Core, step: Record) -> None:
    """Carry the light through the coils as they now are, to the detectors and the output port."""
    path = core.path
    report = core.report[0]
    truth = core.truth[0]
    giles.carry_forward(path.first.coil)
    optics.detect_output(path.first, step, report, truth)
    optics.cross_midstage(path, step, report, truth)
    giles.carry_forward(path.second.coil)
    optics.detect_output(path.second, step, report, truth)
    coil = path.second.coil
    to_port = controller.ratio(-step.hardware.passive_db[3])
    for k in range(core.channels.shape[1]):
        core.channels[_GAIN, k] = to_port * coil.forward[-1, k] * coil.photon_mj[k] / core.channels[_INPUT, k]


@inner
def _follow_detectors(state: Record, report: Record, step_us: float) -> None:
    """Advance each detector's low-pass filter. This is exact for light that changes linearly over the step."""
    left, mean_left = _first_order_lag(step_us, state.detector_lag_us)
    for detector in range(4):
        before_mw = state.photocurrent_mw[detector]
        now_mw = report.detector_mw[detector]
        old_gap_mw = state.lagging_mw[detector] - before_mw
        state.lagging_mw[detector] = now_mw + left * old_gap_mw - mean_left * (now_mw - before_mw)
        state.photocurrent_mw[detector] = now_mw


@inner
def _follow_extremes(channels: Array) -> None:
    for k in range(channels.shape[1]):
        channels[HIGHEST_GAIN, k] = max(channels[HIGHEST_GAIN, k], channels[_GAIN, k])
        channels[LOWEST_GAIN, k] = min(channels[LOWEST_GAIN, k], channels[_GAIN, k])


@inner
def _restart_extremes(core: Core) -> None:
    channels = core.channels
    for k in range(channels.shape[1]):
        channels[INITIAL_GAIN, k] = channels[_GAIN, k]
        channels[HIGHEST_GAIN, k] = channels[_GAIN, k]
        channels[LOWEST_GAIN, k] = channels[_GAIN, k]


@inner
def _write_row(core: Core, noise: Array, row: Array, pump1_ma: float, pump2_ma: float, voa_db: float) -> None:
    state = core.state[0]
    row[TIME] = state.periods * state.period_us / 1e6
    for detector in range(4):
        power_mw = state.lagging_mw[detector]
        power_mw += math.hypot(state.detector_noise * power_mw, state.dark_noise_mw) * noise[detector]
        power_dbm = controller.decibels(max(power_mw, controller.DARK_MW))
        row[DETECTORS + detector] = _rounded(power_dbm, state.detector_step_db)
    row[CURRENTS] = pump1_ma
    row[CURRENTS + 1] = pump2_ma
    row[VOA] = voa_db
    for number in range(2):
        light_mw = core.truth[0].pump_mw[number] * (
            1 + state.detector_noise * noise[_BACK_FACET_NOISE + number]
        )
        row[BACK_FACETS + number] = state.back_facet_ratio[number] * max(light_mw, 0.0)
    row[TRUE_INPUT] = 0.0
    for k in range(core.channels.shape[1]):
        row[TRUE_INPUT] += core.channels[_INPUT, k]
        row[TRUE_GAINS + k] = controller.decibels(core.channels[_GAIN, k])

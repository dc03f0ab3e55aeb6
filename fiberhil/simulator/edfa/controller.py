"""The module's firmware. It knows its settings, its registers and what the detectors read; nothing else.

Powers are detector readings in mW. An ASE allowance is the input power that, amplified like the
signal, would equal the ASE at a detector.
"""

import math

import numpy as np

from fiberhil.core.units import NEPER_PER_DB, Array
from fiberhil.simulator.edfa.design import LAYOUTS
from fiberhil.simulator.edfa.operation import MAX_VOA_DB, MODES, Operation
from fiberhil.simulator.jit import Record, inner

GAIN, POWER, MANUAL, OFF = range(len(MODES))
TWO_LOOPS, ONE_LOOP, SINGLE_STAGE = range(len(LAYOUTS))
# The detectors, as indices: at the input, after stage 1, before stage 2, and at the output.
PD1, PD2, PD3, PD4 = range(4)
DARK_MW = 1e-6  # a detector reads no less than this, which is −60 dBm

# The thresholds of the alarms are assumed.
LOS_HYSTERESIS_DB = 1.0
GAIN_ALARM_DB = 1.0
PUMP_ALARM_SHARE = 0.95  # of the current limit
CASE_ALARM_C = (-5.0, 70.0)
CHIP_ALARM_C = (20.0, 30.0)  # a working cooler holds 25 °C within a degree
# This is wide because, with one loop, stage 1's gain can lie several dB under its design while all is well.
MIDSTAGE_ALARM_DB = 12.0
ALARMS = ("los_alarm", "gain_alarm", "pump_alarm", "temperature_alarm")

# NaN in a current or in the VOA's loss leaves that part to the controller.
SETTINGS = np.dtype(
    [
        ("mode", np.int64),
        ("gain_db", float),
        ("tilt_db", float),
        ("output_dbm", float),
        ("pump_ma", float, (2,)),
        ("voa_db", float),
    ]
)
# What the factory stores in each unit: its design, and its calibration.
REGISTERS = np.dtype(
    [
        ("layout", np.int64),
        ("pump_threshold_ma", float, (2,)),  # as measured when the unit was new
        ("pump_slope_w_per_a", float, (2,)),
        ("pump1_light_share", float),  # with one loop: pump 1's light over pump 2's
        ("pump1_min_mw", float),
        ("detector_offset_db", float, (4,)),  # added to each reading
        ("pump_drive_db", float, (2,)),  # true current over the commanded one
        ("pump_limit_ma", float, (2,)),
        ("voa_offset_db", float),  # added to the VOA's command
        ("stage1_gain_db", float),
        ("stage1_ase_mw", float),  # the ASE allowance at PD2
        ("ase_mw", float),  # the allowance at PD4 is this, plus `ase_per_voa_mw` times the VOA's loss
        ("ase_per_voa_mw", float),
        ("filter_signal", float),  # the transmission of passive3 and the filter, for the channels
        ("filter_ase", float),  # and for the ASE
        ("voa_at_max_gain_db", float),
        ("voa_per_tilt", float),  # how far the VOA opens for each dB of tilt
        ("gain_min_db", float),
        ("gain_max_db", float),
        ("output_limit_dbm", float),
        ("los_threshold_dbm", float),
    ]
)
# What the module can say about itself, before its converters add noise.
REPORT = np.dtype(
    [
        ("detector_mw", float, (4,)),
        ("pump_ma", float, (2,)),
        ("output_target_mw", float),
        ("ase_mw", float),
        ("voa_set_db", float),  # the loss that is wanted
        ("voa_command_db", float),  # what the VOA is driven to, to give that loss
        (
            "filter",
            float,
        ),  # the transmission of passive3 and the filter, for the present mix of signal and ASE
        ("pumping", bool),
        ("output_limited", bool),
        *((alarm, bool) for alarm in ALARMS),
    ],
    align=True,
)


def settings_for(operation: Operation) -> Array:
    """Return an operating point's settings as an array of one `SETTINGS` record. What is left out becomes NaN."""
    currents = [operation.pump1_current_ma, operation.pump2_current_ma]
    mode = MODES.index(operation.mode)
    record = (mode, operation.gain_db, operation.tilt_db, operation.output_dbm, currents, operation.voa_db)
    return np.array([record], SETTINGS)


@inner
def ratio(value_db: float) -> float:
    return math.exp(value_db * NEPER_PER_DB)


@inner
def decibels(value: float) -> float:
    return math.log(value) / NEPER_PER_DB


@inner
def _voa_for(registers: Record, gain_db: float, tilt_db: float) -> float:
    """Return the VOA's loss [dB] for a gain and a tilt.

    The spectrum is flat at one inversion of the coils. So the VOA gives up a dB for each dB of gain, which keeps the
    sum of the two, and with it the inversion, constant.
    """
    if registers.layout == SINGLE_STAGE:
        return 0.0
    covered_db = min(max(gain_db, registers.gain_min_db), registers.gain_max_db)
    wanted_db = registers.voa_at_max_gain_db + registers.gain_max_db - covered_db
    return min(max(wanted_db - registers.voa_per_tilt * tilt_db, 0.0), MAX_VOA_DB)


@inner
def plan(registers: Record, settings: Record, report: Record) -> None:
    """From the input reading, decide whether to pump, what the VOA should lose, and the output target."""
    input_mw = report.detector_mw[PD1]
    threshold_dbm = registers.los_threshold_dbm
    if report.los_alarm:
        threshold_dbm += LOS_HYSTERESIS_DB
    report.los_alarm = input_mw < ratio(threshold_dbm)
    report.pumping = settings.mode != OFF and not report.los_alarm

    # Constant power is the highest gain, held down by a cap on the output.
    wanted_db = settings.gain_db
    cap_dbm = registers.output_limit_dbm
    if settings.mode == POWER:
        wanted_db = registers.gain_max_db
        cap_dbm = min(settings.output_dbm, cap_dbm)
    cap_mw = ratio(cap_dbm)

    gain_db = wanted_db
    for _ in range(3):  # the ASE allowance depends, weakly, on the gain that it helps to find
        report.voa_set_db = settings.voa_db
        if math.isnan(settings.voa_db):
            report.voa_set_db = _voa_for(registers, gain_db, settings.tilt_db)
        report.ase_mw = registers.ase_mw + registers.ase_per_voa_mw * ratio(report.voa_set_db)
        if settings.mode != MANUAL:
            gain_db = min(wanted_db, decibels(cap_mw / (input_mw + report.ase_mw)))
    report.output_target_mw = ratio(gain_db) * (input_mw + report.ase_mw)

    # In constant gain, the output is limited if the cap holds it down. In constant power, if the highest gain does.
    is_capped = gain_db < wanted_db
    is_limited = not is_capped if settings.mode == POWER else is_capped
    report.output_limited = report.pumping and is_limited

    ase_mw = registers.stage1_ase_mw
    report.filter = (registers.filter_signal * input_mw + registers.filter_ase * ase_mw) / (input_mw + ase_mw)


@inner
def has_own_loop(registers: Record, stage: int) -> bool:
    """Return whether a loop steers the pump of this stage, counted from 0, by a detector of its own."""
    if stage == 0:
        return registers.layout != ONE_LOOP
    return registers.layout != SINGLE_STAGE


@inner
def stage_target_mw(registers: Record, report: Record, stage: int) -> float:
    """Return what the detector that steers a pump should read."""
    if stage == 1 or registers.layout == SINGLE_STAGE:
        return report.output_target_mw
    return ratio(registers.stage1_gain_db) * (report.detector_mw[PD1] + registers.stage1_ase_mw)


@inner
def fixed_current_ma(registers: Record, settings: Record, report: Record, stage: int) -> float:
    """Return a pump's current [mA] if it is off or set by hand, or NaN if a loop sets it."""
    if not report.pumping or (stage == 1 and registers.layout == SINGLE_STAGE):
        return 0.0
    current_ma = settings.pump_ma[stage]
    if math.isnan(current_ma):
        return math.nan
    return min(current_ma, registers.pump_limit_ma[stage])


@inner
def following_light_mw(registers: Record, pump2_mw: float) -> float:
    """Return the light that pump 1 is to give where one loop drives both pumps.

    Each pump's light is held by its back-facet monitor. A fixed share of current would not do: at a weak input,
    a little wear would take pump 1 down to its threshold, and coil 1 would absorb the signal.
    """
    return max(registers.pump1_light_share * pump2_mw, registers.pump1_min_mw)


@inner
def _voa_loss_db(report: Record) -> float:
    return decibels(report.detector_mw[PD2] * report.filter / report.detector_mw[PD3])


@inner
def corrected_voa_db(report: Record, share: float) -> float:
    """Return the VOA's command after taking out `share` of the error that PD2 and PD3 show."""
    if min(report.detector_mw[PD2], report.detector_mw[PD3]) <= 2 * DARK_MW:
        return report.voa_set_db  # nothing to measure
    error_db = report.voa_set_db - _voa_loss_db(report)
    return min(max(report.voa_command_db + share * error_db, 0.0), MAX_VOA_DB)


@inner
def _is_lost_midstage(registers: Record, report: Record) -> bool:
    """Return whether PD2 and PD3 show that hardly any signal reaches coil 2, whose own ASE can still satisfy PD4."""
    if registers.layout == SINGLE_STAGE:
        return False
    expected_db = registers.stage1_gain_db - report.voa_set_db + decibels(report.filter)
    measured_db = decibels(report.detector_mw[PD3] / (report.detector_mw[PD1] + registers.stage1_ase_mw))
    voa_error_db = _voa_loss_db(report) - report.voa_set_db
    return measured_db < expected_db - MIDSTAGE_ALARM_DB or abs(voa_error_db) > MIDSTAGE_ALARM_DB


@inner
def supervise(registers: Record, settings: Record, report: Record, case_c: float, chip_c: Array) -> None:
    """Raise and clear the alarms that follow from the readings."""
    error_db = decibels(report.detector_mw[PD4] / report.output_target_mw)
    misses_gain = abs(error_db) > GAIN_ALARM_DB or _is_lost_midstage(registers, report)
    report.gain_alarm = report.pumping and settings.mode != MANUAL and misses_gain
    report.pump_alarm = False
    report.temperature_alarm = not CASE_ALARM_C[0] <= case_c <= CASE_ALARM_C[1]
    for number in range(2):
        if report.pump_ma[number] > PUMP_ALARM_SHARE * registers.pump_limit_ma[number]:
            report.pump_alarm = True
        if not CHIP_ALARM_C[0] <= chip_c[number] <= CHIP_ALARM_C[1]:
            report.temperature_alarm = True

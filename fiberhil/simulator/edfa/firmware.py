"""Our own controller in time: feed-forward and a PI loop for each pump, and a slow loop for the VOA.

It drives the plant as a user's controller would. The module `controller` computes its targets.
"""

import math

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.edfa import controller
from fiberhil.simulator.edfa.amplifier import Amplifier
from fiberhil.simulator.edfa.design import PumpDesign
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.plant import Readings, lag_us
from fiberhil.simulator.edfa.transient_settings import ControllerGains, Electronics
from fiberhil.simulator.jit import Record, inner, kernel

# With the default pump and fast electronics, these settle the gain in about 200 µs, as production units do.
_PROPORTIONAL_MA_PER_DB = 130.0
_INTEGRAL_US = 60.0
_FEED_FORWARD_MA_PER_MW = 2.8
_VOA_LOOP_US = 2000.0
# Slower electronics need a gentler loop. These keep its phase margin near 45 degrees.
_MA_PER_DB_TIMES_DEAD_US = 1100.0
_INTEGRAL_OVER_DEAD_TIME = 7.0
_VOA_LOOP_OVER_DEAD_TIME = 4.0  # the fastest that does not ring
# With one loop, the back facets show how far each pump has worn. That is learned slowly, and only while
# a pump gives at least this much light.
_WEAR_LOOP_US = 1000.0
_LEAST_LIGHT_FOR_WEAR_MW = 2.0

_STATE = np.dtype(
    [
        ("proportional_ma_per_db", float, (2,)),
        ("feed_forward_ma_per_mw", float, (2,)),
        ("integral_share", float),  # of the proportional term, each period
        ("voa_share", float),
        ("wear_share", float),
        ("back_facet_ratio", float, (2,)),
        ("integral_ma", float, (2,)),
        ("wear", float, (2,)),  # the current that a pump needs, over that when it was new
    ]
)


class OwnController:
    """Call it with the readings, and it returns the commands. The readings of time 0 start it afresh."""

    def __init__(
        self, amplifier: Amplifier, operation: Operation, electronics: Electronics, gains: ControllerGains
    ) -> None:
        self._registers = amplifier.registers
        self._settings = controller.settings_for(operation)
        self._report = np.zeros(1, controller.REPORT)
        self._state = np.zeros(1, _STATE)
        self._state["back_facet_ratio"] = amplifier.traits["backfacet_ratio"]
        _tune(self._state, amplifier, electronics, gains)

    def __call__(self, now: Readings) -> dict[str, float]:
        pump1_ma, pump2_ma, voa_db = _control(
            self._registers,
            self._settings,
            self._report,
            self._state,
            now.time_s == 0,
            (now.pd1_dbm, now.pd2_dbm, now.pd3_dbm, now.pd4_dbm),
            (now.pump1_current_ma, now.pump2_current_ma),
            (now.pump1_backfacet_mw, now.pump2_backfacet_mw),
            now.voa_db,
        )
        return {"pump1_current_ma": pump1_ma, "pump2_current_ma": pump2_ma, "voa_db": voa_db}


def _photons_per_ampere(pump: PumpDesign) -> float:
    """Return a number that is proportional to the photons that a pump gives for each ampere."""
    return pump.slope_w_per_a * pump.wavelength_nm


def _tune(state: Array, amplifier: Amplifier, electronics: Electronics, gains: ControllerGains) -> None:
    """Write the loops' gains to `state`. Those that `gains` leaves out are chosen for the pumps and the dead time."""
    period_us = electronics.period_us
    filters_us = lag_us(electronics.driver_bandwidth_khz) + lag_us(electronics.detector_bandwidth_khz)
    dead_us = period_us / 2 + electronics.delay_us + filters_us
    pumps = (amplifier.design.pump1, amplifier.design.pump2)
    # A weaker pump needs more current for the same effect on the gain.
    weakness = np.array([_photons_per_ampere(PumpDesign()) / _photons_per_ampere(pump) for pump in pumps])

    state["proportional_ma_per_db"] = weakness * min(
        _PROPORTIONAL_MA_PER_DB, _MA_PER_DB_TIMES_DEAD_US / dead_us
    )
    if gains.proportional_ma_per_db is not None:
        state["proportional_ma_per_db"] = gains.proportional_ma_per_db
    state["feed_forward_ma_per_mw"] = weakness * _FEED_FORWARD_MA_PER_MW
    if gains.feed_forward_ma_per_mw is not None:
        state["feed_forward_ma_per_mw"] = gains.feed_forward_ma_per_mw
    integral_us = gains.integral_us or max(_INTEGRAL_US, _INTEGRAL_OVER_DEAD_TIME * dead_us)
    voa_dead_us = dead_us + electronics.voa_response_us
    voa_loop_us = gains.voa_loop_us or max(_VOA_LOOP_US, _VOA_LOOP_OVER_DEAD_TIME * voa_dead_us)
    state["integral_share"] = period_us / integral_us
    state["voa_share"] = period_us / voa_loop_us
    state["wear_share"] = period_us / (_WEAR_LOOP_US + period_us)


@kernel
def _control(
    all_registers: Array,
    all_settings: Array,
    reports: Array,
    states: Array,
    is_first: bool,
    detectors_dbm: tuple[float, float, float, float],
    currents_ma: tuple[float, float],
    back_facets_mw: tuple[float, float],
    voa_db: float,
) -> tuple[float, float, float]:
    """Return the next commands: both pumps' currents [mA] and the VOA's loss [dB]. Each array holds one record."""
    registers = all_registers[0]
    settings = all_settings[0]
    report = reports[0]
    state = states[0]
    for detector in range(4):
        report.detector_mw[detector] = controller.ratio(detectors_dbm[detector])
    if is_first:
        report.los_alarm = False
    controller.plan(registers, settings, report)
    for pump in range(2):
        if is_first:  # go on from the currents that hold the amplifier at rest
            feed_ma = state.feed_forward_ma_per_mw[pump] * controller.stage_target_mw(registers, report, pump)
            state.integral_ma[pump] = currents_ma[pump] - feed_ma
            state.wear[pump] = 1.0
        light_mw = back_facets_mw[pump] / state.back_facet_ratio[pump]
        if light_mw > _LEAST_LIGHT_FOR_WEAR_MW:
            seen_wear = currents_ma[pump] / _current_when_new_ma(registers, pump, light_mw)
            share = 1.0 if is_first else state.wear_share
            state.wear[pump] += share * (seen_wear - state.wear[pump])

    pump2_ma = _steered_ma(registers, settings, report, state, 1)
    if registers.layout == controller.ONE_LOOP:
        pump1_ma = _following_ma(registers, settings, report, state, pump2_ma)
    else:
        pump1_ma = _steered_ma(registers, settings, report, state, 0)
    pump2_ma = min(pump2_ma, registers.pump_limit_ma[1])
    if registers.layout == controller.SINGLE_STAGE:
        return pump1_ma, 0.0, 0.0
    report.voa_command_db = voa_db
    return pump1_ma, pump2_ma, controller.corrected_voa_db(report, state.voa_share)


@inner
def _current_when_new_ma(registers: Record, pump: int, light_mw: float) -> float:
    return registers.pump_threshold_ma[pump] + light_mw / registers.pump_slope_w_per_a[pump]


@inner
def _steered_ma(registers: Record, settings: Record, report: Record, state: Record, pump: int) -> float:
    """Run a pump's feed-forward and PI loop on the new reading."""
    fixed_ma = controller.fixed_current_ma(registers, settings, report, pump)
    if not math.isnan(fixed_ma):
        return fixed_ma
    holds_stage1 = pump == 0 and registers.layout == controller.TWO_LOOPS
    reading_mw = report.detector_mw[controller.PD2 if holds_stage1 else controller.PD4]
    target_mw = controller.stage_target_mw(registers, report, pump)
    correction_ma = state.proportional_ma_per_db[pump] * controller.decibels(target_mw / reading_mw)
    wanted_ma = state.feed_forward_ma_per_mw[pump] * target_mw + correction_ma + state.integral_ma[pump]
    highest_ma = registers.pump_limit_ma[pump]
    if registers.layout == controller.ONE_LOOP:  # pump 1 still follows when a worn pump 2 is at its limit
        highest_ma *= max(state.wear[pump], 1.0)
    current_ma = min(max(wanted_ma, 0.0), highest_ma)
    if (wanted_ma - current_ma) * correction_ma <= 0:  # no wind-up against a limit
        state.integral_ma[pump] += state.integral_share * correction_ma
    return current_ma


@inner
def _following_ma(
    registers: Record, settings: Record, report: Record, state: Record, pump2_ma: float
) -> float:
    """Return pump 1's current where one loop drives both pumps."""
    fixed_ma = controller.fixed_current_ma(registers, settings, report, 0)
    if not math.isnan(fixed_ma):
        return fixed_ma
    pump2_mw = registers.pump_slope_w_per_a[1] * (pump2_ma / state.wear[1] - registers.pump_threshold_ma[1])
    wanted_mw = controller.following_light_mw(registers, pump2_mw)
    return min(state.wear[0] * _current_when_new_ma(registers, 0, wanted_mw), registers.pump_limit_ma[0])

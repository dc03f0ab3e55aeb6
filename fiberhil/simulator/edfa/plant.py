"""The amplifier with no controller: it takes currents and a VOA setting, and returns what its detectors read."""

import collections
import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.checks import describe_range
from fiberhil.core.errors import InputError
from fiberhil.core.units import NEPER_PER_DB, Array, from_db, to_db
from fiberhil.simulator.edfa import dynamics, loop
from fiberhil.simulator.edfa.amplifier import Amplifier
from fiberhil.simulator.edfa.hardware import severity_row
from fiberhil.simulator.edfa.operation import MAX_VOA_DB, Operation
from fiberhil.simulator.edfa.transient_settings import Electronics, Transient
from fiberhil.simulator.jit import for_these_types

COMMANDS = ("pump1_current_ma", "pump2_current_ma", "voa_db")
_BLOCK_PERIODS = 1024  # noise is drawn, and rows are kept, in blocks of this many periods


class Readings(NamedTuple):
    """All that a controller is given, once a period.

    Attributes
    ----------
    time_s : float
        [s] Since the run began. It is 0 in the first readings of each run.
    pd1_dbm, pd2_dbm, pd3_dbm, pd4_dbm : float
        [dBm] The total power at the input, after stage 1, before stage 2, and at the output.
    pump1_current_ma, pump2_current_ma, voa_db : float
        [mA, mA, dB] What was last commanded. In the first readings, what holds the amplifier at rest.
    pump1_backfacet_mw, pump2_backfacet_mw : float
        [mW] Each pump's monitor, which sees about 1 % of its light.
    gain_set_db : float
        [dB] The gain that is wanted.
    period_us : float
        [µs] The time until the next readings.
    pump1_limit_ma, pump2_limit_ma : float
        [mA] The highest currents that may be commanded.
    """

    time_s: float
    pd1_dbm: float
    pd2_dbm: float
    pd3_dbm: float
    pd4_dbm: float
    pump1_current_ma: float
    pump2_current_ma: float
    voa_db: float
    pump1_backfacet_mw: float
    pump2_backfacet_mw: float
    gain_set_db: float
    period_us: float
    pump1_limit_ma: float
    pump2_limit_ma: float


class Extremes(NamedTuple):
    """Each channel's true gain [dB] as the event began, and its highest and lowest since, between readings too."""

    initial_db: Array
    highest_db: Array
    lowest_db: Array


class AmplifierPlant:
    """Optics, pumps, VOA and detectors, at rest at an operating point until they are stepped.

    Parameters
    ----------
    amplifier, operation : Amplifier, Operation
        The unit, and the operating point at which it rests.
    event : Transient or None
        What happens, and when. With None, nothing does.
    electronics : Electronics
        The control period, the delay, the bandwidths, the noise and the converters' steps.
    faults : dict, optional
        [dB] The severity, by name, of each fault that is there from the start.
    seed : int
        The seed of the detectors' noise.
    keep_rows : bool
        Whether to remember every period, for `rows`.

    Attributes
    ----------
    readings : Readings
        The newest readings.
    """

    def __init__(
        self,
        amplifier: Amplifier,
        operation: Operation,
        event: Transient | None,
        electronics: Electronics,
        faults: Mapping[str, float] | None = None,
        seed: int = 0,
        keep_rows: bool = False,
    ) -> None:
        self.amplifier = amplifier
        self.operation = operation
        self.event = event
        self.electronics = electronics
        self._core = _core_at_rest(amplifier, operation, event, faults or {})
        whole_periods, arrival_us = _split_delay(electronics)
        _set_electronics(self._core.state, electronics, arrival_us)
        self._core.state["back_facet_ratio"] = amplifier.traits["backfacet_ratio"]

        self._rng = np.random.default_rng(seed)
        self._keep_rows = keep_rows
        self._full_blocks: list[Array] = []
        self._new_block()
        self._row = 0
        dynamics.start(self._core, self._noise, self._block)

        design = amplifier.design
        self._limits = (design.pump1.limit_ma, design.pump2.limit_ma, MAX_VOA_DB)
        if design.is_single_stage:
            self._limits = (design.pump1.limit_ma, 0.0, 0.0)
        self._constants = [operation.gain_db, electronics.period_us, *self._limits[:2]]
        self.readings = self._newest_readings()
        at_rest = (self.readings.pump1_current_ma, self.readings.pump2_current_ma, self.readings.voa_db)
        # Commands wait here for the whole periods of the loop's delay.
        self._on_their_way = collections.deque([at_rest] * whole_periods)
        self._advance = for_these_types(
            dynamics.advance, self._core, self._noise, self._block, 0, at_rest, at_rest
        )

    def step(
        self,
        *,
        pump1_current_ma: float | None = None,
        pump2_current_ma: float | None = None,
        voa_db: float | None = None,
    ) -> Readings:
        """Command the drivers, let one control period pass, and return the new readings.

        Parameters
        ----------
        pump1_current_ma, pump2_current_ma : float, optional
            [mA] From 0 to the pump's limit. What is left out is held.
        voa_db : float, optional
            [dB] The VOA's setting, from 0 to 35.

        Raises
        ------
        InputError
            For NaN, or a value out of range. No time has then passed.
        """
        last = self.readings
        command = (
            self._checked(0, pump1_current_ma, last.pump1_current_ma),
            self._checked(1, pump2_current_ma, last.pump2_current_ma),
            self._checked(2, voa_db, last.voa_db),
        )
        self._on_their_way.append(command)
        if self._row + 1 < _BLOCK_PERIODS:
            row = self._row + 1
        else:
            if self._keep_rows:
                self._full_blocks.append(self._block)
            self._new_block()
            row = 0
        self._advance(self._core, self._noise, self._block, row, command, self._on_their_way.popleft())
        self._row = row
        self.readings = self._newest_readings()
        return self.readings

    @property
    def true_gain_db(self) -> Array:
        """The gain [dB] of each channel now, from port to port. A controller is never given it."""
        return self._block[self._row, dynamics.TRUE_GAINS :].copy()

    @property
    def surviving(self) -> Array:
        """Whether each channel is lit both before the event and after it."""
        channels = self._core.channels
        return (channels[dynamics.INPUT_BEFORE] > 0) & (channels[dynamics.INPUT_AFTER] > 0)

    def extremes(self) -> Extremes:
        """Return each channel's gain as the event began, and its extremes since."""
        channels = self._core.channels
        return Extremes(
            initial_db=to_db(channels[dynamics.INITIAL_GAIN]),
            highest_db=to_db(channels[dynamics.HIGHEST_GAIN]),
            lowest_db=to_db(channels[dynamics.LOWEST_GAIN]),
        )

    def rows(self) -> Array:
        """Return a row for each period that was kept, with the columns that `dynamics` names."""
        return np.concatenate([*self._full_blocks, self._block[: self._row + 1]])

    def _checked(self, drive: int, value: Any, held: float) -> float:
        """Return the value for the command with this index in `COMMANDS`. If none was given, that is `held`."""
        if value is None:
            return held
        try:
            if 0 <= value <= self._limits[drive]:
                return float(value)
            problem = f"{float(value):.10g} is out of range"
        except (TypeError, ValueError, OverflowError):
            problem = f"{value!r:.40} is not a plain number"
        name = COMMANDS[drive]
        raise InputError(f"{name} = {problem}; allowed: {describe_range(name, 0, self._limits[drive])}")

    def _new_block(self) -> None:
        self._noise = self._rng.standard_normal((_BLOCK_PERIODS, dynamics.NOISE_COLUMNS))
        self._block = np.zeros((_BLOCK_PERIODS, dynamics.TRUE_GAINS + self._core.channels.shape[1]))

    def _newest_readings(self) -> Readings:
        return Readings._make(self._block[self._row, : dynamics.TRUE_INPUT].tolist() + self._constants)


def _core_at_rest(
    amplifier: Amplifier, operation: Operation, event: Transient | None, faults: Mapping[str, float]
) -> dynamics.Core:
    """Find the steady state under our own controller. The plant gets a copy of the coils, which it then changes."""
    severity_db = np.tile(severity_row(faults), (2, 1))  # before the event, and after it
    dark_before = set(operation.dark_channels)
    dark_after = set(operation.dark_channels)
    after_dbm = operation.input_dbm
    state = np.zeros(1, dynamics.STATE)
    state["event_us"] = math.inf
    if event:
        dark_before = dark_before | set(event.add)
        dark_after = (dark_after | set(event.drop)) - set(event.add)
        after_dbm += event.input_step_db
        state["event_us"] = event.at_us
        state["edge_us"] = event.edge_us
        if event.fault:
            severity_db[1] += severity_row({event.fault: event.severity_db})
    channels = np.zeros((dynamics.CHANNEL_ROWS, len(amplifier.channels.frequencies_thz())))
    shares_before = amplifier.channels.shares(dark=tuple(dark_before))
    shares_after = amplifier.channels.shares(dark=tuple(dark_after))
    channels[dynamics.INPUT_BEFORE] = from_db(operation.input_dbm) * shares_before
    channels[dynamics.INPUT_AFTER] = from_db(after_dbm) * shares_after

    path = copy.deepcopy(amplifier.optics)
    steps, _ = amplifier.conditions(operation, severity_db)
    rest = loop.settle(path, steps[:1], channels[None, dynamics.INPUT_BEFORE])
    slices = max(len(path.first.coil.inversion), len(path.second.coil.inversion))
    return dynamics.Core(path, state, steps, rest.report, rest.truth, channels, np.zeros(slices))


def _split_delay(electronics: Electronics) -> tuple[int, float]:
    """Return the loop's delay as whole periods, and what is left over [µs]."""
    whole_periods = math.floor(electronics.delay_us / electronics.period_us + 1e-6)
    return whole_periods, max(electronics.delay_us - whole_periods * electronics.period_us, 0.0)


def lag_us(bandwidth_khz: float) -> float:
    """Return the time constant of a first-order filter with this bandwidth."""
    return 1e3 / (2 * math.pi * bandwidth_khz)


def _set_electronics(state: Array, electronics: Electronics, arrival_us: float) -> None:
    driver_lag_us = lag_us(electronics.driver_bandwidth_khz)
    state["period_us"] = electronics.period_us
    state["short_step_us"] = electronics.time_step_us
    state["arrival_us"] = arrival_us
    state["drive_lag_us"] = driver_lag_us, driver_lag_us, electronics.voa_response_us
    state["drive_step"] = electronics.current_step_ma, electronics.current_step_ma, electronics.voa_step_db
    state["detector_lag_us"] = lag_us(electronics.detector_bandwidth_khz)
    state["detector_noise"] = electronics.detector_noise_db * NEPER_PER_DB
    state["dark_noise_mw"] = electronics.dark_noise_mw
    state["detector_step_db"] = electronics.detector_step_db

"""An amplifier's life as SimPy processes: faults set in and grow, settings change, and a poller reads."""

import itertools
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import simpy

from fiberhil.core.faults import PUMP_FAULTS, WEARING
from fiberhil.core.telemetry import FEATURE_NAMES, Telemetry
from fiberhil.core.units import Array, to_db
from fiberhil.simulator.edfa import aging, loop
from fiberhil.simulator.edfa.amplifier import Amplifier
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.scenario import AmplifierScenario

Process = Generator[simpy.Event, None, None]


class Period(NamedTuple):
    """The polls made at one operating point, with the severity [dB] of each fault in `WEARING` at each."""

    operation: Operation
    time_h: list[float]
    severity_db: Array


class Conditions(NamedTuple):
    """What holds at each poll: the steps and channel powers for `loop.settle`, and each worn part's severity."""

    time_h: Array
    steps: Array
    input_mw: Array
    severity_db: dict[str, Array]


class _Moments:
    """The hours at which something happens: a poll, or a change of settings.

    Each moment ends a stretch of time with one operating point, which `operation_numbers` gives.
    """

    def __init__(self, scenario: AmplifierScenario) -> None:
        starts = scenario.operating_points()
        self.operations = [operation for _, operation in starts]
        self.time_h: list[float] = []
        self.operation_numbers: list[int] = []
        self.is_poll: list[bool] = []
        self._operation_number = 0
        self._clock = simpy.Environment()
        for start_h, _ in starts[1:]:
            self._clock.process(self._change(start_h))
        poller = self._poll(scenario.timeline.polls, scenario.timeline.interval_h)
        self._clock.run(self._clock.process(poller))

    def _note(self, time_h: float, is_poll: bool) -> None:
        self.time_h.append(time_h)
        self.operation_numbers.append(self._operation_number)
        self.is_poll.append(is_poll)

    def _change(self, start_h: float) -> Process:
        yield self._clock.timeout(start_h)
        self._note(start_h, is_poll=False)
        self._operation_number += 1

    def _poll(self, polls: int, interval_h: float) -> Process:
        for count in range(polls):
            # Each poll is a little late, so that rounding never puts it before a change at the same hour.
            yield self._clock.timeout((count + 1e-9) * interval_h - self._clock.now)
            self._note(count * interval_h, is_poll=True)

    def periods(self, severity_db: Array, only_polls: bool) -> list[Period]:
        """Group the moments by operating point. `severity_db` has a row for each moment."""
        kept = [index for index, is_poll in enumerate(self.is_poll) if is_poll or not only_polls]
        periods = []
        for number, group in itertools.groupby(kept, self.operation_numbers.__getitem__):
            indices = list(group)
            time_h = [self.time_h[index] for index in indices]
            periods.append(Period(self.operations[number], time_h, severity_db[indices]))
        return periods


def play(
    scenario: AmplifierScenario, amplifier: Amplifier | None = None, input_mw: Array | None = None
) -> list[Period]:
    """Run the scenario's events, and return the conditions at each poll.

    Parameters
    ----------
    scenario : AmplifierScenario
        Its faults, changes and timeline are played.
    amplifier : Amplifier, optional
        The scenario's amplifier, if it is built already.
    input_mw : array, optional
        [mW] (polls, channels), if the light comes from another amplifier and not from the scenario.
    """
    moments = _Moments(scenario)
    time_h = np.array(moments.time_h)
    duration_h = scenario.timeline.duration_h
    case_c = np.array([moments.operations[number].temperature_c for number in moments.operation_numbers])
    severity_db = np.zeros((len(time_h), len(WEARING)))
    pump_faults = []
    for fault in scenario.fault:
        if fault.kind in PUMP_FAULTS and fault.growth_h != 0:
            pump_faults.append(fault)
        elif fault.kind != "normal":
            pace = aging.acceleration(case_c, fault.activation_ev)
            severity_db[:, WEARING.index(fault.kind)] += fault.course_db(time_h, pace, duration_h)

    if pump_faults:
        # The other faults may make a pump work harder or run hotter, so they are solved for first.
        amplifier = amplifier or scenario.build()
        pumps = _settle_moments(moments, amplifier, severity_db, input_mw).truth
        usual_ma = amplifier.usual_currents_ma()
        for fault in pump_faults:
            pump = PUMP_FAULTS.index(fault.kind)
            drive = pumps["pump_ma"][:, pump] / usual_ma[pump]
            warming_k = pumps["chip_c"][:, pump] - amplifier.traits["chip_c"][pump]
            pace = fault.pump_pace(drive, warming_k)
            severity_db[:, WEARING.index(fault.kind)] += fault.course_db(time_h, pace, duration_h)
    return moments.periods(severity_db, only_polls=True)


def _settle_moments(
    moments: _Moments, amplifier: Amplifier, severity_db: Array, polled_input_mw: Array | None
) -> loop.Response:
    """Return the amplifier at rest at every moment. Between polls, an outside input stays as at the last poll."""
    steps, input_mw = _steps_and_input(amplifier, moments.periods(severity_db, only_polls=False))
    if polled_input_mw is not None:
        latest_poll = np.maximum(np.cumsum(moments.is_poll) - 1, 0)
        input_mw = polled_input_mw[latest_poll]
    return loop.settle(amplifier.optics, steps, input_mw)


def _steps_and_input(amplifier: Amplifier, periods: list[Period]) -> tuple[Array, Array]:
    steps = []
    inputs_mw = []
    for period in periods:
        own_steps, input_mw = amplifier.conditions(period.operation, period.severity_db)
        steps.append(own_steps)
        inputs_mw.append(input_mw)
    return np.concatenate(steps), np.concatenate(inputs_mw)


def conditions(
    scenario: AmplifierScenario, amplifier: Amplifier, input_mw: Array | None = None
) -> Conditions:
    """Return what holds at each poll. The arguments are those of `play`."""
    periods = play(scenario, amplifier, input_mw)
    steps, own_input_mw = _steps_and_input(amplifier, periods)
    if input_mw is None:
        input_mw = own_input_mw
    time_h = np.concatenate([period.time_h for period in periods])
    severity_db = np.concatenate([period.severity_db for period in periods])
    worn = {kind: severity_db[:, WEARING.index(kind)] for kind in scenario.severities_db()}
    return Conditions(time_h, steps, input_mw, worn)


def telemetry(
    amplifier: Amplifier,
    life: Conditions,
    response: loop.Response,
    rng: np.random.Generator | None,
    unit: str = "",
) -> Telemetry:
    """Return what the amplifier reports over its life, with the truth beside it. Without `rng` there is no noise."""
    # The true gain is weighted by each channel's input, or by the channel plan while all are dark.
    is_lit = life.input_mw.any(axis=1, keepdims=True)
    weights = np.where(is_lit, life.input_mw, amplifier.channels.shares())
    truth = {f"{kind}_severity_db": series for kind, series in life.severity_db.items()}
    truth["true_gain_db"] = to_db(np.average(response.gain, axis=1, weights=weights))
    names = amplifier.design.features
    values = amplifier.read(response, rng)[:, [FEATURE_NAMES.index(name) for name in names]]
    return Telemetry(3600 * life.time_h, values, names, "simulated", truth, unit)


def record(
    scenario: AmplifierScenario, seed: int | None = 0, amplifier: Amplifier | None = None
) -> Telemetry:
    """Play a scenario's timeline, and return the amplifier's telemetry.

    Parameters
    ----------
    scenario : AmplifierScenario
        The unit, its faults and changes, and how long and how often it is polled.
    seed : int or None
        The seed of the noise. With None there is no noise or rounding.
    amplifier : Amplifier, optional
        The scenario's amplifier, if it is built already.
    """
    amplifier = amplifier or scenario.build()
    life = conditions(scenario, amplifier)
    response = loop.settle(amplifier.optics, life.steps, life.input_mw)
    rng = None if seed is None else np.random.default_rng(seed)
    return telemetry(amplifier, life, response, rng)

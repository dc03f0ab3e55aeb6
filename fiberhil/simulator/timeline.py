"""An amplifier's life as SimPy processes: faults set in and grow, settings change, and a poller reads."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import simpy

from fiberhil.core.faults import COMPONENTS
from fiberhil.core.telemetry import FEATURE_NAMES, Telemetry
from fiberhil.core.units import Array, to_db
from fiberhil.simulator.edfa import aging, loop
from fiberhil.simulator.edfa.amplifier import Amplifier
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.scenario import AmplifierScenario

Process = Generator[simpy.Event, None, None]


@dataclass
class Period:
    """The polls made at one operating point, with each component's severity [dB] at each."""

    operation: Operation
    time_h: list[float] = field(default_factory=list)
    severity_db: list[Array] = field(default_factory=list)


@dataclass
class _Wear:
    fault: aging.Fault
    growth_h: float
    age_h: float = 0.0  # in hours at 25 °C


class _Life:
    def __init__(self, scenario: AmplifierScenario) -> None:
        self.clock = simpy.Environment()
        self.periods = [Period(scenario.operation)]
        self.wear: list[_Wear] = []
        self.aged_until_h = 0.0
        duration_h = scenario.timeline.duration_h
        for start_h, operation in scenario.operating_points()[1:]:
            self.clock.process(self._change(start_h, operation))
        for fault in scenario.fault:
            onset_h = duration_h / 5 if fault.onset_h is None else fault.onset_h
            growth_h = duration_h - onset_h if fault.growth_h is None else fault.growth_h
            if fault.kind != "normal":
                self.clock.process(self._fail(onset_h, _Wear(fault, growth_h)))
        self.clock.run(self.clock.process(self._poll(scenario.timeline.polls, scenario.timeline.interval_h)))

    def _age(self) -> None:
        elapsed_h, self.aged_until_h = self.clock.now - self.aged_until_h, self.clock.now
        for wear in self.wear:
            pace = aging.acceleration(self.periods[-1].operation.temperature_c, wear.fault.activation_ev)
            wear.age_h += pace * elapsed_h

    def _change(self, start_h: float, operation: Operation) -> Process:
        yield self.clock.timeout(start_h)
        self._age()
        self.periods.append(Period(operation))

    def _fail(self, onset_h: float, wear: _Wear) -> Process:
        yield self.clock.timeout(onset_h)
        self._age()
        self.wear.append(wear)

    def _poll(self, polls: int, interval_h: float) -> Process:
        for count in range(polls):
            # A hair late, so that rounding never puts a poll before a change at the same hour.
            yield self.clock.timeout((count + 1e-9) * interval_h - self.clock.now)
            self._age()
            severity_db = np.zeros(len(COMPONENTS))
            for wear in self.wear:
                fault, progress = wear.fault, wear.age_h / wear.growth_h if wear.growth_h else 1.0
                severity_db[COMPONENTS.index(fault.kind)] += aging.severity_at(
                    progress, fault.severity_db, fault.exponent
                )
            self.periods[-1].time_h.append(count * interval_h)
            self.periods[-1].severity_db.append(severity_db)


def play(scenario: AmplifierScenario) -> list[Period]:
    """Run the scenario's events, and return the conditions at each poll."""
    return [period for period in _Life(scenario).periods if period.time_h]


class Conditions(NamedTuple):
    """What holds at each poll: the steps and channel powers for `loop.settle`, and each worn part's severity."""

    time_h: Array
    steps: Array
    input_mw: Array
    severity_db: dict[str, Array]


def conditions(scenario: AmplifierScenario, amplifier: Amplifier) -> Conditions:
    periods = play(scenario)
    by_period = [amplifier.conditions(period.operation, np.array(period.severity_db)) for period in periods]
    steps, input_mw = (np.concatenate(parts) for parts in zip(*by_period, strict=True))
    severity_db = np.concatenate([period.severity_db for period in periods])
    worn = {kind: severity_db[:, COMPONENTS.index(kind)] for kind in scenario.severities_db()}
    return Conditions(np.concatenate([period.time_h for period in periods]), steps, input_mw, worn)


def telemetry(
    amplifier: Amplifier,
    life: Conditions,
    response: loop.Response,
    rng: np.random.Generator | None,
    unit: str = "",
) -> Telemetry:
    weights = np.where(life.input_mw.any(axis=1, keepdims=True), life.input_mw, amplifier.channels.shares())
    truth = {f"{kind}_severity_db": series for kind, series in life.severity_db.items()}
    truth["true_gain_db"] = to_db(np.average(response.gain, axis=1, weights=weights))
    names = amplifier.design.features
    values = amplifier.read(response, rng)[:, [FEATURE_NAMES.index(name) for name in names]]
    return Telemetry(3600 * life.time_h, values, names, "simulated", truth, unit)


def record(
    scenario: AmplifierScenario, seed: int | None = 0, amplifier: Amplifier | None = None
) -> Telemetry:
    """Return the telemetry of the scenario's timeline. With `seed=None` it has no noise or rounding."""
    amplifier = amplifier or scenario.build()
    life = conditions(scenario, amplifier)
    response = loop.settle(amplifier.optics, life.steps, life.input_mw)
    return telemetry(amplifier, life, response, None if seed is None else np.random.default_rng(seed))

"""A line of amplifiers of one design, with a span of fiber between each two."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.config import Config, FormatVersion, Seed, at_most, within
from fiberhil.core.faults import AMPLIFIER_FAULTS
from fiberhil.core.telemetry import Amplifiers
from fiberhil.core.units import Array, from_db
from fiberhil.simulator import timeline
from fiberhil.simulator.edfa import (
    Amplifier,
    AmplifierDesign,
    ChannelPlan,
    Operation,
    aging,
    controller,
    loop,
)
from fiberhil.simulator.edfa.scenario import MAX_CHANNEL_STEPS, AmplifierScenario, Change, Timeline

SPAN_LOSS = "span-loss"
MAX_AMPLIFIERS = 50
# To every detector, more loss in a span is the same as more loss just inside the next amplifier.
AS_SPAN_LOSS = "passive1"
# A trace of light in every channel, so that an amplifier with no input can still pass its ASE on.
_DARK_MW = 1e-12

SpanLoss = Annotated[float, within(5, 45)]
_SpanLosses = Annotated[tuple[SpanLoss, ...], Field(min_length=1), at_most(MAX_AMPLIFIERS - 1)]


class Line(Config):
    """The spans of a line. Each amplifier after the first is set to make up for the span before it.

    The defaults are assumed.
    """

    span_loss_db: _SpanLosses = (22.0, 25.0, 20.0)
    # Each span's loss swings by this much either way, with the day's temperature.
    daily_swing_db: Annotated[float, within(0, 2)] = 0.05


class LineFault(aging.Fault):
    """A fault of the amplifier with this number, counted from 1, or of the span before it."""

    kind: str
    amplifier: Annotated[int, within(1, MAX_AMPLIFIERS)] = 2

    @model_validator(mode="before")
    @classmethod
    def _known_kind(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        checked = dict(data)
        for key, value in data.items():
            if key.lower() == "kind":
                checked[key] = one_of("fault", str(value), (*AMPLIFIER_FAULTS, SPAN_LOSS))
        return checked

    @property
    def part(self) -> str:
        return AS_SPAN_LOSS if self.kind == SPAN_LOSS else self.kind

    def in_its_amplifier(self) -> aging.Fault:
        """Return the same fault as a single amplifier's scenario would state it."""
        return aging.Fault(kind=self.part, **self.model_dump(exclude={"amplifier", "kind"}))


class LineScenario(Config):
    """Everything that `simulate` needs for a line.

    `operation` and `change` belong to the first amplifier, and so they set the light that enters the line.
    """

    format_version: FormatVersion = 1
    line: Line = Line()
    unit: Seed = 0  # the seed of every amplifier's manufacturing spread
    amplifier: AmplifierDesign = AmplifierDesign()
    channels: ChannelPlan = ChannelPlan()
    operation: Operation = Operation()
    fault: Annotated[tuple[LineFault, ...], at_most(100)] = ()
    timeline: Timeline = Timeline(duration_h=240, poll_h=1)
    change: Annotated[tuple[Change, ...], at_most(10_000)] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        steps = self.timeline.polls * len(self.channels.frequencies_thz()) * len(self.names)
        in_range("polls times channels times amplifiers", steps, 1, MAX_CHANNEL_STEPS)
        in_range(
            "span_loss_db", self.line.span_loss_db, self.amplifier.gain_min_db, self.amplifier.gain_max_db
        )
        for fault in self.fault:
            in_range("amplifier", fault.amplifier, 1, len(self.names))
        list(self.scenarios())  # building each amplifier's scenario checks it
        return self

    @property
    def names(self) -> list[str]:
        return [f"amp{number}" for number in range(1, len(self.line.span_loss_db) + 2)]

    def scenarios(self) -> Iterator[AmplifierScenario]:
        """Yield each amplifier's own scenario. The input power in all but the first is only a placeholder."""
        yield self._scenario_of(1, self.operation, self.change)
        for number, span_loss_db in enumerate(self.line.span_loss_db, start=2):
            operation = Operation(gain_db=span_loss_db, temperature_c=self.operation.temperature_c)
            yield self._scenario_of(number, operation, changes=())

    def _scenario_of(
        self, number: int, operation: Operation, changes: tuple[Change, ...]
    ) -> AmplifierScenario:
        faults = [fault.in_its_amplifier() for fault in self.fault if fault.amplifier == number]
        return AmplifierScenario(
            amplifier=self.amplifier,
            channels=self.channels,
            timeline=self.timeline,
            operation=operation,
            change=changes,
            fault=tuple(faults),
        )


def carry(
    units: Sequence[Amplifier], steps: Sequence[Array], launch_mw: Array, span_loss_db: Array
) -> Iterator[loop.Response]:
    """Pass the light down a line, and yield each amplifier's response in turn.

    Parameters
    ----------
    units : sequence of Amplifier
        The amplifiers, in the order in which the light passes them.
    steps : sequence of array
        For each amplifier, what its `steps` method returns.
    launch_mw : array
        [mW] (steps, channels), at the first amplifier's input.
    span_loss_db : array
        [dB] (spans, steps).
    """
    input_mw = launch_mw
    losses_after_db = (*span_loss_db, 0.0)  # no span follows the last amplifier
    for unit, own_steps, loss_db in zip(units, steps, losses_after_db, strict=True):
        response = loop.settle(unit.optics, own_steps, input_mw)
        yield response
        input_mw = _after_span_mw(unit, input_mw, response, loss_db)


def _after_span_mw(
    unit: Amplifier, input_mw: Array, response: loop.Response, loss_db: Array | float
) -> Array:
    """Return the channel powers that reach the next amplifier, (steps, channels).

    The ASE travels on as if it were part of the channels, so they are scaled up to the whole output power.
    """
    signal_mw = input_mw * response.gain + _DARK_MW * unit.channels.shares()
    output_mw = response.truth["power_mw"][:, controller.PD4]
    scale = output_mw / signal_mw.sum(axis=1) * from_db(-loss_db)
    return signal_mw * scale[:, None]


def span_losses_db(line: Line, time_h: Array, rng: np.random.Generator) -> Array:
    """Return each span's loss [dB] at each time [h], as (spans, times). `rng` draws the phase of each daily swing."""
    phase_days = rng.random((len(line.span_loss_db), 1))
    swing_db = line.daily_swing_db * np.sin(2 * np.pi * (time_h / 24 + phase_days))
    return np.array(line.span_loss_db)[:, None] + swing_db


def record(scenario: LineScenario, seed: int | None = 0) -> Amplifiers:
    """Return every amplifier's telemetry. `seed` draws the noise; with None there is no noise or rounding."""
    rng = np.random.default_rng(seed or 0)
    noise = None if seed is None else rng
    time_h = scenario.timeline.interval_h * np.arange(scenario.timeline.polls)
    losses_db = [*span_losses_db(scenario.line, time_h, rng), 0.0]
    records = []
    input_mw = None  # the first amplifier's scenario gives its own
    for number, own_scenario in enumerate(scenario.scenarios()):
        unit = Amplifier(scenario.amplifier, scenario.channels, [scenario.unit, number])
        life = timeline.conditions(own_scenario, unit, input_mw)
        response = loop.settle(unit.optics, life.steps, life.input_mw)
        records.append(timeline.telemetry(unit, life, response, noise, scenario.names[number]))
        input_mw = _after_span_mw(unit, life.input_mw, response, losses_db[number])
    return Amplifiers(tuple(records))

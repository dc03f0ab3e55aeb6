"""An amplifier scenario: the unit, how it is run, what fails, and when."""

import math
from typing import Annotated, Any, Self

from pydantic import model_validator

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.config import Config, FormatVersion, Seed, at_most, within
from fiberhil.core.errors import about
from fiberhil.simulator.edfa.aging import MAX_HOURS, Fault, Hours
from fiberhil.simulator.edfa.amplifier import Amplifier
from fiberhil.simulator.edfa.design import AmplifierDesign, ChannelPlan
from fiberhil.simulator.edfa.operation import Operation
from fiberhil.simulator.edfa.transient_settings import (
    Battery,
    ControllerGains,
    Electronics,
    Specification,
    Transient,
)

# These limits keep a run's record within memory.
MAX_POLLS = 200_000
MAX_PERIODS = 2_000_000
MAX_CHANNEL_STEPS = 20_000_000  # polls or periods, times channels
_DEFAULT_INTERVALS = 520  # ten years, weekly


class Timeline(Config):
    """How long the amplifier is watched, and how often it is read. The default is ten years, weekly."""

    duration_h: Annotated[float, within(1e-6, MAX_HOURS)] = 87_360.0
    poll_h: Annotated[float, within(1e-6, MAX_HOURS)] | None = None

    @property
    def interval_h(self) -> float:
        return self.poll_h or self.duration_h / _DEFAULT_INTERVALS

    @property
    def polls(self) -> int:
        """The number of polls, with one at the start. A rounding error does not lose the last."""
        return int(self.duration_h / self.interval_h + 1e-6) + 1

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        in_range("poll_h", self.interval_h, self.duration_h / MAX_POLLS, self.duration_h)
        return self


class Change(Config):
    """New values for some keys of `[operation]`, from `at_h` on."""

    at_h: Hours
    operation: dict[str, Any] = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """A file gives the new keys beside `at_h`. Gather them in `operation`."""
        if not isinstance(data, dict) or "operation" in data:
            return data
        known_keys = ["at_h", *Operation.model_fields]
        gathered: dict[str, Any] = {"operation": {}}
        for given_key, value in data.items():
            key = one_of("key", given_key, known_keys)
            if key == "at_h":
                gathered[key] = value
            else:
                gathered["operation"][key] = value
        return gathered

    def applied(self, operation: Operation) -> Operation:
        """Return the operating point after this change. The value "auto" hands a part back to the controller."""
        values = operation.model_dump()
        if "mode" in self.operation:  # the old mode's output power does not carry over
            del values["output_dbm"]
        values |= self.operation
        return Operation(**{key: value for key, value in values.items() if value != "auto"})


class AmplifierScenario(Config):
    """Everything that `simulate` and `loop` need for an amplifier. Each table has defaults."""

    format_version: FormatVersion = 1
    unit: Seed | None = None  # the seed of the manufacturing spread; left out, the nominal unit
    amplifier: AmplifierDesign = AmplifierDesign()
    channels: ChannelPlan = ChannelPlan()
    operation: Operation = Operation()
    fault: Annotated[tuple[Fault, ...], at_most(100)] = ()
    timeline: Timeline = Timeline()
    change: Annotated[tuple[Change, ...], at_most(10_000)] = ()
    transient: Transient | None = None
    plant: Electronics | None = None
    controller: ControllerGains = ControllerGains()
    battery: Battery | None = None
    specification: Specification = Specification()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.amplifier.check_channels(self.channels)
        channels = len(self.channels.frequencies_thz())
        in_range("polls times channels", self.timeline.polls * channels, 1, MAX_CHANNEL_STEPS)
        for fault in self.fault:
            one_of("fault", fault.kind, ("normal", *self.amplifier.faults))
            in_range("onset_h", fault.onset_h or 0, 0, self.timeline.duration_h)
        for _, operation in self.operating_points():
            operation.check(self.amplifier)
            self.channels.shares(operation.dark_channels)  # refuses a channel that the plan lacks
        if self.transient:
            self._check_transient(self.transient)
        return self

    def _check_transient(self, event: Transient) -> None:
        self.channels.shares((*event.add, *event.drop))
        if event.fault:
            one_of("fault", event.fault, self.amplifier.faults)
        stepped_dbm = self.operation.input_dbm + event.input_step_db
        in_range("input_dbm after input_step_db", stepped_dbm, -math.inf, self.amplifier.input_max_dbm)

    def check_run_length(self, total_us: float, period_us: float) -> None:
        """Refuse a run whose record would not fit in memory."""
        periods = total_us / period_us
        channels = len(self.channels.frequencies_thz())
        in_range("the number of control periods", periods, 0, MAX_PERIODS)
        in_range("the transient's steps times channels", periods * channels, 0, MAX_CHANNEL_STEPS)

    def operating_points(self) -> list[tuple[float, Operation]]:
        """Return each operating point with the hour at which it starts."""
        points = [(0.0, self.operation)]
        operation = self.operation
        for change in sorted(self.change, key=lambda change: change.at_h):
            with about(f"the change at {change.at_h:g} h"):
                in_range("at_h", change.at_h, 0, self.timeline.duration_h)
                operation = change.applied(operation)
            points.append((change.at_h, operation))
        return points

    def severities_db(self) -> dict[str, float]:
        """Return each fault's severity [dB] when it is fully grown, by name. Faults of one kind add up."""
        severities_db: dict[str, float] = {}
        for fault in self.fault:
            if fault.kind != "normal":
                severities_db[fault.kind] = severities_db.get(fault.kind, 0) + fault.severity_db
        return severities_db

    def build(self) -> Amplifier:
        """Return the scenario's unit, manufactured and calibrated."""
        return Amplifier(self.amplifier, self.channels, self.unit)

"""Three amplifier campaigns: a sweep, an aging timeline, and a log of an untouched unit.

docs/reference/bench-files.md explains each key.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import FilePath, at_most, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import AMPLIFIER_CLASSES, WEARING
from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch
from fiberhil.formats.toml import read_config
from fiberhil.instruments.campaigns import series
from fiberhil.instruments.campaigns.active_station import ActiveStation
from fiberhil.instruments.campaigns.amplifier_base import (
    FREE_KEYS_BUT_WINDOW,
    MAX_COUNT,
    ActiveCampaign,
    AmplifierCampaign,
    Count,
    Gain,
    InputPower,
    OutputPower,
)
from fiberhil.instruments.campaigns.base import MAX_POINTS, NOT_EMPTY, STEPS, Entry, Seconds, Station
from fiberhil.instruments.campaigns.log_station import LogStation
from fiberhil.instruments.campaigns.points import Faults, Point, Setting
from fiberhil.instruments.rig import Rig
from fiberhil.simulator.edfa import Operation
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.timeline import play

ClassName = Annotated[str, named("fault", AMPLIFIER_CLASSES)]
Severity = Annotated[float, within(0.001, 40)]


def _faults_of_class(class_name: str, severity_db: float) -> Faults:
    if class_name == "normal":
        return {}
    return {class_name: severity_db}


class SweepCampaign(ActiveCampaign):
    """Every fault and severity at every operating point. One visit to an operating point is a run."""

    free_keys: ClassVar[tuple[str, ...]] = FREE_KEYS_BUT_WINDOW

    campaign: str = "sweep"
    gain_db: Annotated[tuple[Gain, ...], STEPS] = ()
    output_dbm: Annotated[tuple[OutputPower, ...], STEPS] = ()
    input_dbm: Annotated[tuple[InputPower, ...], NOT_EMPTY, STEPS]
    faults: Annotated[tuple[ClassName, ...], NOT_EMPTY, STEPS] = AMPLIFIER_CLASSES
    severity_db: Annotated[tuple[Severity, ...], NOT_EMPTY, STEPS] = (1.0,)
    draw_severity: bool = False  # take one of the severities at random for each point, in place of all
    polls: Count | None = None  # at each point; by default, one window

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.gain_db) == bool(self.output_dbm):
            raise InputError("give either gain_db or output_dbm")
        in_range("polls", self.polls or self.window, self.window, MAX_COUNT)
        severity_count = 1 if self.draw_severity else len(self.severity_db)
        in_range("the number of points", self.run_count() * len(self.faults) * severity_count, 1, MAX_POINTS)
        return self

    def station(self, rig: Rig, allow_register_writes: bool) -> Station:
        return ActiveStation(self, rig, allow_register_writes)

    def wanted_faults(self) -> Sequence[str]:
        return self.faults

    def run_count(self) -> int:
        return self.repeats * len(self.gain_db or self.output_dbm) * len(self.input_dbm)

    def plan(self, faults: Sequence[str]) -> Iterator[Point]:
        rng = np.random.default_rng(self.seed)
        polls = self.polls or self.window
        series_numbers = itertools.count()  # each point is a series of its own
        for run, setting in enumerate(self._settings() * self.repeats):
            for point_faults in self._shuffled_faults(faults, rng):
                yield Point(run, next(series_numbers), setting, point_faults, polls)

    def _settings(self) -> list[Setting]:
        mode = "gain" if self.gain_db else "power"
        pairs = itertools.product(self.gain_db or self.output_dbm, self.input_dbm)
        return [Setting(mode, set_point, input_dbm) for set_point, input_dbm in pairs]

    def _shuffled_faults(self, class_names: Sequence[str], rng: np.random.Generator) -> list[Faults]:
        """Return the faults of one run. Their order is random, so that drift is not taken for a class."""
        in_order = []
        for class_name in class_names:
            severities_db = self.severity_db
            if self.draw_severity:
                severities_db = (float(rng.choice(self.severity_db)),)
            in_order += [_faults_of_class(class_name, severity_db) for severity_db in severities_db]
        return [in_order[index] for index in rng.permutation(len(in_order))]


class AgingCampaign(ActiveCampaign):
    """The timelines of amplifier scenarios, one poll after another. One playing of a timeline is a run."""

    campaign: str = "aging"
    scenarios: Annotated[tuple[FilePath, ...], NOT_EMPTY, at_most(1000), STEPS]
    settle_s: Seconds = 0.5

    def station(self, rig: Rig, allow_register_writes: bool) -> Station:
        return ActiveStation(self, rig, allow_register_writes)

    def run_count(self) -> int:
        return self.repeats * len(self.scenarios)

    def _read_scenarios(self) -> list[AmplifierScenario]:
        scenarios = [read_config(path, AmplifierScenario) for path in self.scenarios]
        polls = sum(scenario.timeline.polls for scenario in scenarios)
        in_range("the number of points", self.repeats * polls, 1, MAX_POINTS)
        return scenarios

    def wanted_faults(self) -> Sequence[str]:
        faults = ["normal"]
        for scenario in self._read_scenarios():
            faults += scenario.severities_db()
        return faults

    def plan(self, faults: Sequence[str]) -> Iterator[Point]:
        for run, scenario in enumerate(self._read_scenarios() * self.repeats):
            periods = play(scenario)
            polls = sum(len(period.time_h) for period in periods)
            in_range("window", self.window, 1, polls)
            for period in periods:
                setting = _setting_of(period.operation)
                for time_h, severities_db in zip(period.time_h, period.severity_db, strict=True):
                    point_faults = _present_faults(severities_db, possible=faults)
                    yield Point(
                        run, series=run, setting=setting, faults=point_faults, polls=1, timeline_h=time_h
                    )


def _setting_of(operation: Operation) -> Setting:
    """Return the bench's setting for a scenario's operation, or raise if a bench cannot play that."""
    fixed_values = (operation.pump1_current_ma, operation.pump2_current_ma, operation.voa_db)
    has_fixed_value = any(value is not None for value in fixed_values)
    if operation.mode not in ("gain", "power") or operation.dark_channels or has_fixed_value:
        raise InputError(
            "a bench plays only gain or power mode, with no dark channel, fixed current or fixed VOA"
        )
    set_point = operation.gain_db if operation.mode == "gain" else operation.output_dbm
    return Setting(operation.mode, set_point or 0.0, operation.input_dbm, operation.tilt_db)


def _present_faults(severities_db: Array, possible: Sequence[str]) -> Faults:
    """Return the `possible` faults whose severity is not zero. `severities_db` has one for each of `WEARING`."""
    faults = {}
    for fault, severity_db in zip(WEARING, severities_db.round(3).tolist(), strict=True):
        if severity_db and fault in possible:
            faults[fault] = severity_db
    return faults


class LogCampaign(AmplifierCampaign):
    """Readings of a unit that is left exactly as it is, pumps included. Each run has `polls` consecutive polls."""

    roles: ClassVar[tuple[str, ...]] = ("edfa", "power_meter")
    windows_span_stops: ClassVar[bool] = False

    campaign: str = "log"
    runs: Count = 5
    polls: Count = 400
    label: ClassName = "normal"  # what the user knows the unit's state to be

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        in_range("polls", self.polls, self.window, MAX_POINTS // self.runs)
        return self

    def run_count(self) -> int:
        return self.runs

    def batches(self, entries: Callable[[], Iterable[Entry]]) -> Iterator[Batch]:
        yield from super().batches(entries)
        yield from series.channel_batches(entries())

    def station(self, rig: Rig, allow_register_writes: bool) -> Station:
        """Each poll is a point of its own, so that an interruption loses none."""
        faults = _faults_of_class(self.label, severity_db=math.nan)
        unknown_setting = Setting(mode="", set_point=math.nan, input_dbm=math.nan)
        points: list[Point] = []
        for run in range(self.runs):
            points += [Point(run, series=run, setting=unknown_setting, faults=faults, polls=1)] * self.polls
        return LogStation(self, rig, points)

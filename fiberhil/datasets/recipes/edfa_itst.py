"""Windows of amplifier telemetry as users will measure them: many units, time courses and loads."""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from fiberhil.core.config import ASCENDING, Config, named, within
from fiberhil.core.errors import InputError, about
from fiberhil.core.faults import AMPLIFIER_FAULTS, COURSES, WEARING
from fiberhil.core.telemetry import REFERENCE_POLLS
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.datasets.class_names import NORMAL, built_in_name, check_own_name
from fiberhil.datasets.contents import SPLITS, Batch, labels, meta
from fiberhil.datasets.recipes import classes as class_rules
from fiberhil.datasets.recipes.amplifier_windows import (
    AmplifierWindows,
    Conditions,
    Severity,
    Temperature,
    poll_windows,
    wear_row,
)
from fiberhil.datasets.recipes.base import Purpose, Share
from fiberhil.datasets.recipes.classes import name_column
from fiberhil.datasets.recipes.random_designs import (
    Build,
    DesignTable,
    builds_to_check,
    draw_build,
    varied_design,
)
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, aging
from fiberhil.simulator.edfa.hardware import severity_row
from fiberhil.simulator.edfa.operation import MAX_TILT_DB

# These three are assumed.
_DRIFT_HOURS = 72.0  # the correlation time of the input's slow wander
_LIT_SHARE = 0.6  # of the channels, in a partial load
_SWITCHED_SHARE = 0.3  # of the channels, in a change of load

Tilt = Annotated[float, within(-MAX_TILT_DB, MAX_TILT_DB)]
Exponent = Annotated[float, within(0.1, 5)]
Age = Annotated[float, within(0.01, aging.MAX_HOURS)]
Course = Annotated[str, named("course", COURSES)]
SeverityRange = Annotated[tuple[Severity, Severity], ASCENDING]


class AmplifierFault(Config):
    """A table of a recipe's `[faults]`: a new fault made of built-in ones, or a built-in one with its own severity."""

    # The dB of each built-in fault for each dB of this one. A negative value makes a detector read high.
    wears: dict[Annotated[str, named("fault", WEARING)], Annotated[float, within(-10, 10)]] | None = None
    severity_db: SeverityRange | None = None


class _Loads(NamedTuple):
    shares: Array  # (windows, polls, channels): each channel's power, over the total at the last poll
    has_changed: Array  # (windows,)


class EdfaItst(AmplifierWindows):
    """Amplifier telemetry, 12 classes, in windows of 40 polls of 34 features, each with a healthy reference.

    A round is one window of each class on one unit. Each pair of values is the range of a uniform
    draw, made afresh for every window and in the same way whatever its class.
    """

    recipe: str = "edfa-itst"
    faults: dict[str, AmplifierFault] = {}  # noqa: RUF012
    healthy_share: Share | None = None
    second_fault: bool = False  # each faulty window then has another fault too, of another class
    # Tables with the keys of `[amplifier]`, or ranges of them. The units take each design equally often.
    designs: dict[str, DesignTable] = {}  # noqa: RUF012
    vary_design: bool | None = None  # left out, only where no amplifier, scenario or designs are given
    rounds_per_unit: Annotated[int, within(1, 10**6)] = 1
    poll_h: Annotated[float, within(1e-4, 1000)] = 7.0
    courses: Annotated[tuple[Course, ...], Field(min_length=1)] = COURSES
    severity_db: SeverityRange = (0.1, 3.0)
    fault_age_h: Annotated[tuple[Age, Age], ASCENDING] = (280.0, 2800.0)
    exponent: Annotated[tuple[Exponent, Exponent], ASCENDING] = (0.5, 1.0)
    tilt_db: Annotated[tuple[Tilt, Tilt], ASCENDING] = (0.0, 0.0)
    temperature_c: Annotated[tuple[Temperature, Temperature], ASCENDING] = (20.0, 45.0)
    daily_swing_c: Annotated[float, within(0, 10)] = 2.0
    input_drift_db: Annotated[float, within(0, 3)] = 0.1
    still_share: Share = 0.25  # of windows, with neither swing nor drift, as on a bench
    partial_load_share: Share = 0.3
    load_change_share: Share = 0.15
    reference_polls: Annotated[int, within(0, 2000)] = REFERENCE_POLLS
    # How far the reference's input and temperature lie from the window's. Half are within a quarter of that.
    reference_within_db: Annotated[float, within(0, 20)] = 3.0
    reference_within_c: Annotated[float, within(0, 20)] = 10.0

    @field_validator("faults")
    @classmethod
    def _spelt_properly(cls, faults: dict[str, AmplifierFault]) -> dict[str, AmplifierFault]:
        spelt = {}
        for given_name, fault in faults.items():
            built_in = built_in_name(given_name, AMPLIFIER_FAULTS)
            if built_in and fault.wears:
                raise InputError(
                    f"{built_in} is built in, so it takes no wears; give your fault another name"
                )
            if not built_in and not any((fault.wears or {}).values()):
                raise InputError(
                    f"{given_name} is a new fault, and needs a line such as wears = {{ pump1 = 1 }}"
                )
            spelt[built_in or given_name] = fault
        return spelt

    @model_validator(mode="after")
    def _faults_can_be_drawn(self) -> Self:
        if self.second_fault:
            class_rules.check_second_fault(self.class_names)
        for name, fault in self.faults.items():
            highest_db = self._severity_range_db(name)[1]
            with about(f"faults.{name}"):  # this refuses a part that cannot wear so far, or in that direction
                severity_row({part: share * highest_db for part, share in (fault.wears or {}).items()})
        return self

    def check_designs(self) -> None:
        if not self.designs:
            super().check_designs()
            return
        if self.scenario or self.model_fields_set & {"amplifier", "channels"}:
            raise InputError("give either designs, or an amplifier and channels, or a scenario")
        for name, table in self.designs.items():
            check_own_name("design", name)
            with about(f"designs.{name}"):
                for build in builds_to_check(name, table):
                    self.check_design(build.design, build.channels)

    @property
    def own_fault_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.faults if name not in AMPLIFIER_FAULTS)

    @property
    def tilt_range_db(self) -> tuple[float, float]:
        return self.tilt_db

    @functools.cached_property
    def _has_default_design(self) -> bool:
        return not self.designs and self.design.model_dump() == AmplifierDesign().model_dump()

    @property
    def _varies_design(self) -> bool:
        if self.vary_design is None:
            return self._has_default_design
        return self.vary_design

    def resolved(self) -> dict[str, Any]:
        settings = super().resolved() | {"vary_design": self._varies_design}
        if self.designs:  # each design has its own channels and ranges
            del settings["amplifier"], settings["channels"]
            settings |= self.model_dump(mode="json", include={"gain_db", "input_dbm"})
        return settings

    def make(self, start: int, stop: int) -> Batch:
        named_unit = functools.cache(self._named_unit)

        def make_round(number: int) -> Batch:
            split, rank = self.splits.place(number)
            group = rank // self.rounds_per_unit * len(SPLITS) + split
            design_name, unit = named_unit(group)
            classes = class_rules.classes_of_round(self.class_names, self.healthy_share, rank)
            # The draws belong to the unit and not to the row. Otherwise a file with other splits would repeat
            # this one's training windows, at the same operating points, as test windows of other units.
            rng = self.rng(Purpose.ITST_ROUND, rank * len(SPLITS) + split)
            y = [self.class_names.index(name) for name in classes]
            design_column = meta(design=name_column([design_name] * len(y)))
            return self._make_windows(unit, classes, rng) | labels(y, group, split) | design_column

        return self.from_rounds(start, stop, make_round)

    def unit(self, group: int) -> Amplifier:
        """Return the unit that a dataset's `/group` names."""
        return self._named_unit(group)[1]

    def _named_unit(self, group: int) -> tuple[str, Amplifier]:
        build = self._build_of(group)
        design = build.design
        if self._varies_design:
            design = varied_design(design, self.rng(Purpose.ITST_VARIATION, group))
        return build.name, Amplifier(design, build.channels, [Purpose.ITST_UNIT.value, group, self.seed])

    def _build_of(self, group: int) -> Build:
        if not self.designs:
            return Build("default" if self._has_default_design else "own", self.design, self.channel_plan)
        number_in_split = group // len(SPLITS)
        name = self.deal(Purpose.DESIGN, number_in_split, sorted(self.designs))
        return draw_build(name, self.designs[name], self.rng(Purpose.DESIGN_RANGES, group))

    def _make_windows(self, unit: Amplifier, classes: tuple[str, ...], rng: np.random.Generator) -> Batch:
        """Poll a unit once for each class. Each draw is a column with a row for each window."""
        drawn = {
            "severity_db": self._draw_severities_db(classes, rng),
            "course": rng.choice(np.array(self.courses, "S8"), (self.round_size, 1)),
            "fault_age_h": self._draw(self.fault_age_h, rng),
            "exponent": self._draw(self.exponent, rng),
            "gain_db": rng.choice(self.gains_db(unit.design), (self.round_size, 1)),
            "input_dbm": self._draw(self.input_range_dbm(unit.design), rng),
            "tilt_db": self._draw(self.tilt_db, rng),
            "temperature_c": self._draw(self.temperature_c, rng),
        }
        wanders = self._draw((0, 1), rng) >= self.still_share
        case_c = self._case_temperatures_c(drawn["temperature_c"], wanders, rng)
        loads = self._draw_loads(unit.channels.shares(), rng)
        input_mw = self._inputs_mw(unit.design, drawn["input_dbm"], loads.shares, wanders, rng)
        progress = self._progress_of_faults(drawn, rng)

        wear_db = self._wear_db(classes, drawn["severity_db"], progress)
        if self.second_fault:
            second_classes = [self._second_class(name, rng) for name in classes]
            drawn["second_severity_db"] = self._draw_severities_db(second_classes, rng)
            drawn["second_class"] = name_column("" if name == NORMAL else name for name in second_classes)
            wear_db += self._wear_db(second_classes, drawn["second_severity_db"], progress)

        polled = poll_windows(
            unit, wear_db, Conditions(drawn["gain_db"], drawn["tilt_db"], case_c, input_mw), rng
        )
        drawn["load_changed"] = loads.has_changed
        drawn["true_gain_db"] = polled.true_gain_db[:, -1]
        batch = {"x": polled.readings[:, ~self._is_reference]}
        if self.reference_polls:
            batch["reference"] = polled.readings[:, self._is_reference]
        return batch | meta(**{name: values.ravel() for name, values in drawn.items()})

    @property
    def _polls(self) -> Array:
        """The number of each poll. The reference's come first, and are negative."""
        return np.arange(-self.reference_polls, self.window)

    @property
    def _is_reference(self) -> Array:
        return self._polls < 0

    @property
    def _time_h(self) -> Array:
        """The time of each poll. The window ends at 0 h."""
        return self.poll_h * (self._polls + 1 - self.window)

    def _draw(self, span: tuple[float, float], rng: np.random.Generator) -> Array:
        return rng.uniform(*span, (self.round_size, 1))

    def _reference_offsets(self, reach: float, rng: np.random.Generator) -> Array:
        """Return how far each poll lies from the window's operating point. Small offsets are the most common."""
        share = self._draw((-1, 1), rng)
        return self._is_reference * (reach * share * np.abs(share))

    def _severity_range_db(self, name: str) -> tuple[float, float]:
        if name == NORMAL:
            return (0.0, 0.0)
        return self.faults.get(name, AmplifierFault()).severity_db or self.severity_db

    def _draw_severities_db(self, classes: Sequence[str], rng: np.random.Generator) -> Array:
        lowest_db, highest_db = np.array([self._severity_range_db(name) for name in classes]).T
        return np.asarray(rng.uniform(lowest_db, highest_db))[:, None]

    def _second_class(self, first: str, rng: np.random.Generator) -> str:
        if first == NORMAL:
            return NORMAL
        return class_rules.another_fault(self.class_names, first, rng)

    def _wear_db(self, classes: Sequence[str], severity_db: Array, progress: Array) -> Array:
        """Return the dB of each built-in fault, as (windows, polls, `WEARING`)."""
        rows = []
        for name in classes:
            own_wears = self.faults.get(name, AmplifierFault()).wears
            rows.append(wear_row(own_wears or {name: 1.0}))
        return (severity_db * progress)[:, :, None] * np.array(rows)[:, None, :]

    def _progress_of_faults(self, drawn: Batch, rng: np.random.Generator) -> Array:
        """Return each fault's severity at each poll, as a share of its last one. The reference is healthy."""
        ages = 1 + self._time_h / drawn["fault_age_h"]
        grown = aging.severity_at(ages, np.ones((self.round_size, 1)), drawn["exponent"])
        step_polls = rng.integers(min(1, self.window - 1), self.window, (self.round_size, 1))
        stepped = self._polls >= step_polls
        progress = np.select(
            [drawn["course"] == b"growing", drawn["course"] == b"stepped"], [grown, stepped], 1.0
        )
        return progress * ~self._is_reference

    def _case_temperatures_c(self, mean_c: Array, wanders: Array, rng: np.random.Generator) -> Array:
        days = self._time_h / 24 + self._draw((0, 1), rng)
        swing_c = self.daily_swing_c * np.sin(2 * np.pi * days)
        return mean_c + wanders * swing_c + self._reference_offsets(self.reference_within_c, rng)

    def _inputs_mw(
        self,
        design: AmplifierDesign,
        last_dbm: Array,
        shares: Array,
        wanders: Array,
        rng: np.random.Generator,
    ) -> Array:
        """Return each channel's power, as (windows, polls, channels)."""
        total_shares = shares.sum(axis=2)
        input_dbm = last_dbm + to_db(total_shares) + self._reference_offsets(self.reference_within_db, rng)
        input_dbm = input_dbm.clip(*self.input_range_dbm(design)) + wanders * self._drift_db(rng)
        return from_db(input_dbm)[..., None] * shares / total_shares[..., None]

    def _draw_loads(self, plan_shares: Array, rng: np.random.Generator) -> _Loads:
        """Draw which channels are lit at the first and at the last poll, and when that changes."""
        channel_count = len(plan_shares)

        def happens(share: float, columns: int = 1) -> Array:
            return rng.random((self.round_size, columns)) < share

        always_lit = np.arange(channel_count) == rng.integers(channel_count, size=(self.round_size, 1))
        has_full_load = ~happens(self.partial_load_share)
        lit_at_last = always_lit | has_full_load | happens(_LIT_SHARE, channel_count)
        is_switched = happens(self.load_change_share) & happens(_SWITCHED_SHARE, channel_count)
        lit_at_first = always_lit | (lit_at_last ^ is_switched)
        # Half of the changes come between the reference and the window.
        change_polls = rng.integers(-self.window, self.window, (self.round_size, 1)).clip(0)
        is_after_change = self._polls >= change_polls
        is_lit = np.where(is_after_change[..., None], lit_at_last[:, None], lit_at_first[:, None])
        last_totals = lit_at_last @ plan_shares
        return _Loads(
            plan_shares * is_lit / last_totals[:, None, None], (lit_at_first != lit_at_last).any(axis=1)
        )

    def _drift_db(self, rng: np.random.Generator) -> Array:
        """Return the slow wander of the upstream line, an Ornstein-Uhlenbeck process."""
        correlation = math.exp(-self.poll_h / _DRIFT_HOURS)
        drift_db = self.input_drift_db * rng.standard_normal((len(self._polls), self.round_size))
        drift_db[1:] *= math.sqrt(1 - correlation**2)
        for poll in range(1, len(drift_db)):
            drift_db[poll] += correlation * drift_db[poll - 1]
        return drift_db.T

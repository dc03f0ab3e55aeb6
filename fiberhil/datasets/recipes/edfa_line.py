"""Windows of a whole line's telemetry, labelled by the span or the amplifier that is at fault."""

from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.config import ASCENDING, named, within
from fiberhil.core.faults import COMPONENTS
from fiberhil.core.telemetry import FEATURE_NAMES, REFERENCE_POLLS
from fiberhil.core.units import Array, from_db
from fiberhil.datasets.class_names import NORMAL
from fiberhil.datasets.contents import Batch, Description, labels, meta
from fiberhil.datasets.recipes.amplifier_windows import Level, Severity, check_fiber_table, stored_design
from fiberhil.datasets.recipes.base import Purpose, Recipe
from fiberhil.simulator import line
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, ChannelPlan, Operation, controller

_DEFAULT_LINES = 500
_USUAL_FEATURES = ("pd1_dbm", "pd4_dbm", "pump1_current_ma", "pump2_current_ma", "voa_drive_v")
_CASE_TEMPERATURES_C = (20, 45)  # assumed, as in `edfa-itst`
_LOWEST_OUTPUT_DBM = -10
_BATCH_WORK = 4000  # in polls times the square of the number of amplifiers

Feature = Annotated[str, named("feature", FEATURE_NAMES)]


class _Faults(NamedTuple):
    """The fault of each class on one line."""

    kinds: list[str]
    severity_db: Array
    wear_db: Array  # (amplifiers, classes, polls, `COMPONENTS`)


class EdfaLine(Recipe):
    """A line of amplifiers, in windows with a healthy reference; the class is the span or amplifier at fault.

    A round is one window of each class on one line. A fault has settled, or steps in during its window.
    """

    recipe: str = "edfa-line"
    amplifiers: Annotated[int, within(2, 20)] = 4
    amplifier: AmplifierDesign = AmplifierDesign()
    channels: ChannelPlan = ChannelPlan()
    features: Annotated[tuple[Feature, ...], Field(min_length=1)] = _USUAL_FEATURES
    window: Annotated[int, within(2, 2000)] = 40
    poll_h: Annotated[float, within(1e-4, 1000)] = 1.0
    span_loss_db: Annotated[tuple[line.SpanLoss, line.SpanLoss], ASCENDING] = (19.0, 30.0)
    output_dbm: Annotated[tuple[Level, Level], ASCENDING] = (8.0, 18.0)
    daily_swing_db: Annotated[float, within(0, 2)] = 0.05
    severity_db: Annotated[tuple[Severity, Severity], ASCENDING] = (0.5, 3.0)
    fiber_sha256: str | None = None  # only a recipe that was read back from a dataset has this

    @model_validator(mode="after")
    def _within_the_design(self) -> Self:
        in_range("span_loss_db", self.span_loss_db, self.amplifier.gain_min_db, self.amplifier.gain_max_db)
        in_range("output_dbm", self.output_dbm, _LOWEST_OUTPUT_DBM, self.amplifier.output_limit_dbm)
        for name in self.features:
            one_of("feature", name, self.amplifier.features)
        check_fiber_table(self.amplifier, self.fiber_sha256)
        return self

    @property
    def class_names(self) -> tuple[str, ...]:
        """Span n lies before amplifier n, so the first span is span 2."""
        amplifiers = [f"amp{number}" for number in range(1, self.amplifiers + 1)]
        spans = [f"span{number}" for number in range(2, self.amplifiers + 1)]
        return (NORMAL, *amplifiers, *spans)

    @property
    def default_count(self) -> int:
        return _DEFAULT_LINES * self.round_size

    @property
    def round_size(self) -> int:
        return len(self.class_names)

    @property
    def batch_size(self) -> int:
        return self.round_size * max(_BATCH_WORK // (self.window * self.amplifiers**2), 1)

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | stored_design(self.amplifier)

    def describe(self) -> Description:
        names: list[str] = []
        for number in range(1, self.amplifiers + 1):
            names += [f"amp{number}_{feature}" for feature in self.features]
        return Description(
            "telemetry-windows", self.class_names, tuple(names), "simulated", self.resolved(), self.seed
        )

    def make(self, start: int, stop: int) -> Batch:
        return self.from_rounds(start, stop, self._make_round)

    def _make_round(self, number: int) -> Batch:
        """Run one line through a window of each class, one after another. The reference's polls are negative."""
        rng = self.rng(Purpose.LINE_ROUND, number)
        polls = np.arange(-REFERENCE_POLLS, self.window)
        units = []
        for place in range(self.amplifiers):
            units.append(
                Amplifier(self.amplifier, self.channels, [Purpose.LINE_UNIT.value, number, place, self.seed])
            )

        # Each amplifier makes up for the span before it.
        gains_db = rng.uniform(*self.span_loss_db, self.amplifiers).round(1)
        spans = line.Line(span_loss_db=gains_db[1:].tolist(), daily_swing_db=self.daily_swing_db)
        losses_db = np.hstack(
            [line.span_losses_db(spans, self.poll_h * polls, rng) for _ in self.class_names]
        )
        launch_mw = from_db(rng.uniform(*self.output_dbm) - gains_db[0]) * self.channels.shares()
        faults = self._draw_faults(polls, rng)

        steps = []
        for unit, gain_db, wear_db in zip(units, gains_db, faults.wear_db, strict=True):
            settings = controller.settings_for(Operation(gain_db=gain_db))
            case_c = rng.uniform(*_CASE_TEMPERATURES_C)
            steps.append(unit.steps(settings, wear_db.reshape(-1, len(COMPONENTS)), case_c))
        responses = line.carry(units, steps, np.tile(launch_mw, (len(steps[0]), 1)), losses_db)

        columns = [FEATURE_NAMES.index(name) for name in self.features]
        readings_by_unit = []
        for unit, response in zip(units, responses, strict=True):
            readings_by_unit.append(unit.read(response, rng)[:, columns])
        readings = np.hstack(readings_by_unit).reshape(self.round_size, len(polls), -1).astype(np.float32)

        batch = {"x": readings[:, polls >= 0], "reference": readings[:, polls < 0]}
        batch |= meta(fault=np.array(faults.kinds, "S12"), severity_db=faults.severity_db)
        split, _ = self.splits.place(number)
        return batch | labels(range(self.round_size), number, split)

    def _draw_faults(self, polls: Array, rng: np.random.Generator) -> _Faults:
        """A span's loss is simulated as a loss at the input of the amplifier after it."""
        inner_parts = [name for name in self.amplifier.components if name != line.AS_SPAN_LOSS]
        amplifier_parts = rng.choice(inner_parts, self.amplifiers).tolist()
        severity_db = rng.uniform(*self.severity_db, self.round_size)
        severity_db[0] = 0.0
        # Half of the faults began before their window.
        onset_polls = rng.integers(-self.window, self.window, (self.round_size, 1)).clip(0)
        severity_at_poll_db = severity_db[:, None] * (polls >= onset_polls)

        worn_parts = list(enumerate(amplifier_parts))
        worn_parts += [(place, line.AS_SPAN_LOSS) for place in range(1, self.amplifiers)]
        wear_db = np.zeros((self.amplifiers, self.round_size, len(polls), len(COMPONENTS)))
        for label, (place, part) in enumerate(worn_parts, start=1):
            wear_db[place, label, :, COMPONENTS.index(part)] = severity_at_poll_db[label]
        kinds = [NORMAL, *amplifier_parts, *[line.SPAN_LOSS] * (self.amplifiers - 1)]
        return _Faults(kinds, severity_db, wear_db)

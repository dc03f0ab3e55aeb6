"""Windows of amplifier telemetry in the shape of the ITST paper."""

import functools
import hashlib
import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import ASCENDING, FilePath, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import AMPLIFIER_CLASSES
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.datasets.recipes.base import Recipe, from_rounds
from fiberhil.datasets.splits import SplitShares
from fiberhil.datasets.store import SPLITS, Batch, Description, labels, meta
from fiberhil.formats.toml import read_config
from fiberhil.simulator.edfa import (
    Amplifier,
    AmplifierDesign,
    ChannelPlan,
    Operation,
    aging,
    controller,
    loop,
)
from fiberhil.simulator.edfa.hardware import MAX_SEVERITY_DB
from fiberhil.simulator.edfa.operation import MAX_TILT_DB
from fiberhil.simulator.edfa.scenario import AmplifierScenario

CLASSES = len(AMPLIFIER_CLASSES)
_UNIT_STREAM, _ROUND_STREAM = 1, 2
_DRIFT_HOURS = 72.0

Severity = Annotated[float, within(0, MAX_SEVERITY_DB)]
Level = Annotated[float, within(-80, 60)]
Tilt = Annotated[float, within(-MAX_TILT_DB, MAX_TILT_DB)]
Temperature = Annotated[float, within(-10, 70)]
Exponent = Annotated[float, within(0.1, 5)]
Age = Annotated[float, within(0.01, aging.MAX_HOURS)]


class EdfaItst(Recipe):
    """Amplifier telemetry, 12 classes, in windows of 40 polls of 34 features.

    A round is one window of each class on one unit. Each pair of values is the range of a uniform
    draw, made afresh for every window and in the same way whatever its class.
    """

    recipe: str = "edfa-itst"
    amplifier: AmplifierDesign = AmplifierDesign()
    channels: ChannelPlan = ChannelPlan()
    scenario: FilePath | None = None  # such as a twin; its amplifier and channels replace the two above
    splits: SplitShares = SplitShares(train=2905, validation=726, test=1432)
    rounds_per_unit: Annotated[int, within(1, 10**6)] = 5
    window: Annotated[int, within(1, 2000)] = 40
    poll_h: Annotated[float, within(1e-4, 1000)] = 7.0
    severity_db: Annotated[tuple[Severity, Severity], ASCENDING] = (0.1, 3.0)
    fault_age_h: Annotated[tuple[Age, Age], ASCENDING] = (280.0, 2800.0)
    exponent: Annotated[tuple[Exponent, Exponent], ASCENDING] = (0.5, 1.0)
    # Left out, these two span the amplifier's ranges. Gain goes in steps of 1 dB from its lowest value.
    gain_db: Annotated[tuple[Level, Level], ASCENDING] | None = None
    input_dbm: Annotated[tuple[Level, Level], ASCENDING] | None = None
    tilt_db: Annotated[tuple[Tilt, Tilt], ASCENDING] = (0.0, 0.0)
    temperature_c: Annotated[tuple[Temperature, Temperature], ASCENDING] = (20.0, 45.0)
    daily_swing_c: Annotated[float, within(0, 10)] = 2.0
    input_drift_db: Annotated[float, within(0, 3)] = 0.1

    @model_validator(mode="after")
    def _within_the_design(self) -> Self:
        in_range(
            "gain_db",
            self._gain_range_db,
            self._built.amplifier.gain_min_db,
            self._built.amplifier.gain_max_db,
        )
        in_range("input_dbm", self._input_range_dbm, -80, self._built.amplifier.input_max_dbm)
        return self

    @functools.cached_property
    def _built(self) -> AmplifierScenario:
        if self.scenario is None:
            return AmplifierScenario.model_construct(amplifier=self.amplifier, channels=self.channels)
        if (self.amplifier, self.channels) != (AmplifierDesign(), ChannelPlan()):
            raise InputError("give either scenario, or amplifier and channels")
        return read_config(self.scenario, AmplifierScenario)

    @property
    def _gain_range_db(self) -> tuple[float, float]:
        return self.gain_db or (self._built.amplifier.gain_min_db, self._built.amplifier.gain_max_db)

    @property
    def _input_range_dbm(self) -> tuple[float, float]:
        return self.input_dbm or (self._built.amplifier.input_min_dbm, self._built.amplifier.input_max_dbm)

    @property
    def default_count(self) -> int:
        return CLASSES * self.splits.period

    @property
    def batch_size(self) -> int:
        return CLASSES * max(2000 // self.window, 1)

    def resolved(self) -> dict[str, Any]:
        return (
            super().resolved()
            | self._built.model_dump(mode="json", include={"amplifier", "channels"})
            | {
                "gain_db": list(self._gain_range_db),
                "input_dbm": list(self._input_range_dbm),
            }
        )

    def describe(self) -> Description:
        fiber = self._built.amplifier.fiber.spectra
        recipe = self.resolved()
        if self._built.amplifier.fiber.table:  # so that a resumed run notices an edited table
            spectra = np.stack([fiber.wavelength_nm, fiber.absorption_db_per_m, fiber.gain_db_per_m])
            recipe["fiber_sha256"] = hashlib.sha256(spectra.tobytes()).hexdigest()
        return Description(
            "telemetry-windows", AMPLIFIER_CLASSES, FEATURE_NAMES, "simulated", recipe, self.seed
        )

    def make(self, start: int, stop: int) -> Batch:
        unit = functools.cache(self.unit)

        def make_round(number: int) -> Batch:
            split, rank = self.splits.place(number)
            group = rank // self.rounds_per_unit * len(SPLITS) + split
            return self._round(unit(group), self.rng(_ROUND_STREAM, number)) | labels(
                range(CLASSES), group, split
            )

        return from_rounds(start, stop, CLASSES, make_round)

    def unit(self, group: int) -> Amplifier:
        """Return the unit that a dataset's `/group` names."""
        return Amplifier(self._built.amplifier, self._built.channels, [_UNIT_STREAM, group, self.seed])

    def _round(self, amplifier: Amplifier, rng: np.random.Generator) -> Batch:
        def draw(span: tuple[float, float]) -> Array:
            return rng.uniform(*span, (CLASSES, 1))

        lowest_db, highest_db = self._gain_range_db
        drawn = {
            "severity_db": draw(self.severity_db) * (np.arange(CLASSES) > 0)[:, None],
            "fault_age_h": draw(self.fault_age_h),
            "exponent": draw(self.exponent),
            "gain_db": lowest_db + rng.integers(int(highest_db - lowest_db) + 1, size=(CLASSES, 1)),
            "input_dbm": draw(self._input_range_dbm),
            "tilt_db": draw(self.tilt_db),
            "temperature_c": draw(self.temperature_c),
        }
        time_h = self.poll_h * np.arange(1 - self.window, 1)  # the window ends at 0
        course_db = aging.severity_at(
            1 + time_h / drawn["fault_age_h"], drawn["severity_db"], drawn["exponent"]
        )
        severity_db = course_db[:, :, None] * np.eye(CLASSES)[:, None, 1:]
        case_c = drawn["temperature_c"] + self.daily_swing_c * np.sin(
            2 * np.pi * (time_h / 24 + draw((0, 1)))
        )
        input_dbm = drawn["input_dbm"] + self._drift_db(rng)

        settings = np.repeat(controller.settings_for(Operation()), CLASSES * self.window)
        for name in ("gain_db", "tilt_db"):
            settings[name] = np.repeat(drawn[name], self.window)
        steps = amplifier.steps(settings, severity_db.reshape(len(settings), -1), case_c.ravel())
        steps["restart"][:: self.window] = 1
        shares = amplifier.channels.shares()
        response = loop.settle(amplifier.optics, steps, from_db(input_dbm).reshape(-1, 1) * shares)

        drawn["true_gain_db"] = to_db(response.gain[self.window - 1 :: self.window] @ shares)
        x = amplifier.read(response, rng).reshape(CLASSES, self.window, -1)
        return {"x": x.astype(np.float32)} | meta(**{name: values.ravel() for name, values in drawn.items()})

    def _drift_db(self, rng: np.random.Generator) -> Array:
        """Return the slow wander of the upstream line, an Ornstein-Uhlenbeck process."""
        kept = math.exp(-self.poll_h / _DRIFT_HOURS)
        drift_db = self.input_drift_db * rng.standard_normal((self.window, CLASSES))
        drift_db[1:] *= math.sqrt(1 - kept**2)
        for poll in range(1, self.window):
            drift_db[poll] += kept * drift_db[poll - 1]
        return drift_db.T

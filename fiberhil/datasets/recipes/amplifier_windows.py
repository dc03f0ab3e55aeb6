"""What the recipes of one amplifier's telemetry share: a design, its operating ranges, and polling a unit."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import ASCENDING, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import AMPLIFIER_CLASSES, AMPLIFIER_FAULTS, WEARING
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import Array, to_db
from fiberhil.datasets.class_names import NORMAL
from fiberhil.datasets.contents import Description
from fiberhil.datasets.recipes.base import Recipe
from fiberhil.datasets.recipes.classes import ClassNames, checked_classes
from fiberhil.datasets.recipes.scenarios import given_as_file_or_table
from fiberhil.datasets.splits import SplitShares
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, ChannelPlan, Operation, controller, loop
from fiberhil.simulator.edfa.hardware import MAX_SEVERITY_DB
from fiberhil.simulator.edfa.scenario import AmplifierScenario

_LOWEST_LEVEL_DB = -80
_BATCH_POLLS = 2000  # of each class

Severity = Annotated[float, within(0, MAX_SEVERITY_DB)]
Level = Annotated[float, within(_LOWEST_LEVEL_DB, 60)]
Temperature = Annotated[float, within(-10, 70)]


class Conditions(NamedTuple):
    """How a unit is run. Each is one value, or an array that spreads to (windows, polls).

    `input_mw` has the channels as a further axis.
    """

    gain_db: Array | float
    tilt_db: Array | float
    case_c: Array | float
    input_mw: Array


class Polled(NamedTuple):
    readings: Array  # (windows, polls, features)
    true_gain_db: Array  # (windows, polls)


def wear_row(wears: Mapping[str, float]) -> Array:
    """Turn the dB of some built-in faults, by name, into one value for each of `WEARING`."""
    return np.array([wears.get(name, 0.0) for name in WEARING])


def poll_windows(unit: Amplifier, wear_db: Array, conditions: Conditions, rng: np.random.Generator) -> Polled:
    """Run a unit through some windows, and read it at each poll. `wear_db` is (windows, polls, `WEARING`)."""
    shape = wear_db.shape[:2]
    polls_a_window = shape[1]
    poll_count = shape[0] * polls_a_window

    def at_each_poll(values: Array | float) -> Array:
        return np.broadcast_to(values, shape).ravel()

    settings = np.repeat(controller.settings_for(Operation()), poll_count)
    settings["gain_db"] = at_each_poll(conditions.gain_db)
    settings["tilt_db"] = at_each_poll(conditions.tilt_db)
    steps = unit.steps(settings, wear_db.reshape(poll_count, -1), at_each_poll(conditions.case_c))
    steps["restart"][::polls_a_window] = 1  # no window depends on the one before it
    channel_count = conditions.input_mw.shape[-1]
    input_mw = np.broadcast_to(conditions.input_mw, (*shape, channel_count)).reshape(poll_count, -1)

    response = loop.settle(unit.optics, steps, input_mw)
    readings = unit.read(response, rng).reshape(*shape, -1).astype(np.float32)
    true_gain_db = to_db(np.average(response.gain, axis=1, weights=input_mw)).reshape(shape)
    return Polled(readings, true_gain_db)


def stored_design(design: AmplifierDesign) -> dict[str, Any]:
    """Return a design's keys for a stored recipe. A fiber's table is named without its folder, and with a checksum."""
    keys: dict[str, Any] = {"amplifier": design.model_dump(mode="json")}
    if design.fiber.table:
        keys["amplifier"]["fiber"]["table"] = design.fiber.table.name
        keys["fiber_sha256"] = _fiber_checksum(design)
    return keys


def check_fiber_table(design: AmplifierDesign, stored_sha256: str | None) -> None:
    """Refuse a stored recipe whose fiber's table has been replaced by another of the same name."""
    if stored_sha256 and design.fiber.table and stored_sha256 != _fiber_checksum(design):
        raise InputError(
            f"{design.fiber.table} is not the table that this recipe was stored with; "
            "put that one there, or leave out fiber_sha256"
        )


def _fiber_checksum(design: AmplifierDesign) -> str:
    fiber = design.fiber.spectra
    spectra = np.stack([fiber.wavelength_nm, fiber.absorption_db_per_m, fiber.gain_db_per_m])
    return hashlib.sha256(spectra.tobytes()).hexdigest()


class AmplifierWindows(Recipe):
    """The base of the recipes that poll one amplifier. A round has as many windows as there are classes."""

    classes: ClassNames = AMPLIFIER_CLASSES
    amplifier: AmplifierDesign = AmplifierDesign()
    channels: ChannelPlan = ChannelPlan()
    # A scenario, such as a twin, whose amplifier and channels replace the two above.
    scenario: Annotated[AmplifierScenario, given_as_file_or_table(AmplifierScenario)] | None = None
    splits: SplitShares = SplitShares(train=2905, validation=726, test=1432)  # as in the ITST paper
    window: Annotated[int, within(1, 2000)] = 40
    # Left out, these two span the amplifier's ranges, or what a twin was fitted on.
    # Gain goes in steps of 1 dB from its lowest value.
    gain_db: Annotated[tuple[Level, Level], ASCENDING] | None = None
    input_dbm: Annotated[tuple[Level, Level], ASCENDING] | None = None
    fiber_sha256: str | None = None  # only a recipe that was read back from a dataset has this

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.class_names[0] != NORMAL:
            raise InputError(f'classes must begin with "{NORMAL}", and name each fault once')
        if self.scenario and self.model_fields_set & {"amplifier", "channels"}:
            raise InputError("give either scenario, or amplifier and channels")
        check_fiber_table(self.design, self.fiber_sha256)
        self.check_designs()
        return self

    def check_designs(self) -> None:
        self.check_design(self.design, self.channel_plan)

    def check_design(self, design: AmplifierDesign, channels: ChannelPlan) -> None:
        """Refuse a design that cannot be run with these channels, or at the recipe's gains and inputs."""
        design.require_two_stages("a recipe of amplifier windows")
        design.check_channels(channels)
        in_range("gain_db", self.gain_range_db(design), design.gain_min_db, design.gain_max_db)
        in_range("input_dbm", self.input_range_dbm(design), _LOWEST_LEVEL_DB, design.input_max_dbm)

    @property
    def own_fault_names(self) -> tuple[str, ...]:
        return ()

    @functools.cached_property
    def class_names(self) -> tuple[str, ...]:
        """The classes, in their proper spelling."""
        return checked_classes(self.classes, tuple(AMPLIFIER_FAULTS), self.own_fault_names)

    @property
    def design(self) -> AmplifierDesign:
        return (self.scenario or self).amplifier

    @property
    def channel_plan(self) -> ChannelPlan:
        return (self.scenario or self).channels

    def gain_range_db(self, design: AmplifierDesign) -> tuple[float, float]:
        return self.gain_db or design.calibration.fitted_gain_db or (design.gain_min_db, design.gain_max_db)

    def input_range_dbm(self, design: AmplifierDesign) -> tuple[float, float]:
        design_range_dbm = (design.input_min_dbm, design.input_max_dbm)
        return self.input_dbm or design.calibration.fitted_input_dbm or design_range_dbm

    def gains_db(self, design: AmplifierDesign) -> Array:
        lowest_db, highest_db = self.gain_range_db(design)
        return lowest_db + np.arange(int(highest_db - lowest_db) + 1)

    @property
    def tilt_range_db(self) -> tuple[float, float]:
        return (0.0, 0.0)

    @property
    def note(self) -> str:
        design = self.design
        outside = design.calibration.outside(
            self.gain_range_db(design), self.tilt_range_db, self.input_range_dbm(design)
        )
        return ". ".join(filter(None, [super().note, outside]))

    @property
    def default_count(self) -> int:
        return self.round_size * self.splits.period

    @property
    def round_size(self) -> int:
        return len(self.class_names)

    @property
    def batch_size(self) -> int:
        return self.round_size * max(_BATCH_POLLS // self.window, 1)

    def resolved(self) -> dict[str, Any]:
        settings = super().resolved() | stored_design(self.design)
        settings["classes"] = list(self.class_names)
        settings["scenario"] = None  # its amplifier and channels are all that is used
        settings["channels"] = self.channel_plan.model_dump(mode="json")
        settings["gain_db"] = list(self.gain_range_db(self.design))
        settings["input_dbm"] = list(self.input_range_dbm(self.design))
        return settings

    def describe(self) -> Description:
        return Description(
            "telemetry-windows", self.class_names, FEATURE_NAMES, "simulated", self.resolved(), self.seed
        )

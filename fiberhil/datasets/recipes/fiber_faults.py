"""Draw fiber faults from a recipe's `[faults]` table, which changes the built-in faults and defines new ones."""

import math
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import ConfigDict, Field, field_validator, model_validator

from fiberhil.core.checks import fold
from fiberhil.core.config import ASCENDING, Config, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import EVENT_KINDS, FIBER_CLASSES, FIBER_FAULTS, NO_REFLECTION
from fiberhil.datasets.class_names import NORMAL, built_in_name
from fiberhil.datasets.recipes.base import Share
from fiberhil.datasets.recipes.random_links import Place
from fiberhil.simulator.glass import FIBER_TYPES, bend_loss_at
from fiberhil.simulator.otdr.network import CODE, Network, Row, point
from fiberhil.simulator.otdr.parts import Length, Loss, Wavelengths, mirror_loss_db
from fiberhil.simulator.otdr.stretches import with_changed_stretch

Reflectance = Annotated[float, within(-90, 0)]
Radius = Annotated[float, within(2, 60)]
BackscatterChange = Annotated[float, within(-15, 15)]

# The simulator knows only the built-in kinds. A recipe's own fault takes this code there, which no other event has.
OWN_FAULT_CODE = CODE[NORMAL]


class FaultRanges(Config):
    """The ranges from which one fault is drawn, evenly. The loss is that at the recipe's first wavelength."""

    loss_db: Annotated[tuple[Loss, Loss], ASCENDING] = (0.0, 0.0)
    reflectance_db: Annotated[tuple[Reflectance, Reflectance], ASCENDING] = (-70.0, -55.0)
    reflective_share: Share = 0.0
    # With a length, the loss is spread along it, and that fiber may scatter more or less than the rest.
    length_m: Annotated[tuple[Length, Length], ASCENDING] | None = None
    backscatter_change_db: Annotated[tuple[BackscatterChange, BackscatterChange], ASCENDING] = (0.0, 0.0)
    like_a_bend: bool = False  # its loss then grows with wavelength

    @field_validator("loss_db", "reflectance_db", "length_m", "backscatter_change_db", mode="before")
    @classmethod
    def _one_number_is_a_range(cls, value: Any) -> Any:
        if isinstance(value, int | float):
            return (value, value)
        return value


class DrawnFault(NamedTuple):
    """One fault on one link. `length_m` is 0 for a fault at a point, and `bend_radius_mm` for one that is no bend."""

    kind: str
    place: Place
    loss_db: float = 0.0
    reflectance_db: float = NO_REFLECTION
    bend_radius_mm: float = 0.0
    length_m: float = 0.0
    backscatter_change_db: float = 0.0

    @property
    def code(self) -> int:
        """The fault's kind, as the simulator's tables hold it."""
        return CODE.get(self.kind, OWN_FAULT_CODE)

    def added_to(self, network: Network, light: Wavelengths) -> Network:
        """Return the network with this fault."""
        loss_db = self._loss_db(network, light)
        if not self.length_m:
            return network.with_rows([self._row(loss_db)])
        branch, start_m = self.place
        marked = network.with_rows([self._row(0.0)])
        return with_changed_stretch(
            marked, branch, start_m, self.length_m, loss_db, self.backscatter_change_db
        )

    def at_a_point(self, network: Network) -> "DrawnFault":
        """Return the fault with all of its loss at its start. A spread fault is labelled as this one would be."""
        if not self.length_m:
            return self
        room_m = network.span_m(self.place.branch)[1] - self.place.position_m
        loss_db = self.loss_db * min(room_m / self.length_m, 1.0)
        return self._replace(length_m=0.0, loss_db=loss_db)

    def _row(self, loss_db: float) -> Row:
        return point(self.place.branch, self.place.position_m, self.code, loss_db, self.reflectance_db)

    def _loss_db(self, network: Network, light: Wavelengths) -> float:
        if not self.bend_radius_mm or light.shot_nm == light.stated_nm:
            return self.loss_db
        fiber = FIBER_TYPES[network.fiber_type(*self.place)]
        return bend_loss_at(light.shot_nm, self.loss_db, light.stated_nm, fiber, self.bend_radius_mm)


class FaultTable(Config):
    """A recipe's `[faults]`: the range of bend radii, and a table for each fault that it changes or defines."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, FaultRanges] = Field(init=False)

    # Taps and bends share this range, and so their dependence on wavelength.
    radius_mm: Annotated[tuple[Radius, Radius], ASCENDING] = (7.5, 15.0)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """Any name is allowed here. Built-in ones get their proper spelling."""
        if not isinstance(data, dict):
            return data
        spelt = {}
        for key, value in data.items():
            spelt[built_in_name(str(key), ("radius_mm", *EVENT_KINDS)) or key] = value
        if len({fold(str(key)) for key in spelt}) < len(data):
            raise InputError("a key is given twice, in two spellings")
        return spelt

    @model_validator(mode="after")
    def _faults_make_sense(self) -> Self:
        for name, ranges in self.given.items():
            if name in EVENT_KINDS and name not in FIBER_CLASSES[1:]:
                raise InputError(f"{name} is a part of a healthy link; give your fault another name")
            if any(ranges.backscatter_change_db) and not ranges.length_m:
                raise InputError(f"{name} has backscatter_change_db, which needs length_m")
            if name == "cut" and ranges.length_m:
                raise InputError("a cut lies at one point, so it has no length_m")
            if name not in FIBER_FAULTS and not _has_an_effect(self.ranges_of(name)):
                raise InputError(f"{name} needs loss_db, reflectance_db or backscatter_change_db")
        return self

    @property
    def given(self) -> dict[str, FaultRanges]:
        """The tables that the recipe gives, by the fault's name."""
        return self.model_extra or {}

    @property
    def own_names(self) -> tuple[str, ...]:
        """The faults that are not built in, in alphabetical order."""
        return tuple(sorted(name for name in self.given if name not in FIBER_FAULTS))

    def ranges_of(self, name: str, **defaults: Any) -> FaultRanges:
        """Return a fault's ranges: the keys that were given, over `defaults`, over its built-in ones."""
        given = self.given.get(name, FaultRanges()).model_dump(exclude_unset=True)
        if name not in FIBER_FAULTS:
            usual: dict[str, Any] = {"reflective_share": float("reflectance_db" in given)}
        else:
            kind = FIBER_FAULTS[name]
            usual = {
                "loss_db": kind.loss_range_db,
                "reflectance_db": kind.reflectance_range_db,
                "reflective_share": kind.reflective_share,
                "like_a_bend": kind.is_bend,
            }
        return FaultRanges(**(usual | defaults | given))

    def draw(self, kind: str, ranges: FaultRanges, place: Place, rng: np.random.Generator) -> DrawnFault:
        """Draw one fault of this kind."""
        loss_share, reflectance_share, radius_share, reflection_chance = rng.random(4).tolist()
        reflectance_db = NO_REFLECTION
        if reflection_chance < ranges.reflective_share:
            reflectance_db = _part_way(ranges.reflectance_db, reflectance_share)

        loss_db = _part_way(ranges.loss_db, loss_share)
        built_in = FIBER_FAULTS.get(kind)
        if built_in and built_in.loss_db == math.inf:
            loss_db = math.inf
        elif built_in and built_in.loss_db is None and not built_in.is_bend:
            loss_db += mirror_loss_db(reflectance_db)  # a reflector also loses what it sends back

        fault = DrawnFault(kind, place, loss_db, reflectance_db)
        if ranges.like_a_bend:
            fault = fault._replace(bend_radius_mm=_part_way(self.radius_mm, radius_share))
        if ranges.length_m:
            fault = fault._replace(
                length_m=rng.uniform(*ranges.length_m),
                backscatter_change_db=rng.uniform(*ranges.backscatter_change_db),
            )
        return fault


def second_class(faults: list[DrawnFault]) -> str:
    """Return the class of the second fault, or an empty name if there is none."""
    if len(faults) < 2:
        return ""
    return faults[1].kind


def _has_an_effect(ranges: FaultRanges) -> bool:
    return any((*ranges.loss_db, *ranges.backscatter_change_db, ranges.reflective_share))


def _part_way(span: tuple[float, float], share: float) -> float:
    low, high = span
    return low + share * (high - low)

"""What the OTDR recipes share: their classes and faults, their instruments, and a scenario in place of random links."""

import functools
import random
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.config import ASCENDING, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.datasets.class_names import NORMAL
from fiberhil.datasets.recipes import classes as class_rules
from fiberhil.datasets.recipes.base import Recipe, Share
from fiberhil.datasets.recipes.classes import ClassNames
from fiberhil.datasets.recipes.fiber_faults import DrawnFault, FaultRanges, FaultTable
from fiberhil.datasets.recipes.random_links import PLACES, Place
from fiberhil.datasets.recipes.ranges import Table, draw_settings, with_ranges
from fiberhil.datasets.recipes.scenarios import given_as_file_or_table
from fiberhil.simulator.otdr import LinkScenario
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.receiver import Receiver

Pulses = Annotated[float, within(0.01, 10_000)]
PulseRange = Annotated[tuple[Pulses, Pulses], ASCENDING]


class OtdrRecipe(Recipe):
    """The base of the recipes that shoot an OTDR into a link."""

    # The keys that a scenario replaces.
    SET_BY_SCENARIO: ClassVar[tuple[str, ...]] = ()
    # By fault, the keys in which this recipe differs from the fault's built-in ranges.
    FAULT_DEFAULTS: ClassVar[dict[str, dict[str, Any]]] = {}

    classes: ClassNames = FIBER_CLASSES
    healthy_share: Share | None = None
    faults: FaultTable = FaultTable()
    place: Annotated[str, named("place", PLACES)] = "anywhere"
    # Each fault gets another, of another class, so many pulse lengths after it.
    second_fault: bool = False
    second_fault_pulses: PulseRange = (2.0, 10.0)
    vary_instruments: bool = False  # each link then has an instrument drawn widely around its profile
    receiver: Annotated[Table, with_ranges(Receiver)] | None = None  # values or ranges, over the profile's
    # Its link, without its faults, and its OTDR. Groups then differ only in their ripple.
    scenario: Annotated[LinkScenario, given_as_file_or_table(LinkScenario)] | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        class_rules.check_healthy_share(self.class_names, self.healthy_share)
        if self.second_fault:
            class_rules.check_second_fault(self.class_names)
        if self.scenario is None:
            return self
        clashing = [key for key in self.SET_BY_SCENARIO if key in self.model_fields_set]
        if clashing:
            raise InputError(
                f"the scenario gives the link and the OTDR, so {', '.join(clashing)} would not be used; "
                "set that in the scenario, and leave it out of the recipe"
            )
        has_splitter = len(self.scenario.network().parents) > 1
        if self.place == "behind-splitter" and not has_splitter:
            raise InputError('place = "behind-splitter" needs a scenario whose link has a splitter')
        return self

    @functools.cached_property
    def class_names(self) -> tuple[str, ...]:
        """The classes, in their proper spelling."""
        return class_rules.checked_classes(self.classes, FIBER_CLASSES, self.faults.own_names)

    @functools.cached_property
    def own(self) -> LinkScenario | None:
        """The scenario without its faults."""
        if self.scenario is None:
            return None
        return self.scenario.updated(fault=())

    @functools.cached_property
    def _fault_ranges(self) -> dict[str, FaultRanges]:
        ranges = {}
        for name in self.class_names:
            if name != NORMAL:
                ranges[name] = self.faults.ranges_of(name, **self.FAULT_DEFAULTS.get(name, {}))
        return ranges

    @property
    def has_spread_faults(self) -> bool:
        return any(ranges.length_m for ranges in self._fault_ranges.values())

    def resolved(self) -> dict[str, Any]:
        settings = super().resolved()
        settings["classes"] = list(self.class_names)
        settings["faults"] = {"radius_mm": list(self.faults.radius_mm)}
        for name, ranges in self._fault_ranges.items():
            settings["faults"][name] = ranges.model_dump(mode="json")
        if self.own:
            settings["scenario"] = self.own.model_dump(mode="json")
            if self.own.receiver:  # only the keys that it gives replace those of the profile
                settings["scenario"]["receiver"] = self.own.receiver.model_dump(
                    mode="json", exclude_unset=True
                )
            for key in self.SET_BY_SCENARIO:
                del settings[key]
        return settings

    def with_receiver_keys(self, receiver: Receiver, draws: random.Random) -> Receiver:
        """Return the receiver with the keys of `[receiver]`, drawn where they are ranges."""
        if not self.receiver:
            return receiver
        return receiver.changed_by(draw_settings(Receiver, self.receiver, draws.random))

    def draw_fault(self, kind: str, place: Place, rng: np.random.Generator) -> DrawnFault:
        if kind == NORMAL:
            return DrawnFault(kind, place)
        return self.faults.draw(kind, self._fault_ranges[kind], place, rng)

    def draw_faults_at(
        self, kind: str, place: Place, network: Network, pulse_m: float, rng: np.random.Generator
    ) -> list[DrawnFault]:
        """Return the fault of this kind and, if the recipe asks for one, the second fault behind it."""
        if kind == NORMAL or not self.second_fault:
            return [self.draw_fault(kind, place, rng)]
        kinds = [kind, class_rules.another_fault(self.class_names, kind, rng)]
        if kind == "cut":  # nothing shows behind a cut
            kinds.reverse()
        second_m = place.position_m + pulse_m * rng.uniform(*self.second_fault_pulses)
        second_m = min(second_m, network.span_m(place.branch)[1])
        second_place = Place(place.branch, second_m)
        return [self.draw_fault(kinds[0], place, rng), self.draw_fault(kinds[1], second_place, rng)]

"""Whole traces of random links and PONs, through random instruments."""

import functools
import random
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from fiberhil.core.checks import one_of
from fiberhil.core.config import ASCENDING, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import EVENT_KINDS
from fiberhil.core.trace import pulse_length_m
from fiberhil.core.units import Array, to_trace_db
from fiberhil.datasets.class_names import NORMAL
from fiberhil.datasets.contents import Batch, Description, labels, meta
from fiberhil.datasets.recipes import random_instruments as instruments
from fiberhil.datasets.recipes.base import Purpose, Share
from fiberhil.datasets.recipes.fiber_faults import DrawnFault, second_class
from fiberhil.datasets.recipes.field_parts import with_field_parts
from fiberhil.datasets.recipes.labelled_shots import ShotSetup, shoot
from fiberhil.datasets.recipes.otdr_recipe import OtdrRecipe
from fiberhil.datasets.recipes.random_habits import ShotScale, with_random_habits
from fiberhil.datasets.recipes.random_links import log_uniform, random_link, random_place
from fiberhil.simulator.glass import glass
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.labels import LABELS
from fiberhil.simulator.otdr.parts import MAX_RATIO, splitter_loss_db
from fiberhil.simulator.otdr.profiles import PROFILES
from fiberhil.simulator.otdr.receiver import Averaging, PulseWidth
from fiberhil.simulator.otdr.scenario import Profile, Wavelength
from fiberhil.simulator.otdr.synthesis import Settings

# Only links of these lengths may be PONs.
_SHORTEST_PON_M = 300.0
_LONGEST_PON_M = 30_000.0
# What an engineer adds to the fiber's own loss, to judge which pulse will reach the end. Both are assumed.
_SPLICE_ALLOWANCE_DB_PER_KM = 0.03
_CONNECTOR_ALLOWANCE_DB = 1.0
_BATCH_POINTS = 2**22
_USUAL_PULSES_NS = (5, 10, 20, 30, 50, 100, 200, 300, 500, 1000, 2500, 5000, 10_000, 20_000)

Length = Annotated[float, within(20, 300_000)]
FaultCount = Annotated[int, within(0, 100)]
Ratio = Annotated[int, within(2, MAX_RATIO)]
NOT_EMPTY = Field(min_length=1)


class _Acquisition(NamedTuple):
    """A healthy link with an OTDR on it, and the facts about them that the simulator does not keep."""

    setup: ShotSetup
    profile: str
    averaging_s: float
    split_ratio: int


class _Sample(NamedTuple):
    """One trace. `events` has the columns `LABELS`, and the next two fields have an item for each of its rows."""

    level_db: Array
    reference_db: Array | None
    y: int
    facts: dict[str, Any]
    events: Array
    event_branches: list[str]
    event_lengths_m: Array


class OtdrTraces(OtdrRecipe):
    """Whole traces of random links, PONs and instruments, with any number of faults and every event labelled.

    Each trace is of a link of its own. `/y` is its nearest fault, and `/events` holds all its events.
    """

    SET_BY_SCENARIO = (
        "points",
        "length_m",
        "pon_share",
        "split_ratios",
        "field_parts",
        "no_fiber_share",
        "profiles",
        "wavelengths_nm",
        "pulse_widths_ns",
        "averaging_s",
        "vary_instruments",
        "receiver",
    )

    recipe: str = "otdr-traces"
    points: Annotated[int, within(256, 262_144)] = 16_384
    reference: bool = False  # also a healthy shot of the same link, with the same settings
    fault_count: Annotated[tuple[FaultCount, FaultCount], ASCENDING] = (0, 3)
    fault_kinds: Annotated[tuple[str, ...], NOT_EMPTY] | None = None  # left out, all the classes
    length_m: Annotated[tuple[Length, Length], ASCENDING] = (50.0, 160_000.0)
    pon_share: Share = 0.25
    split_ratios: Annotated[tuple[Ratio, ...], NOT_EMPTY] = (2, 4, 8, 16, 32, 64, 128)
    field_parts: bool = True  # reels, panels, more closures and attenuators
    no_fiber_share: Share = 0.02  # of shots, with at most a patch cord on the OTDR
    profiles: Annotated[tuple[Profile, ...], NOT_EMPTY] = tuple(name for name in PROFILES if name != "paper")
    vary_instruments: bool = True
    wavelengths_nm: Annotated[tuple[Wavelength, ...], NOT_EMPTY] = (1310.0, 1550.0, 1625.0, 1650.0)
    pulse_widths_ns: Annotated[tuple[PulseWidth, ...], NOT_EMPTY] = tuple(map(float, _USUAL_PULSES_NS))
    averaging_s: Annotated[tuple[Averaging, Averaging], ASCENDING] = (5.0, 180.0)
    # Only a recipe that was read back from a dataset has this. It names that file's codes, and changes nothing.
    event_kinds: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _classes_fit_traces(self) -> Self:
        if NORMAL not in self.class_names:
            raise InputError(f'classes must include "{NORMAL}", which is the class of a trace with no fault')
        self._checked_kinds()
        if self.healthy_share is not None and not self.fault_count[1]:
            raise InputError("healthy_share needs a fault_count that allows a fault")
        if self.place == "behind-splitter" and not self.scenario and not self._has_only_pons:
            raise InputError(
                'place = "behind-splitter" needs a pon_share of 1, a no_fiber_share of 0, '
                f"and a length_m within {_SHORTEST_PON_M:g} to {_LONGEST_PON_M:g} m"
            )
        return self

    @property
    def _has_only_pons(self) -> bool:
        shortest_m, longest_m = self.length_m
        has_pon_lengths = shortest_m >= _SHORTEST_PON_M and longest_m <= _LONGEST_PON_M
        return has_pon_lengths and self.pon_share == 1 and self.no_fiber_share == 0

    @property
    def default_count(self) -> int:
        return 10_000

    @property
    def batch_size(self) -> int:
        points = self.own.prepared()[1].grid.points if self.own else self.points
        return max(_BATCH_POINTS // points, 1)

    @functools.cached_property
    def _drawn_kinds(self) -> list[str]:
        return self._checked_kinds()

    def _checked_kinds(self) -> list[str]:
        faults = [name for name in self.class_names if name != NORMAL]
        return [one_of("fault", name, faults) for name in self.fault_kinds or faults]

    @functools.cached_property
    def _event_kinds(self) -> tuple[str, ...]:
        return (*EVENT_KINDS, *self.faults.own_names)

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | {"fault_kinds": self._drawn_kinds, "event_kinds": list(self._event_kinds)}

    def describe(self) -> Description:
        return Description(
            "otdr-traces", self.class_names, ("level_db",), "simulated", self.resolved(), self.seed
        )

    def make(self, start: int, stop: int) -> Batch:
        links = range(start, stop)
        samples = [self._make_sample(link) for link in links]
        batch = {"x": np.array([sample.level_db for sample in samples], np.float32)}
        if self.reference:
            batch["reference"] = np.array([sample.reference_db for sample in samples], np.float32)
        splits = [self.splits.place(link).split for link in links]
        batch |= labels([sample.y for sample in samples], np.arange(start, stop), splits)
        for name in samples[0].facts:
            batch |= meta(**{name: [sample.facts[name] for sample in samples]})
        return batch | self._event_arrays(links, samples)

    def _event_arrays(self, links: range, samples: list[_Sample]) -> Batch:
        table = np.concatenate([sample.events for sample in samples])
        events = dict(zip(LABELS, table.T, strict=True))
        events["sample"] = np.repeat(links, [len(sample.events) for sample in samples])
        events["kind"] = events["kind"].astype(np.int8)
        events["branch"] = np.array([name for sample in samples for name in sample.event_branches], "S12")
        events["visible"] = events["visible"].astype(bool)
        events["peak_visible"] = events["peak_visible"].astype(bool)
        if self.has_spread_faults:
            events["length_m"] = np.concatenate([sample.event_lengths_m for sample in samples])
        return {f"events/{name}": values for name, values in events.items()}

    def _make_sample(self, link: int) -> _Sample:
        rng = self.rng(Purpose.TRACES_LINK, link)
        fiber_key, instrument_seed = rng.integers(2**53, size=2).tolist()
        draws = random.Random(instrument_seed)
        acquisition = self._acquisition(fiber_key, draws)
        setup = acquisition.setup
        faults = self._draw_faults(setup, draws, rng)
        shot = shoot(setup, faults, rng)
        reference_db = shoot(setup, [], rng).level_db if self.reference else None

        lengths_m = np.zeros(len(shot.events))
        for fault, row in zip(faults, shot.fault_rows, strict=True):
            shot.events[row, net.KIND] = self._event_kinds.index(fault.kind)
            lengths_m[row] = fault.length_m
        branches = [setup.network.names[int(branch)] for branch in shot.events[:, net.BRANCH].tolist()]

        nearest_first = sorted(faults, key=lambda fault: fault.place.position_m)
        facts = {"fault_count": len(faults)} | _acquisition_facts(acquisition)
        if self.second_fault:
            facts["second_class"] = second_class(nearest_first)
        y = self.class_names.index(nearest_first[0].kind if faults else NORMAL)
        return _Sample(shot.level_db, reference_db, y, facts, shot.events, branches, lengths_m)

    def _draw_faults(
        self, setup: ShotSetup, draws: random.Random, rng: np.random.Generator
    ) -> list[DrawnFault]:
        fewest, most = self.fault_count
        if self.healthy_share is not None:
            if draws.random() < self.healthy_share:
                return []
            fewest = max(fewest, 1)
        pulse_m = pulse_length_m(setup.settings.pulse_width_ns, setup.settings.group_index)
        faults = []
        for kind in draws.choices(self._drawn_kinds, k=draws.randint(fewest, most)):
            place = random_place(setup.network, rng, self.place)
            faults += self.draw_faults_at(kind, place, setup.network, pulse_m, rng)
        return faults

    def _acquisition(self, fiber_key: int, draws: random.Random) -> _Acquisition:
        if self.own is None:
            return self._random_acquisition(fiber_key, draws)
        network, settings, response = self.own.prepared()
        setup = ShotSetup(network, settings, response, fiber_key, settings.wavelength_nm)
        split_ratio = network.split_ratio(network.longest_branch)
        return _Acquisition(setup, self.own.otdr.profile, self.own.otdr.averaging_s, split_ratio)

    def _random_acquisition(self, fiber_key: int, draws: random.Random) -> _Acquisition:
        length_m = log_uniform(draws, *self.length_m)
        split_ratio = 1
        if _SHORTEST_PON_M <= length_m <= _LONGEST_PON_M and draws.random() < self.pon_share:
            split_ratio = draws.choice(self.split_ratios)
        profile = draws.choice(self.profiles)
        averaging_s = log_uniform(draws, *self.averaging_s)
        wavelength_nm = draws.choice(self.wavelengths_nm)
        group_index = glass(wavelength_nm).group_index

        receiver = PROFILES[profile]
        loss_db = _expected_loss_db(wavelength_nm, length_m, split_ratio)
        offered_ns = sorted(self.pulse_widths_ns)

        def spare_db(pulse_ns: float) -> float:
            return PROFILES[profile].range_db(pulse_ns, averaging_s) - loss_db

        spacing_m = instruments.random_spacing_m(draws, length_m, self.points)
        pulse_ns = instruments.random_pulse_ns(draws, offered_ns, spacing_m, self.points, length_m, spare_db)
        pulse_m = pulse_length_m(pulse_ns, group_index)
        if self.vary_instruments:
            receiver = instruments.random_receiver(draws, receiver, pulse_ns)
            scale = ShotScale(pulse_ns, averaging_s, spacing_m * self.points, length_m, loss_db)
            receiver = with_random_habits(draws, receiver, scale)
        receiver = self.with_receiver_keys(receiver, draws)

        if draws.random() < self.no_fiber_share:
            length_m = pulse_m * log_uniform(draws, 0.001, 1)
            split_ratio = 1
        network = random_link(fiber_key, wavelength_nm, length_m, split_ratio)
        if self.field_parts:
            network = with_field_parts(network, draws, pulse_m)
        padding_m = pulse_length_m(receiver.padding_ns, group_index)
        grid = instruments.random_grid(draws, spacing_m, self.points, pulse_m, length_m, padding_m)
        setup = ShotSetup(
            network=network.connected(receiver.front_reflectance_db),
            settings=Settings(wavelength_nm, pulse_ns, group_index, grid),
            response=receiver.response(wavelength_nm, pulse_ns, averaging_s, group_index),
            fiber_key=fiber_key,
            stated_nm=wavelength_nm,
        )
        return _Acquisition(setup, profile, averaging_s, split_ratio)


def _expected_loss_db(wavelength_nm: float, length_m: float, split_ratio: int) -> float:
    """Estimate how far the trace falls along a link. Behind a splitter, all the branches add to the backscatter."""
    attenuation_db_per_km = glass(wavelength_nm).attenuation_db_per_km + _SPLICE_ALLOWANCE_DB_PER_KM
    loss_db = attenuation_db_per_km * length_m / 1e3 + _CONNECTOR_ALLOWANCE_DB
    if split_ratio > 1:
        loss_db += splitter_loss_db(split_ratio) - float(to_trace_db(split_ratio))
    return loss_db


def _acquisition_facts(acquisition: _Acquisition) -> dict[str, Any]:
    setup = acquisition.setup
    return {
        "profile": acquisition.profile,
        "wavelength_nm": setup.settings.wavelength_nm,
        "pulse_width_ns": setup.settings.pulse_width_ns,
        "spacing_m": setup.settings.grid.spacing_m,
        "start_m": setup.settings.grid.start_m,
        "group_index": setup.settings.group_index,
        "averaging_s": acquisition.averaging_s,
        "noise_db": to_trace_db(setup.response.sigma) + setup.response.shift_db,
        "length_m": setup.network.length_m,
        "split_ratio": acquisition.split_ratio,
    }

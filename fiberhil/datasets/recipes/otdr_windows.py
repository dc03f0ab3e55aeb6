"""Windows of 30 samples, cut from synthesized traces of the OTDR papers' PON."""

import functools
import random
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from fiberhil.core.config import ASCENDING, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import NO_REFLECTION
from fiberhil.core.trace import pulse_length_m
from fiberhil.core.units import Array, from_trace_db
from fiberhil.datasets import windows
from fiberhil.datasets.class_names import NORMAL
from fiberhil.datasets.contents import Batch, Description, labels, meta
from fiberhil.datasets.recipes.base import Purpose
from fiberhil.datasets.recipes.classes import ClassNames, classes_of_round, name_column
from fiberhil.datasets.recipes.fiber_faults import DrawnFault, second_class
from fiberhil.datasets.recipes.labelled_shots import LabelledShot, ShotSetup, shoot
from fiberhil.datasets.recipes.otdr_recipe import OtdrRecipe, PulseRange
from fiberhil.datasets.recipes.random_instruments import NOMINAL_GROUP_INDEX, random_receiver
from fiberhil.datasets.recipes.random_links import Place, random_link, random_place
from fiberhil.datasets.splits import SplitShares
from fiberhil.simulator.glass import glass
from fiberhil.simulator.otdr import network as net
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.labels import LABELS
from fiberhil.simulator.otdr.network import Network
from fiberhil.simulator.otdr.parts import MAX_RATIO
from fiberhil.simulator.otdr.profiles import PROFILES
from fiberhil.simulator.otdr.receiver import Receiver
from fiberhil.simulator.otdr.scenario import Profile, Wavelength
from fiberhil.simulator.otdr.synthesis import Settings, synthesize

# Only the stretch before a window is synthesized: long enough for the filters and the nearer tails.
_RUN_IN_SAMPLES = 1000
# No part of the link lies this close to a window's fault, in pulse lengths.
_CLEAR_PULSES_BEFORE = 12
_CLEAR_PULSES_AFTER = 4
_PLACE_TRIES = 50
_BATCH_WINDOWS = 4000
_PROFILE_TYPE = f"S{max(map(len, PROFILES))}"
_LABELS_IN_META = ("position_m", "true_loss_db", "apparent_loss_db", "reflectance_db")


def _as_a_list(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    return (value,)


Snr = Annotated[float, within(-10, 50)]
SplitRatio = Annotated[int, within(1, MAX_RATIO)]
ONE_OR_SEVERAL = BeforeValidator(_as_a_list)


class OtdrWindows(OtdrRecipe):
    """The OTDR papers' windows of 30 samples, 8 classes, at an SNR of 0 to 30 dB.

    A round is one window of each class, on a link of its own. Place and SNR are drawn alike in every class.
    """

    LINKS: ClassVar[Purpose] = Purpose.WINDOWS_LINK
    SET_BY_SCENARIO = ("profile", "wavelength_nm", "pulse_width_ns", "length_m", "split_ratio")
    # In an access network many splices are mechanical. Their gel leaves a weak reflection, as the papers' data shows.
    FAULT_DEFAULTS: ClassVar[dict[str, dict[str, Any]]] = {"bad-splice": {"reflective_share": 0.75}}

    recipe: str = "otdr-windows"
    # The links take each of several profiles, or of several split ratios, equally often.
    profile: Annotated[tuple[Profile, ...], Field(min_length=1), ONE_OR_SEVERAL] = ("paper",)
    split_ratio: Annotated[tuple[SplitRatio, ...], Field(min_length=1), ONE_OR_SEVERAL] = (128,)
    wavelength_nm: Wavelength = 1650.0
    second_wavelength_nm: Wavelength | None = None
    pulse_width_ns: Annotated[float, within(1, 1000)] = 10.0
    length_m: Annotated[float, within(2000, 100_000)] = 14_000.0
    snr_db: Annotated[tuple[Snr, Snr], ASCENDING] = (0.0, 30.0)
    second_fault_pulses: PulseRange = (0.5, 1.2)  # so that both faults begin within the window

    @model_validator(mode="after")
    def _has_a_splitter_if_needed(self) -> Self:
        if self.place == "behind-splitter" and max(self.split_ratio) == 1:
            raise InputError('place = "behind-splitter" needs a split_ratio of 2 or more')
        return self

    @property
    def default_count(self) -> int:
        return 128_000  # as in the multiscale paper

    @property
    def round_size(self) -> int:
        return len(self.classes_of_round(0))

    @property
    def batch_size(self) -> int:
        return self.round_size * max(_BATCH_WINDOWS // self.round_size, 1)

    def classes_of_round(self, rank: int) -> tuple[str, ...]:
        return classes_of_round(self.class_names, self.healthy_share, rank)

    def describe(self) -> Description:
        features = ("level", "second_wavelength_level")[: len(self._wavelengths_nm)]
        return Description(
            "otdr-windows", self.class_names, features, "simulated", self.resolved(), self.seed
        )

    def make(self, start: int, stop: int) -> Batch:
        return self.from_rounds(start, stop, self._make_round)

    @functools.cached_property
    def _wavelengths_nm(self) -> list[float]:
        wavelengths_nm = [self.own.otdr.wavelength_nm if self.own else self.wavelength_nm]
        if self.second_wavelength_nm:
            wavelengths_nm.append(self.second_wavelength_nm)
        return wavelengths_nm

    @functools.cached_property
    def _pulse_ns(self) -> float:
        return self.own.otdr.pulse_width_ns if self.own else self.pulse_width_ns

    @functools.cached_property
    def _pulse_m(self) -> float:
        return pulse_length_m(self._pulse_ns, NOMINAL_GROUP_INDEX)

    def _make_round(self, link: int) -> Batch:
        rng = self.rng(self.LINKS, link)
        fiber_key = int(rng.integers(2**53))
        profile, receiver = self._instrument(link, fiber_key)
        setups = [
            self._setup(link, fiber_key, receiver, wavelength_nm) for wavelength_nm in self._wavelengths_nm
        ]
        network = setups[0].network
        split, rank = self.splits.place(link)

        faults_by_window = []
        for kind in self.classes_of_round(rank):
            place = self._clear_place(network, rng)
            faults_by_window.append(self.draw_faults_at(kind, place, network, self._pulse_m, rng))
        first_faults = [faults[0] for faults in faults_by_window]
        snr_db = rng.uniform(*self.snr_db, len(first_faults))
        edge_samples = rng.uniform(*windows.EDGE_SAMPLES, len(first_faults))
        # Noise is set window by window, as if the averaging time were.
        noise_factors = from_trace_db(_natural_snr_db(setups[0], first_faults) - snr_db)

        shots_by_wavelength = []
        for setup in setups:
            cases = zip(faults_by_window, edge_samples, noise_factors, strict=True)
            shots_by_wavelength.append([_shoot_window(setup, *case, rng) for case in cases])

        y = [self.class_names.index(fault.kind) for fault in first_faults]
        facts = meta(snr_db=snr_db, edge_sample=edge_samples, profile=np.full(len(y), profile, _PROFILE_TYPE))
        facts |= self._fault_facts(network, faults_by_window, shots_by_wavelength[0])
        return windows.window_arrays(_levels_db(shots_by_wavelength)) | labels(y, link, split) | facts

    def _instrument(self, link: int, fiber_key: int) -> tuple[str, Receiver]:
        """Return the name of a link's profile, and its receiver."""
        if self.own:
            profile = self.own.otdr.profile
            receiver = self.own.instrument()
        else:
            profile = self.deal(Purpose.PROFILE, link, self.profile)
            receiver = PROFILES[profile]
        draws = random.Random(fiber_key + 1)  # the link itself is drawn from `fiber_key`
        if self.vary_instruments:
            receiver = random_receiver(draws, receiver, self._pulse_ns)
        return profile, self.with_receiver_keys(receiver, draws)

    def _setup(self, link: int, fiber_key: int, receiver: Receiver, wavelength_nm: float) -> ShotSetup:
        if self.own:
            network = self.own.network(wavelength_nm)
        else:
            split_ratio = self.deal(Purpose.SPLIT_RATIO, link, self.split_ratio)
            network = random_link(fiber_key, wavelength_nm, self.length_m, split_ratio, "reflector")
        first_nm = self._wavelengths_nm[0]
        spacing_m = pulse_length_m(self._pulse_ns, glass(first_nm).group_index) / windows.SAMPLES_A_PULSE
        group_index = glass(wavelength_nm).group_index
        # Each window puts its own grid in place of this one.
        settings = Settings(wavelength_nm, self._pulse_ns, group_index, Grid(0.0, spacing_m, 2))
        response = receiver.response(
            wavelength_nm, self._pulse_ns, receiver.reference_averaging_s, group_index
        )
        return ShotSetup(network, settings, response._replace(drift_db=0.0), fiber_key, first_nm)

    def _clear_place(self, network: Network, rng: np.random.Generator) -> Place:
        """Draw a place that no other event lies near. On a crowded link, the last try is taken."""
        before_m = _CLEAR_PULSES_BEFORE * self._pulse_m
        after_m = _CLEAR_PULSES_AFTER * self._pulse_m
        for _ in range(_PLACE_TRIES):
            place = random_place(network, rng, self.place)
            offsets_m = network.rows[:, net.POSITION_M] - place.position_m
            if not np.any((offsets_m > -before_m) & (offsets_m < after_m)):
                break
        return place

    def _fault_facts(
        self, network: Network, faults_by_window: list[list[DrawnFault]], shots: list[LabelledShot]
    ) -> Batch:
        fault_labels = np.array([shot.events[shot.fault_rows[0]] for shot in shots])
        truth = dict(zip(LABELS, fault_labels.T, strict=True))
        branches = [faults[0].place.branch for faults in faults_by_window]
        facts = {name: truth[name] for name in _LABELS_IN_META}
        facts["visible"] = truth["visible"].astype(bool)
        facts["branch"] = np.array([network.names[branch] for branch in branches], "S12")
        facts["split_ratio"] = np.array([network.split_ratio(branch) for branch in branches])
        if self.has_spread_faults:
            facts["fault_length_m"] = np.array([faults[0].length_m for faults in faults_by_window])
        if self.second_fault:
            facts["second_class"] = name_column(second_class(faults) for faults in faults_by_window)
        return meta(**facts)


def _natural_snr_db(setup: ShotSetup, faults: list[DrawnFault]) -> Array:
    """Return the SNR at each fault's place on the healthy link, with the instrument's own noise."""
    probe_code = net.CODE[NORMAL]
    probes = [net.point(*fault.place, probe_code, 0, NO_REFLECTION) for fault in faults]
    _, events = synthesize(setup.network.with_rows(probes), setup.settings, setup.response, 0, None)
    probed = events[events[:, net.KIND] == probe_code]
    rows = np.searchsorted(probed[:, net.POSITION_M], [fault.place.position_m for fault in faults])
    return probed[rows, LABELS.index("snr_db")]


def _shoot_window(
    setup: ShotSetup,
    faults: list[DrawnFault],
    edge_sample: float,
    noise_factor: float,
    rng: np.random.Generator,
) -> LabelledShot:
    """Shoot the run-in and the window, with the first fault's edge at `edge_sample` of the window."""
    spacing_m = setup.settings.grid.spacing_m
    start_m = float(faults[0].place.position_m - spacing_m * (edge_sample + _RUN_IN_SAMPLES))
    settings = setup.settings._replace(grid=Grid(start_m, spacing_m, _RUN_IN_SAMPLES + windows.SAMPLES))
    response = setup.response._replace(
        sigma=noise_factor * setup.response.sigma,
        offset=noise_factor * setup.response.offset,
        floor=noise_factor * setup.response.floor,
        shot_variance=noise_factor**2 * setup.response.shot_variance,
    )
    return shoot(setup._replace(settings=settings, response=response), faults, rng)


def _levels_db(shots_by_wavelength: list[list[LabelledShot]]) -> Array:
    """Return (windows, samples), or (windows, samples, 2) for two wavelengths."""
    levels_db = []
    for shots in shots_by_wavelength:
        levels_db.append(np.array([shot.level_db[_RUN_IN_SAMPLES:] for shot in shots]))
    if len(levels_db) == 1:
        return levels_db[0]
    return np.stack(levels_db, axis=-1)


class PonAttacks(OtdrWindows):
    """The two-stage paper's windows: normal and four attacks, with a settable share of normal ones."""

    LINKS: ClassVar[Purpose] = Purpose.ATTACKS_LINK

    recipe: str = "pon-attacks"
    classes: ClassNames = (NORMAL, "tap", "bend", "cut", "reflector")
    splits: SplitShares = SplitShares(train=6, validation=1, test=3)
    # Normal windows for each window of one attack. `healthy_share` replaces it.
    imbalance: Annotated[int, within(1, 1000)] = 4

    @model_validator(mode="after")
    def _one_healthy_share(self) -> Self:
        if self.healthy_share is not None and "imbalance" in self.model_fields_set:
            raise InputError("give either imbalance or healthy_share")
        return self

    @property
    def default_count(self) -> int:
        return 77_832  # as in the two-stage paper

    def classes_of_round(self, rank: int) -> tuple[str, ...]:
        if self.healthy_share is not None or NORMAL not in self.class_names:
            return super().classes_of_round(rank)
        return self.class_names + (NORMAL,) * (self.imbalance - 1)

    def resolved(self) -> dict[str, Any]:
        settings = super().resolved()
        if self.healthy_share is not None:
            del settings["imbalance"]
        return settings

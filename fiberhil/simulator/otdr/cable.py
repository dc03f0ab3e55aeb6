"""A cable scenario: many fibers through the same closures, shot from both ends through reels."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, FormatVersion, Seed, at_most, within
from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.simulator.glass import glass
from fiberhil.simulator.otdr import parts
from fiberhil.simulator.otdr.faults import FiberFault
from fiberhil.simulator.otdr.receiver import Receiver
from fiberhil.simulator.otdr.scenario import LinkScenario, Otdr, Wavelength

MAX_FIBERS = 6912
# These three are assumed. The first is the relative standard deviation from one length of fiber to the next.
_ATTENUATION_SPREAD = 0.015
_CONNECTOR_LOSS_RANGE_DB = (0.1, 0.4)
_CONNECTOR_REFLECTANCE_RANGE_DB = (-58.0, -50.0)
_LARGEST_SEED = 2**53

FiberNumber = Annotated[int, within(1, MAX_FIBERS)]
Place = Annotated[float, within(1, 300_000)]


class Cable(Config):
    """A cable's layout and the quality of its splices. The defaults are assumed."""

    fibers: FiberNumber = 12
    length_m: Place = 20_000.0
    closures_m: Annotated[tuple[Place, ...], at_most(200)] = (4000.0, 8100.0, 12_000.0, 16_200.0)
    reel_m: Annotated[float, within(0, 2500)] = 1000.0  # at each end; the files do not declare them
    splice_db: Annotated[float, within(0, 1)] = 0.03  # the mean loss of a sound splice
    # Unlike fibers scatter differently. This is the standard deviation that they add to a splice's one-way reading.
    mismatch_db: Annotated[float, within(0, 1)] = 0.06
    wavelengths_nm: Annotated[tuple[Wavelength, ...], at_most(4)] = ()  # left out, that of [otdr]
    # Pairs of fibers, each of which comes out at the other's number at the far end.
    crossed: tuple[tuple[FiberNumber, FiberNumber], ...] = ()


class CableFault(FiberFault):
    """A fault in one fiber of a cable. `position_m` counts from the first end, after its reel."""

    fiber: FiberNumber

    def behind(self, reel_m: float) -> FiberFault:
        """Return the fault as a link that starts with a reel of this length [m] would state it."""
        stated = self.model_dump(exclude={"fiber"}, exclude_unset=True)
        return FiberFault(**stated).updated(position_m=reel_m + (self.position_m or 0))


class CableScenario(Config):
    """Everything that `simulate` needs for a cable. `fiber_seed` draws its fibers and splices."""

    format_version: FormatVersion = 1
    fiber_seed: Seed = 0
    cable: Cable = Cable()
    otdr: Otdr = Otdr()
    receiver: Receiver | None = None
    fault: Annotated[tuple[CableFault, ...], at_most(10_000)] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        cable = self.cable
        crossed = list(itertools.chain(*cable.crossed))
        if (np.diff([0, *cable.closures_m, cable.length_m]) <= 0).any():
            raise InputError("closures_m must ascend, and lie before length_m")
        if len(set(crossed)) < len(crossed):
            raise InputError("a fiber is crossed twice")
        in_range("fiber", [*crossed, *(fault.fiber for fault in self.fault)], 1, cable.fibers)
        if any(fault.position_m is None for fault in self.fault):
            raise InputError("a cable's fault needs position_m")
        in_range("position_m", [fault.position_m or 0 for fault in self.fault], 0, cable.length_m)
        return self

    def link(self, fiber: int) -> LinkScenario:
        """Return the fiber with this number, counted from 1, with its reels and as seen from the first end."""
        rng = np.random.default_rng([fiber, self.fiber_seed])
        link = self._spliced_sections(rng)
        reel_m = self.cable.reel_m
        if reel_m:
            reel = parts.Fiber(length_m=reel_m)
            link = [reel, _drawn_connector(rng), *link, _drawn_connector(rng), reel]
        faults = [fault.behind(reel_m) for fault in self.fault if fault.fiber == fiber]
        return LinkScenario(
            fiber_seed=int(rng.integers(_LARGEST_SEED)),
            otdr=self.otdr,
            receiver=self.receiver,
            link=tuple(link),
            fault=tuple(faults),
        )

    def _spliced_sections(self, rng: np.random.Generator) -> list[parts.Part]:
        """Draw a length of fiber between each two closures, and a splice at each closure."""
        cable = self.cable
        typical = glass(self.otdr.wavelength_nm)
        # A splice's reading is off by half the difference of two fibers' backscatter, so each spreads by √2 times that.
        backscatter_spread_db = cable.mismatch_db * 2**0.5
        link: list[parts.Part] = []
        for length_m in np.diff([0, *cable.closures_m, cable.length_m]).tolist():
            splice = parts.Splice(loss_db=cable.splice_db * rng.gamma(shape=2, scale=0.5))
            section = parts.Fiber(
                length_m=length_m,
                attenuation_db_per_km=typical.attenuation_db_per_km * rng.normal(1, _ATTENUATION_SPREAD),
                backscatter_db=typical.backscatter_db + rng.normal(0, backscatter_spread_db),
            )
            link += [splice, section]
        return link[1:]  # no splice lies before the first section

    def shots(self, seed: int = 0) -> Iterator[tuple[str, Trace]]:
        """Yield each trace with its file's name, such as from_b/F007_1550.sor. `seed` draws the noise."""
        far_numbers = {}
        for first, second in self.cable.crossed:
            far_numbers[first] = second
            far_numbers[second] = first
        for fiber in range(1, self.cable.fibers + 1):
            rng = np.random.default_rng([fiber, seed])
            from_near_end = self.link(fiber)
            from_far_end = from_near_end.updated(otdr=self.otdr.updated(from_end="far"))
            yield from self._shots_of("from_a", fiber, from_near_end, rng)
            yield from self._shots_of("from_b", far_numbers.get(fiber, fiber), from_far_end, rng)

    def _shots_of(
        self, folder: str, number: int, link: LinkScenario, rng: np.random.Generator
    ) -> Iterator[tuple[str, Trace]]:
        fiber_id = f"F{number:03}"
        for wavelength_nm in self.cable.wavelengths_nm or (self.otdr.wavelength_nm,):
            trace = link.shoot(int(rng.integers(_LARGEST_SEED)), wavelength_nm=wavelength_nm).trace
            yield f"{folder}/{fiber_id}_{wavelength_nm:.0f}.sor", replace(trace, info={"fiber_id": fiber_id})


def _drawn_connector(rng: np.random.Generator) -> parts.Connector:
    loss_db = rng.uniform(*_CONNECTOR_LOSS_RANGE_DB)
    return parts.Connector(loss_db=loss_db, reflectance_db=rng.uniform(*_CONNECTOR_REFLECTANCE_RANGE_DB))

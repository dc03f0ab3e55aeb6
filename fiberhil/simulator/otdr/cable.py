"""A cable scenario: many fibers through the same closures, shot from both ends through reels."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Self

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
_ATTENUATION_SPREAD = 0.015  # of the typical one, from one length of fiber to the next
_CONNECTOR_DB, _CONNECTOR_REFLECTANCE_DB = (0.1, 0.4), (-58.0, -50.0)
Number = Annotated[int, within(1, MAX_FIBERS)]
Place = Annotated[float, within(1, 300_000)]


class Cable(Config):
    fibers: Number = 12
    length_m: Place = 20_000.0
    closures_m: Annotated[tuple[Place, ...], at_most(200)] = (4000.0, 8100.0, 12_000.0, 16_200.0)
    reel_m: Annotated[float, within(0, 2500)] = 1000.0  # at each end; the files do not declare them
    splice_db: Annotated[float, within(0, 1)] = 0.03  # the mean of sound splices
    mismatch_db: Annotated[float, within(0, 1)] = (
        0.06  # the standard deviation that unlike fibers add to one way
    )
    wavelengths_nm: Annotated[tuple[Wavelength, ...], at_most(4)] = ()  # left out, that of [otdr]
    crossed: tuple[tuple[Number, Number], ...] = ()  # each comes out at the other's number


class CableFault(FiberFault):
    """`position_m` counts from the first end, after its reel."""

    fiber: Number

    def behind(self, reel_m: float) -> FiberFault:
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
        cable, crossed = self.cable, list(itertools.chain(*self.cable.crossed))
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
        """Return one fiber with its reels, as seen from the first end."""
        cable, rng = self.cable, np.random.default_rng([fiber, self.fiber_seed])
        typical = glass(self.otdr.wavelength_nm)

        def joint() -> parts.Connector:
            return parts.Connector(
                loss_db=rng.uniform(*_CONNECTOR_DB), reflectance_db=rng.uniform(*_CONNECTOR_REFLECTANCE_DB)
            )

        link: list[Any] = []
        for length_m in np.diff([0, *cable.closures_m, cable.length_m]).tolist():
            link.append(parts.Splice(loss_db=cable.splice_db * rng.gamma(2, 0.5)))
            link.append(
                parts.Fiber(
                    length_m=length_m,
                    attenuation_db_per_km=typical.attenuation_db_per_km * rng.normal(1, _ATTENUATION_SPREAD),
                    backscatter_db=typical.backscatter_db + rng.normal(0, cable.mismatch_db * 2**0.5),
                )
            )
        del link[0]
        if cable.reel_m:
            reel = parts.Fiber(length_m=cable.reel_m)
            link = [reel, joint(), *link, joint(), reel]
        faults = [fault.behind(cable.reel_m) for fault in self.fault if fault.fiber == fiber]
        seed = int(rng.integers(2**53))
        return LinkScenario(
            fiber_seed=seed, otdr=self.otdr, receiver=self.receiver, link=tuple(link), fault=tuple(faults)
        )

    def shots(self, seed: int = 0) -> Iterator[tuple[str, Trace]]:
        """Yield each trace with its file's name, such as from_b/F007_1550.sor."""
        far_numbers = {one: other for pair in self.cable.crossed for one, other in (pair, pair[::-1])}
        for fiber in range(1, self.cable.fibers + 1):
            near, rng = self.link(fiber), np.random.default_rng([fiber, seed])
            far = near.updated(otdr=self.otdr.updated(from_end="far"))
            for folder, link, number in (
                ("from_a", near, fiber),
                ("from_b", far, far_numbers.get(fiber, fiber)),
            ):
                for nm in self.cable.wavelengths_nm or (self.otdr.wavelength_nm,):
                    trace = link.shoot(int(rng.integers(2**53)), wavelength_nm=nm).trace
                    yield (
                        f"{folder}/F{number:03}_{nm:.0f}.sor",
                        replace(trace, info={"fiber_id": f"F{number:03}"}),
                    )

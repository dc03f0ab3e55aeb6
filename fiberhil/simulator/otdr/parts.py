"""The parts that a scenario's link is made of. Each lays itself into a network.

The default losses and reflectances are assumed, as typical of sound parts.
"""

import math
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, SerializeAsAny, model_validator

from fiberhil.core.checks import fold, in_range, one_of
from fiberhil.core.config import Config, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import NO_REFLECTION
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.simulator.glass import FIBER_TYPES, MAX_LOSS_DB, MODE_FIELD_UM, glass
from fiberhil.simulator.otdr.network import CODE, OPEN_APC_DB, OPEN_PC_DB, Builder, Row
from fiberhil.simulator.otdr.receiver import Reflectance

MAX_LENGTH_M = 500_000.0
MAX_RATIO = 128
# A branch reflector is a grating. It is a mirror in the monitoring band, which starts here, and nearly clear below.
REFLECTOR_BAND_NM = 1620.0
_GRATING_IN_BAND_DB = -1.0
_GRATING_OUT_OF_BAND_DB = -35.0
_MATED_PC_DB = -50.0
_MATED_APC_DB = -60.0
# A planar splitter loses more than its split: a fixed amount, and an amount for each stage of 1:2.
_SPLITTER_EXCESS_DB = 0.15
_SPLITTER_EXCESS_DB_PER_STAGE = 0.28
# The ports of a splitter may give out this share of its input. It is over 1, so that a rounded 3.0 dB is allowed.
_MOST_OUTPUT_SHARE = 1.005

Length = Annotated[float, within(0.01, MAX_LENGTH_M)]
Loss = Annotated[float, within(0, MAX_LOSS_DB)]
Attenuation = Annotated[float, within(0, 20)]
Backscatter = Annotated[float, within(-95, -60)]


def _fiber_type(name: Any) -> str:
    aliases = {"G.652.D": "G.652", "G.657": "G.657.A1"}
    found = one_of("fiber type", str(name), [*FIBER_TYPES, *aliases])
    return aliases.get(found, found)


FiberType = Annotated[str, BeforeValidator(_fiber_type)]
Termination = Annotated[str, named("end", ["pc", "apc", "reflector", "none"])]


class Wavelengths(NamedTuple):
    """The wavelength of a shot, and the one at which the scenario states its values."""

    shot_nm: float
    stated_nm: float


def fiber_row(
    light: Wavelengths,
    fiber_type: str = "G.652",
    attenuation_db_per_km: float | None = None,
    backscatter_db: float | None = None,
    mode_field_um: float | None = None,
) -> Row:
    """Return a fiber's attenuation [dB/km], backscatter [dB] and type at the shot's wavelength, for `Builder`.

    Values that are left out are typical ones. Those that are given move with the wavelength as typical ones do.
    """
    mode_field_um = mode_field_um or MODE_FIELD_UM[fiber_type]
    at_shot = glass(light.shot_nm, mode_field_um)
    at_stated = glass(light.stated_nm, mode_field_um)
    if attenuation_db_per_km is None:
        attenuation_db_per_km = at_shot.attenuation_db_per_km
    else:
        change_db_per_km = at_shot.attenuation_db_per_km - at_stated.attenuation_db_per_km
        attenuation_db_per_km = max(attenuation_db_per_km + change_db_per_km, 0)
    if backscatter_db is None:
        backscatter_db = at_shot.backscatter_db
    else:
        backscatter_db += at_shot.backscatter_db - at_stated.backscatter_db
    return attenuation_db_per_km, backscatter_db, FIBER_TYPES.index(fiber_type)


def end_reflectance_db(termination: str, wavelength_nm: float) -> float:
    """Return the typical reflectance [dB] of an end that is "pc", "apc", "reflector" or "none", at a wavelength [nm]."""
    if termination == "reflector":
        return _GRATING_IN_BAND_DB if wavelength_nm >= REFLECTOR_BAND_NM else _GRATING_OUT_OF_BAND_DB
    return {"pc": OPEN_PC_DB, "apc": OPEN_APC_DB, "none": NO_REFLECTION}[termination]


def mirror_loss_db(reflectance_db: float) -> float:
    """Return the least loss [dB] of a part with this reflectance [dB], which is the light that it sends back."""
    return min(-float(to_db(1 - from_db(reflectance_db))), MAX_LOSS_DB)


def splitter_loss_db(ratio: int) -> float:
    """Return the typical insertion loss of an even planar splitter: 3.4 dB at 1:2, 23.2 dB at 1:128."""
    return float(to_db(ratio)) + _SPLITTER_EXCESS_DB + _SPLITTER_EXCESS_DB_PER_STAGE * math.log2(ratio)


class Part(Config):
    type: str = ""

    def lay(self, builder: Builder, light: Wavelengths) -> None:
        raise NotImplementedError


class Fiber(Part):
    type: str = "fiber"
    length_m: Length
    fiber_type: FiberType = "G.652"
    attenuation_db_per_km: Attenuation | None = None
    backscatter_db: Backscatter | None = None
    mode_field_um: Annotated[float, within(4, 16)] | None = None

    def lay(self, builder: Builder, light: Wavelengths) -> None:
        fiber = fiber_row(
            light, self.fiber_type, self.attenuation_db_per_km, self.backscatter_db, self.mode_field_um
        )
        builder.fiber(self.length_m, fiber)


class Splice(Part):
    """A splice. It shows as a gainer where the next fiber scatters more."""

    type: str = "splice"
    loss_db: Loss = 0.05
    reflectance_db: Reflectance = NO_REFLECTION

    def lay(self, builder: Builder, light: Wavelengths) -> None:
        builder.event(CODE[self.type], self.loss_db, self.reflectance_db)


class Attenuator(Splice):
    type: str = "attenuator"
    loss_db: Loss = 5.0


class Connector(Part):
    type: str = "connector"
    polish: Annotated[str, named("polish", ["pc", "upc", "apc"])] = "pc"
    loss_db: Loss = 0.3
    reflectance_db: Reflectance | None = None

    def lay(self, builder: Builder, light: Wavelengths) -> None:
        reflectance_db = self.reflectance_db
        if reflectance_db is None:
            reflectance_db = _MATED_APC_DB if self.polish == "apc" else _MATED_PC_DB
        builder.event(CODE["connector"], self.loss_db, reflectance_db)


class Reflector(Part):
    """A partial mirror in the line, at every wavelength."""

    type: str = "reflector"
    reflectance_db: Reflectance = -10.0
    loss_db: Loss | None = None

    def lay(self, builder: Builder, light: Wavelengths) -> None:
        loss_db = mirror_loss_db(self.reflectance_db) if self.loss_db is None else self.loss_db
        builder.event(CODE["reflector"], loss_db, self.reflectance_db)


class End(Part):
    """How a link or a branch ends. Without one, a link ends in an open PC, and a branch as its splitter says."""

    type: str = "end"
    end: Termination = "pc"
    reflectance_db: Reflectance | None = None

    def lay(self, builder: Builder, light: Wavelengths) -> None:
        typical_db = end_reflectance_db(self.end, light.shot_nm)
        builder.end(typical_db if self.reflectance_db is None else self.reflectance_db)


def _part(data: Any) -> Any:
    """Turn a `[[link]]` table into the part that its `type` names."""
    if not isinstance(data, dict):
        return data
    for key in data:
        if fold(key) == "type":
            other_keys = dict(data)
            name = one_of("type", str(other_keys.pop(key)), PARTS)
            return PARTS[name](**other_keys)
    raise InputError(f"type is missing; choose from {', '.join(PARTS)}")


Chain = tuple[Annotated[SerializeAsAny[Part], BeforeValidator(_part)], ...]


class Splitter(Part):
    """A splitter, which ends its link or branch. Ports without a drop or a branch are unused and dark."""

    type: str = "splitter"
    ratio: Annotated[int, within(2, MAX_RATIO)]
    loss_db: Loss | None = None  # of each port, if the split is even
    shares: tuple[Annotated[float, within(1e-4, 100)], ...] | None = None
    port_loss_db: tuple[Loss, ...] | None = None
    reflectance_db: Reflectance = NO_REFLECTION
    drops_m: tuple[Length, ...] = ()
    branches: tuple[Chain, ...] = ()
    drop_fiber_type: FiberType = "G.652"
    drop_attenuation_db_per_km: Attenuation | None = None
    end: Termination = "apc"
    end_reflectance_db: Reflectance | None = None

    @model_validator(mode="after")
    def _ports_add_up(self) -> Self:
        if bool(self.drops_m) == bool(self.branches):
            raise InputError("a splitter needs either drops_m or branches")
        in_range("the number of drops or branches", len(self.drops_m or self.branches), 1, self.ratio)
        for name in ("shares", "port_loss_db"):
            values = getattr(self, name)
            if values is not None and len(values) != self.ratio:
                raise InputError(f"{name} has {len(values)} values for a ratio of {self.ratio}")
        if self.port_loss_db and (self.shares or self.loss_db is not None):
            raise InputError("port_loss_db replaces loss_db and shares; give one or the others")
        if np.sum(from_db(-self._port_losses_db())) > _MOST_OUTPUT_SHARE:
            least_db = to_db(self.ratio)
            raise InputError(
                f"the ports give out more light than goes in; an even 1:{self.ratio} loses {least_db:.2f} dB or more"
            )
        for branch in self.branches:
            check_chain(branch)
        return self

    def _port_losses_db(self) -> Array:
        if self.port_loss_db:
            return np.array(self.port_loss_db)
        even_db = splitter_loss_db(self.ratio) if self.loss_db is None else self.loss_db
        if self.shares:
            return even_db - to_db(self.ratio * np.array(self.shares) / sum(self.shares))
        return np.full(self.ratio, even_db)

    def lay(self, builder: Builder, light: Wavelengths) -> None:
        losses_db = self._port_losses_db()[: len(self.drops_m or self.branches)]
        end_db = self.end_reflectance_db
        if end_db is None:
            end_db = end_reflectance_db(self.end, light.shot_nm)
        splitter = builder.split(float(losses_db.mean()), self.reflectance_db)
        if self.drops_m:
            fiber = fiber_row(light, self.drop_fiber_type, self.drop_attenuation_db_per_km)
            builder.drops(splitter, losses_db, np.array(self.drops_m), fiber, end_db)
        for port, branch in enumerate(self.branches):
            builder.start(splitter, port + 1, losses_db[port])
            lay_chain(branch, builder, light, end_db)


PARTS: dict[str, type[Part]] = {
    part.model_fields["type"].default: part
    for part in (Fiber, Splice, Connector, Attenuator, Reflector, Splitter, End)
}


def check_chain(chain: Chain) -> None:
    """Refuse a list of parts that goes on after a splitter or an end."""
    for part in chain[:-1]:
        if isinstance(part, Splitter | End):
            raise InputError(
                f"nothing can follow the {part.type}; what lies behind a splitter goes in its branches"
            )


def lay_chain(chain: Chain, builder: Builder, light: Wavelengths, end_db: float) -> None:
    """Lay a list of parts. If it stops with neither a splitter nor an end, it gets an end of reflectance `end_db`."""
    for part in chain:
        part.lay(builder, light)
    if not (chain and isinstance(chain[-1], Splitter | End)):
        builder.end(end_db)

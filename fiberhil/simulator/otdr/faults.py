"""A fiber fault in a scenario. Each is only a loss and a reflectance, so faults that physics makes alike are."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import FIBER_CLASSES, FIBER_FAULTS
from fiberhil.simulator import glass
from fiberhil.simulator.otdr.network import CODE, Network, Row, point
from fiberhil.simulator.otdr.parts import MAX_LENGTH_M, Loss, Wavelengths, mirror_loss_db
from fiberhil.simulator.otdr.receiver import Reflectance

_BEND_RADIUS_MM = 12.5


def _ports(value: Any) -> Any:
    if isinstance(value, float):
        raise InputError(f'write a branch behind two splitters in quotes, as "{value}"')
    parts = value if isinstance(value, list | tuple) else str(value).split(".") if value != "" else []
    if not all(str(part).strip().isdecimal() for part in parts):
        raise InputError(
            f'{value!r:.40} is no branch; write 2, or "2.3" for port 3 of the splitter on branch 2'
        )
    return () if [int(part) for part in parts] == [0] else tuple(int(part) for part in parts)


# The ports that lead to a branch. Empty, or 0, for the trunk.
BranchName = Annotated[tuple[int, ...], BeforeValidator(_ports)]


class FiberFault(Config):
    """A fault at `position_m` from the start of the link; left out, part of the way along its branch."""

    kind: Annotated[str, named("fault", FIBER_CLASSES)]
    position_m: Annotated[float, within(0, MAX_LENGTH_M)] | None = None
    branch: BranchName = ()
    loss_db: Loss | None = None
    reflectance_db: Reflectance | None = None
    radius_mm: Annotated[float, within(2, 60)] | None = None
    turns: Annotated[float, within(0.01, 1000)] | None = None

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        if not FIBER_FAULTS[self.kind].is_bend and (self.radius_mm or self.turns):
            raise InputError(f"a {self.kind} has no radius_mm or turns")
        if self.kind == "cut" and self.loss_db is not None:
            raise InputError("a cut loses all the light, so it has no loss_db or severity")
        if self.loss_db is not None and self.turns:
            raise InputError("give either loss_db or turns")
        return self

    def row(self, network: Network, light: Wavelengths, share: float) -> Row:
        """Return the fault as a row. Without a position it lies at `share` of its branch."""
        branch = network.find(self.branch)
        start_m, end_m = network.span_m(branch)
        position_m = start_m + share * (end_m - start_m) if self.position_m is None else self.position_m
        try:
            in_range("position_m", position_m, start_m, end_m)
        except InputError as error:
            where = f"on branch {network.names[branch]}" if branch else "on the trunk"
            hint = "; further out, name a branch" if position_m > end_m and branch in network.parents else ""
            raise InputError(f"{self.kind}: {error} {where}{hint}") from None

        kind = FIBER_FAULTS[self.kind]
        reflectance_db = kind.reflectance_db if self.reflectance_db is None else self.reflectance_db
        by_geometry = self.loss_db is None and (self.radius_mm or self.turns)
        loss_db = None if by_geometry else kind.loss_db if self.loss_db is None else self.loss_db
        if kind.is_bend:
            fiber = glass.FIBER_TYPES[network.fiber_type(branch, position_m)]
            radius_mm = self.radius_mm or _BEND_RADIUS_MM
            if loss_db is None:
                turn_db = glass.bend_db_per_turn(fiber, radius_mm, light.shot_nm)
                loss_db = min((self.turns or 1) * turn_db, glass.MAX_LOSS_DB)
            else:
                loss_db = glass.bend_loss_at(light.shot_nm, loss_db, light.stated_nm, fiber, radius_mm)
        elif loss_db is None:
            loss_db = mirror_loss_db(reflectance_db)
        return point(branch, position_m, CODE[self.kind], loss_db, reflectance_db)

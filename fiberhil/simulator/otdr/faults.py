"""A fiber fault in a scenario.

Each is only a loss and a reflectance. So faults that look alike on a real trace also look alike here.
"""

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

_BEND_RADIUS_MM = 12.5  # assumed, for a bend or a tap that states none


def _ports(value: Any) -> Any:
    """Read a branch as a user writes it, such as 2, "2.3" or [2, 3], and return its port numbers."""
    if isinstance(value, float):  # as a number, 2.1 could not be told from 2.10
        raise InputError(f'write a branch behind two splitters in quotes, as "{value}"')
    if isinstance(value, list | tuple):
        pieces = list(value)
    elif value == "":
        pieces = []
    else:
        pieces = str(value).split(".")
    if not all(str(piece).strip().isdecimal() for piece in pieces):
        raise InputError(
            f'{value!r:.40} is no branch; write 2, or "2.3" for port 3 of the splitter on branch 2'
        )
    ports = tuple(int(piece) for piece in pieces)
    return () if ports == (0,) else ports


# The ports that lead to a branch. Empty, or 0, for the trunk.
BranchName = Annotated[tuple[int, ...], BeforeValidator(_ports)]


class FiberFault(Config):
    """A fault at `position_m` from the start of the link. Without a position, it lies part way along its branch."""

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
        """Return the fault as a row of the network. Without a position, it lies `share` of the way along its branch."""
        branch = network.find(self.branch)
        position_m = self._position_m(network, branch, share)
        kind = FIBER_FAULTS[self.kind]
        reflectance_db = kind.reflectance_db if self.reflectance_db is None else self.reflectance_db

        loss_db = self.loss_db
        if loss_db is None and not (self.radius_mm or self.turns):
            loss_db = kind.loss_db  # None if the loss follows from a bend's shape or from the reflectance
        if kind.is_bend:
            fiber_type = glass.FIBER_TYPES[network.fiber_type(branch, position_m)]
            loss_db = self._bend_loss_db(loss_db, fiber_type, light)
        elif loss_db is None:
            loss_db = mirror_loss_db(reflectance_db)
        return point(branch, position_m, CODE[self.kind], loss_db, reflectance_db)

    def _position_m(self, network: Network, branch: int, share: float) -> float:
        start_m, end_m = network.span_m(branch)
        position_m = self.position_m
        if position_m is None:
            position_m = start_m + share * (end_m - start_m)
        try:
            in_range("position_m", position_m, start_m, end_m)
        except InputError as error:
            where = f"on branch {network.names[branch]}" if branch else "on the trunk"
            is_past_a_splitter = position_m > end_m and branch in network.parents
            hint = "; further out, name a branch" if is_past_a_splitter else ""
            raise InputError(f"{self.kind}: {error} {where}{hint}") from None
        return position_m

    def _bend_loss_db(self, stated_db: float | None, fiber_type: str, light: Wavelengths) -> float:
        """Return a bend's loss at the shot's wavelength: from its stated loss if it has one, or else from its shape."""
        radius_mm = self.radius_mm or _BEND_RADIUS_MM
        if stated_db is not None:
            return glass.bend_loss_at(light.shot_nm, stated_db, light.stated_nm, fiber_type, radius_mm)
        turn_db = glass.bend_db_per_turn(fiber_type, radius_mm, light.shot_nm)
        return min((self.turns or 1) * turn_db, glass.MAX_LOSS_DB)

"""The ranges from which fiber faults are drawn."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import ValidationInfo, create_model, field_validator

from fiberhil.core.checks import fold
from fiberhil.core.config import ASCENDING, Config, within
from fiberhil.core.faults import FIBER_FAULTS, NO_REFLECTION
from fiberhil.simulator.glass import FIBER_TYPES, bend_loss_at
from fiberhil.simulator.otdr.network import CODE, Network, Row, point
from fiberhil.simulator.otdr.parts import Loss, Wavelengths, mirror_loss_db

Reflectance = Annotated[float, within(-90, 0)]
Radius = Annotated[float, within(2, 60)]


class FaultLaw(Config):
    """Uniform ranges. The loss is that at the first wavelength; a reflector also loses what it reflects."""

    loss_db: Annotated[tuple[Loss, Loss], ASCENDING] = (0.0, 0.0)
    reflectance_db: Annotated[tuple[Reflectance, Reflectance], ASCENDING] = (-70.0, -55.0)
    reflective_share: Annotated[float, within(0, 1)] = 1.0


class DrawnFault(NamedTuple):
    kind: str
    branch: int
    position_m: float
    loss_db: float
    reflectance_db: float
    radius_mm: float

    def row(self, network: Network, light: Wavelengths) -> Row:
        loss_db = self.loss_db
        if FIBER_FAULTS[self.kind].is_bend and light.shot_nm != light.stated_nm:
            fiber = FIBER_TYPES[network.fiber_type(self.branch, self.position_m)]
            loss_db = bend_loss_at(light.shot_nm, loss_db, light.stated_nm, fiber, self.radius_mm)
        return point(self.branch, self.position_m, CODE[self.kind], loss_db, self.reflectance_db)


_LAWS: dict[str, Any] = {
    fold(name): (
        FaultLaw,
        FaultLaw(
            loss_db=kind.loss_range_db,
            reflectance_db=kind.reflectance_range_db,
            reflective_share=kind.reflective_share,
        ),
    )
    for name, kind in FIBER_FAULTS.items()
    if name != "normal"
}
_OneLawAFault: Any = create_model("_OneLawAFault", __base__=Config, **_LAWS)


class FaultLaws(_OneLawAFault):  # type: ignore[misc]
    """One law a class. Taps and bends share their range of radii, and so their dependence on wavelength."""

    radius_mm: Annotated[tuple[Radius, Radius], ASCENDING] = (7.5, 15.0)

    @field_validator("*")
    @classmethod
    def _over_the_default(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, FaultLaw):
            return value
        return cls.model_fields[str(info.field_name)].default.updated(**value.model_dump(exclude_unset=True))

    def draw(self, kind: str, branch: int, position_m: float, rng: np.random.Generator) -> DrawnFault:
        if kind == "normal":
            return DrawnFault(kind, branch, position_m, 0.0, NO_REFLECTION, 0.0)
        law: FaultLaw = getattr(self, kind.replace("-", "_"))
        *shares, chance = rng.random(4).tolist()
        spans = (law.loss_db, law.reflectance_db, self.radius_mm)
        loss_db, reflectance_db, radius_mm = (
            low + u * (high - low) for u, (low, high) in zip(shares, spans, strict=True)
        )
        if chance >= law.reflective_share:
            reflectance_db = NO_REFLECTION
        typical = FIBER_FAULTS[kind]
        if typical.loss_db is None and not typical.is_bend:
            loss_db += mirror_loss_db(reflectance_db)
        loss_db = math.inf if typical.loss_db == math.inf else loss_db
        return DrawnFault(kind, branch, position_m, loss_db, reflectance_db, radius_mm)

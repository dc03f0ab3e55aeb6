"""One difference between a trace and its reference."""

from dataclasses import dataclass, field
from typing import Any

CUT_BADNESS_DB = 100.0  # a break ranks above any loss


@dataclass
class Change:
    """`kind` is the likeliest cause, and `possible` all that would look the same. `branches` comes from a scenario."""

    position_m: float
    kind: str
    loss_change_db: float | None
    reflectance_change_db: float | None = None
    possible: list[str] = field(default_factory=list)
    sigma_db: float | None = None
    branches: list[dict[str, Any]] | None = None

    @property
    def badness_db(self) -> float:
        return (
            CUT_BADNESS_DB
            if self.kind == "cut"
            else max(self.loss_change_db or 0, abs(self.reflectance_change_db or 0) / 10)
        )

    def fails(self, allowed_db: float) -> bool:
        """Less loss is no failure. A weaker branch reflection is: it is how a branch's fault shows."""
        reflection_db = self.reflectance_change_db or 0
        return (
            self.kind == "cut"
            or (self.loss_change_db or 0) > allowed_db
            or reflection_db > 0
            or (reflection_db < 0 and self.kind in ("branch-end", "end"))
        )

    @property
    def wording(self) -> str:
        parts = [f"loss {self.loss_change_db:+.3f} dB"] if self.loss_change_db else []
        parts += [f"reflectance {self.reflectance_change_db:+.1f} dB"] if self.reflectance_change_db else []
        return f"change at {self.position_m:.0f} m, {' or '.join(self.possible or [self.kind])}" + "".join(
            f", {part}" for part in parts
        )

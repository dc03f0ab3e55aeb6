"""One difference between a trace and its reference."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from fiberhil.core.units import METERS_PER_UNIT

# A break ranks above any loss.
CUT_BADNESS_DB = 100.0
# In a ranking, this much reflectance, changed or over its limit, counts as much as 1 dB of loss.
REFLECTANCE_DB_PER_LOSS_DB = 10
# The reflection of these kinds weakens when light is lost on the way to them.
_MARKER_KINDS = ("splitter", "branch-end", "end")


class Suspect(NamedTuple):
    """A branch that could have caused a change, and the loss [dB] that it would have to have. A cut has None."""

    branch: str
    true_loss_db: float | None


@dataclass(frozen=True)
class Change:
    """Something that a trace shows and its reference does not.

    Attributes
    ----------
    position_m : float
        [m] From the start of the link.
    kind : str
        The likeliest cause.
    loss_change_db : float or None
        [dB] Positive for more loss, and None for a cut.
    reflectance_change_db : float or None
        [dB] Positive for a stronger reflection, and None if no reflection has changed.
    possible : tuple of str
        Every cause that would look the same.
    sigma_db : float or None
        [dB] The standard error of the measured loss.
    branches : tuple of Suspect, or None
        The branches of a PON that could be the cause. It is None without a scenario.
    """

    position_m: float
    kind: str
    loss_change_db: float | None
    reflectance_change_db: float | None = None
    possible: tuple[str, ...] = ()
    sigma_db: float | None = None
    branches: tuple[Suspect, ...] | None = None

    @property
    def loses_more(self) -> bool:
        return self.loss_change_db is not None and self.loss_change_db > 0

    @property
    def badness_db(self) -> float:
        """A size by which changes of any kind can be ranked."""
        if self.kind == "cut":
            return CUT_BADNESS_DB
        sizes_db = [0.0]
        if self.loss_change_db is not None:
            sizes_db.append(self.loss_change_db)
        if self.reflectance_change_db is not None:
            sizes_db.append(abs(self.reflectance_change_db) / REFLECTANCE_DB_PER_LOSS_DB)
        return max(sizes_db)

    def fails(self, allowed_db: float) -> bool:
        """Return whether the change fails a link on which `allowed_db` [dB] of new loss is allowed.

        A cut and a stronger reflection always fail. Less loss never does. A weaker reflection fails only at an end or a
        splitter, where it is how the fault of a branch shows.
        """
        if self.kind == "cut":
            return True
        if self.loss_change_db is not None and self.loss_change_db > allowed_db:
            return True
        if self.reflectance_change_db is None:
            return False
        if self.reflectance_change_db > 0:
            return True
        # The light passes a branch's loss twice.
        return self.kind in _MARKER_KINDS and -self.reflectance_change_db > 2 * allowed_db

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        if self.branches is not None:
            fields["branches"] = [suspect._asdict() for suspect in self.branches]
        return fields

    @property
    def wording(self) -> str:
        return self.worded("m")

    def worded(self, distance_unit: str) -> str:
        """Return the change in words, with its position in "m" or "ft"."""
        place = f"{self.position_m / METERS_PER_UNIT[distance_unit]:.0f} {distance_unit}"
        parts = [f"change at {place}", " or ".join(self.possible or [self.kind])]
        if self.loss_change_db:
            parts.append(f"loss {self.loss_change_db:+.3f} dB")
        if self.reflectance_change_db:
            parts.append(f"reflectance {self.reflectance_change_db:+.1f} dB")
        return ", ".join(parts)

    def worded_with_suspects(self, distance_unit: str = "m") -> str:
        """The wording, followed by the suspected branches. Those that imply the same loss are listed together."""
        wording = self.worded(distance_unit)
        if self.branches is None:
            return wording
        if not self.branches:
            return f"{wording}; no single branch of the scenario explains it"
        names_by_loss: dict[str, list[str]] = {}
        for suspect in self.branches:
            loss = "cut"
            if suspect.true_loss_db is not None:
                loss = f"{suspect.true_loss_db:.2f} dB"
            names_by_loss.setdefault(loss, []).append(suspect.branch or "trunk")
        groups = [f"{', '.join(names)}: {loss}" for loss, names in names_by_loss.items()]
        return f"{wording}; branch {'; '.join(groups)}"

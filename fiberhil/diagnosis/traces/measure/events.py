"""An event and a section of fiber, as measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

# These kinds make a step without a reflection, and look the same at one wavelength.
SMOOTH = ("splice", "bad-splice", "tap", "bend")
PON_KINDS = ("splitter", "branch-end")
# The flag of a step that a second wavelength shows to be a bend or a tap.
BENT = "grows with wavelength"
# The flags of an engineer's edits. A removed event is neither listed nor judged, but the fitted lines still stop at it.
ADDED = "added"
MOVED = "moved"
RENAMED = "renamed"
REMOVED = "removed"
# A kind that is less likely than this is left out of an event's probabilities.
_LEAST_PROBABILITY = 0.02


@dataclass(frozen=True)
class Event:
    """What a trace shows at one place. A value that could not be measured is None.

    Attributes
    ----------
    position_m : float
        [m] Its leading edge, from the start of the link.
    kind : str
        The likeliest kind, such as "splice" or "connector".
    loss_db, loss_sigma_db : float or None
        [dB] Its loss in this direction, and the standard error of that.
    reflectance_db : float or None
        [dB] None if it does not reflect.
    probabilities : dict
        The probability of each kind that it could be.
    flags : tuple of str
        Any of "gainer", "merged", "saturated", "lead" and "grows with wavelength", and the flags of edits.
    true_loss_db : float or None
        [dB] The mean loss of both directions.
    height_db : float
        [dB] The height of its peak over the backscatter, or 0 if it has none.
    level_db : float
        [dB] The level of the backscatter just before it.
    clear_m : float
        [m] Where its dead zone ends.
    excused : bool
        Whether it is taken for a splitter or a branch's end, whose loss has no limit.
    """

    position_m: float
    kind: str = ""
    loss_db: float | None = None
    reflectance_db: float | None = None
    probabilities: Mapping[str, float] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    loss_sigma_db: float | None = None
    true_loss_db: float | None = None
    height_db: float = 0.0
    level_db: float = 0.0
    clear_m: float = 0.0
    excused: bool = False

    @property
    def stated_kind(self) -> str | None:
        """Its kind, if an engineer has named it."""
        return self.kind if RENAMED in self.flags else None

    @property
    def is_dismissed(self) -> bool:
        """Whether an engineer has said that it is no event of the fiber."""
        return REMOVED in self.flags or self.stated_kind == "ghost"

    def loses_over(self, loss_db: float) -> bool:
        """Return whether it is measured to lose more than this [dB]."""
        return self.loss_db is not None and self.loss_db > loss_db

    def steps_over(self, size_db: float) -> bool:
        """Return whether it is measured to lose, or to gain, more than this."""
        return self.loss_db is not None and abs(self.loss_db) > size_db

    def flagged(self, flag: str) -> Self:
        """Return a copy that has this flag."""
        return self if flag in self.flags else replace(self, flags=(*self.flags, flag))

    def known_as(self, kind: str) -> Self:
        """Return a copy that is surely of this kind."""
        return replace(self, kind=kind, probabilities={kind: 1.0})

    def with_odds(self, odds: Mapping[str, float]) -> Self:
        """Return a copy whose probabilities are proportional to these odds, and whose kind is the likeliest.

        The `SMOOTH` kinds compete together against the others, and only then against each other.
        """
        total = sum(odds.values())
        shares = {kind: float(odds[kind] / total) for kind in sorted(odds, key=lambda kind: -odds[kind])}
        smooth_share = sum(shares.get(kind, 0) for kind in SMOOTH)

        def rank(kind: str) -> tuple[float, float]:
            family_share = smooth_share if kind in SMOOTH else shares[kind]
            return family_share, shares[kind]

        likeliest = max(shares, key=rank)
        shown = {}
        for kind, share in shares.items():
            looks_the_same = kind in SMOOTH and likeliest in SMOOTH
            if share >= _LEAST_PROBABILITY or looks_the_same:
                shown[kind] = share
        shown_total = sum(shown.values())
        probabilities = {kind: round(share / shown_total, 4) for kind, share in shown.items()}
        return replace(self, kind=likeliest, probabilities=probabilities)


class Section(NamedTuple):
    """The fiber between two events, with the standard error of its slope."""

    start_m: float
    end_m: float
    attenuation_db_per_km: float
    sigma_db_per_km: float

    @property
    def length_m(self) -> float:
        return self.end_m - self.start_m

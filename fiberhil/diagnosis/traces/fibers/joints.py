"""A fiber as the judge takes it: its joints, each read from one end or both, and its totals.

One trace, a pair of traces and a fiber of a cable are all brought to this form.
"""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import Event


class Reading(NamedTuple):
    """A joint's loss as one shot shows it, with its standard error. `origin` names the file, where there are several."""

    loss_db: float
    sigma_db: float
    origin: str = ""


@dataclass(frozen=True)
class Joint:
    """A place on a fiber to which limits apply.

    Attributes
    ----------
    kind : "event" on a trace; in a cable "closure", "connector" at either end, or "mid-span".
    name : what a finding calls it, such as "bad-splice" or "closure 3".
    readings : from each end; None where the loss could not be measured.
    closure : its number, counted from 1.
    is_listed : whether a trace shows an event here. A closure is measured also where none does.
    carried : the later joints that lie too near to be measured apart. This one's readings hold their losses too.
    is_carried : whether an earlier joint's readings hold this one's loss.
    stated_kind : what an engineer's edit says that it is.
    """

    kind: str
    name: str
    position_m: float
    readings: tuple[Reading | None, Reading | None] = (None, None)
    reflectance_db: float | None = None
    closure: int | None = None
    is_listed: bool = True
    carried: tuple["Joint", ...] = ()
    is_carried: bool = False
    stated_kind: str | None = None

    @property
    def measured(self) -> list[Reading]:
        return [reading for reading in self.readings if reading]

    @property
    def is_two_way(self) -> bool:
        return len(self.measured) == 2

    @property
    def loss_db(self) -> float | None:
        """The mean of the directions that there are."""
        if not self.measured:
            return None
        return sum(reading.loss_db for reading in self.measured) / len(self.measured)

    @property
    def sigma_db(self) -> float:
        """The standard error of `loss_db`."""
        if not self.measured:
            return math.inf
        return math.hypot(*(reading.sigma_db for reading in self.measured)) / len(self.measured)

    @property
    def is_connector(self) -> bool:
        if self.stated_kind:
            return self.stated_kind == "connector"
        return self.kind == "connector" or self.reflectance_db is not None

    @property
    def is_bend(self) -> bool:
        """Whether it is a step in a cable, away from every closure, that the engineer has not explained."""
        return self.kind == "mid-span" and not self.is_connector and self.stated_kind in (None, "bend")

    @property
    def is_splice(self) -> bool:
        if self.is_connector or self.stated_kind == "splitter":
            return False
        if self.kind == "event":
            return self.name in ("splice", "bad-splice")
        return not self.is_bend


class Stretch(NamedTuple):
    """The part of a trace that shows the fiber. A place x on the trace lies at `origin_m + scale * x` on the fiber."""

    analysis: Analysis
    first_m: float = -math.inf
    last_m: float = math.inf
    origin_m: float = 0.0
    scale: float = 1.0
    file_name: str = ""

    def on_fiber(self, trace_m: float) -> float:
        """Return where a place on the trace lies along the fiber [m]."""
        return self.origin_m + self.scale * trace_m

    def on_trace(self, fiber_m: float) -> float:
        """Return where a place along the fiber lies on the trace [m]."""
        return (fiber_m - self.origin_m) / self.scale

    def overlaps(self, start_m: float, end_m: float) -> bool:
        """Return whether a section of the trace reaches into this stretch, and does not merely touch it."""
        slack_m = self.analysis.tolerance_m(end_m)
        return end_m > self.first_m + slack_m and start_m < self.last_m - slack_m


@dataclass(frozen=True)
class MeasuredFiber:
    """All that the limits are applied to, at one wavelength.

    Attributes
    ----------
    stretches : one for each shot, and at least one.
    length_m : how far the light goes, without the leads; None if that is not to be judged.
    is_end_seen : False if the fiber goes on past `length_m`.
    receive_lead_m : findings add it to lengths, so that they give places on the trace.
    is_pair_proven : whether the ripple shows that the two directions are of one fiber.
    span_m : the length over which `total_loss_db` is measured.
    orl_db : the optical return loss. With `is_orl_clipped`, a peak is saturated and the true one is lower.
    is_broken : its totals then mean nothing.
    """

    stretches: tuple[Stretch, ...]
    joints: tuple[Joint, ...]
    total_loss_db: float | None = None
    length_m: float | None = None
    is_end_seen: bool = True
    receive_lead_m: float = 0.0
    is_pair_proven: bool = False
    span_m: float = 0.0
    orl_db: float | None = None
    is_orl_clipped: bool = False
    is_broken: bool = False


def joints_of(events: list[Event]) -> tuple[Joint, ...]:
    """Turn the events of one trace, in order, into joints. Those that a pair has measured get both readings."""
    joints = []
    for place, event in enumerate(events):
        carried = []
        if "merged" in event.flags:
            for later in events[place + 1 :]:
                if later.loss_db is not None:
                    break
                carried.append(_joint_of(later))
        joints.append(replace(_joint_of(event), carried=tuple(carried)))
    return tuple(joints)


def mean_splice_db(joints: Iterable[Joint]) -> float | None:
    """Return the mean loss of the splices that are measured alone, or None if there are none."""
    losses_db = []
    for joint in joints:
        if joint.is_splice and joint.loss_db is not None and not joint.carried:
            losses_db.append(joint.loss_db)
    return statistics.fmean(losses_db) if losses_db else None


def _joint_of(event: Event) -> Joint:
    return Joint(
        kind="event",
        name=event.kind,
        position_m=event.position_m,
        readings=_readings_of(event),
        reflectance_db=event.reflectance_db,
        stated_kind=event.stated_kind,
    )


def _readings_of(event: Event) -> tuple[Reading | None, Reading | None]:
    # The loss of a splitter or a branch's end is not a joint's, and no limit applies to it.
    if event.loss_db is None or event.excused:
        return None, None
    sigma_db = event.loss_sigma_db or 0.0
    own = Reading(event.loss_db, sigma_db, "this end")
    if event.true_loss_db is None:
        return own._replace(origin=""), None
    other_db = 2 * event.true_loss_db - event.loss_db
    return own, Reading(other_db, sigma_db, "the other end")

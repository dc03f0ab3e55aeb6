"""A fiber in the form in which it is judged: its joints, each read from one end or both, and its totals.

A single trace, a pair of traces and a fiber of a cable are all brought into this form.
"""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import Event


class Reading(NamedTuple):
    """A joint's loss on one shot, with its standard error. If there are several shots, `origin` says which."""

    loss_db: float
    sigma_db: float
    origin: str = ""


@dataclass(frozen=True)
class Joint:
    """A place on a fiber to which limits apply.

    Attributes
    ----------
    kind : str
        On a single trace it is "event". In a cable it is "closure", "connector" at either end, or "mid-span".
    name : str
        What a finding calls it, such as "bad-splice" or "closure 3".
    position_m : float
        [m] Along the fiber.
    readings : tuple
        Its loss from each end. Each is None if it could not be measured.
    reflectance_db : float or None
        [dB] The highest that any shot shows, or None if it does not reflect.
    closure : int or None
        The number of its closure, counted from 1.
    is_listed : bool
        Whether a trace lists an event here. A closure is measured even if none does.
    carried : tuple of Joint
        The later joints that lie too near to be measured apart. This joint's readings include their losses.
    is_carried : bool
        Whether an earlier joint's readings include this joint's loss.
    stated_kind : str or None
        What an engineer's edit says that it is.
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
        """Those of its `readings` that could be measured."""
        return [reading for reading in self.readings if reading]

    @property
    def is_two_way(self) -> bool:
        return len(self.measured) == 2

    @property
    def loss_db(self) -> float | None:
        """[dB] The mean of its readings, or None if it has none."""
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
    """The part of a trace that shows the fiber. By default, that is the whole trace.

    Attributes
    ----------
    analysis : Analysis
        The trace.
    first_m, last_m : float
        [m] Where the fiber begins and ends on it.
    origin_m, scale : float
        A position x on the trace lies at `origin_m + scale * x` along the fiber.
    file_name : str
        In a cable, the name that findings give the trace.
    """

    analysis: Analysis
    first_m: float = -math.inf
    last_m: float = math.inf
    origin_m: float = 0.0
    scale: float = 1.0
    file_name: str = ""

    def on_fiber(self, trace_m: float) -> float:
        """Return where a index on the trace lies along the fiber [m]."""
        return self.origin_m + self.scale * trace_m

    def on_trace(self, fiber_m: float) -> float:
        """Return where a index along the fiber lies on the trace [m]."""
        return (fiber_m - self.origin_m) / self.scale

    def overlaps(self, start_m: float, end_m: float) -> bool:
        """Return whether a section of the trace reaches into this stretch, and does not merely touch it."""
        slack_m = self.analysis.tolerance_m(end_m)
        return end_m > self.first_m + slack_m and start_m < self.last_m - slack_m


@dataclass(frozen=True)
class MeasuredFiber:
    """Everything that the limits are applied to, at one wavelength.

    Attributes
    ----------
    stretches : tuple of Stretch
        One for each shot. There is at least one.
    joints : tuple of Joint
        In order along the fiber.
    total_loss_db : float or None
        [dB] None if it could not be measured.
    length_m : float or None
        [m] How far the light goes, without the leads. None if the length is not to be judged.
    is_end_seen : bool
        False if the fiber goes on past `length_m`.
    receive_lead_m : float
        [m] Findings add it to lengths, so that they give positions on the trace.
    is_pair_proven : bool
        Whether the ripple shows that the two directions are of the same fiber.
    span_m : float
        [m] The length over which `total_loss_db` is measured.
    orl_db : float or None
        [dB] The optical return loss.
    is_orl_clipped : bool
        Whether a peak is saturated, so that the true return loss is lower.
    is_broken : bool
        Whether the fiber is broken. Its totals then mean nothing.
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
    """Turn the events of one trace into joints. An event with a two-way loss gets a reading from each end."""
    joints = []
    for index, event in enumerate(events):
        carried = []
        if "merged" in event.flags:
            for later in events[index + 1 :]:
                if later.loss_db is not None:
                    break
                carried.append(_joint_of(later))
        joints.append(replace(_joint_of(event), carried=tuple(carried)))
    return tuple(joints)


def mean_splice_db(joints: Iterable[Joint]) -> float | None:
    """Return the mean loss [dB] of the splices among some joints, or None if none could be measured by itself."""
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
    # No limit applies to the loss of a splitter or of a branch's end.
    if event.loss_db is None or event.excused:
        return None, None
    sigma_db = event.loss_sigma_db or 0.0
    own = Reading(event.loss_db, sigma_db, "this end")
    if event.true_loss_db is None:
        return own._replace(origin=""), None
    other_db = 2 * event.true_loss_db - event.loss_db  # the true loss is the mean of the two
    return own, Reading(other_db, sigma_db, "the other end")

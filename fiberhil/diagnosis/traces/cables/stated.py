"""Fit what a job file says of a cable's reels and closures to what its traces show."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.diagnosis.job import CablePlan, Closure
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.measure.analysis import Analysis

# A reel's joint counts as seen if this share of the shots have an event there.
_SHOWN_SHARE = 0.5


class StatedReels(NamedTuple):
    """What the job says of the reels of the shots from one end.

    Attributes
    ----------
    launch_m, receive_m : float or None
        [m] Each is 0 for no reel, and None if the job does not say.
    is_receive_sure : bool
        False if `receive_m` is only the other end's launch reel, which the crew may have taken off for these shots.
    """

    launch_m: float | None = None
    receive_m: float | None = None
    is_receive_sure: bool = False


class CableClosure(NamedTuple):
    """A closure of a cable.

    Attributes
    ----------
    number : int
        Counted from 1 at end A.
    position_m : float
        [m] Where its splices are measured, along the fiber from end A.
    name : str
        Its name in the job, or empty.
    seen_m : float or None
        [m] Where the traces show its splices. It is None if they are all too good to show.
    is_found_only : bool
        The traces show it, and the job does not list it.
    is_in_doubt : bool
        The job lists closures, but not this one, and does not say whether there are others.
    """

    number: int
    position_m: float
    name: str = ""
    seen_m: float | None = None
    is_found_only: bool = False
    is_in_doubt: bool = False

    @property
    def title(self) -> str:
        return self.name or f"closure {self.number}"


def stated_reels(plan: CablePlan, end: int) -> StatedReels:
    """Return the job's reels for the shots from one end, 0 or 1. Their receive reel lies at the other end."""
    reels_m = (plan.reel_a_m, plan.reel_b_m)
    receive_reels_m = (plan.receive_a_m, plan.receive_b_m)
    other_end = 1 - end
    if receive_reels_m[other_end] is not None:
        return StatedReels(reels_m[end], receive_reels_m[other_end], is_receive_sure=True)
    return StatedReels(reels_m[end], reels_m[other_end])


def reel_as_shown_m(shots: Sequence[Shot], stated_m: float, is_receive_reel: bool) -> float | None:
    """Return the length [m] of a stated reel as the shots show it, or None if most show no joint there.

    A reel's label may be a little wrong. Its connector then gives the true length.
    """
    lengths_m = []
    for shot in shots:
        length_m = _reel_on_one_shot_m(shot, stated_m, is_receive_reel)
        if length_m is not None:
            lengths_m.append(length_m)
    if not lengths_m or len(lengths_m) < _SHOWN_SHARE * len(shots):
        return None
    return float(np.quantile(lengths_m, 0.5, method="lower"))


def _reel_on_one_shot_m(shot: Shot, stated_m: float, is_receive_reel: bool) -> float | None:
    if is_receive_reel and not shot.analysis.end_seen:
        return None
    joint_m = shot.light_end_m - stated_m if is_receive_reel else stated_m
    if shot.analysis.near(joint_m) in shot.inner_events:
        return stated_m
    slack_m = shot.analysis.lead_slack_m(joint_m, stated_m)
    nearby_m = [place_m for place_m in shot.connectors_m if abs(place_m - joint_m) <= slack_m]
    if not nearby_m:
        return None
    if is_receive_reel:
        return shot.light_end_m - nearby_m[-1]
    return nearby_m[0]


def without_unseen_reels(stated: StatedReels, shots: Sequence[Shot]) -> StatedReels:
    """Return the job's reels, with None for each one whose joint these shots do not show."""
    if not (stated.launch_m and reel_as_shown_m(shots, stated.launch_m, is_receive_reel=False)):
        stated = stated._replace(launch_m=None)
    if not (stated.receive_m and reel_as_shown_m(shots, stated.receive_m, is_receive_reel=True)):
        stated = stated._replace(receive_m=None)
    return stated


def closures_of(
    found_m: Sequence[float], plan: CablePlan, length_m: float, usual: Analysis, limits: Limits
) -> tuple[CableClosure, ...]:
    """Return the cable's closures: the job's, and also the found ones unless the job says that there are no others.

    Parameters
    ----------
    found_m : sequence of float
        [m] Where the traces show closures.
    plan : CablePlan
        The job's closures.
    length_m : float
        [m] The cable's length. A stated closure past its end is left out.
    usual : Analysis
        A shot at the usual pulse width, which says how exactly places are known.
    limits : Limits
        They say how far a stated position may be off.
    """
    stated = [closure for closure in plan.closure if closure.position_m < length_m]
    # Match each found closure with the nearest stated one, closest first.
    seen_at_m: dict[Closure, float] = {}
    unlisted_m = []
    for place_m in sorted(found_m, key=lambda place_m: _distance_m(place_m, plan.closure)):
        nearest = min(stated, key=lambda closure: abs(closure.position_m - place_m), default=None)
        is_near = _distance_m(place_m, stated) <= limits.slack_m(usual, place_m)
        if nearest is not None and is_near and nearest not in seen_at_m:
            seen_at_m[nearest] = place_m
        else:
            unlisted_m.append(place_m)

    closures = []
    for closure in stated:
        position_m = closure.position_m
        seen_m = seen_at_m.get(closure)
        if seen_m is not None and abs(seen_m - position_m) > usual.tolerance_m(position_m) / 2:
            position_m = seen_m  # the splices could not be measured from so far away
        closures.append(CableClosure(0, position_m, closure.name, seen_m))
    if plan.other_closures is not False:
        is_in_doubt = bool(plan.closure) and plan.other_closures is None
        for place_m in unlisted_m:
            closures.append(
                CableClosure(0, place_m, seen_m=place_m, is_found_only=True, is_in_doubt=is_in_doubt)
            )
    closures.sort(key=lambda closure: closure.position_m)
    return tuple(closure._replace(number=number) for number, closure in enumerate(closures, 1))


def _distance_m(place_m: float, closures: Sequence[Closure]) -> float:
    """Return how far a place lies from the nearest of these closures."""
    return min((abs(closure.position_m - place_m) for closure in closures), default=math.inf)

"""Fit what a job file says of a cable's reels and closures to what its traces show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.diagnosis.job import CablePlan
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.measure.analysis import Analysis

_SHOWN_SHARE = 0.5  # of the shots must have an event at a reel's end, for its connector to count as seen


class StatedReels(NamedTuple):
    """[m] What the job says of the shots from one end. None is left to be found, and 0 is no reel.

    Unless it `is_receive_sure`, the receive reel is the other end's launch reel, which the crew may have taken off.
    """

    launch_m: float | None = None
    receive_m: float | None = None
    is_receive_sure: bool = False


class CableClosure(NamedTuple):
    """A closure of a cable.

    Attributes
    ----------
    number : counted from 1 at end A.
    name : the job's, or empty.
    seen_m : [m] Where the traces show its splices; None if they are all too good to show.
    is_found_only : the job does not list it.
    is_in_doubt : the job lists closures, but neither this one nor whether there are others.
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
    """Return the reels of the shots from one end. Their receive reel lies at the other."""
    launch_m = (plan.reel_a_m, plan.reel_b_m)[end]
    receive_m = (plan.receive_b_m, plan.receive_a_m)[end]
    if receive_m is not None:
        return StatedReels(launch_m, receive_m, is_receive_sure=True)
    return StatedReels(launch_m, (plan.reel_b_m, plan.reel_a_m)[end])


def reel_as_shown_m(shots: Sequence[Shot], stated_m: float, is_receive_reel: bool) -> float | None:
    """Return the length of a stated reel, or None if the shots show no joint there.

    A reel's label may be a little wrong. Its connector then gives the length.
    """
    lengths_m = []
    for shot in shots:
        if is_receive_reel and not shot.analysis.end_seen:
            continue
        joint_m = shot.light_end_m - stated_m if is_receive_reel else stated_m
        slack_m = shot.analysis.lead_slack_m(joint_m, stated_m)
        places_m = [place_m for place_m in shot.connectors_m if abs(place_m - joint_m) <= slack_m]
        if shot.analysis.near(joint_m) in shot.inner_events:
            lengths_m.append(stated_m)
        elif places_m:
            lengths_m.append(shot.light_end_m - places_m[-1] if is_receive_reel else places_m[0])
    if not lengths_m or len(lengths_m) < _SHOWN_SHARE * len(shots):
        return None
    return float(np.quantile(lengths_m, 0.5, method="lower"))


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
    """Return the cable's closures: those of the job, and those found unless the job says that it has no others.

    Parameters
    ----------
    found_m : [m] Where the traces show closures.
    length_m : [m] Of the cable. A stated closure past its end is left out.
    usual : a shot at the usual pulse, which says how exactly places are known.
    """
    stated = [closure for closure in plan.closure if closure.position_m < length_m]
    # Each found closure belongs to the nearest stated one, if an error of the index could put it there.
    seen_by_index: dict[int, float] = {}
    others_m = []
    for place_m in sorted(found_m, key=lambda place_m: _distance_m(place_m, plan)):
        distances_m = [abs(closure.position_m - place_m) for closure in stated]
        index = int(np.argmin(distances_m)) if stated else None
        if index is None or index in seen_by_index or distances_m[index] > limits.slack_m(usual, place_m):
            others_m.append(place_m)
        else:
            seen_by_index[index] = place_m

    closures = []
    for index, closure in enumerate(stated):
        position_m = closure.position_m
        seen_m = seen_by_index.get(index)
        if seen_m is not None and abs(seen_m - position_m) > usual.tolerance_m(position_m) / 2:
            position_m = seen_m  # its splices could not be measured from so far off
        closures.append(CableClosure(0, position_m, closure.name, seen_m))
    if plan.other_closures is not False:
        is_in_doubt = bool(plan.closure) and plan.other_closures is None
        closures += [CableClosure(0, place_m, "", place_m, True, is_in_doubt) for place_m in others_m]
    closures.sort(key=lambda closure: closure.position_m)
    return tuple(closure._replace(number=number) for number, closure in enumerate(closures, 1))


def _distance_m(place_m: float, plan: CablePlan) -> float:
    return min((abs(closure.position_m - place_m) for closure in plan.closure), default=0.0)

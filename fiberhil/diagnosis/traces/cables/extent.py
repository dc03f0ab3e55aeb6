"""The length of a cable, and the reels that the crew used at each end.

`reels` lists the ways to divide each end's shots into reels and cable. This module chooses the one that the expected
length and the other end support best. It also decides whether the cable is cut through all its fibers.
"""

import functools
import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fiberhil.diagnosis.job import CablePlan
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.places import Sighting, common_places, count_near
from fiberhil.diagnosis.traces.cables.reels import (
    Candidate,
    Division,
    division_without_cable,
    divisions_of,
    usual_end_m,
    usual_tolerance_m,
)
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.cables.stated import StatedReels, stated_reels, without_unseen_reels
from fiberhil.diagnosis.traces.fibers.alignment import INDEX_ERROR
from fiberhil.diagnosis.traces.fibers.ripple import LONGEST_REEL_M
from fiberhil.diagnosis.traces.fibers.sameness import from_both_ends

# The fibers of a cable may differ in length by this share. They wind about its core, so an outer ribbon is longer than
# an inner one: by 0.8 % in one real cable.
LENGTH_SPREAD = 0.015
# At least this share of the fibers show a closure's splice. The others' splices are too good to be found.
_LANDMARK_SHARE = 1 / 3
# This many fibers are enough to tell how the two ends align.
_TRIED_FIBERS = 4
# At each end, this many groups of shots are tried as the whole fibers.
_MOST_GROUPS = 3


class Reel(NamedTuple):
    """A reel's length, which is 0 for none. It `is_known` if the job, the files or the expected length confirm it."""

    length_m: float
    is_known: bool = False


class Reels(NamedTuple):
    """The reels that most shots from one end were taken through.

    Attributes
    ----------
    launch, receive : Reel
        The reel before the cable, and the one after it.
    is_receive_reel_sure : bool
        Whether the receive reel shows that the cable is whole. A guessed one could be a last stretch of cut cable.
    ignored_launch_m : float
        [m] A likely launch reel that is counted as cable only because the expected length then fits. Otherwise 0.
    """

    launch: Reel
    receive: Reel
    is_receive_reel_sure: bool = False
    ignored_launch_m: float = 0.0


class DisputedReel(NamedTuple):
    """A reel that has one length [m] in the job and another on the traces. `end` is where it was connected."""

    end: int
    stated_m: float
    shown_m: float


class Extent(NamedTuple):
    """Where the cable lies between its reels.

    Attributes
    ----------
    length_m : float
        [m] The usual length of its fibers.
    reels : dict
        The reels of the shots from each end that has any shots.
    is_cut : bool
        Whether all fibers are cut, so that no shot shows the whole length.
    disputed_reels : tuple of DisputedReel
        The job's reels that the traces contradict. `reels` then has what the traces show.
    """

    length_m: float
    reels: dict[int, Reels]
    is_cut: bool = False
    disputed_reels: tuple[DisputedReel, ...] = ()


class _Choice(NamedTuple):
    """The best division of each end's shots.

    Attributes
    ----------
    ends_agree : bool
        Whether there are two ends, and they show the same length of cable.
    is_aligned : bool
        Whether the fibers' ripple or events also align the two ends as these reels do.
    """

    by_end: dict[int, Division]
    ends_agree: bool = False
    is_aligned: bool = False

    @property
    def ends_as_expected(self) -> int:
        return sum(division.is_as_expected for division in self.by_end.values())

    @property
    def support(self) -> tuple[bool, int, bool]:
        """How well the traces support it, for comparison with another choice."""
        return self.ends_agree, self.ends_as_expected, self.is_aligned


def find_extent(shots_by_end: Mapping[int, Sequence[Shot]], limits: Limits, plan: CablePlan) -> Extent:
    """Find a cable's length and its reels.

    Parameters
    ----------
    shots_by_end : dict
        The usable shots of each end that has some, at every wavelength.
    limits : Limits
        They give the expected length, if there is one.
    plan : CablePlan
        The job's reels are used, unless the traces contradict them.
    """
    search = _Search(shots_by_end, limits)
    stated = {end: stated_reels(plan, end) for end in shots_by_end}
    choice = search.best_choice(stated)

    # A wrong reel in the job would make whole fibers look broken. So try without those that no shot shows.
    seen = {end: without_unseen_reels(stated[end], shots) for end, shots in shots_by_end.items()}
    disputed_reels: tuple[DisputedReel, ...] = ()
    if seen != stated:
        by_the_traces = search.best_choice(seen)
        disputed_reels = _disputed_reels(stated, choice, by_the_traces)
        if disputed_reels:
            choice = by_the_traces

    reels = {end: _reels_of(division, choice.ends_agree) for end, division in choice.by_end.items()}
    cut_length_m = _length_if_cut_m(choice, shots_by_end, limits)
    if cut_length_m is not None:
        return Extent(cut_length_m, reels, is_cut=True, disputed_reels=disputed_reels)
    return Extent(_uncut_length_m(choice, limits), reels, disputed_reels=disputed_reels)


def _reels_of(division: Division, ends_agree: bool) -> Reels:
    is_confirmed = division.is_as_expected
    return Reels(
        launch=Reel(division.launch.length_m, is_confirmed or division.launch.is_declared),
        receive=Reel(division.receive.length_m, is_confirmed or division.receive.is_declared),
        is_receive_reel_sure=ends_agree or division.is_receive_reel_sure,
        ignored_launch_m=0.0 if ends_agree else division.ignored_launch_m,
    )


class _ComparedReel(NamedTuple):
    """One reel of one end's shots, as it is with the job's reels and as it is without them.

    `end` is where the reel was connected. `is_unseen` says that the job's length shows no joint where one should be.
    """

    end: int
    stated_m: float | None
    by_the_job: Candidate
    by_the_traces: Candidate
    is_unseen: bool


def _disputed_reels(
    stated: Mapping[int, StatedReels], by_the_job: _Choice, by_the_traces: _Choice
) -> tuple[DisputedReel, ...]:
    """Return the job's reels that the traces contradict.

    A reel is disputed if another length fits the traces better. A reel that shows no joint, and that nothing else
    confirms, is also disputed if the traces show a reel of another length.
    """
    fits_better = by_the_traces.support > by_the_job.support
    is_job_confirmed = by_the_job.is_aligned or by_the_job.ends_as_expected > 0
    disputed: dict[int, DisputedReel] = {}
    for end, division in by_the_job.by_end.items():
        tolerance_m = usual_tolerance_m(division.group)
        for reel in _compared_reels(end, stated[end], division, by_the_traces.by_end[end]):
            shown_m = reel.by_the_traces.length_m
            if reel.stated_m is None or abs(reel.by_the_job.length_m - shown_m) <= tolerance_m:
                continue
            # Any closure could pass for the end of a reel, so a splice needs the support of the ripple.
            if reel.by_the_traces.ends_at_a_splice and not by_the_traces.is_aligned:
                continue
            shows_elsewhere = reel.is_unseen and reel.stated_m > 0 and shown_m > 0
            if fits_better or (shows_elsewhere and not is_job_confirmed):
                disputed.setdefault(reel.end, DisputedReel(reel.end, reel.stated_m, shown_m))
    return tuple(disputed.values())


def _compared_reels(
    end: int, stated: StatedReels, by_the_job: Division, by_the_traces: Division
) -> list[_ComparedReel]:
    """Return the launch reel and the receive reel of one end's shots."""
    is_launch_unseen = by_the_job.launch.is_hidden
    # The crew may just have left the far reel off. So its absence counts only if the traces surely show another.
    shows_another = not by_the_job.receive.length_m and by_the_traces.is_receive_reel_sure
    is_receive_unseen = by_the_job.receive.is_hidden or shows_another
    return [
        _ComparedReel(end, stated.launch_m, by_the_job.launch, by_the_traces.launch, is_launch_unseen),
        _ComparedReel(
            1 - end, stated.receive_m, by_the_job.receive, by_the_traces.receive, is_receive_unseen
        ),
    ]


def _length_if_cut_m(
    choice: _Choice, shots_by_end: Mapping[int, Sequence[Shot]], limits: Limits
) -> float | None:
    """Return the whole length of a cable that is cut through all its fibers, or None if nothing shows such a cut.

    Each end of a cut cable sees only its own part.
    """
    divisions = list(choice.by_end.values())
    expected_m = limits.expected_length_m
    has_a_receive_reel = any(division.receive.length_m for division in divisions)
    if expected_m and not has_a_receive_reel:
        seen_m = []
        for end, shots in shots_by_end.items():
            light_end_m = statistics.median(shot.light_end_m for shot in shots)
            seen_m.append(light_end_m - choice.by_end[end].launch.length_m)
        if _are_parts_of(seen_m, expected_m):
            return expected_m

    # Otherwise a cut shows only where the two ends see plainly different lengths.
    if len(divisions) == 1 or choice.ends_agree or any(map(_looks_whole, divisions)):
        return None
    if not all(division.is_end_seen for division in divisions):
        return None
    lengths_m = [division.length_m for division in divisions]
    allowed_m = LENGTH_SPREAD * max(lengths_m)
    if not all(division.launch.length_m for division in divisions):
        allowed_m += LONGEST_REEL_M  # a reel whose connector does not show could make the difference
    if max(lengths_m) - min(lengths_m) > allowed_m:
        return sum(lengths_m)
    return None


def _are_parts_of(seen_m: list[float], expected_m: float) -> bool:
    """Return whether the lengths that the ends see could be the parts of a cut cable of the expected length."""
    reaches_the_end = max(seen_m) > (1 - LENGTH_SPREAD) * expected_m
    parts_overlap = sum(seen_m) > (1 + LENGTH_SPREAD) * expected_m
    if reaches_the_end or parts_overlap:
        return False
    # If both ends see the same length, the cable is either cut in the very middle, or whole and too short.
    if len(seen_m) == 2 and math.isclose(*seen_m, rel_tol=LENGTH_SPREAD):
        return math.isclose(sum(seen_m), expected_m, rel_tol=LENGTH_SPREAD)
    return True


def _uncut_length_m(choice: _Choice, limits: Limits) -> float:
    if choice.ends_agree:
        return choice.by_end[0].length_m
    divisions = list(choice.by_end.values())
    whole = [division for division in divisions if _looks_whole(division)]
    if whole:
        return max(whole, key=_merit_alone).length_m
    longest_m = max(division.length_m for division in divisions)
    if any(division.is_end_seen for division in divisions):
        return longest_m
    return max(longest_m, limits.expected_length_m or 0)


def _looks_whole(division: Division) -> bool:
    return division.is_as_expected or division.has_both_reels


class _Search:
    """Chooses among the divisions of both ends' shots. It keeps the alignments of fibers, which are slow to find."""

    def __init__(self, shots_by_end: Mapping[int, Sequence[Shot]], limits: Limits) -> None:
        self._groups = {end: _groups_by_length(shots) for end, shots in shots_by_end.items()}
        self._limits = limits
        self._mirror_m = functools.cache(_mirror_m)

    def best_choice(self, stated: Mapping[int, StatedReels]) -> _Choice:
        """Return the best pair of divisions on which two ends agree, or else the best division of each end alone."""
        agreeing = self._agreeing_pairs(stated)
        if agreeing:
            near, far = max(agreeing, key=self._merit_of_a_pair)
            return _Choice({0: near, 1: far}, ends_agree=True, is_aligned=self._are_aligned(near, far))
        by_end = {}
        for end in self._groups:
            by_end[end] = max(self._divisions_alone(end, stated[end]), key=_merit_alone)
        return _Choice(by_end)

    def _agreeing_pairs(self, stated: Mapping[int, StatedReels]) -> list[tuple[Division, Division]]:
        if len(self._groups) < 2:
            return []
        near_divisions = self._divisions_to_pair(0, stated[0])
        far_divisions = self._divisions_to_pair(1, stated[1])
        pairs = []
        for near, far in itertools.product(near_divisions, far_divisions):
            if _show_one_length(near, far) and self._is_credible(near, far):
                pairs.append((near, far))
        return pairs

    def _divisions_to_pair(self, end: int, stated: StatedReels) -> list[Division]:
        """Return the divisions of the largest few groups and of the longest, for the other end to choose from."""
        groups = self._groups[end]
        tried = groups[:_MOST_GROUPS]
        longest = max(groups, key=usual_end_m)
        if longest not in tried:
            tried.append(longest)
        divisions = []
        for group in tried:
            # Shots that are much shorter than most are of broken fibers, unless they have the expected length.
            is_short = usual_end_m(group) < usual_end_m(groups[0]) / 2
            for division in divisions_of(group, stated, self._limits):
                if division.is_as_expected or not is_short:
                    divisions.append(division)
        return divisions

    def _divisions_alone(self, end: int, stated: StatedReels) -> list[Division]:
        """Return the divisions of the largest group, and of each other group that may show the whole cable."""
        largest, *others = self._groups[end]
        divisions = divisions_of(largest, stated, self._limits)
        if not divisions:
            divisions = [division_without_cable(largest, stated)]
        for group in others:
            goes_further = _goes_on_from(largest, group)
            for division in divisions_of(group, stated, self._limits):
                if goes_further or division.is_as_expected:
                    divisions.append(division)
        return divisions

    def _is_credible(self, near: Division, far: Division) -> bool:
        """Refuse to take the two launch reels of a cut cable for one cable, just because they are equally long."""
        has_a_launch_reel = near.launch.length_m or far.launch.length_m
        has_a_receive_reel = near.receive.length_m or far.receive.length_m
        if has_a_launch_reel or not has_a_receive_reel:
            return True
        return self._are_aligned(near, far)

    def _merit_of_a_pair(self, pair: tuple[Division, Division]) -> tuple[bool, bool, int, bool, float]:
        """Return what speaks for a pair of divisions, with the weightiest first."""
        near, far = pair
        reels = [near.launch, near.receive, far.launch, far.receive]
        has_only_connectors = not any(reel.ends_at_a_splice for reel in reels)
        shots = len(near.group) + len(far.group)
        rank = near.rank + far.rank
        return near.is_as_expected, has_only_connectors, shots, self._are_aligned(near, far), -rank

    def _are_aligned(self, near: Division, far: Division) -> bool:
        """Return whether these reels align the two ends as the ripple or the events of a few fibers do."""
        far_shots = {(shot.number, shot.wavelength_nm): shot for shot in far.group}
        votes = 0
        tried = 0
        for near_shot in near.group:
            far_shot = far_shots.get((near_shot.number, near_shot.wavelength_nm))
            if far_shot is None:
                continue
            found_m = self._mirror_m(near_shot, far_shot)
            if found_m is not None:
                implied_m = near.launch.length_m + far_shot.light_end_m - far.receive.length_m
                fits = abs(found_m - implied_m) <= 2 * usual_tolerance_m([near_shot, far_shot])
                votes += 1 if fits else -1
            tried += 1
            if tried == _TRIED_FIBERS:
                break
        return votes > 0


def _mirror_m(near: Shot, far: Shot) -> float | None:
    """Return the sum of an event's positions on a fiber's two shots, or None if they cannot be aligned."""
    return from_both_ends(near.analysis, far.analysis).mirror_m


def _merit_alone(division: Division) -> tuple[bool, bool, float, float]:
    """Return what speaks for a division that the other end does not confirm, with the weightiest first.

    Among groups that look whole, the largest wins. Among the rest the longest does, since a break shortens a fiber.
    """
    if division.is_as_expected:
        return True, not division.ignored_launch_m, len(division.group), -division.rank
    if division.has_both_reels:
        return False, True, len(division.group), -division.rank
    return False, False, usual_end_m(division.group), -division.rank


def _show_one_length(near: Division, far: Division) -> bool:
    """Return whether the two ends show the same length. Fibers differ in length, so each is compared with itself."""
    if not (near.is_end_seen and far.is_end_seen):
        return False
    difference_m = abs(near.length_m - far.length_m)
    if difference_m > 2 * LENGTH_SPREAD * near.length_m + usual_tolerance_m(near.group):
        return False

    near_m = {shot.number: length_m for shot, length_m in near.lengths_m.items()}
    far_m = {shot.number: length_m for shot, length_m in far.lengths_m.items()}
    in_both = near_m.keys() & far_m.keys()
    if in_both:
        difference_m = statistics.median(abs(near_m[number] - far_m[number]) for number in in_both)
    tolerance_m = max(usual_tolerance_m(near.group), usual_tolerance_m(far.group))
    return difference_m <= INDEX_ERROR * near.length_m + tolerance_m


def _groups_by_length(shots: Sequence[Shot]) -> list[list[Shot]]:
    """Group shots by where their light ends. The group of most fibers comes first, and the longer one wins a tie."""
    sightings = []
    for shot in shots:
        tolerance_m = LENGTH_SPREAD * shot.light_end_m + shot.analysis.tolerance_m(shot.light_end_m)
        sightings.append(Sighting(shot.light_end_m, tolerance_m, shot.number))
    places = sorted(common_places(sightings), key=lambda place: (-len(place.owners), -place.position_m))
    groups = []
    for place in places:
        groups.append([shots[member] for member in place.members])
    return groups


def _goes_on_from(shorter: list[Shot], longer: list[Shot]) -> bool:
    """Return whether the longer shots are of the same cable as the shorter ones, whose fibers are then broken."""
    break_m = usual_end_m(shorter)
    if usual_end_m(longer) < break_m:
        return False
    fibers = len({shot.number for shot in shorter})
    needed_fibers = max(_LANDMARK_SHARE * fibers, min(fibers, 2))
    closures_m = []
    for place in common_places(_splices(shorter, break_m)):
        if len(place.owners) >= needed_fibers:
            closures_m.append(place.position_m)

    splices_m = [splice.position_m for splice in _splices(longer, break_m)]
    if not (closures_m and splices_m):
        # There is nothing to compare. A single longer shot is then more likely a stray file.
        return len({shot.number for shot in longer}) > 1
    at_closures = count_near(splices_m, closures_m, usual_tolerance_m(shorter))
    return 2 * at_closures >= len(splices_m)


def _splices(shots: list[Shot], before_m: float) -> list[Sighting]:
    sightings = []
    for shot in shots:
        tolerance_m = shot.analysis.tolerance_m(before_m)
        for event in shot.inner_events:
            if event.reflectance_db is None and event.position_m < before_m:
                sightings.append(Sighting(event.position_m, tolerance_m, shot.number))
    return sightings

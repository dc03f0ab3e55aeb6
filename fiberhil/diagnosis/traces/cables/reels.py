"""The ways in which the shots from one end can be divided into a launch reel, the cable and a receive reel.

A connector near an end may belong to a reel or to the cable itself. This module lists the possibilities, and `extent`
chooses among them.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.places import CommonPlace, Sighting, common_places
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.cables.stated import StatedReels, reel_as_shown_m
from fiberhil.diagnosis.traces.fibers.ripple import LONGEST_REEL_M
from fiberhil.diagnosis.traces.measure.analysis import LEAD_ERROR

# This share of an end's shots must show a reel's connector. An angled connector may be too faint for the rest.
_REEL_SHARE = 0.5
# At least this share of the events at a connector reflect, even if it is an angled one.
_REFLECTING_SHARE = 1 / 3
# A shorter lead is more likely a jumper before the reel than the reel itself.
_LONGEST_JUMPER_M = 100.0
# At each end of a shot, this many connectors and this many splices are tried as the end of a reel.
_MOST_CANDIDATES = 3

# Where nothing else decides, the candidate of the lowest rank is chosen. Each further connector or splice adds 1.
_DECLARED_RANK = 0  # the job or the files give it
_CONNECTOR_RANK = 1
_NO_REEL_RANK = 10
_SPLICE_RANK = 30  # an angled connector may reflect so little that it looks like a splice
# This breaks a tie between two divisions in favor of the one with a launch reel.
_LAUNCH_WEIGHT = 1.01


class Candidate(NamedTuple):
    """A length that a reel may have.

    Attributes
    ----------
    length_m : float
        [m] It is 0 for no reel.
    rank : int
        The lower, the likelier.
    is_hidden : bool
        The job gives this length, but the shots show no joint there.
    """

    length_m: float
    rank: int
    is_hidden: bool = False

    @property
    def is_declared(self) -> bool:
        return self.rank == _DECLARED_RANK

    @property
    def ends_at_a_splice(self) -> bool:
        return self.rank >= _SPLICE_RANK


_NO_REEL = Candidate(0.0, _NO_REEL_RANK)


@dataclass(frozen=True)
class Division:
    """One way to divide a group of shots into reels and cable.

    Attributes
    ----------
    launch, receive : Candidate
        The reel before the cable, and the one after it.
    group : list of Shot
        Shots from one end whose light ends at about the same distance.
    lengths_m : dict
        [m] The cable's length on each shot that shows both joints.
    length_m : float
        [m] The cable's usual length.
    is_as_expected : bool
        Whether that is the expected length.
    likeliest_launch_m : float
        [m] The launch reel that the connectors alone suggest. It is 0 if they suggest none, or if the reel is given.
    """

    launch: Candidate
    receive: Candidate
    group: list[Shot]
    lengths_m: dict[Shot, float]
    length_m: float
    is_as_expected: bool
    likeliest_launch_m: float = 0.0

    @property
    def rank(self) -> float:
        return _LAUNCH_WEIGHT * self.launch.rank + self.receive.rank

    @property
    def is_end_seen(self) -> bool:
        """Whether most of its shots show where the light ends."""
        seen = sum(shot.analysis.end_seen for shot in self.group)
        return 2 * seen > len(self.group)

    @property
    def has_both_reels(self) -> bool:
        """Whether it has a launch reel, and a receive reel that is declared or begins at a connector."""
        return self.launch.length_m > 0 and self.receive.rank < _NO_REEL_RANK

    @property
    def is_receive_reel_sure(self) -> bool:
        """Whether the stretch after the last connector is surely a reel.

        A patch panel with a cut behind it gives the same trace. So the job or the files must give the reel, or it
        must be as long as the launch reel, as the second reel of a set is.
        """
        if not self.receive.length_m or self.receive.is_hidden:
            return False
        if self.receive.is_declared:
            return True
        allowed_m = LEAD_ERROR * self.launch.length_m + usual_tolerance_m(self.group)
        return abs(self.receive.length_m - self.launch.length_m) <= allowed_m

    @property
    def ignored_launch_m(self) -> float:
        """[m] The likeliest launch reel, if this division counts it as cable. Otherwise it is 0.

        With that reel, the same shots show a cable that is cut one reel short.
        """
        tolerance_m = usual_tolerance_m(self.group)
        first_m = self.launch.length_m + tolerance_m
        last_m = self.launch.length_m + self.length_m - tolerance_m
        if first_m < self.likeliest_launch_m < last_m:
            return self.likeliest_launch_m
        return 0.0


def divisions_of(group: list[Shot], stated: StatedReels, limits: Limits) -> list[Division]:
    """Return every way to divide some shots into reels and cable.

    Parameters
    ----------
    group : list of Shot
        Shots from one end whose light ends at about the same distance.
    stated : StatedReels
        What the job says of their reels. A reel that it gives has no other candidate.
    limits : Limits
        They give the expected length, if there is one.
    """
    if stated.launch_m is None:
        launches = _found_candidates(group, is_receive_reel=False)
    else:
        launches = [_stated_candidate(group, stated.launch_m, is_receive_reel=False, is_sure=True)]
    if stated.receive_m is None:
        receives = _found_candidates(group, is_receive_reel=True)
    else:
        is_sure = stated.is_receive_sure
        receives = [_stated_candidate(group, stated.receive_m, is_receive_reel=True, is_sure=is_sure)]

    likeliest = min(launches, key=lambda launch: launch.rank)
    likeliest_launch_m = likeliest.length_m if likeliest.rank == _CONNECTOR_RANK else 0.0
    divisions = []
    for launch, receive in itertools.product(launches, receives):
        lengths_m = _cable_lengths_m(group, launch, receive)
        if not lengths_m:
            continue
        length_m = _length_as_expected_m(lengths_m, limits)
        is_as_expected = length_m is not None
        if length_m is None:
            length_m = float(np.median(list(lengths_m.values())))
        division = Division(launch, receive, group, lengths_m, length_m, is_as_expected, likeliest_launch_m)
        divisions.append(division)
    return divisions


def division_without_cable(group: list[Shot], stated: StatedReels) -> Division:
    """Divide a group whose light ends within its launch reel, or within a pulse of the OTDR."""
    launch_m = stated.launch_m or _declared_m(group, is_receive_reel=False)
    return Division(
        launch=Candidate(launch_m, _DECLARED_RANK),
        receive=_NO_REEL,
        group=group,
        lengths_m={},
        length_m=max(usual_end_m(group), 1.0),
        is_as_expected=False,
    )


def usual_end_m(shots: Sequence[Shot]) -> float:
    """Return the median distance [m] at which the light of these shots ends."""
    return float(np.median([shot.light_end_m for shot in shots]))


def usual_tolerance_m(shots: Sequence[Shot]) -> float:
    """Return the median tolerance [m] of a position at the far end of these shots."""
    return float(np.median([shot.analysis.tolerance_m(shot.light_end_m) for shot in shots]))


def _cable_lengths_m(group: list[Shot], launch: Candidate, receive: Candidate) -> dict[Shot, float]:
    """Return the length between these reels, for each shot that shows the joints of both."""
    lengths_m = {}
    for shot in group:
        first_m = _joint_m(shot, launch, launch.length_m)
        last_m = _joint_m(shot, receive, shot.light_end_m - receive.length_m)
        if first_m is None or last_m is None:
            continue
        if last_m > first_m + shot.analysis.pulse_m:
            lengths_m[shot] = last_m - first_m
    return lengths_m


def _joint_m(shot: Shot, reel: Candidate, expected_m: float) -> float | None:
    """Return where a shot shows a reel's joint, or None if it shows none. A declared reel needs no joint."""
    if not reel.length_m:
        return expected_m
    event = shot.analysis.near(expected_m)
    if event:
        return event.position_m
    if reel.is_declared:
        return expected_m
    return None


def _length_as_expected_m(lengths_m: dict[Shot, float], limits: Limits) -> float | None:
    """Return the length of the fibers that are as long as expected, or None if the cable has another length."""
    expected_m = limits.expected_length_m
    if not expected_m:
        return None
    any_shot = next(iter(lengths_m))
    slack_m = limits.slack_m(any_shot.analysis, expected_m)
    matching_m = [length_m for length_m in lengths_m.values() if abs(length_m - expected_m) <= slack_m]
    if matching_m:
        return float(np.median(matching_m))

    # The expected length may lie between those of two ribbons. But a single short fiber is more likely broken.
    shorter = {shot.number for shot, length_m in lengths_m.items() if length_m < expected_m}
    longer = {shot.number for shot, length_m in lengths_m.items() if length_m > expected_m}
    if len(shorter) > 1 and len(longer) > 1:
        return expected_m
    return None


def _stated_candidate(group: list[Shot], stated_m: float, is_receive_reel: bool, is_sure: bool) -> Candidate:
    """Return the reel that the job gives. One that no shot shows is taken only if it `is_sure` to have been used."""
    if not stated_m:
        return _NO_REEL
    shown_m = reel_as_shown_m(group, stated_m, is_receive_reel)
    if shown_m:
        return Candidate(shown_m, _DECLARED_RANK)
    if is_sure:
        return Candidate(stated_m, _DECLARED_RANK, is_hidden=True)
    return _NO_REEL


def _found_candidates(group: list[Shot], is_receive_reel: bool) -> list[Candidate]:
    """Return the lengths that a reel may have, by the traces and by what their files declare."""
    connectors, splices = _joints_near_an_end(group, is_receive_reel)
    candidates = []
    for rank, place in enumerate(connectors[:_MOST_CANDIDATES], _CONNECTOR_RANK):
        candidates.append(Candidate(place.position_m, rank))
    for rank, place in enumerate(splices[:_MOST_CANDIDATES], _SPLICE_RANK):
        candidates.append(Candidate(place.position_m, rank))
    declared_m = _declared_m(group, is_receive_reel)
    if declared_m:
        candidates.append(Candidate(declared_m, _DECLARED_RANK))
    # Only the crew declares a launch lead, so there surely is one. An instrument may declare an end at any connector.
    if is_receive_reel or not declared_m:
        candidates.append(_NO_REEL)
    return candidates


def _joints_near_an_end(
    group: list[Shot], is_receive_reel: bool
) -> tuple[list[CommonPlace], list[CommonPlace]]:
    """Return the connectors, likeliest first, and the splices that could end a reel.

    Their positions count from the OTDR, or for a receive reel back from the end of the light.
    """
    sightings = []
    reflects = []
    for shot_index, shot in enumerate(group):
        if is_receive_reel and not shot.analysis.end_seen:
            continue
        for event in shot.inner_events:
            reel_m = shot.light_end_m - event.position_m if is_receive_reel else event.position_m
            tolerance_m = shot.analysis.tolerance_m(event.position_m)
            if tolerance_m < reel_m < LONGEST_REEL_M + tolerance_m:
                sightings.append(Sighting(reel_m, tolerance_m, shot_index))
                reflects.append(event.reflectance_db is not None)

    needed_shots = _REEL_SHARE * len(group)
    connectors = []
    splices = []
    shots_with_a_connector: set[int] = set()
    for place in common_places(sightings):
        reflecting = sum(reflects[member] for member in place.members)
        if reflecting >= _REFLECTING_SHARE * len(place.members):
            connectors.append(place)
            shots_with_a_connector |= place.owners
        elif len(place.owners) >= needed_shots:
            splices.append(place)
    # Crews change reels between days, so the shots need not all show the same connector.
    if len(shots_with_a_connector) < needed_shots:
        return [], splices

    def precedence(place: CommonPlace) -> tuple[float, bool]:
        shots = min(len(place.owners), needed_shots)
        is_jumper = place.position_m < _LONGEST_JUMPER_M
        return -shots, is_jumper

    return sorted(connectors, key=precedence), splices


def _declared_m(group: list[Shot], is_receive_reel: bool) -> float:
    """Return the length of the reel that most files declare, or 0."""
    lengths_m = []
    for shot in group:
        reel_m = shot.declared_receive_m if is_receive_reel else _credible_launch_m(shot)
        if reel_m:
            lengths_m.append(reel_m)
    if len(lengths_m) <= _REEL_SHARE * len(group):
        return 0.0
    return float(np.quantile(lengths_m, 0.5, method="lower"))


def _credible_launch_m(shot: Shot) -> float:
    """Return the launch lead that a file declares, or 0 if its trace shows the connector somewhere else."""
    has_a_near_connector = shot.connectors_m and shot.connectors_m[0] < LONGEST_REEL_M
    if has_a_near_connector and not shot.analysis.near(shot.declared_launch_m):
        return 0.0
    return shot.declared_launch_m

"""Cluster the events of many shots by their position."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Sighting(NamedTuple):
    """Something that one shot shows at a position [m]. `owner` says whose it is, for example by the fiber's number."""

    position_m: float
    tolerance_m: float
    owner: int


class CommonPlace(NamedTuple):
    """A cluster of sightings. `members` are their indexes, and `owners` are their different owners."""

    position_m: float
    members: list[int]
    owners: set[int]


def common_places(sightings: Sequence[Sighting]) -> list[CommonPlace]:
    """Cluster sightings, starting where they are densest. Return the clusters in order of position.

    A sighting joins a cluster that lies within its own tolerance. So a shot at a long pulse does not blur the others.
    """
    if not sightings:
        return []
    positions_m = np.array([sighting.position_m for sighting in sightings])
    tolerances_m = np.array([sighting.tolerance_m for sighting in sightings])
    window_m = float(np.median(tolerances_m))
    remaining = np.argsort(positions_m)
    places = []
    while len(remaining):
        remaining_m = positions_m[remaining]
        # For each sighting, count those in the window that begins at it.
        counts = np.searchsorted(remaining_m, remaining_m + window_m, "right") - np.arange(len(remaining))
        first = int(counts.argmax())
        middle_m = float(np.median(remaining_m[first : first + counts[first]]))

        is_member = np.abs(remaining_m - middle_m) <= np.maximum(tolerances_m[remaining], window_m)
        members = remaining[is_member].tolist()
        owners = {sightings[member].owner for member in members}
        places.append(CommonPlace(middle_m, members, owners))
        remaining = remaining[~is_member]
    return sorted(places)


def count_near(positions_m: Sequence[float], places_m: Sequence[float], tolerance_m: float) -> int:
    """Return how many of the positions lie within the tolerance of any of the places. All are in meters."""
    if not (len(positions_m) and len(places_m)):
        return 0
    distances_m = np.abs(np.subtract.outer(positions_m, places_m)).min(axis=1)
    return int(np.count_nonzero(distances_m <= tolerance_m))

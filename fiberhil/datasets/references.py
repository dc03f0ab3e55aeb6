"""Give each window of telemetry the healthy polls that lie nearest to its operating point."""

from collections.abc import Sequence

import numpy as np

from fiberhil.core.telemetry import REFERENCE_POLLS
from fiberhil.core.units import Array

# How far a reference may lie from its window. A model learns to carry a reference over an input step of about this
# size, and over no change of setting.
_WITHIN = {"gain_set_db": 0.05, "tilt_set_db": 0.05, "pd1_dbm": 6.0}
_SAME_POINT = 0.05  # of that reach


def nearest_polls(windows: Array, healthy: Array, names: Sequence[str]) -> Array:
    """Return (windows, `REFERENCE_POLLS`, features), which is NaN where none is near. Fewer polls are repeated."""
    places = [place for place, name in enumerate(names) if name in _WITHIN]
    reach = np.array([_WITHIN[names[place]] for place in places])
    references = np.full((len(windows), REFERENCE_POLLS, len(names)), np.nan, np.float32)
    for window, reference in zip(windows, references, strict=True):
        distance = (np.abs(healthy[:, places] - window[0, places]) / reach).max(axis=1, initial=0)
        if len(near := np.flatnonzero(distance <= 1)):
            # Polls at one point differ by their noise, and picking among them by that would not average it out.
            nearest = near[distance[near] <= distance[near].min() + _SAME_POINT][-REFERENCE_POLLS:]
            reference[:] = healthy[np.resize(nearest, REFERENCE_POLLS)]
    return references

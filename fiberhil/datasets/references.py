"""Give each window of telemetry the healthy polls that lie nearest to its operating point."""

from collections.abc import Sequence

import numpy as np

from fiberhil.core.telemetry import REFERENCE_POLLS
from fiberhil.core.units import Array

# How far a reference may lie from its window. A model learns to carry a reference over an input step of about this
# size, and over no change of setting.
_GREATEST_OFFSETS = {"gain_set_db": 0.05, "tilt_set_db": 0.05, "pd1_dbm": 6.0}
# Polls count as being at one operating point within this share of those offsets.
_SAME_POINT = 0.05


def nearest_polls(windows: Array, healthy: Array, names: Sequence[str]) -> Array:
    """Return a reference for each window, as (windows, `REFERENCE_POLLS`, features).

    It is NaN where no healthy poll is near enough. If too few are, they are repeated.

    Parameters
    ----------
    windows : (windows, polls, features).
    healthy : (polls, features), of the same amplifier, in order of time.
    names : the features.
    """
    columns = [column for column, name in enumerate(names) if name in _GREATEST_OFFSETS]
    greatest_offsets = np.array([_GREATEST_OFFSETS[names[column]] for column in columns])
    references = np.full((len(windows), REFERENCE_POLLS, len(names)), np.nan, np.float32)
    for window, reference in zip(windows, references, strict=True):
        offsets = np.abs(healthy[:, columns] - window[0, columns])
        distances = (offsets / greatest_offsets).max(axis=1, initial=0)
        near = np.flatnonzero(distances <= 1)
        if not len(near):
            continue
        # Polls at one point differ by their noise. Picking the very nearest would keep that noise in the mean.
        at_nearest_point = near[distances[near] <= distances[near].min() + _SAME_POINT]
        latest = at_nearest_point[-REFERENCE_POLLS:]
        reference[:] = healthy[np.resize(latest, REFERENCE_POLLS)]
    return references

"""Choose the samples of a long trace that are sent to the browser, so that no peak is lost at any zoom."""

import math

import numpy as np
from numpy.typing import NDArray

from fiberhil.core.units import Array

Indexes = NDArray[np.intp]

COLUMNS = 2000  # across the view; a laptop's screen has fewer pixels across the plot
_OUTER_COLUMNS = 300  # for each stretch that is out of view, and shows only while the plot is being dragged


def drawn_samples(level_db: Array, first: int, stop: int) -> Indexes:
    """Return the ascending indexes of the samples to draw, while `level_db[first:stop]` is in view.

    If more samples are in view than the screen can show, each column keeps its highest and its lowest. The rest of
    the trace is drawn more coarsely: one view's width on each side, and then all that lies beyond.
    """
    count = len(level_db)
    first = min(max(first, 0), count)
    stop = min(max(stop, first), count)
    width = stop - first
    near_first = max(first - width, 0)
    near_stop = min(stop + width, count)
    parts = [
        _extremes(level_db, 0, near_first, _OUTER_COLUMNS),
        _extremes(level_db, near_first, first, _OUTER_COLUMNS),
        _extremes(level_db, first, stop, COLUMNS),
        _extremes(level_db, stop, near_stop, _OUTER_COLUMNS),
        _extremes(level_db, near_stop, count, _OUTER_COLUMNS),
    ]
    return np.unique(np.concatenate(parts))


def _extremes(level_db: Array, first: int, stop: int, column_count: int) -> Indexes:
    """Split `level_db[first:stop]` into columns, and return the indexes of its ends and of each column's extremes."""
    column_samples = math.ceil((stop - first) / column_count)
    if column_samples <= 2:
        return np.arange(first, stop)
    column_starts = np.arange(first, stop - column_samples + 1, column_samples)
    full_columns_stop = column_starts[-1] + column_samples
    columns_db = level_db[first:full_columns_stop].reshape(-1, column_samples)
    lowest = column_starts + columns_db.argmin(axis=1)
    highest = column_starts + columns_db.argmax(axis=1)

    # The samples that are left over form a shorter column. It starts one sample early, so that it is never empty.
    rest_first = full_columns_stop - 1
    rest_db = level_db[rest_first:stop]
    others = [first, rest_first + rest_db.argmin(), rest_first + rest_db.argmax(), stop - 1]
    return np.concatenate([lowest, highest, others])

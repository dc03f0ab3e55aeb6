"""Find the steps that are too faint for the network, so that no line is fitted across one.

Such a step is not listed. But a line that ran across it would add some of its loss to that of the next event.
"""

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.measure.backscatter import Backscatter

# A step is the difference between two means of this many pulses. A line is never cut shorter than that.
_MEAN_PULSES = 60
# Noise alone seldom makes a step of so many standard errors, and a false one only shortens a line.
FAINT_STEP_SIGMAS = 4.0
# A smaller step moves its neighbors' losses by less than a fiber's own ripple does.
_LEAST_STEP_DB = 0.03
# The network does not overlook a larger step, so a larger difference is a curve in the trace, as on a receiver's tail.
_LARGEST_STEP_DB = 0.12


def faint_steps(backscatter: Backscatter, edges: Array) -> Array:
    """Return the cells at which the plain fiber steps, well away from these edges [cells]."""
    cells = backscatter.cells
    plain_cells = backscatter.plain_cells
    width = _MEAN_PULSES * cells.pulse_cells
    # A place is tried if the means before and after it both lie between the same two edges.
    middles = np.arange(width, len(plain_cells) - width)
    stretch_of = np.searchsorted(edges, plain_cells)
    middles = middles[stretch_of[middles - width] == stretch_of[middles + width]]

    flat_db = cells.level_db[plain_cells] - backscatter.slope_db * plain_cells
    sums_db = np.concatenate([[0], np.cumsum(flat_db)])
    before_db = (sums_db[middles] - sums_db[middles - width]) / width
    after_db = (sums_db[middles + width] - sums_db[middles]) / width
    sizes_db = np.abs(before_db - after_db)
    needed_db = np.maximum(FAINT_STEP_SIGMAS * backscatter.step_sigma_db(width)[middles], _LEAST_STEP_DB)

    candidates = middles[sizes_db > needed_db]
    sizes_db = sizes_db[sizes_db > needed_db]
    # Take the largest step, drop the candidates that overlap it, and repeat.
    found = []
    while len(candidates):
        largest = candidates[np.argmax(sizes_db)]
        if sizes_db.max() < _LARGEST_STEP_DB:
            found.append(plain_cells[largest])
        is_apart = np.abs(candidates - largest) > width
        candidates = candidates[is_apart]
        sizes_db = sizes_db[is_apart]
    return np.sort(np.array(found, float))

"""Check the events against the samples: between two events, the samples must follow a straight line.

On an unfamiliar instrument, the network may overlook a step or a peak, or take a tail or noise for fiber. The samples
then leave the line that is fitted to them.
"""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.backscatter import OWN_SLOPE_SPREAD_DB_PER_KM

# Real sections wander by up to 0.13 dB about their line. A bad splice that is overlooked leaves at least 0.2 dB.
LARGEST_MISFIT_DB = 0.18
# This many standard errors are allowed for noise, which reaches about 4 somewhere on a long trace.
_MISFIT_SIGMAS = 6
# The residuals are averaged over this many pulses. That calms the noise, and a peak still stands out.
_SMOOTHING_PULSES = 3


class Misfit(NamedTuple):
    """A section whose samples leave its line by `size_db`, most of all at `position_m`."""

    position_m: float
    size_db: float
    start_m: float
    end_m: float


def misfits(analysis: Analysis) -> list[Misfit]:
    """Return the sections whose samples leave their fitted lines. The trace must not be unfit."""
    backscatter = analysis.fiber
    cells = backscatter.cells
    edges = analysis.as_cells([event.position_m for event in analysis.events])
    lines = backscatter.lines(edges[:-1], edges[1:], OWN_SLOPE_SPREAD_DB_PER_KM)
    bounds = np.searchsorted(backscatter.plain_cells, edges)
    width = _SMOOTHING_PULSES * cells.pulse_cells
    mean_sigmas_db = backscatter.step_sigma_db(width) / np.sqrt(2)  # a step is the difference of two means

    found = []
    for index, section in enumerate(analysis.sections):
        plain = backscatter.plain_cells[bounds[index] : bounds[index + 1]]
        if len(plain) < 2 * width:
            continue
        # Include the cells in between that the network did not take for fiber, since no event explains them.
        between = np.arange(plain[0], plain[-1] + 1)
        line = lines.at_indices(np.array(index))
        residuals_db = cells.level_db[between] - line.level_db_at(between)
        means_db = np.abs(_running_mean(residuals_db, width))
        middles = between[width // 2 : width // 2 + len(means_db)]
        sigmas_db = np.interp(middles, backscatter.plain_cells, mean_sigmas_db)
        worst = int(np.argmax(means_db - _MISFIT_SIGMAS * sigmas_db))
        if means_db[worst] > LARGEST_MISFIT_DB + _MISFIT_SIGMAS * sigmas_db[worst]:
            position_m = cells.position_m(middles[worst])
            found.append(Misfit(position_m, float(means_db[worst]), section.start_m, section.end_m))
    return found


def _running_mean(values: Array, width: int) -> Array:
    sums = np.concatenate([[0], np.cumsum(values)])
    return (sums[width:] - sums[:-width]) / width

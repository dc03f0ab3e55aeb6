"""The difference of two traces of one fiber, in which its ripple cancels."""

import dataclasses

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.cells import Cells, runs

FLOOR_DB = 0.0006  # what a file's resolution leaves
NOISE_LAG_PULSES = 12  # noise is taken to have forgotten itself by then
_USABLE_ABOVE_NOISE_DB = 4.0


def difference(now: Analysis, reference: Analysis, end_m: float) -> tuple[Array, Array, Array]:
    """Return the cells in which both traces show plain backscatter, their difference, and its scatter."""
    assert reference.layout and now.layout
    cells, grid = reference.layout.cells, reference.trace
    level_db = np.interp(grid.distance_m, now.trace.distance_m, now.trace.level_db)
    new_db = Cells.of(dataclasses.replace(grid, level_db=level_db)).level_db
    usable = np.zeros(len(new_db), bool)
    usable[: max(cells.cell(end_m) - 1, 0)] = True
    for analysis in (now, reference):
        for event in analysis.events:
            if (
                event is analysis.events[0]
                or event.reflectance_db is not None
                or abs(event.loss_db or 0) > 0.5
            ):
                usable[max(cells.cell(event.position_m) - 2, 0) : cells.cell(event.clear_m) + cells.pulse] = (
                    False
                )
    usable[: cells.cell(max(analysis.events[0].clear_m for analysis in (now, reference))) + 1] = False
    difference_db = new_db - cells.level_db
    for start, stop in runs(usable):
        lowest_db = np.minimum(
            new_db[start:stop] - now.layout.cells.noise_db, cells.level_db[start:stop] - cells.noise_db
        )
        if len(dim := np.flatnonzero(lowest_db < _USABLE_ABOVE_NOISE_DB)):
            usable[start + dim[0] : stop] = False
            stop = start + dim[0]
        if stop - start < 12 * cells.pulse:
            usable[start:stop] = False
    kept = np.flatnonzero(usable)
    dimness = np.hypot(
        *(10 ** ((cells.noise_db - level_db[kept]) / 5) for level_db in (new_db, cells.level_db))
    )
    return kept, difference_db[kept], _scatter_db(difference_db[kept], dimness, cells.pulse)


def _scatter_db(difference_db: Array, dimness: Array, pulse: int) -> Array:
    """Return each cell's standard deviation: the receiver's noise, which grows as the light dims, and a fixed part."""
    lag = min(NOISE_LAG_PULSES * pulse, len(dimness) // 3)
    if not lag:
        return dimness
    jumps_db, middle = (
        np.abs(difference_db[lag:] - difference_db[:-lag]),
        np.hypot(dimness[lag:], dimness[:-lag]),
    )
    parts = np.array_split(np.argsort(middle), int(np.clip(len(middle) // (60 * pulse), 1, 12)))
    sigmas_db, dims = np.array(
        [(1.48 * np.median(jumps_db[part]), np.median(middle[part])) for part in parts]
    ).T
    # Each part's noise to dimness carries over to the cells beside it, and past the dimmest.
    ratios = np.interp(
        np.log(dimness), np.log(dims / np.sqrt(2)), np.log(np.maximum(sigmas_db, FLOOR_DB) / dims)
    )
    return np.maximum(np.exp(ratios) * dimness, np.maximum(sigmas_db[0] / 2, FLOOR_DB / 2))

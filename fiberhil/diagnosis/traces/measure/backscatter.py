"""The plain fiber of a trace, and straight lines through it by weighted least squares."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array, from_trace_db
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.traces.measure.noise import Noise

# Sections of one cable differ in attenuation by about this much. It keeps a short line from tilting with the noise.
SLOPE_SPREAD_DB_PER_KM = 0.025
# With a spread this wide, a section's slope is its own, and the other sections hardly pull on it.
OWN_SLOPE_SPREAD_DB_PER_KM = 1.0
# With this spread, nothing but the data decides a slope.
_FREE_SPREAD_DB_PER_KM = 100
# A single level is itself noisy, so levels are averaged over this many pulses before they are compared with the noise.
_SMOOTHING_PULSES = 4


class _Attenuation(NamedTuple):
    mean_db_per_km: float
    spread_db_per_km: float


# What is expected before a trace is seen, by `Trace.multimode_nm`. None is single-mode fiber.
_USUAL_ATTENUATION = {
    None: _Attenuation(0.27, 0.1),
    850: _Attenuation(2.6, 0.6),
    1300: _Attenuation(0.7, 0.3),
}


class Lines(NamedTuple):
    """Straight lines through stretches of fiber. A stretch that holds no fiber has NaN in every field.

    Attributes
    ----------
    middle : array
        [cells] The weighted middle of each stretch, where the errors of its level and slope are independent.
    level_db, level_variance : array
        [dB, dB²] The level at the middle.
    slope_db, slope_variance : array
        [dB, dB²] The change of level from one cell to the next, which is negative for a fiber that loses light.
    """

    middle: Array
    level_db: Array
    slope_db: Array
    level_variance: Array
    slope_variance: Array

    def at_indices(self, indices: Array) -> "Lines":
        """Return the lines with these indices."""
        return Lines(*(field[indices] for field in self))

    def level_db_at(self, cell: Array) -> Array:
        """Return each line's level [dB] at a cell."""
        return self.level_db + self.slope_db * (cell - self.middle)

    def variance_at(self, cell: Array) -> Array:
        """Return the variance [dB²] of each line's level at a cell."""
        return self.level_variance + self.slope_variance * (cell - self.middle) ** 2


def noise_to_signal(cells: Cells, level_db: Array) -> Array:
    """Return the receiver's noise divided by the light, for some levels [dB] of a trace's cells."""
    width = min(_SMOOTHING_PULSES * cells.pulse_cells, len(level_db))
    smooth_db = np.convolve(level_db, np.full(width, 1 / width), "valid")
    # Each level takes the window that is centered on it, or the nearest whole one.
    windows = np.clip(np.arange(len(level_db)) - width // 2, 0, len(smooth_db) - 1)
    return from_trace_db(cells.noise_db - smooth_db[windows])


class Backscatter:
    """The plain fiber of a trace, with its noise and the slope that its sections share.

    Parameters
    ----------
    cells : Cells
        The whole trace.
    plain_cells : array
        The indices of the cells that show plain fiber, outside every dead zone, in rising order. There must be at least one.
    edges : array
        [cells] Where each event begins.
    multimode_nm : int or None
        [nm] The wavelength of a multimode trace, and None for single-mode fiber.
    """

    def __init__(self, cells: Cells, plain_cells: Array, edges: Array, multimode_nm: int | None) -> None:
        self.cells = cells
        self.plain_cells = plain_cells
        level_db = cells.level_db[plain_cells]
        ratios = noise_to_signal(cells, level_db)
        self.noise = Noise.measured(level_db, plain_cells, ratios, cells.pulse_cells, has_ripple=True)
        self._weights = self.noise.sigma_db**-2
        self.slope_db = self._common_slope_db(edges, _USUAL_ATTENUATION[multimode_nm])

    def lines(self, first: Array, last: Array, spread_db_per_km: float = SLOPE_SPREAD_DB_PER_KM) -> Lines:
        """Fit a line to the fiber in each of some stretches.

        Parameters
        ----------
        first, last : array
            [cells] Where each stretch begins and ends.
        spread_db_per_km : float
            [dB/km] How far a stretch's slope is expected to lie from the common slope.
        """
        return self._fit(first, last, self.slope_db, self._per_cell(spread_db_per_km))

    def sigma_db(self, position_m: float) -> float:
        """Return the standard deviation [dB] of a single cell, on the last fiber before a position [m]."""
        before = int(np.searchsorted(self.plain_cells, self.cells.cell(position_m))) - 1
        return float(self.noise.sigma_db[max(before, 0)])

    def step_sigma_db(self, cell_count: int) -> Array:
        """Return, at each plain cell, the standard error [dB] of a step between two means of `cell_count` cells."""
        inflation = self.noise.variance_inflation(np.array(cell_count))
        return self.noise.sigma_db * np.sqrt(2 * inflation / cell_count)

    def _per_cell(self, db_per_km: float) -> float:
        return db_per_km * self.cells.size_m / 1e3

    def _common_slope_db(self, edges: Array, usual: _Attenuation) -> float:
        """Return the weighted mean of the sections' slopes. Where those are noisy, it tends to a usual fiber's slope."""
        usual_db = -self._per_cell(usual.mean_db_per_km)
        usual_spread_db = self._per_cell(usual.spread_db_per_km)
        sections = self._fit(edges[:-1], edges[1:], usual_db, self._per_cell(_FREE_SPREAD_DB_PER_KM))

        variances = sections.slope_variance + self._per_cell(SLOPE_SPREAD_DB_PER_KM) ** 2
        weights = np.nan_to_num(1 / variances)  # a section without fiber has no weight
        weighted_sum = weights @ np.nan_to_num(sections.slope_db) + usual_db / usual_spread_db**2
        total_weight = weights.sum() + usual_spread_db**-2
        return float(weighted_sum / total_weight)

    def _fit(self, first: Array, last: Array, prior_slope_db: float, prior_spread_db: float) -> Lines:
        """Fit each stretch by weighted least squares, with a normal prior on its slope."""
        starts = np.searchsorted(self.plain_cells, first)
        stops = np.searchsorted(self.plain_cells, last)
        total_weight = np.full(len(starts), np.nan)
        middle = np.full(len(starts), np.nan)
        mean_db = np.full(len(starts), np.nan)
        sum_of_squares = np.full(len(starts), np.nan)
        sum_of_products = np.full(len(starts), np.nan)
        for index, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
            if stop <= start:
                continue
            weights = self._weights[start:stop]
            plain_cells = self.plain_cells[start:stop]
            level_db = self.cells.level_db[plain_cells]
            total_weight[index] = weights.sum()
            middle[index] = weights @ plain_cells / total_weight[index]
            mean_db[index] = weights @ level_db / total_weight[index]
            offsets = plain_cells - middle[index]
            weighted_offsets = weights * offsets
            sum_of_squares[index] = weighted_offsets @ offsets
            sum_of_products[index] = weighted_offsets @ (level_db - mean_db[index])

        inflation = self.noise.variance_inflation(np.maximum(stops - starts, 1))
        slope_precision = sum_of_squares / inflation + prior_spread_db**-2
        return Lines(
            middle=middle,
            level_db=mean_db,
            slope_db=(sum_of_products / inflation + prior_slope_db / prior_spread_db**2) / slope_precision,
            level_variance=inflation / total_weight,
            slope_variance=1 / slope_precision,
        )

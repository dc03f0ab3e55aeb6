"""Two traces of one fiber on one grid, and their difference, in which the fiber's ripple cancels."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from fiberhil.core.trace import Trace
from fiberhil.core.units import Array, from_trace_db, to_trace_db
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.traces.compare.seams import find_seams
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.backscatter import noise_to_signal
from fiberhil.diagnosis.traces.measure.noise import Noise

# Nearer to the noise than this, the mean of a logarithm depends on the noise's floor and offset.
USABLE_SNR_DB = 4.0
# On the flank of a larger step, a shift of one sample between the shots would show as a change.
LARGE_STEP_DB = 0.5
# Pulse widths that differ by a smaller share are the same setting.
SAME_PULSE = 0.05
# Real launch levels drift by up to 0.53 dB. A larger difference comes from the file's scale, and not from the light.
_LARGEST_DRIFT_DB = 0.5
# A receiver's offset also drifts by itself, which counts as this much drift of the launch level.
_OFFSET_DRIFT_DB = 0.05
# The drift is measured on this much of the first fiber, which is unlikely to lie behind a change.
_DRIFT_PULSES = 100


@dataclass(frozen=True)
class Difference:
    """A trace minus its reference, where both show plain fiber well above their noise.

    Attributes
    ----------
    now, reference : Analysis
        The two traces.
    new_cells, old_cells : Cells
        The same two, on common cells and at the longer of their pulses.
    compared : array
        The indices of the cells that are compared. The fields below have a value for each.
    level_change_db : array
        [dB] The new level minus the old.
    offset_db : array
        [dB] How far a receiver's offset can move `level_change_db`. The offset stays as it is when the launch power
        drifts, so it does not cancel. Real offsets reach the standard deviation of the noise.
    noise : Noise or None
        The noise of `level_change_db`, or None if no cell is compared.
    seams : tuple of int
        The indices of the values at which the instrument changes its gain range, as far as the noise shows that.
    """

    now: Analysis
    reference: Analysis
    new_cells: Cells
    old_cells: Cells
    compared: Array
    level_change_db: Array
    offset_db: Array
    noise: Noise | None
    seams: tuple[int, ...] = ()

    @classmethod
    def of(cls, now: Analysis, reference: Analysis) -> "Difference":
        """Subtract a reference from a trace. Neither may be unfit."""
        coarser = _coarser(now, reference)
        new = _on_the_cells_of(now, coarser)
        old = _on_the_cells_of(reference, coarser)
        nothing_compared = cls(
            now, reference, new, old, np.empty(0, int), np.empty(0), np.empty(0), noise=None
        )

        plain = np.flatnonzero(_is_plain_fiber(now, old) & _is_plain_fiber(reference, old))
        if not len(plain):
            return nothing_compared
        new_ratios = noise_to_signal(new, new.level_db[plain])
        old_ratios = noise_to_signal(old, old.level_db[plain])
        is_bright = np.maximum(new_ratios, old_ratios) < from_trace_db(-USABLE_SNR_DB)
        if not is_bright.any():
            return nothing_compared

        compared = plain[is_bright]
        ratios = np.hypot(new_ratios, old_ratios)[is_bright]
        level_change_db = new.level_db[compared] - old.level_db[compared]
        seams = find_seams(level_change_db, ratios, old.pulse_cells)
        noise = _noise_by_range(level_change_db, compared, ratios, old.pulse_cells, seams)
        drift_db = abs(float(np.median(level_change_db[: _DRIFT_PULSES * old.pulse_cells])))
        offset_db = ratios * (min(drift_db, _LARGEST_DRIFT_DB) + _OFFSET_DRIFT_DB)
        return cls(now, reference, new, old, compared, level_change_db, offset_db, noise, tuple(seams))

    @property
    def pulses_differ(self) -> bool:
        return abs(self.now.pulse_m / self.reference.pulse_m - 1) > SAME_PULSE

    def level_change_with(self, shot: Analysis) -> Array:
        """Return `level_change_db` as it would be with another shot of the fiber in place of the new trace."""
        cells = _on_the_cells_of(shot, _coarser(self.now, self.reference))
        return cells.level_db[self.compared] - self.old_cells.level_db[self.compared]

    def tolerance_m(self, position_m: float) -> float:
        """Return how far apart [m] the two traces may show one event at this position."""
        return max(self.now.tolerance_m(position_m), self.reference.tolerance_m(position_m))


def _noise_by_range(
    level_change_db: Array, compared: Array, ratios: Array, pulse: int, seams: list[int]
) -> Noise:
    """Measure each cell's noise within its own gain range. How the noise averages out is taken from the longest range."""
    ranges = []
    for first, stop in itertools.pairwise([0, *seams, len(compared)]):
        part = slice(first, stop)
        ranges.append(
            Noise.measured(level_change_db[part], compared[part], ratios[part], pulse, has_ripple=False)
        )
    longest = max(ranges, key=lambda noise: len(noise.sigma_db))
    return replace(longest, sigma_db=np.concatenate([noise.sigma_db for noise in ranges]))


def _coarser(now: Analysis, reference: Analysis) -> Analysis:
    """Return the trace with the longer pulse, or the reference if the pulses are the same."""
    return now if now.pulse_m > reference.pulse_m * (1 + SAME_PULSE) else reference


def _on_the_cells_of(analysis: Analysis, coarser: Analysis) -> Cells:
    """Return a trace as it would be with the samples and the pulse of another, whose pulse is no shorter."""
    if analysis is coarser:
        return analysis.fiber.cells
    trace = analysis.trace
    grid = coarser.trace
    noise_db = analysis.fiber.cells.noise_db
    longer_by_m = grid.pulse_m - trace.pulse_m
    if longer_by_m <= SAME_PULSE * trace.pulse_m:
        level_db = np.interp(grid.distance_m, trace.distance_m, trace.level_db)
    else:
        # A long pulse is several short ones in a row, so its trace is the sum of their delayed traces.
        short_pulses = max(round(grid.pulse_m / trace.pulse_m), 2)
        short_power = _smoothed_power(trace, grid.spacing_m)
        power = np.zeros(len(grid.level_db))
        for delay_m in np.linspace(0, longer_by_m, short_pulses):
            power += np.interp(grid.distance_m - delay_m, trace.distance_m, short_power)
        level_db = to_trace_db(power)
        noise_db += float(to_trace_db(np.sqrt(short_pulses)))
    return coarser.fiber.cells.filled_with(level_db, noise_db)


def _smoothed_power(trace: Trace, spacing_m: float) -> Array:
    """Average a trace's power over a coarser spacing, so that sampling it there cannot step over a narrow peak."""
    width = max(round(spacing_m / trace.spacing_m), 1)
    power = from_trace_db(trace.level_db.astype(float))
    return np.convolve(power, np.full(width, 1 / width), "same")


def _is_plain_fiber(analysis: Analysis, cells: Cells) -> Array:
    """Mark the common cells that lie on a trace's fiber, outside the dead zones of its peaks and large steps.

    Small steps are left in, because they are searched for changes.
    """
    longer_by_m = cells.pulse_m - analysis.pulse_m

    def first_cell_after(clear_m: float) -> int:
        # A longer pulse lengthens a dead zone. One more pulse is a margin.
        return max(cells.cell(clear_m + longer_by_m) + cells.pulse_cells, 0)

    backscatter = analysis.fiber
    first_m = backscatter.cells.position_m(backscatter.plain_cells[0])
    last_m = backscatter.cells.position_m(backscatter.plain_cells[-1])
    is_plain = np.zeros(len(cells), bool)
    is_plain[first_cell_after(first_m) : max(cells.cell(last_m), 0)] = True
    for event in analysis.events[1:-1]:
        if event.reflectance_db is not None or event.loss_db is None or event.steps_over(LARGE_STEP_DB):
            before_edge = max(cells.cell(event.position_m) - 2, 0)
            is_plain[before_edge : first_cell_after(event.clear_m)] = False
    return is_plain

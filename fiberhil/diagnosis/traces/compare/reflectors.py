"""Compare the peaks at the ends of a PON's branches.

Behind a large splitter, a branch's loss hardly moves the backscatter, but it lowers the peak at the branch's end by its
whole size. The other branches' peaks are the baseline. A peak says which branch has a loss and how large it is, but not
where along the branch it lies.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import TRACE_DB_PER_NEPER, Array, from_trace_db, to_trace_db
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.traces.compare.difference import Difference
from fiberhil.diagnosis.traces.measure.events import Event

# The standard deviation of a peak's level between two shots. It is 1.4 %, as on a real PON.
PEAK_DRIFT_DB = 0.03
# The chance that any peak of a healthy trace is taken for weakened.
FALSE_ALARM_RATE = 2e-4
# A peak that has lost more is taken for gone. The tails and echoes of the others leave about this much.
GONE_DB = 10.0
# So is a peak that no longer stands this many standard deviations over the noise.
_GONE_SIGMAS = 3
# With fewer peaks than this, the feeder's backscatter is the baseline.
_FEWEST_PEERS = 4
# That is measured on this much fiber just before the splitter, so that a change farther up the feeder is in it.
_FEEDER_PULSES = 100
# One fault can dim most of the peaks, so the baseline starts from this low quantile of their losses.
_HEALTHY_QUANTILE = 0.25
# The peaks that lie within this many of their standard errors of it make up the baseline.
_HEALTHY_SIGMAS = 4


class Peak(NamedTuple):
    """The peak at a branch's end.

    Attributes
    ----------
    position_m : float
        [m] Where the reference shows it.
    loss_db, sigma_db : float
        [dB] The one-way loss that has been added on the way to it, and the standard error of that. The loss is infinite
        if the peak has gone.
    """

    position_m: float
    loss_db: float
    sigma_db: float

    @property
    def reflectance_change_db(self) -> float:
        return reflectance_change_db(self.loss_db)


class _Areas(NamedTuple):
    """The area of a peak over the backscatter on each trace, and the standard deviation of their difference."""

    position_m: float
    new: float
    old: float
    noise: float


def reflectance_change_db(loss_db: float) -> float:
    """Return how a one-way loss [dB] changes a reflectance behind it. The light passes the loss twice."""
    return -2 * min(loss_db, GONE_DB)


def needed_sigmas(tests: int) -> float:
    """Return how many standard errors a peak must lose, raised for the number of peaks that are tested."""
    return NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / tests)


def weakened(peaks: list[Peak]) -> list[Peak]:
    """Return the peaks that have surely lost light."""
    if not peaks:
        return []
    sigmas = needed_sigmas(len(peaks))
    return [peak for peak in peaks if peak.loss_db > sigmas * peak.sigma_db]


def branch_ends(difference: Difference) -> list[Event]:
    """Return the reference's reflections behind the first splitter."""
    splitter_m = _first_splitter_m(difference)
    ends = []
    for event in difference.reference.events:
        is_end = event.reflectance_db is not None and event.kind not in ("ghost", "splitter")
        if is_end and event.position_m > splitter_m:
            ends.append(event)
    return ends


def compared_peaks(difference: Difference) -> list[Peak]:
    """Return the loss of each branch end's peak that is neither clipped nor too near the noise."""
    areas = _clear_areas(difference)
    if not areas:
        return []
    new = np.array([area.new for area in areas])
    old = np.array([area.old for area in areas])
    noise = np.array([area.noise for area in areas])
    least_ratio = from_trace_db(-2 * GONE_DB)  # noise can make an area negative
    loss_db = -to_trace_db(np.maximum(new / old, least_ratio))
    sigma_db = np.hypot(PEAK_DRIFT_DB, TRACE_DB_PER_NEPER * noise / old)

    if len(areas) >= _FEWEST_PEERS:
        loss_db, sigma_db = _relative_to_healthy_peaks(loss_db, sigma_db)
    else:
        feeder_change_db = _feeder_change_db(difference)
        if feeder_change_db is None:
            return []
        loss_db += feeder_change_db

    gone_from_db = -to_trace_db(np.maximum(from_trace_db(-GONE_DB), _GONE_SIGMAS * noise / old))
    loss_db[loss_db > gone_from_db] = math.inf
    peaks = []
    for index, area in enumerate(areas):
        peaks.append(Peak(area.position_m, float(loss_db[index]), float(sigma_db[index])))
    return peaks


def _first_splitter_m(difference: Difference) -> float:
    """Return where the first splitter lies: an event of that name, or a large step with many peaks behind it."""
    events = difference.reference.events
    smallest_splitter_db = float(to_trace_db(_FEWEST_PEERS))
    for index, event in enumerate(events):
        if event.kind == "splitter":
            return event.position_m
        if event.loses_over(smallest_splitter_db):
            peaks_behind = sum(later.reflectance_db is not None for later in events[index + 1 :])
            if peaks_behind >= _FEWEST_PEERS:
                return event.position_m
    return math.inf


def _clear_areas(difference: Difference) -> list[_Areas]:
    """Measure the peaks that stand far enough over the noise for a loss of half their light to be detected."""
    ends = [event for event in branch_ends(difference) if "saturated" not in event.flags]
    clear = []
    for event in ends:
        areas = _areas(difference, event.position_m)
        if areas is not None and areas.old > 2 * needed_sigmas(len(ends)) * areas.noise:
            clear.append(areas)
    return clear


def _areas(difference: Difference, position_m: float) -> _Areas | None:
    """Measure one peak on both traces. Return None if it lies too near the start or the end of the trace."""
    old = difference.old_cells
    edge = old.cell(position_m)
    width = 2 * old.pulse_cells + 1
    if edge - width < 0 or edge + 2 * width > len(old):
        return None
    # A neighbor's peak may lie on either side, so both traces' backscatter is taken where the reference is lowest.
    before = _lower_half(old, edge - width, width)
    after = _lower_half(old, edge + width, width)

    def area(cells: Cells) -> float:
        power_before = from_trace_db(cells.level_db[before]).mean()
        power_after = from_trace_db(cells.level_db[after]).mean()
        backscatter = (power_before + power_after) / 2
        return float(from_trace_db(cells.level_db[edge : edge + width]).sum() - width * backscatter)

    def variance(cells: Cells) -> float:
        # The noise may be as slow as the peak, so neither the peak's cells nor those beside it average it out.
        return float(2 * (width * from_trace_db(cells.noise_db)) ** 2)

    noise = math.sqrt(variance(difference.new_cells) + variance(old))
    return _Areas(position_m, new=area(difference.new_cells), old=area(old), noise=noise)


def _lower_half(cells: Cells, first: int, count: int) -> Array:
    """Return the indices of the lower half, by level, of `count` cells from `first` on."""
    order = np.argsort(cells.level_db[first : first + count])
    return first + order[: count // 2]


def _relative_to_healthy_peaks(loss_db: Array, sigma_db: Array) -> tuple[Array, Array]:
    """Subtract what the healthy peaks have lost in common. Return the losses that remain, and their standard errors."""
    low_db = np.quantile(loss_db, _HEALTHY_QUANTILE)
    is_healthy = np.abs(loss_db - low_db) < _HEALTHY_SIGMAS * sigma_db + np.min(sigma_db)
    if not is_healthy.any():
        is_healthy = loss_db <= low_db
    weights = sigma_db[is_healthy] ** -2
    baseline_db = weights @ loss_db[is_healthy] / weights.sum()
    baseline_sigma_db = weights.sum() ** -0.5
    loss_db = loss_db - baseline_db

    # These peaks may vary more between shots than is assumed. No fault makes a peak grow, so those that have grown
    # measure the true scatter.
    growth_sigmas = np.minimum(loss_db[is_healthy] / sigma_db[is_healthy], 0)
    scatter = math.sqrt(2 * np.mean(growth_sigmas**2))
    return loss_db, np.hypot(sigma_db * max(scatter, 1), baseline_sigma_db)


def _feeder_change_db(difference: Difference) -> float | None:
    """Return how much the backscatter just before the splitter has risen, or None if none is compared there."""
    splitter_cell = difference.old_cells.cell(_first_splitter_m(difference))
    stop = int(np.searchsorted(difference.compared, splitter_cell))
    start = max(stop - _FEEDER_PULSES * difference.old_cells.pulse_cells, 0)
    if start == stop:
        return None
    return float(np.median(difference.level_change_db[start:stop]))

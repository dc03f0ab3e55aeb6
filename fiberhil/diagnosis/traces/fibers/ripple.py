"""A fiber's backscatter ripple as its fingerprint: extracting it from a trace, and correlating those of two traces."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from fiberhil.core.trace import DEFAULT_GROUP_INDEX, pulse_length_m
from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.backscatter import OWN_SLOPE_SPREAD_DB_PER_KM

# The longest launch or receive reel that is allowed for.
LONGEST_REEL_M = 2500.0
# The share of pairs of different fibers that match by chance, over all the shifts that are tried.
FALSE_MATCH_RATE = 2e-4
# What varies more slowly than over this many pulses is the wander of the attenuation, and is removed.
_TREND_PULSES = 15
# Values are clipped at this many standard deviations, so that an overlooked splice counts no more than the ripple.
_CLIP_SIGMAS = 2.5
# A step is used only if plain fiber covers this share of it. Less gives a noisy mean at the rim of a dead zone.
_LEAST_COVERAGE = 0.7
# The weakest ripple of real single-mode traces, and the pulse that it holds for. It falls as the root of the pulse.
_WEAKEST_RIPPLE_DB = 0.006
_WEAKEST_RIPPLE_PULSE_M = pulse_length_m(100, DEFAULT_GROUP_INDEX)
# A correlation over less common fiber than this is not normal enough to judge.
_FEWEST_PULSES = 50
# After this many steps, neither ripple nor noise is correlated with itself.
_CORRELATED_STEPS = 12
# The median of the absolute values of a standard normal distribution.
_MEDIAN_PER_SIGMA = 0.6745
# Floors that keep empty or noiseless stretches from dividing by zero.
_TINY = 1e-9
_TINY_SQUARE = 1e-30
_LEAST_SCATTER_SCALE = 1e-3


class Correlation(NamedTuple):
    """The correlation of two ripples, at their best shift.

    Attributes
    ----------
    sigmas : float
        Their correlation, divided by the standard deviation that it has for unrelated fibers.
    needed_sigmas : float
        The most `sigmas` that chance gives at any of the shifts that were tried.
    same_fiber_sigmas : float
        The `sigmas` that one fiber would give, if its ripple were weak but the same in both traces.
    shift_m : float
        [m] The position of a place on the first trace, less its position on the second.
    """

    sigmas: float
    needed_sigmas: float
    same_fiber_sigmas: float
    shift_m: float


def needed_sigmas(tries: float) -> float:
    """Return the correlation, in standard deviations, that proves a match if it is the best of so many tries."""
    return NormalDist().inv_cdf(1 - FALSE_MATCH_RATE / max(tries, 1))


class _Binned(NamedTuple):
    """For each step: how many cells of fiber it holds, and the sums of their residuals and standard deviations."""

    cells: Array
    residual_sum_db: Array
    sigma_sum_db: Array


@dataclass(frozen=True)
class Ripple:
    """A trace's ripple, in steps of half a pulse.

    Attributes
    ----------
    values : array
        [1/dB] The ripple divided by its variance, so that noisy stretches count less. It is 0 off plain fiber.
    gain : array
        [1/dB] The value that one standard deviation of a weak ripple would give at each step.
    start_m, step_m : float
        [m] Where the steps lie on the glass, which is half a pulse before where the trace shows them.
    """

    values: Array
    gain: Array
    start_m: float
    step_m: float

    @classmethod
    def of(cls, analysis: Analysis, pulse_m: float | None = None) -> "Ripple":
        """Extract the ripple of a trace.

        Parameters
        ----------
        analysis : Analysis
            A trace that is not unfit.
        pulse_m : float, optional
            [m] The longest pulse among the traces that will be compared.
        """
        cells = analysis.fiber.cells
        pulse_m = max(pulse_m or 0, cells.pulse_m, 2 * cells.size_m)
        step_m = pulse_m / 2
        binned = _binned_residuals(analysis, step_m)
        is_plain = binned.cells > _LEAST_COVERAGE * step_m / cells.size_m
        count = binned.cells.clip(_TINY)
        ripple_db = np.where(is_plain, binned.residual_sum_db / count - _trend_db(binned), 0)

        # The noise model says how the scatter varies along the trace, and the ripple itself gives its scale.
        scatter_db = np.where(is_plain, binned.sigma_sum_db / count, np.inf)
        if np.count_nonzero(ripple_db):
            median = np.median(np.abs(ripple_db / scatter_db)[is_plain])
            scatter_db *= max(median / _MEDIAN_PER_SIGMA, _LEAST_SCATTER_SCALE)
        values = np.clip(ripple_db / scatter_db, -_CLIP_SIGMAS, _CLIP_SIGMAS) / scatter_db

        weakest_db = _WEAKEST_RIPPLE_DB * math.sqrt(_WEAKEST_RIPPLE_PULSE_M / pulse_m)
        weak_db = np.minimum(weakest_db, scatter_db)
        gain = np.where(is_plain, weak_db, 0) / scatter_db**2
        start_m = cells.start_m - cells.pulse_m / 2
        return cls(values.astype(np.float32), gain.astype(np.float32), start_m, step_m)

    @property
    def places_m(self) -> Array:
        """The position [m] of each step."""
        return self.start_m + self.step_m * np.arange(len(self.values))

    def mapped(self, origin_m: float, scale: float) -> Self:
        """Return the ripple with each position x moved to `origin_m + scale * x`. A negative scale mirrors it."""
        ends_m = origin_m + scale * self.places_m[[0, -1]]
        moved = replace(self, start_m=ends_m.min(), step_m=self.step_m * abs(scale))
        if scale > 0:
            return moved
        return replace(moved, values=self.values[::-1], gain=self.gain[::-1])

    def at(self, places_m: Array) -> Array:
        """Return the values at these positions [m], which are 0 outside the trace."""
        return np.interp(places_m, self.places_m, self.values, left=0, right=0)


def _between_reels_m(analysis: Analysis) -> tuple[float, float]:
    """Return the stretch that is surely not a reel. The reels must be left out, since every fiber is shot through them."""
    front_m = analysis.events[0].position_m
    end_m = analysis.events[-1].position_m
    reach_m = min(LONGEST_REEL_M, (end_m - front_m) / 2)
    first_m = 0.0
    last_m = analysis.link_end_m
    for event in analysis.events[1:-1]:
        if event.reflectance_db is None:
            continue
        if event.position_m < front_m + reach_m:
            first_m = max(first_m, event.position_m)
        if event.position_m > end_m - reach_m:
            last_m = min(last_m, event.position_m)
    return first_m, last_m


def _binned_residuals(analysis: Analysis, step_m: float) -> _Binned:
    """Take each section's line off the fiber between the reels, and sum what is left in steps of `step_m`."""
    backscatter = analysis.fiber
    cells = backscatter.cells
    first_m, last_m = _between_reels_m(analysis)
    start, stop = np.searchsorted(backscatter.plain_cells, [cells.cell(first_m), cells.cell(last_m)])
    plain_cells = backscatter.plain_cells[start:stop]

    edges = np.array([cells.cell(event.position_m) for event in analysis.events])
    lines = backscatter.lines(edges[:-1], edges[1:], OWN_SLOPE_SPREAD_DB_PER_KM)
    section_of_cell = np.clip(np.searchsorted(edges, plain_cells) - 1, 0, len(edges) - 2)
    line_db = lines.at_indices(section_of_cell).level_db_at(plain_cells)
    residual_db = np.nan_to_num(cells.level_db[plain_cells] - line_db)

    # Each cell is shared between its two nearest steps, so that the two grids do not beat.
    steps = int(len(cells) * cells.size_m / step_m) + 2
    exact_step = plain_cells * cells.size_m / step_m
    lower_step = exact_step.astype(int)
    upper_share = exact_step - lower_step

    def summed(values: Array) -> Array:
        upper = values * upper_share
        return np.bincount(lower_step, values - upper, steps) + np.bincount(lower_step + 1, upper, steps)

    return _Binned(
        cells=summed(np.ones(len(plain_cells))),
        residual_sum_db=summed(residual_db),
        sigma_sum_db=summed(backscatter.noise.sigma_db[start:stop]),
    )


def _trend_db(binned: _Binned) -> Array:
    """Return the running mean of the residuals."""
    window = np.ones(min(2 * _TREND_PULSES + 1, len(binned.cells)))
    sums_db = np.convolve(binned.residual_sum_db, window, "same")
    counts = np.convolve(binned.cells, window, "same")
    return sums_db / counts.clip(_TINY)


def correlate(first: Ripple, second: Ripple, least_m: float, most_m: float) -> Correlation | None:
    """Find the shift at which two ripples correlate best.

    Parameters
    ----------
    first, second : Ripple
        Both must run in the same direction; see `Ripple.mapped`.
    least_m, most_m : float
        [m] The range of shifts to try. A shift is a position on the first trace, less that on the second.

    Returns
    -------
    Correlation or None
        None if too little fiber shows in both traces at every shift.
    """
    step_m = first.step_m
    first_values = first.values.astype(float)
    second_steps = int(len(second.values) * second.step_m / step_m)
    second_values = second.at(second.start_m + step_m * np.arange(second_steps))

    offset_m = first.start_m - second.start_m
    lowest_lag = max(math.floor((least_m - offset_m) / step_m), 1 - len(second_values))
    highest_lag = min(math.ceil((most_m - offset_m) / step_m), len(first_values) - 1)
    lags = np.arange(lowest_lag, highest_lag + 1)
    if not len(lags):
        return None
    common_steps = _cross_correlation(first_values != 0, second_values != 0, lags)
    has_overlap = common_steps > 2 * _FEWEST_PULSES
    if not has_overlap.any():
        return None

    white_variance = _cross_correlation(first_values**2, second_values**2, lags).clip(_TINY_SQUARE)
    chance_sigma = np.sqrt(_variance_inflation(first_values, second_values) * white_variance)
    correlation = _cross_correlation(first_values, second_values, lags)
    sigmas = np.where(has_overlap, correlation / chance_sigma, -np.inf)
    best = int(sigmas.argmax())

    places_on_second_m = first.places_m - offset_m - lags[best] * step_m
    second_gain = np.interp(places_on_second_m, second.places_m, second.gain, left=0, right=0)
    return Correlation(
        sigmas=float(sigmas[best]),
        needed_sigmas=needed_sigmas(has_overlap.sum()),
        same_fiber_sigmas=float(first.gain @ second_gain / chance_sigma[best]),
        shift_m=offset_m + (lags[best] + _offset_of_the_top(sigmas, best)) * step_m,
    )


def _cross_correlation(first: Array, second: Array, lags: Array) -> Array:
    """Return the sum over n of first[n + lag] * second[n], for each lag."""
    size = 1 << (len(first) + len(second)).bit_length()  # a power of two, and long enough not to wrap around
    spectrum = np.fft.rfft(first, size) * np.fft.rfft(second, size).conj()
    return np.fft.irfft(spectrum, size)[lags]


def _autocorrelation(values: Array, lags: range) -> Array:
    products = np.array([values[lag:] @ values[:-lag] for lag in lags])
    return products / max(values @ values, _TINY_SQUARE)


def _variance_inflation(first: Array, second: Array) -> float:
    """Return the variance of two series' correlation, divided by that for white series. This is Bartlett's formula."""
    lags = range(1, min(_CORRELATED_STEPS, len(first), len(second)))
    inflation = 1 + 2 * float(_autocorrelation(first, lags) @ _autocorrelation(second, lags))
    return max(inflation, 1.0)


def _offset_of_the_top(values: Array, best: int) -> float:
    """Return how many steps past the best value a parabola through it and its two neighbors has its top."""
    if not 0 < best < len(values) - 1:
        return 0.0
    nearest = values[best - 1 : best + 2]
    if not np.isfinite(nearest).all():
        return 0.0
    before, top, after = nearest
    return (after - before) / (2 * (2 * top - before - after) + _TINY)

"""Fit how a trace scatters: the ripple and the noise on the fiber, and the receiver's own noise past the end."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from fiberhil.core.trace import pulse_length_m
from fiberhil.core.units import Array
from fiberhil.diagnosis.twins.link.draft import Draft
from fiberhil.diagnosis.twins.link.receiver import RANGES, Receiver
from fiberhil.diagnosis.twins.link.residuals import Residuals
from fiberhil.diagnosis.twins.link.target import Target

# The scatter is fitted on fiber that lies this far over the noise. Nearer to it, the floor distorts the spectrum.
_LIT_DB = 4.0
# Spectra are taken of windows of this many samples. The shorter length is for a trace with no room for the longer.
_WINDOW_SAMPLES = (256, 64)
# One window alone gives no typical spectrum.
_FEWEST_WINDOWS = 2
# The fiber's windows are divided into up to this many groups, from bright to dim, whose spectra differ.
_MOST_GROUPS = 4
# A group needs about this many windows for a steady mean. More than the second number only cost time.
_WINDOWS_A_GROUP = 12
_MOST_WINDOWS_A_GROUP = 60
# A spectrum is summed in up to this many bands, each of half an octave or more.
_BANDS = 12
# A file that seems to be rounded more coarsely than this only has few distinct levels.
_COARSEST_ROUNDING_DB = 0.01
# A key that lies one spread from its usual value costs as much as this error in the logarithm of a band's power.
_PRIOR_WEIGHT = 0.4
# The search ends when a step lowers the cost by less than this share, or after this many steps.
_SETTLED = 0.005
_MAX_STEPS = 14
# The step of the finite differences in a key's logarithm, or in its spread if that is less than 1.
_PROBE = 0.1


class _Prior(NamedTuple):
    """A key's usual value, and the standard deviation of its logarithm."""

    usual: float
    spread: float


class _Start(NamedTuple):
    """The logarithms of `noise_correlation_ns` and `noise_smoothing_ns`, over their usual values."""

    correlation: float
    smoothing: float


# Noise may be white, colored by the amplifier, or smoothed afterwards, and a fit cannot get from one to another.
_STARTS = (
    _Start(-1.5, -0.6),
    _Start(0, -0.6),
    _Start(1.5, -0.6),
    _Start(-1, 0.4),
    _Start(-1, 1.2),
    _Start(0, 2),
    _Start(1, 3),
)
# The search is run from this many of them, which are those that come nearest.
_SEARCHES = 2


def fitted_scatter(draft: Draft, target: Target, with_filters: bool) -> Receiver:
    """Return the receiver's keys with which the twin's scatter has the real spectrum.

    Spectra are compared on bright fiber, on dim fiber, and past the end. The twin's random numbers stay the same from
    one simulation to the next, so least squares can follow the gradient.

    Parameters
    ----------
    draft, target : Draft, Target
        The twin, which is left as it is, and the real trace.
    with_filters : bool
        Whether the filters, which shape the ripple as well as the peaks, are fitted too.
    """
    groups = _grouped_windows(_lit_sections(draft, target), _MOST_GROUPS)
    if target.dark:
        groups += _grouped_windows([target.dark], most_groups=1)
    if not groups:
        return {}
    search = _Search(draft, target, groups, _priors(draft, target, with_filters))

    starts = [search.vector_of(start) for start in _STARTS]
    starts.sort(key=search.error_of_color)
    solutions = [search.minimized(start) for start in starts[:_SEARCHES]]
    best = min(solutions, key=lambda solution: solution.cost)
    return search.receiver_of(best.x)


def _priors(draft: Draft, target: Target, with_filters: bool) -> dict[str, _Prior]:
    """Return the keys to fit. Their priors decide what the spectra leave open."""
    receiver = draft.receiver
    sample_ns = target.trace.spacing_m / pulse_length_m(1, target.trace.group_index)
    priors = {
        "ripple_db": _Prior(0.009, spread=1.0),
        "slow_ripple_db": _Prior(0.003, spread=0.7),
        "laser_noise_db": _Prior(0.001, spread=3.0),
        "shot_noise": _Prior(0.5, spread=3.0),
        "white_noise_share": _Prior(1e-3, spread=5.0),
        "noise_correlation_ns": _Prior(sample_ns, spread=3.0),
        "noise_smoothing_ns": _Prior(2 * sample_ns, spread=3.0),
    }
    if with_filters:
        priors["rise_ns"] = _Prior(receiver["rise_ns"], spread=0.4)
        priors["decay_ns"] = _Prior(receiver["decay_ns"], spread=0.4)
        priors["pulse_stretch"] = _Prior(receiver["pulse_stretch"], spread=0.1)
    if not target.dark:  # then only the fiber shows how much noise there is
        priors["dynamic_range_db"] = _Prior(receiver["dynamic_range_db"], spread=0.15)
    return priors


class _Search:
    """Least squares over a vector that holds, for each key, the logarithm of its value over its usual value."""

    def __init__(self, draft: Draft, target: Target, groups: list[Array], priors: dict[str, _Prior]) -> None:
        self._draft = draft
        self._target = target
        self._groups = groups
        self._real_spectra = _log_spectra(target.level_db, groups)
        # Rounding adds white noise to a file's levels. It is added to the twin's spectra, and not to its receiver.
        rounding_step_db = min(float(np.diff(np.unique(target.level_db)).min()), _COARSEST_ROUNDING_DB)
        self._rounding_sigma_db = rounding_step_db / 12**0.5

        self._keys = list(priors)
        self._highest = np.array([RANGES[key].high for key in priors], float)
        self._lowest = np.array([RANGES[key].low for key in priors], float)
        if "dynamic_range_db" in priors:  # it may be negative, but not in a fit of its logarithm
            self._lowest[self._keys.index("dynamic_range_db")] = 1
        self._usual = np.clip([prior.usual for prior in priors.values()], self._lowest, self._highest)
        self._spreads = np.array([prior.spread for prior in priors.values()])

    def vector_of(self, start: _Start) -> Array:
        vector = np.zeros(len(self._keys))
        vector[self._keys.index("noise_correlation_ns")] = start.correlation
        vector[self._keys.index("noise_smoothing_ns")] = start.smoothing
        return vector

    def receiver_of(self, vector: Array) -> Receiver:
        values = np.clip(self._usual * np.exp(vector), self._lowest, self._highest)
        return dict(zip(self._keys, values.tolist(), strict=True))

    def error_of_color(self, vector: Array) -> float:
        """Return how much the residuals change from band to band, which a wrong level alone does not make them do."""
        return float(np.abs(np.diff(self._residuals(vector))).sum())

    def minimized(self, start: Array) -> optimize.OptimizeResult:
        residuals = Residuals(self._residuals, _PROBE * self._spreads.clip(max=1))
        return optimize.least_squares(
            residuals,
            start,
            residuals.jacobian,
            loss="soft_l1",
            x_scale=self._spreads,
            ftol=_SETTLED,
            max_nfev=_MAX_STEPS,
        )

    def _residuals(self, vector: Array) -> Array:
        twin_db = self._target.simulated_db(self._draft, self.receiver_of(vector))
        spectrum_errors = _log_spectra(twin_db, self._groups, self._rounding_sigma_db) - self._real_spectra
        prior_errors = _PRIOR_WEIGHT * vector / self._spreads
        return np.concatenate([spectrum_errors, prior_errors])


def _lit_sections(draft: Draft, target: Target) -> list[slice]:
    """Shorten each section by as many samples as lie too near the noise, which are those at its end."""
    noise_db = draft.receiver["launch_level_db"] - draft.receiver["dynamic_range_db"]
    lit = []
    for section in target.sections:
        lit_samples = np.count_nonzero(target.level_db[section] > noise_db + _LIT_DB)
        lit.append(slice(section.start, section.start + lit_samples))
    return lit


def _grouped_windows(stretches: list[slice], most_groups: int) -> list[Array]:
    """Lay half-overlapping windows along the stretches. Return groups of them, each as (windows, samples) indices."""
    for samples in _WINDOW_SAMPLES:
        starts: list[int] = []
        for stretch in stretches:
            starts += range(stretch.start, stretch.stop - samples, samples // 2)
        if len(starts) < _FEWEST_WINDOWS:
            continue
        group_count = int(np.clip(len(starts) // _WINDOWS_A_GROUP, 1, most_groups))
        groups = []
        for group_starts in np.array_split(np.array(starts), group_count):
            stride = len(group_starts) // _MOST_WINDOWS_A_GROUP + 1
            groups.append(group_starts[::stride, None] + np.arange(samples))
        return groups
    return []


def _detrended(windows_db: Array) -> Array:
    """Subtract the least-squares line from each row."""
    ramp = np.linspace(-1, 1, windows_db.shape[1])
    means_db = windows_db.mean(axis=1, keepdims=True)
    slopes_db = windows_db @ ramp / (ramp @ ramp)
    return windows_db - means_db - np.outer(slopes_db, ramp)


def _log_spectra(level_db: Array, groups: list[Array], added_sigma_db: float = 0.0) -> Array:
    """Return the logarithm of each group's typical power in each band, with white noise of `added_sigma_db` added."""
    spectra = []
    for windows in groups:
        samples = windows.shape[1]
        taper = np.hanning(samples)
        power = np.abs(np.fft.rfft(_detrended(level_db[windows]) * taper)) ** 2
        power += added_sigma_db**2 * np.sum(taper**2)
        band_edges = np.unique(np.geomspace(1, samples // 2 + 1, _BANDS + 1).round().astype(int))
        band_power = np.add.reduceat(power, band_edges[:-1], axis=1)
        # A mean of logarithms is not dominated by the one window that holds a small event.
        spectra.append(np.log(band_power + 1e-9).mean(axis=0))
    return np.concatenate(spectra)

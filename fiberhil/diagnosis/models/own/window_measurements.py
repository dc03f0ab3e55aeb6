"""What an engineer would measure in a window of a trace, as features for trees.

A window's event may begin anywhere, so a single sample says little. These measurements do not depend on
where it begins. Each function takes levels in dB, as (windows, samples), and returns (windows, features).
"""

import numpy as np

from fiberhil.core.units import Array, from_trace_db

_FINE_QUANTILES = (0, 0.04, 0.07, 0.14, 0.25, 0.36, 0.5, 0.64, 0.75, 0.86, 0.93, 0.96, 1)
_COARSE_QUANTILES = (0.07, 0.25, 0.5, 0.75, 1)
# The level at each end of a window is averaged over these numbers of samples: few for a wide event, and
# many for a noisy trace.
_END_SAMPLES = (2, 5, 9)
# A step is a ramp as long as the pulse, which takes a third of a window, or longer in a slow receiver.
_RAMP_SHARES = (0.33, 0.43, 0.6)
_RAMP_STARTS = np.linspace(0.07, 0.5, 14)  # as shares of the window
# The samples that are read around the steepest rise and the steepest fall, as offsets from where each begins.
_AROUND_THE_RISE = np.arange(-2, 22, 2)
_AROUND_THE_FALL = np.arange(-4, 16, 2)
_OUTSIDE_DB = -99.0  # stands for a sample that lies beyond the window
_TINY = 1e-12


def measurements(level_db: Array) -> Array:
    """Return every measurement of each window."""
    level_db = level_db.astype(float)
    level_db = level_db - level_db[:, :3].mean(axis=1, keepdims=True)
    power = from_trace_db(level_db - level_db.max(axis=1, keepdims=True))
    return np.column_stack(
        [
            _levels(level_db),
            _slopes(level_db),
            _roughness(level_db),
            _best_ramp(level_db),
            _best_ramp(power),
            _read_around(level_db, _steepest_rise(power, over_samples=3), _AROUND_THE_RISE),
            _read_around(np.diff(level_db), _steepest_rise(-power, over_samples=5), _AROUND_THE_FALL),
        ]
    )


def _levels(level_db: Array) -> Array:
    """Return the loss across the window, the peak's height, and where the extremes lie."""
    columns = []
    for first in _END_SAMPLES:
        for last in _END_SAMPLES:
            columns.append(level_db[:, :first].mean(axis=1) - level_db[:, -last:].mean(axis=1))
    lowest_db = level_db.min(axis=1)
    samples_on_the_floor = (level_db == lowest_db[:, None]).sum(axis=1)
    fall_from_peak_db = level_db.max(axis=1) - level_db[:, -1]
    columns += [lowest_db, samples_on_the_floor, fall_from_peak_db]
    columns += [level_db.argmax(axis=1), level_db.argmin(axis=1)]
    return np.column_stack([*columns, np.quantile(level_db, _COARSE_QUANTILES, axis=1).T])


def _slopes(level_db: Array) -> Array:
    """Return how steep the window is. Its last slopes show whether a peak decays to fiber or to nothing."""
    slopes_db = np.diff(level_db)
    flat_samples = (slopes_db == 0).sum(axis=1)  # at the receiver's ceiling or floor
    last_curvature_db = np.diff(slopes_db)[:, -4:].mean(axis=1)
    last_slopes_db = [slopes_db[:, -count:].mean(axis=1) for count in (3, 6)]
    quantiles_db = np.quantile(slopes_db, _FINE_QUANTILES, axis=1).T
    return np.column_stack([quantiles_db, *last_slopes_db, last_curvature_db, flat_samples])


def _roughness(level_db: Array) -> Array:
    """Return the size of the noise along the window, and its correlation between neighboring samples."""
    curvatures_db = np.diff(level_db, n=2)
    sizes_db = np.abs(curvatures_db)
    by_quarter_db = [quarter.mean(axis=1) for quarter in np.array_split(sizes_db, 4, axis=1)]
    at_the_start_db = sizes_db[:, :3].mean(axis=1)
    products = (curvatures_db[:, 1:] * curvatures_db[:, :-1]).sum(axis=1)
    correlation = products / ((curvatures_db**2).sum(axis=1) + _TINY)
    quantiles_db = np.quantile(sizes_db, _COARSE_QUANTILES, axis=1).T
    return np.column_stack([quantiles_db, *by_quarter_db, at_the_start_db, correlation])


def _best_ramp(values: Array) -> Array:
    """Fit the ramp that a loss without a reflection makes, and return its height, its significance and its shape."""
    samples = values.shape[1]
    starts = np.repeat(_RAMP_STARTS, len(_RAMP_SHARES))
    lengths = np.tile(_RAMP_SHARES, len(_RAMP_STARTS))
    places = np.arange(samples) / samples
    ramps = np.clip((places - starts[:, None]) / lengths[:, None], 0, 1)
    ramps -= ramps.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(ramps, axis=1)

    centered = values - values.mean(axis=1, keepdims=True)
    projections = centered @ (ramps / norms[:, None]).T
    best = np.abs(projections).argmax(axis=1)
    projection = projections[np.arange(len(best)), best]
    unexplained = (centered**2).sum(axis=1) - projection**2
    residual = np.sqrt(unexplained.clip(_TINY) / (samples - 2))
    height = projection / norms[best]
    return np.column_stack([height, projection / residual, residual, starts[best], lengths[best]])


def _steepest_rise(values: Array, over_samples: int) -> Array:
    """Return the sample at which each window's steepest rise begins."""
    return (values[:, over_samples:] - values[:, :-over_samples]).argmax(axis=1)


def _read_around(values: Array, anchors: Array, offsets: Array) -> Array:
    """Return each window's values at these offsets from its own anchor."""
    places = anchors[:, None] + offsets
    last = values.shape[1] - 1
    read = np.take_along_axis(values, places.clip(0, last), axis=1)
    return np.where(places <= last, read, _OUTSIDE_DB)

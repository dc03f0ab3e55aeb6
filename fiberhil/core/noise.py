"""Measure the noise of a trace from its samples.

A *noise level* is the standard deviation of the received power, expressed as a level on the trace [dB]. An
instrument cannot draw a negative power, so it draws such samples on a *floor*. The noise is therefore measured from
the upper half of its distribution.

The thresholds here are empirical, not derived from a model of the receiver.
"""

import numpy as np

from fiberhil.core.units import Array, from_trace_db, to_trace_db

# The quantiles of a normal distribution at one and two standard deviations. Both lie above any instrument's floor.
_ONE_SIGMA_QUANTILE = 0.8413
_TWO_SIGMA_QUANTILE = 0.97725
_MIN_POWER = 1e-30  # keeps the logarithm finite for a stretch with no noise

# A trace is cut into stretches, and the quietest of them give its noise.
_MAX_STRETCHES = 24
_MIN_STRETCH_SAMPLES = 100
_ENOUGH_STRETCH_SAMPLES = 400  # a longer stretch is thinned to about this many
_ON_FIBER_SPAN_DB = (
    5.0  # a stretch that spans less than this has no sample near zero power, so it lies on fiber
)
_SAME_NOISE_DB = 2.0  # stretches this close to the quietest hold the same noise
_MIN_SHARE_ABOVE_FLOOR = 0.2  # with fewer samples above its floor, a stretch lacks the two quantiles
_MAX_SHARE_AT_CEILING = 0.03  # with more at its top, the upper quantile is clipped

# Finding a floor that is not flat.
_DROP_DB = 5.0  # noise that crosses zero drops by more than this in one sample, and other noise seldom does
_MIN_DROPS = 6  # more than the falling edges of a few peaks could make
_TAIL_SHARE = 0.15  # in this last part of a trace, the receiver has best recovered from the light
_FLOOR_SPREAD_DB = 2.0  # such a floor reaches about this far above the level at which most drops land

# Finding noise that varies slowly.
_FLOOR_QUANTILE = 0.02
_MIN_FLOOR_SHARE = (
    0.1  # noise past the fiber's end lies on the floor for a share of its samples between these two
)
_MAX_FLOOR_SHARE = 0.9
_SLOW_LAG_SHARE = 1 / 16  # of a stretch; slow noise is still correlated with itself this much later
_SLOW_CORRELATION = 0.5
_MAX_HIDDEN_DB = 7.0  # the most by which a short stretch is taken to understate slow noise


def noise_level_db(level_db: Array) -> float:
    """Return the noise level [dB] of a stretch that holds no event.

    The stretch may lie past the fiber's end, where half of the samples are clipped. It may also lie on the fiber.
    The result then includes the fiber's ripple, and so is an upper bound.

    Parameters
    ----------
    level_db : array, (samples,)
        [dB] The levels of the stretch.
    """
    one_stretch_db = np.asarray(level_db)[None]
    return float(_noise_levels_db(one_stretch_db)[0])


def trace_noise_db(level_db: Array) -> float:
    """Return the noise level [dB] of a whole trace, from its quietest stretches.

    Parameters
    ----------
    level_db : array, (samples,)
        [dB] The levels of the trace. Its events and its end may lie anywhere.
    """
    level_db = _with_a_flat_floor(level_db)
    stretch_count = min(len(level_db) // _MIN_STRETCH_SAMPLES, _MAX_STRETCHES)
    stretch_count = max(stretch_count, 1)
    stretch_samples, leftover = divmod(len(level_db), stretch_count)
    stride = max(stretch_samples // _ENOUGH_STRETCH_SAMPLES, 1)
    stretches_db = level_db[leftover:].reshape(stretch_count, -1)[:, ::stride]

    shows_noise = _is_unclipped(stretches_db)
    if not shows_noise.any():
        return float(level_db.min())
    noise_levels_db = np.sort(_noise_levels_db(stretches_db[shows_noise]))
    quiet_count = np.searchsorted(noise_levels_db, noise_levels_db[0] + _SAME_NOISE_DB)
    quiet_db = float(noise_levels_db[quiet_count // 2])  # the median of the quiet stretches

    dark_end_db = _slowly_varying_dark_end(level_db, stretch_samples)
    if dark_end_db is None:
        return quiet_db
    # Such a long stretch may hold ghosts, so it can raise the result only by a limited amount.
    return float(np.clip(noise_level_db(dark_end_db), quiet_db, quiet_db + _MAX_HIDDEN_DB))


def _noise_levels_db(stretches_db: Array) -> Array:
    """Return the noise level of each row of an array with the shape (stretches, samples)."""
    power = from_trace_db(stretches_db.astype(float))
    sample_count = power.shape[1]
    is_on_fiber = np.ptp(stretches_db, axis=1) < _ON_FIBER_SPAN_DB
    if is_on_fiber.any():  # subtract the fiber's slope, as a least-squares parabola
        parabolas = np.vander(np.linspace(-1, 1, sample_count), 3)
        basis, _ = np.linalg.qr(parabolas)
        power[is_on_fiber] -= power[is_on_fiber] @ basis @ basis.T
    power.sort(axis=1)
    at_one_sigma = power[:, round(_ONE_SIGMA_QUANTILE * (sample_count - 1))]
    at_two_sigma = power[:, round(_TWO_SIGMA_QUANTILE * (sample_count - 1))]
    return to_trace_db(np.maximum(at_two_sigma - at_one_sigma, _MIN_POWER))


def _is_unclipped(stretches_db: Array) -> Array:
    """Return whether each stretch shows its noise. One that is mostly at its floor, or often at its top, does not."""
    share_above_floor = (stretches_db > stretches_db.min(axis=1, keepdims=True)).mean(axis=1)
    share_at_ceiling = (stretches_db == stretches_db.max(axis=1, keepdims=True)).mean(axis=1)
    return (share_above_floor > _MIN_SHARE_ABOVE_FLOOR) & (share_at_ceiling < _MAX_SHARE_AT_CEILING)


def _with_a_flat_floor(level_db: Array) -> Array:
    """Clip a trace at the top of its floor, which is where the noise lands when it crosses zero.

    Some instruments draw negative samples at low but varying levels, which would look like very quiet noise.
    """
    tail_db = level_db[int((1 - _TAIL_SHARE) * len(level_db)) :]
    is_drop = np.diff(tail_db) < -_DROP_DB
    landings_db = tail_db[1:][is_drop]
    if len(landings_db) < _MIN_DROPS:
        return level_db
    return np.maximum(level_db, np.median(landings_db) + _FLOOR_SPREAD_DB)


def _slowly_varying_dark_end(level_db: Array, stretch_samples: int) -> Array | None:
    """Return the levels past the fiber's end, if their noise varies too slowly for one stretch to show all of it."""
    second_half_db = level_db[len(level_db) // 2 :]
    is_on_floor = second_half_db <= np.quantile(second_half_db, _FLOOR_QUANTILE, method="lower")
    dark_start = int(np.argmax(is_on_floor))
    is_on_floor = is_on_floor[dark_start:]
    floor_share = is_on_floor.mean()
    if len(is_on_floor) < 2 * stretch_samples or not _MIN_FLOOR_SHARE < floor_share < _MAX_FLOOR_SHARE:
        return None

    # The autocorrelation of `is_on_floor`, from how often it differs over the lag.
    lag = max(round(_SLOW_LAG_SHARE * stretch_samples), 1)
    differing_share = np.mean(is_on_floor[lag:] != is_on_floor[:-lag])
    differing_share_if_independent = 2 * floor_share * (1 - floor_share)
    correlation = 1 - differing_share / differing_share_if_independent
    if correlation < _SLOW_CORRELATION:
        return None
    return second_half_db[dark_start:]

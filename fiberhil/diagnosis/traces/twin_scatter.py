"""Fit how a trace scatters: the receiver's noise past the end, and the ripple and noise on the fiber."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special

from fiberhil.core.noise import noise_level_db
from fiberhil.core.units import Array, from_trace_db, to_trace_db
from fiberhil.diagnosis.traces.noise import RESOLUTION_DB

Receiver = dict[str, Any]
# Takes changes to the twin's receiver, and returns its levels.
Simulate = Callable[[Receiver], Array]

QUIET: Receiver = {
    "dynamic_range_db": 70, "noise_offset": 0, "floor_db": 0, "rectified": False, "shot_noise": 0, "laser_noise_db": 0,
    "ripple_db": 0, "slow_ripple_db": 0,
}  # fmt: skip
_LAGS = (1, 2, 4, 8, 16, 32, 64, 128)
_FEWEST, _GROUPS = 40, 3


def dark_noise(level_db: Array, sample_ns: float) -> tuple[float, Receiver]:
    """Return the noise's level, and its floor, offset and color, from a stretch that holds no light."""
    noise_db = noise_level_db(level_db)
    power = from_trace_db(level_db - noise_db)
    low, middle, high = np.quantile(power, [0.1, 0.5, 0.8413])
    # Folded about zero, a normal distribution has its median at 0.67 σ, and its quantiles above that 0.87 σ apart.
    rectified = low > 1.5 * power.min() and low < middle / 3 and abs(middle / high - 0.48) < 0.1
    if rectified:
        noise_db, offset = noise_db - float(to_trace_db(0.87)), 0.0
    else:
        offset = float(np.clip(high - 1, -3, 3))
    floor_db = float(np.clip(noise_db - np.quantile(level_db, 0.002), -20, 30))
    return noise_db, {"rectified": bool(rectified), "noise_offset": offset, "floor_db": floor_db} | _color(
        power, sample_ns
    )


def _color(power: Array, sample_ns: float) -> Receiver:
    """Fit two equal poles and a white part to the correlation, having undone what clipping does to it."""
    lags = np.array([lag for lag in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128) if lag < len(power) / 8])
    cut = np.quantile(power, max(np.mean(power <= np.quantile(power, 0.002)) + 0.01, 0.02))
    share = float(np.mean(power <= cut))
    # Normal scores of the ranks, with all that the floor hides taken as one.
    ranks = np.maximum(np.argsort(np.argsort(np.maximum(power, cut))) + 0.5, share * len(power)) / len(power)
    scores = special.ndtri(ranks)
    measured = np.array([np.mean((scores[lag:] - scores[:-lag]) ** 2) for lag in lags]) / (
        2 * scores.var() + 1e-12
    )
    normals = np.random.default_rng(0).standard_normal((2, 20_000))
    true = np.array([1, 0.9999, 0.999, 0.99, 0.95, 0.8, 0.5, 0.2, 0, -0.3])
    first = np.maximum(normals[0], special.ndtri(share))
    others = np.maximum(
        true[:, None] * normals[0] + np.sqrt(1 - true**2)[:, None] * normals[1], special.ndtri(share)
    )
    unlike = np.interp(measured, ((others - first) ** 2).mean(axis=1) / (2 * first.var()), 1 - true)

    def errors(values: Array) -> Array:
        pole = math.exp(-math.exp(-values[0]))
        like = pole**lags * (1 + lags * (1 - pole**2) / (1 + pole**2))
        return np.log((1 - (1 - values[1]) * like + 1e-6) / (unlike + 1e-6))

    half = lags[np.argmax(unlike > 0.5)] if (unlike > 0.5).any() else lags[-1]
    samples, white = optimize.least_squares(errors, [math.log(half / 2), 1e-3], bounds=([-3, 0], [8, 1])).x
    return {
        "noise_correlation_ns": min(math.exp(samples) * sample_ns, 20_000),
        "white_noise_share": float(white),
    }


def fiber_scatter(real_db: Array, spans: list[slice], receiver: Receiver, simulate: Simulate) -> Receiver:
    """Return the ripple and the light's own noise that, with the dark noise, scatter as the fiber does.

    Each is simulated alone. Their variances add, at every lag and level.
    """
    smooth_db = simulate(QUIET)
    places = np.concatenate([np.arange(span.start, span.stop) for span in spans] or [np.empty(0, int)])
    places = places[smooth_db[places] > receiver["launch_level_db"] - receiver["dynamic_range_db"] + 4]
    groups = np.array_split(places, int(np.clip(len(places) // 1000, 1, _GROUPS)))

    def variances(level_db: Array) -> Array:
        found = []
        for group in groups:
            for lag in _LAGS:
                at = group[: -2 * lag][group[2 * lag :] - group[: -2 * lag] == 2 * lag]
                if len(at) > _FEWEST + 4 * lag:
                    found.append(
                        np.median(np.abs(level_db[at] - 2 * level_db[at + lag] + level_db[at + 2 * lag])) ** 2
                    )
        return np.array(found)

    if len(wanted := variances(real_db - smooth_db)) < 3:
        return {}
    loud = QUIET | {"dynamic_range_db": receiver["dynamic_range_db"]}
    dark = variances(simulate(loud) - smooth_db)
    trials = {"ripple_db": 0.01, "slow_ripple_db": 0.01, "laser_noise_db": 0.01}
    parts = [variances(simulate(QUIET | {name: size}) - smooth_db) for name, size in trials.items()]
    # Shot noise counts in dark noise, so it is simulated with a hundredth of that.
    parts.append(
        variances(
            simulate(QUIET | {"dynamic_range_db": min(loud["dynamic_range_db"] + 10, 70), "shot_noise": 100})
            - smooth_db
        )
    )
    trials["shot_noise"] = 1.0
    basis, rounding = np.column_stack(parts), 0.455 * 6 * RESOLUTION_DB**2

    def errors(shares: Array) -> Array:
        misfit = np.log((basis @ shares**2 + dark + rounding) / (wanted + rounding / 2))
        return np.append(
            misfit, 0.05 * (shares[1] - 0.3)
        )  # few traces are long enough to show the slow ripple

    shares = np.abs(optimize.least_squares(errors, [1, 0.3, 0.3, 0.5], loss="soft_l1", f_scale=0.3).x)
    limits = {"shot_noise": 1e4}
    return {
        name: float(min(size * share, limits.get(name, 1)))
        for (name, size), share in zip(trials.items(), shares, strict=True)
    }

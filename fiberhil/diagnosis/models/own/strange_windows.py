"""Windows that no known fault makes, from which a network learns where the known ones end.

They are healthy windows with random shapes added, so they keep a real window's noise and imitate no
particular fault. Some shapes look like a known fault by chance, which only makes the network unsure there.
"""

import numpy as np

from fiberhil.core.units import Array

_MOST_SHAPES = 3
_SIZE_DB = (0.05, 15.0)  # from the smallest tap to a strong reflection
_WIDTH_SHARES = (0.05, 2.0)  # of the window
_START_SHARES = (0.0, 0.7)


def with_random_shapes(level_db: Array, rng: np.random.Generator) -> Array:
    """Add one or more ramps and bumps, up or down, to each window of (windows, samples, wavelengths)."""
    windows, samples, _ = level_db.shape
    places = np.arange(samples) / samples
    shape_counts = rng.integers(1, _MOST_SHAPES + 1, (windows, 1))
    size_db = _log_uniform(_SIZE_DB, windows, rng)
    added_db = np.zeros((windows, samples))
    for number in range(_MOST_SHAPES):
        starts = rng.uniform(*_START_SHARES, (windows, 1))
        widths = _log_uniform(_WIDTH_SHARES, windows, rng)
        ramps = np.clip((places - starts) / widths, 0, 1)
        bumps = np.sin(np.pi * ramps)
        shapes = np.where(rng.random((windows, 1)) < 0.5, ramps, bumps)
        heights_db = size_db * rng.uniform(0.3, 1, (windows, 1)) * rng.choice([-1, 1], (windows, 1))
        added_db += (number < shape_counts) * heights_db * shapes
    return (level_db + added_db[..., None]).astype(np.float32)


def _log_uniform(limits: tuple[float, float], windows: int, rng: np.random.Generator) -> Array:
    lowest, highest = limits
    return np.exp(rng.uniform(np.log(lowest), np.log(highest), (windows, 1)))

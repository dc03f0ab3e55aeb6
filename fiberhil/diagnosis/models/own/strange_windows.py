"""Made-up windows, called strange, from which a network learns to recognize a window of no known class.

Whatever is wrong with a fiber, an OTDR sees it through its pulse and its receiver. So a strange window is a
random run of steps in the returned light, blurred by both, with the noise of a healthy training window. Some
look like a known fault by chance, which only makes the network less confident about such windows.
"""

import numpy as np

from fiberhil.core.units import Array, to_trace_db

_MOST_STEPS = 3
_STEP_DB = (0.1, 15.0)  # up or down; from a small tap to a strong reflection
_FIRST_STEP_SHARES = (0.0, 0.5)  # of the window
_GAP_PULSES = (0.1, 2.0)  # between steps
_PULSE_SHARES = (0.27, 0.47)  # of the window; the nominal pulse takes a third
_RECEIVER_PULSES = (0.02, 0.7)  # the time constant of each of the receiver's two poles
_RETURN_SHARE = 0.3  # the share of later steps that go back to the first level, as a reflection does
_DEEPEST_DB = -20.0  # the level that is used where noise would take the power to zero or below


def with_random_steps(level_db: Array, rng: np.random.Generator) -> Array:
    """Return healthy windows with random steps put into them. Both arrays are (windows, samples, wavelengths)."""
    windows, samples, _ = level_db.shape
    pulse_samples = samples * rng.uniform(*_PULSE_SHARES, (windows, 1))
    seen = _through_the_pulse(samples, pulse_samples, rng)
    for _pole in range(2):
        seen = _low_pass(seen, pulse_samples * _log_uniform(_RECEIVER_PULSES, windows, rng))

    # A trace shows five times the logarithm of the power. The noise is added to the power, whatever its level.
    power = 10 ** (level_db / 5)
    noise = power / np.median(power, axis=1, keepdims=True) - 1
    power = np.maximum(seen[..., None] + noise, 10 ** (_DEEPEST_DB / 5))
    return to_trace_db(power).astype(np.float32)


def _through_the_pulse(samples: int, pulse_samples: Array, rng: np.random.Generator) -> Array:
    """Return the power, relative to that before the first step. The pulse makes each step a ramp."""
    windows = len(pulse_samples)
    step_counts = rng.integers(1, _MOST_STEPS + 1, (windows, 1))
    place = samples * rng.uniform(*_FIRST_STEP_SHARES, (windows, 1))
    level = np.ones((windows, 1))
    power = np.ones((windows, samples))
    for number in range(_MOST_STEPS):
        step_db = _log_uniform(_STEP_DB, windows, rng) * rng.choice([-1, 1], (windows, 1))
        new_level = level * 10 ** (step_db / 5)
        if number:
            new_level[rng.random(windows) < _RETURN_SHARE] = 1
        ramp = np.clip((np.arange(samples) - place) / pulse_samples, 0, 1)
        power += (number < step_counts) * (new_level - level) * ramp
        level = new_level
        place = place + pulse_samples * _log_uniform(_GAP_PULSES, windows, rng)
    return power


def _low_pass(values: Array, time_constant_samples: Array) -> Array:
    """Filter each window with a single pole, which has its own time constant in each window."""
    decay = np.exp(-1 / time_constant_samples[:, 0])
    filtered = values.copy()
    for sample in range(1, values.shape[1]):
        filtered[:, sample] = decay * filtered[:, sample - 1] + (1 - decay) * values[:, sample]
    return filtered


def _log_uniform(limits: tuple[float, float], windows: int, rng: np.random.Generator) -> Array:
    lowest, highest = limits
    return np.exp(rng.uniform(np.log(lowest), np.log(highest), (windows, 1)))

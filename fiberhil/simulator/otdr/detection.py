"""From returning light to samples: the pulse, the receiver's filters, saturation, tails and noise."""

import math

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.jit import kernel
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.receiver import TAIL_LENGTHS_M, Response

# Keeps decaying filters out of the subnormal numbers, on which processors crawl.
_TINY = 1e-40


def gaussians(rng: np.random.Generator, count: int) -> Array:
    """Return float32 normals by Box and Muller's method, which vectorizes; they reach 5.8 σ."""
    pair = rng.random((2, (count + 1) // 2), np.float32)
    radius, angle = np.sqrt(-2 * np.log(1 - pair[0])), pair[1] * np.float32(2 * np.pi)
    np.cos(angle, out=pair[0])
    np.sin(angle, out=pair[1])
    pair *= radius
    return pair.ravel()[:count]


@kernel
def running_mean(values: Array, width: float, scratch: Array) -> None:
    """Replace each value by the mean of the last `width` of them, which need not be whole.

    Before the first value the signal is taken to be constant. Sums run from the far end, so that
    they are small where the signal is.
    """
    if width <= 1:
        return
    count, whole = len(values), math.floor(width)
    part, beyond = width - whole, 0.0
    scratch[count] = 0.0
    for i in range(count - 1, -1, -1):
        beyond += values[i]
        scratch[i] = beyond
    first = values[0]
    for i in range(min(whole, count)):
        values[i] = (scratch[0] - scratch[i + 1] + first * (width - i - 1)) / width
    if whole < count:
        later, oldest, old, newest = values[whole:], scratch[:-1], scratch[1:], scratch[whole + 1 :]
        for i in range(len(later)):
            later[i] = (part * oldest[i] + (1 - part) * old[i] - newest[i]) / width


@kernel
def add_echo(signal: Array, grid: Grid, position_m: float, power: float, pulse_m: float, ideal: bool) -> None:
    """Add a reflected pulse. A real sampler averages over its interval; the ideal one never misses a peak."""
    low = (position_m - grid.start_m) / grid.spacing_m
    high = low + pulse_m / grid.spacing_m
    if ideal:
        first = math.ceil(low - 1e-9)
        for i in range(max(first, 0), min(max(math.ceil(high - 1e-9), first + 1), grid.points)):
            signal[i] += power
    else:
        for i in range(max(math.floor(low) + 1, 0), min(math.ceil(high) + 1, grid.points)):
            signal[i] += power * (min(i, high) - max(i - 1, low))


@kernel
def _kept(length_m: float, spacing_m: float) -> float:
    return math.exp(-spacing_m / length_m) if length_m > 0 else 0.0


@kernel
def _delaying(length_m: float, spacing_m: float) -> float:
    """Return the pole that delays by `length_m` on average, also where that is under a sample."""
    return (
        length_m / (length_m + spacing_m)
        if length_m < spacing_m
        else _kept(length_m + spacing_m / 2, spacing_m)
    )


@kernel
def receive(
    signal: Array, spacing_m: float, response: Response, launch: float, normals: Array, out: Array
) -> None:
    """Turn `signal` into the receiver's noise-free output, in place, and write the noisy, clipped one to `out`."""
    decay, draining = _delaying(response.decay_m, spacing_m), _kept(response.recovery_m, spacing_m)
    k0, k1, k2, k3, k4, k5 = np.exp(-spacing_m / TAIL_LENGTHS_M)
    s0, s1, s2, s3, s4, s5 = response.tail_shares
    direct, ceiling = 1 - response.tail_shares.sum(), response.saturation
    start = launch * signal[0] + _TINY
    t0, t1, t2, t3, t4, t5 = s0 * start, s1 * start, s2 * start, s3 * start, s4 * start, s5 * start
    s0, s1, s2, s3, s4, s5 = (
        s0 * (1 - k0),
        s1 * (1 - k1),
        s2 * (1 - k2),
        s3 * (1 - k3),
        s4 * (1 - k4),
        s5 * (1 - k5),
    )
    main, charge = min(direct * start, ceiling), 0.0

    # Two equal poles color the noise. They start in their stationary state, from two spare normals.
    color = _kept(response.noise_m, spacing_m)
    spread = 1 - color**2
    first = normals[-1] / math.sqrt(spread)
    second = (normals[-1] + color * normals[-2]) / spread**1.5
    scale = response.sigma * math.sqrt(spread**3 / (1 + color**2))

    for i in range(len(signal)):
        arriving = launch * signal[i] + _TINY
        t0, t1, t2 = k0 * t0 + s0 * arriving, k1 * t1 + s1 * arriving, k2 * t2 + s2 * arriving
        t3, t4, t5 = k3 * t3 + s3 * arriving, k4 * t4 + s4 * arriving, k5 * t5 + s5 * arriving
        fast = direct * arriving
        if fast > ceiling or charge > ceiling:  # the output stays at the ceiling until the overload drains
            charge = max(fast, charge * draining)
            fast = min(charge, ceiling)
        main = decay * main + (1 - decay) * fast
        signal[i] = min(main + (t0 + t1 + t2) + (t3 + t4 + t5), ceiling)
        first = color * first + normals[i]
        second = color * second + first
        out[i] = min(max(signal[i] + scale * second + response.offset, response.floor), ceiling)

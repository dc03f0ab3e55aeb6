"""The receiver's noise: its color, and its level at each power and in each gain range."""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.jit import inner, kernel
from fiberhil.simulator.otdr.filters import pole, smooth
from fiberhil.simulator.otdr.receiver import Response

# Over this many of its correlation lengths, two-pole noise has lost all but 1e-7 of its correlation.
_MEMORY_LENGTHS = 20


class NoiseLevels(NamedTuple):
    """The fields of a `Response` that set how strong the noise is."""

    sigma: float
    gain_noise_ratio: float
    shot_variance: float
    laser_noise: float


def noise_levels(response: Response) -> NoiseLevels:
    return NoiseLevels(
        response.sigma, response.gain_noise_ratio, response.shot_variance, response.laser_noise
    )


@inner
def dark_sigma_at(sample: int, seams: Array, levels: NoiseLevels) -> float:
    """Return the standard deviation of the dark noise in the gain range that holds a sample."""
    sigma = levels.sigma
    for seam in seams:
        if sample < seam:
            sigma *= levels.gain_noise_ratio
    return sigma


@inner
def noise_variance(power: float, dark_sigma: float, levels: NoiseLevels) -> float:
    """Return the variance of one sample at this power: dark noise, shot noise and the laser's noise."""
    return dark_sigma**2 + max(power, 0.0) * (levels.shot_variance + power * levels.laser_noise**2)


def gaussians(rng: np.random.Generator, count: int) -> Array:
    """Return float32 normal numbers, which reach 5.8 σ. Box and Muller's method is used because it vectorizes."""
    pairs = rng.random((2, (count + 1) // 2), np.float32)
    radius = np.sqrt(-2 * np.log(1 - pairs[0]))
    angle = pairs[1] * np.float32(2 * np.pi)
    np.cos(angle, out=pairs[0])
    np.sin(angle, out=pairs[1])
    pairs *= radius
    return pairs.ravel()[:count]


def with_noise(
    signal: Array, normals: Array, spacing_m: float, seams: Array, gains: Array, response: Response
) -> Array:
    """Return the receiver's output with its noise, as float32.

    Parameters
    ----------
    signal : array
        The output without noise.
    normals : array
        A normal number for each sample. Its last two numbers start the noise's filter, and belong to no sample.
    seams, gains : array
        The first sample of each later gain range, and the factor by which each range is off.
    """
    count = len(signal)
    colored = np.empty(count)
    color_pole, variance = _two_pole_noise(normals, response.noise_m, spacing_m, colored)

    width = response.noise_smoothing_m / spacing_m
    if width > 1:
        smooth(colored, width)
        variance *= _smoothed_share(color_pole, width)
        # The filter has not settled on the first samples, so they are mirrored from the next ones.
        unsettled = min(2 * math.ceil(width), count // 2)
        colored[:unsettled] = colored[unsettled : 2 * unsettled][::-1]

    power = np.empty(count, np.float32)
    _mix_in_white(colored, variance, normals, response.white_share, power)
    _scale_and_add(signal, seams, gains, noise_levels(response), response.offset, power)
    return power


@kernel
def _two_pole_noise(normals: Array, length_m: float, spacing_m: float, out: Array) -> tuple[float, float]:
    """Pass white noise through two equal poles. Return the pole, and the variance of the result."""
    kept = pole(length_m, spacing_m)
    renewed = 1 - kept**2  # the share of the variance that is new at each sample
    # Both filters start in their stationary state.
    first = normals[-1] / math.sqrt(renewed)
    second = (normals[-1] + kept * normals[-2]) / renewed**1.5
    for i in range(len(out)):
        first = kept * first + normals[i]
        second = kept * second + first
        out[i] = second
    return kept, (1 + kept**2) / renewed**3


def _smoothed_share(color_pole: float, width: float) -> float:
    """Return the share of the variance of two-pole noise that two running means of this width leave."""
    impulse_response = np.zeros(2 * math.ceil(width) + 2)
    impulse_response[1] = 1.0
    smooth(impulse_response, width)
    return _filtered_share(color_pole, impulse_response)


@kernel
def _filtered_share(color_pole: float, taps: Array) -> float:
    """Sum the noise's correlation over every pair of a filter's taps."""
    longest_lag = _MEMORY_LENGTHS + int(_MEMORY_LENGTHS / (1 - color_pole))
    share = 0.0
    for lag in range(min(len(taps), longest_lag)):
        correlation = color_pole**lag * (1 + lag * (1 - color_pole**2) / (1 + color_pole**2))
        pairs = 2 if lag else 1
        for i in range(lag, len(taps)):
            share += pairs * correlation * taps[i] * taps[i - lag]
    return share


@kernel
def _mix_in_white(colored: Array, variance: float, normals: Array, white_share: float, out: Array) -> None:
    """Write noise of unit variance to `out`, of which `white_share` is white and the rest is colored."""
    count = len(out)
    colored_weight = math.sqrt((1 - white_share) / variance)
    white_weight = math.sqrt(white_share)
    for i in range(count):
        # Read backwards, with every other sign turned, the same normal numbers are unrelated to the colored noise.
        signed_weight = white_weight if i % 2 else -white_weight
        out[i] = colored_weight * colored[i] + signed_weight * normals[count - 1 - i]


@kernel
def _scale_and_add(
    signal: Array, seams: Array, gains: Array, levels: NoiseLevels, offset: float, out: Array
) -> None:
    """Turn the noise of unit variance in `out` into the noisy output, one gain range after another."""
    first = 0
    for number in range(len(gains)):
        stop = seams[number] if number < len(seams) else len(signal)
        gain = gains[number]
        dark_sigma = dark_sigma_at(first, seams, levels)
        clean = signal[first:stop]
        noisy = out[first:stop]
        for i in range(len(clean)):
            noise = math.sqrt(noise_variance(clean[i], dark_sigma, levels)) * noisy[i]
            noisy[i] = gain * clean[i] + noise + offset
        first = stop

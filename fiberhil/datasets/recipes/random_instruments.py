"""OTDRs drawn at random around the profiles, and the settings that people give them.

The shares and ranges are assumed. They are meant to be wider than those of real instruments.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.trace import pulse_length_m
from fiberhil.datasets.recipes.random_links import log_uniform
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.receiver import Receiver

NOMINAL_GROUP_INDEX = 1.468  # for a pulse's rough length, at any wavelength

_TIME_KEYS = ("rise_ns", "decay_ns", "noise_correlation_ns", "recovery_ns")
_UNLIKE_ANY_PROFILE_SHARE = 0.4  # of instruments, whose times owe nothing to their profile's
_CORRELATED_NOISE_SHARE = 0.7  # of those

# The range over the link's length, and how often it is set so.
_RANGE_SHARES = {
    (1.01, 1.15): 0.1,  # snug
    (1.15, 2.6): 0.62,  # usual
    (2.6, 60.0): 0.2,  # left as it was for a longer link
    (0.05, 0.98): 0.08,  # too short, on purpose
}
_SPACING_M = (0.02, 100.0)

# An instrument offers a pulse only if it covers so many samples, and fits so often in the range and the link.
_LEAST_SAMPLES_A_PULSE = 0.6
_LEAST_PULSES_IN_RANGE = 10
_LEAST_PULSES_IN_LINK = 2.5
# A careful engineer takes one of the three shortest pulses that cover two samples and reach the end with a margin.
_CAREFUL_SHARE = 0.55
_CAREFUL_CHOICES = 3
_CAREFUL_SAMPLES_A_PULSE = 2
_CAREFUL_MARGIN_DB = 6.0


class _Effect(NamedTuple):
    """Keys of a receiver, and the share of instruments that have them."""

    share: float
    keys: dict[str, Any]


def random_receiver(draws: random.Random, base: Receiver, pulse_ns: float) -> Receiver:
    """Return an instrument like `base`. Now and then, it has each of the effects that some real ones have."""
    keys: dict[str, Any] = {
        "dynamic_range_db": base.dynamic_range_db + draws.uniform(-4, 4),
        "saturation_db": base.saturation_db + draws.uniform(-5, 4),
        "tail_db": base.tail_db + draws.uniform(-4, 5),
        "tail_db_per_decade": draws.uniform(4, 13),
        "noise_offset": base.noise_offset + draws.uniform(-0.15, 0.15),
        "front_reflectance_db": min(base.front_reflectance_db + draws.uniform(-18, 15), -14.7),
        "ripple_db": base.ripple_db * log_uniform(draws, 0.5, 2.5),
        "slow_ripple_db": base.slow_ripple_db * log_uniform(draws, 0.4, 4),
    }
    # The receiver's times hold at its reference pulse. Those drawn for the pulse in use are divided by this.
    stretch = base.stretch(pulse_ns)
    keys |= _random_times(draws, base, pulse_ns, stretch)
    for effect in _random_effects(draws, pulse_ns, stretch):
        if draws.random() < effect.share:
            keys |= effect.keys
    keys["ringing_period_ns"] = pulse_ns * log_uniform(draws, 0.4, 5) / stretch
    keys["ringing_decay_periods"] = log_uniform(draws, 0.1, 0.7)
    return base.model_copy(update=keys)


def _random_times(draws: random.Random, base: Receiver, pulse_ns: float, stretch: float) -> dict[str, float]:
    times_ns = {key: getattr(base, key) * log_uniform(draws, 0.5, 1.8) for key in _TIME_KEYS}
    if draws.random() < _UNLIKE_ANY_PROFILE_SHARE:  # it may be sharp at a long pulse, or slow at a short one
        edge_ns = (pulse_ns * log_uniform(draws, 0.02, 0.9) + log_uniform(draws, 2, 50)) / stretch
        times_ns = {key: edge_ns * log_uniform(draws, 0.15, 1.2) for key in _TIME_KEYS}
        if draws.random() >= _CORRELATED_NOISE_SHARE:
            times_ns["noise_correlation_ns"] = 0.0
    return times_ns


def _random_effects(draws: random.Random, pulse_ns: float, stretch: float) -> list[_Effect]:
    """Draw the size of every effect. docs/physics/otdr.md says what each key does."""

    def effect(share: float, **keys: Any) -> _Effect:
        return _Effect(share, keys)

    return [
        effect(0.06, undershoot=True),
        effect(0.25, saturation_db=draws.uniform(3, 12)),
        effect(0.15, noise_offset=draws.uniform(-1.5, 2.5)),
        effect(0.06, rectified=True),
        effect(0.35, floor_db=draws.uniform(0, 10)),
        effect(0.08, floor_db=draws.uniform(-10, 0)),
        effect(0.4, shot_noise=log_uniform(draws, 0.5, 30)),
        effect(0.25, laser_noise_db=log_uniform(draws, 0.002, 0.05)),
        effect(0.4, pulse_stretch=log_uniform(draws, 0.8, 1.4)),
        effect(0.2, sag_share=log_uniform(draws, 1e-5, 5e-3), sag_ns=pulse_ns * log_uniform(draws, 3, 100)),
        effect(
            0.25,
            creep_share=log_uniform(draws, 0.003, 0.25),
            creep_ns=pulse_ns * log_uniform(draws, 1, 10) / stretch,
        ),
        effect(0.15, echo_share=log_uniform(draws, 1e-5, 1e-3), echo_ns=log_uniform(draws, 30, 300)),
        effect(0.3, white_noise_share=draws.random() ** 3),
        effect(0.3, noise_smoothing_ns=pulse_ns * log_uniform(draws, 0.1, 1.5) / stretch),
        effect(0.12, overshoot_share=log_uniform(draws, 0.003, 0.15)),
        effect(0.25, overload_ringing_share=log_uniform(draws, 0.003, 1)),
    ]


def random_spacing_m(draws: random.Random, length_m: float, points: int) -> float:
    """Draw a range for a link of this length, and return the spacing that it gives."""
    (range_factors,) = draws.choices(list(_RANGE_SHARES), list(_RANGE_SHARES.values()))
    range_m = length_m * log_uniform(draws, *range_factors)
    return _as_stored(np.clip(range_m / points, *_SPACING_M))


def random_pulse_ns(
    draws: random.Random,
    offered_ns: Sequence[float],
    spacing_m: float,
    points: int,
    length_m: float,
    spare_db: Callable[[float], float],
) -> float:
    """Choose a pulse width as a careful engineer would, or else take any that the range allows.

    `offered_ns` is in rising order, and `spare_db` gives a pulse width's level above the noise at the link's end.
    """
    pulses_m = [pulse_length_m(pulse_ns, NOMINAL_GROUP_INDEX) for pulse_ns in offered_ns]
    shortest_m = _LEAST_SAMPLES_A_PULSE * spacing_m
    longest_m = min(spacing_m * points / _LEAST_PULSES_IN_RANGE, length_m / _LEAST_PULSES_IN_LINK)
    choices = [choice for choice, pulse_m in enumerate(pulses_m) if shortest_m <= pulse_m <= longest_m]
    if not choices:
        distances_from_one_sample = [abs(math.log(pulse_m / spacing_m)) for pulse_m in pulses_m]
        choices = [int(np.argmin(distances_from_one_sample))]

    if draws.random() < _CAREFUL_SHARE:
        good_choices = []
        for choice in choices:
            is_long_enough = pulses_m[choice] > _CAREFUL_SAMPLES_A_PULSE * spacing_m
            if is_long_enough and spare_db(offered_ns[choice]) > _CAREFUL_MARGIN_DB:
                good_choices.append(choice)
            if len(good_choices) == _CAREFUL_CHOICES:
                break
        # If no pulse reaches the end, the longest comes nearest.
        choices = good_choices or choices[-1:]
    return float(offered_ns[draws.choice(choices)])


def random_grid(
    draws: random.Random, spacing_m: float, points: int, pulse_m: float, length_m: float, padding_m: float
) -> Grid:
    """Most traces start at the front panel, some just before it, and some past it, in the instrument's own lead.

    An instrument that pads its traces starts with that padding, which may take up to half of the points.
    """
    range_m = points * spacing_m
    if padding_m:
        return Grid(_as_stored(-min(padding_m, range_m / 2)), spacing_m, points)
    before_panel_m = -min(log_uniform(draws, spacing_m / 2, max(pulse_m, 12.0)), range_m / 20)
    past_panel_m = min(pulse_m * draws.uniform(0.1, 12), length_m / 5)
    at_panel_m = -spacing_m * draws.random()
    (start_m,) = draws.choices([at_panel_m, before_panel_m, past_panel_m], weights=[0.55, 0.3, 0.15])
    return Grid(_as_stored(start_m), spacing_m, points)


def _as_stored(value: float) -> float:
    """Round to single precision, so that what a dataset stores is exactly what was simulated."""
    return float(np.float32(value))

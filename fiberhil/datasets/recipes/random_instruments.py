"""OTDRs drawn at random around the profiles, and the settings that people give them."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from fiberhil.core.trace import pulse_length_m
from fiberhil.datasets.recipes.random_links import log_uniform
from fiberhil.simulator.otdr.backscatter import Grid
from fiberhil.simulator.otdr.receiver import Receiver

NOMINAL_GROUP_INDEX = 1.468  # for a pulse's rough length, at any wavelength
_PULSE_CHOICES = 3
_WANTED_MARGIN_DB = 6.0
_CAREFUL_SHARE = 0.55  # of shots, whose pulse is chosen to suit the link
# The range over the link's length, and how often: snug, usual, left as it was, and too short on purpose.
_RANGES = {(1.01, 1.15): 0.1, (1.15, 2.6): 0.62, (2.6, 60.0): 0.2, (0.05, 0.98): 0.08}
_LEAST_PULSE_SAMPLES, _LEAST_RANGE_PULSES = 0.6, 10
_SPACING_M = (0.02, 100.0)


def random_receiver(draws: random.Random, base: Receiver, pulse_ns: float) -> Receiver:
    """Return an instrument like `base`, with each of the effects that some real ones have, now and then."""
    drawn: dict[str, Any] = {
        "dynamic_range_db": base.dynamic_range_db + draws.uniform(-4, 4),
        "saturation_db": base.saturation_db + draws.uniform(-5, 4),
        "tail_db": base.tail_db + draws.uniform(-4, 5),
        "tail_db_per_decade": draws.uniform(4, 13),
        "noise_offset": base.noise_offset + draws.uniform(-0.15, 0.15),
        "front_reflectance_db": min(base.front_reflectance_db + draws.uniform(-18, 15), -14.7),
        "ripple_db": base.ripple_db * log_uniform(draws, 0.5, 2.5),
        "slow_ripple_db": base.slow_ripple_db * log_uniform(draws, 0.4, 4),
    }
    # The receiver's times hold at its reference pulse, and are drawn here for the pulse in use.
    stretch = base.stretch(pulse_ns)
    times = ("rise_ns", "decay_ns", "noise_correlation_ns", "recovery_ns")
    drawn |= {name: getattr(base, name) * log_uniform(draws, 0.5, 1.8) for name in times}
    if draws.random() < 0.4:  # unlike any profile: sharp at a long pulse, or slow at a short one
        edge_ns = (pulse_ns * log_uniform(draws, 0.02, 0.9) + log_uniform(draws, 2, 50)) / stretch
        drawn |= {name: edge_ns * log_uniform(draws, 0.15, 1.2) for name in times}
        drawn["noise_correlation_ns"] *= draws.random() < 0.7
    effects: list[tuple[float, dict[str, Any]]] = [
        (0.06, {"undershoot": True}),
        (0.25, {"saturation_db": draws.uniform(3, 12)}),
        (0.15, {"noise_offset": draws.uniform(-1.5, 2.5)}),
        (0.06, {"rectified": True}),
        (0.35, {"floor_db": draws.uniform(0, 10)}),
        (0.08, {"floor_db": draws.uniform(-10, 0)}),
        (0.4, {"shot_noise": log_uniform(draws, 0.5, 30)}),
        (0.25, {"laser_noise_db": log_uniform(draws, 0.002, 0.05)}),
        (0.4, {"pulse_stretch": log_uniform(draws, 0.8, 1.4)}),
        (0.2, {"sag_share": log_uniform(draws, 1e-5, 5e-3), "sag_ns": pulse_ns * log_uniform(draws, 3, 100)}),
        (
            0.25,
            {
                "creep_share": log_uniform(draws, 0.003, 0.25),
                "creep_ns": pulse_ns * log_uniform(draws, 1, 10) / stretch,
            },
        ),
        (0.15, {"echo_share": log_uniform(draws, 1e-5, 1e-3), "echo_ns": log_uniform(draws, 30, 300)}),
        (0.3, {"white_noise_share": draws.random() ** 3}),
        (0.3, {"noise_smoothing_ns": pulse_ns * log_uniform(draws, 0.1, 1.5) / stretch}),
        (0.12, {"overshoot_share": log_uniform(draws, 0.003, 0.15)}),
        (0.25, {"overload_ringing_share": log_uniform(draws, 0.003, 1)}),
    ]
    for share, keys in effects:
        if draws.random() < share:
            drawn |= keys
    drawn["ringing_period_ns"] = pulse_ns * log_uniform(draws, 0.4, 5) / stretch
    drawn["ringing_decay_periods"] = log_uniform(draws, 0.1, 0.7)
    return base.model_copy(update=drawn)


def random_spacing_m(draws: random.Random, length_m: float, points: int) -> float:
    times = log_uniform(draws, *draws.choices(list(_RANGES), list(_RANGES.values()))[0])
    return float(np.float32(np.clip(length_m * times / points, *_SPACING_M)))


def random_pulse_ns(
    draws: random.Random,
    offered_ns: Sequence[float],
    spacing_m: float,
    points: int,
    length_m: float,
    spare_db: Sequence[float],
) -> float:
    """Choose as an engineer would, among the shortest pulses that reach, or else any that the range allows.

    `spare_db` is each pulse's level above the noise at the link's end.
    """
    lengths_m = [pulse_length_m(ns, NOMINAL_GROUP_INDEX) for ns in offered_ns]
    longest_m = min(spacing_m * points / _LEAST_RANGE_PULSES, length_m / 2.5)
    allowed = [
        n for n, pulse_m in enumerate(lengths_m) if _LEAST_PULSE_SAMPLES * spacing_m <= pulse_m <= longest_m
    ]
    if not allowed:
        allowed = [min(range(len(lengths_m)), key=lambda n: abs(math.log(lengths_m[n] / spacing_m)))]
    if draws.random() < _CAREFUL_SHARE:
        reaching = [n for n in allowed if spare_db[n] > _WANTED_MARGIN_DB and lengths_m[n] > 2 * spacing_m]
        allowed = reaching[:_PULSE_CHOICES] or allowed[-1:]
    return float(offered_ns[draws.choice(allowed)])


def random_grid(
    draws: random.Random, spacing_m: float, points: int, pulse_m: float, length_m: float, padding_m: float
) -> Grid:
    """Most traces start at the front panel, some just before it, and some past it, in the instrument's own lead.

    An instrument that pads its traces starts with that padding, which may take up to half of the points.
    """
    if padding_m:
        start_m = -min(padding_m, points * spacing_m / 2)
        return Grid(float(np.float32(start_m)), spacing_m, points)
    early_m = -min(log_uniform(draws, spacing_m / 2, max(pulse_m, 12.0)), points * spacing_m / 20)
    late_m = min(pulse_m * draws.uniform(0.1, 12), length_m / 5)
    start_m = draws.choices([-spacing_m * draws.random(), early_m, late_m], [0.55, 0.3, 0.15])[0]
    return Grid(float(np.float32(start_m)), spacing_m, points)

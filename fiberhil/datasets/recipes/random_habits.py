"""Habits that only some OTDRs have, drawn at random. Each is drawn more widely than any one instrument shows it."""

import random
from typing import Any, NamedTuple

from fiberhil.core.trace import DEFAULT_GROUP_INDEX, pulse_length_m
from fiberhil.datasets.recipes.random_links import log_uniform
from fiberhil.simulator.otdr.receiver import Receiver

Keys = dict[str, Any]

# A filter is never longer than these shares of the link and of the range, or the trace would show nothing else.
_FILTER_SHARE_OF_LINK = 1 / 20
_FILTER_SHARE_OF_RANGE = 1 / 60
# Heavy smoothing shows most at pulses up to this width, which an instrument's bandwidth does not follow.
_SHORT_PULSE_NS = 50
# A long tail shows most from this width on, where the dynamic range is greatest.
_LONG_PULSE_NS = 500
# An instrument changes to a higher gain before the backscatter is this near to the noise.
_LEAST_SNR_AT_A_SEAM_DB = 7.0
_FIRST_SEAM_DB = 0.5
# The best instruments have about this much more dynamic range than the profiles.
_MOST_ADDED_RANGE_DB = 12.0


class ShotScale(NamedTuple):
    """What the habits are scaled to: the OTDR's settings, and the link's length and rough loss."""

    pulse_ns: float
    averaging_s: float
    range_m: float
    length_m: float
    loss_db: float

    @property
    def pulse_m(self) -> float:
        return pulse_length_m(self.pulse_ns, DEFAULT_GROUP_INDEX)


def with_random_habits(draws: random.Random, receiver: Receiver, scale: ShotScale) -> Receiver:
    """Return the receiver with each of the habits, now and then."""
    runs_off = scale.range_m < scale.length_m
    shares = {
        _padding: 0.08,
        _soft_floor: 0.14,
        _late_echo: 0.14,
        _bad_last_samples: 0.4 if runs_off else 0.06,  # they matter where they lie on fiber
        _long_tail: 0.3 if scale.pulse_ns >= _LONG_PULSE_NS else 0.08,
        _gain_ranges: 0.15,
        _slow_noise: 0.08,
        _smoothed_steps: 0.07,
        _smoothing: 0.16 if scale.pulse_ns <= _SHORT_PULSE_NS else 0.04,
    }
    keys: Keys = {}
    for habit, share in shares.items():
        if draws.random() < share:
            keys |= habit(draws, receiver, scale)
    return receiver.model_copy(update=keys)


def _filter_ns(receiver: Receiver, scale: ShotScale, pulses: float) -> float:
    """Return the key of a filter of so many pulses. Like the receiver's other times, it holds at the reference pulse."""
    longest_m = min(_FILTER_SHARE_OF_LINK * scale.length_m, _FILTER_SHARE_OF_RANGE * scale.range_m)
    pulses = min(pulses, longest_m / scale.pulse_m)
    return pulses * scale.pulse_ns / receiver.stretch(scale.pulse_ns)


def _padding(draws: random.Random, _: Receiver, scale: ShotScale) -> Keys:
    padding_m = scale.range_m * log_uniform(draws, 0.002, 0.25)
    return {"padding_ns": scale.pulse_ns * padding_m / scale.pulse_m}


def _soft_floor(draws: random.Random, _: Receiver, scale: ShotScale) -> Keys:
    keys = {"soft_floor_db": log_uniform(draws, 0.3, 3), "floor_db": draws.uniform(5, 20)}
    if draws.random() < 0.7:  # the floor shows most where a sag pulls all of the noise under it
        keys["sag_share"] = log_uniform(draws, 3e-5, 3e-3)
        keys["sag_ns"] = scale.pulse_ns * log_uniform(draws, 3, 200)
    return keys


def _late_echo(draws: random.Random, _: Receiver, __: ShotScale) -> Keys:
    return {
        "late_echo_share": log_uniform(draws, 5e-4, 0.04),
        "late_echo_pulses": log_uniform(draws, 0.4, 2),
        "late_echo_spread_pulses": draws.uniform(0, 1.5),
    }


def _bad_last_samples(draws: random.Random, _: Receiver, __: ShotScale) -> Keys:
    error_db = log_uniform(draws, 0.1, 20)
    if draws.random() < 0.75:
        error_db = -error_db
    return {"last_sample_db": error_db, "last_sample_count": draws.choice([1, 1, 1, 2, 3, 5])}


def _long_tail(draws: random.Random, receiver: Receiver, scale: ShotScale) -> Keys:
    # Noise would mostly hide the tail, so the fiber's end is put well above it.
    end_snr_db = receiver.range_db(scale.pulse_ns, scale.averaging_s) - scale.loss_db
    lacking_db = max(draws.uniform(12, 25) - end_snr_db, 0)
    keys = {
        "long_tail_share": log_uniform(draws, 1e-4, 8e-3),
        "long_tail_ns": scale.pulse_ns * log_uniform(draws, 8, 200),
        "dynamic_range_db": receiver.dynamic_range_db + min(lacking_db, _MOST_ADDED_RANGE_DB),
    }
    if draws.random() < 0.6:  # slow noise makes a tail look most like fiber
        keys |= _slow_noise(draws, receiver, scale)
    return keys


def _gain_ranges(draws: random.Random, receiver: Receiver, scale: ShotScale) -> Keys:
    room_db = receiver.range_db(scale.pulse_ns, scale.averaging_s) - _LEAST_SNR_AT_A_SEAM_DB
    if room_db <= _FIRST_SEAM_DB:
        return {}
    seams_db = sorted(log_uniform(draws, _FIRST_SEAM_DB, room_db) for _ in range(draws.randint(1, 3)))
    noise_db = draws.uniform(0.5, 7)
    for later_ranges, seam_db in enumerate(reversed(seams_db), 1):
        noise_db = min(noise_db, (room_db - seam_db) / later_ranges)
    return {
        "gain_seams_db": tuple(seams_db),
        "gain_noise_db": noise_db,
        "gain_drift_db": log_uniform(draws, 0.004, 0.04),
    }


def _slow_noise(draws: random.Random, receiver: Receiver, scale: ShotScale) -> Keys:
    keys = {"noise_smoothing_ns": _filter_ns(receiver, scale, log_uniform(draws, 1, 20))}
    if draws.random() < 0.5:
        keys["white_noise_share"] = log_uniform(draws, 1e-4, 0.03)
    return keys


def _smoothed_steps(draws: random.Random, receiver: Receiver, scale: ShotScale) -> Keys:
    return {"step_smoothing_ns": _filter_ns(receiver, scale, log_uniform(draws, 0.7, 5))}


def _smoothing(draws: random.Random, receiver: Receiver, scale: ShotScale) -> Keys:
    smoothing_ns = _filter_ns(receiver, scale, log_uniform(draws, 1.2, 10))
    return {
        "smoothing_ns": smoothing_ns,
        "decay_ns": max(receiver.decay_ns, smoothing_ns * log_uniform(draws, 0.1, 1.5)),
        "dynamic_range_db": receiver.dynamic_range_db + draws.uniform(0, 7),  # that is what it is for
        "tail_db": receiver.tail_db - draws.uniform(0, 6),
        "white_noise_share": 0.0,
    }

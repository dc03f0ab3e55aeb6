"""Fit the level of a receiver's noise, and how the instrument shows it: its floor, its offset, and any rectifying."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.noise import noise_level_db
from fiberhil.core.units import Array, from_trace_db, to_trace_db
from fiberhil.diagnosis.twins.link.draft import Draft
from fiberhil.diagnosis.twins.link.receiver import RANGES
from fiberhil.diagnosis.twins.link.target import Target
from fiberhil.simulator.otdr import Receiver

# A normal distribution has this quantile one standard deviation above its mean.
_ONE_SIGMA_QUANTILE = 0.8413
# Folded about zero, it has its 10 % quantile, its median and that quantile at 0.13, 0.67 and 1.41 σ. This is the ratio
# of the last two, and how far from it measured noise may lie.
_FOLDED_MEDIAN_RATIO = 0.48
_FOLDED_RATIO_SLACK = 0.1
# `noise_level_db` takes the distance between two upper quantiles for σ. In folded noise they lie at 1.41 and 2.28 σ.
_FOLDED_SPREAD = 0.87
# The floor is taken at this quantile, so that a few stray samples do not set it.
_FLOOR_QUANTILE = 0.002
_USUAL_FLOOR_DB = Receiver().floor_db


class _DarkNoise(NamedTuple):
    level_db: float
    rectified: bool
    offset: float
    floor_db: float


def correct_noise(draft: Draft, target: Target) -> None:
    """Give a draft the real noise. It is taken from the stretch past the end, if the trace has one."""
    receiver = draft.receiver
    noise_db = target.noise_db
    if target.dark:
        stray_power = float(np.median(target.noiseless_power(draft, target.dark)))
        dark = _dark_noise(target.level_db[target.dark], stray_power)
        noise_db = dark.level_db
        receiver.update(rectified=dark.rectified, noise_offset=dark.offset, floor_db=dark.floor_db)
    allowed = RANGES["dynamic_range_db"]
    receiver["dynamic_range_db"] = allowed.clip(receiver["launch_level_db"] - noise_db)
    # The filters change the noise that shows, so one simulation corrects that first estimate.
    receiver["dynamic_range_db"] = allowed.clip(receiver["dynamic_range_db"] + target.noise_error_db(draft))


def _dark_noise(level_db: Array, stray_power: float) -> _DarkNoise:
    """Measure the noise on samples past the end.

    `stray_power` is what the twin itself has there, from tails and from the plateau behind a strong end. It lifts the
    noise, but it is no offset of the receiver.
    """
    noise_db = noise_level_db(level_db)
    power = from_trace_db(level_db - noise_db)
    stray_sigmas = stray_power / float(from_trace_db(noise_db))
    low, median, high = np.quantile(power, [0.1, 0.5, _ONE_SIGMA_QUANTILE])
    # Noise that is cut off at a floor piles up there. Folded noise thins out evenly towards zero.
    thins_out = 1.5 * power.min() < low < median / 3
    rectified = bool(thins_out and abs(median / high - _FOLDED_MEDIAN_RATIO) < _FOLDED_RATIO_SLACK)
    if rectified:
        noise_db -= float(to_trace_db(_FOLDED_SPREAD))
        offset = 0.0
    else:
        offset = RANGES["noise_offset"].clip(high - 1 - stray_sigmas)
    floor_db = RANGES["floor_db"].clip(noise_db - float(np.quantile(level_db, _FLOOR_QUANTILE)))
    if stray_sigmas > 1:  # the noise is lifted clear of the floor, which may then lie anywhere under it
        floor_db = max(floor_db, _USUAL_FLOOR_DB)
    return _DarkNoise(noise_db, rectified, offset, floor_db)

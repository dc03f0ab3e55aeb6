"""The figures of a gain transient, by the names that IEC 61290-4-1 gives them."""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.simulator.edfa.transient import TransientResult

# To average out noise, the final gain is the mean over this last share of the time after the event.
_FINAL_SHARE = 0.05
_SETTLED_SHARE = 0.25  # the gain has settled only if it stays in its band for at least this much of that time
# An oscillation counts if, in the last half of the run, it turns this often and keeps this much of its swing.
_LEAST_TURNS = 3
_SUSTAINED_SHARE = 0.7
# A fast oscillation hardly moves the gain, but it shows in the currents. Noise swings them by about 10 mA.
_SWINGING_MA = 50.0


class Figures(NamedTuple):
    """The figures of one transient. Each is that of the worst surviving channel, or NaN if none survives.

    Attributes
    ----------
    overshoot_db, undershoot_db : float
        [dB] The highest and the lowest gain, less the initial gain.
    net_overshoot_db, net_undershoot_db : float
        [dB] How far those lie beyond both the initial and the final gain.
    offset_db : float
        [dB] The final gain less the initial gain.
    settling_us : float
        [µs] From the event until the gain stays in its band around the final gain. It is infinite if it never does.
    final_gains_db : tuple of float
        [dB] The lowest and the highest final gain, without the ripple that the amplifier had as the run began.
    oscillates : bool
        Whether the gain or a pump's current still swings at the end, and hardly less than before.
    was_at_rest : bool
        Whether the gain stayed in its band over the last half of the time before the event.
    """

    overshoot_db: float
    undershoot_db: float
    net_overshoot_db: float
    net_undershoot_db: float
    offset_db: float
    settling_us: float
    final_gains_db: tuple[float, float]
    oscillates: bool
    was_at_rest: bool

    def without_final_gain(self) -> "Figures":
        """Return only what holds for a run that was cut short."""
        return NOT_MEASURED._replace(
            overshoot_db=self.overshoot_db, undershoot_db=self.undershoot_db, was_at_rest=self.was_at_rest
        )


NOT_MEASURED = Figures(
    overshoot_db=math.nan,
    undershoot_db=math.nan,
    net_overshoot_db=math.nan,
    net_undershoot_db=math.nan,
    offset_db=math.nan,
    settling_us=math.nan,
    final_gains_db=(math.nan, math.nan),
    oscillates=False,
    was_at_rest=True,
)


def figures_of(course: TransientResult, band_db: float) -> Figures:
    """Measure a transient. `band_db` is how far, either way, a settled gain may lie from its final value."""
    is_after = course.time_ms > 0
    if not course.surviving.any() or not is_after.any():
        return NOT_MEASURED
    time_us = (1e3 * course.time_ms[is_after]).round(6)
    excursion_db = course.excursion_db[is_after]
    initial_db = course.extremes.initial_db[course.surviving]
    peak_db = course.extremes.highest_db[course.surviving] - initial_db
    dip_db = course.extremes.lowest_db[course.surviving] - initial_db
    offset_db = excursion_db[-math.ceil(_FINAL_SHARE * len(time_us)) :].mean(axis=0)
    # The design's own ripple is not the controller's doing, but a tilt that it adds with the VOA is.
    at_rest_db = course.channel_gain_db[0, course.surviving]
    ripple_db = at_rest_db - at_rest_db.mean()
    final_db = initial_db + offset_db - ripple_db

    has_left_band = max((peak_db - offset_db).max(), (offset_db - dip_db).max()) > band_db
    oscillates = _keeps_swinging(excursion_db.mean(axis=1), 2 * band_db)
    for current_ma in course.pump_current_ma[is_after].T:
        oscillates = oscillates or _keeps_swinging(current_ma, _SWINGING_MA)
    is_just_before = (course.time_ms <= 0) & (course.time_ms >= course.time_ms[0] / 2)
    return Figures(
        overshoot_db=float(peak_db.max()),
        undershoot_db=float(dip_db.min()),
        net_overshoot_db=float((peak_db - offset_db.clip(min=0)).max()),
        net_undershoot_db=float((dip_db - offset_db.clip(max=0)).min()),
        offset_db=float(offset_db[np.abs(offset_db).argmax()]),
        settling_us=_settling_us(time_us, excursion_db - offset_db, band_db) if has_left_band else 0.0,
        final_gains_db=(float(final_db.min()), float(final_db.max())),
        oscillates=oscillates,
        was_at_rest=bool((np.abs(course.excursion_db[is_just_before]) <= band_db).all()),
    )


def _settling_us(time_us: Array, from_final_db: Array, band_db: float) -> float:
    """Return the time of the first reading from which on every gain is in its band."""
    outside = np.flatnonzero(np.abs(from_final_db).max(axis=1) > band_db)
    first_settled = outside[-1] + 1 if outside.size else 0
    if first_settled + 1 > (1 - _SETTLED_SHARE) * len(time_us):
        return math.inf
    return float(time_us[first_settled])


def _keeps_swinging(series: Array, least_swing: float) -> bool:
    """Return whether a series oscillates to its end, by at least `least_swing` from peak to peak."""
    quarter = len(series) // 4
    if quarter < 2:
        return False
    last_half = series[-2 * quarter :]
    swing = np.ptp(last_half[quarter:])
    if swing < least_swing or swing < _SUSTAINED_SHARE * np.ptp(last_half[:quarter]):
        return False
    # Only passages from well above the middle to well below it count, so that noise on a drift makes no turns.
    from_middle = last_half - (last_half.max() + last_half.min()) / 2
    sides = np.sign(from_middle[np.abs(from_middle) > swing / 8])
    return bool(np.count_nonzero(np.diff(sides)) >= _LEAST_TURNS)

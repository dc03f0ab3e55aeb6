"""What an instrument does to the returning light."""

import functools
import math
from typing import Annotated, NamedTuple

import numpy as np

from fiberhil.core.config import Config, at_most, within
from fiberhil.core.trace import pulse_length_m
from fiberhil.core.units import NEPER_PER_DB, TRACE_DB_PER_NEPER, Array, from_trace_db, to_trace_db
from fiberhil.simulator.glass import glass

PulseWidth = Annotated[float, within(1, 50_000)]
Averaging = Annotated[float, within(0.001, 10_000)]
DynamicRange = Annotated[float, within(-10, 70)]
Duration = Annotated[float, within(0, 20_000)]
Scatter = Annotated[float, within(0, 1)]
Reflectance = Annotated[float, within(-math.inf, 0)]
Share = Annotated[float, within(0, 1)]
SmallShare = Annotated[float, within(0, 0.1)]

# A detector's tail follows a power law. Six exponentials of these lengths follow it from 10 m to several km.
TAIL_LENGTHS_M = 8.0 * 3.2 ** np.arange(6)
_TAIL_AT_M = 50.0  # `tail_db` is stated this far after a peak
_MAX_TAIL_SHARE = 0.2  # at most this share of the light is detected late
_RIPPLE_PULSE_M = 10.21  # `ripple_db` is stated for a pulse of 100 ns, which is this long


class Receiver(Config):
    """How an instrument shapes a trace. docs/reference/receiver.md describes every key.

    Levels are in a trace's one-way dB. Times hold at `reference_pulse_ns`. The defaults are the profile `pon`, which
    follows one real trace of a PON. The effects that only some instruments have are off by default.
    """

    # Dynamic range
    reference_pulse_ns: PulseWidth = 100.0
    reference_averaging_s: Averaging = 10.0
    # The launch level above the noise's standard deviation. That level is the backscatter of standard fiber at 0 m.
    dynamic_range_db: DynamicRange = 21.5
    # Pairs of pulse width and dynamic range, for receivers that switch their gain. They replace the key above.
    dynamic_range_by_pulse: tuple[tuple[PulseWidth, DynamicRange], ...] = ()

    # Filters
    # 0 for a fixed bandwidth, and 1 for a bandwidth that narrows in proportion as the pulse widens.
    bandwidth_follows_pulse: Share = 0.8
    rise_ns: Duration = 50.0  # a running mean
    decay_ns: Duration = 24.0  # a single pole
    noise_correlation_ns: Duration = 16.6  # two poles, which color the noise
    noise_smoothing_ns: Duration = 0.0  # a digital filter after those: two running means of this length
    white_noise_share: Share = 0.0  # this share of the noise's variance is added after its filters
    # The same digital filter on the whole trace, which can make every event many times as wide as the pulse.
    smoothing_ns: Duration = 0.0
    # The same on the backscatter alone, in instruments that leave the peaks sharp.
    step_smoothing_ns: Duration = 0.0

    # Noise and ripple
    noise_offset: Annotated[float, within(-3, 3)] = 0.2  # the noise's mean, in standard deviations
    floor_db: Annotated[float, within(-20, 30)] = (
        4.7  # samples are clipped this far under the standard deviation
    )
    # A sample under the floor is drawn this much lower for each tenfold depth, so that the floor is not flat.
    soft_floor_db: Annotated[float, within(0, 5)] = 0.0
    rectified: bool = False  # noise below zero is drawn as if it were above
    # The detector's noise at the launch level, in standard deviations of the dark noise.
    shot_noise: Annotated[float, within(0, 1e4)] = 0.0
    laser_noise_db: Scatter = 0.0  # it is the same in dB at any level
    ripple_db: Scatter = 0.0092  # the fiber's ripple as this laser shows it, over a pulse of 100 ns
    slow_ripple_db: Scatter = 0.0028  # the part of the ripple that no pulse averages out

    # Peaks and what follows them
    # The standard deviation of each reflectance between shots. The peaks of a real PON repeat within 1 %.
    reflection_drift_db: Scatter = 0.04
    pulse_stretch: Annotated[float, within(0.5, 3)] = 1.0  # the pulse's true width, divided by the stated one
    saturation_db: Annotated[float, within(1, 60)] = 22.0  # the ceiling, above the launch level
    recovery_ns: Duration = 25.0  # an overload drains by a factor of e in this time
    tail_db: Annotated[float, within(10, 100)] = 27.0  # how far the tail is below its peak, 50 m after it
    tail_db_per_decade: Annotated[float, within(2, 20)] = 9.0
    undershoot: bool = False  # the tail is negative
    # The baseline sinks by this share of the light's mean over `sag_ns`, as in an AC-coupled amplifier.
    sag_share: SmallShare = 0.0
    sag_ns: Annotated[float, within(1, 1e6)] = 5000.0
    # The baseline rises by this share of the light's mean over `long_tail_ns`, and so runs on past the fiber's end.
    long_tail_share: SmallShare = 0.0
    long_tail_ns: Annotated[float, within(1, 1e7)] = 100_000.0
    # This share of the light is detected late, over `creep_ns`, so that a step takes some pulses to settle.
    creep_share: Annotated[float, within(0, 0.5)] = 0.0
    creep_ns: Annotated[float, within(1, 1e6)] = 300.0
    # Each reflection echoes once inside the instrument, with this share and this delay at any pulse.
    echo_share: SmallShare = 0.0
    echo_ns: Duration = 100.0
    # Each reflection is followed by a shelf: this share of it, delayed and then spread by some pulse lengths.
    late_echo_share: SmallShare = 0.0
    late_echo_pulses: Annotated[float, within(0, 20)] = 1.0
    late_echo_spread_pulses: Annotated[float, within(0, 20)] = 0.5
    # The amplifier rings by a share of every edge, and by a share of the ceiling as an overload ends.
    overshoot_share: Share = 0.0
    overload_ringing_share: Share = 0.0
    ringing_period_ns: Annotated[float, within(1, 100_000)] = 200.0
    ringing_decay_periods: Annotated[float, within(0.05, 5)] = 0.4
    echo_plateau: bool = True  # a strong reflector also returns the backscatter of its own echo
    front_reflectance_db: Reflectance = -60.0  # of the OTDR's own connector

    # Levels, and the ends of the trace
    drift_db: Annotated[float, within(0, 2)] = 0.1  # the standard deviation of the launch level between shots
    # A range of higher gain takes over where the backscatter has fallen by each of these from the launch level.
    gain_seams_db: Annotated[tuple[Annotated[float, within(0.1, 60)], ...], at_most(8)] = ()
    gain_noise_db: Annotated[float, within(0, 15)] = 3.0  # each range is this much noisier than the next
    gain_drift_db: Scatter = 0.02  # the standard deviation of each later range's level between shots
    padding_ns: Annotated[float, within(0, 1e6)] = 0.0  # this much flat floor lies before the front panel
    # The last samples of the trace are off by this much.
    last_sample_db: Annotated[float, within(-60, 20)] = 0.0
    last_sample_count: Annotated[int, within(1, 100)] = 1
    # Where the launch level is drawn. Left out, levels are relative to the launched power.
    launch_level_db: Annotated[float, within(-100, 100)] | None = None

    def changed_by(self, changes: "Receiver | None") -> "Receiver":
        """Return this receiver with the keys that `changes` was given."""
        if changes is None:
            return self
        return self.model_copy(update={key: getattr(changes, key) for key in changes.model_fields_set})

    def range_db(self, pulse_ns: float, averaging_s: float) -> float:
        """Return the dynamic range [dB] at a pulse width [ns] and an averaging time [s]."""
        known = self.dynamic_range_by_pulse or ((self.reference_pulse_ns, self.dynamic_range_db),)
        nearest_ns, range_db = min(known, key=lambda pair: abs(math.log(pair[0] / pulse_ns)))
        # The backscatter grows as the pulse does. The noise falls as the root of the bandwidth, and of the averages.
        db_per_decade_of_pulse = 5 + 2.5 * self.bandwidth_follows_pulse
        range_db += db_per_decade_of_pulse * math.log10(pulse_ns / nearest_ns)
        return range_db + 2.5 * math.log10(averaging_s / self.reference_averaging_s)

    def stretch(self, pulse_ns: float) -> float:
        """Return the factor by which the filters' times grow, from the reference pulse to this one."""
        return (pulse_ns / self.reference_pulse_ns) ** self.bandwidth_follows_pulse

    def response(
        self, wavelength_nm: float, pulse_ns: float, averaging_s: float, group_index: float
    ) -> "Response":
        """Return the receiver as it behaves with these settings.

        Parameters
        ----------
        wavelength_nm, pulse_ns, averaging_s : float
            [nm, ns, s] The OTDR's settings.
        group_index : float
            The fiber's, which turns times into distances.
        """
        m_per_ns = pulse_length_m(self.stretch(pulse_ns), group_index)  # for the times that follow the pulse
        launch_db = glass(wavelength_nm).backscatter_db / 2 + float(to_trace_db(pulse_ns))
        sigma = float(from_trace_db(launch_db - self.range_db(pulse_ns, averaging_s)))
        ringing_m = self.ringing_period_ns * m_per_ns
        noise_smoothing_ns = max(self.noise_smoothing_ns, self.smoothing_ns, self.step_smoothing_ns)
        return Response(
            rise_m=self.rise_ns * m_per_ns,
            decay_m=self.decay_ns * m_per_ns,
            noise_m=self.noise_correlation_ns * m_per_ns,
            recovery_m=self.recovery_ns * m_per_ns,
            sigma=sigma,
            offset=self.noise_offset * sigma,
            floor=sigma * float(from_trace_db(-self.floor_db)),
            saturation=float(from_trace_db(launch_db + self.saturation_db)),
            tail_shares=self._tail_shares(group_index),
            rectified=self.rectified,
            shot_variance=float((self.shot_noise * sigma) ** 2 / from_trace_db(launch_db)),
            laser_noise=self.laser_noise_db / TRACE_DB_PER_NEPER,
            grain_sqrt_m=self.ripple_db / TRACE_DB_PER_NEPER * math.sqrt(_RIPPLE_PULSE_M),
            slow_ripple=self.slow_ripple_db / TRACE_DB_PER_NEPER,
            reflection_drift=self.reflection_drift_db * NEPER_PER_DB,
            pulse_stretch=float(self.pulse_stretch),
            sag_share=float(self.sag_share),
            sag_m=pulse_length_m(self.sag_ns, group_index),
            creep_share=float(self.creep_share),
            creep_m=self.creep_ns * m_per_ns,
            echo_share=float(self.echo_share),
            echo_m=pulse_length_m(self.echo_ns, group_index),
            noise_smoothing_m=noise_smoothing_ns * m_per_ns,
            smoothing_m=self.smoothing_ns * m_per_ns,
            step_smoothing_m=self.step_smoothing_ns * m_per_ns,
            floor_exponent=self.soft_floor_db / 5,
            long_tail_share=float(self.long_tail_share),
            long_tail_m=pulse_length_m(self.long_tail_ns, group_index),
            late_echo_share=float(self.late_echo_share),
            late_echo_pulses=float(self.late_echo_pulses),
            late_echo_spread_pulses=float(self.late_echo_spread_pulses),
            seam_shares=from_trace_db(-np.array(sorted(self.gain_seams_db), float)),
            gain_noise_ratio=float(from_trace_db(self.gain_noise_db)),
            gain_drift_db=float(self.gain_drift_db),
            is_padded=self.padding_ns > 0,
            last_sample_gain=float(from_trace_db(self.last_sample_db)),
            last_sample_count=self.last_sample_count,
            white_share=float(self.white_noise_share),
            overshoot_share=float(self.overshoot_share),
            overload_ringing_share=float(self.overload_ringing_share),
            ringing_m=ringing_m,
            ringing_decay_m=self.ringing_decay_periods * ringing_m,
            echo_plateau=self.echo_plateau,
            drift_db=self.drift_db,
            shift_db=0.0 if self.launch_level_db is None else self.launch_level_db - launch_db,
        )

    def _tail_shares(self, group_index: float) -> Array:
        """Return the share of the light that goes into each of the tail's exponentials."""
        shape = _tail_shape(self.tail_db_per_decade)
        strength = from_trace_db(-self.tail_db) / pulse_length_m(self.reference_pulse_ns, group_index)
        strength = min(strength, _MAX_TAIL_SHARE / shape.sum())
        if self.undershoot:
            return -strength * shape
        return strength * shape


class Response(NamedTuple):
    """A `Receiver` at given settings, in the units of the simulation.

    Times have become distances. Powers are linear, as shares of the launched power.
    """

    rise_m: float
    decay_m: float
    noise_m: float  # the noise's correlation length
    recovery_m: float
    sigma: float  # the standard deviation of the dark noise
    offset: float  # the noise's mean
    floor: float
    saturation: float
    tail_shares: Array  # of the light, in each of the slow exponentials
    rectified: bool
    shot_variance: float  # for each unit of power
    laser_noise: float  # relative, as are the next three
    grain_sqrt_m: float  # the ripple over 1 m
    slow_ripple: float
    reflection_drift: float
    pulse_stretch: float
    sag_share: float
    sag_m: float
    creep_share: float
    creep_m: float
    echo_share: float
    echo_m: float
    noise_smoothing_m: float  # the longest of the three digital filters, since the noise passes them all
    smoothing_m: float
    step_smoothing_m: float
    floor_exponent: float  # `soft_floor_db` as a power law
    long_tail_share: float
    long_tail_m: float
    late_echo_share: float
    late_echo_pulses: float
    late_echo_spread_pulses: float
    seam_shares: Array  # of the launch level, from the first seam to the last
    gain_noise_ratio: float
    gain_drift_db: float
    is_padded: bool
    last_sample_gain: float
    last_sample_count: int
    white_share: float
    overshoot_share: float
    overload_ringing_share: float
    ringing_m: float  # the period
    ringing_decay_m: float
    echo_plateau: bool
    drift_db: float
    shift_db: float  # added to every level, to put the launch level where the instrument draws it


@functools.lru_cache(maxsize=64)
def _tail_shape(db_per_decade: float) -> Array:
    """Return the exponentials' shares for a power law whose impulse response is 1 per meter at `_TAIL_AT_M`."""
    shares = TAIL_LENGTHS_M ** (1 - db_per_decade / 5)
    responses_per_m = np.exp(-_TAIL_AT_M / TAIL_LENGTHS_M) / TAIL_LENGTHS_M
    return shares / (shares @ responses_per_m)

"""What an instrument does to the returning light."""

import functools
import math
from typing import Annotated, NamedTuple

import numpy as np

from fiberhil.core.config import Config, within
from fiberhil.core.trace import pulse_length_m
from fiberhil.core.units import Array
from fiberhil.simulator.glass import glass

PulseWidth = Annotated[float, within(1, 50_000)]
Averaging = Annotated[float, within(0.001, 10_000)]
DynamicRange = Annotated[float, within(-10, 70)]
Duration = Annotated[float, within(0, 20_000)]
Reflectance = Annotated[float, within(-math.inf, 0)]

# Six exponentials of these lengths follow a power law from 10 m to several km.
TAIL_LENGTHS_M = 8.0 * 3.2 ** np.arange(6)
_TAIL_AT_M = 50.0
_MAX_TAIL_SHARE = 0.2


class Receiver(Config):
    """An instrument's character. Levels are one-way dB; times hold at `reference_pulse_ns`."""

    reference_pulse_ns: PulseWidth = 100.0
    reference_averaging_s: Averaging = 10.0
    # Launch level, the backscatter of standard fiber at 0 m, above the noise's standard deviation.
    dynamic_range_db: DynamicRange = 21.5
    # Pairs of pulse width and dynamic range, for receivers that switch their gain. They replace the above.
    dynamic_range_by_pulse: tuple[tuple[PulseWidth, DynamicRange], ...] = ()
    # 0 for a fixed bandwidth, 1 for one that narrows in proportion as the pulse widens.
    bandwidth_follows_pulse: Annotated[float, within(0, 1)] = 0.8
    rise_ns: Duration = 50.0
    decay_ns: Duration = 24.0
    noise_correlation_ns: Duration = 16.6
    noise_offset: Annotated[float, within(-3, 3)] = 0.2  # in standard deviations
    floor_db: Annotated[float, within(-3, 30)] = 4.7  # below the standard deviation
    saturation_db: Annotated[float, within(1, 60)] = 22.0  # above the launch level
    recovery_ns: Duration = 25.0  # in which an overload drains by a factor of e
    tail_db: Annotated[float, within(10, 100)] = 27.0  # below a peak, 50 m after it
    tail_db_per_decade: Annotated[float, within(2, 20)] = 9.0
    undershoot: bool = False
    front_reflectance_db: Reflectance = -60.0
    drift_db: Annotated[float, within(0, 2)] = 0.1  # standard deviation of the launch level between shots
    # Where the launch level is drawn. Left out, levels are relative to the launched power.
    launch_level_db: Annotated[float, within(-100, 100)] | None = None

    def range_db(self, pulse_ns: float, averaging_s: float) -> float:
        """Return the launch level above the noise with these settings."""
        known = self.dynamic_range_by_pulse or ((self.reference_pulse_ns, self.dynamic_range_db),)
        nearest_ns, range_db = min(known, key=lambda pair: abs(math.log(pair[0] / pulse_ns)))
        range_db += (5 + 2.5 * self.bandwidth_follows_pulse) * math.log10(pulse_ns / nearest_ns)
        return range_db + 2.5 * math.log10(averaging_s / self.reference_averaging_s)

    def response(
        self, wavelength_nm: float, pulse_ns: float, averaging_s: float, group_index: float
    ) -> "Response":
        """Return the receiver as it behaves with these settings."""
        stretch_m = pulse_length_m(
            (pulse_ns / self.reference_pulse_ns) ** self.bandwidth_follows_pulse, group_index
        )
        launch_db = glass(wavelength_nm).backscatter_db / 2 + 5 * math.log10(pulse_ns)
        sigma = 10 ** ((launch_db - self.range_db(pulse_ns, averaging_s)) / 5)
        shares = _tail_shape(self.tail_db_per_decade)
        tail = 10 ** (-self.tail_db / 5) / pulse_length_m(self.reference_pulse_ns, group_index)
        tail = min(tail, _MAX_TAIL_SHARE / shares.sum())
        return Response(
            rise_m=self.rise_ns * stretch_m,
            decay_m=self.decay_ns * stretch_m,
            noise_m=self.noise_correlation_ns * stretch_m,
            recovery_m=self.recovery_ns * stretch_m,
            sigma=sigma,
            offset=self.noise_offset * sigma,
            floor=sigma * 10 ** (-self.floor_db / 5),
            saturation=10 ** ((launch_db + self.saturation_db) / 5),
            tail_shares=shares * (-tail if self.undershoot else tail),
            drift_db=self.drift_db,
            shift_db=0.0 if self.launch_level_db is None else self.launch_level_db - launch_db,
        )


class Response(NamedTuple):
    """A receiver at given settings. Powers are linear, as parts of the launched power."""

    rise_m: float
    decay_m: float
    noise_m: float
    recovery_m: float
    sigma: float
    offset: float
    floor: float
    saturation: float
    tail_shares: Array  # of the light, in each of the slow exponentials
    drift_db: float
    shift_db: float


@functools.lru_cache(maxsize=64)
def _tail_shape(db_per_decade: float) -> Array:
    """Return shares whose impulse response is 1 per meter at 50 m."""
    shares = TAIL_LENGTHS_M ** (1 - db_per_decade / 5)
    return shares / (shares @ (np.exp(-_TAIL_AT_M / TAIL_LENGTHS_M) / TAIL_LENGTHS_M))

"""What the three virtual OTDRs share: settings, and a measurement that takes its time."""

from typing import NamedTuple

from fiberhil.core.trace import DEFAULT_GROUP_INDEX, Trace, pulse_length_m
from fiberhil.formats.sor import encode_sor
from fiberhil.instruments.drivers.base import Identity
from fiberhil.instruments.virtual.world import World

WAVELENGTHS_NM = (1310, 1550, 1625, 1650)
_MAX_POINTS = 64_000
_MIN_POINTS = 100
_POINTS_A_PULSE = 8
_WIDEST_SPACING_M = 200  # that the simulator takes


class Result(NamedTuple):
    trace: Trace
    sor: bytes
    averaging_s: float


class Reflectometer:
    """The measuring part of a virtual OTDR. `profile` names its receiver in the simulator."""

    def __init__(self, world: World, profile: str) -> None:
        self.world = world
        self.profile = profile
        self.wavelength_nm = 1550
        self.pulse_width_ns = 100
        self.range_m = 20_000.0
        self.averaging_s = 5.0
        self.group_index = DEFAULT_GROUP_INDEX
        self.spacing_m: float | None = None  # with None, it follows the pulse
        self.started_s = 0.0
        self.ends_s = 0.0
        self._stored: Result | None = None
        self._coming: Result | None = None

    def _finish_if_due(self) -> None:
        if self._coming and self.world.clock.now_s() >= self.ends_s:
            self._stored = self._coming
            self._coming = None

    @property
    def busy(self) -> bool:
        self._finish_if_due()
        return self._coming is not None

    @property
    def result(self) -> Result | None:
        """The last finished measurement. It stays while the next one runs."""
        self._finish_if_due()
        return self._stored

    def resolution_m(self) -> float:
        automatic_m = pulse_length_m(self.pulse_width_ns, self.group_index) / _POINTS_A_PULSE
        return max(self.spacing_m or automatic_m, self.range_m / _MAX_POINTS)

    def start(self, identity: Identity) -> None:
        """Our choice: the trace shows the link as it is at the start of the measurement."""
        self._finish_if_due()
        trace = self.world.shoot(
            identity,
            profile=self.profile,
            wavelength_nm=self.wavelength_nm,
            pulse_width_ns=self.pulse_width_ns,
            range_m=self.range_m,
            spacing_m=min(self.resolution_m(), self.range_m / _MIN_POINTS, _WIDEST_SPACING_M),
            averaging_s=self.averaging_s,
            group_index=self.group_index,
        )
        self._coming = Result(trace, encode_sor(trace), self.averaging_s)
        self.started_s = self.world.clock.now_s()
        self.ends_s = self.started_s + self.averaging_s

    def stop(self) -> None:
        """Our choice: a measurement that is stopped leaves no trace."""
        self._finish_if_due()
        self._coming = None

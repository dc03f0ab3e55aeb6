"""What the three virtual OTDRs share: settings, and a measurement that takes its time."""

from typing import NamedTuple

from fiberhil.core.trace import Trace, pulse_length_m
from fiberhil.formats.sor import encode_sor
from fiberhil.instruments.drivers.base import Identity
from fiberhil.instruments.virtual.world import World

WAVELENGTHS_NM = (1310, 1550, 1625, 1650)
_MAX_POINTS = 64_000


class Result(NamedTuple):
    trace: Trace
    sor: bytes
    averaging_s: float


class Reflectometer:
    def __init__(self, world: World, profile: str) -> None:
        self.world, self.profile = world, profile
        self.wavelength_nm, self.pulse_width_ns, self.range_m = 1550, 100, 20_000.0
        self.averaging_s, self.group_index = 5.0, 1.4682
        self.spacing_m: float | None = None
        self.started_s = self.ends_s = 0.0
        self._stored: Result | None = None
        self._coming: Result | None = None

    @property
    def busy(self) -> bool:
        if self._coming and self.world.clock.now_s() >= self.ends_s:
            self._stored, self._coming = self._coming, None
        return self._coming is not None

    @property
    def result(self) -> Result | None:
        """The last finished measurement. It stays while the next one runs."""
        _ = self.busy
        return self._stored

    def resolution_m(self) -> float:
        return max(
            self.spacing_m or pulse_length_m(self.pulse_width_ns, self.group_index) / 8,
            self.range_m / _MAX_POINTS,
        )

    def start(self, identity: Identity) -> None:
        """Our choice: the trace shows the link as it is at the start."""
        _ = self.busy
        names = ("profile", "wavelength_nm", "pulse_width_ns", "range_m", "averaging_s", "group_index")
        spacing_m = min(self.resolution_m(), self.range_m / 100, 200)
        trace = self.world.shoot(
            identity, spacing_m=spacing_m, **{name: getattr(self, name) for name in names}
        )
        self._coming = Result(trace, encode_sor(trace), self.averaging_s)
        self.started_s = self.world.clock.now_s()
        self.ends_s = self.started_s + self.averaging_s

    def stop(self) -> None:
        """Our choice: a measurement that is stopped leaves no trace."""
        if self.busy:
            self._coming = None

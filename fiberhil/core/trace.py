"""An OTDR trace, real or simulated, and the events that go with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fiberhil.core.units import LIGHT_M_PER_S, Array
from fiberhil.core.values import Comparable, json_ready

if TYPE_CHECKING:
    import pandas as pd

MAX_POINTS = 2_000_000
DEFAULT_GROUP_INDEX = 1.4682
NOMINAL_WAVELENGTHS_NM = (850, 1300, 1310, 1383, 1490, 1550, 1625, 1650)
_MULTIMODE_BACKSCATTER_DB = -77.0  # at 1300 nm, multimode fiber has about −76 dB or more, and single-mode −79


class StoredEvent(NamedTuple):
    """A row of the event table in a SOR file. `code` is the file's own, such as `1F9999LS`."""

    position_m: float
    loss_db: float
    reflectance_db: float | None
    code: str
    slope_db_per_km: float = 0.0
    comment: str = ""

    @property
    def reflective(self) -> bool:
        return self.code[:1] in ("1", "2")

    @property
    def saturated(self) -> bool:
        """The peak was clipped, so the true reflectance is at least the stored one."""
        return self.code[:1] == "2"

    @property
    def is_moved_end(self) -> bool:
        return self.code[1:2] == "D"

    @property
    def source(self) -> str:
        """How the event came into the table: "found", "end", "added", "moved" or "other"."""
        # D is an end that the user has moved.
        sources = {"F": "found", "E": "end", "D": "end", "A": "added", "M": "moved"}
        return sources.get(self.code[1:2], "other")


class TrueEvent(NamedTuple):
    """What the simulator knows of an event. docs/physics/otdr.md defines each field."""

    kind: str
    position_m: float
    branch: str
    true_loss_db: float | None
    apparent_loss_db: float | None
    reflectance_db: float | None
    snr_db: float | None
    visible: bool


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Comparable):
    """Evenly spaced levels, in the OTDR's one-way dB: 5 log10 of power.

    Attributes
    ----------
    start_m : where the first sample lies, from the start of the link; negative with a launch lead.
    backscatter_db : the fiber's backscatter coefficient at 1 ns, as set on the instrument.
    origin : "simulated", "measured" or "unknown".
    info : the file's text fields, such as `fiber_id` and `supplier`.
    notes : what was irregular in the file.
    stored : a SOR file's other settings and results, such as `averaging_s` and `return_loss_db`.
    """

    level_db: Array
    spacing_m: float
    start_m: float = 0.0
    wavelength_nm: float | None = None
    pulse_width_ns: float | None = None
    group_index: float = DEFAULT_GROUP_INDEX
    backscatter_db: float | None = None
    averages: int = 0
    unix_time_s: int = 0
    origin: str = "unknown"
    info: dict[str, str] = field(default_factory=dict)
    events: tuple[StoredEvent, ...] = ()
    notes: tuple[str, ...] = ()
    stored: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        stated = [(self.wavelength_nm, "nm"), (self.pulse_width_ns, "ns")]
        settings = "".join(f", {value:g} {unit}" for value, unit in stated if value)
        return f"Trace({len(self.level_db):,} points every {self.spacing_m:.4g} m{settings}, origin {self.origin})"

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each sample: `distance_m` and `level_db`."""
        import pandas as pd

        return pd.DataFrame({"distance_m": self.distance_m, "level_db": self.level_db})

    def to_dict(self) -> dict[str, Any]:
        """Return every field, in a form that JSON can hold."""
        return json_ready(vars(self) | {"events": [event._asdict() for event in self.events]})

    @property
    def distance_m(self) -> Array:
        return self.start_m + self.spacing_m * np.arange(len(self.level_db))

    @property
    def pulse_m(self) -> float:
        """The pulse's length on the trace, which must state its width."""
        assert self.pulse_width_ns
        return pulse_length_m(self.pulse_width_ns, self.group_index)

    @property
    def launch_lead_m(self) -> float:
        return max(-self.start_m, 0)

    @property
    def multimode_nm(self) -> int | None:
        """850 or 1300 for multimode fiber, and None for single-mode.

        Only multimode fiber is tested at 850 nm. Near 1300 nm, it is known by its stronger backscatter.
        """
        if not self.wavelength_nm or self.wavelength_nm > 1305:
            return None
        if self.wavelength_nm < 1000:
            return 850
        if self.backscatter_db:
            return 1300 if self.backscatter_db > _MULTIMODE_BACKSCATTER_DB else None
        return 1300 if self.wavelength_nm == 1300 else None


class TwoWayEvent(NamedTuple):
    """A row of the two-way table in a file of both directions. `position_m` counts from end A."""

    wavelength_nm: float | None
    position_m: float
    loss_db: float | None
    from_a_db: float | None
    from_b_db: float | None


@dataclass(frozen=True, eq=False)
class Traces(Mapping[str, Trace]):
    """The traces of a file that holds several, by their names, such as `ab_1550`.

    Attributes
    ----------
    two_way : the table of two-way losses that the maker's software has stored with them.
    """

    by_name: Mapping[str, Trace]
    two_way: tuple[TwoWayEvent, ...] = field(default=(), repr=False)

    def __getitem__(self, name: str) -> Trace:
        return self.by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)


def tolerance_m(pulse_m: float, spacing_m: float, position_m: float) -> float:
    """Return how far apart two readings of one event may lie: by the pulse, the sampling and the clock."""
    return 1.5 * pulse_m + 3 * spacing_m + 2 + 1e-4 * abs(position_m)


def pulse_length_m(pulse_width_ns: float, group_index: float) -> float:
    """Return the distance that a duration covers on a trace."""
    return LIGHT_M_PER_S * pulse_width_ns * 1e-9 / (2 * group_index)

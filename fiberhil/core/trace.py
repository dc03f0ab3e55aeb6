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
DEFAULT_GROUP_INDEX = 1.4682  # assumed if a file states none; usual for standard single-mode fiber at 1550 nm
NOMINAL_WAVELENGTHS_NM = (850, 1300, 1310, 1383, 1490, 1550, 1625, 1650)
_MULTIMODE_BACKSCATTER_DB = -77.0  # at 1300 nm, multimode fiber has about −76 dB or more, and single-mode −79
_LONGEST_MULTIMODE_NM = 1305  # halfway from multimode's 1300 nm to single-mode's 1310 nm
_FIRST_WINDOW_END_NM = 1000  # any shorter wavelength counts as 850 nm
# The second character of an event's code. D is an end that the user has moved.
_EVENT_SOURCES = {"F": "found", "E": "end", "D": "end", "A": "added", "M": "moved"}


class StoredEvent(NamedTuple):
    """A row of the event table that an instrument has stored with its trace.

    Attributes
    ----------
    position_m : [m] from the start of the link.
    loss_db : [dB] negative for a gainer.
    reflectance_db : [dB] None if the event does not reflect.
    code : the SOR file's own code, such as `1F9999LS`. The properties interpret it.
    slope_db_per_km : [dB/km] the attenuation of the fiber before the event.
    comment : the operator's text.
    """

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
        return _EVENT_SOURCES.get(self.code[1:2], "other")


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
    """An OTDR trace: evenly spaced levels, and the settings with which they were taken.

    Attributes
    ----------
    level_db : array, (samples,)
        [dB] In the OTDR's one-way dB, which are 5 log10 of the received power.
    spacing_m : [m] the distance between samples.
    start_m : [m] where the first sample lies, from the start of the link. It is negative with a launch lead.
    wavelength_nm : [nm] None if it is not known.
    pulse_width_ns : [ns] None if it is not known.
    group_index : the index with which times were turned into distances.
    backscatter_db : [dB] the fiber's backscatter coefficient for a pulse of 1 ns, as set on the instrument.
    averages : the number of pulses that were averaged, or 0 if it is not known.
    unix_time_s : [s] when it was taken, or 0 if that is not known.
    origin : "simulated", "measured" or "unknown".
    info : the file's text fields, such as `fiber_id` and `supplier`.
    events : the instrument's own event table.
    notes : what was irregular in the file.
    stored : the file's other settings and results, such as `averaging_s` and `return_loss_db`.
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
        parts = [f"{len(self.level_db):,} points every {self.spacing_m:.4g} m"]
        if self.wavelength_nm:
            parts.append(f"{self.wavelength_nm:g} nm")
        if self.pulse_width_ns:
            parts.append(f"{self.pulse_width_ns:g} ns")
        parts.append(f"origin {self.origin}")
        return f"Trace({', '.join(parts)})"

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
        """The pulse's length on the trace [m]. The trace must state its pulse width."""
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
        if not self.wavelength_nm or self.wavelength_nm > _LONGEST_MULTIMODE_NM:
            return None
        if self.wavelength_nm < _FIRST_WINDOW_END_NM:
            return 850
        if self.backscatter_db:
            is_multimode = self.backscatter_db > _MULTIMODE_BACKSCATTER_DB
        else:
            is_multimode = self.wavelength_nm == 1300
        return 1300 if is_multimode else None


class TwoWayEvent(NamedTuple):
    """A row of the two-way table in a file that holds both directions.

    `position_m` counts from end A. `loss_db` is the mean of the losses `from_a_db` and `from_b_db`.
    """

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
    """Return how far apart [m] two measured positions of the same event may lie.

    The factors are assumed, not taken from an instrument's data sheet.

    Parameters
    ----------
    pulse_m : float
        [m] The pulse's length on the trace.
    spacing_m : float
        [m] The distance between samples.
    position_m : float
        [m] The event's position. The error of the instrument's clock grows with it.
    """
    from_the_pulse_m = 1.5 * pulse_m
    from_sampling_m = 3 * spacing_m
    fixed_offset_m = 2
    from_the_clock_m = 1e-4 * abs(position_m)
    return from_the_pulse_m + from_sampling_m + fixed_offset_m + from_the_clock_m


def pulse_length_m(pulse_width_ns: float, group_index: float) -> float:
    """Return the distance [m] that a duration [ns] covers on a trace. The light goes out and back, which halves it.

    >>> round(pulse_length_m(100, 1.4682), 1)
    10.2
    """
    return LIGHT_M_PER_S * pulse_width_ns * 1e-9 / (2 * group_index)

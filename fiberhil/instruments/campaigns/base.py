"""The two classes that the runner works with: a campaign, and a station that measures it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, FormatVersion, Seed, within
from fiberhil.datasets.contents import Batch, Description
from fiberhil.datasets.splits import USUAL_SHARES, SplitShares
from fiberhil.instruments.rig import Rig

MAX_POINTS = 1_000_000  # of one campaign, whose plan is held in memory
_MAX_STEPS = 10_000  # of one range
_ROUNDING = 1e-9  # of a step, so that a range includes its last value although 0.3 / 0.1 is just under 3
Seconds = Annotated[float, within(0, 86_400)]
# What was measured at one point, as the journal holds it.
Entry = dict[str, Any]


class _Range(Config):
    first: Annotated[float, within(-1e6, 1e6)]
    last: Annotated[float, within(-1e6, 1e6)]
    step: Annotated[float, within(1e-3, 1e6)] = 1.0


def _listed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return _values_of(_Range(**value))
    return [value]


def _values_of(span: _Range) -> list[float]:
    exact_count = abs(span.last - span.first) / span.step + 1 + _ROUNDING
    count = int(in_range("the number of steps", exact_count, 1, _MAX_STEPS))
    step = math.copysign(span.step, span.last - span.first)
    return [round(span.first + step * index, 9) for index in range(count)]


# A key with this annotation takes one value, a list, or a table of first, last and step.
STEPS = BeforeValidator(_listed)
NOT_EMPTY = Field(min_length=1)


class Durations(NamedTuple):
    """How long all points would take in real time. These overlap, so the longest of them decides."""

    waiting_s: float  # for polls, settling and measurements
    talking_s: float  # for the exchanges, as timed on this bench
    serial_s: float = 0.0  # for the exchanges, at the amplifier's baud rate


class Station(ABC):
    """A campaign set up on a rig. Making one checks that it can run, and changes nothing."""

    points: Sequence[Any]
    notes: list[str]  # what the user should know of this campaign on this bench
    changes_instruments = True

    @abstractmethod
    def durations_s(self) -> Durations:
        """Estimate the time of the whole campaign."""

    def read_registers(self) -> Mapping[int, int]:
        """Return the present word of each register that the campaign will write, by address."""
        return {}

    def check_present_readings(self) -> None:  # noqa: B027
        """For a dry run: raise if the instruments' present readings would stop the real run."""

    def begin(self) -> None:  # noqa: B027
        """Prepare the instruments. This runs once their settings are on disk, and again after each outage."""

    @abstractmethod
    def take(self, point: Any) -> Entry:
        """Measure one of `points`, and return its entry for the journal."""

    @abstractmethod
    def describe(self, origin: str, recipe: dict[str, Any]) -> Description:
        """Return the dataset's description. `origin` is "simulated" or "measured", and `recipe` may be added to."""


class Campaign(Config):
    """The keys of a campaign file. `roles` names the instruments that it uses."""

    roles: ClassVar[tuple[str, ...]]
    # These keys do not affect a point that has been measured, so a run resumes even if they have changed.
    free_keys: ClassVar[tuple[str, ...]] = ("splits",)

    format_version: FormatVersion = 1
    campaign: str = ""
    seed: Seed = 0  # of the order of points and of the splits
    splits: SplitShares = USUAL_SHARES

    @abstractmethod
    def station(self, rig: Rig, allow_register_writes: bool) -> Station:
        """Set the campaign up on a rig, or raise if it cannot run there."""

    @abstractmethod
    def batches(self, entries: Callable[[], Iterable[Entry]]) -> Iterator[Batch]:
        """Turn the journal into the batches of a dataset. Each call of `entries` reads it from its start."""

    @abstractmethod
    def findings(self, entries: Iterable[Entry], features: Sequence[str]) -> list[str]:
        """Return what the closing summary should say about the data."""

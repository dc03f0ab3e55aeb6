"""What the runner needs of a campaign."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field

from fiberhil.core.checks import in_range
from fiberhil.core.config import Config, FormatVersion, Seed, within
from fiberhil.datasets.splits import USUAL_SHARES, SplitShares
from fiberhil.datasets.store import Batch, Description
from fiberhil.instruments.rig import Rig

MAX_POINTS = 1_000_000
Seconds = Annotated[float, within(0, 86_400)]
# What was measured at one point, as the journal holds it.
Entry = dict[str, Any]


class _Range(Config):
    first: Annotated[float, within(-1e6, 1e6)]
    last: Annotated[float, within(-1e6, 1e6)]
    step: Annotated[float, within(1e-3, 1e6)] = 1.0


def _listed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value if isinstance(value, list | tuple) else [value]
    span = _Range(**value)
    count = int(
        in_range("the number of steps", abs(span.last - span.first) / span.step + 1 + 1e-9, 1, 10_000)
    )
    step = span.step if span.last >= span.first else -span.step
    return [round(span.first + step * place, 9) for place in range(count)]


# One value, a list, or a table of first, last and step.
STEPS = BeforeValidator(_listed)
SOME = Field(min_length=1)


class Durations(NamedTuple):
    """For all points, at real speed. `serial_s` is what the exchanges would take at their baud rates."""

    waiting_s: float
    talking_s: float
    serial_s: float = 0.0


class Station(ABC):
    """A campaign set up on a rig. Making one checks that it can run, and changes nothing."""

    points: Sequence[Any]
    notes: list[str]
    touches = True  # whether it changes any instrument

    @abstractmethod
    def durations_s(self) -> Durations: ...

    def read_registers(self) -> Mapping[int, int]:
        """Return the present word of each register that the campaign will write, by address."""
        return {}

    def foresee(self) -> None:  # noqa: B027
        """Refuse, for a dry run, what the instruments' present readings show would stop the real one."""

    def begin(self) -> None:  # noqa: B027
        """Prepare the instruments, once their settings are on disk, and again after each outage."""

    @abstractmethod
    def take(self, point: Any) -> Entry: ...

    @abstractmethod
    def describe(self, origin: str, recipe: dict[str, Any]) -> Description: ...


class Campaign(Config):
    roles: ClassVar[tuple[str, ...]]
    # The keys that leave a measured point as it is, so that a run resumes although they have changed.
    free_keys: ClassVar[tuple[str, ...]] = ("splits",)

    format_version: FormatVersion = 1
    campaign: str = ""
    seed: Seed = 0  # of the order of points and of the splits
    splits: SplitShares = USUAL_SHARES

    @abstractmethod
    def station(self, rig: Rig, allow_register_writes: bool) -> Station: ...

    @abstractmethod
    def batches(self, entries: Callable[[], Iterable[Entry]]) -> Iterator[Batch]:
        """Turn the journal, which `entries` reads from its start, into a dataset."""

    @abstractmethod
    def findings(self, entries: Iterable[Entry], features: Sequence[str]) -> list[str]:
        """Return what the closing summary should say about the data."""

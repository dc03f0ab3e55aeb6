"""What the viewer shows, in a form that is the same for a cable and for separate files.

The overview lists *entries*. An entry is a fiber of a cable, or a file. Opening an entry shows one of its traces.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import load
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.edits import EditScale
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.traces.review import ReviewedEdit


class Entry(NamedTuple):
    """A row of the overview. `key` is the fiber's number or the file's path, and `reason` is why it does not pass."""

    key: str
    label: str
    verdict: str
    reason: Finding | None


class TraceChoice(NamedTuple):
    """Another trace of the open fiber that the user can switch to. `key` is that of its entry."""

    key: str
    path: Path
    label: str


class EventLocation(NamedTuple):
    """An event, given by its file and by its position [m] on that trace as it is shown."""

    path: Path
    position_m: float


@dataclass(frozen=True)
class EventRow:
    """A row of the event table.

    Attributes
    ----------
    position_m : [m] on the open trace.
    event : None for a closure at which this trace lists no event. The cable is measured there all the same.
    fails : whether a failure lies here.
    loss_db, other_db, mean_db : [dB] the loss from this end, from the other end, and the mean of both.
    attenuation_db_per_km : [dB/km] of the section before the event.
    name : in a cable, the name of the closure or connector.
    cable_m : [m] in a cable, the position from end A.
    elsewhere : the same event in the fiber's other traces.
    """

    position_m: float
    event: Event | None
    fails: bool
    loss_db: float | None
    other_db: float | None = None
    mean_db: float | None = None
    attenuation_db_per_km: float | None = None
    name: str = ""
    cable_m: float | None = None
    elsewhere: tuple[EventLocation, ...] = ()


class Overlay(NamedTuple):
    """Another trace that can be laid over the open one. A position x [m] on it is drawn at `origin_m + scale * x`.

    `role` is "reference", "direction", "wavelength" or "file".
    """

    role: str
    label: str
    path: Path | None
    trace: Trace
    origin_m: float = 0.0
    scale: float = 1.0

    @property
    def switch(self) -> str:
        """The name by which it is switched on and off. The same overlay of the next fiber has the same name."""
        if self.role in ("reference", "direction"):
            return self.role
        return self.label

    def position_on_it_m(self, drawn_at_m: float) -> float:
        """Return the position [m] on the overlaid trace that is drawn at this position of the open trace."""
        return (drawn_at_m - self.origin_m) / self.scale


def lit_part(trace: Trace, analysis: Analysis) -> Trace:
    """Return a trace without the noise after its end. If it were mirrored, that noise would cover the other trace."""
    last_m = analysis.events[-1].position_m + analysis.pulse_m
    sample_count = int((last_m - trace.start_m) / trace.spacing_m) + 1
    return replace(trace, level_db=trace.level_db[:sample_count])


class LocatedFinding(NamedTuple):
    """A finding, with its position [m] on the open trace if it has one."""

    finding: Finding
    position_m: float | None


@dataclass(frozen=True)
class OpenTrace:
    """One trace, with everything that is drawn and measured on it.

    Attributes
    ----------
    path : its file.
    trace : the trace with its samples. Its distances are those of `analysis`.
    analysis : what markers are measured on. It has no events if the trace shows no fiber.
    rows : the event table.
    overlays : the traces that can be laid over it.
    leads_m : [m] the start and end of each reel or lead. These stretches are not judged.
    span : for a trace of a cable, how it lies on that cable.
    """

    path: Path
    trace: Trace
    analysis: Analysis
    rows: tuple[EventRow, ...] = ()
    overlays: tuple[Overlay, ...] = ()
    leads_m: tuple[tuple[float, float], ...] = ()
    span: Span | None = None


@dataclass(frozen=True)
class OpenEntry:
    """An entry that has been opened.

    Attributes
    ----------
    entry : its row in the overview.
    totals : its length, loss and return loss, in words.
    notes : its findings.
    choices : the traces of its fiber.
    shown : the trace that is shown. None if the entry has no trace that can be read.
    """

    entry: Entry
    totals: str
    notes: tuple[LocatedFinding, ...]
    choices: tuple[TraceChoice, ...] = ()
    shown: OpenTrace | None = None


def load_trace(path: Path) -> Trace:
    trace = load(path)
    if not isinstance(trace, Trace):
        raise InputError(f"{path} holds no trace")
    return trace


class Subject(Protocol):
    """What is being viewed: a cable or some files, judged with the current job."""

    @property
    def title(self) -> str: ...

    @property
    def verdict(self) -> str: ...

    @property
    def headline(self) -> str: ...

    @property
    def remarks(self) -> Sequence[str]:
        """The lines that are about the whole subject, and not about one entry."""

    @property
    def keys(self) -> Sequence[str]:
        """The keys of the entries, in order."""

    def entry(self, key: str) -> Entry: ...

    def edits_of(self, key: str) -> Sequence[ReviewedEdit]:
        """Return the edits of an entry, each with what it has done."""

    def edit_scale(self, key: str, path: Path) -> EditScale:
        """Return how positions on a trace of the open entry convert to the positions that a job's edits state."""

    def open(self, key: str, path: Path | None = None) -> OpenEntry:
        """Open an entry at the trace `path`, or by default at its first trace."""

    def judge(self, job: Job) -> None:
        """Switch to a changed job, and judge again whatever it affects. After an `InputError`, nothing has changed."""

    def report_arguments(self) -> list[str]:
        """Return the arguments of the command that writes the report, without its job."""

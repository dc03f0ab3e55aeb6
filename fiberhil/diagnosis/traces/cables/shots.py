"""One trace of a cable, in the compact form that is kept while the whole cable is judged."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.trace import NOMINAL_WAVELENGTHS_NM, Trace, tolerance_m
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.edits import Edit, EditScale, Outcome, analyze_edited
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.traces.measure.leads import declared_span_end
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.diagnosis.traces.measure.reading import analyze

END_NAMES = ("A", "B")
# Only multimode fiber is tested at this wavelength. A single-mode laser near it is a 1310 nm laser.
_MULTIMODE_ONLY_NM = 1300


@dataclass(frozen=True, eq=False)
class Shot:
    """A trace of one fiber, from one end and at one wavelength.

    Attributes
    ----------
    path : Path
        Its file.
    analysis : Analysis
        It lacks the raw samples, so that thousands of shots fit in memory. Its places count from the OTDR, whatever
        leads the file declares.
    digest : bytes
        A hash of the samples, by which a copy is recognized.
    set_index : float
        The group index that the file states.
    overrides : Overrides
        The settings with which it was analyzed.
    edit_scale : EditScale
        It turns an edit's distances into those of `analysis`.
    declared_launch_m, declared_receive_m : float
        [m] The leads that the file declares, or 0.
    end : int
        0 for end A, and 1 for end B.
    number : int
        The fiber that it is saved as.
    id_number : int or None
        The fiber that its ID names. It is None unless the crew's IDs mostly agree with their file names.
    """

    path: Path
    analysis: Analysis
    digest: bytes
    set_index: float
    overrides: Overrides
    edit_scale: EditScale
    declared_launch_m: float = 0.0
    declared_receive_m: float = 0.0
    end: int = 0
    number: int = 0
    id_number: int | None = None

    @property
    def trace(self) -> Trace:
        return self.analysis.trace

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def wavelength_nm(self) -> int:
        """[nm] The nominal wavelength, since the lasers of two instruments differ. It is 0 if the file states none."""
        stated_nm = self.trace.wavelength_nm
        if not stated_nm:
            return 0
        if self.trace.multimode_nm:
            return self.trace.multimode_nm
        single_mode_nm = [nm for nm in NOMINAL_WAVELENGTHS_NM if nm != _MULTIMODE_ONLY_NM]
        return min(single_mode_nm, key=lambda nm: abs(nm - stated_nm))

    @property
    def light_end_m(self) -> float:
        """[m] Where the light ends, or the last place at which it is seen."""
        return self.analysis.events[-1].position_m

    @property
    def inner_events(self) -> list[Event]:
        """The events between the OTDR's connector and the end of the light, without ghosts and removed ones."""
        return [
            event for event in self.analysis.events[1:-1] if event.kind != "ghost" and not event.is_dismissed
        ]

    @property
    def connectors_m(self) -> list[float]:
        """[m] Where each of its `inner_events` that reflects lies."""
        return [event.position_m for event in self.inner_events if event.reflectance_db is not None]


class EditedShot(NamedTuple):
    """A shot after an engineer's edits, and the outcome of each edit."""

    shot: Shot
    outcomes: tuple[Outcome, ...]


def end_name(end: int) -> str:
    """Return "end A" for 0, and "end B" for 1."""
    return f"end {END_NAMES[end]}"


def digest_of(trace: Trace) -> bytes:
    """Return a hash of a trace's samples."""
    return hashlib.sha256(trace.level_db.tobytes()).digest()


def read_shot(path: Path, trace: Trace, end: int, given: Overrides, usual_index: float | None = None) -> Shot:
    """Analyze one trace of a cable.

    Parameters
    ----------
    path : Path
        Its file.
    trace : Trace
        As it was read.
    end : int
        0 for end A, and 1 for end B.
    given : Overrides
        What the user gives in place of the file's settings.
    usual_index : float, optional
        The group index of the cable's other files, to use in place of its own.
    """
    overrides = given.updated(group_index=usual_index, receive_lead_m=0)
    declared_launch_m = overrides.applied(trace).launch_lead_m
    pulse_m = trace.pulse_m if trace.pulse_width_ns else trace.spacing_m
    if declared_launch_m > tolerance_m(pulse_m, trace.spacing_m, 0):
        overrides = overrides.updated(launch_lead_m=0)
    else:  # a few samples before the front panel are no lead
        declared_launch_m = 0.0
    analysis = analyze(trace, overrides)

    span_end = declared_span_end(analysis)
    declared_receive_m = analysis.events[-1].position_m - span_end.position_m if span_end else 0.0
    return Shot(
        path=path,
        analysis=_without_samples(analysis),
        digest=digest_of(trace),
        set_index=trace.group_index,
        overrides=overrides,
        edit_scale=EditScale.of(trace, given.group_index, analysis),
        declared_launch_m=declared_launch_m,
        declared_receive_m=declared_receive_m,
        end=end,
    )


def edit_shot(shot: Shot, trace: Trace, edits: Sequence[Edit]) -> EditedShot:
    """Analyze a shot again, with an engineer's edits.

    Parameters
    ----------
    shot : Shot
        As `read_shot` gave it.
    trace : Trace
        Its trace, read again, since a shot keeps no samples.
    edits : sequence of Edit
        In order.
    """
    analysis, outcomes = analyze_edited(trace, shot.analysis, edits, shot.edit_scale, shot.overrides)
    if analysis is not shot.analysis:
        shot = replace(shot, analysis=_without_samples(analysis))
    return EditedShot(shot, outcomes)


def _without_samples(analysis: Analysis) -> Analysis:
    return replace(analysis, trace=replace(analysis.trace, level_db=np.empty(0), events=()))

"""An engineer's corrections to the events of a trace.

An edit changes what the network has found, before anything is measured. So an event that is added or moved is measured
by the same code as any other.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

from pydantic import StringConstraints, model_validator

from fiberhil.core.config import Config, named, within
from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Detector
from fiberhil.diagnosis.models.tracenet.detections import Detection, Edge
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import ADDED, MOVED, REMOVED, RENAMED, Event
from fiberhil.diagnosis.traces.measure.markers import peak_at
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.diagnosis.traces.measure.reading import analyze

ACTIONS = ("add", "move", "remove", "rename")
KINDS = ("splice", "connector", "bend", "splitter", "ghost")
# The dead zone of a peak that an edit places is taken to be this long, as it is for a fast receiver.
_PEAK_PULSES = 3
# Noise alone never lifts a cell this far over the noise level, so such a cell holds light.
_LIT_DB = 5.0

Position = Annotated[float, within(-50_000, 1e6)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


class Edit(Config):
    """One correction to one trace.

    Attributes
    ----------
    file : str
        The trace's name, counted from the job's folder.
    action : {"add", "move", "remove", "rename"}
        What to do with the event.
    position_m : float
        [m] The event's position, as `diagnose` gives it for that file with this job and no other option.
    to_m : float or None
        [m] For a move, where the event belongs.
    kind : str or None
        For a rename or an addition, one of `KINDS`.
    why : str
        The reason, which every report shows.
    """

    file: Words
    action: Annotated[str, named("action", ACTIONS)]
    position_m: Position
    to_m: Position | None = None
    kind: Annotated[str, named("kind", KINDS)] | None = None
    why: Words

    @model_validator(mode="after")
    def _has_what_its_action_needs(self) -> Self:
        if self.action == "move" and self.to_m is None:
            raise InputError("a move needs to_m, the place where the event belongs")
        if self.action != "move" and self.to_m is not None:
            raise InputError('to_m is only for action = "move"')
        if self.action == "rename" and self.kind is None:
            raise InputError(f"a rename needs kind, which is one of {', '.join(KINDS)}")
        if self.action in ("move", "remove") and self.kind is not None:
            raise InputError('kind is only for action = "rename" or "add"')
        return self


class EditScale(NamedTuple):
    """Converts between the distances of edits and of an analysis, which may have another lead or group index."""

    origin_m: float = 0.0
    factor: float = 1.0

    @classmethod
    def of(cls, trace: Trace, job_index: float | None, analysis: Analysis) -> Self:
        """Return the scale for one trace. Edits count from the file's own zero, by the job's group index if it has one.

        Parameters
        ----------
        trace : Trace
            As it was read from its file.
        job_index : float or None
            The job's group index.
        analysis : Analysis
            The analysis that the edits will be applied to.
        """
        counted = Overrides(group_index=job_index).applied(trace)
        factor = counted.group_index / analysis.trace.group_index
        return cls(analysis.trace.start_m - factor * counted.start_m, factor)

    def in_analysis(self, edit_m: float) -> float:
        return self.origin_m + self.factor * edit_m

    def in_edit(self, analysis_m: float) -> float:
        return (analysis_m - self.origin_m) / self.factor


@dataclass(frozen=True)
class Outcome:
    """What became of an edit.

    Attributes
    ----------
    edit : Edit
        As the job gives it.
    position_m : float
        [m] Where it acts, in the distances of the analysis.
    was : str
        The kind of the event that it has changed.
    problem : str
        Why it could not be applied, or empty.
    nearest_m : float or None
        [m] If there is a problem, the position of the nearest event, in the distances of the edits.
    """

    edit: Edit
    position_m: float
    was: str = ""
    problem: str = ""
    nearest_m: float | None = None


@dataclass(frozen=True)
class _Draft:
    """An event while it is being edited, before it is measured again.

    Attributes
    ----------
    found : Event or None
        The event that the network found. It is None for an added one.
    flags : tuple of str
        What the edits have done to it.
    kind : str or None
        The kind that an edit has given it.
    """

    position_m: float
    found: Event | None
    flags: tuple[str, ...] = ()
    kind: str | None = None

    def flagged(self, flag: str) -> Self:
        return dataclasses.replace(self, flags=(*self.flags, flag))

    @property
    def is_placed(self) -> bool:
        """Whether an edit has chosen its position."""
        return ADDED in self.flags or MOVED in self.flags


def analyze_edited(
    trace: Trace,
    unedited: Analysis,
    edits: Sequence[Edit],
    scale: EditScale,
    overrides: Overrides,
    detector: Detector | None = None,
) -> tuple[Analysis, tuple[Outcome, ...]]:
    """Analyze a trace again, with an engineer's edits.

    Parameters
    ----------
    trace : Trace
        The trace.
    unedited : Analysis
        Its analysis with the same `overrides` and `detector`.
    edits : sequence of Edit
        In order. Each acts on the events that the earlier ones leave.
    scale : EditScale
        It converts their distances.
    overrides, detector
        As for `analyze`.

    Returns
    -------
    analysis : Analysis
        With the edits that could be applied.
    outcomes : tuple of Outcome
        One for each edit.
    """
    editor = _Editor(unedited, scale)
    outcomes = tuple(editor.apply(edit) for edit in edits)
    if all(outcome.problem for outcome in outcomes):
        return unedited, outcomes
    if editor.is_end_edited and overrides.receive_lead_m is None:
        overrides = overrides.updated(receive_lead_m=0)  # the end that the file declares is overruled too
    analysis = analyze(trace, overrides, detector, editor.amended)
    if analysis.unfit:
        problem = "it leaves no fiber to measure"
        return unedited, tuple(dataclasses.replace(outcome, problem=problem) for outcome in outcomes)
    return analysis.with_events(map(editor.labeled, analysis.events)), outcomes


class _Editor:
    """Applies edits to a list of drafts, which runs from the OTDR's connector to the end.

    Each method that makes an edit returns why it could not, or an empty string if it did.
    """

    def __init__(self, analysis: Analysis, scale: EditScale) -> None:
        self.analysis = analysis
        self.scale = scale
        self.drafts = [_Draft(event.position_m, event) for event in analysis.events]
        self.is_end_edited = False

    def apply(self, edit: Edit) -> Outcome:
        position_m = self.scale.in_analysis(edit.position_m)
        if not self.drafts:
            return Outcome(edit, position_m, problem="the trace shows no fiber")
        listed = [draft for draft in self.drafts if REMOVED not in draft.flags]
        nearest = min(listed, key=lambda draft: abs(draft.position_m - position_m))
        if edit.action == "add":
            problem = self._add(position_m, edit.kind)
        elif abs(nearest.position_m - position_m) > self.analysis.tolerance_m(position_m):
            problem = "no event lies there"
        elif nearest is self.drafts[0]:
            problem = "that is the OTDR's own connector"
        elif edit.action == "remove":
            problem = self._remove(nearest)
        elif edit.action == "rename":
            problem = self._rename(nearest, edit.kind)
        else:
            assert edit.to_m is not None
            problem = self._move(nearest, self.scale.in_analysis(edit.to_m))

        if problem:
            return Outcome(
                edit, position_m, problem=problem, nearest_m=self.scale.in_edit(nearest.position_m)
            )
        if edit.action == "add":
            return Outcome(edit, position_m)
        found_kind = nearest.found.kind if nearest.found else "event"
        return Outcome(edit, nearest.position_m, was=nearest.kind or found_kind)

    def _add(self, position_m: float, kind: str | None) -> str:
        problem = self._why_no_event_fits(position_m, self.drafts)
        if not problem:
            flags = (ADDED, RENAMED) if kind else (ADDED,)
            self._place(_Draft(position_m, None, flags, kind))
        return problem

    def _remove(self, draft: _Draft) -> str:
        if draft is self.drafts[-1]:
            return self._remove_the_end()
        index = self.drafts.index(draft)
        # A removed event is usually only flagged. The fitted lines then still stop at it, so that a real step there
        # does not add to a neighbor's loss. But a merged event must go, since it may carry its neighbor's loss.
        if draft.found is None or draft.is_placed or "merged" in draft.found.flags:
            self.drafts.remove(draft)
        else:
            self.drafts[index] = draft.flagged(REMOVED)
        return ""

    def _remove_the_end(self) -> str:
        """The fiber then ends at the event before."""
        if sum(REMOVED not in draft.flags for draft in self.drafts) <= 2:
            return "no other event could be the fiber's end"
        self.drafts.pop()
        while REMOVED in self.drafts[-1].flags:
            self.drafts.pop()
        self.is_end_edited = True
        return ""

    def _rename(self, draft: _Draft, kind: str | None) -> str:
        if draft is self.drafts[-1]:
            return "the fiber's end can be moved or removed, but not renamed"
        self.drafts[self.drafts.index(draft)] = dataclasses.replace(draft.flagged(RENAMED), kind=kind)
        return ""

    def _move(self, draft: _Draft, to_m: float) -> str:
        moved = dataclasses.replace(draft.flagged(MOVED), position_m=to_m)
        if draft is self.drafts[-1]:
            return self._move_the_end(moved)
        problem = self._why_no_event_fits(to_m, [other for other in self.drafts if other is not draft])
        if not problem:
            self.drafts.remove(draft)
            self._place(moved)
        return problem

    def _move_the_end(self, moved: _Draft) -> str:
        cells = self.analysis.fiber.cells
        first_fiber_m = cells.position_m(self.analysis.fiber.plain_cells[0])
        if not first_fiber_m + cells.pulse_m < moved.position_m < cells.position_m(len(cells) - 1):
            return "the fiber cannot end there: it is before the first backscatter, or past the trace"
        old_end = self.drafts.pop()
        # If the end moves outward, the step that was taken for the end becomes a loss to be judged.
        is_passed = moved.position_m > old_end.position_m + self.analysis.tolerance_m(old_end.position_m)
        if is_passed and self.analysis.end_seen and not old_end.is_placed:
            self.drafts.append(old_end)
        while self.drafts[-1].position_m > moved.position_m - cells.pulse_m:
            self.drafts.pop()
        self.drafts.append(moved)
        self.is_end_edited = True
        return ""

    def _why_no_event_fits(self, position_m: float, drafts: list[_Draft]) -> str:
        if not drafts[0].position_m < position_m < drafts[-1].position_m:
            return "that is not on the fiber"
        for draft in drafts:
            if REMOVED not in draft.flags and abs(draft.position_m - position_m) < self.analysis.pulse_m:
                return "another event lies within a pulse of it"
        return ""

    def _place(self, draft: _Draft) -> None:
        """Insert a draft in order of position. It replaces a removed event that lies there."""
        for other in self.drafts[1:-1]:
            is_near = abs(other.position_m - draft.position_m) < self.analysis.tolerance_m(draft.position_m)
            if REMOVED in other.flags and is_near:
                self.drafts.remove(other)
        self.drafts = sorted([*self.drafts, draft], key=lambda draft: draft.position_m)

    def amended(self, detection: Detection) -> Detection:
        """Return what the network has found, with the edits made to it."""
        edges = self._amended_edges(detection)
        is_fiber = self._amended_fiber(detection, edges)
        if self.is_end_edited:
            return Detection(detection.cells, tuple(edges), "end", edges[-1], is_fiber)
        return Detection(detection.cells, tuple(edges), detection.ending, detection.end, is_fiber)

    def _amended_edges(self, detection: Detection) -> list[Edge]:
        # Set aside the edge of each listed event. The network's other edges stay, unless an edit displaces them.
        edge_of_event: dict[float, Edge | None] = {
            event.position_m: None for event in self.analysis.events[1:]
        }
        edges = []
        for edge in detection.edges:
            position_m = detection.cells.position_m(edge.cell)
            if position_m in edge_of_event:
                edge_of_event[position_m] = edge
            elif not self._is_displaced(position_m):
                edges.append(edge)

        for draft in self.drafts[1:]:
            drafts_edge = edge_of_event[draft.found.position_m] if draft.found else None
            if draft.is_placed:
                drafts_edge = self._placed_edge(draft, drafts_edge)
            if drafts_edge:  # an end that is not seen has no edge
                edges.append(drafts_edge._replace(is_stated=True))
        return sorted(edges)

    def _amended_fiber(self, detection: Detection, edges: list[Edge]) -> Array:
        """Return, for each cell, whether it is plain fiber after the edits."""
        cells = detection.cells
        is_fiber = detection.is_fiber.copy()
        if self.is_end_edited:
            # Past the old end, only lit cells are fiber. Noise would tilt every line of the trace.
            past_old_end = max(cells.cell(self.analysis.events[-1].clear_m), 0)
            is_fiber[past_old_end:] = cells.level_db[past_old_end:] > cells.noise_db + _LIT_DB
            is_fiber[round(edges[-1].cell) :] = False
        for draft in self.drafts[:-1]:
            if draft.is_placed and peak_at(self.analysis, draft.position_m):
                first = cells.cell(draft.position_m)
                is_fiber[first : first + _PEAK_PULSES * cells.pulse_cells] = False
        return is_fiber

    def _is_displaced(self, position_m: float) -> bool:
        """Return whether an unlisted edge lies at a placed event, or past an end that the engineer has given."""
        tolerance_m = self.analysis.tolerance_m(position_m)
        if self.is_end_edited and position_m > self.drafts[-1].position_m - tolerance_m:
            return True
        return any(
            draft.is_placed and abs(draft.position_m - position_m) < tolerance_m for draft in self.drafts
        )

    def _placed_edge(self, draft: _Draft, old_edge: Edge | None) -> Edge:
        """Return the edge of a placed event. One that has moved only a little keeps what the network said of it."""
        cell = float(self.analysis.as_cells(draft.position_m))
        if old_edge and draft.found:
            distance_m = abs(draft.position_m - draft.found.position_m)
            if distance_m <= self.analysis.tolerance_m(draft.position_m):
                return old_edge._replace(cell=cell)
        reflects = float(peak_at(self.analysis, draft.position_m) is not None)
        return Edge(cell, reflects, ghost=0, splitter=0, branch_end=0)

    def labeled(self, event: Event) -> Event:
        """Return a measured event with the flags and the name that its edits give it."""
        draft = min(self.drafts, key=lambda draft: abs(draft.position_m - event.position_m))
        if abs(draft.position_m - event.position_m) > self.analysis.fiber.cells.size_m / 2:
            return event
        for flag in draft.flags:
            event = event.flagged(flag)
        if draft.kind and draft is not self.drafts[-1]:
            event = dataclasses.replace(event.known_as(draft.kind), excused=draft.kind == "splitter")
        return event

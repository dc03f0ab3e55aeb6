"""A cable as the viewer's subject. It is judged as `cable` judges it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.core.units import worded_distance
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.cables.shots import END_NAMES, Shot, digest_of
from fiberhil.diagnosis.traces.cables.spans import Span
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.edits import EditScale
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.diagnosis.traces.review import ReviewedEdit
from fiberhil.jobs.cable import OpenedCable
from fiberhil.reports.progress import Progress
from fiberhil.viewer.cable_rows import event_rows
from fiberhil.viewer.content import (
    Entry,
    LocatedFinding,
    OpenEntry,
    OpenTrace,
    Overlay,
    TraceChoice,
    lit_part,
    load_trace,
)


class TraceLocation(NamedTuple):
    """A trace, and a position [m] on it. A path of None means any trace, and a position of None means all of it."""

    path: Path | None
    position_m: float | None


class _Shot(NamedTuple):
    """A usable trace of a fiber: the measurement that it is a part of, and how it lies on the cable."""

    measurement: Measurement
    span: Span


class ViewedCable:
    """A `Subject` whose entries are fibers. An entry's key is its fiber's number."""

    def __init__(self, folders: list[Path], job: Job, overrides: Overrides, progress: Progress) -> None:
        self._folders = folders
        options = overrides.model_dump(exclude_none=True)
        self._cable = OpenedCable(*folders, job=job, progress=progress.shown, **options)
        self._job = job
        self._take_report()

    def judge(self, job: Job) -> None:
        self._cable.with_job(job)
        self._job = job
        self._take_report()

    def _take_report(self) -> None:
        self.report = self._cable.report
        self._fibers = {str(fiber.number): fiber for fiber in self.report.fibers}
        self.keys = list(self._fibers)
        self.verdict = self.report.verdict
        self.headline = self.report.summary

    @property
    def title(self) -> str:
        return " and ".join(folder.resolve().name for folder in self._folders)

    @property
    def remarks(self) -> Sequence[str]:
        return self.report.remarks

    def report_arguments(self) -> list[str]:
        return ["cable", *map(str, self._folders)]

    def entry(self, key: str) -> Entry:
        fiber = self._fibers[key]
        objections = [finding for finding in fiber.findings if finding.effect != "note"]
        reason = objections[0] if objections else None
        return Entry(key, f"Fiber {key}", fiber.verdict, reason)

    def edits_of(self, key: str) -> Sequence[ReviewedEdit]:
        return self._fibers[key].edits

    def edit_scale(self, key: str, path: Path) -> EditScale:
        shots = _shots_of(self._fibers[key])
        if path not in shots:
            raise InputError(f"{path} is not among the traces that are judged")
        return shots[path].span.shot.edit_scale

    def best_trace(
        self, key: str, cable_m: float | None, wavelength_nm: int | None, end: int
    ) -> TraceLocation:
        """Choose the trace on which to show a position of a fiber.

        Parameters
        ----------
        key : the fiber's.
        cable_m : [m] the position from end A, or None for the whole fiber.
        wavelength_nm, end : the preferred wavelength [nm], and end (0 for A, 1 for B). Another trace is chosen if there
            is no such one, or if its light does not reach the position.
        """
        fiber = self._fibers[key]
        spans = fiber.main.spans
        for measurement in fiber.measurements:
            if measurement.wavelength_nm == wavelength_nm and measurement.spans:
                spans = measurement.spans
        if not spans:
            return TraceLocation(None, None)
        preferred_first = sorted(spans, key=lambda span: span.shot.end != end)
        if cable_m is None:
            return TraceLocation(preferred_first[0].shot.path, None)
        reaching = [span for span in preferred_first if _reaches(span, cable_m)]
        best = (reaching or preferred_first)[0]
        return TraceLocation(best.shot.path, best.on_trace(cable_m))

    def open(self, key: str, path: Path | None = None) -> OpenEntry:
        fiber = self._fibers[key]
        shots = _shots_of(fiber)
        choices = _choices(key, fiber, shots)
        if path not in [choice.path for choice in choices]:
            path = _first_path(fiber)
        notes = tuple(LocatedFinding(finding, None) for finding in fiber.findings)
        without_trace = OpenEntry(self.entry(key), "", notes, choices)
        if path is None:
            return without_trace

        try:
            if path not in shots:  # a shot that could not be used can still be looked at
                trace = load_trace(path)
                return replace(without_trace, shown=OpenTrace(path, trace, Analysis(trace)))
            measurement, span = shots[path]
            shown = _open_trace(fiber, measurement, span)
        except InputError as error:
            unreadable = LocatedFinding(Finding("unreadable", subject=str(error)), None)
            return replace(without_trace, notes=(unreadable, *notes))
        notes = tuple(_located(finding, span) for finding in fiber.findings)
        return replace(without_trace, totals=self._totals(measurement), notes=notes, shown=shown)

    def _totals(self, measurement: Measurement) -> str:
        totals = []
        if measurement.length_m is not None:
            totals.append(worded_distance(measurement.length_m, self._job.distance_unit))
        if measurement.total_loss_db is not None:
            totals.append(f"{measurement.total_loss_db:.2f} dB")
        if measurement.orl_db is not None:
            totals.append(f"ORL {measurement.orl_db:.1f} dB")
        return ", ".join(totals)


def _shots_of(fiber: Fiber) -> dict[Path, _Shot]:
    shots = {}
    for measurement in fiber.measurements:
        for span in measurement.spans:
            shots[span.shot.path] = _Shot(measurement, span)
    return shots


def _choices(key: str, fiber: Fiber, shots: dict[Path, _Shot]) -> tuple[TraceChoice, ...]:
    """Offer the usable shots by their end and wavelength, and then any other files by their names."""
    choices = []
    for path, (_, span) in shots.items():
        label = f"From {END_NAMES[span.shot.end]}"
        if span.shot.wavelength_nm:
            label += f", {span.shot.wavelength_nm} nm"
        choices.append(TraceChoice(key, path, label))
    for path in fiber.files:
        if path not in shots:
            choices.append(TraceChoice(key, path, path.name))
    return tuple(choices)


def _first_path(fiber: Fiber) -> Path | None:
    if fiber.main.spans:
        return fiber.main.spans[0].shot.path
    if fiber.files:
        return fiber.files[0]
    return None


def _reaches(span: Span, cable_m: float) -> bool:
    return span.on_trace(cable_m) <= span.shot.light_end_m + span.tolerance_m


def _located(finding: Finding, span: Span) -> LocatedFinding:
    if finding.position_m is None:
        return LocatedFinding(finding, None)
    return LocatedFinding(finding, span.on_trace(finding.position_m))


def _open_trace(fiber: Fiber, measurement: Measurement, span: Span) -> OpenTrace:
    overlays = _overlays(fiber, measurement, span)
    rows = event_rows(fiber, measurement, span)
    # The cable's fitted lines stop at every closure, even where this trace lists no event. The markers' lines must
    # stop there too, or they would give other losses than the table.
    events = list(span.shot.analysis.events)
    for row in rows:
        if row.event is None and span.is_lit_at(row.cable_m or 0):
            events.append(Event(row.position_m))
    events.sort(key=lambda event: event.position_m)

    launch_reel_m = (0.0, span.first_m)
    receive_reel_m = (span.last_m, span.last_m + span.receive_m)
    return OpenTrace(
        path=span.shot.path,
        trace=_with_samples(span.shot),
        analysis=span.shot.analysis.with_events(events),
        rows=tuple(rows),
        overlays=tuple(overlays),
        leads_m=(launch_reel_m, receive_reel_m),
        span=span,
    )


def _with_samples(shot: Shot) -> Trace:
    """Read a shot's samples again, because a cable does not keep them in memory."""
    trace = load_trace(shot.path)
    if digest_of(trace) != shot.digest:
        raise InputError(f"{shot.path} has changed since the viewer was started; start it again")
    return replace(shot.trace, level_db=trace.level_db)


def _overlays(fiber: Fiber, measurement: Measurement, span: Span) -> list[Overlay]:
    """Return the other direction at this wavelength, and the other wavelengths from this end."""
    overlays = []
    for other in _shots_of(fiber).values():
        shot = other.span.shot
        is_same_end = shot.end == span.shot.end
        is_same_wavelength = other.measurement is measurement
        if is_same_end == is_same_wavelength:  # it is this very trace, or it differs in both ways
            continue
        # Both shots have been laid on the cable, which gives where one lies on the other.
        origin_m = span.on_trace(other.span.origin_m)
        scale = other.span.scale / span.scale
        trace = _with_samples(shot)
        if is_same_end:
            overlays.append(
                Overlay("wavelength", f"{shot.wavelength_nm} nm", shot.path, trace, origin_m, scale)
            )
        else:
            label = f"From {END_NAMES[shot.end]}"
            overlays.append(
                Overlay("direction", label, shot.path, lit_part(trace, shot.analysis), origin_m, scale)
            )
    return overlays

"""Separate files as the viewer's subject. They are judged as `diagnose` judges them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.diagnosis.findings import VERDICTS, Finding, verdict_of
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.traces.fibers import pairing
from fiberhil.diagnosis.traces.fibers.sameness import from_both_ends, same_wavelength
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.edits import EditScale
from fiberhil.diagnosis.traces.measure.events import Event
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.diagnosis.traces.review import ReviewedEdit
from fiberhil.jobs.batch.run import Batch
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.diagnosis import Diagnosis, FailedFile
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis
from fiberhil.viewer.content import (
    Entry,
    EventLocation,
    EventRow,
    LocatedFinding,
    OpenEntry,
    OpenTrace,
    Overlay,
    TraceChoice,
    lit_part,
    load_trace,
)

_FEW_FILES = 4  # up to this many were probably opened to be compared, so each can be laid over the others


class _Companion(NamedTuple):
    """Another shot of the open fiber, and how it is laid over the open trace."""

    path: Path
    analysis: Analysis
    overlay: Overlay


class ViewedFiles:
    """A `Subject` whose entries are files. An entry's key is its path.

    To save memory, only the traces of the open fiber keep their samples. `workers` processes share the first diagnosis,
    and any later one runs in this process.
    """

    def __init__(
        self,
        paths: list[Path],
        references: list[Path],
        job: Job,
        overrides: Overrides,
        workers: int,
        progress: Progress,
    ) -> None:
        self._overrides = overrides
        self._paths = paths
        self._references = references
        self._diagnose_all(job, workers, progress)
        self._require_a_trace()

    def _require_a_trace(self) -> None:
        results = self._results.values()
        if any(map(_analysis_of, results)):
            return
        for result in results:
            if isinstance(result, FailedFile):
                raise InputError(str(result))
        raise InputError("the viewer shows OTDR traces, and no file holds one")

    def _diagnose_all(self, job: Job, workers: int, progress: Progress) -> None:
        options = {"job": job} | self._overrides.model_dump()
        batch = Batch(self._paths, self._references or None, progress, False, options)
        results: dict[str, TraceDiagnosis | FailedFile] = {}
        other_files = set()
        for result in batch.results(workers):
            if isinstance(result, TraceDiagnosis | FailedFile):
                results.setdefault(result.name, result)
            else:
                other_files.add(result.name)
        self._batch = batch
        self._job = job
        self._results = results
        self._open_results: dict[Path, Diagnosis] = {}
        self.keys = list(results)
        self.remarks = [f"Not shown, since it holds no trace: {name}" for name in sorted(other_files)]

    def judge(self, job: Job) -> None:
        files = [Path(key) for key in self.keys]
        before = self._job.edits_of(files)
        after = job.edits_of(files)
        if _shared_settings(job) != _shared_settings(self._job) or before.lost != after.lost:
            self._diagnose_all(job, 1, Progress(False))
            return
        # Only edits have changed, so only their fibers are diagnosed again.
        self._job = job
        self._open_results = {}
        for path in before.by_file | after.by_file:
            if before.by_file.get(path) != after.by_file.get(path):
                self._diagnose_fiber(path)

    def _diagnose_fiber(self, path: Path) -> None:
        """Diagnose this file and the other shots of its fiber again, and keep their samples as those of the open fiber."""
        if path in self._open_results:
            return
        self._open_results = self._batch.diagnose_again(path, self._job)
        for result in self._open_results.values():
            if isinstance(result, TraceDiagnosis | FailedFile):
                self._results[result.name] = result.without_samples(keep_picture=False)

    @property
    def title(self) -> str:
        return ", ".join(path.resolve().name for path in self._paths[:_FEW_FILES])

    @property
    def verdict(self) -> str:
        findings: list[Finding] = []
        for result in self._results.values():
            findings += result.findings
        return verdict_of(findings)

    @property
    def headline(self) -> str:
        counts = Counter(result.verdict for result in self._results.values())
        return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])

    def report_arguments(self) -> list[str]:
        arguments = ["diagnose", *map(str, self._paths)]
        for reference in self._references:
            arguments += ["--reference", str(reference)]
        return arguments

    def entry(self, key: str) -> Entry:
        result = self._results[key]
        reason = result.reason if isinstance(result, TraceDiagnosis) else result.findings[0]
        return Entry(key, self._label(Path(key)), result.verdict, reason)

    def edits_of(self, key: str) -> Sequence[ReviewedEdit]:
        result = self._results[key]
        return result.edits if isinstance(result, TraceDiagnosis) else ()

    def edit_scale(self, key: str, path: Path) -> EditScale:
        self._diagnose_fiber(path)
        result = self._open_results[path]
        analysis = _analysis_of(result)
        if analysis is None:
            raise InputError(str(result))
        return EditScale.of(load_trace(path), self._job.group_index, analysis)

    def _label(self, path: Path) -> str:
        """Return a file's path, without the folder that all the given paths share."""
        first_given = self._paths[0]
        if len(self._paths) == 1 and first_given in path.parents:
            return path.relative_to(first_given).as_posix()
        if all(given.parent == path.parent for given in self._paths):
            return path.name
        return str(path)

    def open(self, key: str, path: Path | None = None) -> OpenEntry:
        path = Path(key)  # an entry is one file, so it has no other trace to choose
        self._diagnose_fiber(path)
        result = self._open_results.get(path, self._results[key])
        notes = tuple(LocatedFinding(finding, finding.position_m) for finding in result.findings)
        if not isinstance(result, TraceDiagnosis) or result.analysis is None:
            return OpenEntry(self.entry(key), "", notes)

        analysis = result.analysis
        choices = []
        companions = []
        for other_path, other_result in self._open_results.items():
            other_analysis = _analysis_of(other_result)
            if other_analysis is None:
                continue
            choices.append(TraceChoice(str(other_path), other_path, other_path.name))
            if other_path == path:
                continue
            overlay = _overlay(path, analysis, other_path, other_analysis)
            if overlay:
                companions.append(_Companion(other_path, other_analysis, overlay))

        overlays = [companion.overlay for companion in companions] + self._other_files()
        if result.reference is not None:
            overlays.insert(
                0, Overlay("reference", "Reference", result.reference_file, result.reference.trace)
            )
        shown = OpenTrace(
            path=path,
            trace=analysis.trace,
            analysis=analysis,
            rows=tuple(_row(result, event, companions) for event in result.events),
            overlays=tuple(overlays),
            leads_m=_leads_m(analysis),
        )
        totals = result.extent if analysis.events else ""
        return OpenEntry(self.entry(key), totals, notes, tuple(choices), shown)

    def _other_files(self) -> list[Overlay]:
        """If only a few files are viewed, return an overlay for each one that is not of the open fiber."""
        if len(self.keys) > _FEW_FILES:
            return []
        overlays = []
        for key, result in self._results.items():
            path = Path(key)
            analysis = _analysis_of(result)
            if path in self._open_results or analysis is None:
                continue
            with suppress(InputError):  # the file may have been removed since the start
                trace = replace(analysis.trace, level_db=load_trace(path).level_db)
                overlays.append(Overlay("file", self._label(path), path, trace))
        return overlays


def _analysis_of(result: Diagnosis) -> Analysis | None:
    """Return a result's analysis, or None if it is not that of a trace which could be read."""
    if isinstance(result, TraceDiagnosis):
        return result.analysis
    return None


def _shared_settings(job: Job) -> tuple[object, ...]:
    """Return the parts of a job that affect every file."""
    return job.group_index, job.distance_unit, job.limits, job.folder


def _overlay(path: Path, analysis: Analysis, other_path: Path, other: Analysis) -> Overlay | None:
    """Lay another shot of a fiber over the open one. A shot from the other end must be at the same wavelength."""
    is_same_wavelength = same_wavelength(analysis.trace, other.trace)
    is_from_other_end = pairing.opposite((path, analysis.trace), (other_path, other.trace))
    if not is_from_other_end:
        if is_same_wavelength:
            return Overlay("file", other_path.name, other_path, other.trace)
        return Overlay("wavelength", f"{other.trace.wavelength_nm:.0f} nm", other_path, other.trace)
    if not (is_same_wavelength and analysis.events and other.events):
        return None

    label = "Other end"
    mirror_m = from_both_ends(analysis, other).mirror_m
    if mirror_m is None:
        label = "Other end, which does not align"
        mirror_m = analysis.link_end_m
    stretch = other.trace.group_index / analysis.trace.group_index
    return Overlay("direction", label, other_path, lit_part(other.trace, other), mirror_m, -stretch)


def _row(result: TraceDiagnosis, event: Event, companions: list[_Companion]) -> EventRow:
    elsewhere = []
    for companion in companions:
        same_event = companion.analysis.near(companion.overlay.position_on_it_m(event.position_m))
        inner_events = companion.analysis.events[1:-1]
        if same_event and same_event in inner_events and not same_event.is_dismissed:
            elsewhere.append(EventLocation(companion.path, same_event.position_m))

    other_db = None
    if event.true_loss_db is not None and event.loss_db is not None:
        other_db = 2 * event.true_loss_db - event.loss_db  # the true loss is the mean of both directions
    return EventRow(
        position_m=event.position_m,
        event=event,
        fails=result.fails_at(event),
        loss_db=event.loss_db,
        other_db=other_db,
        mean_db=event.true_loss_db,
        attenuation_db_per_km=result.attenuation_before(event),
        elsewhere=tuple(elsewhere),
    )


def _leads_m(analysis: Analysis) -> tuple[tuple[float, float], ...]:
    leads_m = []
    if analysis.trace.launch_lead_m:
        leads_m.append((analysis.trace.start_m, 0.0))
    if analysis.events and analysis.receive_lead_m:
        leads_m.append((analysis.link_end_m, analysis.events[-1].position_m))
    return tuple(leads_m)

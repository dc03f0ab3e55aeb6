"""Diagnose the traces of a batch: each against its reference, and with the other shots of its fiber."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import load
from fiberhil.diagnosis.findings import Finding
from fiberhil.diagnosis.traces.fibers import pairing
from fiberhil.diagnosis.traces.fibers.combining import combined
from fiberhil.diagnosis.traces.fibers.references import References
from fiberhil.diagnosis.traces.fibers.sameness import from_one_end
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.edits import Edit
from fiberhil.diagnosis.traces.pipeline import Examined
from fiberhil.formats.table import Columns
from fiberhil.jobs.batch.folder import ReferenceFolder
from fiberhil.jobs.diagnoser import Diagnoser
from fiberhil.reports.results.diagnosis import Diagnosis, FailedFile
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis


class _Examination(NamedTuple):
    """`refusal` says why the trace could not be compared with its reference, and was examined alone."""

    examined: Examined
    reference_file: Path | None = None
    refusal: str | None = None


class TraceBatch:
    """Diagnoses the traces of a batch. They have a folder of references, or one reference for all, or none.

    Parameters
    ----------
    diagnoser : holds all else that the user gave.
    folder : the folder of references.
    shots : the one reference, which may have been shot several times.
    single_file : the file of its first shot.
    columns : that of `diagnose`.

    Attributes
    ----------
    edits : the job's edits of each file.
    """

    def __init__(
        self,
        diagnoser: Diagnoser,
        folder: ReferenceFolder | None,
        shots: list[Trace],
        single_file: Path | None,
        columns: Columns | None,
    ) -> None:
        assert diagnoser.method
        self._diagnoser = diagnoser
        self._method = diagnoser.method
        self._folder = folder
        self._shots = shots
        self._single_file = single_file
        self._columns = columns
        self._last_reference: dict[Path | None, Analysis] = {}
        self._unnamed: set[Path] = set()
        self._misnamed: dict[Path, Path] = {}
        self.edits: Mapping[Path, tuple[Edit, ...]] = {}

    def survey(self, outlines: Mapping[Path, Trace], edits: Mapping[Path, tuple[Edit, ...]]) -> None:
        """Note what shows only among all files of the batch, before they are diagnosed in groups."""
        self.edits = edits
        self._unnamed = pairing.without_a_fiber_id(outlines)
        self._misnamed = pairing.misnamed_copies(outlines)

    def diagnose(self, traces: dict[Path, Trace]) -> dict[Path, Diagnosis]:
        """Diagnose files that may show one fiber."""
        results: dict[Path, Diagnosis] = {}
        examinations = {}
        for path, trace in traces.items():
            try:
                examinations[path] = self._examine(path, trace)
            except InputError as error:
                results[path] = FailedFile(path, str(error))
        alone = {path: examination.examined for path, examination in examinations.items()}
        together = self._together({path: traces[path] for path in alone}, alone)
        for path, examination in examinations.items():
            result = self._diagnoser.judged(path, together[path], examination.reference_file)
            # A wrong reference must not hide a fault that the trace shows by itself.
            if examination.refusal and result.verdict != "fail":
                results[path] = FailedFile(path, examination.refusal)
            else:
                results[path] = result
        return results

    def missing(self, paired: Collection[Path]) -> list[Diagnosis]:
        """Return a row for each reference that no trace has been compared with."""
        unpaired = []
        if self._folder:
            unpaired = self._folder.traces.unpaired(paired)
        return [TraceDiagnosis(path, None, self._method.limits) for path in unpaired]

    def _examine(self, path: Path, trace: Trace) -> _Examination:
        """Examine one trace against its reference, or alone if it has none that can be used."""
        edits = self.edits.get(path, ())
        reference_file = self._single_file
        if self._folder:
            reference_file = self._folder.traces.match(path, trace)
            if reference_file is None:
                return _Examination(self._alone(path, trace, Finding("no-reference")))
        elif not self._shots:
            return _Examination(self._method.examine(trace, None, edits))
        try:
            reference = self._analyzed(reference_file)
            examined = self._method.examine(trace, reference, edits)
            if self._folder and reference_file:
                self._refuse_a_neighbors_shot(
                    examined.analysis, reference, self._folder.traces, reference_file
                )
            return _Examination(examined, reference_file)
        except InputError as error:
            examined = self._alone(path, trace, Finding("unreadable", subject=str(error)))
            return _Examination(examined, refusal=str(error))

    def _refuse_a_neighbors_shot(
        self, now: Analysis, own: Analysis, references: References, own_file: Path
    ) -> None:
        """Raise an `InputError` if the trace is of a neighboring fiber, as when a crew has lit the next port by mistake.

        A ripple that is too weak to rule out its own fiber may still match the neighbor's.
        """
        if now.unfit or from_one_end(now, own).answer != "unknown":
            return
        for neighbor_file in references.neighbors(own_file):
            try:
                neighbor = self._analyzed(neighbor_file)
            except InputError:
                continue  # it has its own row
            if not neighbor.unfit and from_one_end(now, neighbor).answer == "same":
                raise InputError(
                    f"this is not the reference's link: it has the ripple of {neighbor_file.name}"
                )

    def _alone(self, path: Path, trace: Trace, reason: Finding) -> Examined:
        return self._method.examine(trace, None, self.edits.get(path, ())).noting(reason)

    def _analyzed(self, reference_file: Path | None) -> Analysis:
        """Return the analysis of a reference. The last one is kept, since it may serve every trace."""
        if reference_file not in self._last_reference:
            shots = self._shots
            if self._folder and reference_file:
                files = self._folder.traces.shots_like(reference_file)
                records = [load(path, self._columns) for path in files]
                shots = [record for record in records if isinstance(record, Trace)]
            analysis = self._method.analyze_reference(shots, strict=not self._folder)
            self._last_reference = {reference_file: analysis}
        return self._last_reference[reference_file]

    def _together(self, traces: dict[Path, Trace], alone: dict[Path, Examined]) -> dict[Path, Examined]:
        """Add to each shot what the other shots of its fiber show.

        An edit of one shot may change the two-way losses of another. It is then listed in that one's result too.
        """
        analyses = self._combined(traces, {path: examined.analysis for path, examined in alone.items()})
        together = {path: examined._replace(analysis=analyses[path]) for path, examined in alone.items()}
        applied = []
        for examined in alone.values():
            applied += [edit for edit in examined.edits if not edit.problem]
        if not applied:
            return together

        unedited = {path: examined.unedited or examined for path, examined in alone.items()}
        before = self._combined(traces, {path: examined.analysis for path, examined in unedited.items()})
        for path, examined in together.items():
            outcomes = examined.edits
            is_changed = before[path].events != analyses[path].events
            is_changed |= before[path].findings != analyses[path].findings
            if is_changed and all(outcome.problem for outcome in outcomes):
                outcomes += tuple(applied)
            together[path] = examined._replace(
                edits=outcomes, unedited=unedited[path]._replace(analysis=before[path])
            )
        return together

    def _combined(self, traces: dict[Path, Trace], alone: dict[Path, Analysis]) -> dict[Path, Analysis]:
        """Combine the shots of each fiber. A copy takes no part, since a shot would then have two other directions."""
        rightly_named = {path: trace for path, trace in traces.items() if path not in self._misnamed}
        repeats = pairing.repeats(rightly_named)
        originals = {path: alone[path] for path in rightly_named if path not in repeats}
        analyses = combined(originals, self._unnamed)
        for repeat, original in repeats.items():
            others = {path: analysis for path, analysis in originals.items() if path != original}
            analyses[repeat] = combined(others | {repeat: alone[repeat]}, self._unnamed)[repeat]
        for copy in traces.keys() & self._misnamed.keys():
            analyses[copy] = alone[copy].noting(Finding("copy-of-another", subject=self._misnamed[copy].name))
        return analyses

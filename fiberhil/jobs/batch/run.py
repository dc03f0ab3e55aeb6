"""Work through the files of a batch, on several cores, and give their results in order."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fiberhil.core.arguments import argument, as_options, either
from fiberhil.core.cores import FEW_THREADS, threads_at_most
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.core.members import file_of
from fiberhil.core.parallel import in_order
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace
from fiberhil.datasets.listing import holds_several, is_batch
from fiberhil.datasets.loading import Record, load
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.traces.fibers import pairing
from fiberhil.diagnosis.traces.fibers.references import outline
from fiberhil.formats import hdf5
from fiberhil.formats.records import TABLE_SUFFIXES
from fiberhil.jobs import inputs
from fiberhil.jobs.batch.amplifiers import AmplifierBatch
from fiberhil.jobs.batch.folder import ReferenceFolder
from fiberhil.jobs.batch.traces import TraceBatch
from fiberhil.jobs.diagnoser import Diagnoser
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis
from fiberhil.reports.results.diagnosis import SHOWN_WHOLE, Diagnosis, FailedFile
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis

_LARGE_BATCH = 50  # progress is shown from so many files on
# A worker is sent so many fibers at once, so that sending takes little time. A table takes longer, and goes alone.
_FIBERS_A_TASK = 8

Results = dict[Path, Sequence[Diagnosis]]


class Batch:
    """The files that some paths stand for, with their references.

    Parameters
    ----------
    paths, reference, samples, options : as for `diagnose_files`.
    show : Progress
        Shows progress and remarks.
    """

    def __init__(
        self,
        paths: list[Path],
        reference: Record | PathLike | Sequence[Record | PathLike] | None,
        show: Progress,
        samples: bool | Literal["pictures"],
        options: dict[str, Any],
    ) -> None:
        self._show = show
        self._samples = samples
        self._columns = options.pop("columns", None)
        # A spawned worker must be told whether its messages name options or Python's arguments.
        is_for_the_command_line = either("python", "command line") == "command line"
        self._wording = as_options if is_for_the_command_line else nullcontext
        # A user who names one file asks about its fiber alone, and not about the other references.
        self._only_file = paths[0] if len(paths) == 1 and not is_batch(paths[0]) else None

        self._folder = None
        single = inputs.Reference()  # the one reference for all files, if there is such a one
        if isinstance(reference, list | tuple) and len(reference) == 1:
            reference = reference[0]
        if isinstance(reference, str | os.PathLike) and holds_several(inputs.path_of("reference", reference)):
            folder = inputs.path_of("reference", reference)
            self._files, reference_files = _files_and_references(paths, folder, show)
            self._folder = ReferenceFolder.read(folder, reference_files, self._columns)
        else:
            single = inputs.reference_of(reference, self._columns)
            self._files = _without(list(inputs.files_in(paths, show)), single.file, named=paths)

        self._diagnoser = self._make_diagnoser(single, options)
        self._edits = self._diagnoser.job.edits_of(self._files)
        self._groups: list[list[Path]] = []  # of the files that may show one fiber
        self._has_a_single_trace = isinstance(single.record, Trace)
        self._traces = self._make_trace_batch(single)
        self._amplifiers = self._make_amplifier_batch(single)

    def _make_diagnoser(self, single: inputs.Reference, options: dict[str, Any]) -> Diagnoser:
        has_scenario_or_model = options.get("scenario") or options.get("model")
        if self._folder and self._folder.is_of_amplifiers and has_scenario_or_model:
            # Any of its references tells the diagnoser that the scenario or the model is an amplifier's.
            example_file, example = next(iter(self._folder.amplifiers.items()))
            return Diagnoser(example, example_file, **options)
        return Diagnoser(single.record, single.file, **options)

    def _make_trace_batch(self, single: inputs.Reference) -> TraceBatch | None:
        """Return None if the options rule out traces."""
        if not self._diagnoser.method:
            return None
        shots = []
        if isinstance(single.record, Trace):
            shots = [single.record, *single.other_shots]
        return TraceBatch(self._diagnoser, self._folder, shots, single.file, self._columns)

    def _make_amplifier_batch(self, single: inputs.Reference) -> AmplifierBatch | None:
        """Return None if no amplifier has to be looked for across files."""
        diagnoser = self._diagnoser.amplifiers
        if self._folder:
            return AmplifierBatch(diagnoser, self._files, self._folder.amplifiers, self._folder.path)
        if isinstance(single.record, Telemetry | Amplifiers) and len(self._files) > 1:
            source = single.file or Path("the reference")
            return AmplifierBatch(diagnoser, self._files, {source: single.record}, source)
        return None

    def results(self, workers: int) -> Iterator[Diagnosis]:
        """Yield the results of each file, and then a row for each reference that no file has found."""
        paired = set()
        has_traces = False
        for result in self._results_of_files(workers):
            has_traces |= isinstance(result, TraceDiagnosis | FailedFile)
            if isinstance(result, TraceDiagnosis) and result.reference_file:
                paired.add(result.reference_file)
            elif isinstance(result, AmplifierDiagnosis) and self._amplifiers:
                self._amplifiers.see(result)
            yield result
        if self._has_a_single_trace and not has_traces:
            self._show.say(f"Error: {argument('reference')} applies to traces, and none was given")

        for lost in self._edits.lost:
            yield FailedFile(Path(lost.edit.file), str(lost))
        if self._edits.elsewhere:
            self._show.say(self._edits.about_elsewhere)

        if self._amplifiers:
            yield from self._amplifiers.missing(self._only_file)
        if self._folder and self._only_file:
            for failed in self._folder.unreadable:
                self._show.say(failed.error)
        elif self._folder:
            yield from self._folder.unreadable
            if self._traces:
                yield from self._traces.missing(paired)

    def diagnose_again(self, path: Path, job: Job) -> dict[Path, Diagnosis]:
        """Diagnose one trace's fiber with the edits of another job, and keep its samples. `results` must have been run."""
        group = next((group for group in self._groups if path in group), [])
        if self._traces:
            self._traces.edits = job.edits_of(self._files).by_file
        with threads_at_most(FEW_THREADS):
            return {file: results[0] for file, results in self._diagnose_together(group).items()}

    def _results_of_files(self, workers: int) -> Iterator[Diagnosis]:
        outlines = {path: _outline(path) for path in self._files}
        if self._traces:
            self._traces.survey(outlines, self._edits.by_file)
        groups = pairing.companions(outlines)
        self._groups = groups
        has_tables = any(path.suffix.lower() in TABLE_SUFFIXES for path in self._files)
        size = 1 if has_tables else _FIBERS_A_TASK
        tasks = [groups[start : start + size] for start in range(1, len(groups), size)]
        # The first group is done in this process. That loads the models, and forked workers inherit them.
        ready = self._work(groups[:1])
        progress = Progress(self._show.shown and len(self._files) >= _LARGE_BATCH)
        with (
            closing(in_order(self._work, tasks, min(workers, len(tasks)))) as done,
            progress.bar("diagnose", len(self._files)) as advance,
        ):
            for path in self._files:
                while path not in ready:
                    ready |= next(done)
                yield from ready.pop(path)
                advance(1)

    def _work(self, groups: list[list[Path]]) -> Results:
        """Diagnose some groups of files. This is what a worker runs."""
        results: Results = {}
        with self._wording(), threads_at_most(FEW_THREADS):
            for group in groups:
                results |= self._diagnose_together(group)
        if self._samples is not True:
            for path, own in results.items():
                results[path] = [result.without_samples(self._is_pictured(result)) for result in own]
        return results

    def _is_pictured(self, result: Diagnosis) -> bool:
        """Tell whether a report may draw this result."""
        if self._samples != "pictures":
            return False
        if isinstance(result, AmplifierDiagnosis) and result.risk != "none":
            return True
        return len(self._files) <= SHOWN_WHOLE or result.verdict != "pass"

    def _diagnose_together(self, paths: list[Path]) -> Results:
        """Diagnose files that may show one fiber."""
        results: Results = {}
        traces = {}
        for path in paths:
            try:
                record = load(path, self._columns)
                if isinstance(record, Trace) and self._traces:
                    traces[path] = record
                elif self._amplifiers:
                    results[path] = self._amplifiers.diagnose(path, record)
                else:
                    results[path] = self._diagnoser.amplifiers.diagnose(path, record)
            except InputError as error:
                results[path] = [FailedFile(path, str(error))]
        if self._traces and traces:
            for path, result in self._traces.diagnose(traces).items():
                results[path] = [result]
        return results


def _without(files: list[Path], reference: Path | None, named: list[Path]) -> list[Path]:
    """Leave out a reference that lies in a folder which is being diagnosed, unless it is also named itself."""
    if reference is None:
        return files
    kept = []
    for file in files:
        is_the_reference = file.name == reference.name and _is_within(file, reference)
        if file in named or not is_the_reference:
            kept.append(file)
    return kept


def _is_within(path: Path, folder: Path) -> bool:
    """Tell whether a path is in a folder, or is that path. A link counts where it lies, and not where it leads."""
    return (path.parent.resolve() / file_of(path).name).is_relative_to(folder.resolve())


def _files_and_references(paths: list[Path], folder: Path, show: Progress) -> tuple[list[Path], list[Path]]:
    """List the files to diagnose, and the references. The files of an inner folder belong to that one alone."""
    references = list(inputs.files_in([folder], show))
    files = list(inputs.files_in(paths, show, may_be_empty=True))
    for path in paths:
        if path.resolve() == folder.resolve():
            continue  # each file is then its own reference
        if _is_within(path, folder):
            references = [reference for reference in references if not _is_within(reference, path)]
        elif _is_within(folder, path):
            files = [file for file in files if file in paths or not _is_within(file, folder)]
    return files, references


def _outline(path: Path) -> Trace:
    """Return what a file says of its fiber. A table says nothing, and may be slow to read."""
    suffix = path.suffix.lower()
    with suppress(InputError, OSError):  # it is reported when the file's turn comes
        if suffix in hdf5.SUFFIXES:
            may_be_a_trace = hdf5.content_of(path) == "trace"
        else:
            may_be_a_trace = suffix not in TABLE_SUFFIXES and file_of(path).is_file()
        if may_be_a_trace and isinstance(trace := load(path), Trace):
            return outline(trace)
    return Trace(np.empty(0), 1.0)

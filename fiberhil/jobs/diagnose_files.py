"""`fiberhil.diagnose_files`"""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import Record, is_batch, load
from fiberhil.diagnosis.traces import pairing
from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.combining import combined
from fiberhil.diagnosis.traces.findings import Finding
from fiberhil.diagnosis.traces.pipeline import Examined
from fiberhil.formats import hdf5
from fiberhil.formats.records import TEXT_SUFFIXES
from fiberhil.jobs import inputs
from fiberhil.jobs.diagnoser import Diagnoser
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.diagnosis import Diagnosis, FailedFile
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis

_NO_SAMPLES = np.empty(0)


def diagnose_files(
    paths: PathLike | Iterable[PathLike],
    reference: Record | PathLike | None = None,
    *,
    progress: bool = True,
    **options: Any,
) -> Iterator[Diagnosis]:
    """Diagnose files and folders, yielding each result as soon as it is known. One bad file stops nothing.

    Files of one fiber, from its two ends or at two wavelengths, are combined.

    Parameters
    ----------
    paths : path, or a list of them
        Files, and folders of them.
    reference : record, path or folder, optional
        In a folder, each trace finds its own by name or IDs.
    progress : bool
        Say which files are passed over.
    **options
        Those of `diagnose`.

    Yields
    ------
    Diagnosis
        One for each file, or each amplifier in it, in order.
        A file that cannot be read has the verdict "error", and a reference that no
        trace matches has "missing".

    Examples
    --------
    >>> fiberhil.write(fiberhil.simulate({"otdr": {}}), "today/f1.sor")
    >>> fiberhil.write(fiberhil.simulate(fault="dirty-connector"), "today/f2.sor")
    >>> [(result.file.name, result.verdict) for result in fiberhil.diagnose_files("today")]
    [('f1.sor', 'pass'), ('f2.sor', 'fail')]
    """
    # The arguments are checked at once, and not when the first result is asked for.
    given = [inputs.path_of("paths", path) for path in inputs.listed(paths)]
    return _Batch(given, reference, Progress(progress), options).results()


class _Batch:
    def __init__(
        self, paths: list[Path], reference: Record | PathLike | None, show: Progress, options: dict[str, Any]
    ) -> None:
        self.paths, self.show, self.columns = paths, show, options.pop("columns", None)
        self.folder = self.single = self.single_file = None
        if isinstance(reference, str | os.PathLike) and is_batch(inputs.path_of("reference", reference)):
            self.folder = inputs.path_of("reference", reference)
        elif reference is not None:
            self.single_file, self.single = inputs.record_of("reference", reference, self.columns)
        self.diagnoser = Diagnoser(self.single, self.single_file, **options)
        self.references = pairing.References(self._references())
        # References may lie inside the folder that is being diagnosed.
        self.files = [
            path
            for path in inputs.files_in(paths, show)
            if path in paths or path not in self.references.traces
        ]
        self.paired: set[Path | None] = set()
        self._analyzed = functools.lru_cache(maxsize=8)(self._analyze_reference)

    def _references(self) -> dict[Path, Trace]:
        """Keep only what they say of themselves. Their samples are read again when they are needed."""
        if isinstance(self.single, Trace) and self.single_file:
            return {self.single_file: self.single}
        headers = {}
        for path in inputs.files_in([self.folder], self.show) if self.folder else ():
            try:
                if not isinstance(record := load(path, self.columns), Trace):
                    raise InputError(f"{path} is no trace, so it cannot be a reference")
                headers[path] = dataclasses.replace(record, level_db=_NO_SAMPLES)
            except InputError as error:
                self.show.say(f"Skipped a reference: {error}")
        return headers

    def _analyze_reference(self, path: Path | None) -> Analysis:
        trace = load(path, self.columns) if path and self.folder else self.single
        assert self.diagnoser.method and isinstance(trace, Trace)
        return self.diagnoser.method.analyze(trace)

    def results(self) -> Iterator[Diagnosis]:
        headers = {path: _header(path) for path in self.files}
        companions, unnamed = pairing.companions(headers), pairing.without_a_fiber_id(headers)
        ready: dict[Path, Sequence[Diagnosis]] = {}
        has_traces = False
        for path in self.files:
            if path not in ready:
                ready |= self._together(sorted(companions[path]), unnamed)
            has_traces |= isinstance(ready[path][0], TraceDiagnosis | FailedFile)
            yield from ready.pop(path)
        if not (self.diagnoser.method and self.references.traces):
            return
        if not has_traces:
            self.show.say(f"Error: {argument('reference')} applies to traces, and none was given")
        elif (
            len(self.paths) > 1 or self.paths[0].is_dir()
        ):  # whoever names one file asks about that fiber alone
            for path in self.references.traces:
                if path not in self.paired and path not in headers:
                    yield TraceDiagnosis(path, None, self.diagnoser.method.limits)

    def _together(self, paths: list[Path], unnamed: set[Path]) -> dict[Path, Sequence[Diagnosis]]:
        """Diagnose files that may show one fiber."""
        results: dict[Path, Sequence[Diagnosis]] = {}
        traces: dict[Path, tuple[Examined, Path | None]] = {}
        for path in paths:
            try:
                if isinstance(record := load(path, self.columns), Trace) and self.diagnoser.method:
                    traces[path] = self._examine(path, record)
                else:
                    results[path] = self.diagnoser.amplifiers.diagnose(path, record)
            except InputError as error:
                results[path] = [FailedFile(path, str(error))]
        analyses = combined({path: examined.analysis for path, (examined, _) in traces.items()}, unnamed)
        for path, (examined, reference_file) in traces.items():
            results[path] = [
                self.diagnoser.judged(path, examined._replace(analysis=analyses[path]), reference_file)
            ]
        return results

    def _examine(self, path: Path, trace: Trace) -> tuple[Examined, Path | None]:
        method = self.diagnoser.method
        assert method
        own = self.references.match(path, trace) if self.folder else self.single_file
        if own or self.single is not None:
            self.paired.add(own)
            return method.examine(trace, self._analyzed(own)), own
        examined = method.examine(trace)
        if self.folder:
            examined = examined._replace(analysis=examined.analysis.noting(Finding("no-reference")))
        return examined, None


def _header(path: Path) -> Trace:
    """Return what a file says of its fiber. A table says nothing, and may be slow to read."""
    with suppress(InputError):  # it is reported when the file's turn comes
        suffix = path.suffix.lower()
        is_trace = (
            hdf5.content_of(path) == "trace" if suffix in hdf5.SUFFIXES else suffix not in TEXT_SUFFIXES
        )
        if is_trace and path.is_file() and isinstance(trace := load(path), Trace):
            return dataclasses.replace(trace, level_db=_NO_SAMPLES, events=())
    return Trace(_NO_SAMPLES, 1.0)

"""The diagnoses of many files together. `trace_batch` words their traces, and `fleet` their amplifiers."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.core.files import atomic_output, write_file
from fiberhil.formats.csv_writer import write_table
from fiberhil.reports.results import trace_batch
from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.results.diagnosis import Diagnosis, FailedFile
from fiberhil.reports.results.fleet import Fleet
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis
from fiberhil.reports.text import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Diagnoses(Result):
    """What `diagnose_files` yields, gathered to be printed or saved as one.

    `results` keeps the order of the files. Of several amplifiers, `to_frame()` gives the list that is ranked by risk.
    """

    own_suffixes: ClassVar[tuple[str, ...]] = (".csv", ".jsonl", ".html", ".htm")

    results: tuple[Diagnosis, ...]

    @property
    def amplifiers(self) -> list[AmplifierDiagnosis]:
        return [result for result in self.results if isinstance(result, AmplifierDiagnosis)]

    @property
    def traces(self) -> list[TraceDiagnosis]:
        """The traces that have been analyzed."""
        return [result for result in self.results if isinstance(result, TraceDiagnosis) and result.analysis]

    @property
    def _is_of_amplifiers(self) -> bool:
        """Whether it has amplifiers and no trace. A file that could not be used is then listed among those."""
        has_traces = any(isinstance(result, TraceDiagnosis) for result in self.results)
        return bool(self.amplifiers) and not has_traces

    @functools.cached_property
    def worst_first(self) -> list[TraceDiagnosis | FailedFile]:
        """The traces: failed links first, and then the files that could not be read or judged."""
        if self._is_of_amplifiers:
            return []
        results = [result for result in self.results if isinstance(result, TraceDiagnosis | FailedFile)]
        return trace_batch.worst_first(results)

    @functools.cached_property
    def fleet(self) -> Fleet | None:
        """The amplifiers, ranked by risk. None if there are none."""
        if not self.amplifiers:
            return None
        if not self._is_of_amplifiers:
            return Fleet(self.amplifiers)
        return Fleet(
            [result for result in self.results if isinstance(result, AmplifierDiagnosis | FailedFile)]
        )

    @property
    def _distance_unit(self) -> str:
        return self.traces[0].job.distance_unit if self.traces else "m"

    def source_files(self) -> list[Path]:
        return [file for result in self.results for file in result.source_files()]

    def facts(self) -> dict[str, Any]:
        return {"results": [result.facts() for result in self.results]}

    def parts(self) -> list[Part]:
        if len(self.results) == 1 and isinstance(self.results[0], FailedFile):
            return []  # that is an error message, and no result
        if len(self.results) == 1 and self.worst_first:
            return self.results[0].parts()
        parts: list[Part] = []
        if self.worst_first:
            parts += trace_batch.overview(self.worst_first, self._distance_unit)
        if self.fleet:
            parts += self.fleet.parts()
        return parts

    def rows(self) -> Rows:
        """Return a row for each file or amplifier. A single one has a row for each event or window."""
        if len(self.results) == 1 and self.traces:
            return trace_batch.rows_of_events(self.traces[0])
        if len(self.results) == 1 and self.amplifiers:
            return self.amplifiers[0].rows_with_its_name()
        if self.fleet and self._is_of_amplifiers:
            return self.fleet.rows()
        return trace_batch.rows_of_files([*self.worst_first, *self.amplifiers])

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_powers
        from fiberhil.reports.trace import draw_overlay

        records = [result.record for result in self.amplifiers if result.record]
        if records:
            findings = [finding for result in self.amplifiers for finding in result.findings]
            draw_powers(axes, records, findings)
        else:
            traces = {result.name: result.analysis.trace for result in self.traces if result.analysis}
            draw_overlay(axes, traces)

    def save(self, path: Path, overwrite: bool) -> None:
        suffix = path.suffix.lower()
        if suffix not in (".json", ".jsonl"):
            super().save(path, overwrite)
            return
        objects = [json.dumps(result.to_dict()) for result in self.results]
        if suffix == ".jsonl":
            text = "".join(f"{line}\n" for line in objects)
        else:
            text = "[" + ",\n".join(objects) + "]\n"
        write_file(path, text, overwrite)

    def _save(self, path: Path, overwrite: bool) -> None:
        if path.suffix.lower() == ".csv":
            header, rows = self.rows()
            with atomic_output(path, overwrite) as temporary:
                write_table(temporary, header, rows)
            return
        from fiberhil.reports.diagnosis import write_report

        write_report(path, self.worst_first, self.fleet, overwrite)

"""Several traces together: a row for each, the worst first."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fiberhil.core.units import METERS_PER_UNIT
from fiberhil.diagnosis.findings import VERDICTS, Finding, not_checked, verdict_of
from fiberhil.diagnosis.traces.measure.events import BENT
from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis
from fiberhil.reports.results.base import Rows
from fiberhil.reports.results.diagnosis import Diagnosis, FailedFile, worded_counts
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis
from fiberhil.reports.text import Part, Table, counted, rounded

_COLUMNS = ("file", "verdict", "wavelength_nm", "length_m", "total_loss_db", "events", "changes", "reason")
# Nearly every trace has these findings, so a batch says each once.
_SAID_ONCE = {
    "front-dead-zone": "The OTDR's own reflection hides the start of a link that was shot without a launch lead",
    "cable-table-unused": "The job's reels and length apply only to a whole cable",
    "length-unchecked": "With no expected length or reference, a break cannot be excluded",
}


def worst_first(results: Sequence[TraceDiagnosis | FailedFile]) -> list[TraceDiagnosis | FailedFile]:
    """Sort results: failed links first, by how far they fail, and then the files that could not be read or judged."""
    return sorted(results, key=_badness, reverse=True)


def _badness(result: TraceDiagnosis | FailedFile) -> tuple[int, float]:
    excess_db = 0.0
    if isinstance(result, TraceDiagnosis) and result.reason:
        excess_db = result.reason.excess_db
    return -VERDICTS.index(result.verdict), excess_db


def summary_table(results: Sequence[TraceDiagnosis | FailedFile], distance_unit: str) -> Table:
    """Return the table for people, whose lengths are in "m" or "ft"."""
    header = list(_COLUMNS)
    header[header.index("length_m")] = f"length_{distance_unit}"
    rows = []
    for result in results:
        cells = _summary_cells(result)
        if cells["length_m"] is not None:
            cells["length_m"] = rounded(cells["length_m"] / METERS_PER_UNIT[distance_unit], 1)
        rows.append(list(cells.values()))
    return Table(header, rows, "<<>>>>><")


def overview(results: Sequence[TraceDiagnosis | FailedFile], distance_unit: str) -> list[Part]:
    """Return what is printed: the table, the count of each verdict, and the remarks."""
    parts: list[Part] = [
        summary_table(results, distance_unit),
        f"{counted(len(results), 'file')}: {worded_counts(results)}",
    ]
    for result in results:
        if isinstance(result, TraceDiagnosis):
            parts += [f"{result.name}: {remark}" for remark in _remarks(result)]
    counts_by_code = Counter(finding.code for result in results for finding in result.findings)
    for code, wording in _SAID_ONCE.items():
        if code in counts_by_code:
            parts.append(f"Not checked in {counts_by_code[code]} of them. {wording}")
    return parts


def rows_of_files(results: Sequence[Diagnosis]) -> Rows:
    """Return a row for each result, with all that limits its verdict."""
    rows = []
    for result in results:
        rows.append([*_summary_cells(result).values(), _notes(result), _not_checked(result)])
    return [*_COLUMNS, "notes", "not_checked"], rows


def rows_of_events(result: TraceDiagnosis) -> Rows:
    """Return a row for each event of one trace. Each row also has the verdict on the whole file."""
    header, rows = result.rows()
    if not rows:
        rows = [[None] * len(header)]
    of_the_file = [result.verdict, str(result.reason or ""), _notes(result), _not_checked(result)]
    return [*header, "file_verdict", "reason", "notes", "not_checked"], [row + of_the_file for row in rows]


def _summary_cells(result: Diagnosis) -> dict[str, Any]:
    """Return each of `_COLUMNS`. An amplifier among traces has only its name, its verdict and the reason."""
    cells: dict[str, Any] = dict.fromkeys(_COLUMNS)
    cells["file"] = result.name
    cells["verdict"] = result.verdict
    cells["reason"] = str(_reason(result) or "")
    if isinstance(result, TraceDiagnosis) and result.analysis:
        cells["wavelength_nm"] = result.analysis.trace.wavelength_nm
        cells["length_m"] = rounded(result.length_m, 1)
        cells["total_loss_db"] = rounded(result.total_loss_db, 2)
        cells["events"] = len(result.events) - len(result.analysis.beyond)
        if result.changes is not None:
            cells["changes"] = len(result.changes)
    return cells


def _reason(result: Diagnosis) -> Finding | None:
    """Return the finding that decides the verdict, if that is no pass."""
    if isinstance(result, TraceDiagnosis):
        return result.reason
    if result.verdict == "pass":
        return None
    return next(finding for finding in result.findings if verdict_of([finding]) == result.verdict)


def _remarks(result: TraceDiagnosis) -> list[str]:
    """Return what the overview says of a trace below its table."""
    remarks = []
    for note in result.notes:
        if note == result.reason or note.code in _SAID_ONCE:
            continue
        if note.entry.is_unchecked:
            remarks.append(f"Not checked. {note}")
        else:
            remarks.append(str(note))
    unit = result.job.distance_unit
    for event in result.events:
        if BENT in event.flags:
            position = event.position_m / METERS_PER_UNIT[unit]
            remarks.append(f"the loss at {position:.0f} {unit} {BENT}: a bend or a tap")
    return remarks


def _notes(result: Diagnosis) -> str:
    reason = _reason(result)
    return ". ".join(str(finding) for finding in result.findings if finding != reason)


def _not_checked(result: Diagnosis) -> str:
    if isinstance(result, AmplifierDiagnosis):
        return ". ".join(result.not_checked)
    return ". ".join(not_checked(result.findings))

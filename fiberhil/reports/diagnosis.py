"""The HTML report of diagnosed traces and amplifiers."""

from collections.abc import Sequence
from pathlib import Path

from fiberhil.core.units import METERS_PER_UNIT
from fiberhil.diagnosis.amplifiers.risk import RISKS
from fiberhil.diagnosis.findings import not_checked
from fiberhil.diagnosis.job import Job
from fiberhil.reports.cover import details, limits_in_words, logo_of, table_of_edits
from fiberhil.reports.pages import write_page
from fiberhil.reports.results.diagnosis import SHOWN_WHOLE, FailedFile
from fiberhil.reports.results.fleet import Fleet
from fiberhil.reports.results.trace_batch import summary_table
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis, alternatives

_MAX_TRACES = 500  # that are shown in full; the others have only their rows
_PICTURE_SIZE_IN = (11, 3.6)


def write_report(
    path: Path, results: Sequence[TraceDiagnosis | FailedFile], fleet: Fleet | None, overwrite: bool
) -> None:
    """Write one self-contained page.

    Parameters
    ----------
    path : path
    results : list
        The traces and the files that could not be used, the worst first.
    fleet : Fleet or None
        The amplifiers.
    overwrite : bool
    """
    traces = [result for result in results if isinstance(result, TraceDiagnosis) and result.analysis]
    job = traces[0].job if traces else Job()
    unit = job.distance_unit
    # An edit may bear on several files, and is listed once.
    edits = {str(edit): edit for result in traces for edit in result.edits}
    codes = {finding.code for result in traces for finding in result.findings}
    write_page(
        path,
        "diagnosis.html",
        overwrite,
        title=job.title or f"Diagnosis of {_subject(results, fleet)}",
        job=job,
        is_for_a_job=bool(job.title or job.customer or job.contractor or job.technician or job.logo),
        logo=logo_of(job),
        details=details(job, [result.analysis.trace for result in traces if result.analysis]),
        edits=table_of_edits(edits.values()),
        unit=unit,
        meters_per_unit=METERS_PER_UNIT[unit],
        results=results,
        summary=summary_table(results, unit).rows,
        detailed=_count_shown_in_full(results),
        may_be_broken="length-unchecked" in codes,
        fleet=fleet,
        risks=RISKS,
        pictures=_pictures(fleet) if fleet else {},
        alternatives=alternatives,
        limits_in_words=limits_in_words,
        not_checked=not_checked,
    )


def _subject(results: Sequence[TraceDiagnosis | FailedFile], fleet: Fleet | None) -> str:
    names = [result.name for result in results]
    if fleet:
        names += [row.result.name for row in fleet.ranking]
    if len(names) == 1:
        return Path(names[0]).name
    if fleet and len(fleet.amplifiers) == len(names):
        return f"{len(names):,} amplifiers"
    return f"{len(names):,} records"


def _count_shown_in_full(results: Sequence[TraceDiagnosis | FailedFile]) -> int:
    """Of many traces, only the worst of those that do not pass are shown in full."""
    if len(results) <= SHOWN_WHOLE:
        return len(results)
    not_passing = sum(result.verdict != "pass" for result in results)
    return min(not_passing, _MAX_TRACES)


def _pictures(fleet: Fleet) -> dict[str, str]:
    """Return a picture of each amplifier that is shown in full and has readings, as a data URL, by its rank."""
    from fiberhil.reports.figures import (
        inline_figure,  # matplotlib is slow to load, and traces do not need it
    )

    pictures: dict[str, str] = {}
    for row in fleet.detailed:
        if row.result.verdict not in ("missing", "error"):
            with inline_figure(_PICTURE_SIZE_IN, pictures, str(row.rank)) as figure:
                row.result.draw(figure.subplots())
    return pictures

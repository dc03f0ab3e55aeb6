"""The HTML report of diagnosed traces and amplifiers."""

from pathlib import Path
from typing import Any

from fiberhil.reports.figures import inline_figure
from fiberhil.reports.pages import write_page
from fiberhil.reports.results.amplifier_diagnosis import AmplifierDiagnosis
from fiberhil.reports.results.diagnosis import FailedFile
from fiberhil.reports.results.trace_diagnosis import TraceDiagnosis, alternatives
from fiberhil.reports.trace import close_ups, draw_trace

MAX_PLOTS = 100


def write_report(
    path: Path,
    results: list[TraceDiagnosis | FailedFile],
    summary: list[list[Any]],
    amplifiers: list[AmplifierDiagnosis],
    force: bool,
) -> None:
    """`results` come worst first, each with its row of the `summary`. The first hundred are drawn."""
    images: dict[str, str] = {}
    traces = [result for result in results if isinstance(result, TraceDiagnosis) and result.analysis]
    for result in traces[:MAX_PLOTS]:
        assert result.analysis
        marks = result.marks()
        with inline_figure((11, 6.4 if close_ups(marks) else 4.4), images, result.name) as figure:
            draw_trace(
                figure, result.analysis.trace, marks, result.reference.trace if result.reference else None
            )
    for amplifier in amplifiers[:MAX_PLOTS]:
        with inline_figure((11, 3.6), images, amplifier.name) as figure:
            amplifier.draw(figure.subplots())
    names = [one.name for one in (*results, *amplifiers)]
    write_page(
        path,
        "diagnosis.html",
        force,
        title=f"Diagnosis of {Path(names[0]).name if len(names) == 1 else f'{len(names)} records'}",
        results=results,
        amplifiers=amplifiers,
        summary=summary,
        images=images,
        columns=("File", "Verdict", "nm", "Length, m", "Loss, dB", "Events", "Changes", "Reason"),
        may_be_broken=any(
            finding.code == "length-unchecked" for result in traces for finding in result.findings
        ),
        alternatives=alternatives,
    )

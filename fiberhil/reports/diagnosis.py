"""The HTML report of diagnosed traces."""

from pathlib import Path
from typing import Any

from fiberhil.diagnosis.traces.limits import Limits
from fiberhil.diagnosis.traces.results import Result, alternatives, suspects
from fiberhil.reports.figures import inline_figure
from fiberhil.reports.pages import write_page
from fiberhil.reports.trace import Mark, close_ups, draw_trace

MAX_PLOTS = 100


def write_report(path: Path, results: list[Result], limits: Limits, force: bool) -> None:
    """`results` come worst first. All are listed, and the first hundred are drawn."""
    images: dict[str, str] = {}
    for result in [result for result in results if result.analysis][:MAX_PLOTS]:
        assert result.analysis
        marks = [
            Mark(change.position_m, f"change: {'/'.join(change.possible or [change.kind])}", True)
            for change in result.changes or []
        ]
        for event in result.events:
            loss = f", {event.loss_db:.2f} dB" if event.loss_db else ""
            if not any(
                abs(mark.position_m - event.position_m) < result.analysis.pulse_m
                for mark in marks
                if mark.text.startswith("change")
            ):
                marks.append(Mark(event.position_m, f"{event.kind}{loss}", result.fails_at(event)))
        with inline_figure((11, 6.4 if close_ups(marks) else 4.4), images, str(result.path)) as figure:
            draw_trace(
                figure,
                result.analysis.trace,
                marks,
                result.reference_analysis.trace if result.reference_analysis else None,
            )
    helpers: dict[str, Any] = {"alternatives": alternatives, "suspects": suspects}
    title = f"Diagnosis of {results[0].path.name if len(results) == 1 else f'{len(results)} files'}"
    write_page(
        path,
        "diagnosis.html",
        force,
        title=title,
        results=results,
        images=images,
        columns=("File", "Verdict", "nm", "Length, m", "Loss, dB", "Events", "Changes", "Reason"),
        limits=limits,
        **helpers,
    )

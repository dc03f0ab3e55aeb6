"""`fiberhil diagnose`: read every file, and send each to the diagnosis of its kind."""

import functools
from collections.abc import Callable
from pathlib import Path

from fiberhil.cli import batch, diagnose_telemetry, diagnose_traces, options
from fiberhil.cli.diagnose import Request
from fiberhil.cli.diagnose_telemetry import Answer
from fiberhil.cli.output import as_json_line, print_json, say
from fiberhil.core.errors import InputError
from fiberhil.core.files import atomic_output, write_file
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import Record, is_batch, load
from fiberhil.diagnosis.learning.storage import SHIPPED, load_model
from fiberhil.diagnosis.traces.results import Result
from fiberhil.formats.csv_writer import write_table


def run(request: Request) -> int:
    options.check_target(request.output, (".csv", ".json"), request.force)
    options.check_target(request.report, (".html", ".htm"), request.force)
    traces, amplifier = _diagnosers(request)
    answers: dict[Path, Answer] = {}
    results: dict[Path, Result] = traces.results if traces else {}
    files = [path for path in batch.gather(request.paths) if not (traces and traces.is_reference(path))]
    for path in files:
        try:
            if isinstance(record := load(path), Trace) and traces:
                traces.add(path, record)
            else:
                answers[path] = amplifier(path, record)
        except InputError as error:
            results[path] = Result(path, str(error))
            batch.complain_of(path, error)
    worst_first = traces.finish() if traces else []
    missing = [path for path, result in results.items() if result.verdict.verdict == "missing"]
    facts = [answers[path].facts if path in answers else results[path].facts() for path in files + missing]
    if request.as_json:
        for line in facts:
            print_json(line)
    else:
        diagnose_traces.show(worst_first)
        for answer in answers.values():
            answer.show()
    failed = sum(bool(result.error) for result in results.values())
    if failed == len(files):
        return 2
    has_traces = failed + len(missing) < len(results)
    if request.output:
        if request.output.suffix.lower() == ".json":
            write_file(request.output, "".join(as_json_line(line) + "\n" for line in facts), request.force)
        elif has_traces and answers:
            raise InputError(
                "traces and telemetry do not fit in one CSV file; write .json, or diagnose them apart"
            )
        else:
            table = diagnose_traces.table(worst_first) if has_traces else diagnose_telemetry.table(answers)
            with atomic_output(request.output, request.force) as temporary:
                write_table(temporary, *table)
        say(f"Wrote {request.output}")
    if request.report:
        if not (traces and has_traces):
            raise InputError("--report is for traces; for telemetry, use -o")
        from fiberhil.reports.diagnosis import write_report

        write_report(request.report, worst_first, traces.limits, request.force)
        say(f"Wrote {request.report}")
    return int(failed > 0)


def _diagnosers(request: Request) -> tuple[diagnose_traces.Batch | None, Callable[[Path, Record], Answer]]:
    """A reference that is no trace calls for `edfa-residual`, which is no saved model and takes no traces."""
    reference = load(request.reference) if request.reference and not is_batch(request.reference) else None
    if str(request.model) == "edfa-residual" or not (
        request.model or reference is None or isinstance(reference, Trace)
    ):
        from fiberhil.cli.diagnose_residual import against

        return None, against(request, reference)
    own = load_model(request.model) if request.model else None
    model = functools.cache(lambda: own or load_model(SHIPPED / "edfa"))
    return (
        diagnose_traces.Batch(request, own, reference),
        lambda path, record: diagnose_telemetry.answer(model(), path, record),
    )

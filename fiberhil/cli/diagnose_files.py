"""`fiberhil diagnose`: read every file, and send each to the diagnosis of its kind."""

import functools
from pathlib import Path
from typing import Any

from fiberhil.cli import batch, diagnose_telemetry, diagnose_traces, options
from fiberhil.cli.diagnose import Request
from fiberhil.cli.output import as_json_line, print_json, say
from fiberhil.core.errors import InputError
from fiberhil.core.files import atomic_output
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import load
from fiberhil.datasets.records import recorded_series
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis import telemetry
from fiberhil.diagnosis.models import TELEMETRY
from fiberhil.diagnosis.storage import SHIPPED, load_model
from fiberhil.diagnosis.traces.results import Result
from fiberhil.formats.table import write_table


def _wants_residual(request: Request) -> bool:
    """A reference of telemetry calls for `edfa-residual`, which is no saved model."""
    if request.model or not (request.reference and request.reference.is_file()):
        return str(request.model) == "edfa-residual"
    if isinstance(record := load(request.reference), Dataset):
        with record:
            return record.description.kind == TELEMETRY
    return isinstance(record, Telemetry)


def run(request: Request) -> int:
    if _wants_residual(request):
        from fiberhil.cli import diagnose_residual

        return diagnose_residual.run(request)
    options.check_target(request.output, (".csv", ".json"), request.force)
    options.check_target(request.report, (".html", ".htm"), request.force)
    own = load_model(request.model) if request.model else None
    amplifier_model = functools.cache(lambda: own or load_model(SHIPPED / "edfa"))
    traces = diagnose_traces.Batch(request, own)
    findings: dict[Path, list[telemetry.Finding]] = {}
    files = [path for path in batch.gather(request.paths) if not traces.is_reference(path)]
    for path in files:
        try:
            record, series = load(path), None
            if isinstance(record, Dataset):
                with record:
                    record, series = recorded_series(record)
            if isinstance(record, Trace):
                traces.add(path, record)
            elif isinstance(record, Telemetry):
                findings[path] = telemetry.diagnose_telemetry(amplifier_model(), record, path, series)
            else:
                raise InputError("it holds neither a trace nor telemetry")
        except InputError as error:
            traces.results[path] = Result(path, str(error))
            batch.complain_of(path, error)
    results = traces.finish()

    facts: list[dict[str, Any]] = [result.facts() for result in traces.results.values()]
    facts += [diagnose_telemetry.facts(path, found) for path, found in findings.items()]
    if request.as_json:
        for line in facts:
            print_json(line)
    else:
        diagnose_traces.show(results)
        for path, found in findings.items():
            diagnose_telemetry.show(path, found)
    failed = sum(bool(result.error) for result in results)
    if failed == len(files):
        return 2
    has_traces = failed < len(results)
    if request.output:
        with atomic_output(request.output, request.force) as temporary:
            if request.output.suffix.lower() == ".json":
                temporary.write_text("".join(as_json_line(line) + "\n" for line in facts))
            elif has_traces and findings:
                raise InputError(
                    "traces and telemetry do not fit in one CSV file; write .json, or diagnose them apart"
                )
            else:
                write_table(
                    temporary,
                    *(diagnose_traces.table(results) if has_traces else diagnose_telemetry.table(findings)),
                )
        say(f"Wrote {request.output}")
    if request.report:
        if not has_traces:
            raise InputError("--report is for traces; for telemetry, use -o")
        from fiberhil.reports.diagnosis import write_report

        write_report(request.report, results, traces.limits, request.force)
        say(f"Wrote {request.report}")
    return int(failed > 0)

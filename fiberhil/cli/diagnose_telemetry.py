"""`fiberhil diagnose` for an amplifier."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.cli.output import print_line, print_table
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.datasets.loading import Record
from fiberhil.datasets.recordings import recorded_series
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.standing import Standing, standing
from fiberhil.diagnosis.amplifiers.windows import Finding, diagnose_telemetry
from fiberhil.diagnosis.models.base import Model

_MAX_ROWS = 40


class Answer(NamedTuple):
    """One amplifier's diagnosis: as JSON, as rows of a CSV file, and printed."""

    facts: dict[str, Any]
    header: list[str]
    rows: list[list[Any]]
    show: Callable[[], None]


def answer(model: Model, path: Path, record: Record) -> Answer:
    series = None
    if isinstance(record, Dataset):
        with record:
            record, series = recorded_series(record)
    if not isinstance(record, Telemetry):
        raise InputError("it holds neither a trace nor telemetry")
    findings = diagnose_telemetry(model, record, path, series)
    last_began_s = record.time_s[0 if series is None else np.argmax(series == series[-1])]
    result = standing(record, [one for one in findings if one.start_s >= last_began_s] or findings[-1:])
    return Answer(
        {"file": str(path)}
        | findings[-1]._asdict()
        | {"fault": result.fault, "probability": result.probability, "note": result.note}
        | {"windows": [one._asdict() for one in findings]},
        [*Finding._fields[:4], *model.signature.classes, "file_fault", "note"],
        [[*one[:4], *one.probabilities.values(), result.fault, result.note] for one in findings],
        lambda: _show(path, result, findings),
    )


def table(answers: dict[Path, Answer]) -> tuple[list[str], list[list[Any]]]:
    rows = [[str(path), *row] for path, one in answers.items() for row in one.rows]
    return ["file", *next(iter(answers.values())).header], rows


def _show(path: Path, result: Standing, findings: list[Finding]) -> None:
    headline = "no fault is growing" if result.fault == "normal" else result.fault
    print_line(f"{path}: {headline} at the end, with probability {result.probability:.2f}")
    if result.note:
        print_line(result.note)
    rows, start_s, since_s = [], findings[0].start_s, findings[0].start_s
    unit, size_s = ("h", 3600) if findings[-1].end_s - start_s > 7200 else ("s", 1)
    for fault, group in itertools.groupby(findings, lambda finding: finding.fault):
        stretch = list(group)
        means = {
            name: np.mean([one.probabilities[name] for one in stretch]) for name in stretch[0].probabilities
        }
        likeliest = ", ".join(
            f"{name} {means[name]:.2f}"
            for name in sorted(means, key=lambda name: -means[name])[:3]
            if means[name] >= 0.02
        )
        # Windows overlap, so a stretch runs on from where the last one ended.
        span = [f"{(moment_s - start_s) / size_s:,.1f}" for moment_s in (since_s, stretch[-1].end_s)]
        since_s = stretch[-1].end_s
        rows.append([*span, len(stretch), fault, likeliest])
    print_table([f"from, {unit}", f"to, {unit}", "windows", "fault", "likeliest"], rows[-_MAX_ROWS:], ">>><<")
    if len(rows) > _MAX_ROWS:
        print_line(f"Not listed: {len(rows) - _MAX_ROWS} earlier stretches, which -o and --json give")

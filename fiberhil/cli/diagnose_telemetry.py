"""`fiberhil diagnose` for an amplifier."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.cli.output import print_line, print_table
from fiberhil.diagnosis.telemetry import Finding

_MAX_ROWS = 40


def facts(path: Path, findings: list[Finding]) -> dict[str, Any]:
    return (
        {"file": str(path)}
        | findings[-1]._asdict()
        | {"windows": [finding._asdict() for finding in findings]}
    )


def table(found: dict[Path, list[Finding]]) -> tuple[list[str], list[list[Any]]]:
    classes = next(iter(found.values()))[0].probabilities
    rows = [
        [str(path), *one[:4], *one.probabilities.values()]
        for path, findings in found.items()
        for one in findings
    ]
    return ["file", *Finding._fields[:4], *classes], rows


def show(path: Path, findings: list[Finding]) -> None:
    print_line(f"{path}: {findings[-1].fault} at the end, with probability {findings[-1].probability:.2f}")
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

"""`fiberhil diagnose` for an amplifier with a healthy reference."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fiberhil.cli.diagnose import Request
from fiberhil.cli.diagnose_telemetry import Answer
from fiberhil.cli.output import print_line, print_table
from fiberhil.core.errors import InputError
from fiberhil.datasets.loading import Record
from fiberhil.diagnosis.amplifiers.course import Stage, course, hours_to_limit, readings_of
from fiberhil.diagnosis.amplifiers.expectation import Population
from fiberhil.formats.toml import read_config
from fiberhil.simulator.edfa.scenario import AmplifierScenario


def _facts(stage: Stage) -> dict[str, Any]:
    causes = [cause._asdict() for cause in stage.judgement.causes]
    return {"start_s": stage.start_s, "end_s": stage.end_s} | stage.judgement._asdict() | {"causes": causes}


def _row(stage: Stage) -> list[Any]:
    sizes = (
        f"{one.severity_db:.2f} ({one.low_db:.2f} to {one.high_db:.2f})" for one in stage.judgement.causes
    )
    return [stage.judgement.fault, round(stage.judgement.probability, 2), " + ".join(sizes)]


def _show(path: Path, stages: list[Stage], hours: dict[str, float]) -> None:
    print_line(f"{path}: {stages[-1].judgement.fault} at the end")
    if stages[-1].judgement.note:
        print_line(stages[-1].judgement.note)
    rows = [[f"{(stage.end_s - stages[0].start_s) / 3600:,.1f}", *_row(stage)] for stage in stages]
    print_table(["at, h", "fault", "probability", "severity, dB"], rows, "><><")
    for pump, left_h in hours.items():
        print_line(
            f"At its recent rate, {pump} reaches its current limit in about {float(f'{left_h:.2g}'):,.0f} h"
        )


def against(request: Request, reference: Record | None) -> Callable[[Path, Record], Answer]:
    """Return what diagnoses a record against the reference."""
    if request.reference is None or reference is None:
        raise InputError(
            "edfa-residual needs --reference: this unit's telemetry or probe from when it was healthy"
        )
    if request.report:
        raise InputError("--report is for traces; for telemetry, use -o")
    scenario = read_config(request.scenario, AmplifierScenario) if request.scenario else AmplifierScenario()
    baseline = readings_of(reference, request.reference)
    population = Population(scenario.amplifier, scenario.channels)

    def answer(path: Path, record: Record) -> Answer:
        stages = course(population, baseline, now := readings_of(record, path))
        hours = hours_to_limit(population, now, stages)
        return Answer(
            {"file": str(path)}
            | _facts(stages[-1])
            | {"hours_to_limit": hours, "windows": list(map(_facts, stages))},
            ["start_s", "end_s", "fault", "probability", "severity_db", "note"],
            [[stage.start_s, stage.end_s, *_row(stage), stage.judgement.note] for stage in stages],
            lambda: _show(path, stages, hours),
        )

    return answer

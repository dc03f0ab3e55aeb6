"""`fiberhil diagnose` for an amplifier with a healthy reference."""

from pathlib import Path
from typing import Any

from fiberhil.cli import batch, options
from fiberhil.cli.diagnose import Request
from fiberhil.cli.output import as_json_line, print_json, print_line, print_table, say
from fiberhil.core.errors import InputError
from fiberhil.core.files import atomic_output
from fiberhil.diagnosis.residual.course import Stage, course, hours_to_limit, read_readings
from fiberhil.diagnosis.residual.expectation import Population
from fiberhil.formats.table import write_table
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
    rows = [[f"{(stage.end_s - stages[0].start_s) / 3600:,.1f}", *_row(stage)] for stage in stages]
    print_table(["at, h", "fault", "probability", "severity, dB"], rows, "><><")
    for pump, left_h in hours.items():
        print_line(
            f"At its recent rate, {pump} reaches its current limit in about {float(f'{left_h:.2g}'):,.0f} h"
        )


def run(request: Request) -> int:
    if request.reference is None:
        raise InputError(
            "edfa-residual needs --reference: this unit's telemetry or probe from when it was healthy"
        )
    if request.report:
        raise InputError("--report is for traces; for telemetry, use -o")
    options.check_target(request.output, (".csv", ".json"), request.force)
    scenario = AmplifierScenario()
    if request.scenario:
        scenario = read_config(request.scenario, AmplifierScenario)
    baseline, population = read_readings(request.reference), Population(scenario.amplifier, scenario.channels)
    lines: list[dict[str, Any]] = []
    rows = []
    for path in batch.gather(request.paths):
        try:
            stages = course(population, baseline, now := read_readings(path))
        except InputError as error:
            lines.append({"file": str(path), "error": str(error)})
            batch.complain_of(path, error)
        else:
            hours = hours_to_limit(population, now, stages)
            lines.append(
                {"file": str(path)}
                | _facts(stages[-1])
                | {"hours_to_limit": hours, "windows": list(map(_facts, stages))}
            )
            rows += [[str(path), stage.start_s, stage.end_s, *_row(stage)] for stage in stages]
            if not request.as_json:
                _show(path, stages, hours)
        if request.as_json:
            print_json(lines[-1])
    if request.output and rows:
        with atomic_output(request.output, request.force) as temporary:
            if request.output.suffix.lower() == ".json":
                temporary.write_text("".join(as_json_line(line) + "\n" for line in lines))
            else:
                write_table(
                    temporary, ["file", "start_s", "end_s", "fault", "probability", "severity_db"], rows
                )
        say(f"Wrote {request.output}")
    return int(any("error" in line for line in lines)) if rows else 2

"""`fiberhil diagnose`"""

import time
from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import complain, print_json, print_result, save
from fiberhil.core.cores import usable_cores
from fiberhil.core.files import check_target
from fiberhil.reports.progress import say

_PATIENCE_S = (
    5.0  # the table comes only at the end, so a run that takes longer tells of each problem as it is found
)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@click.option(
    "--reference",
    type=options.PATH,
    metavar="PATH",
    multiple=True,
    help="What to compare with: an earlier trace, an amplifier's healthy telemetry or probe, or a folder of those. "
    "Repeat it to give several traces of one fiber, which show how far the instrument drifts.",
)
@click.option(
    "--model",
    type=options.PATH,
    metavar="FOLDER",
    help="A saved model to use in place of the shipped one: a trace-net, a model of telemetry, "
    "or a model of OTDR windows, which is applied along each trace.",
)
@click.option(
    "--scenario",
    type=options.PATH,
    metavar="FILE",
    help="For traces, the link's scenario, which names the branches behind a change. "
    "For amplifiers, their design or twin.",
)
@options.limits
@options.job
@click.option(
    "--expected-length-m", type=float, help="The link's length. A trace that ends sooner shows a break."
)
@options.launch_lead_m
@options.receive_lead_m
@click.option("--group-index", type=float, help="The fiber's group index, in place of the one in the file.")
@options.pulse_width_ns
@options.wavelength_nm
@options.columns
@click.option(
    "--line",
    multiple=True,
    metavar="A,B,C",
    help="The amplifiers of a line, in the order in which the light passes them. The spans between them are checked too.",
)
@click.option(
    "-o", "--output", type=options.PATH, metavar="FILE", help="Write the results: .csv, .json or .jsonl."
)
@click.option(
    "--report",
    type=options.PATH,
    metavar="FILE.html",
    help="Write an HTML report, with plots and link maps.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    help="How many processes work at once.  [default: one for each core]",
)
@options.as_json
@options.force
def diagnose(
    output: Path | None,
    report: Path | None,
    as_json: bool,
    workers: int | None,
    overwrite: bool,
    **given: Any,
) -> int:
    """Find and judge the events of OTDR traces, or name the faults of amplifiers from their telemetry.

    Each PATH is a trace, a table of telemetry, a bench recording, or a folder of those. Several traces are listed
    with the worst first. Several amplifiers are ranked by risk, with the wear of their pumps.

    The exit status tells whether the files could be read, and not whether they passed.
    """
    from fiberhil.reports.results.batch import Diagnoses

    samples: Any = "pictures" if report else False
    coming = fiberhil.diagnose_files(**given, workers=workers or usable_cores(), samples=samples)
    # The inputs have been listed by now, and none has been diagnosed yet.
    check_target(output, (".csv", ".json", ".jsonl"), overwrite)
    check_target(report, (".html", ".htm"), overwrite)

    is_one_file = len(given["paths"]) == 1 and given["paths"][0].is_file()  # whose results all come at once
    tells_problems = not (as_json or is_one_file)
    keeps_results = bool(output or report or not as_json)
    results = []
    verdicts = set()
    patient_until_s = time.monotonic() + _PATIENCE_S
    for result in coming:
        verdicts.add(result.verdict)
        if result.verdict == "error":
            complain(str(result))
        elif tells_problems and result.verdict != "pass" and time.monotonic() > patient_until_s:
            say(f"{result.name}: {result.verdict}")
        if as_json:
            print_json(result.to_dict())
        if keeps_results:
            results.append(result)

    batch = Diagnoses(tuple(results))
    if not as_json:
        print_result(batch)
    save(batch, output, overwrite)
    save(batch, report, overwrite)
    return _exit_status(verdicts)


def _exit_status(verdicts: set[str]) -> int:
    """Return 2 if nothing could be diagnosed, 1 if some files could not be, and otherwise 0."""
    if verdicts <= {"error", "missing"}:
        return 2
    if "error" in verdicts:
        return 1
    return 0

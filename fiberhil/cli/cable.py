"""`fiberhil cable`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import complain, print_json, print_result, save
from fiberhil.core.files import check_target


@click.command()
@click.argument("first", type=options.PATH, metavar="FOLDER")
@click.argument("second", type=options.PATH, metavar="[FOLDER]", required=False)
@options.job
@options.limits
@click.option(
    "--expected-length-m",
    type=float,
    help="The cable's length in meters, not counting the launch and receive reels. Without it, a cut through all "
    "fibers can look like the cable's end.",
)
@click.option(
    "--fibers", metavar="COUNT|LIST", help="The fibers that the cable should have, such as 24 or 1-12,25-36."
)
@click.option("--pulse-width-ns", type=float, help="The pulse width of files that state none, such as CSV.")
@click.option("--wavelength-nm", type=float, help="The wavelength of files that state none, such as CSV.")
@click.option(
    "-o", "--output", type=options.PATH, metavar="FILE", help="Write a workbook (.xlsx) or a table (.csv)."
)
@click.option("--report", type=options.PATH, metavar="FILE.html", help="Write a report to print and sign.")
@click.option(
    "--all-traces",
    is_flag=True,
    help="Draw every fiber in the report and the workbook, not only those that fail.",
)
@click.option(
    "--save-job",
    type=options.PATH,
    metavar="FILE.toml",
    help="Save the fibers, reels and closures that were found. Correct that file, and then give it with --job.",
)
@options.as_json
@options.force
def cable(
    output: Path | None,
    report: Path | None,
    save_job: Path | None,
    job: Path | None,
    as_json: bool,
    overwrite: bool,
    **given: Any,
) -> int:
    """Judge a whole cable: every fiber at every closure, from both ends.

    Give two folders of OTDR traces: first those shot from end A, and then those from end B. You can also give a
    single folder, with the traces from both ends or from only one. For example:

    \b
        fiberhil cable from_a/ from_b/ --fibers 24 --report cable.html
    """
    from fiberhil.jobs.job_file import job_of
    from fiberhil.reports.cover import logo_of

    stated = job_of(job)
    if report or output:
        logo_of(stated)  # report a missing logo before the long work
    check_target(save_job, (".toml",), overwrite)
    check_target(output, (".xlsx", ".csv"), overwrite)
    check_target(report, (".html", ".htm"), overwrite)
    result = fiberhil.cable(job=stated, **given)
    problems = [*result.errors, *map(str, result.lost_edits)]
    for problem in problems:
        complain(problem)
    if as_json:
        for fiber in result.to_dict()["fibers"]:
            print_json(fiber)
    else:
        print_result(result)
    save(result, output, overwrite)
    save(result, report, overwrite)
    save(result, save_job, overwrite)
    return 1 if problems else 0

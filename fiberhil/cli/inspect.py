"""`fiberhil inspect`"""

from pathlib import Path

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import batch_status, complain, print_json, print_result, save
from fiberhil.core.errors import InputError
from fiberhil.core.files import check_target
from fiberhil.core.members import file_of
from fiberhil.reports.progress import say


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE...")
@options.columns
@options.plot
@options.as_json
@options.force
def inspect(
    paths: tuple[Path, ...], columns: dict[str, str], plot: Path | None, as_json: bool, overwrite: bool
) -> int:
    """Check and summarize traces, telemetry and datasets.

    Each FILE is a .sor, .bdr, .trc, .csv or .h5 file, a sharded dataset, or a folder of them.
    """
    from fiberhil.jobs.inputs import files_in
    from fiberhil.reports.progress import Progress
    from fiberhil.reports.results.summaries import Summary, TraceSummary, save_overlay

    check_target(plot, options.PLOT_SUFFIXES, overwrite)
    files = list(files_in(paths, Progress()))
    if not plot:  # a file of several traces is shown whole, with its two-way table
        files = list(dict.fromkeys(path if path in paths else file_of(path) for path in files))
    plotted: list[Summary] = []
    failed = 0
    for path in files:
        try:
            summary = fiberhil.inspect(path, columns=columns)
            can_overlay = all(isinstance(shown, TraceSummary) for shown in (*plotted[:1], summary))
            if plotted and not can_overlay:
                raise InputError("--plot takes one file, or several traces")
            print_result(summary, as_json)
            if plot:
                plotted.append(summary)
        except InputError as error:
            failed += 1
            complain(str(error) if str(path) in str(error) else f"{path}: {error}")
            if as_json:
                print_json({"file": str(path), "error": str(error)})
    status = batch_status(len(files) - failed, failed)
    if plot and len(plotted) > 1:
        traces = [summary for summary in plotted if isinstance(summary, TraceSummary)]
        save_overlay(traces, plot, overwrite)
        say(f"Wrote {plot}")
    elif plotted:
        save(plotted[0], plot, overwrite)
    return status

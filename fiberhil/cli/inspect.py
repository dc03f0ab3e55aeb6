"""`fiberhil inspect`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.core.errors import InputError


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE...")
@options.plot
@options.as_json
@options.force
def inspect(paths: tuple[Path, ...], plot: Path | None, as_json: bool, force: bool) -> int:
    """Check and summarize traces, telemetry and datasets.

    Each FILE is a .sor, .csv or .h5 file, a sharded dataset, or a folder of them.
    """
    from fiberhil.cli import batch, summaries

    options.check_target(plot, options.PLOT_SUFFIXES, force)
    files = batch.gather(paths)
    views: list[summaries.View] = []

    def show(path: Path) -> None:
        view = summaries.view_of(path)
        if plot and views and not (view.trace and views[0].trace):
            raise InputError("--plot takes one file, or several traces")
        view.show(as_json)
        views.extend([view] if plot else [])

    status = batch.for_each(files, show, as_json)
    if plot and views:
        summaries.save_plot(views, plot, force)
    return status

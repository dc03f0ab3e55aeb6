"""`fiberhil inspect`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.output import complain, print_json
from fiberhil.core.errors import InputError


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@options.plot
@options.as_json
@options.force
def inspect(files: tuple[Path, ...], plot: Path | None, as_json: bool, force: bool) -> int:
    """Check and summarize datasets and telemetry files."""
    from fiberhil.cli import summaries

    options.check_target(plot, options.PLOT_SUFFIXES, force)
    if plot and len(files) > 1:
        raise InputError("--plot takes one file at a time")
    failed = 0
    for path in files:
        try:
            summaries.show(path, as_json, plot, force)
        except InputError as error:
            failed += 1
            complain(str(error))
            if as_json:
                print_json({"file": str(path), "error": str(error)})
    return 2 if failed == len(files) else int(failed > 0)

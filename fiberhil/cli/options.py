"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path

import click

from fiberhil.core.errors import InputError
from fiberhil.core.files import check_output

PATH = click.Path(path_type=Path, readable=False)
PLOT_SUFFIXES = (".png", ".svg", ".pdf")

force = click.option("--force", is_flag=True, help="Overwrite existing files.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
plot = click.option("--plot", type=PATH, metavar="FILE", help="Save a plot: .png, .svg or .pdf.")
epochs = click.option(
    "--epochs", type=click.IntRange(1), help="At most so many, for networks.  [default: the paper's]"
)
device = click.option(
    "--device", default="auto", help="cpu, cuda, cuda:N or mps.  [default: the best there is]"
)
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a model's setting; repeatable."
)
classes = click.option(
    "--classes", multiple=True, metavar="A,B", help="Use only the samples of these classes."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster: tcp://HOST:PORT, or a scheduler file."
)
workers = click.option("--workers", type=click.IntRange(1, 1024), help="Processes.  [default: one a core]")


def check_target(path: Path | None, suffixes: Sequence[str], force: bool) -> None:
    """Refuse an output before the work starts, so that a command writes all of its files or none."""
    if path is not None:
        check_output(path, force)
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}")


def check_placement(workers: int | None, scheduler: str | None) -> None:
    if scheduler is not None and (workers or not scheduler.strip()):
        raise InputError("--scheduler needs an address, and takes no --workers: the cluster has its own")

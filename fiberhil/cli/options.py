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


def check_target(path: Path | None, suffixes: Sequence[str], force: bool) -> None:
    """Refuse an output before the work starts, so that a command writes all of its files or none."""
    if path is not None:
        check_output(path, force)
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}")

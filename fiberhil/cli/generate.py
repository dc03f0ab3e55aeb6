"""`fiberhil generate`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_line


@click.command()
@click.argument("recipe")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    required=True,
    metavar="FILE.h5|FOLDER",
    help="The dataset. A name with no ending gives a folder of shards.",
)
@click.option("--count", type=int, help="The number of samples.  [default: the recipe's]")
@click.option("--seed", type=int, help="The same seed gives the same data.  [default: 0]")
@options.settings
@options.workers
@options.scheduler
@options.force
def generate(
    recipe: str,
    output: Path,
    workers: int | None,
    scheduler: str | None,
    settings: dict[str, Any],
    **given: Any,
) -> None:
    """Write a labelled dataset. If it is interrupted, the same command resumes.

    RECIPE is a name from `fiberhil list recipes`, or a TOML file. `fiberhil example NAME` prints one to edit.
    """
    from fiberhil.core.cores import usable_cores
    from fiberhil.jobs.recipes import recipe_of

    if scheduler is None:
        workers = workers or usable_cores()
    chosen = recipe_of(recipe).updated(**settings)
    dataset = fiberhil.generate(chosen, output, workers=workers, scheduler=scheduler, **given)
    print_line(f"Wrote {len(dataset):,} simulated samples to {output}")

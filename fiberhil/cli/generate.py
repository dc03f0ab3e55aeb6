"""`fiberhil generate`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_line, progress_bar, resumable
from fiberhil.core.errors import InputError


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
@click.option("--count", type=int, help="Samples in all.  [default: the recipe's]")
@click.option("--seed", type=int, help="The same seed gives the same data.  [default: 0]")
@options.workers
@options.scheduler
@options.force
def generate(
    recipe: str,
    output: Path,
    count: int | None,
    seed: int | None,
    workers: int | None,
    scheduler: str | None,
    force: bool,
) -> None:
    """Write a labelled dataset. If interrupted, the same command resumes.

    RECIPE is a name from `fiberhil list recipes`, or a TOML file such as `fiberhil example edfa-itst` prints.
    """
    from fiberhil.core.cores import usable_cores
    from fiberhil.datasets import generation
    from fiberhil.datasets.recipes import load_recipe
    from fiberhil.formats import hdf5

    options.check_placement(workers, scheduler)
    chosen = load_recipe(recipe).updated(count=count, seed=seed)
    if output.suffix.lower() not in ("", *hdf5.SUFFIXES):
        raise InputError(
            f"{output}: the name must end in .h5 or .hdf5, or have no ending for a folder of shards"
        )
    with resumable(output), progress_bar(chosen.recipe, chosen.total) as advance:
        resumed = generation.generate(
            chosen,
            output,
            workers=workers or usable_cores(),
            scheduler=scheduler,
            force=force,
            progress=advance,
        )
    note = f", {resumed:,} of them from an earlier run" if resumed else ""
    print_line(f"Wrote {chosen.total:,} simulated samples to {output}{note}")

"""`fiberhil generate`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_line, progress_bar, say


@click.command()
@click.argument("recipe")
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="FILE.h5", help="The dataset to write."
)
@click.option("--count", type=int, help="Samples in all.  [default: the recipe's]")
@click.option("--seed", type=int, help="The same seed gives the same data.  [default: 0]")
@click.option("--workers", type=click.IntRange(1, 1024), help="Processes.  [default: one a core]")
@options.force
def generate(
    recipe: str, output: Path, count: int | None, seed: int | None, workers: int | None, force: bool
) -> None:
    """Write a labelled dataset. If interrupted, the same command resumes.

    RECIPE is a name from `fiberhil list recipes`, or a TOML file such as `fiberhil example edfa-itst` prints.
    """
    from fiberhil.core.cores import usable_cores
    from fiberhil.core.errors import FiberhilError, InputError
    from fiberhil.datasets import generation, hdf5
    from fiberhil.datasets.partial import partial_folder
    from fiberhil.datasets.recipes import load_recipe

    chosen = load_recipe(recipe).updated(count=count, seed=seed)
    options.check_target(output, hdf5.SUFFIXES, force)
    try:
        with progress_bar(chosen.recipe, chosen.total) as advance:
            resumed = generation.generate(
                chosen, output, workers=workers or usable_cores(), force=force, progress=advance
            )
    except (KeyboardInterrupt, FiberhilError) as error:
        if not isinstance(error, InputError) and (folder := partial_folder(output)).exists():
            say(f"Finished work is kept in {folder}; the same command resumes.")
        raise
    note = f", {resumed:,} of them from an earlier run" if resumed else ""
    print_line(f"Wrote {chosen.total:,} simulated samples to {output}{note}")

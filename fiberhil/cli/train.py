"""`fiberhil train`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_line


@click.command()
@click.argument("name", metavar="MODEL")
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="FOLDER", help="Where the model is saved."
)
@click.option(
    "--samples",
    type=int,
    metavar="N",
    help="How many samples to simulate from recipes.  [default: the sum of their counts]",
)
@options.epochs
@click.option(
    "--seed",
    type=click.IntRange(0, 2**53),
    default=0,
    help="The seed of the training, and of a recipe that states none.  [default: 0]",
)
@options.device
@click.option(
    "--cuda-graph",
    is_flag=True,
    help="Capture the training step as a CUDA graph. This has not been tried on a GPU.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    help="Processes that make the samples.  [default: the spare cores]",
)
@options.settings
@options.classes
@click.option("--features", multiple=True, metavar="A,B", help="Use only these features.")
@click.option(
    "--features-of",
    type=options.PATH,
    metavar="FILE",
    help="Use only the features that this telemetry or dataset has.",
)
@click.option(
    "--from",
    "start",
    type=options.PATH,
    metavar="FOLDER",
    help="Fine-tune this saved network; trace-net names the shipped one.",
)
@click.option(
    "--tune",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Try N sets of settings, and keep the one that is best on validation data.",
)
@options.force
def train(name: str, data: tuple[Path, ...], output: Path, **given: Any) -> None:
    """Train a model on datasets, or on samples that recipes simulate. If it is interrupted, the same command resumes.

    MODEL is a name from `fiberhil list models`. With --json, that command also lists the settings that --set changes.

    DATA is one or more datasets, or one or more recipes. A recipe is a name from `fiberhil list recipes` or a TOML file.
    Its samples are simulated as they are needed, and never stored.
    """
    from fiberhil.jobs.recipes import is_recipe

    model = fiberhil.train(name, data, output, **given)
    next_step = f"fiberhil evaluate {output} {data[-1]}"
    if is_recipe(data[-1]):
        generating = f"fiberhil generate {data[-1]} -o test.h5"
        if set(given["settings"]) - set(type(model.settings).model_fields):
            generating += ", with the same --set for the recipe"
        next_step = f"{generating}, and then fiberhil evaluate {output} test.h5"
    print_line(f"Saved {model.name}, {model.parameters:,} parameters, to {output}. Next: {next_step}")

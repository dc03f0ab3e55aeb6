"""`fiberhil train`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import (
    print_line,
)


@click.command()
@click.argument("name", metavar="MODEL")
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="FOLDER", help="Where the model is saved."
)
@options.epochs
@click.option("--seed", type=click.IntRange(0, 2**53), default=0, help="[default: 0]")
@options.device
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
    help="Go on from this network, or the shipped trace-net.",
)
@click.option(
    "--tune",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Try N settings, and keep the best on validation data.",
)
@options.force
def train(name: str, data: tuple[Path, ...], output: Path, **given: Any) -> None:
    """Train a model on one or more datasets. If interrupted, the same command resumes.

    `fiberhil list models` names the models, and with --json their settings.
    """
    model = fiberhil.train(name, data, output, **given)
    print_line(
        f"Saved {model.name}, {model.parameters:,} parameters, to {output}. Next: fiberhil evaluate {output} {data[-1]}"
    )

"""`fiberhil evaluate`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_result
from fiberhil.reports.progress import say


@click.command()
@click.argument("model", type=options.PATH)
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--split",
    type=click.Choice(["test", "validation", "train", "all"], case_sensitive=False),
    default="test",
    help="Which samples to score.  [default: test]",
)
@click.option(
    "--classes",
    multiple=True,
    metavar="A,B",
    help="Score only these classes. For your own model, they also name its columns, in order.",
)
@click.option(
    "--trained-on",
    multiple=True,
    type=options.PATH,
    metavar="FILE",
    help="A dataset that your own model was trained on. Its training links are left out of the score.",
)
@click.option("--report", type=options.PATH, metavar="FILE.html", help="Write a report with plots.")
@options.workers
@options.as_json
@options.force
def evaluate(model: Path, data: tuple[Path, ...], report: Path | None, as_json: bool, **given: Any) -> None:
    """Score a model, ours or your own, on a dataset's test split.

    MODEL is a folder that `fiberhil train` saved, a .npy file of probabilities, or FILE.py:NAME. That names your own
    function, torch module or fitted scikit-learn estimator.

    `fiberhil evaluate trace-net FOLDER` scores the shipped network against the event tables of your .sor files.
    """
    print_result(fiberhil.evaluate(model, data, report=report, **given), as_json)
    if report:
        say(f"Wrote {report}")

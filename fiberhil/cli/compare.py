"""`fiberhil compare`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_line, print_parts
from fiberhil.reports.progress import say


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--models",
    multiple=True,
    metavar="A,B",
    help="Names from `fiberhil list models`, saved models, FILE.py:NAME or .npy files.  "
    "[default: one of the paper's, a CNN and boosting]",
)
@click.option("--study", help="One of the papers' comparisons; see `fiberhil list studies`.")
@click.option(
    "--repeats", type=click.IntRange(1, 1000), help="Seeds for each model.  [default: 3, or the study's]"
)
@click.option("--seed", type=click.IntRange(0, 2**52), default=0, help="The first seed.  [default: 0]")
@click.option(
    "--real",
    multiple=True,
    type=options.PATH,
    metavar="FILE",
    help="A dataset of measurements. Train each model in four ways, and score on its test split.",
)
@options.epochs
@options.settings
@options.classes
@options.device
@options.workers
@options.scheduler
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE",
    help="Write the results, with each seed's: .csv, .md or .tex.",
)
@click.option(
    "--plot",
    type=options.PATH,
    metavar="FILE",
    help="Save the ROC curves of all the models: .png, .svg or .pdf.",
)
@options.as_json
@options.force
def compare(
    data: tuple[str, ...], models: tuple[str, ...], workers: int | None, as_json: bool, **given: Any
) -> None:
    """Train and score several models over several seeds. If it is interrupted, the same command resumes.

    One of our models by its name, or an unfitted scikit-learn estimator, is trained with each seed. Anything else that
    `fiberhil evaluate` takes is scored once, as it is.

    Each training has one thread. On a GPU, one runs at a time unless --workers says otherwise.
    """
    from fiberhil.core.values import json_ready
    from fiberhil.reports.comparison import parts_of

    # In `--models a b`, the names after the first arrive among the datasets.
    more_models = [word for word in data if models and _is_a_model(word)]
    paths = [Path(word) for word in data if word not in more_models]
    frame = fiberhil.compare(paths, [*models, *more_models], workers=workers or "auto", **given)
    if as_json:
        for row in frame.to_dict("records"):
            print_json(json_ready(row))
    else:
        for place, part in enumerate(parts_of(frame)):
            if place and isinstance(part, str):
                print_line()
            print_parts([part])
    for path in (given["output"], given["plot"]):
        if path:
            say(f"Wrote {path}")


def _is_a_model(word: str) -> bool:
    from fiberhil.jobs.given_models import names_a_model_file

    path = Path(word)
    return names_a_model_file(word) or not (path.suffix or path.exists())

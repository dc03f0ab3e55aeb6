"""`fiberhil compare`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import (
    print_json,
    print_parts,
)
from fiberhil.reports.progress import say
from fiberhil.reports.text import Table


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--models", multiple=True, metavar="A,B", help="[default: one of the paper's, a CNN and boosting]"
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
    help="Compare four ways of training on this dataset's test groups.",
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
    help="Write each seed's result too: .csv, .md or .tex.",
)
@options.as_json
@options.force
def compare(
    data: tuple[str, ...], models: tuple[str, ...], workers: int | None, as_json: bool, **given: Any
) -> None:
    """Train and score models over several seeds. If interrupted, the same command resumes.

    Each training has one thread. On a GPU, one runs at a time unless --workers says otherwise.
    """
    from fiberhil.core.values import json_ready
    from fiberhil.reports.comparison import summary_table

    # In `--models a b`, the names after the first arrive among the datasets.
    loose = [word for word in data if models and not Path(word).suffix and not Path(word).exists()]
    paths = [Path(word) for word in data if word not in loose]
    frame = fiberhil.compare(paths, [*models, *loose], workers=workers or "auto", **given)
    results = frame.to_dict("records")
    if as_json:
        for result in results:
            print_json(json_ready(result))
    else:
        header, rows = summary_table(results)
        print_parts([frame.attrs["caption"], Table(header, rows, "<" + ">" * (len(header) - 1))])
    if given["output"]:
        say(f"Wrote {given['output']}")

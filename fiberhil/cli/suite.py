"""`fiberhil suite`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_parts
from fiberhil.reports.text import Table

if TYPE_CHECKING:
    import pandas as pd

    from fiberhil.jobs.suite import Suite


@click.command()
@click.argument("name")
@click.option(
    "-o",
    "--output",
    "folder",
    type=options.PATH,
    default="data",
    metavar="FOLDER",
    help="The suite is kept in a folder of its own name within this one.  [default: data]",
)
@click.option(
    "--model",
    type=options.PATH,
    metavar="MODEL",
    help="Score this model on every test set: a folder that `fiberhil train` saved, or FILE.py:NAME.",
)
@options.as_json
def suite(name: str, folder: Path, model: Path | None, as_json: bool) -> None:
    """Build a benchmark suite, or check the one that is there, and score a model on it.

    NAME is one from `fiberhil list suites`. The files are datasets, for `train`, `evaluate` and your own code.
    """
    from fiberhil.jobs.suite import suite as built_suite

    built = built_suite(name, folder)
    if model:
        _print_scores(built.name, built.evaluate(model), as_json)
    else:
        _print_files(built, as_json)


def _print_scores(suite_name: str, scores: "pd.DataFrame", as_json: bool) -> None:
    from fiberhil.core.values import json_ready
    from fiberhil.reports.results.scores import shown

    if as_json:
        print_json({"suite": suite_name, "tests": json_ready(scores.to_dict("index"))})
        return
    rows = []
    for figure, values in scores.dropna(axis=1, how="all").items():
        rows.append([str(figure), *map(shown, values.tolist())])
    print_parts([Table([suite_name, *scores.index], rows, "<" + ">" * len(scores))])


def _print_files(built: "Suite", as_json: bool) -> None:
    sets = {"train": built.train} | built.tests
    facts = {
        "suite": built.name,
        "license": built.license,
        "citation": built.citation,
        "generator": built.generator,
    }
    if as_json:
        print_json(facts | {"files": {set_name: str(dataset.path) for set_name, dataset in sets.items()}})
        return
    rows = []
    for dataset in sets.values():
        rows.append([str(dataset.path), f"{len(dataset):,}", dataset.description.recipe["question"]])
    lines = [f"{key.capitalize()}: {value}" for key, value in facts.items()]
    print_parts([*lines, "", Table(["file", "samples", "what it holds"], rows, "<><")])

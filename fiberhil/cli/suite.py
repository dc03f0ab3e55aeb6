"""`fiberhil suite`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_parts
from fiberhil.reports.text import Table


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
@options.as_json
def suite(name: str, folder: Path, as_json: bool) -> None:
    """Build a benchmark suite, or check the one that is there.

    NAME is one from `fiberhil list suites`. The files are datasets, for `train`, `evaluate` and your own code.
    """
    from fiberhil.jobs.suite import suite as built_suite

    built = built_suite(name, folder)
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

"""`fiberhil list`"""

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_parts
from fiberhil.jobs.catalog import TOPICS
from fiberhil.reports.text import Table


@click.command("list")
@click.argument("topic", metavar="|".join(TOPICS))
@options.as_json
def list_(topic: str, as_json: bool) -> None:
    """Show the names that other commands take."""
    from fiberhil.core.checks import one_of
    from fiberhil.core.values import json_ready

    rows = TOPICS[one_of("topic", topic, TOPICS)]()
    if as_json:
        for row in rows:
            print_json(json_ready(row))
        return
    # Lists and tables of settings would not fit in a cell, so only JSON has them.
    columns = [name for name, value in rows[0].items() if not isinstance(value, dict | tuple)]
    cells = []
    for row in rows:
        cells.append([row[name] for name in columns])
    print_parts([Table(columns, cells, "<" * len(columns))])

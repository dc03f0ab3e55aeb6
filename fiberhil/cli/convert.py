"""`fiberhil convert`"""

from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import batch_status, print_line, print_parts


@click.command()
@click.argument("sources", nargs=-1, required=True, type=options.PATH, metavar="SOURCE...")
@click.option("-o", "--output", type=options.PATH, required=True, help="A file, or a folder for several.")
@click.option(
    "--to",
    type=click.Choice(["csv", "sor", "h5", "gnpy"], case_sensitive=False),
    help="The format of the files in that folder. gnpy exports a twin.  [default: csv]",
)
@click.option(
    "--labels",
    type=options.PATH,
    metavar="FILE.csv",
    help="Build one dataset from the sources and this table of labels. A class may have any name.",
)
@click.option(
    "--window",
    type=click.IntRange(1, 100_000),
    default=40,
    help="With --labels, the polls in a window of telemetry.  [default: 40]",
)
@options.wavelength_nm
@options.pulse_width_ns
@click.option(
    "--origin",
    type=click.Choice(["measured", "simulated"], case_sensitive=False),
    help="Where the data came from, for files that do not state it.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**53), default=0, help="The seed of a dataset's splits.  [default: 0]"
)
@options.columns
@options.force
def convert(**given: Any) -> int:
    """Convert traces, telemetry and windows, or build a dataset from your own files.

    \b
    fiberhil convert trace.sor -o trace.csv
    fiberhil convert traces/ -o converted/ --to h5
    fiberhil convert OTDR_data.csv -o paper.h5
    fiberhil convert windows.h5 -o windows.csv
    fiberhil convert shards/ -o merged.h5
    fiberhil convert traces/ --labels labels.csv -o mine.h5
    fiberhil convert twin.toml -o amplifier.json --to gnpy
    """
    done = fiberhil.convert(**given)
    if done.dataset is not None:
        kind = done.dataset.description.kind
        print_line(f"Wrote {len(done.dataset):,} {kind} to {done.dataset.path}; errors: {len(done.errors)}")
        return int(bool(done.errors))
    print_parts(f"{source} -> {target}" for source, target in done.written.items())
    return batch_status(len(done.written), len(done.errors))

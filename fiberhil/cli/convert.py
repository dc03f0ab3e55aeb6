"""`fiberhil convert`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from fiberhil.cli import options


@dataclass(frozen=True)
class Request:
    """The options of one call."""

    sources: tuple[Path, ...]
    output: Path
    to: str | None
    labels: Path | None
    window: int
    wavelength_nm: float | None
    pulse_width_ns: float | None
    origin: str | None
    seed: int
    force: bool


@click.command()
@click.argument("sources", nargs=-1, required=True, type=options.PATH, metavar="SOURCE...")
@click.option("-o", "--output", type=options.PATH, required=True, help="A file, or a folder for a batch.")
@click.option(
    "--to", type=click.Choice(["csv", "sor", "h5"], False), help="Format of a batch.  [default: csv]"
)
@click.option(
    "--labels",
    type=options.PATH,
    metavar="FILE.csv",
    help="Build a dataset from the sources and these labels.",
)
@click.option(
    "--window",
    type=click.IntRange(1, 100_000),
    default=40,
    help="Polls in a telemetry window.  [default: 40]",
)
@click.option("--wavelength-nm", type=float, help="For traces that do not state it, such as CSV.")
@click.option("--pulse-width-ns", type=float, help="For traces that do not state it.")
@click.option(
    "--origin", type=click.Choice(["measured", "simulated"], False), help="For files that do not state it."
)
@click.option(
    "--seed", type=click.IntRange(0, 2**53), default=0, help="Seed of a dataset's splits.  [default: 0]"
)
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
    """
    from fiberhil.cli import conversions

    return conversions.run(Request(**given))

"""`fiberhil fit`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_line, print_parts, save
from fiberhil.core.files import check_target


@click.command()
@click.argument("source", type=options.PATH, metavar="FILE")
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="TWIN.toml", help="The scenario to write."
)
@click.option(
    "--test",
    type=options.PATH,
    metavar="FILE",
    help="Further measurements of the amplifier, on which the twin is scored but not fitted.",
)
@click.option("--wavelength-nm", type=float, help="The wavelength, for a trace that does not state it.")
@click.option("--pulse-width-ns", type=float, help="The pulse width, for a trace that does not state it.")
@options.columns
@options.plot
@options.as_json
@options.force
def fit(source: Path, output: Path, plot: Path | None, as_json: bool, overwrite: bool, **given: Any) -> None:
    """Turn a real trace, or an amplifier's measured channel powers, into an editable scenario.

    That scenario is called a twin. FILE is an OTDR trace, a table of an amplifier's channel powers,
    or the recording of `fiberhil bench run twin-campaign`.
    """
    check_target(output, [".toml"], overwrite)
    check_target(plot, options.PLOT_SUFFIXES, overwrite)
    twin = fiberhil.fit(source, **given)
    twin.save(output, overwrite)
    if as_json:
        print_json(twin.to_dict())
    else:
        fault = "tap" if "link" in twin.tables else "pump1"
        print_line(f"Wrote {output}. Next: fiberhil simulate {output} --fault {fault} --plot {fault}.png")
        print_parts(twin.parts()[1:])
    save(twin, plot, overwrite)

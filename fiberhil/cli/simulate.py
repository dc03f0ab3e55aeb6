"""`fiberhil simulate`"""

from pathlib import Path
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_result, save
from fiberhil.core.files import check_target
from fiberhil.reports.progress import say


@click.command()
@click.argument("scenario", type=options.PATH, required=False)
@click.option(
    "--fault",
    multiple=True,
    metavar="NAME",
    help="A fault to add. Repeat it to combine faults. `fiberhil list faults` names them.",
)
@click.option(
    "--severity",
    "severity_db",
    type=float,
    multiple=True,
    metavar="DB",
    help="A fault's size in dB. For a fiber fault, that is its loss. Give it once for all faults, or once for each.",
)
@click.option("--gain-db", type=float, help="The amplifier's gain set point.  [default: 25]")
@click.option(
    "--input-dbm", type=float, help="The amplifier's input power, all channels together.  [default: -10]"
)
@click.option("--position-m", type=float, help="Where a fiber fault lies, from the start of the link.")
@click.option(
    "--branch",
    help="The PON branch of a fiber fault: 2 is port 2, and 2.3 is port 3 of the splitter behind it.",
)
@click.option(
    "--amplifier",
    type=int,
    help="In a line of amplifiers, the number of the one that has the fault. "
    "A span-loss lies in the span before it.  [default: 2]",
)
@click.option(
    "--ideal",
    is_flag=True,
    help="Leave out the noise. On a trace, also leave out ripple, ghosts and the receiver's effects.",
)
@click.option("--seed", type=click.IntRange(0, 2**53), default=0, help="The seed of the noise.  [default: 0]")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE",
    help="Write the telemetry or the trace, as .csv, .h5 or .sor. For a cable, name a folder.",
)
@options.plot
@options.as_json
@options.force
def simulate(output: Path | None, plot: Path | None, as_json: bool, overwrite: bool, **given: Any) -> None:
    """Simulate an amplifier, a line of amplifiers, an OTDR trace or a cable, with faults.

    SCENARIO is a TOML file, or the name of an example; `fiberhil list examples` names them.
    Without a scenario, the fault decides what is simulated: the default amplifier, or a 15 km link.
    """
    check_target(plot, options.PLOT_SUFFIXES, overwrite)
    run = fiberhil.simulate(**given)
    if run.own_suffixes:  # a cable takes a folder
        check_target(output, run.own_suffixes, overwrite)
    print_result(run, as_json)
    save(run, output, overwrite)
    if output and getattr(run, "transient", None):
        say(
            "That file holds the timeline, not the transient. For the transient, use --json, --plot or `fiberhil loop`."
        )
    save(run, plot, overwrite)
    if (output or plot) and hasattr(run, "ungrown_faults"):
        for note in run.ungrown_faults():
            say(note)

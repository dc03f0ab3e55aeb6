"""`fiberhil loop`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_result, save
from fiberhil.core.errors import ControllerError
from fiberhil.core.files import check_target

if TYPE_CHECKING:
    from fiberhil.reports.results.loop import LoopResult


@click.command()
@click.argument("scenario", type=options.PATH, required=False)
@click.option(
    "--controller",
    metavar="FILE.py:NAME",
    help="Your controller, as a Python function or class.  [default: fiberhil's own]",
)
@click.option(
    "--listen",
    metavar="[HOST:]PORT",
    help="Wait for a controller to connect to this port. The default host is loopback.",
)
@click.option("--serial", metavar="DEVICE", help="A microcontroller's serial port.")
@click.option("--baud", type=int, default=115_200, help="The serial port's baud rate.  [default: 115200]")
@click.option(
    "--set",
    "settings",
    multiple=True,
    callback=options.parse_settings,
    metavar="KEY=VALUE",
    help="An argument for the controller's class, or a gain of fiberhil's own controller. It can be repeated.",
)
@click.option("--period-us", type=float, help="The control period.  [default: the scenario's, or 10]")
@click.option(
    "--delay-us",
    type=float,
    help="The time from a reading until the answer reaches the pump drivers.  [default: the scenario's, or 2]",
)
@click.option(
    "--battery",
    is_flag=True,
    help="Run the standard set of drops and adds, in place of the scenario's [transient].",
)
@click.option(
    "--real-time", is_flag=True, help="Run no faster than real time, and count the periods that are late."
)
@click.option(
    "--timeout-s", type=float, default=5.0, help="The longest wait for the controller's answer.  [default: 5]"
)
@click.option("--ideal", is_flag=True, help="Leave out the noise and the quantization.")
@click.option("--seed", type=click.IntRange(0, 2**53), default=0, help="The seed of the noise.  [default: 0]")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE",
    help="Write every period's readings and commands, as .h5 or .csv.",
)
@options.plot
@options.as_json
@options.force
def loop(output: Path | None, plot: Path | None, as_json: bool, overwrite: bool, **given: Any) -> None:
    """Run your own controller against the simulated amplifier, and measure its transients.

    SCENARIO is a TOML file, or the name of an example such as `transient`. The event in its [transient] table is simulated.
    If there is no such table, a standard set of channel drops and adds, the battery, is run at several gains.

    \b
    To start from an example:
      fiberhil example pi_controller.py > pi.py
      fiberhil loop --controller pi.py:PI
    """
    check_target(output, (".h5", ".hdf5", ".csv"), overwrite)
    check_target(plot, options.PLOT_SUFFIXES, overwrite)

    def report(result: "LoopResult") -> None:
        print_result(result, as_json)
        save(result, output, overwrite)
        save(result, plot, overwrite)

    try:
        result = fiberhil.close_loop(**given)
    except (ControllerError, KeyboardInterrupt) as error:
        so_far = getattr(error, "result", None)
        if so_far:
            report(so_far)
        raise
    report(result)

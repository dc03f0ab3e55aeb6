"""`fiberhil monitor`"""

from contextlib import closing
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_json
from fiberhil.cli.stopping import until_stopped


@click.command()
@click.argument("bench", type=options.PATH, metavar="FILE.toml")
@click.option(
    "--state",
    type=options.PATH,
    metavar="FOLDER",
    help="Where baselines, alarms and unsent posts are kept.  [default: a folder among your own data]",
)
@click.option(
    "--accept",
    multiple=True,
    metavar="NAME",
    help="Record a repair or swap of this amplifier or fiber, or a planned change of channels on this line, and "
    "exit. A running monitor takes it at once. On a bench, the names are edfa and otdr.",
)
@click.option(
    "--webhook",
    metavar="URL",
    help="Post each alarm here as JSON. Put a URL that holds a secret in FIBERHIL_WEBHOOK_URL instead, and a "
    "bearer token in FIBERHIL_WEBHOOK_TOKEN.",
)
@click.option("--metrics-port", type=int, metavar="N", help="Serve metrics to Prometheus on this port.")
@click.option("--metrics-host", metavar="ADDRESS", help="The address to serve them on.  [default: 127.0.0.1]")
@click.option(
    "--interval-s", type=float, help="From one poll to the next.  [default: 10, or as the network file says]"
)
@click.option("--polls", type=click.IntRange(1), help="Stop after so many polls of each.  [default: never]")
@click.option(
    "--limits", type=options.PATH, metavar="FILE", help="Alarm limits; see `fiberhil example limits`."
)
@click.option(
    "--traces",
    type=options.PATH,
    metavar="FOLDER",
    help="Where each alarm's trace is kept.  [default: alarms for a bench, and the state folder for a network]",
)
@click.option("--model", type=options.PATH, metavar="FOLDER", help="A trace-net in place of the shipped one.")
@click.option(
    "--reference",
    type=options.PATH,
    metavar="FILE",
    help="For a bench: the healthy trace, whose settings are used, or the amplifier's healthy telemetry.  "
    "[default: the first healthy polls]",
)
@click.option(
    "--scenario",
    type=options.PATH,
    metavar="FILE",
    help="For a bench: the link, to name the branch behind a change.",
)
@click.option("--wavelength-nm", type=click.IntRange(800, 1700), help="For a bench.  [default: 1550]")
@click.option("--pulse-width-ns", type=click.IntRange(1, 50_000), help="For a bench.  [default: 100]")
@click.option(
    "--range-km", type=float, help="For a bench. The OTDR takes its next longer range.  [default: 20]"
)
@click.option("--averaging-s", type=click.IntRange(1, 9999), help="For a bench.  [default: 10]")
@options.log
def monitor(**given: Any) -> None:
    """Watch amplifiers and fibers, and print each alarm as a JSON line when it is raised and when it clears.

    FILE.toml is a network file, or a bench file with an OTDR or an amplifier. `fiberhil example network` prints one.
    Baselines and standing alarms are kept on disk, so a restart forgets nothing.
    """
    with until_stopped(), closing(fiberhil.monitor(**given)) as alarms:
        for alarm in alarms:
            print_json(alarm)

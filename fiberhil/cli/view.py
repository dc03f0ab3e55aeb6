"""`fiberhil view`"""

import sys
import time
from typing import Any

import click

import fiberhil
from fiberhil.cli import options
from fiberhil.cli.output import print_line
from fiberhil.cli.stopping import until_stopped
from fiberhil.reports.progress import say


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@click.option(
    "--job",
    type=options.PATH,
    metavar="FILE.toml",
    help="The job file, to which corrections are saved.  [default: job.toml beside the traces]",
)
@click.option(
    "--reference",
    type=options.PATH,
    metavar="PATH",
    multiple=True,
    help="An earlier trace to compare with, or a folder of them.",
)
@click.option(
    "--cable/--files",
    default=None,
    help="Treat the folders as one cable, or as separate files.  [default: a cable if you give two folders, or a job "
    "file that describes one]",
)
@options.launch_lead_m
@options.receive_lead_m
@options.pulse_width_ns
@options.wavelength_nm
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=0,
    help="The port to listen on, at 127.0.0.1.  [default: any free port]",
)
@click.option(
    "--browser/--no-browser",
    default=None,
    help="Open the viewer in a browser.  [default: only if run from a terminal]",
)
def view(browser: bool | None, **given: Any) -> None:
    """Look at traces or a cable in the browser.

    There you can zoom, measure with markers, and correct the events. Each PATH is a trace, or a folder of traces.
    The first line of output is the address to open. Ctrl-C stops the viewer.
    """
    if browser is None:
        browser = sys.stdout.isatty()
    with fiberhil.view(**given) as viewer, until_stopped():
        print_line(viewer.address)
        say(f"Corrections are saved to {viewer.job_file} as you make them. Press Ctrl-C to stop.")
        if browser:
            viewer.open_browser()
        while True:
            time.sleep(3600)

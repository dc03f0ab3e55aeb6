"""`fiberhil diagnose`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from fiberhil.cli import options


@dataclass(frozen=True)
class Request:
    """The options of one call. `overrides` holds what the user knows better than the trace files."""

    paths: tuple[Path, ...]
    reference: Path | None
    model: Path | None
    scenario: Path | None
    limits: Path | None
    expected_length_m: float | None
    output: Path | None
    report: Path | None
    as_json: bool
    force: bool
    overrides: dict[str, float]


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@click.option(
    "--reference",
    type=options.PATH,
    metavar="PATH",
    help="An earlier trace or a folder of them, or an amplifier's healthy telemetry or probe.",
)
@click.option(
    "--model",
    type=options.PATH,
    metavar="FOLDER",
    help="A saved model of telemetry, or of windows to apply along traces.",
)
@click.option(
    "--scenario",
    type=options.PATH,
    metavar="FILE",
    help="The link's scenario, to name the branches behind a change; or the amplifier's design or twin.",
)
@click.option(
    "--limits", type=options.PATH, metavar="FILE", help="Pass and fail limits; see `fiberhil example limits`."
)
@click.option("--expected-length-m", type=float, help="A shorter link is a break.")
@click.option(
    "--launch-lead-m", type=float, help="Fiber before the link, in place of what the file declares."
)
@click.option("--receive-lead-m", type=float, help="Fiber after the link.")
@click.option("--group-index", type=float, help="In place of the file's.")
@click.option("--pulse-width-ns", type=float, help="In place of the file's; CSV has none.")
@click.option("--wavelength-nm", type=float, help="In place of the file's; CSV has none.")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="Write the results: .csv or .json.")
@click.option(
    "--report",
    type=options.PATH,
    metavar="FILE.html",
    help="Write a report of traces, with plots and link maps.",
)
@options.as_json
@options.force
def diagnose(**given: Any) -> int:
    """Find and judge the events of OTDR traces, or name an amplifier's fault from its telemetry.

    Each PATH is a trace, a telemetry file, a bench recording, or a folder of them.
    """
    from fiberhil.cli import diagnose_files

    names = ("launch_lead_m", "receive_lead_m", "group_index", "pulse_width_ns", "wavelength_nm")
    overrides = {name: value for name in names if (value := given.pop(name)) is not None}
    return diagnose_files.run(Request(**given, overrides=overrides))

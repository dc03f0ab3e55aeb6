"""Options that several commands share."""

from pathlib import Path
from typing import Any

import click

from fiberhil.core.errors import InputError

PATH = click.Path(path_type=Path, readable=False)
PLOT_SUFFIXES = (".png", ".svg", ".pdf")

force = click.option("--force", "overwrite", is_flag=True, help="Overwrite existing files.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, with one object on each line.")
job = click.option(
    "--job",
    type=PATH,
    metavar="FILE.toml",
    help="A job file, with what you know about the fibers and your edits to events. See `fiberhil example job`.",
)
launch_lead_m = click.option(
    "--launch-lead-m",
    type=float,
    help="Length of the launch lead before the link. Overrides what the file declares.",
)
receive_lead_m = click.option(
    "--receive-lead-m", type=float, help="Length of the receive lead after the link."
)
pulse_width_ns = click.option(
    "--pulse-width-ns",
    type=float,
    help="The trace's pulse width, for a CSV file or to override the file's own.",
)
wavelength_nm = click.option(
    "--wavelength-nm",
    type=float,
    help="The trace's wavelength, for a CSV file or to override the file's own.",
)
limits = click.option(
    "--limits",
    type=PATH,
    metavar="FILE",
    help="A file of pass and fail limits. See `fiberhil example limits`.",
)
plot = click.option("--plot", type=PATH, metavar="FILE", help="Save a plot: .png, .svg or .pdf.")
epochs = click.option(
    "--epochs",
    type=click.IntRange(1),
    help="Train a network for at most this many epochs.  [default: the model's own]",
)
device = click.option(
    "--device",
    default="auto",
    help="Where networks run: cpu, cuda, cuda:N or mps.  [default: the best available]",
)
bench_file = click.argument("bench", type=PATH, metavar="BENCH.toml")
log = click.option(
    "--log", type=PATH, metavar="FILE", help="Append every command and reply to this file, as JSON lines."
)
classes = click.option(
    "--classes", multiple=True, metavar="A,B", help="Use only the samples of these classes."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster: tcp://HOST:PORT, or a scheduler file."
)
workers = click.option(
    "--workers", type=click.IntRange(1, 1024), help="Number of processes.  [default: one for each core]"
)


def parse_settings(
    _context: click.Context, _option: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, Any]:
    """Turn each KEY=VALUE of `--set` into an entry. A value is read as TOML if it can be, and otherwise as text."""
    import tomllib

    from fiberhil.core.checks import fold

    parsed: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as key=value, such as learning_rate=0.003")
        try:
            value = tomllib.loads(f"value = {text.lower()}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()
        parsed[fold(key)] = value
    return parsed


settings = click.option(
    "--set",
    "settings",
    multiple=True,
    callback=parse_settings,
    metavar="KEY=VALUE",
    help="Change a setting of the model or recipe. Repeat it to change several.",
)


def _parse_columns(
    _context: click.Context, _option: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, str]:
    """Turn each NAME=HEADER of `--column` into an entry. Several headers for `unit` are joined into one name."""
    columns: dict[str, str] = {}
    for assignment in assignments:
        name, _, header = assignment.partition("=")
        if not (name and header):
            raise InputError(f"--column {assignment}: write it as NAME=HEADER, such as pd1_dbm=InputPower")
        if name == "unit" and name in columns:
            header = f"{columns[name]}+{header}"
        columns[name] = header
    return columns


columns = click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_parse_columns,
    metavar="NAME=HEADER",
    help="Say which column of a table holds NAME, as in pd1_dbm=InputPower or unit=ID. Repeat it for several columns.",
)

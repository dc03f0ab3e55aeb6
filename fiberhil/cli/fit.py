"""`fiberhil fit`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.core.errors import InputError


@click.command()
@click.argument("source", type=options.PATH, metavar="FILE")
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="TWIN.toml", help="The scenario to write."
)
@click.option(
    "--test", type=options.PATH, metavar="FILE", help="More records of the amplifier, to score its twin on."
)
@click.option("--wavelength-nm", type=float, help="For a trace that does not state it.")
@click.option("--pulse-width-ns", type=float, help="For a trace that does not state it.")
@options.plot
@options.as_json
@options.force
def fit(
    source: Path,
    output: Path,
    test: Path | None,
    wavelength_nm: float | None,
    pulse_width_ns: float | None,
    plot: Path | None,
    as_json: bool,
    force: bool,
) -> None:
    """Turn a real trace, or an amplifier's measured channel powers, into an editable scenario."""
    from fiberhil.cli import fit_work
    from fiberhil.core.trace import Trace
    from fiberhil.datasets.loading import load
    from fiberhil.formats.channel_csv import read_channels_or_trace, records_from
    from fiberhil.formats.records import TEXT_SUFFIXES

    options.check_target(output, [".toml"], force)
    options.check_target(plot, options.PLOT_SUFFIXES, force)
    request = fit_work.Request(source, output, plot, as_json, force)
    if (
        source.suffix.lower() in TEXT_SUFFIXES
        and "level_db" not in (table := read_channels_or_trace(source)).columns
    ):
        fit_work.amplifier(
            request, records_from(table), records_from(read_channels_or_trace(test)) if test else None
        )
    elif test:
        raise InputError("--test is for an amplifier's records")
    elif isinstance(trace := load(source), Trace):
        fit_work.link(request, trace, wavelength_nm, pulse_width_ns)
    else:
        raise InputError(f"{source} holds neither an OTDR trace nor channel powers")

"""`fiberhil fit`"""

from pathlib import Path

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_line, say
from fiberhil.core.errors import InputError


@click.command()
@click.argument("source", type=options.PATH, metavar="FILE")
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="TWIN.toml", help="The scenario to write."
)
@click.option("--wavelength-nm", type=float, help="For a trace that does not state it.")
@click.option("--pulse-width-ns", type=float, help="For a trace that does not state it.")
@options.plot
@options.as_json
@options.force
def fit(
    source: Path,
    output: Path,
    wavelength_nm: float | None,
    pulse_width_ns: float | None,
    plot: Path | None,
    as_json: bool,
    force: bool,
) -> None:
    """Turn a real trace into an editable scenario, link and instrument both."""
    import dataclasses

    from fiberhil.core.files import atomic_output
    from fiberhil.core.trace import Trace
    from fiberhil.datasets.loading import load
    from fiberhil.diagnosis.traces.analysis import Overrides, analyze
    from fiberhil.diagnosis.traces.twin import fit_twin
    from fiberhil.formats.toml import write_toml

    options.check_target(output, [".toml"], force)
    options.check_target(plot, options.PLOT_SUFFIXES, force)
    if not isinstance(trace := load(source), Trace):
        raise InputError(f"{source} is no OTDR trace")
    analysis = analyze(trace, Overrides(wavelength_nm=wavelength_nm, pulse_width_ns=pulse_width_ns))
    twin = fit_twin(analysis)
    with atomic_output(output, force) as temporary:
        write_toml(temporary, twin.tables)
    for note in analysis.notes:
        say(f"Note: {note}")
    if not twin.is_close:
        say("Note: the twin does not follow the trace well; look at --plot before you rely on it")
    if as_json:
        print_json({"file": str(source)} | twin.figures)
    else:
        print_line(f"Wrote {output}. Next: fiberhil simulate {output} --fault tap --plot tap.png")
        print_line(
            ", ".join(f"{name} {value:.3g}" for name, value in twin.figures.items() if value is not None)
        )
    if plot:
        from fiberhil.reports.figures import saved_figure
        from fiberhil.reports.trace import draw_overlay

        with saved_figure(plot, f"{source.name} and its twin", (12, 5.5), force) as figure:
            draw_overlay(
                figure,
                {
                    source.name: analysis.trace,
                    "twin": dataclasses.replace(analysis.trace, level_db=twin.level_db),
                },
            )

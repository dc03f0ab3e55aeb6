"""What `fiberhil fit` does with a trace, and with an amplifier's records."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.cli.output import print_json, print_line, say
from fiberhil.core.errors import about
from fiberhil.core.trace import Trace
from fiberhil.diagnosis.amplifiers.twin import check_covered, fit_amplifier
from fiberhil.diagnosis.traces.analysis import Overrides, analyze
from fiberhil.diagnosis.traces.twin import fit_twin
from fiberhil.formats.channel_csv import ChannelRecords
from fiberhil.formats.toml import write_toml
from fiberhil.reports.figures import saved_figure
from fiberhil.reports.residuals import draw_residuals
from fiberhil.reports.trace import draw_overlay


class Request(NamedTuple):
    source: Path
    output: Path
    plot: Path | None
    as_json: bool
    force: bool

    def finish(self, tables: dict[str, Any], figures: dict[str, Any], fault: str, comment: str = "") -> None:
        write_toml(self.output, tables, self.force, comment)
        if self.as_json:
            print_json({"file": str(self.source)} | figures)
        else:
            print_line(
                f"Wrote {self.output}. Next: fiberhil simulate {self.output} --fault {fault} --plot {fault}.png"
            )
            print_line(
                ", ".join(
                    f"{name} {value:.3g}" for name, value in figures.items() if isinstance(value, int | float)
                )
            )


def link(request: Request, trace: Trace, wavelength_nm: float | None, pulse_width_ns: float | None) -> None:
    analysis = analyze(trace, Overrides(wavelength_nm=wavelength_nm, pulse_width_ns=pulse_width_ns))
    twin = fit_twin(analysis)
    for note in (*analysis.doubts, *analysis.notes):
        say(f"Note: {note}")
    if not twin.is_close:
        say("Note: the twin does not follow the trace well; look at --plot before you rely on it")
    request.finish(twin.tables, twin.figures, "tap")
    if request.plot:
        name, copy = request.source.name, dataclasses.replace(analysis.trace, level_db=twin.level_db)
        with saved_figure(request.plot, f"{name} and its twin", (12, 5.5), request.force) as figure:
            draw_overlay(figure, {name: analysis.trace, "twin": copy})


def amplifier(request: Request, records: ChannelRecords, test: ChannelRecords | None) -> None:
    say(f"Fitting {len(records.names)} records of {len(records.frequency_thz)} channels")
    if test:
        with about("--test lies outside the twin's range, so fit records nearer to it"):
            check_covered(records, test)
    with about(request.source):
        twin = fit_amplifier(records)
    sets = {name: (one, twin.errors(one)[0]) for name, one in (("fit", records), ("test", test)) if one}
    figures = {f"{name}_mae_db": float(np.nanmean(np.abs(error_db))) for name, (_, error_db) in sets.items()}
    if twin.outliers:
        say(f"Left out as outliers: records {', '.join(twin.outliers)}")
    nominal = [name for name in twin.undetermined if not name.startswith("monitor.")]
    comment = (
        "Fitted to measured channel powers: [amplifier.calibration], and any pump or passive key below.\n"
        "Assumed: the gain range, coil lengths and stage 1 gain, scaled to the gains in use, and every key left out.\n"
        f"Nominal, as the records do not determine them: {', '.join(nominal) or 'none'}"
    )
    facts = {"outliers": twin.outliers, "parameters": twin.values, "undetermined": twin.undetermined}
    request.finish(twin.tables(), figures | facts, "pump1", comment)
    if request.plot:
        with saved_figure(
            request.plot, f"{request.source.name} and its twin", (14, 4.6), request.force
        ) as figure:
            draw_residuals(figure, sets)

"""What `inspect` prints and plots for each kind of file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.cli.output import number, print_json, print_line, print_table, say
from fiberhil.core.errors import InputError
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import StoredEvent, Trace
from fiberhil.datasets.loading import load
from fiberhil.datasets.paper_layout import copies
from fiberhil.datasets.store import SPLITS, Dataset
from fiberhil.datasets.summary import Summary, summarize
from fiberhil.formats.paper_csv import PaperRows


class Listing(NamedTuple):
    header: list[str]
    rows: list[list[Any]]
    align: str


@dataclass
class View:
    """A file's summary, as facts for JSON and as lines and tables for people."""

    path: Path
    title: str
    facts: dict[str, Any]
    parts: list[str | Listing] = field(default_factory=list)
    trace: Trace | None = None
    telemetry: Telemetry | None = None
    summary: Summary | None = None

    def show(self, as_json: bool) -> None:
        if as_json:
            return print_json({"file": str(self.path)} | self.facts)
        print_line(f"{self.path}: {self.title}")
        for part in self.parts:
            if isinstance(part, str):
                print_line(part)
            elif part.rows:
                print_line()
                print_table(*part)
        print_line()


def view_of(path: Path) -> View:
    record = load(path)
    if isinstance(record, Trace):
        return _trace(path, record)
    if isinstance(record, Telemetry):
        return _telemetry(path, record)
    if isinstance(record, PaperRows):
        return _paper_rows(path, record)
    with record:
        return _dataset(record)


def save_plot(views: list[View], path: Path, force: bool) -> None:
    from fiberhil.reports import trace
    from fiberhil.reports.figures import saved_figure

    first = views[0]
    title = f"{first.path.name}: {first.title}"
    if len(views) > 1:
        with saved_figure(path, f"{len(views)} OTDR traces", (12, 5.5), force) as figure:
            trace.draw_overlay(figure, {str(view.path): view.trace for view in views if view.trace})
    elif first.trace:
        with saved_figure(path, title, (12, 5.5), force) as figure:
            trace.draw_trace(figure, first.trace, trace.stored_marks(first.trace))
    elif first.telemetry:
        from fiberhil.reports.amplifier import draw_telemetry

        with saved_figure(path, title, (14, 11), force) as figure:
            draw_telemetry(figure, first.telemetry)
    elif first.summary:
        from fiberhil.reports.dataset import draw_dataset

        with Dataset(first.path) as dataset, saved_figure(path, title, (13, 9.5), force) as figure:
            draw_dataset(figure, dataset, first.summary)
    else:
        raise InputError(f"to plot {first.path}, first make a dataset of it with `fiberhil convert`")
    say(f"Wrote {path}")


def _trace(path: Path, trace: Trace) -> View:
    names = (
        "wavelength_nm",
        "pulse_width_ns",
        "spacing_m",
        "start_m",
        "group_index",
        "backscatter_db",
        "origin",
        "info",
        "notes",
    )
    decoded = ("reflective", "saturated", "source")
    facts = {"content": "trace", "points": len(trace.level_db)} | {
        name: getattr(trace, name) for name in names
    }
    facts["events"] = [
        event._asdict() | {name: getattr(event, name) for name in decoded} for event in trace.events
    ]
    settings = [
        f"{value:g} {unit}"
        for value, unit in ((trace.wavelength_nm, "nm"), (trace.pulse_width_ns, "ns"))
        if value
    ]
    title = ", ".join(["OTDR trace", *settings, f"origin {trace.origin}"])
    parts: list[str | Listing] = [
        f"{len(trace.level_db):,} points every {trace.spacing_m:.4g} m, "
        f"from {trace.start_m:z.1f} to {trace.distance_m[-1]:.1f} m"
    ]
    parts += [f"{name}: {text[:200]}" for name, text in trace.info.items()]
    parts += [f"Warning: {note}" for note in trace.notes]
    header = ["stored event", "position_m", "loss_db", "reflectance_db", "code", ""]
    parts.append(
        Listing(header, [_event(place, event) for place, event in enumerate(trace.events, 1)], ">>>><<")
    )
    return View(path, title, facts, parts, trace=trace)


def _event(place: int, event: StoredEvent) -> list[Any]:
    bound = ">" if event.saturated and event.reflectance_db else ""
    kind = "saturated" if event.saturated else "reflective" if event.reflective else "non-reflective"
    meaning = kind if event.source == "found" else f"{kind}, {event.source}"
    return [
        place,
        number(event.position_m, 2),
        number(event.loss_db, 3),
        bound + number(event.reflectance_db, 2),
        event.code,
        meaning,
    ]


def _telemetry(path: Path, telemetry: Telemetry) -> View:
    polls, duration_h = len(telemetry.time_s), float(telemetry.time_s[-1] - telemetry.time_s[0]) / 3600
    title = f"amplifier telemetry, {polls:,} polls over {duration_h:,.6g} h, origin {telemetry.origin}"
    facts = {"content": "telemetry", "origin": telemetry.origin, "polls": polls, "duration_h": duration_h}
    rows = [
        [name, *(f"{value:.6g}" for value in (series[0], series[-1], series.min(), series.max()))]
        for name, series in zip(telemetry.names, telemetry.values.T, strict=True)
    ]
    listing = Listing(["feature", "first", "last", "lowest", "highest"], rows, "<>>>>")
    return View(path, title, facts | {"feature_names": telemetry.names}, [listing], telemetry=telemetry)


def _paper_rows(path: Path, rows: PaperRows) -> View:
    counts = dict(zip(FIBER_CLASSES, np.bincount(rows.y, minlength=len(FIBER_CLASSES)).tolist(), strict=True))
    repeats = len(rows.y) - int(copies(rows).max()) - 1
    facts = {"content": "paper-windows", "rows": len(rows.y), "copies": repeats, "counts": counts}
    lines = [
        f"SNR {rows.snr_db.min():.3g} to {rows.snr_db.max():.3g} dB; {repeats:,} rows repeat an earlier one exactly",
        "Position, Reflectance and loss are not read, since they give the class away",
    ]
    listing = Listing(["class", "rows"], [list(item) for item in counts.items()], "<>")
    return View(path, f"{len(rows.y):,} windows in the layout of OTDR_data.csv", facts, [*lines, listing])


def _dataset(dataset: Dataset) -> View:
    about, summary = dataset.description, summarize(dataset)
    facts = {"content": "dataset", "complete": True, "shape": dataset.shape} | vars(about)
    facts |= {
        "counts": dict(zip(SPLITS, summary.counts.T, strict=True)),
        "groups": dict(zip(SPLITS, summary.groups, strict=True)),
        "shared_groups": summary.shared_groups,
        "ranges": summary.ranges,
    }
    rows = [[label, name, *summary.counts[label]] for label, name in enumerate(about.class_names)]
    rows += [["", "all", *summary.counts.sum(axis=0)], ["", "groups", *summary.groups]]
    seed = "" if about.seed is None else f", seed {about.seed}"
    spans = [[name, f"{low:.5g}", f"{high:.5g}"] for name, (low, high) in summary.ranges.items()]
    parts: list[str | Listing] = [
        f"Made by {about.recipe.get('recipe', 'an unknown recipe')}{seed}; complete, and its checksums match",
        f"Features: {', '.join(about.feature_names)}",
        Listing(["label", "class", *SPLITS], rows, "><>>>"),
        f"Groups in more than one split: {summary.shared_groups}",
        Listing(["known of each sample", "lowest", "highest"], spans, "<>>"),
    ]
    title = f"{len(dataset):,} {about.kind} of {' x '.join(map(str, dataset.shape[1:]))} values, origin {about.origin}"
    return View(dataset.path, title, facts, parts, summary=summary)

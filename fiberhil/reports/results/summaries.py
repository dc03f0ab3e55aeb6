"""What a file or a record holds, as `inspect` shows it."""

import time
from abc import abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.members import member_path
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import StoredEvent, Trace, Traces, TwoWayEvent
from fiberhil.datasets.contents import SPLITS
from fiberhil.datasets.paper_layout import copies
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.summary import DatasetCounts
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRACE_FACTS = (
    "wavelength_nm", "pulse_width_ns", "spacing_m", "start_m", "group_index", "backscatter_db", "origin", "info", "notes",
    "unix_time_s", "stored",
)  # fmt: skip
_LONGEST_TEXT = 200  # of a file's text fields, in characters
_STOPS_SHOWN = 5


@dataclass(frozen=True, repr=False)
class Summary(Result):
    """The base of all that `inspect` returns. `file` is None for a record that came from no file."""

    file: Path | None

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def _details(self) -> list[Part]: ...

    @abstractmethod
    def _facts(self) -> dict[str, Any]: ...

    @property
    def _heading(self) -> str:
        return f"{self.file.name}: {self.title}" if self.file else self.title

    def facts(self) -> dict[str, Any]:
        return {"file": self.file and str(self.file)} | self._facts()

    def parts(self) -> list[Part]:
        parts: list[Part] = [f"{self.file}: {self.title}" if self.file else self.title]
        for part in self._details():
            if isinstance(part, str):
                parts.append(part)
            elif part.rows:
                parts += ["", part]
        return [*parts, ""]


@dataclass(frozen=True, repr=False)
class TraceSummary(Summary):
    record: Trace

    @property
    def title(self) -> str:
        words = ["OTDR trace"]
        if self.record.wavelength_nm:
            words.append(f"{self.record.wavelength_nm:g} nm")
        if self.record.pulse_width_ns:
            words.append(f"{self.record.pulse_width_ns:g} ns")
        return ", ".join([*words, f"origin {self.record.origin}"])

    def _facts(self) -> dict[str, Any]:
        trace = self.record
        events = []
        for event in trace.events:
            meaning_of_code = {
                "reflective": event.reflective,
                "saturated": event.saturated,
                "source": event.source,
            }
            events.append(event._asdict() | meaning_of_code)
        settings = {name: getattr(trace, name) for name in _TRACE_FACTS}
        return {"content": "trace", "points": len(trace.level_db)} | settings | {"events": events}

    def rows(self) -> Rows:
        """Return the event table that the file stores."""
        return list(StoredEvent._fields), list(map(list, self.record.events))

    def _details(self) -> list[Part]:
        trace = self.record
        details: list[Part] = [
            f"{len(trace.level_db):,} points every {trace.spacing_m:.4g} m, "
            f"from {trace.start_m:z.1f} to {trace.distance_m[-1]:.1f} m"
        ]
        for name, text in trace.info.items():
            details.append(f"{name}: {text[:_LONGEST_TEXT]}")
        if trace.unix_time_s:
            details.append(f"date: {datetime.fromtimestamp(trace.unix_time_s, UTC):%Y-%m-%d %H:%M:%S} UTC")
        for name, value in trace.stored.items():
            if name.endswith(("_s", "_db", "blocks")):
                details.append(f"{name}: {value}")
        details += [f"Warning: {note}" for note in trace.notes]

        header = ["stored event", "position_m", "loss_db", "reflectance_db", "code", ""]
        rows = [[place, *_event_cells(event)] for place, event in enumerate(trace.events, start=1)]
        return [*details, Table(header, rows, ">>>><<")]

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.marks import stored_marks
        from fiberhil.reports.trace import draw_whole

        draw_whole(axes, self.record, stored_marks(self.record))


@dataclass(frozen=True, repr=False)
class TracesSummary(Summary):
    record: Traces

    @property
    def title(self) -> str:
        return f"{len(self.record)} OTDR traces: {', '.join(self.record)}"

    def _summaries(self) -> list[TraceSummary]:
        return [
            TraceSummary(self.file and member_path(self.file, name), trace)
            for name, trace in self.record.items()
        ]

    def _facts(self) -> dict[str, Any]:
        return {
            "content": "traces",
            "traces": [trace_summary.facts() for trace_summary in self._summaries()],
            "two_way": [event._asdict() for event in self.record.two_way],
        }

    def rows(self) -> Rows:
        """Return the two-way table that the file stores."""
        return list(TwoWayEvent._fields), list(map(list, self.record.two_way))

    def _details(self) -> list[Part]:
        details: list[Part] = [""]
        for trace_summary in self._summaries():
            details += trace_summary.parts()
        rows = []
        for event in self.record.two_way:
            losses = [number(loss_db, 3) for loss_db in (event.loss_db, event.from_a_db, event.from_b_db)]
            rows.append([number(event.wavelength_nm, 0), number(event.position_m, 2), *losses])
        if rows:
            details += [
                "The two-way table that the file stores:",
                Table(list(TwoWayEvent._fields), rows, ">>>>>"),
            ]
        return details

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.trace import draw_overlay

        draw_overlay(axes, dict(self.record))


def save_overlay(summaries: list[TraceSummary], path: Path, overwrite: bool) -> None:
    """Plot several traces over each other."""
    from fiberhil.reports.figures import saved_figure
    from fiberhil.reports.trace import draw_overlay

    with saved_figure(path, f"{len(summaries)} OTDR traces", (12, 5.5), overwrite) as figure:
        draw_overlay(figure.subplots(), {str(summary.file): summary.record for summary in summaries})


def _event_cells(event: StoredEvent) -> list[str]:
    reflectance = number(event.reflectance_db, 2)
    meaning = "reflective" if event.reflective else "non-reflective"
    if event.saturated:
        meaning = "saturated"
        if reflectance:
            reflectance = f">{reflectance}"
    if event.source != "found":
        meaning += f", {event.source}"
    return [number(event.position_m, 2), number(event.loss_db, 3), reflectance, event.code, meaning]


@dataclass(frozen=True, repr=False)
class TelemetrySummary(Summary):
    record: Telemetry

    @property
    def title(self) -> str:
        polls = len(self.record.time_s)
        return f"amplifier telemetry, {polls:,} polls over {self._duration_h:,.6g} h, origin {self.record.origin}"

    @property
    def _duration_h(self) -> float:
        return float(self.record.time_s[-1] - self.record.time_s[0]) / 3600

    def _facts(self) -> dict[str, Any]:
        return {
            "content": "telemetry",
            "origin": self.record.origin,
            "polls": len(self.record.time_s),
            "duration_h": self._duration_h,
            "feature_names": self.record.names,
        }

    def rows(self) -> Rows:
        rows = []
        for name in self.record.names:
            values = self.record.having(name)[name]
            if len(values):
                rows.append([name, values[0], values[-1], values.min(), values.max()])
        return ["feature", "first", "last", "lowest", "highest"], rows

    def _details(self) -> list[Part]:
        header, rows = self.rows()
        cells = []
        for name, *values in rows:
            cells.append([name] + [f"{value:.6g}" for value in values])
        return [Table(header, cells, "<>>>>"), *self.record.notes]

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_currents

        draw_currents(axes, self.record)

    def _save_plot(self, path: Path, overwrite: bool) -> None:
        from fiberhil.reports.amplifier import draw_telemetry
        from fiberhil.reports.figures import saved_figure

        with saved_figure(path, self._heading, (14, 11), overwrite) as figure:
            draw_telemetry(figure, self.record)


@dataclass(frozen=True, repr=False)
class AmplifiersSummary(Summary):
    record: Amplifiers

    @property
    def title(self) -> str:
        return f"telemetry of {len(self.record.units) + len(self.record.unreadable)} amplifiers"

    def _facts(self) -> dict[str, Any]:
        header, rows = self.rows()
        return {"content": "telemetry", "units": [dict(zip(header, row, strict=True)) for row in rows]}

    def rows(self) -> Rows:
        rows = []
        for telemetry in self.record.units:
            rows.append(
                [
                    telemetry.unit,
                    len(telemetry.time_s),
                    ", ".join(telemetry.names),
                    ". ".join(telemetry.notes),
                ]
            )
        for name, reason in self.record.unreadable:
            rows.append([name, 0, "", reason])
        return ["unit", "polls", "features", "notes"], rows

    def _details(self) -> list[Part]:
        return [Table(*self.rows(), "<><<").without_empty_columns()]

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_powers

        draw_powers(axes, self.record.units)


@dataclass(frozen=True, repr=False)
class PaperRowsSummary(Summary):
    record: PaperRows

    @property
    def title(self) -> str:
        return f"{len(self.record.y):,} windows in the layout of OTDR_data.csv"

    def _facts(self) -> dict[str, Any]:
        return {
            "content": "paper-windows",
            "rows": len(self.record.y),
            "copies": self._repeated_rows(),
            "counts": self._rows_by_class(),
        }

    def _repeated_rows(self) -> int:
        return len(self.record.y) - len(np.unique(copies(self.record)))

    def _rows_by_class(self) -> dict[str, int]:
        counts = np.bincount(self.record.y, minlength=len(FIBER_CLASSES)).tolist()
        return dict(zip(FIBER_CLASSES, counts, strict=True))

    def rows(self) -> Rows:
        return ["class", "rows"], [[name, count] for name, count in self._rows_by_class().items()]

    def _details(self) -> list[Part]:
        snr_db = self.record.snr_db
        repeats = self._repeated_rows()
        return [
            f"SNR {snr_db.min():.3g} to {snr_db.max():.3g} dB; {repeats:,} rows repeat an earlier one exactly",
            "Position, Reflectance and loss are not read, since they give the class away",
            Table(*self.rows(), "<>"),
        ]

    def draw(self, axes: "Axes") -> None:
        raise InputError(f"to plot {self.file}, first make a dataset of it with `fiberhil convert`")


@dataclass(frozen=True, repr=False)
class DatasetSummary(Summary):
    """`counted` comes from reading, and so checking, all of the dataset."""

    record: Dataset
    counted: DatasetCounts

    @property
    def title(self) -> str:
        return self.record.title

    def _facts(self) -> dict[str, Any]:
        return {
            "content": "dataset",
            "complete": True,
            "shape": self.record.shape,
            **vars(self.record.description),
            "counts": dict(zip(SPLITS, self.counted.samples.T, strict=True)),
            "groups": dict(zip(SPLITS, self.counted.groups, strict=True)),
            "shared_groups": self.counted.shared_groups,
            "ranges": self.counted.ranges,
        }

    def rows(self) -> Rows:
        rows = []
        for label, name in enumerate(self.record.description.class_names):
            rows.append([label, name, *self.counted.samples[label]])
        return ["label", "class", *SPLITS], rows

    def _details(self) -> list[Part]:
        header, class_rows = self.rows()
        class_rows.append(["", "all", *self.counted.samples.sum(axis=0)])
        class_rows.append(["", "groups", *self.counted.groups])
        range_rows = []
        for name, (lowest, highest) in self.counted.ranges.items():
            range_rows.append([name, f"{lowest:.5g}", f"{highest:.5g}"])
        return [
            *self._provenance(),
            f"Features: {', '.join(self.record.description.feature_names)}",
            Table(header, class_rows, "><>>>"),
            f"Groups in more than one split: {self.counted.shared_groups}",
            Table(["known of each sample", "lowest", "highest"], range_rows, "<>>"),
        ]

    def _provenance(self) -> list[str]:
        description = self.record.description
        made_by = description.recipe.get("recipe", "an unknown recipe")
        if description.seed is not None:
            made_by = f"{made_by}, seed {description.seed}"
        lines = [f"Made by {made_by}; complete, and its checksums match"]
        for key in ("suite", "set", "generator", "license", "citation"):
            if key in description.recipe:
                lines.append(f"{key.capitalize()}: {description.recipe[key]}")
        return lines

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.dataset import draw_counts

        draw_counts(axes, self.record.description.class_names, self.counted)

    def _save_plot(self, path: Path, overwrite: bool) -> None:
        from fiberhil.reports.dataset import draw_dataset
        from fiberhil.reports.figures import saved_figure

        with self.record, saved_figure(path, self._heading, (13, 9.5), overwrite) as figure:
            draw_dataset(figure, self.record, self.counted)


@dataclass(frozen=True, repr=False)
class UnfinishedSummary(Summary):
    """Work that is still being written, or was stopped.

    Attributes
    ----------
    items : what `done` and `planned` count: "points" or "samples".
    last_unix_s : when the work was last written to.
    stops : why a campaign has stopped, each time that it did.
    so_far : a summary of all the polls, of the last trace, or of the first shard.
    """

    items: str
    done: int
    planned: int | None
    last_unix_s: float
    stops: tuple[str, ...]
    so_far: Summary

    @property
    def title(self) -> str:
        planned = f"{self.planned:,}" if self.planned else "its"
        return f"unfinished, with {self.done:,} of {planned} {self.items}"

    def _facts(self) -> dict[str, Any]:
        return {
            "content": "unfinished work",
            "complete": False,
            "done": self.done,
            "planned": self.planned,
            "last_unix_time_s": self.last_unix_s,
            "stops": self.stops,
            "so_far": self.so_far.facts(),
        }

    def rows(self) -> Rows:
        return self.so_far.rows()

    def _details(self) -> list[Part]:
        stops = [f"Stopped once: {reason}" for reason in self.stops[-_STOPS_SHOWN:]]
        return [
            f"Last written {max(time.time() - self.last_unix_s, 0):,.0f} s ago",
            *stops,
            *self.so_far.parts()[:-1],
        ]

    def draw(self, axes: "Axes") -> None:
        self.so_far.draw(axes)

    def _save_plot(self, path: Path, overwrite: bool) -> None:
        self.so_far.save(path, overwrite)

"""How well a model does on data that it has not seen. docs/reference/scores.md defines every figure."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fiberhil.diagnosis.learning.evaluation import Evaluation

# A table of figures: the name of each row, and the row's values by the name of their column.
FigureTable = dict[str, dict[str, Any]]
_PAGE_SUFFIXES = (".html", ".htm")
_COUNTS_SHOWN_IF_ANY = ("unknown_samples", "trained_on_left_out")
_ERROR_WORDING = {"wanted": "missed", "extra": "not in the table", "end": "end not found"}


@dataclass(frozen=True, repr=False)
class Score(Result):
    """How well a classifier names the classes. `headline` holds the main figures, and `figures` all of them."""

    own_suffixes: ClassVar[tuple[str, ...]] = _PAGE_SUFFIXES

    title: str
    figures: dict[str, Any]
    evaluation: "Evaluation" = field(compare=False)

    @property
    def accuracy(self) -> float:
        return float(self.figures["accuracy"])

    @property
    def macro_f1(self) -> float:
        return float(self.figures["macro_f1"])

    @property
    def cross_entropy(self) -> float:
        return float(self.figures["cross_entropy"])

    @property
    def calibration_error(self) -> float:
        return float(self.figures["calibration_error"])

    @property
    def group_accuracy(self) -> float:
        """The accuracy when faults that look alike count as one."""
        return float(self.figures["group_accuracy"])

    @property
    def headline(self) -> dict[str, float]:
        """The main figures, flat, as a row for a table of results."""
        headline = {"samples": self.figures["samples"]} | _with_interval_and_guess(self.figures, "accuracy")
        for name in ("macro_f1", "calibration_error", "unknown_auroc", "known_flagged", "unknown_flagged"):
            headline[name] = self.figures[name]
        return headline

    def facts(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> Rows:
        """Return a row for each class."""
        per_class = self.figures["per_class"]
        rows = [[name, *row.values()] for name, row in per_class.items()]
        return ["class", *_columns(per_class)], rows

    def parts(self) -> list[Part]:
        figures = self.figures
        tables = {"class": figures["per_class"]}
        if "detection" in figures:
            heading = "stage 1" if figures["model"].startswith("two-stage") else "detection"
            tables[heading] = {
                "alarm if P(normal) < 0.5": figures["detection"],
                "trivial guess": figures["trivial"]["detection"],
            }
        tables["look-alike group, summed"] = figures["per_group"]
        tables["unknown kind"] = figures["per_unknown_kind"]
        return _parts(self.title, figures, tables)

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.evaluation import draw_confusion

        draw_confusion(axes, self.figures)

    def _save(self, path: Path, overwrite: bool) -> None:
        from fiberhil.reports.evaluation import write_report

        write_report(path, self.title, self.figures, self.evaluation, overwrite)


@dataclass(frozen=True, repr=False)
class DetectionScore(Result):
    """How well the events and ends of traces are found. `headline` holds the main figures, and `figures` all of them."""

    own_suffixes: ClassVar[tuple[str, ...]] = _PAGE_SUFFIXES

    title: str
    figures: dict[str, Any]

    @property
    def recall(self) -> float:
        return float(self.figures["recall"])

    @property
    def precision(self) -> float:
        return float(self.figures["precision"])

    @property
    def fiber_ends(self) -> float:
        return float(self.figures["fiber_ends"])

    @property
    def headline(self) -> dict[str, float]:
        """The main figures, flat, as a row for a table of results."""
        headline = {"samples": self.figures["samples"], "events": self.figures["events"]}
        headline |= _with_interval_and_guess(self.figures, "recall")
        headline |= _with_interval_and_guess(self.figures, "precision")
        for name in ("f1", "fiber_ends", "median_position_error_m", "median_loss_error_db"):
            headline[name] = self.figures[name]
        return headline

    def facts(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> Rows:
        """Return a row for each range of SNR and of pulse width, and for each kind of event."""
        columns: list[str] = []
        rows = []
        for condition, table in self.figures["by"].items():
            columns = _columns(table)
            for name, row in table.items():
                rows.append([condition, name, *row.values()])
        return ["by", "group", *columns], rows

    def parts(self) -> list[Part]:
        parts = _parts(self.title, self.figures, {})
        errors = []
        for error in self.figures.get("errors", ()):
            errors.append([error["file"], number(error["position_m"], 0), _ERROR_WORDING[error["what"]]])
        if errors:
            parts += ["", Table(["file", "position_m", "error"], errors, "<><")]
        return parts

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.evaluation import draw_detection

        draw_detection(axes, self.figures)

    def _save(self, path: Path, overwrite: bool) -> None:
        from fiberhil.reports.figures import inline_figure
        from fiberhil.reports.pages import write_page

        images: dict[str, str] = {}
        with inline_figure((9, 6), images, "Recall and precision") as figure:
            self.draw(figure.subplots())
        write_page(path, "detection.html", overwrite, title=self.title, images=images, tables=self)


def _with_interval_and_guess(figures: dict[str, Any], name: str) -> dict[str, float]:
    interval = figures["intervals"][name]
    return {
        name: figures[name],
        f"{name}_low": interval.low,
        f"{name}_high": interval.high,
        f"trivial_{name}": figures["trivial"][name],
    }


def _columns(table: FigureTable) -> list[str]:
    first_row = next(iter(table.values()))
    return list(first_row)


def _parts(title: str, figures: dict[str, Any], tables: dict[str, FigureTable]) -> list[Part]:
    """Return the title, the single figures, the given tables, and the tables by condition."""
    parts: list[Part] = [f"{title}: {figures['samples']:,} samples, origin {figures['origin']}"]
    parts += ["", _single_figures(figures)]
    for heading, table in (tables | figures["by"]).items():
        if not table:
            continue
        columns = _columns(table)
        cells = [[name, *map(shown, row.values())] for name, row in table.items()]
        parts += ["", Table([heading, *columns], cells, "<" + ">" * len(columns)).without_empty_columns()]
    return parts


def _single_figures(figures: dict[str, Any]) -> Table:
    """Return each figure that is one number, beside its interval and the trivial guess's figure."""
    rows = []
    for name, value in figures.items():
        is_number = isinstance(value, int | float) and not math.isnan(value)
        if not is_number or name == "samples" or (name in _COUNTS_SHOWN_IF_ANY and not value):
            continue
        interval_text = ""
        interval = figures["intervals"].get(name)
        if interval and not math.isnan(interval.low):
            interval_text = f"{shown(interval.low)} to {shown(interval.high)}"
        rows.append([name, shown(value), interval_text, shown(figures["trivial"].get(name))])
    return Table(["figure", "value", "95 % interval", "trivial guess"], rows, "<>>>").without_empty_columns()


def shown(value: float | None) -> str:
    """Format a figure for a table. One that the samples cannot give is left empty."""
    if value is None or math.isnan(value):
        return ""
    if isinstance(value, float) and value < 100:
        return f"{value:z.4f}"
    return f"{value:,.0f}"

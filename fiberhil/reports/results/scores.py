"""How well a model does on data that it has not seen."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Score(Result):
    """`figures` holds them all, by the names that docs/how-to/models.md defines. The main ones are attributes too."""

    title: str
    figures: dict[str, Any]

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
    def group_accuracy(self) -> float:
        """The accuracy when faults that look alike count as one."""
        return float(self.figures["group_accuracy"])

    def facts(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> Rows:
        """Return a row for each class."""
        classes = self.figures["per_class"]
        return ["class", *next(iter(classes.values()))], [
            [name, *row.values()] for name, row in classes.items()
        ]

    def parts(self) -> list[Part]:
        figures, tables = self.figures, {"class": self.figures["per_class"]}
        if "detection" in figures:
            heading = "stage 1" if figures["model"].startswith("two-stage") else "detection"
            tables[heading] = {"alarm if P(normal) < 0.5": figures["detection"]}
        return _parts(self.title, figures, tables | {"look-alike group, summed": figures["per_group"]})

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.evaluation import draw_confusion

        draw_confusion(axes, self.figures)


@dataclass(frozen=True, repr=False)
class DetectionScore(Result):
    """How many events and ends are found on traces. docs/how-to/diagnosis.md defines the `figures`."""

    own_suffixes: ClassVar[tuple[str, ...]] = (".html", ".htm")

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

    def facts(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> Rows:
        """Return a row for each range of SNR and of pulse width, and for each kind of event."""
        groups = [(by, name, row) for by, table in self.figures["by"].items() for name, row in table.items()]
        return ["by", "group", *groups[0][2]], [[by, name, *row.values()] for by, name, row in groups]

    def parts(self) -> list[Part]:
        wording = {"wanted": "missed", "extra": "not in the table", "end": "end not found"}
        errors = [
            [one["file"], number(one["position_m"], 0), wording[one["what"]]]
            for one in self.figures.get("errors", ())
        ]
        parts = _parts(self.title, self.figures, {})
        return [*parts, "", Table(["file", "position_m", "error"], errors, "<><")] if errors else parts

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


def _parts(title: str, figures: dict[str, Any], tables: dict[str, Any]) -> list[Part]:
    singles = {name: {"value": value} for name, value in figures.items() if isinstance(value, int | float)}
    del singles["samples"]
    parts: list[Part] = [f"{title}: {figures['samples']:,} samples, origin {figures['origin']}"]
    for heading, rows in ({"figure": singles} | tables | figures["by"]).items():
        columns = list(next(iter(rows.values())))
        cells = [[name, *map(_shown, row.values())] for name, row in rows.items()]
        parts += ["", Table([heading, *columns], cells, "<" + ">" * len(columns))]
    return parts


def _shown(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"{value:.4f}" if isinstance(value, float) and value < 100 else f"{value:,.0f}"

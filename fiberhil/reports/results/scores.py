"""How well a model does on data that it has not seen."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Score(Result):
    """`figures` holds them all, by the names that docs/models.md defines. The main ones are attributes too."""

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

"""A scenario fitted to a real trace or a real amplifier."""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.formats.channel_csv import ChannelRecords
from fiberhil.formats.toml import write_toml
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.otdr import LinkScenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Twin(Result):
    """`tables` is the scenario as TOML holds it, and `figures` says how near it comes."""

    own_suffixes: ClassVar[tuple[str, ...]] = (".toml",)

    file: Path | None
    tables: dict[str, Any]
    figures: dict[str, Any]
    notes: tuple[str, ...]

    @property
    @abstractmethod
    def scenario(self) -> LinkScenario | AmplifierScenario:
        """What `simulate` and `diagnose` take."""

    @property
    def _name(self) -> str:
        return self.file.name if self.file else "The record"

    def _numbers(self) -> dict[str, float]:
        return {name: value for name, value in self.figures.items() if isinstance(value, int | float)}

    def _comment(self) -> str:
        return ""

    def parts(self) -> list[Part]:
        figures = ", ".join(f"{name} {value:.3g}" for name, value in self._numbers().items())
        return [f"{self._name} and its twin", figures]

    def facts(self) -> dict[str, Any]:
        return {"file": self.file and str(self.file)} | self.figures

    def rows(self) -> Rows:
        return list(self._numbers()), [list(self._numbers().values())]

    def _save(self, path: Path, overwrite: bool) -> None:
        write_toml(path, self.tables, overwrite, self._comment())


@dataclass(frozen=True, repr=False)
class LinkTwin(Twin):
    """`level_db` is a shot of the twin, at the distances of `trace`."""

    trace: Trace
    level_db: Array

    @property
    def scenario(self) -> LinkScenario:
        return LinkScenario(**self.tables)

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.trace import draw_overlay

        draw_overlay(
            axes, {self._name: self.trace, "twin": dataclasses.replace(self.trace, level_db=self.level_db)}
        )


@dataclass(frozen=True, repr=False)
class AmplifierTwin(Twin):
    """`errors` holds the fitted and any test records, each with its measured less predicted gains."""

    errors: dict[str, tuple[ChannelRecords, Array]]

    @property
    def scenario(self) -> AmplifierScenario:
        return AmplifierScenario(**self.tables)

    def _comment(self) -> str:
        nominal = [name for name in self.figures["undetermined"] if not name.startswith("monitor.")]
        return (
            "Fitted to measured channel powers. Other layouts and coils may give the same gains.\n"
            "Assumed: the gain range, the limits, and every key left out.\n"
            f"Nominal, as the records do not determine them: {', '.join(nominal) or 'none'}"
        )

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.residuals import draw_errors

        draw_errors(axes, self.errors)
        axes.legend(markerscale=3)

    def _save_plot(self, path: Path, overwrite: bool) -> None:
        from fiberhil.reports.figures import saved_figure
        from fiberhil.reports.residuals import draw_residuals

        with saved_figure(path, f"{self._name} and its twin", (14, 4.6), overwrite) as figure:
            draw_residuals(figure, self.errors)

"""What `fit` returns: a twin, which is a scenario fitted to a real trace or a real amplifier."""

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
    """A fitted scenario. Saved as .toml, it is a scenario file.

    Attributes
    ----------
    file : the measurement that it was fitted to, or None if that was given as a record.
    tables : the scenario, in the form in which TOML holds it.
    figures : how closely the twin matches the measurement.
    notes : what the user should know about the fit.
    """

    own_suffixes: ClassVar[tuple[str, ...]] = (".toml",)

    file: Path | None
    tables: dict[str, Any]
    figures: dict[str, Any]
    notes: tuple[str, ...]

    @property
    @abstractmethod
    def scenario(self) -> LinkScenario | AmplifierScenario:
        """The twin as a scenario, which `simulate` and `diagnose` accept."""

    @property
    def _name(self) -> str:
        return self.file.name if self.file else "The record"

    def _numeric_figures(self) -> dict[str, float]:
        return {name: value for name, value in self.figures.items() if isinstance(value, int | float)}

    def _comment(self) -> str:
        """Return the comment at the top of the saved scenario."""
        return ""

    def parts(self) -> list[Part]:
        figures = [f"{name} {value:.3g}" for name, value in self._numeric_figures().items()]
        return [f"{self._name} and its twin", ", ".join(figures)]

    def facts(self) -> dict[str, Any]:
        file = str(self.file) if self.file else None
        return {"file": file} | self.figures

    def rows(self) -> Rows:
        """Return one row, with a column for each figure."""
        figures = self._numeric_figures()
        return list(figures), [list(figures.values())]

    def _save(self, path: Path, overwrite: bool) -> None:
        write_toml(path, self.tables, overwrite, self._comment())


@dataclass(frozen=True, repr=False)
class LinkTwin(Twin):
    """The twin of a link. `trace` is the measured trace, and `level_db` is the twin's trace at the same distances."""

    trace: Trace
    level_db: Array

    @property
    def scenario(self) -> LinkScenario:
        return LinkScenario(**self.tables)

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.trace import draw_overlay

        twin_trace = dataclasses.replace(self.trace, level_db=self.level_db)
        draw_overlay(axes, {self._name: self.trace, "twin": twin_trace})


@dataclass(frozen=True, repr=False)
class AmplifierTwin(Twin):
    """The twin of an amplifier.

    `errors` has an entry for the records that were fitted, and one for any that were held out as a test. Each holds
    those records, and their measured minus predicted gains [dB].
    """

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

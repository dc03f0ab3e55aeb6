"""A simulated cable."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fiberhil.core import files
from fiberhil.core.errors import InputError
from fiberhil.formats.records import write_record
from fiberhil.formats.sor import read_sor
from fiberhil.reports.results.base import PLOT_SUFFIXES, Result, Rows
from fiberhil.reports.text import Part, Table
from fiberhil.simulator.otdr.cable import CableScenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FOLDERS = ("from_a", "from_b")


@dataclass(frozen=True, repr=False)
class CableSimulation(Result):
    """Its traces are made as they are written, into a folder for each end."""

    scenario: CableScenario
    seed: int

    def rows(self) -> Rows:
        """Return a row for each fault."""
        rows: list[list[Any]] = [
            [one.fiber, one.kind, one.position_m, one.loss_db] for one in self.scenario.fault
        ]
        rows += [[one, f"crossed with {other}", None, None] for one, other in self.scenario.cable.crossed]
        return ["fiber", "fault", "position_m", "loss_db"], rows

    def parts(self) -> list[Part]:
        cable, (header, rows) = self.scenario.cable, self.rows()
        title = f"Simulated cable: {cable.fibers} fibers of {cable.length_m:,.0f} m, with {len(cable.closures_m)} closures"
        return [title, "", Table(header, rows, "><>>")] if rows else [title]

    def facts(self) -> dict[str, Any]:
        return self.scenario.model_dump(include={"cable", "fault"})

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.trace import draw_overlay

        numbers = sorted({1, *(fault.fiber for fault in self.scenario.fault)})
        draw_overlay(
            axes, {f"fiber {one}": self.scenario.link(one).shoot(self.seed).trace for one in numbers}
        )

    def save(self, path: Path, overwrite: bool) -> None:
        if path.suffix.lower() in (".json", *PLOT_SUFFIXES):
            return super().save(path, overwrite)
        if path.suffix:
            raise InputError(
                f"a cable is written to a folder, whose name has no ending such as {path.suffix}"
            )
        folder = path.absolute()
        files.check_folder(folder, overwrite, "a simulated cable", _FOLDERS.__contains__)
        # Only what a simulation wrote may be replaced: real shots can lie in folders of the same names.
        if other := next((one for one in folder.glob("*/*") if not _is_simulated(one)), None):
            raise InputError(f"{path} holds {other.name}, which is no simulated trace; choose another name")
        with files.writing(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
                for name, trace in self.scenario.shots(self.seed):
                    write_record(Path(scratch, "new", name), trace, False)
                files.replace_folder(Path(scratch, "new"), folder)


def _is_simulated(path: Path) -> bool:
    try:
        return read_sor(path).origin == "simulated"
    except InputError:
        return False

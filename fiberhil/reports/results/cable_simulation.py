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
    """A simulated cable. Its traces are computed only when it is saved, into a folder for each end."""

    scenario: CableScenario
    seed: int

    def rows(self) -> Rows:
        """Return a row for each fault, and for each pair of crossed fibers."""
        rows: list[list[Any]] = []
        for fault in self.scenario.fault:
            rows.append([fault.fiber, fault.kind, fault.position_m, fault.loss_db])
        for fiber, other_fiber in self.scenario.cable.crossed:
            rows.append([fiber, f"crossed with {other_fiber}", None, None])
        return ["fiber", "fault", "position_m", "loss_db"], rows

    def parts(self) -> list[Part]:
        cable = self.scenario.cable
        closure_count = len(cable.closures_m)
        title = f"Simulated cable: {cable.fibers} fibers of {cable.length_m:,.0f} m, with {closure_count} closures"
        header, rows = self.rows()
        if not rows:
            return [title]
        return [title, "", Table(header, rows, "><>>")]

    def facts(self) -> dict[str, Any]:
        return self.scenario.model_dump(include={"cable", "fault"})

    def draw(self, axes: "Axes") -> None:
        """Draw the first fiber, and each fiber that has a fault."""
        from fiberhil.reports.trace import draw_overlay

        faulty_fibers = {fault.fiber for fault in self.scenario.fault}
        traces = {}
        for fiber in sorted({1} | faulty_fibers):
            traces[f"fiber {fiber}"] = self.scenario.link(fiber).shoot(self.seed).trace
        draw_overlay(axes, traces)

    def save(self, path: Path, overwrite: bool) -> None:
        """Save JSON or a plot as any result does. A path with no ending is a folder for the traces."""
        if path.suffix.lower() in (".json", *PLOT_SUFFIXES):
            super().save(path, overwrite)
        elif path.suffix:
            raise InputError(
                f"a cable is written to a folder, whose name has no ending such as {path.suffix}"
            )
        else:
            _check_folder(path, overwrite)
            self._write_traces(path.absolute())

    def _write_traces(self, folder: Path) -> None:
        """Write all traces into a scratch folder, and then rename that into place."""
        with files.writing(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
                new_folder = Path(scratch, "new")
                for name, trace in self.scenario.shots(self.seed):
                    write_record(new_folder / name, trace)
                files.replace_folder(new_folder, folder)


def _check_folder(path: Path, overwrite: bool) -> None:
    """Allow replacing only what a simulation wrote. Real traces may lie in folders with the same names."""
    folder = path.absolute()
    files.check_folder(folder, overwrite, "a simulated cable", lambda name: name in _FOLDERS)
    for file in folder.glob("*/*"):
        if not _is_simulated(file):
            raise InputError(f"{path} holds {file.name}, which is no simulated trace; choose another name")


def _is_simulated(path: Path) -> bool:
    try:
        return read_sor(path).origin == "simulated"
    except InputError:
        return False

"""A simulated line of amplifiers."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.core.telemetry import Amplifiers
from fiberhil.formats.records import write_record
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table
from fiberhil.simulator.line import LineScenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class LineSimulation(Result):
    """`record` holds each amplifier's telemetry, and is written as one table."""

    own_suffixes: ClassVar[tuple[str, ...]] = (".csv",)

    scenario: LineScenario
    record: Amplifiers

    def rows(self) -> Rows:
        """Return a row for each amplifier, with its powers at the first poll and at the last."""
        rows = []
        for number, unit in enumerate(self.record.units, 1):
            faults = (
                f"{one.kind} {one.severity_db:g} dB" for one in self.scenario.fault if one.amplifier == number
            )
            powers_dbm = (
                round(float(unit[name][poll]), 2) for name in ("pd1_dbm", "pd4_dbm") for poll in (0, -1)
            )
            rows.append([unit.unit, *powers_dbm, ", ".join(faults)])
        return [
            "unit",
            "first_input_dbm",
            "last_input_dbm",
            "first_output_dbm",
            "last_output_dbm",
            "faults",
        ], rows

    def parts(self) -> list[Part]:
        title = f"Simulated line of {len(self.record.units)} amplifiers, over {self.scenario.timeline.duration_h:g} h"
        return [title, "", Table(*self.rows(), "<>>>><")]

    def facts(self) -> dict[str, Any]:
        header, rows = self.rows()
        return {"amplifiers": [dict(zip(header, row, strict=True)) for row in rows]}

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_powers

        draw_powers(axes, self.record.units)

    def _save(self, path: Path, overwrite: bool) -> None:
        write_record(path, self.record, overwrite)

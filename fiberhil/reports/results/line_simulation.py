"""A simulated line of amplifiers."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.core.telemetry import Amplifiers
from fiberhil.core.units import Array
from fiberhil.formats.records import write_record
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table
from fiberhil.simulator.line import LineScenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class LineSimulation(Result):
    """A simulated line. `record` holds each amplifier's telemetry, and is saved as one table."""

    own_suffixes: ClassVar[tuple[str, ...]] = (".csv",)

    scenario: LineScenario
    record: Amplifiers

    def rows(self) -> Rows:
        """Return a row for each amplifier, with its powers at the first poll and at the last."""
        header = [
            "unit",
            "first_input_dbm",
            "last_input_dbm",
            "first_output_dbm",
            "last_output_dbm",
            "faults",
        ]
        rows = []
        for amplifier_number, telemetry in enumerate(self.record.units, 1):
            inputs_dbm = _first_and_last(telemetry["pd1_dbm"])
            outputs_dbm = _first_and_last(telemetry["pd4_dbm"])
            faults = []
            for fault in self.scenario.fault:
                if fault.amplifier == amplifier_number:
                    faults.append(f"{fault.kind} {fault.severity_db:g} dB")
            rows.append([telemetry.unit, *inputs_dbm, *outputs_dbm, ", ".join(faults)])
        return header, rows

    def parts(self) -> list[Part]:
        duration_h = self.scenario.timeline.duration_h
        title = f"Simulated line of {len(self.record.units)} amplifiers, over {duration_h:g} h"
        header, rows = self.rows()
        return [title, "", Table(header, rows, "<>>>><")]

    def facts(self) -> dict[str, Any]:
        header, rows = self.rows()
        return {"amplifiers": [dict(zip(header, row, strict=True)) for row in rows]}

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_powers

        draw_powers(axes, self.record.units)

    def _save(self, path: Path, overwrite: bool) -> None:
        write_record(path, self.record, overwrite)


def _first_and_last(powers_dbm: Array) -> list[float]:
    return [round(float(powers_dbm[0]), 2), round(float(powers_dbm[-1]), 2)]

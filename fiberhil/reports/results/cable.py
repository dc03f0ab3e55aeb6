"""The acceptance of a whole cable."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.core.files import atomic_output
from fiberhil.diagnosis.job_writer import write_job
from fiberhil.diagnosis.traces.cables.acceptance import Fiber
from fiberhil.diagnosis.traces.cables.guesses import GuessedJob, guessed_job
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.fibers.joints import Joint, mean_splice_db
from fiberhil.formats.csv_writer import write_table
from fiberhil.reports.cable_tables import CableTables
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table, number, rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ERRORS_PER_FIBER = 5  # each fiber's row repeats the unreadable files; any more are only counted


@dataclass(frozen=True, repr=False)
class CableReport(CableTables, Result):
    """What `cable` returns. Each of its `fibers` has a `verdict` and `findings`, and its `layout` has the closures."""

    own_suffixes: ClassVar[tuple[str, ...]] = (".xlsx", ".csv", ".html", ".htm", ".toml")

    def guessed_job(self) -> GuessedJob:
        """Return the job, completed with the limits that were applied and with our guess for whatever it leaves out."""
        limits = self.limits.to_tables()
        del limits["format_version"]
        # The length moves to [cable]. As a limit it would also apply to a single trace, which includes the reels.
        length_m = limits.pop("expected_length_m", None)
        job = self.job.updated(limits=limits, cable=self.job.cable.updated(length_m=length_m))
        return guessed_job(job, self.layout, self.fibers)

    def parts(self) -> list[Part]:
        parts: list[Part] = [self.headline, "", self._table_of_fibers(), "", *self.remarks]
        for title, table in self.lists().items():
            if table.rows:
                parts += ["", f"{title}:", table]
            else:
                parts += ["", f"{title}: none"]
        return parts

    def _table_of_fibers(self) -> Table:
        length_name = f"length_{self.job.distance_unit}"
        header = ["fiber", "verdict", "nm", length_name, "total_loss_db", "orl_db", "worst_splice_db"]
        rows = []
        for fiber in self.fibers:
            for measurement in fiber.measurements:
                row = [
                    fiber.number,
                    self.verdict_label(fiber),
                    measurement.wavelength_nm,
                    number(self.length_in_unit(measurement), 0),
                    number(measurement.total_loss_db, 2),
                    number(measurement.orl_db, 1),
                    number(measurement.worst_splice_db, 3),
                ]
                rows.append(row)
        return Table(header, rows, "><>>>>>")

    def rows(self) -> Rows:
        """Return a row for each fiber and wavelength, with a column for each connector and closure."""
        header = [
            "fiber",
            "ribbon",
            "wavelength_nm",
            "verdict",
            "length_m",
            "total_loss_db",
            "orl_db",
            "directions",
        ]
        end_a, *closures, end_b = self.columns
        header.append(f"connector {end_a.name} at 0 m")
        for closure in closures:
            header.append(f"closure {closure.name} at {closure.position_m:.0f} m")
        header.append(f"connector {end_b.name} at {end_b.position_m:.0f} m")
        header += ["findings", "files", "not_checked"]

        rows = []
        for fiber in self.fibers:
            for measurement in fiber.measurements:
                rows.append(self._row(fiber, measurement))
        return header, rows

    def _row(self, fiber: Fiber, measurement: Measurement) -> list[Any]:
        losses_db = [rounded(cell.loss_db, 3) for cell in self.cells(fiber, measurement)]
        return [
            fiber.number,
            fiber.ribbon,
            measurement.wavelength_nm,
            fiber.verdict,
            rounded(measurement.length_m, 1),
            rounded(measurement.total_loss_db, 3),
            rounded(measurement.orl_db, 1),
            len(measurement.spans),
            *losses_db,
            ". ".join(map(str, fiber.findings)),
            ", ".join(span.shot.path.name for span in measurement.spans),
            ". ".join(self._not_checked_or_read(fiber)),
        ]

    def facts(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "length_m": self.layout.length_m,
            "closures_m": self.layout.closures_m,
            "closure_names": [closure.name or None for closure in self.layout.closures],
            "reels_m": self.layout.reels_m,
            "fibers": [self._fiber_facts(fiber) for fiber in self.fibers],
            "errors": self.errors,
            "not_checked": self._remarks_on_the_cable(),
        }

    def _remarks_on_the_cable(self) -> list[str]:
        return [*map(str, self.findings), *map(str, self.lost_edits)]

    def _not_checked_or_read(self, fiber: Fiber) -> list[str]:
        """Return what was not checked on a fiber, and the files that could not be read.

        Each fiber repeats those files, because a table of fibers has no other place for them.
        """
        lines = list(dict.fromkeys([*self.not_checked(fiber), *self._remarks_on_the_cable()]))
        lines += [f"Not read: {error}" for error in self.errors[:_MAX_ERRORS_PER_FIBER]]
        if len(self.errors) > _MAX_ERRORS_PER_FIBER:
            lines.append(f"Not read: {len(self.errors) - _MAX_ERRORS_PER_FIBER} more")
        return lines

    def _fiber_facts(self, fiber: Fiber) -> dict[str, Any]:
        return {
            "fiber": fiber.number,
            "files": [str(path) for path in fiber.files],
            "verdict": fiber.verdict,
            **self._totals_facts(fiber.main),
            "findings": [finding.to_dict() for finding in fiber.findings],
            "not_checked": self._not_checked_or_read(fiber),
            "splices": _joints_facts(fiber, "closure"),
            "connectors": _joints_facts(fiber, "connector"),
            "mid_span": _joints_facts(fiber, "mid-span"),
            "wavelengths": [self._totals_facts(measurement) for measurement in fiber.measurements],
            "breaks": [dig.to_dict() for dig in fiber.digs],
            "edits": [edit.to_dict() for edit in fiber.edits],
        }

    def _totals_facts(self, measurement: Measurement) -> dict[str, Any]:
        return {
            "wavelength_nm": measurement.wavelength_nm,
            "length_m": measurement.length_m,
            "total_loss_db": measurement.total_loss_db,
            "orl_db": measurement.orl_db,
            "attenuation_db_per_km": measurement.attenuation_db_per_km,
            "mean_splice_db": mean_splice_db(measurement.joints),
            "budget_db": self.budget_db(measurement),
        }

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.cable import draw_heat_map

        draw_heat_map(axes, self, self.fibers[0].main.wavelength_nm)

    def _save(self, path: Path, overwrite: bool) -> None:
        suffix = path.suffix.lower()
        if suffix == ".csv":
            header, rows = self.rows()
            with atomic_output(path, overwrite) as temporary:
                write_table(temporary, header, rows)
        elif suffix == ".toml":
            job, comment = self.guessed_job()
            write_job(job, path, overwrite, comment)
        elif suffix == ".xlsx":
            from fiberhil.reports.cable_sheet import write_workbook

            write_workbook(path, self, overwrite)
        else:
            from fiberhil.reports.cable import write_report

            write_report(path, self, overwrite)


def _joints_facts(fiber: Fiber, kind: str) -> list[dict[str, Any]]:
    facts = []
    for measurement in fiber.measurements:
        for joint in measurement.joints:
            if joint.kind == kind:
                facts.append(_joint_facts(joint, measurement.wavelength_nm))
    return facts


def _joint_facts(joint: Joint, wavelength_nm: int) -> dict[str, Any]:
    from_a, from_b = joint.readings
    return {
        "closure": joint.closure,
        "name": joint.name if joint.closure else None,
        "position_m": joint.position_m,
        "wavelength_nm": wavelength_nm,
        "loss_db": joint.loss_db if joint.is_two_way else None,
        "from_a_db": from_a.loss_db if from_a else None,
        "from_b_db": from_b.loss_db if from_b else None,
        "reflectance_db": joint.reflectance_db,
    }

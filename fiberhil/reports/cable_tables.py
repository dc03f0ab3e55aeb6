"""A cable's acceptance as the lines and tables that its printout, workbook, HTML report and viewer all share."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.units import METERS_PER_UNIT, worded_distance
from fiberhil.diagnosis.findings import Finding, not_checked
from fiberhil.diagnosis.job import Job, LostEdit
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.cables.acceptance import Fiber, verdict_of_a_cable
from fiberhil.diagnosis.traces.cables.layout import Layout
from fiberhil.diagnosis.traces.cables.losses import Measurement
from fiberhil.diagnosis.traces.cables.shots import END_NAMES, Shot
from fiberhil.diagnosis.traces.fibers.joints import mean_splice_db
from fiberhil.diagnosis.traces.judge import budget_db, loss_limit_db
from fiberhil.reports import cover
from fiberhil.reports.cable_lists import JOINT_CODES, as_ranges, work_lists
from fiberhil.reports.text import Table, counted

_CELL_CODES = (*JOINT_CODES, "crushed")  # the failures that mark a joint's cell
_FIBER_VERDICTS = ("pass", "fail", "unfit", "missing")
_MIN_LIMIT_DB = 1e-3  # keeps a limit of 0 dB from dividing by zero


class JointColumn(NamedTuple):
    """A joint that every fiber has: a closure, or a connector at an end. It is a column of the table of losses.

    Attributes
    ----------
    name : a short name, such as "A", "3" or "MH-14".
    title : a heading, such as "End A", "Closure 3" or "MH-14".
    position_m : [m] from end A.
    """

    name: str
    title: str
    position_m: float


class Cell(NamedTuple):
    """One fiber's loss at one joint.

    Attributes
    ----------
    loss_db : [dB] the mean of both directions if `is_two_way`, and otherwise that of one. None if not measured.
    is_two_way : whether both directions measured it.
    fails : whether the joint has a failure.
    share_of_limit : the loss divided by its limit.
    from_a_db, from_b_db : [dB] each direction's own reading, or None.
    """

    loss_db: float | None
    is_two_way: bool
    fails: bool
    share_of_limit: float
    from_a_db: float | None
    from_b_db: float | None


class MeasuredFiber(NamedTuple):
    """A fiber, and its measurement at one wavelength."""

    fiber: Fiber
    measurement: Measurement


class TotalColumn(NamedTuple):
    """A column of the table of totals. A failure with one of its `codes` marks the value."""

    heading: str
    decimals: int
    codes: tuple[str, ...] = ()


class Total(NamedTuple):
    value: float | None
    fails: bool


class Totals(NamedTuple):
    """The figures of each fiber as a whole, at one wavelength. The rows are in the order of `CableTables.at`."""

    columns: list[TotalColumn]
    rows: list[list[Total]]


@dataclass(frozen=True, repr=False)
class CableTables:
    """A judged cable, with methods that arrange it for display.

    Attributes
    ----------
    folders : the folders of traces that were given.
    limits : the limits that were applied. Options may have made them differ from the job's.
    layout : the length, reels and closures that all fibers share.
    fibers : each fiber, with its verdict and findings.
    shots : the traces that were used.
    findings : those about the cable as a whole.
    errors : why each unusable file could not be used.
    job : what the engineer has stated.
    lost_edits : the job's edits that match no file.
    has_all_traces : whether a report draws every fiber, and not only those that fail.
    """

    folders: tuple[Path, ...]
    limits: Limits
    layout: Layout
    fibers: tuple[Fiber, ...]
    shots: tuple[Shot, ...]
    findings: tuple[Finding, ...]
    errors: tuple[str, ...]
    job: Job
    lost_edits: tuple[LostEdit, ...] = ()
    has_all_traces: bool = False

    @property
    def verdict(self) -> str:
        is_incomplete = bool(self.errors or self.lost_edits)
        return verdict_of_a_cable(self.fibers, self.findings, is_incomplete)

    @property
    def title(self) -> str:
        return self.job.title or "Cable acceptance"

    @property
    def headline(self) -> str:
        return f"{self.verdict.upper()}. {self.summary}"

    @property
    def summary(self) -> str:
        """A few sentences that count the fibers by verdict, and say what else bears on the cable's verdict."""
        counts = Counter(fiber.verdict for fiber in self.fibers)
        verdicts = [f"{counts[verdict]} {verdict}" for verdict in _FIBER_VERDICTS if counts[verdict]]
        fibers = counted(len(self.fibers), "fiber")
        length = worded_distance(self.layout.length_m, self.job.distance_unit)
        closures = counted(len(self.layout.closures), "closure")
        sentences = [f"{fibers} of {length}, with {closures}: {', '.join(verdicts)}"]
        if self.errors:
            sentences.append(f"{counted(len(self.errors), 'file')} could not be used")
        if self.lost_edits:
            sentences.append(f"{counted(len(self.lost_edits), 'edit')} could not be applied")
        removed_count = sum(map(_count_removed_failures, self.fibers))
        if removed_count:
            sentences.append(f"Edits have removed {counted(removed_count, 'failure')}")
        return ". ".join(sentences)

    @property
    def wavelengths_nm(self) -> list[int]:
        wavelengths_nm: set[int] = set()
        for fiber in self.fibers:
            wavelengths_nm.update(measurement.wavelength_nm for measurement in fiber.measurements)
        return sorted(wavelengths_nm)

    @property
    def pictured_fibers(self) -> list[Fiber]:
        """The fibers whose traces a report draws."""
        wanted = [fiber for fiber in self.fibers if self.has_all_traces or fiber.verdict == "fail"]
        return [fiber for fiber in wanted if fiber.main.spans]

    def at(self, wavelength_nm: int) -> list[MeasuredFiber]:
        """Return each fiber that has a measurement at this wavelength [nm], with that measurement."""
        found = []
        for fiber in self.fibers:
            for measurement in fiber.measurements:
                if measurement.wavelength_nm == wavelength_nm:
                    found.append(MeasuredFiber(fiber, measurement))
        return found

    def in_unit(self, distance_m: float) -> float:
        """Convert a distance [m] to the job's unit."""
        return distance_m / METERS_PER_UNIT[self.job.distance_unit]

    def length_in_unit(self, measurement: Measurement) -> float | None:
        """Return a fiber's length in the job's unit, or None if it was not measured."""
        if measurement.length_m is None:
            return None
        return self.in_unit(measurement.length_m)

    def verdict_label(self, fiber: Fiber) -> str:
        """Return a fiber's verdict, followed by "edited" if the engineer has edited its events."""
        if any(edit.is_applied for edit in fiber.edits):
            return f"{fiber.verdict}, edited"
        return fiber.verdict

    def not_checked(self, fiber: Fiber) -> list[str]:
        """Return what was not checked on a fiber, or on the cable as a whole."""
        return not_checked([*fiber.findings, *self.findings])

    def lists(self) -> dict[str, Table]:
        """Return the lists of what is left to do, by their titles."""
        return work_lists(self.fibers, self.job.distance_unit)

    @property
    def remarks(self) -> list[str]:
        """The lines that are about the cable, and not about one fiber."""
        lines = []
        missing_fibers = self._fibers_with("missing-fibers")
        if missing_fibers:
            lines.append(f"Missing fibers: {missing_fibers}")
        lines += [f"Not read: {error}" for error in self.errors]
        lines += map(str, self.lost_edits)
        two_way_fibers = self._fibers_with("passes-two-way")
        if two_way_fibers:
            lines.append(
                "Fibers with a loss that is over its limit in one direction, "
                f"but within it as the mean of both: {two_way_fibers}"
            )
        lines += [str(finding) for finding in self.findings if not finding.entry.is_unchecked]
        lines += [f"Not checked: {line}" for line in self._not_checked_on_the_cable()]
        return lines

    def _not_checked_on_the_cable(self) -> list[str]:
        lines = not_checked(self.findings)
        unproven_fibers = self._fibers_with("pair-unproven")
        if unproven_fibers:
            lines.append(
                f"The ripple cannot prove the pairing of fibers {unproven_fibers}; the files' numbers are trusted"
            )
        if self._fibers_with("end-dead-zone"):
            lines.append("A connector at the cable's end is measured only where a reel lies beyond it")
        return lines

    def _fibers_with(self, code: str) -> str:
        """List the numbers of the fibers that have a finding with this code. The string is empty if none has."""
        numbers = []
        for fiber in self.fibers:
            if any(finding.code == code for finding in fiber.findings):
                numbers.append(fiber.number)
        return as_ranges(numbers)

    def details(self) -> cover.Facts:
        """Return what the job and the files say about the cable, for a cover sheet."""
        facts = cover.details(self.job, [shot.trace for shot in self.shots])
        launch_reels = []
        for end, reels in sorted(self.layout.extent.reels.items()):
            if reels.launch.length_m:
                length = worded_distance(reels.launch.length_m, self.job.distance_unit)
                launch_reels.append(f"{length} at end {END_NAMES[end]}")
        facts.append(("Launch reels", ", ".join(launch_reels) or "none"))
        facts.append(("Folders", ", ".join(folder.resolve().name for folder in self.folders)))
        return facts

    def worded_limits(self) -> dict[str, cover.Facts]:
        """Describe the limits at each wavelength, under a heading for each."""
        trace_by_wavelength = {shot.wavelength_nm: shot.trace for shot in self.shots}
        worded = {}
        for wavelength_nm in sorted(trace_by_wavelength):
            limits = self.limits.for_trace(trace_by_wavelength[wavelength_nm])
            title = f"Limits at {wavelength_nm} nm" if wavelength_nm else "Limits"
            worded[title] = cover.limits_in_words(limits, self.job.distance_unit, is_cable=True)
        return worded

    @property
    def columns(self) -> list[JointColumn]:
        """The joints that every fiber has, from end A to end B. A closure with no name goes by its number."""
        end_a, end_b = END_NAMES
        columns = [JointColumn(end_a, f"End {end_a}", 0.0)]
        for closure in self.layout.closures:
            name = closure.name or str(closure.number)
            title = closure.name or f"Closure {closure.number}"
            columns.append(JointColumn(name, title, closure.position_m))
        columns.append(JointColumn(end_b, f"End {end_b}", self.layout.length_m))
        return columns

    def cells(self, fiber: Fiber, measurement: Measurement) -> list[Cell]:
        """Return a fiber's row in the table of losses, with a cell for each of `columns`."""
        failures = _failures_at(fiber, measurement)
        failed_positions_m = {failure.position_m for failure in failures if failure.code in _CELL_CODES}
        limits = self.limits.at(measurement.wavelength_nm)
        cells = []
        for joint in measurement.joints:
            if joint.kind == "mid-span":
                continue
            from_a, from_b = joint.readings
            limit_db = max(loss_limit_db(joint, limits), _MIN_LIMIT_DB)
            cell = Cell(
                loss_db=joint.loss_db,
                is_two_way=joint.is_two_way,
                fails=joint.position_m in failed_positions_m,
                share_of_limit=(joint.loss_db or 0) / limit_db,
                from_a_db=from_a.loss_db if from_a else None,
                from_b_db=from_b.loss_db if from_b else None,
            )
            cells.append(cell)
        return cells

    def totals(self, wavelength_nm: int) -> Totals:
        """Return each fiber's overall figures at a wavelength [nm]. A column that no fiber has is left out."""
        measured_fibers = self.at(wavelength_nm)
        figures_by_fiber = [self._figures(measured.measurement) for measured in measured_fibers]
        columns = []
        for column in figures_by_fiber[0]:
            if any(figures[column] is not None for figures in figures_by_fiber):
                columns.append(column)

        rows = []
        for measured, figures in zip(measured_fibers, figures_by_fiber, strict=True):
            failures = _failures_at(measured.fiber, measured.measurement)
            row = []
            for column in columns:
                value = figures[column]
                row.append(Total(value, fails=_is_failed_figure(failures, column, value)))
            rows.append(row)
        return Totals(columns, rows)

    def _figures(self, measurement: Measurement) -> dict[TotalColumn, float | None]:
        at_a, *between, at_b = measurement.joints
        reflectances_db = [joint.reflectance_db for joint in between if joint.reflectance_db is not None]
        length_column = TotalColumn(
            f"Length, {self.job.distance_unit}", 0, ("broken", "too-short", "too-long")
        )
        return {
            length_column: self.length_in_unit(measurement),
            TotalColumn("Total loss, dB", 2, ("total-loss", "over-budget")): measurement.total_loss_db,
            TotalColumn("Budget, dB", 2): self.budget_db(measurement),
            TotalColumn("Attenuation, dB/km", 3, ("attenuation",)): measurement.attenuation_db_per_km,
            TotalColumn("Mean splice, dB", 3, ("mean-splice-loss",)): mean_splice_db(measurement.joints),
            TotalColumn("Worst splice, dB", 3, ("loss",)): measurement.worst_splice_db,
            TotalColumn("Return loss, dB", 1, ("low-return-loss",)): measurement.orl_db,
            TotalColumn("Reflectance at A, dB", 1, ("reflectance",)): at_a.reflectance_db,
            TotalColumn("Reflectance at B, dB", 1, ("reflectance",)): at_b.reflectance_db,
            TotalColumn("Reflectance between, dB", 1, ("reflectance",)): max(reflectances_db, default=None),
        }

    def budget_db(self, measurement: Measurement) -> float | None:
        """Return a fiber's loss budget [dB], or None if the limits set none or its total loss was not measured."""
        if measurement.total_loss_db is None:
            return None
        limits = self.limits.for_trace(measurement.spans[0].shot.trace)
        return budget_db(measurement.joints, measurement.length_m or 0.0, limits)


def origins_of(measurement: Measurement) -> list[str]:
    """Return the values of `Finding.origin` that refer to this measurement: its wavelength, or one of its shots."""
    shot_names = [span.shot.name for span in measurement.spans]
    return [f"{measurement.wavelength_nm} nm", *shot_names]


def _failures_at(fiber: Fiber, measurement: Measurement) -> list[Finding]:
    """Return the failures of one measurement, and those with no origin, which hold at every wavelength."""
    origins = ["", *origins_of(measurement)]
    return [finding for finding in fiber.findings if finding.effect == "fail" and finding.origin in origins]


def _is_failed_figure(failures: list[Finding], column: TotalColumn, value: float | None) -> bool:
    for failure in failures:
        if failure.code not in column.codes:
            continue
        # A fiber has several joints. The failure of one marks a figure only if the figure is that joint's.
        if failure.code not in JOINT_CODES or failure.value == value:
            return True
    return False


def _count_removed_failures(fiber: Fiber) -> int:
    """Count the failures that a fiber's edits have removed. Edits to both directions may remove the same one."""
    wordings: set[str] = set()
    for edit in fiber.edits:
        wordings.update(str(finding) for finding in edit.removed if finding.effect == "fail")
    return len(wordings)

"""The diagnosis of one amplifier, as text, JSON, a table or a plot. It decides nothing."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fiberhil.core.arguments import either
from fiberhil.core.telemetry import POWERS, Telemetry
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.model import Window
from fiberhil.diagnosis.amplifiers.checks.population.assessment import NORMAL, Assessment, Stage
from fiberhil.diagnosis.amplifiers.episodes import LAST_POLLS
from fiberhil.diagnosis.amplifiers.judgement import Judgement
from fiberhil.diagnosis.amplifiers.risk import risk_of
from fiberhil.diagnosis.amplifiers.wear.forecast import Estimate
from fiberhil.diagnosis.findings import Finding, not_checked
from fiberhil.reports.results.base import Rows
from fiberhil.reports.results.diagnosis import Diagnosis
from fiberhil.reports.results.pump_wear import about_wear, per_1000_h
from fiberhil.reports.text import Part, Table, rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ROWS = 40  # of a printed table
_LISTED_CLASSES = 3
_LEAST_LISTED_PROBABILITY = 0.02
_IN_HOURS_FROM_S = 7200  # the times of a shorter log are printed in seconds


@dataclass(frozen=True, repr=False)
class AmplifierDiagnosis(Diagnosis):
    """One amplifier's verdict, fault and findings.

    Attributes
    ----------
    unit : its name, where its file gives one.
    record : its telemetry. It is None if the amplifier is missing, or its rows cannot be read.
    """

    unit: str
    judgement: Judgement
    record: Telemetry | None = None

    @property
    def name(self) -> str:
        if self.unit:
            return f"{super().name}, {self.unit}"
        return super().name

    @property
    def verdict(self) -> str:
        return self.judgement.verdict

    @property
    def fault(self) -> str:
        """What stands in the amplifier itself: normal, a fault, or look-alikes such as "pd4/passive4"."""
        return self.judgement.fault

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.judgement.findings

    @property
    def note(self) -> str:
        """What these readings cannot show, and what else might explain them."""
        return ". ".join(finding.wording for finding in self.judgement.notes)

    @property
    def not_checked(self) -> list[str]:
        return not_checked((*self.findings, *self.judgement.notes))

    @property
    def windows(self) -> tuple[Window, ...]:
        """Each window of the log as a model sees it."""
        return self.judgement.windows

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Each window of the log against the reference."""
        return self.judgement.stages

    @property
    def risk(self) -> str:
        """How urgent it is: "now", "soon", "plan", "check", "watch" or "none"."""
        return risk_of(self.judgement).level

    @property
    def wear_db_per_1000_h(self) -> dict[str, float]:
        """How fast the current of each wearing pump grows."""
        return {pump: rate.value for pump, rate in self._rates_of_wear.items()}

    @property
    def wear_interval_db_per_1000_h(self) -> dict[str, tuple[float, float]]:
        """The 95 % interval of each of those rates."""
        return {pump: (rate.low, rate.high) for pump, rate in self._rates_of_wear.items()}

    @property
    def least_wear_db_per_1000_h(self) -> dict[str, float]:
        """For each pump, wearing or not, the rate from which this log would show wear."""
        return {pump: 1000 * wear.least_rate_db_per_h for pump, wear in self.judgement.wear.items()}

    @property
    def hours_to_limit(self) -> dict[str, float]:
        """[h] The time left to each wearing pump whose current limit is known."""
        return {pump: hours.value for pump, hours in self._times_left.items()}

    @property
    def hours_to_limit_interval(self) -> dict[str, tuple[float, float]]:
        """[h] The 95 % interval of each of those times."""
        return {pump: (hours.low, hours.high) for pump, hours in self._times_left.items()}

    @property
    def _rates_of_wear(self) -> dict[str, Estimate]:
        pumps = self.judgement.wear
        return {pump: per_1000_h(wear.rate_db_per_h) for pump, wear in pumps.items() if wear.is_wearing}

    @property
    def _times_left(self) -> dict[str, Estimate]:
        return {
            pump: wear.hours_to_limit for pump, wear in self.judgement.wear.items() if wear.hours_to_limit
        }

    @property
    def span_loss_db(self) -> float | None:
        """In a line, the usual loss before it."""
        return self.judgement.span_loss_db

    @property
    def is_in_line(self) -> bool:
        return self.judgement.origins is not None

    @property
    def origins(self) -> list[str]:
        """In a line, where trouble that stands begins: before this amplifier, or in it."""
        return list(self.judgement.origins or ())

    def without_samples(self, keep_picture: bool) -> Self:
        if keep_picture or self.record is None:
            return self
        last_polls = np.arange(len(self.record.time_s))[-LAST_POLLS:]
        return replace(self, record=self.record.at(last_polls))

    @property
    def _file_notes(self) -> list[str]:
        return list(self.record.notes) if self.record else []

    @property
    def reason(self) -> str:
        """All that keeps it from passing, in words."""
        return ". ".join(f"{finding.code}: {finding.wording}" for finding in self._deciding_findings)

    @property
    def _deciding_findings(self) -> list[Finding]:
        """The newest finding of each kind that keeps it from passing."""
        newest = {}
        for finding in self.findings:
            if finding.effect != "note":
                newest[finding.code, finding.subject] = finding
        return list(newest.values())

    def facts(self) -> dict[str, Any]:
        judgement = self.judgement
        windows = [window._asdict() for window in self.windows]
        if not windows:
            windows = [_stage_facts(stage) for stage in self.stages]
        facts = self._about()
        if judgement.assessment is not None:
            facts |= _assessment_facts(judgement.assessment)
        if self.windows:
            facts |= windows[-1]
        elif self.stages:
            facts |= {"start_s": self.stages[-1].start_s, "end_s": self.stages[-1].end_s}
        return facts | {
            "unit": self.unit or None,
            "verdict": self.verdict,
            "risk": self.risk,
            "fault": self.fault,
            "probability": judgement.probability,
            "findings": [finding.to_dict() for finding in self.findings],
            "note": self.note,
            "not_checked": self.not_checked,
            "hours_to_limit": self.hours_to_limit,
            "hours_to_limit_interval": self.hours_to_limit_interval,
            "wear_db_per_1000_h": self.wear_db_per_1000_h,
            "wear_interval_db_per_1000_h": self.wear_interval_db_per_1000_h,
            "least_wear_db_per_1000_h": self.least_wear_db_per_1000_h,
            "span_loss_db": self.span_loss_db,
            "origins": judgement.origins,
            "file_notes": self._file_notes,
            "windows": windows,
        }

    def rows(self) -> Rows:
        """Return a row for each window or, where there are none, for each finding. Each ends with the unit's result."""
        header, rows = self._rows_in_time()
        if not rows:
            rows = [[None] * len(header)]
        of_the_unit = {
            "file_fault": self.fault,
            "note": self.note,
            "reason": self.reason,
            "not_checked": ". ".join(self.not_checked),
        }
        return [*header, *of_the_unit], [[*row, *of_the_unit.values()] for row in rows]

    def rows_with_its_name(self) -> Rows:
        """Return `rows`, each with the file, the unit and the verdict too."""
        header, rows = self.rows()
        file = str(self.file or self.name)
        of_the_unit = {
            "unit": self.unit,
            "verdict": self.verdict,
            "span_loss_db": rounded(self.span_loss_db, 2),
            "trouble_begins_in": ", ".join(self.origins),
        }
        return ["file", *header, *of_the_unit], [[file, *row, *of_the_unit.values()] for row in rows]

    def _rows_in_time(self) -> Rows:
        rows: list[list[Any]] = []
        if self.windows:
            for window in self.windows:
                about = [window.start_s, window.end_s, window.fault, window.probability]
                rows.append([*about, *window.probabilities.values()])
            return ["start_s", "end_s", "fault", "probability", *self.windows[0].probabilities], rows
        if self.stages:
            for stage in self.stages:
                rows.append([stage.start_s, stage.end_s, *_assessment_cells(stage.assessment)])
            return ["start_s", "end_s", "fault", "probability", "severity_db"], rows
        for finding in self.findings:
            rows.append([finding.code, finding.start_s, finding.end_s, finding.wording])
        return ["code", "start_s", "end_s", "finding"], rows

    def parts(self) -> list[Part]:
        if self.record is None:
            return [f"{self.name}: {self.verdict}; {self.findings[0].wording}"]
        parts: list[Part] = [self._headline]
        parts += [finding.wording for finding in self.judgement.notes if not finding.entry.is_unchecked]
        if self.stages:
            parts.append(self._table_of_stages())
        elif self.windows:
            parts += self._table_of_windows()
        for pump, wear in self.judgement.wear.items():
            parts += about_wear(pump, wear)
        parts += self._file_notes
        if self.span_loss_db is not None:
            parts.append(f"The span before it usually loses {self.span_loss_db:.1f} dB")
        parts += self._table_of_findings()
        if self.not_checked:
            parts.append(f"Not checked: {'. '.join(self.not_checked)}")
        return parts

    @property
    def _headline(self) -> str:
        state = self.fault
        lacks_a_reference = self.windows and not (self.stages or self.windows[-1].has_reference)
        if state == NORMAL and lacks_a_reference and not self.wear_db_per_1000_h:
            state = "no fault is growing"
        headline = f"{self.name}: {state} at the end"
        if self.fault == NORMAL and self.verdict == "fail":
            headline += ", with trouble before its input"
        elif self.judgement.probability is not None and self.windows:
            headline += f", with probability {self.judgement.probability:.2f}"
        return f"{headline} ({self.verdict})"

    def _table_of_stages(self) -> Table:
        stages = self.stages
        if all(stage.assessment.fault == NORMAL for stage in stages):
            stages = stages[-1:]
        start_s = self.stages[0].start_s
        rows = []
        for stage in stages:
            end_h = (stage.end_s - start_s) / 3600
            rows.append([f"{end_h:,.1f}", *_assessment_cells(stage.assessment)])
        return Table(["at, h", "fault", "probability", "severity, dB"], rows, "><><")

    def _table_of_windows(self) -> list[Part]:
        start_s = self.windows[0].start_s
        time_unit = "s"
        unit_s = 1
        if self.windows[-1].end_s - start_s > _IN_HOURS_FROM_S:
            time_unit = "h"
            unit_s = 3600
        rows = []
        since_s = start_s  # windows overlap, so a stretch runs on from where the last one ended
        for fault, grouped in itertools.groupby(self.windows, lambda window: window.fault):
            stretch = list(grouped)
            ends = [f"{(moment_s - start_s) / unit_s:,.1f}" for moment_s in (since_s, stretch[-1].end_s)]
            rows.append([*ends, len(stretch), fault, _likeliest(stretch)])
            since_s = stretch[-1].end_s
        header = [f"from, {time_unit}", f"to, {time_unit}", "windows", "fault", "likeliest"]
        parts: list[Part] = [Table(header, rows[-_MAX_ROWS:], ">>><<")]
        if len(rows) > _MAX_ROWS:
            giving = either("to_frame() gives", "-o and --json give")
            parts.append(f"Not listed: {len(rows) - _MAX_ROWS} earlier stretches, which {giving}")
        return parts

    def _table_of_findings(self) -> list[Part]:
        if not self.findings:
            return []
        # What decides the verdict is always listed, however early it began.
        listed = {*self.findings[-_MAX_ROWS:], *self._deciding_findings}
        rows = []
        for finding in self.findings:
            if finding in listed:
                wording = finding.wording
                if not (finding.stands or finding.cause):
                    wording += "; it does not stand"
                rows.append([finding.code, f"{finding.start_s:.10g}", f"{finding.end_s:.10g}", wording])
        parts: list[Part] = [Table(["finding", "start_s", "end_s", ""], rows, "<>><")]
        unlisted = len(self.findings) - len(rows)
        if unlisted:
            giving = either("findings", "--json")
            parts.append(f"Not listed: {unlisted} earlier findings, which {giving} gives")
        return parts

    def draw(self, axes: "Axes") -> None:
        """Draw what best shows its state: the probability of its fault, the currents of its wearing pumps, or its powers."""
        from fiberhil.reports.amplifier import draw_currents, draw_powers, draw_probabilities

        if self.record is None:
            axes.set_axis_off()
            axes.text(0.5, 0.5, "No readings", horizontalalignment="center")
            return
        named_faults = {stage.assessment.fault for stage in self.stages}
        if not self.stages:
            named_faults = {window.fault for window in self.windows}
        shows_its_fault = self.fault != NORMAL and self.fault in named_faults
        has_powers = all(name in self.record for name in POWERS)
        if self.wear_db_per_1000_h and (shows_its_fault or self.verdict == "pass"):
            draw_currents(axes, self.record)
        elif shows_its_fault or (named_faults and not has_powers):
            draw_probabilities(axes, *self._probabilities_in_time())
        else:
            draw_powers(axes, [self.record], self.findings)

    def _probabilities_in_time(self) -> tuple[Array, dict[str, Array]]:
        """Return the end of each window [s], and the probability of each fault in each."""
        by_end_s = {}
        for stage in self.stages:
            by_end_s[stage.end_s] = stage.assessment.probabilities or {stage.assessment.fault: 1.0}
        if not self.stages:
            by_end_s = {window.end_s: window.probabilities for window in self.windows}
        series: dict[str, Array] = {}
        for place, probabilities in enumerate(by_end_s.values()):
            for fault, probability in probabilities.items():
                series.setdefault(fault, np.zeros(len(by_end_s)))[place] = probability
        return np.array(list(by_end_s)), series


def _likeliest(windows: Sequence[Window]) -> str:
    """Word the classes that are likeliest on average over these windows."""
    means = {}
    for name in windows[0].probabilities:
        means[name] = np.mean([window.probabilities[name] for window in windows])
    best = sorted(means, key=lambda name: -means[name])[:_LISTED_CLASSES]
    return ", ".join(f"{name} {means[name]:.2f}" for name in best if means[name] >= _LEAST_LISTED_PROBABILITY)


def _assessment_facts(assessment: Assessment) -> dict[str, Any]:
    return {
        "fault": assessment.fault,
        "probability": assessment.probability,
        "causes": [cause._asdict() for cause in assessment.causes],
        "probabilities": assessment.probabilities,
        "note": ". ".join(finding.wording for finding in assessment.notes),
        "hidden": assessment.hidden,
        "covered": assessment.covered,
    }


def _stage_facts(stage: Stage) -> dict[str, Any]:
    return {"start_s": stage.start_s, "end_s": stage.end_s} | _assessment_facts(stage.assessment)


def _assessment_cells(assessment: Assessment) -> list[Any]:
    sizes = [
        f"{cause.severity_db:.2f} ({cause.low_db:.2f} to {cause.high_db:.2f})" for cause in assessment.causes
    ]
    return [assessment.fault, round(assessment.probability, 2), " + ".join(sizes)]

"""The diagnosis of one OTDR trace."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.core.units import METERS_PER_UNIT, worded_distance
from fiberhil.diagnosis.findings import Finding, not_checked, verdict_of
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.compare.change import Change
from fiberhil.diagnosis.traces.judge import JudgedTrace
from fiberhil.diagnosis.traces.measure.analysis import Analysis
from fiberhil.diagnosis.traces.measure.events import REMOVED, Event
from fiberhil.diagnosis.traces.measure.scanning import Segment
from fiberhil.diagnosis.traces.review import ReviewedEdit
from fiberhil.reports.marks import Frame, Mark, frame_of
from fiberhil.reports.results.base import Rows
from fiberhil.reports.results.diagnosis import Diagnosis
from fiberhil.reports.sketch import Panel, sketch
from fiberhil.reports.text import Part, Table, number, rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EVENT_KEYS = (
    "position_m", "kind", "loss_db", "reflectance_db", "probabilities", "flags", "loss_sigma_db", "true_loss_db",
)  # fmt: skip
# These failures may have a position, but are about a section or the whole link. So they mark no event.
_NOT_OF_AN_EVENT = ("attenuation", "total-loss", "over-budget", "mean-splice-loss", "low-return-loss")
_LENGTH_UNCHECKED_CODES = ("length-unchecked", "reference-without-end")
_MAX_PRINTED_SEGMENTS = 30
_MIN_NAMED_PROBABILITY = 0.05  # a less likely kind of event is not named as an alternative


class _Row(NamedTuple):
    """A row of the table of events and changes. Its fields are the table's columns."""

    position_m: float | None
    kind: str
    loss_db: float | None
    reflectance_db: float | None = None
    true_loss_db: float | None = None
    verdict: str = ""
    remarks: str = ""


@dataclass(frozen=True, repr=False)
class TraceDiagnosis(Diagnosis):
    """A trace's events, and its verdict against the limits.

    Attributes
    ----------
    judged : the analysis and the findings. None for a reference that no trace was paired with.
    limits : the limits that were applied.
    reference_file, reference : the reference's file and its analysis, if there is a reference.
    changes : what has changed since the reference. None if there is no reference.
    segments : the stretches that a model of windows marks. None if no such model was used.
    sketched : the panels that a report draws. It is set only once `without_samples` has dropped the samples.
    job : what the job file says, apart from its edits.
    edits : the engineer's edits, each with its effect.
    """

    judged: JudgedTrace | None
    limits: Limits
    reference_file: Path | None = None
    reference: Analysis | None = None
    changes: tuple[Change, ...] | None = None
    segments: tuple[Segment, ...] | None = None
    sketched: tuple[Panel, ...] | None = None
    job: Job = field(default_factory=Job)
    edits: tuple[ReviewedEdit, ...] = ()

    def panels(self) -> tuple[Panel, ...]:
        """Return the pictures for an HTML report: the whole trace, and close-ups of its failures."""
        if self.sketched is not None:
            return self.sketched
        if self.analysis is None:
            return ()
        return tuple(sketch(self.analysis.trace, self.marks(), self._reference_trace, self._frame))

    @property
    def _reference_trace(self) -> Trace | None:
        return self.reference.trace if self.reference else None

    @property
    def _frame(self) -> Frame:
        analyses = [analysis for analysis in (self.analysis, self.reference) if analysis]
        return frame_of(analyses, self.job.distance_unit)

    def without_samples(self, keep_picture: bool) -> Self:
        """Return a copy that takes little memory, for a large batch. With `keep_picture`, a report can still draw it."""
        if self.judged is None or self.sketched is not None:
            return self
        panels = self.panels() if keep_picture else ()
        judged = self.judged._replace(analysis=self.judged.analysis.without_samples())
        return replace(self, judged=judged, reference=None, sketched=panels)

    @property
    def verdict(self) -> str:
        return verdict_of(self._found)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The failures in order of position, then what keeps the trace from passing, then notes."""
        return (*self.failures, *self.notes)

    @property
    def _found(self) -> tuple[Finding, ...]:
        if self.judged is None:
            return (Finding("no-trace"),)
        return self.judged.findings

    def _with_effect(self, effect: str) -> list[Finding]:
        return [finding for finding in self._found if finding.effect == effect]

    @property
    def failures(self) -> list[Finding]:
        """The findings that fail the trace, in order of position."""
        return sorted(self._with_effect("fail"), key=lambda finding: (finding.position_m, finding.excess_db))

    @property
    def notes(self) -> list[Finding]:
        """The findings that keep the trace from passing without failing it, and then the plain notes."""
        return self._with_effect("doubt") + self._with_effect("note")

    @property
    def reason(self) -> Finding | None:
        """The worst failure, or else what keeps the trace from passing. None if it passes."""
        failures = self._with_effect("fail")
        if failures:
            return max(failures, key=lambda finding: finding.excess_db)
        if self.analysis and self.analysis.unfit:
            return self.analysis.unfit
        doubts = self._with_effect("doubt")
        # An impossible reading comes first. It explains the other doubts, and their advice would not help.
        for doubt in doubts:
            if doubt.code.startswith("impossible-"):
                return doubt
        return doubts[0] if doubts else None

    @property
    def analysis(self) -> Analysis | None:
        return self.judged.analysis if self.judged else None

    @property
    def events(self) -> list[Event]:
        """Every event in order of position, including the ghosts past the fiber's end."""
        if self.analysis is None:
            return []
        listed = [event for event in self.analysis.events if REMOVED not in event.flags]
        return sorted([*listed, *self.analysis.beyond], key=lambda event: event.position_m)

    @property
    def length_m(self) -> float | None:
        return self.analysis.length_m if self.analysis else None

    @property
    def total_loss_db(self) -> float | None:
        return self.analysis.total_loss_db if self.analysis else None

    @property
    def orl_db(self) -> float | None:
        """The optical return loss [dB]. If a peak is saturated, the true value is lower."""
        return self.analysis.orl_db if self.analysis else None

    @property
    def extent(self) -> str:
        """The link's length, loss and return loss, in words."""
        assert self.analysis
        length = worded_distance(self.analysis.link_end_m, self.job.distance_unit)
        wording = f"{length}, {self.total_loss_db:.2f} dB"
        orl_db = self.orl_db
        if orl_db is None:
            return wording
        if self.analysis.is_orl_clipped:
            return f"{wording}, ORL under {orl_db:.1f} dB"
        return f"{wording}, ORL {orl_db:.1f} dB"

    @property
    def length_checked(self) -> bool:
        """Whether a break would have been told from the end, by a reference, a scenario or an expected length."""
        if self.analysis is None or not self.analysis.end_seen:
            return False
        return not any(finding.code in _LENGTH_UNCHECKED_CODES for finding in self._found)

    def fails_at(self, event: Event) -> bool:
        """Return whether a failure lies within half a pulse of this event."""
        assert self.analysis
        for failure in self.failures:
            if failure.position_m is None or failure.code in _NOT_OF_AN_EVENT:
                continue
            if abs(failure.position_m - event.position_m) <= self.analysis.pulse_m / 2:
                return True
        return False

    def attenuation_before(self, event: Event) -> float | None:
        """Return the attenuation [dB/km] of the section that ends at an event, if it is measured."""
        assert self.analysis
        return self.analysis.attenuation_before(event)

    def facts(self) -> dict[str, Any]:
        wavelength_nm = None
        sections = []
        if self.analysis:
            wavelength_nm = self.analysis.trace.wavelength_nm
            sections = [section._asdict() for section in self.analysis.sections]
        facts = self._about() | {
            "verdict": self.verdict,
            "reason": str(self.reason or ""),
            "failures": list(map(str, self.failures)),
            "notes": list(map(str, self.notes)),
            "findings": [finding.to_dict() for finding in self.findings],
            "not_checked": not_checked(self.findings),
            "wavelength_nm": wavelength_nm,
            "length_m": self.length_m,
            "length_checked": self.length_checked,
            "total_loss_db": self.total_loss_db,
            "orl_db": self.orl_db,
            "events": [_event_facts(event) for event in self.events],
            "sections": sections,
        }
        if self.edits:
            facts["edits"] = [edit.to_dict() for edit in self.edits]
        if self.changes is not None:
            facts["reference"] = str(self.reference_file) if self.reference_file else None
            facts["changes"] = [change.to_dict() for change in self.changes]
        if self.segments is not None:
            facts["segments"] = [segment._asdict() for segment in self.segments]
        return facts

    def rows(self) -> Rows:
        """Return a row for each event, and then for each change."""
        rows = [list(self._event_row(event)) for event in self.events]
        for change in self.changes or ():
            row = _Row(
                position_m=rounded(change.position_m, 1),
                kind=f"change: {change.kind}",
                loss_db=rounded(change.loss_change_db, 3),
                remarks=change.worded_with_suspects(self.job.distance_unit),
            )
            rows.append(list(row))
        return list(_Row._fields), rows

    def _event_row(self, event: Event) -> _Row:
        remarks = [", ".join(event.flags), alternatives(event)]
        return _Row(
            position_m=rounded(event.position_m, 1),
            kind=event.kind,
            loss_db=rounded(event.loss_db, 3),
            reflectance_db=rounded(event.reflectance_db, 1),
            true_loss_db=rounded(event.true_loss_db, 3),
            verdict="fail" if self.fails_at(event) else "",
            remarks="; ".join(filter(None, remarks)),
        )

    def parts(self) -> list[Part]:
        title = f"{self.name}: {self.verdict.upper()}"
        if not self.events:
            return [title, "", *self._remarks()]
        return [f"{title}, {self.extent}", "", self._table_of_events(), "", *self._remarks()]

    def _table_of_events(self) -> Table:
        unit = self.job.distance_unit
        header = [f"position_{unit}", *_Row._fields[1:]]
        rows = []
        for event in self.events:
            row = self._event_row(event)
            position = (row.position_m or 0) / METERS_PER_UNIT[unit]
            cells = [
                number(position, 1),
                row.kind,
                number(row.loss_db, 3),
                number(row.reflectance_db, 1),
                number(row.true_loss_db, 3),
                row.verdict,
                row.remarks,
            ]
            rows.append(cells)
        return Table(header, rows, "><>>><<").without_empty_columns()

    def _remarks(self) -> list[str]:
        """Return the lines under the table: the failures, the changes, a model's segments, and the notes."""
        lines = [f"Fail: {finding}" for finding in self.failures if finding.code != "change"]
        for change in self.changes or ():
            wording = change.worded_with_suspects(self.job.distance_unit)
            lines.append(wording[0].upper() + wording[1:])
        if self.changes == ():
            lines.append(f"No change from {self.reference_file or 'the reference'}")
        if self.segments is not None:
            lines += _segment_lines(self.segments)
        lines += map(str, self.notes)
        return lines

    def marks(self) -> list[Mark]:
        """Return what a picture points out: each change, each event that is not at a change, and each removed event."""
        assert self.analysis
        changes = self.changes or ()
        pulse_m = self.analysis.pulse_m
        marks = []
        for change in changes:
            kinds = "/".join(change.possible or [change.kind])
            marks.append(Mark(change.position_m, f"change: {kinds}", important=True))
        for event in self.events:
            if any(abs(change.position_m - event.position_m) < pulse_m for change in changes):
                continue
            text = event.kind
            if event.loss_db:
                text += f", {event.loss_db:.2f} dB"
            marks.append(Mark(event.position_m, text, important=self.fails_at(event)))
        for event in self.analysis.events:
            if REMOVED in event.flags:
                marks.append(Mark(event.position_m, "removed by an edit", important=False))
        return marks

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.trace import draw_whole

        if self.analysis is None:
            raise InputError(f"{self.name} is a reference without a trace, so there is nothing to plot")
        if self.sketched is not None:
            raise InputError(
                f"the samples of {self.name} were not kept; diagnose it with samples=True to plot it"
            )
        draw_whole(axes, self.analysis.trace, self.marks(), self._reference_trace, self._frame)


def alternatives(event: Event) -> str:
    """List the kinds that an event may be, with their probabilities. It is empty unless several are likely."""
    likely = []
    for kind, probability in event.probabilities.items():
        if probability >= _MIN_NAMED_PROBABILITY:
            likely.append(f"{kind} {probability:.0%}")
    if len(likely) < 2 or event.kind in ("end", "cut"):
        return ""
    return ", ".join(likely)


def _event_facts(event: Event) -> dict[str, Any]:
    return {key: getattr(event, key) for key in _EVENT_KEYS}


def _segment_lines(segments: tuple[Segment, ...]) -> list[str]:
    """Describe the likeliest segments, in order of position."""
    by_probability = sorted(segments, key=lambda segment: segment.probability, reverse=True)
    lines = [f"The window model marks {len(segments)} stretches; the likeliest:"]
    for segment in sorted(by_probability[:_MAX_PRINTED_SEGMENTS]):
        lines.append(
            f"  {segment.start_m:.0f} to {segment.end_m:.0f} m: {segment.kind} {segment.probability:.2f}"
        )
    return lines

"""A file's diagnosis, as the tables, the JSON and the report all show it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fiberhil.diagnosis.traces.analysis import Analysis
from fiberhil.diagnosis.traces.change import Change
from fiberhil.diagnosis.traces.measuring import Event
from fiberhil.diagnosis.traces.scanning import Segment
from fiberhil.diagnosis.traces.verdicts import UNCHECKED_END, Verdict

_EVENT_KEYS = (
    "position_m",
    "kind",
    "loss_db",
    "reflectance_db",
    "probabilities",
    "flags",
    "loss_sigma_db",
    "true_loss_db",
)
SUMMARY = ("file", "verdict", "wavelength_nm", "length_m", "total_loss_db", "events", "changes", "reason")
_WORST_LAST = ("pass", "unfit", "missing", "error", "fail")


@dataclass
class Result:
    """Either `error`, or the analysis and its verdict. A reference that no trace was paired with is "missing"."""

    path: Path
    error: str = ""
    analysis: Analysis | None = None
    verdict: Verdict = field(default_factory=lambda: Verdict("error", [], []))
    reference: Path | None = None
    reference_analysis: Analysis | None = None
    changes: list[Change] | None = None
    segments: list[Segment] | None = None

    @property
    def badness(self) -> tuple[float, float]:
        """Failed links come first, then the files that could not be read or judged."""
        return _WORST_LAST.index(self.verdict.verdict), self.verdict.worst_db

    @property
    def events(self) -> list[Event]:
        return (
            sorted([*self.analysis.events, *self.analysis.beyond], key=lambda event: event.position_m)
            if self.analysis
            else []
        )

    @property
    def may_be_broken(self) -> bool:
        return any(note.startswith(UNCHECKED_END) for note in self.verdict.notes)

    def fails_at(self, event: Event) -> bool:
        assert self.analysis
        return any(
            abs(at - event.position_m) <= self.analysis.pulse_m / 2 and "dB/km" not in text
            for at, _, text in self.verdict.failures
        )

    def summary(self) -> list[Any]:
        """Return the values of `SUMMARY`."""
        if not (analysis := self.analysis):
            return [str(self.path), self.verdict.verdict, *[None] * 5, self.error or self.verdict.reason]
        length_m, loss_db = (
            value and round(value, digits)
            for value, digits in ((analysis.length_m, 1), (analysis.total_loss_db, 2))
        )
        changes = None if self.changes is None else len(self.changes)
        return [
            str(self.path),
            self.verdict.verdict,
            analysis.trace.wavelength_nm,
            length_m,
            loss_db,
            len(analysis.events),
            changes,
            self.verdict.reason,
        ]

    def facts(self) -> dict[str, Any]:
        if self.error:
            return {"file": str(self.path), "error": self.error}
        analysis = self.analysis
        facts: dict[str, Any] = {
            "file": str(self.path),
            "verdict": self.verdict.verdict,
            "reason": self.verdict.reason,
            "failures": [text for _, _, text in self.verdict.failures],
            "notes": self.verdict.notes,
            "wavelength_nm": analysis and analysis.trace.wavelength_nm,
            "length_m": analysis and analysis.length_m,
            "total_loss_db": analysis and analysis.total_loss_db,
            "events": [{key: getattr(event, key) for key in _EVENT_KEYS} for event in self.events],
            "sections": [section._asdict() for section in analysis.sections] if analysis else [],
        }
        if self.changes is not None:
            facts |= {"reference": str(self.reference), "changes": [vars(change) for change in self.changes]}
        return facts | (
            {} if self.segments is None else {"segments": [segment._asdict() for segment in self.segments]}
        )


def alternatives(event: Event) -> str:
    """Word an event's probabilities, where more than one kind is likely."""
    likely = [f"{kind} {share:.0%}" for kind, share in event.probabilities.items() if share >= 0.05]
    return ", ".join(likely) if len(likely) > 1 and event.kind not in ("end", "cut") else ""


def suspects(change: Change) -> str:
    """Word the branches that could be the cause, joining those that would imply the same loss."""
    by_loss: dict[str, list[str]] = {}
    for suspect in change.branches or []:
        loss = "cut" if suspect["true_loss_db"] is None else f"{suspect['true_loss_db']:.2f} dB"
        by_loss.setdefault(loss, []).append(suspect["branch"] or "trunk")
    wording = "; ".join(f"{', '.join(names)}: {loss}" for loss, names in by_loss.items())
    return (
        ""
        if change.branches is None
        else f"branch {wording}"
        if wording
        else "no single branch of the scenario explains it"
    )

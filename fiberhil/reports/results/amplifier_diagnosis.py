"""The diagnosis of an amplifier: by a model of windows, or against its own healthy readings."""

import itertools
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fiberhil.core.arguments import either
from fiberhil.core.telemetry import Telemetry
from fiberhil.diagnosis.amplifiers.checks import has_powers
from fiberhil.diagnosis.amplifiers.spells import FAULTS, Spell
from fiberhil.diagnosis.amplifiers.standing import Standing
from fiberhil.diagnosis.amplifiers.windows import UNCERTAIN, Window
from fiberhil.reports.results.base import Rows
from fiberhil.reports.results.diagnosis import Diagnosis
from fiberhil.reports.text import Part, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fiberhil.diagnosis.amplifiers.course import Stage

_MAX_ROWS = 40
_LAST_POLLS = 5  # so that one poll, taken while the input moved, decides nothing


@dataclass(frozen=True, repr=False)
class AmplifierDiagnosis(Diagnosis):
    """`checks` is what its powers show, with or without a model. `span_loss_db` is the usual loss before it in a line."""

    record: Telemetry | None = field(default=None, kw_only=True)
    checks: tuple[Spell, ...] = field(default=(), kw_only=True)
    span_loss_db: float | None = field(default=None, kw_only=True)
    is_in_line: bool = field(default=False, kw_only=True)
    after_trouble: bool = field(default=False, kw_only=True)  # upstream in its line

    def without_samples(self, keep_picture: bool) -> Self:
        if keep_picture or self.record is None:
            return self
        return replace(self, record=self.record.at(np.arange(len(self.record.time_s))[-_LAST_POLLS:]))

    @property
    def unit(self) -> str:
        return self.record.unit if self.record else ""

    @property
    def name(self) -> str:
        return f"{super().name}, {self.unit}" if self.unit else super().name

    @property
    def fault(self) -> str:
        """What stands at the end in the amplifier itself: normal, a fault, or look-alikes such as "pd4/passive4"."""
        codes, fault = self.standing_codes, self._fault
        if "no-output" in codes:
            return "no-output"
        fault = "normal" if self._is_the_lines(fault) else fault
        return "unknown" if fault == "normal" and "silent" in codes else fault

    def _is_the_lines(self, fault: str) -> bool:
        """A loss just inside its input reads as a weaker input, and the line shows that it has one."""
        return fault == "passive1" and (
            self.after_trouble or any(one.code == "span-loss" for one in self.checks)
        )

    @property
    def _headline(self) -> str:
        is_dimmed = self.fault == "normal" and self.verdict == "fail"
        return f"{self.name}: {self.fault} at the end" + (
            ", with trouble before its input" if is_dimmed else ""
        )

    @property
    @abstractmethod
    def _fault(self) -> str: ...

    @property
    @abstractmethod
    def _windows(self) -> Sequence[Window]: ...

    @property
    def standing_codes(self) -> set[str]:
        """The checks that hold at most of the last polls, or at the last two, and have no cause upstream."""
        polls = defaultdict[str, set[float]](set)
        for one in self.checks:
            polls[one.code] |= {
                at_s for at_s in self._last_s if one.start_s <= at_s <= one.end_s and not one.cause
            }
        return {
            code
            for code, held in polls.items()
            if code == "silent" or 2 * len(held) > len(self._last_s) or held >= set(self._last_s[-2:])
        }

    @property
    def origins(self) -> list[str]:
        """Where trouble that stands at the end begins: in the span before this amplifier, or in the amplifier."""
        places = {
            f"the line before {self.unit}": self.standing_codes & {"low-input", "span-loss"} == {"low-input"},
            f"the span before {self.unit}": "span-loss" in self.standing_codes,
            self.unit: self.fault not in ("normal", UNCERTAIN, "unknown"),
            f"{self.unit}, which has stopped reporting": "silent" in self.standing_codes
            and self.fault == "unknown",
        }
        return [place for place, is_at_fault in places.items() if is_at_fault]

    def _checked_fault(self, is_known: bool) -> str:
        """A low input is the line's doing, also where it takes the unit past its reference."""
        is_low = any(one.code == "low-input" and one.end_s >= self._last_s[0] for one in self.checks)
        usual = "normal" if is_known or is_low else "unknown"
        return next((code for code in FAULTS if code in self.standing_codes), usual)

    @property
    def _last_s(self) -> Sequence[float]:
        return self.record.time_s[-_LAST_POLLS:].tolist() if self.record else ()

    @property
    def verdict(self) -> str:
        if self.fault not in ("normal", UNCERTAIN, "unknown") or self.standing_codes & {
            "low-input",
            "span-loss",
        }:
            return "fail"
        return "pass" if self.fault == "normal" else "unfit"

    @property
    def findings(self) -> tuple[Spell, ...]:
        runs = [list(run) for _, run in itertools.groupby(self._windows, lambda window: window.fault)]
        spells = (Spell(run[0].fault, run[0].start_s, run[-1].end_s, run[-1].probability) for run in runs)
        return (
            *(spell for spell in spells if spell.code != "normal" and not self._is_the_lines(spell.code)),
            *self.checks,
        )

    def _about(self) -> dict[str, Any]:
        findings = [spell.to_dict() for spell in self.findings]
        return super()._about() | {
            "unit": self.unit or None,
            "findings": findings,
            "span_loss_db": self.span_loss_db,
            "verdict": self.verdict,
            "origins": self.origins if self.is_in_line else None,
            "file_notes": list(self.record.notes) if self.record else [],
        }

    def _check_parts(self, named: Sequence[Spell] = ()) -> list[Part]:
        parts: list[Part] = list(self.record.notes if self.record else ())
        if self.span_loss_db is not None:
            parts.append(f"The span before it usually loses {self.span_loss_db:.1f} dB")
        rows = [
            [one.code, f"{one.start_s:.10g}", f"{one.end_s:.10g}", one.wording]
            for one in (*named, *self.checks)
        ]
        if rows:
            parts.append(Table(["finding", "start_s", "end_s", ""], rows[-_MAX_ROWS:], "<>><"))
        if len(rows) > _MAX_ROWS:
            parts.append(
                f"Not listed: {len(rows) - _MAX_ROWS} earlier findings, which {either('findings', '--json')} gives"
            )
        return parts

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_powers, draw_probabilities

        windows = self._windows
        names = dict.fromkeys(name for window in windows for name in window.probabilities)
        series = {
            name: np.array([window.probabilities.get(name, 0.0) for window in windows]) for name in names
        }
        if self.record and has_powers(self.record) and {one.fault for one in windows} == {"normal"}:
            return draw_powers(axes, [self.record], self.checks)
        draw_probabilities(axes, np.array([window.end_s for window in windows]), series)


@dataclass(frozen=True, repr=False)
class WindowDiagnosis(AmplifierDiagnosis):
    """Each window of a log as a model sees it, and what stands at the end."""

    windows: tuple[Window, ...]
    standing: Standing

    @property
    def _fault(self) -> str:
        return self.standing.fault

    @property
    def _windows(self) -> Sequence[Window]:
        return self.windows

    def facts(self) -> dict[str, Any]:
        end = {"fault": self.fault, "probability": self.standing.probability, "note": self.standing.note}
        return (
            self._about()
            | self.windows[-1]._asdict()
            | end
            | {"windows": [one._asdict() for one in self.windows]}
        )

    def rows(self) -> Rows:
        header = [*Window._fields[:4], *self.windows[0].probabilities, "file_fault", "note"]
        return header, [
            [*one[:4], *one.probabilities.values(), self.fault, self.standing.note] for one in self.windows
        ]

    def parts(self) -> list[Part]:
        is_partial = self.fault == "normal" and not self.windows[-1].has_reference
        headline = "no fault is growing" if is_partial else self.fault
        parts: list[Part] = [
            f"{self.name}: {headline} at the end, with probability {self.standing.probability:.2f}"
        ]
        if self.fault != self.standing.fault:  # its powers, or the line, have overruled the model
            parts = [self._headline]
        elif self.standing.note:
            parts.append(self.standing.note)
        rows, start_s, since_s = [], self.windows[0].start_s, self.windows[0].start_s
        unit, size_s = ("h", 3600) if self.windows[-1].end_s - start_s > 7200 else ("s", 1)
        for fault, group in itertools.groupby(self.windows, lambda window: window.fault):
            stretch = list(group)
            # Windows overlap, so a stretch runs on from where the last one ended.
            span = [f"{(moment_s - start_s) / size_s:,.1f}" for moment_s in (since_s, stretch[-1].end_s)]
            since_s = stretch[-1].end_s
            rows.append([*span, len(stretch), fault, _likeliest(stretch)])
        header = [f"from, {unit}", f"to, {unit}", "windows", "fault", "likeliest"]
        parts.append(Table(header, rows[-_MAX_ROWS:], ">>><<"))
        if len(rows) > _MAX_ROWS:
            giving = either("to_frame() gives", "-o and --json give")
            parts.append(f"Not listed: {len(rows) - _MAX_ROWS} earlier stretches, which {giving}")
        return parts + self._check_parts()


def _likeliest(windows: list[Window]) -> str:
    means = {name: np.mean([one.probabilities[name] for one in windows]) for name in windows[0].probabilities}
    best = sorted(means, key=lambda name: -means[name])[:3]
    return ", ".join(f"{name} {means[name]:.2f}" for name in best if means[name] >= 0.02)


@dataclass(frozen=True, repr=False)
class BaselineDiagnosis(AmplifierDiagnosis):
    """Stretches of a log, each against the unit's baseline. `hours_to_limit` is for each pump that is wearing."""

    stages: "tuple[Stage, ...]"
    spells: tuple[Spell, ...]
    hours_to_limit: dict[str, float]
    twin_note: str = ""

    @property
    def _fault(self) -> str:
        last = self.stages[-1].judgement
        if last.causes:
            return last.fault
        return self._checked_fault(is_known=last.fault == "normal")

    @property
    def findings(self) -> tuple[Spell, ...]:
        return (*self.spells, *self.checks)

    @property
    def note(self) -> str:
        return ". ".join(filter(None, [self.stages[-1].judgement.note, self.twin_note]))

    @property
    def _windows(self) -> Sequence[Window]:
        return [
            Window(
                start_s, end_s, judged.fault, judged.probability, judged.probabilities or {judged.fault: 1.0}
            )
            for start_s, end_s, judged in self.stages
        ]

    def facts(self) -> dict[str, Any]:
        windows = [
            {"start_s": start_s, "end_s": end_s}
            | judged._asdict()
            | {"causes": [cause._asdict() for cause in judged.causes]}
            for start_s, end_s, judged in self.stages
        ]
        return (
            self._about()
            | windows[-1]
            | {
                "fault": self.fault,
                "note": self.note,
                "hours_to_limit": self.hours_to_limit,
                "windows": windows,
            }
        )

    def rows(self) -> Rows:
        header = ["start_s", "end_s", "fault", "probability", "severity_db", "note"]
        return header, [[one.start_s, one.end_s, *_cells(one), one.judgement.note] for one in self.stages]

    def parts(self) -> list[Part]:
        parts: list[Part] = [self._headline]
        if self.note:
            parts.append(self.note)
        rows = [[f"{(one.end_s - self.stages[0].start_s) / 3600:,.1f}", *_cells(one)] for one in self.stages]
        is_eventful = any(one.judgement.fault != "normal" for one in self.stages)
        parts.append(
            Table(["at, h", "fault", "probability", "severity, dB"], rows[0 if is_eventful else -1 :], "><><")
        )
        for pump, left_h in self.hours_to_limit.items():
            parts.append(
                f"At its recent rate, {pump} reaches its current limit in about {float(f'{left_h:.2g}'):,.0f} h"
            )
        return parts + self._check_parts(self.spells)


def _cells(stage: "Stage") -> list[Any]:
    sizes = (
        f"{one.severity_db:.2f} ({one.low_db:.2f} to {one.high_db:.2f})" for one in stage.judgement.causes
    )
    return [stage.judgement.fault, round(stage.judgement.probability, 2), " + ".join(sizes)]


@dataclass(frozen=True, repr=False)
class CheckedDiagnosis(AmplifierDiagnosis):
    """An amplifier that reports too little for a model, by its `checks` alone. `note` says what they cannot show."""

    note: str

    @property
    def _fault(self) -> str:
        is_known = has_powers(self.record) and "outside-reference" not in self.standing_codes
        return self._checked_fault(is_known)

    @property
    def _windows(self) -> Sequence[Window]:
        return ()

    def facts(self) -> dict[str, Any]:
        return self._about() | {"fault": self.fault, "note": self.note}

    def rows(self) -> Rows:
        spells = [[one.code, one.start_s, one.end_s, one.wording] for one in self.checks] or [
            [None, None, None, None]
        ]
        return ["code", "start_s", "end_s", "finding", "file_fault", "note"], [
            [*row, self.fault, self.note] for row in spells
        ]

    def parts(self) -> list[Part]:
        return [self._headline, *self._check_parts(), self.note]

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_powers

        assert self.record
        draw_powers(axes, [self.record], self.checks)


def about_the_line(results: Sequence[AmplifierDiagnosis]) -> list[str]:
    if not (line := [one for one in results if one.is_in_line]):
        return []
    origins = [place for one in line for place in one.origins]
    return [f"Trouble begins in {', and in '.join(origins)}" if origins else "No trouble stands on the line"]

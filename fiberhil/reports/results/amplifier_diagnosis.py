"""The diagnosis of an amplifier: by a model of windows, or against its own healthy readings."""

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fiberhil.core.arguments import either
from fiberhil.diagnosis.amplifiers.standing import Standing
from fiberhil.diagnosis.amplifiers.windows import UNCERTAIN, Window
from fiberhil.reports.results.base import Rows
from fiberhil.reports.results.diagnosis import Diagnosis
from fiberhil.reports.text import Part, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fiberhil.diagnosis.amplifiers.course import Stage

_MAX_ROWS = 40


class Spell(NamedTuple):
    """A stretch of time with one fault, which is its `code`. `value` is that fault's probability at the end."""

    code: str
    start_s: float
    end_s: float
    value: float

    def __str__(self) -> str:
        return (
            f"{self.code} from {self.start_s:,.0f} to {self.end_s:,.0f} s, with probability {self.value:.2f}"
        )


@dataclass(frozen=True, repr=False)
class AmplifierDiagnosis(Diagnosis):
    @property
    @abstractmethod
    def fault(self) -> str:
        """What stands at the end: normal, a fault, or a group of look-alikes such as "pd4/passive4"."""

    @property
    @abstractmethod
    def _windows(self) -> Sequence[Window]: ...

    @property
    def verdict(self) -> str:
        return {"normal": "pass", UNCERTAIN: "unfit", "unknown": "unfit"}.get(self.fault, "fail")

    @property
    def findings(self) -> tuple[Spell, ...]:
        runs = [list(run) for _, run in itertools.groupby(self._windows, lambda window: window.fault)]
        spells = (Spell(run[0].fault, run[0].start_s, run[-1].end_s, run[-1].probability) for run in runs)
        return tuple(spell for spell in spells if spell.code != "normal")

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.amplifier import draw_probabilities

        windows = self._windows
        names = dict.fromkeys(name for window in windows for name in window.probabilities)
        series = {
            name: np.array([window.probabilities.get(name, 0.0) for window in windows]) for name in names
        }
        draw_probabilities(axes, np.array([window.end_s for window in windows]), series)


@dataclass(frozen=True, repr=False)
class WindowDiagnosis(AmplifierDiagnosis):
    """Each window of a log as a model sees it, and what stands at the end."""

    windows: tuple[Window, ...]
    standing: Standing

    @property
    def fault(self) -> str:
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
        if self.standing.note:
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
        return parts


def _likeliest(windows: list[Window]) -> str:
    means = {name: np.mean([one.probabilities[name] for one in windows]) for name in windows[0].probabilities}
    best = sorted(means, key=lambda name: -means[name])[:3]
    return ", ".join(f"{name} {means[name]:.2f}" for name in best if means[name] >= 0.02)


@dataclass(frozen=True, repr=False)
class BaselineDiagnosis(AmplifierDiagnosis):
    """Stretches of a log, each against the unit's baseline. `hours_to_limit` is for each pump that is wearing."""

    stages: "tuple[Stage, ...]"
    hours_to_limit: dict[str, float]

    @property
    def fault(self) -> str:
        return self.stages[-1].judgement.fault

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
        return self._about() | windows[-1] | {"hours_to_limit": self.hours_to_limit, "windows": windows}

    def rows(self) -> Rows:
        header = ["start_s", "end_s", "fault", "probability", "severity_db", "note"]
        return header, [[one.start_s, one.end_s, *_cells(one), one.judgement.note] for one in self.stages]

    def parts(self) -> list[Part]:
        parts: list[Part] = [f"{self.name}: {self.fault} at the end"]
        if note := self.stages[-1].judgement.note:
            parts.append(note)
        rows = [[f"{(one.end_s - self.stages[0].start_s) / 3600:,.1f}", *_cells(one)] for one in self.stages]
        parts.append(Table(["at, h", "fault", "probability", "severity, dB"], rows, "><><"))
        for pump, left_h in self.hours_to_limit.items():
            parts.append(
                f"At its recent rate, {pump} reaches its current limit in about {float(f'{left_h:.2g}'):,.0f} h"
            )
        return parts


def _cells(stage: "Stage") -> list[Any]:
    sizes = (
        f"{one.severity_db:.2f} ({one.low_db:.2f} to {one.high_db:.2f})" for one in stage.judgement.causes
    )
    return [stage.judgement.fault, round(stage.judgement.probability, 2), " + ".join(sizes)]

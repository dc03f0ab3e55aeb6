"""How a controller did on the simulated amplifier, compared with our own controller."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fiberhil.core.telemetry import Telemetry
from fiberhil.diagnosis.controllers.judge import Outcome
from fiberhil.diagnosis.findings import CODES, Finding, verdict_of
from fiberhil.instruments.controllers.timing import Lateness
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table
from fiberhil.simulator.edfa.battery import Case
from fiberhil.simulator.edfa.scenario import AmplifierScenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The figures that are printed, with their headings. `_FIGURES` adds those that only JSON and the frame hold.
_HEADINGS = {
    "overshoot_db": "overshoot, dB",
    "undershoot_db": "undershoot, dB",
    "settling_us": "settling, µs",
    "offset_db": "offset, dB",
}
_FIGURES = (*_HEADINGS, "net_overshoot_db", "net_undershoot_db", "gain_error_db")


@dataclass(frozen=True, repr=False)
class LoopResult(Result):
    """What `close_loop` returns. Each figure is the worst of all runs, and is NaN if nothing was measured.

    Attributes
    ----------
    scenario : the amplifier, the events and the specification.
    seed : that of the noise.
    controller : the name of the controller under test.
    cases : the runs that were planned.
    outcomes : one for each case. There are fewer if the controller failed on the way.
    ours : the result of our own controller on the same cases. None if that is the controller under test.
    lateness : how well a run in real time kept its schedule. None for any other run.
    error : why the runs were cut short, or an empty string.
    """

    own_suffixes: ClassVar[tuple[str, ...]] = (".csv", ".h5", ".hdf5")

    scenario: AmplifierScenario
    seed: int
    controller: str
    cases: tuple[Case, ...]
    outcomes: tuple[Outcome, ...]
    ours: "LoopResult | None"
    lateness: Lateness | None
    error: str

    @property
    def overshoot_db(self) -> float:
        """The highest gain of a surviving channel, minus its gain before the event [dB]."""
        return self._worst("overshoot_db")

    @property
    def undershoot_db(self) -> float:
        """The lowest gain of a surviving channel, minus its gain before the event [dB]. It is never positive."""
        return self._worst("undershoot_db")

    @property
    def settling_us(self) -> float:
        """The time from the event until the gain stays near its final value [µs]. It is infinite if the gain never does."""
        return self._worst("settling_us")

    @property
    def offset_db(self) -> float:
        """The final gain minus the gain before the event [dB]."""
        return self._worst("offset_db")

    @property
    def late_periods(self) -> int | None:
        """The number of control periods that ended late. None unless the run was in real time."""
        return self.lateness.late_periods if self.lateness else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """For each code that any run has, the finding with the largest value."""
        worst_by_code: dict[str, Finding] = {}
        for outcome in self.outcomes:
            for finding in outcome.findings:
                worst = worst_by_code.setdefault(finding.code, finding)
                if (finding.value or 0) > (worst.value or 0):
                    worst_by_code[finding.code] = finding
        return tuple(worst_by_code[code] for code in CODES if code in worst_by_code)

    @property
    def codes(self) -> tuple[str, ...]:
        """The codes of the findings."""
        return tuple(finding.code for finding in self.findings)

    @property
    def verdict(self) -> str:
        """Whether the scenario's specification is met: "pass" or "fail", or "unfit" if the runs cannot tell."""
        return verdict_of(self.findings)

    @functools.cached_property
    def record(self) -> Telemetry:
        """Every period of every run, with the runs joined end to end. `truth["run"]` numbers them from 1."""
        records = [outcome.course.record for outcome in self.outcomes]
        times_s = []
        run_numbers = []
        start_s = 0.0
        for run_number, record in enumerate(records, 1):
            time_s = start_s + record.time_s
            times_s.append(time_s)
            run_numbers.append(np.full(len(time_s), float(run_number)))
            start_s = time_s[-1] + self._period_us / 1e6

        truth = {}
        for name in records[0].truth:
            truth[name] = np.concatenate([record.truth[name] for record in records])
        truth["run"] = np.concatenate(run_numbers)
        values = np.concatenate([record.values for record in records])
        return dataclasses.replace(records[0], time_s=np.concatenate(times_s), values=values, truth=truth)

    @property
    def title(self) -> str:
        return f"{self.controller}, every {self._period_us:g} µs on the simulated amplifier: {self.verdict.upper()}"

    @property
    def _period_us(self) -> float:
        assert self.scenario.plant
        return self.scenario.plant.period_us

    def _worst(self, figure: str) -> float:
        """Return the value of a figure that is furthest from zero in any run."""
        values = [_figures(outcome)[figure] for outcome in self.outcomes]
        measured = [value for value in values if not math.isnan(value)]
        return max(measured, key=abs, default=math.nan)

    def parts(self) -> list[Part]:
        parts: list[Part] = [self.title, "", self._table(), ""]
        if self.ours:
            parts.append(
                f"In brackets: our own controller on the same plant, whose verdict is {self.ours.verdict}."
            )
        for finding in self.findings:
            parts.append(f"{finding.code}: {finding.wording}")
        if self.error:
            parts.append(
                f"It stopped in run {len(self.outcomes)} of {len(self.cases)}. The figures are of the run so far."
            )
        if self.lateness:
            text = f"Real time: {self.lateness.late_periods:,} of {self.lateness.periods:,} periods were late"
            if self.lateness.late_periods:
                text += f", by up to {self.lateness.worst_late_us:,.0f} µs"
            parts.append(text)
        return parts

    def _table(self) -> Table:
        rows = [self._table_row(index) for index in range(len(self.cases))]
        if len(rows) > 1:
            our_worst = self.ours._worst_figures() if self.ours else None
            rows.append(["", "worst", *_cells(self._worst_figures(), our_worst), ""])
        table = Table(["gain, dB", "event", *_HEADINGS.values(), "findings"], rows, "><>>>><")
        return table.without_empty_columns()

    def _table_row(self, index: int) -> list[str]:
        case = self.cases[index]
        if index < len(self.outcomes):
            figures = _figures(self.outcomes[index])
            findings = ", ".join(self.outcomes[index].codes)
        else:
            figures = dict.fromkeys(_HEADINGS, math.nan)
            findings = "not run"
        our_figures = _figures(self.ours.outcomes[index]) if self.ours else None
        return [f"{case.operation.gain_db:g}", case.name, *_cells(figures, our_figures), findings]

    def _worst_figures(self) -> dict[str, float]:
        return {figure: self._worst(figure) for figure in _FIGURES}

    def _summary(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "findings": [finding.to_dict() for finding in self.findings],
            **self._worst_figures(),
            "runs": [_row(outcome) for outcome in self.outcomes],
        }

    def _timing(self) -> dict[str, Any]:
        """Return the fields of `Lateness`. For a run that was not in real time, all but `periods` are None."""
        if self.lateness:
            timing = dataclasses.asdict(self.lateness)
        else:
            timing = {field.name: None for field in dataclasses.fields(Lateness)}
        timing["periods"] = sum(len(outcome.course.time_ms) - 1 for outcome in self.outcomes)
        return timing

    def facts(self) -> dict[str, Any]:
        return {
            "controller": self.controller,
            "period_us": self._period_us,
            "error": self.error or None,
            **self._timing(),
            **self._summary(),
            "ours": self.ours._summary() if self.ours else None,
        }

    def rows(self) -> Rows:
        """Return a row for each run, with our own controller's figures beside it."""
        runs = [_row(outcome) for outcome in self.outcomes]
        for run, our_outcome in zip(runs, self._our_outcomes(), strict=False):
            for name, value in _figures(our_outcome).items():
                run[f"our_{name}"] = value
        return list(runs[0]), [list(run.values()) for run in runs]

    def _worst_run(self) -> int:
        """Return the index of the run to plot.

        That is the run that was cut short. Otherwise it is one that oscillates, or else the one whose gain moves most.
        """
        if self.error:
            return len(self.outcomes) - 1

        def badness(index: int) -> tuple[bool, float]:
            figures = self.outcomes[index].figures
            excursion_db = np.nan_to_num(figures.overshoot_db - figures.undershoot_db)
            return figures.oscillates, float(excursion_db)

        return max(range(len(self.outcomes)), key=badness)

    def _our_outcomes(self) -> tuple[Outcome, ...]:
        return self.ours.outcomes if self.ours else ()

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.loop import draw_gain

        index = self._worst_run()
        our_outcome = self.ours.outcomes[index] if self.ours else None
        draw_gain(axes, self.outcomes[index], our_outcome)

    def _save(self, path: Path, overwrite: bool) -> None:
        from fiberhil.formats.records import write_record

        provenance = {
            "scenario": self.scenario.model_dump(mode="json"),
            "seed": self.seed,
            "loop": self.to_dict(),
        }
        write_record(path, self.record, overwrite, provenance)

    def _save_plot(self, path: Path, overwrite: bool) -> None:
        from fiberhil.reports.figures import saved_figure
        from fiberhil.reports.loop import draw_loop

        height_in = 9.5 if len(self.outcomes) > 1 else 5
        with saved_figure(path, self.title, (14, height_in), overwrite) as figure:
            draw_loop(figure, self.outcomes, self._our_outcomes(), self._worst_run())


def _figures(outcome: Outcome) -> dict[str, float]:
    known = outcome.figures._asdict() | {"gain_error_db": outcome.gain_error_db}
    return {name: known[name] for name in _FIGURES}


def _row(outcome: Outcome) -> dict[str, Any]:
    return {
        "event": outcome.case.name,
        "gain_db": outcome.case.operation.gain_db,
        "input_dbm": outcome.case.operation.input_dbm,
        **_figures(outcome),
        "verdict": verdict_of(outcome.findings),
        "findings": outcome.codes,
    }


def _cells(figures: dict[str, float], our_figures: dict[str, float] | None) -> list[str]:
    """Format the printed figures, each followed by our own controller's in brackets."""
    cells = []
    for name in _HEADINGS:
        text = _figure_text(name, figures[name])
        if our_figures:
            in_brackets = f"({_figure_text(name, our_figures[name])})"
            text += f" {in_brackets:>7}"
        cells.append(text)
    return cells


def _figure_text(name: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if math.isinf(value):
        return "never"
    if name == "settling_us":
        return f"{value:.0f}"
    return f"{value:+z.2f}"

"""A simulated OTDR trace."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fiberhil.core.arguments import either
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.trace import Trace, TrueEvent
from fiberhil.reports.results.base import Result, Rows
from fiberhil.reports.text import Part, Table, number
from fiberhil.simulator.otdr import LinkScenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BRANCH_ENDS = 16


@dataclass(frozen=True, repr=False)
class LinkSimulation(Result):
    """`record` is the trace, and `events` the truth about it."""

    own_suffixes: ClassVar[tuple[str, ...]] = (".sor", ".csv", ".h5", ".hdf5")

    scenario: LinkScenario
    seed: int
    ideal: bool
    record: Trace
    events: tuple[TrueEvent, ...]

    @property
    def title(self) -> str:
        trace = self.record
        return (
            f"{'Ideal' if self.ideal else 'Simulated'} OTDR trace: {trace.wavelength_nm:g} nm, "
            f"{trace.pulse_width_ns:g} ns, {len(trace.level_db):,} points every {trace.spacing_m:g} m, "
            f"profile {self.scenario.otdr.profile}"
        )

    def parts(self) -> list[Part]:
        ends = sum(event.kind == "branch-end" for event in self.events)
        shown = [event for event in self.events if event.kind != "branch-end" or ends <= _MAX_BRANCH_ENDS]
        header = ["position_m", "kind", *TrueEvent._fields[2:]]
        parts: list[Part] = [self.title, "", Table(header, list(map(_row, shown)), "><<>>>><")]
        if any(event.kind in FIBER_CLASSES for event in shown):
            parts.append("* a fault")
        if len(shown) < len(self.events):
            parts.append(f"Not listed: {ends} branch ends, which {either('to_frame()', '--json')} gives")
        return parts

    def facts(self) -> dict[str, Any]:
        names = ("wavelength_nm", "pulse_width_ns", "spacing_m", "start_m")
        settings = {name: getattr(self.record, name) for name in names}
        return settings | {
            "points": len(self.record.level_db),
            "events": [one._asdict() for one in self.events],
        }

    def rows(self) -> Rows:
        return list(TrueEvent._fields), list(map(list, self.events))

    def draw(self, axes: "Axes") -> None:
        from fiberhil.reports.marks import true_marks
        from fiberhil.reports.trace import draw_whole

        draw_whole(axes, self.record, true_marks(self.events))

    def _save(self, path: Path, overwrite: bool) -> None:
        from fiberhil.formats.records import write_record

        receiver = self.scenario.instrument().model_dump(mode="json")
        scenario = self.scenario.model_dump(mode="json") | {"receiver": receiver}
        provenance = {"scenario": scenario, "seed": self.seed, "ideal": self.ideal}
        write_record(path, self.record, overwrite, provenance, self.events)

    def _save_plot(self, path: Path, overwrite: bool) -> None:
        from fiberhil.reports.figures import saved_figure
        from fiberhil.reports.marks import close_ups, true_marks
        from fiberhil.reports.trace import draw_trace

        marks = true_marks(self.events)
        with saved_figure(path, self.title, (12, 7.5 if close_ups(marks) else 5.5), overwrite) as figure:
            draw_trace(figure, self.record, marks)


def _row(event: TrueEvent) -> list[str]:
    return [
        number(event.position_m, 1),
        f"{event.kind} *" if event.kind in FIBER_CLASSES else event.kind,
        event.branch,
        number(event.true_loss_db, 3),
        number(event.apparent_loss_db, 3),
        number(event.reflectance_db, 1),
        number(event.snr_db, 1),
        "yes" if event.visible else "no",
    ]

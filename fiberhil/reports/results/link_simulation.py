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

_MAX_BRANCH_ENDS = 16  # if a PON has more, the printed table leaves them all out
_EVENT_HEADER = (
    "position_m", "kind", "branch", "true_loss_db", "apparent_loss_db", "reflectance_db", "snr_db", "visible",
)  # fmt: skip


@dataclass(frozen=True, repr=False)
class LinkSimulation(Result):
    """A simulated OTDR trace.

    Attributes
    ----------
    scenario : what was simulated.
    seed : that of the noise.
    ideal : whether noise, ripple, ghosts and the receiver were left out.
    record : the trace.
    events : the link's true events, whether or not the trace shows them.
    """

    own_suffixes: ClassVar[tuple[str, ...]] = (".sor", ".csv", ".h5", ".hdf5")

    scenario: LinkScenario
    seed: int
    ideal: bool
    record: Trace
    events: tuple[TrueEvent, ...]

    @property
    def title(self) -> str:
        trace = self.record
        kind = "Ideal" if self.ideal else "Simulated"
        return (
            f"{kind} OTDR trace: {trace.wavelength_nm:g} nm, {trace.pulse_width_ns:g} ns, "
            f"{len(trace.level_db):,} points every {trace.spacing_m:g} m, profile {self.scenario.otdr.profile}"
        )

    def parts(self) -> list[Part]:
        listed = [event for event in self.events if event.kind != "branch-end"]
        branch_end_count = len(self.events) - len(listed)
        if branch_end_count <= _MAX_BRANCH_ENDS:
            listed = list(self.events)

        table = Table(_EVENT_HEADER, [_row(event) for event in listed], "><<>>>><")
        parts: list[Part] = [self.title, "", table]
        if any(event.kind in FIBER_CLASSES for event in listed):
            parts.append("* a fault")
        if len(listed) < len(self.events):
            parts.append(
                f"Not listed: {branch_end_count} branch ends, which {either('to_frame()', '--json')} gives"
            )
        return parts

    def facts(self) -> dict[str, Any]:
        trace = self.record
        return {
            "wavelength_nm": trace.wavelength_nm,
            "pulse_width_ns": trace.pulse_width_ns,
            "spacing_m": trace.spacing_m,
            "start_m": trace.start_m,
            "points": len(trace.level_db),
            "events": [event._asdict() for event in self.events],
        }

    def rows(self) -> Rows:
        """Return a row for each true event."""
        return list(TrueEvent._fields), [list(event) for event in self.events]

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
        height_in = 7.5 if close_ups(marks) else 5.5
        with saved_figure(path, self.title, (12, height_in), overwrite) as figure:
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

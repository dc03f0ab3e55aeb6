"""The keys that amplifier campaigns share, and that their stations read."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, ClassVar

from fiberhil.core.checks import in_range
from fiberhil.core.config import named, within
from fiberhil.core.telemetry import REFERENCE_POLLS
from fiberhil.datasets.contents import Batch
from fiberhil.instruments.campaigns import series
from fiberhil.instruments.campaigns.base import MAX_POINTS, Campaign, Entry, Seconds
from fiberhil.instruments.campaigns.points import REFERENCE_RUN, Point

MAX_COUNT = 100_000
Count = Annotated[int, within(1, MAX_COUNT)]
Gain = Annotated[float, within(0, 60)]
InputPower = Annotated[float, within(-60, 20)]
OutputPower = Annotated[float, within(-30, 40)]
EmulationName = Annotated[str, named("emulation", ["auto", "registers", "commands"])]
ExpectedAlarm = Annotated[str, named("alarm", ["los", "gain", "pump"])]

_DRIFT_POLLS = 10  # at most, at each healthy point that shows drift; enough to average the noise down
# The free keys of a campaign in which `window` also sets the number of polls at each point.
FREE_KEYS_BUT_WINDOW = ("splits", "stride", "expected_alarms", "suspected_loss_db", "reference_polls")


class AmplifierCampaign(Campaign):
    """A campaign that polls an amplifier, and cuts the polls into windows."""

    roles: ClassVar[tuple[str, ...]] = ("edfa", "attenuator", "power_meter")
    free_keys: ClassVar[tuple[str, ...]] = (*FREE_KEYS_BUT_WINDOW, "window")
    # Whether a window may span an interruption: a timeline resumes where it was, but a log has missed that time.
    windows_span_stops: ClassVar[bool] = True

    window: Count = 40
    stride: Count | None = None  # by default, windows do not overlap
    poll_s: Seconds = 1.0

    @abstractmethod
    def run_count(self) -> int:
        """Return the number of runs, each of which goes to one split."""

    def batches(self, entries: Callable[[], Iterable[Entry]]) -> Iterator[Batch]:
        windowing = series.Windowing(self.window, self.stride or self.window, self.windows_span_stops)
        references = series.references_by_run(entries())
        split_of_run = series.split_of_each_run(self.run_count(), self.splits, self.seed)
        yield from series.batches(entries(), references, split_of_run, windowing)
        yield from series.drift_batches(entries())

    def findings(self, entries: Iterable[Entry], features: Sequence[str]) -> list[str]:
        return series.findings(entries, features)


class ActiveCampaign(AmplifierCampaign):
    """A campaign that drives the amplifier."""

    settle_s: Seconds = 2.0  # assumed; a virtual bench cannot show what hardware needs
    emulation: EmulationName = "auto"  # "commands" leaves the registers alone, even if there is a map
    expected_alarms: tuple[ExpectedAlarm, ...] = ()  # any other alarm ends the run
    # On a unit that may be faulty, the input may read this much lower still. It may never read higher.
    suspected_loss_db: Annotated[float, within(0, 10)] = 0.0
    repeats: Count = 1
    reference_every: Annotated[int, within(0, MAX_POINTS)] = 100  # points between those that show drift
    reference_polls: Annotated[int, within(0, 2000)] = (
        REFERENCE_POLLS  # healthy ones, at the start of each run
    )

    @abstractmethod
    def wanted_faults(self) -> Sequence[str]:
        """Return the classes that the campaign asks for, with "normal" if it has healthy points."""

    @abstractmethod
    def plan(self, faults: Sequence[str]) -> Iterator[Point]:
        """Yield the points, using only these faults."""

    def points(self, faults: Sequence[str]) -> list[Point]:
        """Return the plan, with the healthy reference polls and the points that show drift added."""
        points = []
        previous_run = None
        for point in self.plan(faults):
            if point.run != previous_run:
                point = point._replace(reference_polls=self.reference_polls)
            points.append(point)
            previous_run = point.run
        in_range("the number of points", len(points), 1, MAX_POINTS)
        if self.reference_every:
            return self._with_drift_points(points)
        return points

    def _with_drift_points(self, points: list[Point]) -> list[Point]:
        """Add a healthy point at the plan's middle setting: first, after every `reference_every` points, and last."""
        settings = sorted(
            {point.setting for point in points}, key=lambda setting: (setting.input_dbm, setting.set_point)
        )
        drift_point = Point(
            run=REFERENCE_RUN,
            series=REFERENCE_RUN,
            setting=settings[len(settings) // 2],
            faults={},
            polls=min(self.window, _DRIFT_POLLS),
        )
        combined = [drift_point]
        for start in range(0, len(points), self.reference_every):
            combined += points[start : start + self.reference_every]
            combined.append(drift_point)
        return combined

"""The settings that amplifier campaigns share, and that their stations read."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, ClassVar

from fiberhil.core.checks import in_range
from fiberhil.core.config import named, within
from fiberhil.core.telemetry import REFERENCE_POLLS
from fiberhil.datasets.store import Batch
from fiberhil.instruments.campaigns import series
from fiberhil.instruments.campaigns.base import MAX_POINTS, Campaign, Entry, Seconds
from fiberhil.instruments.campaigns.points import Point

Count = Annotated[int, within(1, 100_000)]


class AmplifierCampaign(Campaign):
    roles: ClassVar[tuple[str, ...]] = ("edfa", "attenuator", "power_meter")
    free_keys: ClassVar[tuple[str, ...]] = (
        "splits",
        "stride",
        "window",
        "expected_alarms",
        "suspected_loss_db",
        "reference_polls",
    )
    # Whether a window may span an interruption: a timeline resumes where it was, but a log has missed that time.
    across_stops: ClassVar[bool] = True

    window: Count = 40
    stride: Count | None = None  # left out, windows do not overlap
    poll_s: Seconds = 1.0

    def run_count(self) -> int:
        raise NotImplementedError

    def batches(self, entries: Callable[[], Iterable[Entry]]) -> Iterator[Batch]:
        cutting = series.Cutting(self.window, self.stride or self.window, self.across_stops)
        references = series.references_by_run(entries())
        return series.batches(
            entries(), references, series.deal(self.run_count(), self.splits, self.seed), cutting
        )

    def findings(self, entries: Iterable[Entry], features: Sequence[str]) -> list[str]:
        return series.findings(entries, features)


class ActiveCampaign(AmplifierCampaign):
    settle_s: Seconds = 2.0
    # "commands" leaves the registers alone even where there is a map.
    emulation: Annotated[str, named("emulation", ["auto", "registers", "commands"])] = "auto"
    # Any other alarm ends the run. One of temperature always does.
    expected_alarms: tuple[Annotated[str, named("alarm", ["los", "gain", "pump"])], ...] = ()
    # On a unit that may be faulty, the input may read this much lower still. Never higher.
    suspected_loss_db: Annotated[float, within(0, 10)] = 0.0
    repeats: Count = 1
    reference_every: Annotated[int, within(0, MAX_POINTS)] = 100  # points; 0 for never
    reference_polls: Annotated[int, within(0, 2000)] = REFERENCE_POLLS  # healthy ones, before each run

    def wanted_faults(self) -> Sequence[str]:
        raise NotImplementedError

    def plan(self, faults: Sequence[str]) -> Iterator[Point]:
        """Yield the points, using only these faults."""
        raise NotImplementedError

    def points(self, faults: Sequence[str]) -> list[Point]:
        """Return the plan with a healthy point, always at one setting, before it, within it and after it."""
        points = list(self.plan(faults))
        in_range("the number of points", len(points), 1, MAX_POINTS)
        for place, point in enumerate(points):
            if not place or point.run != points[place - 1].run:
                points[place] = point._replace(reference_polls=self.reference_polls)
        if not (every := self.reference_every):
            return points
        settings = sorted(
            {point.setting for point in points}, key=lambda setting: (setting.input_dbm, setting.set_point)
        )
        reference = Point(-1, -1, settings[len(settings) // 2], {}, min(self.window, 10))
        stretches = ([reference, *points[start : start + every]] for start in range(0, len(points), every))
        return [*itertools.chain.from_iterable(stretches), reference]

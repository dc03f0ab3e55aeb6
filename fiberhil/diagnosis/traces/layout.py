"""Where a trace's events lie, in cells: what detection finds, and measuring starts from."""

import itertools
from dataclasses import dataclass

from fiberhil.core.units import Array
from fiberhil.diagnosis.traces.cells import Cells
from fiberhil.diagnosis.traces.steps import StepFinder


@dataclass
class Zone:
    """The cells that an event disturbs. `start` is the last clean one before it, `stop` the first after."""

    start: int
    stop: int
    peak: int | None = None


@dataclass
class Layout:
    """`zones` runs from the OTDR's own connector to the end of the light, and is empty if no fiber shows."""

    cells: Cells
    slope_db: float  # of the fiber, for each cell
    flat_db: Array  # the level with that slope taken out
    scatter_db: Array
    zones: list[Zone]
    beyond: list[Zone]  # peaks past the end
    end_seen: bool
    finder: StepFinder | None = None

    def stretches(self) -> list[tuple[int, int]]:
        return [(before.stop, after.start) for before, after in itertools.pairwise(self.zones)]

"""The ITST paper's own protocol: one unit, a grid of operating points, and windows that slide along a ramp."""

import functools
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import in_range
from fiberhil.core.config import within
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array, from_db
from fiberhil.datasets.contents import SPLITS, Batch, labels, meta
from fiberhil.datasets.recipes.amplifier_windows import (
    AmplifierWindows,
    Conditions,
    Polled,
    Severity,
    Temperature,
    poll_windows,
    wear_row,
)
from fiberhil.datasets.recipes.base import Purpose
from fiberhil.datasets.splits import split_groups
from fiberhil.simulator.edfa import Amplifier

_KEPT_RAMPS = 256  # 30 MB, and more than the paper's grid
_MAX_RAMP_POLLS = 2000


class OperatingPoint(NamedTuple):
    gain_db: float
    input_dbm: float


class EdfaPaper(AmplifierWindows):
    """The ITST paper's protocol: one unit on a grid of gains and inputs, split by operating point.

    Each fault ramps up at each point, and a window slides along the ramp. Windows of one ramp share polls, so a
    point lies in one split. Once a split has every window of its ramps, they are measured again.
    """

    recipe: str = "edfa-paper"
    # The paper does not give these four, so they are assumed.
    input_step_db: Annotated[float, within(0.1, 100)] = 4.0
    ramp_db: Severity = 3.0
    ramp_polls: Annotated[int, within(1, _MAX_RAMP_POLLS)] = 70  # the fewest that give the paper's windows
    temperature_c: Temperature = 25.0

    @model_validator(mode="after")
    def _can_be_split(self) -> Self:
        in_range("ramp_polls", self.ramp_polls, self.window, _MAX_RAMP_POLLS)
        for split, points in zip(SPLITS, self._points_by_split, strict=True):
            if getattr(self.splits, split) and not points:
                raise InputError(
                    "gain_db and input_dbm give too few operating points for each split to have one"
                )
        return self

    def __hash__(self) -> int:
        """The cache of ramps needs a hash, and a scenario has none. Recipes that share one are still compared."""
        return hash(self.seed)

    @functools.cached_property
    def _grid(self) -> list[OperatingPoint]:
        lowest_dbm, highest_dbm = self.input_range_dbm(self.design)
        inputs_dbm = np.arange(lowest_dbm, highest_dbm + 1e-9, self.input_step_db).tolist()
        grid = []
        for gain_db in self.gains_db(self.design).tolist():
            grid += [OperatingPoint(gain_db, input_dbm) for input_dbm in inputs_dbm]
        return grid

    @functools.cached_property
    def _points_by_split(self) -> list[list[int]]:
        """Each split's points, as their numbers in the grid, in the order in which they are visited."""
        points = np.arange(len(self._grid))
        split_of_point = split_groups(np.zeros_like(points), points, self.seed, self.splits)
        points_by_split = []
        for split in range(len(SPLITS)):
            rng = self.rng(Purpose.PAPER_START, len(points))
            points_by_split.append(rng.permutation(points[split_of_point == split]).tolist())
        return points_by_split

    def make(self, start: int, stop: int) -> Batch:
        return self.from_rounds(start, stop, lambda number: self._make_round(*self.splits.place(number)))

    def make_streamed(self, split: str, start: int, stop: int) -> Batch:
        """There is only one unit, so a stream keeps to the operating points of its split."""
        return self.from_rounds(start, stop, functools.partial(self._make_round, SPLITS.index(split)))

    def unit(self) -> Amplifier:
        return Amplifier(self.design, self.channel_plan, [Purpose.PAPER_UNIT.value, 0, self.seed])

    @property
    def severities_db(self) -> Array:
        """Each class's severity at each poll of a ramp."""
        is_faulty = np.arange(self.round_size) > 0
        return np.outer(is_faulty, np.linspace(0, self.ramp_db, self.ramp_polls))

    def _make_round(self, split: int, rank: int) -> Batch:
        """Return a window of each class. The rounds of a split go through its points, and then start again."""
        points = self._points_by_split[split]
        visit, place = divmod(rank, len(points))
        point = points[place]
        windows_a_ramp = self.ramp_polls - self.window + 1
        repeat, turn = divmod(visit, windows_a_ramp)
        first_poll = int(self.rng(Purpose.PAPER_START, point).permutation(windows_a_ramp)[turn])
        last_poll = first_poll + self.window - 1

        ramp = _measured_ramp(self, point, repeat)
        facts = meta(
            severity_db=self.severities_db[:, last_poll],
            gain_db=np.full(self.round_size, self._grid[point].gain_db),
            input_dbm=np.full(self.round_size, self._grid[point].input_dbm),
            true_gain_db=ramp.true_gain_db[:, last_poll],
        )
        windows = {"x": ramp.readings[:, first_poll : last_poll + 1]}
        return windows | labels(range(self.round_size), point, split) | facts

    def measure(self, point: int, repeat: int) -> Polled:
        """Ramp up each class's fault at one point of the grid."""
        unit = self.unit()
        gain_db, input_dbm = self._grid[point]
        conditions = Conditions(gain_db, 0.0, self.temperature_c, from_db(input_dbm) * unit.channels.shares())
        wear_of_class = np.array([wear_row({name: 1.0}) for name in self.class_names])
        wear_db = self.severities_db[:, :, None] * wear_of_class[:, None, :]
        return poll_windows(
            unit, wear_db, conditions, self.rng(Purpose.PAPER_RAMP, repeat * len(self._grid) + point)
        )


_measured_ramp = functools.lru_cache(_KEPT_RAMPS)(EdfaPaper.measure)

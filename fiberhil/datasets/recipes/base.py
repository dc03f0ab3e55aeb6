"""The base of all recipes: their common keys, their random numbers, and their endless streams."""

import enum
import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np

from fiberhil.core.config import Config, FormatVersion, Seed, within
from fiberhil.core.source import source_digest
from fiberhil.core.version import __version__
from fiberhil.datasets.batches import EVENT_SAMPLE, take
from fiberhil.datasets.contents import SPLITS, Batch, Description, joined
from fiberhil.datasets.splits import USUAL_SHARES, SplitShares

MAX_COUNT = 10**10
# Streams begin at samples that no dataset reaches. So their links and units are in no dataset, whatever its count
# and splits. NumPy seeds with 32 bits at a time, so the lower 32 bits are kept far from those of a dataset too.
_FIRST_STREAMED_SAMPLE = {"validation": 2**51 + 2**31, "train": 2**52 + 2**31}

Share = Annotated[float, within(0, 1)]
Choice = TypeVar("Choice")


@enum.unique
class Purpose(enum.IntEnum):
    """What random numbers are drawn for. Each recipe has its own for its links or units, so no two share any.

    The values are part of the seeds. Changing one changes the datasets and the suites.
    """

    ITST_UNIT = 1
    ITST_ROUND = 2
    WINDOWS_LINK = 3
    TRACES_LINK = 4
    ATTACKS_LINK = 5
    ITST_VARIATION = 6
    LINE_UNIT = 7
    LINE_ROUND = 8
    PAPER_UNIT = 9
    PAPER_RAMP = 10
    PAPER_START = 11
    ROW_ORDER = 12
    PROFILE = 13
    SPLIT_RATIO = 14
    DESIGN = 15
    DESIGN_RANGES = 16


def generator_name() -> str:
    """Name the code that makes the samples: the release, and a digest of the simulator and the recipes."""
    return f"fiberhil {__version__}, generator {source_digest('core', 'simulator', 'datasets')}"


class Recipe(Config):
    """The distributions from which a dataset is drawn. Sample i depends on these, the seed and i alone."""

    format_version: FormatVersion = 1
    recipe: str = ""
    count: Annotated[int, within(1, MAX_COUNT)] | None = None
    seed: Seed = 0
    splits: SplitShares = USUAL_SHARES
    # Only a recipe that was read back from a dataset has this. It names the code that made that dataset.
    generator: str | None = None

    @property
    @abstractmethod
    def default_count(self) -> int:
        """The number of samples if `count` is left out."""

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """Samples to make at a time: about a second's worth, and a few tens of MB at most."""

    @property
    def round_size(self) -> int:
        """The samples in a round, which are those made together on one link or unit. Making fewer takes as long."""
        return 1

    @abstractmethod
    def describe(self) -> Description:
        """Return what a dataset of this recipe says about itself."""

    @abstractmethod
    def make(self, start: int, stop: int) -> Batch:
        """Return samples `start` to `stop`."""

    def make_streamed(self, split: str, start: int, stop: int) -> Batch:
        """Return samples `start` to `stop` of the recipe's endless stream of "train" or "validation" samples.

        `events/sample` counts from the first sample that is returned.
        """
        whole_batches = _FIRST_STREAMED_SAMPLE[split] // self.batch_size
        first = whole_batches * self.batch_size + start
        batch = self._of_one_split[split].make(first, first + stop - start)
        if EVENT_SAMPLE in batch:
            batch[EVENT_SAMPLE] -= first
        return batch

    @functools.cached_property
    def _of_one_split(self) -> dict[str, "Recipe"]:
        """For each split that can be streamed, this recipe with all its samples in that split."""
        recipes: dict[str, Recipe] = {}
        for split in _FIRST_STREAMED_SAMPLE:
            recipes[split] = self.updated(splits={name: int(name == split) for name in SPLITS})
        return recipes

    @property
    def note(self) -> str:
        """What the user should know about the data before it is made."""
        if self.generator in (None, generator_name()):
            return ""
        return (
            f"This recipe was stored by {self.generator}, and this is {generator_name()}. "
            "The samples may differ from those of the original file"
        )

    @property
    def total(self) -> int:
        """The number of samples in the dataset."""
        return self.count or self.default_count

    def resolved(self) -> dict[str, Any]:
        """Return every setting that is used, in a form that JSON can hold and `generate` takes back."""
        return self.model_dump(mode="json") | {"count": self.total, "generator": generator_name()}

    def rng(self, purpose: Purpose, index: int) -> np.random.Generator:
        """Return the random numbers for one purpose on one link, unit or round."""
        return np.random.default_rng([purpose.value, index, self.seed])

    def deal(self, purpose: Purpose, index: int, choices: Sequence[Choice]) -> Choice:
        """Return the choice for one link or unit. Each run of `len(choices)` gets every choice once, shuffled."""
        if len(choices) == 1:
            return choices[0]
        run, place = divmod(index, len(choices))
        order = self.rng(purpose, run).permutation(len(choices))
        return choices[order[place]]

    def from_rounds(self, start: int, stop: int, make_round: Callable[[int], Batch]) -> Batch:
        """Return samples `start` to `stop`. Each round is shuffled, so that a row's number says nothing of its class."""
        size = self.round_size
        numbers = range(start // size, math.ceil(stop / size))
        rounds = joined([make_round(number) for number in numbers])
        order = []
        for place, number in enumerate(numbers):
            order.append(place * size + self.rng(Purpose.ROW_ORDER, number).permutation(size))
        first_row = start % size
        return take(rounds, np.concatenate(order)[first_row : first_row + stop - start])

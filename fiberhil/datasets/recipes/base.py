"""What generation needs of a recipe."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from fiberhil.core.config import Config, FormatVersion, Seed, within
from fiberhil.datasets.store import Batch, Description, joined

MAX_COUNT = 10**10


class Recipe(Config):
    """The laws from which a dataset is drawn. Sample i depends on these, the seed and i alone."""

    format_version: FormatVersion = 1
    recipe: str = ""
    count: Annotated[int, within(1, MAX_COUNT)] | None = None
    seed: Seed = 0

    @property
    @abstractmethod
    def default_count(self) -> int: ...

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """Samples to make at a time: about a second's worth, and a few tens of MB at most."""

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def make(self, start: int, stop: int) -> Batch:
        """Return samples `start` to `stop`."""

    @property
    def note(self) -> str:
        """What the user should know of the data before it is made."""
        return ""

    @property
    def total(self) -> int:
        return self.count or self.default_count

    def resolved(self) -> dict[str, Any]:
        """Return every setting, in a form that JSON can hold."""
        return self.model_dump(mode="json") | {"count": self.total}

    def rng(self, stream: int, index: int) -> np.random.Generator:
        """Return the random numbers that belong to one item of one kind."""
        return np.random.default_rng([stream, index, self.seed])


def from_rounds(start: int, stop: int, size: int, make_round: Callable[[int], Batch]) -> Batch:
    """Return samples `start` to `stop` of a dataset that is made in rounds of `size` samples."""
    whole = joined([make_round(number) for number in range(start // size, math.ceil(stop / size))])
    return {name: values[start % size :][: stop - start] for name, values in whole.items()}

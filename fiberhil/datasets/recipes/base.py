"""What generation needs of a recipe."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np

from fiberhil.core.config import Config, FormatVersion, Seed, within
from fiberhil.core.units import Array
from fiberhil.datasets.store import Batch, Description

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
    def shard_size(self) -> int:
        """Samples in one piece of work: about a second's worth, and a few tens of MB at most."""

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def make(self, start: int, stop: int) -> Batch:
        """Return samples `start` to `stop`."""

    @property
    def total(self) -> int:
        return self.count or self.default_count

    def resolved(self) -> dict[str, Any]:
        """Return every setting, in a form that JSON can hold."""
        return self.model_dump(mode="json") | {"count": self.total}

    def rng(self, stream: int, index: int) -> np.random.Generator:
        """Return the random numbers that belong to one item of one kind."""
        return np.random.default_rng([stream, index, self.seed])


def joined(batches: list[Batch], rows: slice = slice(None)) -> Batch:
    """Put batches end to end."""
    return {name: np.concatenate([batch[name] for batch in batches])[rows] for name in batches[0]}


def labels(y: Any, group: Any, split: Any) -> dict[str, Array]:
    """Return the three label arrays of a batch, in their stored types."""
    y = np.asarray(y, np.int64)
    return {"y": y, "group": np.full(y.shape, group, np.int64), "split": np.full(y.shape, split, np.int8)}

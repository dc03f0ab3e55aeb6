"""Deal items to the three splits so that any first few already have the wanted proportions."""

import functools
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.config import Config, within
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array

Share = Annotated[int, within(0, 1_000_000)]


class SplitShares(Config):
    """Of every `train + validation + test` items, how many go to each split."""

    train: Share = 6
    validation: Share = 2
    test: Share = 2

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.period:
            raise InputError("train, validation and test cannot all be 0")
        return self

    @property
    def period(self) -> int:
        return self.train + self.validation + self.test

    def place(self, item: int) -> tuple[int, int]:
        """Return an item's split, and how many earlier items that split has."""
        shares = (self.train, self.validation, self.test)
        splits, ranks = _deal(shares)
        cycle, turn = divmod(item, self.period)
        return int(splits[turn]), cycle * shares[splits[turn]] + int(ranks[turn])


@functools.lru_cache(maxsize=4)
def _deal(shares: tuple[int, int, int]) -> tuple[Array, Array]:
    splits = np.repeat(np.arange(3), shares)
    ranks = np.concatenate([np.arange(share) for share in shares])
    order = np.argsort(ranks / np.repeat(shares, shares), kind="stable")
    return splits[order], ranks[order]

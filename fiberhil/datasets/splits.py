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

    train: Share
    validation: Share
    test: Share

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


USUAL_SHARES = SplitShares(train=6, validation=2, test=2)


def split_groups(y: Array, group: Array, seed: int, shares: SplitShares = USUAL_SHARES) -> Array:
    """Return each sample's split. A group stays whole, and is dealt among the groups of its rarest class."""
    _, member = np.unique(group, return_inverse=True)
    rarity = np.argsort(np.argsort(np.bincount(y), kind="stable"))
    stratum = np.full(member.max() + 1, len(rarity))
    np.minimum.at(stratum, member, rarity[y])
    split = np.empty(len(stratum), np.int8)
    rng = np.random.default_rng(seed)
    for label in np.unique(stratum):
        groups = rng.permutation(np.flatnonzero(stratum == label))
        split[groups] = np.resize(_deal((shares.train, shares.validation, shares.test))[0], len(groups))
    return split[member]


@functools.lru_cache(maxsize=4)
def _deal(shares: tuple[int, int, int]) -> tuple[Array, Array]:
    splits = np.repeat(np.arange(3), shares)
    ranks = np.concatenate([np.arange(share) for share in shares])
    order = np.argsort(ranks / np.repeat(shares, shares), kind="stable")
    return splits[order], ranks[order]

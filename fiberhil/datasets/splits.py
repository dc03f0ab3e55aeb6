"""Deal links or units to the three splits, so that any first few already have the wanted proportions."""

import functools
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from fiberhil.core.checks import one_of
from fiberhil.core.config import Config, within
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.contents import SPLITS

Share = Annotated[int, within(0, 1_000_000)]


class SplitPlace(NamedTuple):
    """An item's split, as its number in `SPLITS`, and how many earlier items that split has."""

    split: int
    rank: int


class _Dealing(NamedTuple):
    """The split and the rank of each item in one period."""

    splits: Array
    ranks: Array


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
    def shares(self) -> tuple[int, int, int]:
        return self.train, self.validation, self.test

    @property
    def period(self) -> int:
        """The number of items after which the dealing repeats."""
        return sum(self.shares)

    def place(self, item: int) -> SplitPlace:
        """Return the split and the rank of the item with this number."""
        dealing = _deal(self.shares)
        earlier_periods, turn = divmod(item, self.period)
        split = int(dealing.splits[turn])
        return SplitPlace(split, earlier_periods * self.shares[split] + int(dealing.ranks[turn]))


USUAL_SHARES = SplitShares(train=6, validation=2, test=2)


def split_number(name: str) -> int:
    """Return the number of the split that a user has named. "val" is taken too."""
    if name.casefold() == "val":
        name = "validation"
    return SPLITS.index(one_of("split", name, SPLITS))


def split_groups(y: Array, group: Array, seed: int, shares: SplitShares = USUAL_SHARES) -> Array:
    """Return each sample's split, as its number in `SPLITS`.

    A group stays whole. It is dealt among the groups that have the same rarest class, so that a rare class reaches
    every split.

    Parameters
    ----------
    y, group : each sample's class number, and the number of its link or unit.
    seed : shuffles the groups before they are dealt.
    """
    _, group_of_sample = np.unique(group, return_inverse=True)
    group_count = group_of_sample.max() + 1
    classes_rarest_first = np.argsort(np.bincount(y), kind="stable")
    rank_of_class = np.argsort(classes_rarest_first)
    stratum_of_group = np.full(group_count, len(rank_of_class))
    np.minimum.at(stratum_of_group, group_of_sample, rank_of_class[y])

    split_of_group = np.empty(group_count, np.int8)
    rng = np.random.default_rng(seed)
    for stratum in np.unique(stratum_of_group):
        groups = rng.permutation(np.flatnonzero(stratum_of_group == stratum))
        split_of_group[groups] = np.resize(_deal(shares.shares).splits, len(groups))
    return split_of_group[group_of_sample]


@functools.lru_cache(maxsize=4)
def _deal(shares: tuple[int, int, int]) -> _Dealing:
    """Spread each split's items evenly over the period."""
    splits = np.repeat(np.arange(len(SPLITS)), shares)
    ranks = np.concatenate([np.arange(share) for share in shares])
    share_of_the_way = ranks / np.repeat(shares, shares)
    order = np.argsort(share_of_the_way, kind="stable")
    return _Dealing(splits[order], ranks[order])

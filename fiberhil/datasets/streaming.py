"""Samples that are simulated when they are needed, and never stored."""

import functools
import itertools
import math
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.parallel import in_order
from fiberhil.datasets import batches
from fiberhil.datasets.contents import Batch
from fiberhil.datasets.memory import MemoryDataset
from fiberhil.datasets.store import Dataset

if TYPE_CHECKING:  # recipes load the simulator, which no diagnosis by a saved model needs
    from fiberhil.datasets.recipes.base import Recipe

# A worker makes this share of a recipe's own batch at a time. That is a fraction of a second's work and a few MB, so
# the first batch comes soon, and yet handing out the work costs little.
_TASKS_A_RECIPE_BATCH = 4
_MAX_BATCH_MB = 2000


class BatchStream:
    """The endless batches of one recipe's training samples, from sample `start` on."""

    def __init__(self, recipe: "Recipe", batch_size: int, start: int = 0) -> None:
        self.recipe = recipe
        self.batch_size = batch_size
        self.start = start
        sample_mb = sum(values.nbytes for values in _first_sample(recipe).values()) / 1e6
        if batch_size * sample_mb > _MAX_BATCH_MB:
            raise InputError(
                f"batch_size = {batch_size:,} is out of range; a batch may take {_MAX_BATCH_MB:,} MB, "
                f"which for this recipe allows 1 to {int(_MAX_BATCH_MB / sample_mb):,}"
            )

    def batches(self, workers: int) -> Generator[Batch, None, None]:
        """Yield every batch, made in so many processes."""
        batches_a_task = self._batches_a_task()
        tasks = (range(first, first + batches_a_task) for first in itertools.count(0, batches_a_task))
        with closing(in_order(self._make, tasks, workers)) as made:
            for samples in made:
                for first_row in range(0, len(samples["x"]), self.batch_size):
                    yield batches.take(samples, np.arange(first_row, first_row + self.batch_size))

    def _batches_a_task(self) -> int:
        """A round that is cut between two tasks is made twice, so small batches are taken in whole rounds."""
        if self.batch_size >= self.recipe.batch_size:
            return 1
        in_whole_rounds = math.lcm(self.batch_size, self.recipe.round_size)
        wanted = self.recipe.batch_size // _TASKS_A_RECIPE_BATCH
        return math.ceil(max(wanted, 1) / in_whole_rounds) * in_whole_rounds // self.batch_size

    def share_of_batches(self, place: int, shares: int) -> Generator[Batch, None, None]:
        """Yield the batches of one of several processes that take turns, made in this process."""
        for number in itertools.count(place, shares):
            yield self._make(range(number, number + 1))

    def _make(self, numbers: range) -> Batch:
        first = self.start + numbers.start * self.batch_size
        return self.recipe.make_streamed("train", first, first + len(numbers) * self.batch_size)


class Mixture:
    """The first `count` samples of the streams of several recipes, mixed in proportion to the recipes' own counts.

    `previews` holds the first sample of each recipe, which shows what its samples are like.
    """

    def __init__(self, recipes: Sequence["Recipe"], count: int) -> None:
        self.recipes = tuple(recipes)
        self.count = count
        self.previews: list[Dataset] = [_in_memory(recipe, _first_sample(recipe)) for recipe in recipes]

    @property
    def sample_values(self) -> int:
        """The mean number of values in a sample."""
        sizes = [np.prod(preview.shape[1:]) for preview in self.previews]
        return int(np.average(sizes, weights=[recipe.total for recipe in self.recipes]))

    def counts_among_first(self, count: int) -> list[int]:
        """Return how many of the mixture's first `count` samples each recipe gives."""
        counts: list[int] = []
        weight_left = sum(recipe.total for recipe in self.recipes)
        for recipe in self.recipes:
            counts.append((count - sum(counts)) * recipe.total // weight_left)
            weight_left -= recipe.total
        return counts

    def make(self, samples: range) -> list[MemoryDataset]:
        """Simulate a run of the mixture's samples. Returns a dataset for each recipe that has any among them."""
        starts = self.counts_among_first(samples.start)
        stops = self.counts_among_first(samples.stop)
        datasets = []
        for recipe, preview, start, stop in zip(self.recipes, self.previews, starts, stops, strict=True):
            if stop > start:
                batch = recipe.make_streamed("train", start, stop)
                datasets.append(MemoryDataset(preview.path.name, preview.description, batch))
        return datasets

    def first(self, split: str, count: int, workers: int) -> list[Dataset]:
        """Return the first samples of the "train" or the "validation" streams, as a dataset for each recipe.

        A recipe whose `splits` give that split no share is left out.
        """
        datasets: list[Dataset] = []
        for recipe, own_count in zip(self.recipes, self.counts_among_first(count), strict=True):
            if own_count and getattr(recipe.splits, split):
                datasets.append(_in_memory(recipe, _first_samples(recipe, split, own_count, workers)))
        return datasets


def _first_sample(recipe: "Recipe") -> Batch:
    """A recipe that cannot run fails here, and forked workers find the kernels compiled."""
    if not recipe.splits.train:
        raise InputError(f"{recipe.recipe} has splits.train = 0, and a stream gives only training samples")
    return recipe.make_streamed("train", 0, 1)


def _first_samples(recipe: "Recipe", split: str, count: int, workers: int) -> Batch:
    samples = range(count)
    tasks = [samples[start : start + recipe.batch_size] for start in samples[:: recipe.batch_size]]
    make = functools.partial(_make_run, recipe, split)
    return batches.concatenate(list(in_order(make, tasks, min(workers, len(tasks)))))


def _make_run(recipe: "Recipe", split: str, samples: range) -> Batch:
    return recipe.make_streamed(split, samples.start, samples.stop)


def _in_memory(recipe: "Recipe", batch: Batch) -> MemoryDataset:
    return MemoryDataset(f"a stream of {recipe.recipe}", recipe.describe(), batch)

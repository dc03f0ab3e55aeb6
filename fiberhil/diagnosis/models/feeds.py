"""How a network that classifies gets its samples: scaled in workers, shuffled, and on its device.

A dataset that fits stays on the device. A larger one, or a stream, comes in pieces while the device works.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch

from fiberhil.core.parallel import in_order
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Run
from fiberhil.diagnosis.models.devices import bytes_for_samples, pick_device, to_device
from fiberhil.diagnosis.models.optimizing import Labelled
from fiberhil.diagnosis.models.samples import Block, Samples, hidden_rows
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples

Scaling = Callable[[Block], Array]
Which = TypeVar("Which")
# Scaling takes many times a sample's size, so it is done for so many samples at a time.
_SCALED_AT_ONCE = 512
# Of the stretches of a dataset, which take 1 MB each, so many are read together.
_STRETCHES_TO_HOLD = 8  # enough to be worth a worker's while
_STRETCHES_TO_MIX = 64  # enough to mix a file that is sorted by class
# An epoch of a stream has at least so many samples, so that each has some of the classes that a model keeps.
_FEWEST_IN_AN_EPOCH = 64


class Feed(ABC):
    """The samples of each epoch. They depend on the epoch and the seed, and not on the workers.

    Attributes
    ----------
    epochs : how many there are.
    samples_an_epoch : how many the network is shown, on average.
    """

    epochs: int
    samples_an_epoch: float

    @abstractmethod
    def of_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[Labelled]:
        """Yield an epoch's samples in pieces of any size. Epochs count from 0, and are asked for in order."""

    def counted(self, epoch: int) -> int:
        """Return by how many samples an epoch advances the training."""
        return int(self.samples_an_epoch)

    def close(self) -> None:  # noqa: B027
        """End any workers."""


def feed_of(
    train: Samples | StreamedSamples, signature: Signature, scaling: Scaling, epochs: int, run: Run
) -> Feed:
    """Return the fastest feed that these samples allow, for a model of this signature."""
    device = pick_device(run.device)
    if isinstance(train, StreamedSamples):
        return _StreamFeed(train, scaling, device, epochs, run)
    hides = signature.takes_reference or signature.takes_span
    versions = 2 if hides else 1
    if versions * train.input_bytes <= bytes_for_samples(device):
        return _HeldFeed(held_inputs(train, scaling, device, run.workers, hides), train.y, epochs)
    return _DiskFeed(train, scaling, device, epochs, run)


def held_inputs(
    samples: Samples, scaling: Scaling, device: torch.device, workers: int, also_hidden: bool = False
) -> torch.Tensor:
    """Scale all the samples, and put them on the device in their order.

    Returns (versions, samples, steps, features). With `also_hidden`, a second version lacks spans and references.
    """
    stretches = range(len(samples.stretches))
    tasks = [stretches[start : start + _STRETCHES_TO_HOLD] for start in stretches[::_STRETCHES_TO_HOLD]]
    signature = samples.signature
    held = torch.empty(
        (1 + also_hidden, len(samples), signature.steps, len(signature.features)), device=device
    )
    filled = 0
    make = functools.partial(_scaled_versions, samples, scaling, also_hidden)
    with closing(in_order(make, tasks, min(workers, len(tasks)))) as made:
        for versions in made:
            count = versions.shape[1]
            held[:, filled : filled + count] = to_device(versions, device)
            filled += count
    return held


def _scaled_versions(samples: Samples, scaling: Scaling, also_hidden: bool, stretches: range) -> Array:
    """A worker's part in `held_inputs`."""
    block = samples.read(stretches)
    versions = [_scaled(scaling, block)]
    if also_hidden:
        versions.append(_scaled(scaling, block.hiding(np.ones(len(block.y), bool))))
    return np.stack(versions)


class _HeldFeed(Feed):
    """Each sample is scaled once, with and without what may be hidden. An epoch only picks rows on the device."""

    def __init__(self, versions: torch.Tensor, y: Array, epochs: int) -> None:
        self.epochs = epochs
        self.samples_an_epoch = len(y)
        self._hides = len(versions) > 1
        self._x = versions.flatten(0, 1)
        self._y = to_device(y, versions.device)

    def of_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[Labelled]:
        count = len(self._y)
        order = rng.permutation(count)
        is_hidden = hidden_rows(count, rng) & self._hides
        x_rows = to_device(order + count * is_hidden, self._x.device)
        y = self._y[to_device(order, self._y.device)]
        for start in range(0, count, _SCALED_AT_ONCE):
            piece = slice(start, start + _SCALED_AT_ONCE)
            yield Labelled(self._x[x_rows[piece]], y[piece])


class _Task(NamedTuple, Generic[Which]):
    """A piece for a worker to make. `which` says what samples it has."""

    which: Which
    seed: tuple[int, ...]


class _WorkersFeed(Feed, Generic[Which]):
    """Workers get, shuffle and scale piece after piece. They run on into the next epoch during validation."""

    def __init__(self, scaling: Scaling, device: torch.device, epochs: int, run: Run) -> None:
        self.epochs = epochs
        self._scaling = scaling
        self._device = device
        self._seed = run.seed
        self._workers = run.workers
        self._made: Generator[tuple[Array, Array], None, None] | None = None

    @abstractmethod
    def _pieces(self, epoch: int) -> list[Which]: ...

    @abstractmethod
    def _block(self, which: Which) -> Block: ...

    def of_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[Labelled]:
        if self._made is None:
            self._made = in_order(self._make, self._tasks_from(epoch), self._workers)
        for x, y in itertools.islice(self._made, len(self._pieces(epoch))):
            yield Labelled(to_device(x, self._device), to_device(y, self._device))

    def _tasks_from(self, first_epoch: int) -> Iterator[_Task[Which]]:
        for epoch in range(first_epoch, self.epochs):
            for number, which in enumerate(self._pieces(epoch), 1):
                yield _Task(which, (epoch, number, self._seed))

    def _make(self, task: _Task[Which]) -> tuple[Array, Array]:
        rng = np.random.default_rng(task.seed)
        block = self._block(task.which)
        block = block.rows(rng.permutation(len(block.y))).partly_hidden(rng)
        return _scaled(self._scaling, block), block.y

    def close(self) -> None:
        if self._made is not None:
            self._made.close()

    def __getstate__(self) -> dict[str, object]:
        """A spawned worker is sent the feed, without the pool that it belongs to."""
        return self.__dict__ | {"_made": None}


class _DiskFeed(_WorkersFeed[Array]):
    """HDF5 is slow at single rows, so a piece takes stretches from all over the files and mixes them."""

    def __init__(self, train: Samples, scaling: Scaling, device: torch.device, epochs: int, run: Run) -> None:
        super().__init__(scaling, device, epochs, run)
        self.samples_an_epoch = len(train)
        self._train = train

    def _pieces(self, epoch: int) -> list[Array]:
        order = np.random.default_rng([epoch, 0, self._seed]).permutation(len(self._train.stretches))
        return [order[start : start + _STRETCHES_TO_MIX] for start in range(0, len(order), _STRETCHES_TO_MIX)]

    def _block(self, which: Array) -> Block:
        return self._train.read(which)


class _StreamFeed(_WorkersFeed[range]):
    """Each epoch has new samples."""

    def __init__(
        self, train: StreamedSamples, scaling: Scaling, device: torch.device, epochs: int, run: Run
    ) -> None:
        shown = sum(train.class_counts())
        epochs = min(epochs, max(shown // _FEWEST_IN_AN_EPOCH, 1))
        super().__init__(scaling, device, epochs, run)
        self.samples_an_epoch = shown / epochs
        self._train = train
        self._piece_size = min(recipe.batch_size for recipe in train.mixture.recipes)

    def counted(self, epoch: int) -> int:
        return len(self._train.of_epoch(epoch, self.epochs))

    def _pieces(self, epoch: int) -> list[range]:
        samples = self._train.of_epoch(epoch, self.epochs)
        return [
            samples[start : start + self._piece_size] for start in range(0, len(samples), self._piece_size)
        ]

    def _block(self, which: range) -> Block:
        samples = self._train.make(which)
        return samples.read_all()


def _scaled(scaling: Scaling, block: Block) -> Array:
    x = np.empty(block.x.shape, np.float32)
    for start in range(0, len(x), _SCALED_AT_ONCE):
        rows = slice(start, start + _SCALED_AT_ONCE)
        x[rows] = scaling(block.rows(rows))
    return x

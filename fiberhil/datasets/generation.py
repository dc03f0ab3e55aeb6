"""Run a recipe into a dataset, in shards that survive any interruption.

HDF5 does not survive a kill. So the work goes into `NAME.partial/`, where each shard is renamed into place once it is
whole. That folder then becomes the dataset, or its shards are merged into a file that takes its name last.
"""

import dataclasses
import hashlib
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.errors import FiberhilError
from fiberhil.core.files import PathLike, check_output
from fiberhil.datasets import shards
from fiberhil.datasets.contents import Batch, Description
from fiberhil.datasets.partial import claimed, promote
from fiberhil.datasets.recipes.base import Recipe
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.workers import run_all
from fiberhil.datasets.writing import write_dataset
from fiberhil.formats import hdf5


class _FinishedShard(NamedTuple):
    number: int
    sample_count: int
    was_there: bool  # from an earlier run
    entry: shards.Shard | None  # for the manifest, if there will be one


class _Arrivals:
    """Takes shards as the workers finish them, and hands them on in the order of their numbers."""

    def __init__(
        self, finished: Iterator[_FinishedShard], count: int, progress: Callable[[int], None]
    ) -> None:
        self._finished = finished
        self._count = count
        self._progress = progress
        self.resumed_samples = 0

    def __iter__(self) -> Iterator[_FinishedShard]:
        early: dict[int, _FinishedShard] = {}
        for number in range(self._count):
            while number not in early:
                shard = next(self._finished)
                early[shard.number] = shard
                self._progress(shard.sample_count)
                if shard.was_there:
                    self.resumed_samples += shard.sample_count
            yield early.pop(number)


def generate(
    recipe: Recipe,
    path: PathLike,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    force: bool = False,
    progress: Callable[[int], None] = lambda samples: None,
) -> int:
    """Write a recipe's dataset, resuming any unfinished run of it. Return how many samples that run had made.

    Parameters
    ----------
    path : a file or, if its name has no ending, a folder of shards, which need not pass through this process.
    workers : processes. With more than one, a script on Windows or macOS needs `if __name__ == "__main__"`.
    scheduler : the address or scheduler file of a Dask cluster to use instead. The data depends on neither.
    force : replace a dataset that is there, and unfinished work of another recipe.
    progress : is called with the number of samples in each finished shard.
    """
    path = Path(path)
    is_sharded = not path.suffix
    if is_sharded:
        path = path.resolve()
        shards.check_folder(path, force)
    else:
        check_output(path, force)

    description = recipe.describe()
    batch_count = recipe.total / recipe.batch_size
    samples_a_shard = recipe.batch_size * math.ceil(batch_count / shards.MAX_SHARDS)
    tasks = []
    for number, start in enumerate(range(0, recipe.total, samples_a_shard)):
        samples = range(start, min(start + samples_a_shard, recipe.total))
        tasks.append((recipe, number, samples, is_sharded))

    with (
        claimed(path, _plan(recipe, description, samples_a_shard), force) as folder,
        closing(run_all(_make_shard, tasks, folder, workers, scheduler, may_fork=True)) as finished,
    ):
        arrivals = _Arrivals(finished, len(tasks), progress)
        if is_sharded:
            shards.write_manifest(folder, [shard.entry for shard in arrivals if shard.entry])
        else:  # the shards are merged as they come, while the workers go on
            write_dataset(path, description, _merged(folder, arrivals, description), force, folder)

    if is_sharded:
        shards.check_folder(path, force)  # it may have appeared during a long run
        promote(folder, path, shards.MANIFEST)
    else:
        shutil.rmtree(folder)
    return arrivals.resumed_samples


def _plan(recipe: Recipe, description: Description, samples_a_shard: int) -> str:
    """Return all that must be the same for a later run to use this one's shards.

    That includes the first sample, since NumPy may have changed. Making it here also stops a recipe that cannot
    run, and compiles the kernels before the workers are forked.
    """
    first_sample_sha256 = hashlib.sha256(recipe.make(0, 1)["x"].tobytes()).hexdigest()
    plan = dataclasses.asdict(description) | {
        "samples_a_shard": samples_a_shard,
        "probe": first_sample_sha256,
    }
    return hdf5.to_json(plan)


def _make_shard(
    folder: Path, recipe: Recipe, number: int, samples: range, needs_entry: bool
) -> _FinishedShard:
    path = shards.shard_path(folder, number)
    description = recipe.describe()
    was_there = _is_whole(path, description)
    if not was_there:
        write_dataset(path, description, _batches(recipe, samples), force=True, first_sample=samples.start)
    entry = shards.Shard.of(path) if needs_entry else None
    return _FinishedShard(number, len(samples), was_there, entry)


def _batches(recipe: Recipe, samples: range) -> Iterator[Batch]:
    for start in samples[:: recipe.batch_size]:
        yield recipe.make(start, min(start + recipe.batch_size, samples.stop))


def _is_whole(path: Path, description: Description) -> bool:
    """A shard that the disk has damaged is made again, as is one that a worker of another run has left."""
    try:
        for _ in _read_shard(path, description):
            pass  # reading it checks its checksums
    except FiberhilError:
        return False
    return True


def _merged(folder: Path, finished: Iterable[_FinishedShard], description: Description) -> Iterator[Batch]:
    for shard in finished:
        yield from _read_shard(shards.shard_path(folder, shard.number), description)


def _read_shard(path: Path, description: Description) -> Iterator[Batch]:
    with Dataset(path) as shard:
        if shard.description != description:
            raise FiberhilError(f"a worker of another run has written {path}")
        yield from shard.batches()

"""Run a recipe into a dataset file, in shards that survive any interruption.

HDF5 does not survive a kill, so work goes into `NAME.partial/` as one atomically renamed file a shard.
The dataset is assembled from those, and takes its name last.
"""

import dataclasses
import hashlib
import math
import os
import shutil
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from fiberhil import __version__
from fiberhil.core.files import atomic_output, check_output
from fiberhil.datasets import hdf5
from fiberhil.datasets.partial import claimed
from fiberhil.datasets.recipes.base import Recipe
from fiberhil.datasets.store import Batch, write_dataset
from fiberhil.datasets.workers import run_all


def generate(
    recipe: Recipe,
    path: str | os.PathLike[str],
    *,
    workers: int = 1,
    force: bool = False,
    progress: Callable[[int], None] = lambda samples: None,
) -> int:
    """Write a recipe's dataset, resuming any unfinished run of it. Returns how many samples were resumed.

    The data does not depend on `workers`. More than one are spawned processes, so a calling script
    needs the usual `if __name__ == "__main__"`. `progress` is told of each shard's samples.
    """
    path = Path(path)
    check_output(path, force)
    description = recipe.describe()
    # A recipe that cannot run fails here, and the workers find the kernels compiled. The digest keeps
    # shards from a simulator that has since changed out of the dataset.
    probe = hashlib.sha256(recipe.make(0, 1)["x"].tobytes()).hexdigest()
    plan = dataclasses.asdict(description) | {
        "shard_size": recipe.shard_size,
        "fiberhil": __version__,
        "probe": probe,
    }
    with claimed(path, hdf5.to_json(plan), force) as folder:
        shards = range(math.ceil(recipe.total / recipe.shard_size))
        resumed = 0

        def missing() -> Iterator[tuple[Recipe, int, Path]]:
            nonlocal resumed
            for shard in shards:
                if _is_whole(_shard_path(folder, shard)):
                    resumed += len(_samples(recipe, shard))
                    progress(len(_samples(recipe, shard)))
                else:
                    yield recipe, shard, folder

        for samples in run_all(_make_shard, missing(), min(workers, len(shards))):
            progress(samples)
        write_dataset(
            path, description, (_load(_shard_path(folder, shard)) for shard in shards), force, folder
        )
    shutil.rmtree(folder)
    return resumed


def _samples(recipe: Recipe, shard: int) -> range:
    return range(recipe.total)[shard * recipe.shard_size : (shard + 1) * recipe.shard_size]


def _shard_path(folder: Path, shard: int) -> Path:
    return folder / f"shard-{shard:08d}.npz"


def _make_shard(recipe: Recipe, shard: int, folder: Path) -> int:
    samples = _samples(recipe, shard)
    batch = recipe.make(samples.start, samples.stop)
    with atomic_output(_shard_path(folder, shard), force=True) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **batch)
    return len(samples)


def _is_whole(path: Path) -> bool:
    """Check a shard's CRCs; one that the disk has damaged is made again."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def _load(path: Path) -> Batch:
    with np.load(path) as archive:
        return dict(archive)

"""The dataset file: `/x`, `/y`, `/group`, `/split`, and what is known of each sample under `/meta`."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array, unit_of
from fiberhil.datasets import hdf5

SPLITS = ("train", "validation", "test")
CORE_ARRAYS = ("x", "y", "group", "split")
_BLOCK_BYTES = 16 * 2**20

# Some rows of a dataset's arrays, by their paths in the file.
Batch = dict[str, Array]


@dataclass(frozen=True)
class Description:
    """What a dataset says about itself.

    Attributes
    ----------
    kind : what a sample is, such as "telemetry-windows".
    feature_names : the last axis of `/x`.
    origin : "simulated", "measured" or "unknown".
    recipe : every setting that made it, defaults included.
    """

    kind: str
    class_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    origin: str
    recipe: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None


def joined(batches: Sequence[Batch]) -> Batch:
    """Put batches end to end."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def labels(y: Any, group: Any, split: Any) -> dict[str, Array]:
    """Return the three label arrays of a batch, in their stored types."""
    y = np.asarray(y, np.int64)
    return {"y": y, "group": np.full(y.shape, group, np.int64), "split": np.full(y.shape, split, np.int8)}


def meta(**columns: Any) -> Batch:
    """Return what is known of each sample, under `/meta`, with fractions in single precision."""
    arrays = {f"meta/{name}": np.asarray(values) for name, values in columns.items()}
    return {
        name: array.astype(np.float32) if array.dtype == float else array for name, array in arrays.items()
    }


def write_dataset(
    path: Path,
    description: Description,
    batches: Iterable[Batch],
    force: bool = False,
    scratch: Path | None = None,
) -> None:
    """Write batches as they come, holding one at a time."""
    with hdf5.create(path, "dataset", force, scratch) as file:
        file.attrs.update(
            kind=description.kind,
            class_names=list(description.class_names),
            feature_names=list(description.feature_names),
            feature_units=[unit_of(name) for name in description.feature_names],
            split_names=list(SPLITS),
            origin=description.origin,
            recipe=hdf5.to_json(description.recipe),
        )
        if description.seed is not None:
            file.attrs["seed"] = description.seed
        for batch in batches:
            for name, values in batch.items():
                hdf5.append(file, name, values)


class Dataset:
    """A dataset on disk. `dataset[i]` is `(x, y)`; it can be handed to forked or spawned workers."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._file: h5py.File | None = None
        self._owner = 0
        with hdf5.reading(self.path):
            attrs = self.file.attrs
            self.description = Description(
                str(attrs["kind"]),
                hdf5.texts(attrs["class_names"]),
                hdf5.texts(attrs["feature_names"]),
                str(attrs["origin"]),
                json.loads(attrs["recipe"]),
                int(attrs["seed"]) if "seed" in attrs else None,
            )
            self.shape: tuple[int, ...] = self.file["x"].shape
            if any(self.file[name].shape != self.shape[:1] for name in CORE_ARRAYS[1:]):
                raise InputError(f"{self.path}: x, y, group and split differ in length")

    @property
    def file(self) -> h5py.File:
        """The open file. HDF5 handles must not cross a fork, so each process opens its own."""
        if self._file is None or self._owner != os.getpid():
            self._file, self._owner = hdf5.open_checked(self.path, "dataset"), os.getpid()
        return self._file

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> tuple[Array, int]:
        index = range(len(self))[index]
        return self.read("x", index), int(self.read("y", index))

    def read(self, name: str, rows: Any = slice(None)) -> Array:
        """Return rows of the array at `name`, such as "y" or "meta/severity_db"."""
        with hdf5.reading(self.path):
            return self.file[name][rows]

    def names(self, group: str) -> list[str]:
        """Return the arrays in a group, such as "meta"."""
        return list(self.file.get(group, []))

    def labels(self) -> Array:
        """Return `/y`, having checked it and `/split` against the names that the file gives."""
        for name, limit in (("y", len(self.description.class_names)), ("split", len(SPLITS))):
            if (values := self.read(name)).dtype.kind not in "iu" or not np.all(
                (values >= 0) & (values < limit)
            ):
                raise InputError(f"{self.path}: /{name} must hold whole numbers from 0 to {limit - 1}")
        return self.read("y")

    def indices(self, split: str) -> Array:
        """Return the samples of "train", "validation" or "test"."""
        return np.flatnonzero(self.read("split") == SPLITS.index(one_of("split", split, SPLITS)))

    def blocks(self, name: str) -> Iterator[Array]:
        """Yield an array in pieces of bounded size, which checks its checksums."""
        array = self.file[name]
        rows = max(_BLOCK_BYTES * len(array) // max(array.nbytes, 1), 1)
        for start in range(0, len(array), rows):
            yield self.read(name, slice(start, start + rows))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_file": None}

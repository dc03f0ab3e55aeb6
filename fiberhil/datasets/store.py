"""A dataset: `/x`, `/y`, `/group`, `/split`, and what is known of each sample under `/meta`."""

import collections
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import h5py
import numpy as np

from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError, about
from fiberhil.core.faults import EVENT_KINDS
from fiberhil.core.interrupts import interruptible
from fiberhil.core.units import Array, unit_of
from fiberhil.core.values import json_ready
from fiberhil.datasets import groups, shards
from fiberhil.datasets.layout import check_layout
from fiberhil.formats import hdf5

if TYPE_CHECKING:
    import pandas as pd

_GATHERED_BYTES = 2**20
SPLITS = ("train", "validation", "test")
_BLOCK_BYTES = 40 * 2**20
_OPEN_SHARDS = 64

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


def _gathered(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Join small batches, since an append to HDF5 costs as much as writing 100 kB."""
    waiting, size_bytes = collections.defaultdict[str, list[Array]](list), 0
    for batch in batches:
        for name, values in batch.items():
            waiting[name].append(values)
            size_bytes += values.nbytes
        if size_bytes > _GATHERED_BYTES:
            yield {
                name: parts[0] if len(parts) == 1 else np.concatenate(parts)
                for name, parts in waiting.items()
            }
            waiting.clear()
            size_bytes = 0
    yield {name: np.concatenate(parts) for name, parts in waiting.items()}


def write_dataset(
    path: Path,
    description: Description,
    batches: Iterable[Batch],
    force: bool = False,
    scratch: Path | None = None,
    first_sample: int | None = None,
) -> None:
    """Write batches as they come, holding few at a time. A shard notes its `first_sample` in the whole."""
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
        numbers = {"seed": description.seed, "first_sample": first_sample}
        file.attrs.update({name: value for name, value in numbers.items() if value is not None})
        for batch in _gathered(interruptible(batches)):
            for name, values in batch.items():
                hdf5.append(file, name, values)


class Dataset:
    """A dataset on disk: one file, or a folder of shards. `dataset[i]` is `(x, y)`.

    It can be handed to forked or spawned workers. `arrays` gives the shape and type of each array, by its path.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._shards = shards.read_manifest(self.path) if self.path.is_dir() else ()
        file = hdf5.open_checked(self.file_path(0), "dataset")
        # A shard is opened anew when it is read, and then compared with the manifest.
        self._files, self._owner = {} if self._shards else {0: file}, os.getpid()
        self._checked: dict[int, tuple[int, ...]] = {}
        try:
            self._learn(file)
        except InputError:
            file.close()
            raise

    def _learn(self, file: h5py.File) -> None:
        with hdf5.reading(self.path):
            self.description, first = _description(file.attrs), hdf5.layouts(file)
            # Of a shard that is opened by itself, whose /events count in the whole.
            self.first_sample = int(file.attrs.get("first_sample", 0)) or None
        rows = [shard.rows for shard in self._shards] or [hdf5.row_counts(first)]
        # Where each shard's rows start in the whole array, and at last its length.
        self._starts = {name: np.cumsum([0, *(part.get(name, 0) for part in rows)]) for name in first}
        self.arrays = {name: one.with_rows(int(self._starts[name][-1])) for name, one in first.items()}
        with about(self.path):
            check_layout(self.arrays, len(self.description.feature_names))
        self.shape = self.arrays["x"].shape

    def first_rows(self, name: str) -> list[int]:
        """Return where each file's rows start in the whole array. A dataset has one file, or one for each shard."""
        return self._starts[name][:-1].tolist()

    def file_path(self, number: int) -> Path:
        return self.path / self._shards[number].name if self._shards else self.path

    def file(self, number: int) -> h5py.File:
        """Return one of the files, open and checked. The dataset closes it."""
        if self._owner != os.getpid():  # HDF5 handles must not cross a fork
            self._files, self._owner = {}, os.getpid()
        if number not in self._files:
            if len(self._files) >= _OPEN_SHARDS:
                self._files.pop(next(iter(self._files))).close()
            self._files[number] = self._open(number)
        return self._files[number]

    def _open(self, number: int) -> h5py.File:
        status = (path := self.file_path(number)).stat()
        if self._checked.get(number) == (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)):
            return hdf5.open_to_read(path)  # checking it again would take many times as long as a read
        file = hdf5.open_checked(path, "dataset")
        expected = {
            name: one.with_rows(int(self._starts[name][number + 1] - self._starts[name][number]))
            for name, one in self.arrays.items()
        }
        in_place = not self._shards or file.attrs["first_sample"] == self._starts["x"][number]
        if not in_place or (_description(file.attrs), hdf5.layouts(file)) != (self.description, expected):
            file.close()
            raise InputError(f"{path}: replaced by another file, or out of its place")
        self._checked[number] = stamp
        return file

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        about, size = self.description, " x ".join(map(str, self.shape[1:]))
        return (
            f"Dataset({str(self.path)!r}: {len(self):,} {about.kind} of {size} values, origin {about.origin})"
        )

    def __getitem__(self, rows: Any) -> tuple[Array, Any]:
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]  # an IndexError ends a loop over the dataset
            return self.read("x", row), int(self.read("y", row))
        return self.read("x", rows), self.read("y", rows)

    def read(self, name: str, rows: Any = slice(None)) -> Array:
        """Return rows of the array at `name`, such as "y" or "meta/severity_db": one, a slice, a list or a mask."""
        if name not in self.arrays:
            raise InputError(f"{self.path} has no array {name}")
        count = self.arrays[name].shape[0]
        if isinstance(rows, slice):
            if not self._shards and rows.indices(count)[2] == 1:
                with hdf5.reading(self.path):
                    return self.file(0)[name][rows]
            rows = np.arange(*rows.indices(count))
        elif isinstance(rows, tuple):
            return self.read(name, rows[0])[(slice(None),) * np.ndim(np.arange(count)[rows[0]]) + rows[1:]]
        wanted = np.asarray(rows)
        if wanted.dtype == bool and wanted.shape == (count,):
            wanted = np.flatnonzero(wanted)
        if wanted.ndim > 1 or (wanted.size and wanted.dtype.kind not in "iu"):
            raise InputError("rows must be a number, a slice, a list of numbers, or a mask of all the rows")
        if wanted.size and not -count <= wanted.min() <= wanted.max() < count:
            raise InputError(f"rows must lie from 0 to {count - 1}")
        rising, order = np.unique(wanted.astype(np.int64) % max(count, 1), return_inverse=True)
        with hdf5.reading(self.path):
            values = self._gather(name, rising)
        return values if np.array_equal(rising, wanted) else values[order.reshape(wanted.shape)]

    def read_nearby(self, name: str, rows: Array) -> Array:
        """Return rising rows that lie near each other. HDF5 reads a whole slice faster than some of its rows."""
        return self.read(name, slice(rows[0], rows[-1] + 1))[rows - rows[0]]

    def _gather(self, name: str, wanted: Array) -> Array:
        starts, layout = self._starts[name], self.arrays[name]
        values = np.empty((len(wanted), *layout.shape[1:]), layout.dtype)
        edges = np.searchsorted(wanted, starts)
        for number in np.flatnonzero(np.diff(edges)).tolist():
            places = slice(edges[number], edges[number + 1])
            own = wanted[places] - starts[number]
            unbroken = (np.diff(own) == 1).all()  # which HDF5 reads far faster as a slice
            values[places] = self.file(number)[name][slice(own[0], own[-1] + 1) if unbroken else own]
        return values

    def names(self, group: str) -> list[str]:
        """Return the arrays in a group, such as "meta"."""
        return [name.removeprefix(f"{group}/") for name in self.arrays if name.startswith(f"{group}/")]

    def labels(self) -> Array:
        """Return `/y`, having checked it and `/split` against the names that the file gives."""
        batch = {name: self.read(name) for name in ("y", "split")}
        self.check_labels(batch)
        return batch["y"]

    def group_ids(self) -> Array:
        """Return a uint64 for each row, which is the same in any two files for the same link or unit.

        Simulated links and units are the same if their recipe's name, their seed and their number are. Measured
        ones are the same if their group's name is. For `edfa-paper`, which has one unit, a group is an operating point.
        """
        return groups.group_ids(self.description.recipe, self.arrays, self.read)

    @property
    def event_kinds(self) -> tuple[str, ...]:
        """The name of each code in `/events/kind`, as this file stores them."""
        return tuple(self.description.recipe.get("event_kinds", EVENT_KINDS))

    def check_labels(self, batch: Batch) -> None:
        for name, limit in (("y", len(self.description.class_names)), ("split", len(SPLITS))):
            if not np.all((batch[name] >= 0) & (batch[name] < limit)):
                raise InputError(f"{self.path}: /{name} must hold whole numbers from 0 to {limit - 1}")

    def indices(self, split: str) -> Array:
        """Return the samples of "train", "validation" or "test"."""
        return np.flatnonzero(self.read("split") == SPLITS.index(one_of("split", split, SPLITS)))

    def batches(self) -> Iterator[Batch]:
        """Yield all arrays in pieces of bounded size, checking every checksum. Arrays of one length stay in step."""
        for number in range(len(self._shards) or 1):
            if self._shards:
                self._shards[number].verify(self.path)
            with hdf5.reading(self.path):
                arrays = {name: self.file(number)[name] for name in self.arrays}
                pieces = sum(array.nbytes for array in arrays.values()) // _BLOCK_BYTES + 1
                for piece in range(pieces):
                    yield {
                        name: array[len(array) * piece // pieces : len(array) * (piece + 1) // pieces]
                        for name, array in arrays.items()
                    }
            self.close()

    def to_frame(self, samples: bool = True) -> "pd.DataFrame":
        """Return a row for each sample: `class`, `split`, `group`, the `meta_` facts and, with `samples`, the inputs.

        Inputs are named `feature[step]`. Much of `meta_` gives the class away, so train on the inputs alone.
        """
        import pandas as pd

        about = self.description
        columns = {
            "class": pd.Categorical.from_codes(self.labels(), about.class_names),
            "split": pd.Categorical.from_codes(self.read("split"), SPLITS),
            "group": self.read("group"),
        }
        for name in self.names("meta"):
            values = self.read(f"meta/{name}")
            is_text = values.dtype.kind == "S"
            columns[f"meta_{name}"] = np.char.decode(values, "utf-8", "replace") if is_text else values
        frames = [pd.DataFrame(columns)]
        if samples:
            names = [f"{feature}[{step}]" for step in range(self.shape[1]) for feature in about.feature_names]
            frames.append(pd.DataFrame(self.read("x").reshape(len(self), -1), columns=names))
        return pd.concat(frames, axis=1)

    def to_dict(self) -> dict[str, Any]:
        """Return what the dataset says of itself, without its samples."""
        return json_ready({"file": str(self.path), "shape": self.shape} | vars(self.description))

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        # A worker on another machine has another working folder.
        return self.__dict__ | {"_files": {}, "path": self.path.absolute()}


def _description(attrs: h5py.AttributeManager) -> Description:
    return Description(
        str(attrs["kind"]),
        hdf5.texts(attrs["class_names"]),
        hdf5.texts(attrs["feature_names"]),
        str(attrs["origin"]),
        dict(json.loads(attrs["recipe"])),
        int(attrs["seed"]) if "seed" in attrs else None,
    )

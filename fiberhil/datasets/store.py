"""A dataset on disk: `/x`, `/y`, `/group`, `/split`, and what is known of each sample under `/meta`."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import h5py
import numpy as np

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.errors import InputError, about
from fiberhil.core.faults import EVENT_KINDS
from fiberhil.core.files import PathLike, check_target
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.core.values import json_ready
from fiberhil.datasets import arrays, shards
from fiberhil.datasets.contents import SPLITS, WINDOWS, Batch
from fiberhil.datasets.groups import group_ids
from fiberhil.datasets.layout import check_layout
from fiberhil.datasets.row_records import record_of_row
from fiberhil.datasets.writing import read_description, write_dataset
from fiberhil.formats import hdf5

if TYPE_CHECKING:
    import pandas as pd

# Other folders take all that they need for reading and writing datasets from here.

_BATCH_BYTES = 40 * 2**20
_OPEN_SHARDS = 64  # well under the number of files that a process may have open


def file_stamp(path: Path) -> tuple[int, ...]:
    """Return what tells a file from another that has taken its name, or from its own earlier content."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Dataset:
    """A dataset on disk: one file, or a folder of shards. `dataset[i]` is `(x, y)`.

    It can be handed to forked or spawned workers. Once closed, it opens its files again when it is read.

    Attributes
    ----------
    description : its kind, classes, features, origin and recipe.
    arrays : the shape and type of each array, by its path.
    shape : that of `x`.
    first_sample : for a shard that is opened by itself, where it starts in the whole. Its `/events` count from there.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._shards = shards.read_manifest(self.path) if self.path.is_dir() else ()
        self._open_files: dict[int, h5py.File] = {}
        self._opened_by_pid = os.getpid()
        self._checked_stamps: dict[int, tuple[int, ...]] = {}
        first_file = hdf5.open_checked(self.file_path(0), "dataset")
        try:
            self._read_header(first_file)
        except InputError:
            first_file.close()
            raise
        if self._shards:  # a shard is opened again when it is read, and then compared with the manifest
            first_file.close()
        else:
            self._open_files[0] = first_file

    @staticmethod
    def from_arrays(
        path: PathLike,
        x: Any,
        y: Any,
        groups: Any,
        *,
        classes: Sequence[str] = (),
        features: Sequence[str] = (),
        kind: str | None = None,
        split: Any = None,
        reference: Any = None,
        meta: Mapping[str, Any] | None = None,
        origin: str = "unknown",
        seed: int = 0,
        overwrite: bool = False,
    ) -> "Dataset":
        """Write your own arrays as a dataset, and return it.

        Parameters
        ----------
        path : str or Path
            An .h5 file.
        x : array
            Windows as (samples, 30), whole traces [dB] as (samples, points), or telemetry as
            (samples, polls, features). Windows are taken to be in dB, unless all their values lie from 0 to 1.
        y : array
            Each sample's class: any name, or a number that counts in `classes`.
        groups : array
            The name or number of each sample's link or unit. No group is put in two splits.
            A name means the same link or unit in any file, and a number counts only within this one.
        classes, features : list of str, optional
            The classes in order, and the names of the last axis of telemetry.
        kind : str, optional
            "otdr-windows", "otdr-traces" or "telemetry-windows". By default the shape of `x` decides.
        split : str or array, optional
            "train", "validation" or "test", for all samples or for each. By default the groups are dealt 6:2:2.
        reference : array, optional
            For each sample, healthy polls of the same amplifier or a healthy shot of the same link.
        meta : dict, optional
            Facts by name, each one value or one a sample. Whole traces need `spacing_m`.
        origin : str
            "measured", "simulated" or "unknown".
        seed : int
            Of the dealing into splits.
        overwrite : bool
            Replace a file that is there.
        """
        path = Path(path)
        check_target(path, hdf5.SUFFIXES, overwrite)
        seed = int(in_range("seed", seed, 0, 2**53))
        x = arrays.checked_values("x", x)
        kind = arrays.kind_of(x, kind)
        feature_names = arrays.feature_names(x, kind, features)
        class_names, label_arrays = arrays.label_arrays(x, y, groups, split, classes, kind, seed)
        batch = (
            arrays.input_arrays(x, kind, reference)
            | arrays.fact_arrays(meta or {}, kind, len(x))
            | label_arrays
        )
        check_layout(hdf5.layouts_of(batch), len(feature_names))
        write_dataset(
            path, arrays.description_of(kind, class_names, feature_names, origin, seed), [batch], overwrite
        )
        with Dataset(path) as dataset:
            return dataset

    def _read_header(self, first_file: h5py.File) -> None:
        with hdf5.reading(self.path):
            self.description = read_description(first_file)
            layouts = hdf5.layouts(first_file)
            self.first_sample = int(first_file.attrs.get("first_sample", 0)) or None
        rows_by_file = [shard.rows for shard in self._shards] or [hdf5.row_counts(layouts)]
        # For each array, where each file's rows start in the whole, and then the length of the whole.
        self._starts: dict[str, Array] = {}
        self.arrays: dict[str, hdf5.Layout] = {}
        for name, layout in layouts.items():
            self._starts[name] = np.cumsum([0] + [rows.get(name, 0) for rows in rows_by_file])
            self.arrays[name] = layout.with_rows(int(self._starts[name][-1]))
        with about(self.path):
            check_layout(self.arrays, len(self.description.feature_names))
        self.shape = self.arrays["x"].shape

    def first_rows(self, name: str) -> list[int]:
        """Return where each file's rows start in the whole array. A dataset has one file, or one for each shard."""
        return self._starts[name][:-1].tolist()

    def file_path(self, number: int) -> Path:
        if self._shards:
            return self.path / self._shards[number].name
        return self.path

    def file(self, number: int) -> h5py.File:
        """Return one of the files, open and checked. The dataset closes it."""
        if self._opened_by_pid != os.getpid():  # HDF5 handles must not cross a fork
            self._open_files = {}
            self._opened_by_pid = os.getpid()
        if number not in self._open_files:
            if len(self._open_files) >= _OPEN_SHARDS:
                oldest = next(iter(self._open_files))
                self._open_files.pop(oldest).close()
            self._open_files[number] = self._open(number)
        return self._open_files[number]

    def _open(self, number: int) -> h5py.File:
        path = self.file_path(number)
        stamp = file_stamp(path)
        if self._checked_stamps.get(number) == stamp:
            return hdf5.open_to_read(path)  # checking it again would take many times as long as a read
        file = hdf5.open_checked(path, "dataset")
        if not self._is_expected(file, number):
            file.close()
            raise InputError(f"{path}: replaced by another file, or out of its place")
        self._checked_stamps[number] = stamp
        return file

    def _is_expected(self, file: h5py.File, number: int) -> bool:
        if self._shards and file.attrs["first_sample"] != self._starts["x"][number]:
            return False
        expected_layouts = {}
        for name, layout in self.arrays.items():
            starts = self._starts[name]
            expected_layouts[name] = layout.with_rows(int(starts[number + 1] - starts[number]))
        return read_description(file) == self.description and hdf5.layouts(file) == expected_layouts

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def title(self) -> str:
        """The size, kind and origin, in a few words."""
        sample_shape = " x ".join(map(str, self.shape[1:]))
        return f"{len(self):,} {self.description.kind} of {sample_shape} values, origin {self.description.origin}"

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r}: {self.title})"

    def __getitem__(self, rows: Any) -> tuple[Array, Any]:
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]  # an IndexError ends a loop over the dataset
            return self.read("x", row), int(self.read("y", row))
        return self.read("x", rows), self.read("y", rows)

    def read(self, name: str, rows: Any = slice(None)) -> Array:
        """Return rows of an array.

        Parameters
        ----------
        name : str
            Its path, such as "y" or "meta/severity_db".
        rows : int, slice, list or mask, optional
            By default, all. In a tuple, the further items index the other axes.
        """
        if name not in self.arrays:
            raise InputError(f"{self.path} has no array {name}")
        if isinstance(rows, tuple):
            values = self.read(name, rows[0])
            has_row_axis = values.ndim == len(self.arrays[name].shape)
            return values[(slice(None), *rows[1:])] if has_row_axis else values[rows[1:]]
        row_count = self.arrays[name].shape[0]
        if isinstance(rows, slice) and not self._shards and rows.step in (None, 1):
            with hdf5.reading(self.path):
                return self.file(0)[name][rows]

        wanted = _row_numbers(rows, row_count)
        # HDF5 reads rows only in rising order, and each only once.
        rising, order = np.unique(wanted, return_inverse=True)
        with hdf5.reading(self.path):
            values = self._read_rising(name, rising)
        if np.array_equal(rising, wanted):
            return values
        return values[order.reshape(wanted.shape)]

    def read_nearby(self, name: str, rows: Array) -> Array:
        """Return rising rows that lie near each other. HDF5 reads a whole slice faster than some of its rows."""
        return self.read(name, slice(rows[0], rows[-1] + 1))[rows - rows[0]]

    def _read_rising(self, name: str, rows: Array) -> Array:
        starts = self._starts[name]
        layout = self.arrays[name]
        values = np.empty((len(rows), *layout.shape[1:]), layout.dtype)
        first_places = np.searchsorted(rows, starts)
        for number in np.flatnonzero(np.diff(first_places)).tolist():
            places = slice(first_places[number], first_places[number + 1])
            rows_in_file = rows[places] - starts[number]
            array = self.file(number)[name]
            if (np.diff(rows_in_file) == 1).all():  # HDF5 reads a slice far faster than a list
                values[places] = array[rows_in_file[0] : rows_in_file[-1] + 1]
            else:
                values[places] = array[rows_in_file]
        return values

    def record(self, row: int, *, reference: bool = False) -> Trace | Telemetry | Amplifiers:
        """Return a row as a `Trace` or as `Telemetry`, to plot, write or diagnose. It holds none of the labels.

        Parameters
        ----------
        row : int
            A row of `edfa-line` comes back as the telemetry of each of its amplifiers.
        reference : bool
            Return the row's healthy reference instead.
        """
        if isinstance(row, bool) or not isinstance(row, int | np.integer):
            raise InputError(f"row must be one whole number from 0 to {len(self) - 1}")
        name = "x_db" if "x_db" in self.arrays else "x"
        values = self.read("reference" if reference else name, row)
        facts = {}
        for fact in self.names("meta"):
            value = self.read(f"meta/{fact}", row).item()
            if isinstance(value, int | float) and math.isfinite(value):
                facts[fact] = value
        is_scaled = self.description.kind == WINDOWS and name == "x"
        with about(self.path):
            return record_of_row(self.description, values, facts, is_scaled)

    def names(self, group: str) -> list[str]:
        """Return the arrays in a group, such as "meta"."""
        prefix = f"{group}/"
        return [name.removeprefix(prefix) for name in self.arrays if name.startswith(prefix)]

    def labels(self) -> Array:
        """Return `/y`, having checked it and `/split` against the names that the file gives."""
        y = self.read("y")
        self.check_labels({"y": y, "split": self.read("split")})
        return y

    def check_labels(self, batch: Batch) -> None:
        for name, choices in (("y", self.description.class_names), ("split", SPLITS)):
            if not np.all((batch[name] >= 0) & (batch[name] < len(choices))):
                raise InputError(f"{self.path}: /{name} must hold whole numbers from 0 to {len(choices) - 1}")

    def group_ids(self) -> Array:
        """Return a uint64 for each row, which is the same in any two files for the same link or unit.

        Simulated links and units are the same if their recipe's name, their seed and their number are. Measured
        ones are the same if their group's name is. Groups that `from_arrays` was given as numbers are in no other
        file. For `edfa-paper`, which has one unit, a group is an operating point.
        """
        return group_ids(self.description.recipe, self.arrays, self.read)

    @property
    def event_kinds(self) -> tuple[str, ...]:
        """The name of each code in `/events/kind`, as this file stores them."""
        return tuple(self.description.recipe.get("event_kinds", EVENT_KINDS))

    def indices(self, split: str) -> Array:
        """Return the rows of "train", "validation" or "test"."""
        split_number = SPLITS.index(one_of("split", split, SPLITS))
        return np.flatnonzero(self.read("split") == split_number)

    def batches(self) -> Iterator[Batch]:
        """Yield all arrays in pieces of bounded size, checking every checksum. Arrays of one length stay in step."""
        for number in range(len(self._shards) or 1):
            if self._shards:
                self._shards[number].verify(self.path)
            with hdf5.reading(self.path):
                stored = {name: self.file(number)[name] for name in self.arrays}
                piece_count = sum(array.nbytes for array in stored.values()) // _BATCH_BYTES + 1
                for piece in range(piece_count):
                    batch = {}
                    for name, array in stored.items():
                        start = len(array) * piece // piece_count
                        stop = len(array) * (piece + 1) // piece_count
                        batch[name] = array[start:stop]
                    yield batch
            self.close()

    def to_frame(self, samples: bool = True) -> "pd.DataFrame":
        """Return a row for each sample: `class`, `split`, `group`, the `meta_` facts and, with `samples`, the inputs.

        Inputs are named `feature[step]`. Many of the facts give the class away, so train on the inputs alone.
        """
        import pandas as pd

        columns = {
            "class": pd.Categorical.from_codes(self.labels(), self.description.class_names),
            "split": pd.Categorical.from_codes(self.read("split"), SPLITS),
            "group": self.read("group"),
        }
        for name in self.names("meta"):
            values = self.read(f"meta/{name}")
            if values.dtype.kind == "S":
                values = np.char.decode(values, "utf-8", "replace")
            columns[f"meta_{name}"] = values
        frames = [pd.DataFrame(columns)]
        if samples:
            input_names = []
            for step in range(self.shape[1]):
                input_names += [f"{feature}[{step}]" for feature in self.description.feature_names]
            frames.append(pd.DataFrame(self.read("x").reshape(len(self), -1), columns=input_names))
        return pd.concat(frames, axis=1)

    def to_dict(self) -> dict[str, Any]:
        """Return what the dataset says of itself, without its samples."""
        return json_ready({"file": str(self.path), "shape": self.shape} | vars(self.description))

    def close(self) -> None:
        while self._open_files:
            _, file = self._open_files.popitem()
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        # A worker on another machine has another working folder.
        return self.__dict__ | {"_open_files": {}, "path": self.path.absolute()}


def _row_numbers(rows: Any, row_count: int) -> Array:
    """Turn a number, a slice, a list or a mask into numbers from 0. One number stays a single value."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(row_count))
    numbers = np.asarray(rows)
    if numbers.dtype == bool and numbers.shape == (row_count,):
        return np.flatnonzero(numbers)
    if numbers.ndim > 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise InputError("rows must be a number, a slice, a list of numbers, or a mask of all the rows")
    if numbers.size and not -row_count <= numbers.min() <= numbers.max() < row_count:
        raise InputError(f"rows must lie from 0 to {row_count - 1}")
    return np.asarray(numbers.astype(np.int64) % max(row_count, 1))

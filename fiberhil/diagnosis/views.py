"""Data for your own model: a dataset or a stream for torch's `DataLoader`, or a dataset as a pandas frame."""

import os
from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from fiberhil.core.checks import in_range
from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch
from fiberhil.datasets.rows import SplitRows
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.streaming import BatchStream

if TYPE_CHECKING:
    import pandas as pd

_MAX_MEMORY_MB = 10**8


class TorchDataset(torch.utils.data.Dataset[Any]):
    """One split of a dataset, unscaled, for torch's `DataLoader`. It also works in forked or spawned workers.

    An item is `(x, y)`. With `extras`, it is a dictionary of "x", "y" and the extras. A list or a slice of indices gives
    a whole batch in the same form.

    Parameters
    ----------
    path : Dataset, str or Path
        A dataset, or its file or folder.
    split : {"train", "validation", "test"}
        Which samples to give.
    extras : str or list of str
        Further arrays, or "all". They may be "reference", "x_db", "span_db", "group", "events", and facts such as
        "meta/severity_db". "span_db" is the range [dB] of a window of a trace. "events" gives "events/count", and
        columns such as "events/position_m" that are padded to a fixed length with NaN, -1 or False.
    memory_mb : float
        [MB] A split of up to this size is held in memory. A larger one is read from disk, and each part of the file is
        checked when it is first read.
    """

    def __init__(
        self,
        path: Dataset | str | os.PathLike[str],
        split: str = "train",
        extras: str | Iterable[str] = (),
        memory_mb: float = 1000,
    ) -> None:
        in_range("memory_mb", memory_mb, 0, _MAX_MEMORY_MB)
        self.dataset = path if isinstance(path, Dataset) else Dataset(path)
        self.extras = (extras,) if isinstance(extras, str) else tuple(extras)
        self._split = SplitRows(self.dataset, split, self.extras, memory_mb * 1e6)
        self.rows = self._split.rows
        self.y = self.dataset.labels()
        self.class_names = self.dataset.description.class_names

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            index = range(len(self))[index]
        if np.ndim(index) == 0:
            return self.__getitems__([int(index)])[0]
        batch = {name: _for_torch(values) for name, values in self._read(index).items()}
        if self.extras:
            return batch
        return batch["x"], batch["y"]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Return these items. A `DataLoader` calls this in place of `__getitem__`."""
        batch = self._read(indices)
        labels = batch["y"].tolist()
        if not self.extras:
            return list(zip(torch.from_numpy(batch["x"]).unbind(), labels, strict=True))
        columns = {name: _each_for_torch(values) for name, values in batch.items()} | {"y": labels}
        return [dict(zip(columns, item, strict=True)) for item in zip(*columns.values(), strict=True)]

    def _read(self, indices: Any) -> Batch:
        positions = np.asarray(indices)
        if not positions.size:
            positions = positions.astype(int)
        return self._split.read(positions)


def _for_torch(values: Array) -> Any:
    """Torch has no tensors of text, so that comes as a list."""
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "replace").tolist()
    return torch.from_numpy(values)


def _each_for_torch(values: Array) -> Sequence[Any]:
    """Return a tensor or a text for each sample."""
    converted = _for_torch(values)
    if isinstance(converted, torch.Tensor):
        return converted.unbind()
    return converted


class TorchStream(torch.utils.data.IterableDataset[Batch]):
    """The endless batches that `fiberhil.stream` gives. Each loop over it starts from the beginning.

    Inside a `DataLoader`, the loader's workers take the place of the stream's own. They give the same batches in the same
    order.
    """

    def __init__(self, source: BatchStream, workers: int) -> None:
        description = source.recipe.describe()
        self.class_names = description.class_names
        self.feature_names = description.feature_names
        self._source = source
        self._workers = workers
        self._own_loop: Generator[Batch, None, None] | None = None

    def __iter__(self) -> Generator[Batch, None, None]:
        loaders_worker = torch.utils.data.get_worker_info()
        if loaders_worker is None:
            return self._source.batches(self._workers)
        return self._source.share_of_batches(loaders_worker.id, loaders_worker.num_workers)

    def __next__(self) -> Batch:
        """`next(stream)` goes through the batches too, in a loop of its own."""
        if self._own_loop is None:
            self._own_loop = iter(self)
        return next(self._own_loop)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_own_loop": None}

    def __repr__(self) -> str:
        recipe = self._source.recipe
        return f"Stream({recipe.recipe}, seed {recipe.seed}, in batches of {self._source.batch_size})"


def to_frame(path: str | os.PathLike[str], samples: bool = True) -> "pd.DataFrame":
    """Return the dataset at `path` as `Dataset.to_frame` does."""
    with Dataset(path) as dataset:
        return dataset.to_frame(samples)

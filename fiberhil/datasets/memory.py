"""A dataset that is held in memory, such as a piece of a stream."""

from pathlib import Path
from typing import Any

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch, Description
from fiberhil.datasets.store import Dataset
from fiberhil.formats.hdf5 import layouts_of


class MemoryDataset(Dataset):
    """Arrays that are read as a dataset on disk is. `name` stands for its path in messages."""

    def __init__(self, name: str, description: Description, batch: Batch) -> None:
        self.path = Path(name)
        self.description = description
        self.first_sample = None
        self.arrays = layouts_of(batch)
        self.shape = batch["x"].shape
        self.batch = batch

    def read(self, name: str, rows: Any = slice(None)) -> Array:
        if name not in self.batch:
            raise InputError(f"{self.path} has no array {name}")
        return self.batch[name][rows]

    def close(self) -> None:
        """There is no file to close."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

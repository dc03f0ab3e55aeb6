"""A dataset for your own model: as a torch `Dataset`, or as a pandas frame."""

import os
from typing import TYPE_CHECKING

import torch

from fiberhil.datasets.store import Dataset

if TYPE_CHECKING:
    import pandas as pd


class TorchDataset(torch.utils.data.Dataset[tuple[torch.Tensor, int]]):
    """One split, read from disk sample by sample and left unscaled. It works with forked and spawned workers."""

    def __init__(self, path: str | os.PathLike[str], split: str = "train") -> None:
        self.dataset = Dataset(path)
        self.rows, self.y = self.dataset.indices(split), self.dataset.labels()
        self.class_names = self.dataset.description.class_names

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row = self.rows[index]
        return torch.from_numpy(self.dataset.read("x", row)), int(self.y[row])


def to_frame(path: str | os.PathLike[str], samples: bool = True) -> "pd.DataFrame":
    """Return the dataset at `path` as `Dataset.to_frame` does."""
    with Dataset(path) as dataset:
        return dataset.to_frame(samples)

"""A dataset for your own model: as a torch `Dataset`, or as a pandas frame."""

import os
from typing import TYPE_CHECKING

import numpy as np
import torch

from fiberhil.datasets.store import SPLITS, Dataset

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
    """Return a row for each sample: `class`, `split`, `group`, the `meta_` facts and, with `samples`, the inputs.

    Inputs are named `feature[step]`. Much of `meta_` gives the class away, so train on the inputs alone.
    """
    import pandas as pd

    with Dataset(path) as dataset:
        about = dataset.description
        columns = {
            "class": pd.Categorical.from_codes(dataset.labels(), about.class_names),
            "split": pd.Categorical.from_codes(dataset.read("split"), SPLITS),
            "group": dataset.read("group"),
        }
        for name in dataset.names("meta"):
            values = dataset.read(f"meta/{name}")
            columns[f"meta_{name}"] = (
                np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values
            )
        frames = [pd.DataFrame(columns)]
        if samples:
            names = [
                f"{feature}[{step}]" for step in range(dataset.shape[1]) for feature in about.feature_names
            ]
            frames.append(pd.DataFrame(dataset.read("x").reshape(len(dataset), -1), columns=names))
    return pd.concat(frames, axis=1)

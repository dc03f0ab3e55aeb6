"""Check a whole dataset, and count what it holds."""

from dataclasses import dataclass

import h5py
import numpy as np

from fiberhil.core.units import Array
from fiberhil.datasets.store import SPLITS, Dataset


@dataclass(frozen=True)
class Summary:
    counts: Array  # (classes, splits)
    groups: list[int]  # distinct groups in each split
    shared_groups: int  # groups in more than one split
    ranges: dict[str, tuple[float, float]]  # of each numeric array under /meta


def summarize(dataset: Dataset) -> Summary:
    """Read every chunk, so that a damaged one is found."""
    names: list[str] = []
    dataset.file.visit(names.append)
    ranges = {}
    for name in names:
        if isinstance(dataset.file[name], h5py.Dataset):
            extremes = [_extremes(block) for block in dataset.blocks(name)]
            known = [value for pair in extremes for value in pair]
            if name.startswith("meta/") and known:
                ranges[name.removeprefix("meta/")] = (min(known), max(known))

    labels, split, group = dataset.labels(), dataset.read("split"), dataset.read("group")
    counts = np.zeros((len(dataset.description.class_names), len(SPLITS)), int)
    np.add.at(counts, (labels, split), 1)
    by_split = [np.unique(group[split == number]) for number in range(len(SPLITS))]
    _, appearances = np.unique(np.concatenate(by_split), return_counts=True)
    return Summary(counts, [len(groups) for groups in by_split], int((appearances > 1).sum()), ranges)


def _extremes(block: Array) -> list[float]:
    finite = block[np.isfinite(block)] if block.ndim == 1 and block.dtype.kind in "fiub" else np.empty(0)
    return [float(finite.min()), float(finite.max())] if finite.size else []

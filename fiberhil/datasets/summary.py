"""Check a whole dataset, and count what it holds."""

from dataclasses import dataclass

import numpy as np

from fiberhil.core.units import Array
from fiberhil.datasets.contents import SPLITS
from fiberhil.datasets.store import Dataset


@dataclass(frozen=True)
class DatasetCounts:
    samples: Array  # (classes, splits)
    groups: list[int]  # distinct groups in each split
    shared_groups: int  # groups in more than one split
    ranges: dict[str, tuple[float, float]]  # the lowest and highest value of each numeric array under /meta


def summarize(dataset: Dataset) -> DatasetCounts:
    """Count a dataset's samples and groups. Every chunk is read, so that a damaged one is found."""
    samples = np.zeros((len(dataset.description.class_names), len(SPLITS)), int)
    extremes: dict[str, list[float]] = {name: [] for name in dataset.names("meta")}
    seen_groups: list[list[Array]] = [[] for _ in SPLITS]
    for batch in dataset.batches():
        dataset.check_labels(batch)
        np.add.at(samples, (batch["y"], batch["split"]), 1)
        for name in extremes:
            extremes[name] += _lowest_and_highest(batch[f"meta/{name}"])
        for split, seen in enumerate(seen_groups):
            seen.append(np.unique(batch["group"][batch["split"] == split]))

    groups_by_split = [np.unique(np.concatenate(seen)) for seen in seen_groups]
    _, splits_a_group = np.unique(np.concatenate(groups_by_split), return_counts=True)
    return DatasetCounts(
        samples=samples,
        groups=[len(groups) for groups in groups_by_split],
        shared_groups=int((splits_a_group > 1).sum()),
        ranges={name: (min(values), max(values)) for name, values in extremes.items() if values},
    )


def _lowest_and_highest(values: Array) -> list[float]:
    """Text has neither, and nor has an array with no finite number."""
    if values.dtype.kind == "S":
        return []
    finite = values[np.isfinite(values)]
    if not finite.size:
        return []
    return [float(finite.min()), float(finite.max())]

"""Check a whole dataset, and count what it holds."""

from dataclasses import dataclass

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
    counts = np.zeros((len(dataset.description.class_names), len(SPLITS)), int)
    extremes: dict[str, list[float]] = {name: [] for name in dataset.names("meta")}
    groups: list[list[Array]] = [[] for _ in SPLITS]
    for batch in dataset.batches():
        dataset.check_labels(batch)
        np.add.at(counts, (batch["y"], batch["split"]), 1)
        for name, known in extremes.items():
            known += _extremes(batch[f"meta/{name}"])
        for number, seen in enumerate(groups):
            seen.append(np.unique(batch["group"][batch["split"] == number]))
    by_split = [np.unique(np.concatenate(seen)) for seen in groups]
    _, appearances = np.unique(np.concatenate(by_split), return_counts=True)
    ranges = {name: (min(known), max(known)) for name, known in extremes.items() if known}
    return Summary(counts, [len(seen) for seen in by_split], int((appearances > 1).sum()), ranges)


def _extremes(block: Array) -> list[float]:
    finite = block[np.isfinite(block)] if block.dtype.kind != "S" else np.empty(0)
    return [float(finite.min()), float(finite.max())] if finite.size else []

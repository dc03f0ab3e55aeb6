"""Write a dataset's description and batches into one HDF5 file, and read that description back."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from fiberhil.core.interrupts import interruptible
from fiberhil.core.units import Array, unit_of
from fiberhil.datasets.contents import SPLITS, Batch, Description
from fiberhil.formats import hdf5

# An append to HDF5 costs as much as writing 100 kB, so small batches are joined until they have this size.
_APPEND_BYTES = 2**20


def write_dataset(
    path: Path,
    description: Description,
    batches: Iterable[Batch],
    force: bool = False,
    scratch: Path | None = None,
    first_sample: int | None = None,
) -> None:
    """Write batches as they come, holding few of them at a time. The file appears only when it is whole.

    Parameters
    ----------
    force : replace a file that is there.
    scratch : the folder for the unfinished file. By default it is that of `path`.
    first_sample : for a shard, the number of its first sample in the whole dataset.
    """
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
        if first_sample is not None:
            file.attrs["first_sample"] = first_sample
        for batch in _in_larger_batches(interruptible(batches)):
            for name, values in batch.items():
                hdf5.append(file, name, values)


def read_description(file: h5py.File) -> Description:
    """Return what an open dataset file says about itself."""
    attributes = file.attrs
    return Description(
        kind=str(attributes["kind"]),
        class_names=hdf5.texts(attributes["class_names"]),
        feature_names=hdf5.texts(attributes["feature_names"]),
        origin=str(attributes["origin"]),
        recipe=dict(json.loads(attributes["recipe"])),
        seed=int(attributes["seed"]) if "seed" in attributes else None,
    )


def _in_larger_batches(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches need not all have the same arrays."""
    waiting: dict[str, list[Array]] = {}
    waiting_bytes = 0
    for batch in batches:
        for name, values in batch.items():
            waiting.setdefault(name, []).append(values)
            waiting_bytes += values.nbytes
        if waiting_bytes > _APPEND_BYTES:
            yield {name: _end_to_end(parts) for name, parts in waiting.items()}
            waiting = {}
            waiting_bytes = 0
    yield {name: _end_to_end(parts) for name, parts in waiting.items()}


def _end_to_end(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]  # a large batch is not copied
    return np.concatenate(parts)

"""What a dataset holds: a description, and arrays that are passed around in batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fiberhil.core.units import Array

SPLITS = ("train", "validation", "test")
# The kinds of sample.
WINDOWS = "otdr-windows"
TRACES = "otdr-traces"
TELEMETRY = "telemetry-windows"

# Some rows of a dataset's arrays, by their paths in the file.
Batch = dict[str, Array]


@dataclass(frozen=True)
class Description:
    """What a dataset says about itself.

    Attributes
    ----------
    kind : what a sample is, such as "telemetry-windows".
    class_names : what each number in `/y` stands for.
    feature_names : the last axis of `/x`.
    origin : "simulated", "measured" or "unknown".
    recipe : every setting that made it, defaults included.
    seed : of its random draws, if it has any.
    """

    kind: str
    class_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    origin: str
    recipe: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None


def joined(batches: Sequence[Batch]) -> Batch:
    """Put batches end to end."""
    whole = {}
    for name in batches[0]:
        whole[name] = np.concatenate([batch[name] for batch in batches])
    return whole


def labels(y: Any, group: Any, split: Any) -> Batch:
    """Return the three label arrays of a batch, in their stored types.

    Parameters
    ----------
    y : the class number of each sample.
    group, split : the number of the link or unit, and a place in `SPLITS`. Each is one value, or one a sample.
    """
    y = np.asarray(y, np.int64)
    return {"y": y, "group": np.full(y.shape, group, np.int64), "split": np.full(y.shape, split, np.int8)}


def meta(**columns: Any) -> Batch:
    """Return facts about each sample as arrays under `/meta`. Fractions are stored in single precision."""
    arrays = {}
    for name, values in columns.items():
        array = np.asarray(values)
        if array.dtype == float:
            array = array.astype(np.float32)
        arrays[f"meta/{name}"] = array
    return arrays

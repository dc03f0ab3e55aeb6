"""Statistics that tell whether a suite's rows are the published ones, though another processor rounds differently.

The rows are cut into blocks. Each block is summed with fixed random signs, over its inputs, labels and facts. Such a
sum moves by about the root-mean-square change of the values, so it sees new noise, which a mean would average away.
"""

import functools
import hashlib
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.datasets.batches import take
from fiberhil.datasets.contents import Batch

STORED_PATH = Path(__file__).with_name("statistics.toml")
# The quick test makes this share of each set.
PROBE_SHARE = 0.04
_BLOCKS = 16
# Single precision rounds by about 1e-7. A change of 0.02 dB in a level near -35 dB comes to three times this limit.
_TOLERANCE = 2e-4
# A value that rounds the other way can flip a threshold, and so change one whole row. Few blocks will hold such a row.
_BLOCKS_THAT_MAY_DIFFER = 2
_STORED_DECIMALS = 6


class Statistics(NamedTuple):
    class_counts: list[int]
    block_sums: list[float]


def statistics_of(rows: Batch) -> Statistics:
    """Return the statistics of a set's rows."""
    blocks = np.array_split(np.arange(len(rows["y"])), _BLOCKS)
    sums = [round(_signed_sum(take(rows, block)), _STORED_DECIMALS) for block in blocks]
    return Statistics(np.bincount(rows["y"]).tolist(), sums)


def stored_statistics(suite: str, set_name: str, is_probe: bool = False) -> Statistics:
    """Return the published statistics of a set, or those of its first `PROBE_SHARE`."""
    table = _stored()[suite][set_name]
    return Statistics(**table["probe" if is_probe else "whole"])


def difference(found: Statistics, stored: Statistics) -> str | None:
    """Say how some rows differ from the published ones, or return None if they differ only by rounding."""
    if found.class_counts != stored.class_counts:
        return f"its classes have {found.class_counts} rows, and should have {stored.class_counts}"
    errors = np.abs(np.subtract(found.block_sums, stored.block_sums))
    differing = int(np.count_nonzero(errors > _TOLERANCE))
    if differing > _BLOCKS_THAT_MAY_DIFFER:
        return f"{differing} of its {_BLOCKS} blocks of rows differ from the stored statistics"
    return None


@functools.cache
def _stored() -> dict[str, Any]:
    return tomllib.loads(STORED_PATH.read_text("utf-8"))


def _signed_sum(block: Batch) -> float:
    total = 0.0
    for name, values in block.items():
        if values.dtype.kind not in "fib" or not values.size:
            continue
        # The inverse sinh grows as a logarithm, so that meters do not outweigh decibels.
        numbers = np.arcsinh(np.nan_to_num(values.ravel().astype(float), posinf=0, neginf=0))
        total += float(numbers @ _signs(name, len(numbers))) / np.sqrt(len(numbers))
    return float(total)


def _signs(name: str, count: int) -> Array:
    """Return +1 or -1 for each value. They come from a hash, which no release of NumPy can change."""
    random_bytes = hashlib.shake_128(name.encode()).digest(count)
    return np.where(np.frombuffer(random_bytes, np.uint8) & 1, 1.0, -1.0)

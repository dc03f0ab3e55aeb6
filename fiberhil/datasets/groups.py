"""Identify the link or unit of each row, in a way that holds across files.

`/group` only numbers the links or units within one file. An id also says which simulation they came from, so that a
score can leave out the links that a model met in another file.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from fiberhil.core.units import Array
from fiberhil.formats import hdf5

# A file stores its ids under this name if its rows come from several recipes, or from arrays with numbered groups.
GROUP_ID = "group_id"
GROUP_NAME = "meta/group_name"
# An odd multiplier maps distinct 64-bit numbers to distinct ones. This one is 2**64 over the golden ratio.
_SPREADING_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def group_ids(recipe: dict[str, Any], arrays: Collection[str], read: Callable[[str], Array]) -> Array:
    """Return a uint64 for each row of a dataset, given its stored recipe, its arrays' names and their reader."""
    if GROUP_ID in arrays:
        return read(GROUP_ID).astype(np.uint64)
    if GROUP_NAME in arrays:
        return _ids_of_names(read(GROUP_NAME))
    if recipe.get("recipe") == "convert":  # no links are named, so each distinct sample stands for one
        return _digests(sample.tobytes() for sample in read("x"))
    return ids_of_numbers(recipe, read("group"))


def ids_of_numbers(recipe: dict[str, Any], group: Array) -> Array:
    """Return the ids of the links or units that a recipe or a campaign has numbered."""
    offset = _digests([_source_name(recipe).encode()])
    return offset + group.astype(np.uint64) * _SPREADING_MULTIPLIER


def ids_within(x: Array, group: Array) -> Array:
    """Return ids for groups whose numbers count only among these samples. Other samples give other ids."""
    offset = _digests([np.ascontiguousarray(x, "<f4").tobytes()])
    return offset + group.astype(np.uint64) * _SPREADING_MULTIPLIER


def _source_name(recipe: dict[str, Any]) -> str:
    """Name what the numbers count in. A recipe's links and units follow from its name and its seed alone."""
    if "seed" not in recipe or "splits" not in recipe:
        return hdf5.to_json(recipe)
    name = recipe["recipe"]
    if name == "pon-attacks" and "generator" not in recipe:  # release 0.1 gave both recipes the same links
        name = "otdr-windows"
    return f"{name} {recipe['seed']}"


def _ids_of_names(names: Array) -> Array:
    distinct_names, name_of_row = np.unique(names, return_inverse=True)
    if distinct_names.dtype.kind == "S":
        distinct_names = np.char.decode(distinct_names, "utf-8", "replace")
    ids = _digests(f"group {name}".casefold().encode() for name in distinct_names.tolist())
    return ids[name_of_row]


def _digests(contents: Iterable[bytes]) -> Array:
    digests = b"".join(hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(digests, "<u8").astype(np.uint64)

"""Check a user's own arrays, and lay them out as a dataset."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.faults import AMPLIFIER_FAULTS, FIBER_CLASSES
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import Array
from fiberhil.datasets import windows
from fiberhil.datasets.class_names import number_classes
from fiberhil.datasets.contents import SPLITS, TELEMETRY, TRACES, WINDOWS, Batch, Description, labels, meta
from fiberhil.datasets.groups import GROUP_ID, ids_within
from fiberhil.datasets.splits import split_groups, split_number

_LARGEST_VALUE = 1e9  # far past any reading, and well within single precision
_FACT_NAME = re.compile(r"[A-Za-z]\w{0,63}", re.ASCII)


def kind_of(x: Array, given_kind: str | None) -> str:
    """Return the kind of sample that was given, or else the one that the shape of `x` shows."""
    if x.ndim not in (2, 3) or not x.size:
        raise InputError(
            f"x has the shape {x.shape}; it needs (samples, points) or (samples, polls, features)"
        )
    if given_kind:
        kind = one_of("kind", given_kind, (WINDOWS, TRACES, TELEMETRY))
    elif x.ndim == 3:
        kind = TELEMETRY
    elif x.shape[1] == windows.SAMPLES:
        kind = WINDOWS
    else:
        kind = TRACES
    if kind == TELEMETRY and x.ndim == 2:
        raise InputError(f"x has the shape {x.shape}, and {TELEMETRY} need (samples, polls, features)")
    if kind == TRACES and x.ndim == 3:
        raise InputError(f"x has the shape {x.shape}, and {TRACES} need (samples, points)")
    return kind


def checked_values(name: str, values: Any) -> Array:
    """Return readings or levels in single precision, having refused any that are not finite."""
    return in_range(name, values, -_LARGEST_VALUE, _LARGEST_VALUE).astype(np.float32)


def feature_names(x: Array, kind: str, given: Sequence[str]) -> tuple[str, ...]:
    count = x.shape[2] if x.ndim == 3 else 1
    names = tuple(map(str, given))
    if not names and count == 1 and kind != TELEMETRY:
        return ("level_db",) if kind == TRACES else ("level",)
    if not names and count == len(FEATURE_NAMES):
        return FEATURE_NAMES
    if not len(set(names)) == len(names) == count:
        raise InputError(
            f"x has {count} features, so features needs {count} different names; "
            "`fiberhil list features` shows those that our models know"
        )
    return names


def input_arrays(x: Array, kind: str, reference: Any) -> Batch:
    """Windows in dB are scaled as the recipes' are, and keep their levels as `x_db`."""
    batch = {"x": x}
    is_scaled = x.min() >= 0 and x.max() <= 1
    if kind == WINDOWS and not is_scaled:
        batch = windows.window_arrays(x)
    if reference is not None:
        batch["reference"] = checked_values("reference", reference)
    return batch


def fact_arrays(facts: Mapping[str, Any], kind: str, sample_count: int) -> Batch:
    if kind == TRACES and "spacing_m" not in facts:
        raise InputError(
            'whole traces need their spacing, as in meta={"spacing_m": 0.5, "pulse_width_ns": 100}. '
            f'If these are windows, give kind="{WINDOWS}"'
        )
    columns = {}
    for name, values in facts.items():
        if not _FACT_NAME.fullmatch(str(name)):
            raise InputError(f"meta: {name!r:.80} cannot name an array; use letters, digits and underscores")
        columns[name] = _column(f"meta/{name}", values, sample_count)
    return meta(**columns)


def label_arrays(
    x: Array, y: Any, groups: Any, split: Any, classes: Sequence[str], kind: str, seed: int
) -> tuple[tuple[str, ...], Batch]:
    """Return the names of the classes, and the arrays that label each sample."""
    sample_count = len(x)
    class_names, class_numbers = _classes(_full_column("y", y, sample_count), classes, kind)
    given_groups = _full_column("groups", groups, sample_count)
    group_names = np.char.strip(given_groups.astype(str))
    group = np.unique(np.char.lower(group_names), return_inverse=True)[1]
    if split is None:
        splits = split_groups(class_numbers, group, seed)
    else:
        splits = _given_splits(_column("split", split, sample_count), group, group_names)
    batch = labels(class_numbers, group, splits) | meta(group_name=group_names)
    # Anyone may number their links 0, 1, 2, so only a name can say that two files hold the same link.
    if given_groups.dtype.kind != "U":
        batch[GROUP_ID] = ids_within(x, group)
    return class_names, batch


def description_of(
    kind: str, classes: tuple[str, ...], features: tuple[str, ...], origin: str, seed: int
) -> Description:
    origin = one_of("origin", origin, ("measured", "simulated", "unknown"))
    return Description(kind, classes, features, origin, {"recipe": "arrays"}, seed)


def _column(name: str, values: Any, sample_count: int) -> Array:
    """Take one value for all the samples, or one for each."""
    column = np.asarray(values)
    if column.ndim == 0:
        column = np.repeat(column, sample_count)
    if column.shape != (sample_count,):
        raise InputError(
            f"{name} has the shape {column.shape}; it needs one value for each of {sample_count:,} samples"
        )
    if column.dtype.kind == "S":
        return np.char.decode(column, "utf-8", "replace")
    if column.dtype.kind in "fiubU":
        return column
    _refuse_gaps(name, column)
    return column.astype(str)  # pandas keeps text as objects


def _full_column(name: str, values: Any, sample_count: int) -> Array:
    """Take a column that may have no gap. NumPy would turn a NaN among names into the name "nan"."""
    column = _column(name, values, sample_count)
    _refuse_gaps(name, np.atleast_1d(np.asarray(values, object)))
    return column


def _refuse_gaps(name: str, column: Array) -> None:
    import pandas as pd

    is_missing = pd.isna(column)
    if is_missing.any():
        raise InputError(f"{name}[{is_missing.argmax()}] is missing")


def _classes(y: Array, given: Sequence[str], kind: str) -> tuple[tuple[str, ...], Array]:
    built_in = tuple(AMPLIFIER_FAULTS) if kind == TELEMETRY else FIBER_CLASSES
    given_names: tuple[str, ...] = ()
    if len(given):
        names, numbers = number_classes(list(map(str, given)), built_in)
        given_names = tuple(names[number] for number in numbers)
        if len(set(given_names)) < len(given_names):
            raise InputError("classes must name each class once")
    if y.dtype.kind == "U":
        if not given_names:
            return number_classes(y.tolist(), built_in)
        number_of = {name: given_names.index(one_of("class", name, given_names)) for name in set(y.tolist())}
        return given_names, np.array([number_of[name] for name in y.tolist()])
    if not given_names:
        raise InputError('y holds numbers, so give their names in order, as in classes=["normal", "bend"]')
    if np.any(in_range("y", y, 0, len(given_names) - 1) % 1):
        raise InputError("y must hold whole numbers, or the names of classes")
    return given_names, y.astype(np.int64)


def _given_splits(split: Array, group: Array, group_names: Array) -> Array:
    if split.dtype.kind == "U":
        names, name_of_row = np.unique(split, return_inverse=True)
        splits = np.array([split_number(name) for name in names.tolist()])[name_of_row]
    else:
        splits = in_range("split", split, 0, len(SPLITS) - 1).astype(int)
    split_of_group = np.empty(group.max() + 1, int)
    split_of_group[group] = splits
    is_torn = split_of_group[group] != splits
    if is_torn.any():
        raise InputError(f"group {group_names[is_torn.argmax()]} is put in two splits")
    return splits

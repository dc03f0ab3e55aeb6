"""Compare records by their content, and turn them into values that JSON can hold."""

import math
from typing import Any

import numpy as np


class Comparable:
    """Gives equality to a dataclass that holds arrays. NaN counts as equal to NaN."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _same(vars(self), vars(other))


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_same(first[key], second[key]) for key in first)
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second, equal_nan=True)
    return first == second


def json_ready(value: Any) -> Any:
    """Return a value in a form that JSON can hold.

    Arrays and tuples become lists, floats are rounded to 10 digits, and NaN and infinity become None.
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return float(f"{value:.10g}")
    return value

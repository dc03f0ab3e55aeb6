"""Refuse a bad number or name with the field, the value and what is allowed."""

import difflib
import math
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array, unit_of


def describe_range(name: str, low: float, high: float) -> str:
    """Return a range with the unit that `name` implies."""
    span = f"at most {high:.10g}" if low == -math.inf else f"{low:.10g} to {high:.10g}"
    return f"{span} {unit_of(name)}".strip()


def in_range(name: str, values: ArrayLike, low: float, high: float) -> Array:
    """Return `values` as floats, or name the first one outside `low` to `high`. NaN is outside."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers; allowed: {describe_range(name, low, high)}") from None
    bad = ~((array >= low) & (array <= high))
    if bad.any():
        place = np.unravel_index(np.argmax(bad), array.shape)
        index = f"[{', '.join(map(str, place))}]" if place else ""
        allowed = describe_range(name, low, high)
        raise InputError(f"{name}{index} = {array[place]:.10g} is out of range; allowed: {allowed}")
    return array


def fold(name: str) -> str:
    """Reduce a name to lower-case words joined by underscores, so that spellings compare equal."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def one_of(what: str, name: str, valid: Iterable[str]) -> str:
    """Return the valid name that `name` spells, in any case, or suggest the nearest."""
    if name in (valid := tuple(valid)):
        return name
    by_spelling = {fold(choice).replace("_", ""): choice for choice in valid}
    spelling = fold(name).replace("_", "")
    if spelling in by_spelling:
        return by_spelling[spelling]
    nearest = difflib.get_close_matches(spelling[:80], by_spelling, n=1)
    hint = (
        f"did you mean {by_spelling[nearest[0]]!r}?"
        if nearest
        else f"choose from {', '.join(by_spelling.values())}"
    )
    raise InputError(f"unknown {what} {name[:80]!r}; {hint}")

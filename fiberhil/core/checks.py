"""Refuse a bad number or name, with a message that gives the field, the value and what is allowed."""

import difflib
import math
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array, unit_of

_QUOTED_CHARS = 80  # of an unknown name, in a message


def describe_range(name: str, low: float, high: float) -> str:
    """Return a range in words, with the unit that `name` ends in.

    >>> describe_range("gain_db", 10, 35)
    '10 to 35 dB'
    """
    if low == -math.inf:
        span = f"at most {high:.10g}"
    else:
        span = f"{low:.10g} to {high:.10g}"
    return f"{span} {unit_of(name)}".strip()


def in_range(name: str, values: ArrayLike, low: float, high: float) -> Array:
    """Check that a number, or every number of an array, is within a range.

    Parameters
    ----------
    name : str
        What the message calls the values. If it ends in a unit, as `gain_db` does, the message gives that unit.
    values : number or array
    low, high : float
        The allowed range, including both ends. NaN is never allowed.

    Returns
    -------
    array
        The values as floats. If any is outside the range, `InputError` names the first such.
    """
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers; allowed: {describe_range(name, low, high)}") from None
    is_inside = (array >= low) & (array <= high)
    if is_inside.all():
        return array
    index = np.unravel_index(np.argmin(is_inside), array.shape)
    subscript = ""
    if index:
        subscript = f"[{', '.join(map(str, index))}]"
    allowed = describe_range(name, low, high)
    raise InputError(f"{name}{subscript} = {array[index]:.10g} is out of range; allowed: {allowed}")


def fold(name: str) -> str:
    """Reduce a name to lower-case words joined by underscores, so that different spellings compare equal.

    >>> fold("Input Power (dBm)")
    'input_power_dbm'
    """
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def one_of(what: str, name: str, valid: Iterable[str]) -> str:
    """Return the valid name that the user means, whatever its letter case, spaces, hyphens and underscores.

    Parameters
    ----------
    what : str
        What kind of name it is, such as "fault", for the message.
    name : str
        What the user wrote.
    valid : list of str
        The choices. If `name` is none of them, `InputError` suggests the nearest, or lists them all.
    """
    choices = tuple(valid)
    if name in choices:
        return name
    choice_of_spelling = {_without_separators(choice): choice for choice in choices}
    spelling = _without_separators(name)
    if spelling in choice_of_spelling:
        return choice_of_spelling[spelling]

    nearest = difflib.get_close_matches(spelling[:_QUOTED_CHARS], choice_of_spelling, n=1)
    if nearest:
        hint = f"did you mean {choice_of_spelling[nearest[0]]!r}?"
    else:
        hint = f"choose from {', '.join(choice_of_spelling.values())}"
    raise InputError(f"unknown {what} {name[:_QUOTED_CHARS]!r}; {hint}")


def _without_separators(name: str) -> str:
    return fold(name).replace("_", "")

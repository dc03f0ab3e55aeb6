"""Tables of settings in which a value may be a range or a list to draw from.

`rise_ns = [4, 12]` is drawn evenly between the two. `layout = ["one-loop", "two-loops"]` is one of the list.
"""

import math
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BeforeValidator

from fiberhil.core.checks import one_of
from fiberhil.core.config import Config
from fiberhil.core.errors import InputError

Kind = TypeVar("Kind", bound=Config)
Table = dict[str, Any]

# A table is checked at these shares of the way through its ranges. They reach every item of a list of up to five.
_CHECKED_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


def with_ranges(kind: type[Config]) -> BeforeValidator:
    """Annotate a table that has the keys of `kind`, and may give ranges and lists for them."""

    def check(table: Any) -> Any:
        if isinstance(table, kind):
            return table.model_dump(mode="json", exclude_unset=True)
        if isinstance(table, dict):
            check_table(kind, table)
        return table

    return BeforeValidator(check)


def check_table(kind: type[Kind], table: Table) -> list[Kind]:
    """Return the settings at both ends of their ranges and between them, or raise the first error among these."""
    return [_at_share(kind, table, share) for share in _CHECKED_SHARES]


def draw_settings(kind: type[Kind], table: Table, random_share: Callable[[], float]) -> Kind:
    """Return one draw of the settings. `random_share` gives a number from 0 to 1 for each range or list."""
    return kind(**_drawn_table(kind, table, random_share))


def _at_share(kind: type[Kind], table: Table, share: float) -> Kind:
    return draw_settings(kind, table, lambda: share)


def _drawn_table(kind: type[Config], table: Table, random_share: Callable[[], float]) -> Table:
    spellings = {one_of("key", key, kind.model_fields): key for key in table}
    if len(spellings) < len(table):
        raise InputError("a key is given twice, in two spellings")
    drawn = {}
    for key in sorted(spellings):  # a stored recipe has its keys sorted, and must give the same draws
        value = table[spellings[key]]
        value_type = kind.model_fields[key].annotation
        if isinstance(value, dict) and isinstance(value_type, type) and issubclass(value_type, Config):
            value = _drawn_table(value_type, value, random_share)
        elif isinstance(value, list | tuple) and not _holds_a_list(value_type):
            value = _drawn_value(key, value, random_share())
            if value_type is int and isinstance(value, float):
                value = round(value)
        drawn[key] = value
    return drawn


def _holds_a_list(value_type: Any) -> bool:
    if typing.get_origin(value_type) is tuple:
        return True
    return any(_holds_a_list(part) for part in typing.get_args(value_type))


def _drawn_value(key: str, values: list[Any] | tuple[Any, ...], share: float) -> Any:
    if values and all(isinstance(value, str | bool) for value in values):
        return values[min(int(share * len(values)), len(values) - 1)]
    are_numbers = all(isinstance(value, int | float) and math.isfinite(value) for value in values)
    if len(values) != 2 or not are_numbers or values[0] > values[1]:
        raise InputError(
            f"{key} must be one value, a range such as [1, 2] with the lower value first, or a list of names"
        )
    low, high = values
    return min(low + share * (high - low), high)

"""The names that users give to their classes: checking them, and numbering them."""

from collections.abc import Iterable, Sequence

import numpy as np

from fiberhil.core.checks import fold, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array

NORMAL = "normal"
MAX_CLASSES = 100  # so that an event's kind fits in one byte
MAX_NAME_BYTES = 64


def check_own_name(what: str, name: str) -> None:
    """Refuse a name that a user has given to a fault or a design, if it cannot be stored or shown."""
    if not fold(name) or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(
            f"{name[:80]!r} cannot name a {what}; use 1 to {MAX_NAME_BYTES} letters, digits, spaces and hyphens"
        )


def built_in_name(name: str, built_in: Iterable[str]) -> str | None:
    """Return the built-in name that `name` spells, in any letter case, or None if it is a new one."""
    try:
        return one_of("fault", name, built_in)
    except InputError:
        return None


def number_classes(given: Sequence[str], built_in: Sequence[str]) -> tuple[tuple[str, ...], Array]:
    """Return the classes that some labels use, and each label's place among them.

    Built-in classes come first, in their usual order. The others follow in alphabetical order. Names that differ
    only in letter case, spaces or hyphens are one class, which is spelt as its first label is.
    """
    spelling_of_label = {}
    own: dict[str, str] = {}
    for label in dict.fromkeys(given):
        name = built_in_name(label, built_in)
        if name is None:
            check_own_name("class", label)
            name = own.setdefault(fold(label).replace("_", ""), label.strip())
        if len(own) > MAX_CLASSES:
            raise InputError(f"there are more classes than the limit of {MAX_CLASSES}")
        spelling_of_label[label] = name
    used_built_in = [name for name in built_in if name in spelling_of_label.values()]
    classes = (*used_built_in, *sorted(own.values(), key=str.casefold))
    return classes, np.array([classes.index(spelling_of_label[label]) for label in given])

"""A recipe's classes: checking their names, and sharing a dataset's samples among them."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.class_names import MAX_CLASSES, MAX_NAME_BYTES, NORMAL, check_own_name

# The type of a column of names, such as `meta/profile`. Plain text would take 255 bytes a row.
NAME_TYPE = f"S{MAX_NAME_BYTES}"

ClassNames = Annotated[tuple[str, ...], Field(min_length=2, max_length=MAX_CLASSES)]


def name_column(names: Iterable[str]) -> Array:
    """Return names as an array that a dataset can store."""
    return np.array([name.encode() for name in names], NAME_TYPE)


def checked_classes(given: Sequence[str], built_in: Sequence[str], own: Sequence[str]) -> tuple[str, ...]:
    """Return the classes in their proper spelling. Each must be built in, or be one of the recipe's `own` faults."""
    classes = []
    for name in given:
        try:
            classes.append(one_of("fault", name, (*built_in, *own)))
        except InputError as error:
            raise InputError(f"classes: {error} (a new fault needs a table [faults.NAME])") from None
    if len(set(classes)) < len(classes):
        raise InputError("classes must name each fault once")
    for name in own:
        check_own_name("fault", name)
        if name not in classes:
            raise InputError(
                f"faults.{name} defines a new fault, which is not among the classes. Add it to classes, "
                f"or change one of {', '.join(fault for fault in built_in if fault != NORMAL)}"
            )
    return tuple(classes)


def check_healthy_share(classes: Sequence[str], healthy_share: float | None) -> None:
    if healthy_share and NORMAL not in classes:
        raise InputError(f'healthy_share needs "{NORMAL}" among the classes')


def classes_of_round(classes: tuple[str, ...], healthy_share: float | None, rank: int) -> tuple[str, ...]:
    """Return the class of each sample in a round. `rank` counts the earlier rounds of the same split.

    Without a healthy share, a round has each class once. With one, healthy samples are spaced evenly through the
    split, and the faults take turns in the other places. So every split has the share, to within one sample.
    """
    if healthy_share is None:
        return classes
    faults = [name for name in classes if name != NORMAL]
    # Whole numbers keep this exact for the very large sample numbers of a stream.
    parts = 1_000_000
    healthy_parts = round(healthy_share * parts)
    names = []
    for sample in range(rank * len(classes), (rank + 1) * len(classes)):
        healthy_before = sample * healthy_parts // parts
        healthy_after = (sample + 1) * healthy_parts // parts
        if healthy_after > healthy_before:
            names.append(NORMAL)
        else:
            names.append(faults[(sample - healthy_before) % len(faults)])
    return tuple(names)


def check_second_fault(classes: Sequence[str]) -> None:
    if len(set(classes) - {NORMAL}) < 2:
        raise InputError("second_fault needs at least two faults among the classes")


def another_fault(classes: Sequence[str], first: str, rng: np.random.Generator) -> str:
    """Draw a fault of another class than `first`."""
    others = [name for name in classes if name not in (NORMAL, first)]
    return others[rng.integers(len(others))]

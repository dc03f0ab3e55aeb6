"""Read the `classes` argument of `train`, `evaluate` and `compare`."""

from collections.abc import Sequence

from fiberhil.datasets.class_names import built_in_name
from fiberhil.datasets.store import Dataset
from fiberhil.jobs import inputs


def class_list(given: inputs.Names, known: Sequence[str]) -> list[str]:
    """Return the names in a list, or in one text with commas or spaces between them.

    A user's own class may have a comma or a space in its name. So a text that spells a `known` class stays whole.
    """
    names = []
    for text in map(str, inputs.listed(given)):
        if built_in_name(text, known):
            names.append(text)
            continue
        for piece in text.split(","):
            words = piece.split()
            is_one_name = built_in_name(piece, known) or not any(built_in_name(word, known) for word in words)
            if words and is_one_name:
                names.append(piece.strip())
            else:
                names += words
    return names


def classes_of(datasets: Sequence[Dataset]) -> list[str]:
    """Return the classes that any of the datasets has."""
    names: list[str] = []
    for dataset in datasets:
        names += dataset.description.class_names
    return list(dict.fromkeys(names))

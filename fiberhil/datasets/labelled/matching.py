"""Find the file and the class that each label names, and refuse labels that contradict each other."""

import difflib
import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.datasets.class_names import built_in_name, check_own_name
from fiberhil.formats.labels_csv import Label

# Two names of four letters or more are this alike if one lacks a letter of the other.
_NEARLY_THE_SAME = 0.85


def labels_by_file(
    labels: list[Label], files: dict[Path, Path], labels_path: Path, errors: list[str]
) -> dict[Path, list[Label]]:
    """Return the labels of each file. A label that fits no file, or several, is added to `errors`.

    A label gives the file's path within its folder, or its name alone, in any letter case.
    """
    paths_by_spelling: dict[str, set[Path]] = {}
    for path, name in files.items():
        for spelling in (path.as_posix(), name.as_posix(), name.name, name.stem):
            paths_by_spelling.setdefault(spelling.casefold(), set()).add(path)

    by_file: dict[Path, list[Label]] = {}
    for label in labels:
        where = f"{labels_path}, line {label.line}: {label.file}"
        spelling = label.file.replace("\\", "/").removeprefix("./").casefold()
        paths = paths_by_spelling.get(spelling, set())
        if not paths:
            errors.append(f"{where} is not among the files")
            continue
        if len(paths) > 1:
            errors.append(f"{where} fits {len(paths)} files; give its folder and ending")
            continue
        (path,) = paths
        file_labels = by_file.setdefault(path, [])
        if file_labels and file_labels[0].group_key != label.group_key:
            raise InputError(f"{where} is given two groups, but shows one link or unit")
        file_labels.append(label)

    for file_labels in by_file.values():
        _refuse_overlaps(file_labels, labels_path)
    return by_file


def _refuse_overlaps(file_labels: list[Label], labels_path: Path) -> None:
    in_order = sorted(file_labels, key=lambda label: (label.position_m or 0, label.start_s, label.end_s))
    for earlier, later in itertools.pairwise(in_order):
        overlap_s = min(earlier.end_s, later.end_s) - max(earlier.start_s, later.start_s)
        if earlier.position_m == later.position_m and overlap_s > 0:
            first_line, second_line = sorted((earlier.line, later.line))
            raise InputError(
                f"{labels_path}: lines {first_line} and {second_line} label the same part of {earlier.file}"
            )


class ClassSpeller:
    """Says which class a label means: a built-in one by its name or number, or else a new one."""

    def __init__(self, labels: list[Label]) -> None:
        self._uses = Counter(fold(label.name) for label in labels)
        self._repeated = [name for name, uses in self._uses.items() if uses > 1]

    def class_of(self, label: Label, built_in: Sequence[str]) -> str:
        number = label.name.removesuffix(".0")  # as a spreadsheet or pandas may write it
        if number.isdecimal():
            if len(number) > 3 or int(number) >= len(built_in):
                raise InputError(
                    f"class {number:.20} is out of range; allowed: 0 to {len(built_in) - 1}, or a name"
                )
            return built_in[int(number)]
        known = built_in_name(label.name, built_in)
        if known:
            return known
        check_own_name("class", label.name)
        self._refuse_a_slip(label.name)
        return label.name

    def _refuse_a_slip(self, name: str) -> None:
        """A name that stands once, and is nearly that of a class with several labels, is taken for a typing error."""
        if self._uses[fold(name)] > 1:
            return
        nearest = difflib.get_close_matches(fold(name), self._repeated, n=1, cutoff=_NEARLY_THE_SAME)
        if nearest:
            raise InputError(
                f"no other label has the class {name!r}; did you mean {nearest[0]!r}? "
                "If it is a class of its own, give it a less similar name or a second label"
            )

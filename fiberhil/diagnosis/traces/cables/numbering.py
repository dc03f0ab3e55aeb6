"""Which fiber each file of a cable is saved as.

The usual names of one end show where in a name the fiber's number stands. A file with an unusual name is read by
itself, so that it cannot change the numbers of the rest.
"""

import itertools
import re
import string
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError
from fiberhil.core.trace import NOMINAL_WAVELENGTHS_NM, Trace
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.fibers import pairing

RIBBON_FIBERS = 12
# A larger number in a name is a date, a time or a job number.
LARGEST_NUMBER = 9999
_FIBER_WORDS = ("f", "fib", "fiber", "fibre")
_RIBBON_WORDS = ("r", "rib", "ribbon", "t", "tube")
# The fiber's number must differ in at least this share of the names. The rest may be reshots.
_DISTINCT_SHARE = 0.6
# If fewer than this share of the fibers from 1 on are present, the crew started counting somewhere else.
_PRESENT_SHARE = 0.25
# This stands for any number in the pattern of a name.
_NUMBER = "#"
# The colors of TIA-598, for tubes and for the fibers in them.
_COLORS = {
    "blue": 1, "orange": 2, "green": 3, "brown": 4, "slate": 5, "gray": 5, "grey": 5, "white": 6,
    "red": 7, "black": 8, "yellow": 9, "violet": 10, "purple": 10, "rose": 11, "pink": 11, "aqua": 12,
}  # fmt: skip

Words = tuple[str, ...]


class _Name(NamedTuple):
    """A file's name or ID, as words and numbers."""

    words: Words

    @property
    def pattern(self) -> Words:
        """Its words, with a placeholder for each number. Dates and times differ between files, so they are blanked."""
        pattern = []
        for word in self.words:
            if _is_a_count(word):
                pattern.append(_NUMBER)
            elif word.isdecimal():
                pattern.append("")
            else:
                pattern.append(word)
        return tuple(pattern)

    @property
    def numbers(self) -> list[int]:
        return [int(word) for word in self.words if _is_a_count(word)]

    def index_after(self, labels: Words) -> int | None:
        """Return the index, among its `numbers`, of the last number that follows one of these words."""
        words_before_numbers = []
        for word_before, word in itertools.pairwise(("", *self.words)):
            if _is_a_count(word):
                words_before_numbers.append(word_before)
        indexes = [index for index, word in enumerate(words_before_numbers) if word in labels]
        return indexes[-1] if indexes else None

    def part_like(self, pattern: Words) -> "_Name | None":
        """Return the part of it that has this pattern, as in "Copy of F003" or "F003 retest 2"."""
        own_pattern = self.pattern
        for start in range(len(own_pattern) - len(pattern) + 1):
            if own_pattern[start : start + len(pattern)] == pattern:
                return _Name(self.words[start : start + len(pattern)])
        return None


@dataclass(frozen=True)
class _Scheme:
    """How the names of one end say which fiber a file shows.

    Attributes
    ----------
    pattern : tuple of str, or None
        The pattern of the usual names. It is None if their words differ.
    count : int
        How many numbers a usual name has.
    fiber_index, ribbon_index : int
        Which of them counts the fibers, and which the ribbons. `ribbon_index` is None if none does.
    first_ribbon, ribbon_size : int
        The number of the first ribbon, and how many fibers each has.
    """

    pattern: Words | None
    count: int
    fiber_index: int
    ribbon_index: int | None = None
    first_ribbon: int = 1
    ribbon_size: int = RIBBON_FIBERS

    def number_of(self, name: _Name) -> int | None:
        """Return the number of the fiber in the whole cable, or None if the name does not fit this scheme."""
        name = self._without_a_stray_wavelength(name)
        part = name if self.pattern is None else name.part_like(self.pattern)
        if part is None or len(part.numbers) < self.count:
            return None
        fiber = part.numbers[self.fiber_index]
        if self.ribbon_index is None:
            return fiber
        earlier_ribbons = part.numbers[self.ribbon_index] - self.first_ribbon
        return earlier_ribbons * self.ribbon_size + fiber

    def _without_a_stray_wavelength(self, name: _Name) -> _Name:
        """A name has one number too many if it gives a wavelength that its trace was not shot at."""
        if len(name.numbers) <= self.count:
            return name
        wavelengths = {str(nm) for nm in NOMINAL_WAVELENGTHS_NM}
        shorter = _Name(tuple(word for word in name.words if word not in wavelengths))
        return shorter if len(shorter.numbers) >= self.count else name


class Numbered(NamedTuple):
    """A cable's files, with the numbers of their fibers.

    Attributes
    ----------
    shots : list of Shot
        Each has its `number`.
    without_a_number : list of Shot
        The shots whose name and ID give no number.
    unread : dict
        The fiber of each file that could not be read, if its name gives one.
    """

    shots: list[Shot]
    without_a_number: list[Shot]
    unread: dict[Path, int]


def numbered(shots: Sequence[Shot], unread: Mapping[Path, int] | None = None) -> Numbered:
    """Number the shots of each end: by their names, or else by their fiber IDs, or else in the order of their names.

    Parameters
    ----------
    shots : sequence of Shot
        Each has its `end`.
    unread : dict, optional
        The end of each file that could not be read.
    """
    unread = unread or {}
    ends = []
    for end in sorted({shot.end for shot in shots}):
        shots_of_the_end = [shot for shot in shots if shot.end == end]
        unread_of_the_end = [path for path in unread if unread[path] == end]
        ends.append(_EndFiles(shots_of_the_end, unread_of_the_end))
    # Both ends share one size of ribbon, or a lost file would make the ribbons at its end shorter.
    ribbon_size = max((files.ribbon_size for files in ends), default=0)
    result = Numbered([], [], {})
    for files in ends:
        files.add_to(result, ribbon_size)
    return result


class _EndFiles:
    """The files of one end, and how their names and IDs count fibers."""

    def __init__(self, shots: list[Shot], unread: list[Path]) -> None:
        self.shots = shots
        self.unread = unread
        names = {shot.path: _name_of(shot.path, shot.trace) for shot in shots}
        names |= {path: _name_of(path, Trace(np.empty(0), 1.0)) for path in unread}
        self.names = _with_tubes_numbered(names)
        self.main_nm = Counter(shot.wavelength_nm for shot in shots).most_common(1)[0][0]
        main_shots = [shot for shot in shots if shot.wavelength_nm == self.main_nm]
        self.by_name = _scheme_of([self.names[shot.path] for shot in main_shots])
        self.by_id = _scheme_of([_id_of(shot) for shot in main_shots])

    @property
    def ribbon_size(self) -> int:
        """The highest number of a fiber within a ribbon, or 0 if the names count no ribbons."""
        if self.by_name is None or self.by_name.ribbon_index is None:
            return 0
        within_a_ribbon = replace(self.by_name, ribbon_index=None)
        return max(within_a_ribbon.number_of(name) or 0 for name in self.names.values())

    def add_to(self, result: Numbered, ribbon_size: int) -> None:
        if self.by_name is None and self.by_id is None:
            result.shots.extend(_in_order(self.shots))
            return
        by_name = self.by_name and replace(self.by_name, ribbon_size=ribbon_size)
        numbers = {shot: self._number_of(shot, by_name) for shot in self.shots}
        self._fill_gaps(numbers)
        id_numbers = _trusted_id_numbers(numbers, self.by_id)
        for shot, number in numbers.items():
            if number is None:
                result.without_a_number.append(shot)
            else:
                result.shots.append(replace(shot, number=number, id_number=id_numbers.get(shot)))
        for path in self.unread:
            number = by_name.number_of(self.names[path]) if by_name else None
            if number is not None:
                result.unread[path] = number

    def _number_of(self, shot: Shot, by_name: _Scheme | None) -> int | None:
        name = self.names[shot.path]
        if by_name:
            number = by_name.number_of(name)
            if number is not None:
                return number
            labeled_index = name.index_after(_FIBER_WORDS)
            if labeled_index is not None and by_name.ribbon_index is None:
                return name.numbers[labeled_index]
        return self.by_id.number_of(_id_of(shot)) if self.by_id else None

    def _fill_gaps(self, numbers: dict[Shot, int | None]) -> None:
        """Give a shot without a number the last number in its name, but only if that fills a gap among the fibers.

        A file named "test 2" need not be fiber 2.
        """
        main_shots = [shot for shot in numbers if shot.wavelength_nm == self.main_nm]
        taken = {numbers[shot] or 0 for shot in main_shots}
        gaps = set(range(1, max(taken, default=0))) - taken
        for shot in main_shots:
            in_its_name = self.names[shot.path].numbers
            if numbers[shot] is None and in_its_name and in_its_name[-1] in gaps:
                numbers[shot] = in_its_name[-1]


def _is_a_count(word: str) -> bool:
    return word.isdecimal() and len(word) <= len(str(LARGEST_NUMBER))


class _Columns(NamedTuple):
    """Which of the numbers in a name counts the fibers, and which counts the ribbons, if any does."""

    fiber: int
    ribbon: int | None = None


def is_ribbon_folder(folder: Path) -> bool:
    """Return whether a folder is named for a ribbon or a tube, as "tube 2" and "blue" are."""
    name = _Name(_with_colors_numbered(pairing.words_of(folder.name)))
    is_a_color = folder.name.casefold() in _COLORS
    return is_a_color or name.index_after(_RIBBON_WORDS) is not None


def _with_colors_numbered(words: Iterable[str]) -> Words:
    """Replace each color by its number. A color before the word for a fiber, as in "blue F7", is that of a tube."""
    numbered_words = []
    for word, next_word in itertools.pairwise([*words, ""]):
        if word in _COLORS and next_word in _FIBER_WORDS:
            numbered_words.append("tube")
        numbered_words.append(str(_COLORS.get(word, word)))
    return tuple(numbered_words)


def _name_of(path: Path, trace: Trace) -> _Name:
    """Return a file's name as words, after that of its folder if the folder is a ribbon's."""
    words = pairing.fiber_name(path, trace)
    if is_ribbon_folder(path.parent):
        words = (*pairing.words_of(path.parent.name), *words)
    return _Name(_with_colors_numbered(words))


def _with_tubes_numbered(names: dict[Path, _Name]) -> dict[Path, _Name]:
    """Turn the letters of names such as A01, A02, B01 and B02 into the numbers of tubes."""
    letters_by_name = [_letters_before_numbers(name) for name in names.values()]
    counts = Counter(itertools.chain.from_iterable(letters_by_name))
    # A tube's letter is in several names, but not in all.
    tubes = {letter for letter, count in counts.items() if 1 < count < len(names)}
    run_from_a = tubes == set(string.ascii_lowercase[: len(tubes)])
    has_one_each = all(len(letters & tubes) <= 1 for letters in letters_by_name)
    if len(tubes) < 2 or not run_from_a or not has_one_each:
        return names

    numbers = {letter: str(number) for number, letter in enumerate(sorted(tubes), 1)}
    numbered_names = {}
    for path, name in names.items():
        numbered_names[path] = _Name(tuple(numbers.get(word, word) for word in name.words))
    return numbered_names


def _letters_before_numbers(name: _Name) -> set[str]:
    letters = set()
    for word, next_word in itertools.pairwise(name.words):
        if len(word) == 1 and word in string.ascii_lowercase and _is_a_count(next_word):
            letters.add(word)
    return letters


def _id_of(shot: Shot) -> _Name:
    return _Name(pairing.fiber_id(shot.trace))


def _scheme_of(names: list[_Name]) -> _Scheme | None:
    """Learn where the usual names have the fiber's number. Return None if none of their numbers counts fibers."""
    with_numbers = [name for name in names if name.numbers]
    if not with_numbers or 2 * len(with_numbers) < len(names):
        return None
    pattern, usual_names = _usual_names(with_numbers)
    table = np.array(
        [name.numbers for name in usual_names]
    )  # a row for each name, and a column for each number
    columns = _labeled_columns(usual_names[0], table) or _varying_columns(table)
    if columns is None:
        return None
    scheme = _Scheme(pattern, count=table.shape[1], fiber_index=columns.fiber)
    if columns.ribbon is None:
        return scheme
    return replace(
        scheme,
        ribbon_index=columns.ribbon,
        first_ribbon=min(int(table[:, columns.ribbon].min()), 1),
        ribbon_size=int(table[:, columns.fiber].max()),
    )


def _usual_names(names: list[_Name]) -> tuple[Words | None, list[_Name]]:
    """Return the pattern that at least half of the names have, and the part of each name that fits it.

    If there is no such pattern, return None and the names that have the commonest count of numbers.
    """
    # The shortest pattern wins a tie, since it is probably part of the others.
    names = sorted(names, key=lambda name: len(name.words))
    pattern = Counter(name.pattern for name in names).most_common(1)[0][0]
    parts = []
    for name in names:
        part = name.part_like(pattern)
        if part:
            parts.append(part)
    if 2 * len(parts) >= len(names):
        return pattern, parts
    usual_count = Counter(len(name.numbers) for name in names).most_common(1)[0][0]
    return None, [name for name in names if len(name.numbers) == usual_count]


def _distinct(table: np.ndarray, *columns: int) -> int:
    """Count the different values in a column, or the different combinations of several columns."""
    return len(np.unique(table[:, columns], axis=0))


def _labeled_columns(name: _Name, table: np.ndarray) -> _Columns | None:
    """Return the numbers that follow a word for a fiber and a word for a ribbon, as in R02_F07."""
    fiber = name.index_after(_FIBER_WORDS)
    ribbon = name.index_after(_RIBBON_WORDS)
    if fiber is None:
        return None
    fibers = _distinct(table, fiber)
    if ribbon is not None and _distinct(table, ribbon, fiber) > fibers:
        return _Columns(fiber, ribbon)
    are_all_alike = len(np.unique(table, axis=0)) == 1
    if fibers > 1 or are_all_alike:
        return _Columns(fiber)
    return None


def _varying_columns(table: np.ndarray) -> _Columns | None:
    """Return the number that varies most among the names, or two neighboring ones that count ribbons and fibers."""
    columns = range(table.shape[1])
    if len(table) == 1:
        return _Columns(columns[-1])
    best = _Columns(max(columns, key=lambda column: _distinct(table, column)))
    fibers = _distinct(table, best.fiber)
    for ribbon, fiber in itertools.pairwise(columns):
        together = _distinct(table, ribbon, fiber)
        if fibers <= _DISTINCT_SHARE * together:
            best = _Columns(fiber, ribbon)
            fibers = together

    are_mostly_distinct = fibers >= _DISTINCT_SHARE * len(table)
    are_all_shot_twice = fibers > 2 and 2 * fibers >= len(table)
    if are_mostly_distinct or are_all_shot_twice:
        return best
    return None


def _trusted_id_numbers(numbers: dict[Shot, int | None], by_id: _Scheme | None) -> dict[Shot, int | None]:
    """Return the number in each shot's ID, provided that the IDs agree with at least half of the names."""
    if by_id is None:
        return {}
    id_numbers = {shot: by_id.number_of(_id_of(shot)) for shot in numbers}
    agreeing = sum(number == id_numbers[shot] for shot, number in numbers.items())
    return id_numbers if 2 * agreeing >= len(numbers) else {}


def _in_order(shots: Sequence[Shot]) -> list[Shot]:
    counts: Counter[int] = Counter()
    result = []
    for shot in sorted(shots, key=lambda shot: shot.path.name.casefold()):
        counts[shot.wavelength_nm] += 1
        result.append(replace(shot, number=counts[shot.wavelength_nm]))
    return result


def stated_fibers(given: int | str | Iterable[int]) -> set[int]:
    """Read which fibers a cable should have.

    Parameters
    ----------
    given : int, str or iterable of int
        A count such as 24, text such as "1-12,25-36", or the numbers themselves.

    Raises
    ------
    InputError
        If it is none of those, or if a number is outside 1 to `LARGEST_NUMBER`.
    """
    problem = (
        f"{argument('fibers')} = {given!r:.60} must be a count such as 24, or fibers such as 1-12,25-36, "
        f"from 1 to {LARGEST_NUMBER}"
    )
    numbers: set[int] = set()
    for part in _ranges_in(given):
        bounds = re.fullmatch(r"(?P<first>[0-9]{1,9})(?:-(?P<last>[0-9]{1,9}))?", part)
        if bounds is None:
            raise InputError(problem)
        first = int(bounds["first"])
        last = int(bounds["last"] or first)
        if not 1 <= first <= last <= LARGEST_NUMBER:
            raise InputError(problem)
        numbers.update(range(first, last + 1))
    if not numbers:
        raise InputError(problem)
    return numbers


def _ranges_in(given: int | str | Iterable[int]) -> list[str]:
    """Split what the user gave into single numbers and ranges, such as "7" and "1-12"."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [str(number) for number in itertools.islice(given, LARGEST_NUMBER + 1)]
    text = re.sub(r"\s*[-–]\s*", "-", str(given))
    parts = re.split(r"[,;\s]+", text.strip(",; "))
    is_a_count = len(parts) == 1 and "-" not in text
    if is_a_count:
        return [f"1-{parts[0]}"]
    return parts


def implied_fibers(present: Iterable[int]) -> set[int]:
    """Return the fibers that a cable should have, judging by those that are present.

    They are all the fibers from 1 on, unless the numbers plainly start elsewhere, and those in gaps of up to two ribbons.
    """
    numbers = sorted(present)
    last_counted_from_one = 0
    for count, number in enumerate(numbers, 1):
        if count > 1 and count >= _PRESENT_SHARE * number:
            last_counted_from_one = number
    implied = {*numbers, *range(1, last_counted_from_one)}
    for earlier, later in itertools.pairwise(numbers):
        if later - earlier <= 2 * RIBBON_FIBERS:
            implied.update(range(earlier, later))
    return implied

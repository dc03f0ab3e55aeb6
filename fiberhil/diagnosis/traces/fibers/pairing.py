"""Which files claim to show the same fiber, by their names or their IDs. Only the traces can confirm that."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fiberhil.core.members import member_of
from fiberhil.core.trace import NOMINAL_WAVELENGTHS_NM, Trace
from fiberhil.diagnosis.traces.fibers.sameness import SAME_LASER_NM, same_wavelength

# A name or an ID, split into words and numbers.
Key = tuple[str, ...]
File = tuple[Path, Trace]

# Words in a name that say from which end the fiber was shot. "oe" is from origin to end.
_DIRECTIONS = {"ab": 1, "a2b": 1, "fwd": 1, "oe": 1, "ba": -1, "b2a": -1, "rev": -1, "eo": -1}
_VERSION_WORDS = {"ref", "reference", "baseline"}
# Instruments come with these fiber IDs, so they say nothing.
_DEFAULT_IDS = (("fiber",), ("0",))
# Instruments also come with these. They count only if the cable has an ID too.
_FIRST_IDS = (("fiber", "1"), ("1",))
# A number with this many digits is a date, and not a fiber's number.
_DATE_DIGITS = 6
# A fiber has at most four wavelengths from two ends. If more files share an ID, it was never changed.
_MOST_FILES = 8
# An export as text rounds the levels to this.
_ROUNDING_DB = 0.001

# A word is a run of letters, a run of digits, or one of the directions a2b and b2a.
_WORD = re.compile(r"(?<![^\W_])(?:a2b|b2a)(?![^\W_])|[^\W\d_]+|[0-9]+")
# What people and file managers add to a name when they save or copy it again.
_DATE = r"20\d\d([-_. ]?)[01]\d\1[0-3]\d|[0-3]?\d[-.][0-3]?\d[-.]20\d\d"
_TIME = r"[-_ t](?:[0-2]\d[-.h][0-5]\d(?:[-.m][0-5]\d)?|[0-2]\d[0-5]\d[0-5]\d)"
_ADDITIONS = re.compile(
    rf"(?<!\d)(?:{_DATE})(?:{_TIME})?(?!\d)|\(\d+\)"
    r"|(?<![a-z])(?:copy of|copy|kopie|copie|re-?(?:test|shot|shoot|do))(?![a-z])(?: ?\d(?!\d))?"
    r"|(?<![a-z])(?:new|old|final|before|after|today|now|asbuilt|accepted)(?![a-z])"
)
_WORDS_FOR_FIBER = {"f", "fib", "fiber", "fibre", "faser"}


def words_of(text: str) -> list[str]:
    """Split text into lowercase words and numbers without leading zeros, so that F3, F03 and f-003 are alike."""
    words = []
    for word in _WORD.findall(text.casefold()):
        if word.isdecimal():
            word = word.lstrip("0") or "0"
        words.append(word)
    return words


def shot_name(stem: str) -> Key:
    """Return the words of a file's name, without its direction and without any word such as "ref"."""
    return tuple(word for word in words_of(stem) if word not in _DIRECTIONS and word not in _VERSION_WORDS)


def _without_wavelength(name: Key, trace: Trace) -> Key:
    """Drop the trace's wavelength from a name. Another wavelength stays, since it could be a fiber's number."""
    possible = []
    for nominal_nm in NOMINAL_WAVELENGTHS_NM:
        if not trace.wavelength_nm or abs(nominal_nm - trace.wavelength_nm) < SAME_LASER_NM:
            possible.append(str(nominal_nm))
    indexes = [index for index, word in enumerate(name) if word in possible]
    if not indexes:
        return name
    before = name[: indexes[-1]]
    after = name[indexes[-1] + 1 :]
    if after[:1] == ("nm",):
        after = after[1:]
    return before + after


def fiber_name(path: Path, trace: Trace) -> Key:
    """Return the words of a file's name, without its direction and its wavelength."""
    return _without_wavelength(shot_name(path.stem), trace)


def bare_name(path: Path, trace: Trace) -> Key:
    """Return what `fiber_name` does, also without dates, words such as "copy" or "retest", and the word for fiber."""
    name = _without_wavelength(shot_name(_ADDITIONS.sub(" ", path.stem.casefold())), trace)
    return tuple(word for word in name if word not in _WORDS_FOR_FIBER)


def fiber_id(trace: Trace) -> Key:
    """Return the words of the fiber's ID, or nothing for an ID that instruments come with."""
    words = tuple(words_of(trace.info.get("fiber_id", "")))
    if words in _DEFAULT_IDS or (words in _FIRST_IDS and "cable_id" not in trace.info):
        return ()
    return words


def fiber_keys(path: Path, trace: Trace) -> list[Key]:
    """Return the keys by which a file names its fiber: one from its name and, if it has a fiber ID, one from its IDs."""
    keys = [("fiber", *fiber_name(path, trace))]
    if fiber_id(trace):
        keys.append(("ids", trace.info.get("cable_id", "").casefold(), *fiber_id(trace)))
    return keys


def direction(path: Path) -> int:
    """Return 1 or -1 if a file's name says from which end it was shot, and otherwise 0."""
    for word in words_of(member_of(path)) + words_of(path.stem):
        if word in _DIRECTIONS:
            return _DIRECTIONS[word]
    return 0


def opposite(first: File, second: File) -> bool:
    """Return whether two files were taken from opposite ends, by their names or their locations."""
    first_path, first_trace = first
    second_path, second_trace = second
    if direction(first_path) * direction(second_path) < 0:
        return True
    start, end = _locations(first_trace)
    return start != end and _locations(second_trace) == (end, start)


def _locations(trace: Trace) -> tuple[str, str]:
    return trace.info.get("location_a", ""), trace.info.get("location_b", "")


def _sharing_a_key(traces: Mapping[Path, Trace]) -> list[tuple[Path, Path]]:
    """Return each pair of files in one folder that have a name or an ID in common."""
    groups: dict[tuple[Path, Key], list[Path]] = {}
    for path, trace in traces.items():
        for key in fiber_keys(path, trace):
            groups.setdefault((path.parent, key), []).append(path)
    pairs: list[tuple[Path, Path]] = []
    for paths in groups.values():
        if len(paths) <= _MOST_FILES:
            pairs += itertools.combinations(paths, 2)
    return list(dict.fromkeys(pairs))


def proposed_pairs(traces: Mapping[Path, Trace]) -> list[tuple[Path, Path]]:
    """Return the pairs that may be two directions of one fiber at one wavelength, or two wavelengths from one end."""
    pairs = []
    for first, second in _sharing_a_key(traces):
        is_facing = opposite((first, traces[first]), (second, traces[second]))
        if is_facing == same_wavelength(traces[first], traces[second]):
            pairs.append((first, second))
    return pairs


def companions(traces: Mapping[Path, Trace]) -> list[list[Path]]:
    """Divide files into groups that must be judged together, because they may show the same fiber.

    Parameters
    ----------
    traces : dict
        Each file's trace, or its `outline`. The groups keep this order.
    """
    group_of = {path: [path] for path in traces}
    for first, second in [*_sharing_a_key(traces), *misnamed_copies(traces).items()]:
        if group_of[first] is not group_of[second]:
            joined = group_of[first] + group_of[second]
            group_of |= dict.fromkeys(joined, joined)
    groups = {id(group): group for group in group_of.values()}
    return [sorted(group) for group in groups.values()]


def without_a_fiber_id(traces: Mapping[Path, Trace]) -> set[Path]:
    """Return the files that share a folder and a cable with others, and do not say which fiber they show."""
    cables = {}
    for path, trace in traces.items():
        if "cable_id" in trace.info and not fiber_id(trace):
            cables[path] = (path.parent, trace.info["cable_id"])
    sizes = Counter(cables.values())
    return {path for path, cable in cables.items() if sizes[cable] > 1}


def numbers_in(words: Key) -> Key:
    """Return the numbers among some words, without dates."""
    return tuple(word for word in words if word.isdecimal() and len(word) < _DATE_DIGITS)


def last_number(words: Key) -> str | None:
    """Return the last number among some words that is not a date, or None."""
    numbers = numbers_in(words)
    return numbers[-1] if numbers else None


def counted_apart(first: Key, second: Key) -> bool:
    """Return whether two names differ only in their numbers, as the names of two fibers do."""
    first_letters = [word for word in first if not word.isdecimal()]
    second_letters = [word for word in second if not word.isdecimal()]
    return first_letters == second_letters and numbers_in(first) != numbers_in(second)


def names_differ(first: File, second: File) -> bool:
    """Return whether two files with the same ID are named as two different fibers.

    If both names give a direction, any other difference counts. Otherwise only their numbers do.
    """
    first_path, _ = first
    second_path, _ = second
    first_name = bare_name(*first)
    second_name = bare_name(*second)
    if direction(first_path) and direction(second_path):
        return first_name != second_name
    return _both_given_and_unlike(numbers_in(first_name), numbers_in(second_name))


def ids_differ(first: Trace, second: Trace) -> bool:
    """Return whether two traces name two cables, or two fibers."""
    is_another_cable = _both_given_and_unlike(_cable_words(first), _cable_words(second))
    return is_another_cable or _both_given_and_unlike(_fiber_number(first), _fiber_number(second))


def _both_given_and_unlike(first: Key, second: Key) -> bool:
    return bool(first and second) and first != second


def _cable_words(trace: Trace) -> Key:
    """Return the words of the cable's ID in sorted order, since Oslo-Bergen is Bergen-Oslo from the other end."""
    return tuple(sorted(words_of(trace.info.get("cable_id", ""))))


def _fiber_number(trace: Trace) -> Key:
    """Return the numbers in the fiber's ID, or else all its words. The words may give the direction, as in SEANOR109."""
    return numbers_in(fiber_id(trace)) or fiber_id(trace)


def misnamed_copies(traces: Mapping[Path, Trace]) -> dict[Path, Path]:
    """Find the files that are named as one fiber, but hold the samples and the ID of another.

    Parameters
    ----------
    traces : dict
        Each file's trace, or its `outline`.

    Returns
    -------
    dict
        For each such copy, the file of the original.
    """
    groups: dict[tuple[str, bytes], list[Path]] = {}
    for path, trace in traces.items():
        number_by_id = last_number(fiber_id(trace))
        if number_by_id:
            groups.setdefault((number_by_id, trace.level_db.tobytes()), []).append(path)

    copies = {}
    for (number_by_id, _), paths in groups.items():
        names = {path: _name_or_folder(path, traces[path]) for path in paths}
        originals = [path for path in paths if last_number(names[path]) == number_by_id]
        if not originals:
            continue
        for path in set(paths) - set(originals):
            if counted_apart(names[path], names[originals[0]]):
                copies[path] = originals[0]
    return copies


def _name_or_folder(path: Path, trace: Trace) -> Key:
    """Return a file's bare name, or its folder's name if that has no number. Each fiber may have a folder of its own."""
    name = bare_name(path, trace)
    if numbers_in(name):
        return name
    return tuple(words_of(path.parent.name))


def repeats(traces: Mapping[Path, Trace]) -> dict[Path, Path]:
    """Find the files that repeat another file's shot, under the same name with an addition or in another format.

    Parameters
    ----------
    traces : dict
        Each file's trace.

    Returns
    -------
    dict
        For each repeat, the file of the original, which is the one with the shortest name.
    """
    originals: list[Path] = []
    repeated = {}
    for path in sorted(traces, key=lambda path: len(path.stem)):
        for original in originals:
            is_named_alike = bare_name(path, traces[path]) == bare_name(original, traces[original])
            is_same_end = direction(path) == direction(original)
            if is_named_alike and is_same_end and same_samples(traces[path], traces[original]):
                repeated[path] = original
                break
        else:
            originals.append(path)
    return repeated


def same_samples(first: Trace, second: Trace) -> bool:
    """Return whether two traces are the same shot, allowing for the rounding of an export as text."""
    if first.level_db.shape != second.level_db.shape or not first.level_db.size:
        return False
    return bool(np.abs(first.level_db - second.level_db).max() <= _ROUNDING_DB)

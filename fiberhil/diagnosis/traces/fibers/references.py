"""Find each file's own reference in a folder of them, by its name or its IDs."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from fiberhil.core.trace import NOMINAL_WAVELENGTHS_NM, Trace
from fiberhil.diagnosis.traces.fibers import pairing
from fiberhil.diagnosis.traces.fibers.pairing import Key
from fiberhil.diagnosis.traces.fibers.sameness import same_wavelength

# This many samples identify a shot, since no two shots have the same noise on all of them.
_OUTLINE_SAMPLES = 64


def outline(trace: Trace) -> Trace:
    """Return a small copy of a trace, with its settings and IDs, and just enough samples to recognize a copy of it."""
    step = len(trace.level_db) // _OUTLINE_SAMPLES + 1
    return replace(trace, level_db=trace.level_db[::step].copy(), events=(), stored={})


def _keys(path: Path, trace: Trace) -> list[Key]:
    """Return the keys by which a file may find its reference, with the most exact first."""
    by_fiber, *by_ids = pairing.fiber_keys(path, trace)
    return [
        ("exact", path.stem.casefold()),
        ("shot", *pairing.shot_name(path.stem)),
        by_fiber,
        ("bare", *pairing.bare_name(path, trace)),
        *by_ids,
    ]


def with_the_named_wavelength(path: Path, trace: Trace) -> Trace:
    """Give a trace that states no wavelength the one in its file's name, if there is exactly one."""
    if trace.wavelength_nm:
        return trace
    named_nm = [nm for nm in NOMINAL_WAVELENGTHS_NM if str(nm) in pairing.words_of(path.stem)]
    if len(named_nm) != 1:
        return trace
    return replace(trace, wavelength_nm=named_nm[0])


def _folder_of(path: Path) -> Key:
    return tuple(pairing.words_of(path.parent.name))


def _folders_in_common(first: Path, second: Path) -> int:
    """Count the folders, from the files upwards, that are named alike."""
    count = 0
    for first_folder, second_folder in zip(first.parents, second.parents, strict=False):
        if pairing.words_of(first_folder.name) != pairing.words_of(second_folder.name):
            break
        count += 1
    return count


class References:
    """A folder of references.

    Parameters
    ----------
    traces : dict
        The `outline` of each reference, by its file.
    """

    def __init__(self, traces: Mapping[Path, Trace]) -> None:
        self.traces = traces
        self._by_key: dict[Key, list[Path]] = {}
        # Where each fiber has a folder of its own, thousands of files may have one name.
        self._by_key_and_folder: dict[tuple[Key, Key], list[Path]] = {}
        for path, trace in traces.items():
            folder = _folder_of(path)
            for key in _keys(path, trace):
                self._by_key.setdefault(key, []).append(path)
                self._by_key_and_folder.setdefault((key, folder), []).append(path)

    def match(self, path: Path, trace: Trace) -> Path | None:
        """Return the reference with a file's fiber, wavelength and direction, or None if there is none or several.

        A reference in a folder of the same name is preferred, and then the one whose name is most alike.
        """
        keys = _keys(path, trace)
        folder = _folder_of(path)
        in_the_same_folder = [(key, self._by_key_and_folder.get((key, folder), [])) for key in keys]
        anywhere = [(key, self._by_key.get(key, [])) for key in keys]
        for key, candidates in in_the_same_folder + anywhere:
            fitting = [reference for reference in candidates if self._fits(reference, path, trace, key)]
            reference = self._best(fitting, path)
            if reference:
                return reference
        return None

    def shots_like(self, reference: Path) -> list[Path]:
        """Return a reference, followed by the other shots of its fiber."""
        shots = [reference]
        for path in self._namesakes(reference):
            if path != reference and self._show_one_fiber(reference, path):
                shots.append(path)
        return shots

    def neighbors(self, reference: Path) -> list[Path]:
        """Return the references of the fibers whose numbers are one less and one more."""
        trace = self.traces[reference]
        name = pairing.bare_name(reference, trace)
        number_indexes = [index for index, word in enumerate(name) if word.isdecimal()]
        if not number_indexes:
            return []
        index = number_indexes[-1]
        neighbors = []
        for step in (-1, 1):
            words = list(name)
            words[index] = str(int(name[index]) + step)
            key = ("bare", *words)
            fitting = [
                other for other in self._by_key.get(key, []) if self._fits(other, reference, trace, key)
            ]
            neighbor = self._best(fitting, reference)
            if neighbor:
                neighbors.append(neighbor)
        return neighbors

    def unpaired(self, paired: Collection[Path]) -> list[Path]:
        """Return the references that are not `paired`, and are not further shots of a fiber whose reference is."""
        unpaired = []
        for path in self.traces:
            if path in paired:
                continue
            if not any(
                other in paired and self._show_one_fiber(path, other) for other in self._namesakes(path)
            ):
                unpaired.append(path)
        return unpaired

    def _namesakes(self, reference: Path) -> list[Path]:
        """Return the references with this one's bare name, in folders of the same name. It is among them."""
        key = ("bare", *pairing.bare_name(reference, self.traces[reference]))
        return self._by_key_and_folder[key, _folder_of(reference)]

    def _fits(self, reference: Path, path: Path, trace: Trace, key: Key) -> bool:
        """Return whether a reference that shares a key with a file also has its direction and its wavelength."""
        reference_trace = self.traces[reference]
        if pairing.opposite((path, trace), (reference, reference_trace)):
            return False
        kind = key[0]
        if kind in ("exact", "shot"):
            # These names have the same numbers, so a wavelength in them cannot tell the files apart.
            return same_wavelength(trace, reference_trace)

        named_trace = with_the_named_wavelength(path, trace)
        named_reference = with_the_named_wavelength(reference, reference_trace)
        if not same_wavelength(named_trace, named_reference):
            return False
        if kind == "ids":
            name = pairing.bare_name(path, trace)
            reference_name = pairing.bare_name(reference, reference_trace)
            return not pairing.counted_apart(name, reference_name)
        return True

    def _best(self, fitting: list[Path], path: Path) -> Path | None:
        """Choose among the references whose folders are most like the file's. They must all show one fiber."""
        if not fitting:
            return None
        most = max(_folders_in_common(path, reference) for reference in fitting)
        nearest = [reference for reference in fitting if _folders_in_common(path, reference) == most]
        if not all(self._show_one_fiber(nearest[0], reference) for reference in nearest):
            return None
        # Take the newest shot. Of a shot and its copy, take the one with the shorter name.
        return max(nearest, key=lambda reference: (self.traces[reference].unix_time_s, -len(reference.name)))

    def _show_one_fiber(self, first: Path, second: Path) -> bool:
        """Return whether two references are shots of the same fiber, from one end and at one wavelength.

        Like names are not enough, since `trace (1)` and `trace (2)` may be two fibers.
        """
        if first == second:
            return True
        first_trace = self.traces[first]
        second_trace = self.traces[second]
        is_alike = (
            first.parent == second.parent
            and pairing.bare_name(first, first_trace) == pairing.bare_name(second, second_trace)
            and pairing.direction(first) == pairing.direction(second)
            and same_wavelength(first_trace, second_trace)
            and not pairing.opposite((first, first_trace), (second, second_trace))
        )
        if not is_alike:
            return False
        # An ID counts only if its number is in the file's name too. Otherwise the crew may never have changed it.
        first_id = pairing.fiber_id(first_trace)
        is_id_kept_up = pairing.last_number(first_id) in pairing.bare_name(first, first_trace)
        has_one_id = is_id_kept_up and first_id == pairing.fiber_id(second_trace)
        return first.stem == second.stem or has_one_id or pairing.same_samples(first_trace, second_trace)

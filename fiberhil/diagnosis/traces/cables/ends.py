"""Tell the two ends of a cable apart within one folder: by words such as ab and ba, or else by the traces."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fiberhil.diagnosis.traces.cables.numbering import is_ribbon_folder, numbered
from fiberhil.diagnosis.traces.cables.shots import Shot
from fiberhil.diagnosis.traces.fibers import pairing
from fiberhil.diagnosis.traces.fibers.sameness import from_both_ends
from fiberhil.diagnosis.traces.measure.analysis import Analysis

# This many fibers are enough to tell from which end a series of files was shot.
_TRIED_PAIRS = 5
# A series with a smaller share of the files is just a few reshots, and does not decide which end is A.
_LARGE_SHARE = 1 / 8


class _Series(NamedTuple):
    """What a series of files from one end have in common.

    `direction` is 1 if the names have a word such as ab, -1 for one such as ba, and otherwise 0. `beginning` is the part
    of the names before their first number.
    """

    folder: Path
    direction: int
    beginning: str


def with_ends(shots: Sequence[Shot]) -> list[Shot]:
    """Work out from which end each shot of a single folder was taken.

    End A is that of the files which are marked ab, or else that of the first large series of files.

    Parameters
    ----------
    shots : sequence of Shot
        All of them have `end` 0 so far.
    """
    by_series = defaultdict(list)
    for shot in shots:
        by_series[_series_of(shot)].append(shot)

    def precedence(series: _Series) -> tuple[int, bool, _Series]:
        is_small = len(by_series[series]) < _LARGE_SHARE * len(shots)
        return -series.direction, is_small, series

    first, *others = sorted(by_series, key=precedence)
    result = list(by_series[first])
    for series in others:
        if series.direction and first.direction:
            is_far_end = series.direction != first.direction
        else:
            is_far_end = _face_each_other(by_series[first], by_series[series])
        result += [replace(shot, end=int(is_far_end)) for shot in by_series[series]]
    return result


def _series_of(shot: Shot) -> _Series:
    words = pairing.fiber_name(shot.path, shot.trace)
    before_the_number = itertools.takewhile(lambda word: not word.isdecimal(), words)
    folder = shot.path.parent
    if is_ribbon_folder(folder):
        folder = folder.parent
    return _Series(folder, pairing.direction(shot.path), " ".join(before_the_number))


def _face_each_other(first: Sequence[Shot], second: Sequence[Shot]) -> bool:
    """Return whether two series of shots show the same fibers from opposite ends."""
    wavelength_nm = Counter(shot.wavelength_nm for shot in second).most_common(1)[0][0]
    first_fibers = _by_number(first, wavelength_nm)
    second_fibers = _by_number(second, wavelength_nm)
    tried = sorted(first_fibers.keys() & second_fibers.keys())[:_TRIED_PAIRS]
    facing = 0
    for number in tried:
        if from_both_ends(first_fibers[number], second_fibers[number]).answer == "same":
            facing += 1
    return 2 * facing > len(tried)


def _by_number(shots: Sequence[Shot], wavelength_nm: int) -> dict[int, Analysis]:
    usable = [shot for shot in shots if shot.wavelength_nm == wavelength_nm and shot.analysis.events]
    return {shot.number: shot.analysis for shot in numbered(usable).shots}

"""Which shot counts, where a fiber has several from one end and at one wavelength."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fiberhil.diagnosis.traces.cables.shots import Shot

# If two shots of a fiber are further apart than this, the clock was not set for one of them.
_LONGEST_JOB_S = 2 * 365 * 86_400
# Words by which a file's name says that it is a later shot, or an earlier one.
_LATER_WORDS = re.compile(r"(?<![a-z])(re-?(test|shot|shoot|do)|new|final|after)(?![a-z])")
_EARLIER_WORDS = re.compile(r"(?<![a-z])(old|before)(?![a-z])")


class Chosen(NamedTuple):
    """A cable's shots, sorted by whether they count.

    Attributes
    ----------
    latest : list of Shot
        One for each fiber, end and wavelength.
    superseded : list of Shot
        The shots that those replace.
    partial : list of Shot
        Shots that do not reach the fiber's end, as at a short pulse. They are judged in addition to a whole shot.
    tied : dict
        By the file of a latest shot, the superseded shots that could be later than it, for all that is known.
    """

    latest: list[Shot]
    superseded: list[Shot]
    partial: list[Shot]
    tied: dict[Path, list[Shot]]


class _Order(NamedTuple):
    """What is known of when a shot was taken. `by_name` is 1 if its name says later, -1 for earlier, and else 0."""

    time_s: float
    by_name: int


def choose(shots: Sequence[Shot]) -> Chosen:
    """Choose the latest shot of each fiber, end and wavelength, by the clock or else by words in the names."""
    by_fiber = defaultdict(list)
    for shot in shots:
        by_fiber[shot.wavelength_nm, shot.end, shot.number].append(shot)
    chosen = Chosen([], [], [], {})
    for key in sorted(by_fiber):
        _choose_among(by_fiber[key], chosen)
    return chosen


def _choose_among(shots: list[Shot], chosen: Chosen) -> None:
    """Add the shots of one fiber, end and wavelength to `chosen`."""
    order = _order_of(shots)
    # Among tied shots the name only picks which one's figures are shown. It never decides the verdict.
    remaining = sorted(shots, key=lambda shot: (order[shot], len(shot.path.name), shot.path))
    has_a_whole_shot = any(shot.analysis.end_seen for shot in shots)
    while has_a_whole_shot and _stops_short(remaining[-1]):
        chosen.partial.append(remaining.pop())
    latest = remaining.pop()
    chosen.latest.append(latest)

    for shot in remaining:
        is_tied = order[shot] == order[latest] and shot.digest != latest.digest
        if is_tied and has_a_whole_shot and _stops_short(shot):
            chosen.partial.append(shot)
            continue
        chosen.superseded.append(shot)
        if is_tied:
            chosen.tied.setdefault(latest.path, []).append(shot)


def _stops_short(shot: Shot) -> bool:
    return not (shot.analysis.unfit or shot.analysis.end_seen)


def _order_of(shots: list[Shot]) -> dict[Shot, _Order]:
    times_s = [shot.trace.unix_time_s for shot in shots]
    is_clock_set = max(times_s) - min(times_s) <= _LONGEST_JOB_S
    order = {}
    for shot in shots:
        time_s = shot.trace.unix_time_s if is_clock_set else 0
        order[shot] = _Order(time_s, _order_by_name(shot.path))
    return order


def _order_by_name(path: Path) -> int:
    name = path.stem.casefold()
    says_later = bool(_LATER_WORDS.search(name))
    says_earlier = bool(_EARLIER_WORDS.search(name))
    return says_later - says_earlier

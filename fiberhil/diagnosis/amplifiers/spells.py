"""From the polls at which a check finds something, to findings that have a first and a last poll.

Whether a finding stands is decided here, by one rule for each `Course`.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.findings import Finding

LAST_POLLS = 5  # so that one poll, taken while the input moved, decides nothing
_RECURRENCES = 3  # so many times within the next number of polls is no chance
_RECURRENCE_POLLS = 100


class Course(Enum):
    """How the polls that show something make a finding stand."""

    # A fault of the unit does not heal, so later polls never clear it.
    AT_ONCE = auto()  # a single poll is proof
    CONFIRMED = auto()  # a single poll may be a wrong reading, so it must last or come back
    # A fiber is mended, and a unit is switched on again.
    WHILE_IT_LASTS = auto()


@dataclass(frozen=True)
class Marks:
    """What one check has found. Each array has a value for each poll.

    Attributes
    ----------
    is_checked : the polls that have the readings for this check. The others neither end a spell nor clear it.
    is_found : the polls that show the finding.
    values : what is measured.
    is_gross : the polls that are so far out that one of them, if it is the newest, withholds the pass.
    is_proof : the polls that are so far out that one of them is as good as a dark one.
    excess_db : [dB] how bad it is, where `values` does not say that. It only ranks amplifiers.
    is_excusable : the polls that mean nothing if they stand alone, since the unit was changing its state.
    """

    code: str
    course: Course
    is_checked: Array
    is_found: Array
    values: Array
    is_gross: Array | bool = False
    is_excusable: Array | bool = False
    subject: str = ""
    limit: float | None = None
    is_proof: Array | bool = False
    excess_db: Array | float = 0.0

    def joined_with(self, other: Self) -> Self:
        """Return what either of two checks of one thing has found. Where both have, the other's value counts."""
        mine = self.is_found & self.is_checked
        theirs = other.is_found & other.is_checked
        return replace(
            self,
            is_checked=self.is_checked | other.is_checked,
            is_found=mine | theirs,
            values=np.where(theirs, other.values, self.values),
            is_gross=(mine & self.is_gross) | (theirs & other.is_gross),
            is_proof=(mine & self.is_proof) | (theirs & other.is_proof),
            excess_db=np.maximum(np.where(mine, self.excess_db, 0), np.where(theirs, other.excess_db, 0)),
            is_excusable=(~mine | self.is_excusable) & (~theirs | other.is_excusable),
        )


def findings_of(marks: Marks, time_s: Array, causes: Array | None = None) -> list[Finding]:
    """Return a finding for each spell of marked polls.

    Parameters
    ----------
    marks : Marks
    time_s : array
        [s] Of every poll.
    causes : array of str, optional
        At each poll, the trouble upstream that explains this finding, or "". Such a spell does not stand.
    """
    checked = np.flatnonzero(marks.is_checked)
    is_found = marks.is_found[checked]
    if not is_found.any():
        return []
    findings = []
    if causes is not None:
        is_caused = is_found & (causes[checked] != "")
        is_found = is_found & ~is_caused
        for polls in _spells(checked, is_caused):
            findings.append(_finding(marks, time_s, polls, stands=False, cause=str(causes[polls[0]])))
    if not is_found.any():
        return findings
    if marks.course is Course.WHILE_IT_LASTS:
        return findings + _while_it_lasts(marks, time_s, checked, is_found)
    return findings + _of_the_unit(marks, time_s, checked, is_found)


def _spells(checked: Array, is_found: Array) -> list[Array]:
    """Return the numbers of the polls of each unbroken run."""
    edges = np.flatnonzero(np.diff(is_found, prepend=False, append=False))
    return [checked[first:stop] for first, stop in edges.reshape(-1, 2).tolist()]


def _finding(marks: Marks, time_s: Array, polls: Array, stands: bool, cause: str = "") -> Finding:
    values = np.sort(marks.values[polls])
    return Finding(
        marks.code,
        value=float(values[np.count_nonzero(~np.isnan(values)) // 2]),
        limit=marks.limit,
        subject=marks.subject,
        excess_db=float(np.broadcast_to(marks.excess_db, len(time_s))[polls[-LAST_POLLS:]].max()),
        start_s=float(time_s[polls[0]]),
        end_s=float(time_s[polls[-1]]),
        cause=cause,
        stands=stands,
    )


def _intermittent(marks: Marks, time_s: Array, spells: list[Array]) -> Finding:
    start_s = float(time_s[spells[0][0]])
    end_s = float(time_s[spells[-1][-1]])
    return Finding("intermittent", value=len(spells), subject=marks.code, start_s=start_s, end_s=end_s)


def _of_the_unit(marks: Marks, time_s: Array, checked: Array, is_found: Array) -> list[Finding]:
    spells = _spells(checked, is_found)
    is_excusable = np.broadcast_to(marks.is_excusable, len(time_s))
    is_proof = np.broadcast_to(marks.is_proof, len(time_s))
    newest = checked[-1]
    unexcused = [polls for polls in spells if len(polls) > 1 or not is_excusable[polls[0]]]
    starts = np.array([polls[0] for polls in unexcused])
    recurs = bool((starts[_RECURRENCES - 1 :] - starts[: 1 - _RECURRENCES] <= _RECURRENCE_POLLS).any())

    findings = []
    standing = []
    for polls in spells:
        if len(polls) > 1 or len(checked) == 1:
            stands = True
        elif marks.course is Course.AT_ONCE or is_proof[polls[0]]:
            stands = polls[0] == newest or not is_excusable[polls[0]]
        else:
            stands = recurs and not is_excusable[polls[0]]
        findings.append(_finding(marks, time_s, polls, bool(stands)))
        if stands:
            standing.append(polls)

    if len(standing) > 1 or (standing and standing[-1][-1] != newest):
        findings.append(_intermittent(marks, time_s, standing))
    elif not standing and is_found[-1] and np.broadcast_to(marks.is_gross, len(time_s))[newest]:
        at_s = float(time_s[newest])
        findings.append(Finding("unconfirmed", subject=marks.code, start_s=at_s, end_s=at_s))
    return findings


def _while_it_lasts(marks: Marks, time_s: Array, checked: Array, is_found: Array) -> list[Finding]:
    spells = _spells(checked, is_found)
    is_gross = is_found & np.broadcast_to(marks.is_gross, len(time_s))[checked]
    is_recent = is_found[-LAST_POLLS:]
    lasts = 2 * is_recent.sum() > len(is_recent) or is_found[-2:].all() or is_gross[-2:].any()
    gross_spells = _spells(checked[-_RECURRENCE_POLLS:], is_gross[-_RECURRENCE_POLLS:])
    recurs = len(gross_spells) >= _RECURRENCES

    findings = [_finding(marks, time_s, polls, stands=False) for polls in spells[:-1]]
    findings.append(_finding(marks, time_s, spells[-1], stands=bool(lasts or recurs)))
    if recurs:
        findings.append(_intermittent(marks, time_s, gross_spells))
    return findings


def over_the_log(code: str, time_s: Array, subject: str = "", value: float | None = None) -> Finding:
    """Return a finding that is about all of these polls."""
    return Finding(code, value=value, subject=subject, start_s=float(time_s[0]), end_s=float(time_s[-1]))

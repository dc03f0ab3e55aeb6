"""Turn the polls that a check has flagged into findings, each with a first and a last poll.

An episode is an unbroken run of flagged polls. Its finding stands if it counts toward the verdict, and is otherwise
only a note. That is decided here, by one rule for each kind of `Latching`.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.findings import Finding

# So many polls are looked at together, so that one that was taken while the input moved decides nothing.
LAST_POLLS = 5
# Something that comes so many times within so many polls is no chance.
_RECURRENCES = 3
_RECURRENCE_POLLS = 100


class Latching(Enum):
    """Whether a finding goes on standing after its episode has ended.

    A fault of the amplifier does not heal, so it latches. A fiber is mended and a unit is switched on again, so those
    findings clear.
    """

    AT_ONCE = auto()  # a single poll is proof
    IF_CONFIRMED = auto()  # a single poll may be a wrong reading, so the finding must last or come back
    NEVER = auto()


@dataclass(frozen=True)
class Flags:
    """What one check has found at each poll. Each array has a value for each poll.

    Attributes
    ----------
    code, subject, limit : as the findings will have them.
    is_checked : the polls that have the readings for this check. The others neither end an episode nor clear it.
    is_found : the polls that show the finding.
    values : what was measured.
    is_gross : the polls that are so far out that the newest one alone withholds the pass.
    is_proof : the polls that are so far out that any one of them latches, as a dark poll does.
    is_excusable : the polls that mean nothing by themselves, since the unit was changing its state.
    excess_db : [dB] how bad it is, where `values` does not say that. It only ranks amplifiers.
    """

    code: str
    latching: Latching
    is_checked: Array
    is_found: Array
    values: Array
    is_gross: Array | bool = False
    is_excusable: Array | bool = False
    is_proof: Array | bool = False
    excess_db: Array | float = 0.0
    subject: str = ""
    limit: float | None = None

    def joined_with(self, other: Self) -> Self:
        """Return what either of two checks of one thing has found. Where both have found it, the other's value counts."""
        mine = self.is_found & self.is_checked
        theirs = other.is_found & other.is_checked
        return replace(
            self,
            is_checked=self.is_checked | other.is_checked,
            is_found=mine | theirs,
            values=np.where(theirs, other.values, self.values),
            is_gross=(mine & self.is_gross) | (theirs & other.is_gross),
            is_proof=(mine & self.is_proof) | (theirs & other.is_proof),
            is_excusable=(~mine | self.is_excusable) & (~theirs | other.is_excusable),
            excess_db=np.maximum(np.where(mine, self.excess_db, 0), np.where(theirs, other.excess_db, 0)),
        )


def findings_of(flags: Flags, time_s: Array, causes: Array | None = None) -> list[Finding]:
    """Return a finding for each episode.

    Parameters
    ----------
    flags : Flags
    time_s : array
        [s] Of every poll.
    causes : array of str, optional
        At each poll, the fault upstream that explains this finding, or "". An episode with a cause does not stand.
    """
    checked = np.flatnonzero(flags.is_checked)
    is_found = flags.is_found[checked]
    if not is_found.any():
        return []
    findings = []
    if causes is not None:
        is_caused = is_found & (causes[checked] != "")
        is_found = is_found & ~is_caused
        for episode in _episodes(checked, is_caused):
            findings.append(_finding(flags, time_s, episode, stands=False, cause=str(causes[episode[0]])))
    if not is_found.any():
        return findings
    if flags.latching is Latching.NEVER:
        return findings + _clearing_findings(flags, time_s, checked, is_found)
    return findings + _latching_findings(flags, time_s, checked, is_found)


def over_the_log(code: str, time_s: Array, subject: str = "", value: float | None = None) -> Finding:
    """Return a finding that is about all of these polls."""
    return Finding(code, value=value, subject=subject, start_s=float(time_s[0]), end_s=float(time_s[-1]))


def _episodes(checked: Array, is_found: Array) -> list[Array]:
    """Return the numbers of the polls of each episode. `is_found` has a value for each of the `checked` polls."""
    edges = np.flatnonzero(np.diff(is_found, prepend=False, append=False))
    return [checked[first:stop] for first, stop in edges.reshape(-1, 2).tolist()]


def _finding(flags: Flags, time_s: Array, episode: Array, stands: bool, cause: str = "") -> Finding:
    """Return the finding of one episode. Its value is the median of those that are known."""
    values = np.sort(flags.values[episode])  # NaN comes last
    known_count = np.count_nonzero(~np.isnan(values))
    excess_db = np.broadcast_to(flags.excess_db, len(time_s))
    return Finding(
        flags.code,
        value=float(values[known_count // 2]),
        limit=flags.limit,
        subject=flags.subject,
        excess_db=float(excess_db[episode[-LAST_POLLS:]].max()),
        start_s=float(time_s[episode[0]]),
        end_s=float(time_s[episode[-1]]),
        cause=cause,
        stands=stands,
    )


def _intermittent(flags: Flags, time_s: Array, episodes: list[Array]) -> Finding:
    start_s = float(time_s[episodes[0][0]])
    end_s = float(time_s[episodes[-1][-1]])
    return Finding("intermittent", value=len(episodes), subject=flags.code, start_s=start_s, end_s=end_s)


def _recurs(episodes: list[Array]) -> bool:
    """Tell whether `_RECURRENCES` of the episodes begin within `_RECURRENCE_POLLS` of each other."""
    starts = np.array([episode[0] for episode in episodes])
    later = _RECURRENCES - 1
    return bool((starts[later:] - starts[:-later] <= _RECURRENCE_POLLS).any())


def _latching_findings(flags: Flags, time_s: Array, checked: Array, is_found: Array) -> list[Finding]:
    """An episode of two polls or more stands. Whether a single poll does depends on the kind of latching."""
    episodes = _episodes(checked, is_found)
    is_excusable = np.broadcast_to(flags.is_excusable, len(time_s))
    is_proof = np.broadcast_to(flags.is_proof, len(time_s))
    is_gross = np.broadcast_to(flags.is_gross, len(time_s))
    newest = checked[-1]
    recurs = _recurs([episode for episode in episodes if len(episode) > 1 or not is_excusable[episode[0]]])

    findings = []
    latched = []
    for episode in episodes:
        poll = episode[0]
        if len(episode) > 1 or len(checked) == 1:
            stands = True
        elif flags.latching is Latching.AT_ONCE or is_proof[poll]:
            stands = poll == newest or not is_excusable[poll]
        else:
            stands = recurs and not is_excusable[poll]
        findings.append(_finding(flags, time_s, episode, bool(stands)))
        if stands:
            latched.append(episode)

    if not latched:
        if is_found[-1] and is_gross[newest]:
            findings.append(over_the_log("unconfirmed", time_s[[newest]], flags.code))
    elif len(latched) > 1 or latched[-1][-1] != newest:
        findings.append(_intermittent(flags, time_s, latched))
    return findings


def _clearing_findings(flags: Flags, time_s: Array, checked: Array, is_found: Array) -> list[Finding]:
    """Only the last episode can stand: if it lasts to the newest polls, or if gross ones keep coming."""
    episodes = _episodes(checked, is_found)
    is_gross = np.broadcast_to(flags.is_gross, len(time_s))
    is_found_lately = is_found[-LAST_POLLS:].mean() > 0.5
    is_gross_lately = (is_found[-2:] & is_gross[checked[-2:]]).any()
    lasts = is_found_lately or is_found[-2:].all() or is_gross_lately
    # A steady loss may lie right at the size from which it is gross, so whole episodes are counted.
    recent_episodes = _episodes(checked[-_RECURRENCE_POLLS:], is_found[-_RECURRENCE_POLLS:])
    gross_episodes = [episode for episode in recent_episodes if is_gross[episode].any()]
    recurs = len(gross_episodes) >= _RECURRENCES

    findings = [_finding(flags, time_s, episode, stands=False) for episode in episodes[:-1]]
    findings.append(_finding(flags, time_s, episodes[-1], stands=bool(lasts or recurs)))
    if recurs:
        findings.append(_intermittent(flags, time_s, gross_episodes))
    return findings

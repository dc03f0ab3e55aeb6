"""Whether the readings can be believed: they may have stopped, frozen, or be impossible."""

import numpy as np

from fiberhil.core.telemetry import POWERS
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.episodes import Flags, Latching, over_the_log
from fiberhil.diagnosis.amplifiers.polls import POSSIBLE_RANGES, Polls
from fiberhil.diagnosis.amplifiers.robust import filled, last_digit
from fiberhil.diagnosis.findings import Finding

_SILENT_POLLS = 2.5  # a reading has stopped when it has been lacking for more polls than this
_LATE_POLL_QUANTILE = 0.9  # a busy logger is often late, so a long interval of its own counts as usual
# So many of a live reading's polls differ from the one before. A coarse, steady reading has far fewer.
_LIVELY_SHARE = 0.15
_FROZEN_CHANCE = 1e-8  # readings are frozen if a live unit would repeat itself so often only by this chance
_FROZEN_RUN_RATIO = 3  # a frozen run is also so many times as long as any that the unit has had
_COARSE_DB = 0.1  # the last digit of a coarse power
_FINEST_DIGIT = 0.001  # of any reading of a real module
# So many readings of a live unit never all rest for so many polls.
_RESTLESS_READINGS = 12
_RESTLESS_POLLS = 20
_LEAST_LEVELS = 3  # a coarse reading that only flickers between two counts may come to rest on one


def check(polls: Polls, reference: Polls | None) -> Outcome:
    """Look for readings that have stopped, that have frozen, or that no module can give."""
    outcome = Outcome()
    for finding in (_silence(polls), _freeze(polls, reference)):
        if finding is not None:
            outcome.findings.append(finding)
    for name in polls.telemetry.names:
        if name in POSSIBLE_RANGES:
            outcome.flags.append(_impossible(polls, name))
        if name not in POWERS and _has_stopped(polls.telemetry[name]):
            outcome.notes.append(Finding("reading-stopped", subject=name))
    return outcome


def _impossible(polls: Polls, name: str) -> Flags:
    given = polls.telemetry[name]
    is_given = ~np.isnan(given)
    is_impossible = is_given & np.isnan(polls.reading(name))
    return Flags("impossible-reading", Latching.NEVER, is_given, is_impossible, given, subject=name)


def _has_stopped(values: Array) -> bool:
    """Tell a reading that most polls had, and that the last ones lack."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) in (0, len(values)):
        return False
    polls_until_then = known[-1] + 1
    was_regular = polls_until_then > 1 and len(known) > polls_until_then / 2
    return bool(was_regular and len(values) - polls_until_then > _SILENT_POLLS)


def _silence(polls: Polls) -> Finding | None:
    """Find a unit that has stopped reporting. It is silent from the last poll that gave both of its powers."""
    is_heard = np.ones(len(polls), bool)
    if all(name in polls for name in POWERS):
        is_heard = np.isfinite(polls.gain_db)
        if not is_heard[~polls.is_in_service].any():
            # This unit leaves a power blank when it has no light. Such a poll counts as the last one with light did.
            as_when_lit = filled(np.where(polls.is_in_service, is_heard, np.nan))
            is_heard = as_when_lit != 0
    heard_s = polls.time_s[is_heard]
    if not len(heard_s):
        return None
    end_s = polls.telemetry.silent_until_s
    if end_s is None:
        if not _is_overdue(is_heard):
            return None
        end_s = float(polls.time_s[-1])
    return Finding("silent", start_s=float(heard_s[-1]), end_s=end_s)


def _is_overdue(is_heard: Array) -> bool:
    """Tell whether the powers have been lacking for too long. Some systems give them less often than other readings."""
    heard = np.flatnonzero(is_heard)
    polls_since = len(is_heard) - 1 - heard[-1]
    intervals = np.sort(np.diff(heard, prepend=-1))
    long_interval = intervals[int(_LATE_POLL_QUANTILE * (len(intervals) - 1))]
    return bool(polls_since >= _SILENT_POLLS * long_interval)


def _freeze(polls: Polls, reference: Polls | None) -> Finding | None:
    """Find readings that have frozen. A management system that has lost a unit may go on repeating its last answer."""
    working = polls.is_working
    if working.sum() <= _FROZEN_RUN_RATIO:
        return None
    values = polls.telemetry.values[working]
    has_repeated = values[-1] == values[-1 - _FROZEN_RUN_RATIO]
    if not any(has_repeated[polls.telemetry.names.index(name)] for name in POWERS):
        return None

    if _has_never_moved(polls):
        return over_the_log("frozen", polls.time_s, "all its readings")

    # A coarse reading of a held output rests on one count whatever the input does, so it proves nothing alone.
    fine_powers = [name for name in POWERS if last_digit(polls.telemetry[name]) < _COARSE_DB]
    is_always_given = ~np.isnan(values).any(axis=0)
    groups = {
        "all its readings": tuple(np.array(polls.telemetry.names)[is_always_given].tolist()),
        "its powers": POWERS,
        **{name: (name,) for name in fine_powers},
    }
    for subject, names in groups.items():
        readings = _at_work(polls, names)
        changes = np.flatnonzero((readings[1:] != readings[:-1]).any(axis=1))
        first_frozen = changes.max(initial=-1) + 1
        repeats = len(readings) - 1 - first_frozen
        is_frozen = _is_too_still(repeats, readings[: first_frozen + 1], is_coarse=not fine_powers)
        if reference is not None and fine_powers and all(name in reference for name in names):
            history = _at_work(reference, names)
            is_frozen |= _is_noisy(history) and _is_too_still(repeats, history, is_coarse=False)
        if is_frozen:
            return over_the_log("frozen", polls.time_s[working][first_frozen:], subject)
    return None


def _has_never_moved(polls: Polls) -> bool:
    """Tell whether a dozen readings have all stayed the same to their last digits. Only a few may, in a live unit."""
    values = polls.telemetry.values
    if len(values) < _RESTLESS_POLLS or (values != values[0]).any():
        return False
    counts = values[0] / _FINEST_DIGIT
    is_rounded = np.allclose(counts, np.rint(counts), rtol=0, atol=1e-3)  # a simulation without noise is not
    return bool(is_rounded and np.count_nonzero(values[0] % 1) >= _RESTLESS_READINGS)


def _at_work(polls: Polls, names: tuple[str, ...]) -> Array:
    """Return these readings at the polls at which the unit is working, as (polls, readings)."""
    return np.column_stack([polls.telemetry.reading(name)[polls.is_working] for name in names])


def _is_noisy(history: Array) -> bool:
    """Tell whether readings jitter. Those cannot come to rest, as ones that only follow the input can."""
    steps = np.diff(history, axis=0)
    has_turned = (steps[1:] * steps[:-1] < 0).any(axis=1)
    return bool(has_turned.sum() > _LIVELY_SHARE * len(history))


def _is_too_still(repeats: int, history: Array, is_coarse: bool) -> bool:
    """Tell whether a unit that once varied as in this history can have repeated itself so many times."""
    if repeats < _FROZEN_RUN_RATIO or len(history) < _LEAST_LEVELS:
        return False
    has_changed: Array = np.asarray((np.abs(np.diff(history, axis=0)) > 0).any(axis=1))
    # One repeat is added, so that a short history in which every poll differs is no certainty.
    change_share = has_changed.sum() / (len(has_changed) + 1)
    if change_share < _LIVELY_SHARE or (1 - change_share) ** repeats > _FROZEN_CHANCE:
        return False
    just_before = history[-repeats:-1]
    if is_coarse and max(len(np.unique(column)) for column in just_before.T) < _LEAST_LEVELS:
        return False
    longest_run = np.diff(np.flatnonzero(has_changed), prepend=-1, append=len(has_changed)).max()
    return bool(repeats > _FROZEN_RUN_RATIO * longest_run)

"""A line of amplifiers: each span's loss, and which fault upstream explains a low input."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.outcome import Outcome
from fiberhil.diagnosis.amplifiers.episodes import Flags, Latching
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import FLOOR_DBM, Polls, first_level
from fiberhil.diagnosis.amplifiers.robust import median_of
from fiberhil.diagnosis.findings import Finding

_SKEW_POLLS = 2  # two units may be polled so many intervals apart for one moment
GROSS_LOSS_DB = 3.0  # half the power
_CUT_LOSS_DB = 40.0  # a span between line amplifiers loses less


class Member(NamedTuple):
    """An amplifier of a line, with its reference if it has one."""

    name: str
    polls: Polls
    reference: Polls | None


class Bounds(NamedTuple):
    """The least and the most that something can be at each of a unit's polls [dB or dBm]."""

    least: Array
    most: Array

    @property
    def middle(self) -> Array:
        return (self.least + self.most) / 2


class Span(NamedTuple):
    """The span before an amplifier. `usual_db` is None where it cannot be measured."""

    usual_db: float | None
    outcome: Outcome


def _skew_s(polls: Polls) -> float:
    """Return how far another unit's poll of the same moment may lie from one of these [s]."""
    return float(np.nan_to_num(_SKEW_POLLS * polls.interval_s, nan=np.inf))


def sent_dbm(sender: Polls, receiver: Polls) -> Bounds:
    """Return the sender's output at each of the receiver's polls. It is NaN where the sender has no poll near it.

    The two are not polled at once, so it lies between the outputs of the polls on either side.
    """
    is_known = ~np.isnan(sender.port_dbm)
    time_s = sender.time_s[is_known]
    if not len(time_s):
        unknown = np.full(len(receiver), np.nan)
        return Bounds(unknown, unknown)
    before = np.searchsorted(time_s, receiver.time_s, "right") - 1
    after = np.searchsorted(time_s, receiver.time_s)
    around = np.array([before, after]).clip(0, len(time_s) - 1)
    interval_s = np.nan_to_num(np.fmax(sender.interval_s, receiver.interval_s), nan=np.inf)
    is_near = np.abs(time_s[around] - receiver.time_s).min(axis=0) < interval_s
    is_sending = ~(sender.is_dark | sender.is_off)
    outputs_dbm = np.where(is_sending, sender.port_dbm, -np.inf)[is_known][around]
    outputs_dbm[:, ~is_near] = np.nan
    return Bounds(outputs_dbm.min(axis=0), outputs_dbm.max(axis=0))


def loss_db(sender: Polls, receiver: Polls) -> Bounds:
    """Return a span's loss at each of the receiver's polls. It is NaN while no light is known to be sent."""
    sent = sent_dbm(sender, receiver)
    received_dbm = np.where(np.isfinite(sent.least), receiver.input_dbm, np.nan)
    # A monitor at its floor gives no upper bound.
    most_db = np.where(received_dbm < FLOOR_DBM, np.inf, sent.most - received_dbm)
    return Bounds(sent.least - received_dbm, most_db)


def is_cut(sender: Member | None, receiver: Member) -> Array:
    """Tell the receiver's polls at which ample light is sent and none arrives. This needs no usual loss."""
    if sender is None:
        return np.zeros(len(receiver.polls), bool)
    sent = sent_dbm(sender.polls, receiver.polls)
    return (receiver.polls.input_dbm < FLOOR_DBM) & (sent.least - FLOOR_DBM > _CUT_LOSS_DB)


def usual_losses_db(sender: Member, receiver: Member, now: Bounds) -> list[float]:
    """Return what the span lost in the references, and when the log began, as far as these are known."""
    usual_db = []
    if sender.reference is not None and receiver.reference is not None:
        then_db = loss_db(sender.reference, receiver.reference).middle
        usual_db.append(median_of(then_db, np.isfinite(then_db)))
    usual_db.append(first_level(now.middle, np.isfinite(now.middle)))
    return [value_db for value_db in usual_db if not np.isnan(value_db)]


def input_drop_db(member: Member) -> Array:
    """Return how far its input is under that of its reference, or else under that of its first polls."""
    usual_dbm = first_level(member.polls.input_dbm, member.polls.is_working)
    if member.reference is not None:
        usual_dbm = median_of(member.reference.input_dbm, member.reference.is_working)
    return usual_dbm - member.polls.input_dbm


def check_span(
    sender: Member | None, receiver: Member, limits: AmplifierLimits, is_sender_off_target: bool
) -> Span:
    """Compare a span's loss with its usual one. `sender` is None if that amplifier has no readings.

    A sender that is off its target may have a wrong output reading. The span is then blamed only for as much light as
    fails to arrive.
    """
    unmeasured = Span(None, Outcome(notes=[Finding("span-unmeasured")]))
    if sender is None:
        return unmeasured
    now = loss_db(sender.polls, receiver.polls)
    usual_db = usual_losses_db(sender, receiver, now)
    if not usual_db:
        return unmeasured

    is_checked = ~np.isnan(now.least)
    added_db = now.least - min(usual_db)
    if is_sender_off_target:
        added_db = np.minimum(added_db, input_drop_db(receiver))
    saved_db = usual_db[0] - now.most
    more_loss = Flags(
        "span-loss",
        Latching.NEVER,
        is_checked,
        is_found=added_db > limits.span_change_db,
        values=added_db,
        is_gross=added_db > GROSS_LOSS_DB,
        excess_db=added_db,
    )
    less_loss = Flags("span-gain", Latching.NEVER, is_checked, saved_db > limits.span_change_db, saved_db)
    outcome = Outcome([more_loss, less_loss])
    if not is_checked[-_SKEW_POLLS:].any():
        outcome.notes.append(Finding("span-unmeasured"))
    elif sender.reference is None or receiver.reference is None:
        outcome.notes.append(Finding("span-without-reference"))
    return Span(usual_db[0], outcome)


class UpstreamFaults:
    """The episodes in which less light was sent down the line, each with the place where that began."""

    def __init__(self) -> None:
        self._episodes_s: dict[str, list[tuple[float, float]]] = {}

    def add(self, place: str, finding: Finding) -> None:
        """Note a finding's episode. Places must be added in the light's order."""
        assert finding.start_s is not None and finding.end_s is not None
        self._episodes_s.setdefault(place, []).append((finding.start_s, finding.end_s))

    def causes(self, polls: Polls) -> Array:
        """Return, at each of a later unit's polls, the first place upstream that had a fault then, or ""."""
        causes = np.full(len(polls), "", object)
        margin_s = _skew_s(polls)
        for place, episodes_s in self._episodes_s.items():
            starts_s, ends_s = np.sort(episodes_s, axis=0).T
            begun = np.searchsorted(starts_s - margin_s, polls.time_s, "right")
            ended = np.searchsorted(ends_s + margin_s, polls.time_s)
            causes[(begun > ended) & (causes == "")] = place
        return causes

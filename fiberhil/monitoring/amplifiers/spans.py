"""What each span of a line usually loses, and how the judge is told of it.

The judge takes a span's usual loss from those polls of the two references that were made at about the same time. Two
baselines may be from different days and loads, and then no two of their polls belong together. So the monitor measures
each span with one pair of polls, and lays the references out on a time axis on which only that pair meets.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fiberhil.core.telemetry import Telemetry
from fiberhil.diagnosis.amplifiers.checks.line import loss_db
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.monitoring.amplifiers.baseline import Baseline, SpanPolls, light_of
from fiberhil.monitoring.amplifiers.polls import Poll, is_same_point, telemetry_of
from fiberhil.monitoring.amplifiers.symptoms import worn_parts
from fiberhil.monitoring.amplifiers.watcher import AmplifierWatcher

# Between the stretches of that axis. They lie before time 0, and so before any given reference.
_STRETCH_S = 1e9
_COPIES = 3  # of a span's pair of polls, since the judge trusts no poll that stands alone
# Two polls from different moments measure a span if the light stayed within this between them.
_STEADY_DB = 0.1


class Spans:
    """The spans between these amplifiers, which are in the light's order."""

    def __init__(self, members: Sequence[AmplifierWatcher]) -> None:
        self._members = members
        self._laid_out_for: list[Baseline] = []
        self._references: dict[str, Telemetry] = {}
        self._measured: set[str] = set()  # the names of the amplifiers whose span has a usual loss

    def references(self) -> list[Telemetry]:
        """Return the references of the amplifiers that answer and have a baseline."""
        self._lay_out()
        usable = [member for member in self._members if member.has_readings and member.has_baseline]
        return [self._references[member.name] for member in usable]

    def is_measured(self, receiver: AmplifierWatcher) -> bool:
        """Return whether the span before this amplifier has a usual loss."""
        self._lay_out()
        return receiver.name in self._measured

    def measure_new_spans(self) -> None:
        """Take the loss of each span that has no usual one, as soon as both its ends are healthy.

        A span keeps its usual loss when only its sender gets a new baseline. Work on the sender may have left a bad
        connector in it, which nobody has accepted.
        """
        for sender, receiver in itertools.pairwise(self._members):
            known = receiver.baseline.span
            is_up_to_date = known is not None and self.is_measured(receiver)
            if is_up_to_date or not _has_sound_light(sender):
                continue
            sent = light_of(sender.window.newest)
            if known is not None and known.sender == sender.name and _both_have_an_output(known.sent, sent):
                span = known.carried_over(sent)
            elif _has_sound_light(receiver) and _are_of_one_moment(sender, receiver):
                span = SpanPolls(sender.name, sent, light_of(receiver.window.newest))
            else:
                continue
            receiver.put_baseline(replace(receiver.baseline, span=span))

    def _lay_out(self) -> None:
        baselines = [member.baseline for member in self._members]
        if self._laid_out_for and all(
            new is old for new, old in zip(baselines, self._laid_out_for, strict=True)
        ):
            return
        self._laid_out_for = baselines
        starts_s = itertools.count(-_STRETCH_S, -_STRETCH_S)
        polls = {member.name: _own_polls(member.baseline, next(starts_s)) for member in self._members}
        self._measured = set()
        for sender, receiver in itertools.pairwise(self._members):
            span = receiver.baseline.span
            if _given_references_meet(sender.baseline, receiver.baseline):
                self._measured.add(receiver.name)
            elif span is not None and span.is_from(sender.name, sender.baseline):
                self._measured.add(receiver.name)
                start_s = next(starts_s)
                polls[sender.name] += _laid_from(start_s, [span.sent] * _COPIES)
                polls[receiver.name] += _laid_from(start_s, [span.received] * _COPIES)

        self._references = {}
        for member in self._members:
            if member.baseline.polls:
                in_order = sorted(polls[member.name], key=lambda poll: poll.time_s)
                self._references[member.name] = telemetry_of(in_order, member.name, member.baseline.mode)


def _laid_from(start_s: float, polls: Sequence[Poll]) -> list[Poll]:
    return [Poll(start_s + place, poll.values) for place, poll in enumerate(polls)]


def _own_polls(baseline: Baseline, start_s: float) -> list[Poll]:
    """A given reference keeps its times, since it may come from one table with its neighbors'."""
    if baseline.is_given:
        return [*_laid_from(start_s, baseline.light_polls), *baseline.polls]
    polls = [*baseline.light_polls, *baseline.polls]
    if len(polls) == 1:  # the judge would take a single poll to be near any time
        polls.append(light_of(polls[0]))
    return _laid_from(start_s, polls)


def _given_references_meet(sender: Baseline, receiver: Baseline) -> bool:
    if not (sender.is_given and receiver.is_given):
        return False
    losses = loss_db(Polls(telemetry_of(sender.polls, "")), Polls(telemetry_of(receiver.polls, "")))
    return bool(np.isfinite(losses.least).any())


def _both_have_an_output(poll: Poll, other: Poll) -> bool:
    return "pd4_dbm" in poll.values and "pd4_dbm" in other.values


def _has_sound_light(member: AmplifierWatcher) -> bool:
    if not (member.has_readings and member.has_baseline) or member.baseline.is_load_accepted:
        return False
    return all(worn_parts(alarm) for alarm in member.troubles()) and member.window.is_in_service()


def _are_of_one_moment(sender: AmplifierWatcher, receiver: AmplifierWatcher) -> bool:
    """Return whether the two newest polls were made together, or at least in the same light."""
    earlier, later = sorted([sender.window, receiver.window], key=lambda window: window.newest.time_s)
    before = later.poll_at(earlier.newest.time_s)
    return before is not None and is_same_point(before.values, later.newest.values, _STEADY_DB)

"""Whether the readings agree with the order in which a line's amplifiers were named.

A loss dims every amplifier behind it. If the order is wrong, a dimmed amplifier seems to feed one that is not dimmed,
so the span between them seems to lose less than it did. But a mended span shows that too. So the given order is
contradicted only if another one needs no such span, and explains the readings by a smaller change.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fiberhil.core.telemetry import LOST_DBM
from fiberhil.core.units import Array
from fiberhil.diagnosis.amplifiers.checks.line import (
    GROSS_LOSS_DB,
    Member,
    input_drop_db,
    loss_db,
    sent_dbm,
    usual_losses_db,
)
from fiberhil.diagnosis.amplifiers.episodes import Flags, Latching
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits

_LEAST_POLLS = 3  # that must contradict an order, since one or two may be wrong readings
_MOST_CHANGE_DB = 15.0  # a cut counts as no more, since its size is only the monitor's floor
_DETECTORS_DB = 1.0  # by which two units' monitors may disagree


class _Fit(NamedTuple):
    """How well a span, or a whole order, suits the readings."""

    change_db: float  # how much must have changed, if it is right
    is_gaining: bool  # whether a span must have come to lose less
    is_impossible: bool  # whether more light arrives than is sent


def better_order(line: Sequence[Member], limits: AmplifierLimits) -> list[Member] | None:
    """Return an order that the readings suit, if they contradict the given one. Otherwise return None.

    If the given order is impossible and no other that is tried suits them either, the result is an empty list.
    """

    @cache
    def span_fit(sender: int, receiver: int) -> _Fit:
        return _span_fit(line[sender], line[receiver], limits)

    def order_fit(order: Sequence[int]) -> _Fit:
        spans = [span_fit(sender, receiver) for sender, receiver in itertools.pairwise(order)]
        ahead_of_the_line_db = _lasting_db(np.abs(input_drop_db(line[order[0]])))
        return _Fit(
            change_db=ahead_of_the_line_db + sum(span.change_db for span in spans),
            is_gaining=any(span.is_gaining for span in spans),
            is_impossible=any(span.is_impossible for span in spans),
        )

    given = order_fit(range(len(line)))
    if not (given.is_gaining or given.is_impossible):
        return None
    best_order = None
    least_change_db = math.inf if given.is_impossible else given.change_db - limits.span_change_db
    for order in _other_orders(len(line)):
        fit = order_fit(order)
        if fit.change_db < least_change_db and not (fit.is_gaining or fit.is_impossible):
            best_order = order
            least_change_db = fit.change_db
    if best_order is not None:
        return [line[place] for place in best_order]
    if given.is_impossible:
        return []
    return None


def _other_orders(count: int) -> Iterator[list[int]]:
    """Yield the usual mistakes undone: the reverse, two names swapped, and one name out of its place."""
    given = list(range(count))
    yield given[::-1]
    for first, second in itertools.permutations(given, 2):
        moved = given.copy()
        moved.insert(second, moved.pop(first))
        yield moved
        if first < second:
            swapped = given.copy()
            swapped[first] = second
            swapped[second] = first
            yield swapped


def _lasting_db(values_db: Array) -> float:
    """Return the highest value that several polls reach."""
    known = np.sort(values_db[~np.isnan(values_db)])
    if not len(known):
        return 0.0
    return float(known[-min(_LEAST_POLLS, len(known))].clip(0, _MOST_CHANGE_DB))


def unplaced_loss(member: Member, limits: AmplifierLimits) -> Flags:
    """With no order to go by, any amplifier whose input has dropped may be the one behind a lossy span."""
    drop_db = input_drop_db(member)
    has_dropped = drop_db > limits.span_change_db
    return Flags(
        "span-unplaced",
        Latching.NEVER,
        is_checked=~np.isnan(drop_db),
        is_found=has_dropped,
        values=drop_db,
        is_gross=drop_db > GROSS_LOSS_DB,
    )


def _span_fit(sender: Member, receiver: Member, limits: AmplifierLimits) -> _Fit:
    received_dbm = receiver.polls.input_dbm
    is_lit = received_dbm > LOST_DBM
    sent = sent_dbm(sender.polls, receiver.polls)
    surplus_db = np.where(is_lit, received_dbm - sent.most, np.nan)
    is_impossible = _lasting_db(surplus_db) > _DETECTORS_DB

    now = loss_db(sender.polls, receiver.polls)
    usual_db = usual_losses_db(sender, receiver, now)
    if not usual_db:
        return _Fit(change_db=0.0, is_gaining=False, is_impossible=is_impossible)
    added_db = _lasting_db(now.least - usual_db[0])
    saved_db = _lasting_db(usual_db[0] - now.most)
    return _Fit(max(added_db, saved_db), saved_db > limits.span_change_db, is_impossible)

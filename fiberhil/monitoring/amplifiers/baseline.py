"""An amplifier's baseline: the polls that show how it runs when it is healthy."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fiberhil.core.telemetry import OUTPUT_TARGET, POWERS, Telemetry
from fiberhil.diagnosis.amplifiers.robust import filled
from fiberhil.monitoring.amplifiers.polls import Poll, polls_of, telemetry_of

# A baseline starts with one healthy poll. Of the next so many polls, each healthy one joins it. Later ones do not,
# or slow wear would be learnt as healthy.
LEARNING_POLLS = 12
_MOST_GIVEN_POLLS = 2000  # of a reference, evenly spread; each judgement goes through all of them
_MOST_LIGHT_POLLS = 30
_SETTINGS = ("gain_set_db", "tilt_set_db", OUTPUT_TARGET, "output_voa_db")
# These readings say how much light comes and goes, and nothing of wear.
_LIGHT_READINGS = (*POWERS, *_SETTINGS, "gain_db", "holds_power", "enabled", "output_limited")


def light_of(poll: Poll) -> Poll:
    """Return a poll with only its powers and settings."""
    return Poll(poll.time_s, {name: poll.values[name] for name in _LIGHT_READINGS if name in poll.values})


class SpanPolls(NamedTuple):
    """Polls of one moment at the two ends of a span, which show what it usually loses. `sender` is a name."""

    sender: str
    sent: Poll
    received: Poll

    def is_from(self, sender: str, baseline: "Baseline") -> bool:
        """Return whether it was measured from this amplifier, and since that one's baseline began."""
        return self.sender == sender and bool(baseline.polls) and self.sent.time_s >= baseline.polls[0].time_s

    def carried_over(self, sent: Poll) -> Self:
        """Return the same loss, as it would be measured with the light that the sender gives at a later poll."""
        more_light_db = sent.values["pd4_dbm"] - self.sent.values["pd4_dbm"]
        values = dict(self.received.values)
        for name in POWERS:
            if name in values:
                values[name] += more_light_db
        return self._replace(sent=sent, received=Poll(sent.time_s, values))


@dataclass(frozen=True)
class Baseline:
    """It is empty until the amplifier has given a healthy poll.

    Attributes
    ----------
    polls : whole polls, against which wear is measured.
    light_polls : later polls with only their powers and settings. They record a planned load, without taking any wear
        as healthy.
    span : of the span before it, once that is measured.
    mode : the control mode that a given reference states.
    unit : the maker, model and serial number of the unit, or None before its first poll.
    reference : a digest of the last reference that the user gave. Only another one replaces the baseline.
    is_given : whether `polls` are that reference.
    learning_polls : how many of the coming polls may still join it.
    has_load_moved : the input has at some time differed from that of `polls`. Other channels may then be lit, even
        when the total is the same again.
    is_load_accepted : a planned change of channels has been accepted, and is still to be recorded.
    """

    polls: tuple[Poll, ...] = ()
    light_polls: tuple[Poll, ...] = ()
    span: SpanPolls | None = None
    mode: str = ""
    unit: str | None = None
    reference: str = ""
    is_given: bool = False
    learning_polls: int = 0
    has_load_moved: bool = False
    is_load_accepted: bool = False

    def against(self, reference: Telemetry | None) -> Self:
        """Return this baseline, or one made of the reference if the user has not given that before."""
        if reference is None:
            return self
        digest = hashlib.sha256(reference.values.tobytes()).hexdigest()
        if digest == self.reference:
            return self
        values = reference.values.astype(float)
        # Some logs give a setting only when it changes, and that row may be among those that are left out below.
        for column, name in enumerate(reference.names):
            if name in _SETTINGS:
                values[:, column] = filled(values[:, column])
        step = math.ceil(len(values) / _MOST_GIVEN_POLLS)
        polls = polls_of(replace(reference, values=values).at(slice(None, None, step)))
        return type(self)(tuple(polls), mode=reference.mode, reference=digest, is_given=True)

    def emptied(self) -> Self:
        return type(self)(reference=self.reference)

    def begun_with(self, polls: Sequence[Poll]) -> Self:
        """Return a new baseline of the same unit.

        The span before it keeps its usual loss. Measured again, that would take in any fault of the sender's detector.
        """
        return replace(
            self.emptied(), polls=tuple(polls), span=self.span, unit=self.unit, learning_polls=LEARNING_POLLS
        )

    def with_light_of(self, polls: Sequence[Poll]) -> Self:
        """Add the powers and settings of these polls."""
        light_polls = [*self.light_polls, *(light_of(poll) for poll in polls)]
        return replace(self, light_polls=tuple(light_polls[-_MOST_LIGHT_POLLS:]))

    @property
    def newest_s(self) -> float:
        times_s = [poll.time_s for poll in self.polls]
        if self.span is not None:
            times_s.append(self.span.sent.time_s)
        return max(times_s, default=-math.inf)

    @cached_property
    def usual_values(self) -> dict[str, float]:
        """The median of each reading, over the whole polls."""
        if not self.polls:
            return {}
        whole = telemetry_of(self.polls, "")
        return dict(zip(whole.names, np.nanmedian(whole.values, axis=0).tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        polls = tuple(Poll(*row) for row in fields["polls"])
        light_polls = tuple(Poll(*row) for row in fields["light_polls"])
        span = None
        if fields["span"] is not None:
            sender, sent, received = fields["span"]
            span = SpanPolls(sender, Poll(*sent), Poll(*received))
        return replace(cls(**fields), polls=polls, light_polls=light_polls, span=span)

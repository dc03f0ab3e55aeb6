"""The newest polls of an amplifier, which are judged together."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from fiberhil.core.telemetry import Telemetry
from fiberhil.diagnosis.amplifiers.checks.population.points import CURRENTS, LAUNCH, in_db
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.monitoring.amplifiers.polls import Poll, is_same_point, telemetry_of

CONFIRMING_POLLS = 3  # in a row must show a finding before its alarm is raised
_WINDOW_POLLS = 9  # enough to show a fault that comes and goes
_VOA_DRIVE = "voa_drive_v"
_LEAST_STEP_DB = 0.6  # of the VOA from one poll to the next; a smaller one could not give a fault that counts


class Step(NamedTuple):
    """A sudden move of the VOA: the poll before it, the newest poll, and the move between those two [dB]."""

    before: Poll
    newest: Poll
    size_db: float


class Window:
    """Holds the newest polls of one amplifier, the oldest first."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.polls: deque[Poll] = deque(maxlen=_WINDOW_POLLS)

    def keep_newest(self, count: int) -> None:
        """Forget all polls but so many."""
        while len(self.polls) > count:
            self.polls.popleft()

    @property
    def newest(self) -> Poll:
        return self.polls[-1]

    @property
    def is_full(self) -> bool:
        return len(self.polls) == _WINDOW_POLLS

    def last(self, count: int) -> list[Poll]:
        return list(self.polls)[-count:]

    def log(self, count: int = _WINDOW_POLLS) -> Telemetry:
        """Return the newest polls as the judge takes them.

        Those at an earlier operating point lose their pump currents, so that wear is judged at the present one alone.
        Otherwise the healthy polls of one load would outvote the worn ones of the next.
        """
        polls = []
        for poll in self.last(count):
            if not is_same_point(poll.values, self.newest.values):
                blanks = {name: math.nan for name in CURRENTS if name in poll.values}
                poll = Poll(poll.time_s, poll.values | blanks)
            polls.append(poll)
        return telemetry_of(polls, self._name)

    def is_in_service(self, count: int = 1) -> bool:
        """Return whether there are so many polls, and the newest so many have light at both ends."""
        if len(self.polls) < count:
            return False
        return bool(Polls(self.log()).is_in_service[-count:].all())

    def voa_step(self) -> Step | None:
        """Return the newest step of the VOA that no setting has asked for, if there is one and it has lasted."""
        polls = list(self.polls)
        for place in reversed(range(1, len(polls))):
            before = polls[place - 1]
            if _voa_move_db(before, polls[place]) > _LEAST_STEP_DB:
                size_db = _voa_move_db(before, self.newest)
                has_same_settings = is_same_point(before.values, self.newest.values, input_db=math.inf)
                return (
                    Step(before, self.newest, size_db)
                    if has_same_settings and size_db > _LEAST_STEP_DB
                    else None
                )
        return None

    def voa_move_since_db(self, time_s: float) -> float:
        """Return how far the VOA has moved [dB] since the last poll up to this time [s]. NaN if that is not known."""
        earlier = [poll for poll in self.polls if poll.time_s <= time_s]
        if not earlier:
            return math.nan
        return _voa_move_db(earlier[-1], self.newest)

    def as_a_probe(self, poll: Poll) -> Telemetry:
        """Return one poll with a launch power. The judge then takes the same channels to be lit, as in a probe."""
        return telemetry_of([Poll(poll.time_s, poll.values | {LAUNCH: poll.values["pd1_dbm"]})], self._name)


def _voa_move_db(poll: Poll, later: Poll) -> float:
    drives_v = np.array([poll.values.get(_VOA_DRIVE, math.nan), later.values.get(_VOA_DRIVE, math.nan)])
    return float(np.ptp(in_db(_VOA_DRIVE, drives_v)))

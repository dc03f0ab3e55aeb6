"""The newest polls of an amplifier, which are judged together."""

import itertools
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
# A step in a reading is looked into from this size on. A smaller one could not give a fault that counts.
_LEAST_STEPS_DB = {"voa_drive_v": 0.6, "pump1_current_ma": 0.4, "pump2_current_ma": 0.4}
# A pump's current follows the input by about so much in the simulated units. It only picks the steps to look into.
_CURRENT_DB_PER_DB = 0.45
_SAME_LIGHT_DB = 1.0  # two inputs of a line move alike within this, unless something between them has failed


class Step(NamedTuple):
    """A sudden move of one reading: the poll before it, the newest poll, and the move between those two [dB]."""

    reading: str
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

    def has_input(self) -> bool:
        """Return whether the newest poll has light at the input, whatever comes out."""
        return bool(self.polls) and not Polls(self.log()).is_lost[-1]

    def poll_at(self, time_s: float) -> Poll | None:
        """Return the last poll up to this time [s], if the window has one."""
        earlier = [poll for poll in self.polls if poll.time_s <= time_s]
        return earlier[-1] if earlier else None

    def step(self) -> Step | None:
        """Return the newest step that neither the input nor a setting explains, if there is one that has lasted."""
        for before, after in reversed(list(itertools.pairwise(self.polls))):
            if not is_same_point(before.values, self.newest.values, input_db=math.inf):
                return None
            for reading, least_db in _LEAST_STEPS_DB.items():
                size_db = _move_db(reading, before, self.newest)
                if size_db > least_db and _move_db(reading, before, after) > least_db:
                    return Step(reading, before, self.newest, size_db)
        return None

    def move_beside_db(self, step: Step) -> float:
        """Return how far this unit's reading has moved [dB] over another unit's step.

        It is NaN if this unit cannot tell: it has no polls of that time, or the light has changed on the way between.
        """
        before = self.poll_at(step.before.time_s)
        if before is None or self.newest.time_s < step.newest.time_s:
            return math.nan
        input_move_db = _input_move_db(before, self.newest)
        if not abs(input_move_db - _input_move_db(step.before, step.newest)) < _SAME_LIGHT_DB:
            return math.nan
        return _move_db(step.reading, before, self.newest)

    def as_a_probe(self, poll: Poll) -> Telemetry:
        """Return one poll with a launch power. The judge then takes the same channels to be lit, as in a probe."""
        return telemetry_of([Poll(poll.time_s, poll.values | {LAUNCH: poll.values["pd1_dbm"]})], self._name)


def _input_move_db(poll: Poll, later: Poll) -> float:
    return later.values.get("pd1_dbm", math.nan) - poll.values.get("pd1_dbm", math.nan)


def _move_db(reading: str, poll: Poll, later: Poll) -> float:
    """Return how far a reading has moved between two polls, beyond what the input usually brings."""
    if not all(name in poll.values and name in later.values for name in (reading, "pd1_dbm")):
        return math.nan
    then_db, now_db = in_db(reading, np.array([poll.values[reading], later.values[reading]]))
    expected_db = 0.0
    if reading in CURRENTS:
        expected_db = _CURRENT_DB_PER_DB * _input_move_db(poll, later)
    return float(abs(now_db - then_db - expected_db))

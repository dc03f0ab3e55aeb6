"""The monitor's loop: poll each thing when it is due, judge, and announce.

Each lane, such as one amplifier or one OTDR with its switches, has a thread that does nothing but measure. So a slow
instrument holds up only its own lane. Everything else happens on the thread that runs the loop.
"""

import contextvars
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from fiberhil.core.errors import FiberhilError, InputError, InstrumentError
from fiberhil.core.text import plain
from fiberhil.monitoring.alarms import CHECK_FAILED, LINK_LOST, Alarm, Announcement, Consequence
from fiberhil.monitoring.amplifiers.line import LineWatcher
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.links import InstrumentDownError
from fiberhil.monitoring.state import Acceptance
from fiberhil.monitoring.watched import Watched

_TICK_S = 0.25  # in real time; the loop looks for `--accept` and moves its heartbeat at least so often
# In real time. A line is judged once its members that are being read have answered, or after so long. One that took
# longer last time is not waited for.
_GATHERING_S = 1.0
_STOPPING_S = 1.0  # for the lanes to end their exchanges


class MonitorClock(Protocol):
    """`speed` says how many times faster than real time it runs."""

    speed: float

    def now_s(self) -> float: ...

    def sleep_until(self, moment_s: float) -> None: ...


class _Outcome(NamedTuple):
    """One poll. `time_s` is when it began on the monitor's clock, and `took_s` is in real time."""

    watched: Watched
    time_s: float
    took_s: float
    measured: Any = None
    error: Exception | None = None


def _poll(watched: Watched, time_s: float) -> _Outcome:
    started_s = time.monotonic()
    try:
        measured = watched.measure()
    except Exception as error:  # the loop decides what it means
        return _Outcome(watched, time_s, time.monotonic() - started_s, error=error)
    return _Outcome(watched, time_s, time.monotonic() - started_s, measured)


class _Lane:
    """A thread that makes the polls which it is given, one after another."""

    def __init__(self, name: str, finished: "queue.SimpleQueue[_Outcome]") -> None:
        self._finished = finished
        self._requests: queue.SimpleQueue[tuple[Watched, float] | None] = queue.SimpleQueue()
        context = contextvars.copy_context()  # it says how messages spell an option
        self.thread = threading.Thread(target=context.run, args=(self._work,), name=name, daemon=True)
        self.thread.start()

    def start_poll(self, watched: Watched, time_s: float) -> None:
        self._requests.put((watched, time_s))

    def stop(self) -> None:
        self._requests.put(None)

    def _work(self) -> None:
        with suppress(KeyboardInterrupt):  # how a cancelled clock ends a driver's wait
            for watched, time_s in iter(self._requests.get, None):
                self._finished.put(_poll(watched, time_s))


class Monitor:
    """Watches amplifiers and fibers.

    Parameters
    ----------
    watched : list of Watched
        Every amplifier and fiber.
    lines : list of LineWatcher
        Each amplifier is a member of one.
    board : Board
    clock : MonitorClock
    start_s : float
        [s] The time that the first polls carry. It must be later than every poll of a baseline.
    has_threads : bool
        False makes all polls on the loop's own thread, one after another.
    is_strict : bool
        Whether a first poll that fails for another reason than a lost link ends the watching, with that error. A later
        refusal then counts as a lost link.

    Attributes
    ----------
    heartbeat_unix_s : [s] when the loop last came round.
    """

    def __init__(
        self,
        watched: Sequence[Watched],
        lines: Sequence[LineWatcher],
        board: Board,
        clock: MonitorClock,
        start_s: float,
        has_threads: bool = True,
        is_strict: bool = False,
    ) -> None:
        self.watched = {thing.name: thing for thing in watched}
        self.board = board
        self.heartbeat_unix_s = time.time()
        self._lines = lines
        self._clock = clock
        self._start_s = start_s
        self._offset_s = start_s - clock.now_s()
        self._has_threads = has_threads
        self._is_strict = is_strict
        self._lanes: dict[str, _Lane] = {}
        self._finished: queue.SimpleQueue[_Outcome] = queue.SimpleQueue()
        self._polling: dict[str, Watched] = {}  # by lane
        self._slow: set[str] = set()  # those whose last poll failed, or took longer than a line waits
        self._gathering_since_s: dict[LineWatcher, float] = {}
        self._lost_instruments: dict[str, str] = {}  # by the name of what could not be read through it
        self._taken_acceptances: set[int] = set()

    def _now_s(self) -> float:
        return self._clock.now_s() + self._offset_s

    def run(self, polls: int | None = None) -> Iterator[Announcement]:
        """Yield announcements, for ever or until each thing has been polled so many times."""
        most_polls = math.inf if polls is None else polls
        while True:
            self._take_acceptances()
            yield from self.board.commit()
            self.heartbeat_unix_s = time.time()
            unfinished = [thing for thing in self.watched.values() if thing.polls < most_polls]
            if not (unfinished or self._gathering_since_s):
                return
            self._start_due_polls(unfinished)
            for outcome in self._wait_for_outcomes(unfinished):
                self._record(outcome)
            self._judge_ready_lines()

    def stop(self, cancel_waits: Callable[[], None]) -> None:
        """End the lanes. `cancel_waits` makes the drivers give up, so that no measurement is waited for."""
        for lane in self._lanes.values():
            lane.stop()
        if self._has_threads:
            cancel_waits()
        deadline_s = time.monotonic() + _STOPPING_S
        for lane in self._lanes.values():
            lane.thread.join(max(deadline_s - time.monotonic(), 0))

    def _can_poll(self, thing: Watched) -> bool:
        return thing.lane not in self._polling and not thing.is_awaiting_judgement

    def _start_due_polls(self, unfinished: Sequence[Watched]) -> None:
        """Polls that start together carry one time, so that a line's readings can be laid side by side."""
        now_s = self._now_s()
        due = [thing for thing in unfinished if thing.due_s <= now_s]
        for thing in sorted(due, key=lambda thing: thing.due_s):
            if not self._can_poll(thing):
                continue
            thing.due_s = self._next_due_s(thing.interval_s, now_s)
            self._polling[thing.lane] = thing
            if not self._has_threads:
                self._finished.put(_poll(thing, now_s))
                continue
            if thing.lane not in self._lanes:
                self._lanes[thing.lane] = _Lane(thing.lane, self._finished)
            self._lanes[thing.lane].start_poll(thing, now_s)

    def _next_due_s(self, interval_s: float, now_s: float) -> float:
        """Polls keep to whole intervals since the start. So they stay in step, and missed ones are not made up."""
        if not interval_s:
            return now_s
        intervals = math.floor((now_s - self._start_s) / interval_s + 1e-6) + 1
        return self._start_s + intervals * interval_s

    def _wait_for_outcomes(self, unfinished: Sequence[Watched]) -> list[_Outcome]:
        """Return the polls that have ended. If none has, wait for one, for the next that is due, or for a tick."""
        outcomes = []
        if self._finished.empty():
            now_s = self._now_s()
            due_s = [thing.due_s for thing in unfinished if self._can_poll(thing)]
            until_s = max(min([*due_s, now_s + _TICK_S * self._clock.speed]), now_s)
            if self._has_threads:
                with suppress(queue.Empty):
                    outcomes.append(self._finished.get(timeout=(until_s - now_s) / self._clock.speed))
            else:
                self._clock.sleep_until(until_s - self._offset_s)
                self._offset_s += max(until_s - self._now_s(), 0)  # a replay's clock does not wait
        while not self._finished.empty():
            outcomes.append(self._finished.get())
        return outcomes

    def _record(self, outcome: _Outcome) -> None:
        thing = outcome.watched
        del self._polling[thing.lane]
        thing.polls += 1
        thing.polled_s = outcome.time_s
        self._slow.discard(thing.name)
        if outcome.error is not None or outcome.took_s > _GATHERING_S:
            self._slow.add(thing.name)
        self._lost_instruments.pop(thing.name, None)

        if outcome.error is not None:
            thing.record_failure()
            self._report_failure(thing, outcome.error)
            return
        thing.answered_unix_s = time.time()
        for instrument in thing.instruments:
            if instrument not in self._lost_instruments.values():
                self._clear_kind(instrument, LINK_LOST)
        thing.record(outcome.measured, outcome.time_s)
        if not thing.is_awaiting_judgement:
            self._clear_kind(thing.name, CHECK_FAILED)

    def _clear_kind(self, source: str, kind: str) -> None:
        for alarm in self.board.of(source).values():
            if alarm.kind == kind:
                self.board.clear(alarm)

    def _report_failure(self, thing: Watched, error: Exception) -> None:
        """Trouble with one thing is an alarm, and never stops the watching of the others."""
        if isinstance(error, InstrumentDownError):
            self._report_lost_link(thing, error)
            return
        if self._is_strict and thing.polls == 1:
            raise error  # a setting that the instrument lacks will not get better
        if self._is_strict and isinstance(error, InstrumentError):
            self._report_lost_link(thing, InstrumentDownError(thing.name, error))
            return
        reason = str(error) if isinstance(error, FiberhilError) else f"{type(error).__name__}: {error}"
        message = plain(f"{thing.title} cannot be checked: {reason}")
        alarm_id = f"{thing.name}/{CHECK_FAILED}"
        self.board.report(Alarm(alarm_id, thing.name, CHECK_FAILED, message, "doubt", thing.place))

    def _report_lost_link(self, thing: Watched, error: InstrumentDownError) -> None:
        instrument = error.instrument
        self._lost_instruments[thing.name] = instrument
        message = plain(f"The instrument {instrument} cannot be read: {error}")
        place = thing.place if instrument == thing.name else {"instrument": instrument}
        alarm = Alarm(f"{instrument}/link", instrument, LINK_LOST, message, "doubt", place)
        self.board.report(alarm)
        if instrument != thing.name:
            unmeasured = Consequence(
                f"{thing.name}/link", thing.name, LINK_LOST, f"{thing.title} is not measured"
            )
            self.board.attach(alarm, [unmeasured])

    def _judge_ready_lines(self) -> None:
        for line in self._lines:
            if not any(member.is_awaiting_judgement for member in line.members):
                self._gathering_since_s.pop(line, None)
                continue
            since_s = self._gathering_since_s.setdefault(line, time.monotonic())
            if self._is_gathering(line) and time.monotonic() - since_s < _GATHERING_S:
                continue
            del self._gathering_since_s[line]
            self._judge(line)

    def _is_gathering(self, line: LineWatcher) -> bool:
        prompt_members = [member for member in line.members if member.name not in self._slow]
        return any(self._is_being_polled(member) for member in prompt_members)

    def _is_being_polled(self, thing: Watched) -> bool:
        return self._polling.get(thing.lane) is thing

    def _judge(self, line: LineWatcher) -> None:
        fresh = [member for member in line.members if member.is_awaiting_judgement]
        try:
            line.judge()
        except Exception as error:
            for member in fresh:
                member.record_failure()
                self._report_failure(member, error)
        else:
            for member in fresh:
                self._clear_kind(member.name, CHECK_FAILED)

    def _take_acceptances(self) -> None:
        try:
            acceptances = self.board.state.acceptances()
        except InputError:
            return  # saving reports what is wrong with the state
        for acceptance in acceptances:
            if acceptance.number not in self._taken_acceptances and self._accept(acceptance):
                self._taken_acceptances.add(acceptance.number)  # it stays on a disk that cannot be written
                self.board.state.drop_acceptance(acceptance.number)

    def _accept(self, acceptance: Acceptance) -> bool:
        """Returns False if it must wait, because a poll that began before it is still running."""
        for line in self._lines:
            if line.name == acceptance.name:
                line.accept()
                return True
        thing = self.watched.get(acceptance.name)
        if thing is None:  # the file no longer lists it
            self.board.state.drop_baseline(acceptance.name)
        elif self._is_being_polled(thing):
            return False
        else:
            thing.accept()
            thing.hurry()
        for alarm in self.board.of(acceptance.name).values():
            if thing is None or alarm.kind != LINK_LOST:
                self.board.clear(alarm, accepted=True)
        return True

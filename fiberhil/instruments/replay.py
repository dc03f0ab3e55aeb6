"""Read the file that `--log` wrote, entry by entry, in place of the instruments.

A log holds one session for each command that was run. A session starts with the exchanges that connect the
instruments, and then has a mark before each step, such as a check or a run.
"""

import json
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from fiberhil.core.errors import InputError, InstrumentError
from fiberhil.instruments.exchange_log import LOG_VERSION

SHUTDOWN = "shutdown"  # the mark between a step's work and the restoring of the bench
BENCH = "bench"  # stands for the instrument in an entry that belongs to no instrument
_MAX_LINE_BYTES = 200_000_000  # the largest block that a driver takes, with each byte escaped
_ENTRY_START = b'{"unix_time_s"'
# Only lines with one of these keys are parsed when a log is indexed, which is far quicker than parsing all.
_INDEXED_KEYS = (b'"format_version":', b'"step":', b'"address":')


class ReplayError(InstrumentError):
    """The work no longer follows the log."""


class RecordingStopped(ReplayError):
    """The recorded work was stopped here, by something that no exchange shows."""


class Entry(NamedTuple):
    """One line of the log."""

    facts: dict[str, Any]
    line: int  # counted from 1
    end: int  # the offset in the file of the next line

    @property
    def is_boundary(self) -> bool:
        """Whether it starts a step or a session."""
        return "step" in self.facts or "format_version" in self.facts


@dataclass
class Session:
    """What one command wrote to the log."""

    start: Entry
    addresses: dict[str, str] = field(default_factory=dict)  # by role
    steps: list[Entry] = field(default_factory=list)


class Step(NamedTuple):
    """Where a step, such as a check or a run, starts."""

    session: Session
    mark: Entry


def _parsed(line: bytes) -> dict[str, Any] | None:
    """Parse a line. After a kill it may begin with half an entry, and then its last entry is taken."""
    last_entry_start = max(line.rfind(_ENTRY_START), 0)
    for text in (line, line[last_entry_start:]):
        try:
            facts = json.loads(text)
        except (ValueError, RecursionError):
            continue
        if isinstance(facts, dict):
            return facts
    return None


def _index(path: Path, file: BinaryIO) -> list[Session]:
    """Find every session in a log that connected an instrument, with its steps."""
    sessions: list[Session] = []
    line_number = 0
    while line := file.readline(_MAX_LINE_BYTES):
        line_number += 1
        if not any(key in line for key in _INDEXED_KEYS):
            continue
        facts = _parsed(line)
        if not facts:
            continue
        entry = Entry(facts, line_number, file.tell())
        if "format_version" in facts:
            if facts["format_version"] != LOG_VERSION:
                raise InputError(f"{path} is a log of a newer release; upgrade fiberhil")
            sessions.append(Session(entry))
        elif sessions and "step" in facts:
            sessions[-1].steps.append(entry)
        elif sessions and "address" in facts:
            role = str(facts.get("instrument"))
            sessions[-1].addresses[role] = str(facts["address"])
    sessions = [session for session in sessions if session.addresses]
    if not sessions:
        raise InputError(
            f"{path} holds nothing to replay: it must be a file that --log wrote, in a release after 0.1.0"
        )
    return sessions


class Replay:
    """A position in a log, from which each instrument takes its own entries in order.

    Once the work has departed from the log, every later request raises the same `failure`.
    """

    def __init__(self, path: Path, file: BinaryIO, roles: Collection[str]) -> None:
        self.path = path
        self._file = file
        self._roles = {*roles, BENCH}
        self._sessions = _index(path, file)
        self._last_step: Step | None = None
        self.begin(self._sessions[-1])

    def begin(self, session: Session) -> None:
        """Go to where a session connects its instruments."""
        self.session = session
        self._go_past(session.start)

    def enter(self, step: Step) -> None:
        """Go to the first entry of a step."""
        self._last_step = step
        self._go_past(step.mark)

    def _go_past(self, entry: Entry) -> None:
        self._file.seek(entry.end)
        self._line = entry.line
        self._waiting: defaultdict[str, deque[Entry]] = defaultdict(deque)  # read but not yet taken, by role
        self._boundary: Entry | None = None  # the entry that ends this step, once it has been read
        self._is_at_end = False
        self.failure: ReplayError | None = None

    def is_ahead(self, step: Step) -> bool:
        """Return whether a step can follow without connecting the instruments again."""
        return step.session is self.session and step.mark.line >= self._line and not self.failure

    def _steps(self, name: str, facts: Mapping[str, object]) -> list[Step]:
        """Return every step of this name whose mark has these facts, in the order of the log."""
        wanted = {"step": name, **facts}
        steps = []
        for session in self._sessions:
            for mark in session.steps:
                if all(mark.facts.get(key) == value for key, value in wanted.items()):
                    steps.append(Step(session, mark))
        return steps

    def later_steps(self, name: str, facts: Mapping[str, object]) -> list[Step]:
        """Return the steps with these facts that follow the one that was replayed last."""
        if self._last_step is None:
            return []
        last_line = self._last_step.mark.line
        return [step for step in self._steps(name, facts) if step.mark.line > last_line]

    def find(self, name: str, facts: Mapping[str, object]) -> Step:
        """Return the step to replay: the next one with these facts, or else the first in the newest session.

        If no step has all the facts, one with fewer is taken. Its replay will then show what differs.
        """
        if later := self.later_steps(name, facts):
            return later[0]
        single_facts = [{key: value} for key, value in facts.items()]
        for required_facts in (facts, *single_facts, {}):
            steps = self._steps(name, required_facts)
            if steps:
                newest_session = steps[-1].session
                return next(step for step in steps if step.session is newest_session)
        held = ", ".join(self._step_names()) or "only plain exchanges"
        raise InputError(f"{self.path} holds no {name}; it holds {held}")

    def _step_names(self) -> list[str]:
        names: set[str] = set()
        for session in self._sessions:
            names.update(str(mark.facts["step"]) for mark in session.steps)
        return sorted(names - {SHUTDOWN})

    def _read_on(self) -> bool:
        """Read one more line of this step, and return whether there was one."""
        if self._boundary or self._is_at_end:
            return False
        line = self._file.readline(_MAX_LINE_BYTES)
        if not line:
            self._is_at_end = True
            return False
        self._line += 1
        facts = _parsed(line)
        if facts is None:
            if line.endswith(b"\n") and line.strip():  # a torn last line is no damage
                raise self._fail(ReplayError(f"line {self._line} of {self.path} is damaged"))
            return True
        entry = Entry(facts, self._line, self._file.tell())
        role = str(facts.get("instrument"))
        if entry.is_boundary:
            self._boundary = entry
        elif role in self._roles and "address" not in facts:
            self._waiting[role].append(entry)
        return True

    def peek(self, role: str) -> Entry | None:
        """Return an instrument's next entry in this step, without taking it."""
        if self.failure:
            raise self.failure
        while not self._waiting[role] and self._read_on():
            pass
        return self._waiting[role][0] if self._waiting[role] else None

    def take(self, role: str, key: str, expected: str | None = None) -> dict[str, Any]:
        """Take an instrument's next entry. It must have `key`, with the `expected` text if that is given."""
        entry = self.peek(role)
        logged = entry.facts.get(key) if entry else None
        if isinstance(logged, str) and (expected is None or logged == expected):
            return self._waiting[role].popleft().facts
        raise self._departure(f"the {role} {_action(key, expected)}", entry)

    def noted(self, role: str, name: str) -> Any:
        """Take the value that the recording noted from its clock at this point."""
        return self.take(role, "noted", name).get("value")

    def address(self, role: str) -> str:
        """Return the address that an instrument had in the recording."""
        if role not in self.session.addresses:
            raise ReplayError(f"the session at line {self.session.start.line} of {self.path} has no {role}")
        return self.session.addresses[role]

    def _departure(self, action: str, entry: Entry | None) -> ReplayError:
        """Return the error for an `action` that the log does not have next. `entry` is what it has, if anything."""
        if entry:
            return self._departs(entry.line, action, _recorded_action(entry.facts))
        boundary = self._boundary.facts if self._boundary else {}
        if "step" not in boundary:
            return self._fail(
                RecordingStopped(f"the recording ends at line {self._line} of {self.path}, where {action}")
            )
        if reason := boundary.get("reason"):
            return self._fail(
                RecordingStopped(f"the recording was stopped at line {self._line} of {self.path}: {reason}")
            )
        return self._departs(self._line, action, "the work is done")

    def _departs(self, line: int, action: str, recorded: str) -> ReplayError:
        return self._fail(
            ReplayError(
                f"the replay departs from {self.path} at line {line}: now {action}, but in the log {recorded}"
            )
        )

    def _fail(self, failure: ReplayError) -> ReplayError:
        self.failure = failure
        return failure

    def pass_shutdown(self) -> None:
        """Go on to the restoring of the bench, which must be what comes next in the log."""
        if unused := self._first_unused_entry():
            raise self._departure("the work is done", unused)
        if not self._boundary or self._boundary.facts.get("step") != SHUTDOWN:
            raise self._departure("the bench is to be restored", None)
        self._go_past(self._boundary)

    def _first_unused_entry(self) -> Entry | None:
        """Return the earliest entry of this step that no instrument has taken."""
        if self.failure:
            raise self.failure
        while not any(self._waiting.values()) and self._read_on():
            pass
        next_entries = [entries[0] for entries in self._waiting.values() if entries]
        return min(next_entries, key=lambda entry: entry.line, default=None)


def _action(key: str, text: object) -> str:
    """Word what happens to an instrument, for a sentence that starts with its role."""
    wording = {
        "sent": f"is sent {text!r:.80}",
        "received": "is asked for a reply",
        "reset": "is connected anew",
        "noted": f"takes note of {text!s:.40}",
    }
    return wording.get(key, "fails")


def _recorded_action(facts: Mapping[str, Any]) -> str:
    role = facts.get("instrument")
    if "received" in facts:
        return f"the {role} answers {facts['received']!r:.80}"
    for key in ("sent", "reset", "noted"):
        if key in facts:
            return f"the {role} {_action(key, facts[key])}"
    return f"the {role} fails"

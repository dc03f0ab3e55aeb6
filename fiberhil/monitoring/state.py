"""The state folder: baselines, standing alarms and unsent posts, in one SQLite file.

Changes are collected in memory and written by `save` in one transaction. So after a kill at any instant, an alarm and
its post are either both on disk or both absent.
"""

import json
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import filelock
import platformdirs

from fiberhil.core.arguments import argument
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import write_file, writing
from fiberhil.instruments.locks import digest
from fiberhil.monitoring.alarms import Alarm, Announcement

FORMAT_VERSION = 1
DATABASE = "state.sqlite"
_LOCK = "monitor.lock"
_BUSY_S = 10.0  # the monitor and `--accept` each hold the database for milliseconds
_LOCK_GLANCE_S = 0.5  # `--accept` takes the lock for a moment, to see whether a monitor runs
_LONGEST_STEM = 40

_TABLES = (
    "settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "baselines (source TEXT PRIMARY KEY, facts TEXT NOT NULL)",
    "shots (source TEXT NOT NULL, number INTEGER NOT NULL, sor BLOB NOT NULL, PRIMARY KEY (source, number))",
    "alarms (id TEXT PRIMARY KEY, facts TEXT NOT NULL)",
    "posts (number INTEGER PRIMARY KEY, event_id TEXT UNIQUE NOT NULL, body TEXT NOT NULL)",
    "traces (number INTEGER PRIMARY KEY, source TEXT NOT NULL, path TEXT UNIQUE NOT NULL)",
    "acceptances (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL)",
)


class Acceptance(NamedTuple):
    """A request that `--accept` has left for the monitor."""

    number: int
    name: str


def file_name_of(name: str) -> str:
    """Return a short name for a file or folder. It is safe on any system, and differs for different names."""
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:_LONGEST_STEM]
    if readable == name:
        return name
    return f"{readable}-{digest(name)[:8]}"


def default_folder(watched_file: Path) -> Path:
    """Return the state folder of a bench or network file. It lies among the user's own application data."""
    chosen = os.environ.get("FIBERHIL_STATE_DIR")
    base = Path(chosen) if chosen else platformdirs.user_state_path("fiberhil")
    path = watched_file.resolve()
    return base / "monitor" / f"{file_name_of(path.stem)}-{digest(str(path))}"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold a state folder for one monitor. The system releases it when the process ends, however that happens."""
    with ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(folder / _LOCK, _LOCK_GLANCE_S, thread_local=False))
            except filelock.Timeout:
                raise FiberhilError(
                    f"{folder} is in use by another monitor; stop that one, or give another {argument('state')}"
                ) from None
        yield


def is_claimed(folder: Path) -> bool:
    """Return whether a monitor is running on this folder."""
    try:
        with filelock.FileLock(folder / _LOCK, timeout=0):
            return False
    except filelock.Timeout:
        return True


def _create(path: Path) -> None:
    """Write a state with no baselines, whole or not at all. So a file that lacks its tables is always a damaged one."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        for table in _TABLES:
            database.execute(f"CREATE TABLE {table}")
        database.execute("INSERT INTO settings VALUES ('format_version', ?)", [FORMAT_VERSION])
        write_file(path, database.serialize())


class State:
    """An open state folder. One thread at a time may use it.

    Methods that read go to the disk. Methods that change something take effect there at the next `save`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / DATABASE
        self._unsaved: list[tuple[str, Sequence[Any]]] = []
        if not self.path.exists():
            _create(self.path)
        with self.reading():
            self._database = sqlite3.connect(
                self.path, _BUSY_S, isolation_level=None, check_same_thread=False
            )
        try:
            with self.reading():
                self._check_version()
        except BaseException:
            self.close()
            raise

    def _check_version(self) -> None:
        version = self.setting("format_version")
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format_version {version}, and this release reads {FORMAT_VERSION}; "
                "upgrade fiberhil"
            )

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
        with self._database:  # commits, or rolls back on an error
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a failure to read or understand the file into one line.

        A damaged file is never replaced unasked, since that would take every standing fault as healthy.
        """
        try:
            yield
        except InputError:
            raise
        except (sqlite3.Error, ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"cannot use {self.path}: {error}. If it is damaged, put back a copy, or move it away to start "
                "with new baselines"
            ) from None

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self.reading():
            return self._database.execute(query, values).fetchall()

    def _json_rows(self, query: str, *values: Any) -> list[Any]:
        with self.reading():
            return [json.loads(text) for (text,) in self._rows(query, *values)]

    def _change(self, statement: str, *values: Any) -> None:
        self._unsaved.append((statement, values))

    def save(self) -> None:
        """Write all changes, or none. After an error they are kept for the next call."""
        if not self._unsaved:
            return
        try:
            with self._transaction():
                for statement, values in self._unsaved:
                    self._database.execute(statement, values)
        except sqlite3.Error as error:
            raise FiberhilError(f"cannot write {self.path}: {error}") from None
        self._unsaved.clear()

    def setting(self, name: str) -> Any:
        values = self._json_rows("SELECT value FROM settings WHERE name = ?", name)
        return values[0] if values else None

    def put_setting(self, name: str, value: Any) -> None:
        self._change("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def baseline(self, source: str) -> dict[str, Any] | None:
        found = self._json_rows("SELECT facts FROM baselines WHERE source = ?", source)
        return found[0] if found else None

    def put_baseline(self, source: str, facts: dict[str, Any]) -> None:
        self._change("INSERT OR REPLACE INTO baselines VALUES (?, ?)", source, json.dumps(facts))

    def sources_with_baselines(self) -> list[str]:
        return [source for (source,) in self._rows("SELECT source FROM baselines")]

    def rename_baseline(self, source: str, new_source: str) -> None:
        for table in ("baselines", "shots"):
            self._change(f"UPDATE {table} SET source = ? WHERE source = ?", new_source, source)

    def drop_baseline(self, source: str) -> None:
        self._change("DELETE FROM baselines WHERE source = ?", source)
        self.drop_shots(source)

    def shots(self, source: str) -> list[bytes]:
        """Return the SOR files of a fiber's baseline. Traces are compared with the first."""
        return [
            sor for (sor,) in self._rows("SELECT sor FROM shots WHERE source = ? ORDER BY number", source)
        ]

    def put_shot(self, source: str, number: int, sor: bytes) -> None:
        self._change("INSERT OR REPLACE INTO shots VALUES (?, ?, ?)", source, number, sor)

    def drop_shots(self, source: str) -> None:
        self._change("DELETE FROM shots WHERE source = ?", source)

    def alarms(self) -> list[Alarm]:
        """Return the standing alarms, the oldest first."""
        with self.reading():
            alarms = [Alarm.from_dict(facts) for facts in self._json_rows("SELECT facts FROM alarms")]
        return sorted(alarms, key=lambda alarm: alarm.raised_at)

    def put_alarm(self, alarm: Alarm) -> None:
        self._change("INSERT OR REPLACE INTO alarms VALUES (?, ?)", alarm.id, json.dumps(alarm.to_dict()))

    def drop_alarm(self, alarm_id: str) -> None:
        self._change("DELETE FROM alarms WHERE id = ?", alarm_id)

    def posts(self) -> list[Announcement]:
        """Return what the webhook has not received yet, in order."""
        return self._json_rows("SELECT body FROM posts ORDER BY number")

    def put_post(self, announcement: Announcement) -> None:
        statement = "INSERT OR IGNORE INTO posts (event_id, body) VALUES (?, ?)"
        self._change(statement, announcement["event_id"], json.dumps(announcement))

    def drop_post(self, event_id: str) -> None:
        self._change("DELETE FROM posts WHERE event_id = ?", event_id)

    def traces(self, source: str) -> list[Path]:
        """Return the trace files that the monitor has written for a fiber, the oldest first."""
        rows = self._rows("SELECT path FROM traces WHERE source = ? ORDER BY number", source)
        return [Path(path) for (path,) in rows]

    def put_trace(self, source: str, path: Path) -> None:
        self._change("INSERT OR REPLACE INTO traces (source, path) VALUES (?, ?)", source, str(path))

    def drop_trace(self, path: Path) -> None:
        self._change("DELETE FROM traces WHERE path = ?", str(path))

    def acceptances(self) -> list[Acceptance]:
        return [
            Acceptance(*row) for row in self._rows("SELECT number, name FROM acceptances ORDER BY number")
        ]

    def put_acceptance(self, name: str) -> None:
        self._change("INSERT INTO acceptances (name) VALUES (?)", name)

    def drop_acceptance(self, number: int) -> None:
        self._change("DELETE FROM acceptances WHERE number = ?", number)

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

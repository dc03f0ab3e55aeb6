"""Keep what the simulated units read, so that nothing is simulated twice.

One cache serves every amplifier, poll and thread of a process. A file behind it serves other processes and later runs.
A table depends on its key alone, so the cache changes how long a diagnosis takes, and never its answer.
"""

import contextlib
import hashlib
import os
import sqlite3
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import platformdirs

from fiberhil.core.source import source_digest
from fiberhil.core.units import Array

Key = TypeVar("Key", bound=Hashable)

FOLDER_VARIABLE = "FIBERHIL_CACHE_DIR"
FILE_NAME = "population.sqlite"
# A table has 3 to 11 kB, and a varied fleet of 200 amplifiers needs about 3,500 of them.
MAX_TABLES_IN_MEMORY = 10_000
MAX_TABLES_ON_DISK = 20_000
_LOCK_WAIT_S = 0.5  # for another process that is writing; after that, simulating is quicker
# The folders of the package whose code decides what a table holds.
_SOURCE_FOLDERS = ("core", "simulator", "diagnosis/amplifiers/checks/population")


class TableFile:
    """Flat arrays by key, in an SQLite file from which the oldest are dropped.

    The file only saves time. If it is locked, damaged or cannot be written, it holds nothing, and no error is raised.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def read(self, key: Hashable) -> Array | None:
        """Return the table that was written under this key, or None."""
        try:
            query = "SELECT data, checksum FROM tables WHERE key = ?"
            row = self._connected().execute(query, [_digest(key)]).fetchone()
        except (OSError, sqlite3.Error) as error:
            self._remove_if_damaged(error)
            return None
        if row is None:
            return None
        data, checksum = row
        if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
            return None
        return np.frombuffer(data)

    def write(self, tables: dict[Hashable, Array]) -> None:
        """Add these tables, and drop the oldest ones that are then too many."""
        rows = []
        for key, table in tables.items():
            data = table.tobytes()
            rows.append((_digest(key), data, zlib.crc32(data)))
        try:
            with self._connected() as connection:
                connection.executemany("INSERT OR REPLACE INTO tables VALUES (?, ?, ?)", rows)
                connection.execute(
                    "DELETE FROM tables WHERE rowid <= (SELECT max(rowid) FROM tables) - ?",
                    [MAX_TABLES_ON_DISK],
                )
        except (OSError, sqlite3.Error) as error:
            self._remove_if_damaged(error)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self._path, timeout=_LOCK_WAIT_S, check_same_thread=False)
            # A write that a crash cuts short costs only the cache, so nothing waits for the disk.
            connection.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;"
                "CREATE TABLE IF NOT EXISTS tables (key BLOB UNIQUE, data BLOB, checksum INTEGER)"
            )
            self._connection = connection
        return self._connection

    def _remove_if_damaged(self, error: Exception) -> None:
        """SQLite reports damage as a plain `DatabaseError`, and a lock or a full disk as one of its subclasses."""
        if type(error) is sqlite3.DatabaseError:
            self.close()
            with contextlib.suppress(OSError):
                self._path.unlink()


def _digest(key: Hashable) -> bytes:
    """Return a key as the file knows it. Another version of the code or of NumPy gives another one."""
    text = repr((source_digest(*_SOURCE_FOLDERS), np.__version__, key))
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


class TableCache:
    """The tables that were used last, in memory, and a file with more of them."""

    def __init__(self) -> None:
        # A simulated unit serves one thread at a time, so solving is done under this lock too.
        self.lock = threading.Lock()
        self._tables: OrderedDict[Hashable, Array] = OrderedDict()
        self._file: TableFile | None = None

    def tables(
        self,
        name: Hashable,
        keys: Sequence[Key],
        solve: Callable[[list[Key]], Sequence[Array]],
        use_file: bool = True,
    ) -> dict[Key, Array]:
        """Return a flat table for each key, and solve those that are not kept.

        Parameters
        ----------
        name : hashable
            Says what kind of table these are. Its `repr` and a key's must together decide the table.
        keys : list
        solve : function
            Gives a table for each of the keys that it is given.
        use_file : bool
            Whether the tables may be kept for other processes.
        """
        with self.lock:
            found = {}
            unsolved = []
            for key in dict.fromkeys(keys):
                table = self._kept((name, key), use_file)
                if table is None:
                    unsolved.append(key)
                else:
                    found[key] = table
            if not unsolved:
                return found

            solved: dict[Hashable, Array] = {}
            for key, table in zip(unsolved, solve(unsolved), strict=True):
                found[key] = table.flatten()
                solved[name, key] = found[key]
                self._remember((name, key), found[key])
            if use_file:
                self._opened_file().write(solved)
            return found

    def clear_memory(self) -> None:
        """Forget all that is in memory, and look for the file again when it is next needed."""
        with self.lock:
            self._tables.clear()
            self.close_file()

    def close_file(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _kept(self, key: Hashable, use_file: bool) -> Array | None:
        table = self._tables.get(key)
        if table is not None:
            self._tables.move_to_end(key)
            return table
        if use_file:
            table = self._opened_file().read(key)
        if table is not None:
            self._remember(key, table)
        return table

    def _remember(self, key: Hashable, table: Array) -> None:
        self._tables[key] = table
        if len(self._tables) > MAX_TABLES_IN_MEMORY:
            self._tables.popitem(last=False)

    def _opened_file(self) -> TableFile:
        if self._file is None:
            folder = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("fiberhil")
            self._file = TableFile(Path(folder, FILE_NAME))
        return self._file


CACHE = TableCache()


def _before_fork() -> None:
    """Neither a lock that another thread holds, nor an open SQLite file, may be carried into a forked worker."""
    CACHE.lock.acquire()
    CACHE.close_file()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(
        before=_before_fork, after_in_parent=CACHE.lock.release, after_in_child=CACHE.lock.release
    )

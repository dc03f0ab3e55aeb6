"""The journal: an append-only file of measured points, each on disk before the next one starts.

A line holds a CRC-32 in eight hexadecimal digits, a space, and a JSON object. That is a point or a stop.
"""

import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fiberhil.core.errors import FiberhilError
from fiberhil.core.files import writing

FILE_NAME = "journal.jsonl"


class Journal:
    """The points that a run has taken, and its `stops`.

    A line that a crash has torn, or that the disk has damaged, is skipped. Its point counts as not taken.

    Parameters
    ----------
    path : Path
        The file. It is created if need be.
    read_only : bool
        Change nothing, since another process may be writing. Otherwise a torn last line is cut off.
    """

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path = path
        self.stops: list[dict[str, Any]] = []
        self._offsets: dict[int, int] = {}  # where each point's line starts, by the point's number
        with writing(path), path.open("rb" if read_only else "ab+") as file:
            file.seek(0)
            offset = 0
            for line in file:
                if not line.endswith(b"\n"):
                    break
                if entry := _decode(line):
                    self._index(entry, offset)
                offset += len(line)
            if not read_only:
                file.truncate(offset)

    @property
    def taken(self) -> int:
        """The number of points that it holds."""
        return len(self._offsets)

    def __contains__(self, point: int) -> bool:
        return point in self._offsets

    def _index(self, entry: dict[str, Any], offset: int) -> None:
        if "stopped" in entry:
            self.stops.append(entry)
        else:
            self._offsets[entry["point"]] = offset

    def append(self, entry: dict[str, Any]) -> None:
        """Write an entry through to the disk. If that fails, no part of it is left behind."""
        line = _encode(entry)
        with writing(self.path):
            offset = self.path.stat().st_size
            try:
                with self.path.open("ab") as file:
                    file.write(line)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:
                os.truncate(self.path, offset)
                raise
        self._index(entry, offset)

    def note_stop(self, reason: str) -> None:
        """Record why the run stopped. A failure is ignored, since a full disk may be that very reason."""
        with suppress(FiberhilError):
            self.append({"stopped": reason, "before_point": self.taken, "unix_time_s": round(time.time(), 3)})

    def points(self) -> Iterator[dict[str, Any]]:
        """Yield the entries in the order of the plan."""
        with self.path.open("rb") as file:
            for point in sorted(self._offsets):
                file.seek(self._offsets[point])
                if entry := _decode(file.readline()):
                    yield entry


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)


def _encode(entry: dict[str, Any]) -> bytes:
    text = json.dumps(entry, separators=(",", ":")).encode()
    return _checksum(text) + b" " + text + b"\n"


def _decode(line: bytes) -> dict[str, Any] | None:
    """Return a line's entry, or None if the line is damaged."""
    checksum, _, text = line.removesuffix(b"\n").partition(b" ")
    if not text or checksum != _checksum(text):
        return None
    return json.loads(text)

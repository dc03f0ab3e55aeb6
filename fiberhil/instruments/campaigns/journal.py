"""An append-only file of checksummed JSON lines, each on disk before the next point starts."""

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
    """A line that a crash left torn, or the disk has damaged, is passed over. Its point counts as not taken."""

    def __init__(self, path: Path, only_looks: bool = False) -> None:
        """With `only_looks`, another process may be writing it, so a torn last line is left alone."""
        self.path, self.stops = path, list[dict[str, Any]]()
        self._offsets: dict[int, int] = {}
        with writing(path), path.open("rb" if only_looks else "ab+") as file:
            file.seek(offset := 0)
            for line in file:
                if entry := _parsed(line):
                    self._count(entry, offset)
                offset += len(line) if line.endswith(b"\n") else 0
            if not only_looks:
                file.truncate(offset)

    @property
    def taken(self) -> int:
        return len(self._offsets)

    def __contains__(self, point: int) -> bool:
        return point in self._offsets

    def _count(self, entry: dict[str, Any], offset: int) -> None:
        if "stopped" in entry:
            self.stops.append(entry)
        else:
            self._offsets[entry["point"]] = offset

    def append(self, entry: dict[str, Any]) -> None:
        text = json.dumps(entry, separators=(",", ":")).encode()
        with writing(self.path):
            offset = self.path.stat().st_size
            try:
                with self.path.open("ab") as file:
                    file.write(b"%08x %s\n" % (zlib.crc32(text), text))
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:
                os.truncate(self.path, offset)
                raise
        self._count(entry, offset)

    def note_stop(self, reason: str) -> None:
        """The disk may be the reason, so a failure here must not take its place."""
        with suppress(FiberhilError):
            self.append({"stopped": reason, "before_point": self.taken, "unix_time_s": round(time.time(), 3)})

    def points(self) -> Iterator[dict[str, Any]]:
        """Yield the entries in the order of the plan."""
        with self.path.open("rb") as file:
            for point in sorted(self._offsets):
                file.seek(self._offsets[point])
                if entry := _parsed(file.readline()):
                    yield entry


def _parsed(line: bytes) -> dict[str, Any] | None:
    return (
        json.loads(line[9:])
        if line.endswith(b"\n") and line[:8] == b"%08x" % zlib.crc32(line[9:-1])
        else None
    )

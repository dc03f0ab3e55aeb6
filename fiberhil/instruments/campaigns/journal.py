"""An append-only file of checksummed JSON lines, each on disk before the next point starts."""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fiberhil.core.errors import FiberhilError


class Journal:
    """Opening one drops a last line that a crash left torn. `taken` counts the points that it holds."""

    def __init__(self, path: Path) -> None:
        self.path, self.taken = path, 0
        self.stops: list[dict[str, Any]] = []
        path.touch()
        sound_bytes = 0
        with path.open("rb+") as file:
            for number, line in enumerate(file, 1):
                if (entry := _parsed(line)) is None:
                    if file.read(1):
                        raise FiberhilError(
                            f"{path}, line {number}, is damaged; delete it and all below to measure those again"
                        )
                    break
                sound_bytes += len(line)
                self._count(entry)
            file.truncate(sound_bytes)

    def _count(self, entry: dict[str, Any]) -> None:
        if "stopped" in entry:
            self.stops.append(entry)
        elif entry["point"] == self.taken:
            self.taken += 1
        else:
            raise FiberhilError(f"{self.path} holds point {entry['point']} where {self.taken} belongs")

    def append(self, entry: dict[str, Any]) -> None:
        text = json.dumps(entry, separators=(",", ":")).encode()
        with self.path.open("ab") as file:
            start = file.tell()
            try:
                file.write(b"%08x %s\n" % (zlib.crc32(text), text))
                file.flush()
                os.fsync(file.fileno())
            except OSError as error:
                os.truncate(self.path, start)
                raise FiberhilError(f"cannot write {self.path}: {error.strerror}") from None
        self._count(entry)

    def points(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            yield from (entry for entry in map(_parsed, file) if entry and "stopped" not in entry)


def _parsed(line: bytes) -> dict[str, Any] | None:
    return (
        json.loads(line[9:])
        if line.endswith(b"\n") and line[:8] == b"%08x" % zlib.crc32(line[9:-1])
        else None
    )

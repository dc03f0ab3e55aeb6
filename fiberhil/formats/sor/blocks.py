"""Find the blocks of a SOR file, and read fields from one without ever leaving it."""

import struct
from dataclasses import dataclass
from typing import Any

from fiberhil.core.errors import InputError
from fiberhil.formats.sor.layout import Layout

_STANDARD = ("GenParams", "SupParams", "FxdParams", "KeyEvents", "DataPts")
# How far from its declared place a block is looked for, since some writers miscount a size.
_SLACK_BYTES = 32


@dataclass
class Block:
    name: str
    data: bytes
    version: int
    at: int = 0

    def take(self, code: str, what: str) -> Any:
        """Read one field."""
        size = self.data.find(0, self.at) + 1 - self.at if code == "z" else struct.calcsize(f"<{code}")
        if not 0 < size <= len(self.data) - self.at:
            raise InputError(f"the {self.name} block ends before its {what}")
        raw = self.data[self.at : self.at + size]
        self.at += size
        if code[-1] in "zs":
            return raw.decode("latin-1").strip("\0 ")  # byte for byte; the reader finds the encoding
        return struct.unpack(f"<{code}", raw)[0]

    def fields(self, layout: Layout, needed_through: str | None) -> dict[str, Any]:
        """Read a layout's fields. Those after `needed_through`, or all with None, may be cut off."""
        values: dict[str, Any] = {}
        for name, code, since in layout:
            try:
                if self.version >= since:
                    values[name] = self.take(code, name.replace("_", " "))
            except InputError:
                if needed_through and needed_through not in values:
                    raise
                break
        return values


def find_blocks(data: bytes, notes: list[str], others: list[str]) -> dict[str, Block]:
    """Return the standard blocks that have any content. Makers' own are skipped by their size, and named in `others`."""
    named = data.startswith(b"Map\0")
    directory = Block("Map", data, 1, 4 * named)
    if len(data) < 12 or not 100 <= directory.take("H", "version") < 300:
        raise InputError("not a SOR file: it does not start with a map of version 1 or 2")
    start, count = directory.take("I", "size"), directory.take("H", "block count")
    blocks: dict[str, Block] = {}
    for _ in range(count - 1):
        name, version, size = (directory.take(code, "list of blocks") for code in "zHI")
        title = name.encode() + b"\0"
        if size and name in _STANDARD and name not in blocks:
            # A version 1 block inside a version 2 file has no title.
            if named and version >= 200 and not data.startswith(title, start):
                found = data.find(
                    title, max(start - _SLACK_BYTES, directory.at), start + _SLACK_BYTES + len(title)
                )
                if found >= 0:
                    notes.append(f"the {name} block lies {found - start:+d} bytes from where the map puts it")
                    start = found
            titled = data.startswith(title, start)
            if start + size > len(data) + _SLACK_BYTES:
                problem = (
                    f"the file is cut short: its {name} block ends at byte {start + size} of {len(data)}"
                )
            elif named and version >= 200 and not titled:
                problem = f"the {name} block is not where the map puts it"
            else:
                problem = ""
                if content := data[start + titled * len(title) : start + size]:
                    blocks[name] = Block(name, content, 2 if titled and named else 1)
            if problem and name not in ("KeyEvents", "SupParams"):
                raise InputError(problem)
            notes += [problem] if problem else []
        elif size and name not in (*_STANDARD, "Cksum"):
            others.append(name)
        start += size
    return blocks

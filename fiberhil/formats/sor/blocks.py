"""Find the blocks of a SOR file, and read fields from a block without passing its end.

A file starts with a map, which lists the name, version and size of each block. The blocks follow in that order.
In version 2, the map and each block begin with a *title*: their name, followed by NUL.
"""

import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.formats.sor.layout import MAP_TITLE, TEXT, VERSION_2, Layout

_STANDARD_BLOCKS = ("GenParams", "SupParams", "FxdParams", "KeyEvents", "DataPts")
_DISPENSABLE_BLOCKS = ("KeyEvents", "SupParams")  # damage to these gives a note, and the trace is still read
_CHECKSUM_BLOCK = "Cksum"
_SHORTEST_MAP_BYTES = 12
_KNOWN_VERSIONS = range(100, 300)  # 1.00 to 2.99
# Some writers miscount a block's size. So a block is looked for this far from where the map puts it.
_SLACK_BYTES = 32


@dataclass
class Block:
    """A block's content after its title. `offset` is where the next field will be read."""

    name: str
    data: bytes
    version: int
    offset: int = 0

    def take(self, code: str, what: str) -> Any:
        """Read the next field. `code` is as in `layout.Field`, and `what` names the field in an error."""
        if code == TEXT:
            size = self.data.find(0, self.offset) + 1 - self.offset
        else:
            size = struct.calcsize(f"<{code}")
        if not 0 < size <= len(self.data) - self.offset:
            raise InputError(f"the {self.name} block ends before its {what}")
        raw = self.data[self.offset : self.offset + size]
        self.offset += size
        if code == TEXT or code[-1] == "s":
            return raw.decode("latin-1").strip(
                "\0 "
            )  # this keeps every byte; the reader finds the true encoding
        return struct.unpack(f"<{code}", raw)[0]

    def fields(self, layout: Layout, last_required: str | None) -> dict[str, Any]:
        """Read a layout's fields. The block may end anywhere after the field `last_required`, or anywhere if None."""
        values: dict[str, Any] = {}
        for name, code, since_version in layout:
            if self.version < since_version:
                continue
            try:
                values[name] = self.take(code, name.replace("_", " "))
            except InputError:
                if last_required and last_required not in values:
                    raise
                break
        return values


@dataclass
class Contents:
    """What a file holds.

    Attributes
    ----------
    blocks : by name, the standard blocks that are not empty.
    maker_blocks : the names of the maker's own blocks, which are skipped.
    notes : what was irregular.
    """

    blocks: dict[str, Block] = field(default_factory=dict)
    maker_blocks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _MapEntry(NamedTuple):
    name: str
    version: int
    size: int


def find_blocks(data: bytes) -> Contents:
    """Follow the map of a SOR file. Damage to a block that a trace needs raises `InputError`."""
    is_version_2 = data.startswith(MAP_TITLE)
    map_block = Block("Map", data, version=1)
    if is_version_2:
        map_block.offset = len(MAP_TITLE)
    if len(data) < _SHORTEST_MAP_BYTES or map_block.take("H", "version") not in _KNOWN_VERSIONS:
        raise InputError("not a SOR file: it does not start with a map of version 1 or 2")
    start = map_block.take("I", "size")
    block_count = map_block.take("H", "block count")  # the map counts itself too

    contents = Contents()
    for _ in range(block_count - 1):
        entry = _MapEntry(
            name=map_block.take(TEXT, "list of blocks"),
            version=map_block.take("H", "list of blocks"),
            size=map_block.take("I", "list of blocks"),
        )
        if entry.size == 0:
            continue
        if entry.name in _STANDARD_BLOCKS:
            if entry.name not in contents.blocks:
                start = _add_block(contents, data, entry, start, map_block.offset)
        elif entry.name != _CHECKSUM_BLOCK:
            contents.maker_blocks.append(entry.name)
        start += entry.size
    return contents


def _add_block(contents: Contents, data: bytes, entry: _MapEntry, start: int, earliest_start: int) -> int:
    """Add the block that the map puts at `start`, and return where it really starts."""
    is_version_2 = data.startswith(MAP_TITLE)
    title = entry.name.encode() + b"\0"
    needs_title = (
        is_version_2 and entry.version >= VERSION_2
    )  # a file of version 2 may hold blocks of version 1
    if needs_title and not data.startswith(title, start):
        found = data.find(title, max(start - _SLACK_BYTES, earliest_start), start + _SLACK_BYTES + len(title))
        if found >= 0:
            contents.notes.append(
                f"the {entry.name} block lies {found - start:+d} bytes from where the map puts it"
            )
            start = found

    has_title = data.startswith(title, start)
    end = start + entry.size
    problem = ""
    if end > len(data) + _SLACK_BYTES:
        problem = f"the file is cut short: its {entry.name} block ends at byte {end} of {len(data)}"
    elif needs_title and not has_title:
        problem = f"the {entry.name} block is not where the map puts it"
    if problem:
        if entry.name not in _DISPENSABLE_BLOCKS:
            raise InputError(problem)
        contents.notes.append(problem)
        return start

    content_start = start + len(title) if has_title else start
    content = data[content_start:end]
    if content:
        version = 2 if has_title and is_version_2 else 1
        contents.blocks[entry.name] = Block(entry.name, content, version)
    return start

"""The container of EXFO's files: two compressed records, of which the second is a tree of named values.

All numbers are little-endian. EXFO does not publish the format; this is the layout of the .bdr files that we have seen.
"""

import functools
import math
import struct
import zlib
from typing import NamedTuple

from fiberhil.core.errors import InputError

SIGNATURE = b"AppReg Format Ex"
# A real file of two traces unpacks to 0.3 MB, with 4,300 values in 10 levels.
MAX_UNPACKED_MB = 64
MAX_VALUES = 200_000
MAX_DEPTH = 32
_MAX_NAME_BYTES = 255
_MAX_TEXT_CHARS = 10_000  # the rest of a longer text is not read

_RECORD_HEADER = struct.Struct("<20s4xI8x")  # the signature, and the size once unpacked
_NODE = struct.Struct("<4I")  # where its name is, its type, its value's length, and where its value is
_UINT32 = struct.Struct("<I")
_ROOT_OFFSET = 12
# The type codes of nodes.
_BRANCH = 0
_BYTES = 2
_TEXT = 4
_NUMBERS = {1: struct.Struct("<i"), 3: struct.Struct("<d")}


class Leaf(NamedTuple):
    """A value, which is decoded only if it is asked for."""

    type_code: int
    data: memoryview


class Branch(dict[str, "Branch | Leaf"]):
    """Named values. A value that is absent, or that has another type than the one asked for, reads as empty."""

    def branch(self, *names: str) -> "Branch":
        """Return the branch that these names lead to."""
        branch = self
        for name in names:
            child = branch.get(name)
            branch = child if isinstance(child, Branch) else Branch()
        return branch

    def series(self, name: str) -> list["Branch"]:
        """Return the branches that are counted from 0 under one name, such as Event0 and Event1."""
        branches: list[Branch] = []
        while f"{name}{len(branches)}" in self:
            branches.append(self.branch(f"{name}{len(branches)}"))
        return branches

    def number(self, name: str) -> float | None:
        """Return a number, or None if it is absent or was not measured. The file stores NaN for the latter."""
        leaf = self.get(name)
        if not isinstance(leaf, Leaf) or leaf.type_code not in _NUMBERS:
            return None
        layout = _NUMBERS[leaf.type_code]
        if len(leaf.data) != layout.size:
            return None
        (value,) = layout.unpack(leaf.data)
        return value if math.isfinite(value) else None

    def text(self, name: str) -> str:
        data = self._data(name, _TEXT)[: 2 * _MAX_TEXT_CHARS]
        return str(data, "utf-16-le", errors="replace").partition("\0")[0].strip()

    def binary(self, name: str) -> memoryview:
        return self._data(name, _BYTES)

    def _data(self, name: str, type_code: int) -> memoryview:
        leaf = self.get(name)
        if isinstance(leaf, Leaf) and leaf.type_code == type_code:
            return leaf.data
        return memoryview(b"")


@functools.lru_cache(maxsize=1)  # the traces of one file are asked for one after another
def parse_tree(data: bytes) -> Branch:
    """Return a branch that holds the root of a file's tree. Any damage raises `InputError`."""
    if not data.startswith(SIGNATURE):
        raise InputError("this is not an EXFO file that we know; export it as .sor from FastReporter")
    try:
        _, second_offset = _unpack_record(data, 0)
        record, _ = _unpack_record(data, second_offset)
        return _TreeReader(record).children((_ROOT_OFFSET,))
    except struct.error:
        raise InputError("the file is cut short or damaged: a part of it lies past its end") from None
    except zlib.error:
        raise InputError("the file is damaged: its compressed data cannot be unpacked") from None


def _unpack_record(data: bytes, offset: int) -> tuple[bytes, int]:
    """Return the record that begins at an offset, and the offset after it."""
    signature, size = _RECORD_HEADER.unpack_from(data, offset)
    if not signature.startswith(SIGNATURE):
        raise InputError("the file is damaged: its second record is not where the first one ends")
    if size > MAX_UNPACKED_MB * 1e6:
        raise InputError(f"it unpacks to {size / 1e6:.0f} MB, over the limit of {MAX_UNPACKED_MB} MB")
    offset += _RECORD_HEADER.size
    record = bytearray()
    while len(record) < size:
        (length,) = _UINT32.unpack_from(data, offset)
        offset += _UINT32.size
        unpacker = zlib.decompressobj()
        # One byte more than is declared shows a chunk that is too large, without unpacking all of it.
        chunk = unpacker.decompress(data[offset : offset + length], size - len(record) + 1)
        record += chunk
        offset += length
        if len(record) > size:
            raise InputError("the file is damaged: it unpacks to more than it declares")
        if not (chunk and unpacker.eof):
            raise InputError("the file is cut short or damaged: a compressed part is not whole")
    return bytes(record), offset


class _TreeReader:
    """Builds the tree from an unpacked record.

    It counts every reference to a node against the limit, so branches that share children cannot multiply the work.
    """

    def __init__(self, record: bytes) -> None:
        self._record = record
        self._view = memoryview(record)
        self._open_branches: list[int] = []  # their offsets, from the root down
        self._value_count = 0

    def children(self, offsets: tuple[int, ...]) -> Branch:
        branch = Branch()
        for offset in filter(None, offsets):
            name_offset, type_code, length, value_offset = _NODE.unpack_from(self._record, offset)
            name_end = self._record.find(0, name_offset, name_offset + _MAX_NAME_BYTES + 1)
            if name_end < 0 or value_offset + length > len(self._record):
                raise InputError("the file is damaged: a name or a value has no end")
            name = self._record[name_offset:name_end].decode("latin-1")
            value = self._view[value_offset : value_offset + length]
            if type_code == _BRANCH:
                branch[name] = self._branch(offset, value)
            else:
                branch[name] = Leaf(type_code, value)
        return branch

    def _branch(self, offset: int, value: memoryview) -> Branch:
        if offset in self._open_branches:
            raise InputError("the file is damaged: a branch of its tree holds itself")
        if len(self._open_branches) == MAX_DEPTH:
            raise InputError(f"its tree is deeper than the limit of {MAX_DEPTH} levels")
        child_count = len(value) // _UINT32.size
        self._value_count += child_count
        if self._value_count > MAX_VALUES:
            raise InputError(f"its tree has more than the limit of {MAX_VALUES:,} values")
        self._open_branches.append(offset)
        branch = self.children(struct.unpack_from(f"<{child_count}I", value))
        self._open_branches.pop()
        return branch

"""What every fiberhil HDF5 file shares: its header, checksummed arrays, and safe opening."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.files import NO_LOCKS, atomic_output, require_file
from fiberhil.core.interrupts import held
from fiberhil.core.units import Array
from fiberhil.core.version import __version__

FORMAT_VERSION = 1
SUFFIXES = (".h5", ".hdf5")
_CHUNK_BYTES = 256 * 1024
_MOST_ROWS_A_CHUNK = 1024  # so that a small file is not mostly padding
# Limits on a file that is read, each far above what fiberhil writes. They keep a small file from taking all memory.
_MAX_OBJECTS = 10_000
_MAX_EXPANSION = 100  # the size of the arrays over that of the file
_MAX_CHUNK_BYTES = 2**28
_MAX_NAMES = 1000  # in one attribute
# For any other filter, HDF5 would look for a plug-in and run it.
_FILTERS = {h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE}


class Layout(NamedTuple):
    """An array's shape and type."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def with_rows(self, rows: int) -> "Layout":
        return self._replace(shape=(rows, *self.shape[1:]))


@contextmanager
def create(path: Path, content: str, force: bool, scratch: Path | None = None) -> Iterator[h5py.File]:
    """Write a file that holds `content`. It appears under its name only when it is whole.

    Ctrl-C is held meanwhile, so slow work in the block goes through `interruptible`.
    """
    # Through a Python file, a full disk is a plain OSError; HDF5's own driver can crash on closing.
    with (
        atomic_output(path, force, scratch) as temporary,
        held(),
        temporary.open("w+b", buffering=0) as stream,
        _ErrorHoldingFile(stream) as guarded_stream,
        h5py.File(guarded_stream, "w") as file,
    ):
        file.attrs.update(
            format="fiberhil",
            format_version=FORMAT_VERSION,
            content=content,
            fiberhil_version=__version__,
            complete=False,
        )
        yield file
        file.attrs["complete"] = True


class _ErrorHoldingFile:
    """HDF5 cannot close a file after a write error. This hides the first error from it, and raises that at the end."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, data: memoryview) -> int:
        rest = memoryview(data)
        try:
            while rest and not self._error:
                rest = rest[self._stream.write(rest) :]
        except OSError as error:
            self._error = error
        return len(data)

    def truncate(self, size: int) -> None:
        if not self._error:
            self._stream.truncate(size)

    def __enter__(self) -> "_ErrorHoldingFile":
        return self

    def __exit__(self, *_: object) -> None:
        if self._error:
            raise self._error


def append(parent: h5py.Group, name: str, values: Array) -> None:
    """Add rows to a chunked, checksummed array, creating it at the first call."""
    if values.dtype.kind == "U":
        values = np.char.encode(values, "utf-8").astype("S255")
    array = parent.get(name)
    if array is None:
        row_shape = values.shape[1:]
        row_bytes = values.itemsize * math.prod(row_shape)
        rows_a_chunk = min(max(_CHUNK_BYTES // row_bytes, 1), _MOST_ROWS_A_CHUNK)
        array = parent.create_dataset(
            name,
            shape=(0, *row_shape),
            dtype=values.dtype,
            maxshape=(None, *row_shape),
            chunks=(rows_a_chunk, *row_shape),
            fletcher32=True,
        )
    start = len(array)
    array.resize(start + len(values), axis=0)
    array[start:] = values


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn HDF5's complaints about a damaged file into one line."""
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
        IndexError,
        OverflowError,
        AttributeError,
    ) as error:
        reason = "a checksum does not match" if "filter returned failure" in str(error) else error
        raise InputError(f"{path}: damaged, or not a fiberhil HDF5 file: {reason}") from None


def open_to_read(path: Path) -> h5py.File:
    """Open a file unchecked. One that another program is writing is refused, if its disk has locks."""
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if error.errno in NO_LOCKS:
            return h5py.File(path, "r", locking=False)
        if re.search("unable to lock|already open|flags? .*don't match", str(error)):
            raise InputError(f"{path} is in use: close it in the program that has it open") from None
        raise


def open_checked(path: Path, content: str | None = None) -> h5py.File:
    """Open a whole fiberhil file that refers to no other file."""
    require_file(path)
    with reading(path):
        file = open_to_read(path)
        try:
            with held():
                _check_header(file, path, content)
                _check_self_contained(file, path)
        except BaseException:
            file.close()
            raise
    return file


def content_of(path: Path) -> str:
    """Return what a file holds: "dataset", "telemetry" or "trace"."""
    with open_checked(path) as file, reading(path):
        return str(file.attrs["content"])


def layouts(file: h5py.File) -> dict[str, Layout]:
    """Return every array's shape and type, by its path."""
    found: dict[str, Layout] = {}

    def note(name: str, _: object) -> None:
        array = file[name]
        if isinstance(array, h5py.Dataset):
            found[name] = Layout(array.shape, array.dtype)

    with held():
        file.visititems_links(note)
    return found


def layouts_of(arrays: dict[str, Array]) -> dict[str, Layout]:
    """Return the shape and type of each of some arrays in memory."""
    return {name: Layout(values.shape, values.dtype) for name, values in arrays.items()}


def row_counts(arrays: dict[str, Layout]) -> dict[str, int]:
    return {name: layout.shape[0] for name, layout in arrays.items()}


def texts(attribute: Any) -> tuple[str, ...]:
    """Return an attribute that holds a list of different names."""
    names = tuple(map(str, attribute))
    if isinstance(attribute, str) or not names or len(set(names)) < len(names):
        raise ValueError("a list of names is empty, or repeats one")
    return names


def to_json(value: Any) -> str:
    """Return JSON with sorted keys. Bytes of a file name that are not text are written as escapes."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _check_header(file: h5py.File, path: Path, content: str | None) -> None:
    if any(np.prod(file.attrs.get_id(name).shape or 1) > _MAX_NAMES for name in file.attrs):
        raise InputError(f"{path}: an attribute holds more than the limit of {_MAX_NAMES} values")
    if file.attrs.get("format") != "fiberhil":
        raise InputError(f"{path}: not written by fiberhil")
    version = file.attrs["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: format version {version} is newer than {FORMAT_VERSION}; upgrade fiberhil")
    if not file.attrs["complete"]:
        raise InputError(f"{path}: incomplete; run the command that was writing it again")
    if content and file.attrs["content"] != content:
        raise InputError(f"{path}: holds a {file.attrs['content']} record, not a {content}")


def _check_self_contained(file: h5py.File, path: Path) -> None:
    links: list[tuple[str, Any]] = []

    def collect(name: str, link: Any) -> bool | None:
        links.append((name, link))
        return True if len(links) > _MAX_OBJECTS else None  # any value but None ends the walk

    if file.visititems_links(collect):
        raise InputError(f"{path}: more than the limit of {_MAX_OBJECTS} objects")
    for name, link in links:
        if not isinstance(link, h5py.HardLink):
            raise InputError(f"{path}: {name} is a link, and links are not followed")
    array_bytes = 0
    for name, _ in links:
        array = file[name]
        if isinstance(array, h5py.Dataset):
            _check_array(array, f"{path}: {name}")
            array_bytes += array.nbytes
    if array_bytes > _MAX_EXPANSION * path.stat().st_size:
        raise InputError(f"{path}: its arrays claim over {_MAX_EXPANSION} times the size of the file")


def _check_array(array: h5py.Dataset, name: str) -> None:
    if array.is_virtual or array.external:
        raise InputError(f"{name} is stored in other files, which are not read")
    if array.dtype.kind not in "fiubS" or not array.shape:
        raise InputError(f"{name} must be rows of numbers, or of text of a fixed length")
    pipeline = array.id.get_create_plist()
    filters = {pipeline.get_filter(place)[0] for place in range(pipeline.get_nfilters())}
    if not filters <= _FILTERS:
        raise InputError(f"{name} needs a filter other than gzip, shuffle and fletcher32, and none is loaded")
    if math.prod(array.chunks or ()) * array.dtype.itemsize > _MAX_CHUNK_BYTES:
        raise InputError(f"{name} has chunks over the limit of {_MAX_CHUNK_BYTES // 2**20} MB")

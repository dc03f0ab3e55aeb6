"""Read scattered rows of a dataset's array straight from its file.

For one row, HDF5 reads and checks a whole chunk of 256 kB, which makes a shuffled epoch some 50 times slower than one
in memory. Here HDF5 checks each chunk once, when a row of it is first wanted. Later rows are read by their offsets.
"""

import bisect
import io
from contextlib import ExitStack
from typing import NamedTuple

import h5py
import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.interrupts import held
from fiberhil.core.units import Array
from fiberhil.datasets.store import Dataset, file_stamp
from fiberhil.formats import hdf5


class _Chunks(NamedTuple):
    """Where one file keeps an array. `stamp` tells that file from one that has taken its name."""

    rows_each: int
    offsets: dict[int, int]  # [bytes], by the chunk's number
    checked: set[int]
    stamp: tuple[int, ...]


class ScatteredReader:
    """Reads rows of the array at `name`. One that is compressed, or not kept in whole rows, is left to HDF5."""

    def __init__(self, dataset: Dataset, name: str) -> None:
        self._dataset = dataset
        self._name = name
        self._first_rows = dataset.first_rows(name)
        self._chunks: dict[int, _Chunks] = {}  # by the file's number

    def read(self, rows: Array) -> Array:
        layout = self._dataset.arrays[self._name]
        values = np.empty((len(rows), *layout.shape[1:]), layout.dtype)
        if not len(rows):
            return values
        bytes_by_row = values.reshape(len(rows), -1).view(np.uint8)
        row_bytes = bytes_by_row.shape[1]
        left_to_hdf5 = []
        newly_checked = []
        open_number = None
        rising = np.argsort(rows)  # so that each file is opened once
        with hdf5.reading(self._dataset.path), ExitStack() as closing:
            for place, row in zip(rising.tolist(), rows[rising].tolist(), strict=True):
                number = bisect.bisect_right(self._first_rows, row) - 1
                if number != open_number:
                    closing.close()  # a batch may touch more shards than a process may have open
                    file = closing.enter_context(self._open(number))
                    open_number = number
                chunks = self._chunks[number]
                chunk, row_in_chunk = divmod(row - self._first_rows[number], chunks.rows_each)
                if chunk in chunks.checked:
                    file.seek(chunks.offsets[chunk] + row_in_chunk * row_bytes)
                    file.readinto(bytes_by_row[place].data)
                    continue
                left_to_hdf5.append(place)
                if chunk in chunks.offsets:
                    newly_checked.append((chunks, chunk))
        if left_to_hdf5:
            values[left_to_hdf5] = self._dataset.read(self._name, rows[left_to_hdf5])
        for chunks, chunk in newly_checked:
            chunks.checked.add(chunk)
        return values

    def _open(self, number: int) -> io.FileIO:
        path = self._dataset.file_path(number)
        if number not in self._chunks:
            self._dataset.close()  # so that the offsets are those of the file that has this name now
            self._chunks[number] = _chunks_of(self._dataset.file(number), self._name, file_stamp(path))
        if file_stamp(path) != self._chunks[number].stamp:
            raise InputError(f"{path} has changed since it was opened")
        return io.FileIO(path)


def _chunks_of(file: h5py.File, name: str, stamp: tuple[int, ...]) -> _Chunks:
    array = file[name]
    creation = array.id.get_create_plist()
    filters = {creation.get_filter(index)[0] for index in range(creation.get_nfilters())}
    has_whole_rows = array.chunks is not None and array.chunks[1:] == array.shape[1:]
    is_as_in_memory = array.id.get_type() == h5py.h5t.py_create(array.dtype) and not file.userblock_size
    # The checksum follows a chunk's bytes, and leaves them as they are.
    if not (has_whole_rows and is_as_in_memory and filters <= {h5py.h5z.FILTER_FLETCHER32}):
        return _Chunks(1, {}, set(), stamp)
    rows_each = array.chunks[0]
    offsets = {}

    def note(chunk: h5py.h5d.StoreInfo) -> None:
        offsets[chunk.chunk_offset[0] // rows_each] = chunk.byte_offset

    with held():
        array.id.chunk_iter(note)
    return _Chunks(rows_each, offsets, set(), stamp)

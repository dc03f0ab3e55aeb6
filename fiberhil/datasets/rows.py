"""One split of a dataset, read by rows as arrays of fixed shapes, for a model of the user's own."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from fiberhil.core.checks import one_of
from fiberhil.core.units import Array
from fiberhil.datasets.batches import EVENT_SAMPLE, event_rows, first_events_of
from fiberhil.datasets.contents import Batch
from fiberhil.datasets.scattered import ScatteredReader
from fiberhil.datasets.store import Dataset

_READ_BYTES = 16 * 2**20  # at a time, while a split is loaded
_SPAN = "span_db"
_EVENTS = "events"
_EVENT_COUNT = "events/count"
# What stands in a row of events past the sample's last event, by the kind of its type.
_PADDING = {"f": np.nan, "i": -1, "u": 0, "b": False}


def extras_of(dataset: Dataset) -> list[str]:
    """Name what a dataset can give of each sample, besides `x` and `y`."""
    names: list[str] = [name for name in ("reference", "x_db", "group") if name in dataset.arrays]
    if "x_db" in dataset.arrays:
        names.append(_SPAN)
    if EVENT_SAMPLE in dataset.arrays:
        names.append(_EVENTS)
    return names + [f"meta/{name}" for name in dataset.names("meta")]


class SplitRows:
    """The samples of one split. They are held in memory if they fit in `memory_bytes`, and else read from disk.

    Parameters
    ----------
    extras : names from `extras_of`, or "all". A fact may be named without its "meta/".
    """

    def __init__(self, dataset: Dataset, split: str, extras: Sequence[str], memory_bytes: float) -> None:
        self.dataset = dataset
        self.rows = dataset.indices(split)
        self._y = dataset.labels()
        self._extras = _chosen_extras(dataset, extras)
        if _EVENTS in self._extras:
            self._first_events = first_events_of(dataset)
            self._most_events = int(np.diff(self._first_events).max())
        self._held: Batch | None = None
        self._readers: dict[str, ScatteredReader] = {}
        first_sample = self._read(np.zeros(1, int), dataset.read)
        if len(self.rows) * sum(values.nbytes for values in first_sample.values()) <= memory_bytes:
            self._held = self._load(first_sample)

    def read(self, places: Array) -> Batch:
        """Return a copy of the samples at these places in the split."""
        if self._held is None:
            return self._read(self.rows[places], self._read_scattered)
        return {name: values[places] for name, values in self._held.items()}

    def _load(self, first_sample: Batch) -> Batch:
        held = {}
        for name, values in first_sample.items():
            held[name] = np.empty((len(self.rows), *values.shape[1:]), values.dtype)
        # A split may have few of the file's rows, so the reads are bounded by the rows that they span.
        file_rows_a_read = max(_READ_BYTES // first_sample["x"].nbytes, 1)
        _, starts = np.unique(self.rows // file_rows_a_read, return_index=True)
        for start, stop in itertools.pairwise([*starts.tolist(), len(self.rows)]):
            for name, values in self._read(self.rows[start:stop], self.dataset.read_nearby).items():
                held[name][start:stop] = values
        return held

    def _read_scattered(self, name: str, rows: Array) -> Array:
        if name not in self._readers:
            self._readers[name] = ScatteredReader(self.dataset, name)
        return self._readers[name].read(rows)

    def _read(self, rows: Array, read_array: Callable[[str, Array], Array]) -> Batch:
        batch = {"x": read_array("x", rows), "y": self._y[rows].astype(np.int64)}
        for name in self._extras:
            if name == _SPAN:
                batch[name] = np.ptp(read_array("x_db", rows), axis=1)
            elif name == _EVENTS:
                batch |= self._padded_events(rows)
            else:
                batch[name] = read_array(name, rows)
        return batch

    def _padded_events(self, rows: Array) -> Batch:
        """Return each numeric column of the events as (samples, the most events of any sample), and the samples' counts."""
        events, samples = event_rows(self._first_events, rows)
        ranks = events - self._first_events[rows][samples]
        columns = {_EVENT_COUNT: np.bincount(samples, minlength=len(rows))}
        for column in self.dataset.names(_EVENTS):
            name = f"{_EVENTS}/{column}"
            if name == EVENT_SAMPLE or self.dataset.arrays[name].dtype.kind not in _PADDING:
                continue
            values = self.dataset.read(name, events)
            columns[name] = np.full((len(rows), self._most_events), _PADDING[values.dtype.kind], values.dtype)
            columns[name][samples, ranks] = values
        return columns


def _chosen_extras(dataset: Dataset, extras: Sequence[str]) -> list[str]:
    offered = extras_of(dataset)
    if "all" in extras:
        return offered
    chosen = []
    for name in extras:
        if name not in offered and f"meta/{name}" in offered:
            name = f"meta/{name}"
        chosen.append(one_of("extra", name, offered))
    return chosen

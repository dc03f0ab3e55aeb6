"""Where training gets its traces: from datasets or from a stream, in pieces that workers can make side by side."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.batches import EVENT_SAMPLE, event_rows, first_events_of
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tracenet.truth import COLUMNS, LENGTHS, SETTINGS, TrueTrace, true_traces

# A piece has enough traces for those of one length to fill batches. Its inputs and targets take about 100 MB at most.
_PIECE_TRACES = 256
_PIECE_POINTS = 1_500_000


class Stretch(NamedTuple):
    """Rows that lie near each other in one of the datasets."""

    dataset: int
    rows: Array


class Piece(NamedTuple):
    """Some traces of an epoch: samples of a stream, or stretches of datasets. `seed` orders their batches."""

    traces: int
    seed: int
    streamed: range = range(0)
    stretches: tuple[Stretch, ...] = ()


class StreamedTraces:
    """The traces of a stream. Each epoch has new ones."""

    def __init__(self, samples: StreamedSamples) -> None:
        self._samples = samples

    def count(self, epoch: int, epochs: int) -> int:
        return len(self._samples.of_epoch(epoch, epochs))

    def pieces(self, epoch: int, epochs: int, rng: np.random.Generator) -> Iterator[Piece]:
        samples = self._samples.of_epoch(epoch, epochs)
        size = int(np.clip(_PIECE_POINTS // self._samples.mixture.sample_values, 1, _PIECE_TRACES))
        for start in range(0, len(samples), size):
            streamed = samples[start : start + size]
            yield Piece(len(streamed), _new_seed(rng), streamed=streamed)

    def read(self, piece: Piece) -> list[TrueTrace]:
        traces = []
        for dataset in self._samples.mixture.make(piece.streamed):
            traces += true_traces(dataset.batch, dataset.event_kinds)
        return traces


class StoredTraces:
    """The traces of one split of some datasets. Each epoch has them all, and iterating gives them in order."""

    def __init__(self, samples: Samples) -> None:
        self._datasets = [part.dataset for part in samples.parts]
        self._first_events = [_first_events(dataset) for dataset in self._datasets]
        self._stretches = []
        for part, places in samples.stretches:
            self._stretches.append(Stretch(self._datasets.index(part.dataset), part.rows[places]))

    def count(self, epoch: int, epochs: int) -> int:
        return sum(len(stretch.rows) for stretch in self._stretches)

    def pieces(self, epoch: int, epochs: int, rng: np.random.Generator) -> Iterator[Piece]:
        gathered: list[Stretch] = []
        traces = 0
        points = 0
        for place in rng.permutation(len(self._stretches)):
            stretch = self._stretches[place]
            gathered.append(stretch)
            traces += len(stretch.rows)
            points += len(stretch.rows) * self._datasets[stretch.dataset].shape[1]
            if traces >= _PIECE_TRACES or points >= _PIECE_POINTS:
                yield Piece(traces, _new_seed(rng), stretches=tuple(gathered))
                gathered = []
                traces = 0
                points = 0
        if gathered:
            yield Piece(traces, _new_seed(rng), stretches=tuple(gathered))

    def read(self, piece: Piece) -> list[TrueTrace]:
        traces = []
        for stretch in piece.stretches:
            traces += self._read_stretch(stretch)
        return traces

    def __iter__(self) -> Iterator[TrueTrace]:
        for stretch in self._stretches:
            yield from self._read_stretch(stretch)

    def _read_stretch(self, stretch: Stretch) -> list[TrueTrace]:
        dataset = self._datasets[stretch.dataset]
        events, event_samples = event_rows(self._first_events[stretch.dataset], stretch.rows)
        batch = {EVENT_SAMPLE: event_samples, "x": dataset.read_nearby("x", stretch.rows)}
        for name in SETTINGS:
            batch[f"meta/{name}"] = dataset.read_nearby(f"meta/{name}", stretch.rows)
        for name in COLUMNS:
            batch[f"events/{name}"] = dataset.read_nearby(f"events/{name}", events)
        if LENGTHS in dataset.arrays:
            batch[LENGTHS] = dataset.read_nearby(LENGTHS, events)
        return true_traces(batch, dataset.event_kinds)


def _first_events(dataset: Dataset) -> Array:
    missing = [name for name in COLUMNS if name not in dataset.names("events")]
    if missing:
        raise InputError(
            f"{dataset.path} has no /events/{missing[0]}, which trace-net needs; "
            "generate it with this release's otdr-traces"
        )
    return first_events_of(dataset)


def _new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))

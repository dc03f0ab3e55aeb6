"""A user's function or array as a `Predictor`, and what such a function is given."""

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.errors import InputError, about
from fiberhil.core.units import Array
from fiberhil.core.user_code import one_line
from fiberhil.datasets.contents import Batch, joined
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning.predictors import Predictions, Predictor, median_time_ms
from fiberhil.diagnosis.learning.user_answers import Columns, as_array, checked_predictions, split_answer
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature

# The arrays that a model may see: what an instrument measures, and how it was set. Every other array of a dataset
# is known only to the simulator or to the person who labelled it, and may give the answer away.
INPUTS = (
    "x",
    "x_db",
    "reference",
    "meta/snr_db",
    "meta/wavelength_nm",
    "meta/pulse_width_ns",
    "meta/spacing_m",
    "meta/start_m",
    "meta/group_index",
    "meta/averaging_s",
)
# A batch has at most so many samples, and is smaller if they are long.
_BATCH_SIZE = 512
_BATCH_BYTES = 2**20
# Samples are shuffled within pieces of this size, so that memory does not grow with the dataset.
_POOL_BYTES = 64 * 2**20


class UserModelError(InputError):
    """The user's own code raised an error, which is this one's `__cause__`."""


@contextmanager
def running(name: str, source: object, hint: str = "") -> Iterator[None]:
    """Turn an error of the user's code into one line. `hint` is added if the code misread a batch."""
    try:
        yield
    except Exception as error:
        message = f"{name} failed: {one_line(error, _file_of(source))}"
        if hint and (isinstance(error, KeyError) or "'dict'" in str(error)):
            message += f"; {hint}"
        raise UserModelError(message) from error


def _file_of(source: object) -> Path | None:
    """Return the file that defines a function, or the main method of an object."""
    for candidate in (source, getattr(source, "forward", None), getattr(type(source), "__call__", None)):  # noqa: B004
        code = getattr(candidate, "__code__", None)
        if code is not None:
            return Path(code.co_filename)
    return None


def inputs_of(samples: Samples) -> Iterator[Batch]:
    """Yield the samples' `INPUTS` in order, about a megabyte at a time."""
    for part, places in samples.stretches:
        rows = part.rows[places]
        arrays = {}
        for name in INPUTS:
            if name in part.dataset.arrays:
                arrays[name] = part.dataset.read_nearby(name, rows)
        yield arrays


def _shuffled_batches(samples: Samples) -> Iterator[tuple[Array, Batch]]:
    """Yield the samples' `INPUTS` in a fixed random order. Each batch comes with the places of its samples.

    A generated dataset keeps each link's samples together, one of each class, and a user's may be sorted by class.
    A model that met them in that order could tell a sample's class from its neighbors.
    """
    rng = np.random.default_rng(0)
    first_place = 0
    for arrays in _pooled_inputs(samples):
        count = len(arrays["x"])
        batch_count = math.ceil(max(count / _BATCH_SIZE, arrays["x"].nbytes / _BATCH_BYTES))
        for chosen in np.array_split(rng.permutation(count), min(batch_count, count)):
            yield first_place + chosen, {name: values[chosen] for name, values in arrays.items()}
        first_place += count


def _pooled_inputs(samples: Samples) -> Iterator[Batch]:
    """Yield the samples' `INPUTS` in order, in pieces that are large enough to shuffle. Each is of one dataset."""
    for part in samples.parts:
        of_this_dataset = Samples([], samples.signature, "all")
        of_this_dataset.parts.append(part)
        pool = []
        for arrays in inputs_of(of_this_dataset):
            pool.append(arrays)
            if sum(piece["x"].nbytes for piece in pool) >= _POOL_BYTES:
                yield joined(pool)
                pool = []
        if pool:
            yield joined(pool)


class BatchFunction(Predictor):
    """A function from a batch to its probabilities. `source` is the user's object behind the function."""

    def __init__(
        self,
        function: Callable[[Batch], Any],
        name: str,
        signature: Signature,
        columns: Columns,
        source: object,
    ) -> None:
        self._function = function
        self._source = source
        self._columns = columns
        self.name = name
        self.signature = signature
        self.unknown_above = getattr(source, "unknown_above", None)
        if not isinstance(self.unknown_above, numbers.Real | None):
            raise InputError(f"{name}: unknown_above must be a number, and is {self.unknown_above!r:.40}")

    def predict(self, samples: Samples) -> Predictions:
        pieces = []
        order = []
        for places, batch in _shuffled_batches(samples):
            answer = self._call(batch)
            with about(self.name):
                pieces.append(checked_predictions(answer, len(places), self._columns))
            order.append(places)
        return Predictions.joined(pieces).of_rows(np.argsort(np.concatenate(order)))

    def latency_ms(self, samples: Samples) -> float:
        batch = next(inputs_of(samples.at_most(1)))
        try:
            return median_time_ms(lambda: self._call(dict(batch)))
        except UserModelError:  # a model that cannot take a batch of one still gets its other scores
            return math.nan

    def _call(self, batch: Batch) -> Any:
        hint = f"a batch is a dictionary of {', '.join(batch)}, and lacks the arrays that may give the answer away"
        with running(self.name, self._source, hint):
            return self._function(batch)


class StoredPredictions(Predictor):
    """Probabilities that were computed elsewhere: a row for each sample of the split, or of the whole datasets."""

    def __init__(
        self,
        answer: Any,
        name: str,
        signature: Signature,
        columns: Columns,
        datasets: Sequence[Dataset],
        split: str,
    ) -> None:
        self.name = name
        self.signature = signature
        with about(name):
            count = len(np.atleast_1d(as_array(split_answer(answer)[0])))
            rows_of_each = _rows_with_predictions(count, datasets, split)
            self._predictions = checked_predictions(answer, count, columns)
        # For each dataset, the place of each of its rows among the predictions.
        self._places = {}
        first_place = 0
        for dataset, rows in zip(datasets, rows_of_each, strict=True):
            places = np.zeros(len(dataset), int)
            places[rows] = first_place + np.arange(len(rows))
            self._places[dataset] = places
            first_place += len(rows)

    def predict(self, samples: Samples) -> Predictions:
        places = np.concatenate([self._places[part.dataset][part.rows] for part in samples.parts])
        return self._predictions.of_rows(places)

    def latency_ms(self, samples: Samples) -> float:
        return math.nan


def _rows_with_predictions(count: int, datasets: Sequence[Dataset], split: str) -> list[Array]:
    all_rows = [np.arange(len(dataset)) for dataset in datasets]
    split_rows = all_rows if split == "all" else [dataset.indices(split) for dataset in datasets]
    in_all = sum(len(rows) for rows in all_rows)
    in_split = sum(len(rows) for rows in split_rows)
    if count == in_split:
        return split_rows
    if count == in_all:
        return all_rows
    raise InputError(
        f"it has {count:,} rows, and needs one for each of the {in_split:,} samples of the {split} split, "
        f"or for each of all {in_all:,}"
    )

"""A user's function or array as a `Predictor`: what such a function is given, and the checks of what it returns."""

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError, about
from fiberhil.core.units import Array
from fiberhil.core.user_code import one_line
from fiberhil.datasets.contents import Batch
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning.predictors import Predictions, Predictor, median_time_ms
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import UNKNOWN, Signature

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
_BATCH_SIZE = 512
# Probabilities in half precision, or rounded to three decimals, add up to 1 within this.
_SUM_TOLERANCE = 0.02

# The class of each column of a model's probabilities. If "unknown" is among them, a model may leave that column out.
Columns = tuple[str, ...]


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


def batches_of(samples: Samples) -> Iterator[Batch]:
    """Yield the samples' `INPUTS` in order, as the dataset stores them."""
    for part, places in samples.stretches:
        rows = part.rows[places]
        arrays = {}
        for name in INPUTS:
            if name in part.dataset.arrays:
                arrays[name] = part.dataset.read_nearby(name, rows)
        for chosen in np.array_split(np.arange(len(rows)), math.ceil(len(rows) / _BATCH_SIZE)):
            yield {name: values[chosen] for name, values in arrays.items()}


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
        for batch in batches_of(samples):
            count = len(batch["x"])
            answer = self._call(batch)
            with about(self.name):
                pieces.append(checked_predictions(answer, count, self._columns))
        return Predictions.joined(pieces)

    def latency_ms(self, samples: Samples) -> float:
        batch = next(batches_of(samples.at_most(1)))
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
        return Predictions(self._predictions.probabilities[places], self._predictions.unfamiliarity[places])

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


def checked_predictions(answer: Any, count: int, columns: Columns) -> Predictions:
    """Take what a user's model gave for `count` samples: probabilities, or a tuple of those and unfamiliarities."""
    given, given_unfamiliarity = split_answer(answer)
    classes = [name for name in columns if name != UNKNOWN]
    if set(classes) <= set(getattr(given, "columns", ())):  # a data frame that names its classes
        given = given[[name for name in columns if name in given.columns]]
    probabilities = as_array(given)
    if probabilities.shape not in ((count, len(classes)), (count, len(columns))):
        raise InputError(
            f"it gave the shape {probabilities.shape} for {count:,} samples, and must give {(count, len(classes))}: "
            f"a column for each of {', '.join(classes)}. If its classes are others, name them in {argument('classes')}"
        )
    if not are_probabilities(probabilities):
        raise InputError(
            "it gave values that are not probabilities. Each must be a number from 0 to 1, and each row must add up "
            "to 1; apply a softmax to logits"
        )

    unfamiliarity = None
    if probabilities.shape[1] > len(classes):
        unfamiliarity = probabilities[:, columns.index(UNKNOWN)]
        probabilities = np.delete(probabilities, columns.index(UNKNOWN), axis=1)
    if given_unfamiliarity is not None:
        unfamiliarity = as_array(given_unfamiliarity).ravel()
        if len(unfamiliarity) != count or np.isnan(unfamiliarity).any():
            raise InputError(f"its unfamiliarity must be one number for each of the {count:,} samples")
    return Predictions.of(normalized(probabilities), unfamiliarity)


def split_answer(answer: Any) -> tuple[Any, Any]:
    """Return the probabilities, and the unfamiliarities or None."""
    is_pair = isinstance(answer, tuple) and len(answer) == 2 and as_array(answer[0]).ndim == 2
    if is_pair:
        return answer
    return answer, None


def as_array(values: Any) -> Array:
    """Take an array, a list or a torch tensor."""
    if hasattr(values, "detach"):  # a torch tensor, which may be on a GPU or need gradients
        values = values.detach().cpu().double().numpy()
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"it gave a {type(values).__name__} that is not an array of numbers") from None


def are_probabilities(values: Array) -> bool:
    if not (np.isfinite(values).all() and (values >= 0).all()):
        return False
    return bool(np.all(np.abs(values.sum(axis=-1) - 1) <= _SUM_TOLERANCE))


def normalized(values: Array) -> Array:
    """Scale each row to add up to 1. A row of zeros makes all classes equally likely."""
    values = np.where(values.any(axis=1, keepdims=True), values, 1.0)
    return values / values.sum(axis=1, keepdims=True)

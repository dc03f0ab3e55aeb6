"""A user's own classifier as a `Predictor`: a function, a torch module, a scikit-learn estimator or an array."""

import inspect
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError, about
from fiberhil.core.units import Array
from fiberhil.core.user_code import one_line
from fiberhil.datasets.store import Batch, Dataset
from fiberhil.diagnosis.learning.predictors import UNKNOWN, Predictions, Predictor, median_time_ms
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
_BATCH_SIZE = 512
# Probabilities in half precision, or rounded to three decimals, add up to 1 within this.
_SUM_TOLERANCE = 0.02

# The class of each column of a model's probabilities. If "unknown" is among them, a model may leave that column out.
Columns = tuple[str, ...]


class UserModelError(InputError):
    """The user's own code raised an error, which is this one's `__cause__`."""


def predictor_of(
    model: Any, name: str, datasets: Sequence[Dataset], split: str, classes: Sequence[str] = ()
) -> Predictor:
    """Wrap a user's classifier so that it can be scored.

    Parameters
    ----------
    model : function, torch module, fitted scikit-learn estimator, or array
        docs/how-to/scoring.md says what each is given, and what it returns.
    name : str
        Stands for it in results and messages.
    datasets, split
        What it will be scored on.
    classes : list of str, optional
        The classes of its columns. By default they are those of the first dataset, in the order that `y` numbers them.
    """
    columns = tuple(classes) or datasets[0].description.class_names
    known = tuple(name for name in columns if name != UNKNOWN)
    signature = Signature.of(datasets).updated(classes=known)
    if is_torch_module(model):
        return _of_torch_module(model, name, signature, columns)
    if is_estimator(model):
        return _of_estimator(model, name, signature, datasets[0])
    if callable(model):
        return BatchFunction(model, name, signature, columns, source=model)
    if isinstance(model, list | tuple) or hasattr(model, "__array__"):
        return StoredPredictions(model, name, signature, columns, datasets, split)
    raise InputError(
        f"{argument('model')} must be a trained model, a function, a torch module, a scikit-learn estimator "
        f"or an array of probabilities, and is a {type(model).__name__}"
    )


def is_torch_module(model: object) -> bool:
    torch = sys.modules.get("torch")  # if the user has not imported it, this is no module of torch's
    return torch is not None and isinstance(model, torch.nn.Module)


def is_estimator(model: object) -> bool:
    return hasattr(model, "predict_proba") or (hasattr(model, "fit") and hasattr(model, "predict"))


def is_function(model: object) -> bool:
    return callable(model) and not is_torch_module(model) and not is_estimator(model)


def is_fitted(estimator: Any) -> bool:
    """An object that only has `predict_proba`, and no `fit`, is ready as it is."""
    return hasattr(estimator, "classes_") or not hasattr(estimator, "get_params")


@contextmanager
def running(name: str, source: object, hint: str = "") -> Iterator[None]:
    """Turn an error of the user's code into one line. `hint` is added if the code asked for a missing key."""
    try:
        yield
    except Exception as error:
        message = f"{name} failed: {one_line(error, _file_of(source))}"
        if hint and isinstance(error, KeyError):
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
        hint = f"a batch holds only {', '.join(batch)}, since the other arrays may give the answer away"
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
            count = len(np.atleast_1d(_as_array(_split_answer(answer)[0])))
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
    given, given_unfamiliarity = _split_answer(answer)
    classes = [name for name in columns if name != UNKNOWN]
    if set(classes) <= set(getattr(given, "columns", ())):  # a data frame that names its classes
        given = given[[name for name in columns if name in given.columns]]
    probabilities = _as_array(given)
    if probabilities.shape not in ((count, len(classes)), (count, len(columns))):
        raise InputError(
            f"it gave the shape {probabilities.shape} for {count:,} samples, and must give {(count, len(classes))}: "
            f"a column for each of {', '.join(classes)}. If its classes are others, name them in {argument('classes')}"
        )
    if not _are_probabilities(probabilities):
        raise InputError(
            "it gave values that are not probabilities. Each must be a number from 0 to 1, and each row must add up "
            "to 1; apply a softmax to logits"
        )

    unfamiliarity = None
    if probabilities.shape[1] > len(classes):
        unfamiliarity = probabilities[:, columns.index(UNKNOWN)]
        probabilities = np.delete(probabilities, columns.index(UNKNOWN), axis=1)
    if given_unfamiliarity is not None:
        unfamiliarity = _as_array(given_unfamiliarity).ravel()
        if len(unfamiliarity) != count or np.isnan(unfamiliarity).any():
            raise InputError(f"its unfamiliarity must be one number for each of the {count:,} samples")
    return Predictions.of(_normalized(probabilities), unfamiliarity)


def _split_answer(answer: Any) -> tuple[Any, Any]:
    """Return the probabilities, and the unfamiliarities or None."""
    is_pair = isinstance(answer, tuple) and len(answer) == 2 and _as_array(answer[0]).ndim == 2
    if is_pair:
        return answer
    return answer, None


def _as_array(values: Any) -> Array:
    if hasattr(values, "detach"):  # a torch tensor, which may be on a GPU or need gradients
        values = values.detach().cpu().double().numpy()
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"it gave a {type(values).__name__} that is not an array of numbers") from None


def _are_probabilities(values: Array) -> bool:
    if not (np.isfinite(values).all() and (values >= 0).all()):
        return False
    return bool(np.all(np.abs(values.sum(axis=-1) - 1) <= _SUM_TOLERANCE))


def _normalized(values: Array) -> Array:
    """Scale each row to add up to 1. A row of zeros makes all classes equally likely."""
    values = np.where(values.any(axis=1, keepdims=True), values, 1.0)
    return values / values.sum(axis=1, keepdims=True)


def _of_torch_module(module: Any, name: str, signature: Signature, columns: Columns) -> Predictor:
    import torch

    first_parameter = next(module.parameters(), torch.zeros(()))
    takes_whole_batch = _first_argument(module.forward) == "batch"

    def as_tensor(values: Array) -> torch.Tensor:
        return torch.as_tensor(values, dtype=first_parameter.dtype, device=first_parameter.device)

    def predict(batch: Batch) -> Any:
        tensors = {key: as_tensor(values) for key, values in batch.items()}
        with _in_evaluation_mode(module), torch.no_grad():
            output, unfamiliarity = _split_answer(module(tensors if takes_whole_batch else tensors["x"]))
        if not _are_probabilities(_as_array(output)):
            output = output.double().softmax(dim=-1)  # they are logits, or log-probabilities
        return output if unfamiliarity is None else (output, unfamiliarity)

    predictor = BatchFunction(predict, name, signature, columns, source=module)
    predictor.parameters = sum(parameter.numel() for parameter in module.parameters())
    return predictor


def _first_argument(function: Callable[..., Any]) -> str | None:
    try:
        return next(iter(inspect.signature(function).parameters), None)
    except (TypeError, ValueError):  # a compiled module has no signature
        return None


@contextmanager
def _in_evaluation_mode(module: Any) -> Iterator[None]:
    """Switch off dropout and the updates of batch normalization, and then leave each layer as it was."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, was_training in modes:
            layer.training = was_training


def _of_estimator(estimator: Any, name: str, signature: Signature, dataset: Dataset) -> Predictor:
    if not is_fitted(estimator):
        raise InputError(f"{name} has not been fitted. Fit it first, or give it to `compare`, which fits it")
    labels = getattr(estimator, "classes_", signature.classes)
    with about(name):
        own_classes = [_class_name(label, dataset) for label in labels]

    def predict(batch: Batch) -> Array:
        table = _table_for(estimator, batch, dataset.description.feature_names)
        if hasattr(estimator, "predict_proba"):
            own_probabilities = np.asarray(estimator.predict_proba(table))
        else:
            own_probabilities = np.asarray(estimator.predict(table))[:, None] == np.asarray(labels)
        probabilities = np.zeros((len(table), len(signature.classes)))
        for own_column, class_name in enumerate(own_classes):
            if class_name in signature.classes:
                probabilities[:, signature.classes.index(class_name)] = own_probabilities[:, own_column]
        return _normalized(probabilities)

    return BatchFunction(predict, name, signature, signature.classes, source=estimator)


def _class_name(label: Any, dataset: Dataset) -> str:
    """An estimator may have been fitted on the classes' names, or on their numbers in the dataset."""
    if isinstance(label, str):
        return label
    names = dataset.description.class_names
    numbers = [str(number) for number in range(len(names))]
    return names[int(one_of("class number", f"{float(label):g}", numbers))]


def flattened(batch: Batch) -> Array:
    """Return `x` with a row for each sample, which is what a scikit-learn estimator is given."""
    return batch["x"].reshape(len(batch["x"]), -1)


def _table_for(estimator: Any, batch: Batch, feature_names: Sequence[str]) -> Any:
    """An estimator that was fitted on columns of `Dataset.to_frame` gets those columns."""
    if not hasattr(estimator, "feature_names_in_"):
        return flattened(batch)
    import pandas as pd

    columns = []
    for step in range(batch["x"].shape[1]):
        columns += [f"{feature}[{step}]" for feature in feature_names]
    frame = pd.DataFrame(flattened(batch), columns=columns)
    for name, values in batch.items():
        if name.startswith("meta/"):
            frame[name.replace("/", "_")] = values
    return frame[list(estimator.feature_names_in_)]

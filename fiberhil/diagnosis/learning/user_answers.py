"""Check what a user's classifier returns, and turn it into `Predictions`."""

from typing import Any

import numpy as np

from fiberhil.core.arguments import argument
from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.class_names import built_in_name
from fiberhil.diagnosis.learning.predictors import Predictions
from fiberhil.diagnosis.models.signature import UNKNOWN

# Probabilities in half precision add up to 1 within this, and so do a dozen that were rounded to two decimals.
_SUM_TOLERANCE = 0.06

# The class of each column of a model's probabilities. If "unknown" is among them, a model may leave that column out.
Columns = tuple[str, ...]


def checked_predictions(answer: Any, count: int, columns: Columns) -> Predictions:
    """Take what a user's model gave for `count` samples.

    That is their probabilities or their predicted classes, or a pair of those and their unfamiliarities.
    """
    given, given_unfamiliarity = split_answer(answer)
    probabilities = _probabilities(given, count, columns)

    unfamiliarity = None
    if UNKNOWN in columns and probabilities.shape[1] == len(columns):
        unfamiliarity = probabilities[:, columns.index(UNKNOWN)]
        probabilities = np.delete(probabilities, columns.index(UNKNOWN), axis=1)
    if given_unfamiliarity is not None:
        unfamiliarity = as_numbers(given_unfamiliarity).ravel()
        if len(unfamiliarity) != count or np.isnan(unfamiliarity).any():
            raise InputError(
                f"its unfamiliarity must be one number for each of the {count:,} samples, and not NaN"
            )
    return Predictions.of(normalized(probabilities), unfamiliarity)


def split_answer(answer: Any) -> tuple[Any, Any]:
    """Return the probabilities or classes, and the unfamiliarities or None."""
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        return answer, None
    first, second = answer
    # Two rows of probabilities are no pair, though each of them has one axis.
    has_probabilities = as_array(first).ndim == 2
    has_classes = _are_classes(as_array(first)) and as_array(second).dtype.kind == "f"
    if has_probabilities or (has_classes and isinstance(answer, tuple)):
        return first, second
    return answer, None


def as_array(values: Any) -> Array:
    """Take an array, a list, a pandas object or a torch tensor."""
    if hasattr(values, "detach"):  # a torch tensor, which may be on a GPU or need gradients
        values = values.detach().cpu()
        if values.is_floating_point():  # NumPy lacks some of torch's types
            values = values.double()
    try:
        return np.asarray(values)
    except (TypeError, ValueError, RuntimeError):
        raise _not_numbers(values) from None


def as_numbers(values: Any) -> Array:
    array = as_array(values)
    try:
        return array.astype(float, copy=False)
    except (TypeError, ValueError):
        raise _not_numbers(values) from None


def are_probabilities(values: Array) -> bool:
    """Tell whether every row holds numbers from 0 to 1 that add up to 1."""
    return bool(_rows_are_probabilities(values).all())


def normalized(values: Array) -> Array:
    """Scale each row to add up to 1. A row of zeros makes all classes equally likely."""
    values = np.where(values.any(axis=1, keepdims=True), values, 1.0)
    return values / values.sum(axis=1, keepdims=True)


def _not_numbers(values: Any) -> InputError:
    return InputError(f"it gave {values!r:.40}, which is not an array of numbers")


def _probabilities(given: Any, count: int, columns: Columns) -> Array:
    if given is None:
        raise InputError("it gave None; return a row of class probabilities for each sample")
    values = as_array(_in_order_of(columns, given))
    if _are_classes(values) and len(values) == count:
        return _certain_of(values, columns)

    probabilities = as_numbers(values if values.ndim else given)
    classes = [name for name in columns if name != UNKNOWN]
    if probabilities.shape not in ((count, len(classes)), (count, len(columns))):
        raise InputError(
            f"it gave the shape {probabilities.shape} for {count:,} samples, and must give {(count, len(classes))}: "
            f"a column for each of {', '.join(classes)}. If its classes are others, name them in {argument('classes')}"
        )
    _refuse_other_than_probabilities(probabilities)
    return probabilities


def _in_order_of(columns: Columns, given: Any) -> Any:
    """Put a data frame's columns in order by their names. One that names no class is taken as it stands."""
    header_of_class = {}
    for header in getattr(given, "columns", ()):
        name = built_in_name(header, columns) if isinstance(header, str) else None
        if name:
            header_of_class[name] = header
    if not header_of_class:
        return given
    missing = [name for name in columns if name not in (*header_of_class, UNKNOWN)]
    if missing:
        raise InputError(f"its data frame has columns for some classes, and none for {', '.join(missing)}")
    return given[[header_of_class[name] for name in columns if name in header_of_class]]


def _are_classes(values: Array) -> bool:
    """Tell whether an answer is one class for each sample, by name or by number."""
    if values.ndim != 1:
        return False
    if values.dtype.kind == "O":  # pandas keeps text as objects
        return all(isinstance(value, str) for value in values)
    return values.dtype.kind in "iuU"


def _certain_of(predicted: Array, columns: Columns) -> Array:
    """Return probabilities that give each sample's predicted class 1, and the others 0."""
    distinct, place_of_sample = np.unique(predicted, return_inverse=True)
    numbers = []
    for label in distinct.tolist():
        if isinstance(label, str):
            numbers.append(columns.index(one_of("class", label, columns)))
        elif 0 <= label < len(columns):
            numbers.append(label)
        else:
            raise InputError(
                f"it gave the class {label}, and the classes are numbered from 0 to {len(columns) - 1}"
            )
    return np.eye(len(columns))[numbers][place_of_sample]


def _rows_are_probabilities(values: Array) -> Array:
    with np.errstate(invalid="ignore"):  # infinities of both signs add up to NaN
        adds_up = np.abs(values.sum(axis=-1) - 1) <= _SUM_TOLERANCE
    return adds_up & (values >= 0).all(axis=-1)


def _refuse_other_than_probabilities(values: Array) -> None:
    is_good = _rows_are_probabilities(values)
    if is_good.all():
        return
    row = values[is_good.argmin()]
    if not np.isfinite(row).all():
        reason = "a row holds NaN or infinity"
    elif row.min() < 0:
        reason = f"a row holds {row.min():.3g}. If they are logits, apply a softmax"
    else:
        reason = f"a row adds up to {row.sum():.3g}, and must add up to 1"
    raise InputError(f"it gave values that are not probabilities: {reason}")

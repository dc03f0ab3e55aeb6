"""Tell which kind of classifier a user has given: a function, a torch module, a scikit-learn estimator or an array."""

import difflib
from collections.abc import Sequence
from typing import Any

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.faults import AMPLIFIER_CLASSES, FIBER_CLASSES
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning import estimators, torch_modules
from fiberhil.diagnosis.learning.functions import BatchFunction, StoredPredictions
from fiberhil.diagnosis.learning.predictors import Predictor
from fiberhil.diagnosis.models.signature import UNKNOWN, Signature

_NEARLY_THE_SAME = 0.8  # a letter or two differ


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
    columns = datasets[0].description.class_names
    if classes:
        columns = _as_the_datasets_spell(classes, datasets)
    known = tuple(name for name in columns if name != UNKNOWN)
    if len({dataset.description.feature_names for dataset in datasets}) > 1:
        raise InputError(
            f"the datasets have different features, so {name} cannot take them all; score each by itself"
        )
    signature = Signature.of(datasets).updated(classes=known)
    if torch_modules.is_torch_module(model):
        return torch_modules.predictor_of(model, name, signature, columns)
    if estimators.is_unfitted(model):
        raise InputError(f"{name} has not been fitted. Fit it first, or give it to `compare`, which fits it")
    if estimators.is_estimator(model):
        return estimators.predictor_of(model, name, signature, columns)
    if callable(model):
        return BatchFunction(model, name, signature, columns, source=model)
    if is_array(model):
        return StoredPredictions(model, name, signature, columns, datasets, split)
    raise InputError(
        f"{argument('model')} must be a trained model, a function, a torch module, a scikit-learn estimator "
        f"or an array of probabilities, and is a {type(model).__name__}"
    )


def _as_the_datasets_spell(classes: Sequence[str], datasets: Sequence[Dataset]) -> tuple[str, ...]:
    """A model may know classes that the datasets lack. But a misspelt name would leave a class out of the score."""
    spellings: dict[str, str] = {}
    for dataset in datasets:
        spellings |= {fold(name): name for name in dataset.description.class_names}
    columns = tuple(spellings.get(fold(name), name) for name in classes)
    unnamed = [name for name in spellings.values() if name not in columns]
    for name in columns:
        is_a_known_class = name in (*spellings.values(), *AMPLIFIER_CLASSES, *FIBER_CLASSES, UNKNOWN)
        similar = difflib.get_close_matches(name, unnamed, n=1, cutoff=_NEARLY_THE_SAME)
        if similar and not is_a_known_class:
            raise InputError(f"the data has no class {name!r}; did you mean {similar[0]!r}?")
    return columns


def is_array(model: object) -> bool:
    return isinstance(model, list | tuple) or hasattr(model, "__array__")


def is_function(model: object) -> bool:
    return callable(model) and not torch_modules.is_torch_module(model) and not estimators.is_estimator(model)

"""A user's scikit-learn estimator as a `Predictor`, and fitting one for a comparison."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.datasets.class_names import built_in_name
from fiberhil.datasets.contents import Batch
from fiberhil.diagnosis.learning.functions import BatchFunction, inputs_of, running
from fiberhil.diagnosis.learning.predictors import Predictor
from fiberhil.diagnosis.learning.user_answers import normalized
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature


def is_estimator(model: object) -> bool:
    return hasattr(model, "predict_proba") or (hasattr(model, "fit") and hasattr(model, "predict"))


def is_unfitted(model: object) -> bool:
    """An object that has `predict_proba`, and lacks the rest of scikit-learn's interface, is ready as it is."""
    return is_estimator(model) and hasattr(model, "get_params") and not hasattr(model, "classes_")


def predictor_of(
    estimator: Any, name: str, signature: Signature, numbered_classes: Sequence[str]
) -> Predictor:
    """Wrap a fitted estimator. Its labels are the names of classes, or their numbers in `numbered_classes`."""
    labels = getattr(estimator, "classes_", signature.classes)
    own_classes = [_class_name(label, name, numbered_classes) for label in labels]
    if not set(own_classes) & set(signature.classes):
        raise InputError(
            f"{name} knows none of the dataset's classes, which are {', '.join(signature.classes)}"
        )

    def predict(batch: Batch) -> Array:
        table = _table_for(estimator, batch, signature.features)
        if hasattr(estimator, "predict_proba"):
            own_probabilities = np.asarray(estimator.predict_proba(table))
        else:
            own_probabilities = np.asarray(estimator.predict(table))[:, None] == np.asarray(labels)
        probabilities = np.zeros((len(table), len(signature.classes)))
        for own_column, class_name in enumerate(own_classes):
            if class_name in signature.classes:
                probabilities[:, signature.classes.index(class_name)] += own_probabilities[:, own_column]
        return normalized(probabilities)

    return BatchFunction(predict, name, signature, signature.classes, source=estimator)


def fitted(estimator: Any, name: str, train: Samples, seed: int) -> Predictor:
    """Fit a copy of an estimator, with every `random_state` in it set to the seed."""
    from sklearn.base import clone

    x = np.concatenate([_flattened(batch) for batch in inputs_of(train)])
    started_s = time.perf_counter()
    with running(name, estimator):
        copy = clone(estimator)
        seed_keys = [key for key in copy.get_params() if key.rpartition("__")[2] == "random_state"]
        copy.set_params(**dict.fromkeys(seed_keys, seed % 2**32))
        copy.fit(x, train.y)
    predictor = predictor_of(copy, name, train.signature, train.signature.classes)
    predictor.training_s = time.perf_counter() - started_s
    return predictor


def _class_name(label: Any, name: str, numbered_classes: Sequence[str]) -> str:
    if isinstance(label, str):
        return built_in_name(label, numbered_classes) or label
    if label not in range(len(numbered_classes)):
        raise InputError(
            f"{name} has the class {label}, and the dataset numbers its classes from 0 to {len(numbered_classes) - 1}"
        )
    return numbered_classes[int(label)]


def _flattened(batch: Batch) -> Array:
    return batch["x"].reshape(len(batch["x"]), -1)


def _table_for(estimator: Any, batch: Batch, feature_names: Sequence[str]) -> Any:
    """Return `x` with a row for each sample. An estimator that was fitted on `Dataset.to_frame` gets its columns."""
    if not hasattr(estimator, "feature_names_in_"):
        return _flattened(batch)
    import pandas as pd

    columns = []
    for step in range(batch["x"].shape[1]):
        columns += [f"{feature}[{step}]" for feature in feature_names]
    frame = pd.DataFrame(_flattened(batch), columns=columns)
    for name, values in batch.items():
        if name.startswith("meta/"):
            frame[name.replace("/", "_")] = values
    return frame[list(estimator.feature_names_in_)]

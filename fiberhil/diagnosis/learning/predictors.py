"""The one interface through which any classifier is scored, and its form for fiberhil's own models."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Classifier
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature

_LATENCY_REPEATS = 15


class Predictions(NamedTuple):
    probabilities: Array  # (samples, classes)
    unfamiliarity: Array  # higher for a sample of no known class

    @classmethod
    def of(cls, probabilities: Array, unfamiliarity: Array | None = None) -> "Predictions":
        """A model with no measure of its own is taken to find a sample unfamiliar when no class is likely."""
        if unfamiliarity is None:
            unfamiliarity = 1 - probabilities.max(axis=1)
        return cls(probabilities, unfamiliarity)

    @classmethod
    def joined(cls, pieces: list["Predictions"]) -> "Predictions":
        probabilities = np.concatenate([piece.probabilities for piece in pieces])
        unfamiliarity = np.concatenate([piece.unfamiliarity for piece in pieces])
        return cls(probabilities, unfamiliarity)

    def of_rows(self, rows: Array) -> "Predictions":
        return Predictions(self.probabilities[rows], self.unfamiliarity[rows])


class Predictor(ABC):
    """Anything that gives class probabilities for the samples of a dataset.

    Attributes
    ----------
    signature : the samples that it takes, and its classes in the order of its columns.
    unknown_above : the unfamiliarity above which it says "unknown", if it ever does.
    parameters, training_s : None where they are not known.
    """

    name: str
    signature: Signature
    unknown_above: float | None = None
    parameters: int | None = None
    training_s: float | None = None

    @abstractmethod
    def predict(self, samples: Samples) -> Predictions:
        """Return the predictions for all the samples, in their order."""

    @abstractmethod
    def latency_ms(self, samples: Samples) -> float:
        """Return the time that one of these samples takes by itself, preprocessing included."""


class OurModel(Predictor):
    """One of fiberhil's own classifiers."""

    def __init__(self, model: Classifier) -> None:
        self.model = model
        self.name = model.name
        self.signature = model.signature
        self.unknown_above = model.unknown_above
        self.parameters = model.parameters
        self.training_s = model.provenance.get("training_s")

    def predict(self, samples: Samples) -> Predictions:
        # The default measure would run the model a second time, only to get the same probabilities.
        has_own_measure = type(self.model).unfamiliarity is not Classifier.unfamiliarity
        pieces = []
        for labelled in samples.blocks():
            block = labelled.without_labels()
            unfamiliarity = self.model.unfamiliarity(block) if has_own_measure else None
            pieces.append(Predictions.of(self.model.probabilities(block), unfamiliarity))
        predictions = Predictions.joined(pieces)
        if not np.isfinite(predictions.probabilities).all():
            raise InputError(
                f"{self.name} gives no probabilities for these samples; its weights may be damaged"
            )
        return predictions

    def latency_ms(self, samples: Samples) -> float:
        block = next(samples.at_most(1).blocks()).without_labels()
        return median_time_ms(lambda: self.model.probabilities(block))


def median_time_ms(work: Callable[[], object]) -> float:
    times_s = []
    for _ in range(_LATENCY_REPEATS):
        started_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - started_s)
    return 1e3 * float(np.median(times_s))

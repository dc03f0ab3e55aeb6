"""Train one model, on datasets or on a stream."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.datasets.splits import SplitShares
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.streaming import Mixture
from fiberhil.diagnosis.learning.leaks import KEEPS_RECORD
from fiberhil.diagnosis.models import make_model
from fiberhil.diagnosis.models.base import Classifier, Model, Run
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import ANY_LENGTH, Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tabular import ClassicalModel
from fiberhil.diagnosis.models.trained_on import TrainedOn

# A model has learnt something if, on so many validation samples, it gains on chance by this share of the way to no
# errors, and by so many standard errors.
_CHECKED_SAMPLES = 1000
_LEAST_GAIN = 0.1
_LEAST_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class TrainingData:
    """The two splits that training may see. The test split is not among them."""

    train: Samples | StreamedSamples
    validation: Samples

    @classmethod
    def of(
        cls,
        datasets: Sequence[Dataset],
        signature: Signature | None = None,
        shares: SplitShares | None = None,
        model: str = "MODEL",
    ) -> "TrainingData":
        """Return the splits of some datasets. The parameters are those of `Samples`."""
        signature = signature or Signature.of(datasets)
        train = Samples(datasets, signature, "train", shares, model)
        validation = Samples(datasets, signature, "validation", shares, model)
        paths = ", ".join(str(dataset.path) for dataset in datasets)
        names_classes = signature.steps != ANY_LENGTH
        if names_classes and len(np.unique(train.y)) < 2:
            raise InputError(f"the training split of {paths} holds fewer than two classes")
        if not len(train):
            raise InputError(f"the training split of {paths} is empty")
        return cls(train, validation)

    @classmethod
    def streamed(cls, mixture: Mixture, signature: Signature, model: str, workers: int) -> "TrainingData":
        """Return the samples of recipes. Those to train on are simulated when they are needed."""
        train = StreamedSamples(mixture, signature, model, workers)
        if signature.steps != ANY_LENGTH and np.count_nonzero(train.class_counts()) < 2:
            raise InputError(f"the {len(train):,} samples of this stream hold fewer than two classes")
        return cls(train, train.validation())


def train(name: str, data: TrainingData, run: Run | None = None, **settings: Any) -> Model:
    """Return a new model, trained. Keywords change its settings."""
    return _fit(make_model(name, data.train.signature, **settings), data, run or Run())


def fine_tune(start: Model, data: TrainingData, run: Run | None = None, **settings: Any) -> Model:
    """Return a copy of a trained network, trained further. It keeps its preprocessing."""
    if isinstance(start, ClassicalModel):
        raise InputError(
            f"{start.name} cannot be trained further; train it anew on all the datasets together"
        )
    inputs = getattr(start.settings, "inputs", None)
    if settings.get("inputs", inputs) != inputs:
        raise InputError(f"{start.name} was trained with inputs = {inputs}, and cannot go on with others")
    model = make_model(start.name, start.signature, **start.settings.model_dump() | settings)
    try:
        model.load(copy.deepcopy(start.weights()))
    except RuntimeError:
        raise InputError(
            "these settings change the network's shape, so it cannot start from the saved weights"
        ) from None
    _fit(model, data, run or Run())
    model.provenance["started_from"] = start.provenance
    model.trained_on = TrainedOn.joined([start.trained_on, model.trained_on])
    return model


def _fit(model: Model, data: TrainingData, run: Run) -> Model:
    started_s = time.perf_counter()
    model.fit(data.train, data.validation, run)
    # Where the epochs are timed, their times are used, since those add up across a resumption.
    seconds = sum(epoch.get("seconds", 0) for epoch in model.history)
    if not seconds:
        seconds = time.perf_counter() - started_s
    model.provenance = {
        "data": data.train.provenance(),
        "seed": run.seed,
        "training_s": round(seconds, 3),
        "class_counts": data.train.class_counts(),
        KEEPS_RECORD: True,
    }
    if isinstance(data.train, Samples):  # a stream's links and units are in no dataset
        model.trained_on = TrainedOn.of(data.train)
    return model


class NearChance(NamedTuple):
    """A model's validation accuracy, and that of always naming the commonest class."""

    accuracy: float
    chance: float


def near_chance(model: Model, data: TrainingData) -> NearChance | None:
    """Return a classifier's accuracy and that of chance, if the first is hardly better."""
    samples = data.validation.at_most(_CHECKED_SAMPLES)
    if not (isinstance(model, Classifier) and len(samples)):
        return None
    accuracy = float(np.mean(model.score(samples).argmax(axis=1) == samples.y))
    chance = np.bincount(samples.y).max() / len(samples)
    standard_error = np.sqrt(chance * (1 - chance) / len(samples))
    margin = max(_LEAST_GAIN * (1 - chance), _LEAST_STANDARD_ERRORS * standard_error)
    if accuracy >= chance + margin:
        return None
    return NearChance(accuracy, chance)

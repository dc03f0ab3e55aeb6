"""The one interface that every model has."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fiberhil.core.config import Config
from fiberhil.core.errors import InputError
from fiberhil.core.trace import Trace
from fiberhil.core.units import Array
from fiberhil.core.values import json_ready
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tracenet.detections import Detection
from fiberhil.diagnosis.models.trained_on import TrainedOn

if TYPE_CHECKING:
    import pandas as pd

Weights = dict[str, Array]
Epoch = dict[str, float]
# In a cross-entropy, a probability of 0 counts as this. Keras does the same, and the papers measured with Keras.
LEAST_PROBABILITY = 1e-7


@dataclass
class Run:
    """How one training is carried out.

    Attributes
    ----------
    checkpoint : a file that lets it resume.
    on_samples : is told of the samples that have just been trained on, and of those that a checkpoint holds.
    workers : processes that make the samples and the network's inputs. 1 is the training process itself.
    cuda_graph : capture a network's step as a CUDA graph.
    """

    seed: int = 0
    device: str = "auto"
    checkpoint: Path | None = None
    on_epoch: Callable[[Epoch], None] = field(default=lambda epoch: None)
    on_samples: Callable[[int], None] = field(default=lambda count: None)
    workers: int = 1
    cuda_graph: bool = False


class Model(ABC):
    """A model with its preprocessing. All that it has learnt is a set of named arrays."""

    def __init__(self, name: str, signature: Signature, settings: Config) -> None:
        self.name, self.signature, self.settings = name, signature, settings
        self.provenance: dict[str, Any] = {}
        self.history: list[Epoch] = []
        self.trained_on = TrainedOn()

    @abstractmethod
    def fit(self, train: Samples | StreamedSamples, validation: Samples, run: Run) -> None:
        """Learn from `train`, preprocessing included. `validation` may only decide when to stop.

        A model that needs all its samples at once gets them with `train.at_most`.
        """

    @abstractmethod
    def validation_loss(self, validation: Samples) -> float:
        """Return what tuning makes small, after `fit` with these samples."""

    @abstractmethod
    def check(self) -> None:
        """Raise `ValueError` if the weights that were loaded give no usable answer."""

    @abstractmethod
    def weights(self) -> Weights: ...

    @abstractmethod
    def load(self, weights: Weights) -> None: ...

    @property
    @abstractmethod
    def parameters(self) -> int | None:
        """How many numbers were learnt; None before training, where that depends on the data."""

    def __repr__(self) -> str:
        sources = ", ".join(
            f"{one['samples']:,} samples of {one['file']}" for one in self.provenance.get("data", ())
        )
        return f"Model({self.name}, for {self.signature.kind}, trained on {sources or 'nothing'})"

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each epoch or round of training."""
        import pandas as pd

        return pd.DataFrame(self.history)

    def to_dict(self) -> dict[str, Any]:
        """Return what the model is and how it was trained, without its weights."""
        facts: dict[str, Any] = {
            "model": self.name,
            "parameters": self.parameters,
            "signature": self.signature.model_dump(),
        }
        facts |= {
            "settings": self.settings.model_dump(),
            "provenance": self.provenance,
            "history": self.history,
        }
        return json_ready(facts)


class Detector(Model):
    """A model that finds the events of a whole trace."""

    @abstractmethod
    def detect(self, trace: Trace) -> Detection:
        """Take a trace that states its pulse width."""


class Classifier(Model):
    """A model that gives each sample a probability for each class.

    Attributes
    ----------
    unknown_above : float or None
        The `unfamiliarity` above which the model says that a sample is of no class that it knows.
        With None, it never says so.
    """

    unknown_above: float | None = None

    @abstractmethod
    def probabilities(self, block: Block) -> Array:
        """Return (samples, classes)."""

    @abstractmethod
    def embedding(self, block: Block) -> Array:
        """Return what the last step of the model sees of each sample."""

    def unfamiliarity(self, block: Block) -> Array:
        """Return a number for each sample that is higher for a sample of no known class.

        Unless a model has a better measure, this is one minus the highest probability.
        """
        return 1 - self.probabilities(block).max(axis=1)

    def validation_loss(self, validation: Samples) -> float:
        return cross_entropy(self.score(validation), validation.y)

    def check(self) -> None:
        blank = np.zeros((2, self.signature.steps, len(self.signature.features)))
        with np.errstate(all="ignore"):
            answer = self.predict(blank, np.zeros(2), span_db=blank[:, 0] + 1, reference=blank)
        if not (np.all(answer >= 0) and np.allclose(answer.sum(axis=1), 1)):
            raise ValueError("it gives no probabilities")

    def predict(
        self,
        x: Array,
        snr_db: Array | None = None,
        *,
        span_db: Array | None = None,
        reference: Array | None = None,
    ) -> Array:
        """Return the probabilities of unscaled samples, (samples, steps, features) or (samples, steps).

        Where its `signature` takes them, a model does better with each trace window's `span_db`, or with a
        `reference` of healthy polls, (samples, polls, features), and warns if they are left out.
        """
        x = np.asarray(x, np.float32)
        steps, features = self.signature.steps, len(self.signature.features)
        if (*x.shape[1:], 1)[:2] != (steps, features) or x.ndim > 3 or not np.isfinite(x).all():
            raise InputError(
                f"x has the shape {x.shape}; {self.name} takes finite samples of {steps} x {features}"
            )
        snr_db = np.full(len(x), np.nan) if snr_db is None else np.asarray(snr_db, float)
        spans_db, means = np.full((2, len(x), features), np.nan, np.float32)
        if self.signature.takes_span:
            spans_db[:] = self._given("span_db", span_db, x, features).mean(axis=1)
        if self.signature.takes_reference:
            means[:] = self._given("reference", reference, x, features).mean(axis=1)
        return self.probabilities(
            Block(x.reshape(len(x), steps, features), np.zeros(len(x), int), snr_db, spans_db, means)
        )

    def _given(self, name: str, values: Array | None, x: Array, features: int) -> Array:
        if values is None:
            warnings.warn(
                f"{self.name} was trained with each sample's {name}, and is less sure without", stacklevel=3
            )
            return np.full((len(x), 1, features), np.nan)
        values = np.asarray(values, np.float32)
        if values.shape[:1] != x.shape[:1] or (values.shape[-1] if values.ndim > 1 else 1) != features:
            raise InputError(
                f"{name} has the shape {values.shape}; it needs {len(x)} samples of {features} features"
            )
        return values.reshape(len(x), -1, features)

    def score(self, samples: Samples) -> Array:
        """Return the probabilities of all samples, in order."""
        return np.concatenate([self.probabilities(block) for block in samples.blocks()])


def cross_entropy(probabilities: Array, y: Array) -> float:
    """Return the mean of minus the natural logarithm of each sample's probability for its true class."""
    return float(-np.log(probabilities[np.arange(len(y)), y].clip(LEAST_PROBABILITY)).mean())


def in_pieces(function: Callable[[Array], Array], x: Array, size: int) -> Array:
    """Apply a function to so many rows at a time, to bound its memory."""
    return np.concatenate([function(x[start : start + size]) for start in range(0, len(x), size)])

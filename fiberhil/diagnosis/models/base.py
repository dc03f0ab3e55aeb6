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
    checkpoint : a file that lets the training resume.
    on_epoch : is called with each epoch's row of the history.
    on_samples : is called with how many samples have just been trained on, or were found in a checkpoint.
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
    """A model with its preprocessing. All that it has learnt is a set of named arrays.

    Attributes
    ----------
    signature : the samples that it takes, and its classes.
    provenance : the data, the seed and the time of its training.
    history : a row of losses for each epoch or round.
    trained_on : the links or units and the samples that it has seen, which its scores leave out.
    """

    def __init__(self, name: str, signature: Signature, settings: Config) -> None:
        self.name = name
        self.signature = signature
        self.settings = settings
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
    def weights(self) -> Weights:
        """Return all that was learnt, to be saved."""

    @abstractmethod
    def load(self, weights: Weights) -> None:
        """Take what `weights` returned."""

    @property
    @abstractmethod
    def parameters(self) -> int | None:
        """How many numbers were learnt; None before training, where that depends on the data."""

    def __repr__(self) -> str:
        described = []
        for source in self.provenance.get("data", ()):
            described.append(f"{source['samples']:,} samples of {source['file']}")
        sources = ", ".join(described)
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
        """Return the probabilities of some samples, as (samples, classes) in the order of `signature.classes`.

        Parameters
        ----------
        x : array
            (samples, steps, features) or (samples, steps), as a dataset stores it.
        snr_db : array, optional
            [dB] Each window's SNR. The two-stage models need it.
        span_db : array, optional
            [dB] Each trace window's range, from its lowest level to its highest.
        reference : array, optional
            (samples, polls, features): healthy polls of each sample's amplifier.

        A model that was trained with spans or references is less accurate without them, and warns if they are left out.
        """
        return self.probabilities(self._block_of(x, snr_db, span_db, reference))

    def is_unknown(
        self,
        x: Array,
        snr_db: Array | None = None,
        *,
        span_db: Array | None = None,
        reference: Array | None = None,
    ) -> Array:
        """Return for each sample whether the model takes it to be of no class that it knows.

        The parameters are those of `predict`. Only a model that has a threshold, `unknown_above`, can say so.
        """
        if self.unknown_above is None:
            raise InputError(
                f"{self.name} cannot say that a sample is unknown; window-ensemble and telemetry-ensemble can"
            )
        return self.unfamiliarity(self._block_of(x, snr_db, span_db, reference)) > self.unknown_above

    def _block_of(
        self, x: Array, snr_db: Array | None, span_db: Array | None, reference: Array | None
    ) -> Block:
        x = self._checked_samples(x)
        samples, _, features = x.shape
        spans_db = np.full((samples, features), np.nan, np.float32)
        references = spans_db.copy()
        if self.signature.takes_span:
            spans_db = self._checked_extra("span_db", span_db, samples).mean(axis=1)
        if self.signature.takes_reference:
            references = self._checked_extra("reference", reference, samples).mean(axis=1)
        if snr_db is None:
            snr_db = np.full(samples, np.nan)
        no_labels = np.zeros(samples, int)
        return Block(x, no_labels, np.asarray(snr_db, float), spans_db, references)

    def _checked_samples(self, x: Array) -> Array:
        x = np.asarray(x, np.float32)
        steps = self.signature.steps
        features = len(self.signature.features)
        samples = x[..., None] if x.ndim == 2 else x
        if samples.shape[1:] != (steps, features) or not np.isfinite(x).all():
            raise InputError(
                f"x has the shape {x.shape}; {self.name} takes finite samples of {steps} x {features}"
            )
        return samples

    def _checked_extra(self, name: str, values: Array | None, samples: int) -> Array:
        """Return spans or references as (samples, polls or 1, features). Those that were left out are NaN."""
        features = len(self.signature.features)
        if values is None:
            warnings.warn(
                f"{self.name} was trained with each sample's {name}, and is less accurate without",
                stacklevel=4,
            )
            return np.full((samples, 1, features), np.nan, np.float32)
        values = np.asarray(values, np.float32)
        given_features = values.shape[-1] if values.ndim > 1 else 1
        if values.shape[:1] != (samples,) or given_features != features:
            raise InputError(
                f"{name} has the shape {values.shape}; it needs {samples} samples of {features} features"
            )
        return values.reshape(samples, -1, features)

    def score(self, samples: Samples) -> Array:
        """Return the probabilities of all samples, in order."""
        return np.concatenate([self.probabilities(block) for block in samples.blocks()])


def cross_entropy(probabilities: Array, y: Array) -> float:
    """Return the mean of minus the natural logarithm of each sample's probability for its true class."""
    return float(-np.log(probabilities[np.arange(len(y)), y].clip(LEAST_PROBABILITY)).mean())


def in_pieces(function: Callable[[Array], Array], x: Array, size: int) -> Array:
    """Apply a function to so many rows at a time, to bound its memory."""
    return np.concatenate([function(x[start : start + size]) for start in range(0, len(x), size)])

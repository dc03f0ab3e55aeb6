"""What our two ensembles share: boosted trees and small networks, whose probabilities are averaged.

The two kinds of member make different mistakes. Trees find sharp limits, and networks find smooth shapes.
Where they disagree, as on an instrument that neither has met, the average is less confident, as it should be.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fiberhil.core.config import Config, within
from fiberhil.core.cores import FEW_THREADS, threads_at_most
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Run, Weights, in_pieces
from fiberhil.diagnosis.models.classical.boosting import BoostingModel
from fiberhil.diagnosis.models.optimizing import Labelled, Stepper, batches, one_cycle_in_epoch
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.scaling import Inputs
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tabular import ClassicalModel

# The networks are given this many samples at a time, which bounds the memory. Such a batch is called a piece.
PIECE_SAMPLES = 2048
_TREES_PREFIX = "trees/"
_NETWORKS_PREFIX = "networks/"


class EnsembleSettings(Config):
    search: ClassVar[dict[str, Any]] = {"learning_rate": (1e-3, 1e-2), "weight_decay": (0.01, 3.0)}

    inputs: Inputs = "physical"  # "plain" leaves out a window's range in dB, and the reference
    networks: Annotated[int, within(1, 32)] = 3
    epochs: Annotated[int, within(1, 100_000)] = 20
    batch_size: Annotated[int, within(1, 65_536)] = 128
    learning_rate: Annotated[float, within(1e-7, 1)] = 4e-3  # at the peak of the one-cycle schedule
    weight_decay: Annotated[float, within(0, 10)] = 0.1
    # The threshold for "unknown" is set so that this share of the validation samples lies above it.
    false_unknown_share: Annotated[float, within(0, 0.5)] = 0.05
    max_samples: Annotated[int, within(10, 10**9)] = 250_000  # all of them are held in memory


class Ensemble(ClassicalModel):
    """A subclass supplies the trees, the networks, and the measure of how unfamiliar a sample is."""

    settings: EnsembleSettings

    def __init__(
        self, name: str, signature: Signature, settings: EnsembleSettings, trees: BoostingModel
    ) -> None:
        super().__init__(name, signature, settings)
        self.trees = trees
        with torch.device("meta"):  # no memory until it is trained, or weights of its shape are loaded
            self.networks = self.new_networks()

    @abstractmethod
    def new_networks(self) -> nn.ModuleDict:
        """Return every network, untrained. Those that predict the class are under the key "classifiers"."""

    @abstractmethod
    def fit_networks(self, train: Block, rng: np.random.Generator) -> None:
        """Train the networks. The trees are already fitted."""

    @abstractmethod
    def classifier_inputs(self, block: Block) -> Tensor:
        """Return the input of the networks that predict the class."""

    @abstractmethod
    def unfamiliarity_of_piece(self, block: Block) -> Tensor:
        """Return a score for each of at most `PIECE_SAMPLES` samples. It is high if no known class fits."""

    @property
    def classifiers(self) -> list[nn.Module]:
        return list(self.networks["classifiers"].children())

    def fit(self, train: Samples | StreamedSamples, validation: Samples, run: Run) -> None:
        samples = train.at_most(self.settings.max_samples, run.seed)
        self.trees.fit(samples, validation, run)
        self.history = self.trees.history

        rng = np.random.default_rng(run.seed)
        torch.manual_seed(run.seed)
        self.networks = self.new_networks()
        with threads_at_most(FEW_THREADS):
            self.fit_networks(samples.read_all().partly_hidden(rng), rng)
        self.networks.eval()

        known = validation if len(validation) else samples
        known = known.at_most(self.settings.max_samples, run.seed)
        scores = self.unfamiliarity(known.read_all())
        self.unknown_above = float(np.quantile(scores, 1 - self.settings.false_unknown_share))

    def train_network(
        self, network: nn.Module, samples_of_epoch: Callable[[], Labelled], rng: np.random.Generator
    ) -> None:
        """Train a network that classifies, with one cycle of the learning rate over all the epochs."""
        settings = self.settings
        stepper = Stepper(
            network, settings.learning_rate, settings.weight_decay, bfloat16=True, cuda_graph=False
        )
        for epoch in range(settings.epochs):
            x, y = samples_of_epoch()
            order = torch.from_numpy(rng.permutation(len(y)))
            epoch_batches = list(batches([Labelled(x[order], y[order])], settings.batch_size))
            stepper.train_epoch(epoch_batches, self.learning_rates(epoch, len(epoch_batches)))

    def learning_rates(self, epoch: int, steps: int) -> Array:
        """Return the learning rate of each step of an epoch, which counts from 0."""
        return self.settings.learning_rate * one_cycle_in_epoch(epoch, self.settings.epochs, steps)

    def probabilities(self, block: Block) -> Array:
        network_mean = _apply_in_pieces(self._mean_of_classifiers, block)
        network_mean /= network_mean.sum(axis=1, keepdims=True)  # they were summed in single precision
        return (network_mean + self.trees.probabilities(block)) / 2

    def _mean_of_classifiers(self, block: Block) -> Tensor:
        inputs = self.classifier_inputs(block)
        answers = [classifier(inputs).softmax(dim=1) for classifier in self.classifiers]
        return torch.stack(answers).mean(dim=0)

    def unfamiliarity(self, block: Block) -> Array:
        return _apply_in_pieces(self.unfamiliarity_of_piece, block)

    def embedding(self, block: Block) -> Array:
        return self.trees.embedding(block)

    @property
    def parameters(self) -> int | None:
        if self.trees.parameters is None:
            return None
        return self.trees.parameters + sum(parameter.numel() for parameter in self.networks.parameters())

    def weights(self) -> Weights:
        weights = {"unknown_above": np.array([self.unknown_above], float)}
        for name, array in self.trees.weights().items():
            weights[_TREES_PREFIX + name] = array
        for name, tensor in self.networks.state_dict().items():
            weights[_NETWORKS_PREFIX + name] = tensor.numpy()
        return weights

    def load(self, weights: Weights) -> None:
        self.unknown_above = float(weights["unknown_above"][0])
        self.trees.load(_with_prefix(weights, _TREES_PREFIX))
        arrays = _with_prefix(weights, _NETWORKS_PREFIX)
        tensors = {name: torch.tensor(array).float() for name, array in arrays.items()}
        self.networks.load_state_dict(tensors, assign=True)
        self.networks.eval()


def _with_prefix(weights: Weights, prefix: str) -> Weights:
    """Return the arrays whose names have this prefix, with the prefix removed from each name."""
    return {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}


def _apply_in_pieces(function: Callable[[Block], Tensor], block: Block) -> Array:
    """Apply `function` to `PIECE_SAMPLES` samples at a time, without gradients, and join the results."""

    def of_rows(rows: Array) -> Array:
        return function(block.rows(rows)).double().numpy()

    with torch.no_grad(), threads_at_most(FEW_THREADS):
        return in_pieces(of_rows, np.arange(len(block.y)), PIECE_SAMPLES)

"""What all neural models share: their settings, and training with early stopping and checkpoints."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fiberhil.core.config import Config, named, within
from fiberhil.core.cores import FEW_THREADS, threads_at_most
from fiberhil.core.errors import ConvergenceError, InputError
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Classifier, Epoch, Model, Run, Weights, cross_entropy, in_pieces
from fiberhil.diagnosis.models.checkpoints import (
    Checkpoint,
    State,
    copied,
    resume,
    save_checkpoint,
    set_learning_rate,
)
from fiberhil.diagnosis.models.devices import bytes_for_samples, pick_device
from fiberhil.diagnosis.models.feeds import Feed, feed_of, held_inputs
from fiberhil.diagnosis.models.optimizing import Stepper, batches, one_cycle_in_epoch
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.scaling import Inputs, scaling_for
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.streamed import StreamedSamples

# The networks pool a sample several times over, and their cost grows with its length.
MIN_STEPS = 8
MAX_STEPS = 2048
ACTIVATIONS = {"relu": nn.ReLU, "leaky-relu": nn.LeakyReLU, "selu": nn.SELU, "elu": nn.ELU, "tanh": nn.Tanh}
Activation = Annotated[str, named("activation", ACTIVATIONS)]
Width = Annotated[int, within(1, 4096)]
Depth = Annotated[int, within(1, 24)]
Dropout = Annotated[float, within(0, 0.9)]
_PIECE_SAMPLES = 512  # are scored at a time
# The scaling of a stream is fitted on its first samples. Of amplifier windows, a thousand of these are healthy.
_STREAMED_FOR_SCALING = 12_000
# Networks of 273,000 and 400,000 parameters trained twice as fast on 16 cores as on two. A smaller one's operations
# are too short to share among more than a few threads.
_PARAMETERS_FOR_MORE_THREADS = 250_000
_THREADS_A_MILLION_PARAMETERS = 8


class Network(Config):
    """A network's settings. docs/reference/models.md has those of the papers' own training."""

    # What `--tune` searches: a list of choices, or a range that is drawn evenly in its logarithm.
    search: ClassVar[dict[str, Any]] = {"learning_rate": (1e-4, 1e-2), "batch_size": [64, 128, 256, 512]}

    inputs: Inputs = "physical"
    epochs: Annotated[int, within(1, 100_000)] = 30
    batch_size: Annotated[int, within(1, 65_536)] = 64
    learning_rate: Annotated[float, within(1e-7, 1)] = 3e-3  # at the top of the cycle
    schedule: Annotated[str, named("schedule", ["one-cycle", "constant"])] = "one-cycle"
    weight_decay: Annotated[float, within(0, 10)] = 0.05
    bfloat16: bool = True  # while training, where the processor has instructions for it
    patience: Annotated[int, within(1, 100_000)] = 20  # epochs without a better validation loss
    # After so many such epochs, a constant learning rate is halved. With 0 it never is.
    halve_after: Annotated[int, within(0, 100_000)] = 0

    @abstractmethod
    def layers(self, steps: int, features: int, classes: int) -> tuple[nn.Module, nn.Linear]:
        """Return the body, which takes (batch, steps, features), and the last layer."""

    def build(self, name: str, signature: Signature) -> Model:
        if not MIN_STEPS <= signature.steps <= MAX_STEPS:
            raise InputError(
                f"{name} takes samples of {MIN_STEPS} to {MAX_STEPS} steps, not {signature.steps}"
            )
        return NeuralModel(name, signature, self)


class _Classifier(nn.Module):
    def __init__(self, settings: Network, signature: Signature) -> None:
        super().__init__()
        self.body, self.last = settings.layers(
            signature.steps, len(signature.features), len(signature.classes)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.body(x))


class NeuralModel(Classifier):
    settings: Network

    def __init__(self, name: str, signature: Signature, settings: Network) -> None:
        super().__init__(name, signature, settings)
        self.scaling = scaling_for(settings.inputs, signature)
        with torch.device("meta"):  # no memory until it is trained, or weights of its shape are loaded
            self.net = _Classifier(settings, signature)

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.net.parameters())

    @property
    def _threads(self) -> int:
        if self.parameters < _PARAMETERS_FOR_MORE_THREADS:
            return FEW_THREADS
        return _THREADS_A_MILLION_PARAMETERS * math.ceil(self.parameters / 1e6)

    def weights(self) -> Weights:
        return self.scaling.weights | {name: tensor.numpy() for name, tensor in copied(self.net).items()}

    def load(self, weights: Weights) -> None:
        layers = {}
        self.scaling.weights = {}
        for name, array in weights.items():
            if "." in name:  # as in "last.weight"; the scaling's names have no dot
                layers[name] = torch.tensor(array).float()
            else:
                self.scaling.weights[name] = array
        self.net.load_state_dict(layers, assign=True)

    def _apply(self, function: Callable[[Tensor], Tensor], block: Block) -> Array:
        def apply(rows: Array) -> Array:
            x = torch.tensor(self.scaling(block.rows(rows)), dtype=torch.float32)
            return function(x.to(self.net.last.weight.device)).cpu().numpy()

        self.net.eval()
        with torch.no_grad(), threads_at_most(self._threads):
            return in_pieces(apply, np.arange(len(block.y)), _PIECE_SAMPLES)

    def probabilities(self, block: Block) -> Array:
        return self._apply(lambda x: self.net(x).softmax(dim=1), block).astype(float)

    def embedding(self, block: Block) -> Array:
        return self._apply(self.net.body, block)

    def fit(self, train: Samples | StreamedSamples, validation: Samples, run: Run) -> None:
        """A model that is already trained goes on from its weights, and keeps its scaling."""
        device = pick_device(run.device)
        with threads_at_most(self._threads):
            if self.net.last.weight.is_meta:
                torch.manual_seed(run.seed)
                self.net = _Classifier(self.settings, self.signature)
                self._fit_scaling(train)
            self.net.to(device)
            feed = feed_of(train, self.signature, self.scaling, self.settings.epochs, run)
            with closing(feed):
                best = self._train(feed, self._validator(validation, device, run.workers), run)
        self.net.load_state_dict(best)
        self.net.cpu()

    def _fit_scaling(self, train: Samples | StreamedSamples) -> None:
        if isinstance(train, StreamedSamples):
            train = train.at_most(_STREAMED_FOR_SCALING)
        self.scaling.fit(train)

    def _train(self, feed: Feed, validate: Callable[[], Epoch], run: Run) -> State:
        """Train until the last epoch, or until it no longer improves. Returns the best epoch's weights."""
        settings = self.settings
        stepper = Stepper(
            self.net, settings.learning_rate, settings.weight_decay, settings.bfloat16, run.cuda_graph
        )
        checkpoint = Checkpoint(best=copied(self.net), history=[])
        if run.checkpoint and run.checkpoint.exists():
            checkpoint = resume(run.checkpoint, self.net, stepper.optimizer)
        best = checkpoint.best
        self.history = checkpoint.history
        for number, epoch in enumerate(self.history):
            run.on_samples(feed.counted(number))
            run.on_epoch(epoch)

        while len(self.history) < feed.epochs and self._stale_epochs() < settings.patience:
            number = len(self.history)
            started_s = time.perf_counter()
            epoch = {"epoch": number + 1, "loss": self._train_epoch(feed, stepper, run.seed)}
            if not math.isfinite(epoch["loss"]):
                raise ConvergenceError(f"training diverged in epoch {number + 1}; try a lower learning_rate")
            epoch |= validate()
            epoch["seconds"] = time.perf_counter() - started_s
            self.history.append(epoch)
            stale_epochs = self._stale_epochs()
            if not stale_epochs:
                best = copied(self.net)
            elif settings.halve_after and stale_epochs % settings.halve_after == 0:
                set_learning_rate(stepper.optimizer, float(stepper.optimizer.param_groups[0]["lr"]) / 2)
            if run.checkpoint:
                save_checkpoint(run.checkpoint, self.net, stepper.optimizer, Checkpoint(best, self.history))
            run.on_samples(feed.counted(number))
            run.on_epoch(epoch)
        return best

    def _train_epoch(self, feed: Feed, stepper: Stepper, seed: int) -> float:
        # Each epoch has its own seed, so a resumed run is the run that was never stopped.
        number = len(self.history)
        rng = np.random.default_rng([number, seed])
        torch.manual_seed(int(rng.integers(2**63)))
        rates = None
        if self.settings.schedule == "one-cycle":
            steps = math.ceil(feed.samples_an_epoch / self.settings.batch_size)
            rates = self.settings.learning_rate * one_cycle_in_epoch(number, feed.epochs, steps)
        return stepper.train_epoch(batches(feed.of_epoch(number, rng), self.settings.batch_size), rates)

    def _validator(self, validation: Samples, device: torch.device, workers: int) -> Callable[[], Epoch]:
        """Return what scores the network as it then is. Samples that fit are scaled once, and stay on the device."""
        if not len(validation):
            return lambda: {}
        held = None
        if validation.input_bytes <= bytes_for_samples(device):
            (held,) = held_inputs(validation, self.scaling, device, workers)

        def validate() -> Epoch:
            scores = self.score(validation) if held is None else self._probabilities_of_held(held)
            return {
                "validation_loss": cross_entropy(scores, validation.y),
                "validation_accuracy": float(np.mean(scores.argmax(axis=1) == validation.y)),
            }

        return validate

    @torch.no_grad()
    def _probabilities_of_held(self, x: Tensor) -> Array:
        self.net.eval()
        pieces = [self.net(piece).softmax(dim=1) for piece in torch.split(x, _PIECE_SAMPLES)]
        return torch.cat(pieces).cpu().numpy().astype(float)

    def _stale_epochs(self) -> int:
        """Count the epochs since the best. With no validation data, the training loss has to do."""
        losses = [epoch.get("validation_loss", epoch["loss"]) for epoch in self.history]
        if not losses:
            return 0
        return len(losses) - 1 - int(np.argmin(losses))

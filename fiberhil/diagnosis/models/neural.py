"""What all neural models share: standardization, and training with early stopping and checkpoints."""

import math
import time
from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fiberhil.core.config import Config, named, within
from fiberhil.core.errors import ConvergenceError, InputError
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Classifier, Model, Run, Weights, cross_entropy, in_pieces
from fiberhil.diagnosis.models.optimizing import (
    batches,
    copied,
    pick_device,
    resume,
    save_checkpoint,
    train_epoch,
)
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.signature import Signature

MIN_STEPS, MAX_STEPS = 8, 2048
ACTIVATIONS = {"relu": nn.ReLU, "leaky-relu": nn.LeakyReLU, "selu": nn.SELU, "elu": nn.ELU, "tanh": nn.Tanh}
Activation = Annotated[str, named("activation", ACTIVATIONS)]
Width = Annotated[int, within(1, 4096)]
Depth = Annotated[int, within(1, 24)]
Dropout = Annotated[float, within(0, 0.9)]
_PIECE = 512


class Network(Config):
    """A network's settings. These defaults are the multiscale paper's, but for the patience, which it omits."""

    # What `--tune` searches: a list of choices, or a range that is drawn evenly in its logarithm.
    search: ClassVar[dict[str, Any]] = {"learning_rate": (1e-4, 1e-2), "batch_size": [64, 128, 256, 512]}

    epochs: Annotated[int, within(1, 100_000)] = 500
    batch_size: Annotated[int, within(1, 65_536)] = 512
    learning_rate: Annotated[float, within(1e-7, 1)] = 1e-3
    patience: Annotated[int, within(1, 100_000)] = 20  # epochs without a better validation loss
    halve_after: Annotated[int, within(0, 100_000)] = 0  # such epochs before the rate is halved; 0 for never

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
    mean: Tensor
    scale: Tensor

    def __init__(self, settings: Network, signature: Signature) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(len(signature.features)))
        self.register_buffer("scale", torch.ones(len(signature.features)))
        self.body, self.last = settings.layers(
            signature.steps, len(signature.features), len(signature.classes)
        )

    def embed(self, x: Tensor) -> Tensor:
        return self.body((x - self.mean) / self.scale)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.embed(x))


class NeuralModel(Classifier):
    settings: Network

    def __init__(self, name: str, signature: Signature, settings: Network) -> None:
        super().__init__(name, signature, settings)
        with torch.device("meta"):  # no memory until it is trained, or weights of its shape are loaded
            self.net = _Classifier(settings, signature)

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.net.parameters())

    def weights(self) -> Weights:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.net.state_dict().items()}

    def load(self, weights: Weights) -> None:
        self.net.load_state_dict(
            {name: torch.tensor(array, dtype=torch.float32) for name, array in weights.items()}, assign=True
        )

    def _apply(self, function: Any, block: Block) -> Array:
        self.net.eval()
        with torch.no_grad():
            return in_pieces(
                lambda x: function(torch.tensor(x, device=self.net.mean.device)).cpu().numpy(),
                block.x,
                _PIECE,
            )

    def probabilities(self, block: Block) -> Array:
        return self._apply(lambda x: self.net(x).softmax(dim=1), block).astype(float)

    def embedding(self, block: Block) -> Array:
        return self._apply(self.net.embed, block)

    def fit(self, train: Samples, validation: Samples, run: Run) -> None:
        """A model that is already trained goes on from its weights, and keeps its standardization."""
        device, settings = pick_device(run.device), self.settings
        if self.net.mean.is_meta:
            torch.manual_seed(run.seed)
            self.net = _Classifier(settings, self.signature)
            self.net.mean, self.net.scale = _moments(train)
        optimizer = torch.optim.Adam(self.net.to(device).parameters(), settings.learning_rate)
        self.history, best = [], copied(self.net)
        if run.checkpoint and run.checkpoint.exists():
            best, self.history = resume(run.checkpoint, self.net, optimizer)
            for epoch in self.history:
                run.on_epoch(epoch)
        while len(self.history) < settings.epochs and self._stale_epochs() < settings.patience:
            # Each epoch has its own seed, so a resumed run is the run that was never stopped.
            started_s, rng = time.perf_counter(), np.random.default_rng([len(self.history), run.seed])
            torch.manual_seed(int(rng.integers(2**63)))
            epoch = {
                "epoch": len(self.history) + 1,
                "loss": train_epoch(self.net, optimizer, batches(train.blocks(rng), settings.batch_size)),
            }
            if not math.isfinite(epoch["loss"]):
                raise ConvergenceError(
                    f"training diverged in epoch {epoch['epoch']}; try a lower learning_rate"
                )
            if len(validation):
                scores = self.score(validation)
                epoch["validation_loss"] = cross_entropy(scores, validation.y)
                epoch["validation_accuracy"] = float(np.mean(scores.argmax(axis=1) == validation.y))
            self.history.append(epoch | {"seconds": time.perf_counter() - started_s})
            if not (stale := self._stale_epochs()):
                best = copied(self.net)
            elif settings.halve_after and stale % settings.halve_after == 0:
                optimizer.param_groups[0]["lr"] /= 2
            if run.checkpoint:
                save_checkpoint(run.checkpoint, self.net, optimizer, best, self.history)
            run.on_epoch(self.history[-1])
        self.net.load_state_dict(best)
        self.net.cpu()

    def _stale_epochs(self) -> int:
        """Count the epochs since the best. With no validation data, the training loss has to do."""
        losses = [epoch.get("validation_loss", epoch["loss"]) for epoch in self.history]
        return len(losses) - 1 - int(np.argmin(losses)) if losses else 0


def _moments(train: Samples) -> tuple[Tensor, Tensor]:
    """Return each feature's mean and standard deviation; 1 for a feature that never changes."""
    sums, count = np.zeros((2, len(train.signature.features))), 0
    for block in train.blocks():
        values = block.x.reshape(-1, block.x.shape[2])
        sums += [values.sum(axis=0, dtype=float), np.einsum("ij,ij->j", values, values, dtype=float)]
        count += len(values)
    mean = sums[0] / count
    deviation = np.sqrt((sums[1] / count - mean**2).clip(0))
    return torch.tensor(mean).float(), torch.tensor(
        np.where(deviation > 1e-6 * (1 + np.abs(mean)), deviation, 1)
    ).float()

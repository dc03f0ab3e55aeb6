"""The steps of training a network that classifies. None of them makes the device wait for the host."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fiberhil.core.units import Array
from fiberhil.diagnosis.models.checkpoints import set_learning_rate
from fiberhil.diagnosis.models.devices import CapturedStep, in_bfloat16

_RISE_SHARE = 0.15  # of a training, during which the learning rate rises


class Labelled(NamedTuple):
    """A network's inputs and their classes, on its device."""

    x: Tensor
    y: Tensor


def one_cycle(done: Array) -> Array:
    """Return the share of the top rate at each share of the training: a straight rise, then half a cosine."""
    falling = (1 + np.cos(np.pi * (done - _RISE_SHARE) / (1 - _RISE_SHARE))) / 2
    return np.where(done < _RISE_SHARE, done / _RISE_SHARE, falling)


def one_cycle_in_epoch(epoch: int, epochs: int, steps: int) -> Array:
    """Return the share of the top rate at each of an epoch's `steps`. The epoch counts from 0."""
    middles_of_steps = (np.arange(steps) + 0.5) / steps
    return one_cycle((epoch + middles_of_steps) / epochs)


def batches(pieces: Iterable[Labelled], size: int) -> Iterator[Labelled]:
    """Cut pieces of any sizes into batches of one size. Only the very last may be smaller."""
    left_over = None
    for x, y in pieces:
        if left_over is not None:
            x = torch.cat([left_over.x, x])
            y = torch.cat([left_over.y, y])
        whole = len(y) - len(y) % size
        for start in range(0, whole, size):
            yield Labelled(x[start : start + size], y[start : start + size])
        left_over = Labelled(x[whole:], y[whole:]) if whole < len(y) else None
    if left_over is not None:
        yield left_over


class Stepper:
    """A network with its optimizer, AdamW.

    Parameters
    ----------
    net : already on its device.
    bfloat16 : use it where the device has it.
    cuda_graph : capture the whole step as a CUDA graph.
    """

    def __init__(
        self, net: nn.Module, learning_rate: float, weight_decay: float, bfloat16: bool, cuda_graph: bool
    ) -> None:
        self._net = net
        self._device = next(net.parameters()).device
        self._bfloat16 = bfloat16
        self._summed_loss = torch.zeros((), device=self._device)
        rate: float | Tensor = learning_rate
        self._run_step: Callable[[Tensor, Tensor], None] = self._step
        if cuda_graph:
            rate = torch.full((), learning_rate, device=self._device)  # a graph would keep a number as it was
            self._run_step = CapturedStep(self._step, self._device)
        self.optimizer = torch.optim.AdamW(
            net.parameters(), rate, weight_decay=weight_decay, fused=True, capturable=cuda_graph
        )

    def train_epoch(self, feed: Iterable[Labelled], rates: Array | None) -> float:
        """Return the mean loss. `rates` gives each batch its learning rate, and any further batch has the last."""
        self._net.train()
        self._summed_loss.zero_()
        samples = 0
        for number, batch in enumerate(feed):
            if rates is not None and number < len(rates):
                set_learning_rate(self.optimizer, float(rates[number]))
            self._run_step(batch.x, batch.y)
            samples += len(batch.y)
        return self._summed_loss.item() / max(samples, 1)

    def _step(self, x: Tensor, y: Tensor) -> None:
        self.optimizer.zero_grad()
        with in_bfloat16(self._device, self._bfloat16):
            loss = nn.functional.cross_entropy(self._net(x), y)
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimizer.step()
        self._summed_loss.add_(loss.detach(), alpha=len(y))

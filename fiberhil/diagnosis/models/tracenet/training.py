"""Train the network on whole traces, so that it learns where the light ends from all that follows."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fiberhil.core.errors import ConvergenceError
from fiberhil.core.units import Array
from fiberhil.diagnosis.models.base import Epoch, Run
from fiberhil.diagnosis.models.optimizing import copied, has_bfloat16, pick_device, resume, save_checkpoint
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.tracenet import inputs, outputs, unet
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.muon import Muon
from fiberhil.diagnosis.models.tracenet.targets import Target, target
from fiberhil.diagnosis.models.tracenet.truth import TrueTrace, true_traces

_BATCH_CELLS, _BATCH_TRACES = 12_000, 16  # a batch of one length stays in the processor's cache
_WARM_UP_SHARE, _MAX_GRADIENT = 0.01, 30.0
_END_WEIGHT = 2.0  # a wrong end is a worse error than a missed splice
_VALIDATION_TRACES = 2000


class Schedule(NamedTuple):
    epochs: int
    batch_size: int
    learning_rate: float


class _Batch(NamedTuple):
    x: Tensor
    wanted: Tensor
    weight: Tensor
    whole: Tensor


def _batches(traces: Iterable[TrueTrace]) -> Iterator[_Batch]:
    """Put together the traces that pad to one length."""
    waiting: dict[int, list[tuple[Array, Target]]] = {}
    for truth in traces:
        cells = Cells.of(truth.trace)
        length = unet.padded_length(len(cells))
        waiting.setdefault(length, []).append((inputs.channels(cells), target(truth, cells)))
        if len(waiting[length]) >= min(_BATCH_CELLS / length, _BATCH_TRACES):
            yield _stacked(waiting.pop(length), length)
    for length, examples in waiting.items():
        yield _stacked(examples, length)


def _stacked(examples: list[tuple[Array, Target]], length: int) -> _Batch:
    x = np.zeros((len(examples), length, inputs.CHANNELS), np.float32)
    wanted, weight = np.zeros((2, len(examples), length, outputs.OUTPUTS), np.float32)
    for row, (channels, aim) in enumerate(examples):
        cells = slice(len(channels))
        x[row, cells], wanted[row, cells], weight[row, cells] = channels, aim.wanted, aim.weight
    whole = np.stack([aim.whole for _, aim in examples])
    return _Batch(*map(torch.from_numpy, (x, wanted, weight, whole)))


def _summed_loss(net: unet.UNet, batch: _Batch, device: torch.device) -> Tensor:
    x, wanted, weight, wanted_whole = (tensor.to(device) for tensor in batch)
    with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
        each, whole = net(x)
    ends = torch.cat([each[..., outputs.END].masked_fill(x[..., -1] == 0, -1e4), whole], 1)
    wanted_ends = torch.cat([wanted[..., outputs.END], wanted_whole], 1)
    each_loss = nn.functional.binary_cross_entropy_with_logits(each, wanted, weight, reduction="sum")
    return each_loss + _END_WEIGHT * nn.functional.cross_entropy(ends, wanted_ends, reduction="sum")


def train(net: unet.UNet, schedule: Schedule, traces: Samples, validation: Samples, run: Run) -> list[Epoch]:
    """The learning rate falls to nothing over the epochs, so the last weights are the best."""
    device = pick_device(run.device)
    optimizer = Muon(net.to(device).parameters(), schedule.learning_rate)
    validation, history = validation.at_most(_VALIDATION_TRACES), list[Epoch]()
    if run.checkpoint and run.checkpoint.exists():
        _, history = resume(run.checkpoint, net, optimizer)
        for epoch in history:
            run.on_epoch(epoch)
    while len(history) < schedule.epochs:
        started_s, rng = time.perf_counter(), np.random.default_rng([len(history), run.seed])
        total, seen, pending = 0.0, 0, 0
        optimizer.zero_grad()
        for batch in _batches(true_traces(traces, rng)):
            loss = _summed_loss(net, batch, device)
            (loss / schedule.batch_size).backward()  # type: ignore[no-untyped-call]
            total, seen, pending = total + loss.item(), seen + len(batch.x), pending + len(batch.x)
            if pending >= schedule.batch_size or seen == len(traces):
                done = (len(history) + (seen - pending / 2) / len(traces)) / schedule.epochs
                optimizer.param_groups[0]["lr"] = schedule.learning_rate * min(
                    done / _WARM_UP_SHARE, 1 - done
                )
                nn.utils.clip_grad_norm_(net.parameters(), _MAX_GRADIENT)
                optimizer.step()
                optimizer.zero_grad()
                pending = 0
        epoch = {"epoch": len(history) + 1, "loss": total / seen}
        if not math.isfinite(total):
            raise ConvergenceError(f"training diverged in epoch {epoch['epoch']}; try a lower learning_rate")
        if len(validation):
            with torch.no_grad():
                losses = [
                    _summed_loss(net, batch, device).item() for batch in _batches(true_traces(validation))
                ]
            epoch["validation_loss"] = sum(losses) / len(validation)
        history.append(epoch | {"seconds": time.perf_counter() - started_s})
        if run.checkpoint:
            save_checkpoint(run.checkpoint, net, optimizer, copied(net), history)
        run.on_epoch(history[-1])
    net.cpu()
    return history

"""Train the network on whole traces, so that it learns where the light ends from all that follows."""

import itertools
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fiberhil.core.errors import ConvergenceError
from fiberhil.core.parallel import in_order
from fiberhil.diagnosis.models.base import Epoch, Run
from fiberhil.diagnosis.models.checkpoints import (
    Checkpoint,
    PartOfEpoch,
    copied,
    resume,
    save_checkpoint,
    set_learning_rate,
)
from fiberhil.diagnosis.models.devices import CapturedStep, in_bfloat16, pick_device, to_device
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.streamed import StreamedSamples
from fiberhil.diagnosis.models.tracenet import outputs, unet
from fiberhil.diagnosis.models.tracenet.batches import TraceBatch, batches_of
from fiberhil.diagnosis.models.tracenet.muon import Muon
from fiberhil.diagnosis.models.tracenet.sources import Piece, StoredTraces, StreamedTraces

_WARM_UP_SHARE = 0.01
_MAX_GRADIENT = 30.0
_END_WEIGHT = 2.0  # a wrong end is a worse error than a missed splice
_PADDING_LOGIT = -1e4  # the light cannot end in the padding
_VALIDATION_TRACES = 2000
_CHECKPOINT_INTERVAL_S = 60.0  # an epoch can take an hour, and a checkpoint takes milliseconds


class Schedule(NamedTuple):
    epochs: int
    batch_size: int
    learning_rate: float


@dataclass(frozen=True)
class _Feed:
    """Makes the batches of a source's traces, in this process or in workers."""

    source: StoredTraces | StreamedTraces
    epochs: int
    batch_size: int | None  # None on a processor, where each length has a size of its own
    workers: int

    def batches_from(self, epoch: int, skipped_traces: int, seed: int) -> Generator[TraceBatch, None, None]:
        """Yield the batches from an epoch on, up to the end of the last epoch. The first `skipped_traces` are left out.

        They depend on the seed, and not on the workers or on where this starts. The workers run on into the next epoch
        during validation.
        """
        pieces = self._pieces_from(epoch, seed)
        for piece in pieces:
            if skipped_traces < piece.traces:
                pieces = itertools.chain([piece], pieces)
                break
            skipped_traces -= piece.traces
        with closing(in_order(self._batches, pieces, self.workers)) as made:
            for batch in itertools.chain.from_iterable(made):
                if skipped_traces > 0:
                    skipped_traces -= len(batch.x)
                else:
                    yield batch

    def _pieces_from(self, first_epoch: int, seed: int) -> Iterator[Piece]:
        for epoch in range(first_epoch, self.epochs):
            yield from self.source.pieces(epoch, self.epochs, np.random.default_rng([epoch, seed]))

    def _batches(self, piece: Piece) -> Iterable[TraceBatch]:
        made = batches_of(self.source.read(piece), piece.seed, self.batch_size)
        if self.workers > 1:
            return list(made)
        return made  # each batch is made just before its use, and so is still in the processor's cache


def train(
    net: unet.UNet, schedule: Schedule, traces: Samples | StreamedSamples, validation: Samples, run: Run
) -> list[Epoch]:
    """Train the network in place, and return a row for each epoch.

    The learning rate falls to nothing over the epochs, so the last weights are the best.
    """
    if isinstance(traces, StreamedSamples):
        schedule = schedule._replace(epochs=min(schedule.epochs, len(traces)))
        trainer = _Trainer(net, schedule, StreamedTraces(traces), run)
    else:
        trainer = _Trainer(net, schedule, StoredTraces(traces), run)
    trainer.train(validation.at_most(_VALIDATION_TRACES))
    net.zero_grad()
    net.cpu()
    return trainer.history


class _Trainer:
    def __init__(
        self, net: unet.UNet, schedule: Schedule, source: StoredTraces | StreamedTraces, run: Run
    ) -> None:
        self.device = pick_device(run.device)
        self.net = net.to(self.device)
        self.schedule = schedule
        self.source = source
        self.run = run
        self.optimizer = Muon(net.parameters(), schedule.learning_rate)
        self.history: list[Epoch] = []
        self.batch_size = None if self.device.type == "cpu" else schedule.batch_size
        # Only the optimizer's step can be captured as a graph. The passes through the network change shape with each batch.
        self.run_update: Callable[[], None] = self._update
        if run.cuda_graph:
            self.run_update = CapturedStep(self._update, self.device)

    def train(self, validation: Samples) -> None:
        validation_feed = _Feed(StoredTraces(validation), 1, self.batch_size, workers=1)
        unfinished = self._resume()
        feed = _Feed(self.source, self.schedule.epochs, self.batch_size, self.run.workers)
        with closing(feed.batches_from(len(self.history), unfinished.samples, self.run.seed)) as batches:
            while len(self.history) < self.schedule.epochs:
                finished = self._train_epoch(batches, unfinished)
                unfinished = PartOfEpoch()
                started_s = time.perf_counter()
                epoch = {"epoch": len(self.history) + 1, "loss": finished.summed_loss / finished.samples}
                if len(validation):
                    epoch["validation_loss"] = self._summed_loss_of(validation_feed) / len(validation)
                epoch["seconds"] = finished.seconds + time.perf_counter() - started_s
                self.history.append(epoch)
                self._save(unfinished)
                self.run.on_epoch(epoch)

    def _resume(self) -> PartOfEpoch:
        if not (self.run.checkpoint and self.run.checkpoint.exists()):
            return PartOfEpoch()
        saved = resume(self.run.checkpoint, self.net, self.optimizer)
        self.history = saved.history
        for number, epoch in enumerate(self.history):
            self.run.on_samples(self.source.count(number, self.schedule.epochs))
            self.run.on_epoch(epoch)
        self.run.on_samples(saved.unfinished.samples)
        return saved.unfinished

    def _save(self, unfinished: PartOfEpoch) -> None:
        if self.run.checkpoint:
            checkpoint = Checkpoint(copied(self.net), self.history, unfinished)
            save_checkpoint(self.run.checkpoint, self.net, self.optimizer, checkpoint)

    def _train_epoch(self, batches: Iterator[TraceBatch], before: PartOfEpoch) -> PartOfEpoch:
        """Train on the rest of the epoch. The loss stays on the device, and is read only for a checkpoint."""
        epoch = len(self.history)
        epoch_traces = self.source.count(epoch, self.schedule.epochs)
        started_s = time.perf_counter()
        saved_s = started_s
        traces_done = before.samples
        traces_in_step = 0
        summed_loss = torch.full((), before.summed_loss, device=self.device)

        def so_far() -> PartOfEpoch:
            if not math.isfinite(summed_loss.item()):
                raise ConvergenceError(f"training diverged in epoch {epoch + 1}; try a lower learning_rate")
            return PartOfEpoch(
                traces_done, summed_loss.item(), before.seconds + time.perf_counter() - started_s
            )

        while traces_done < epoch_traces:
            batch = next(batches)
            loss = self._summed_loss(batch)
            (loss / self.schedule.batch_size).backward()  # type: ignore[no-untyped-call]
            summed_loss += loss.detach()
            traces_done += len(batch.x)
            traces_in_step += len(batch.x)
            if traces_in_step < self.schedule.batch_size and traces_done < epoch_traces:
                continue
            share_of_epoch = (traces_done - traces_in_step / 2) / epoch_traces
            self._step((epoch + share_of_epoch) / self.schedule.epochs)
            self.run.on_samples(traces_in_step)
            traces_in_step = 0
            if time.perf_counter() - saved_s > _CHECKPOINT_INTERVAL_S:
                self._save(so_far())
                saved_s = time.perf_counter()
        return so_far()

    def _step(self, share_done: float) -> None:
        """Update the weights. The learning rate rises during the warm-up, and then falls linearly to 0."""
        rate_share = min(share_done / _WARM_UP_SHARE, 1 - share_done)
        set_learning_rate(self.optimizer, self.schedule.learning_rate * rate_share)
        self.run_update()

    def _update(self) -> None:
        nn.utils.clip_grad_norm_(self.net.parameters(), _MAX_GRADIENT)
        self.optimizer.step()
        self.optimizer.zero_grad(
            set_to_none=False
        )  # a CUDA graph needs the gradients to stay at their addresses

    @torch.no_grad()
    def _summed_loss_of(self, feed: _Feed) -> float:
        summed_loss = torch.zeros((), device=self.device)
        for batch in feed.batches_from(epoch=0, skipped_traces=0, seed=0):
            summed_loss += self._summed_loss(batch)
        return summed_loss.item()

    def _summed_loss(self, batch: TraceBatch) -> Tensor:
        x, wanted, weight, wanted_whole = (to_device(array, self.device) for array in batch)
        with in_bfloat16(self.device):
            cell_logits, trace_logits = self.net(x)
        is_padding = x[..., -1] == 0
        # One softmax chooses among an end at each cell, an unseen end, and no fiber.
        cell_ends = cell_logits[..., outputs.END].masked_fill(is_padding, _PADDING_LOGIT)
        ends = torch.cat([cell_ends, trace_logits], 1)
        wanted_ends = torch.cat([wanted[..., outputs.END], wanted_whole], 1)
        cell_loss = nn.functional.binary_cross_entropy_with_logits(
            cell_logits, wanted, weight, reduction="sum"
        )
        end_loss = nn.functional.cross_entropy(ends, wanted_ends, reduction="sum")
        return cell_loss + _END_WEIGHT * end_loss

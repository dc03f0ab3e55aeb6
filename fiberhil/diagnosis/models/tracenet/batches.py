"""Turn traces into the network's inputs and targets, in batches of one length."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fiberhil.core.units import Array
from fiberhil.diagnosis.models.tracenet import inputs, outputs, unet
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.targets import target
from fiberhil.diagnosis.models.tracenet.truth import TrueTrace

# A batch of about this many cells stays in a processor's cache, which makes it faster than a larger one.
_PROCESSOR_BATCH_CELLS = 12_000
_PROCESSOR_BATCH_TRACES = 16


class TraceBatch(NamedTuple):
    """Some traces, ready for the network. Each is padded with zeros to the length of the batch.

    Attributes
    ----------
    x : array
        (traces, cells, channels) The inputs.
    wanted, weight : array
        (traces, cells, outputs) The target of each cell's outputs, and how much each counts in the loss.
    wanted_whole : array
        (traces, whole outputs) The target of the outputs for the whole trace.
    """

    x: Array
    wanted: Array
    weight: Array
    wanted_whole: Array


class _Example(NamedTuple):
    truth: TrueTrace
    cells: Cells


def batches_of(traces: list[TrueTrace], seed: int, size: int | None = None) -> Iterator[TraceBatch]:
    """Yield batches of traces of similar lengths, in a random order.

    Parameters
    ----------
    traces : list of TrueTrace
        With their true events.
    seed : int
        It decides the order of the batches.
    size : int, optional
        The traces in a batch. Give it for a GPU, where padding costs less than launching more kernels.
        By default each length gets the size that suits a processor. A processor compiles kernels for each new shape,
        so a batch is filled up with shorter traces and is not left partly empty.
    """
    waiting = [_Example(truth, Cells.of(truth.trace)) for truth in traces]
    waiting.sort(key=lambda example: len(example.cells), reverse=True)
    groups = []
    while waiting:
        count = size or _traces_for_processor(len(waiting[0].cells))
        groups.append(waiting[:count])
        del waiting[:count]
    for place in np.random.default_rng(seed).permutation(len(groups)):
        yield _stacked(groups[place])


def _traces_for_processor(cells: int) -> int:
    return min(math.ceil(_PROCESSOR_BATCH_CELLS / unet.padded_length(cells)), _PROCESSOR_BATCH_TRACES)


def _stacked(examples: list[_Example]) -> TraceBatch:
    length = unet.padded_length(max(len(example.cells) for example in examples))
    x = np.zeros((len(examples), length, inputs.CHANNELS), np.float32)
    wanted = np.zeros((len(examples), length, outputs.OUTPUTS), np.float32)
    weight = np.zeros_like(wanted)
    wanted_whole = []
    for row, (truth, cells) in enumerate(examples):
        trace_target = target(truth, cells)
        x[row, : len(cells)] = inputs.channels(cells)
        wanted[row, : len(cells)] = trace_target.wanted
        weight[row, : len(cells)] = trace_target.weight
        wanted_whole.append(trace_target.whole)
    return TraceBatch(x, wanted, weight, np.stack(wanted_whole))

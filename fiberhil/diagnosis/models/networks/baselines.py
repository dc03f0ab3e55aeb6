"""The multiscale paper's nine baselines.

The paper leaves out several of their sizes. docs/reference/models.md lists the ones that we assumed.
"""

import math

from torch import Tensor, nn

from fiberhil.diagnosis.models import register
from fiberhil.diagnosis.models.layers import (
    AlongSteps,
    Branches,
    Cell,
    FinalState,
    Positions,
    convolutions,
    dense,
)
from fiberhil.diagnosis.models.neural import Depth, Dropout, Network, Width

# A network's body, and the last layer, which gives a score for each class.
Layers = tuple[nn.Module, nn.Linear]


@register("cnn", "four convolutions; a baseline of the multiscale and ITST papers")
class Cnn(Network):
    filters: Width = 64
    dropout: Dropout = 0.2

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        dense_units = 64
        filters_by_layer = [self.filters] * 4
        front = AlongSteps(*convolutions(features, *filters_by_layer), nn.MaxPool1d(2))
        flat_size = steps // 2 * self.filters
        body = nn.Sequential(front, nn.Flatten(), *dense(flat_size, dense_units, self.dropout))
        return body, nn.Linear(dense_units, classes)


@register("lstm", "one LSTM layer of 32 units", cell="lstm")
@register("bilstm", "one BiLSTM layer of 32 units", cell="bilstm")
@register("bigru", "one BiGRU layer of 32 units", cell="bigru")
class Recurrent(Network):
    cell: Cell
    hidden: Width = 32

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        body = FinalState(self.cell, features, self.hidden)
        return body, nn.Linear(body.width, classes)


@register("c-lstm", "convolutions, then an LSTM")
class ConvRecurrent(Network):
    filters: Width = 64
    hidden: Width = 64

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        front = AlongSteps(*convolutions(features, self.filters, self.filters), nn.MaxPool1d(2))
        body = nn.Sequential(front, FinalState("lstm", self.filters, self.hidden))
        return body, nn.Linear(self.hidden, classes)


class _Repeat(nn.Module):
    """Turn an encoder's final state into a sequence, which a decoder can read."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps

    def forward(self, state: Tensor) -> Tensor:
        return state[:, None].expand(-1, self.steps, -1)


@register("c-lstm-ae", "convolutions, then an LSTM encoder and decoder")
class ConvEncoderDecoder(ConvRecurrent):
    def layers(self, steps: int, features: int, classes: int) -> Layers:
        encoder, last_layer = super().layers(steps, features, classes)
        decoder = FinalState("lstm", self.hidden, self.hidden)
        return nn.Sequential(encoder, _Repeat(steps // 2), decoder), last_layer


@register("cnn-1d", "one convolution and two wide dense layers")
class Cnn1d(Network):
    filters: Width = 12

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        wide_units = 1024
        narrow_units = 30
        front = AlongSteps(*convolutions(features, self.filters), nn.MaxPool1d(4))
        flat_size = steps // 4 * self.filters
        body = nn.Sequential(
            front, nn.Flatten(), *dense(flat_size, wide_units), *dense(wide_units, narrow_units)
        )
        return body, nn.Linear(narrow_units, classes)


@register("ms-cnn", "convolutions on three resolutions of the input")
class MultiscaleCnn(Network):
    filters: Width = 32

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        dense_units = 128
        branches = []
        flat_size = 0
        for steps_averaged in (1, 2, 3):
            branches.append(self._branch(features, steps_averaged))
            # Each of the branch's two poolings halves the length, and rounds it up.
            flat_size += self.filters * math.ceil(steps // steps_averaged / 4)
        body = nn.Sequential(Branches(branches), *dense(flat_size, dense_units))
        return body, nn.Linear(dense_units, classes)

    def _branch(self, features: int, steps_averaged: int) -> nn.Module:
        layers = AlongSteps(
            nn.AvgPool1d(steps_averaged),
            *convolutions(features, self.filters),
            nn.MaxPool1d(2, ceil_mode=True),
            *convolutions(self.filters, self.filters),
            nn.MaxPool1d(2, ceil_mode=True),
        )
        return nn.Sequential(layers, nn.Flatten())


@register("c-transformer", "convolutions, then a transformer encoder")
class ConvTransformer(Network):
    depth: Depth = 2
    dropout: Dropout = 0.1

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        width = 64
        front = AlongSteps(*convolutions(features, width, width, activation=nn.Tanh), nn.MaxPool1d(2))
        body = nn.Sequential(front, Positions())
        for _ in range(self.depth):
            encoder_layer = nn.TransformerEncoderLayer(
                width, nhead=4, dim_feedforward=256, dropout=self.dropout, batch_first=True
            )
            body.append(encoder_layer)
        flat_size = steps // 2 * width
        body.extend([nn.Flatten(), *dense(flat_size, width)])
        return body, nn.Linear(width, classes)

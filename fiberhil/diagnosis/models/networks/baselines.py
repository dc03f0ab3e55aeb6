"""The multiscale paper's nine baselines. Sizes that its text leaves out are listed in docs/how-to/models.md."""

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

Layers = tuple[nn.Module, nn.Linear]


@register("cnn", "four convolutions; a baseline of the multiscale and ITST papers")
class Cnn(Network):
    filters: Width = 64
    dropout: Dropout = 0.2

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        front = AlongSteps(*convolutions(features, *[self.filters] * 4), nn.MaxPool1d(2))
        return nn.Sequential(
            front, nn.Flatten(), *dense(steps // 2 * self.filters, 64, self.dropout)
        ), nn.Linear(64, classes)


@register("lstm", "one lstm layer of 32", cell="lstm")
@register("bilstm", "one bilstm layer of 32", cell="bilstm")
@register("bigru", "one bigru layer of 32", cell="bigru")
class Recurrent(Network):
    cell: Cell
    hidden: Width = 32

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        rnn = FinalState(self.cell, features, self.hidden)
        return rnn, nn.Linear(rnn.width, classes)


@register("c-lstm", "convolutions, then an LSTM")
class ConvRecurrent(Network):
    filters: Width = 64
    hidden: Width = 64

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        front = AlongSteps(*convolutions(features, self.filters, self.filters), nn.MaxPool1d(2))
        return nn.Sequential(front, FinalState("lstm", self.filters, self.hidden)), nn.Linear(
            self.hidden, classes
        )


class _Repeat(nn.Module):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps

    def forward(self, code: Tensor) -> Tensor:
        return code[:, None].expand(-1, self.steps, -1)


@register("c-lstm-ae", "convolutions, then an LSTM encoder and decoder")
class ConvEncoderDecoder(ConvRecurrent):
    def layers(self, steps: int, features: int, classes: int) -> Layers:
        encoder, last = super().layers(steps, features, classes)
        return nn.Sequential(encoder, _Repeat(steps // 2), FinalState("lstm", self.hidden, self.hidden)), last


@register("cnn-1d", "one convolution and two wide dense layers")
class Cnn1d(Network):
    filters: Width = 12

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        front = AlongSteps(*convolutions(features, self.filters), nn.MaxPool1d(4))
        body = nn.Sequential(front, nn.Flatten(), *dense(steps // 4 * self.filters, 1024), *dense(1024, 30))
        return body, nn.Linear(30, classes)


@register("ms-cnn", "convolutions on three resolutions of the input")
class MultiscaleCnn(Network):
    filters: Width = 32

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        def channel(coarser: int) -> nn.Module:
            first, second = convolutions(features, self.filters), convolutions(self.filters, self.filters)
            pools = [nn.AvgPool1d(coarser), *(nn.MaxPool1d(2, ceil_mode=True) for _ in range(2))]
            return nn.Sequential(AlongSteps(pools[0], *first, pools[1], *second, pools[2]), nn.Flatten())

        width = self.filters * sum(-(-(steps // coarser) // 4) for coarser in (1, 2, 3))
        return nn.Sequential(Branches(map(channel, (1, 2, 3))), *dense(width, 128)), nn.Linear(128, classes)


@register("c-transformer", "convolutions, then a transformer encoder")
class ConvTransformer(Network):
    depth: Depth = 2
    dropout: Dropout = 0.1

    def layers(self, steps: int, features: int, classes: int) -> Layers:
        front = AlongSteps(*convolutions(features, 64, 64, activation=nn.Tanh), nn.MaxPool1d(2))
        encoder = (
            nn.TransformerEncoderLayer(64, 4, 256, self.dropout, batch_first=True) for _ in range(self.depth)
        )
        return nn.Sequential(
            front, Positions(), *encoder, nn.Flatten(), *dense(steps // 2 * 64, 64)
        ), nn.Linear(64, classes)

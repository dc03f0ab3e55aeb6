"""The network: a U-Net, as PhaseNet is for seismograms (Zhu and Beroza, Geophys. J. Int. 216, 261, 2019).

Tensors are (traces, channels, 1, cells) with the channels last in memory, for which processors have faster kernels.
"""

import itertools
import math

import torch
from torch import Tensor, nn

from fiberhil.diagnosis.models.tracenet.inputs import CHANNELS
from fiberhil.diagnosis.models.tracenet.outputs import OUTPUTS, WHOLE_OUTPUTS

_WIDTHS = (32, 32, 64, 96)  # the channels at each level, from the finest to the coarsest
_STRIDE = 4  # this many cells of one level make one of the next
_COARSEST_CELLS = _STRIDE ** (len(_WIDTHS) - 1)
_CELL_AXIS = 3


def padded_length(cells: int) -> int:
    """Round a number of cells up to one of a few lengths, so that traces can share a batch and kernels are reused."""
    next_power_of_two = 2 ** math.ceil(math.log2(cells + 1))
    step = max(next_power_of_two // 8, _COARSEST_CELLS)
    return (cells // step + 1) * step


def _conv(in_channels: int, out_channels: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    padding = (kernel - stride) // 2
    return nn.Conv2d(in_channels, out_channels, (1, kernel), (1, stride), (0, padding))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _conv(width, width, 5)
        self.second = _conv(width, width, 5)

    def forward(self, x: Tensor) -> Tensor:
        change = self.second(self.first(x).relu_())
        return change.add_(x).relu_()


class _WholeTrace(nn.Module):
    """Gives each place the maximum of some features over all earlier places, and over all later ones.

    So the network sees the whole trace, however long it is.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask = _conv(width, width // 2, 1)
        self.mix = _conv(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        features = self.ask(x).relu_()
        earlier = features.cummax(_CELL_AXIS).values
        later = features.flip(_CELL_AXIS).cummax(_CELL_AXIS).values.flip(_CELL_AXIS)
        both = torch.cat([earlier, later], 1).contiguous(memory_format=torch.channels_last)
        return (x + self.mix(both)).relu_()


class UNet(nn.Module):
    """Saved weights rely on the names of these layers, and seeded training on the order in which they are made."""

    def __init__(self) -> None:
        super().__init__()
        finest = _WIDTHS[0]
        coarsest = _WIDTHS[-1]
        levels = list(itertools.pairwise(_WIDTHS))

        self.stem = _conv(CHANNELS, finest, 5)
        self.down = nn.ModuleList()
        for fine, coarse in levels:
            shrink = _conv(fine, coarse, 2 * _STRIDE, _STRIDE)
            self.down.append(nn.Sequential(shrink, nn.ReLU(inplace=True), _Residual(coarse)))
        self.middle = nn.Sequential(_WholeTrace(coarsest), _Residual(coarsest), _WholeTrace(coarsest))
        self.up = nn.ModuleList()
        for fine, coarse in reversed(levels):
            self.up.append(_conv(coarse, _STRIDE * fine, 1))
        self.merge = nn.ModuleList()
        for width in reversed(_WIDTHS[1:-1]):
            self.merge.append(_Residual(width))
        self.merge.append(nn.Sequential(_conv(finest, finest, 3), nn.ReLU(inplace=True)))
        self.each_cell = _conv(finest, OUTPUTS, 1)
        self.whole = nn.Linear(coarsest, WHOLE_OUTPUTS)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Take (traces, cells, `CHANNELS`). Return (traces, cells, `OUTPUTS`) and (traces, `WHOLE_OUTPUTS`)."""
        x = x[:, None].permute(0, 3, 1, 2)  # (traces, channels, 1, cells)
        x = self.stem(x).relu_()
        skip_connections = []
        for down in self.down:
            skip_connections.append(x)
            x = down(x)
        x = self.middle(x)
        whole = self.whole(x.amax((2, 3)))
        for up, merge, finer in zip(self.up, self.merge, reversed(skip_connections), strict=True):
            upsampled = _spread_over_cells(up(x), like=finer)
            x = merge((upsampled + finer).relu_())
        each_cell = self.each_cell(x).permute(0, 2, 3, 1)[:, 0]
        return each_cell.float(), whole.float()


def _spread_over_cells(x: Tensor, like: Tensor) -> Tensor:
    """Divide the channels of each coarse cell among its finer cells, as a sub-pixel convolution does."""
    traces, width, _, cells = like.shape
    return x.permute(0, 2, 3, 1).reshape(traces, 1, cells, width).permute(0, 3, 1, 2)

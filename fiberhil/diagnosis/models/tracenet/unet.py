"""The network: a U-Net, as PhaseNet is for seismograms (Zhu and Beroza, Geophys. J. Int. 216, 261, 2019).

Tensors are (traces, channels, 1, cells) with the channels last in memory, for which processors have faster kernels.
"""

import itertools
import math

import torch
from torch import Tensor, nn

from fiberhil.diagnosis.models.tracenet.inputs import CHANNELS
from fiberhil.diagnosis.models.tracenet.outputs import OUTPUTS

_WIDTHS, _STRIDE = (32, 32, 64, 96), 4
_COARSEST_CELLS = _STRIDE ** (len(_WIDTHS) - 1)


def padded_length(cells: int) -> int:
    """Round up to one of a few lengths, so that traces can share a batch and kernels are reused."""
    step = max(2 ** (math.ceil(math.log2(cells + 1)) - 3), _COARSEST_CELLS)
    return (cells // step + 1) * step


def _conv(given: int, made: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(given, made, (1, kernel), (1, stride), (0, (kernel - stride) // 2))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width, 5), _conv(width, width, 5)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x).relu_()


class _WholeTrace(nn.Module):
    """Tells each place the most that any earlier and any later one shows, however long the trace is."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask, self.mix = _conv(width, width // 2, 1), _conv(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        asked = self.ask(x).relu_()
        earlier, later = asked.cummax(3).values, asked.flip(3).cummax(3).values.flip(3)
        both = torch.cat([earlier, later], 1).contiguous(memory_format=torch.channels_last)
        return (x + self.mix(both)).relu_()


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pairs, finest, coarsest = list(itertools.pairwise(_WIDTHS)), _WIDTHS[0], _WIDTHS[-1]
        self.stem = _conv(CHANNELS, finest, 5)
        self.down = nn.ModuleList(
            nn.Sequential(_conv(fine, coarse, 2 * _STRIDE, _STRIDE), nn.ReLU(inplace=True), _Residual(coarse))
            for fine, coarse in pairs
        )
        self.middle = nn.Sequential(_WholeTrace(coarsest), _Residual(coarsest), _WholeTrace(coarsest))
        self.up = nn.ModuleList(_conv(coarse, _STRIDE * fine, 1) for fine, coarse in reversed(pairs))
        self.merge = nn.ModuleList(
            [
                *map(_Residual, _WIDTHS[-2:0:-1]),
                nn.Sequential(_conv(finest, finest, 3), nn.ReLU(inplace=True)),
            ]
        )
        self.each_cell, self.whole = _conv(finest, OUTPUTS, 1), nn.Linear(coarsest, 2)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Take (traces, cells, `CHANNELS`). Return (traces, cells, `OUTPUTS`) and (traces, 2)."""
        x, skipped = self.stem(x[:, None].permute(0, 3, 1, 2)).relu_(), []
        for down in self.down:
            skipped.append(x)
            x = down(x)
        x = self.middle(x)
        whole = self.whole(x.amax((2, 3)))
        for up, merge in zip(self.up, self.merge, strict=True):
            traces, width, _, cells = skipped[-1].shape
            finer = up(x).permute(0, 2, 3, 1).reshape(traces, 1, cells, width).permute(0, 3, 1, 2)
            x = merge((finer + skipped.pop()).relu_())
        return self.each_cell(x).permute(0, 2, 3, 1)[:, 0].float(), whole.float()

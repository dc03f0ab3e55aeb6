"""Pieces that several networks are made of. Sequences are (batch, steps, channels) between them."""

import itertools
import math
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from fiberhil.core.config import named

CELLS = ("bilstm", "lstm", "bigru", "gru")
Cell = Annotated[str, named("cell", CELLS)]
_LONGEST_WAVE_STEPS = 1e4  # of the position code, as in its paper


class AlongSteps(nn.Sequential):
    """Layers that want channels first, such as convolutions and pooling."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(1, 2)).transpose(1, 2)  # type: ignore[no-untyped-call]


class Branches(nn.ModuleList):
    """Run modules side by side, and join their outputs along the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], dim=-1)


class FinalState(nn.Module):
    """A recurrent layer's state after the whole sequence, in each direction."""

    def __init__(self, cell: str, channels: int, hidden: int, layers: int = 1) -> None:
        super().__init__()
        self.directions = 2 if cell.startswith("bi") else 1
        self.width = self.directions * hidden
        kind = nn.LSTM if cell.endswith("lstm") else nn.GRU
        self.rnn = kind(channels, hidden, layers, batch_first=True, bidirectional=self.directions == 2)

    def forward(self, x: Tensor) -> Tensor:
        _, state = self.rnn(x)
        hidden = state[0] if isinstance(state, tuple) else state
        return hidden[-self.directions :].transpose(0, 1).flatten(1)


class Positions(nn.Module):
    """Add the sinusoidal position code of Vaswani et al., "Attention is all you need", 2017."""

    def forward(self, x: Tensor) -> Tensor:
        _, steps, channels = x.shape
        even_channels = torch.arange(0, channels, 2, device=x.device)
        rates = torch.exp(even_channels * (-math.log(_LONGEST_WAVE_STEPS) / channels))
        angles = torch.arange(steps, device=x.device)[:, None] * rates
        interleaved = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        return x + interleaved[:, :channels].to(x.dtype)


class Attention(nn.MultiheadAttention):
    """Torch's attention, with the same weights and answers, by plain matrix products.

    For so few tokens, torch's own kernel is slow in bfloat16.
    """

    def forward(self, query: Tensor, key: Tensor, *_: Any, **__: Any) -> tuple[Tensor, None]:
        if query is key:
            queries, keys, values = self._projected(query, slice(None))
        else:
            (queries,) = self._projected(query, slice(self.embed_dim))
            keys, values = self._projected(key, slice(self.embed_dim, None))
        shares = ((queries * self.head_dim**-0.5) @ keys.mT).softmax(dim=3)
        attended = nn.functional.dropout(shares, self.dropout, self.training) @ values
        return self.out_proj(attended.transpose(1, 2).flatten(2)), None

    def _projected(self, x: Tensor, rows: slice) -> Tensor:
        """Apply some rows of the input projection. Returns (projections, batch, heads, tokens, a head's channels)."""
        projected = nn.functional.linear(x, self.in_proj_weight[rows], self.in_proj_bias[rows])
        by_head = torch.unflatten(projected, 2, (-1, self.num_heads, self.head_dim))
        return by_head.permute(2, 0, 3, 1, 4).contiguous()


def convolutions(*channels: int, kernel: int = 3, activation: type[nn.Module] = nn.ReLU) -> list[nn.Module]:
    """Return convolutions from each number of channels to the next, each with its activation. They keep the length."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in itertools.pairwise(channels):
        layers.append(nn.Conv1d(in_channels, out_channels, kernel, padding=kernel // 2))
        layers.append(activation())
    return layers


def dense(
    inputs: int, outputs: int, dropout: float = 0.0, activation: type[nn.Module] = nn.ReLU
) -> list[nn.Module]:
    """Return a fully connected layer, with its activation and dropout."""
    return [nn.Linear(inputs, outputs), activation(), nn.Dropout(dropout)]

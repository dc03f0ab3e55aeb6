"""Pieces that several networks are made of. Sequences are (batch, steps, channels) between them."""

import itertools
import math
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from fiberhil.core.config import named

CELLS = ("bilstm", "lstm", "bigru", "gru")
Cell = Annotated[str, named("cell", CELLS)]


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
    """Add the sinusoidal position code."""

    def forward(self, x: Tensor) -> Tensor:
        rates = torch.exp(torch.arange(0, x.shape[2], 2, device=x.device) * (-math.log(1e4) / x.shape[2]))
        angles = torch.arange(x.shape[1], device=x.device)[:, None] * rates
        return x + torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, : x.shape[2]].to(x.dtype)


class Attention(nn.MultiheadAttention):
    """The same weights and answers, by plain products. For so few tokens, torch's own kernel is slow in bfloat16."""

    def forward(self, query: Tensor, key: Tensor, *_: Any, **__: Any) -> tuple[Tensor, None]:
        def heads(x: Tensor, rows: slice) -> Tensor:
            projected = nn.functional.linear(x, self.in_proj_weight[rows], self.in_proj_bias[rows])
            return (
                torch.unflatten(projected, 2, (-1, self.num_heads, self.head_dim))
                .permute(2, 0, 3, 1, 4)
                .contiguous()
            )

        if query is key:
            asking, keys, values = heads(query, slice(None))
        else:
            (asking,), (keys, values) = (
                heads(query, slice(self.embed_dim)),
                heads(key, slice(self.embed_dim, None)),
            )
        shares = ((asking * self.head_dim**-0.5) @ keys.mT).softmax(dim=3)
        answers = nn.functional.dropout(shares, self.dropout, self.training) @ values
        return self.out_proj(answers.transpose(1, 2).flatten(2)), None


def convolutions(*channels: int, kernel: int = 3, activation: type[nn.Module] = nn.ReLU) -> list[nn.Module]:
    """Return convolutions from each number of channels to the next, which keep the length."""
    pairs = itertools.pairwise(channels)
    return [
        layer
        for wide, wider in pairs
        for layer in (nn.Conv1d(wide, wider, kernel, padding=kernel // 2), activation())
    ]


def dense(
    inputs: int, outputs: int, dropout: float = 0.0, activation: type[nn.Module] = nn.ReLU
) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), activation(), nn.Dropout(dropout)]

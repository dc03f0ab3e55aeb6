"""The amplifier paper's ITST, and its baselines CBLSTM and Diagnosisformer."""

from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn

from fiberhil.core.config import within
from fiberhil.core.errors import InputError
from fiberhil.datasets.contents import TELEMETRY, WINDOWS
from fiberhil.diagnosis.models import register
from fiberhil.diagnosis.models.layers import AlongSteps, Attention, FinalState, Positions, convolutions, dense
from fiberhil.diagnosis.models.neural import Depth, Dropout, Network, Width

PATHS = ("time", "sensor", "frequency")
_STATISTICS = 5  # that `statistics` gives of each feature


class Transformer(Network):
    search: ClassVar[dict[str, Any]] = Network.search | {
        "width": [32, 64, 128],
        "heads": [2, 4, 8],
        "encoder_layers": [1, 2, 4],
        "decoder_layers": [1, 2],
    }

    learning_rate: Annotated[float, within(1e-7, 1)] = 1.5e-3
    width: Width = 64
    heads: Annotated[int, within(1, 64)] = 4
    encoder_layers: Depth = 4
    decoder_layers: Depth = 2
    dropout: Dropout = 0.0

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.width % self.heads:
            raise InputError(f"width = {self.width} must be a multiple of heads = {self.heads}")
        return self

    def stack(self, kind: type[nn.Module], depth: int) -> list[nn.Module]:
        """Return `depth` of torch's encoder or decoder layers, with our faster attention in them."""
        layers = []
        for _ in range(depth):
            layer = kind(
                d_model=self.width,
                nhead=self.heads,
                dim_feedforward=self.width,
                dropout=self.dropout,
                activation=nn.functional.elu,
                batch_first=True,
            )
            layers.append(layer)
        for layer in layers:
            for name, part in layer.named_children():
                if isinstance(part, nn.MultiheadAttention):
                    setattr(layer, name, Attention(self.width, self.heads, self.dropout, batch_first=True))
        return layers

    def encoder(self, embedding: nn.Module) -> nn.Module:
        layers = self.stack(nn.TransformerEncoderLayer, self.encoder_layers)
        return nn.Sequential(embedding, Positions(), *layers)


def statistics(x: Tensor) -> Tensor:
    """Return each feature's mean, variance and three quadratic-fit coefficients, over a time of −1 to 1."""
    # Time and its square, less that square's mean, are orthogonal to each other and to a constant. So the fit needs no
    # solver, which would make a GPU wait for the host.
    time = torch.linspace(-1, 1, x.shape[1], device=x.device)[:, None]
    mean_square = (time**2).mean()
    curve = time**2 - mean_square
    mean = x.mean(dim=1)
    slope = (x * (time / (time**2).sum())).sum(dim=1)
    curvature = (x * (curve / (curve**2).sum())).sum(dim=1)
    constant = mean - curvature * mean_square
    return torch.stack([mean, x.var(dim=1, correction=0), constant, slope, curvature], dim=1)


class _Itst(nn.Module):
    def __init__(self, settings: "Itst", steps: int, features: int) -> None:
        super().__init__()
        self.paths = nn.ModuleDict()
        # The sensor path reads the window transposed, so each of its tokens is a whole series.
        token_sizes = {"time": features, "sensor": steps, "frequency": features}
        for path in PATHS:
            if getattr(settings, path):
                self.paths[path] = settings.encoder(nn.Linear(token_sizes[path], settings.width))
        self.queries = nn.Sequential(nn.Linear(features, settings.width), Positions())
        self.decoder = nn.ModuleList(settings.stack(nn.TransformerDecoderLayer, settings.decoder_layers))

    def forward(self, x: Tensor) -> Tensor:
        views = {"time": x, "sensor": x.transpose(1, 2), "frequency": torch.fft.fft2(x, norm="ortho").abs()}
        memory = torch.cat([encoder(views[path]) for path, encoder in self.paths.items()], dim=1)
        tokens = self.queries(statistics(x))
        for layer in self.decoder:
            tokens = layer(tokens, memory)
        return tokens.flatten(1)


@register("itst", "transformer with time, sensor and frequency encoders", (TELEMETRY, WINDOWS))
class Itst(Transformer):
    time: bool = True
    sensor: bool = True
    frequency: bool = True

    @model_validator(mode="after")
    def _has_a_path(self) -> Self:
        if not (self.time or self.sensor or self.frequency):
            raise InputError("at least one of time, sensor and frequency must be true")
        return self

    def layers(self, steps: int, features: int, classes: int) -> tuple[nn.Module, nn.Linear]:
        return _Itst(self, steps, features), nn.Linear(_STATISTICS * self.width, classes)


class _Diagnosisformer(nn.Module):
    def __init__(self, settings: Transformer, features: int) -> None:
        super().__init__()
        self.overall = settings.encoder(nn.Linear(2 * features, settings.width))
        convolution = AlongSteps(*convolutions(2 * features, settings.width, activation=nn.ELU))
        self.local = settings.encoder(convolution)
        self.decoder = nn.ModuleList(settings.stack(nn.TransformerDecoderLayer, settings.decoder_layers))

    def forward(self, x: Tensor) -> Tensor:
        # Real and imaginary parts, since a magnitude would lose the sign of a standardized level.
        spectrum = torch.view_as_real(torch.fft.rfft(x, dim=1, norm="forward")).flatten(2)
        memory = self.overall(spectrum)
        queries = self.local(spectrum)
        # The two sequences change places after each layer, so that each attends to the other.
        for layer in self.decoder:
            decoded = layer(queries, memory)
            queries = memory
            memory = decoded
        return memory.flatten(1)


@register("diagnosisformer", "transformer on spectra, in the style of Diagnosisformer", (TELEMETRY, WINDOWS))
class Diagnosisformer(Transformer):
    encoder_layers: Depth = 2

    def layers(self, steps: int, features: int, classes: int) -> tuple[nn.Module, nn.Linear]:
        frequencies = steps // 2 + 1
        return _Diagnosisformer(self, features), nn.Linear(frequencies * self.width, classes)


@register("cblstm", "a convolution, then two BiLSTM layers", (TELEMETRY, WINDOWS))
class Cblstm(Network):
    filters: Width = 64
    hidden: Width = 64
    dropout: Dropout = 0.2

    def layers(self, steps: int, features: int, classes: int) -> tuple[nn.Module, nn.Linear]:
        front = AlongSteps(*convolutions(features, self.filters, kernel=5), nn.MaxPool1d(2))
        recurrent = FinalState("bilstm", self.filters, self.hidden, layers=2)
        dense_units = 64
        body = nn.Sequential(front, recurrent, *dense(recurrent.width, dense_units, self.dropout))
        return body, nn.Linear(dense_units, classes)

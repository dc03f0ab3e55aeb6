"""IMC-, CMC- and SMC-BiLSTM: convolutions of several widths, then recurrent layers."""

import itertools
from typing import Annotated, Any, ClassVar

from torch import nn

from fiberhil.core.config import named, within
from fiberhil.diagnosis.models import register
from fiberhil.diagnosis.models.layers import (
    CELLS,
    AlongSteps,
    Branches,
    Cell,
    FinalState,
    convolutions,
    dense,
)
from fiberhil.diagnosis.models.neural import ACTIVATIONS, Activation, Dropout, Network, Width

# Filters a branch, hidden units and head units, which give the paper's parameter counts.
_SIZES = {"imc": (64, 64, 64), "cmc": (32, 128, 32), "smc": (64, 64, 64)}
_LAYOUTS = {
    "imc": "a recurrent layer for each branch",
    "cmc": "one on the joined branches",
    "smc": "one shared by the branches",
}


class Multiscale(Network):
    search: ClassVar[dict[str, Any]] = Network.search | {
        "kernels": [2, 3, 4],
        "filters": [16, 32, 48, 64],
        "activation": list(ACTIVATIONS),
    }

    layout: Annotated[str, named("layout", _SIZES)]
    cell: Cell
    kernels: Annotated[int, within(1, 8)] = 4  # of widths 1, 3, 5, 7
    filters: Width | None = None
    hidden: Width | None = None
    activation: Activation = "relu"
    dropout: Dropout = 0.2  # the paper gives no rate

    def layers(self, steps: int, features: int, classes: int) -> tuple[nn.Module, nn.Linear]:
        filters, hidden, head = _SIZES[self.layout]
        filters, hidden, activation = (
            self.filters or filters,
            self.hidden or hidden,
            ACTIVATIONS[self.activation],
        )
        scales = [
            AlongSteps(
                *convolutions(features, filters, kernel=2 * n + 1, activation=activation), nn.MaxPool1d(3, 1)
            )
            for n in range(self.kernels)
        ]
        if self.layout == "cmc":
            rnns = [FinalState(self.cell, self.kernels * filters, hidden)]
            front: nn.Module = nn.Sequential(Branches(scales), rnns[0])
        else:
            rnns = [FinalState(self.cell, filters, hidden) for _ in scales]
            if self.layout == "smc":
                rnns = rnns[:1] * self.kernels
            front = Branches(nn.Sequential(*pair) for pair in zip(scales, rnns, strict=True))
        width = sum(rnn.width for rnn in rnns)
        return nn.Sequential(front, *dense(width, head, self.dropout, activation)), nn.Linear(head, classes)


for _layout, _cell in itertools.product(_LAYOUTS, CELLS):
    register(
        f"{_layout}-{_cell}", f"multiscale CNN and {_cell}: {_LAYOUTS[_layout]}", layout=_layout, cell=_cell
    )(Multiscale)

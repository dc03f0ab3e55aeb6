"""IMC-, CMC- and SMC-BiLSTM: convolutions of several widths, followed by recurrent layers."""

from typing import Annotated, Any, ClassVar, NamedTuple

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


class _Layout(NamedTuple):
    """One way to join the branches, with the sizes that give the paper's parameter count."""

    description: str
    filters: int  # in each branch
    hidden: int  # units of a recurrent layer, in each direction
    dense_units: int


_LAYOUTS = {
    "imc": _Layout("a recurrent layer for each branch", filters=64, hidden=64, dense_units=64),
    "cmc": _Layout("one recurrent layer on the joined branches", filters=32, hidden=128, dense_units=32),
    "smc": _Layout("one recurrent layer that the branches share", filters=64, hidden=64, dense_units=64),
}


class Multiscale(Network):
    search: ClassVar[dict[str, Any]] = Network.search | {
        "kernels": [2, 3, 4],
        "filters": [16, 32, 48, 64],
        "activation": list(ACTIVATIONS),
    }

    layout: Annotated[str, named("layout", _LAYOUTS)]
    cell: Cell
    kernels: Annotated[int, within(1, 8)] = 4  # branches, whose kernels are 1, 3, 5, 7... samples wide
    filters: Width | None = None  # None means the paper's number for this layout
    hidden: Width | None = None
    activation: Activation = "relu"
    dropout: Dropout = 0.2  # assumed, since the paper gives no rate

    def layers(self, steps: int, features: int, classes: int) -> tuple[nn.Module, nn.Linear]:
        layout = _LAYOUTS[self.layout]
        filters = self.filters or layout.filters
        hidden = self.hidden or layout.hidden
        activation = ACTIVATIONS[self.activation]

        branches = []
        for number in range(self.kernels):
            convolution = convolutions(features, filters, kernel=2 * number + 1, activation=activation)
            branches.append(AlongSteps(*convolution, nn.MaxPool1d(3, stride=1)))

        if self.layout == "cmc":
            recurrent = FinalState(self.cell, self.kernels * filters, hidden)
            front: nn.Module = nn.Sequential(Branches(branches), recurrent)
            front_width = recurrent.width
        else:
            recurrent_layers = [FinalState(self.cell, filters, hidden) for _ in branches]
            if self.layout == "smc":
                recurrent_layers = [recurrent_layers[0]] * self.kernels
            front = Branches(map(nn.Sequential, branches, recurrent_layers))
            front_width = self.kernels * recurrent_layers[0].width

        body = nn.Sequential(front, *dense(front_width, layout.dense_units, self.dropout, activation))
        return body, nn.Linear(layout.dense_units, classes)


def _register_every_layout_and_cell() -> None:
    for name, layout in _LAYOUTS.items():
        for cell in CELLS:
            description = f"multiscale CNN and {cell}, with {layout.description}"
            register(f"{name}-{cell}", description, layout=name, cell=cell)(Multiscale)


_register_every_layout_and_cell()

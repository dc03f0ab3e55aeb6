"""The papers' comparisons, as sets of models with their protocols."""

import itertools
from typing import Any, NamedTuple

from fiberhil.datasets.contents import TELEMETRY, TRACES, WINDOWS
from fiberhil.datasets.splits import SplitShares


class Contender(NamedTuple):
    """A model that a comparison trains: one of ours by its name, or the user's unfitted scikit-learn `estimator`."""

    model: str
    settings: dict[str, Any] = {}  # noqa: RUF012
    estimator: Any = None
    name: str = ""  # what the user calls it, if not by its model

    @property
    def label(self) -> str:
        """The model's name with its changed settings, such as "boosting snr=true"."""
        if self.name:
            return self.name
        changes = [f"{key}={str(value).lower()}" for key, value in self.settings.items()]
        return " ".join([self.model, *changes])


class Study(NamedTuple):
    """A set of models, and how they are compared.

    Attributes
    ----------
    repeats : how many seeds each model gets.
    classes : if any are named, only their samples are used.
    shares : if given, the links or units are dealt afresh in these proportions, in place of the stored splits.
    healthy_share : if given, healthy samples are left out at random until they are no more than this share.
    """

    description: str
    contenders: list[Contender]
    repeats: int = 3
    classes: tuple[str, ...] = ()
    shares: SplitShares | None = None
    healthy_share: float | None = None


_LAYOUTS = ("imc", "cmc", "smc")
_CELLS = ("bigru", "gru", "bilstm", "lstm")
_ACTIVATIONS = ("relu", "leaky-relu", "selu", "elu", "tanh")
_MULTISCALE_MODELS = ("imc-bilstm", "cmc-bilstm", "smc-bilstm")
_BASELINES = ("cnn", "lstm", "bilstm", "bigru", "c-lstm", "c-lstm-ae", "cnn-1d", "ms-cnn", "c-transformer")
_TWO_STAGE_MODELS = (
    "two-stage-svm",
    "two-stage-tree",
    "two-stage-knn",
    "two-stage-logistic",
    "two-stage-bayes",
)
_ITST_PATHS = ("time", "sensor", "frequency")
# The share of normal windows in the two-stage paper's test set.
_TWO_STAGE_HEALTHY_SHARE = 0.21


def _with_defaults(*names: str) -> list[Contender]:
    return [Contender(name) for name in names]


def _each_cell() -> list[Contender]:
    return [Contender(f"{layout}-{cell}") for layout, cell in itertools.product(_LAYOUTS, _CELLS)]


def _each_activation() -> list[Contender]:
    contenders = []
    for name, activation in itertools.product(_MULTISCALE_MODELS, _ACTIVATIONS):
        contenders.append(Contender(name, {"activation": activation}))
    return contenders


def _kernel_grid() -> list[Contender]:
    contenders = []
    for name, kernels, filters in itertools.product(_MULTISCALE_MODELS, (2, 3, 4), (16, 32, 48, 64)):
        contenders.append(Contender(name, {"kernels": kernels, "filters": filters}))
    return contenders


def _each_set_of_paths() -> list[Contender]:
    contenders = []
    for off_count in (2, 1, 0):
        for switched_off in itertools.combinations(_ITST_PATHS, off_count):
            contenders.append(Contender("itst", dict.fromkeys(switched_off, False)))
    return contenders


STUDIES = {
    "multiscale-paper": Study(
        "the three multiscale models, their nine baselines, and boosting",
        [
            *_with_defaults(*_MULTISCALE_MODELS, *_BASELINES, "boosting"),
            Contender("boosting", {"steps_db": True}),
        ],
        repeats=5,
    ),
    "two-stage-paper": Study(
        "the five two-stage detectors and boosting, on the paper's five classes, 21 % healthy and split 70:30",
        [*_with_defaults(*_TWO_STAGE_MODELS), Contender("boosting", {"snr": True})],
        classes=("normal", "tap", "bend", "cut", "reflector"),
        shares=SplitShares(train=7, validation=0, test=3),
        healthy_share=_TWO_STAGE_HEALTHY_SHARE,
    ),
    "itst-paper": Study(
        "ITST, its three baselines, and boosting",
        _with_defaults("itst", "diagnosisformer", "cnn", "cblstm", "boosting"),
        repeats=20,
    ),
    "cell": Study("each multiscale layout with each recurrent cell", _each_cell()),
    "activation": Study("each multiscale model with each activation", _each_activation(), repeats=5),
    "kernel-grid": Study(
        "each multiscale model with 2 to 4 kernel widths and 16 to 64 filters", _kernel_grid()
    ),
    "ablation": Study("ITST with each combination of its encoder paths", _each_set_of_paths()),
}
# What is compared on each kind of dataset when no model is named.
DEFAULTS = {
    WINDOWS: _with_defaults("cmc-bilstm", "cnn", "boosting"),
    TELEMETRY: _with_defaults("itst", "cnn", "boosting"),
    TRACES: _with_defaults("boosting"),
}

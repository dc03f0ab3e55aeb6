"""The papers' comparisons, as sets of models with their protocols."""

import itertools
from typing import Any, NamedTuple

from fiberhil.datasets.splits import SplitShares
from fiberhil.diagnosis.models.signature import TELEMETRY, TRACES, WINDOWS


class Contender(NamedTuple):
    model: str
    settings: dict[str, Any] = {}  # noqa: RUF012

    @property
    def label(self) -> str:
        return " ".join(
            [self.model, *(f"{key}={str(value).lower()}" for key, value in self.settings.items())]
        )


class Study(NamedTuple):
    description: str
    contenders: list[Contender]
    repeats: int = 3
    classes: tuple[str, ...] = ()
    shares: SplitShares | None = None  # deals the groups afresh


def _plain(*names: str) -> list[Contender]:
    return [Contender(name) for name in names]


_LAYOUTS = ("imc", "cmc", "smc")
_MAIN = [f"{layout}-bilstm" for layout in _LAYOUTS]
_BASELINES = ("cnn", "lstm", "bilstm", "bigru", "c-lstm", "c-lstm-ae", "cnn-1d", "ms-cnn", "c-transformer")
_PATHS = ("time", "sensor", "frequency")
STUDIES = {
    "multiscale-paper": Study(
        "the three multiscale models, their nine baselines, and boosting",
        [*_plain(*_MAIN, *_BASELINES, "boosting"), Contender("boosting", {"steps_db": True})],
        5,
    ),
    "two-stage-paper": Study(
        "the five two-stage detectors and boosting, on the paper's five classes split 70:30",
        [
            *_plain(*(f"two-stage-{head}" for head in ("svm", "tree", "knn", "logistic", "bayes"))),
            Contender("boosting", {"snr": True}),
        ],
        classes=("normal", "tap", "bend", "cut", "reflector"),
        shares=SplitShares(train=7, validation=0, test=3),
    ),
    "itst-paper": Study(
        "ITST, its three baselines, and boosting",
        _plain("itst", "diagnosisformer", "cnn", "cblstm", "boosting"),
        20,
    ),
    "cell": Study(
        "each multiscale layout with each recurrent cell",
        _plain(*(f"{layout}-{cell}" for layout in _LAYOUTS for cell in ("bigru", "gru", "bilstm", "lstm"))),
    ),
    "activation": Study(
        "each multiscale model with each activation",
        [
            Contender(name, {"activation": kind})
            for name in _MAIN
            for kind in ("relu", "leaky-relu", "selu", "elu", "tanh")
        ],
        5,
    ),
    "kernel-grid": Study(
        "each multiscale model with 2 to 4 kernel widths and 16 to 64 filters",
        [
            Contender(name, {"kernels": k, "filters": n})
            for name, k, n in itertools.product(_MAIN, (2, 3, 4), (16, 32, 48, 64))
        ],
    ),
    "ablation": Study(
        "ITST with each combination of its encoder paths",
        [
            Contender("itst", dict.fromkeys(off, False))
            for count in (2, 1, 0)
            for off in itertools.combinations(_PATHS, count)
        ],
    ),
}
# What is compared when nothing is named.
DEFAULTS = {
    WINDOWS: _plain("cmc-bilstm", "cnn", "boosting"),
    TELEMETRY: _plain("itst", "cnn", "boosting"),
    TRACES: _plain("boosting"),
}

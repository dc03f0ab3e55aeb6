"""The registry of models. To add one, write its class and give it a line here."""

import pkgutil
from typing import Any, NamedTuple

from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError, about
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.samples import Signature

WINDOWS, TELEMETRY, TRACES = "otdr-windows", "telemetry-windows", "otdr-traces"
EVENTS = "otdr-events"  # one row of measures for each event of a trace


class Entry(NamedTuple):
    """`settings` is the class, in this package, of the model's settings; its `build` makes the model.

    It is named and not imported, so that only the models that need torch load it.
    """

    settings: str
    kinds: tuple[str, ...]  # of dataset; the first is that of its paper
    description: str
    fixed: dict[str, Any] = {}  # noqa: RUF012


_EITHER = (WINDOWS, TELEMETRY)
_LAYOUTS = {
    "imc": "a recurrent layer for each branch",
    "cmc": "one on the joined branches",
    "smc": "one shared by the branches",
}
_HEADS = {
    "svm": "RBF SVM, with PCA in stage 2",
    "tree": "decision tree",
    "knn": "k nearest neighbors",
    "logistic": "logistic regression",
    "bayes": "naive Bayes",
}
MODELS = {
    **{
        f"{layout}-{cell}": Entry(
            "multiscale:Multiscale",
            _EITHER,
            f"multiscale CNN and {cell}: {how}",
            {"layout": layout, "cell": cell},
        )
        for layout, how in _LAYOUTS.items()
        for cell in ("bilstm", "lstm", "bigru", "gru")
    },
    "cnn": Entry("baselines:Cnn", _EITHER, "four convolutions; a baseline of the multiscale and ITST papers"),
    **{
        cell: Entry("baselines:Recurrent", _EITHER, f"one {cell} layer of 32", {"cell": cell})
        for cell in ("lstm", "bilstm", "bigru")
    },
    "c-lstm": Entry("baselines:ConvRecurrent", _EITHER, "convolutions, then an LSTM"),
    "c-lstm-ae": Entry(
        "baselines:ConvEncoderDecoder", _EITHER, "convolutions, then an LSTM encoder and decoder"
    ),
    "cnn-1d": Entry("baselines:Cnn1d", _EITHER, "one convolution and two wide dense layers"),
    "ms-cnn": Entry("baselines:MultiscaleCnn", _EITHER, "convolutions on three resolutions of the input"),
    "c-transformer": Entry("baselines:ConvTransformer", _EITHER, "convolutions, then a transformer encoder"),
    **{
        f"two-stage-{head}": Entry(
            "two_stage:TwoStage", (WINDOWS,), f"detects, then names an attack: {how}", {"head": head}
        )
        for head, how in _HEADS.items()
    },
    "itst": Entry("transformers:Itst", _EITHER[::-1], "transformer with time, sensor and frequency encoders"),
    "cblstm": Entry("transformers:Cblstm", _EITHER[::-1], "a convolution, then two BiLSTM layers"),
    "diagnosisformer": Entry(
        "transformers:Diagnosisformer",
        _EITHER[::-1],
        "transformer on spectra, in the style of Diagnosisformer",
    ),
    "boosting": Entry(
        "boosting:Boosting",
        (WINDOWS, TELEMETRY, TRACES, EVENTS),
        "gradient-boosted trees on features made for each kind of data",
    ),
}


def settings_of(name: str, **settings: Any) -> Any:
    """Return a model's settings: the paper's, with these changes."""
    entry = MODELS[name]
    if clash := [key for key, value in entry.fixed.items() if settings.get(key, value) != value]:
        raise InputError(f"{name} has its {clash[0]} in its name; see `fiberhil list models`")
    with about(name):
        return pkgutil.resolve_name(f"{__name__}.{entry.settings}")(**settings | entry.fixed)


def make_model(name: str, signature: Signature, /, **settings: Any) -> Model:
    """Return an untrained model."""
    name = one_of("model", name, MODELS)
    if signature.kind not in MODELS[name].kinds:
        fitting = [other for other, entry in MODELS.items() if signature.kind in entry.kinds]
        raise InputError(f"{name} does not take {signature.kind}; these do: {', '.join(fitting) or 'none'}")
    return settings_of(name, **settings).build(name, signature)

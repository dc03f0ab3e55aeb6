"""What a model takes and gives, and which datasets fit it."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from fiberhil.core.arguments import either
from fiberhil.core.checks import in_range, one_of
from fiberhil.core.config import Config, within
from fiberhil.core.errors import InputError
from fiberhil.core.faults import AMPLIFIER_CLASSES, FIBER_CLASSES
from fiberhil.datasets.contents import TELEMETRY, WINDOWS
from fiberhil.datasets.store import Dataset

# The kinds of dataset.
# The class of a test set's samples whose fault no model was trained on.
UNKNOWN = "unknown"
ANY_LENGTH = 0  # the `steps` of a model that takes samples of any length
MAX_SAMPLE_VALUES = 4_000_000
Names = Annotated[tuple[str, ...], Field(min_length=1, max_length=1000)]


class Signature(Config):
    """What a model takes and gives: samples of `steps` × features, and a probability for each class."""

    kind: str
    steps: Annotated[int, within(ANY_LENGTH, 2_000_000)]
    features: Names
    classes: Names
    takes_reference: bool = False  # healthy polls of the same amplifier
    takes_span: bool = False  # a trace window's range in dB, which scaling it from 0 to 1 loses

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        in_range("steps times features", self.steps * len(self.features), 0, MAX_SAMPLE_VALUES)
        if len(set(self.classes)) < len(self.classes):
            raise InputError("a class is named twice")
        return self

    @classmethod
    def of(
        cls, datasets: Sequence[Dataset], features: Sequence[str] = (), classes: Sequence[str] = ()
    ) -> Self:
        """Return the signature of a model for these datasets.

        Parameters
        ----------
        features : list of str, optional
            By default, those that all the datasets have.
        classes : list of str, optional
            By default, those that any of the datasets has, except "unknown".
        """
        kind = datasets[0].description.kind
        shared_features = _shared_features(datasets)
        if any(dataset.description.kind != kind for dataset in datasets) or not shared_features:
            raise InputError("the datasets hold different kinds of samples, or share no feature")
        chosen_features = [one_of("feature", name, shared_features) for name in features]

        all_classes = _classes_in_order(datasets)
        chosen_classes = {one_of("class", name, all_classes) for name in classes}
        if not chosen_classes:
            chosen_classes = set(all_classes) - {UNKNOWN}
        return cls(
            kind=kind,
            steps=datasets[0].shape[1],
            features=tuple(dict.fromkeys(chosen_features or shared_features)),
            classes=tuple(name for name in all_classes if name in chosen_classes),
            takes_reference=kind == TELEMETRY and any("reference" in dataset.arrays for dataset in datasets),
            takes_span=kind == WINDOWS and all("x_db" in dataset.arrays for dataset in datasets),
        )

    def columns(self, source: Path, features: Sequence[str], model: str = "MODEL") -> list[int]:
        """Return where a file's `features` have this signature's, or say how to train a model that fits the file."""
        missing = [name for name in self.features if name not in features]
        if missing:
            call = either(
                f"fiberhil.train({model!r}, data, features_of={str(source)!r})",
                f"fiberhil train {model} DATA.h5 --features-of {shlex.quote(str(source))} -o FOLDER",
            )
            raise InputError(
                f"{source} lacks {', '.join(missing)}, which the model needs. To train one on just the features "
                f"that it has: {call}"
            )
        return [list(features).index(name) for name in self.features]


def _shared_features(datasets: Sequence[Dataset]) -> list[str]:
    shared = list(datasets[0].description.feature_names)
    for dataset in datasets[1:]:
        shared = [name for name in shared if name in dataset.description.feature_names]
    return shared


def _classes_in_order(datasets: Sequence[Dataset]) -> list[str]:
    """Return the datasets' classes: the built-in ones in their usual order, and then the user's own."""
    named: list[str] = []
    for dataset in datasets:
        named += dataset.description.class_names
    usual_order = dict.fromkeys((*AMPLIFIER_CLASSES, *FIBER_CLASSES, *named))
    return [name for name in usual_order if name in named]

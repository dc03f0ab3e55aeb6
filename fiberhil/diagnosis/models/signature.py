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
from fiberhil.datasets.store import Dataset

WINDOWS, TELEMETRY, TRACES = "otdr-windows", "telemetry-windows", "otdr-traces"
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
    takes_span: bool = False  # a trace window's size in dB, which its scaling loses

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
        """Return what fits all the datasets: their shared features and all their classes, or those given."""
        abouts = [dataset.description for dataset in datasets]
        shared = [
            name for name in abouts[0].feature_names if all(name in about.feature_names for about in abouts)
        ]
        named = list(dict.fromkeys(name for about in abouts for name in about.class_names))
        order = [
            name for name in dict.fromkeys((*AMPLIFIER_CLASSES, *FIBER_CLASSES, *named)) if name in named
        ]
        if len({about.kind for about in abouts}) > 1 or not shared:
            raise InputError("the datasets hold different kinds of samples, or share no feature")
        chosen = {one_of("class", name, order) for name in classes} or set(order)
        return cls(
            kind=abouts[0].kind,
            steps=datasets[0].shape[1],
            features=tuple(dict.fromkeys(one_of("feature", name, shared) for name in features))
            or tuple(shared),
            classes=tuple(name for name in order if name in chosen),
            takes_reference=abouts[0].kind == TELEMETRY
            and any("reference" in one.arrays for one in datasets),
            takes_span=abouts[0].kind == WINDOWS and all("x_db" in one.arrays for one in datasets),
        )

    def columns(self, source: Path, features: Sequence[str], model: str = "MODEL") -> list[int]:
        """Return where a file keeps this signature's features, or say how to get a model that fits it."""
        if missing := [name for name in self.features if name not in features]:
            call = either(
                f"fiberhil.train({model!r}, data, features_of={str(source)!r})",
                f"fiberhil train {model} DATA.h5 --features-of {shlex.quote(str(source))} -o FOLDER",
            )
            raise InputError(
                f"{source} lacks {', '.join(missing)}, which the model needs. To train one on just the features "
                f"that it has: {call}"
            )
        return [list(features).index(name) for name in self.features]

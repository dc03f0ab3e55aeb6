"""A saved model: a folder of `model.json` and `weights.safetensors`. Neither can hold code."""

import functools
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from fiberhil.core import files
from fiberhil.core.config import Config, within
from fiberhil.core.errors import InputError, about
from fiberhil.core.protection import protect
from fiberhil.core.version import __version__
from fiberhil.diagnosis.models import make_model, settings_of
from fiberhil.diagnosis.models.base import Classifier, Detector, Model
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.models.trained_on import TrainedOn

CARD = "model.json"
WEIGHTS = "weights.safetensors"
# Version 3 added the record of what a model was trained on, among its weights.
VERSION = 3
# Version 1 had only this way to train, so its settings do not state it. Its checkpoints leave out the epochs.
_IMPLIED_BY_VERSION_1 = {
    "inputs": "plain",
    "schedule": "constant",
    "weight_decay": 0.0,
    "bfloat16": False,
    "epochs": 500,
}
MAX_CARD_MB = 20
MAX_WEIGHTS_MB = 2000
SHIPPED_DETECTOR = "trace-net"
SHIPPED = Path(__file__).parents[1] / "shipped"
# What a model raises when its weights have wrong names, shapes or values.
_SIGNS_OF_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    RuntimeError,
    ZeroDivisionError,
    safetensors.SafetensorError,
)
_MOST_CAUSE_CHARACTERS = 200


class _Provenance(BaseModel, extra="allow"):
    """The parts of a model's provenance that are used, and not only shown."""

    data: list[dict[str, Any]] = []
    training_s: float | None = None
    class_counts: list[Annotated[int, within(0, 2**53)]] = []


class _Card(Config):
    """The content of `model.json`."""

    format_version: int
    fiberhil_version: str
    model: str
    signature: Signature
    settings: dict[str, Any]
    provenance: _Provenance
    history: list[dict[str, float]]
    weights_sha256: str


def check_folder(folder: Path, force: bool) -> None:
    """Refuse, before any training, a folder that may not be replaced."""
    files.check_folder(folder, force, "a model", {CARD, WEIGHTS}.__contains__)


def save_model(model: Model, folder: str | os.PathLike[str], force: bool = False) -> None:
    """Write a trained model. The folder appears whole or not at all, and `force` lets it replace an earlier model."""
    folder = Path(folder).absolute()
    check_folder(folder, force)
    arrays = model.weights() | model.trained_on.arrays()
    weights = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    card = _Card(
        format_version=VERSION,
        fiberhil_version=__version__,
        model=model.name,
        signature=model.signature,
        settings=model.settings.model_dump(mode="json"),
        provenance=_Provenance(**model.provenance),
        history=model.history,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
    )
    with files.writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
            files.write_file(Path(scratch, "new", WEIGHTS), weights)
            files.write_file(Path(scratch, "new", CARD), card.model_dump_json(indent=1) + "\n")
            files.replace_folder(Path(scratch, "new"), folder)


@functools.cache
def shipped_detector() -> Detector:
    """Return the shipped `trace-net`."""
    model = load_model(SHIPPED / "traces")
    assert isinstance(model, Detector)
    return model


@functools.cache
def shipped_classifier() -> Classifier:
    """Return the shipped model of amplifier telemetry."""
    model = load_model(SHIPPED / "edfa")
    assert isinstance(model, Classifier)
    return model


def load_model(folder: str | os.PathLike[str]) -> Model:
    """Load a saved model of any format version. "trace-net" is the shipped one, unless a folder has that name."""
    folder = Path(folder)
    if folder == Path(SHIPPED_DETECTOR) and not folder.exists():
        folder = SHIPPED / "traces"
    card = _read_card(folder)
    try:
        return _built(card, folder)
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{folder} is damaged: {cause[:_MOST_CAUSE_CHARACTERS]}") from None


def _read_card(folder: Path) -> _Card:
    if not (folder / CARD).exists():
        raise InputError(f"{folder} is no saved model: it has no {CARD}")
    protect(folder)
    for name in (CARD, WEIGHTS):
        files.refuse_link(folder / name)
    card = _Card.from_file_data(files.read_json(folder / CARD, MAX_CARD_MB), folder / CARD)
    if not 1 <= card.format_version <= VERSION:
        raise InputError(
            f"{folder / CARD}: format_version = {card.format_version} is not known to this release, "
            f"which reads 1 to {VERSION}; upgrade fiberhil"
        )
    return card


def _built(card: _Card, folder: Path) -> Model:
    if len(card.provenance.class_counts) not in (0, len(card.signature.classes)):
        raise ValueError("it needs a count for each class")
    weights = files.read_bytes(folder / WEIGHTS, MAX_WEIGHTS_MB)
    if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
        raise ValueError(f"{WEIGHTS} does not match its checksum")

    with about(folder):
        settings = card.settings
        if card.format_version == 1:
            settings = of_version_1(card.model, settings)
        model = make_model(card.model, card.signature, **settings)
    arrays = safetensors.numpy.load(weights)
    model.trained_on = TrainedOn.taken_from(arrays)
    model.load(arrays)
    model.check()
    model.provenance = card.provenance.model_dump()
    model.history = card.history
    return model


def of_version_1(model: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Add the settings that format version 1 did not state, as far as this model has them."""
    keys = type(settings_of(model)).model_fields
    implied = {key: value for key, value in _IMPLIED_BY_VERSION_1.items() if key in keys}
    return implied | settings

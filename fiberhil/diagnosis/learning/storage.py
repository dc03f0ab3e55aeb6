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

CARD, WEIGHTS = "model.json", "weights.safetensors"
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
MAX_CARD_MB, MAX_WEIGHTS_MB = 20, 2000
SHIPPED_DETECTOR = "trace-net"
SHIPPED = Path(__file__).parents[1] / "shipped"


class _Provenance(BaseModel, extra="allow"):
    """The parts of a model's provenance that are used, and not only shown."""

    data: list[dict[str, Any]] = []
    training_s: float | None = None
    class_counts: list[Annotated[int, within(0, 2**53)]] = []


class _Card(Config):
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
    model = load_model(SHIPPED / "traces")
    assert isinstance(model, Detector)
    return model


@functools.cache
def shipped_classifier() -> Classifier:
    """Return the model of amplifier telemetry."""
    model = load_model(SHIPPED / "edfa")
    assert isinstance(model, Classifier)
    return model


def load_model(folder: str | os.PathLike[str]) -> Model:
    """Where no folder has that name, "trace-net" is the shipped one."""
    folder = Path(folder)
    if folder == Path(SHIPPED_DETECTOR) and not folder.exists():
        folder = SHIPPED / "traces"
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
    try:
        if len(card.provenance.class_counts) not in (0, len(card.signature.classes)):
            raise ValueError("it needs a count for each class")
        weights = files.read_bytes(folder / WEIGHTS, MAX_WEIGHTS_MB)
        if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        with about(folder):
            model = make_model(card.model, card.signature, **_settings(card))
        arrays = safetensors.numpy.load(weights)
        model.trained_on = TrainedOn.taken_from(arrays)
        model.load(arrays)
        model.check()
    except InputError:
        raise
    except (
        ValueError,
        TypeError,
        KeyError,
        IndexError,
        RuntimeError,
        ZeroDivisionError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"{folder} is damaged: {' '.join(str(error).split())[:200]}") from None
    model.provenance, model.history = card.provenance.model_dump(), card.history
    return model


def _settings(card: _Card) -> dict[str, Any]:
    return card.settings if card.format_version > 1 else of_version_1(card.model, card.settings)


def of_version_1(model: str, settings: dict[str, Any]) -> dict[str, Any]:
    known = type(settings_of(model)).model_fields
    return {key: value for key, value in _IMPLIED_BY_VERSION_1.items() if key in known} | settings

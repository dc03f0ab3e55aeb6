"""A saved model: a folder of `model.json` and `weights.safetensors`. Neither can hold code."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from fiberhil import __version__
from fiberhil.core import files
from fiberhil.core.config import Config, FormatVersion
from fiberhil.core.errors import InputError
from fiberhil.diagnosis.models import make_model
from fiberhil.diagnosis.models.base import Model
from fiberhil.diagnosis.samples import Signature

CARD, WEIGHTS = "model.json", "weights.safetensors"
MAX_CARD_MB, MAX_WEIGHTS_MB = 20, 2000
SHIPPED = Path(__file__).parent / "shipped"


class _Card(Config):
    format_version: FormatVersion
    fiberhil_version: str
    model: str
    signature: Signature
    settings: dict[str, Any]
    provenance: dict[str, Any]
    history: list[dict[str, float]]
    weights_sha256: str


def check_folder(folder: Path, force: bool) -> None:
    """Refuse, before any training, a folder that may not be replaced."""
    files.check_folder(folder, force, "a model", {CARD, WEIGHTS}.__contains__)


def save_model(model: Model, folder: str | os.PathLike[str], force: bool = False) -> None:
    folder = Path(folder).absolute()
    check_folder(folder, force)
    weights = safetensors.numpy.save(
        {name: np.ascontiguousarray(array) for name, array in model.weights().items()}
    )
    card = _Card(
        format_version=1,
        fiberhil_version=__version__,
        model=model.name,
        signature=model.signature,
        settings=model.settings.model_dump(mode="json"),
        provenance=model.provenance,
        history=model.history,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
    )
    with files.writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
            files.write_file(Path(scratch, "new", WEIGHTS), weights)
            files.write_file(Path(scratch, "new", CARD), card.model_dump_json(indent=1) + "\n")
            files.replace_folder(Path(scratch, "new"), folder)


def load_model(folder: str | os.PathLike[str]) -> Model:
    folder = Path(folder)
    if not (folder / CARD).exists():
        raise InputError(f"{folder} is no saved model: it has no {CARD}")
    if any((folder / name).is_symlink() for name in (CARD, WEIGHTS)):
        raise InputError(f"{folder} holds a link to another file, and links are not followed")
    try:
        card = _Card.from_file_data(json.loads(files.read_text(folder / CARD, MAX_CARD_MB)), folder / CARD)
        weights = files.read_bytes(folder / WEIGHTS, MAX_WEIGHTS_MB)
        if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        model = make_model(card.model, card.signature, **card.settings)
        model.load(safetensors.numpy.load(weights))
        blank = np.zeros((1, card.signature.steps, len(card.signature.features)))
        if not np.isfinite(model.predict(blank, np.zeros(1))).all():
            raise ValueError("it gives no finite answer")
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
    model.provenance, model.history = card.provenance, card.history
    return model

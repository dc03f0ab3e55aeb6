"""A saved model: a folder of `model.json` and `weights.safetensors`. Neither can hold code."""

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from fiberhil import __version__
from fiberhil.core.config import Config, FormatVersion
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import read_bytes, read_text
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
    """Refuse, before any training, a folder that may not be replaced. Even `force` replaces only a model."""
    if folder.exists() and (
        not folder.is_dir() or {entry.name for entry in folder.iterdir()} - {CARD, WEIGHTS}
    ):
        raise InputError(f"{folder} exists and holds other things than a model; choose another name")
    if folder.exists() and any(folder.iterdir()) and not force:
        raise InputError(f"{folder} exists; add --force to overwrite it")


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
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
            (new := Path(scratch, "new")).mkdir()
            (new / WEIGHTS).write_bytes(weights)
            (new / CARD).write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
            if folder.exists():
                shutil.move(folder, Path(scratch, "old"))
            new.rename(folder)
    except OSError as error:
        raise FiberhilError(f"cannot write {folder}: {error.strerror}") from None


def load_model(folder: str | os.PathLike[str]) -> Model:
    folder = Path(folder)
    if not (folder / CARD).exists():
        raise InputError(f"{folder} is no saved model: it has no {CARD}")
    if any((folder / name).is_symlink() for name in (CARD, WEIGHTS)):
        raise InputError(f"{folder} holds a link to another file, and links are not followed")
    try:
        card = _Card.from_file_data(json.loads(read_text(folder / CARD, MAX_CARD_MB)), folder / CARD)
        weights = read_bytes(folder / WEIGHTS, MAX_WEIGHTS_MB)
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

"""Turn what a user gives as a model to `evaluate` or `compare` into an object with a name."""

import os
from collections.abc import Iterable, Iterator, KeysView, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core import user_code
from fiberhil.core.errors import InputError
from fiberhil.core.protection import protect
from fiberhil.diagnosis.learning import estimators
from fiberhil.diagnosis.learning.storage import CARD, SHIPPED_DETECTOR, load_model
from fiberhil.diagnosis.learning.studies import Contender
from fiberhil.diagnosis.learning.user_models import is_array
from fiberhil.diagnosis.models import all_models, model_name
from fiberhil.diagnosis.models.base import Model
from fiberhil.jobs import inputs

ARRAY_SUFFIX = ".npy"


class GivenModel(NamedTuple):
    """`model` is one of ours, or the user's function, torch module, scikit-learn estimator or array."""

    name: str
    model: Any

    @property
    def label(self) -> str:
        return self.name


def given_model(given: Any) -> GivenModel:
    """Take the object itself, a saved model's folder, FILE.py:NAME, or a .npy file of probabilities."""
    if isinstance(given, str | os.PathLike):
        return _loaded(inputs.path_of("model", given))
    if isinstance(given, Model):
        return GivenModel(given.name, given)
    if isinstance(given, type):
        raise InputError(f"{given.__name__} is a class; give an object of it, such as {given.__name__}()")
    if is_array(given):
        return GivenModel("probabilities", given)
    name = getattr(given, "__name__", type(given).__name__)
    return GivenModel(name.strip("<>"), given)


def models_to_compare(models: Any) -> list[Contender | GivenModel]:
    """Take one model, a list, or a dictionary by name. A `Contender` is still to be trained, and the rest are ready."""
    if isinstance(models, Mapping):
        return [_entry(given)._replace(name=str(name)) for name, given in models.items()]

    is_several = isinstance(models, list | tuple | set | Iterator | KeysView)
    entries: dict[str, Contender | GivenModel] = {}
    for given in _separated(models if is_several else [models]):
        entry = _entry(given)
        is_ours_by_name = isinstance(entry, Contender) and entry.estimator is None
        if is_ours_by_name and isinstance(entries.get(entry.label), Contender):
            continue  # it was named twice
        name = entry.label
        copies = 1
        while name in entries:
            copies += 1
            name = f"{entry.label} {copies}"
        entries[name] = entry._replace(name=name)
    return list(entries.values())


def names_a_model_file(text: str) -> bool:
    """Tell FILE.py:NAME, a .npy file or a saved model's folder from the name of one of our models."""
    path = Path(text)
    return (path / CARD).is_file() or path.suffix.lower() == ARRAY_SUFFIX or bool(user_code.code_name(text))


def _separated(models: Iterable[Any]) -> Iterator[Any]:
    """Split each text that holds several models, with commas or spaces between them. A file's name stays whole."""
    for given in models:
        if not isinstance(given, str):
            yield given
            continue
        for piece in given.split(","):
            code = user_code.code_name(piece)
            if piece and (code.path if code else Path(piece)).exists():
                yield piece
            else:
                yield from piece.split()


def _entry(given: Any) -> Contender | GivenModel:
    """A bare name is that of a model to train, even if a folder has it too. `./NAME` names the folder."""
    may_be_a_name = isinstance(given, str) and given != SHIPPED_DETECTOR
    if may_be_a_name and (not names_a_model_file(given) or given in all_models()):
        return Contender(model_name(given))
    name, model = given_model(given)
    if estimators.is_unfitted(model):
        return Contender(name, estimator=model)
    is_saved = isinstance(model, Model) and isinstance(given, str | os.PathLike)
    return GivenModel(Path(given).name if is_saved else name, model)


def _loaded(path: Path) -> GivenModel:
    code = None if path.is_dir() else user_code.code_name(str(path))
    if code:
        protect(code.path)
        return GivenModel(code.name, given_model(user_code.load(code)).model)
    if path.suffix.lower() == ARRAY_SUFFIX:
        return GivenModel(path.name, _read_array(path))
    return given_model(load_model(path))


def _read_array(path: Path) -> Any:
    protect(path)
    try:
        # Mapping the file refuses pickled objects, and a header that claims more than the file holds.
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except Exception:  # NumPy's parser of the header raises many kinds
        raise InputError(f"{path} is not an array of numbers as numpy.save writes it") from None

"""Turn what a user gives as a model to `evaluate` or `compare` into an object with a name."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core import user_code
from fiberhil.core.errors import InputError
from fiberhil.core.protection import protect
from fiberhil.diagnosis.learning.storage import load_model
from fiberhil.diagnosis.models.base import Model
from fiberhil.jobs import inputs

ARRAY_SUFFIX = ".npy"


class GivenModel(NamedTuple):
    """`model` is one of ours, or the user's function, torch module, scikit-learn estimator or array."""

    name: str
    model: Any


def given_model(given: Any) -> GivenModel:
    """Take the object itself, a saved model's folder, FILE.py:NAME, or a .npy file of probabilities."""
    if isinstance(given, str | os.PathLike):
        return _loaded(inputs.path_of("model", given))
    if isinstance(given, Model):
        return GivenModel(given.name, given)
    if isinstance(given, type):
        raise InputError(f"{given.__name__} is a class; give an object of it, such as {given.__name__}()")
    if isinstance(given, list | tuple) or hasattr(given, "__array__"):
        return GivenModel("probabilities", given)
    name = getattr(given, "__name__", type(given).__name__)
    return GivenModel(name.strip("<>"), given)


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

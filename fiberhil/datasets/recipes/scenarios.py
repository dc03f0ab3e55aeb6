"""A recipe's `scenario`, which may be a file's name, a table of keys, or the scenario itself."""

import os
from typing import Any

from pydantic import BeforeValidator, TypeAdapter

from fiberhil.core.config import Config, FilePath
from fiberhil.core.errors import InputError
from fiberhil.formats.toml import read_config


def given_as_file_or_table(kind: type[Config]) -> BeforeValidator:
    """Annotate a field that holds a scenario. A file is read at once, so the recipe keeps its content and no path."""

    def read(given: Any) -> Any:
        if isinstance(given, kind | dict):
            return given
        if not isinstance(given, str | os.PathLike):
            raise InputError(
                f"this recipe takes a {kind.__name__}, its file or its keys, and was given a {type(given).__name__}"
            )
        path = TypeAdapter(FilePath).validate_python(given)  # it counts from the recipe file's folder
        return read_config(path, kind)

    return BeforeValidator(read)

"""A digest of the code behind a model, so that a result of an earlier version of that model is never reused."""

import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from fiberhil.diagnosis.models.base import Model

_MODELS_PACKAGE = "fiberhil.diagnosis.models."
_LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def code_digest(model: Model) -> str:
    """Return a digest of a model's settings, of the files that define it, and of the files that those import.

    Of installed libraries and of the rest of fiberhil, only the package of the models is read.
    """
    digest = hashlib.sha256(model.settings.model_dump_json().encode())
    own_module = type(model.settings).__module__
    for module in _modules_behind([own_module, type(model).__module__]):
        file = getattr(module, "__file__", None)
        with suppress(OSError):
            digest.update(Path(file).read_bytes() if file else b"")
        # A notebook has no file, and a file may have been edited since it was imported.
        if module.__name__ == own_module or not module.__name__.startswith(_MODELS_PACKAGE):
            for text in _loaded_code(module):
                digest.update(text.encode())
    return digest.hexdigest()[:16]


def _modules_behind(names: list[str]) -> list[ModuleType]:
    """Return these modules, and all the model's or the user's modules that they take anything from."""
    found = {name: sys.modules[name] for name in names if name in sys.modules}
    waiting = list(found.values())
    while waiting:
        for value in list(vars(waiting.pop()).values()):
            module = _home_of(value)
            if module and module.__name__ not in found and _may_be_edited(module):
                found[module.__name__] = module
                waiting.append(module)
    return [found[name] for name in sorted(found)]


def _home_of(value: Any) -> ModuleType | None:
    if isinstance(value, ModuleType):
        return value
    if inspect.isclass(value) or inspect.isfunction(value):
        return sys.modules.get(value.__module__)
    return None


def _may_be_edited(module: ModuleType) -> bool:
    if module.__name__.partition(".")[0] == "fiberhil":
        return module.__name__.startswith(_MODELS_PACKAGE)
    file = getattr(module, "__file__", None)
    if not file:
        return module.__name__ == "__main__"
    return not any(Path(file).is_relative_to(folder) for folder in _LIBRARY_FOLDERS)


def _loaded_code(module: ModuleType) -> Iterator[str]:
    """Describe the functions and classes that a module defines, and the constants that those read."""
    functions = []
    for value in list(vars(module).values()):
        if _home_of(value) is module:
            members = vars(value).values() if inspect.isclass(value) else [value]
            functions += [member for member in members if inspect.isfunction(member)]
    for function in functions:
        yield from _described(function.__code__, vars(module))


def _described(code: CodeType, module_values: dict[str, Any]) -> Iterator[str]:
    yield code.co_code.hex()
    for name in code.co_names:
        yield name
        if isinstance(module_values.get(name), int | float | str | tuple | list | dict):
            yield repr(module_values[name])
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _described(constant, module_values)
        elif isinstance(constant, frozenset):  # whose order differs from run to run
            yield repr(sorted(map(repr, constant)))
        else:
            yield repr(constant)

"""Load a class or a function from a user's own file, which is named as FILE.py:NAME."""

import hashlib
import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from fiberhil.core.checks import one_of
from fiberhil.core.errors import FiberhilError, InputError, about
from fiberhil.core.files import read_bytes

_MAX_MB = 5
_being_loaded: list[Path] = []


class CodeName(NamedTuple):
    """A user's file, and the name of something that it defines."""

    path: Path
    name: str

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"


def code_name(text: str) -> CodeName | None:
    """Split FILE.py:NAME. Returns None for text that names no Python file."""
    found = re.fullmatch(r"(?P<file>.+\.py)\s*(?::+\s*(?P<name>\w*))?", text.strip(), re.IGNORECASE)
    if not found:
        return None
    if not found["name"]:
        raise InputError(f"say what to take from {found['file']}, as in {found['file']}:NAME")
    return CodeName(Path(found["file"]), found["name"])


def load(code: CodeName) -> Any:
    """Run a user's file, and return the object that it names `code.name`. The file is run again only if it changes."""
    module = _module(code.path.absolute())
    with about(code.path):
        names = [name for name in vars(module) if not name.startswith("__")]
        return getattr(module, one_of("name", code.name, names))


def _module(path: Path) -> ModuleType:
    source = read_bytes(path, _MAX_MB)
    module_name = "fiberhil_user_" + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if module_name in sys.modules:
        return sys.modules[module_name]
    spec = importlib.util.spec_from_loader(module_name, loader=None, origin=str(path))
    assert spec
    module = importlib.util.module_from_spec(spec)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import the files beside it
    sys.modules[module_name] = module
    _being_loaded.append(path)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module_name]
        raise InputError(f"cannot load {path}: {one_line(error, path)}") from None
    finally:
        _being_loaded.pop()
    return module


def refuse_while_loading(what: str) -> None:
    """Raise `InputError` if a user's file is being loaded. `what` is the action, such as "opens a bench".

    A second process may load the same file, so loading it must not start any work.
    """
    if _being_loaded:
        raise InputError(f'it {what} as it is loaded; put that under `if __name__ == "__main__":`')


def one_line(error: BaseException, path: Path | None = None) -> str:
    """Describe an error from a user's code on one line.

    The description ends in the line at which the error left the file `path`. Without a path, it ends in the line at
    which the error was raised.
    """
    text = str(error)
    if not isinstance(error, FiberhilError):
        text = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if path is None or Path(frame.filename) == path:
            text += f" ({Path(frame.filename).name}, line {frame.lineno})"
            break
    return " ".join(text.split())

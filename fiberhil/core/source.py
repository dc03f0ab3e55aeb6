"""fiberhil's own code: load all of a folder, and tell one state of it from another."""

import functools
import hashlib
import importlib
import pkgutil
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def source_digest(*folders: str) -> str:
    """Return a digest of the code in these folders of the package, or in all of it."""
    paths = [path for folder in folders or [""] for path in (_PACKAGE / folder).rglob("*.py")]
    code = "".join(sorted(path.read_text("utf-8") for path in paths))
    return hashlib.sha256(code.encode()).hexdigest()[:16]


@functools.cache
def import_all(package: str) -> None:
    """Load every module of a package, so that a new driver or model needs no line in any list."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")

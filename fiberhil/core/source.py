"""Work with fiberhil's own source code: fingerprint it, or import a whole folder of it."""

import functools
import hashlib
import importlib
import pkgutil
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def source_digest(*folders: str) -> str:
    """Return a digest of the code in these folders of the package, or of all its code if none is given.

    Caches use it as a key, so that they are not reused after the code has changed.
    """
    sources = []
    for folder in folders or [""]:
        for path in (_PACKAGE / folder).rglob("*.py"):
            sources.append(path.read_text("utf-8"))
    code = "".join(sorted(sources))
    return hashlib.sha256(code.encode()).hexdigest()[:16]


@functools.cache
def import_all(package: str) -> None:
    """Import every module of a package. A new driver or model then registers itself, with no list to edit."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")

"""Tell one state of fiberhil's own code from another."""

import functools
import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def source_digest(*folders: str) -> str:
    """Return a digest of the code in these folders of the package, or in all of it."""
    paths = [path for folder in folders or [""] for path in (_PACKAGE / folder).rglob("*.py")]
    return hashlib.sha256("".join(sorted(path.read_text("utf-8") for path in paths)).encode()).hexdigest()[
        :16
    ]

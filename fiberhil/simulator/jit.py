"""Compile the inner loops, and keep the machine code between runs."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorize, but keeps NaN and infinity meaningful.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


@functools.cache
def _cache_folder(package: Path) -> str:
    # numba notices a change only in a kernel's own file, not in the kernels that it calls.
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.glob("*.py"))))
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("fiberhil"))
    return str(root / f"{package.name}-{digest.hexdigest()[:16]}")


def kernel(function: Function) -> Function:
    """Compile on first use. The kernel releases the GIL, so threads run it in parallel."""
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    shared_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_folder(Path(inspect.getfile(function)).parent)
    try:
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in every run
            compiled.enable_caching()
    finally:
        numba.config.CACHE_DIR = shared_folder
    return cast(Function, compiled)

"""Compile the inner loops, and keep the machine code between runs."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

from fiberhil.core.source import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorize, but keeps NaN and infinity meaningful.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def _cache_folder() -> str:
    # numba notices a change only in a kernel's own file, not in the kernels and constants that it uses.
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("fiberhil"))
    return str(root / f"kernels-{source_digest('core', 'simulator')}")


def kernel(function: Function) -> Function:
    """Compile on first use. The kernel releases the GIL, so threads run it in parallel."""
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    shared_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_folder()
    try:
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in every run
            compiled.enable_caching()
    finally:
        numba.config.CACHE_DIR = shared_folder
    return cast(Function, compiled)

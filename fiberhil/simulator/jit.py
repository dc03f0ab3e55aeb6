"""Compile the inner loops with numba, and keep the machine code between runs.

Compiling is what a new user waits for, so compiled code follows four rules:

- It makes no arrays. Its Python caller makes them, and numba then need not count references.
- It uses plain loops. Each NumPy function or array expression would be compiled from source too.
- It does not nest deeply, because numba optimizes a function again within each of its callers.
- What only some scenarios need is a kernel of its own, which the others never compile.
"""

import contextlib
import functools
import gc
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.extending import register_jitable

from fiberhil.core.source import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # one element of a structured array

_OPTIONS = {
    "fastmath": {
        "reassoc",
        "contract",
        "arcp",
        "nsz",
        "afn",
    },  # sums vectorize, but NaN and infinity still work
    "error_model": "numpy",  # a division by zero gives infinity, not an exception
    "no_cfunc_wrapper": True,  # nothing calls these functions from C
    "_nrt": False,  # no arrays are made, so no references are counted
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on its first use. It releases the GIL, so threads run it in parallel."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    folder = _cache_folder()
    if folder:
        # numba reads this setting when caching is enabled. Other users of numba keep their own.
        shared_folder = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = folder
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = shared_folder
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compile a function as part of the kernels that call it. Called from Python, it runs as plain Python."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Paste a function into the kernel that calls it, before compiling. For a large one with one caller, that is quicker."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def for_these_types(function: Function, *arguments: object) -> Function:
    """Return a kernel for arguments of exactly these types. It skips the check of types, which takes microseconds."""
    signature = tuple(numba.typeof(argument) for argument in arguments)
    return cast(Function, function.compile(signature))  # type: ignore[attr-defined]


@functools.cache
def _cache_folder() -> str | None:
    """Return the folder for machine code, or None if it is not writable.

    The folder is named after a digest of our source. numba itself notices a change only in a kernel's own file, and
    would load stale code after a change to a function or a constant that the kernel imports.
    """
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("fiberhil"))
    folder = root / f"kernels-{source_digest('core', 'simulator')}"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        return None
    return str(folder)


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """Tell a person at a terminal why nothing seems to happen, and pause the garbage collector.

    The compiler makes millions of objects, and scanning them again and again would take a tenth of its time.
    """

    def __init__(self) -> None:
        self._has_told = False
        self._depth = 0  # a kernel's callees are compiled while it is
        self._was_collecting = False

    def on_start(self, compilation: event.Event) -> None:
        if not _is_ours(compilation):
            return
        if not self._has_told and sys.stderr and sys.stderr.isatty():
            logging.getLogger(__name__).warning(
                "Compiling the simulator, which takes some seconds the first time"
            )
        self._has_told = True
        if self._depth == 0:
            self._was_collecting = gc.isenabled()
            gc.disable()
        self._depth += 1

    def on_end(self, compilation: event.Event) -> None:
        if not _is_ours(compilation):
            return
        self._depth -= 1
        if self._depth == 0 and self._was_collecting:
            gc.enable()


def _is_ours(compilation: event.Event) -> bool:
    module = compilation.data["dispatcher"].py_func.__module__
    return str(module).startswith("fiberhil.")


event.register("numba:compile", _WhileCompiling())

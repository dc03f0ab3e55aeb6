"""One worker process, which applies a function to the items that it is sent and never outlives its parent."""

import gc
import multiprocessing.connection
import os
import pickle
import signal
import socket
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from fiberhil.core.cores import as_worker
from fiberhil.core.errors import FiberhilError
from fiberhil.core.interrupts import held

# An array of this size or more is sent outside the pickle, so that it is not copied on either side.
_LARGE_ARRAY_BYTES = 2**16
_SIZE_BYTES = 8


class _Reply(NamedTuple):
    result: Any = None
    error: Exception | None = None


class Worker:
    """A running worker process. `method` is how it is started: "fork" or "spawn"."""

    def __init__(self, function: Callable[[Any], Any], method: str) -> None:
        self._socket, workers_socket = socket.socketpair()
        context: Any = multiprocessing.get_context(method)
        self._process = context.Process(target=_serve, args=(function, workers_socket), daemon=True)
        with workers_socket, _with_ctrl_c_blocked(method), _without_garbage_collection():
            self._process.start()

    def apply(self, item: Any) -> Any:
        """Return the function's result for an item, or raise its error."""
        try:
            _send(self._socket, item)
            reply = _receive(self._socket)
        except (OSError, EOFError):
            raise FiberhilError("a worker process died, perhaps for lack of memory") from None
        if reply.error is not None:
            raise reply.error
        return reply.result

    def kill(self) -> None:
        """End the process at once. A task can take hours, and tasks write their files so that they survive a kill."""
        self._process.kill()

    def close(self) -> None:
        """Free what a killed worker holds, once no thread is in `apply`."""
        self._process.join()
        self._socket.close()


@contextmanager
def _with_ctrl_c_blocked(method: str) -> Iterator[None]:
    """Block Ctrl-C, so that a worker that is started here inherits the block. Only the parent handles Ctrl-C."""
    # Python warns about forking while any thread runs. Our threads only draw a progress bar or wait for workers,
    # and no worker takes their locks.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning), held():
        if not hasattr(signal, "pthread_sigmask"):
            yield
            return
        if method == "spawn":
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # its first start would unblock Ctrl-C
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector. A forked worker must not free its parent's garbage, which may hold GPU memory or open files."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _serve(function: Callable[[Any], Any], parent: socket.socket) -> None:
    """Run in the worker process: answer each item from the parent, until the parent goes away."""
    # Never collect the parent's objects. That also keeps their memory shared, because a collection writes to each.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with as_worker():
        try:
            while True:
                _send(parent, _reply_to(function, _receive(parent)))
        except (OSError, EOFError):  # the parent has gone
            os._exit(1)


def _reply_to(function: Callable[[Any], Any], item: Any) -> _Reply:
    try:
        return _Reply(result=function(item))
    except FiberhilError as error:
        return _Reply(error=error)
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return _Reply(error=error)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    multiprocessing.connection.wait([parent.sentinel])
    os._exit(1)


def _send(peer: socket.socket, message: Any) -> None:
    """Send the number of large arrays, then the pickle, then each large array. Each part is preceded by its size."""
    large: list[memoryview] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_ARRAY_BYTES:
            return True
        large.append(buffer.raw())
        return False

    pickled = pickle.dumps(message, protocol=5, buffer_callback=stays_in_pickle)
    _send_size(peer, len(large))
    for part in (memoryview(pickled), *large):
        _send_size(peer, part.nbytes)
        peer.sendall(part)


def _send_size(peer: socket.socket, size: int) -> None:
    peer.sendall(size.to_bytes(_SIZE_BYTES))


def _receive(peer: socket.socket) -> Any:
    large_arrays = _receive_size(peer)
    pickled = _receive_bytes(peer, _receive_size(peer))
    large = [_receive_bytes(peer, _receive_size(peer)) for _ in range(large_arrays)]
    return pickle.loads(pickled, buffers=large)


def _receive_size(peer: socket.socket) -> int:
    return int.from_bytes(_receive_bytes(peer, _SIZE_BYTES))


def _receive_bytes(peer: socket.socket, size: int) -> memoryview:
    """Receive exactly `size` bytes. Waiting for them in one call leaves the GIL to the thread that is training."""
    buffer = np.empty(size, np.uint8).data
    received = 0
    while received < size:
        count = peer.recv_into(buffer[received:], 0, socket.MSG_WAITALL)
        if not count:
            raise EOFError
        received += count
    return buffer

"""Compiling pauses the garbage collector, and must leave it as it was."""

import gc

import numba
import pytest
from numba.core import event


class Watcher(event.Listener):
    """It is registered after ours, so it sees what ours has done."""

    def __init__(self):
        self.was_collecting = []

    def on_start(self, _):
        self.was_collecting.append(gc.isenabled())

    def on_end(self, _):
        pass


def compile_in(module, function):
    """Compile a function as if it were in this module. Return whether the collector ran meanwhile."""
    import fiberhil.simulator.jit  # noqa: F401

    function.__module__ = module
    with event.install_listener("numba:compile", Watcher()) as watcher:
        numba.njit(function)(1)
    return watcher.was_collecting[0]


def test_the_collector_pauses_only_for_our_own_kernels():
    assert not compile_in("fiberhil.simulator.jit", lambda x: x + 1)
    assert gc.isenabled()
    assert compile_in(__name__, lambda x: x + 2)


def test_the_collector_resumes_after_a_failure():
    with pytest.raises(numba.TypingError):
        compile_in("fiberhil.simulator.jit", lambda x: x.no_such_field)
    assert gc.isenabled()


def test_a_collector_that_was_off_stays_off():
    gc.disable()
    try:
        compile_in("fiberhil.simulator.jit", lambda x: x + 3)
        assert not gc.isenabled()
    finally:
        gc.enable()

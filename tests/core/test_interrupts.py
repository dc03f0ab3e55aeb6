import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from fiberhil.core.interrupts import held, interruptible


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def press():
    signal.raise_signal(signal.SIGINT)


def test_ctrl_c_waits_for_the_outermost_block():
    steps = []
    with pytest.raises(KeyboardInterrupt), held():
        with held():
            press()
            steps.append("inner")
        steps.append("outer")
    assert steps == ["inner", "outer"]


def test_the_making_of_an_item_is_stopped_at_once():
    steps = []

    def items():
        yield 1
        press()
        steps.append("went on")
        yield 2

    with pytest.raises(KeyboardInterrupt), held():
        steps.extend(interruptible(items()))
    assert steps == [1]


def test_the_use_of_an_item_is_finished_and_no_other_is_made():
    used = []
    items = iter([1, 2])
    with pytest.raises(KeyboardInterrupt), held():
        for item in interruptible(items):
            press()
            used.append(item)
    assert (used, list(items)) == ([1], [2])


def test_other_threads_can_use_both():
    with held(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(held()(lambda: list(interruptible([1, 2])))).result() == [1, 2]

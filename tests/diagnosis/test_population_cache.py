"""The simulated population is shared between units, threads and runs, and that never changes an answer."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import fiberhil
from benchmarks.residual import window
from fiberhil.core.parallel import CAN_FORK, in_order
from fiberhil.core.telemetry import Telemetry
from fiberhil.diagnosis.amplifiers.checks.population import cache
from fiberhil.diagnosis.amplifiers.checks.population.cache import CACHE
from fiberhil.simulator.edfa import Amplifier, Operation, loop


@pytest.fixture(autouse=True)
def cache_file(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path))
    CACHE.clear_memory()
    yield tmp_path / cache.FILE_NAME
    CACHE.clear_memory()


@pytest.fixture(scope="module")
def fleet():
    """Logs with their references. The inputs lie so near each other that the units need some of the same nodes."""
    rng = np.random.default_rng(0)
    pairs = []
    for number, faults in enumerate([{"pump1": 0.6}, {}, {"pd4": 1.0}]):
        amplifier = Amplifier(unit=number)
        operation = Operation(input_dbm=-12.4 + 0.7 * number, temperature_c=30)
        later = window(amplifier, operation.updated(temperature_c=22), faults, rng)
        healthy = window(amplifier, operation, {}, rng)
        pairs.append((Telemetry(np.arange(40.0), later), Telemetry(np.arange(40.0), healthy)))
    return pairs


def answer(pair):
    return fiberhil.diagnose(*pair).to_dict()


def squares(keys, solved):
    """Return the cache's table for each number, and note in `solved` those that it did not have."""

    def solve(numbers):
        solved.extend(numbers)
        return [np.full(500, float(number**2)) for number in numbers]

    tables = CACHE.tables("squares", keys, solve)
    return [tables[key][0] for key in keys]


def test_an_answer_does_not_depend_on_the_units_before_it(fleet, cache_file):
    forwards = [answer(pair) for pair in fleet]
    assert [result["fault"] for result in forwards] == ["pump1", "normal", "pd4/passive4"]
    CACHE.clear_memory()
    cache_file.unlink()
    backwards = [answer(pair) for pair in reversed(fleet)]
    assert backwards[::-1] == forwards


def test_a_later_run_simulates_nothing_and_gives_the_same_answer(fleet, monkeypatch):
    first = answer(fleet[0])
    CACHE.clear_memory()
    monkeypatch.setattr(loop, "settle", lambda *arguments: pytest.fail("it was simulated again"))
    assert answer(fleet[0]) == first


def test_threads_share_one_population(fleet, cache_file):
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(answer, fleet))
    CACHE.clear_memory()
    cache_file.unlink()
    assert together == [answer(pair) for pair in fleet]


@pytest.mark.skipif(not CAN_FORK, reason="workers are forked only on Linux")
def test_what_a_worker_has_solved_serves_other_processes():
    squares([1], [])  # the file is open when the workers are forked
    assert list(in_order(lambda number: squares([number], []), [2, 3, 4], workers=2)) == [[4], [9], [16]]
    solved = []
    assert squares([1, 2, 3, 4, 5], solved) == [1, 4, 9, 16, 25]
    assert solved == [5]


def test_memory_and_file_are_bounded(monkeypatch, cache_file):
    monkeypatch.setattr(cache, "MAX_TABLES_IN_MEMORY", 3)
    monkeypatch.setattr(cache, "MAX_TABLES_ON_DISK", 10)
    for number in range(200):
        squares([number], [])
    assert cache_file.stat().st_size < 100_000  # 200 tables have 800 kB
    solved = []
    assert squares([199, 190, 189], solved) == [199**2, 190**2, 189**2]
    assert solved == [189]


def test_other_code_does_not_use_these_tables(monkeypatch):
    squares([2], [])
    CACHE.clear_memory()
    monkeypatch.setattr(cache, "source_digest", lambda *folders: "another version")
    solved = []
    squares([2], solved)
    assert solved == [2]


def test_a_damaged_table_is_solved_again(cache_file):
    squares([2], [])
    CACHE.clear_memory()
    with closing(sqlite3.connect(cache_file)) as connection, connection:
        connection.execute("UPDATE tables SET data = ?", [np.full(500, 5.0).tobytes()])
    assert squares([2], []) == [4]


def test_a_damaged_file_is_replaced(cache_file):
    cache_file.write_bytes(b"no database" * 1000)
    assert squares([2], []) == [4]
    CACHE.clear_memory()
    solved = []
    assert (squares([2], solved), solved) == ([4], [])


def test_a_folder_that_cannot_be_made_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path / "file" / "folder"))
    solved = []
    assert squares([2], solved) == squares([2], solved) == [4]
    assert solved == [2]

"""Simulating, and making datasets, streams and suites."""

import functools
import hashlib
import itertools
import shutil

import numpy as np

import fiberhil
from benchmarks.command_cases.case import Case, Work
from benchmarks.command_cases.inputs import (
    FEW_POINTS,
    FEW_POLLS,
    MANY_POINTS,
    MANY_POLLS,
    amplifier_scenario,
    link_scenario,
    write_dataset,
    write_simulation,
)
from fiberhil.datasets.suites.catalog import SUITES
from fiberhil.datasets.suites.definition import TRAIN
from fiberhil.simulator.edfa import ChannelPlan, ErbiumFiber, solve_coil

# The defaults of the recipes `edfa-itst` and `otdr-traces`.
_POLLS_PER_WINDOW = 50
_POINTS_PER_TRACE = 16_384
_STREAM_BATCH_SIZE = 32


def draw_noise(points):
    """Do the least that simulating a trace can cost: draw its noise, and take the logarithm."""
    normals = np.random.default_rng(0).standard_normal(points, np.float32)
    np.log10(np.abs(normals) + np.float32(1e-30))


def bare_coil_solver(polls):
    """Return a function that solves two coils for each poll, once each and with no control loop around them."""
    fiber = ErbiumFiber.analytic()
    channel_thz = ChannelPlan().frequencies_thz()
    length_m = 14
    pump_mw = 100

    def solve():
        input_dbm = np.full((2 * polls, len(channel_thz)), -25.0)
        solve_coil(fiber, length_m, channel_thz, input_dbm, pump_mw, workers=1)

    return solve


def simulate_link(points):
    scenario = write_simulation(link_scenario(points), "link.sor").scenario
    return Case(
        size=f"{points:,} points",
        function=lambda: fiberhil.simulate(scenario),
        floor=lambda: draw_noise(points),
        command="simulate scenario.toml",
    )


def simulate_amplifier(polls):
    scenario = write_simulation(amplifier_scenario(polls), "log.h5").scenario
    return Case(
        size=f"{polls:,} polls",
        function=lambda: fiberhil.simulate(scenario).record,
        floor=bare_coil_solver(polls),
        command="simulate scenario.toml -o log.h5 --force",
    )


def _generate(recipe, count, floor):
    return Case(
        size=f"{count:,} samples",
        function=lambda: write_dataset(recipe, count).close(),
        floor=floor,
        command=f"generate {recipe} --count {count} -o data.h5 --force",
    )


def generate_telemetry(count):
    return _generate("edfa-itst", count, floor=bare_coil_solver(_POLLS_PER_WINDOW * count))


def generate_traces(count):
    def draw_noise_of_each():
        for _ in range(count):
            draw_noise(_POINTS_PER_TRACE)

    return _generate("otdr-traces", count, floor=draw_noise_of_each)


def stream_traces(count):
    def take_batches():
        batches = fiberhil.stream("otdr-traces", batch_size=_STREAM_BATCH_SIZE)
        for _ in itertools.islice(batches, count // _STREAM_BATCH_SIZE):
            pass

    return Case(
        size=f"{count:,} traces",
        function=take_batches,
        floor=lambda: write_dataset("otdr-traces", count).close(),
    )


def _sample_count(suite_name):
    return sum(suite_set.count for suite_set in SUITES[suite_name].sets.values())


def build_suite(name):
    """The floor makes as many samples from the training recipe, and neither selects nor checks them."""
    count = _sample_count(name)
    recipe = SUITES[name].recipe_keys(TRAIN)
    remove_suite = functools.partial(shutil.rmtree, "data", ignore_errors=True)

    def build():
        remove_suite()
        fiberhil.suite(name, "data", progress=False)

    return Case(
        size=f"{name}, {count:,} samples",
        function=build,
        floor=lambda: write_dataset(recipe, count).close(),
        command=f"suite {name} -o data",
        before_command=remove_suite,
    )


def reopen_suite(name):
    folder = fiberhil.suite(name, "data", progress=False).folder

    def hash_its_files():
        for path in folder.glob("*.h5"):
            with path.open("rb") as file:
                hashlib.file_digest(file, "sha256")

    return Case(
        size=f"{name}, {_sample_count(name):,} samples",
        function=lambda: fiberhil.suite(name, "data", progress=False),
        floor=hash_its_files,
        command=f"suite {name} -o data",
    )


WORKS = [
    Work(
        "simulate a link",
        simulate_link,
        FEW_POINTS,
        MANY_POINTS,
        floor="drawing its noise",
        floor_imports="numba",
    ),
    Work(
        "simulate an amplifier",
        simulate_amplifier,
        FEW_POLLS,
        MANY_POLLS,
        floor="two bare coils a poll",
        floor_imports="numba",
    ),
    Work(
        "generate edfa-itst",
        generate_telemetry,
        120,
        6000,
        floor="two bare coils a poll",
        floor_imports="numba, h5py",
    ),
    Work(
        "generate otdr-traces",
        generate_traces,
        100,
        5000,
        floor="drawing their noise",
        floor_imports="numba, h5py",
    ),
    Work(
        "stream otdr-traces", stream_traces, 64, 4096, floor="generating as many", floor_imports="numba, h5py"
    ),
    Work(
        "suite, built anew",
        build_suite,
        "otdr-traces-v1",
        "otdr-windows-v1",
        floor="generating as many samples",
        floor_imports="numba, h5py",
    ),
    Work(
        "suite, already built",
        reopen_suite,
        "otdr-traces-v1",
        "otdr-windows-v1",
        floor="SHA-256 of its files",
        floor_imports="h5py",
    ),
]

"""Whole commands on a Dask cluster of single-threaded workers: two workers against one, and ten times the data."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.clusters import loopback_cluster
from benchmarks.measure import command, peak_memory_mb, report
from fiberhil.datasets.recipes import RECIPES

WORKERS = 2
# A first small job makes each worker load its kernels, so that the loading is not timed.
WARM_UP_SAMPLES = 2400
OTDR_SAMPLES = {"otdr-windows": 128_000, "otdr-traces": 50_000}
COMPARED_WINDOWS = 4000


class Generation(NamedTuple):
    """What it cost to generate a sharded dataset."""

    recipe: str
    count: int
    wall_s: float
    client_peak_mb: float
    size_bytes: int


def generate(cluster, recipe, count):
    folder = cluster.folder / "shards"
    cost = command("generate", recipe, "--count", count, "-o", folder, "--scheduler", cluster.address)
    size_bytes = sum(shard.stat().st_size for shard in folder.iterdir())
    shutil.rmtree(folder)
    return Generation(recipe, count, cost.wall_s, cost.peak_mb, size_bytes)


def report_second_worker(what, one_worker_s, two_workers_s):
    times = f"{one_worker_s:.0f} s and {two_workers_s:.0f} s"
    report(
        f"{what}: two workers' speed / one's", f"{one_worker_s / two_workers_s:.2f}", "at least 1.7", times
    )


def report_rate(generation):
    """Report the samples a second, and what a billion samples would take at that rate."""
    core_s_per_sample = WORKERS * generation.wall_s / generation.count
    core_hours = 1e9 * core_s_per_sample / 3600
    terabytes = 1e9 * generation.size_bytes / generation.count / 1e12
    report(
        f"{generation.recipe}: samples a second from each of two workers",
        f"{1 / core_s_per_sample:.0f}",
        detail=f"a billion: {core_hours:.0f} core hours, {terabytes:.2g} TB",
    )


def peak_memories_mb(generation, worker, scheduler):
    return {
        "client": generation.client_peak_mb,
        "worker": peak_memory_mb(worker),
        "scheduler": peak_memory_mb(scheduler),
    }


def measure_generation(cluster):
    count = RECIPES["edfa-itst"]().total
    cluster.add_worker()
    generate(cluster, "edfa-itst", WARM_UP_SAMPLES)
    with_one = generate(cluster, "edfa-itst", count)

    worker = cluster.add_worker()
    generate(cluster, "edfa-itst", WARM_UP_SAMPLES)
    with_two = generate(cluster, "edfa-itst", count)
    report_second_worker("generate edfa-itst", with_one.wall_s, with_two.wall_s)

    before_mb = peak_memories_mb(with_two, worker, cluster.scheduler)
    tenfold = generate(cluster, "edfa-itst", 10 * count)
    after_mb = peak_memories_mb(tenfold, worker, cluster.scheduler)
    time_ratio = tenfold.wall_s / with_two.wall_s
    report("ten times the default size: time", f"{time_ratio:.2f}", "about 10", f"{tenfold.wall_s:.0f} s")
    for process, peak_mb in after_mb.items():
        memory_ratio = peak_mb / before_mb[process]
        report(
            f"the same: the {process}'s peak memory", f"{memory_ratio:.2f}", "about 1", f"{peak_mb:.0f} MB"
        )

    report_rate(tenfold)
    for recipe, samples in OTDR_SAMPLES.items():
        report_rate(generate(cluster, recipe, samples))


def measure_comparison(cluster):
    data = cluster.folder / "windows.h5"
    command("generate", "otdr-windows", "--count", COMPARED_WINDOWS, "-o", data)

    def compare_s(epochs, repeats):
        training = ["--models", "cmc-bilstm", "--epochs", epochs, "--repeats", repeats]
        output = ["-o", cluster.folder / "table.csv", "--force"]
        return command("compare", data, *training, *output, "--scheduler", cluster.address).wall_s

    times_s = []
    for _ in range(WORKERS):
        cluster.add_worker()
        compare_s(epochs=1, repeats=WORKERS)  # so that each worker has loaded torch
        times_s.append(compare_s(epochs=10, repeats=6))
    report_second_worker("compare", *times_s)


def main():
    for measure in (measure_generation, measure_comparison):
        with tempfile.TemporaryDirectory() as folder, loopback_cluster(Path(folder)) as cluster:
            measure(cluster)

"""Whole commands on a Dask cluster of single-threaded workers: one against two, and ten times the data."""

import shutil
import tempfile
from pathlib import Path

from benchmarks.clusters import loopback_cluster
from benchmarks.measure import command, peak_memory_mb, report
from fiberhil.datasets.recipes import RECIPES

COMPARED = ("--models", "cmc-bilstm", "--repeats", 6, "--epochs", 10, "--force", "-o")


def generate(cluster, recipe, count):
    """Return the time [s], the client's peak memory [MB] and the size [bytes] of a sharded dataset."""
    path = cluster.folder / "shards"
    seconds, peak_mb = command(
        "generate", recipe, "--count", count, "-o", path, "--scheduler", cluster.address
    )
    size_bytes = sum(shard.stat().st_size for shard in path.iterdir())
    shutil.rmtree(path)
    return seconds, peak_mb, size_bytes


def generation(cluster):
    count, workers, times_s = RECIPES["edfa-itst"]().total, [], []
    for _ in range(2):
        workers.append(cluster.add_worker())
        generate(cluster, "edfa-itst", 2400)  # so that each worker has loaded its kernels
        seconds, client_mb, _ = generate(cluster, "edfa-itst", count)
        times_s.append(seconds)
    report(
        "generate edfa-itst: two workers' speed / one's",
        f"{times_s[0] / times_s[1]:.2f}",
        "at least 1.7",
        "{:.0f} s and {:.0f} s".format(*times_s),
    )
    others = {"worker": workers[1], "scheduler": cluster.scheduler}
    before_mb = {"client": client_mb} | {name: peak_memory_mb(process) for name, process in others.items()}
    seconds, client_mb, size_bytes = generate(cluster, "edfa-itst", 10 * count)
    after_mb = {"client": client_mb} | {name: peak_memory_mb(process) for name, process in others.items()}
    report("ten times the default size: time", f"{seconds / times_s[1]:.2f}", "about 10", f"{seconds:.0f} s")
    for name, large_mb in after_mb.items():
        report(
            f"the same: the {name}'s peak memory",
            f"{large_mb / before_mb[name]:.2f}",
            "about 1",
            f"{large_mb:.0f} MB",
        )
    rate("edfa-itst", 10 * count, seconds, size_bytes)
    for recipe, count in (("otdr-windows", 128_000), ("otdr-traces", 50_000)):
        seconds, _, size_bytes = generate(cluster, recipe, count)
        rate(recipe, count, seconds, size_bytes)


def rate(recipe, count, seconds, size_bytes):
    billion = f"a billion: {2e9 * seconds / count / 3600:.0f} core hours, {size_bytes / count / 1e3:.2g} TB"
    report(f"{recipe}: samples a second from each of two workers", f"{count / seconds / 2:.0f}", "", billion)


def comparison(cluster):
    command("generate", "otdr-windows", "--count", 4000, "-o", data := cluster.folder / "windows.h5")
    words = ("compare", data, *COMPARED, cluster.folder / "table.csv", "--scheduler", cluster.address)
    times_s = []
    for _ in range(2):
        cluster.add_worker()
        command(*words, "--epochs", 1, "--repeats", 2)  # so that each worker has loaded torch
        times_s.append(command(*words)[0])
    report(
        "compare: two workers' speed / one's",
        f"{times_s[0] / times_s[1]:.2f}",
        "at least 1.7",
        "{:.0f} s and {:.0f} s".format(*times_s),
    )


def main():
    for part in (generation, comparison):
        with tempfile.TemporaryDirectory() as folder, loopback_cluster(Path(folder)) as cluster:
            part(cluster)

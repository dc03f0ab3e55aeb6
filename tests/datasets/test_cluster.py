import socket
from pathlib import Path

import h5py
import numpy as np
import pytest

from benchmarks.clusters import loopback_cluster
from fiberhil.core.errors import FiberhilError
from fiberhil.datasets import cluster as client_side
from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import OtdrTraces
from fiberhil.datasets.store import Dataset


@pytest.fixture
def cluster(tmp_path_factory):
    with loopback_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def assert_same(path, local):
    with Dataset(path) as dataset, h5py.File(local) as file:
        assert dataset.names("events") == list(file["events"])
        for name in dataset.arrays:
            np.testing.assert_array_equal(dataset.read(name), file[name][:], name)


def test_generation_outlives_a_worker_and_resumes_after_the_scheduler(cluster, fiberhil):
    recipe = OtdrTraces(count=160, points=262_144, seed=3)  # ten shards
    generate(recipe, "local.h5")
    doomed, _ = cluster.add_worker(), cluster.add_worker()
    seen = []

    def kill_a_worker(samples):
        seen.append(samples)
        if len(seen) == 3:
            doomed.kill()

    generate(recipe, "shards", scheduler=cluster.address, progress=kill_a_worker)
    assert (doomed.poll(), sum(seen)) == (-9, 160)
    assert_same("shards", "local.h5")

    with pytest.raises(FiberhilError, match="lost the scheduler"):
        generate(recipe, "one.h5", scheduler=str(cluster.file), progress=lambda _: cluster.scheduler.kill())
    for process in cluster.processes:
        process.kill()
    assert generate(recipe, "one.h5") > 0
    assert_same("one.h5", "local.h5")


def test_the_commands_give_what_a_local_run_gives(cluster, fiberhil, monkeypatch):
    cluster.add_worker(threads=2)  # on which two trainings would share torch's random numbers
    for name, place in (("local", ""), ("far", f"--scheduler {cluster.address}")):
        assert fiberhil(f"generate otdr-windows --count 240 -o {name}.h5 {place}").status == 0
    np.testing.assert_array_equal(Dataset("far.h5").read("x"), Dataset("local.h5").read("x"))
    fiberhil("convert far.h5 -o far.csv")
    command = "compare far.csv --models cnn,boosting --repeats 2 --epochs 2 --set rounds=3 --json"
    local, far = (
        [row | {"training_s": 0, "latency_ms": 0} for row in fiberhil(command, place).json]
        for place in ("--workers 1", f"--scheduler {cluster.file}")
    )
    assert far == local
    assert len({row["cross_entropy"] for row in far}) == 4
    assert sorted(path.name for path in Path().iterdir()) == ["far.csv", "far.h5", "local.h5"]

    monkeypatch.setattr(client_side, "source_digest", lambda: "of another version")
    refused = fiberhil(f"generate otdr-windows --count 8 -o other.h5 --scheduler {cluster.address}")
    assert (refused.status, "another version of fiberhil" in refused.err) == (1, True)


def test_a_worker_without_the_shared_folder_writes_nothing(tmp_path):
    with pytest.raises(FiberhilError, match="does not see"):
        client_side._run_on_worker(str(tmp_path / "elsewhere"), b"{}", client_side.source_digest(), b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--scheduler tcp://127.0.0.1:{port}", 1, "no Dask scheduler answers"),
        ("--scheduler missing.json", 2, "no such file"),
        ("--scheduler smoke://127.0.0.1:{port}", 2, "tcp://HOST:PORT"),
        ("--scheduler tcp://127.0.0.1:{port} --workers 2", 2, "takes no --workers"),
    ],
)
def test_a_bad_scheduler_gets_one_line(fiberhil, monkeypatch, options, status, message):
    monkeypatch.setattr(client_side, "CONNECT_S", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = fiberhil(
            "generate otdr-windows --count 8 -o a.h5", options.format(port=deaf.getsockname()[1])
        )
    assert (result.status, result.err.count("\n")) == (status, 1)
    assert message in result.err
    assert not list(Path().iterdir())

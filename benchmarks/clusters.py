"""A Dask scheduler and its workers, as processes of their own on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

from distributed import Client

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.file, self.processes = folder, folder / "scheduler.json", []

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.file, *_LOOPBACK]
        settings = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder), "OPENBLAS_NUM_THREADS": "1"}
        self.processes.append(
            subprocess.Popen(command, cwd=self.folder, env=settings, stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]

    def add_worker(self, threads=1):
        """With no nanny, a worker that is killed stays dead."""
        worker = self.start("worker", "--no-nanny", "--nthreads", str(threads), "--memory-limit", "0")
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(
                sum(process.poll() is None for process in self.processes[1:]), timeout=120
            )
        return worker


@contextmanager
def loopback_cluster(folder):
    cluster = Cluster(folder)
    try:
        cluster.scheduler = cluster.start("scheduler", "--port", "0")
        while not (cluster.file.exists() and cluster.file.read_text().endswith("}")):
            if cluster.scheduler.poll() is not None:
                raise RuntimeError("the scheduler did not start")
            time.sleep(0.05)
        cluster.address = json.loads(cluster.file.read_text())["address"]
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()

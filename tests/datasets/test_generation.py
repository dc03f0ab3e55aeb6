import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time

import filelock
import h5py
import numpy as np
import pytest

from fiberhil.core.errors import InputError
from fiberhil.datasets.generation import generate
from fiberhil.datasets.partial import partial_folder
from fiberhil.datasets.recipes import EdfaItst
from fiberhil.datasets.store import Dataset

COUNT = 3100
COMMAND = [sys.executable, "-m", "fiberhil", "generate", "edfa-itst", "--count", str(COUNT), "-o"]


def arrays(path):
    with h5py.File(path) as file:
        return {name: file[name][:] for name in ("x", "y", "group", "split", "meta/severity_db")}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    generate(EdfaItst(count=COUNT), path := tmp_path_factory.mktemp("whole") / "a.h5")
    return arrays(path)


def stop_after_one_shard(recipe, path):
    def interrupt(samples):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate(recipe, path, progress=interrupt)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_of_two_workers_resumes_to_the_same_data(tmp_path, expected, how):
    path = tmp_path / "a.h5"
    command = [*COMMAND, path, "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while process.poll() is None and not list(partial_folder(path).glob("shard-*")):
            time.sleep(0.01)
        # A terminal sends Ctrl-C to every process of the job; kill -9 hits the parent alone.
        (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
        messages = process.communicate(timeout=60)[1]  # ends only when the workers, too, are gone
    assert "Traceback" not in messages
    assert not path.exists()
    assert "from an earlier run" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    np.testing.assert_equal(arrays(path), expected)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("room_mb", [1, 8], ids=["in a shard", "in the dataset"])
def test_a_failed_write_is_one_line_and_resumes(tmp_path, expected, room_mb):
    path = tmp_path / "a.h5"
    failed = subprocess.run(
        [*COMMAND, path, "--workers", "1"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room_mb * 2**20,) * 2),
    )
    assert failed.returncode == 1
    assert failed.stderr.splitlines()[-1].startswith("Error: cannot write")
    assert "Traceback" not in failed.stderr
    assert not path.exists()
    generate(EdfaItst(count=COUNT), path)
    np.testing.assert_equal(arrays(path), expected)


def test_a_damaged_shard_is_made_again(tmp_path, expected):
    stop_after_one_shard(recipe := EdfaItst(count=700), path := tmp_path / "a.h5")
    with next(partial_folder(path).glob("shard-*")).open("r+b") as shard:
        shard.seek(100_000)
        shard.write(b"rot")
    assert generate(recipe, path) == 0
    np.testing.assert_array_equal(arrays(path)["x"], expected["x"][:700])


def test_work_of_another_seed_is_neither_mixed_in_nor_lost(tmp_path):
    stop_after_one_shard(EdfaItst(count=24), path := tmp_path / "a.h5")
    with pytest.raises(InputError, match="other settings"):
        generate(EdfaItst(count=24, seed=1), path)
    assert generate(EdfaItst(count=24, seed=1), path, force=True) == 0


def test_two_runs_cannot_share_an_output(tmp_path):
    path = tmp_path / "a.h5"
    with filelock.FileLock(partial_folder(path) / "lock"), pytest.raises(InputError, match="another run"):
        generate(EdfaItst(count=12), path)


def test_a_users_folder_of_the_same_name_is_left_alone(tmp_path):
    partial_folder(path := tmp_path / "a.h5").mkdir()
    (notes := partial_folder(path) / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        generate(EdfaItst(count=12), path, force=True)
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_workers_read_what_the_parent_reads(tmp_path, method):
    generate(EdfaItst(count=24), path := tmp_path / "a.h5")
    with Dataset(path) as dataset:
        alone = [dataset[index] for index in range(24)]
        with multiprocessing.get_context(method).Pool(2) as pool:
            np.testing.assert_equal(pool.map(dataset.__getitem__, range(24)), alone)

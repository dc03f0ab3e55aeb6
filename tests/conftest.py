import json
import os
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from benchmarks.benches import served_bench
from fiberhil.cli.main import run
from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import EdfaItst, OtdrTraces, OtdrWindows
from fiberhil.simulator.edfa import Amplifier

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the tests that send it would then fail.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def reference():
    """Other people's measurements, which are not part of the project."""
    folder = Path(os.environ.get("FIBERHIL_REFERENCE", ROOT.parent / "shared"))
    if not folder.is_dir():
        pytest.skip("the third-party reference data is absent; FIBERHIL_REFERENCE names its folder")
    return folder


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FIBERHIL_STATE_DIR", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def serve(tmp_path):
    """Start a virtual bench in this process, and write bench.toml for it. Keywords are keys of its tables."""
    with ExitStack() as stack:
        yield lambda *arguments, **tables: stack.enter_context(served_bench(tmp_path, *arguments, **tables))


@pytest.fixture(scope="session")
def nominal():
    return Amplifier()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def fiberhil(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. Text is split at spaces; a path stays whole."""
    monkeypatch.chdir(tmp_path)

    def call(*parts):
        words = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        return Outcome(run(words), *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder with a small dataset of each kind."""
    folder = tmp_path_factory.mktemp("data")
    generate(OtdrWindows(count=800, split_ratio=1, snr_db=(8, 30)), folder / "windows.h5")
    generate(OtdrWindows(count=160, seed=1, split_ratio=1, profile="pon"), folder / "other.h5")
    generate(EdfaItst(count=144, window=12), folder / "edfa.h5")
    generate(
        OtdrTraces(count=300, points=2048, fault_count=(0, 1), fault_kinds=["reflector"], pon_share=0),
        folder / "traces.h5",
    )
    return folder

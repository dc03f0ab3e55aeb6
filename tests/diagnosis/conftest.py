import pytest
import torch

from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import EdfaItst, OtdrTraces, OtdrWindows

torch.set_num_threads(1)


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

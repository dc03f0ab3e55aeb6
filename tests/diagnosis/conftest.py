import pytest

from fiberhil.formats.toml import write_toml
from tests.diagnosis.links import LINK


@pytest.fixture
def shoot(fiberhil, tmp_path):
    def make(name, *faults, link=LINK, seed=0, **otdr):
        scenario = tmp_path / "link.toml"
        write_toml(
            scenario,
            {"link": link, "fault": list(faults), "otdr": {"averaging_s": 60, "range_m": 13_000} | otdr},
            force=True,
        )
        assert fiberhil(f"simulate link.toml --seed {seed} -o", name).status == 0
        return name

    return make

"""A stopped run resumes, and following a message's advice never costs a measured point."""

import re
from pathlib import Path

import pytest

from fiberhil.datasets.store import Dataset
from fiberhil.instruments.campaigns.active_station import ActiveStation
from fiberhil.instruments.campaigns.journal import Journal
from fiberhil.instruments.campaigns.log_station import LogStation
from fiberhil.instruments.campaigns.otdr import OtdrStation
from fiberhil.instruments.drivers.hp8156a import Hp8156a
from tests.instruments.helpers import SWEEP, at_point, fail

SHORT = SWEEP + 'faults = ["normal", "pd1"]\nreference_every = 0\n'


@pytest.fixture
def stop(run, monkeypatch):
    """Run a campaign until it has taken three points."""

    def interrupt():
        raise KeyboardInterrupt

    def call(text=SHORT, station=ActiveStation):
        with monkeypatch.context() as patch:
            at_point(patch, 4, interrupt, station)
            return run(text)

    return call


def edit_bench(old, new):
    text = Path("bench.toml").read_text()
    assert old in text
    Path("bench.toml").write_text(text.replace(old, new))


@pytest.mark.parametrize(
    "more",
    ['expected_alarms = ["gain"]', "suspected_loss_db = 2", "splits = {train = 1, validation = 1, test = 1}"],
)
def test_a_run_resumes_with_other_tolerances(serve, stop, run, more):
    serve()
    stop()
    edit_bench("source_dbm = 5.0", "source_dbm = 4.8")
    edit_bench("max_current_ma = 1010.0", "max_current_ma = 900.0")
    assert "6 of 6, 3 from an earlier run" in run(SHORT + more).out
    with Dataset("a.h5") as dataset:
        assert (
            "light.source_dbm was 5.0, and is now 4.8" in dataset.description.recipe["stops"][-1]["stopped"]
        )


def test_a_real_difference_names_its_key_and_force_keeps_the_points(serve, stop, run, fiberhil):
    serve()
    stop()
    other = SHORT.replace("gain_db = 24", "gain_db = 25")
    refused = run(other)
    assert refused.status == 2
    assert "gain_db was [24.0], and is now [25.0]" in refused.err
    assert "unfinished campaign" in fiberhil("generate edfa-itst --count 12 -o a.h5 --force").err
    forced = run(other, "--force")
    assert fiberhil(re.search("`(.*)`", forced.err)[1]).status == 0
    with Dataset("a-earlier1.h5") as earlier, Dataset("a.h5") as later:
        assert earlier.read("meta/gain_db").tolist() == [24] * 3
        assert later.read("meta/gain_db").tolist() == [25] * 6


@pytest.mark.parametrize(
    ("text", "station", "samples"),
    [
        (SHORT, ActiveStation, 3),
        ('campaign = "log"\nruns = 1\npolls = 9\nwindow = 3', LogStation, 1),
        ('campaign = "otdr"\nports = [1, 2, 3, 4]', OtdrStation, 3),
    ],
    ids=["sweep", "log", "otdr"],
)
def test_finish_needs_no_instrument(serve, stop, run, text, station, samples):
    bench = serve()
    stop(text, station)
    bench.close()
    Path("bench.toml").unlink()
    finished = run(text, "--finish")
    assert finished.status == 0
    assert "restored" not in finished.out.lower()
    with Dataset("a.h5") as dataset:
        assert len(dataset) == samples
        assert bench.world.serial in str(dataset.description.recipe["instruments"])


def test_an_edited_scenario_is_a_real_difference(serve, stop, run):
    serve()
    life = '[timeline]\nduration_h = 9\npoll_h = 1\n[[fault]]\nkind = "pump2"'
    Path("life.toml").write_text(life)
    aging = 'campaign = "aging"\nscenarios = "life.toml"\nwindow = 2'
    stop(aging)
    Path("life.toml").write_text(life.replace("pump2", "voa"))
    assert "scenarios_sha256 was" in run(aging).err
    Path("life.toml").write_text(f"# only a comment\n{life}")
    assert "3 from an earlier run" in run(aging).out


def test_finish_with_no_campaign_named_keeps_the_runs_own_settings(serve, stop, fiberhil):
    serve()
    stop(fiberhil("example campaign").out.replace("train = 6", "train = 1"))
    assert fiberhil("bench run --finish -o a.h5").status == 0
    with Dataset("a.h5") as dataset:
        assert dataset.description.recipe["campaign"]["splits"]["train"] == 1


def test_finish_says_when_the_bench_is_still_altered(serve, stop, run, monkeypatch):
    serve()
    monkeypatch.setattr(Hp8156a, "restore", fail)
    stop()
    assert "NOT RESTORED" in run(SHORT, "--finish").out


def test_too_few_polls_for_a_window_are_finished_with_a_shorter_one(serve, stop, run):
    serve()
    log = 'campaign = "log"\nruns = 1\npolls = 9\nwindow = 5'
    stop(log, LogStation)
    assert "do not fill one window" in run(log, "--finish").err
    assert "Wrote 1 simulated" in run(log.replace("window = 5", "window = 3"), "--finish").out


def test_a_damaged_line_costs_only_its_own_point(serve, stop, run):
    serve()
    stop()
    journal = Path("a.h5.partial/journal.jsonl")
    journal.write_bytes(journal.read_bytes().replace(b'"point":1', b'"point":7'))
    assert "6 of 6, 2 from an earlier run" in run(SHORT).out
    with Dataset("a.h5") as dataset:
        assert dataset.read("meta/point").tolist() == list(range(6))


def test_a_torn_last_line_is_dropped(tmp_path):
    path = tmp_path / "journal.jsonl"
    journal = Journal(path)
    for point in range(3):
        journal.append({"point": point})
    path.write_bytes(path.read_bytes()[:-4])
    Journal(path).append({"point": 2, "again": True})
    assert [entry.get("again") for entry in Journal(path).points()] == [None, None, True]

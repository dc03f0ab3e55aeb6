"""`trace-net`: the shipped one on simulated traces, and training one."""

import dataclasses

import numpy as np
import pytest

import fiberhil as library
from fiberhil.diagnosis.learning.storage import SHIPPED
from fiberhil.diagnosis.models.tracenet import training
from tests.diagnosis.links import LINK, at, fiber


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "unseen.h5"
    return library.generate("otdr-traces", path, count=300, seed=11, points=4096, progress=False)


def test_the_shipped_network_reads_links_that_it_has_not_seen(unseen):
    score = library.evaluate("trace-net", unseen, split="all").to_dict()
    assert score["precision"] > 0.95
    assert score["fiber_ends"] > 0.83  # the recipe has many ends that lie in noise or in a dead zone
    assert score["recall"] > 0.91
    # There are about 36, of which a few lie in the dead zone of another event.
    assert score["by"]["kind"]["bad-splice"]["recall"] > 0.8
    assert set(score["by"]) == {"snr_db", "pulse_width_ns", "kind"}


def test_the_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.glob("*/*")) < 5e6


def test_it_learns_and_a_stopped_training_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    def train(name):
        return library.train(
            "trace-net", data / "traces.h5", tmp_path / name, epochs=4, batch_size=4, progress=False
        )

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    whole = train("whole")
    save = training.save_checkpoint
    assert whole.history[-1]["loss"] < 0.9 * whole.history[0]["loss"]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "save_checkpoint", save_and_stop)
        train("stopped")
    resumed = train("stopped").weights()
    assert all(np.array_equal(resumed[name], array) for name, array in whole.weights().items())


def test_it_is_fine_tuned_on_a_twin_and_takes_the_shipped_ones_place(fiberhil, shoot, tmp_path):
    fiberhil("fit -o twin.toml", shoot("a.sor"))
    (tmp_path / "own.toml").write_text('recipe = "otdr-traces"\nscenario = "twin.toml"')
    fiberhil("generate own.toml --count 60 --workers 1 -o own.h5")
    assert fiberhil("train trace-net own.h5 --from trace-net --epochs 1 -o own").status == 0
    assert fiberhil("evaluate own own.h5 --json").json[0]["fiber_ends"] > 0.9
    (shipped,) = fiberhil("diagnose a.sor --json").json
    (own,) = fiberhil("diagnose a.sor --json --model own").json
    assert at(own["events"], 3000)["loss_db"] == pytest.approx(0.25, abs=0.03)
    assert own["events"] != shipped["events"]


def test_a_folder_is_scored_against_its_own_event_tables(fiberhil, shoot):
    shoot("in/right.sor")
    shoot("in/other.sor", link=[fiber(6000)])
    (score,) = fiberhil("evaluate trace-net in --json").json
    assert (score["recall"], score["precision"], score["fiber_ends"], score["events"]) == (1, 1, 1, 2)


def test_a_table_that_disagrees_lowers_the_score(fiberhil, shoot):
    table = library.read(shoot("a.sor")).events
    plain = library.read(shoot("b.sor", link=[*LINK[:2], fiber(5000)]))
    library.write(dataclasses.replace(plain, events=table), "in/wrong.sor")
    (score,) = fiberhil("evaluate trace-net in --json").json
    assert (score["recall"], score["fiber_ends"]) == (0.5, 0)


@pytest.mark.parametrize(
    ("link", "range_m", "code"), [([fiber(30_000)], 13_000, "runs-off"), ([fiber(1)], 5000, "no-fiber")]
)
def test_it_says_when_there_is_no_end_or_no_fiber(fiberhil, shoot, link, range_m, code):
    (result,) = fiberhil("diagnose --json", shoot("a.sor", link=link, range_m=range_m)).json
    assert (result["verdict"], result["length_checked"]) == ("unfit", False)
    assert code in [finding["code"] for finding in result["findings"]]

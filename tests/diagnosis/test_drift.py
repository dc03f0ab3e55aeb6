"""A change must be larger than the instrument's own drift, and a reading must follow its trace."""

import dataclasses
import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fiberhil as library
from fiberhil.diagnosis.traces.pipeline import Method
from fiberhil.monitoring.otdr import OtdrWatcher
from fiberhil.simulator.otdr import LinkScenario
from tests.diagnosis.links import fiber

LINK = LinkScenario(link=[fiber(20_000)], otdr={"pulse_width_ns": 300, "averaging_s": 60})
SEAM_M = 12_000


def shot(seed, *steps, seam_noise_db=0.0):
    """Return a shot with these steps, each a place and a loss. Before `SEAM_M` it may have more noise."""
    trace = LINK.shoot(seed).trace
    noise_db = np.repeat(np.random.default_rng(seed).normal(0, seam_noise_db, len(trace.level_db)), 5)
    level_db = trace.level_db + noise_db[: len(trace.level_db)] * (trace.distance_m < SEAM_M)
    for position_m, loss_db in steps:
        level_db = level_db - loss_db * np.clip((trace.distance_m - position_m) / trace.pulse_m, 0, 1)
    return dataclasses.replace(trace, level_db=level_db)


def changed_at_m(result):
    return [round(change.position_m, -3) for change in result.changes]


def test_with_one_reference_a_step_that_an_instrument_could_make_is_only_noted():
    result = library.diagnose(shot(1, (6000, 0.025)), shot(0))
    assert (result.verdict, result.changes) == ("pass", ())
    assert "The step of 0.025 dB" in " ".join(result.to_dict()["not_checked"])


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_step_where_the_noise_changes_too_is_a_seam(seed):
    reference = shot(0, seam_noise_db=0.01)
    drifted = shot(seed, (SEAM_M, 0.07), (16_000, 0.05), seam_noise_db=0.01)
    assert changed_at_m(library.diagnose(drifted, reference)) == [16_000]
    bent = shot(seed, (SEAM_M, 0.15), seam_noise_db=0.01)
    assert changed_at_m(library.diagnose(bent, reference)) == [SEAM_M]


def test_several_references_teach_the_drift_of_each_place():
    drifts_db = [0, 0.04, -0.04, 0.02, -0.03, 0.01]
    references = [shot(seed, (SEAM_M, drift_db)) for seed, drift_db in enumerate(drifts_db)]
    today = shot(9, (6000, 0.015), (SEAM_M, 0.05))
    assert changed_at_m(library.diagnose(today, references[0])) == [SEAM_M]
    assert changed_at_m(library.diagnose(today, references)) == [6000]


def test_a_fault_in_one_reference_shot_is_not_learnt_as_drift():
    references = [shot(0), shot(1), shot(2, (6000, 0.4))]
    assert library.diagnose(shot(3, (6000, 0.2)), references).verdict == "fail"


def test_copies_of_one_shot_show_no_drift():
    assert library.diagnose(shot(1, (6000, 0.02)), [shot(0)] * 5).verdict == "pass"


def test_several_references_on_the_command_line_and_in_a_folder(fiberhil):
    names = [f"old/F7 2026-03-{day:02}.sor" for day in range(1, 7)]
    for seed, name in enumerate(names):
        library.write(dataclasses.replace(shot(seed), info={"fiber_id": "F7"}), name)
    library.write(dataclasses.replace(shot(9, (6000, 0.02)), info={"fiber_id": "F7"}), "new/F7.sor")
    every_reference = []
    for name in names:
        every_reference += ["--reference", Path(name)]
    assert fiberhil("diagnose new/F7.sor --json --reference", Path(names[0])).json[0]["verdict"] == "pass"
    assert fiberhil("diagnose new/F7.sor --json", *every_reference).json[0]["verdict"] == "fail"
    assert [row["verdict"] for row in fiberhil("diagnose new --reference old --json").json] == ["fail"]


def test_reference_shots_of_two_fibers_are_refused():
    other = LINK.updated(fiber_seed=5).shoot().trace
    with pytest.raises(library.InputError, match="not all of one fiber"):
        library.diagnose(shot(1), [shot(0), other])


def test_the_monitor_learns_the_drift_as_it_goes(tmp_path):
    def polls(healthy):
        traces = itertools.chain(
            map(shot, range(1, healthy + 1)), (shot(seed, (6000, 0.02)) for seed in (50, 51))
        )
        otdr = SimpleNamespace(
            configure=lambda setup: None, acquire=lambda: SimpleNamespace(trace=next(traces))
        )
        watcher = OtdrWatcher(otdr, None, tmp_path, shot(0), Method())
        return [len(watcher.poll()) for _ in range(healthy + 1)]

    assert polls(healthy=0) == [0]
    assert polls(healthy=6) == [0] * 6 + [1]


def test_a_reference_with_another_group_index_shows_no_change():
    today = shot(1)
    today = dataclasses.replace(today, group_index=1.5, spacing_m=today.spacing_m * today.group_index / 1.5)
    assert library.diagnose(today, shot(0)).verdict == "pass"


def test_no_failure_rests_on_a_reading_that_physics_forbids():
    result = library.diagnose(shot(1, (6000, -3), (12_000, 0.6)))
    assert (result.verdict, result.reason.code) == ("unfit", "impossible-gain")
    assert library.diagnose(shot(1, (6000, 0.6), (12_000, -3))).verdict == "fail"


def test_real_repeated_shots_show_no_change_but_an_added_loss(reference):
    shots = [library.read(path) for path in sorted(reference.glob("otdr/repeats/5us_*.csv"))]
    for now, earlier in itertools.permutations(shots, 2):
        assert library.diagnose(now, earlier).changes == ()
    for position_m in (9000, 24_000, 44_000):
        level_db = shots[0].level_db - 0.05 * (shots[0].distance_m > position_m)
        result = library.diagnose(dataclasses.replace(shots[0], level_db=level_db), shots[1])
        assert changed_at_m(result) == [position_m]

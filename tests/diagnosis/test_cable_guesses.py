"""No verdict of a cable rests on a guess, and telling us settles it. The truth follows from how each cable is made."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from fiberhil.diagnosis.job import Job
from fiberhil.jobs.cable import OpenedCable
from tests.diagnosis.links import restate
from tests.diagnosis.test_cable_mishaps import LENGTH_M, bend, cut, everyone, plan, shot, troubles

FIBERS = 4


@pytest.fixture
def open_cable(fiberhil):
    def write_and_open(crew, **options):
        crew.write(Path("job"), np.random.default_rng(2))
        return OpenedCable(*sorted(Path("job").iterdir()), progress=False, **options)

    return write_and_open


def told(opened, **cable):
    return troubles(opened.with_job(Job(cable=cable)))


def cut_all(crew, position_m):
    for fiber in crew.fibers.values():
        fiber.faults = [cut(position_m)]


def test_a_cable_that_is_cut_one_launch_reel_short_does_not_pass(open_cable):
    crew = plan(FIBERS, ends="a")
    cut_all(crew, LENGTH_M - 1000)
    opened = open_cable(crew, expected_length_m=LENGTH_M)
    assert troubles(opened.report) == everyone("unfit", "launch-reel-guessed", FIBERS)
    assert troubles(opened.with_job(opened.guessed_job())) == everyone("unfit", "launch-reel-guessed", FIBERS)
    assert told(opened, reel_a_m=1000) == everyone("fail", "broken", FIBERS)


def test_a_sound_cable_that_looks_the_same_passes_once_we_are_told(open_cable):
    crew = plan(FIBERS, ends="a", launch_m=0, receive_m=0)
    crew.patch_panel_m = 1000
    opened = open_cable(crew, expected_length_m=LENGTH_M)
    assert "reel_a_m" in str(opened.report.fibers[0].findings[0])
    assert told(opened, reel_a_m=0) == {}


def test_one_whole_fiber_shows_that_the_others_are_a_reel_short(open_cable):
    crew = plan(FIBERS, ends="a", receive_m=0)
    cut_all(crew, LENGTH_M - 1000)
    crew.fibers[4].faults = []
    assert troubles(open_cable(crew, expected_length_m=LENGTH_M).report) == everyone("fail", "broken", 3)


def test_a_cut_behind_a_patch_panel_is_no_receive_reel(open_cable):
    crew = plan(FIBERS, ends="a")
    crew.patch_panel_m = 12_000
    cut_all(crew, 12_700)
    opened = open_cable(crew)
    assert troubles(opened.report) == everyone("unfit", "length-unconfirmed", FIBERS)
    assert [verdict for verdict, _ in told(opened, length_m=LENGTH_M).values()] == ["fail"] * FIBERS


def test_a_real_receive_reel_of_another_length_confirms_the_end_once_we_are_told(open_cable):
    opened = open_cable(plan(FIBERS, ends="a", receive_m=700))
    assert troubles(opened.report) == everyone("unfit", "length-unconfirmed", FIBERS)
    assert told(opened, reel_b_m=700) == {}


def test_a_stated_receive_reel_that_no_shot_shows_confirms_nothing(open_cable):
    crew = plan(FIBERS, ends="a")
    cut_all(crew, 12_700)
    assert told(open_cable(crew), receive_b_m=1000) == everyone("unfit", "length-unconfirmed", FIBERS)


@pytest.mark.parametrize(
    ("ends", "receive_m", "length_m"),
    [("ab", 1000, None), ("ab", 0, None), ("ab", 1000, LENGTH_M), ("a", 0, LENGTH_M), ("a", 1000, None)],
)
def test_a_wrong_reel_in_the_job_makes_sound_fibers_unfit_and_hides_no_fault(
    open_cable, ends, receive_m, length_m
):
    crew = plan(FIBERS, ends=ends, receive_m=receive_m)
    crew.fibers[4].faults = [cut(12_000)]
    opened = open_cable(crew, expected_length_m=length_m)
    expected = everyone("unfit", "reel-disputed", 3) | {4: ("fail", {"broken", "reel-disputed"})}
    for reel_a_m, reel_b_m in [(500, 1000), (2000, 1000), (500, 500), (3281, 3281)]:
        assert told(opened, reel_a_m=reel_a_m, reel_b_m=reel_b_m) == expected
    assert "a reel of 3281 m at end A, but the traces show" in str(opened.report)
    assert told(opened, reel_a_m=1000, reel_b_m=1000) == {4: ("fail", {"broken"})}


def test_a_job_that_forgets_a_reel_is_disputed_too(open_cable):
    opened = open_cable(plan(FIBERS, receive_m=0))
    assert told(opened, reel_a_m=0, reel_b_m=1000) == everyone("unfit", "reel-disputed", FIBERS)


def with_second_shots(suffix, first_faults, second_faults):
    """Fiber 3 is shot twice from each end, and the clock gives both shots the same time."""
    crew = plan(FIBERS)
    for first in crew.shots_of(3):
        first.faults = first_faults
        crew.shots.append(
            replace(first, name=first.name.replace(".sor", f"{suffix}.sor"), faults=second_faults)
        )
    return crew


BAD_SPLICE = [{"kind": "bad-splice", "position_m": 9000, "loss_db": 0.42}]  # one direction alone averages out


@pytest.mark.parametrize(
    ("suffix", "first_faults", "second_faults", "expected"),
    [
        ("_2", BAD_SPLICE, [], {3: ("unfit", {"reshot-order-unknown"})}),
        ("_2", [], BAD_SPLICE, {3: ("unfit", {"reshot-order-unknown"})}),
        ("_2", BAD_SPLICE, BAD_SPLICE, {3: ("fail", {"loss"})}),
        ("_2", [], [], {}),
        ("_retest", BAD_SPLICE, [], {}),
        ("_old", BAD_SPLICE, [], {3: ("fail", {"loss"})}),
    ],
)
def test_the_length_of_a_name_decides_no_verdict(open_cable, suffix, first_faults, second_faults, expected):
    assert troubles(open_cable(with_second_shots(suffix, first_faults, second_faults)).report) == expected


def test_a_short_shot_of_unknown_order_is_judged_too(open_cable):
    crew = plan(FIBERS)
    whole = shot(crew, 3, "a")
    crew.shots.append(replace(whole, otdr=whole.otdr | {"range_m": 6000}, faults=[bend(2000, 0.6)]))
    whole.name = whole.name.replace(".sor", "_long.sor")
    assert troubles(open_cable(crew).report) == {3: ("fail", {"bend"})}


@pytest.mark.parametrize(("ends", "verdict"), [("a", "unfit"), ("ab", "fail")])
def test_a_failure_behind_an_impossible_reading_needs_another_shot(open_cable, ends, verdict):
    crew = plan(FIBERS, ends=ends)
    crew.fibers[2].splices_db[2] = 0.6
    open_cable(crew)
    restate("job/from_a/F002_1550.sor", lambda at_m: 0.3e-3 * (at_m.clip(5000, 10_000) - 5000))
    fiber = library.cable(*sorted(Path("job").iterdir()), progress=False).fibers[1]
    assert fiber.verdict == verdict
    assert "impossible-attenuation" in [finding.code for finding in fiber.findings]

"""Cables with one mishap each. The expected verdicts follow from how each cable was made."""

import csv
import itertools
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import fiberhil as library
from benchmarks.trial.cable_crew import Crew, planned_shots, sound_fibers
from fiberhil.diagnosis.traces.cables.numbering import implied_fibers, stated_fibers
from tests.diagnosis.links import restate

LENGTH_M = 20_000
CLOSURES_M = [4000, 9000, 15_000]


def plan(fibers=6, ends="ab", wavelengths_nm=(1550,), launch_m=1000, receive_m=1000, **otdr):
    glass = sound_fibers(np.random.default_rng(1), fibers, len(CLOSURES_M))
    otdr = {"pulse_width_ns": 100, "averaging_s": 60, "spacing_m": 2.5} | otdr
    return Crew(
        LENGTH_M, CLOSURES_M, glass, planned_shots(glass, ends, wavelengths_nm, launch_m, receive_m, otdr)
    )


def shot(crew, fiber, end):
    return next(planned for planned in crew.shots_of(fiber) if planned.end == end)


def bend(position_m, loss_db):
    return {"kind": "bend", "position_m": position_m, "loss_db": loss_db}


def cut(position_m):
    return {"kind": "cut", "position_m": position_m}


@pytest.fixture
def accept(fiberhil):
    """Write the crew's files, if a crew is given, and accept the folders that there are."""

    def run(crew=None, **options):
        if crew:
            crew.write(Path("job"), np.random.default_rng(2))
        return library.cable(*sorted(Path("job").iterdir()), progress=False, **options)

    return run


def troubles(report):
    """Return the verdict and the codes of each fiber that does not pass."""
    found = {}
    for fiber in report.fibers:
        if fiber.verdict != "pass":
            found[fiber.number] = (
                fiber.verdict,
                {finding.code for finding in fiber.findings if finding.effect != "note"},
            )
    return found


def everyone(verdict, code, fibers=6):
    return dict.fromkeys(range(1, fibers + 1), (verdict, {code}))


@pytest.mark.parametrize("reel_m", [0, 1000])
@pytest.mark.parametrize("stretch", [0.99, 1.006, 1.014])
def test_each_fiber_has_its_own_scale(accept, reel_m, stretch):
    crew = plan(launch_m=reel_m, receive_m=reel_m)
    crew.fibers[5].stretch = crew.fibers[6].stretch = stretch
    crew.fibers[6].splices_db[1] = 0.45
    report = accept(crew, expected_length_m=LENGTH_M)
    assert troubles(report) == {6: ("fail", {"loss"})}
    assert report.layout.closures_m == pytest.approx(CLOSURES_M, abs=10)
    assert report.fibers[5].main.joints[2].loss_db == pytest.approx(0.45, abs=0.02)


def test_from_one_end_the_closures_tell_a_shorter_fiber_from_a_broken_one(accept):
    crew = plan(ends="a", receive_m=0)
    crew.fibers[1].stretch = 0.99
    crew.fibers[2].faults = [cut(0.99 * LENGTH_M)]
    crew.fibers[3].stretch = 1.01  # and it is cut where the others end
    crew.fibers[3].faults = [cut(LENGTH_M / 1.01)]
    for number in range(1, 6):  # a splice at the limit of detection is placed too roughly to show a closure
        crew.fibers[number].splices_db = [0.12] * 3
        crew.fibers[number].backscatter_db = [0] * 4
    assert troubles(accept(crew, expected_length_m=LENGTH_M)) == dict.fromkeys((2, 3), ("fail", {"broken"}))


def test_a_cable_of_another_length_than_expected_fails(accept):
    assert troubles(accept(plan(), expected_length_m=LENGTH_M + 300)) == everyone("fail", "too-short")


@pytest.mark.parametrize(
    ("position_m", "fibers", "code"), [(6500, 6, "bend"), (9000, 6, "bend"), (9000, 2, "crushed")]
)
def test_a_loss_that_grows_with_wavelength_on_many_fibers_fails(accept, position_m, fibers, code):
    crew = plan(wavelengths_nm=(1310, 1550))
    for number in range(1, fibers + 1):
        crew.fibers[number].faults = [bend(position_m, 0.2)]
    found = troubles(accept(crew))
    assert list(found) == list(range(1, fibers + 1))
    assert all(verdict == "fail" and codes <= {code, "crushed"} for verdict, codes in found.values())


@pytest.mark.parametrize("dirt_db", [0.8, 2.5])
def test_a_connector_that_was_dirty_in_one_shot_is_to_be_shot_again(accept, dirt_db):
    crew = plan()
    shot(crew, 3, "b").dirt_db = dirt_db
    report = accept(crew)
    assert troubles(report) == {3: ("unfit", {"directions-disagree"})}
    assert "from_b/F003_1550.sor" in str(report.lists()["Shots to repeat"].rows)
    assert "one-way-loss" in troubles(accept(limits={"one_way_db": 0.65}))[3][1]


def test_the_mean_lifts_a_one_way_failure_and_says_so(accept):
    crew = plan()
    crew.fibers[2].splices_db[0] = 0.2
    crew.fibers[2].backscatter_db[:2] = [0.2, -0.2]  # one way, that adds 0.2 dB
    assert troubles(accept(crew)) == {}
    assert "passes-two-way" in [finding.code for finding in accept().fibers[1].findings]
    shutil.copy("job/from_a/F002_1550.sor", "f2_ab.sor")
    assert library.diagnose("f2_ab.sor").verdict == "fail"
    shutil.copy("job/from_b/F002_1550.sor", "f2_ba.sor")
    pair = list(library.diagnose_files(["f2_ab.sor", "f2_ba.sor"], workers=1, progress=False))
    assert [result.verdict for result in pair] == ["pass", "pass"]
    assert "passes-two-way" in [finding.code for finding in pair[0].findings]


def test_a_bad_splice_is_not_averaged_with_another_fibers_sound_one(accept):
    crew = plan(pulse_width_ns=2000)  # at which the ripple cannot tell fibers apart
    crew.fibers[3].splices_db[1] = 0.5
    for number in (3, 4):
        crew.fibers[number].backscatter_db = [0] * 4
    third = shot(crew, 3, "b")
    fourth = shot(crew, 4, "b")
    third.fiber = 4
    fourth.fiber = 3
    assert troubles(accept(crew)) == dict.fromkeys((3, 4), ("unfit", {"directions-disagree"}))


def test_a_lead_that_one_file_declares_changes_nothing(accept):
    crew = plan()
    plain = accept(crew).to_frame()
    shot(crew, 2, "a").declares_launch = True
    assert accept(crew).to_frame().equals(plain)


def test_a_cable_from_one_end_needs_something_to_confirm_its_length(accept):
    crew = plan(ends="a", receive_m=0)
    assert troubles(accept(crew)) == everyone("unfit", "length-unconfirmed")
    assert accept(expected_length_m=LENGTH_M).verdict == "pass"
    for fiber in crew.fibers.values():
        fiber.faults = [cut(12_000)]
    assert troubles(accept(crew)) == everyone("unfit", "length-unconfirmed")
    assert troubles(accept(expected_length_m=LENGTH_M)) == everyone("fail", "broken")


@pytest.mark.parametrize("unplugged", [False, True])
def test_the_launch_reels_of_a_cut_cable_are_not_taken_for_the_cable(accept, unplugged):
    crew = plan()
    crew.length_m = 3500
    crew.closures_m = [700, 1200, 3000]
    for fiber in crew.fibers.values():
        fiber.faults = [cut(2000)]
    if unplugged:
        shot(crew, 2, "a").faults = [cut(0.5)]
    assert len(troubles(accept(crew))) == 6


def test_the_expected_length_may_lie_between_two_ribbons(accept):
    crew = plan()
    for number in (4, 5, 6):
        crew.fibers[number].stretch = 1.012
    assert troubles(accept(crew, expected_length_m=1.006 * LENGTH_M)) == {}


def test_a_cut_just_past_the_launch_reel_is_no_receive_reel(accept):
    crew = plan(ends="a")
    for fiber in crew.fibers.values():
        fiber.faults = [cut(400)]
    assert accept(crew).verdict == "unfit"


@pytest.mark.parametrize("ends", ["a", "ab"])
@pytest.mark.parametrize(
    "fault", [bend(19_000, 0.2), bend(19_000, 2), cut(19_000)], ids=["small", "large", "cut"]
)
def test_a_stretch_that_is_only_taken_for_a_reel_is_judged_too(accept, ends, fault):
    crew = plan(ends=ends, launch_m=0, receive_m=0)
    crew.patch_panel_m = LENGTH_M - 2100
    crew.fibers[4].faults = [fault]
    assert 4 in troubles(accept(crew))
    told = troubles(accept(expected_length_m=LENGTH_M))
    assert (list(told), told[4][0]) == ([4], "fail")


def test_a_fault_in_a_real_reel_is_excused_by_the_expected_length(accept):
    crew = plan(ends="a", receive_m=0)
    crew.patch_panel_m = LENGTH_M - 1000  # which stands for a receive reel's connector here
    for fiber in crew.fibers.values():
        fiber.faults = [bend(LENGTH_M - 400, 0.6)]
    assert troubles(accept(crew)) == everyone("unfit", "fault-in-reel")
    assert accept(expected_length_m=LENGTH_M - 1000).verdict == "pass"


@pytest.mark.parametrize(("fibers", "found"), [(3, {}), (6, {2: ("fail", {"bend"})})])
def test_too_few_fibers_cannot_tell_a_bend_from_a_closure(accept, fibers, found):
    crew = plan(fibers)
    crew.fibers[2].faults = [bend(6500, 0.2)]
    report = accept(crew)
    assert troubles(report) == found
    assert ("too few fibers" in str(report)) == (fibers == 3)


def test_a_closure_that_one_fiber_lists_is_found_by_measuring_the_others(accept):
    crew = plan()
    for fiber in crew.fibers.values():
        fiber.splices_db[1] = 0.015
        fiber.backscatter_db[2] = fiber.backscatter_db[1]
    crew.fibers[2].splices_db[1] = 0.2
    assert troubles(accept(crew)) == {}


def test_limits_on_the_total_the_reflectance_and_the_slope_hold_in_a_cable(accept):
    crew = plan()
    crew.fibers[2].connectors["a"] = (0.2, -35)
    crew.fibers[4].connectors = {"a": (0.7, -50), "b": (0.7, -50)}
    crew.write(Path("job"), np.random.default_rng(2))
    restate("job/from_a/F006_1550.sor", lambda at_m: -0.3e-3 * (at_m.clip(5000, 10_000) - 5000))
    found = troubles(accept(limits={"total_loss_db": 4.9}))  # the glass loses 3.8 dB
    assert found[2] == ("fail", {"reflectance"})
    assert found[4] == ("fail", {"total-loss"})
    assert "attenuation" in found[6][1]
    assert list(found) == [2, 4, 6]


def test_what_one_trace_doubts_holds_in_a_cable(accept):
    accept(plan())
    restate("job/from_b/F003_1550.sor", lambda at_m: 0.3e-3 * (at_m.clip(1000, 21_000) - 1000))
    assert troubles(accept()) == {3: ("unfit", {"impossible-slope", "impossible-total"})}


def test_a_closure_that_cannot_be_measured_does_not_pass(accept):
    crew = plan(ends="a", launch_m=0)
    crew.closures_m = [300, 9000, 15_000]
    for fiber in crew.fibers.values():
        fiber.splices_db[0] = 0.15
    shot(crew, 3, "a").otdr["pulse_width_ns"] = 2500  # whose dead zone hides that closure
    found = troubles(accept(crew, expected_length_m=LENGTH_M))
    assert list(found) == [3]
    assert "closure-unmeasured" in found[3][1]


def test_a_closure_beside_the_connector_is_held_to_the_sum_of_their_limits(accept):
    crew = plan()
    crew.closures_m = [26, 9000, 15_000]
    crew.fibers[2].splices_db[0] = 1.2
    assert list(troubles(accept(crew))) == [2]


def test_a_closer_look_at_one_fiber_asks_nothing_of_the_others(accept):
    crew = plan()
    for planned in crew.shots_of(2):
        crew.shots.append(replace(planned, wavelength_nm=1625, name=planned.name.replace("1550", "1625")))
    assert troubles(accept(crew)) == {}


def test_swapped_names_show_by_their_ids_where_no_ripple_can(accept):
    crew = plan(ends="a")
    shot(crew, 2, "a").name = "from_a/F003_1550.sor"
    shot(crew, 3, "a").name = "from_a/F002_1550.sor"
    assert troubles(accept(crew)) == dict.fromkeys((2, 3), ("unfit", {"other-fiber-id"}))


def test_a_folder_for_each_tube_counts_on(accept):
    crew = plan()
    crew.fibers[5].splices_db[0] = 0.6
    for planned in crew.shots:
        tube, place = divmod(planned.fiber - 1, 3)
        planned.name = f"from_{planned.end}/Tube {tube + 1}/F{place + 1}.sor"
    report = accept(crew)
    assert (len(report.fibers), list(troubles(report))) == (6, [5])


@pytest.mark.parametrize("tubes", [("blue_", "orange_"), ("A", "B"), ("Blue/F", "Orange/F")])
def test_tubes_may_have_colors_or_letters(accept, tubes):
    crew = plan()
    crew.fibers[5].splices_db[0] = 0.6
    for planned in crew.shots:
        tube, place = divmod(planned.fiber - 1, 3)
        planned.name = f"from_{planned.end}/{tubes[tube]}{place + 1}.sor"
    report = accept(crew)
    assert (len(report.fibers), list(troubles(report))) == (6, [5])


def test_a_mistyped_number_keeps_its_fibers_row(accept):
    crew = plan()
    shot(crew, 6, "a").name = "from_a/F066_1550.sor"
    assert troubles(accept(crew)) == {6: ("unfit", {"wrong-number"})}


def test_a_jumper_before_the_reel_is_no_reel(accept):
    crew = plan(pulse_width_ns=30, spacing_m=1)
    crew.write(Path("job"), np.random.default_rng(2))
    for path in Path("job").glob("*/*"):
        restate(path, lambda at_m: 4.0 * ((at_m > 30) & (at_m < 34)))
    report = accept()
    assert (report.verdict, report.layout.length_m) == ("pass", pytest.approx(LENGTH_M, abs=10))


def test_a_declared_lead_is_never_counted_as_cable(accept):
    crew = plan(ends="a")
    for planned in crew.shots:
        planned.declares_launch = True
        planned.faults = [cut(LENGTH_M - 1000)]
    assert troubles(accept(crew, expected_length_m=LENGTH_M)) == everyone("fail", "broken")


@pytest.mark.parametrize("time_s", [0, 946_684_800])
def test_a_retest_counts_although_its_clock_was_not_set(accept, time_s):
    crew = plan()
    for planned in crew.shots_of(3):
        name = planned.name.replace(".sor", "_retest.sor")
        crew.shots.append(replace(planned, name=name, time_s=time_s, faults=[bend(6500, 0.6)]))
    assert troubles(accept(crew)) == {3: ("fail", {"bend"})}


def test_a_later_shot_of_a_short_range_adds_to_the_whole_one(accept):
    crew = plan()
    for number, faults in ((2, []), (3, [bend(2000, 0.6)])):
        whole = shot(crew, number, "a")
        name = whole.name.replace(".sor", "_near.sor")
        otdr = whole.otdr | {"range_m": 6000}
        crew.shots.append(replace(whole, name=name, time_s=whole.time_s + 600, otdr=otdr, faults=faults))
    assert troubles(accept(crew)) == {3: ("fail", {"bend"})}


def test_a_missing_fiber_is_in_every_output(accept, fiberhil):
    crew = plan()
    crew.shots = [planned for planned in crew.shots if planned.fiber not in (1, 4)]
    assert troubles(accept(crew)) == dict.fromkeys((1, 4), ("missing", {"missing-fibers"}))
    assert accept().verdict == "unfit"
    assert accept(fibers="2-3, 5-6").verdict == "pass"

    outcome = fiberhil("cable job/from_a job/from_b --fibers 7 -o c.xlsx --report c.html")
    assert "Missing fibers: 1, 4, 7" in outcome.out
    assert "Shots to repeat: none" not in outcome.out
    page = Path("c.html").read_text(encoding="utf-8")
    assert (page.count('"text missing">missing'), ">PASS<" in page) == (3, False)
    sheet = openpyxl.load_workbook("c.xlsx")["1550 nm"]
    assert [row[0] for row in sheet.values if row[1] == "missing"] == [1, 4, 7]
    rows = fiberhil("cable job/from_a job/from_b --fibers 7 -o c.csv --json").json
    assert [row["fiber"] for row in rows if row["verdict"] == "missing"] == [1, 4, 7]
    with Path("c.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert [row["fiber"] for row in table if row["verdict"] == "missing"] == ["1", "4", "7"]
    for text in (outcome.out, page, " ".join(rows[1]["not_checked"]), table[1]["not_checked"]):
        assert "The reels are guessed" in text


def test_an_empty_folder_leaves_every_fiber_without_its_shot(accept):
    crew = plan(ends="a")
    Path("job/from_b").mkdir(parents=True)
    report = accept(crew)
    assert troubles(report) == everyone("unfit", "missing-shot")
    assert "from_b" in report.errors[0]


@pytest.mark.parametrize(
    ("given", "numbers"),
    [
        (3, {1, 2, 3}),
        ("3", {1, 2, 3}),
        ("1-2,5", {1, 2, 5}),
        (" 1 - 2; 5 6 ", {1, 2, 5, 6}),
        (range(2, 4), {2, 3}),
    ],
)
def test_the_expected_fibers_may_be_counted_or_listed(given, numbers):
    assert stated_fibers(given) == numbers


@pytest.mark.parametrize("given", [0, "", "x", "5-2", "1-99999", "1--2", 2.5, [], -1])
def test_other_expected_fibers_are_refused(given):
    with pytest.raises(library.InputError, match="from 1 to 9999"):
        stated_fibers(given)


@pytest.mark.parametrize(
    ("present", "absent"),
    [
        ({2, 3, 5}, {1, 4}),
        ({109}, set()),
        ({101, 103}, {102}),
        ({1, 2, 3, 2027}, set()),
        ({*range(3, 13)}, {1, 2}),
    ],
)
def test_the_files_imply_the_fibers_between_and_before_them(present, absent):
    assert implied_fibers(present) - present == absent


def test_no_three_fibers_of_the_real_cable_show_a_bend(reference, accept):
    paths = sorted((reference / "otdr/cable/from_a").iterdir())
    for group in list(itertools.combinations(paths, 3))[::6]:
        shutil.rmtree("job", ignore_errors=True)
        Path("job/from_a").mkdir(parents=True)
        for path in group:
            shutil.copyfile(path, Path("job/from_a", path.name))
        assert [fiber.verdict for fiber in accept().fibers if fiber.files] == ["pass"] * 3


def test_the_advice_for_a_real_long_haul_fiber_works(reference, accept):
    for end, direction in (("a", "ab"), ("b", "ba")):
        Path(f"job/from_{end}").mkdir(parents=True)
        shutil.copyfile(reference / f"otdr/hard/long_haul_{direction}.sor", f"job/from_{end}/long_haul.sor")
    assert "give `expected_length_m`" in str(accept())
    assert accept(expected_length_m=107_800).verdict == "pass"

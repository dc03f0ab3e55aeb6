"""Whole cables, against what their scenarios state and what real instruments' tables say."""

import csv
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import fiberhil as library
from benchmarks.cable import ripple_answers
from tests.diagnosis.links import restate

CABLE = {"fibers": 6, "length_m": 24_000, "closures_m": [5000, 11_000, 18_000]}


@pytest.fixture
def job(fiberhil):
    def make(*faults, **cable):
        run = library.simulate({"cable": CABLE | cable, "otdr": {"averaging_s": 60}, "fault": list(faults)})
        library.write(run, "job")
        return run.scenario

    return make


@pytest.fixture
def accept(fiberhil):
    def run(folders="job/from_a job/from_b", options=""):
        return {fiber["fiber"]: fiber for fiber in fiberhil("cable --json", folders, options).json}

    return run


def codes(fiber):
    return {finding["code"] for finding in fiber["findings"]}


def verdicts(fibers):
    return {number: fiber["verdict"] for number, fiber in fibers.items() if fiber["verdict"] != "pass"}


@pytest.mark.parametrize("reel_m", [0, 1000])
def test_every_splice_is_measured_two_ways_at_its_closure(job, accept, reel_m):
    scenario = job(reel_m=reel_m, mismatch_db=0.1)
    fibers = accept()
    assert (len(fibers), verdicts(fibers)) == (6, {})
    for number, fiber in fibers.items():
        parts = scenario.link(number).link
        assert [splice["position_m"] for splice in fiber["splices"]] == pytest.approx(
            CABLE["closures_m"], abs=10
        )
        splices_db = [part.loss_db for part in parts if part.type == "splice"]
        assert [splice["loss_db"] for splice in fiber["splices"]] == pytest.approx(splices_db, abs=0.015)
        glass_db = sum(
            part.length_m * (part.attenuation_db_per_km or 0) for part in parts if part.type == "fiber"
        )
        joints_db = sum(part.loss_db for part in parts if part.type != "fiber")
        assert fiber["total_loss_db"] == pytest.approx(glass_db / 1e3 + joints_db, abs=0.03)
        assert fiber["length_m"] == pytest.approx(24_000, abs=10)
        assert "pair-unproven" not in codes(fiber)


def test_the_example_shows_each_of_its_faults_and_no_other(fiberhil, accept):
    fiberhil("simulate cable -o job")
    fibers = accept()
    failed = {number: codes(fiber) for number, fiber in fibers.items() if fiber["verdict"] != "pass"}
    assert failed == {4: {"loss"}, 9: {"crossed"}, 10: {"crossed"}, 15: {"bend"}, 22: {"broken"}}
    assert [finding["position_m"] for finding in fibers[22]["findings"]] == pytest.approx([23_500], abs=15)
    assert fibers[9]["files"] == ["job/from_a/F009_1550.sor", "job/from_b/F010_1550.sor"]
    text = fiberhil("cable job/from_a job/from_b").out
    assert text.index("Splices to redo") < text.index("closure 3") < text.index("Shots to repeat")


def test_the_limit_is_for_the_mean_and_one_way_only_if_asked(job, accept):
    job(mismatch_db=0.2, splice_db=0.01)
    Path("mean.toml").write_text("splice_db = 0.1")
    Path("each.toml").write_text("splice_db = 0.1\none_way_db = 0.1")
    assert verdicts(accept(options="--limits mean.toml")) == {}
    assert any("one-way-loss" in codes(fiber) for fiber in accept(options="--limits each.toml").values())
    alone = accept("job/from_a", "--limits mean.toml")
    assert "fail" in verdicts(alone).values()
    assert {splice["loss_db"] for fiber in alone.values() for splice in fiber["splices"]} == {None}


def test_a_copied_file_does_not_pass_for_the_fiber_that_it_hides(job, accept):
    job({"fiber": 3, "kind": "bad-splice", "position_m": 11_000, "loss_db": 0.5})
    shutil.copy("job/from_b/F002_1550.sor", "job/from_b/F003_1550.sor")
    shutil.copy("job/from_a/F005_1550.sor", "job/from_a/F006_1550.sor")
    fibers = accept()
    assert verdicts(fibers) == {3: "fail", 6: "unfit"}
    assert "same-shot" in codes(fibers[3]) & codes(fibers[6])


def test_a_fiber_that_is_shot_again_under_the_next_number_is_no_pass(job, accept):
    scenario = job()
    for end, link in (("a", scenario.link(1)), ("b", scenario.link(1).updated(otdr={"from_end": "far"}))):
        library.write(link.shoot(99).trace, f"job/from_{end}/F002_1550.sor", overwrite=True)
    assert "same-shot" in codes(accept()[2])


def test_a_file_from_the_wrong_end_or_another_cable_is_not_combined(job, accept):
    scenario = job(length_m=60_000)
    shutil.copy("job/from_a/F001_1550.sor", "job/from_b/F001_1550.sor")
    stranger = scenario.updated(fiber_seed=5).link(2).updated(otdr={"from_end": "far", "averaging_s": 60})
    library.write(stranger.shoot().trace, "job/from_b/F002_1550.sor", overwrite=True)
    assert verdicts(accept()) == {1: "unfit", 2: "unfit"}


def test_a_wrong_number_missing_files_and_odd_settings_are_named(job, accept):
    job()
    Path("job/from_b/F002_1550.sor").rename("job/from_b/F020_1550.sor")
    for name in ("from_b/F003", "from_a/F005", "from_b/F005"):
        Path(f"job/{name}_1550.sor").unlink()
    trace = library.read("job/from_a/F004_1550.sor")
    restate("job/from_a/F004_1550.sor", group_index=1.5, spacing_m=trace.spacing_m * trace.group_index / 1.5)
    fibers = accept()
    assert verdicts(fibers) == {2: "unfit", 3: "unfit", 5: "missing"}
    found = {number: codes(fiber) for number, fiber in fibers.items()}
    assert found == {
        1: set(),
        2: {"wrong-number"},
        3: {"missing-shot"},
        4: {"odd-setting"},
        5: {"missing-fibers"},
        6: set(),
    }
    assert fibers[2]["splices"][0]["loss_db"] is not None


@pytest.mark.parametrize(
    "names",
    [
        ("OSLBGO{:04}_1550", "BGOOSL{:04}_1550"),
        ("cable7 f{} ab", "cable7 f{} ba"),
        ("east/2027-01-01 {:02}", "west/2027-01-01 {:02}"),
    ],
)
def test_one_folder_may_hold_both_ends(job, accept, names):
    job({"fiber": 3, "kind": "bad-splice", "position_m": 5000, "loss_db": 0.5})
    for end, name in zip("ab", names, strict=True):
        for number in range(1, 7):
            path = Path("all", name.format(number) + ".SOR")
            path.parent.mkdir(parents=True, exist_ok=True)
            Path(f"job/from_{end}/F{number:03}_1550.sor").rename(path)
    fibers = accept("all")
    assert verdicts(fibers) == {3: "fail"}
    assert {len(fiber["files"]) for fiber in fibers.values()} == {2}


def test_two_wavelengths_give_one_result_and_show_a_bend_in_a_closure(job, accept):
    job({"fiber": 2, "kind": "bend", "position_m": 11_000, "loss_db": 0.5}, wavelengths_nm=[1310, 1550])
    fibers = accept()
    assert (verdicts(fibers), codes(fibers[2])) == ({2: "fail"}, {"loss", "bend-at-closure"})
    assert (len(fibers[1]["files"]), len(fibers[1]["splices"])) == (4, 6)


def test_a_cut_through_the_whole_cable_fails_every_fiber(job, accept):
    job(*({"fiber": number, "kind": "cut", "position_m": 9000} for number in range(1, 7)))
    assert set(verdicts(accept()).values()) == {"fail"}
    assert len(verdicts(accept("job/from_a", "--expected-length-m 24000"))) == 6


def test_what_is_handed_over_marks_failures_and_keeps_text_as_text(job, fiberhil):
    job({"fiber": 3, "kind": "bad-splice", "position_m": 5000, "loss_db": 0.5})
    restate("job/from_a/F001_1550.sor", info={"operator": "=1+1", "cable_id": "<b>C1"})
    Path("job/from_a/junk.sor").write_bytes(b"junk")
    assert fiberhil("cable job/from_a job/from_b -o c.xlsx --report c.html").status == 1
    book = openpyxl.load_workbook("c.xlsx")
    marked = []
    for row in book["1550 nm"]:
        marked += [cell for cell in row[2:] if cell.fill.fgColor.rgb == "FFFFC7CE"]
    assert len(marked) == 1
    assert marked[0].value == pytest.approx(0.53, abs=0.08)
    operator_types = []
    for row in book["Job"]:
        operator_types += [cell.data_type for cell in row if cell.value == "=1+1"]
    assert operator_types == ["s"]  # text, and not a formula
    page = Path("c.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;C1" in page
    assert page.count("<figure") == 1
    assert "junk.sor" in page
    fiberhil("cable job/from_a job/from_b -o c.csv")
    with Path("c.csv").open(encoding="utf-8") as file:
        assert [row["fiber"] for row in csv.DictReader(file) if row["verdict"] == "fail"] == ["3"]


def test_a_simulation_never_replaces_real_shots(job, fiberhil):
    job()
    restate("job/from_a/F001_1550.sor", origin="measured", info={"supplier": "Maker"})
    assert "no simulated trace" in fiberhil("simulate cable -o job --force").err


def test_the_ripple_tells_fibers_apart():
    same, other = ripple_answers(30_000, 100, 30, fibers=8)
    assert same == {"same": 8}
    assert other["same"] == 0


def test_a_reference_of_another_fiber_of_the_cable_is_refused(job, fiberhil):
    job()
    assert (
        "ripple is not the same"
        in fiberhil("diagnose job/from_a/F001_1550.sor --reference job/from_a/F002_1550.sor").err
    )


def listed_losses_db(path, position_m):
    """Return the losses that an instrument's own table lists near a place on its trace."""
    events = library.read(path).events
    return [event.loss_db for event in events if abs(event.position_m - position_m) < 100]


def test_a_real_cable_agrees_with_its_instruments_tables(reference):
    report = library.cable(reference / "otdr/cable/from_a", reference / "otdr/cable/from_b")
    assert (report.verdict, report.layout.length_m) == ("unfit", pytest.approx(67_550, abs=20))
    fibers = {fiber["fiber"]: fiber for fiber in report.to_dict()["fibers"]}
    assert verdicts(fibers) == dict.fromkeys((1, 4, 6, 11), "missing")

    errors_db = []
    for fiber in fibers.values():
        if not fiber["files"]:
            continue
        from_a, from_b = fiber["files"]
        for splice in fiber["splices"]:
            listed_db = listed_losses_db(from_a, 1002 + splice["position_m"])
            listed_db += listed_losses_db(from_b, 68_557 - splice["position_m"])
            if len(listed_db) == 2:
                errors_db.append(abs(splice["loss_db"] - np.mean(listed_db)))
    assert len(errors_db) > 50
    assert np.median(errors_db) < 0.005
    assert max(errors_db) < 0.05


def test_real_fibers_that_are_crossed_or_copied_are_found(reference, accept, fiberhil):
    shutil.copytree(reference / "otdr/cable", "job", copy_function=shutil.copyfile)
    far = {number: Path(f"job/from_b/MILELM{number:04}_1550.sor") for number in (2, 3, 5, 7)}
    contents = {number: path.read_bytes() for number, path in far.items()}
    for number, source in ((2, 3), (3, 2), (7, 5)):
        far[number].write_bytes(contents[source])
    shutil.copyfile(reference / "otdr/hard/dead_at_launch.sor", "job/from_a/ELMMIL0008_1550.sor")
    fibers = accept(options="--fibers 2,3,5,7-10,12")
    assert verdicts(fibers) == {2: "fail", 3: "fail", 7: "unfit", 8: "unfit"}
    assert "ripple is not the same" in fiberhil("diagnose", far[2], "--reference", far[5]).err


SHORT = {"fibers": 4, "length_m": 9000, "closures_m": [3000, 6000], "mismatch_db": 0.1}


def cuts(position_m, *numbers):
    return [{"fiber": number, "kind": "cut", "position_m": position_m} for number in numbers]


@pytest.mark.parametrize("cut", [(1, 2, 3, 4), (1, 2, 3)])
def test_breaks_in_most_fibers_are_placed_rightly(job, accept, cut):
    job(*cuts(7000, *cut), **SHORT)
    fibers = accept()
    assert verdicts(fibers) == dict.fromkeys(cut, "fail")
    assert [finding["position_m"] for finding in fibers[1]["findings"]] == pytest.approx([7000], abs=15)
    assert list(verdicts(accept("job/from_a"))) == list(cut)


def test_a_cut_in_the_very_middle_is_no_pass(job, accept):
    job(*cuts(4500, 1, 2, 3, 4), **SHORT)
    assert len(verdicts(accept())) == 4


def test_a_file_of_a_longer_cable_spoils_only_its_own_fiber(job, accept):
    other = job().updated(
        cable=CABLE | {"length_m": 40_000, "closures_m": [2000, 9000, 14_000, 30_000], "mismatch_db": 0.2}
    )
    library.write(other.link(3).shoot().trace, "job/from_b/F003_1550.sor", overwrite=True)
    assert verdicts(accept()) == {3: "unfit"}


@pytest.mark.parametrize("name", ["R{ribbon}_F{place}", "{counter}_F{number}", "tube {ribbon} fibre {place}"])
def test_names_may_count_ribbons_or_shots(job, accept, name):
    job({"fiber": 2, "kind": "bad-splice", "position_m": 5000, "loss_db": 0.5})
    for counter, path in enumerate(sorted(Path("job").glob("*/*")), 101):
        number = int(path.name[1:4])
        ribbon, place = divmod(number - 1, 4)
        path.rename(
            path.with_stem(name.format(ribbon=ribbon + 1, place=place + 1, counter=counter, number=number))
        )
    fibers = accept()
    assert (list(fibers), verdicts(fibers)) == ([1, 2, 3, 4, 5, 6], {2: "fail"})


def test_what_was_not_shot_or_cannot_be_read_is_no_pass(job, accept):
    job(wavelengths_nm=[1310, 1550], **SHORT)
    for path in Path("job").glob("*/F00[234]_1550.sor"):
        path.unlink()
    assert verdicts(accept()) == dict.fromkeys((2, 3, 4), "unfit")
    for path in Path("job/from_b").iterdir():
        path.write_bytes(b"")
    assert len(verdicts(accept())) == 4


def test_a_loss_in_the_dead_zone_shows_beside_the_other_fibers(job, accept):
    job({"fiber": 2, "kind": "bend", "position_m": 10, "loss_db": 5}, reel_m=0, **SHORT)
    assert list(verdicts(accept())) == [2]


def test_a_cable_may_be_shorter_than_its_reels(job, accept):
    job(length_m=200, closures_m=[])
    assert verdicts(accept(options="--expected-length-m 200")) == {}

"""A cable with a job file: what it gives is never guessed, where to dig, and the report to sign."""

import csv
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

import fiberhil as library
from fiberhil.diagnosis.job import Job
from fiberhil.jobs.cable import OpenedCable
from fiberhil.jobs.job_file import job_of
from tests.diagnosis.test_cable_mishaps import CLOSURES_M, LENGTH_M, bend, cut, everyone, plan, troubles

NAMED = [{"name": f"MH-{place_m // 1000}", "position_m": place_m} for place_m in CLOSURES_M]


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Fiber 2 has a bad splice at 9 km, fiber 3 a bend at 12 km, and fiber 5, which is longer, a break at 16.5 km."""
    crew = plan()
    crew.fibers[2].splices_db[1] = 0.5
    crew.fibers[3].faults = [bend(12_000, 0.25)]
    crew.fibers[5].faults = [cut(16_500)]
    crew.fibers[5].stretch = crew.fibers[6].stretch = 1.006
    folder = tmp_path_factory.mktemp("troubled")
    crew.write(folder, np.random.default_rng(2))
    return folder


@pytest.fixture
def folders(fiberhil, troubled):
    shutil.copytree(troubled, ".", dirs_exist_ok=True)
    return "from_a", "from_b"


def accept(*folders, **job):
    return library.cable(*folders, job=job, progress=False)


def written(crew):
    crew.write(Path("job"), np.random.default_rng(2))
    return sorted(Path("job").iterdir())


def file_of(number, end):
    (path,) = Path(f"from_{end}").glob(f"*{number}_1550*")
    return path.as_posix()


def edits_of_the_bend(action="remove", **keys):
    """Each trace begins with a reel of 1 km."""
    edits = []
    for end, position_m in (("a", 13_000), ("b", 9000)):
        edits.append(
            {"file": file_of(3, end), "action": action, "position_m": position_m, "why": "a coil"} | keys
        )
    return edits


def test_a_saved_job_gives_the_same_result_and_can_be_corrected(fiberhil, folders):
    first = fiberhil("cable from_a from_b --json --save-job job.toml").json
    again = fiberhil("cable from_a from_b --json --job job.toml").json
    assert [fiber["verdict"] for fiber in again] == [fiber["verdict"] for fiber in first]
    assert again[0]["total_loss_db"] == pytest.approx(first[0]["total_loss_db"], abs=0.002)
    assert (len(first[0]["not_checked"]), len(again[0]["not_checked"])) == (4, 1)  # the helix is left

    saved = job_of("job.toml").cable
    assert (saved.fibers, saved.length_m) == ("1-6", None)
    assert (saved.reel_a_m, saved.reel_b_m) == pytest.approx((1000, 1000), abs=5)
    corrected = saved.updated(fibers=7, closure=[*saved.closure, {"name": "new", "position_m": 12_000}])
    report = accept(*folders, cable=corrected)
    assert troubles(report) == {
        2: ("fail", {"loss"}),
        5: ("fail", {"broken"}),
        7: ("missing", {"missing-fibers"}),
    }
    assert "is an input" in fiberhil("cable from_a from_b --job job.toml --save-job job.toml --force").err


def test_the_reels_that_a_job_gives_settle_a_doubt_which_saving_does_not(fiberhil):
    """The last 800 m of the cable look like a receive reel, and hide a bend."""
    crew = plan(ends="a", receive_m=0)
    crew.patch_panel_m = LENGTH_M - 800
    crew.fibers[3].faults = [bend(LENGTH_M - 300, 0.6)]
    (folder,) = written(crew)
    guessed = accept(folder)
    library.write(guessed, "saved.toml")
    in_doubt = everyone("unfit", "length-unconfirmed") | {
        3: ("unfit", {"length-unconfirmed", "fault-in-reel"})
    }
    assert troubles(guessed) == in_doubt
    assert troubles(library.cable(folder, job="saved.toml")) == in_doubt
    told = accept(folder, cable={"reel_a_m": 980, "reel_b_m": 0})  # the reel's label is 2 % short
    assert told.layout.length_m == pytest.approx(LENGTH_M, abs=10)
    assert (told.fibers[2].verdict, told.fibers[3].verdict) == ("fail", "unfit")
    assert troubles(accept(folder, cable={"reel_b_m": 0, "length_m": LENGTH_M})) == {3: ("fail", {"bend"})}
    assert troubles(accept(folder, cable={"reel_a_m": 1000, "reel_b_m": 800})) == {}


def test_a_job_with_no_reels_takes_them_for_cable(folders):
    report = accept(*folders, cable={"reel_a_m": 0, "reel_b_m": 0})
    assert report.layout.length_m == pytest.approx(LENGTH_M + 2000, abs=15)


def test_a_crush_of_every_fiber_does_not_pass_as_a_closure_that_the_job_lacks(fiberhil):
    crew = plan(fibers=4)
    for fiber in crew.fibers.values():
        fiber.faults = [bend(6500, 0.2)]
    opened = OpenedCable(*written(crew), progress=False)
    for other_closures, expected in [
        (None, everyone("unfit", "closure-unlisted", 4)),
        (False, everyone("fail", "bend", 4)),
        (True, {}),
    ]:
        job = Job(cable={"closure": NAMED, "other_closures": other_closures})
        assert troubles(opened.with_job(job)) == expected


def test_a_closure_that_the_traces_do_not_bear_out_is_told(folders):
    opened = OpenedCable(*folders, progress=False)
    report = opened.with_job(Job(cable={"closure": [{"name": "MH-2", "position_m": 2000}]}))
    assert "No trace shows a splice at the job's MH-2" in str(report)
    report = opened.with_job(Job(cable={"closure": [{"position_m": 25_000}]}))
    assert report.fibers[0].verdict == "unfit"
    nearly = opened.with_job(Job(cable={"closure": [{"name": "MH-9", "position_m": 9030}]}))
    assert [closure.name for closure in nearly.layout.closures] == ["", "MH-9", ""]


def test_an_edit_changes_its_own_fiber_as_a_fresh_run_would(folders):
    opened = OpenedCable(*folders, progress=False)
    before = opened.report
    one_end = opened.with_job(Job(edit=edits_of_the_bend()[:1])).fibers[2]
    assert (one_end.verdict, "remains there" in str(one_end.edits[0])) == ("fail", True)

    job = Job(edit=edits_of_the_bend())
    after = opened.with_job(job)
    assert after.to_dict() == library.cable(*folders, job=job, progress=False).to_dict()
    assert [old is new for old, new in zip(before.fibers, after.fibers, strict=True)].count(False) == 1
    assert after.fibers[2].verdict == "pass"
    assert opened.with_job(Job(edit=edits_of_the_bend("rename", kind="splice"))).fibers[2].verdict == "pass"
    assert opened.with_job(Job()).to_dict() == before.to_dict()


def test_a_fiber_whose_end_is_brought_in_is_broken_there(folders):
    edit = {"file": file_of(1, "a"), "action": "move", "position_m": 22_000, "to_m": 8000, "why": "x"}
    (dig,) = accept(*folders, edit=[edit]).fibers[0].digs
    assert (dig.position_m, dig.seen_from) == (pytest.approx(7000, abs=10), "end A")


def test_a_closure_is_measured_whatever_is_removed(folders):
    edits = []
    for end, position_m in (("a", 10_000), ("b", 12_000)):
        edits.append({"file": file_of(2, end), "action": "remove", "position_m": position_m, "why": "x"})
    fiber = accept(*folders, edit=edits).fibers[1]
    assert [edit.is_applied for edit in fiber.edits] == [True, True]
    assert (fiber.findings[0].code, fiber.findings[0].value) == ("loss", pytest.approx(0.5, abs=0.02))


def test_an_edit_of_no_file_keeps_the_cable_from_passing(fiberhil):
    written(plan(fibers=4))
    Path("job.toml").write_text('[[edit]]\nfile = "F9.sor"\naction = "add"\nposition_m = 50\nwhy = "x"')
    outcome = fiberhil("cable job/from_a job/from_b --job job.toml")
    assert (outcome.status, outcome.out[:5], "F9.sor" in outcome.out) == (1, "UNFIT", True)


@pytest.mark.parametrize("ends", [("from_a", "from_b"), ("from_a",)])
def test_a_break_is_given_once_along_the_sheath_from_a_named_closure(folders, ends):
    """The cable's usual fiber is 2 % longer than its sheath, so 1,500 m of it are 1,471 m."""
    report = accept(*ends, helix_percent=2, end_b="Hill", cable={"closure": NAMED})
    fiber = report.fibers[4]
    (dig,) = fiber.digs
    assert [finding.code for finding in fiber.findings].count("broken") == 1
    assert (dig.landmark, dig.toward) == ("MH-15", "Hill")
    assert abs(dig.distance_m - 1500 / 1.02) < dig.uncertainty_m < 60


def test_two_cuts_through_a_cable_give_two_places_to_dig(fiberhil):
    crew = plan(fibers=4)
    for fiber in crew.fibers.values():
        fiber.faults = [cut(8200), cut(16_000)]
    report = accept(*written(crew), helix_percent=0, cable={"closure": NAMED, "length_m": LENGTH_M})
    digs = [(dig.landmark, dig.toward, dig.distance_m) for dig in report.fibers[0].digs]
    assert digs == [
        ("MH-9", "MH-4", pytest.approx(800, abs=10)),
        ("MH-15", "end B", pytest.approx(1000, abs=10)),
    ]
    assert [row[0] for row in report.lists()["Where to dig"].rows] == ["1 to 4"] * 2


@pytest.mark.parametrize(
    ("limits", "code", "failing"),
    [
        ({"mean_splice_db": 0.12}, "mean-splice-loss", [2]),
        ({"return_loss_db": 40}, "low-return-loss", [1, 2, 3, 4, 6]),
        ({"budget_db_per_km": 0.05}, "over-budget", [1, 2, 3, 4, 6]),
        ({"budget_db_per_km": 0.3}, "over-budget", []),
        ({"wavelength": [{"nm": 1550, "mid_span_db": 0.3}]}, "bend", []),
    ],
)
def test_the_one_judge_applies_the_new_limits_to_a_cable(folders, limits, code, failing):
    found = troubles(accept(*folders, limits=limits))
    assert [number for number, (_, codes) in found.items() if code in codes] == failing


def test_the_report_and_the_workbook_hold_what_a_customer_signs(fiberhil, folders):
    Image.new("RGB", (60, 20)).save("logo.jpg")
    job = Job(
        title="R&D <i>ring",
        customer="=Example",
        logo="logo.jpg",
        distance_unit="ft",
        cable={"closure": NAMED},
        limits={"budget_db_per_km": 0.25},
        edit=edits_of_the_bend(),
    )
    library.write(job, "job.toml")
    text = fiberhil("cable from_a from_b --job job.toml -o c.xlsx --report c.html --all-traces").out
    fiberhil("cable from_a from_b --job job.toml -o c.csv")
    page = Path("c.html").read_text(encoding="utf-8")
    book = openpyxl.load_workbook("c.xlsx")
    cells = []
    for sheet in book:
        if sheet.sheet_state == "visible":
            for row in sheet:
                cells.extend(row)
    words = " ".join(str(cell.value) for cell in cells)
    with Path("c.csv").open(encoding="utf-8") as file:
        table = " ".join(row["findings"] for row in csv.DictReader(file))

    for output in (text, page, words, table):
        assert ("a coil" in output, "It removed this failure: a bend at 393" in output) == (True, True)
        assert ("MH-9 at 295" in output, "along the sheath from MH-15" in output) == (True, True)
    for output in (page, words):
        for wanted in (
            "=Example",
            "at most 0.75 dB",
            "1.4682",
            "Attenuation, dB/km",
            "Accepted by",
            "Budget",
        ):
            assert wanted in output
    assert not any(cell.data_type == "f" for cell in cells)
    assert ("<i>" in page, 'alt="Logo"' in page, len(book["Job"]._images)) == (False, True, 1)
    assert (page.count("<figure"), page.count("at 1550 nm</text>")) == (2, 6)  # close-ups, and whole fibers
    assert len(book["Traces"]._charts) == 2 + 6

    from_a, from_b, mean = (row[4].value for row in book["1550 nm each way"]["A7:G9"])  # fiber 2 at MH-9
    assert mean == pytest.approx((from_a + from_b) / 2) == pytest.approx(0.5, abs=0.02)


def test_a_logo_that_is_no_image_is_refused_before_the_work(fiberhil, folders):
    Path("job.toml").write_text('logo = "job.toml"')
    outcome = fiberhil("cable from_a from_b --job job.toml --report c.html")
    assert (outcome.status, outcome.out, "is not an image" in outcome.err) == (2, "", True)


def test_tables_get_their_pulse_and_wavelength_from_options(folders):
    for path in Path("from_a").iterdir():
        trace = library.read(path)
        rows = np.column_stack([trace.distance_m, trace.level_db])
        Path("tables").mkdir(exist_ok=True)
        np.savetxt(
            f"tables/{path.stem[:4]}.csv", rows, "%.3f", ",", header="distance_m,level_db", comments=""
        )
    report = library.cable("tables", wavelength_nm=1550, pulse_width_ns=100, progress=False)
    assert (report.wavelengths_nm, report.shots[0].trace.pulse_width_ns) == ([1550], 100)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"cable": {"reel_a_ft": 3281}}, "'reel_a_ft': a job's distances are in meters"),
        ({"cable": {"closure": [{"position_ft": 9000}]}}, "Multiply the feet by 0.3048"),
        ({"cable": {"closure": [4000, 9000]}}, "such as { position_m = 4000 }"),
        ({"splice_db": 0.1}, "splice_db belongs in the table [limits]"),
        ({"reel_a_m": 1000}, "reel_a_m belongs in the table [cable]"),
        (
            {"limits": {"customer": "Example"}},
            "customer stands under [limits], and belongs above the first table",
        ),
    ],
)
def test_a_slip_in_a_job_is_told_how_to_mend_it(tables, message):
    with pytest.raises(library.InputError) as caught:
        Job(**tables)
    assert message in str(caught.value)

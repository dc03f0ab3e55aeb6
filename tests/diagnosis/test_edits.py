"""A job file on single traces: edits, markers, and the limits on a link's totals. The truth is each link's scenario."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.job_writer import update_job_file
from fiberhil.diagnosis.traces.measure import markers
from fiberhil.jobs.job_file import job_of

# 12 km at 0.2 dB/km. The splice at 6 km is too good to be listed, and the one at 9 km fails.
LINK = [
    {"type": "fiber", "length_m": 3000, "attenuation_db_per_km": 0.2},
    {"type": "connector", "loss_db": 0.4, "reflectance_db": -45},
    {"type": "fiber", "length_m": 3000, "attenuation_db_per_km": 0.2},
    {"type": "splice", "loss_db": 0.02},
    {"type": "fiber", "length_m": 3000, "attenuation_db_per_km": 0.2},
    {"type": "splice", "loss_db": 0.5},
    {"type": "fiber", "length_m": 3000, "attenuation_db_per_km": 0.2},
]


def shoot(**otdr):
    return library.simulate({"link": LINK, "otdr": {"averaging_s": 60} | otdr}).record


@pytest.fixture(scope="module")
def trace():
    return shoot()


@pytest.fixture(autouse=True)
def link_file(fiberhil, trace):
    library.write(trace, "link.sor")


def edit(action, position_m, **keys):
    return {"file": "link.sor", "action": action, "position_m": position_m, "why": "by the log"} | keys


def edited(*edits, **options):
    return library.diagnose("link.sor", job={"edit": list(edits)}, **options)


def event_at(result, position_m):
    return next((event for event in result.events if abs(event.position_m - position_m) < 20), None)


def codes(result):
    return [finding.code for finding in result.findings if finding.effect != "note"]


def test_an_added_event_is_measured_and_moves_no_other():
    before = edited()
    after = edited(edit("add", 6000))
    assert event_at(before, 6000) is None
    assert event_at(after, 6000).loss_db == pytest.approx(0.02, abs=0.012)
    for position_m in (3000, 9000):
        assert event_at(after, position_m).loss_db == pytest.approx(
            event_at(before, position_m).loss_db, abs=0.002
        )


@pytest.mark.parametrize(("position_m", "reflectance_db"), [(3000, -45), (9000, None)])
def test_an_event_that_is_removed_and_added_again_reads_as_it_did(position_m, reflectance_db):
    found = event_at(edited(), position_m)
    result = edited(edit("remove", position_m), edit("add", found.position_m))
    again = event_at(result, position_m)
    assert again.loss_db == pytest.approx(found.loss_db, abs=0.002)
    assert again.reflectance_db == pytest.approx(reflectance_db, abs=1)
    assert (codes(result), result.edits[0].removed) == (["loss"], ())


def test_a_moved_failure_is_not_said_to_be_removed():
    result = edited(edit("move", 9000, to_m=8992))
    assert event_at(result, 9000).position_m == pytest.approx(8992)
    assert (codes(result), result.edits[0].removed) == (["loss"], ())


def test_a_removed_failure_shows_in_every_output_and_the_trace_is_untouched(fiberhil):
    content = Path("link.sor").read_bytes()
    library.write(Job(edit=[edit("remove", 9000, why="=a <b>known attenuator")]), "job.toml")
    text = fiberhil("diagnose link.sor --job job.toml -o out.csv --report out.html").out
    (facts,) = fiberhil("diagnose link.sor --job job.toml --json").json
    assert (facts["verdict"], len(facts["events"])) == ("pass", 3)
    assert [finding["code"] for finding in facts["edits"][0]["removed"]] == ["loss"]
    assert facts["total_loss_db"] == pytest.approx(2.4 + 0.92, abs=0.05)  # the light is still lost
    with Path("out.csv").open(encoding="utf-8") as file:
        notes = next(csv.DictReader(file))["notes"]
    page = Path("out.html").read_text(encoding="utf-8")
    for output in (text, notes, page):
        assert "known attenuator" in output
        assert "It removed this failure: bad-splice at 900" in output
    assert "<b>known" not in page
    assert Path("link.sor").read_bytes() == content


@pytest.mark.parametrize(
    ("position_m", "kind", "failures"),
    [
        (9000, "connector", []),
        (9000, "splitter", []),
        (9000, "bend", ["loss"]),
        (3000, "splice", ["loss"] * 2),
    ],
)
def test_a_renamed_event_has_the_limit_of_its_new_kind(position_m, kind, failures):
    result = edited(edit("rename", position_m, kind=kind))
    assert (event_at(result, position_m).kind, codes(result)) == (kind, failures)


def test_the_end_can_be_brought_in_but_a_cut_cannot_be_edited_away():
    assert edited(edit("move", 12_000, to_m=8000)).length_m == pytest.approx(8000)
    assert edited(edit("remove", 12_000)).length_m == pytest.approx(9000, abs=5)
    past_the_light = edited(edit("remove", 9000), edit("move", 12_000, to_m=13_000), expected_length_m=13_000)
    assert past_the_light.edits[1].is_applied
    assert past_the_light.verdict != "pass"


@pytest.mark.parametrize(
    ("lost", "verdict"),
    [
        (edit("remove", 500), "pass"),
        (edit("rename", 500, kind="splice"), "unfit"),
        (edit("add", 14_000), "unfit"),
        (edit("move", 3000, to_m=-100), "unfit"),
    ],
)
def test_an_edit_that_matches_nothing_is_told(lost, verdict):
    result = edited(edit("remove", 9000), lost)
    assert (result.verdict, result.edits[1].is_applied) == (verdict, False)
    assert "It is not applied" in str(result)


def test_an_edit_of_no_file_is_told(fiberhil):
    library.write(Job(edit=[edit("remove", 9000, file="lnik.sor")]), "job.toml")
    outcome = fiberhil("diagnose link.sor --job job.toml")
    assert (outcome.status, "no such file" in outcome.err) == (1, True)
    assert "lnik.sor" in str(library.diagnose("link.sor", job="job.toml"))


def test_an_edit_keeps_its_event_under_another_lead_or_index():
    result = edited(edit("remove", 9000), launch_lead_m=3000, group_index=1.5)
    assert (result.edits[0].is_applied, result.verdict) == (True, "pass")
    stretched_m = 9000 * library.read("link.sor").group_index / 1.5
    result = library.diagnose("link.sor", job={"group_index": 1.5, "edit": [edit("remove", stretched_m)]})
    assert result.verdict == "pass"


def test_a_job_finds_its_files_from_elsewhere_but_takes_no_namesake(trace):
    for folder in ("old", "new"):
        library.write(trace, f"{folder}/f.sor")
    Path("old/job.toml").write_text(
        '[[edit]]\nfile = "f.sor"\naction = "remove"\nposition_m = 9000\nwhy = "x"'
    )
    verdicts = [library.diagnose(f"{folder}/f.sor", job="old/job.toml").verdict for folder in ("old", "new")]
    assert verdicts == ["pass", "fail"]
    apart = {"folder": "desk", "edit": [edit("remove", 9000, file="NEW\\f.sor")]}
    assert library.diagnose("new/f.sor", job=apart).verdict == "pass"


def test_an_edit_of_one_direction_is_told_where_it_lifts_the_other():
    library.write(shoot(from_end="far"), "pair/f1_ba.sor")
    library.write(shoot(), "pair/f1_ab.sor")
    job = {"limits": {"splice_db": 0.45}, "edit": [edit("move", 9000, to_m=8400, file="pair/f1_ab.sor")]}
    _, far = library.diagnose_files("pair", job=job, workers=1, progress=False)
    assert "by the log" in str(far)


def test_markers_give_the_tables_figures(trace):
    analysis = library.diagnose(trace).analysis
    for event in analysis.events[1:-1]:
        default_markers = markers.loss_markers(analysis, event.position_m + 3)
        assert markers.loss_between(analysis, default_markers).loss_db == pytest.approx(
            event.loss_db, abs=1e-9
        )
    own = markers.LossMarkers(8000, 8900, 9000, 9100, 9600)
    assert markers.loss_between(analysis, own).loss_db == pytest.approx(0.5, abs=0.02)
    assert markers.slope_between(analysis, 5800, 3500).attenuation_db_per_km == pytest.approx(0.2, abs=0.01)
    assert markers.peak_at(analysis, 3000).reflectance_db == pytest.approx(-45, abs=1)
    assert [markers.peak_at(analysis, 5000), markers.slope_between(analysis, 12_500, 13_000)] == [None, None]


def test_random_edits_never_lose_a_failure_unseen():
    rng = np.random.default_rng(0)
    for _ in range(40):
        edits = []
        for action in rng.choice(["add", "move", "remove", "rename"], 3):
            position_m = rng.choice([0, 3000, 9000, 9000, 12_000, rng.uniform(-100, 14_000)]) + rng.normal(
                0, 8
            )
            keys = {"move": {"to_m": position_m + rng.choice([10, 500, 4000]) * rng.normal()}}
            keys["rename"] = {"kind": rng.choice(["connector", "ghost", "splitter"])}
            edits.append(edit(action, position_m, **keys.get(action, {})))
        result = edited(*edits)
        removed = []
        for outcome in result.edits:
            removed += [finding.code for finding in outcome.removed]
        assert len(result.edits) == 3
        assert result.verdict == "fail" or "loss" in removed


# The link loses 3.32 dB. Its budget counts 12 km, the one splice that is listed, and a connector.
@pytest.mark.parametrize(
    ("limits", "failures"),
    [
        ({"budget_db_per_km": 0.2, "budget_splice_db": 0.3, "budget_connector_db": 0.5}, ["over-budget"]),
        ({"budget_db_per_km": 0.2, "budget_splice_db": 0.5, "budget_connector_db": 0.5}, []),
        ({"mean_splice_db": 0.45}, ["mean-splice-loss"]),
        ({"mean_splice_db": 0.55}, []),
        ({"return_loss_db": 35}, ["low-return-loss"]),
        ({"return_loss_db": 15}, []),
        ({"wavelength": [{"nm": 1550, "connector_db": 0.3}]}, ["loss"]),
        ({"wavelength": [{"nm": 1310, "connector_db": 0.3}]}, []),
    ],
)
def test_the_limits_on_totals_and_by_wavelength(trace, limits, failures):
    assert codes(library.diagnose(trace, limits={"splice_db": 1} | limits)) == failures


def test_limits_by_wavelength_pass_no_trace_without_one(trace):
    unstated = replace(trace, wavelength_nm=None)
    limits = {"splice_db": 1, "wavelength": [{"nm": 1550, "splice_db": 0.3}]}
    assert library.diagnose(unstated, limits=limits).verdict == "unfit"
    assert library.diagnose(unstated, limits=limits, wavelength_nm=1550).verdict == "fail"


def test_a_cables_length_is_not_asked_of_a_trace_that_holds_its_reels():
    result = library.diagnose("link.sor", job={"cable": {"length_m": 9000, "reel_a_m": 3000}})
    assert (codes(result), "launch_lead_m" in result.to_dict()["not_checked"][-1]) == (["loss"], True)


def test_no_loss_fails_that_reads_as_its_limit(trace):
    shown_db = round(event_at(library.diagnose(trace), 9000).loss_db, 3)
    verdicts = [
        library.diagnose(trace, limits={"splice_db": shown_db - less_db}).verdict for less_db in (0, 0.001)
    ]
    assert verdicts == ["pass", "fail"]


def test_feet_are_for_people_and_meters_for_programs():
    result = library.diagnose("link.sor", job={"distance_unit": "Feet"}, expected_length_m=20_000)
    assert ("position_ft" in str(result), " m," in str(result)) == (True, False)
    assert "not at 65617 ft" in str(result)
    assert result.to_dict()["length_m"] == pytest.approx(12_000, abs=5)


def test_a_plot_shows_the_fiber_and_not_the_noise():
    axes = library.plot(library.diagnose(shoot(range_m=40_000)))
    assert 12 < axes.get_xlim()[1] < 13.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2", "upgrade fiberhil"),
        ("helix_percent = 150", "allowed: 0 to 15"),
        ('[cable]\nfibers = "a-b"', "must be a count such as 24"),
        ("[cable]\nreal_a_m = 1", "did you mean 'reel_a_m'"),
        ('[[edit]]\nfile = "a"\naction = "remove"\nposition_m = 1', "edit[1].why is missing"),
        ('[[edit]]\nfile = "a"\naction = "move"\nposition_m = 1\nwhy = "x"', "a move needs to_m"),
        ("[cable]\nlength_m = 5\n[limits]\nexpected_length_m = 6", "give only one"),
    ],
)
def test_a_bad_job_is_refused_with_its_key(fiberhil, text, message):
    Path("job.toml").write_text(text)
    outcome = fiberhil("diagnose link.sor --job job.toml")
    assert (outcome.status, message in outcome.err) == (2, True)


def test_saving_a_job_keeps_the_comments_on_what_stays():
    path = Path("job.toml")
    entry = '[[edit]]\nfile = "a"\naction = "Remove"  # note {0}\nposition_m = {0}\nwhy = "x"\n'
    path.write_text("# Ours\nCustomer = 'Köln'  # as signed\n" + entry.format(1) + entry.format(2), "utf-8")
    job = job_of(path)
    job = job.updated(title="T", cable={"reel_a_m": 5}, edit=[job.edit[1], edit("add", 3)])
    update_job_file(job, path)
    assert job_of(path) == job
    assert [note in path.read_text("utf-8") for note in ("as signed", "note 1", "note 2")] == [
        True,
        False,
        True,
    ]

"""Two traces are combined only if they are of one fiber, and a trace without its reference never passes."""

import csv
from pathlib import Path

import pytest

from tests.diagnosis.links import at, connector, fiber, restate, splice

REEL = [fiber(1000), connector()]


def span(loss_db, first_m=2000):
    return [fiber(first_m), splice(loss_db), fiber(7000 - first_m)]


@pytest.fixture
def diagnose(fiberhil):
    return lambda *words: {
        Path(result["file"]).name: result for result in fiberhil("diagnose --json", *words).json
    }


def judged_loss_db(event):
    return event["loss_db"] if event["true_loss_db"] is None else event["true_loss_db"]


@pytest.mark.parametrize(
    ("receive", "options"),
    [
        (REEL[::-1], ""),
        (REEL[::-1], "--launch-lead-m 1000 --receive-lead-m 1000"),
        ([connector(), fiber(400)], ""),
        ([], ""),
        ([], "--launch-lead-m 1000"),
    ],
)
def test_reels_do_not_halve_a_bad_splice(shoot, diagnose, receive, options):
    link = [fiber(2000, backscatter_db=-81.7), splice(0.8), fiber(5000, backscatter_db=-82.1)]
    shoot("f_ab.sor", link=[*REEL, *link, *receive])
    shoot("f_ba.sor", link=[*REEL, *link[::-1], *receive], seed=1)
    results = diagnose("f_ab.sor f_ba.sor", options)
    for name, position_m in (("f_ab.sor", 2000), ("f_ba.sor", 5000)):
        event = at(results[name]["events"], position_m + 1000 * (not options))
        assert (results[name]["verdict"], event["true_loss_db"]) == ("fail", pytest.approx(0.8, abs=0.03))
        assert abs(event["loss_db"] - 0.8) == pytest.approx(0.2, abs=0.03)


def test_a_real_pair_with_a_launch_reel_only(diagnose, reference):
    results = diagnose(*(reference / "otdr/hard" / f"no_receive_reel_{way}.sor" for way in ("ab", "ba")))
    for result in results.values():
        means_db = [event["true_loss_db"] for event in result["events"] if event["true_loss_db"]]
        assert max(means_db) == pytest.approx((0.481 + 0.465) / 2, abs=0.02)  # the instruments' own tables


def test_what_the_other_direction_cannot_measure_is_not_zero(shoot, diagnose):
    shoot("f_ab.sor", link=[fiber(1000), connector(1.8), *span(0.2)])
    shoot("f_ba.sor", link=[*REEL, *span(0.2)[::-1]])
    result = diagnose("f_ab.sor f_ba.sor")["f_ab.sor"]
    assert (result["verdict"], at(result["events"], 1000)["true_loss_db"]) == ("fail", None)
    assert at(result["events"], 3000)["true_loss_db"] == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("names", "fiber_ids"),
    [
        (["p.sor", "q.sor", "r.sor", "s.sor"], ["", ""]),
        (["p.sor", "q.sor", "r.sor", "s.sor"], ["Fiber1", "Fiber1"]),
        (["f1_ab.sor", "f1_ba.sor", "f2_ab.sor", "f2_ba.sor"], ["", ""]),
        (["f1_ab.sor", "f1_ba.sor", "f2_ab.sor", "f2_ba.sor"], ["Fiber1", "Fiber1"]),
        (["f1_ab.sor", "f2_ba.sor", "f2_ab.sor", "f1_ba.sor"], ["1", "2"]),
        (["f1_ab.sor", "f2_ba.sor", "f2_ab.sor", "f1_ba.sor"], ["blue", "orange"]),
    ],
    ids=["no IDs", "default IDs", "names", "names and default IDs", "misnamed", "misnamed colors"],
)
def test_two_fibers_of_one_cable_are_never_combined(shoot, diagnose, names, fiber_ids):
    shots = []
    for loss_db, fiber_id in zip((0.8, 0.1), fiber_ids, strict=True):
        for way in (1, -1):  # from end A, and from end B
            shots.append((loss_db, fiber_id, way))
    for name, (loss_db, fiber_id, way) in zip(names, shots, strict=True):
        ends = dict(zip(("location_a", "location_b"), "AB"[::way], strict=True))
        restate(shoot(name, link=span(loss_db)[::way]), info={"cable_id": "C1", "fiber_id": fiber_id} | ends)
    results = diagnose(*names)
    for name, (loss_db, _, _) in zip(names, shots, strict=True):
        event = results[name]["events"][1]
        assert judged_loss_db(event) == pytest.approx(loss_db, abs=0.03)
        assert event["true_loss_db"] or "Not combined" in " ".join(results[name]["notes"])


@pytest.mark.parametrize(
    "names", [("blue_ab", "orange_ba"), ("F1_SiteA-SiteB", "F2_SiteB-SiteA"), ("10231", "10232")]
)
def test_one_id_does_not_outweigh_two_names(shoot, diagnose, names):
    for name, loss_db, way in zip(names, (0.5, 0.08), (1, -1), strict=True):
        ends = dict(zip(("location_a", "location_b"), "AB"[::way], strict=True))
        restate(shoot(f"{name}.sor", link=span(loss_db)[::way]), info={"fiber_id": "F7"} | ends)
    result = diagnose(*(f"{name}.sor" for name in names))[f"{names[0]}.sor"]
    assert (result["verdict"], "named as two fibers" in " ".join(result["notes"])) == ("fail", True)


def test_links_of_two_lengths_are_not_combined(shoot, diagnose):
    shoot("f_ab.sor", link=[fiber(2000), splice(0.5), fiber(2000), splice(0.1), fiber(1000)])
    shoot("f_ba.sor", link=[fiber(5000), splice(0.1), fiber(2000), splice(0.07), fiber(5000)])
    assert diagnose("f_ab.sor f_ba.sor")["f_ab.sor"]["verdict"] == "fail"


def test_a_reference_that_stops_short_excludes_no_break(shoot, diagnose):
    shoot("new.sor", {"kind": "cut", "position_m": 6800, "reflectance_db": -90}, seed=1)
    result = diagnose("new.sor --reference", shoot("old.sor", range_m=6000))["new.sor"]
    assert (result["verdict"], "cannot exclude a break" in result["reason"]) == ("unfit", True)


@pytest.mark.parametrize("other", [span(0.1, 3500), span(0.1, 2000), span(2.5, 5000)])
def test_traces_whose_events_do_not_line_up_are_judged_alone(shoot, diagnose, other):
    result = diagnose(shoot("f_ab.sor", link=span(0.45)), shoot("f_ba.sor", link=other))["f_ab.sor"]
    assert (result["verdict"], result["events"][1]["true_loss_db"]) == ("fail", None)
    assert "Not combined with f_ba.sor" in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("new", "old", "wavelength_nm"),
    [
        ("F3", "F03", 1550),
        ("f-003_1550nm", "F3_ref", 1550),
        ("fiber_1310", "fiber_1310", 1550),
        ("fiber_1550", "fiber_01550", 1550),
        ("fiber_1310_1550", "fiber_1310", 1550),
    ],
)
def test_a_reference_is_found_however_its_number_is_spelt(shoot, diagnose, new, old, wavelength_nm):
    for name in (old, "fiber_850", "fiber_1625", "F30"):
        shoot(f"accepted/{name}.sor", wavelength_nm=wavelength_nm)
    shoot(f"today/{new}.sor", {"kind": "cut", "position_m": 8000}, wavelength_nm=wavelength_nm)
    result = diagnose(f"today/{new}.sor --reference accepted")[f"{new}.sor"]
    assert (result["verdict"], result["reference"]) == ("fail", f"accepted/{old}.sor")


def test_a_file_with_no_partner_never_passes_and_each_has_a_row(shoot, fiberhil):
    for name in ("accepted/F1.sor", "today/F1.sor", "accepted/F2.sor", "today/F3.sor"):
        restate(shoot(name), info={"cable_id": "C1", "fiber_id": "1" if "F1" in name else "Fiber"})
    outcome = fiberhil("diagnose today --reference accepted --json -o a.csv --report a.html")
    wanted = {"today/F1.sor": "pass", "today/F3.sor": "unfit", "accepted/F2.sor": "missing"}
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    for results in (rows.values(), outcome.json):
        assert {result["file"]: result["verdict"] for result in results} == wanted
    for name, reason in (("today/F3.sor", "No reference matches"), ("accepted/F2.sor", "No trace matches")):
        assert reason in rows[name]["reason"]
        assert reason in Path("a.html").read_text()


@pytest.mark.parametrize("seed", [0, 1], ids=["a copy", "a second shot"])
def test_a_shot_from_the_same_end_is_not_the_other_direction(shoot, diagnose, seed):
    link = [fiber(2000), splice(0.5), fiber(3000), splice(0.06), fiber(2000)]
    results = diagnose(shoot("f_ab.sor", link=link), shoot("f_ba.sor", link=link, seed=seed))
    assert [result["verdict"] for result in results.values()] == ["fail", "fail"]


@pytest.mark.parametrize(
    "names", ["hard/long_haul_{}", "hard/no_receive_reel_{}", "sor/wavetek_{}_1310", "sor/wavetek_{}_1550"]
)
def test_real_pairs_are_combined(diagnose, reference, names):
    results = diagnose(*(reference / f"otdr/{names.format(way)}.sor" for way in ("ab", "ba")))
    for result in results.values():
        assert "two-way" in [finding["code"] for finding in result["findings"]]

"""A pass needs evidence. Every limit is tried from both sides, through the command line."""

import csv
from pathlib import Path

import numpy as np
import pytest

from benchmarks import verdicts
from tests.diagnosis.links import PON, at, connector, fiber, restate, splice


@pytest.fixture
def judge(fiberhil):
    def call(name, *options, limits=""):
        if limits:
            Path("limits.toml").write_text(limits)
            options = ("--limits", "limits.toml", *options)
        (result,) = fiberhil("diagnose --json", name, *options).json
        return result

    return call


def sloping(attenuation_db_per_km):
    return [fiber(9000, attenuation_db_per_km=attenuation_db_per_km)]


def between(*parts):
    return [fiber(4000), *parts, fiber(4000)]


@pytest.mark.parametrize(
    ("within", "over", "wavelength_nm", "limits", "failure"),
    [
        (between(splice(0.27)), between(splice(0.33)), 1550, "", "is over the limit of 0.3"),
        (between(connector(0.71)), between(connector(0.79)), 1550, "", "is over the limit of 0.75"),
        (between(connector(0.2, -41.5)), between(connector(0.2, -38.5)), 1550, "", "reflectance"),
        (sloping(0.29), sloping(0.31), 1550, "", "km is over the limit of 0.3"),
        (sloping(0.39), sloping(0.41), 1310, "", "km is over the limit of 0.4"),
        (sloping(0.39), sloping(0.41), 1625, "", "km is over the limit of 0.4"),
        (between(splice(0.45)), between(splice(0.55)), 1550, "splice_db = 0.5", "is over the limit of 0.5"),
        (
            between(connector(0.95)),
            between(connector(1.05)),
            1550,
            "connector_db = 1",
            "is over the limit of 1",
        ),
        (
            between(connector(0.2, -47)),
            between(connector(0.2, -43)),
            1550,
            "reflectance_db = -45",
            "over the limit of -45",
        ),
        (
            sloping(0.21),
            sloping(0.23),
            1550,
            "attenuation_db_per_km = 0.22",
            "km is over the limit of 0.22",
        ),
        # 8 km at 0.19 dB/km lose 1.52 dB.
        (between(splice(0.13)), between(splice(0.23)), 1550, "total_loss_db = 1.7", "total loss 1.7"),
    ],
)
def test_each_limit_from_both_sides(shoot, judge, within, over, wavelength_nm, limits, failure):
    sound = judge(shoot("sound.sor", link=within, wavelength_nm=wavelength_nm), limits=limits)
    faulty = judge(shoot("faulty.sor", link=over, wavelength_nm=wavelength_nm), limits=limits)
    assert sound["verdict"] == "pass"
    assert faulty["verdict"] == "fail"
    assert len(faulty["failures"]) == 1
    assert failure in faulty["reason"]


@pytest.mark.parametrize(
    ("expected_m", "limits", "verdict"),
    [
        (70_150, "", "pass"),
        (70_400, "", "fail"),
        (70_645, "", "fail"),
        (69_850, "", "pass"),
        (69_600, "", "fail"),
        (70_645, "length_tolerance_percent = 1", "pass"),
        (70_900, "length_tolerance_percent = 1", "fail"),
    ],
)
def test_the_length_may_be_off_by_the_index_and_the_pulse(shoot, judge, expected_m, limits, verdict):
    name = shoot("a.sor", link=[fiber(70_000)], pulse_width_ns=500, range_m=80_000, profile="long-haul")
    assert judge(name, f"--expected-length-m {expected_m}", limits=limits)["verdict"] == verdict


@pytest.mark.parametrize(("allowed_db", "verdict"), [(0.12, "pass"), (0.08, "fail")])
def test_the_limit_on_a_change_from_both_sides(shoot, judge, allowed_db, verdict):
    name = shoot("new.sor", {"kind": "tap", "position_m": 5000, "loss_db": 0.1}, seed=1)
    assert (
        judge(name, "--reference", shoot("old.sor"), limits=f"change_db = {allowed_db}")["verdict"] == verdict
    )


@pytest.mark.parametrize(
    ("wavelength_nm", "backscatter_db", "db_per_km", "reflectance_db", "failure"),
    [
        (850, -68, 2.4, -32, ""),
        (850, -68, 3.3, -22, ""),
        (850, -68, 3.7, -32, "km is over the limit of 3.5"),
        (850, -68, 2.4, -18, "is over the limit of -20"),
        (1300, -75, 1.4, -32, ""),
        (1300, -75, 1.6, -32, "km is over the limit of 1.5"),
    ],
)
def test_multimode_fiber_has_its_own_coefficient_and_limits(
    shoot, judge, wavelength_nm, backscatter_db, db_per_km, reflectance_db, failure
):
    glass = {"attenuation_db_per_km": db_per_km, "backscatter_db": backscatter_db}
    link = [fiber(800, **glass), connector(0.3, reflectance_db), fiber(700, **glass)]
    name = shoot("a.sor", link=link, wavelength_nm=1310, pulse_width_ns=30, range_m=2500)
    result = judge(restate(name, wavelength_nm=wavelength_nm, backscatter_db=backscatter_db))
    assert at(result["events"], 800)["reflectance_db"] == pytest.approx(reflectance_db, abs=1)
    assert (result["verdict"], failure in result["reason"]) == ("fail" if failure else "pass", True)


@pytest.mark.parametrize("db_per_km", [1.5, 2.5])
def test_a_steep_fiber_does_not_pass_as_many_small_splices(shoot, judge, db_per_km):
    name = shoot("a.sor", link=[fiber(400, attenuation_db_per_km=db_per_km)], pulse_width_ns=30, range_m=2500)
    assert "dB/km is over the limit of 0.3" in judge(name)["reason"]


def test_a_slope_that_needs_the_wavelength_does_not_pass_without_it(shoot, judge):
    name = shoot("a.csv", link=[fiber(9000, attenuation_db_per_km=0.35)])
    found = [
        judge(name, option)["verdict"] for option in ("", "--wavelength-nm 1310", "--wavelength-nm 1550")
    ]
    assert found == ["unfit", "pass", "fail"]


@pytest.mark.parametrize("severity_db", [1.8, 3.5, 5.5, 8, 11])
def test_a_large_loss_is_no_splitter(fiberhil, judge, severity_db):
    fiberhil(f"simulate --fault bad-splice --severity {severity_db} -o x.sor")
    result = judge("x.sor")
    assert result["verdict"] == "fail"
    assert "splitter" not in [event["kind"] for event in result["events"]]


def test_two_faults_that_look_like_a_small_splitter_need_the_users_word(shoot, judge):
    name = shoot("a.sor", link=[fiber(3000), splice(1.9), fiber(2000), splice(1.5), fiber(2000)])
    assert (judge(name)["verdict"], judge(name, limits="splitters = true")["verdict"]) == ("fail", "pass")
    assert "splitters = true" in " ".join(judge(name)["notes"])


def test_a_pon_passes_only_on_the_users_word(shoot, judge):
    name = shoot("a.sor", link=PON)
    guessed = judge(name)
    assert guessed["verdict"] == "unfit"
    assert "splitters = true" in guessed["reason"]
    assert judge(name, limits="splitters = true")["verdict"] == "pass"
    assert judge(name, limits="splitters = false")["verdict"] == "fail"


@pytest.mark.parametrize(("reflectance_db", "verdict"), [(-45, "pass"), (-33, "fail")])
def test_a_splitters_reflectance_is_judged(shoot, judge, reflectance_db, verdict):
    name = shoot("a.sor", link=[PON[0], PON[1] | {"reflectance_db": reflectance_db}])
    assert judge(name, limits="splitters = true")["verdict"] == verdict


@pytest.mark.parametrize(("loss_db", "verdict"), [(0.3, "pass"), (1.2, "fail")])
def test_a_short_link_between_two_long_leads_is_judged(shoot, judge, loss_db, verdict):
    link = [fiber(1000), connector(), fiber(30), connector(loss_db), fiber(1000)]
    name = shoot("a.sor", link=link, pulse_width_ns=10, profile="short-pulse", averaging_s=60)
    result = judge(name, "--launch-lead-m 1000 --receive-lead-m 1000")
    assert (result["verdict"], result["length_m"]) == (verdict, pytest.approx(30, abs=2))


def test_branch_ends_excuse_their_splitter_and_nothing_else(shoot, judge):
    for position_m in (2000, 3999):  # on the feeder, and hidden in the splitter's own step
        faulty = shoot(
            f"{position_m}.sor", {"kind": "bend", "position_m": position_m, "loss_db": 4}, link=PON
        )
        assert judge(faulty)["verdict"] == "fail"
    assert judge("2000.sor", limits="splitters = true")["verdict"] == "fail"


@pytest.mark.parametrize(("pulse_width_ns", "position_m"), [(100, 170), (300, 900), (1000, 2300)])
def test_a_loss_near_the_instrument_is_not_part_of_its_dead_zone(shoot, judge, pulse_width_ns, position_m):
    name = shoot(
        "a.sor", {"kind": "bad-splice", "position_m": position_m, "loss_db": 5}, pulse_width_ns=pulse_width_ns
    )
    assert "loss 5.0" in judge(name)["reason"] or "loss 4.9" in judge(name)["reason"]


@pytest.mark.parametrize("pulse_width_ns", [30, 1000])
def test_a_cut_at_the_launch_lead_fails(shoot, judge, pulse_width_ns):
    name = shoot("a.sor", {"kind": "cut", "position_m": 1}, launch_lead_m=1000, pulse_width_ns=pulse_width_ns)
    assert judge(name)["verdict"] == "fail"


@pytest.mark.parametrize("behind", [[], [fiber(1000), connector(0.2, -15)]], ids=["one peak", "two peaks"])
@pytest.mark.parametrize("reflectance_db", [-55, -25])
def test_light_past_the_end_is_a_break(shoot, judge, behind, reflectance_db):
    link = [fiber(4000), connector(22, reflectance_db), *behind, fiber(2500), {"type": "end", "end": "pc"}]
    result = judge(shoot("a.sor", link=link))
    assert (result["verdict"], "a break at 400" in result["reason"]) == ("fail", True)


def test_a_ghost_is_no_break(shoot, judge):
    result = judge(shoot("a.sor", link=[fiber(3000), {"type": "end", "end": "pc"}], profile="monitor"))
    assert (result["verdict"], at(result["events"], 6000)["kind"]) == ("pass", "ghost")


def test_a_receive_lead_that_does_not_show_hides_nothing(shoot, judge):
    link = [fiber(5000), connector(), fiber(1000)]
    assert judge(shoot("a.sor", link=link), "--receive-lead-m 1000")["verdict"] == "pass"
    cut = {"kind": "cut", "position_m": 4000}
    assert "No connector shows" in judge(shoot("b.sor", cut, link=link), "--receive-lead-m 1000")["reason"]
    bent = shoot("c.sor", cut, {"kind": "bend", "position_m": 3600, "loss_db": 1}, link=link)
    assert judge(bent, "--receive-lead-m 1000")["verdict"] == "fail"


def test_a_lead_a_little_shorter_than_its_label_does_not_hide_its_connector(shoot, judge):
    name = shoot("a.sor", link=[fiber(980), connector(1.5), fiber(5000)], pulse_width_ns=30)
    assert judge(name, "--launch-lead-m 1000")["verdict"] == "fail"


@pytest.mark.parametrize(
    ("link", "option"),
    [
        ([fiber(1020), {"type": "end", "end": "pc"}], "--launch-lead-m 1000"),
        ([fiber(950), connector(1.8), fiber(5000)], "--launch-lead-m 1000"),
        ([fiber(5000), splice(0.1), fiber(500), splice(2), fiber(500)], "--receive-lead-m 1000"),
        ([fiber(3000), connector(22, -35), fiber(150), {"type": "end", "end": "pc"}], ""),
    ],
)
def test_no_fault_hides_in_a_lead_or_as_an_echo(shoot, judge, link, option):
    assert judge(shoot("a.sor", link=link, pulse_width_ns=30), option)["verdict"] == "fail"


def test_what_physics_forbids_does_not_pass(shoot, judge):
    link = [fiber(6000), {"type": "end", "end": "pc"}]
    overdriven = restate(shoot("a.sor", link=link, profile="paper"), backscatter_db=-61)
    assert " m reads +" in judge(overdriven)["reason"]
    rising = restate(shoot("b.sor", link=link), lambda distance_m: -3.0 * (distance_m < 3000))
    assert judge(rising)["verdict"] == "unfit"
    uphill = restate(shoot("c.sor", link=link), lambda distance_m: 0.24e-3 * distance_m)
    assert "rises along the fiber" in judge(uphill)["reason"]


def test_a_stretch_too_noisy_to_show_a_bad_splice_does_not_pass(shoot, judge):
    name = shoot("a.sor", link=[fiber(9000), {"type": "end", "end": "pc"}])
    rng = np.random.default_rng(0)

    def noise_db(distance_m):
        return np.repeat(rng.normal(0, 0.4, len(distance_m)), 10)[: len(distance_m)]

    assert "noise could hide" in " ".join(judge(restate(name, noise_db))["notes"])


def test_a_receiver_that_is_blind_for_a_kilometer_does_not_pass(shoot, judge):
    def recovering_db(distance_m):
        return 8 * np.exp(-distance_m / 300)

    assert (
        "blind for the first" in judge(restate(shoot("a.sor", link=[fiber(9000)]), recovering_db))["reason"]
    )


def test_a_short_last_section_is_judged_or_withholds_the_pass(shoot, judge):
    for length_m in (300, 500, 700):
        link = [fiber(9000), connector(1.5), fiber(length_m), {"type": "end", "end": "none"}]
        assert judge(shoot(f"{length_m}.sor", link=link, pulse_width_ns=1000))["verdict"] != "pass"


def test_merged_events_have_the_sum_of_their_limits(shoot, judge):
    link = [fiber(4000), connector(0.7), fiber(14), connector(0.7), fiber(4000)]
    assert judge(shoot("a.sor", link=link))["verdict"] == "pass"
    assert judge("a.sor", limits="connector_db = 0.6")["verdict"] == "fail"


@pytest.mark.parametrize("names", [["a.sor"], ["a.sor", "b.sor"]], ids=["one file", "two"])
def test_whatever_limits_a_verdict_is_in_every_output(fiberhil, shoot, names):
    for name in names:
        shoot(name, range_m=8000)
    results = fiberhil("diagnose --json -o a.csv --report a.html", *names).json
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert (results[0]["verdict"], row["reason"]) == ("unfit", results[0]["reason"])
    for text in (" ".join(results[0]["notes"]), " ".join(row.values()), Path("a.html").read_text()):
        assert "its end is not seen" in text
        assert "cannot be excluded" in text
        assert "own reflection hides the first" in text


@pytest.mark.parametrize("fault", verdicts.FAULTS)
def test_no_random_link_with_a_plain_fault_passes(fault):
    counts = verdicts.verdicts(fault, 12, seed=2)
    assert sum(counts.values()) == 12
    assert "pass" not in counts


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("hard/dead_at_launch", ["fail"]),
        ("sor/iit_12km_break", ["fail"]),
        ("hard/steps_1000ns_a", ["fail", "unfit"]),
        ("sor/exfo_pon_shot1", ["unfit"]),
        ("unfamiliar/steps_like_a_pon", ["unfit"]),
        ("sor/hp_e6000a_1310", ["pass"]),
    ],
)
def test_real_files(judge, reference, name, verdicts):
    assert judge(reference / "otdr" / f"{name}.sor")["verdict"] in verdicts

"""An amplifier is not called normal on less than the readings show."""

import re
from pathlib import Path

import pytest

TIMELINE = "[timeline]\nduration_h = 1000\npoll_h = 2\n"
POWER = '[operation]\nmode = "power"\noutput_dbm = 14\n'


@pytest.fixture
def log(fiberhil):
    def make(name, text):
        Path("a.toml").write_text(text)
        assert fiberhil("simulate a.toml -o", name).status == 0
        return name

    return make


def step(kind, onset_h):
    return f'[[fault]]\nkind = "{kind}"\nseverity_db = 2\nonset_h = {onset_h}\ngrowth_h = 0\n'


@pytest.mark.parametrize(("kind", "operation"), [("voa", ""), ("pd3", ""), ("pd1", ""), ("voa", POWER)])
def test_a_fault_that_began_in_the_log_stands(fiberhil, log, kind, operation):
    (result,) = fiberhil("diagnose --json", log("a.csv", operation + TIMELINE + step(kind, 500))).json
    assert (result["windows"][-1]["fault"], kind in result["fault"].split("/")) == ("normal", True)
    assert kind in fiberhil("diagnose a.csv").out.splitlines()[0]


def test_a_change_of_load_does_not_clear_a_fault(fiberhil, log):
    name = log("a.csv", TIMELINE + step("voa", 300) + "[[change]]\nat_h = 600\ninput_dbm = -11.1")
    assert "voa" in fiberhil("diagnose --json", name).json[0]["fault"]


@pytest.mark.parametrize("change", ["gain_db = 30", "input_dbm = -11.1"])
def test_a_new_operating_point_is_no_fault(fiberhil, log, change):
    name = log("a.csv", TIMELINE + f"[[change]]\nat_h = 500\n{change}")
    assert fiberhil("diagnose --json", name).json[0]["fault"] == "normal"


def test_with_no_reference_a_settled_fault_is_not_ruled_out(fiberhil, log):
    shown = fiberhil("diagnose -o out.csv", log("a.csv", TIMELINE + step("voa", 0))).out
    assert "normal" not in shown.splitlines()[0]
    for text in (shown, Path("out.csv").read_text(), fiberhil("diagnose a.csv --json").json[0]["note"]):
        assert "No fault is growing. To detect a fault that began before this log" in text


@pytest.mark.parametrize(
    "dark", [[1, 2, 3, 4], [6, 7, 8, 9], [5], [1, 3, 5, 7], [3, 4, 5, 6, 7, 8, 9]], ids=str
)
def test_other_channels_are_no_fault_and_hide_no_pump(fiberhil, log, dark):
    load = f"[operation]\ndark_channels = {dark}\n" + TIMELINE
    full, part, worn = (
        log("full.csv", TIMELINE),
        log("part.csv", load),
        log("worn.csv", load + step("pump1", 0)),
    )
    healthy, faulty = fiberhil("diagnose --json", part, worn, "--reference", full).json
    assert (healthy["fault"], faulty["fault"]) == ("normal", "pump1")
    assert ("can hide a fault of" in healthy["note"], "voa" in healthy["hidden"]) == (True, True)


@pytest.mark.parametrize("input_dbm", [-10, -12])
def test_a_drifting_voa_is_not_put_down_to_the_channels(fiberhil, log, input_dbm):
    now = log("now.csv", f"[operation]\ninput_dbm = {input_dbm}\n" + TIMELINE + step("voa", 0))
    assert "voa" in fiberhil("diagnose --json", now, "--reference", log("old.csv", TIMELINE)).json[0]["fault"]


@pytest.mark.parametrize(
    "campaign",
    [
        'campaign = "sweep"\ngain_db = [20, 32]\ninput_dbm = -20\nfaults = "normal"\nsettle_s = 0\n',
        'campaign = "log"\nruns = 1\npolls = 10\n',
    ],
    ids=["probe", "log"],
)
def test_a_recording_without_a_register_map_is_diagnosed(fiberhil, serve, campaign):
    bench = serve()
    bench.world.serial = "12345"  # so it gets no map
    Path("c.toml").write_text(campaign + "window = 10\npoll_s = 0")
    fiberhil("bench run c.toml --bench bench.toml -o healthy.h5")
    bench.inject(fault="pump2", severity_db=1.5)
    fiberhil("bench run c.toml --bench bench.toml -o now.h5")
    healthy, worn = fiberhil("diagnose healthy.h5 now.h5 --reference healthy.h5 --json").json
    assert (healthy["fault"], "pump2" in worn["fault"].split("/")) == ("normal", True)
    assert re.search("cannot show 1 dB of .*voa, .*passive3; .*voa_drive_v", healthy["note"])

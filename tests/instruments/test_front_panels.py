"""What somebody left set on an instrument, and what a dry run can foresee."""

from pathlib import Path

import pytest

from fiberhil.datasets.store import Dataset
from tests.instruments.helpers import SWEEP, at_point, feature, state

SHORT = SWEEP + 'faults = "normal"\n'
LOG = 'campaign = "log"\nruns = 1\npolls = 4\nwindow = 4'


def test_a_meter_in_dbm_reads_rightly_and_guards_the_output(serve, run, monkeypatch):
    bench = serve(limits={"max_output_dbm": 15.5})
    bench.wires["power_meter"].device.respond("SENS:POW:UNIT DBM")
    assert run(SHORT.replace("-20", "-27")).status == 0
    with Dataset("a.h5") as dataset:
        assert dataset.read("meta/meter_dbm") == pytest.approx(feature(dataset, "pd4_dbm"), abs=0.05)
    at_point(monkeypatch, 1, lambda: bench.inject(fault="pd4", severity_db=13))
    assert "the power meter is at" in run(SHORT, "--force").err


@pytest.mark.parametrize(
    ("role", "command", "message"),
    [
        ("power_meter", "SENS:POW:REF:STAT 1", "relative mode"),
        ("power_meter", "SENS:CORR:LOSS:INP:MAGN -20", "adds an offset"),
        ("power_meter", "SENS:POW:RANG:AUTO 0", "one range"),
        ("attenuator", ":OUTP:APM ON", "through-power mode"),
        ("attenuator", ":INP:LCM ON", "calibration mode"),
    ],
)
def test_a_setting_that_alters_a_reading_is_refused(serve, run, fiberhil, role, command, message):
    bench = serve()
    bench.wires[role].device.respond(command)
    before = state(bench.world)
    for outcome in (fiberhil("bench check bench.toml"), run(SHORT, "--dry-run"), run(SHORT)):
        assert outcome.status == 1
        assert message in outcome.out + outcome.err
    assert state(bench.world) == before


@pytest.mark.parametrize(
    ("role", "command", "message"),
    [
        ("power_meter", "SENS:POW:REF:STAT 1", "relative mode"),
        ("power_meter", "SENS:CORR:WAV 1600", "wavelength of 1600 nm"),
        ("attenuator", ":INP:WAV 1310nm", "wavelength of 1310 nm"),
    ],
)
def test_a_knob_turned_at_night_ends_the_run(serve, run, monkeypatch, role, command, message):
    bench = serve()
    at_point(monkeypatch, 2, lambda: bench.wires[role].device.respond(command))
    assert message in run(SHORT).err
    assert not bench.world.pumps_enabled


def test_the_attenuators_wavelength_is_set_and_put_back(serve, run, fiberhil):
    bench = serve()
    bench.wires["attenuator"].device.respond(":INP:WAV 1310nm")
    assert fiberhil("bench check bench.toml --json").json[2]["settings"]["wavelength_nm"] == 1310
    assert run(SHORT).status == 0
    assert bench.world.attenuator_nm == 1310
    with Dataset("a.h5") as dataset:
        assert feature(dataset, "pd1_dbm") == pytest.approx([-20, -15, -10], abs=0.05)


def test_a_module_held_off_is_off_with_its_cause(serve, run, fiberhil, monkeypatch):
    world = serve().world
    world.held_off = True
    edfa = fiberhil("bench check bench.toml --json").json[1]
    assert not edfa["pumps_on"]
    assert edfa["alarms"] == ["disabled"]
    assert [line["id"] for line in fiberhil("monitor bench.toml --polls 1").json] == ["edfa/disabled"]
    assert "disabled" in run(LOG).err
    world.pumps_enabled = False
    assert "MST: RDIS" in run(SHORT).err
    world.held_off = False
    at_point(monkeypatch, 2, lambda: setattr(world, "held_off", True))
    assert "raised the alarm disabled" in run(SHORT).err


@pytest.mark.parametrize(
    ("tables", "commands", "campaign", "message"),
    [
        ({}, {}, SHORT.replace("24", "38").replace("-15, -10", "-25"), "allowed: 19 to 35 dB"),
        ({}, {}, SHORT.replace("24", "18.9"), "allowed: 19 to 35 dB"),
        (
            {"edfa": {"driver": "amonics-aedfa"}},
            {},
            SHORT.replace("gain_db = 24", "output_dbm = -11"),
            "-10 to",
        ),
        ({"light": {"wavelength_nm": 1660}}, {}, SHORT, "allowed: 1200 to 1650 nm"),
        ({"light": {"source_dbm": 0}}, {}, SHORT, "check the wiring"),
        ({"limits": {"max_temperature_c": 20}}, {}, SHORT, "over the bench's limit of 20"),
        ({}, {"edfa": "DIS ON"}, LOG, "pumps are off"),
        ({}, {"power_meter": "SENS:CORR:WAV 1310"}, LOG, "wavelength of 1310 nm"),
        ({}, {}, 'campaign = "otdr"\nwavelength_nm = 1490', "no wavelength_nm of 1490"),
        (
            {"otdr": {"driver": "opwill-otc2100"}},
            {},
            'campaign = "otdr"\npulse_width_ns = 200',
            "it offers 3, 5",
        ),
        ({}, {}, 'campaign = "otdr"\nrange_km = 300', "range_km = 300 is out of range"),
    ],
)
def test_a_dry_run_refuses_what_would_stop_the_real_one(serve, run, tables, commands, campaign, message):
    bench = serve(**tables)
    for role, command in commands.items():
        bench.wires[role].device.respond(command)
    before = state(bench.world), bench.world.pumps_enabled
    dry = run(campaign, "--dry-run")
    assert dry.status > 0, dry.err
    assert message in dry.err, dry.err
    assert (state(bench.world), bench.world.pumps_enabled) == before
    assert run(campaign).status > 0


def test_a_dry_run_takes_the_ends_of_the_gain_range(serve, run):
    serve()
    assert run('campaign = "sweep"\ngain_db = [19, 35]\ninput_dbm = -20', "--dry-run").status == 0


def test_a_gain_that_cannot_be_asked_about_is_tried_before_any_point(serve, run):
    serve().world.serial = "12345"
    campaign = 'campaign = "sweep"\ngain_db = [24, 38]\ninput_dbm = -20\nwindow = 1\nsettle_s = 0'
    assert "cannot be asked for its range of gain_db" in run(campaign, "--dry-run").out
    assert "MODE G 38.00 was refused" in run(campaign, "--log log.jsonl").err
    assert '"sent": "DIS OFF' not in Path("log.jsonl").read_text()

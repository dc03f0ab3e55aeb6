"""Campaigns on the virtual bench: their datasets, their limits, and how they end."""

import json
from pathlib import Path

import numpy as np
import pytest

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.datasets.store import Dataset
from fiberhil.formats.sor import parse_sor
from fiberhil.instruments.campaigns.log_station import LogStation
from fiberhil.instruments.drivers.hp8156a import Hp8156a
from fiberhil.instruments.register_map import VIRTUAL_MAP, Register, RegisterMap
from tests.instruments import mocks
from tests.instruments.helpers import SWEEP, at_point, fail, feature, records, state


def sent_in(log):
    entries = [json.loads(line) for line in Path(log).read_text().splitlines()]
    return [entry["sent"] for entry in entries if "sent" in entry]


@pytest.mark.parametrize("pty", [False, True], ids=["tcp", "pty"])
def test_a_sweep_gives_the_same_kind_of_dataset_as_generate(serve, run, fiberhil, pty):
    world = serve(pty).world
    before = state(world)
    assert run(SWEEP, "--log log.jsonl").status == 0
    assert state(world) == before
    assert not world.pumps_enabled
    assert records() == []
    with Dataset("a.h5") as dataset:
        about = dataset.description
        y = dataset.read("y")
        assert about.kind == "telemetry-windows"
        assert about.origin == "simulated"
        assert about.feature_names == FEATURE_NAMES
        assert about.recipe["instruments"]["edfa"]["serial"] == world.serial
        assert np.bincount(y).tolist() == [3] * 12
        assert dataset.read("split").max() == 2  # one of the three runs goes to the test split
        assert dataset.read("series/values").shape == (72, 34)
        assert dataset.read("references/values").shape == (4, 34)
        unseen_db = dataset.read("meta/meter_dbm") - feature(dataset, "pd4_dbm")
        hides_output = np.isin(y, [about.class_names.index(name) for name in ("pd4", "passive4")])
        assert unseen_db == pytest.approx(np.where(hides_output, 1, 0), abs=0.05)
    assert fiberhil("inspect a.h5 --json --plot a.png").json[0]["shared_groups"] == 0
    assert "POKE 259 64536\r\n" in sent_in("log.jsonl")  # pd4_offset_db = -1


def test_with_no_bench_file_the_bench_starts_itself(fiberhil):
    assert "about 23.8 h in real time" in fiberhil("bench run paper-campaign --dry-run").out
    assert fiberhil("bench run otdr-campaign").status == 0
    with Dataset("otdr-campaign.h5") as dataset:
        assert dataset.read("y").tolist() == [0, 3, 4, 5] * 4
        start, size = (dataset.read(f"meta/sor_{name}", 5) for name in ("start", "bytes"))
        trace = parse_sor(dataset.read("sor", slice(start, start + size)).tobytes())
        assert trace.info["fiber_id"] == "port 2"
        assert trace.pulse_width_ns == 500
        np.testing.assert_allclose(dataset[5][0][: dataset.read("meta/points", 5)], trace.level_db, atol=1e-4)
    assert fiberhil("inspect otdr-campaign.h5 --plot a.png").status == 0


def test_checking_and_logging_and_a_dry_run_change_nothing(serve, run, fiberhil):
    world = serve().world
    before = state(world)
    assert fiberhil("bench check bench.toml --log log.jsonl").status == 0
    assert run(SWEEP, "--dry-run --log log.jsonl").status == 0
    log_campaign = 'campaign = "log"\nruns = 3\npolls = 10\nwindow = 4\nstride = 2\nlabel = "voa"'
    assert run(log_campaign, "--log log.jsonl").status == 0
    assert state(world) == before
    assert world.pumps_enabled
    assert not any(
        word in Path("log.jsonl").read_text() for word in ("POKE", "AST", "DIS O", "MODE G", ":ATT ")
    )
    with Dataset("a.h5") as dataset:
        assert dataset.read("group").tolist() == [0] * 4 + [1] * 4 + [2] * 4
        assert set(dataset.read("y")) == {7}
        np.testing.assert_array_equal(dataset[5][0], dataset.read("series/values")[12:16])


@pytest.mark.parametrize(
    ("switch", "cause"), [("pumps_enabled", "pumps are off"), ("shutter_open", "loss of input")]
)
def test_a_log_labels_nothing_that_a_dark_amplifier_reads(serve, run, monkeypatch, switch, cause):
    world = serve().world
    log = 'campaign = "log"\nruns = 1\npolls = 20\nwindow = 4\nstride = 1'
    setattr(world, switch, False)
    refused = run(log)
    assert refused.status == 1
    assert cause in refused.err
    assert not Path("a.h5").exists()

    setattr(world, switch, True)
    at_point(monkeypatch, 5, lambda: setattr(world, switch, False), LogStation)
    at_point(monkeypatch, 11, lambda: setattr(world, switch, True), LogStation)
    assert "pumps were off or the input lost: 7" in run(log).out
    with Dataset("a.h5") as dataset:
        assert len(dataset.read("series/values")) == 20
        assert dataset.read("meta/point").tolist() == [3, 4, 15, 16, 17, 18, 19]
        assert dataset.read("x")[..., FEATURE_NAMES.index("pump1_current_ma")].min() > 10


def test_an_aging_timeline_is_played(serve, run):
    serve()
    Path("life.toml").write_text(
        '[timeline]\nduration_h = 11\npoll_h = 1\n[[fault]]\nkind = "pump2"\nonset_h = 5\nexponent = 1'
    )
    assert run('campaign = "aging"\nscenarios = "life.toml"\nwindow = 4').status == 0
    with Dataset("a.h5") as dataset:
        assert dataset.read("y").tolist() == [0, 2, 2]
        assert dataset.read("meta/severity_db") == pytest.approx([0, 1 / 3, 1], abs=1e-3)
        current_ma = feature(dataset, "pump2_current_ma")
        assert current_ma[-1] / current_ma[0] == pytest.approx(10**0.1, rel=0.01)


@pytest.mark.parametrize(
    ("name", "set_point", "made"),
    [("telecom-edfa", "gain_db = 24", [0, 1, 2, 7, 8]), ("amonics-aedfa", "output_dbm = 14", [0, 1, 2, 8])],
)
def test_without_a_map_documented_commands_do_what_they_can(serve, run, name, set_point, made):
    world = serve(edfa={"driver": name}).world
    before = state(world).amplifier
    world.serial = "12345"
    fast = "settle_s = 0\npoll_s = 0\nreference_every = 0\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fiberhil.instruments.drivers.amonics._PACE_S", 0)
        result = run(f'campaign = "sweep"\n{set_point}\ninput_dbm = -10\nwindow = 1\n{fast}')
    assert "left out: pd1, pd2, pd3, pd4," in result.out
    assert state(world).amplifier == before
    assert not world.pumps_enabled
    with Dataset("a.h5") as dataset:
        about = dataset.description
        y = dataset.read("y").tolist()
        assert sorted(y) == made
        assert about.origin == "measured"
        assert about.recipe["emulation"] == "commands"
        assert "pd2_dbm" not in about.feature_names
        current_ma = feature(dataset, "pump2_current_ma")
        assert current_ma[y.index(2)] / current_ma[y.index(0)] == pytest.approx(10**-0.1, rel=0.01)


def test_hardware_needs_its_own_map_and_the_flag(serve, run):
    own = VIRTUAL_MAP.read_text()
    Path("map.toml").write_text(own)
    world = serve(edfa={"register_map": Path("map.toml").absolute()}).world
    before = state(world)
    world.serial = "12345"
    quick = SWEEP + 'settle_s = 0\npoll_s = 0\nfaults = ["pd2"]'
    assert "virtual module only" in run(quick, "--allow-register-writes").err
    Path("map.toml").write_text(own.replace("virtual = true", 'serials = ["999"]'))
    assert "serial 999; this is" in run(quick, "--allow-register-writes").err
    Path("map.toml").write_text(own.replace("virtual = true", ""))
    assert "add --allow-register-writes" in run(quick).err
    assert state(world) == before
    assert world.pumps_enabled
    assert run(quick, "--allow-register-writes").status == 0


@pytest.mark.parametrize(
    ("tables", "more", "message"),
    [
        ({"limits": {"max_output_dbm": 14.5}}, "", "at 1 dB would give 15.0 dBm, over max_output_dbm"),
        ({"limits": {"max_input_dbm": -12}}, "", "input_dbm = -10 is out of range"),
        ({}, "severity_db = 7", "allowed: -6 to"),
        ({"edfa": {"driver": "amonics-aedfa"}}, "", "has no gain control"),
    ],
)
def test_a_plan_past_a_limit_is_refused_before_anything_is_touched(serve, run, tables, more, message):
    world = serve(**tables).world
    before = state(world), world.pumps_enabled
    result = run(SWEEP + more)
    assert result.status == 2
    assert (state(world), world.pumps_enabled) == before
    assert message in result.err


def test_a_wrong_source_power_is_found_with_the_pumps_still_off(serve, run):
    serve(light={"source_dbm": -5})
    assert "check the wiring and source_dbm" in run(SWEEP, "--log log.jsonl").err
    assert '"sent": "DIS OFF' not in Path("log.jsonl").read_text()


@pytest.mark.parametrize(
    ("injected", "message"),
    [
        ({"temperature_c": 60}, "case_temperature_c is"),
        ({"fault": "pump1", "severity_db": 5}, "pump1_current_ma is"),
        ({"fault": "pd4", "severity_db": 13}, "the power meter is at"),
    ],
)
def test_a_breach_ends_the_run_safely_and_is_recorded(serve, run, monkeypatch, injected, message):
    bench = serve(limits={"max_current_ma": 260 if "pump1" in message else 900, "max_output_dbm": 15.5})
    before = state(bench.world)
    at_point(monkeypatch, 5, lambda: bench.inject(**injected))
    campaign = SWEEP.replace("[-20, -15, -10]", "[-12, -14]")
    result = run(campaign)
    assert result.status == 1
    assert state(bench.world) == before
    assert not bench.world.pumps_enabled
    assert message in result.err
    assert run(campaign, "--finish").status == 0
    with Dataset("a.h5") as dataset:
        assert len(dataset) >= 4
        assert message in dataset.description.recipe["stops"][0]["stopped"]


def test_an_alarm_that_can_be_foreseen_stops_the_run_before_it_starts(serve, run):
    serve()
    weak = 'campaign = "sweep"\ngain_db = 24\ninput_dbm = -35\nwindow = 1\nfaults = "passive1"\nseverity_db = 3\n'
    assert "list it in expected_alarms" in run(weak, "--dry-run").err
    assert "list it in expected_alarms" in run(weak, "--log log.jsonl").err
    assert "DIS O" not in Path("log.jsonl").read_text().replace("DIS: O", "")
    assert "alarm los: 1" in run(weak + 'expected_alarms = ["los"]').out


def test_an_unexpected_alarm_ends_the_run(serve, run, monkeypatch):
    world = serve().world
    weak = 'campaign = "sweep"\ngain_db = 24\ninput_dbm = -30\nwindow = 1\nfaults = "passive1"\nseverity_db = 3\n'
    at_point(monkeypatch, 1, lambda: world.registers.__setitem__("los_threshold_dbm", -32))
    assert "raised the alarm los" in run(weak).err
    resumed = run(weak + 'expected_alarms = ["los"]').out
    assert "alarm los: 1" in resumed
    assert "3 of 3, 1 from an earlier run" in resumed
    assert 'expected_alarms was [], and is now ["los"]' in resumed


def test_a_module_that_loses_its_registers_gives_no_mislabelled_point(serve, run, monkeypatch):
    bench = serve()
    at_point(monkeypatch, 1, lambda: bench.wires["edfa"].device.poke("257", "0"))
    assert (
        "may have restarted" in run(SWEEP + 'faults = "pd2"\nseverity_db = [1, 1]\nreference_every = 0').err
    )


def test_the_pumps_go_off_though_the_sweep_and_another_shutdown_both_fail(serve, run, fiberhil, monkeypatch):
    world = serve().world
    before = state(world)

    with monkeypatch.context() as patch:
        at_point(patch, 4, fail)
        patch.setattr(Hp8156a, "restore", fail)
        assert "NOT RESTORED: broken" in run(SWEEP).err
    assert not world.pumps_enabled
    assert state(world).amplifier == before.amplifier
    assert "bench restore" in run(SWEEP).err
    assert fiberhil("bench check bench.toml").status == 1
    assert fiberhil("bench restore bench.toml").status == 0
    assert state(world) == before
    assert "3 from an earlier run" in run(SWEEP).out


def test_restore_is_refused_while_a_campaign_runs(serve, run, fiberhil, monkeypatch):
    serve()
    seen = {}

    def try_to_restore():
        seen["error"] = fiberhil("bench restore bench.toml").err
        (record_file,) = (path for path in records() if "edfa" in path.name)
        seen["record"] = json.loads(record_file.read_text())

    at_point(monkeypatch, 2, try_to_restore)
    assert run(SWEEP).status == 0
    assert "in use by a running campaign" in seen["error"]
    assert len(seen["record"]["registers"]) == 7


def test_the_output_between_two_points_is_never_above_that_at_both(mock, run):
    """The plan goes from a gain of 30 dB at -20 dBm to 20 dB at -15 dBm, and back. The wrong order gives 15 dBm."""
    dialect = mock(mocks.Shell)
    unit = dialect.unit
    outputs_dbm = []

    def change_and_note(**values):
        vars(unit).update(values)
        outputs_dbm.append(unit.output_dbm)
        return ""

    unit.change = change_and_note
    scenario = "[operation]\ngain_db = {}\ninput_dbm = {}\n[timeline]\nduration_h = 1\npoll_h = 1\n"
    Path("high.toml").write_text(scenario.format(30, -20))
    Path("low.toml").write_text(scenario.format(20, -15))
    campaign = 'campaign = "aging"\nscenarios = ["high.toml", "low.toml", "high.toml"]\nwindow = 1\n'
    outcome = run(campaign + "settle_s = 0\npoll_s = 0\nreference_every = 0\nreference_polls = 0")
    assert outcome.status == 0, outcome.err
    assert max(outputs_dbm) == pytest.approx(10)


def test_register_words():
    assert Register(address=1, scale=0.001, min=-6, max=6).encode(-1) == 0xFC18
    gain = {"address": 1, "scale": 2**-14, "signed": False, "linear": True, "min": 0.4, "max": 1.1}
    register_map = RegisterMap(
        identity={"model": "A", "firmware": "1"},
        registers={"gain": gain},
        faults={"PD1": {"registers": {"gain": -1}}},
    )
    assert register_map.words({"gain": 2**14}, {"pd1": 3.0103}) == {"gain": 2**13}
    with pytest.raises(InputError, match=r"allowed: 0\.4 to 1\.1"):
        register_map.words({"gain": 2**14}, {"pd1": 5})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"virtual"            # such as "GPIB0', '"ASRL9::INSTR" # "', 'is still "virtual"'),
        ('"hp-8156a"', '"thorlabs-pm100"', "for the role power_meter"),
        ('"hp-8156a"', '"hp-8165a"', "did you mean 'hp-8156a'"),
        ("max_output_dbm = 24", "", "must give light.source_dbm, limits.max_output_dbm"),
    ],
)
def test_a_bad_bench_file_is_named(run, fiberhil, old, new, message):
    Path("bench.toml").write_text(fiberhil("example bench").out.replace(old, new))
    result = run(SWEEP)
    assert result.status == 2
    assert message in result.err

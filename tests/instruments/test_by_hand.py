"""`bench peek` and `bench poke`."""

from pathlib import Path

import pytest

from fiberhil.core.errors import InputError, RefusedError
from fiberhil.instruments.register_map import VIRTUAL_MAP
from fiberhil.instruments.rig import opened
from tests.instruments.helpers import SWEEP, records, state


def test_a_poke_shows_in_the_readings_and_restore_puts_the_first_original_back(serve, fiberhil, run):
    world = serve().world
    before = state(world)

    def current_ma():
        return fiberhil("bench peek bench.toml pump2_current_ma --json").json[0]["value"]

    healthy_ma = current_ma()
    for arguments in ("pump2_drive_db -0.5", "0x105 -1", "PD2-offset-dB 0.25"):
        assert fiberhil("bench poke bench.toml", arguments).status == 0  # by name, by address, and misspelt
    assert current_ma() / healthy_ma == pytest.approx(10**0.1, rel=0.03)
    shown = {row["name"]: row for row in fiberhil("bench peek bench.toml --json").json}
    drive = shown["pump2_drive_db"]
    assert len(shown) == 7
    assert drive["value"] == -1
    assert drive["unit"] == "dB"
    assert drive["word"] == 64536
    assert drive["original"] == 0
    assert "pump2_drive_db = -1 dB" in fiberhil("bench peek bench.toml").out
    assert "left altered by `bench poke`" in run(SWEEP).err
    assert run('campaign = "log"\nruns = 1\npolls = 2\nwindow = 2\nlabel = "pump2"').status == 0
    assert fiberhil("bench restore bench.toml").status == 0
    assert state(world) == before
    assert not world.pumps_enabled
    assert records() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pump1_drive_db 0.001", "allowed: -6 to 0 dB"),
        ("pd1_offset_db nan", "out of range"),
        ("pd1_offset_db 1,5", "not a valid float"),
        ("pd1_dbm 0", "is only read"),
        ("0x300 0", "nothing at the address"),
        ("pd1_ofset_db 0", "did you mean 'pd1_offset_db'"),
        ("pd4_offset_db -4", "over max_output_dbm = 18"),
    ],
)
def test_a_refused_poke_writes_nothing(serve, fiberhil, arguments, message):
    serve(limits={"max_output_dbm": 18})
    outcome = fiberhil("bench poke bench.toml --log log.jsonl", arguments)
    assert outcome.status > 0
    assert message in outcome.err
    assert records() == []
    assert not Path("log.jsonl").exists() or "POKE" not in Path("log.jsonl").read_text()


def test_hardware_needs_a_map_and_the_same_permission_as_a_campaign(serve, fiberhil):
    serve().world.serial = "12345"
    assert "give a register_map" in fiberhil("bench peek bench.toml").err
    Path("map.toml").write_text(VIRTUAL_MAP.read_text().replace("virtual = true", ""))
    world = serve(edfa={"register_map": Path("map.toml").absolute()}).world
    world.serial = "12345"
    world.pumps_enabled = False
    before = state(world)
    assert "add --allow-register-writes" in fiberhil("bench poke bench.toml voa_offset_db 1").err
    assert state(world) == before
    assert fiberhil("bench poke bench.toml voa_offset_db 1 --allow-register-writes").status == 0
    assert world.registers["voa_offset_db"] == 1
    assert not world.pumps_enabled


def test_a_poke_that_drives_a_pump_over_its_limit_is_undone(serve, fiberhil):
    world = serve(limits={"max_current_ma": 400}).world
    before = state(world)
    assert "The write is undone" in fiberhil("bench poke bench.toml pump2_drive_db -6").err
    assert state(world) == before
    assert not world.pumps_enabled
    assert records() == []


def test_a_fault_that_somebody_left_is_repaired_for_good(serve, fiberhil):
    bench = serve()
    before = state(bench.world)
    bench.wires["edfa"].device.poke("260", "-1000")
    assert "is not the map's healthy value" in fiberhil("bench poke bench.toml pump1_drive_db -2").out
    assert "is now healthy" in fiberhil("bench poke bench.toml pump1_drive_db 0").out
    assert state(bench.world) == before
    assert records() == []


def test_a_raw_write_that_is_refused_leaves_the_word_as_it_was(serve, fiberhil):
    bench = serve()
    module = bench.wires["edfa"].device
    before = state(bench.world)
    respond = module.respond
    with opened(Path("bench.toml"), None, ["edfa"]) as rig:
        edfa = rig.drivers["edfa"]
        with pytest.raises(InputError, match="two's complement"):
            edfa.write_register(0x103, -1000)
        module.respond = lambda message: respond(message.replace("259 5000", "259 4095"))  # it clamps
        with pytest.raises(RefusedError, match="reads back 4095, not 5000"):
            edfa.write_register(0x103, 5000)
    assert state(bench.world) == before
    module.respond = lambda message: b"?Locked\r\n>" if "POKE" in message else respond(message)
    assert "Locked" in fiberhil("bench poke bench.toml pd1_offset_db 1").err
    assert records() == []

import gzip
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from fiberhil.monitoring.state import State, default_folder, file_name_of

STORED = Path(__file__).parents[1] / "stored/1/monitor"

WRITER = """
import itertools, sys
from pathlib import Path
from fiberhil.monitoring.alarms import Alarm
from fiberhil.monitoring.state import State

state = State(Path(sys.argv[1]))
for number in itertools.count(len(state.alarms())):
    alarm = Alarm(str(number), "F1", "cut", "x" * 5000)
    state.put_alarm(alarm)
    state.put_post(alarm.announcement("raised", "", str(number)))
    state.save()
    print(number, flush=True)
"""


def test_a_kill_at_any_instant_leaves_each_alarm_with_its_post(tmp_path):
    draws = random.Random(0)
    for _ in range(3):
        with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], stdout=subprocess.PIPE) as writer:
            first = writer.stdout.readline()
            time.sleep(draws.uniform(0, 0.05))
            writer.kill()
            saved = (first + writer.stdout.read()).decode().split()
        with State(tmp_path) as state:
            alarms = {alarm.id for alarm in state.alarms()}
            assert alarms == {post["id"] for post in state.posts()} >= set(saved)


def test_alarms_go_out_while_the_state_cannot_be_written(simulated):
    rig = simulated()
    database = rig.monitor.board.state._database
    database.execute("PRAGMA query_only = ON")
    rig.inject("ILA2", "pump2", 2)
    assert rig.polls(5) == [("raised", "ILA2/pump2")]
    assert (rig.monitor.board.is_saved, len(rig.messages)) == (False, 1)
    database.execute("PRAGMA query_only = OFF")
    rig.polls(1)
    rig.restart()
    assert rig.standing() == ["ILA2/pump2"]


@pytest.fixture
def stored_state(fiberhil):
    """A monitor left this with a bend in fiber 7, a worn pump in B, and neither alarm delivered."""
    shutil.copy(STORED / "network.toml", ".")
    Path("state").mkdir()
    Path("state/state.sqlite").write_bytes(gzip.decompress((STORED / "state.sqlite.gz").read_bytes()))


def test_a_stored_state_opens_with_its_baselines_alarms_and_posts(fiberhil, stored_state, receiver):
    """The virtual instruments start healthy, so each alarm clears if its stored baseline is understood."""
    lines = fiberhil(
        f"monitor network.toml --state state --interval-s 0 --polls 6 --webhook {receiver.url}"
    ).json
    events = [(line["state"], line["source"]) for line in lines]
    assert sorted(events) == [("cleared", "7"), ("cleared", "B"), ("raised", "7"), ("raised", "B")]
    assert {post["event_id"] for post in receiver.posts} == {line["event_id"] for line in lines}


def test_the_alarm_of_something_that_has_left_the_file_stands_until_it_is_accepted(fiberhil, stored_state):
    Path("network.toml").write_text(
        Path("network.toml").read_text().split("[[otdr]]")[0] + "[virtual]\nseed = 3"
    )
    command = "monitor network.toml --state state --polls 1"
    outcome = fiberhil(command)
    assert "7 is no longer in the file" in outcome.err
    assert {line["state"] for line in outcome.json} == {"raised"}
    assert "unknown amplifier, line or fiber" in fiberhil(command, "--accept 8").err
    cleared = fiberhil(command, "--accept 7").json[-1]
    assert (cleared["state"], cleared["source"], cleared["accepted"]) == ("cleared", "7", True)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("UPDATE settings SET value = '2' WHERE name = 'format_version'", "upgrade fiberhil"),
        ("UPDATE alarms SET facts = '{'", "move it away"),
        ("UPDATE baselines SET facts = '{\"polls\": 1}' WHERE source = 'A'", "move it away"),
        ("UPDATE shots SET sor = x'00'", "the baseline of 7"),
        (None, "move it away"),
    ],
)
def test_a_state_that_cannot_be_read_is_left_as_it_is(fiberhil, stored_state, damage, complaint):
    path = Path("state/state.sqlite")
    if damage is None:
        path.write_bytes(path.read_bytes()[:1000])
    else:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(damage)
    before = path.read_bytes()
    outcome = fiberhil("monitor network.toml --state state --polls 1")
    assert (outcome.status, complaint in outcome.err, path.read_bytes() == before) == (2, True, True)


def test_each_file_has_a_default_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.delenv("FIBERHIL_STATE_DIR")
    monkeypatch.chdir(tmp_path)
    here = default_folder(Path("network.toml"))
    assert here == default_folder(tmp_path / "network.toml") != default_folder(Path("other/network.toml"))
    assert not here.is_relative_to(tmp_path)


def test_no_name_leads_out_of_the_folder_of_traces():
    names = ["../up", "1/2", "1-2", "1 2", "Köln"]
    assert len({file_name_of(name) for name in names}) == len(names)
    assert not any(mark in file_name_of(name) for name in names for mark in (os.sep, "."))

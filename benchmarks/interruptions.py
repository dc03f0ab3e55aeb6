"""Interrupt campaigns at random, and check that nothing is lost, doubled, misattributed or left altered.

    python -m benchmarks.interruptions [COUNT]

The campaign runs in its own process. The virtual bench runs in this one, so its true state can be seen.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import h5py
import numpy as np

from benchmarks.benches import served_bench
from fiberhil.core.faults import AMPLIFIER_CLASSES
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.simulator.edfa import Amplifier, Operation

KINDS = ("kill -9", "SIGTERM", "Ctrl-C", "dropped link", "lost link", "late reply", "garbled reply")
SIGNALS = {"kill -9": signal.SIGKILL, "SIGTERM": signal.SIGTERM, "Ctrl-C": signal.SIGINT}
POINTS_A_KIND = 24
CAMPAIGN = """
campaign = "sweep"
gain_db = [21, 27]
input_dbm = -12
window = 3
reference_every = 0
repeats = {}
seed = {}
"""
WATCHED = ("pd1_dbm", "pd4_dbm", "pump1_current_ma", "pump2_current_ma", "voa_drive_v")
TOLERANCES = (0.06, 0.06, 1.5, 1.5, 0.01)


def fiberhil(folder, *arguments):
    command = [sys.executable, "-m", "fiberhil", "bench", *arguments]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finished(process):
    text = process.communicate(timeout=300)[0]
    assert "Traceback" not in text, text
    return process.returncode, text


def trial(folder, seed, kinds, pty=False):
    """Interrupt one campaign once for each of `kinds`, finish it, and check it. Returns the kinds that struck."""
    draws, journal = random.Random(seed), folder / "a.h5.partial/journal.jsonl"
    (folder / "campaign.toml").write_text(CAMPAIGN.format(len(kinds), seed))
    run = ("run", "campaign.toml", "--bench", "bench.toml", "-o", "a.h5")
    with served_bench(folder, pty, timeout_s=0.25) as bench:
        world = bench.world
        before = (world.registers.tobytes(), world.attenuation_db, world.settings["gain_db"])

        def assert_restored():
            assert (world.registers.tobytes(), world.attenuation_db, world.settings["gain_db"]) == before
            assert not world.pumps_enabled

        def lines():
            return journal.read_bytes().count(b"\n") if journal.exists() else 0

        def wait_for(condition):
            while not condition():
                assert process.poll() is None, finished(process)
                time.sleep(0.002)

        process = None
        for kind in kinds:
            process = process or fiberhil(folder, *run)
            goal = lines() + draws.randint(1, 3)
            wait_for(lambda goal=goal: lines() >= goal)
            time.sleep(draws.uniform(0, 0.03))
            if kind in SIGNALS:
                process.send_signal(SIGNALS[kind])
                assert finished(process)[0] == (-9 if kind == "kill -9" else 130)
            elif kind == "lost link":
                bench.inject(link="disconnect", seconds=3600, after=draws.randrange(100))
                status, text = finished(process)
                assert (status, "NOT RESTORED" in text, world.shutter_open) == (1, True, False), text
                bench.wires["edfa"].dead_until_s = 0
            else:
                role = draws.choice(["edfa", "edfa", "edfa", "power_meter", "attenuator"])
                link = {"dropped link": "disconnect", "late reply": "delay", "garbled reply": "garbage"}[kind]
                seconds = draws.uniform(0.3, 0.7) * (link == "delay")
                bench.inject(
                    link=link, role=role, seconds=seconds, after=draws.randrange(100 if role == "edfa" else 2)
                )
                wait_for(lambda role=role: not bench.wires[role].faults)
                continue
            process = None
            if kind in ("kill -9", "lost link"):
                status, text = finished(fiberhil(folder, *run))
                assert (status, "bench restore" in text) == (1, True), text
                assert finished(fiberhil(folder, "restore", "bench.toml"))[0] == 0
            assert_restored()
        status, text = finished(process or fiberhil(folder, *run))
        assert status == 0, text
        assert_restored()
    check_dataset(folder / "a.h5", len(kinds))
    return Counter(kinds)


def check_dataset(path, repeats):
    """Every point must be there once, and each of its polls must be what a unit with its fault would read."""
    amplifier, places = Amplifier(), [FEATURE_NAMES.index(name) for name in WATCHED]
    with h5py.File(path) as file:
        x, y, gains_db = file["x"][:], file["y"][:], file["meta/gain_db"][:]
        assert file["meta/point"][:].tolist() == list(range(POINTS_A_KIND * repeats))
        assert np.all(np.diff(file["series/unix_time_s"][:]) > 0)
    assert Counter(zip(y, gains_db, strict=True)) == {
        (label, gain): repeats for label in range(12) for gain in (21, 27)
    }
    for window, label, gain_db in zip(x, y, gains_db, strict=True):
        state = amplifier.steady_state(
            Operation(gain_db=float(gain_db), input_dbm=-12), {AMPLIFIER_CLASSES[label]: 1}
        )
        assert np.all(np.abs(window[:, places] - [state.readings[name] for name in WATCHED]) < TOLERANCES), (
            label,
            window,
        )


def main(count=100):
    struck = Counter()
    for seed in range(count // 10):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["FIBERHIL_STATE_DIR"] = folder
            kinds = [KINDS[(10 * seed + place) % len(KINDS)] for place in range(10)]
            random.Random(seed).shuffle(kinds)
            struck += trial(Path(folder), seed, kinds, pty=seed % 2 == 1)
    print(f"{struck.total()} interruptions, half of them on ptys, and every check held: {dict(struck)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

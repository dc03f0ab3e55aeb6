"""Interrupt campaigns at random, and check that nothing is lost, doubled, misattributed or left altered.

    python -m benchmarks.interruptions [COUNT]

The campaign runs in its own process. The virtual bench runs in this one, so its true state can be seen.
It needs Linux.
"""

import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from benchmarks.benches import served_bench
from fiberhil.core.faults import AMPLIFIER_CLASSES
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.simulator.edfa import Amplifier, Operation

SIGNALS = {"SIGTERM": signal.SIGTERM, "Ctrl-C": signal.SIGINT, "SIGQUIT": signal.SIGQUIT}
BAD_REPLIES = {"dropped link": "disconnect", "late reply": "delay", "garbled reply": "garbage"}
KINDS = (
    *SIGNALS,
    *BAD_REPLIES,
    "kill -9",
    "power cut",
    "full disk",
    "outage",
    "Ctrl-C in an outage",
    "kill -9 in an outage",
)
OUTAGE_S, PATIENCE_S = 60, 120
RUN = ("run", "campaign.toml", "--bench", "bench.toml", "-o", "a.h5", "--log", "log.jsonl")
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


def heed_signals():
    """A shell starts a background job with these ignored, and children inherit that."""
    for number in SIGNALS.values():
        signal.signal(number, signal.SIG_DFL)


def fiberhil(folder, *arguments):
    command = [sys.executable, "-m", "fiberhil", "bench", *arguments]
    return subprocess.Popen(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=heed_signals,
    )


def finished(process):
    text = process.communicate(timeout=300)[0]
    assert "Traceback" not in text, text
    return process.returncode, text


def wait_for(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(0.002)


def watchdog_of(process):
    (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return int(child)


def settings_of(world):
    return world.registers.tobytes(), world.attenuation_db, world.attenuator_nm, world.settings["gain_db"]


class Trial:
    """One campaign. Each method interrupts it in one way, and checks the bench."""

    def __init__(self, folder, bench, draws, outage_s):
        self.folder, self.bench, self.world, self.draws, self.outage_s = (
            folder,
            bench,
            bench.world,
            draws,
            outage_s,
        )
        self.before, self.process = settings_of(bench.world), None

    def is_restored(self):
        return (
            settings_of(self.world) == self.before
            and self.world.shutter_open
            and not self.world.pumps_enabled
        )

    def points(self):
        journal = self.folder / "a.h5.partial/journal.jsonl"
        return journal.read_bytes().count(b'{"point"') if journal.exists() else 0

    def strike(self, kind):
        self.process = self.process or fiberhil(self.folder, *RUN)
        goal = self.points() + self.draws.randint(1, 3)
        wait_for(lambda: self.points() >= goal or self.process.poll() is not None)
        assert self.process.poll() is None, finished(self.process)
        time.sleep(self.draws.uniform(0, 0.03))
        taken = self.points()
        if kind in BAD_REPLIES:
            self.spoil_a_reply(BAD_REPLIES[kind])
        elif kind == "outage":
            self.outage()
        else:
            self.stop(kind)
            self.process = None
            assert self.is_restored(), kind
        assert self.points() >= taken

    def spoil_a_reply(self, link):
        role = self.draws.choice(["edfa", "edfa", "edfa", "power_meter", "attenuator"])
        self.fault(role, link, self.draws.uniform(0.3, 0.7) * (link == "delay"))

    def fault(self, role, link, seconds):
        after = self.draws.randrange(100 if role == "edfa" else 2)
        self.bench.inject(link=link, role=role, seconds=seconds, after=after)
        wait_for(lambda: not self.bench.wires[role].faults)

    def lose(self, role):
        """Cut a link until `mend`. The light must go out through whatever can still be reached."""
        self.fault(role, "disconnect", 3600)
        if role != "attenuator":
            wait_for(lambda: not self.world.shutter_open)
        if role != "edfa":
            wait_for(lambda: not self.world.pumps_enabled)

    def mend(self):
        for wire in self.bench.wires.values():
            wire.dead_until_s = 0

    def outage(self):
        back_s = time.monotonic() + self.outage_s
        self.lose(self.draws.choice(["edfa", "edfa", "power_meter", "attenuator"]))
        time.sleep(max(back_s - time.monotonic(), 0))
        self.mend()

    def stop(self, kind):
        if kind in SIGNALS:
            self.process.send_signal(SIGNALS[kind])
            assert finished(self.process)[0] == 130
        elif kind == "kill -9":
            self.process.kill()
            assert "its watchdog has restored" in finished(self.process)[1]
        elif kind == "power cut":
            self.process.send_signal(signal.SIGSTOP)
            os.kill(watchdog_of(self.process), signal.SIGKILL)
            self.process.kill()
            finished(self.process)
            status, text = finished(fiberhil(self.folder, *RUN))
            assert (status, "bench restore" in text) == (1, True), text
            assert finished(fiberhil(self.folder, "restore", "bench.toml"))[0] == 0
        elif kind == "full disk":
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (1, 1))
            status, text = finished(self.process)
            assert (status, "cannot write the log" in text, "NOT RESTORED" in text) == (1, True, False), text
        else:
            self.lose("edfa")
            self.process.send_signal(signal.SIGINT if kind.startswith("Ctrl-C") else signal.SIGKILL)
            text = finished(self.process)[1]
            assert "THE PUMPS MAY STILL BE ON" in text and not self.world.shutter_open, text
            self.mend()
            wait_for(self.is_restored)  # by the watchdog


def trial(folder, seed, kinds, pty=False, outage_s=OUTAGE_S):
    """Interrupt one campaign once for each of `kinds`, finish it, and check it. Returns the kinds that struck."""
    (folder / "campaign.toml").write_text(CAMPAIGN.format(len(kinds), seed))
    with served_bench(folder, pty, timeout_s=0.25) as bench:
        bench.world.attenuator_nm = 1310.0
        night = Trial(folder, bench, random.Random(seed), outage_s)
        for kind in kinds:
            night.strike(kind)
        status, text = finished(night.process or fiberhil(folder, *RUN))
        assert (status, night.is_restored()) == (0, True), text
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


def every_kind(seed):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FIBERHIL_STATE_DIR"] = folder
        return trial(Path(folder), seed, random.Random(seed).sample(KINDS, len(KINDS)), pty=seed % 2 == 1)


def main(count=300):
    with ProcessPoolExecutor(3) as pool:  # a trial spends most of its time waiting
        struck = sum(pool.map(every_kind, range(count // len(KINDS))), Counter())
    print(f"{struck.total()} interruptions, on TCP and ptys in turn, and every check held: {dict(struck)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

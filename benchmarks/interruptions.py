"""Interrupt campaigns at random, and check that nothing is lost, doubled, misattributed or left altered.

    python -m benchmarks.interruptions [COUNT [TRIALS_AT_ONCE]]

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
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import h5py
import numpy as np

from benchmarks.benches import served_bench
from benchmarks.nights import NIGHTS, POINTS_PER_INTERRUPTION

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
OUTAGE_S = 60
PATIENCE_S = 120  # for anything that is waited for
TIMEOUT_S = 0.25  # of the drivers
REST_OF_CAMPAIGN_S = 1200  # most points are still to be taken, perhaps on a busy machine
RUN = ("run", "campaign.toml", "--bench", "bench.toml", "-o", "a.h5", "--log", "log.jsonl")
# Each campaign, and whether it runs on pseudo-terminals. The trials cycle through these.
ORDER = (
    ("sweep", False),
    ("described", True),
    ("own file", False),
    ("twin", False),
    ("lumentum-roadm20", False),
    ("sweep", True),
    ("described", False),
    ("own file", True),
    ("twin", False),
    ("openconfig-amplifier", False),
)


def reset_signals():
    """A shell starts a background job with these ignored, and children inherit that."""
    for number in SIGNALS.values():
        signal.signal(number, signal.SIG_DFL)


def fiberhil(folder, *arguments):
    """Start `fiberhil bench` with these arguments, in a process of its own."""
    command = [sys.executable, "-m", "fiberhil", "bench", *arguments]
    return subprocess.Popen(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=reset_signals,
    )


def finished(process, timeout_s=300):
    """Wait for a command, and return its exit status and all that it printed."""
    text = process.communicate(timeout=timeout_s)[0]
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


def settings_of(bench):
    """Return the true value of every setting that a campaign changes."""
    world = bench.world
    analyzer = bench.wires["spectrum_analyzer"].device
    return {
        "registers": world.registers.tobytes(),
        "gain_db": world.settings["gain_db"],
        "attenuation_db": world.attenuation_db,
        "attenuator_nm": world.attenuator_nm,
        "analyzer_start_m": analyzer.start_m,
        "analyzer_resolution_m": analyzer.resolution_m,
    }


class Trial:
    """One campaign, which `interrupt` starts or resumes, interrupts in one way, and checks."""

    def __init__(self, folder, bench, night, rng, outage_s):
        self.folder = folder
        self.bench = bench
        self.world = bench.world
        self.night = night
        self.rng = rng
        self.outage_s = outage_s
        self.before = settings_of(bench)
        self.process = None

    def is_restored(self):
        """Every setting must be as it was, with the pumps off. Those of an amplifier in service must still be on."""
        return (
            settings_of(self.bench) == self.before
            and self.world.shutter_open
            and self.world.pumps_enabled == self.night.only_reads
        )

    def points(self):
        journal = self.folder / "a.h5.partial/journal.jsonl"
        return journal.read_bytes().count(b'{"point"') if journal.exists() else 0

    def start_if_stopped(self):
        if self.process is None:
            self.process = fiberhil(self.folder, *RUN)

    def interrupt(self, kind):
        self.start_if_stopped()
        goal = self.points() + self.rng.randint(1, 3)
        wait_for(lambda: self.points() >= goal or self.process.poll() is not None)
        assert self.process.poll() is None, finished(self.process)
        time.sleep(self.rng.uniform(0, 0.03))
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

    def any_role(self):
        return self.rng.choice(["edfa", *self.night.replies])

    def spoil_a_reply(self, link):
        role = self.any_role()
        timeout_s = self.night.tables.get(role, {}).get("timeout_s", TIMEOUT_S)
        delay_s = self.rng.uniform(1.2, 2.8) * timeout_s
        self.inject_link_fault(role, link, delay_s if link == "delay" else 0)

    def inject_link_fault(self, role, link, seconds):
        after = self.rng.randrange(self.night.replies[role])
        self.bench.inject(link=link, role=role, seconds=seconds, after=after)
        wait_for(lambda: not self.bench.wires[role].faults)

    def cut_link(self, role):
        """Cut a link until `restore_links`. The light must go out through whatever can still be reached."""
        self.inject_link_fault(role, "disconnect", 3600)
        if self.night.only_reads:
            return
        if self.bench.wires[role] is not self.bench.wires["attenuator"]:
            wait_for(lambda: not self.world.shutter_open)
        if role != "edfa":
            wait_for(lambda: not self.world.pumps_enabled)

    def restore_links(self):
        for wire in self.bench.wires.values():
            wire.dead_until_s = 0

    def outage(self):
        back_s = time.monotonic() + self.outage_s
        self.cut_link(self.any_role())
        time.sleep(max(back_s - time.monotonic(), 0))
        self.restore_links()

    def stop(self, kind):
        """End the campaign's process in one way, and see that it is followed by what the manual promises."""
        if kind in SIGNALS:
            self.process.send_signal(SIGNALS[kind])
            status, _ = finished(self.process)
            assert status == 130
        elif kind == "full disk":
            self.fill_the_disk()
        elif self.night.only_reads:
            self.stop_a_log(kind)
        elif kind == "kill -9":
            assert "its watchdog has restored" in self.end_process(kind)
        elif kind == "power cut":
            self.cut_the_power()
        else:
            self.stop_in_an_outage(kind)

    def end_process(self, kind):
        """Press Ctrl-C or kill -9, and return what the campaign and its watchdog print."""
        self.process.send_signal(signal.SIGINT if kind.startswith("Ctrl-C") else signal.SIGKILL)
        _, text = finished(self.process)
        return text

    def fill_the_disk(self):
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (1, 1))
        status, text = finished(self.process)
        assert status == 1, text
        assert "cannot write the log" in text, text
        assert "NOT RESTORED" not in text, text

    def stop_a_log(self, kind):
        """A log has nothing to restore, and so no watchdog."""
        if kind.endswith("outage"):
            self.cut_link("edfa")
        assert "PUMPS" not in self.end_process(kind)
        self.restore_links()

    def cut_the_power(self):
        self.process.send_signal(signal.SIGSTOP)  # so that it does not notice the end of its watchdog
        os.kill(watchdog_of(self.process), signal.SIGKILL)
        self.process.kill()
        finished(self.process)
        status, text = finished(fiberhil(self.folder, *RUN))
        assert status == 1, text
        assert "bench restore" in text, text
        status, text = finished(fiberhil(self.folder, "restore", "bench.toml"))
        assert status == 0, text

    def stop_in_an_outage(self, kind):
        self.cut_link("edfa")
        text = self.end_process(kind)
        assert "THE PUMPS MAY STILL BE ON" in text, text
        assert not self.world.shutter_open
        self.restore_links()
        wait_for(self.is_restored)  # by the watchdog


def trial(folder, seed, kinds, pty=False, outage_s=OUTAGE_S, name="sweep"):
    """Interrupt one campaign once for each of `kinds`, finish it, and check it."""
    night = NIGHTS[name]
    (folder / "campaign.toml").write_text(night.campaign.format(interruptions=len(kinds), seed=seed))
    with served_bench(folder, pty, TIMEOUT_S, **night.tables) as bench:
        if not night.only_reads:
            bench.world.attenuator_nm = 1310.0  # so that there is a wavelength to restore
        running = Trial(folder, bench, night, random.Random(seed), outage_s)
        try:
            for kind in kinds:
                running.interrupt(kind)
            running.start_if_stopped()
            status, text = finished(running.process, REST_OF_CAMPAIGN_S)
        finally:
            if running.process:
                running.process.terminate()
        assert status == 0, text
        assert running.is_restored(), text
        if night.only_reads:
            assert set(bench.wires["edfa"].device.operations) == {"get"}
    with h5py.File(folder / "a.h5") as file:
        assert file["meta/point"][:].tolist() == list(range(POINTS_PER_INTERRUPTION * len(kinds)))
        assert np.all(np.diff(file["series/unix_time_s"][:]) > 0)
    night.check(folder / "a.h5", len(kinds))


def every_kind(seed):
    """Run one trial with every kind of interruption, in random order. Return their count, by campaign."""
    name, pty = ORDER[seed % len(ORDER)]
    kinds = random.Random(seed).sample(KINDS, len(KINDS))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FIBERHIL_STATE_DIR"] = folder
        trial(Path(folder), seed, kinds, pty, name=name)
    return Counter({name: len(kinds)})


def main(count=300, trials_at_once=3):
    counts = Counter()
    failed_seeds = []
    with ProcessPoolExecutor(trials_at_once) as pool:  # a trial spends most of its time waiting
        seeds = {pool.submit(every_kind, seed): seed for seed in range(count // len(KINDS))}
        for future in as_completed(seeds):
            if error := future.exception():
                traceback.print_exception(error)
                failed_seeds.append(seeds[future])
            else:
                counts += future.result()
            print(f"seed {seeds[future]}: {'FAILED' if error else 'held'}", flush=True)
    if failed_seeds:
        sys.exit(f"The trials of these seeds failed: {sorted(failed_seeds)}")
    print(f"{counts.total()} interruptions, and every check held: {dict(counts)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""What the tests of instruments share."""

import os
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fiberhil.instruments.campaigns.active_station import ActiveStation
from fiberhil.instruments.drivers import connect
from fiberhil.instruments.virtual.wire import Listener

SWEEP = 'campaign = "sweep"\ngain_db = 24\ninput_dbm = [-20, -15, -10]\nwindow = 2\n'


class State(NamedTuple):
    """All that a campaign must put back on the virtual bench."""

    registers: bytes
    settings: bytes
    attenuation_db: float
    shutter_open: bool
    port: int

    @property
    def amplifier(self):
        return self.registers, self.settings


def state(world):
    return State(
        world.registers.tobytes(),
        world.settings.tobytes(),
        world.attenuation_db,
        world.shutter_open,
        world.port,
    )


def keep_only_the_amplifier():
    """Cut bench.toml down to its table [edfa]."""
    path = Path("bench.toml")
    after_heading = path.read_text().split("[edfa]")[1]
    keys = after_heading.split("\n[")[0]
    path.write_text(f"[edfa]{keys}")


def fail(*_):
    raise RuntimeError("broken")


def records():
    """Return the files of the instruments that are left altered."""
    return list(Path(os.environ["FIBERHIL_STATE_DIR"]).glob("*.json"))


def feature(dataset, name):
    """Return a feature at the last poll of each window."""
    return dataset.read("x")[:, -1, dataset.description.feature_names.index(name)]


def at_point(monkeypatch, number, action, station=ActiveStation):
    """Call `action` once a station has measured `number` points, before the last of them reaches the journal."""
    original_take = station.take
    taken = []

    def take(self, point):
        entry = original_take(self, point)
        taken.append(point)
        if len(taken) == number:
            action()
        return entry

    monkeypatch.setattr(station, "take", take)


@contextmanager
def scripted(driver, *script, **keys):
    """Yield a driver that is connected to a script of pairs: the bytes that it must send, and their reply.

    The test fails if the driver sends any other byte, or if any pair is left over.
    """
    remaining = list(script)
    mismatches = []

    def serve(client):
        with client.makefile("rb") as stream:
            while first_byte := stream.read(1):
                expected, reply = remaining.pop(0) if remaining else (b"", b"")
                sent = first_byte + stream.read(max(len(expected) - 1, 0))
                if sent != expected:
                    mismatches.append((expected, sent))
                    return
                client.sendall(reply)

    listener = Listener(serve)
    try:
        with connect(
            driver, f"TCPIP::127.0.0.1::{listener.port}::SOCKET", timeout_s=0.5, **keys
        ) as instrument:
            yield instrument
    finally:
        listener.close()
        assert not mismatches
    assert not remaining


def lines(end, reply_end, *pairs):
    """Turn pairs of text into a script, adding the line ends. A reply of None is silence, and bytes go as they are."""
    script = []
    for command, reply in pairs:
        if reply is None:
            reply = b""
        elif isinstance(reply, str):
            reply = (reply + reply_end).encode("latin-1")
        script.append(((command + end).encode(), reply))
    return script


def reword(device, change):
    """Pass each command and its reply through `change`, which returns the reply to send."""
    respond = device.respond

    def respond_reworded(message):
        reply = respond(message).decode("latin-1")
        return change(message, reply).encode("latin-1")

    device.respond = respond_reworded


def leave_a_fault_written(monkeypatch, run):
    """End a campaign as a power cut would: with its records on disk, and a register altered."""
    with monkeypatch.context() as patch:
        patch.setattr("fiberhil.instruments.guard._shut_down", lambda guard: guard.watchdog.dismiss())
        assert run(SWEEP + 'faults = "pump1"\nreference_every = 0').status == 0
    Path("a.h5").unlink()

"""Controllers at the far end of a socket or a pseudo-terminal. Frames are built here from the manual's tables."""

import contextlib
import math
import os
import pty
import queue
import select
import shutil
import socket
import struct
import subprocess
import threading
import tty
import zlib

import pytest

import fiberhil
from fiberhil.core.examples import example_path
from fiberhil.reports import progress

BATTERY = {"battery": {"gain_db": [21, 33], "survivors": [[2, 5]], "at_us": 100, "duration_ms": 1.5}}


@pytest.fixture(scope="module")
def c_controller(tmp_path_factory):
    compiler = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
    if not compiler:
        pytest.skip("there is no C compiler")
    program = tmp_path_factory.mktemp("c") / "pi_controller"
    flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([compiler, *flags, example_path("pi_controller.c"), "-o", program, "-lm"], check=True)
    return program


@pytest.fixture
def when_listening(monkeypatch):
    """Call a function, in a thread, with the host and port that the loop announces."""
    threads = []

    def arrange(function):
        def start(message):
            host, port = message.split()[-1].split(":")
            threads.append(threading.Thread(target=function, args=(host, int(port))))
            threads[-1].start()

        monkeypatch.setattr(progress, "say", start)

    yield arrange
    for thread in threads:
        thread.join()


@contextlib.contextmanager
def terminal():
    """Yield a pseudo-terminal's far end, and the name of its device."""
    master, device = pty.openpty()
    with os.fdopen(master, "r+b", buffering=0) as far_end, os.fdopen(device):
        yield far_end, os.ttyname(device)


@contextlib.contextmanager
def null_modem_cable():
    """Yield the names of two serial devices that are joined."""
    done = threading.Event()

    def relay(first, second):
        while not done.is_set():
            for source in select.select([first, second], [], [], 0.05)[0]:
                destination = second if source is first else first
                destination.write(source.read(4096))

    with terminal() as (first, first_name), terminal() as (second, second_name):
        tty.setraw(first)
        tty.setraw(second)
        thread = threading.Thread(target=relay, args=(first, second))
        thread.start()
        try:
            yield first_name, second_name
        finally:
            done.set()
            thread.join()


def assert_same_figures_as_in_python(result):
    in_python = fiberhil.close_loop(f"{example_path('pi_controller.py')}:PI", BATTERY)
    assert len(result.outcomes) == 4
    for own, expected in zip(result.outcomes, in_python.outcomes, strict=True):
        assert own.figures[:5] == pytest.approx(expected.figures[:5], abs=0.005)
        assert own.figures.settling_us == pytest.approx(expected.figures.settling_us, abs=10)
    assert 0.5 < result.overshoot_db < 1.5


def test_the_c_controller_on_a_socket_gives_the_python_ones_figures(c_controller, when_listening):
    statuses = queue.Queue()
    when_listening(
        lambda _, port: statuses.put(subprocess.run([c_controller, str(port)], timeout=100).returncode)
    )
    assert_same_figures_as_in_python(fiberhil.close_loop(None, BATTERY, listen=0, timeout_s=30))
    assert statuses.get(timeout=30) == 0


def test_the_c_controller_on_a_serial_line_gives_the_same_figures(c_controller):
    with null_modem_cable() as (ours, theirs), subprocess.Popen([c_controller, theirs]) as process:
        try:
            assert_same_figures_as_in_python(fiberhil.close_loop(None, BATTERY, serial=ours, timeout_s=30))
            assert process.wait(30) == 0
        finally:
            process.kill()


def command(period, values=(120, 160, 12), version=1, kind=2):
    body = b"FH" + struct.pack("<BBI3f", version, kind, period, *values)
    return body + struct.pack("<I", zlib.crc32(body))


def client(answer, seen):
    """Return a controller that gives `answer(period)` from period 5 on. None hangs up."""

    def run(host, port):
        seen.append(host)
        with socket.create_connection((host, port)) as connection, contextlib.suppress(ConnectionError):
            while (frame := connection.recv(64, socket.MSG_WAITALL)) and frame[3] == 1:
                seen.append(frame)
                (period,) = struct.unpack_from("<I", frame, 4)
                reply = answer(period) if period >= 5 else command(period)
                if reply is None:
                    return
                connection.sendall(reply)

    return run


def test_frames_are_as_the_manual_says_and_the_socket_is_on_loopback(when_listening):
    seen = []
    when_listening(client(command, seen))
    result = fiberhil.close_loop(None, "transient", listen=0, period_us=100, timeout_s=30)
    host, first, second = seen[:3]
    start = fiberhil.Plant("transient", period_us=100).readings
    assert host == "127.0.0.1"
    assert first[:8] == b"FH\x01\x01\0\0\0\0"
    assert struct.unpack("<I", first[60:]) == (zlib.crc32(first[:60]),)
    detectors_dbm = [start.pd1_dbm, start.pd2_dbm, start.pd3_dbm, start.pd4_dbm]
    drives = [start.pump1_current_ma, start.pump2_current_ma, start.voa_db]
    back_facets_mw = [start.pump1_backfacet_mw, start.pump2_backfacet_mw]
    expected = [*detectors_dbm, *drives, *back_facets_mw, 25, 100, 1000, 1000]
    assert struct.unpack("<13f", first[8:60]) == pytest.approx(expected, rel=1e-6)
    assert struct.unpack_from("<I4x4x4x4x3f", second, 4) == (1, 120, 160, 12)
    assert result.record["pump2_current_ma"][-1] == 160


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda period: None, "the controller disconnected"),
        (lambda period: b"", "gave no answer for 3 s"),
        (lambda period: command(period)[:20], "after 20 of a command's 24 bytes"),
        (lambda period: command(period, (math.nan, 160, 12)), "pump1_current_ma = nan is out of range"),
        (lambda period: command(period, (120, 1e9, 12)), "pump2_current_ma = 1000000000 is out of range"),
        (lambda period: command(period - 1), "answered period 5 with the number 4"),
        (lambda period: command(period, version=2)[:12], "speaks version 2"),
        (lambda period: command(period, kind=1), "a frame of kind 1"),
        (lambda period: command(period)[:-1] + b"?", "CRC-32"),
        (lambda period: b"120,160\n", "sent 31 32 30 2c"),
    ],
)
def test_a_remote_controller_that_fails_gets_a_clear_error_and_the_run_is_kept(
    when_listening, answer, message
):
    when_listening(client(answer, []))
    timeout_s = 3 if "after" in message or "no answer" in message else 30
    with pytest.raises(fiberhil.ControllerError, match=f"^at 50 µs, .*{message}") as caught:
        fiberhil.close_loop(None, "transient", listen=0, timeout_s=timeout_s)
    assert caught.value.result.record["pump2_current_ma"][1:].tolist() == [160] * 5


def test_a_limit_that_single_precision_rounds_up_may_be_sent_back(when_listening):
    when_listening(client(lambda period: command(period, (450.1, 160, 12)), []))
    scenario = {"amplifier": {"pump1": {"limit_ma": 450.1}}, "transient": {"drop": [1], "duration_ms": 0.1}}
    assert fiberhil.close_loop(None, scenario, listen=0, timeout_s=30).record["pump1_current_ma"][-1] == 450.1


def test_a_port_that_is_taken_is_named():
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        pytest.raises(fiberhil.InputError, match="cannot listen"),
    ):
        fiberhil.close_loop(None, "transient", listen=other.getsockname()[1])


def test_a_board_may_start_late_with_a_greeting_and_then_be_unplugged():
    def board(far_end):
        with open(far_end.fileno(), "rb", closefd=False) as stream:
            stream.read(3 * 64)  # the first is lost in its restart, and two more pile up
            far_end.write(b"FH-100 bootloader\r\n" + 2 * command(0))
            period = 0
            while period < 7:
                (period,) = struct.unpack_from("<I", stream.read(64), 4)
                if period < 7:
                    far_end.write(command(period))
        far_end.close()

    with terminal() as (far_end, device):
        thread = threading.Thread(target=board, args=(far_end,), daemon=True)
        thread.start()
        with pytest.raises(fiberhil.ControllerError, match=r"^at 70 µs, the controller disconnected"):
            fiberhil.close_loop(None, "transient", serial=device, timeout_s=30)
        thread.join()


def test_a_silent_serial_line_is_reported():
    with (
        terminal() as (_, device),
        pytest.raises(fiberhil.ControllerError, match=r"at 0 µs, .*no answer for 0.3 s"),
    ):
        fiberhil.close_loop(None, "transient", serial=device, timeout_s=0.3)

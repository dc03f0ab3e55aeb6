"""`bench check` shows what was said, and names the likeliest cause."""

import time
from pathlib import Path

import pytest

from fiberhil.instruments.drivers import base
from tests.instruments import mocks
from tests.instruments.helpers import keep_only_the_amplifier, reword

DESCRIPTION = """
identity.serial = {{ ask = "SN", reply = "SN={{value}}" }}
readings.pd4_dbm = {{ ask = "OUT", reply = "OUT={{value}}", unit = "dBm" }}
[line]
timeout_s = 0.25
{line}
"""


@pytest.fixture(autouse=True)
def few_tries(monkeypatch):
    monkeypatch.setattr(base, "ATTEMPTS", 2)
    monkeypatch.setattr(base, "_FIRST_PAUSE_S", 0)


def slowly(command, reply):
    time.sleep(0.35)
    return f"{reply}\r\n"


@pytest.mark.parametrize(
    ("line", "traits", "received", "cause"),
    [
        ('command_end = "CR"', {}, "SN=7\r\n", "ends in CRLF"),
        ("", {"frame": lambda _, reply: f"{reply}\r"}, "SN=7\r", "replies end in CR;"),
        ("", {"frame": lambda _, reply: f"{reply}\r\nEDFA> "}, "\r\nEDFA> ", "prompt, which is 'EDFA> '"),
        ('prompt = ">"', {"frame": lambda _, reply: f"{reply}\r\n$ "}, "SN=7\r\n$ ", "prompt, which is '$ '"),
        ('prompt = ">"', {}, "SN=7\r\n", "prompt: none comes"),
        (
            "",
            {"frame": lambda command, reply: f"{command}\r\n{reply}\r\n"},
            "SN\r\nSN=7\r\n",
            "give echo = true",
        ),
        ("echo = true", {}, "SN=7\r\n", "does not echo"),
        ("", {"greeting": b"Hello\r\n"}, "SN=7\r\n", "greeting = true"),
        ("", {"frame": lambda *_: "\xf8\x80x\xfe\x1c"}, "\xf8\x80x\xfe\x1c", "baud rate"),
        ("", {"frame": lambda *_: ""}, "", "silent with every line end"),
        ("", {"frame": slowly}, "SN=7\r\n", "longer than timeout_s"),
        ("", {"output": "Pout 2: 17.5 dBm"}, "Pout 2: 17.5 dBm\r\n", 'reply = "Pout 2: {value}"'),
        ("", {"output": "ERR 12"}, "ERR 12\r\n", "does not have this command"),
        ("", {"output": "OUT=69 %"}, "OUT=69 %\r\n", "the unit of this reading"),
        ('errors = "ERR{any}"', {"output": "ERR unit busy"}, "ERR unit busy\r\n", "does not allow it now"),
    ],
)
def test_the_cause_is_named(fiberhil, line, traits, received, cause):
    class Unit(mocks.Dialect):
        command_end = b"\r\n"
        output = "OUT=17"

        def commands(self):
            return {"SN": lambda: "SN=7", "OUT": lambda: self.output}

    unit = Unit(None)
    vars(unit).update(traits)
    Path("unit.toml").write_text(DESCRIPTION.format(line=line))
    with mocks.listening(unit) as address:
        Path("b.toml").write_text(
            f'[edfa]\ndriver = "described-edfa"\ndescription = "unit.toml"\naddress = "{address}"'
        )
        outcome = fiberhil("bench check b.toml --json")
    mismatch = outcome.json[0]["mismatch"]
    assert outcome.status == 1, mismatch
    assert cause in mismatch["cause"], mismatch
    assert mismatch["exchanges"][-1]["received"].endswith(received)
    assert set(unit.heard) <= {"SN", "OUT"}


@pytest.mark.parametrize(
    ("pty", "change", "shown"),
    [
        (
            False,
            lambda reply: reply[:-1] + "EDFA> ",
            [r"sent:     'VER\r\n'", r"1.0\r\nEDFA> '", "the prompt"],
        ),
        (False, lambda reply: reply.replace(":", "="), ["Firmware Vers= 1.0", 'it writes "="']),
        (True, lambda reply: "\xe0\x1c\xfc" * 4, [r"\xe0\x1c\xfc", "the baud rate, now 9600"]),
        (True, lambda reply: "", ["received: nothing", "the baud rate, now 9600"]),
    ],
    ids=["prompt", "separator", "noise", "silence"],
)
def test_a_built_in_driver_explains_itself_too(serve, fiberhil, pty, change, shown):
    reword(serve(pty, edfa={"timeout_s": 0.25}).wires["edfa"].device, lambda _, reply: change(reply))
    keep_only_the_amplifier()
    outcome = fiberhil("bench check bench.toml")
    assert [text for text in shown if text not in outcome.out] == [], outcome.out


def test_a_port_that_is_not_there_is_named(fiberhil):
    Path("b.toml").write_text(
        f'[edfa]\ndriver = "telecom-edfa"\naddress = "ASRL{Path("none").absolute()}::INSTR"'
    )
    assert "no such port" in fiberhil("bench check b.toml").out


def test_a_reading_that_no_amplifier_gives_fails_the_check(mock, fiberhil):
    mock(mocks.Scpi).unit.is_on = True
    mocks.edit("unit.toml", '"MEAS:OUTP?", unit = "W"', '"MEAS:OUTP?", unit = "dBm", scale = 1e5')
    assert "check its unit and scale" in fiberhil("bench check bench.toml").out

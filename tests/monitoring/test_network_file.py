from pathlib import Path

import pytest

from fiberhil.core.examples import example_path
from fiberhil.jobs.monitor_setup import NetworkPlanner
from fiberhil.monitoring.network import read_bench_or_network

EXAMPLE = example_path("network").read_text()
ADDRESS = 'address = "TCPIP::127.0.0.1::9::SOCKET"'
SWITCH = '\n[[switch]]\nname = "switch2"\ndriver = "dicon-gp600"\naddress = "virtual"\n'


def changed(old, new):
    assert old in EXAMPLE
    return EXAMPLE.replace(old, new, 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (changed('name = "F2"', 'name = "ila1"'), "the name ila1 is given twice"),
        (changed('name = "F2"', 'name = "a\\nb"'), "fiber[2].name: a name is one line"),
        (
            changed('"ILA2", "preamp"', '"ILA3", "preamp"'),
            "the line east: unknown amplifier 'ILA3'; did you mean",
        ),
        (changed('"ILA2", "preamp"', '"ILA1", "preamp"'), "the lines name ILA1 2 times"),
        (changed("port = 2", "port = 1"), "F1 and F2 are both plugged into port 1 of switch1"),
        (changed("port = 2", ""), "say where F2 is plugged in"),
        (changed("port = 2", 'port = 2\nfeeds = "F1"'), "F2: unknown amplifier 'F1'"),
        (
            changed("interval_s = 60", "interval_s = -1"),
            "fiber[1].interval_s = -1 is out of range; allowed: 0 to",
        ),
        (changed("interval_s = 60", "intervall_s = 1"), "did you mean 'interval_s'"),
        (changed("interval_s = 60", 'limits = "absent.toml"'), "absent.toml: no such file"),
        (changed("interval_s = 60", 'reference = "absent.sor"'), "absent.sor: no such file"),
        (changed('"viavi-mts4000"', '"telecom-edfa"'), "otdr1: telecom-edfa is a driver for the role edfa"),
        (changed('address = "virtual"', ADDRESS), 'the address of ILA1 is still "virtual"'),
        (EXAMPLE.replace('address = "virtual"', ADDRESS), "booster and ILA1 have the same address"),
        (
            changed('address = "virtual"', 'address = "netconf://me:secret@127.0.0.1"'),
            "must hold no password",
        ),
        (
            changed('"ILA1"\n', '"ILA1"\nlimits = { change_db = 1 }\n'),
            "change_db has no effect on an amplifier",
        ),
        (changed("interval_s = 60", "limits.amplifier.wear_db = 1"), "has no effect on a fiber"),
        (changed("[[line]]", "[line]"), "two pairs of brackets"),
        (changed("format_version = 1", "format_version = 2"), "upgrade fiberhil"),
        (EXAMPLE + SWITCH + 'otdr = "otdr1"', "put them on the ports of one switch"),
        (EXAMPLE + SWITCH + 'switch = "switch2"\nport = 1', "leads back to itself"),
        ('[[otdr]]\nname = "a"\ndriver = "viavi-mts4000"\naddress = "virtual"', "at least one [[amplifier]]"),
    ],
    ids=lambda value: value[:30] if len(value) < 80 else "",
)
def test_a_mistake_is_named_in_one_line(fiberhil, text, complaint):
    Path("network.toml").write_text(text)
    outcome = fiberhil("monitor network.toml --polls 1")
    assert (outcome.status, len(outcome.err.splitlines())) == (2, 1)
    assert complaint in outcome.err
    assert "secret" not in outcome.err


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--wavelength-nm 1310", "is for a bench file"),
        ("--accept ILA1", "nothing to accept"),
        ("--metrics-host 127.0.0.1", "needs --metrics-port"),
        ("--metrics-port 70000", "allowed: 0 to 65535"),
        ("--state network.toml", "cannot write"),
    ],
)
def test_an_option_that_cannot_be_used_is_refused(fiberhil, options, complaint):
    Path("network.toml").write_text(EXAMPLE)
    outcome = fiberhil("monitor network.toml --polls 1", options)
    assert (outcome.status > 0, complaint in outcome.err) == (True, True)


def test_the_stored_network_file_gives_each_its_settings(tmp_path):
    network = read_bench_or_network(Path(__file__).parents[1] / "stored/1/monitor/network.toml")
    plan = NetworkPlanner(network, tmp_path).plan()
    first, second = plan.amplifiers
    assert (first.interval_s, second.interval_s, second.sender) == (20, 5, "A")
    # The network's limits come first, then the line's, and then the amplifier's own.
    assert (first.limits.target_db, first.limits.span_change_db, first.limits.input_drop_db) == (0.8, 0.7, 2)
    assert (second.limits.target_db, second.limits.span_change_db, second.limits.input_drop_db) == (
        0.8,
        0.9,
        2,
    )
    (fiber,) = plan.fibers
    assert (fiber.name, fiber.interval_s, fiber.setup.pulse_width_ns) == ("7", 30, 300)
    assert (fiber.method.limits.change_db, fiber.instruments) == (0.05, ("otdr", "switch"))

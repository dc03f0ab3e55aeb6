"""A file or a value in the wrong place gets a message that names the mix-up."""

from pathlib import Path

import pytest

import fiberhil as library
from fiberhil.core.examples import example_path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("bench run bench.toml", "bench.toml is a bench file, not a campaign; give it with --bench"),
        ("bench run campaign.toml bench.toml", "give the bench file with --bench"),
        ("bench run --finish", "no stopped run of campaign.h5 was found; give the --output"),
        ("bench check campaign.toml", "campaign.toml is a campaign, not a bench file"),
        ("bench check network.toml", "network.toml is a network file, not a bench file"),
        ("cable . --job cable.toml", "cable.toml is a scenario to simulate, not a job file"),
        ("cable nowhere", "nowhere: no such folder"),
    ],
)
def test_a_file_of_another_kind_is_named(fiberhil, command, message):
    for name in ("bench", "campaign", "network", "cable"):
        Path(f"{name}.toml").write_bytes(example_path(name).read_bytes())
    outcome = fiberhil(command)
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    ("command", "offered", "not_offered"),
    [
        ("bench serve --otdr exfo", "viavi-mts4000", "telecom-edfa"),
        ("bench poke bench pump1 -1", "pump1_drive_db", "pd1_dbm"),
    ],
)
def test_only_names_that_would_work_are_offered(fiberhil, command, offered, not_offered):
    message = fiberhil(command).err
    assert offered in message
    assert not_offered not in message


def test_cable_warns_of_settings_that_do_not_fit_the_files(fiberhil):
    library.write(library.simulate({"cable": {"fibers": 1, "closures_m": [], "length_m": 3000}}), "job")
    warnings = fiberhil("cable job/from_a --wavelength-nm 1310 --pulse-width-ns 30 --expected-length-m 3").err
    assert "--wavelength-nm 1310 is not used for 1 of 1 files, which state 1550" in warnings
    assert "--pulse-width-ns 30 is not used for 1 of 1 files, which state 100" in warnings
    assert "If you mean 3 km, give 3000" in warnings
    fitting = fiberhil("cable job/from_a --wavelength-nm 1550 --pulse-width-ns 100 --expected-length-m 3000")
    assert "Warning" not in fitting.err


def test_a_login_in_a_wrong_address_is_not_repeated(fiberhil):
    Path("bench.toml").write_text('[edfa]\ndriver = "telecom-edfa"\naddress = "me:hunter2@127.0.0.1"')
    outcome = fiberhil("monitor bench.toml --polls 1")
    assert "is no VISA address" in outcome.err
    assert "hunter2" not in outcome.out + outcome.err

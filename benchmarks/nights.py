"""The campaigns that `interruptions` interrupts. Each has its bench, and a check of its dataset against the truth."""

import itertools
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

import fiberhil
from fiberhil.core.faults import AMPLIFIER_CLASSES
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.diagnosis.twins.amplifier.recorded_channels import recorded_channels
from fiberhil.simulator.edfa import Amplifier, Operation

POINTS_PER_INTERRUPTION = 24  # each campaign below has this many points for each interruption
SWEEP = """campaign = "sweep"
gain_db = [21, 27]
input_dbm = -12
window = 3
reference_every = 0
repeats = {interruptions}
seed = {seed}
"""
TWIN = """campaign = "twin"
gain_db = [20, 22, 24, 26]
input_dbm = [-28, -25, -22, -19, -16, -13]
window = 2
repeats = {interruptions}
"""
LOG = """campaign = "log"
runs = {interruptions}
polls = 24
window = 1
poll_s = 60
"""
# How far each reading may be from the noise-free one: above the noise, and far under what a 1 dB fault does.
TOLERANCES = {
    "pd1_dbm": 0.06,
    "pd4_dbm": 0.06,
    "pump1_current_ma": 1.5,
    "pump2_current_ma": 1.5,
    "voa_drive_v": 0.01,
}


def check_sweep(path, interruptions):
    """Each point must be there once, and each poll must be what a unit with its fault would read."""
    with h5py.File(path) as file:
        windows = file["x"][:]
        labels = file["y"][:]
        gains_db = file["meta/gain_db"][:]
    every_point = itertools.product(range(len(AMPLIFIER_CLASSES)), (21, 27))
    assert Counter(zip(labels, gains_db, strict=True)) == dict.fromkeys(every_point, interruptions)

    amplifier = Amplifier()
    for window, label, gain_db in zip(windows, labels, gains_db, strict=True):
        operation = Operation(gain_db=float(gain_db), input_dbm=-12)
        expected = amplifier.steady_state(operation, {AMPLIFIER_CLASSES[label]: 1}).readings
        for name, tolerance in TOLERANCES.items():
            errors = window[:, FEATURE_NAMES.index(name)] - expected[name]
            assert np.all(np.abs(errors) < tolerance), (label, name, errors)


def check_twin(path, interruptions):
    """Each pair of spectra must be of its own point, and of the right side of the switch."""
    amplifier = Amplifier()
    with fiberhil.read(path) as dataset:
        records = recorded_channels(dataset)
        inputs_dbm = dataset.read("meta/input_dbm")
    assert len(records.names) == POINTS_PER_INTERRUPTION * interruptions
    for row, (gain_db, input_dbm) in enumerate(zip(records.gain_db, inputs_dbm, strict=True)):
        true = amplifier.steady_state(Operation(gain_db=gain_db, input_dbm=float(input_dbm)))
        errors_db = records.output_dbm[row] - records.input_dbm[row] - true.channel_gain_db
        assert np.abs(errors_db).max() < 0.1, (row, errors_db)


def check_log(path, _):
    """Each poll must show the amplifier's true powers."""
    true = Amplifier().steady_state().readings
    with fiberhil.read(path) as dataset:
        polls = dict(zip(dataset.description.feature_names, dataset.read("x").T, strict=True))
    assert all(np.abs(polls[name] - true[name]).max() < 0.2 for name in ("pd1_dbm", "pd4_dbm"))


class Night(NamedTuple):
    """A campaign to be interrupted."""

    campaign: str  # the text of its file
    tables: dict  # the changes to the example bench
    replies: dict  # for each role whose link may fail, roughly how many replies it sends in a few points
    check: Callable
    only_reads: bool = False


def _netconf_log(driver):
    return Night(LOG, {"edfa": {"driver": driver, "timeout_s": 1}}, {"edfa": 3}, check_log, only_reads=True)


_FRAME = {
    "attenuator": {"driver": "keysight-816x-attenuator"},
    "power_meter": {"driver": "keysight-816x-meter"},
    "switch": {"driver": "keysight-816x-switch"},
}
_DESCRIBED = {"driver": "described-edfa", "description": "amplifier-description"}
_OWN_FILE = Path(__file__).with_name("own_drivers.py")
_OWN_DRIVERS = {"edfa": {"driver": f"{_OWN_FILE}:Module"}, "power_meter": {"driver": f"{_OWN_FILE}:Meter"}}
NIGHTS = {
    "sweep": Night(SWEEP, {}, {"edfa": 40, "power_meter": 2, "attenuator": 2}, check_sweep),
    # A description reads one register an exchange, so this campaign takes fewer healthy polls.
    "described": Night(
        SWEEP + "reference_polls = 1",
        {"edfa": _DESCRIBED},
        {"edfa": 200, "power_meter": 2, "attenuator": 2},
        check_sweep,
    ),
    "own file": Night(SWEEP, _OWN_DRIVERS, {"edfa": 40, "power_meter": 2, "attenuator": 2}, check_sweep),
    "twin": Night(TWIN, _FRAME, {"edfa": 20, "spectrum_analyzer": 20, "switch": 40}, check_twin),
    "lumentum-roadm20": _netconf_log("lumentum-roadm20"),
    "openconfig-amplifier": _netconf_log("openconfig-amplifier"),
}

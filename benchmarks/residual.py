"""Score `edfa-residual` on simulated units that it has never met: python -m benchmarks.residual [PART...]

The parts are the keys of `CASES`, and "probe". Each goes through the whole diagnosis, with no `--scenario`.
"""

import contextlib
import io
import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import fiberhil
from benchmarks.benches import served_bench
from fiberhil.cli.main import run
from fiberhil.core.examples import example_path
from fiberhil.core.faults import AMPLIFIER_CLASSES, COMPONENTS
from fiberhil.core.telemetry import FEATURE_NAMES, Telemetry
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, Operation, loop
from fiberhil.simulator.edfa.hardware import severity_row

SEVERITIES_DB = (0.5, 1, 2, 3)
HEALTHY_CASES = 30  # of each unit
UNITS = 8
POLLS = 40
SEED = 11  # the settings were chosen with seed 1
_POWERS = ("pd1_dbm", "pd4_dbm", "gain_db", "gain_set_db", "tilt_set_db", "pump1_current_ma")
_PUMPS = [f"pump{number}_{name}" for number in (1, 2) for name in ("tec_current_ma", "temperature_c")]
COLUMNS = {
    "all 34": FEATURE_NAMES,
    "Lumentum": (
        *_POWERS,
        "pd2_dbm",
        "pd3_dbm",
        "voa_loss_db",
        "pump2_current_ma",
        *_PUMPS,
        "coil_temperature_c",
    ),
    "OpenConfig": _POWERS,
}
CASES = {
    "default": {},
    "long-coils": {"design": {"coil1_length_m": 18.2, "coil2_length_m": 21}},
    "other-fiber": {
        "design": {
            "fiber": {"peak_absorption_db_per_m": 9, "saturation_per_m_s": 4e15},
            "coil1_length_m": 9,
            "coil2_length_m": 10,
        }
    },
    "one-loop": {
        "design": {
            "layout": "one-loop",
            "pump1_share": 0.4,
            "coil1_length_m": 8,
            "coil2_length_m": 20,
            "stage1_gain_db": 16,
        }
    },
    "loads": {"new_load": True},
    "power": {"mode": "power"},
}


def window(unit, operation, faults, rng):
    """Return the readings of `POLLS` polls with these settled faults, as (polls, features)."""
    response = loop.settle(unit.optics, *unit.conditions(operation, severity_row(faults)[None]))
    repeated = {name: np.repeat(array, POLLS, axis=0) for name, array in vars(response).items()}
    return unit.read(loop.Response(**repeated), rng)


def pair(unit, faults, rng, new_load=False, mode="gain"):
    """Return a baseline and a later window. They have one setting, but lie up to 3 dB of input and 25 °C apart."""
    gain_db = int(rng.integers(19, 36))
    input_dbm = rng.uniform(-30, -2)
    setting = {"gain_db": gain_db}
    if mode == "power":
        setting = {"mode": mode, "output_dbm": np.clip(input_dbm + gain_db, -10, 20)}
    old = Operation(**setting, input_dbm=input_dbm + rng.uniform(-3, 3), temperature_c=rng.uniform(20, 45))
    new = Operation(**setting, input_dbm=input_dbm, temperature_c=rng.uniform(20, 45))
    if new_load:  # a block of one to six of the nine channels goes dark, and the others keep their power
        count = rng.integers(1, 7)
        dark = rng.integers(1, 11 - count) + np.arange(count)
        new = new.updated(input_dbm=old.input_dbm, dark_channels=dark.tolist())
    return window(unit, old, {}, rng), window(unit, new, faults, rng)


def cases(units, seed, design=None, **conditions):
    """Yield each true fault, with the readings of its baseline and of its later window."""
    rng = np.random.default_rng(seed)
    faults = list(itertools.product(COMPONENTS, SEVERITIES_DB)) + [("normal", 0)] * HEALTHY_CASES
    for number in range(units):
        unit = Amplifier(AmplifierDesign(**design or {}), unit=[seed, 5, number])
        for fault, severity_db in faults:
            yield fault, *pair(unit, {fault: severity_db}, rng, **conditions)


def outcomes(cases, names):
    """Yield each true fault, with the diagnosis from these columns."""
    kept = [FEATURE_NAMES.index(name) for name in names]
    time_s = np.arange(POLLS, dtype=float)
    for fault, baseline, later in cases:
        reference = Telemetry(time_s, baseline[:, kept], tuple(names))
        now = Telemetry(time_s, later[:, kept], tuple(names))
        yield fault, fiberhil.diagnose(now, reference)


def _grade(fault, result):
    """Say how a diagnosis does. docs/results/amplifiers.md defines the grades."""
    if fault == "normal":
        return {"normal": "healthy", "unknown": "healthy unknown"}.get(result.fault, "false alarms")
    if fault in result.fault.split("/"):
        return "named"
    if result.fault != "normal":
        return "wrong"
    if fault == "passive1":  # it reads exactly as a weaker input, so its group is that of a healthy unit
        return "named"
    if fault in result.to_dict().get("hidden", ()):
        return "unseen"
    return "wrong"


def score(outcomes):
    """Return the share of each grade [%], among the faulty cases or among the healthy ones."""
    counts = Counter()
    group_sizes = []
    for fault, result in outcomes:
        counts[_grade(fault, result)] += 1
        group = result.fault.split("/")
        if fault != "normal" and fault in group:
            group_sizes.append(len(group))

    figures = {}
    for grades in (("named", "unseen", "wrong"), ("healthy", "false alarms", "healthy unknown")):
        total = sum(counts[grade] for grade in grades)
        for grade in grades:
            figures[grade] = round(100 * counts[grade] / total, 1)
    figures["faults in a group"] = round(float(np.mean(group_sizes)), 1)
    return figures


def _take_a_probe(folder, name):
    """Run the probe campaign on the bench in this folder, and return its recording."""
    command = ["bench", "run", example_path("probe-campaign"), "--bench", folder / "bench.toml"]
    command += ["-o", folder / name, "--force"]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as messages:
        status = run([str(word) for word in command])
    assert status == 0, messages.getvalue()
    return folder / name


def probe(units, seed=3):
    """Wear the virtual amplifier, and probe it through the drivers. Yield each fault, its severity and its diagnosis."""
    rng = np.random.default_rng(seed)
    for number in range(units):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "unit.toml").write_text(f"unit = {1000 * seed + number}")
            with served_bench(folder, timeout_s=5, virtual={"amplifier": folder / "unit.toml"}) as bench:
                baseline = _take_a_probe(folder, "healthy.h5")
                for fault in AMPLIFIER_CLASSES:
                    severity_db = rng.uniform(0.5, 3)
                    bench.inject(fault="normal")
                    bench.inject(fault=fault, severity_db=severity_db)
                    yield fault, severity_db, fiberhil.diagnose(_take_a_probe(folder, "now.h5"), baseline)


def score_probes(units=10):
    wrong = []
    holds_the_truth = []
    results = list(probe(units))
    for fault, severity_db, result in results:
        right_name = "voa/passive3" if fault in ("voa", "passive3") else fault
        if result.fault != right_name:
            wrong.append(f"{fault} of {severity_db:.2f} dB is called {result.fault}")
        for cause in result.stages[-1].assessment.causes:
            holds_the_truth.append(cause.low_db <= severity_db <= cause.high_db)
    print(
        f"{len(results) - len(wrong)} of {len(results)} right; intervals hold {np.mean(holds_the_truth):.0%}"
    )
    print(*wrong, sep="\n")


def main(part):
    if part == "probe":
        score_probes()
        return
    drawn = list(cases(UNITS, SEED, **CASES[part]))
    for label, names in COLUMNS.items():
        print(part, label, score(outcomes(drawn, names)), flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or [*CASES, "probe"]:
        main(part)

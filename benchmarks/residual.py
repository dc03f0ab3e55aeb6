"""Score `edfa-residual` on simulated units that it has never met: python -m benchmarks.residual [PART...]

The parts are passive, loads, mismatch and probe. FIBERHIL_GILES_TABLE names the other fiber of `mismatch`.
"""

import contextlib
import io
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.benches import served_bench
from fiberhil.cli.main import run
from fiberhil.core.examples import example_path
from fiberhil.core.faults import AMPLIFIER_CLASSES, look_alike_groups
from fiberhil.core.telemetry import Telemetry
from fiberhil.datasets.loading import load
from fiberhil.diagnosis.amplifiers.course import readings_of
from fiberhil.diagnosis.amplifiers.expectation import Population
from fiberhil.diagnosis.amplifiers.inference import judge
from fiberhil.diagnosis.amplifiers.points import columns_of, points_of
from fiberhil.simulator.edfa import Amplifier, AmplifierDesign, Operation, loop
from fiberhil.simulator.edfa.hardware import severity_row

SEVERITIES_DB, HEALTHY_CASES = (0.1, 0.25, 0.5, 1, 2, 3), 34
OTHER_DESIGNS = {
    "coils 40 % longer": {"coil1_length_m": 18.2, "coil2_length_m": 21},
    "another fiber": {
        "fiber": {"table": os.environ.get("FIBERHIL_GILES_TABLE")},
        "coil1_length_m": 16,
        "coil2_length_m": 20,
    },
}


def window(unit, operation, faults, rng):
    """Return 40 polls of a settled fault."""
    response = loop.settle(unit.optics, *unit.conditions(operation, severity_row(faults)[None]))
    repeated = {name: np.repeat(array, 40, axis=0) for name, array in vars(response).items()}
    return unit.read(loop.Response(**repeated), rng)


def pair(unit, faults, rng, new_load=False):
    """Return a baseline and a later window: at one gain setting, but up to 3 dB of input and 25 °C apart."""
    gain_db, input_dbm = int(rng.integers(19, 36)), rng.uniform(-30, -2)
    old, new = (
        Operation(gain_db=gain_db, input_dbm=input_dbm + step_db, temperature_c=rng.uniform(20, 45))
        for step_db in (rng.uniform(-3, 3), 0)
    )
    if new_load:  # a block of one to six of the nine channels goes dark, and the others keep their power
        count = rng.integers(1, 7)
        new = new.updated(
            input_dbm=old.input_dbm, dark_channels=(rng.integers(1, 11 - count) + np.arange(count)).tolist()
        )
    return window(unit, old, {}, rng), window(unit, new, faults, rng)


def cases(design, units, severities_db=SEVERITIES_DB, seed=1, new_load=False):
    rng = np.random.default_rng(seed)
    faults = [(fault, db) for fault in AMPLIFIER_CLASSES[1:] for db in severities_db] + [
        ("normal", 0)
    ] * HEALTHY_CASES
    for number in range(units):
        unit = Amplifier(AmplifierDesign(**design), unit=[seed, 5, number])
        for fault, severity_db in faults:
            yield fault, severity_db, *pair(unit, {fault: severity_db}, rng, new_load)


def residual(population):
    def name(baseline, now):
        points = (points_of(columns_of(Telemetry(np.arange(40.0), values))) for values in (baseline, now))
        return judge(population, *points).fault

    return name


def is_right(named, fault):
    """With no launch power known, passive1 is rightly called normal."""
    group = next(
        alike for name in look_alike_groups(AMPLIFIER_CLASSES) if fault in (alike := set(name.split("/")))
    )
    return set(named.split("/")) <= group | ({"normal"} if fault == "passive1" else set())


def score(name, cases):
    """Return the percentage named rightly, by severity (0 is healthy) and, from 0.5 dB on, by fault."""
    right = defaultdict(list)
    for fault, severity_db, baseline, now in cases:
        good = is_right(name(baseline, now), fault)
        for key in [severity_db] + [fault, "all"] * (severity_db >= 0.5):
            right[key].append(good)
    return {key: round(100 * float(np.mean(values)), 1) for key, values in right.items()}


def probe(population, units, seed=3):
    """Wear the virtual amplifier physically, and probe it through the drivers. Yield each fault and its diagnosis."""
    rng = np.random.default_rng(seed)
    for number in range(units):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "unit.toml").write_text(f"unit = {1000 * seed + number}")
            with served_bench(folder, timeout_s=5, virtual={"amplifier": folder / "unit.toml"}) as bench:

                def take(folder=folder):
                    command = [
                        "bench",
                        "run",
                        example_path("probe-campaign"),
                        "--bench",
                        folder / "bench.toml",
                    ]
                    with (
                        contextlib.redirect_stdout(io.StringIO()),
                        contextlib.redirect_stderr(io.StringIO()) as log,
                    ):
                        assert not run([*map(str, command), "-o", str(folder / "probe.h5"), "--force"]), (
                            log.getvalue()
                        )
                    return points_of(readings_of(load(path := folder / "probe.h5"), path).columns)

                baseline = take()
                for fault in AMPLIFIER_CLASSES:
                    bench.inject(fault="normal")
                    bench.inject(fault=fault, severity_db=(severity_db := rng.uniform(0.5, 3)))
                    yield fault, severity_db, judge(population, baseline, take())


def main(part):
    if part == "passive":
        print("edfa-residual", score(residual(Population()), cases({}, 12)))
    elif part == "loads":
        print(
            "other channels lit",
            score(residual(Population()), cases({}, 12, SEVERITIES_DB[2:], new_load=True)),
        )
    elif part == "mismatch":
        for label, design in OTHER_DESIGNS.items():
            for told, known in (("not told", {}), ("told", design)):
                name = residual(Population(AmplifierDesign(**known)))
                print(label, told, score(name, cases(design, 4, SEVERITIES_DB[2:])), flush=True)
    elif part == "probe":
        results = list(probe(Population(), 10))
        wanted = {"voa": "voa/passive3", "passive3": "voa/passive3"}
        wrong = [
            (fault, round(db, 2), one.fault)
            for fault, db, one in results
            if one.fault != wanted.get(fault, fault)
        ]
        covered = [
            one.low_db <= db <= one.high_db for _, db, judgement in results for one in judgement.causes
        ]
        print(
            f"{len(results) - len(wrong)} of {len(results)} right; intervals hold {np.mean(covered):.0%}; wrong: {wrong}"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["passive", "loads", "mismatch", "probe"]:
        main(part)

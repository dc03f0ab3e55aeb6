"""From a virtual unit to its twin, and on to a model: python -m benchmarks.lab

`fit` is not told the unit's design. Faults are then injected into the unit's hardware, and read through the
drivers, to test a model that was trained on the twin.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tomli_w

import fiberhil
from benchmarks.benches import served_bench
from fiberhil.core.examples import example_path
from fiberhil.core.faults import AMPLIFIER_CLASSES
from fiberhil.formats.toml import read_config
from fiberhil.simulator.edfa import Amplifier, Operation
from fiberhil.simulator.edfa.scenario import AmplifierScenario

OTHER_FIBER = {"peak_absorption_db_per_m": 8, "saturation_per_m_s": 5e15}
UNITS = {
    "the walk-through's": read_config(example_path("lab-unit"), AmplifierScenario).model_dump(
        mode="json", exclude_unset=True
    ),
    "two loops, other coils": {
        "unit": 41,
        "amplifier": {
            "stage1_gain_db": 17,
            "coil1_length_m": 12,
            "coil2_length_m": 22,
            "filter_after_pd3": True,
        },
    },
    "two loops, another fiber": {
        "unit": 42,
        "amplifier": {"fiber": OTHER_FIBER, "coil1_length_m": 11, "coil2_length_m": 12.5},
    },
}
TRAINING_WINDOWS = 12_000
TESTS_PER_CLASS = 10
TWIN_TEST_SETTINGS = 100
SEED = 5


class Case(NamedTuple):
    fault: str
    window: fiberhil.Telemetry
    reference: fiberhil.Telemetry


def random_setting(rng):
    """Draw a setting within the twin campaign's ranges, but between its points."""
    gain_db = rng.uniform(20, 34)
    highest_input_dbm = min(-2, 18 - gain_db)
    return {"gain_db": round(gain_db, 1), "input_dbm": round(rng.uniform(-30, highest_input_dbm), 1)}


def twin_errors_db(unit, scenario, rng):
    """Return the mean errors and the largest, over channels and settings. Each is of gain and of noise figure."""
    twin = Amplifier(scenario.amplifier, scenario.channels)
    errors = []
    for _ in range(TWIN_TEST_SETTINGS):
        operation = Operation(**random_setting(rng), tilt_db=rng.uniform(-1.5, 0))
        fitted = twin.steady_state(operation)
        true = unit.steady_state(operation)
        gain_errors_db = fitted.channel_gain_db - true.channel_gain_db
        noise_figure_errors_db = fitted.channel_noise_figure_db - true.channel_noise_figure_db
        errors.append([gain_errors_db, noise_figure_errors_db])
    sizes_db = np.abs(errors)
    return sizes_db.mean(axis=(0, 2)).round(3), sizes_db.max(axis=(0, 2)).round(3)


def measured_cases(served, bench, rng):
    """Measure each class, with a healthy reference at the same gain and at up to 2 dB less input."""
    for fault in TESTS_PER_CLASS * AMPLIFIER_CLASSES:
        setting = random_setting(rng)
        reference_input_dbm = setting["input_dbm"] - rng.uniform(0, 2)
        served.inject(fault="normal")
        reference = bench.measure(gain_db=setting["gain_db"], input_dbm=reference_input_dbm, polls=10)
        served.inject(fault=fault, severity_db=rng.uniform(0.5, 3))
        yield Case(fault, bench.measure(**setting, suspected_loss_db=4), reference)


def is_named_rightly(case, model):
    named = fiberhil.diagnose(case.window, case.reference, model=model).fault
    # passive1 is only a weaker input, which no model can tell from a healthy unit.
    return case.fault in named.split("/") or {case.fault, named} == {"normal", "passive1"}


def main(folder, name, default_model):
    rng = np.random.default_rng(SEED)
    (folder / "unit.toml").write_text(tomli_w.dumps(UNITS[name]))
    with (
        served_bench(folder, timeout_s=5, virtual={"amplifier": folder / "unit.toml"}) as served,
        fiberhil.open_bench(folder / "bench.toml", progress=False) as bench,
    ):
        twin = fiberhil.fit(bench.run("twin-campaign", folder / "unit.h5").dataset, progress=False)
        fiberhil.write(twin, folder / "twin.toml")
        mean_db, largest_db = twin_errors_db(served.world.amplifier, twin.scenario, rng)
        cases = list(measured_cases(served, bench, rng))
    print(
        f"{name}: {twin.figures['layout']}; gain and noise figure miss by {mean_db}, at most {largest_db} dB"
    )
    models = {"twin": trained(folder, scenario=folder / "twin.toml"), "default": default_model}
    for design, model in models.items():
        right = sum(is_named_rightly(case, model) for case in cases)
        print(f"  trained on the {design} design: the right group for {right} of {len(cases)}", flush=True)


def trained(folder, **settings):
    data = fiberhil.generate(
        "edfa-itst", folder / "data.h5", count=TRAINING_WINDOWS, progress=False, **settings
    )
    return fiberhil.train("boosting", data, progress=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        default_model = trained(Path(root))
        for number, name in enumerate(UNITS):
            folder = Path(root, str(number))
            folder.mkdir()
            main(folder, name, default_model)

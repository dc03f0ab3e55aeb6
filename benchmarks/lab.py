"""From a virtual unit whose design `fit` is not told, to its twin, to a model: python -m benchmarks.lab

Faults are then injected into the unit's hardware, and read through the drivers.
"""

import tempfile
from pathlib import Path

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
WINDOWS, ROUNDS, SEED = 12_000, 10, 5


def setting(rng):
    """Within the campaign's ranges, and between its points."""
    gain_db = rng.uniform(20, 34)
    return {"gain_db": round(gain_db, 1), "input_dbm": round(rng.uniform(-30, min(-2, 18 - gain_db)), 1)}


def twin_errors_db(unit, scenario, rng):
    """Return the mean and the largest error over channels and settings, of gain and of noise figure."""
    twin, errors = Amplifier(scenario.amplifier, scenario.channels), []
    for _ in range(100):
        operation = Operation(**setting(rng), tilt_db=rng.uniform(-1.5, 0))
        ours, true = twin.steady_state(operation), unit.steady_state(operation)
        errors.append(
            [
                getattr(ours, name) - getattr(true, name)
                for name in ("channel_gain_db", "channel_noise_figure_db")
            ]
        )
    return np.abs(errors).mean(axis=(0, 2)).round(3), np.abs(errors).max(axis=(0, 2)).round(3)


def windows(served, bench, rng):
    """Yield each class with a window, and a healthy reference at the same gain and up to 2 dB of input away."""
    for fault in ROUNDS * AMPLIFIER_CLASSES:
        now = setting(rng)
        served.inject(fault="normal")
        reference = bench.measure(**now | {"input_dbm": now["input_dbm"] - rng.uniform(0, 2)}, polls=10)
        served.inject(fault=fault, severity_db=rng.uniform(0.5, 3))
        yield fault, bench.measure(**now, suspected_loss_db=4), reference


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
        cases = list(windows(served, bench, rng))
    print(
        f"{name}: {twin.figures['layout']}; gain and noise figure miss by {mean_db}, at most {largest_db} dB"
    )
    for label, model in (
        ("twin", trained(folder, scenario=folder / "twin.toml")),
        ("default", default_model),
    ):
        named = [fiberhil.diagnose(now, reference, model=model).fault for _, now, reference in cases]
        # passive1 is a weaker input, which no model can tell from a healthy unit.
        right = [
            fault in one.split("/") or {fault, one} == {"normal", "passive1"}
            for (fault, *_), one in zip(cases, named, strict=True)
        ]
        print(
            f"  trained on the {label} design: the right group for {sum(right)} of {len(right)}", flush=True
        )


def trained(folder, **settings):
    data = fiberhil.generate("edfa-itst", folder / "data.h5", count=WINDOWS, progress=False, **settings)
    return fiberhil.train("boosting", data, progress=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        default_model = trained(Path(root))
        for number, name in enumerate(UNITS):
            (folder := Path(root, str(number))).mkdir()
            main(folder, name, default_model)

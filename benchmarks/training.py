"""Training's speed against the release's, and the processor time in which each kind of model reaches boosting."""

import json
import tempfile
import time
from pathlib import Path

import torch

import fiberhil
from benchmarks.measure import report
from benchmarks.release import ROOT, run, unpack

SPEED = {
    "otdr-windows": (4000, ["imc-bilstm", "cmc-bilstm", "smc-bilstm"]),
    "edfa-itst": (2400, ["cblstm", "itst"]),
}
REACH = {"otdr-windows": (8000, ["cnn", "cmc-bilstm"]), "edfa-paper": (3600, ["cnn", "cblstm", "itst"])}
EPOCHS = (1, 2, 4, 8, 16)


def epoch_s(source, name, data):
    """Each has its own default settings. The first epoch warms up."""
    run(source, "train", name, data, "--epochs", 2, "-o", model := data.with_name("model"), "--force")
    return json.loads((model / "model.json").read_text())["history"][-1]["seconds"]


def against_the_release(folder):
    unpack(folder)
    for recipe, (count, names) in SPEED.items():
        fiberhil.generate(
            recipe, data := folder / f"{recipe}.h5", count=count, progress=False, **no_reference(recipe)
        )
        for name in names:
            old_s, new_s = (epoch_s(source, name, data) for source in (folder, ROOT))
            times = f"{new_s:.2f} s an epoch against {old_s:.2f} s"
            report(
                f"{name}: speed over the release's",
                f"{old_s / new_s:.2f}",
                "at least 1.4 with bfloat16",
                times,
            )


def no_reference(recipe):
    return {"reference_polls": 0} if recipe == "edfa-itst" else {}  # the release cannot read one


def trained(name, data, **settings):
    """Return the validation accuracy, and the processor's time."""
    started_s = time.process_time()
    model = fiberhil.train(name, data, progress=False, **settings)
    seconds = time.process_time() - started_s
    return fiberhil.evaluate(model, data, split="validation").accuracy, seconds


def to_reach_boosting(folder):
    for recipe, (count, names) in REACH.items():
        data = fiberhil.generate(recipe, folder / f"reach-{recipe}.h5", count=count, progress=False)
        goal, goal_s = trained("boosting", data)
        error = (goal * (1 - goal) / len(data.indices("validation"))) ** 0.5
        for name in names:
            for epochs in EPOCHS:
                accuracy, seconds = trained(name, data, epochs=epochs)
                if accuracy >= goal - error:
                    break
            found = f"{accuracy:.1%} after {epochs} epochs and {seconds:.1f} s, against {goal:.1%} in {goal_s:.1f} s"
            ratio = f"{seconds / goal_s:.1f}" if accuracy >= goal - error else "not reached"
            report(f"{name} on {recipe}: time to boosting's accuracy, over boosting's", ratio, "none", found)


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        against_the_release(Path(folder))
        to_reach_boosting(Path(folder))

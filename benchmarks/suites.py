"""Train and score the models of docs/results/suites.md, and print its tables.

    python -m benchmarks.suites FOLDER [SUITE ...] [--models NAME,NAME] [--plot FILE]

The suites, the trained models and their scores are kept in FOLDER, so a stopped run goes on where it was.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd

import fiberhil


class Contender(NamedTuple):
    model: str
    settings: dict
    seeds: int

    @property
    def label(self):
        changes = [f"{key}={str(value).lower()}" for key, value in self.settings.items()]
        return " ".join([self.model, *changes])


# It is scored as it is, and was trained on a stream that has every instrument.
SHIPPED_TRACE_NET = Contender("trace-net", {"shipped": True}, 1)
# The papers' models get one seed each, since their networks take the longest to train.
CONTENDERS = {
    "otdr-windows-v1": [
        Contender("boosting", {}, 3),
        Contender("boosting", {"steps_db": True}, 3),
        Contender("cnn", {"epochs": 15}, 1),
        Contender("bilstm", {"epochs": 15}, 1),
        Contender("cmc-bilstm", {"epochs": 15}, 1),
        Contender("cmc-bilstm", {"epochs": 50, "batch_size": 512}, 1),
        Contender("imc-bilstm", {"epochs": 15}, 1),
        Contender("smc-bilstm", {"epochs": 15}, 1),
        Contender("window-ensemble", {}, 3),
    ],
    "pon-attacks-v1": [
        Contender("boosting", {"steps_db": True}, 3),
        Contender("boosting", {"steps_db": True, "snr": True}, 3),
        Contender("two-stage-svm", {}, 1),
        Contender("two-stage-tree", {}, 1),
        Contender("two-stage-knn", {}, 1),
        Contender("two-stage-logistic", {}, 1),
        Contender("two-stage-bayes", {}, 1),
        Contender("window-ensemble", {}, 3),
    ],
    "edfa-v1": [
        Contender("boosting", {}, 3),
        Contender("cnn", {"epochs": 15}, 1),
        Contender("cblstm", {"epochs": 15}, 1),
        Contender("diagnosisformer", {"epochs": 15}, 1),
        Contender("itst", {"epochs": 15}, 1),
        Contender("itst", {"epochs": 40}, 1),
        Contender("telemetry-ensemble", {}, 3),
    ],
    "otdr-traces-v1": [
        Contender("boosting", {}, 3),
        Contender("trace-net", {"epochs": 10}, 1),
        SHIPPED_TRACE_NET,
    ],
}

# In each of these suites: the papers' best model, the best boosting, and ours.
PLOTTED = {
    "otdr-windows-v1": ["smc-bilstm epochs=15", "boosting steps_db=true", "window-ensemble"],
    "edfa-v1": ["itst epochs=15", "boosting", "telemetry-ensemble"],
}


def trained(contender, suite, seed):
    if contender is SHIPPED_TRACE_NET:
        return fiberhil.load_model("trace-net")
    return fiberhil.train(
        contender.model, suite.train, seed=seed, workers=1, progress=False, settings=contender.settings
    )


def scores_of(suite, contender, seed):
    """Return a model's scores on every test set, with the processor time that its training took."""
    name = f"{contender.label} seed={seed}".replace(" ", ",")
    path = suite.folder.parent / "scores" / suite.name / f"{name}.csv"
    if not path.exists():
        started_s = time.process_time()
        model = trained(contender, suite, seed)
        training_s = time.process_time() - started_s
        path.parent.mkdir(parents=True, exist_ok=True)
        suite.evaluate(model, workers=1).assign(training_s=training_s).to_csv(path)
    return pd.read_csv(path, index_col="test")


def mean_and_deviation(values, digits):
    mean = f"{values.mean():.{digits}f}"
    if len(values) == 1:
        return mean
    return f"{mean} ± {values.std():.{digits}f}"


def print_row(cells):
    print("| " + " | ".join(cells) + " |")


def print_classifiers(suite, scores_by_contender):
    """Each contender has the scores of all its seeds in one frame."""
    tests = list(suite.tests)
    unseen = next(name for name in tests if name.startswith("unseen"))
    print(f"\n{suite.name}\n")
    header = ["Model", "Seeds", "Training, s", *tests, "Calibration error, unseen", "AUROC, unknown"]
    print_row(header)
    print_row(["---"] * len(header))

    any_scores = next(iter(scores_by_contender.values()))
    trivial = any_scores.groupby("test").trivial_accuracy.first()
    print_row(["Trivial guess", "", "", *(f"{100 * trivial[name]:.1f}" for name in tests), "", "0.50"])
    for label, scores in scores_by_contender.items():
        cells = [f"`{label}`", str(len(scores) // len(tests)), f"{scores.training_s.mean():.0f}"]
        for name in tests:
            cells.append(mean_and_deviation(100 * scores.accuracy[[name]], digits=1))
        cells.append(f"{scores.calibration_error[[unseen]].mean():.3f}")
        cells.append(mean_and_deviation(scores.unknown_auroc[["unknown-fault"]], digits=2))
        print_row(cells)


def print_detectors(suite, scores_by_contender):
    print(f"\n{suite.name}: recall / precision; median errors in position and loss\n")
    header = ["Model", "Training, s", *suite.tests]
    print_row(header)
    print_row(["---"] * len(header))

    any_scores = next(iter(scores_by_contender.values()))
    trivial = [f"{row.trivial_recall:.2f} / {row.trivial_precision:.2f}" for row in any_scores.itertuples()]
    print_row(["Trivial guess", "", *trivial])
    for label, scores in scores_by_contender.items():
        cells = [f"`{label}`", f"{scores.training_s.mean():.0f}"]
        for row in scores.itertuples():
            errors = f"{row.median_position_error_m:.1f} m, {row.median_loss_error_db:.3f} dB"
            cells.append(f"{row.recall:.2f} / {row.precision:.2f}; {errors}")
        print_row(cells)


def plot(classifiers_by_suite, path):
    """Draw the accuracy on each test set of the suites of windows and of telemetry."""
    figure, panels = plt.subplots(1, len(PLOTTED), figsize=(12, 3.8), sharey=True, layout="constrained")
    for panel, (name, labels) in zip(panels, PLOTTED.items(), strict=True):
        accuracies = {}
        for label in labels:
            means = classifiers_by_suite[name][label].groupby("test", sort=False).mean()
            accuracies["trivial guess"] = means.trivial_accuracy
            accuracies[label.split()[0]] = means.accuracy
        bars = 100 * pd.DataFrame(accuracies)
        bars.index = bars.index.str.replace("-", "\n")
        bars.plot.bar(ax=panel, rot=0, width=0.8, color=["#bbbbbb", "#e69f00", "#7b5aa6", "#2b6cb0"])
        panel.set(title=f"{name} (simulated)", xlabel="", ylabel="Accuracy (%)", ylim=(0, 100))
        panel.tick_params(labelsize=9)
        panel.legend(ncols=2, loc="upper left", frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("suites", nargs="*", default=list(CONTENDERS))
    parser.add_argument("--models", help="only these, by name")
    parser.add_argument("--plot", type=Path, help="draw the README's picture into this file")
    arguments = parser.parse_args()
    classifiers_by_suite = {}
    for name in arguments.suites:
        suite = fiberhil.suite(name, arguments.folder)
        classifiers = {}
        detectors = {}
        for contender in CONTENDERS[name]:
            if arguments.models and contender.model not in arguments.models.split(","):
                continue
            by_seed = [scores_of(suite, contender, seed) for seed in range(contender.seeds)]
            table = detectors if contender.model == "trace-net" else classifiers
            table[contender.label] = pd.concat(by_seed)
        if classifiers:
            print_classifiers(suite, classifiers)
            classifiers_by_suite[name] = classifiers
        if detectors:
            print_detectors(suite, detectors)
    if arguments.plot:
        plot(classifiers_by_suite, arguments.plot)


if __name__ == "__main__":
    main()

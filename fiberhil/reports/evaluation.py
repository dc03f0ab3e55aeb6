"""The HTML report of an evaluation."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from sklearn import manifold, metrics

from fiberhil.diagnosis.learning.evaluation import Evaluation
from fiberhil.diagnosis.models.base import Classifier, Model
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.reports.figures import FAULTY, HEALTHY, inline_figure
from fiberhil.reports.pages import write_page

_TSNE_SAMPLES = 1200
_COLORS = [*colormaps["tab10"](range(10)), "black", "#7fdbca"]


def write_report(
    path: Path, model: Classifier, samples: Samples, result: Evaluation, title: str, force: bool
) -> None:
    drawings: dict[str, Callable[[Axes], None]] = {
        "Confusion matrix, % of each true class": lambda axes: draw_confusion(axes, result.figures),
        "ROC curves, each class against the rest": lambda axes: _roc(axes, result),
        "t-SNE of what the model's last step sees": lambda axes: _tsne(axes, model, samples),
        "Calibration": lambda axes: _calibration(axes, result),
    }
    if model.history:
        drawings["Learning curves"] = lambda axes: draw_learning(axes, model)
    if result.figures["by"]:
        drawings["Accuracy by condition"] = lambda axes: _conditions(axes, result)
    images: dict[str, str] = {}
    for caption, draw in drawings.items():
        with inline_figure((6.6, 5.4), images, caption) as figure:
            draw(figure.subplots())
    write_page(
        path, "evaluation.html", force, title=title, figures=result.figures, images=images, model=model
    )


def draw_confusion(axes: Axes, figures: dict[str, Any]) -> None:
    counts, names = figures["confusion"], list(figures["per_class"])
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.5:
            axes.text(
                column,
                row,
                f"{share:.0f}",
                ha="center",
                va="center",
                fontsize=8,
                color="white" if share > 55 else "black",
            )
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.grid(False)


def draw_detection(axes: Axes, figures: dict[str, Any]) -> None:
    rows = {f"{by} {name}": row for by, table in figures["by"].items() for name, row in table.items()}
    for name, style in (("recall", "o"), ("precision", "x"), ("fiber_ends", "s")):
        axes.plot([row[name] for row in rows.values()], list(rows), style, label=name.replace("_", " "))
    axes.set_xlabel("Share")
    axes.invert_yaxis()
    axes.legend()


def _roc(axes: Axes, result: Evaluation) -> None:
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    for label, (name, known) in enumerate(result.figures["per_class"].items()):
        if np.isfinite(known["auc"]):
            false, true, _ = metrics.roc_curve(result.y == label, result.probabilities[:, label])
            axes.plot(false, true, color=_COLORS[label % len(_COLORS)], label=f"{name} {known['auc']:.3f}")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    if len(axes.lines) > 1:
        axes.legend(loc="lower right", ncols=2)


def _tsne(axes: Axes, model: Classifier, samples: Samples) -> None:
    few = samples.at_most(_TSNE_SAMPLES)
    points = np.concatenate([model.embedding(block) for block in few.blocks()])
    points = (points - points.mean(axis=0)) / points.std(axis=0).clip(1e-6)
    axes.set(xticks=[], yticks=[])
    if len(points) < 5 or not points.any():
        axes.text(0.5, 0.5, "Too few distinct samples", ha="center")
        return
    plane = manifold.TSNE(perplexity=min(30, (len(points) - 1) / 3), random_state=0).fit_transform(points)
    for label in np.unique(few.y):
        axes.scatter(
            plane[few.y == label, 0],
            plane[few.y == label, 1],
            s=9,
            color=_COLORS[label % len(_COLORS)],
            label=model.signature.classes[label],
        )
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=2)


def _calibration(axes: Axes, result: Evaluation) -> None:
    confidence, accuracy, counts = np.array([list(row.values()) for row in result.figures["calibration"]]).T
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    axes.plot(confidence, accuracy, color=HEALTHY)
    axes.scatter(confidence, accuracy, s=10 + 600 * counts / counts.sum(), color=HEALTHY)
    axes.set(
        xlabel="Probability of the predicted class (area: share of samples)", ylabel="Share that is right"
    )


def draw_learning(axes: Axes, model: Model) -> None:
    for key, color, label in (("loss", HEALTHY, "training"), ("validation_loss", FAULTY, "validation")):
        if losses := [epoch[key] for epoch in model.history if key in epoch]:
            axes.plot(range(1, len(losses) + 1), losses, ".-", color=color, label=label)
    axes.set(xlabel="Epoch, or boosting round", ylabel="Loss")
    axes.locator_params(axis="x", integer=True)
    axes.legend()


def _conditions(axes: Axes, result: Evaluation) -> None:
    for name, table in result.figures["by"].items():
        bars = axes.barh(
            [f"{name} {label}" for label in table], [100 * row["accuracy"] for row in table.values()]
        )
        axes.bar_label(bars, [f" n = {row['samples']:,}" for row in table.values()], fontsize=8)
    axes.set(xlabel="Accuracy (%)", xlim=(0, 115), xticks=range(0, 101, 20))
    axes.invert_yaxis()
